"""Drawing and fitting many small samples of one population, whose rows come with the non-events first."""

import math
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.objective import likelihood_pass
from logitlab.numerics.likelihood.rows import OutcomeArrays
from logitlab.numerics.linalg.blocks import DesignArrays, count_reaching
from logitlab.numerics.linalg.cholesky import factorize, invert_transposed
from logitlab.numerics.optimize import newton
from logitlab.numerics.optimize.newton import advance
from logitlab.numerics.runtime.compile import as_flag, as_number, kernel, step

# With the last step taken, coefficients are good to 1e-6 SE and standard errors to 1e-4, far below Monte Carlo error.
_TOLERANCE = 1e-9
_MOST_STEPS = 15
_RUNNING, _TRIAL, _STATE_SIZE = newton.RUNNING, newton.TRIAL, newton.STATE_SIZE


class RowArrays(NamedTuple):
    """A design and its outcomes: those of the population, or scratch space for one sample."""

    design: DesignArrays
    outcome: OutcomeArrays


class Fits(NamedTuple):
    """For each sample: its working coefficients, the standard errors in the user's units, and the solver's status."""

    coef: Floats
    se: Floats
    status: Ints


class Positives(NamedTuple):
    """For each fit, how many non-events (false) and events (true) it calls positive."""

    false_in_sample: Floats
    true_in_sample: Floats
    false_in_all: Floats
    true_in_all: Floats


@kernel
def draw_rows(order: Codes, pool_zeros: int, zeros: int, uniform: Floats, out: Codes) -> None:
    """Fill each row of `out` with `zeros` non-events and then events, by a partial Fisher-Yates shuffle of `order`."""
    for replicate in range(len(out)):
        for i in range(out.shape[1]):
            place, end = (i, pool_zeros) if i < zeros else (pool_zeros + i - zeros, len(order))
            other = place + int(uniform[replicate, i] * (end - place))
            order[place], order[other] = order[other], order[place]
            out[replicate, i] = order[place]


@step
def _gather(population: RowArrays, rows: Codes, sample: RowArrays) -> None:
    """Copy these rows' predictors. The sample's outcomes are already in place, since they are always the same."""
    for j in range(len(population.design.dense)):
        column, target = population.design.dense[j], sample.design.dense[j]
        for i in range(len(rows)):
            target[i] = column[np.uint32(rows[i])]
    for term in range(len(population.design.codes)):
        for i in range(len(rows)):
            sample.design.codes[term, i] = population.design.codes[term, rows[i]]
    for i in range(len(sample.outcome.offset)):
        sample.outcome.offset[i] = population.outcome.offset[rows[i]]


@step
def _fill_errors(transform: Floats, root: Floats, out: Floats) -> None:
    """The lengths of the rows of transform × root, both upper triangular."""
    for j in range(len(out)):
        variance = 0.0
        for k in range(len(out)):
            entry = 0.0
            for m in range(j, k + 1):
                entry += transform[j, m] * root[m, k]
            variance += entry * entry
        out[j] = math.sqrt(variance)


@kernel
def fit_each(
    population: RowArrays, drawn: Codes, sample: RowArrays, start: Floats, transform: Floats, canonical: bool, out: Fits
) -> None:
    """Fit the rows of each row of `drawn`. Unless the link is `canonical`, the errors need one more pass."""
    (design, outcome), width, size = sample, len(start), drawn.shape[1]
    sums, points, state = np.empty((width + 1, width)), np.empty((3, width)), np.empty(_STATE_SIZE)
    lower, root = np.empty((width, width)), np.empty((width, width))
    for replicate in range(len(drawn)):
        _gather(population, drawn[replicate], sample)
        for j in range(width):
            points[_TRIAL, j] = start[j]
        for j in range(_STATE_SIZE):
            state[j] = 0.0
        status = as_number(_RUNNING)
        while status == _RUNNING:
            value = likelihood_pass(design, outcome, points[_TRIAL], as_flag(False), as_number(0), size, sums)
            status = advance(points, state, lower, value, sums[width], sums[:width], _TOLERANCE, as_number(_MOST_STEPS))
        if not canonical:
            likelihood_pass(design, outcome, points[_TRIAL], as_flag(True), as_number(0), size, sums)
            factorize(sums[:width], 0.0, 0.0, lower)
        invert_transposed(lower, root)
        _fill_errors(transform, root, out.se[replicate])
        out.status[replicate] = status
        for j in range(width):
            out.coef[replicate, j] = points[_TRIAL, j]


@kernel
def count_positives(
    population: RowArrays,
    pool_zeros: int,
    drawn: Codes,
    zeros: int,
    sample: RowArrays,
    coefs: Floats,
    cut: float,
    out: Positives,
) -> None:
    """Add to `out` the rows whose linear predictor reaches `cut` under each fit."""
    first, design, offset = as_number(0), sample.design, sample.outcome.offset
    for replicate in range(len(drawn)):
        _gather(population, drawn[replicate], sample)
        coef = coefs[replicate : replicate + 1]
        count_reaching(design, offset, coef, cut, first, zeros, out.false_in_sample[replicate:])
        count_reaching(design, offset, coef, cut, zeros, drawn.shape[1], out.true_in_sample[replicate:])
    design, offset = population.design, population.outcome.offset
    count_reaching(design, offset, coefs, cut, first, pool_zeros, out.false_in_all)
    count_reaching(design, offset, coefs, cut, pool_zeros, len(population.outcome.events), out.true_in_all)
