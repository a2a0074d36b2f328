"""The sampling variance of a measure on rows that come in clusters, such as the AUC (Obuchowski 1997)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitlab.design.columns import Factor, has_column, read_labels
from logitlab.design.new_groups import distinct_rows
from logitlab.design.sample import Sample
from logitlab.models.allowance import Directions
from logitlab.models.cluster_sums import ScoredRows
from logitlab.models.few_clusters import bias_reduced
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.groups.cells import lies_within
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.distributions import Reference
from logitlab.reading.table import Table


def fitted_clusters(sample: Sample) -> tuple[Codes, ...]:
    """Each fitted row's cluster, for every grouping that the model has."""
    groupings = {group.name: group.codes for group in sample.groups}
    return (*groupings.values(), *([] if sample.clusters is None else [sample.clusters]))


def labelled_clusters(fitted: Fitted, table: Table, sample: Sample) -> tuple[Codes, ...]:
    """The same for other rows, as far as their table has the columns. Rows without a label share a cluster."""
    groupings = [group.factors for group in fitted.spec.formula.groups] + [(fitted.options.roles.cluster,)]
    found = []
    for names in dict.fromkeys(groupings):
        labels = [read_labels(table.frame, name) for name in names if name and has_column(table.frame, name)]
        if len(labels) == len(names):
            complete = [Factor(own.codes[sample.table_rows] + 1, ("", *own.levels)) for own in labels]
            found.append(distinct_rows(complete, sample.rows)[1].astype(np.int32))
    return tuple(found)


class ByClass(NamedTuple):
    """Each row's `counts` of events and of non-events, and the `shares` of a measure's error that they hold.

    Both are 2 × rows. The measure is a sum of two means, so the shares of each class add up to zero.
    """

    counts: Floats
    shares: Floats


def clustered_error(rows: ByClass, clusters: Sequence[Codes], small_sample: bool) -> tuple[float, Reference] | None:
    """The standard error of a measure and what its limits rest on; None if no grouping has two clusters.

    Of nested groupings only the widest counts. Crossed ones add up, less what they share (Cameron, Gelbach & Miller
    2011), and the one with the fewest degrees of freedom gives them.
    """
    counted = [(int(np.count_nonzero(np.bincount(codes))), codes) for codes in clusters]
    widest: list[Codes] = []
    for count, codes in sorted(counted, key=lambda grouping: grouping[0]):
        if count > 1 and not any(lies_within(codes, outer) for outer in widest):
            widest.append(codes)
    if not widest:
        return None
    variances, references = zip(
        *((_bias_reduced if small_sample else _plain)(rows, own) for own in widest), strict=True
    )
    cells, total = widest[0].astype(np.int64), variances[0]
    for codes, variance in zip(widest[1:], variances[1:], strict=True):
        cells = np.unique(cells * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
        total += variance - np.sum(np.bincount(cells, rows.shares.sum(axis=0)) ** 2)
    return float(np.sqrt(max(total, *variances))), min(references, key=lambda reference: reference.df)


def _plain(rows: ByClass, codes: Codes) -> tuple[float, Reference]:
    count = int(np.count_nonzero(np.bincount(codes)))
    return np.sum(np.bincount(codes, rows.shares.sum(axis=0)) ** 2) * count / (count - 1), Reference(count - 1)


def _bias_reduced(rows: ByClass, codes: Codes) -> tuple[float, Reference]:
    """The two means are the coefficients of a regression on the class, with a row for each class in each cluster."""
    used = np.flatnonzero(np.bincount(codes))
    counts, shares = (np.array([np.bincount(codes, own)[used] for own in part], np.float64) for part in rows)
    sizes, clusters = counts.sum(axis=1), np.tile(np.arange(len(used), dtype=np.int32), 2)
    design = Design.of(np.repeat(np.eye(2), len(used), axis=1))
    sums = ScoredRows(design, clusters, counts.ravel(), (shares * sizes[:, None]).ravel())
    bread, both = np.diag(sizes**-0.5), np.ones((1, 2))
    allowance = bias_reduced(sums, sums.totals(bread), bread, np.eye(2)).allowance
    moves = both @ bread @ allowance.meat
    df, widening = allowance.of_each(Directions(both, moves))
    return float(np.sum(moves**2)), Reference(float(df[0]), float(widening[0]))
