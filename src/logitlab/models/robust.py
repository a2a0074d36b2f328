"""Sandwich covariances: HC0, HC1, HC3 and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.few_clusters import FEWEST_CLUSTERS, bias_reduced
from logitlab.models.problem import Problem, RowSums
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.cholesky import inverse_root, root_of

SANDWICHES = ("HC0", "HC1", "HC3")
# With fewer clusters the plain sandwich is too small even with t quantiles (Cameron & Miller 2015).
_FEW_CLUSTERS = 10


@dataclass(frozen=True)
class Cluster:
    """Standard errors that allow any dependence among the rows of one cluster.

    The sandwich is bias-reduced (CR2), and each limit and test has its own degrees of freedom. With
    `small_sample=False` the plain one is multiplied by G/(G - 1) for G clusters, and all have G - 1.

    Examples
    --------
    >>> fit = ll.fit("dead ~ basal_area", ll.example("pines"), robust=ll.Cluster("stand"))
    >>> list(fit.summary().table)
    ['estimate', 'se', 't', 'df', 'p']
    """

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise OptionError('Cluster takes the name of a column, as in ll.Cluster("plot").')


def sandwiched(estimate: Estimate, transform: Floats, bread: Floats, meat: Floats) -> Estimate:
    """The estimate with the sandwich as its covariance. The `meat` ends with any of the family's own parameters."""
    whole = np.vstack([bread, estimate.family_root]) if estimate.family_parameters else bread
    return _with_filling(estimate, transform @ bread, whole.T @ meat @ whole)


def _with_filling(estimate: Estimate, root: Floats, filling: Floats) -> Estimate:
    """The `filling` is the meat along the columns of the `root`, which the family's own parameters share."""
    inner = root_of(filling)
    return replace(estimate.with_family_root(estimate.family_root @ inner), root=root @ inner)


def _in_memory(rows: RowSums) -> Problem:
    """A family with parameters of its own is never fitted in partitions."""
    assert isinstance(rows, Problem)
    return rows


def _bread_for_leverages(estimate: Estimate, rows: RowSums, point: Floats, bread: Floats) -> Floats:
    """Leverages are those of the coefficients alone, with the family's own parameters held."""
    square = inverse_root(rows.expected(point)[2]) if estimate.family_parameters else bread
    assert square is not None
    return square


def bread_of(estimate: Estimate, basis: Basis) -> tuple[Floats, Floats]:
    """The working coefficients, and the root of the inverse information there."""
    return basis.to_working(estimate.coef), basis.to_working(estimate.root) / np.sqrt(estimate.dispersion or 1.0)


def with_robust_errors(estimate: Estimate, rows: RowSums, robust: str | Cluster | None) -> Estimate:
    if robust is None or not len(estimate.coef):
        return estimate
    point, bread = bread_of(estimate, rows.basis)
    if isinstance(robust, Cluster):
        return _clustered(estimate, rows, point, bread, robust.column)
    meat_of = _in_memory(rows).joint_meat if estimate.family_parameters else rows.meat
    meat = meat_of(point, _bread_for_leverages(estimate, rows, point, bread), by_leverage=robust == "HC3")
    if robust == "HC1":
        if rows.nobs <= len(point):
            raise DataError(f"HC1 needs more rows than coefficients. Remove terms, or leave out {keyword('robust')}.")
        meat = meat * rows.nobs / (rows.nobs - len(point))
    return sandwiched(estimate, rows.basis.transform, bread, meat)


def _clustered(estimate: Estimate, rows: RowSums, point: Floats, bread: Floats, column: str) -> Estimate:
    transform, sums = rows.basis.transform, rows.by_cluster(point)
    square = _bread_for_leverages(estimate, rows, point, bread)
    totals = sums.totals(square if rows.small_sample else None)
    count = len(totals.scores)
    if count < 2:
        raise DataError(
            f"All rows have the same {column}, so there is only one cluster. Leave out {keyword('robust')}."
        )
    notes = (*estimate.notes, *_doubts(count, len(point), column, rows))
    if rows.small_sample:
        reduced = bias_reduced(sums, totals, square, transform)
        influences = reduced.influences if square is bread else reduced.influences @ np.linalg.solve(square, bread)
        estimate = replace(estimate, allowance=reduced.allowance)
        notes += reduced.notes(column)
    else:
        influences = totals.scores @ bread * np.sqrt(count / (count - 1))
    if estimate.family_parameters:
        influences = influences + _own_totals(_in_memory(rows), point) @ estimate.family_root * np.sqrt(
            count / (count - 1)
        )
    return replace(_with_filling(estimate, transform @ bread, influences.T @ influences), df=count - 1, notes=notes)


def _own_totals(problem: Problem, point: Floats) -> Floats:
    """Clusters × the family's own parameters: the sums of the rows' scores."""
    assert problem.sample.clusters is not None
    places = np.unique(problem.sample.clusters, return_inverse=True)[1]
    return np.column_stack([np.bincount(places, scores) for scores in problem.own_scores(point)])


def _doubts(clusters: int, coefficients: int, column: str, rows: RowSums) -> list[Note]:
    small_sample, has_sets = rows.small_sample, isinstance(rows, Problem) and rows.sample.sets is not None
    if clusters > coefficients and clusters >= (FEWEST_CLUSTERS if small_sample else _FEW_CLUSTERS):
        return []
    fault = "are very uncertain, and some terms may have no test" if small_sample else "tend to be too small"
    remedy = f"Look at a fit for each {column} too" if has_sets else f"Consider (1 | {column})"
    text = f"Clustered errors from only {clusters} clusters {fault}. {remedy}."
    return [Note(text, "few_clusters", doubt=True)]
