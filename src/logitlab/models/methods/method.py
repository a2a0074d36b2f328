"""What every method of fitting states about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from logitlab.errors import ConvergenceError, DataError, NotApplicableError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.problem import Problem, RowSums
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton

# Only the value of a maximum is used, and its error is half the Newton decrement.
VALUE_TOLERANCE = 1e-14


class Maximum(NamedTuple):
    """The greatest value of a criterion, and the working coefficients that give it."""

    value: float
    point: Floats


# Maximizes over the working coefficients origin + directions z, starting at z = 0, and over any other parameters.
Criterion = Callable[[Floats, Floats], Maximum]


class VarianceProfiles(Protocol):
    def unit(self, term: int, effect: int) -> float:
        """A moderate SD for this effect."""

    def of_sd(self, term: int, effect: int, restricted: bool = False) -> Callable[[float], float]:
        """The profile log-likelihood of its SD; if `restricted`, with what REML would add to it."""


class Citation(NamedTuple):
    """How a text cites a work, and the work's entry in a list of references."""

    short: str
    full: str


@dataclass(frozen=True)
class Method(ABC):
    """A way to fit, whose fields are its options. Analyses ask it what it offers, and never which one it is."""

    # Whether it fits formulas with group terms, and without.
    with_groups: ClassVar[bool] = False
    without_groups: ClassVar[bool] = True
    # Whether it can fit smooths.
    with_smooths: ClassVar[bool] = False
    # Whether it can estimate a family's own parameters, such as a precision.
    fits_any_family: ClassVar[bool] = False
    # Whether it takes its likelihood from the problem, and so follows predictors that advance within an interval.
    follows_advance: ClassVar[bool] = False
    # Whether robust= and weighted classes may replace its covariance by a sandwich.
    takes_sandwich: ClassVar[bool] = False
    # What its fits are compared by: "likelihood" (AIC and ratio tests), "loo" (leaving rows out), or nothing.
    compared_by: ClassVar[str | None] = "likelihood"
    # Whether its criterion is more than the log-likelihood, and whether its estimates are shrunk towards zero.
    penalized: ClassVar[bool] = False
    shrinks: ClassVar[bool] = False
    # Whether it maximizes the plain likelihood of independent rows, as partitions and the compiled loops do.
    plain_likelihood: ClassVar[bool] = False
    # Whether its approximation pools the rows that share their groups, so that its error depends on the group terms.
    pools_rows: ClassVar[bool] = False
    # Whether a check or a validation can afford many fits by it.
    refits_quickly: ClassVar[bool] = True
    # The tests that it adds to those of the family in `check()`.
    checks: ClassVar[frozenset[str]] = frozenset()
    citation: ClassVar[Citation | None] = None

    @property
    @abstractmethod
    def name(self) -> str:
        """Its word in `method=`, under which the table of methods lists it."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What a methods section would call it."""

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate: ...

    @property
    def population_averaged(self) -> bool:
        """Whether its coefficients describe the mean over groups, and not a typical group."""
        return False

    @property
    def restricted(self) -> bool:
        """Whether its variances allow for the estimated coefficients, as REML's do."""
        return False

    @property
    def cluster_column(self) -> str | None:
        """The column of clusters, if it reads one."""
        return None

    @property
    def assumption(self) -> tuple[str, Citation | None] | None:
        """What else a methods section must say of it, such as "default priors"."""
        return None

    def criterion(self, problem: Problem) -> Criterion | None:
        """What profile limits and ratio tests rest on; None if they must be Wald's. `problem.start` is the fit."""
        return None

    @property
    def has_criterion(self) -> bool:
        return type(self).criterion is not Method.criterion

    def variance_profiles(self, problem: Problem) -> VarianceProfiles | None:
        """Those of the fit `problem.start`, if the method has any."""
        return None

    def reconsidered(self, estimate: Estimate) -> "Method":
        """The method that should have been the default, now that this one's estimate is known."""
        return self

    def for_refits(self, estimate: Estimate) -> "Method":
        """The method under which refits make the same approximation as this estimate."""
        return self

    def with_seed(self, seed: int) -> "Method":
        """The method under which refits repeat exactly."""
        return self

    def quick_stand_in(self, grouped: bool) -> "Method":
        """A method for the many small fits of a check."""
        return self

    def for_comparison(self, estimate: Estimate, others: Sequence[tuple["Method", Estimate]]) -> "Method":
        """The method whose likelihood can be set beside those of the other fits."""
        return self

    def settings(self) -> dict[str, Any]:
        """The options with which its line in the table of methods makes it again. They are saved under these names."""
        return {option.name: getattr(self, option.name) for option in fields(self)}


@dataclass(frozen=True)
class Published(Method):
    """Stands in for whatever method gave a published equation."""

    name = "published"
    follows_advance = True
    with_groups = True
    compared_by = None

    @property
    def title(self) -> str:
        return "its authors (a published equation)"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotApplicableError("A published equation cannot be fitted again. Use ll.fit on your own data.")


def criterion_of(objective: newton.Objective, most_steps: int = 100) -> Criterion:
    """The criterion of an objective that has no parameters but the coefficients."""

    def maximum(origin: Floats, directions: Floats) -> Maximum:
        within = newton.restricted(objective, origin, directions)
        optimum = newton.maximize(within, np.zeros(directions.shape[1]), most_steps, VALUE_TOLERANCE)
        if not optimum.converged:
            raise not_converged("A fit with some coefficients held fixed", optimum.steps)
        return Maximum(optimum.value, origin + directions @ optimum.point)

    return maximum


def not_converged(what: str, steps: int) -> ConvergenceError:
    return ConvergenceError(
        f"{what} did not settle in {steps} steps, so there is no fit to report. Look for extreme values in the "
        "predictors or the offset, or simplify the model."
    )


def estimate_at(rows: RowSums, point: Floats, steps: int, known: newton.Optimum | None = None) -> Estimate:
    """The estimate with these working coefficients, whose covariance inverts the expected information, as in R.

    `known` is an optimum of the plain likelihood at that point, which saves a pass.
    """
    if known is not None and rows.canonical:
        loglik, information = known.value, known.information
    else:
        loglik, _, information = rows.expected(point)
    root, transform = inverse_root(information), rows.basis.transform
    if root is None:
        raise ConvergenceError(
            "The data hold almost no information on some coefficients, so their standard errors cannot be computed. "
            "Look for extreme values in the predictors or the offset, or simplify the model."
        )
    estimate = Estimate(transform @ point, transform @ root, loglik, steps)
    return with_dispersion(estimate, rows.pearson(point), rows.nobs) if rows.quasi else estimate


def with_dispersion(estimate: Estimate, pearson: float, nobs: float, df: float | None = None) -> Estimate:
    """The estimate with Pearson's statistic over its degrees of freedom as the scale."""
    df = nobs - len(estimate.coef) if df is None else df
    if df <= 0:
        raise DataError(
            f"The dispersion cannot be estimated, since {len(estimate.coef)} coefficients leave no degrees of freedom "
            f"in {nobs:g} rows. Remove terms, or leave out {keyword('dispersion', 'quasi')}.",
            "no_degrees_of_freedom",
        )
    return replace(estimate, root=estimate.root * np.sqrt(pearson / df), dispersion=pearson / df, df=df)
