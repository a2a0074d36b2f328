"""Sandwich covariances: HC0, HC1, HC3 and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from logitlab.errors import DataError, Note, OptionError
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cholesky import root_of

KINDS = ("HC0", "HC1", "HC3")
# With fewer clusters the sandwich is too small even with t quantiles (Cameron & Miller 2015).
_FEW_CLUSTERS = 10


@dataclass(frozen=True)
class Cluster:
    """Standard errors that allow any dependence among the rows of one cluster.

    The covariance is multiplied by G/(G - 1) for G clusters, and limits and tests use t on G - 1 degrees of freedom.

    Examples
    --------
    >>> fit = ll.fit("dead ~ basal_area", ll.example("pines"), robust=ll.Cluster("stand"))
    >>> list(fit.summary().table)
    ['estimate', 'se', 't', 'p']
    """

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise OptionError('Cluster takes the name of a column, as in ll.Cluster("plot").')


def meat_of(problem: Problem, point: Floats, bread: Floats, robust: str | Cluster) -> Floats:
    """In working coordinates, the sum of the rows' squared scores; for clusters, one row of summed scores each.

    Either adds up over parts of the rows. `bread` is a root of the inverse information.
    """
    sample, design = problem.sample, problem.basis.design
    rows = problem.outcome.row_terms(design.times(point, problem.outcome.offset))
    if sample.clusters is not None:
        return design.sums_by(sample.clusters, int(sample.clusters.max()) + 1, rows.score)
    squares = rows.score**2 / sample.frequencies
    if robust == "HC3":
        leverage = design.row_variances(bread) * rows.information / sample.frequencies
        if leverage.max() > 1 - 1e-8:
            raise DataError('HC3 is not defined, since a row has a coefficient to itself. Use robust="HC1".')
        squares /= (1 - leverage) ** 2
    return design.gram(squares)


def sandwiched(
    estimate: Estimate, transform: Floats, bread: Floats, meat: Floats, robust: str | Cluster, nobs: float
) -> Estimate:
    """The estimate with the sandwich as its covariance."""
    width, df, notes = len(bread), estimate.df, estimate.notes
    if isinstance(robust, Cluster):
        clusters = len(meat)
        if clusters < 2:
            raise DataError(f"All rows have the same {robust.column}, so there is only one cluster. Leave out robust=.")
        if clusters < max(_FEW_CLUSTERS, width + 1):
            text = (
                f"Clustered errors from only {clusters} clusters tend to be too small. Consider (1 | {robust.column})."
            )
            notes += (Note(text, doubt=True),)
        meat, df = meat.T @ meat * clusters / (clusters - 1), clusters - 1
    elif robust == "HC1":
        if nobs <= width:
            raise DataError("HC1 needs more rows than coefficients. Remove terms, or leave out robust=.")
        meat = meat * nobs / (nobs - width)
    return replace(estimate, root=transform @ bread @ root_of(bread.T @ meat @ bread), df=df, notes=notes)


def bread_of(estimate: Estimate, problem: Problem) -> tuple[Floats, Floats]:
    """The working coefficients, and the root of the inverse information there."""
    basis = problem.basis
    return basis.to_working(estimate.coef), basis.to_working(estimate.root) / np.sqrt(estimate.dispersion or 1.0)


def with_robust_errors(estimate: Estimate, problem: Problem, robust: str | Cluster) -> Estimate:
    point, bread = bread_of(estimate, problem)
    meat = meat_of(problem, point, bread, robust)
    if isinstance(robust, Cluster) and problem.sample.clusters is not None:
        meat = meat[np.bincount(problem.sample.clusters) > 0]
    return sandwiched(estimate, problem.basis.transform, bread, meat, robust, problem.sample.nobs)
