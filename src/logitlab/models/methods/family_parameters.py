"""Estimating a family's own parameters, with any method that maximizes a likelihood.

The method is run at a few values of them, and Newton's method climbs the profile that results. A family that needs more
speed can do better, and none has to.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Criterion, Maximum, Method, not_converged
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.optimize import newton, secant

# The step of the differences, on the parameters' own scale. Their error is about its square.
_STEP = 2e-3
_TOLERANCE = 1e-10
_MOST_STEPS = 50


def _maximize(profile: Callable[[Floats], float], start: Floats) -> newton.Optimum:
    """Newton's method, with the derivatives by central differences."""
    steps = _STEP * np.eye(len(start))

    def objective(point: Floats) -> newton.Evaluation:
        value = profile(point)
        ahead, behind = (np.array([profile(point + step) for step in side]) for side in (steps, -steps))
        bends = ahead + behind - 2 * value
        hessian = np.diag(bends)
        for j, k in combinations(range(len(start)), 2):
            both = profile(point + steps[j] + steps[k]) + profile(point - steps[j] - steps[k]) - 2 * value
            hessian[j, k] = hessian[k, j] = (both - bends[j] - bends[k]) / 2
        return value, (ahead - behind) / (2 * _STEP), secant.made_positive(-hessian / _STEP**2)

    optimum = newton.maximize(objective, start, _MOST_STEPS, _TOLERANCE)
    if not optimum.converged:
        raise not_converged("The search for the family's own parameters", optimum.steps)
    return optimum


def _at(problem: Problem, parameters: Floats) -> Problem:
    return replace(problem, family=replace(problem.family, parameters=tuple(parameters.tolist())))


def estimate_jointly(method: Method, problem: Problem) -> Estimate:
    """The method's estimate, whose root gains a column for the error in each of the family's parameters."""
    if not problem.family.parameters:
        return method.estimate(problem)
    if method.compared_by != "likelihood":
        raise OptionError(
            f"A fit by {method.title} cannot estimate a {problem.family.name} model. Leave out {keyword('method')}."
        )
    first = method.estimate(problem)
    method, problem = method.for_refits(first), replace(problem, start=first)
    optimum = _maximize(lambda at: method.estimate(_at(problem, at)).loglik or 0.0, np.array(problem.family.parameters))
    estimate, own_root = (
        method.estimate(_at(problem, optimum.point)),
        np.linalg.cholesky(np.linalg.inv(optimum.information)),
    )
    sides = [
        [method.estimate(_at(problem, optimum.point + side * step)) for step in _STEP * np.eye(len(own_root))]
        for side in (1, -1)
    ]

    def moves(part: Callable[[Estimate], Floats]) -> Floats:
        ahead, behind = (np.stack([part(fit) for fit in side], axis=-1) for side in sides)
        return np.asarray((ahead - behind) / (2 * _STEP) @ own_root)

    groups = tuple(
        replace(group, factor_root=np.dstack([group.factor_root, moves(partial(_factor_of, place))]))
        for place, group in enumerate(estimate.groups)
    )
    root = np.hstack([estimate.root, moves(lambda fit: fit.coef)])
    return replace(estimate, root=root, groups=groups, family_parameters=tuple(optimum.point.tolist()))


def _factor_of(term: int, estimate: Estimate) -> Floats:
    return estimate.groups[term].factor


def joint_criterion(method: Method, problem: Problem) -> Criterion:
    """The method's criterion, maximized over the family's parameters too."""

    def at(parameters: Floats) -> Criterion:
        criterion = method.criterion(_at(problem, parameters))
        assert criterion is not None
        return criterion

    start = np.array(problem.family.parameters)
    if not len(start):
        return at(start)

    def maximum(origin: Floats, directions: Floats) -> Maximum:
        best = _maximize(lambda parameters: at(parameters)(origin, directions).value, start)
        return at(best.point)(origin, directions)

    return maximum
