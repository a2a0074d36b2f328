"""The arithmetic of a stand's measures, in whatever units its trees are given."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.numerics.arrays import Codes, Floats, Ints, Mask

MEASURES = ("density", "basal_area", "basal_area_larger", "larger_share", "quadratic_mean_diameter")
# A species' share of the basal area has this before the species' name.
SHARE = "share_"
METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}


@dataclass(frozen=True)
class Stems:
    """Each row's stand and diameter, and the `number` of trees that it stands for. Every measure has a value a row."""

    stand: Ints | Codes
    diameter: Floats
    number: Floats

    def measure(self, name: str) -> Floats:
        values: Floats = getattr(self, name)
        return values

    @cached_property
    def density(self) -> Floats:
        return self._stand_sums(self.number)

    @cached_property
    def basal_area(self) -> Floats:
        return self._stand_sums(self._own_area)

    @cached_property
    def basal_area_larger(self) -> Floats:
        """That in the strictly thicker trees of the stand."""
        sizes, rank = np.unique(-self.diameter, return_inverse=True)
        keys, place = np.unique(self.stand.astype(np.intp) * len(sizes) + rank, return_inverse=True)
        sums = pd.Series(np.bincount(place, self._own_area))
        return np.asarray((sums.groupby(keys // max(len(sizes), 1)).cumsum() - sums).to_numpy()[place])

    @property
    def larger_share(self) -> Floats:
        return self._as_share(self.basal_area_larger)

    @property
    def quadratic_mean_diameter(self) -> Floats:
        return np.asarray(np.sqrt(4 / math.pi * self.basal_area / np.maximum(self.density, 1e-300)))

    def share(self, members: Mask) -> Floats:
        """These rows' share of the basal area."""
        return self._as_share(self._stand_sums(np.where(members, self._own_area, 0.0)))

    @cached_property
    def _own_area(self) -> Floats:
        return cross_section(self.diameter) * self.number

    def _stand_sums(self, values: Floats) -> Floats:
        return np.bincount(self.stand, values).astype(np.float64)[self.stand]

    def _as_share(self, area: Floats) -> Floats:
        return np.asarray(area / np.where(self.basal_area > 0, self.basal_area, np.inf))


def cross_section(diameter: Floats) -> Floats:
    return math.pi / 4 * diameter**2
