"""Adaptive Gauss-Hermite quadrature over an inner effect and, if there is one, an outer effect.

Each cell has one inner effect, and a run of cells shares an outer one. Two effects of one factor are the case of
one cell to a run. With standard normal nodes s and t, and the LDL' factor of the precision at the mode,

    outer = its mode + t / sqrt(D),    inner = its mode - L (outer - its mode) + s / sqrt(D).

Given the outer effect the cells are independent, so the cost is the rows times the square of the nodes.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import SHORT_CELL
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, one_unless_given, row_terms
from logitlab.numerics.runtime.compile import kernel, step
from logitlab.numerics.runtime.threads import over_rows

MOST_NODES = 201
# Whole runs are taken together until they have this many rows, so that small groups vectorize too.
_BATCH = 768
# A node takes about this share of the time of a plain fit's pass, by which work is split among threads.
_NODES_PER_PASS = 4


class Integral(NamedTuple):
    """An approximation to the log-likelihood, less the determinant's part, and what its gradient needs.

    `score` is each row's mean score, and `with_effects` (Q × rows) its covariation with each effect's distance
    from the mode. `by_mode` is the derivative in the centre of the nodes, and `by_precision` is minus twice the
    derivative in their precision. The Laplace approximation has the inverse of the precision there.
    """

    value: float
    score: Floats
    with_effects: Floats | None
    by_mode: Floats
    by_precision: Floats


class HermiteRule(NamedTuple):
    """The nodes for a standard normal, and the logs of their weights over the normal's kernel."""

    points: Floats
    log_weights: Floats


@cache
def hermite_rule(nodes: int) -> HermiteRule:
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return HermiteRule(points, np.log(weights / weights.sum()) + points**2 / 2)


class _Rows(NamedTuple):
    """The sorted rows: their outcomes, their predictors at the mode, and what they multiply each effect by.

    Cell c is rows `cell_starts[c]` to `cell_starts[c + 1]`, and `run_starts` likewise gives each run's cells.
    """

    outcome: OutcomeArrays
    eta: Floats
    inner_loading: Floats
    outer_loading: Floats
    cell_starts: Ints
    run_starts: Ints


class _Placement(NamedTuple):
    """A cell's effect is inner_mode + inner_width s + inner_tilt t, and a run's is outer_mode + outer_width t."""

    inner_mode: Floats
    inner_width: Floats
    inner_tilt: Floats
    outer_mode: Floats
    outer_width: Floats


class _Means(NamedTuple):
    """Posterior means of each row's score, each cell's effect and each run's effect, alone and times s or t."""

    score: Floats
    score_s: Floats
    score_t: Floats
    inner: Floats
    inner_s: Floats
    inner_t: Floats
    outer: Floats
    outer_t: Floats


class _Batch(NamedTuple):
    """Some whole runs. Rows and cells are counted from the batch's first.

    `bounds` gives each cell's rows, and `owner` each row's cell. A row's predictor moves by `width` s + `tilt` t.
    """

    first_row: int
    first_cell: int
    bounds: Ints
    owner: Ints
    width: Floats
    tilt: Floats


class _Inner(NamedTuple):
    """A batch's sums over the inner nodes, at one outer node. A cell's weights are scaled by exp(-`log_scale`).

    For each cell there are the sums of the weights times 1, s and s², and for each row those of its score times 1 and
    s.
    """

    log_scale: Floats
    total: Floats
    total_s: Floats
    total_ss: Floats
    score: Floats
    score_s: Floats


@step
def _at_node(
    outcome: OutcomeArrays, first: int, eta: Floats, width: Floats, s: float, loglik: Floats, score: Floats
) -> None:
    kind, events, trials = outcome.kind, outcome.events[first:], outcome.trials[first:]
    exposure, frequencies = outcome.exposure[first:], outcome.frequencies[first:]
    for i in range(len(loglik)):
        row = Row(events[i], trials[i], one_unless_given(exposure, i), one_unless_given(frequencies, i))
        terms = row_terms(kind, eta[i] + s * width[i], row)
        loglik[i], score[i] = terms.loglik, terms.score


@step
def _add_by_cell(bounds: Ints, owner: Ints, values: Floats, out: Floats) -> None:
    if len(values) < SHORT_CELL * len(out):
        for i in range(len(values)):
            out[np.uint64(owner[i])] += values[i]
    else:
        for cell in range(len(out)):
            total = 0.0
            for row in range(np.uint64(bounds[cell]), np.uint64(bounds[cell + 1])):
                total += values[row]
            out[cell] += total


@step
def _add_scores(
    bounds: Ints, owner: Ints, weights: Floats, score: Floats, s: float, mean: Floats, mean_s: Floats
) -> None:
    if len(score) < SHORT_CELL * len(weights):
        for i in range(len(score)):
            part = weights[np.uint64(owner[i])] * score[i]
            mean[i] += part
            mean_s[i] += s * part
    else:
        for cell in range(len(weights)):
            weight = weights[cell]
            for row in range(np.uint64(bounds[cell]), np.uint64(bounds[cell + 1])):
                mean[row] += weight * score[row]
                mean_s[row] += s * weight * score[row]


@step
def _exponentiate(logs: Floats, largest: Floats) -> None:
    """Replace each column of `logs` by exp(itself - its `largest`)."""
    for cell in range(len(largest)):
        largest[cell] = logs[0, cell]
    for node in range(len(logs)):
        for cell in range(len(largest)):
            largest[cell] = logs[node, cell] if logs[node, cell] > largest[cell] else largest[cell]
    for node in range(len(logs)):
        row = logs[node]
        for cell in range(len(largest)):
            row[cell] = exp(row[cell] - largest[cell])


@step
def _new_batch(rows: _Rows, placement: _Placement, first_run: int, end_run: int) -> _Batch:
    starts, runs = rows.cell_starts, rows.run_starts
    first_cell, cells = runs[first_run], runs[end_run] - runs[first_run]
    first_row, count = starts[first_cell], starts[first_cell + cells] - starts[first_cell]
    bounds, owner, width, tilt = (
        np.empty(cells + 1, np.intp),
        np.empty(count, np.intp),
        np.empty(count),
        np.empty(count),
    )
    for cell in range(cells + 1):
        bounds[cell] = starts[first_cell + cell] - first_row
    _, inner_width, inner_tilt, _, outer_width = placement
    inner_loading, outer_loading = rows.inner_loading, rows.outer_loading
    for run in range(first_run, end_run):
        for cell in range(runs[run], runs[run + 1]):
            for row in range(starts[cell], starts[cell + 1]):
                owner[row - first_row] = cell - first_cell
                width[row - first_row] = inner_loading[row] * inner_width[cell]
                tilt[row - first_row] = inner_loading[row] * inner_tilt[cell] + outer_loading[row] * outer_width[run]
    return _Batch(first_row, first_cell, bounds, owner, width, tilt)


@step
def _sum_inner(rows: _Rows, placement: _Placement, batch: _Batch, rule: HermiteRule, t: float) -> _Inner:
    """Integrate over each cell's effect, with the outer effect at its node t."""
    first_row, first_cell, bounds, owner, width, tilt = batch
    nodes, count, cells = len(rule.points), len(owner), len(bounds) - 1
    eta, loglik, at_mode = np.empty(count), np.empty(count), rows.eta[first_row:]
    for i in range(count):
        eta[i] = at_mode[i] + t * tilt[i]
    scores, weights = np.empty((nodes, count)), np.empty((nodes, cells))
    modes, widths = placement.inner_mode[first_cell:], placement.inner_width[first_cell:]
    tilts = placement.inner_tilt[first_cell:]
    for node in range(nodes):
        s, log_weight = rule.points[node], rule.log_weights[node]
        _at_node(rows.outcome, first_row, eta, width, s, loglik, scores[node])
        for cell in range(cells):
            effect = modes[cell] + widths[cell] * s + tilts[cell] * t
            weights[node, cell] = log_weight - 0.5 * effect * effect
        _add_by_cell(bounds, owner, loglik, weights[node])
    log_scale, total, total_s, total_ss = np.empty(cells), np.zeros(cells), np.zeros(cells), np.zeros(cells)
    score, score_s = np.zeros(count), np.zeros(count)
    _exponentiate(weights, log_scale)
    for node in range(nodes):
        s, own = rule.points[node], weights[node]
        _add_scores(bounds, owner, own, scores[node], s, score, score_s)
        for cell in range(cells):
            total[cell] += own[cell]
            total_s[cell] += own[cell] * s
            total_ss[cell] += own[cell] * s * s
    return _Inner(log_scale, total, total_s, total_ss, score, score_s)


@step
def _blend_cells(placement: _Placement, batch: _Batch, inner: _Inner, t: float, shares: Floats, means: _Means) -> None:
    """Move each cell's means, and its rows', towards their values at the outer node t, by that node's share."""
    score, score_s = means.score[batch.first_row :], means.score_s[batch.first_row :]
    score_t, bounds = means.score_t[batch.first_row :], batch.bounds
    for own in range(len(shares)):
        cell, kept, weight = batch.first_cell + own, 1.0 - shares[own], shares[own] / inner.total[own]
        centre, width = placement.inner_mode[cell] + placement.inner_tilt[cell] * t, placement.inner_width[cell]
        effect = weight * (centre * inner.total[own] + width * inner.total_s[own])
        effect_s = weight * (centre * inner.total_s[own] + width * inner.total_ss[own])
        means.inner[cell] = kept * means.inner[cell] + effect
        means.inner_s[cell] = kept * means.inner_s[cell] + effect_s
        means.inner_t[cell] = kept * means.inner_t[cell] + effect * t
        for i in range(np.uint64(bounds[own]), np.uint64(bounds[own + 1])):
            score[i] = kept * score[i] + weight * inner.score[i]
            score_s[i] = kept * score_s[i] + weight * inner.score_s[i]
            score_t[i] = kept * score_t[i] + weight * inner.score[i] * t


@kernel
def _integrate(
    rows: _Rows, placement: _Placement, batches: Ints, rule: HermiteRule, outer_rule: HermiteRule, means: _Means
) -> float:
    """Return the summed logs of the integrals of the runs that `batches` bounds, and fill their `means`.

    The outer nodes are taken in turn. Each run keeps the sum of their weights so far, as exp(log_scale) × total, and
    its means are always those over the nodes so far.
    """
    result, runs = 0.0, rows.run_starts
    for number in range(len(batches) - 1):
        first_run, run_count = batches[number], batches[number + 1] - batches[number]
        batch = _new_batch(rows, placement, first_run, first_run + run_count)
        log_scale, total, shares = np.zeros(run_count), np.zeros(run_count), np.empty(len(batch.bounds) - 1)
        for node in range(len(outer_rule.points)):
            t = outer_rule.points[node]
            inner = _sum_inner(rows, placement, batch, rule, t)
            for own in range(run_count):
                run = first_run + own
                first_cell, end_cell = runs[run] - batch.first_cell, runs[run + 1] - batch.first_cell
                effect = placement.outer_mode[run] + placement.outer_width[run] * t
                log_weight = outer_rule.log_weights[node] - 0.5 * effect * effect
                for cell in range(first_cell, end_cell):
                    log_weight += inner.log_scale[cell] + math.log(inner.total[cell])
                if node == 0:
                    log_scale[own] = log_weight
                elif log_weight > log_scale[own]:
                    total[own] *= exp(log_scale[own] - log_weight)
                    log_scale[own] = log_weight
                weight = exp(log_weight - log_scale[own])
                total[own] += weight
                share = weight / total[own]
                means.outer[run] += share * (effect - means.outer[run])
                means.outer_t[run] += share * (effect * t - means.outer_t[run])
                for cell in range(first_cell, end_cell):
                    shares[cell] = share
            _blend_cells(placement, batch, inner, t, shares, means)
        for own in range(run_count):
            result += log_scale[own] + math.log(total[own])
    return result


class Integrator:
    """Quadrature on sorted rows that have one effect, or two of which the second is shared by runs of cells."""

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        outer, cell_starts = effects.columns[-1], effects.cells.starts
        self._run_starts = np.concatenate([[0], np.flatnonzero(outer[1:] != outer[:-1]) + 1, [len(outer)]])
        self._each_cell = np.arange(len(outer), dtype=np.int32)
        first_rows = cell_starts[self._run_starts[:-1]]
        self._batches = np.append(np.unique(first_rows // _BATCH, return_index=True)[1], len(first_rows))
        self._score_means = np.zeros((3, cell_starts[-1]))
        self._has_outer = len(effects.columns) == 2

    def __call__(
        self, outcome: OutcomeArrays, nodes: int, eta: Floats, values: Floats, mode: Floats, factor: Floats
    ) -> Integral:
        """Integrate about `mode`, where the predictor is `eta` and the precision has this sparse `factor`."""
        placement = self._placement(mode, factor)
        rows = _Rows(outcome, eta, values[0], values[-1], self._effects.cells.starts, self._run_starts)
        value, means = self._integrated(rows, placement, nodes)
        integral = Integral(value, means.score, np.zeros(values.shape), np.empty(len(mode)), np.empty(len(factor)))
        self._fill_inner_derivatives(integral, rows, placement, means)
        if self._has_outer:
            self._add_outer_derivatives(integral, rows, placement, means, factor)
        return integral

    def _placement(self, mode: Floats, factor: Floats) -> _Placement:
        columns, slots, heads = self._effects.columns, self._effects.slots, self._run_starts[:-1]
        inner_mode, inner_width = mode[columns[0]], factor[slots[0][0]] ** -0.5
        if not self._has_outer:
            no_outer = np.zeros(len(heads))
            return _Placement(inner_mode, inner_width, np.zeros(len(inner_mode)), no_outer, no_outer)
        outer_width = factor[slots[1][1][heads]] ** -0.5
        inner_tilt = -factor[slots[0][1]] * self._for_each_cell(outer_width)
        return _Placement(inner_mode, inner_width, inner_tilt, mode[columns[1, heads]], outer_width)

    def _for_each_cell(self, by_run: Floats) -> Floats:
        return np.repeat(by_run, np.diff(self._run_starts))

    def _integrated(self, rows: _Rows, placement: _Placement, nodes: int) -> tuple[float, _Means]:
        outer_nodes = nodes if self._has_outer else 1
        rule, outer_rule = hermite_rule(nodes), hermite_rule(outer_nodes)
        self._score_means.fill(0.0)
        cell_means, run_means = np.zeros((3, len(self._each_cell))), np.zeros((2, len(self._run_starts) - 1))
        means = _Means(*self._score_means, *cell_means, *run_means)
        work, batch_count = 1 + len(rows.eta) * nodes * outer_nodes // _NODES_PER_PASS, len(self._batches) - 1

        def part(start: int, stop: int) -> float:
            batches = self._batches[start * batch_count // work : stop * batch_count // work + 1]
            return _integrate(rows, placement, batches, rule, outer_rule, means)

        return sum(over_rows(part, work)), means

    def _cell_totals(self, loading: Floats, by_row: Floats) -> Floats:
        out = np.zeros(len(self._each_cell))
        self._effects.cells.collect(self._each_cell, loading, by_row, out)
        return out

    def _fill_inner_derivatives(self, out: Integral, rows: _Rows, placement: _Placement, means: _Means) -> None:
        """Moving a node changes the integrand's log by the rows' scores, less the effect itself for the prior."""
        effects, width = self._effects, placement.inner_width
        assert out.with_effects is not None
        out.by_mode[effects.columns[0]] = self._cell_totals(rows.inner_loading, means.score) - means.inner
        by_width = self._cell_totals(rows.inner_loading, means.score_s) - means.inner_s
        out.by_precision[effects.slots[0][0]] = (1 + by_width * width) * width**2
        effects.cells.spread(self._each_cell, width, means.score_s, out.with_effects[0])

    def _add_outer_derivatives(
        self, out: Integral, rows: _Rows, placement: _Placement, means: _Means, factor: Floats
    ) -> None:
        """The same for the outer effect, and then the chain rule from the LDL' factor to the precision itself."""
        effects, heads, slots = self._effects, self._run_starts[:-1], self._effects.slots
        assert out.with_effects is not None
        lower, outer_width = factor[slots[0][1]], placement.outer_width
        scores = np.add.reduceat(self._cell_totals(rows.outer_loading, means.score), heads)
        out.by_mode[effects.columns[1, heads]] = scores - means.outer
        by_tilt = self._cell_totals(rows.inner_loading, means.score_t) - means.inner_t
        by_width = self._cell_totals(rows.outer_loading, means.score_t) - lower * by_tilt
        by_width = np.add.reduceat(by_width, heads) - means.outer_t
        by_outer = self._for_each_cell((1 + by_width * outer_width) * outer_width**2)
        by_lower = by_tilt * self._for_each_cell(outer_width) * placement.inner_width**2
        out.by_precision[slots[1][1]] = by_outer
        out.by_precision[slots[0][1]] = by_lower - lower * by_outer
        out.by_precision[slots[0][0]] += lower * (lower * by_outer - 2 * by_lower)
        effects.cells.spread(self._each_cell, placement.inner_tilt, means.score_t, out.with_effects[0])
        effects.cells.spread(self._each_cell, self._for_each_cell(outer_width), means.score_t, out.with_effects[1])
