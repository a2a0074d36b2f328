"""The sampling variance of a measure on rows that come in clusters, such as the AUC (Obuchowski 1997)."""

from collections.abc import Sequence

import numpy as np

from logitlab.design.columns import Factor, has_column, read_labels
from logitlab.design.new_groups import distinct_rows
from logitlab.design.sample import Sample
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.groups.cells import lies_within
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


def clustered_error(influences: Floats, clusters: Sequence[Codes]) -> tuple[float, int] | None:
    """The standard error of a measure and its degrees of freedom; None if no grouping has two clusters.

    `influences` are the rows' shares of the measure's error, which sum to zero. Of nested groupings only the widest
    counts. Crossed ones add up, less what they share (Cameron, Gelbach & Miller 2011).
    """
    counted = [(int(np.count_nonzero(np.bincount(codes))), codes) for codes in clusters]
    widest: list[tuple[int, Codes]] = []
    for count, codes in sorted(counted, key=lambda grouping: grouping[0]):
        if count > 1 and not any(lies_within(codes, outer) for _, outer in widest):
            widest.append((count, codes))
    if not widest:
        return None
    variances = [np.sum(np.bincount(codes, influences) ** 2) * count / (count - 1) for count, codes in widest]
    cells, total = widest[0][1].astype(np.int64), variances[0]
    for (_, codes), variance in zip(widest[1:], variances[1:], strict=True):
        cells = np.unique(cells * (int(codes.max()) + 1) + codes, return_inverse=True)[1]
        total += variance - np.sum(np.bincount(cells, influences) ** 2)
    return float(np.sqrt(max(total, *variances))), widest[0][0] - 1
