"""The mean of an ordered beta response, zeros and ones included, as a curve in the linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats

# Beyond this the mean is 0 or 1 for every purpose, and a product of two probabilities would soon underflow.
_FARTHEST = 300.0


@dataclass(frozen=True)
class OrderedMean:
    """m = s0 p + s1 q, where p = 1 - q = F(eta), s0 = 1 - c0 = F(eta - lower) and s1 = 1 - c1 = F(eta - upper).

    F is the logistic function, s0 the probability of a share above 0, and s1 that of a share of 1. An end that never
    occurs has an infinite cutpoint.
    """

    lower: float
    upper: float

    def _parts(self, eta: Any) -> list[Floats]:
        held = np.clip(eta, -_FARTHEST, _FARTHEST)
        return [special.expit(side * (held - cut)) for cut in (0.0, self.lower, self.upper) for side in (1, -1)]

    def both_outcomes(self, eta: Any) -> tuple[Floats, Floats]:
        p, q, s0, c0, s1, c1 = self._parts(eta)
        return s0 * p + s1 * q, c0 * p + c1 * q

    def derivatives(self, eta: Any) -> tuple[Floats, Floats]:
        p, q, s0, c0, s1, c1 = self._parts(eta)
        fewer_zeros, more_ones = s0 * c0 * p, s1 * c1 * q
        between = -np.expm1(self.lower - self.upper) * s0 * c1 * p * q
        second = fewer_zeros * (c0 - s0 + q) + more_ones * (c1 - s1 - p) + between * (c0 - s1 + q - p)
        return fewer_zeros + more_ones + between, second
