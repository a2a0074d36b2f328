"""The likelihood of a design, as an objective for the solver."""

import math

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.rows import OutcomeArrays, sum_rows
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.blocks import (
    BLOCK,
    SPARE_ROWS,
    DesignArrays,
    add_coded_products,
    add_dense_products,
    add_vector,
    assemble,
    cleared,
    load_and_predict,
    new_block,
)
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.numerics.runtime.compile import kernel
from logitlab.numerics.runtime.threads import over_rows

# A fit to every 11th row costs half a pass and saves two or three, once it has enough rows to be stable.
_THINNING = 10
_FEWEST_THINNED_ROWS = 500
_THINNED_ROWS_PER_COLUMN = 50
_ROUGH_TOLERANCE = 1e-4


@kernel
def likelihood_pass(
    design: DesignArrays, outcome: OutcomeArrays, coef: Floats, expected: bool, start: int, stop: int, out: Floats
) -> float:
    """Return the log-likelihood. `out` gets the information, and in one more row the gradient."""
    block = new_block(len(design.shift))
    columns = len(block) - SPARE_ROWS
    eta, score, weight = block[columns], block[columns + 1], block[columns + 2]
    sums = cleared(np.empty((columns, columns)))
    information, gradient = cleared(out)[:-1], out[-1]
    loglik = 0.0
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        offset = outcome.offset[first : first + count]
        for i in range(count):
            eta[i] = offset[i] if len(offset) else 0.0
        load_and_predict(design, first, count, block, coef, eta)
        loglik += sum_rows(outcome, first, expected, eta[:count], score, weight)
        add_vector(design, first, count, block, score, gradient)
        add_dense_products(count, block, weight, sums)
        add_coded_products(design, first, count, block, weight, information)
    assemble(design.positions, sums, information)
    return loglik


def log_likelihood(design: Design, outcome: Outcome, *, expected: bool = False) -> newton.Objective:
    """The log-likelihood without binomial coefficients, with the observed or the `expected` information."""
    columns, counts, shape, length = design.arrays, outcome.arrays, (design.width + 1, design.width), design.rows

    def evaluate(coef: Floats) -> newton.Evaluation:
        def part(start: int, stop: int) -> tuple[float, Floats]:
            out = np.empty(shape)
            return likelihood_pass(columns, counts, coef, expected, start, stop, out), out

        (value, sums), *others = over_rows(part, length)
        for more_value, more_sums in others:
            value += more_value
            sums += more_sums
        return value, sums[-1], sums[:-1]

    return evaluate


def null_start(basis: Basis, outcome: Outcome) -> Floats:
    """Zero slopes, and the intercept that gives about the observed share of events."""
    start, link = np.zeros(basis.design.width), outcome.link
    if not basis.intercept:
        return start
    share = (np.add.reduce(outcome.events) + 0.01) / (np.add.reduce(outcome.trials) + 0.02)
    if outcome.exposure is None:
        start[0] = link.of(share)
    else:
        log_survival = math.log(share) if link.survival else math.log1p(-share)
        start[0] = link.of_log_survival(max(log_survival / outcome.exposure.mean(), math.log(0.001)))
    if outcome.offset is not None:
        start[0] -= outcome.offset.mean()
    return start


def rough_start(basis: Basis, outcome: Outcome) -> Floats:
    """A fit to a share of the rows where there are many, and otherwise `null_start`."""
    start, design = null_start(basis, outcome), basis.design
    if design.rows < _THINNING * max(_FEWEST_THINNED_ROWS, _THINNED_ROWS_PER_COLUMN * design.width):
        return start
    some = slice(None, None, _THINNING + 1)  # An odd step does not fall in with the cycles of a balanced design.
    likelihood = log_likelihood(design.take(some), outcome.take(some))
    anchor = np.eye(design.width)

    def steadied(coef: Floats) -> newton.Evaluation:
        # A standard normal prior keeps the fit finite where the thinned rows are separated or lack a level.
        value, gradient, information = likelihood(coef)
        distance = coef - start
        return value - float(distance @ distance) / 2, gradient - distance, information + anchor

    rough = newton.maximize(steadied, start, 20, _ROUGH_TOLERANCE)
    return rough.point if rough.converged else start


def maximize_likelihood(basis: Basis, outcome: Outcome, start: Floats | None = None) -> newton.Optimum:
    """Maximum likelihood in the basis's coordinates, from a warm `start` if that is given and leads anywhere."""
    objective = log_likelihood(basis.design, outcome)
    optimum = newton.maximize(objective, rough_start(basis, outcome) if start is None else start)
    if not optimum.converged and (start is not None or optimum.steps < 100):
        optimum = newton.maximize(objective, null_start(basis, outcome))
    return optimum
