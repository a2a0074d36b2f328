"""Maximum likelihood."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitlab.models.advancing import AdvancingProblem
from logitlab.models.estimate import Estimate
from logitlab.models.families.binomial import Binomial
from logitlab.models.methods.method import (
    VALUE_TOLERANCE,
    Citation,
    Criterion,
    Maximum,
    Method,
    criterion_of,
    estimate_at,
    not_converged,
)
from logitlab.models.problem import Problem
from logitlab.models.separation import Separated
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import maximize_likelihood
from logitlab.numerics.likelihood.own_parameters import maximize_jointly
from logitlab.numerics.likelihood.separation import Separation, find_separation
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton


@dataclass(frozen=True)
class MaximumLikelihood(Method):
    name = "ml"
    takes_sandwich = True
    plain_likelihood = True
    follows_advance = True
    fits_any_family = True
    citation = Citation(
        "McCullagh & Nelder 1989",
        "McCullagh, P. & Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman & Hall.",
    )

    @property
    def title(self) -> str:
        return "maximum likelihood"

    def estimate(self, problem: Problem) -> Estimate:
        optimum = finite_optimum(problem)
        if problem.family.parameters:
            return _with_own_parameters(problem, optimum.point)
        return estimate_at(problem, optimum.point, optimum.steps, optimum)

    def criterion(self, problem: Problem) -> Criterion:
        if problem.family.parameters:
            return partial(_maximum_with_own_parameters, problem)
        return criterion_of(problem.likelihood())


def finite_optimum(problem: Problem) -> newton.Optimum:
    """The maximum of the plain binomial likelihood, or an error that says why there is none.

    Any other family starts from it, and is separated exactly when the binomial is.
    """
    if problem.sample.smooths:
        return _with_straight_smooths(problem)
    optimum, found = problem.search() if isinstance(problem, AdvancingProblem) else _search(problem)
    if found:
        raise Separated(found)
    if not optimum.converged:
        raise not_converged("The search for the maximum likelihood", optimum.steps)
    return optimum


def _search(problem: Problem) -> tuple[newton.Optimum, Separation | None]:
    outcome = Binomial().outcome_of(problem.sample, problem.link)
    optimum = maximize_likelihood(problem.basis, outcome, problem.working_start)
    return optimum, None if optimum.status == newton.SETTLED else find_separation(problem.basis, outcome, optimum.point)


def _with_straight_smooths(problem: Problem) -> newton.Optimum:
    """Penalized coefficients are held at zero. No penalty can make up for separation by the others."""
    basis, is_free = problem.basis, ~problem.sample.penalized
    free, point, infinite = np.flatnonzero(is_free), np.zeros(len(is_free)), np.zeros(len(is_free), dtype=bool)
    if not len(free):
        return newton.Optimum(point, -np.inf, np.empty((0, 0)), 0, newton.SETTLED)
    inner = Basis(basis.design.select(free), basis.transform[np.ix_(free, free)], np.arange(len(free)), basis.intercept)
    try:
        optimum = finite_optimum(replace(problem, sample=problem.sample.select(free), basis=inner, start=None))
    except Separated as error:
        infinite[free] = error.found.infinite
        raise Separated(Separation(error.found.rows, infinite)) from None
    point[free] = optimum.point
    return optimum._replace(point=point)


def _joint_optimum(problem: Problem, origin: Floats, directions: Floats, tolerance: float) -> newton.Optimum:
    family = problem.family
    start = family.off_limit(np.array(family.parameters), problem.sample.trials)
    optimum = maximize_jointly(problem.basis.design, problem.outcome, origin, directions, start, tolerance)
    family.at(optimum.point[directions.shape[1] :]).require_finite()
    if not optimum.converged:
        raise not_converged("The search for the maximum likelihood", optimum.steps)
    return optimum


def _with_own_parameters(problem: Problem, start: Floats) -> Estimate:
    """The covariance inverts the observed information of all parameters together, as in glmmTMB."""
    width, transform = len(start), problem.basis.transform
    optimum = _joint_optimum(problem, start, np.eye(width), newton.TOLERANCE)
    root = inverse_root(optimum.information)
    if root is None:
        raise not_converged("The search for the maximum likelihood", optimum.steps)
    coef = transform @ (start + optimum.point[:width])
    estimate = Estimate(coef, transform @ root[:width], optimum.value, optimum.steps)
    return estimate.with_family(problem.family.names, optimum.point[width:], root[width:])


def _maximum_with_own_parameters(problem: Problem, origin: Floats, directions: Floats) -> Maximum:
    optimum = _joint_optimum(problem, origin, directions, VALUE_TOLERANCE)
    return Maximum(optimum.value, origin + directions @ optimum.point[: directions.shape[1]])
