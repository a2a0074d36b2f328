"""The conditional likelihood of matched sets, as an objective for the solver.

The rows are sorted by set, and each is its difference from its set's first case. What a set's rows share has then
cancelled exactly.
"""

import math
from collections.abc import Callable

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, Ints, Mask, take_optional
from logitlab.numerics.likelihood.elementary import exp
from logitlab.numerics.likelihood.given_total import GivenTotals, SetCounts
from logitlab.numerics.linalg.blocks import add_dense_products
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.numerics.runtime.compile import kernel
from logitlab.numerics.runtime.threads import over_rows

# So many rows stay in the fastest cache.
_BLOCK = 384
# Sums of exp(η) below this cannot overflow.
_SAFE_ETA = 500.0
# A fit to every 11th set saves two or three passes, once it has enough of them to be stable.
_THINNING, _FEWEST_THINNED_SETS, _THINNED_SETS_PER_COLUMN = 11, 500, 50
_ROUGH_TOLERANCE = 1e-4


@kernel
def differences_from_cases(column: Floats, order: Ints, starts: Ints, cases: Ints, out: Floats) -> None:
    """out[i] = column[order[i]] - column[the case of i's set]. An empty `order` leaves the rows where they are."""
    for s in range(len(cases)):
        origin = column[cases[s]]
        for i in range(np.uintp(starts[s]), np.uintp(starts[s + 1])):
            out[i] = (column[np.uintp(order[i])] if len(order) else column[i]) - origin


@kernel
def _choices_pass(dense: Floats, offset: Floats, starts: Ints, coef: Floats, longest: int, out: Floats) -> float:
    """For sets with one case, return -Σ log Σ exp(η). With weights w = exp(η) / Σ exp(η) and each set's mean m = Σ wx,
    `out` gets the lower triangle of the information Σ wxx' - Σ mm', and in one more row the gradient -Σ m."""
    width, padded, room = len(dense), len(out) - 1, max(longest, _BLOCK)
    block, means = np.zeros((padded, room)), np.zeros((padded, room))
    weight, minus_one = np.empty(room), np.full(room, -1.0)
    loglik, first = 0.0, 0
    while first < len(starts) - 1:
        top, last = starts[first], first + 1
        while last < len(starts) - 1 and starts[last + 1] - top <= _BLOCK:
            last += 1
        count, sets = starts[last] - top, last - first
        own_offset = offset[top : top + count]
        for i in range(count):
            weight[i] = own_offset[i] if len(offset) else 0.0
        for j in range(width):
            column, slope = dense[j, top : top + count], coef[j]
            for i in range(count):
                block[j, i] = column[i]
                weight[i] += slope * column[i]
        unsafe = 0
        for i in range(count):
            unsafe += weight[i] > _SAFE_ETA
        for s in range(first, last if unsafe else first):
            highest = 0.0
            for i in range(starts[s] - top, starts[s + 1] - top):
                highest = max(highest, weight[i])
            for i in range(starts[s] - top, starts[s + 1] - top):
                weight[i] -= highest
            loglik -= highest
        for i in range(count):
            weight[i] = exp(weight[i])
        for s in range(sets):
            low, high = np.uintp(starts[first + s] - top), np.uintp(starts[first + s + 1] - top)
            total = 0.0
            for j in range(0, padded, 3):
                total = a = b = c = 0.0
                for i in range(low, high):
                    w = weight[i]
                    total, a, b, c = total + w, a + w * block[j, i], b + w * block[j + 1, i], c + w * block[j + 2, i]
                means[j, s], means[j + 1, s], means[j + 2, s] = a / total, b / total, c / total
            share = 1.0 / total
            for i in range(low, high):
                weight[i] *= share
            loglik -= math.log(total)
        for j in range(width):
            for s in range(sets):
                out[padded, j] -= means[j, s]
        add_dense_products(count, block, weight, out[:padded])
        add_dense_products(sets, means, minus_one, out[:padded])
        first = last
    return loglik


def _of_choices(design: Design, offset: Floats | None, counts: SetCounts) -> newton.Objective:
    width, starts, scale = design.width, counts.starts, design.scale
    padded, longest = 3 * max(math.ceil(width / 3), 1), int(np.diff(starts).max())

    def evaluate(coef: Floats) -> newton.Evaluation:
        def part(start: int, stop: int) -> tuple[float, Floats]:
            first, last = np.searchsorted(starts, [start, stop])
            out = np.zeros((padded + 1, padded))
            own_offset = ABSENT if offset is None else offset
            return _choices_pass(design.dense, own_offset, starts[first : last + 1], coef * scale, longest, out), out

        values, parts = zip(*over_rows(part, design.rows), strict=True)
        sums = np.sum(parts, axis=0)
        lower = np.tril(sums[:width, :width])
        return sum(values), sums[-1, :width] * scale, (lower + np.tril(lower, -1).T) * np.outer(scale, scale)

    return evaluate


def _of_any_sets(design: Design, offset: Floats | None, counts: SetCounts) -> newton.Objective:
    def evaluate(coef: Floats) -> newton.Evaluation:
        found = GivenTotals(counts, design.times(coef, offset))
        rows = found.information(design)
        gradient = design.transposed_times(counts.events - counts.trials * found.probability)
        return float(found.loglik.sum()), gradient, rows.design.gram(rows.weights)

    return evaluate


def conditional_likelihood(design: Design, offset: Floats | None, counts: SetCounts) -> newton.Objective:
    """The log-likelihood without binomial coefficients. The design must be dense and unshifted."""
    if counts.is_choice.all():
        return _of_choices(design, offset, counts)

    def of_some(objective: Callable[..., newton.Objective], sets: Mask) -> newton.Objective:
        own, rows = counts.take(sets)
        return objective(design.take(rows), take_optional(offset, rows), own)

    kinds = ((_of_choices, counts.is_choice), (_of_any_sets, ~counts.is_choice))
    parts = [of_some(objective, sets) for objective, sets in kinds if sets.any()]

    def evaluate(coef: Floats) -> newton.Evaluation:
        values, gradients, informations = zip(*(part(coef) for part in parts), strict=True)
        return sum(values), np.sum(gradients, axis=0), np.sum(informations, axis=0)

    return evaluate


def rough_start(design: Design, offset: Floats | None, counts: SetCounts) -> Floats:
    """A fit to a share of the sets where there are many, and otherwise zero."""
    start = np.zeros(design.width)
    if counts.count < _THINNING * max(_FEWEST_THINNED_SETS, _THINNED_SETS_PER_COLUMN * design.width):
        return start
    some, rows = counts.take(np.arange(counts.count) % _THINNING == 0)
    likelihood = conditional_likelihood(design.take(rows), take_optional(offset, rows), some)

    def steadied(coef: Floats) -> newton.Evaluation:
        # A standard normal prior keeps the fit finite where these sets are separated or lack a level.
        value, gradient, information = likelihood(coef)
        return value - float(coef @ coef) / 2, gradient - coef, information + np.eye(len(coef))

    rough = newton.maximize(steadied, start, 20, _ROUGH_TOLERANCE)
    return rough.point if rough.converged else start
