"""The one Newton solver.

Its logic is `advance`, which is told the objective at a trial point and answers with the next one. So the same
code serves an objective computed in a kernel, on threads or on a cluster.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cholesky import factorize, solve
from logitlab.numerics.runtime.compile import kernel, step

# The value, the gradient and the information (minus the Hessian, or a positive definite stand-in).
Evaluation = tuple[float, Floats, Floats]
Objective = Callable[[Floats], Evaluation]


class Derivatives(NamedTuple):
    """An `Evaluation` with names for its parts."""

    value: float
    gradient: Floats
    information: Floats


RUNNING, SETTLED, DOUBTFUL, FAILED = 0, 1, 2, 3
# The rows of `points` and the entries of `state`. A search starts with `state` all zero.
TRIAL, ACCEPTED, STEP = 0, 1, 2
VALUE, FRACTION, DECREMENT, STEPS = 0, 1, 2, 3
STATE_SIZE = 4

# The Newton decrement is the squared distance to the optimum in standard errors. This share of the objective
# leaves the information, which is taken one step before the end, good to eight digits.
TOLERANCE = 1e-18
# Rounding in a sum over rows. A fall smaller than this share is no evidence against a step.
NOISE = 1e-11
_SUFFICIENT_GAIN = 1e-4
_SHORTEST_FRACTION = 1e-14
_SINGULAR = 1e-15
# A fit that exists ends within a few steps, on a tiny step, with a healthy factor. Anything else may be an
# optimum at infinity, which the caller should look into.
_USUAL_STEPS = 15
_USUAL_LAST_STEP = 1e-4
_USUAL_PIVOT = 1e-11


@step
def _factorize_with_damping(information: Floats, lower: Floats) -> None:
    """Add ever more to the diagonal of a singular matrix, until it has a factor."""
    trace = 1e-200
    for j in range(len(information)):
        trace += abs(information[j, j])
    damping = 1e-13 * trace
    while damping < 100.0 * trace and not factorize(information, damping, 0.0, lower) > _SINGULAR:
        damping *= 100.0


@kernel
def advance(
    points: Floats,
    state: Floats,
    lower: Floats,
    value: float,
    gradient: Floats,
    information: Floats,
    tolerance: float,
    most_steps: int,
) -> int:
    """Take the objective at points[TRIAL], and put there the next point to try, or the optimum."""
    size = len(gradient)
    status = RUNNING
    magnitude = abs(state[VALUE]) + 1.0
    wanted = state[VALUE] + _SUFFICIENT_GAIN * state[FRACTION] * state[DECREMENT] - NOISE * magnitude
    if state[STEPS] > 0 and not value >= wanted:
        state[FRACTION] *= 0.5
        if state[FRACTION] < _SHORTEST_FRACTION:
            return FAILED
    else:
        pivot = factorize(information, 0.0, 0.0, lower)
        if not pivot > _SINGULAR:
            _factorize_with_damping(information, lower)
        solve(lower, gradient, points[STEP])
        decrement = longest = farthest = 0.0
        for j in range(size):
            points[ACCEPTED, j] = points[TRIAL, j]
            decrement += gradient[j] * points[STEP, j]
            if abs(points[STEP, j]) > longest:
                longest = abs(points[STEP, j])
            if abs(points[TRIAL, j]) > farthest:
                farthest = abs(points[TRIAL, j])
        state[VALUE], state[DECREMENT], state[STEPS] = value, decrement, state[STEPS] + 1.0
        if not math.isfinite(value + decrement):
            return FAILED
        # Where the information has all but vanished, the full step is far too long for halving to rescue.
        reach = 10.0 + 2.0 * farthest
        if longest > reach:
            for j in range(size):
                points[STEP, j] *= reach / longest
            state[DECREMENT] *= reach / longest
        state[FRACTION] = 1.0
        if decrement <= tolerance * (abs(value) + 1.0):
            usual = state[STEPS] <= _USUAL_STEPS and pivot > _USUAL_PIVOT
            status = SETTLED if usual and longest < _USUAL_LAST_STEP + 1e4 * math.sqrt(tolerance) else DOUBTFUL
        elif state[STEPS] >= most_steps:
            return FAILED
    for j in range(size):
        points[TRIAL, j] = points[ACCEPTED, j] + state[FRACTION] * points[STEP, j]
    return status


class Optimum(NamedTuple):
    """Where a search ended, with the value and the information at its last accepted point."""

    point: Floats
    value: float
    information: Floats
    steps: int
    status: int

    @property
    def converged(self) -> bool:
        return self.status != FAILED


def maximize(objective: Objective, start: Floats, most_steps: int = 100, tolerance: float = TOLERANCE) -> Optimum:
    """Newton's method with a line search. The coordinates should be scaled so that 1 is a moderate change."""
    size = len(start)
    points, state, lower = np.empty((3, size)), np.zeros(STATE_SIZE), np.empty((size, size))
    points[:] = start
    trial = points[TRIAL]
    status = RUNNING
    while status == RUNNING:
        value, gradient, information = objective(trial)
        status = advance(points, state, lower, value, gradient, information, tolerance, most_steps)
    point = points[ACCEPTED] if status == FAILED else trial
    return Optimum(point, float(state[VALUE]), information, int(state[STEPS]), status)


def restricted(objective: Objective, origin: Floats, directions: Floats) -> Objective:
    """The objective at origin + directions z, as a function of z: a profile, or a smaller model."""

    def evaluate(z: Floats) -> Evaluation:
        value, gradient, information = objective(origin + directions @ z)
        return value, gradient @ directions, directions.T @ information @ directions

    return evaluate
