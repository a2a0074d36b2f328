"""Maximizing a function that has a gradient but no Hessian, by handing the Newton solver a BFGS estimate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.optimize import newton

Function = Callable[[Floats], tuple[float, Floats]]

# In standard errors. Forward differences of an exact gradient then give the information to about five digits.
_DIFFERENCE = 1e-5
# Powell's damping: an update leaves at least this share of the curvature along its step.
_LEAST_CURVATURE = 0.2
# The information is kept large enough that no coordinate moves further in one step, on top of half its size.
_STRIDE = 1.5


def along(function: Function, origin: Floats, directions: Floats) -> Function:
    """The function at origin + directions z, as a function of z."""

    def evaluate(z: Floats) -> tuple[float, Floats]:
        value, gradient = function(origin + directions @ z)
        return value, gradient @ directions

    return evaluate


class _Visited(NamedTuple):
    point: Floats
    value: float
    gradient: Floats


def maximize(
    function: Function,
    start: Floats,
    information: Floats | Callable[[], Floats],
    decrement: float,
    most_steps: int = 300,
) -> newton.Optimum:
    """Search until the squared distance to the maximum, in standard errors, is below `decrement`.

    `information` is a positive definite guess, or gives one just after the function was evaluated.
    """
    first_value, first_gradient = function(start)
    if not np.isfinite(first_value):
        return newton.Optimum(start, first_value, np.eye(len(start)), 0, newton.FAILED)
    estimate = information() if callable(information) else information
    best: _Visited | None = None

    def objective(point: Floats) -> newton.Evaluation:
        nonlocal estimate, best
        if best is None:
            value, gradient = first_value, first_gradient
            best = _Visited(point.copy(), value, gradient)
        else:
            value, gradient = function(point)
            if value >= best.value - newton.NOISE * abs(value):
                estimate = _updated(estimate, point - best.point, best.gradient - gradient)
                best = _Visited(point.copy(), value, gradient)
        try:
            step = np.linalg.solve(estimate, gradient)
        except np.linalg.LinAlgError:  # Along a ridge, each update leaves less curvature, until none is left.
            estimate = made_positive(estimate)
            step = np.linalg.solve(estimate, gradient)
        overshoot = np.abs(step) / (_STRIDE + np.abs(point) / 2)
        return value, gradient, estimate * overshoot.max(initial=1.0)

    return newton.maximize(objective, start, most_steps, decrement / (abs(first_value) + 1.0))


def _updated(information: Floats, step: Floats, fall: Floats) -> Floats:
    expected = information @ step
    predicted, found = step @ expected, step @ fall
    if not predicted > 0:
        return information
    if found < _LEAST_CURVATURE * predicted:
        share = (1 - _LEAST_CURVATURE) * predicted / (predicted - found)
        fall, found = share * fall + (1 - share) * expected, _LEAST_CURVATURE * predicted
    return np.asarray(information + fall[:, None] * (fall / found) - expected[:, None] * (expected / predicted))


def differenced(function: Function, point: Floats, rough: Floats) -> newton.Derivatives:
    """The value, gradient and observed information. The `rough` information sets the sizes of the steps."""
    steps = _DIFFERENCE / np.sqrt(np.maximum(rough.diagonal(), 1.0))
    value, gradient = function(point)
    information = np.array([gradient - function(point + step)[1] for step in np.diag(steps)]) / steps[:, None]
    return newton.Derivatives(value, gradient, (information + information.T) / 2)


def made_positive(information: Floats) -> Floats:
    """A positive definite matrix that differs only in the directions where this one is not."""
    scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-3))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    vectors *= scale[:, None]
    return np.asarray(vectors * np.maximum(np.abs(values), 1e-7) @ vectors.T)
