"""Averaging a probability over a normal group effect."""

from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.survival import mixed_chances
from logitlab.numerics.likelihood.links import Link

# The trapezoid rule's error falls geometrically here, however wide the normal is; Gauss-Hermite's does not once
# the SD passes 2. These steps, in SDs and on the link scale, keep the error near 1e-8 under every link.
_REACH = 6.5
_STEP_IN_SDS = 0.8
_STEP_ON_LINK = {"logit": 0.8, "probit": 0.7, "cloglog": 0.45}


class Averaged(NamedTuple):
    """A probability, and its derivatives in the mean and the SD of the linear predictor."""

    probability: Floats
    by_mean: Floats
    by_sd: Floats


def normal_grid(link: Link, sd: float) -> tuple[Floats, Floats]:
    """Standard normal nodes and weights that are fine enough for effects of up to this SD."""
    step = 1 / np.hypot(1 / _STEP_IN_SDS, min(sd, 100.0) / _STEP_ON_LINK[link.name])
    count = int((_REACH + min(sd, 3.0)) / step)  # A rare event's chance comes from effects about one SD² out.
    nodes = step * np.arange(-count, count + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def averaged(link: Link, eta: Floats, sd: Floats | None, exposure: Floats | None, slopes: bool = True) -> Averaged:
    """The mean chance over N(eta, sd²), for flat arrays. Without `slopes` the derivatives are left empty."""
    if sd is None:
        by_mean = link.slope(eta, exposure) if slopes else np.empty(0)
        return Averaged(link.probability(eta, exposure), by_mean, np.zeros(by_mean.shape))
    found = mixed_chances(link, eta, sd, exposure, normal_grid(link, float(sd.max(initial=0.0))), slopes=slopes)
    return Averaged(np.minimum(found[0], 1.0), *(found[2:] if slopes else np.empty((2, 0))))
