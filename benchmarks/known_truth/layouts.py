"""Rows in groups. x varies within the groups, and w only between them."""

from typing import NamedTuple

import numpy as np
from scipy import special

FIXED = "y ~ x + w"
# The SD of the log of a skewed predictor. Its skewness is then 3.3.
_LOG_SD = 0.75


class Layout(NamedTuple):
    """The rows in each group, the intercept, and whether the predictors of whole groups are skewed."""

    sizes: np.ndarray
    intercept: float
    skewed: bool = False

    @property
    def groups(self):
        return len(self.sizes)

    @property
    def codes(self):
        return np.repeat(np.arange(self.groups), self.sizes)

    def between(self, normal):
        """A predictor of whole groups from standard normal values. It too has a mean of 0 and an SD of 1."""
        if not self.skewed:
            return normal
        return np.expm1(_LOG_SD * normal - _LOG_SD**2 / 2) / np.sqrt(np.expm1(_LOG_SD**2))


def _unequal(groups):
    return Layout(np.geomspace(8, 60, groups).round().astype(int), -1.0, skewed=True)


GROUPS = {
    "ordinary": (Layout(np.full(40, 25), -1.0),),
    "small": (Layout(np.full(15, 10), -1.0),),
    "rare": (Layout(np.full(60, 50), -4.6),),
    "12": (_unequal(12),),
    "8": (_unequal(8),),
}


def grouped(random, layout, effects, w=None, scale=1.0):
    """The rows, and their true chances. z is a second predictor of whole groups, which has no effect."""
    g, (own, z) = layout.codes, layout.between(random.normal(size=(2, layout.groups)))
    x, w = random.normal(size=len(g)), own if w is None else w
    chances = special.expit((layout.intercept + 0.5 * x + 0.5 * w[g]) / scale + effects[g])
    return {"y": random.binomial(1, chances), "x": x, "w": w[g], "z": z[g], "g": g}, chances
