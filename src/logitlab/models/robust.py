"""Sandwich covariances: HC0, HC1, HC3 and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.problem import RowSums
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.cholesky import root_of

SANDWICHES = ("HC0", "HC1", "HC3")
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


def sandwiched(
    estimate: Estimate, transform: Floats, bread: Floats, meat: Floats, robust: str | Cluster, nobs: float
) -> Estimate:
    """The estimate with the sandwich as its covariance."""
    width, df, notes = len(bread), estimate.df, estimate.notes
    if isinstance(robust, Cluster):
        clusters = len(meat)
        if clusters < 2:
            raise DataError(
                f"All rows have the same {robust.column}, so there is only one cluster. Leave out {keyword('robust')}."
            )
        if clusters < max(_FEW_CLUSTERS, width + 1):
            text = (
                f"Clustered errors from only {clusters} clusters tend to be too small. Consider (1 | {robust.column})."
            )
            notes += (Note(text, "few_clusters", doubt=True),)
        meat, df = meat.T @ meat * clusters / (clusters - 1), clusters - 1
    elif robust == "HC1":
        if nobs <= width:
            raise DataError(f"HC1 needs more rows than coefficients. Remove terms, or leave out {keyword('robust')}.")
        meat = meat * nobs / (nobs - width)
    return replace(estimate, root=transform @ bread @ root_of(bread.T @ meat @ bread), df=df, notes=notes)


def bread_of(estimate: Estimate, basis: Basis) -> tuple[Floats, Floats]:
    """The working coefficients, and the root of the inverse information there."""
    return basis.to_working(estimate.coef), basis.to_working(estimate.root) / np.sqrt(estimate.dispersion or 1.0)


def with_robust_errors(estimate: Estimate, rows: RowSums, robust: str | Cluster | None) -> Estimate:
    if robust is None:
        return estimate
    point, bread = bread_of(estimate, rows.basis)
    meat = rows.meat(point, bread, by_leverage=robust == "HC3")
    return sandwiched(estimate, rows.basis.transform, bread, meat, robust, rows.nobs)
