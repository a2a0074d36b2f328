"""Chances of survival at many values of a group effect, in loops that vectorize.

Only log(1 - p) is needed, which is far cheaper than the whole row function.
"""

import numpy as np

from logitlab.numerics.arrays import ABSENT, Codes, Floats, Ints
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.rows import CLOGLOG, LOGIT, general_row, logit_row
from logitlab.numerics.linalg.blocks import BLOCK, OutcomeArrays
from logitlab.numerics.runtime.compile import kernel, scalar, step
from logitlab.numerics.runtime.threads import over_rows

# Survival has underflowed long before this, and exp has not yet overflowed.
_CAP = 200.0
# Below this hazard, five terms of the series for 1 - exp(-h) are exact, and the subtraction is not.
_SMALL_HAZARD = 2e-3


@step
def _hazards(link: int, count: int, eta: Floats, hazard: Floats, slope: Floats) -> None:
    """The hazard -log(1 - p) of one unit of time, and its slope in eta."""
    if link == LOGIT:
        for i in range(count):
            value, score, _, _ = logit_row(eta[i], 0.0, 1.0)
            hazard[i], slope[i] = -value, -score
    elif link == CLOGLOG:
        for i in range(count):
            hazard[i] = slope[i] = exp(eta[i] if eta[i] < _CAP else _CAP)
    else:
        for i in range(count):
            value, score, _, _, _, _ = general_row(link, eta[i], 0.0, 1.0, 1.0)
            hazard[i], slope[i] = -value, -score


@scalar
def _chance(hazard: float, survival: float) -> float:
    series = hazard * (1.0 - hazard * (1 / 2 - hazard * (1 / 6 - hazard * (1 / 24 - hazard * (1 / 120)))))
    return series if hazard < _SMALL_HAZARD else 1.0 - survival


@kernel
def _mix(
    link: int,
    centre: Floats,
    width: Floats,
    exposure: Floats,
    nodes: Floats,
    weights: Floats,
    codes: Codes,
    out: Floats,
) -> None:
    space = np.empty((9, BLOCK))
    eta, hazard, slope, time, weight = space[0], space[1], space[2], space[3], space[4]
    chances, survivals, slopes, tilts = space[5], space[6], space[7], space[8]
    for first in range(0, len(centre), BLOCK):
        count = min(BLOCK, len(centre) - first)
        centres, widths, own = centre[first:], width[first:], codes[first:]
        for i in range(count):
            time[i] = exposure[first + i] if len(exposure) else 1.0
            chances[i] = survivals[i] = slopes[i] = tilts[i] = 0.0
        for k in range(len(nodes)):
            node, table = nodes[k], weights[k]
            for i in range(count):
                eta[i] = centres[i] + widths[i] * node
            for i in range(count):
                weight[i] = table[np.uint32(own[i])]
            _hazards(link, count, eta, hazard, slope)
            for i in range(count):
                hazard[i] *= time[i]
                eta[i] = exp(-hazard[i])
            for i in range(count):
                chances[i] += weight[i] * _chance(hazard[i], eta[i])
            if out.shape[1] > 1:
                for i in range(count):
                    survivals[i] += weight[i] * eta[i]
                for i in range(count):
                    slope[i] *= weight[i] * eta[i] * time[i]
                for i in range(count):
                    slopes[i] += slope[i]
                    tilts[i] += slope[i] * node
        for j in range(out.shape[1]):
            for i in range(count):
                out[first + i, j] = space[5 + j, i]


def mixed_chances(
    link: Link,
    centre: Floats,
    width: Floats,
    exposure: Floats | None,
    rule: tuple[Floats, Floats],
    codes: Codes | None = None,
    slopes: bool = False,
) -> Floats:
    """The mean of P(centre + width × node) under the `rule`'s weights, which have one row for each of the `codes`.

    That is the first row of the result. With `slopes` it is followed by the means of 1 - P, P' and node × P'.
    """
    nodes, weights = rule[0], np.ascontiguousarray(np.atleast_2d(rule[1]).T)
    own = np.zeros(len(centre), np.int32) if codes is None else np.array(codes, np.int32)
    times, out = ABSENT if exposure is None else np.array(exposure), np.empty((len(centre), 4 if slopes else 1))
    over_rows(
        lambda a, b: _mix(link.code, centre[a:b], width[a:b], times[a:b], nodes, weights, own[a:b], out[a:b]),
        len(centre),
    )
    return np.minimum(out.T, 1.0) if not slopes else out.T


@kernel
def add_logliks(
    outcome: OutcomeArrays,
    centre: Floats,
    loading: Floats,
    codes: Codes,
    points: Floats,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """out[group, k] += each row's log-likelihood at centre + loading × points[group, k]."""
    link, events, trials, _, exposure = outcome
    count = points.shape[1]
    space = np.empty((3, count))
    eta, hazard, slope = space[0], space[1], space[2]
    for i in range(start, stop):
        group, time = np.uint32(codes[i]), exposure[i] if len(exposure) else 1.0
        for k in range(count):
            eta[k] = centre[i] + loading[i] * points[group, k]
        if events[i] == 0.0:
            _hazards(link, count, eta, hazard, slope)
            for k in range(count):
                out[group, k] -= trials[i] * time * hazard[k]
        elif link == LOGIT and len(exposure) == 0:
            for k in range(count):
                out[group, k] += logit_row(eta[k], events[i], trials[i])[0]
        else:
            for k in range(count):
                out[group, k] += general_row(link, eta[k], events[i], trials[i], time)[0]


@kernel
def fill_survival(link: int, eta: Floats, time: float) -> None:
    """Replace each linear predictor by the chance of surviving for this time."""
    space = np.empty((2, BLOCK))
    hazard, slope = space[0], space[1]
    for first in range(0, len(eta), BLOCK):
        count, part = min(BLOCK, len(eta) - first), eta[first:]
        _hazards(link, count, part, hazard, slope)
        for i in range(count):
            part[i] = exp(-time * hazard[i])


@kernel
def fill_hazard_slopes(link: int, eta: Floats) -> None:
    """Replace each linear predictor by the slope of its hazard."""
    space = np.empty((2, BLOCK))
    for first in range(0, len(eta), BLOCK):
        count, part = min(BLOCK, len(eta) - first), eta[first:]
        _hazards(link, count, part, space[0], space[1])
        for i in range(count):
            part[i] = space[1, i]


@kernel
def thin(
    link: int,
    time: float,
    centre: Floats,
    width: Floats,
    codes: Codes,
    weights: Floats,
    start: int,
    stop: int,
    alive: Floats,
    mean: Floats,
    sums: Floats,
) -> None:
    """Multiply alive[k, row] by the chance of surviving at centre + k × width.

    `mean` gets each row's average over k under weights[k, code], and sums[k, code] the total of its rows.
    """
    space = np.empty(BLOCK)
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        chance, centres, widths, own, means = space[:count], centre[first:], width[first:], codes[first:], mean[first:]
        for i in range(count):
            means[i] = 0.0
        for k in range(len(alive)):
            left, weight, total = alive[k, first:], weights[k], sums[k]
            for i in range(count):
                chance[i] = centres[i] + k * widths[i]
            fill_survival(link, chance, time)
            for i in range(count):
                left[i] *= chance[i]
            for i in range(count):
                means[i] += weight[np.uint32(own[i])] * left[i]
                total[np.uint32(own[i])] += left[i]


@kernel
def add_powers(survival: Floats, amounts: Floats, codes: Codes, out: Floats) -> None:
    """out[r, code, t] += amount × survival[r, row]^(t + 1), over the rows."""
    for r in range(len(survival)):
        for i in range(len(codes)):
            left, chance, code = amounts[i], survival[r, i], np.uint32(codes[i])
            for t in range(out.shape[2]):
                left *= chance
                out[r, code, t] += left


@kernel
def add_effects(effects: Floats, places: Ints, covariates: Floats, eta: Floats) -> None:
    """eta[r, row] += effects[r, the row's place] · covariates[:, row]"""
    for r in range(len(eta)):
        for a in range(len(covariates)):
            for i in range(len(places)):
                eta[r, i] += effects[r, np.uintp(places[i]), a] * covariates[a, i]
