"""Averaging a probability over a group effect."""

from typing import NamedTuple

import numpy as np
from scipy import special

from logitlab.numerics.arrays import ABSENT, Floats, Ints
from logitlab.numerics.groups.hazards import Hazard, NodeGrid, fill_hazards
from logitlab.numerics.groups.quadrature import hermite_rule
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.links import Link, log_one_minus_exp
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.rows import one_unless_given
from logitlab.numerics.linalg.blocks import BLOCK
from logitlab.numerics.optimize.roots import roots_between
from logitlab.numerics.runtime.compile import kernel, scalar
from logitlab.numerics.runtime.threads import over_rows

# The trapezoid rule's error falls geometrically here, however wide the normal is; Gauss-Hermite's does not once
# the SD passes 2. These steps, in SDs and on the link scale, keep the error near 1e-8 under every link.
_REACH = 6.5
_STEP_IN_SDS = 0.8
_STEP_ON_LINK = {"logit": 0.8, "probit": 0.7, "cloglog": 0.45}
# A wider effect needs more nodes, so rows are taken in classes that end at these SDs. Beyond the last the link is a
# mere step within the effect's spread, and only the ratio of the mean to the SD matters.
_SD_CLASSES = (4.0, 16.0, 100.0)
# Below this hazard, five terms of the series for 1 - exp(-h) are exact, and the subtraction is not.
_SMALL_HAZARD = 2e-3
# A rarer outcome than this comes from effects beyond the grid's reach, and may underflow. Its average is taken in logs.
_FAR_TAIL = 1e-9
_TAIL_NODES, _MODE_TOLERANCE = 15, 1e-6
# A smaller SD than this changes nothing, even in the far tail.
_LEAST_SD = 1e-6
# On the link scale, beyond which either outcome is all but certain.
_CERTAIN = 50.0


class Averaged(NamedTuple):
    """A probability, its complement, and its derivatives in the mean and the SD of the linear predictor."""

    probability: Floats
    complement: Floats
    by_mean: Floats
    by_sd: Floats


class OnLink(NamedTuple):
    """An averaged probability, its link, and the derivatives of that link."""

    probability: Floats
    link: Floats
    by_mean: Floats
    by_sd: Floats


@scalar
def _death(hazard: float, survival: float) -> float:
    series = hazard * (1.0 - hazard * (1 / 2 - hazard * (1 / 6 - hazard * (1 / 24 - hazard * (1 / 120)))))
    return series if hazard < _SMALL_HAZARD else 1.0 - survival


@kernel
def _mix(kind: Hazard, grid: NodeGrid, nodes: Floats, exposure: Floats, slopes: bool, out: Averaged) -> None:
    """Add to `out` the weighted sums over the nodes for the probability of death, with derivatives if `slopes`."""
    eta, hazard, slope, survival = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    time, weight = np.empty(BLOCK), np.empty(BLOCK)
    for first in range(0, len(grid.centre), BLOCK):
        count = min(BLOCK, len(grid.centre) - first)
        centres, widths, codes = grid.centre[first:], grid.width[first:], grid.codes[first:]
        deaths, survivals = out.probability[first:], out.complement[first:]
        by_mean, by_sd = out.by_mean[first:], out.by_sd[first:]
        for i in range(count):
            time[i] = one_unless_given(exposure, first + i)
        for k in range(len(nodes)):
            node, weights = nodes[k], grid.weights[k]
            for i in range(count):
                eta[i] = centres[i] + widths[i] * node
            for i in range(count):
                weight[i] = weights[np.uint32(codes[i])]
            fill_hazards(kind, count, eta, hazard, slope)
            for i in range(count):
                hazard[i] *= time[i]
                survival[i] = exp(-hazard[i])
            for i in range(count):
                deaths[i] += weight[i] * _death(hazard[i], survival[i])
            for i in range(count):
                survivals[i] += weight[i] * survival[i]
            if slopes:
                for i in range(count):
                    slope[i] *= weight[i] * survival[i] * time[i]
                for i in range(count):
                    by_mean[i] += slope[i]
                    by_sd[i] += slope[i] * node


def mixed(link: Link, grid: NodeGrid, nodes: Floats, exposure: Floats | None, slopes: bool = False) -> Averaged:
    """The weighted mean probability at centre + width × node. Without `slopes` the derivatives are left empty."""
    if link.curve is not None:
        return _mixed_along_curve(link, grid, nodes, exposure, slopes)
    count, kind = len(grid.centre), Hazard.of(link)
    centre, width = (np.require(part, np.float64, ["C", "W"]) for part in (grid.centre, grid.width))
    codes, weights = np.array(grid.codes, np.int32), np.array(grid.weights, order="C")
    times = ABSENT if exposure is None else np.array(exposure, np.float64)
    out = Averaged(*np.zeros((2, count)), *np.zeros((2, count if slopes else 0)))

    def part(start: int, stop: int) -> None:
        rows = slice(start, stop)
        own = NodeGrid(centre[rows], width[rows], codes[rows], weights)
        _mix(kind, own, nodes, times[rows], slopes, Averaged(*(values[rows] for values in out)))

    over_rows(part, count)
    death, survival = np.minimum(out.probability, 1.0), np.minimum(out.complement, 1.0)
    if link.survival:
        return Averaged(survival, death, -out.by_mean, -out.by_sd)
    return Averaged(death, survival, out.by_mean, out.by_sd)


def _mixed_along_curve(link: Link, grid: NodeGrid, nodes: Floats, exposure: Floats | None, slopes: bool) -> Averaged:
    count = len(grid.centre)
    sums, derivatives = np.zeros((2, count)), np.zeros((2, count if slopes else 0))
    for node, weights in zip(nodes, grid.weights, strict=True):
        eta, weight = grid.centre + grid.width * node, weights[grid.codes]
        sums += weight * link.both_outcomes(eta, exposure)
        if slopes:
            derivatives += np.outer([1.0, node], weight * link.slope(eta, exposure))
    return Averaged(*np.minimum(sums, 1.0), *derivatives)


def _over_normal(link: Link, eta: Floats, sd: Floats, exposure: Floats | None, slopes: bool) -> Averaged:
    widest = float(np.fmax.reduce(sd, initial=0.0))
    step = 1 / np.hypot(1 / _STEP_IN_SDS, widest / _STEP_ON_LINK[link.name])
    count = int((_REACH + min(widest, 3.0)) / step)  # A rare event's probability comes from effects about one SD² out.
    nodes = step * np.arange(-count, count + 1)
    weights = np.exp(-(nodes**2) / 2)
    grid = NodeGrid(eta, sd, np.zeros(len(eta), np.int32), (weights / weights.sum())[:, None])
    return mixed(link, grid, nodes, exposure, slopes)


def averaged(link: Link, eta: Floats, sd: Floats, exposure: Floats | None, slopes: bool = True) -> Averaged:
    """The mean probability over N(eta, sd²), for flat arrays. Without `slopes` the derivatives are left empty."""
    if not sd.max(initial=0.0) > _SD_CLASSES[0]:
        return _over_normal(link, eta, sd, exposure, slopes)
    out = Averaged(*np.empty((2, len(eta))), *np.empty((2, len(eta) if slopes else 0)))
    shrinkage, classes = _shrinkage(sd), np.searchsorted(_SD_CLASSES[:-1], sd)
    for own in np.unique(classes):
        rows = np.flatnonzero(classes == own)
        factor, times = shrinkage[rows], None if exposure is None else exposure[rows]
        found = _over_normal(link, eta[rows] * factor, sd[rows] * factor, times, slopes)
        out.probability[rows], out.complement[rows] = found.probability, found.complement
        if slopes:
            out.by_mean[rows], out.by_sd[rows] = found.by_mean * factor, found.by_sd * factor
    return out


def _shrinkage(sd: Floats) -> Floats:
    return _SD_CLASSES[-1] / np.maximum(sd, _SD_CLASSES[-1])


def averaged_on_link(link: Link, eta: Floats, sd: Floats, exposure: Floats | None) -> OnLink:
    """`averaged` on the link scale, which keeps its digits where the probability rounds to 0 or 1."""
    found = averaged(link, eta, sd, exposure)
    centre = link.of_both(found.probability, found.complement)
    slope = np.maximum(link.slope(centre), 1e-300)
    out = OnLink(found.probability, centre, found.by_mean / slope, found.by_sd / slope)
    rows = np.flatnonzero(np.minimum(found.probability, found.complement) < _FAR_TAIL)
    if len(rows) and link.curve is None:  # A curve never underflows.
        event_is_rare, factor = found.probability[rows] < _FAR_TAIL, _shrinkage(sd[rows])
        times = None if exposure is None else exposure[rows]
        rare = Outcome.binomial(link, event_is_rare.astype(np.float64), np.ones(len(rows)), None, times)
        log_rare, by_mean, by_sd = _log_mean(rare, eta[rows] * factor, sd[rows] * factor)
        log_common = log_one_minus_exp(log_rare)
        centre[rows] = link.of_logs(*np.where(event_is_rare, [log_rare, log_common], [log_common, log_rare]))
        score = Outcome.binomial(link, rare.events, rare.trials).row_terms(centre[rows]).score
        out.by_mean[rows], out.by_sd[rows] = by_mean / score * factor, by_sd / score * factor
    return out


def _log_mean(trial: Outcome, eta: Floats, sd: Floats) -> tuple[Floats, Floats, Floats]:
    """The log of each single trial's probability averaged over N(eta, sd²), and its derivatives in eta and sd.

    The nodes are placed about the effect that makes the outcome most likely, however far out that is.
    """
    sd = np.maximum(sd, _LEAST_SD)

    def slope_at(rows: Ints, points: Floats) -> Floats:
        """That of the integrand's log, times the variance. It spans hundreds of digits, which arcsinh tames."""
        return np.arcsinh(sd[rows] ** 2 * trial.take(rows).row_terms(points).score - (points - eta[rows]))

    every = np.arange(len(eta))
    # The mode lies no further than one step along the first slope, nor than where the outcome is certain.
    stepped = eta + sd**2 * trial.row_terms(eta).score
    certain = np.where(trial.events > 0, np.maximum(eta, 0) + _CERTAIN, np.minimum(eta, 0) - _CERTAIN)
    end = np.where(np.abs(stepped - eta) < np.abs(certain - eta), stepped, certain)
    mode = roots_between(slope_at, eta, slope_at(every, eta), end, slope_at(every, end), _MODE_TOLERANCE).points
    width = 1 / np.sqrt(1 + sd**2 * np.maximum(trial.row_terms(mode).curvature, 0.0))
    rule = hermite_rule(_TAIL_NODES)
    standard = (mode - eta) / sd + width * rule.points[:, None]
    terms = [trial.row_terms(mode + sd * width * point) for point in rule.points]
    logs = np.array([own.loglik for own in terms]) - standard**2 / 2 + rule.log_weights[:, None] + np.log(width)
    weighted_scores = special.softmax(logs, axis=0) * np.array([own.score for own in terms])
    return special.logsumexp(logs, axis=0), weighted_scores.sum(axis=0), (weighted_scores * standard).sum(axis=0)
