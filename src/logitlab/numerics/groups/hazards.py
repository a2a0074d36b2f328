"""Hazards at many linear predictors, and the survivors that they leave, in loops that vectorize.

Only the log of survival is needed, which is far cheaper than the whole row function.
"""

from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.binomial import CLOGLOG, LOGIT, general_row, logit_row
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.blocks import BLOCK
from logitlab.numerics.runtime.compile import kernel, step

# Survival has underflowed long before this, and exp has not yet overflowed.
_CAP = 200.0


class Hazard(NamedTuple):
    """A link's code, and whether its event is survival."""

    link: int
    survival: bool

    @staticmethod
    def of(link: Link) -> "Hazard":
        return Hazard(link.code, link.survival)


class NodeGrid(NamedTuple):
    """At node k, a row's linear predictor is centre + k × width, and has the weight `weights[k, code]`."""

    centre: Floats
    width: Floats
    codes: Codes
    weights: Floats


@step
def fill_hazards(kind: Hazard, count: int, eta: Floats, hazard: Floats, slope: Floats) -> None:
    """Minus the log of surviving one unit of time, and its slope in eta."""
    lasted = 1.0 if kind.survival else 0.0
    if kind.link == LOGIT:
        for i in range(count):
            terms = logit_row(eta[i], lasted, 1.0)
            hazard[i], slope[i] = -terms.loglik, -terms.score
    elif kind.link == CLOGLOG and not kind.survival:
        for i in range(count):
            hazard[i] = slope[i] = exp(eta[i] if eta[i] < _CAP else _CAP)
    else:
        for i in range(count):
            terms = general_row(kind.link, eta[i], lasted, 1.0, 1.0)
            hazard[i], slope[i] = -terms.loglik, -terms.score


@kernel
def fill_survival(kind: Hazard, eta: Floats, time: float) -> None:
    """Replace each linear predictor by the probability of surviving for this time."""
    hazard, slope = np.empty(BLOCK), np.empty(BLOCK)
    for first in range(0, len(eta), BLOCK):
        count, part = min(BLOCK, len(eta) - first), eta[first:]
        fill_hazards(kind, count, part, hazard, slope)
        for i in range(count):
            part[i] = exp(-time * hazard[i])


@kernel
def fill_hazard_slopes(kind: Hazard, eta: Floats) -> None:
    """Replace each linear predictor by the size of the slope of its hazard."""
    hazard, slope = np.empty(BLOCK), np.empty(BLOCK)
    for first in range(0, len(eta), BLOCK):
        count, part = min(BLOCK, len(eta) - first), eta[first:]
        fill_hazards(kind, count, part, hazard, slope)
        for i in range(count):
            part[i] = abs(slope[i])


@kernel
def thin(
    kind: Hazard, time: float, grid: NodeGrid, start: int, stop: int, alive: Floats, mean: Floats, sums: Floats
) -> None:
    """Multiply alive[node, row] by the probability of surviving at that node.

    `mean` gets each row's weighted mean over the nodes, and sums[node, code] the total of its rows.
    """
    space = np.empty(BLOCK)
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        centres, widths, codes = grid.centre[first:], grid.width[first:], grid.codes[first:]
        survival, means = space[:count], mean[first:]
        for i in range(count):
            means[i] = 0.0
        for node in range(len(alive)):
            left, weight, total = alive[node, first:], grid.weights[node], sums[node]
            for i in range(count):
                survival[i] = centres[i] + node * widths[i]
            fill_survival(kind, survival, time)
            for i in range(count):
                left[i] *= survival[i]
            for i in range(count):
                means[i] += weight[np.uint32(codes[i])] * left[i]
                total[np.uint32(codes[i])] += left[i]


@kernel
def add_powers(survival: Floats, amounts: Floats, codes: Codes, out: Floats) -> None:
    """out[r, code, t] += amount × survival[r, row]^(t + 1), over the rows."""
    for r in range(len(survival)):
        for i in range(len(codes)):
            left, probability, code = amounts[i], survival[r, i], np.uint32(codes[i])
            for t in range(out.shape[2]):
                left *= probability
                out[r, code, t] += left
