"""Drawing and fitting many small samples of one population, whose rows come with the non-events first."""

import math
from typing import Any

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.linalg.blocks import DesignArrays, OutcomeArrays, count_reaching, likelihood_pass
from logitlab.numerics.linalg.cholesky import factorize, invert_transposed
from logitlab.numerics.optimize import newton
from logitlab.numerics.optimize.newton import advance
from logitlab.numerics.runtime.compile import kernel, step

# With the last step taken, coefficients are good to 1e-6 SE and standard errors to 1e-4, far below Monte Carlo error.
_TOLERANCE = 1e-9
_MOST_STEPS = 15
_RUNNING, _TRIAL, _STATE_SIZE = newton.RUNNING, newton.TRIAL, newton.STATE_SIZE
# A literal argument would make numba compile its callee once more, for that value alone.
_variable: Any = np.intp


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
def _gather(
    design: DesignArrays, outcome: OutcomeArrays, rows: Codes, own: DesignArrays, own_outcome: OutcomeArrays
) -> None:
    for j in range(len(design[0])):
        column, target = design[0][j], own[0][j]
        for i in range(len(rows)):
            target[i] = column[np.uint32(rows[i])]
    for term in range(len(design[4])):
        for i in range(len(rows)):
            own[4][term, i] = design[4][term, rows[i]]
    for i in range(len(own_outcome[3])):
        own_outcome[3][i] = outcome[3][rows[i]]


@kernel
def fit_each(
    design: DesignArrays,
    outcome: OutcomeArrays,
    drawn: Codes,
    own: DesignArrays,
    own_outcome: OutcomeArrays,
    start: Floats,
    transform: Floats,
    coefs: Floats,
    errors: Floats,
    status: Ints,
) -> None:
    """Fit the rows of each row of `drawn`, in the scratch design `own`, whose outcomes are already in place.

    `coefs` get the working coefficients, and `errors` the standard errors of `transform` times them.
    """
    width, size = len(start), drawn.shape[1]
    sums, points, state = np.empty((width + 1, width)), np.empty((3, width)), np.empty(_STATE_SIZE)
    lower, root = np.empty((width, width)), np.empty((width, width))
    for replicate in range(len(drawn)):
        _gather(design, outcome, drawn[replicate], own, own_outcome)
        for j in range(width):
            points[_TRIAL, j] = start[j]
        for j in range(_STATE_SIZE):
            state[j] = 0.0
        found = _variable(_RUNNING)
        while found == _RUNNING:
            value = likelihood_pass(own, own_outcome, points[_TRIAL], width < 0, _variable(0), size, sums)
            found = advance(points, state, lower, value, sums[width], sums[:width], _TOLERANCE, _variable(_MOST_STEPS))
        if outcome[0] != 0:  # Only under the logit link is the observed information the expected.
            likelihood_pass(own, own_outcome, points[_TRIAL], width > 0, _variable(0), size, sums)
            factorize(sums[:width], 0.0, 0.0, lower)
        invert_transposed(lower, root)
        status[replicate] = found
        for j in range(width):
            variance = 0.0
            for k in range(width):
                entry = 0.0
                for m in range(j, k + 1):
                    entry += transform[j, m] * root[m, k]
                variance += entry * entry
            coefs[replicate, j], errors[replicate, j] = points[_TRIAL, j], math.sqrt(variance)


@kernel
def count_positives(
    design: DesignArrays,
    outcome: OutcomeArrays,
    pool_zeros: int,
    drawn: Codes,
    zeros: int,
    own: DesignArrays,
    own_outcome: OutcomeArrays,
    coefs: Floats,
    cut: float,
    out: Floats,
) -> None:
    """Add to the rows of `out` each fit's false and true positives in its own sample, and then in the population."""
    first = _variable(0)
    for replicate in range(len(drawn)):
        _gather(design, outcome, drawn[replicate], own, own_outcome)
        one = coefs[replicate : replicate + 1]
        count_reaching(own, own_outcome[3], one, cut, first, zeros, out[0, replicate:])
        count_reaching(own, own_outcome[3], one, cut, zeros, drawn.shape[1], out[1, replicate:])
    count_reaching(design, outcome[3], coefs, cut, first, pool_zeros, out[2])
    count_reaching(design, outcome[3], coefs, cut, pool_zeros, len(outcome[1]), out[3])
