"""What every method of fitting states about itself, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec
from logitlab.errors import ConvergenceError, DataError, NotApplicableError
from logitlab.models.estimate import Estimate
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import Outcome, log_likelihood
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton

# Only the height of a peak is used, and its error is half the Newton decrement.
_PEAK_TOLERANCE = 1e-14


class Peak(NamedTuple):
    """The greatest value of a criterion, and the working coefficients that give it."""

    value: float
    point: Floats


# Maximizes over the working coefficients origin + directions z, starting at z = 0, and over any variances.
Criterion = Callable[[Floats, Floats], Peak]


@dataclass(frozen=True)
class Problem:
    """A sample of full rank in working coordinates. `start` is a related fit with the same coefficients.

    `spec` gives names for messages and priors. Refits whose columns differ from the formula's have none.
    """

    sample: Sample
    basis: Basis
    outcome: Outcome
    quasi: bool = False
    start: Estimate | None = None
    spec: DesignSpec | None = None

    @property
    def working_start(self) -> Floats | None:
        return None if self.start is None else self.basis.to_working(self.start.coef)


class Method(ABC):
    """A way to fit. Analyses ask it what it offers, and never which one it is."""

    # Whether it fits formulas with group terms, and without.
    with_groups: ClassVar[bool] = False
    without_groups: ClassVar[bool] = True
    # Whether AIC and likelihood-ratio comparisons of its fits mean anything.
    comparable: ClassVar[bool] = True
    # Whether its criterion is more than the log-likelihood.
    penalized: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """Its word in `method=`."""

    @property
    def population_averaged(self) -> bool:
        """Whether its coefficients describe the mean over groups, and not a typical group."""
        return False

    @property
    @abstractmethod
    def title(self) -> str:
        """What a methods section would call it."""

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate: ...

    def criterion(self, problem: Problem) -> Criterion | None:
        """What profile limits and ratio tests rest on; None if they must be Wald's. `problem.start` is the fit."""
        return None

    @property
    def has_criterion(self) -> bool:
        return type(self).criterion is not Method.criterion


@dataclass(frozen=True)
class Published(Method):
    """Stands in for whatever method gave a published equation."""

    name = "published"
    with_groups = True
    comparable = False

    @property
    def title(self) -> str:
        return "its authors (a published equation)"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotApplicableError("A published equation cannot be fitted again. Use ll.fit on your own data.")


def criterion_of(objective: newton.Objective, most_steps: int = 100) -> Criterion:
    """The criterion of an objective that has no parameters but the coefficients."""

    def peak(origin: Floats, directions: Floats) -> Peak:
        within = newton.restricted(objective, origin, directions)
        optimum = newton.maximize(within, np.zeros(directions.shape[1]), most_steps, _PEAK_TOLERANCE)
        if not optimum.converged:
            raise not_converged("A fit with some coefficients held fixed", optimum.steps)
        return Peak(optimum.value, origin + directions @ optimum.point)

    return peak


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
    estimate = estimate_from(problem.basis.transform, point, information, loglik, steps)
    if not problem.quasi:
        return estimate
    residuals = problem.outcome.pearson(problem.basis.design.times(point, problem.outcome.offset))
    return with_dispersion(estimate, float(np.sum(residuals**2)), problem.sample.nobs)


def estimate_from(transform: Floats, point: Floats, information: Floats, loglik: float, steps: int) -> Estimate:
    root = inverse_root(information)
    if root is None:
        raise ConvergenceError(
            "The data hold almost no information on some coefficients, so their standard errors cannot be computed. "
            "Look for extreme values in the predictors or the offset, or simplify the model."
        )
    return Estimate(transform @ point, transform @ root, loglik, steps)


def with_dispersion(estimate: Estimate, pearson: float, nobs: float) -> Estimate:
    """The estimate with Pearson's statistic over its degrees of freedom as the scale."""
    df = nobs - len(estimate.coef)
    if df <= 0:
        raise DataError(
            f"The dispersion cannot be estimated, since {len(estimate.coef)} coefficients leave no degrees of freedom "
            f'in {nobs:g} rows. Remove terms, or leave out dispersion="quasi".'
        )
    return replace(estimate, root=estimate.root * np.sqrt(pearson / df), dispersion=pearson / df, df=df)
