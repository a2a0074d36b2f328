"""Maximum likelihood."""

from dataclasses import dataclass

from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Criterion, Method, criterion_of, estimate_at, not_converged
from logitlab.models.problem import Problem
from logitlab.models.separation import Separated
from logitlab.numerics.likelihood.objective import log_likelihood, maximize_likelihood
from logitlab.numerics.likelihood.separation import find_separation
from logitlab.numerics.optimize import newton


@dataclass(frozen=True)
class MaximumLikelihood(Method):
    name = "ml"
    takes_sandwich = True
    plain_likelihood = True
    citation = Citation(
        "McCullagh & Nelder 1989",
        "McCullagh, P. & Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman & Hall.",
    )

    @property
    def title(self) -> str:
        return "maximum likelihood"

    def estimate(self, problem: Problem) -> Estimate:
        optimum = finite_optimum(problem)
        return estimate_at(problem, optimum.point, optimum.steps, optimum)

    def criterion(self, problem: Problem) -> Criterion:
        return criterion_of(log_likelihood(problem.basis.design, problem.outcome))


def finite_optimum(problem: Problem) -> newton.Optimum:
    """The maximum of the plain likelihood, or an error that says why there is none."""
    optimum = maximize_likelihood(problem.basis, problem.outcome, problem.working_start)
    if optimum.status != newton.SETTLED and (found := find_separation(problem.basis, problem.outcome, optimum.point)):
        raise Separated(found)
    if not optimum.converged:
        raise not_converged("The search for the maximum likelihood", optimum.steps)
    return optimum
