"""The sites of expectation propagation: the pieces of the likelihood that each get a normal factor.

A site's predictor has the approximate distribution N(mean, sd²), and its factor is exp(score d - precision d²/2) at a
distance d from that mean. Putting the site's likelihood in the factor's place gives its tilted distribution. The factor
is right when that changes neither the mean nor the variance. In the kernels, z is the distance d in SDs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, one_unless_given, row_terms
from logitlab.numerics.runtime.compile import kernel, scalar
from logitlab.numerics.runtime.threads import over_rows

# A grid with steps this long on the link scale resolves the flank that many rows without an event give.
LONGEST_STEP = {"logit": 0.5, "cloglog": 0.45, "probit": 0.25}
# The same for one trial over one unit of time, and in SDs. The trapezoid rule's error is then near 1e-8.
_STEP_FOR_ONE_TRIAL = {"logit": 0.75, "cloglog": 0.45, "probit": 0.7}
_STEP_IN_SDS = 0.88
# The grid ends where the log density has fallen this far, as a normal one has at `_REACH` SDs. A wide site is skewed,
# and its long tail may reach so much further for each unit of its SD.
_FALL, _REACH, _FURTHER_REACH = 27.0, 6.5, 12.0
# Nodes come in whole vectors. The most suffice for an SD of about 20, at which a variance is all but infinite.
_VECTOR, _MOST_NODES = 8, 800
# A row takes about as long as this many of a plain fit's pass, by which work is split among threads.
_PASSES_PER_ROW = 8
# Covariates that are of order 1 and agree to so many decimals differ only by rounding.
_DECIMALS = 9
_LARGEST_EXPONENT = 600.0
_ROOT_2PI = math.sqrt(2 * math.pi)


class Normals(NamedTuple):
    """For each site, the distribution of its predictor and its factor there."""

    mean: Floats
    sd: Floats
    score: Floats
    precision: Floats


class Tilted(NamedTuple):
    """For each site, the log of the mean of its likelihood over its factor, and the changes that the factor needs.

    Then come the tilted distribution's means of z³, z⁴ and z⁵.
    """

    log_mean: Floats
    score_change: Floats
    precision_change: Floats
    third: Floats
    fourth: Floats
    fifth: Floats


class _Rows(NamedTuple):
    """Site i is rows `starts[i]` to `starts[i + 1]`, whose predictors lie `apart` from its own."""

    outcome: OutcomeArrays
    apart: Floats
    starts: Ints
    longest_step: Floats


@scalar
def _grid(sd: float, precision: float, longest_step: float) -> tuple[int, float, float]:
    """The number of nodes, the first z, and the step.

    In its long tail the log density falls at least as z + kept z²/2, where the other sites give the share `kept` of the
    precision.
    """
    kept = max(1 - precision * sd * sd, 0.0)
    span = 2 * min(2 * _FALL / (1 + math.sqrt(1 + 2 * _FALL * kept)), _REACH + _FURTHER_REACH * sd)
    step = max(1 / math.sqrt(_STEP_IN_SDS**-2 + (sd / longest_step) ** 2), span / _MOST_NODES)
    nodes = min(_VECTOR * math.ceil(span / step / _VECTOR), _MOST_NODES)
    return nodes, -step * (nodes - 1) / 2, step


@scalar
def _row(outcome: OutcomeArrays, j: int) -> Row:
    exposure, frequency = one_unless_given(outcome.exposure, j), one_unless_given(outcome.frequencies, j)
    return Row(outcome.events[j], outcome.trials[j], exposure, frequency)


@kernel
def _tilt(rows: _Rows, normals: Normals, cubics: Floats, start: int, stop: int, out: Floats, by_row: Floats) -> None:
    """Write `Tilted` into the rows of `out`, for the sites from `start` to `stop`.

    The changes come from the slope of log(likelihood / factor), by Stein's identity, since the moments themselves lose
    their digits as the SD vanishes. If there are `cubics`, `by_row` gets what `Sites.row_scores` returns.
    """
    outcome, apart, starts, longest_step = rows
    means, sds, scores, precisions = normals
    logs, slopes, weights = np.empty(_MOST_NODES), np.empty(_MOST_NODES), np.empty(_MOST_NODES)
    for i in range(start, stop):
        mean, sd, score, precision = means[i], sds[i], scores[i], precisions[i]
        nodes, first, step = _grid(sd, precision, longest_step[i])
        for node in range(nodes):
            z = first + step * node
            logs[node] = -sd * z * (score - 0.5 * precision * sd * z) - 0.5 * z * z
            slopes[node] = precision * sd * z - score
        for j in range(starts[i], starts[i + 1]):
            row, eta = _row(outcome, j), mean + apart[j]
            for node in range(nodes):
                terms = row_terms(outcome.kind, eta + sd * (first + step * node), row)
                logs[node] += terms.loglik
                slopes[node] += terms.score
        central = logs[nodes // 2]
        total = z1 = z2 = z3 = z4 = z5 = slope = slope_z = 0.0
        for node in range(nodes):
            z, exponent = first + step * node, logs[node] - central
            weight = weights[node] = exp(exponent if exponent < _LARGEST_EXPONENT else _LARGEST_EXPONENT)
            total += weight
            slope += weight * slopes[node]
            slope_z += weight * slopes[node] * z
            z1 += weight * z
            z2 += weight * z**2
            z3 += weight * z**3
            z4 += weight * z**4
            z5 += weight * z**5
        variance = z2 / total - (z1 / total) ** 2
        out[0, i] = central + math.log(total * step / _ROOT_2PI)
        out[1, i] = slope / total / variance
        out[2, i] = (slope * z1 / total - slope_z) / total / (sd * variance)
        out[3, i], out[4, i], out[5, i] = z3 / total, z4 / total, z5 / total
        if len(cubics):
            c1, c2, c3 = cubics[i, 0], cubics[i, 1], cubics[i, 2]
            c0 = 1 - (c1 * z1 + c2 * z2 + c3 * z3) / total
            for j in range(starts[i], starts[i + 1]):
                row, eta, weighted = _row(outcome, j), mean + apart[j], 0.0
                for node in range(nodes):
                    z = first + step * node
                    own = row_terms(outcome.kind, eta + sd * z, row).score
                    weighted += weights[node] * own * (c0 + z * (c1 + z * (c2 + z * c3)))
                by_row[j] = weighted / total


@dataclass(frozen=True)
class Sites:
    """Site i is the rows `order[starts[i]:starts[i + 1]]`, and counts `copies[i]` times. `effects` has a row for each.

    `outcome` is in that order, and so is `apart`: how far each row's fixed part lies from its site's, `fixed`. The rows
    are given in the cells' order. However they are made, counts, weights and rows written out give the same answer.
    """

    order: Ints
    starts: Ints
    copies: Floats
    effects: Effects
    longest_step: Floats
    outcome: Outcome
    fixed: Floats
    apart: Floats

    @staticmethod
    def pooled(outcome: Outcome, effects: Effects, covariates: Floats, labels: Sequence[Codes | Floats]) -> "Sites":
        """One site for all the rows that the effects move alike and that have the same `labels`.

        Without labels, that makes the lowest nested intercept exact.
        """
        varying = (own for own in (*np.round(covariates, _DECIMALS), *labels) if np.ptp(own))
        keys = [*varying, effects.cells.cell_of]
        order = np.lexsort(keys)
        changes = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
        starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(order)]])
        return Sites._of(outcome.take(order), effects, order, starts, np.ones(len(starts) - 1))

    @staticmethod
    def single(outcome: Outcome, effects: Effects) -> "Sites":
        """A binomial row's events are copies of one site and its other trials of another. Under any other family a
        site is a row. Less than one copy is one site that weighs less."""
        if outcome.is_binomial:
            both = np.column_stack([outcome.events, outcome.trials - outcome.events])
            order, column = np.nonzero(both > 0)
            amounts = both[order, column]
            shares = np.minimum(amounts, 1.0)
            one = replace(outcome.take(order), events=np.where(column == 0, shares, 0.0), trials=shares)
        else:
            order = np.arange(len(outcome.events))
            amounts = np.ones(len(order)) if outcome.frequencies is None else outcome.frequencies
            one = replace(outcome, frequencies=np.minimum(amounts, 1.0))
        return Sites._of(one, effects, np.ascontiguousarray(order), np.arange(len(order) + 1), np.maximum(amounts, 1.0))

    @staticmethod
    def _of(outcome: Outcome, effects: Effects, order: Ints, starts: Ints, copies: Floats) -> "Sites":
        cell_of = effects.cells.cell_of[order[starts[:-1]]]
        cells = replace(
            effects.cells, starts=cell_of.searchsorted(np.arange(len(effects.cells.starts))), cell_of=cell_of
        )
        steps = np.full(len(copies), LONGEST_STEP[outcome.link.name])
        if outcome.is_binomial and outcome.exposure is None:
            steps[np.add.reduceat(outcome.trials, starts[:-1]) <= 1] = _STEP_FOR_ONE_TRIAL[outcome.link.name]
        fixed, apart = np.zeros(len(copies)), np.zeros(len(order))
        return Sites(order, starts, copies, replace(effects, cells=cells), steps, outcome, fixed, apart)

    def at(self, fixed: Floats) -> "Sites":
        """The sites where the rows have these fixed parts."""
        sizes = np.diff(self.starts)
        means = self.totals(fixed) / sizes
        return replace(self, fixed=means, apart=fixed[self.order] - np.repeat(means, sizes))

    def with_family(self, parameters: Floats, along: int | None = None) -> "Sites":
        """At these values of the family's own parameters. `along` one of them, the rows' scores are taken in that."""
        return replace(self, outcome=self.outcome.at(parameters, along))

    def totals(self, by_row: Floats) -> Floats:
        return np.asarray(np.add.reduceat(by_row[self.order], self.starts[:-1]))

    def shared(self, by_row: Floats) -> Floats:
        """Each site's value of what its rows have in common, along the last axis."""
        return by_row.take(self.order[self.starts[:-1]], axis=-1)

    def tilted(self, normals: Normals) -> Tilted:
        return self._integrate(normals, np.empty((0, 3)))[0]

    def row_scores(self, normals: Normals, cubics: Floats) -> Floats:
        """Under the tilted distribution, each row's mean score plus the covariance of that with its site's cubic.

        `cubics` (sites × 3) holds the coefficients of z, z² and z³.
        """
        return np.asarray(np.bincount(self.order, self._integrate(normals, cubics)[1]), np.float64)

    def _integrate(self, normals: Normals, cubics: Floats) -> tuple[Tilted, Floats]:
        rows = _Rows(self.outcome.arrays, self.apart, self.starts, self.longest_step)
        out, by_row = np.empty((len(Tilted._fields), len(self.fixed))), np.empty(len(self.order))

        def part(start: int, stop: int) -> None:
            first, end = self.starts.searchsorted([start // _PASSES_PER_ROW, stop // _PASSES_PER_ROW])
            _tilt(rows, normals, cubics, first, end, out, by_row)

        over_rows(part, _PASSES_PER_ROW * len(self.order))
        return Tilted(*out), by_row
