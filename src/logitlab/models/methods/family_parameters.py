"""Estimating a family's own parameters beside the coefficients, for every method that can."""

from dataclasses import replace

import numpy as np

from logitlab.errors import Note
from logitlab.models.estimate import Estimate
from logitlab.models.families.binomial import Binomial
from logitlab.models.families.family import Family
from logitlab.models.methods.method import Criterion, Method
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.problem import Problem

_NO_REPLICATES = Note(
    "The model has a coefficient for every row, so nothing is left to show how much rows vary. This is the binomial "
    "fit, whose limits are too narrow if they vary more. Remove terms, or add replicates.",
    "infinite_precision",
    doubt=True,
)


def estimate_jointly(method: Method, problem: Problem) -> Estimate:
    """The method's estimate, with the family's own parameters and their errors."""
    if not problem.family.has_parameters:
        return method.estimate(problem)
    binomial = finite_optimum(replace(problem, start=None))
    family = problem.family.started(problem.sample, problem.link, problem.eta(binomial.point))
    estimate = method.estimate(replace(problem, family=family))
    family = family.at(np.array([own.value for own in estimate.family_parameters]))
    limit = family.limit(np.linalg.norm(estimate.family_root, axis=1), (estimate.loglik or 0.0) - binomial.value)
    if limit is None:
        return estimate
    family, note = limit
    is_saturated = problem.nobs <= len(estimate.coef)
    return _as_binomial(method, replace(problem, start=estimate), family, _NO_REPLICATES if is_saturated else note)


def _as_binomial(method: Method, problem: Problem, family: Family, note: Note) -> Estimate:
    estimate = method.estimate(replace(problem, family=Binomial()))
    estimate = estimate.with_family(
        family.names, family.parameters, np.zeros((len(family.names), estimate.root.shape[1]))
    )
    return replace(estimate, notes=(*estimate.notes, note))


def joint_criterion(method: Method, problem: Problem) -> Criterion:
    criterion = method.criterion(problem)
    assert criterion is not None
    return criterion
