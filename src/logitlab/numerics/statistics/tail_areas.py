"""Limits from the averaged tail areas of several estimates of one quantity (Turek and Fletcher 2012)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.optimize.roots import roots_between

# On the scale of a normal quantile. The root finder's last step then leaves about twelve digits.
_TOLERANCE = 1e-9
_ROUNDING = 1e-12
_SMALLEST_AREA = 1e-300


class Tail(NamedTuple):
    """One model's view of some quantities: each less its `centre` is `scale` times t on `df` degrees of freedom.

    `df` is None for the normal. A scale of zero means that the model holds the quantity at its centre.
    """

    centre: Floats
    scale: Floats
    df: Any

    def area(self, rows: Ints, x: Floats, side: int) -> Floats:
        """The probability of x or less if `side` is -1, and of x or more if it is 1."""
        distance = side * (self.centre[rows] - x)
        with np.errstate(all="ignore"):
            statistic = np.where(
                distance == 0, np.where(self.scale[rows] > 0, 0.0, np.inf), distance / self.scale[rows]
            )
        if self.df is None:
            return np.asarray(special.ndtr(statistic))
        return np.asarray(special.stdtr(self.df[rows] if np.ndim(self.df) else self.df, statistic))


def limit_of_mean_area(area: Callable[[Ints, Floats], Floats], own_limits: Sequence[Floats], share: float) -> Floats:
    """Where the models' mean tail `area(rows, x)` is `share`. That lies among the models' own limits."""
    low, high = np.min(own_limits, axis=0), np.max(own_limits, axis=0)
    limit, open_rows = (low + high) / 2, np.flatnonzero(np.isfinite(high - low) & (low < high))

    def gap(places: Ints, x: Floats) -> Floats:
        # As a normal quantile the gap is nearly straight, so few steps are needed.
        mean = np.clip(area(open_rows[places], x), _SMALLEST_AREA, 1 - np.finfo(float).eps)
        return np.asarray(special.ndtri(mean) - special.ndtri(share))

    every = np.arange(len(open_rows))
    low, high = low[open_rows], high[open_rows]
    low_gap, high_gap = gap(every, low), gap(every, high)
    limit[open_rows] = np.where(np.abs(low_gap) < np.abs(high_gap), low, high)
    # Where the sign does not change, the limit is at an end: rounding, or a model that holds the quantity there.
    between = np.flatnonzero((low_gap > 0) != (high_gap > 0))
    found = roots_between(
        lambda places, x: gap(between[places], x),
        low[between],
        low_gap[between],
        high[between],
        high_gap[between],
        _TOLERANCE,
    )
    limit[open_rows[between]] = found.points
    return _snapped(limit, np.array(own_limits))


def _snapped(limit: Floats, own_limits: Floats) -> Floats:
    """The area jumps where a model holds a quantity still, as at zero for a term that it lacks.

    A search ends only next to such a jump, so a limit that is within rounding of a model's own is given that value.
    """
    with np.errstate(invalid="ignore"):
        distances = np.abs(own_limits - limit)
        is_near = distances.min(axis=0) <= _ROUNDING * np.ptp(own_limits, axis=0)
    nearest = own_limits[distances.argmin(axis=0), np.arange(len(limit))]
    return np.where(is_near, nearest, limit)
