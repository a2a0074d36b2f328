"""Where a surface has data. Within the ranges of two predictors there may be a lake, or a corner without plots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitlab.numerics.arrays import Floats, Mask

# As a share of the region's side, which is also mgcv's choice for its pictures.
_FAR = 0.1
# Places are rounded to a grid with this many steps along a side, by the number of predictors, to keep a model small.
_STEPS = {2: 48, 3: 24}
# So that rounding error does not decide a place that lies midway between two steps, or exactly at the reach.
_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Support:
    """A place is measured from `origin` in units of `step`. It has data within `reach` of one of the `cells`."""

    origin: Floats
    step: Floats
    cells: Floats
    reach: float

    @staticmethod
    def of(places: Floats, same_units: bool) -> "Support":
        """From one row for each predictor. The reach spans the usual gap of a sparse sample or a factorial design."""
        from scipy.spatial import KDTree

        origin, sides, steps = places.min(axis=1), np.ptp(places, axis=1), _STEPS[len(places)]
        step = (np.full(len(sides), sides.max()) if same_units else sides) / steps
        indices = np.floor((places.T - origin) / step + 0.5 + _NUDGE).astype(np.intp)
        occupied = np.zeros((steps + 1,) * len(places), dtype=bool)
        occupied[tuple(indices.T)] = True
        cells = np.argwhere(occupied).astype(np.float64)
        between_places = np.median(KDTree(cells).query(cells, 2)[0][:, 1])
        between_values = np.linalg.norm([np.diff(np.unique(own), append=own.max() + 1).max() for own in cells.T])
        is_factorial = len(cells) == np.prod([len(np.unique(own)) for own in cells.T])
        reach = max(_FAR * steps, between_places, between_values / 2 if is_factorial else 0.0)
        return Support(origin, step, cells, float(reach))

    def __eq__(self, other: Any) -> bool:
        names = ("origin", "step", "cells", "reach")
        return isinstance(other, Support) and all(
            np.array_equal(*(getattr(own, name) for own in (self, other))) for name in names
        )

    def __hash__(self) -> int:
        return hash(self.reach)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.cells)

    def is_far(self, places: Floats) -> Mask:
        distances, _ = self._tree.query((places.T - self.origin) / self.step, distance_upper_bound=self.reach + _NUDGE)
        return np.asarray(np.isinf(distances))

    def suits(self, arguments: int) -> bool:
        """These arrays may come from a file."""
        shaped = self.origin.shape == self.step.shape == self.cells.shape[1:] == (arguments,)
        finite = all(np.isfinite(own).all() for own in (self.origin, self.step, self.cells, self.reach))
        return bool(shaped and finite and (self.step > 0).all() and self.reach > 0)
