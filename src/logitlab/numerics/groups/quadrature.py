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
from logitlab.numerics.likelihood.rows import LOGIT, general_row, logit_row
from logitlab.numerics.linalg.blocks import OutcomeArrays
from logitlab.numerics.runtime.compile import kernel, step
from logitlab.numerics.runtime.threads import over_rows

MOST_NODES = 201
# Whole runs are taken together until they have this many rows, so that small groups vectorize too.
_BATCH = 256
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


@cache
def hermite_rule(nodes: int) -> Floats:
    """The nodes for a standard normal, and the logs of their weights over the normal's kernel."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return np.array([points, np.log(weights / weights.sum()) + points**2 / 2])


@step
def _at_node(
    outcome: OutcomeArrays, first: int, centre: Floats, width: Floats, node: float, loglik: Floats, score: Floats
) -> None:
    link, events, trials, exposure = outcome[0], outcome[1][first:], outcome[2][first:], outcome[4][first:]
    if link == LOGIT and len(exposure) == 0:
        for i in range(len(loglik)):
            loglik[i], score[i], _, _ = logit_row(centre[i] + node * width[i], events[i], trials[i])
    else:
        for i in range(len(loglik)):
            time = exposure[i] if len(exposure) else 1.0
            loglik[i], score[i], _, _, _, _ = general_row(link, centre[i] + node * width[i], events[i], trials[i], time)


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
def _add_moments(bounds: Ints, owner: Ints, weights: Floats, score: Floats, node: float, out: Floats) -> None:
    mean, moment = out[0], out[1]
    if len(score) < SHORT_CELL * len(weights):
        for i in range(len(score)):
            part = weights[np.uint64(owner[i])] * score[i]
            mean[i] += part
            moment[i] += node * part
    else:
        for cell in range(len(weights)):
            weight = weights[cell]
            for row in range(np.uint64(bounds[cell]), np.uint64(bounds[cell + 1])):
                mean[row] += weight * score[row]
                moment[row] += node * weight * score[row]


@step
def _normalize(logs: Floats, peak: Floats, total: Floats) -> None:
    """Replace each column of `logs` by exp(itself - its `peak`), which adds up to `total`."""
    for cell in range(len(peak)):
        peak[cell], total[cell] = logs[0, cell], 0.0
    for node in range(len(logs)):
        for cell in range(len(peak)):
            peak[cell] = logs[node, cell] if logs[node, cell] > peak[cell] else peak[cell]
    for node in range(len(logs)):
        row = logs[node]
        for cell in range(len(peak)):
            row[cell] = exp(row[cell] - peak[cell])
            total[cell] += row[cell]


@kernel
def _integrate(
    outcome: OutcomeArrays,
    eta: Floats,
    values: Floats,
    starts: Ints,
    runs: Ints,
    batches: Ints,
    inner: Floats,
    outer: Floats,
    rule: Floats,
    outer_rule: Floats,
    by_row: Floats,
    by_cell: Floats,
    by_run: Floats,
) -> float:
    """Return the log of the integrals of the runs in `batches`.

    An effect is inner[0] + inner[1] s + inner[2] t, or outer[0] + outer[1] t. `by_row` and `by_cell` get the
    posterior means of the score and of the inner effect times 1, s and t; `by_run` those of the outer times 1 and t.
    """
    result, nodes = 0.0, rule.shape[1]
    for batch in range(len(batches) - 1):
        run0, run1 = batches[batch], batches[batch + 1]
        cell0, cells = runs[run0], runs[run1] - runs[run0]
        row0, rows = starts[cell0], starts[cell0 + cells] - starts[cell0]
        bounds, owner = np.empty(cells + 1, np.intp), np.empty(rows, np.intp)
        scores, weights, lines = np.empty((nodes, rows)), np.empty((nodes, cells)), np.empty((6, rows))
        given, sums, tops = np.empty((2, cells)), np.empty((2, cells)), np.empty((2, run1 - run0))
        moments, centre, width, drift, loglik = lines[:2], lines[2], lines[3], lines[4], lines[5]
        for cell in range(cells + 1):
            bounds[cell] = starts[cell0 + cell] - row0
        for run in range(run0, run1):
            tops[0, run - run0], tops[1, run - run0] = -1e300, 0.0
            for cell in range(runs[run], runs[run + 1]):
                for row in range(starts[cell], starts[cell + 1]):
                    owner[row - row0], width[row - row0] = cell - cell0, values[0, row] * inner[1, cell]
                    drift[row - row0] = values[0, row] * inner[2, cell] + values[len(values) - 1, row] * outer[1, run]
        for k in range(outer_rule.shape[1]):
            t, at_mode = outer_rule[0, k], eta[row0:]
            for i in range(rows):
                centre[i], moments[0, i], moments[1, i] = at_mode[i] + t * drift[i], 0.0, 0.0
            for m in range(nodes):
                _at_node(outcome, row0, centre, width, rule[0, m], loglik, scores[m])
                for cell in range(cells):
                    effect = inner[0, cell0 + cell] + inner[1, cell0 + cell] * rule[0, m] + inner[2, cell0 + cell] * t
                    weights[m, cell] = rule[1, m] - 0.5 * effect * effect
                _add_by_cell(bounds, owner, loglik, weights[m])
            _normalize(weights, sums[0], sums[1])
            for cell in range(cells):
                given[0, cell] = given[1, cell] = 0.0
            for m in range(nodes):
                s = rule[0, m]
                _add_moments(bounds, owner, weights[m], scores[m], s, moments)
                for cell in range(cells):
                    given[0, cell] += weights[m, cell] * s
                    given[1, cell] += weights[m, cell] * s * s
            for run in range(run0, run1):
                effect = outer[0, run] + outer[1, run] * t
                height = outer_rule[1, k] - 0.5 * effect * effect
                for cell in range(runs[run] - cell0, runs[run + 1] - cell0):
                    height += sums[0, cell] + math.log(sums[1, cell])
                # The means so far keep one share, and this outer node takes the other.
                top = height if height > tops[0, run - run0] else tops[0, run - run0]
                old, new = tops[1, run - run0] * exp(tops[0, run - run0] - top), exp(height - top)
                tops[0, run - run0], tops[1, run - run0] = top, old + new
                old, new = old / (old + new), new / (old + new)
                by_run[0, run] = old * by_run[0, run] + new * effect
                by_run[1, run] = old * by_run[1, run] + new * effect * t
                for cell in range(runs[run], runs[run + 1]):
                    own = cell - cell0
                    share, middle = new / sums[1, own], inner[0, cell] + inner[2, cell] * t
                    mean = new * middle + share * inner[1, cell] * given[0, own]
                    moment = share * (middle * given[0, own] + inner[1, cell] * given[1, own])
                    by_cell[0, cell] = old * by_cell[0, cell] + mean
                    by_cell[1, cell] = old * by_cell[1, cell] + moment
                    by_cell[2, cell] = old * by_cell[2, cell] + mean * t
                    for i in range(np.uint64(bounds[own]), np.uint64(bounds[own + 1])):
                        at = i + np.uint64(row0)
                        by_row[0, at] = old * by_row[0, at] + share * moments[0, i]
                        by_row[1, at] = old * by_row[1, at] + share * moments[1, i]
                        by_row[2, at] = old * by_row[2, at] + share * moments[0, i] * t
        for run in range(run1 - run0):
            result += tops[0, run] + math.log(tops[1, run])
    return result


class Integrator:
    """Quadrature on sorted rows that have one effect, or two of which the second is shared by runs of cells."""

    def __init__(self, effects: Effects, outcome: OutcomeArrays) -> None:
        self.effects, self.outcome, starts = effects, outcome, effects.cells.starts
        last = effects.columns[-1]
        self.runs = np.concatenate([[0], np.flatnonzero(last[1:] != last[:-1]) + 1, [len(last)]])
        self.each_cell = np.arange(len(last), dtype=np.int32)
        first_rows = starts[self.runs]
        self.batches = np.append(np.unique(first_rows[:-1] // _BATCH, return_index=True)[1], len(self.runs) - 1)
        self.by_row = np.zeros((3, starts[-1]))

    def __call__(self, nodes: int, eta: Floats, values: Floats, mode: Floats, factor: Floats) -> Integral:
        """Integrate about `mode`, where the predictor is `eta` and the precision has this sparse `factor`."""
        effects, cells, heads, two = self.effects, self.effects.cells, self.runs[:-1], len(values) == 2
        inner, outer = np.zeros((3, len(self.each_cell))), np.zeros((2, len(heads)))
        pivots = factor[effects.slots[0][0]]
        inner[0], inner[1] = mode[effects.columns[0]], pivots**-0.5
        if two:
            lower, sizes = factor[effects.slots[0][1]], np.diff(self.runs)
            outer[0], outer[1] = mode[effects.columns[1, heads]], factor[effects.slots[1][1][heads]] ** -0.5
            outer_width = np.repeat(outer[1], sizes)
            inner[2] = -lower * outer_width
        value, by_cell, by_run = self._sums(nodes, eta, values, inner, outer)

        def totals(effect: int, moment: int) -> Floats:
            out = np.zeros(len(self.each_cell))
            cells.collect(self.each_cell, values[effect], self.by_row[moment], out)
            return out

        by_mode, by_precision, with_effects = np.empty(len(mode)), np.empty(len(factor)), np.zeros(values.shape)
        by_mode[effects.columns[0]] = totals(0, 0) - by_cell[0]
        by_inner = (1 + (totals(0, 1) - by_cell[1]) * inner[1]) / pivots
        cells.spread(self.each_cell, inner[1], self.by_row[1], with_effects[0])
        if two:
            by_mode[effects.columns[1, heads]] = np.add.reduceat(totals(1, 0), heads) - by_run[0]
            along = totals(0, 2) - by_cell[2]
            stretch = np.add.reduceat(totals(1, 2) - lower * along, heads) - by_run[1]
            by_outer = np.repeat((1 + stretch * outer[1]) * outer[1] ** 2, sizes)
            by_lower = along * outer_width / pivots
            by_precision[effects.slots[1][1]] = by_outer
            by_precision[effects.slots[0][1]] = by_lower - lower * by_outer
            by_inner += lower * (lower * by_outer - 2 * by_lower)
            cells.spread(self.each_cell, inner[2], self.by_row[2], with_effects[0])
            cells.spread(self.each_cell, outer_width, self.by_row[2], with_effects[1])
        by_precision[effects.slots[0][0]] = by_inner
        return Integral(value, self.by_row[0], with_effects, by_mode, by_precision)

    def _sums(
        self, nodes: int, eta: Floats, values: Floats, inner: Floats, outer: Floats
    ) -> tuple[float, Floats, Floats]:
        rules = hermite_rule(nodes), hermite_rule(nodes if len(values) == 2 else 1)
        moments = self.by_row, np.zeros(inner.shape), np.zeros(outer.shape)
        work, count = 1 + len(eta) * nodes ** len(values) // _NODES_PER_PASS, len(self.batches) - 1
        self.by_row.fill(0.0)

        def part(start: int, stop: int) -> float:
            layout = (
                self.effects.cells.starts,
                self.runs,
                self.batches[start * count // work : stop * count // work + 1],
            )
            return _integrate(self.outcome, eta, values, *layout, inner, outer, *rules, *moments)

        return sum(over_rows(part, work)), moments[1], moments[2]
