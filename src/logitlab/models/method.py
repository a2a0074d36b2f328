"""What every method of fitting states about itself, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError, DataError
from logitlab.models.estimate import Estimate
from logitlab.numerics import newton
from logitlab.numerics.arrays import Floats
from logitlab.numerics.basis import Basis
from logitlab.numerics.cholesky import inverse_root
from logitlab.numerics.likelihood import Outcome, log_likelihood


@dataclass(frozen=True)
class Problem:
    """A sample of full rank in working coordinates. `start` is a related fit with the same coefficients."""

    sample: Sample
    basis: Basis
    outcome: Outcome
    quasi: bool = False
    start: Estimate | None = None

    @property
    def working_start(self) -> Floats | None:
        return None if self.start is None else self.basis.to_working(self.start.coef)


class Method(ABC):
    """A way to fit. Analyses ask it what it offers, and never which one it is."""

    name: ClassVar[str]
    # Whether it fits formulas with group terms, and without.
    with_groups: ClassVar[bool] = False
    without_groups: ClassVar[bool] = True
    # Whether AIC and likelihood-ratio comparisons of its fits mean anything.
    comparable: ClassVar[bool] = True

    @property
    @abstractmethod
    def title(self) -> str:
        """What a methods section would call it."""

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate: ...

    def objective(self, problem: Problem) -> newton.Objective | None:
        """What profile limits and ratio tests rest on, in working coordinates; None if there is nothing."""
        return None


def not_converged(what: str, steps: int) -> ConvergenceError:
    return ConvergenceError(
        f"{what} did not settle in {steps} steps, so there is no fit to report. Look for extreme values in the "
        "predictors or the offset, or simplify the model."
    )


def estimate_at(problem: Problem, point: Floats, steps: int, known: newton.Optimum | None = None) -> Estimate:
    """The estimate with these working coefficients, whose covariance inverts the expected information, as in R.

    `known` is an optimum of the plain likelihood at that point, which saves a pass.
    """
    if known is not None and problem.outcome.canonical:
        loglik, information = known.value, known.information
    else:
        loglik, _, information = log_likelihood(problem.basis.design, problem.outcome, expected=True)(point)
    root = inverse_root(information)
    if root is None:
        raise ConvergenceError(
            "The data hold almost no information on some coefficients, so their standard errors cannot be computed. "
            "Look for extreme values in the predictors or the offset, or simplify the model."
        )
    transform = problem.basis.transform
    estimate = Estimate(transform @ point, transform @ root, loglik, steps)
    return _with_dispersion(estimate, problem, point) if problem.quasi else estimate


def _with_dispersion(estimate: Estimate, problem: Problem, point: Floats) -> Estimate:
    sample, outcome = problem.sample, problem.outcome
    df = sample.nobs - len(point)
    if df <= 0:
        raise DataError(
            f"The dispersion cannot be estimated, since {len(point)} coefficients leave no degrees of freedom in "
            f'{sample.nobs:g} rows. Remove terms, or leave out dispersion="quasi".'
        )
    dispersion = float(np.sum(outcome.pearson(problem.basis.design.times(point, outcome.offset)) ** 2) / df)
    return replace(estimate, root=estimate.root * np.sqrt(dispersion), dispersion=dispersion, df=df)
