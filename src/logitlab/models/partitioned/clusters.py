"""The sums within clusters, over partitions. They are indexed by label, since a cluster may span partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitlab.models.cluster_sums import ClusterInformation, ClusterTotals
from logitlab.models.partitioned.sums import Slice, Sum
from logitlab.numerics.arrays import Floats, Ints


class PartitionedClusters:
    """The `ClusterSums` of the clusters in `column`. `one_pass` adds up a sum over all the partitions."""

    def __init__(self, one_pass: Callable[[Sum], dict[Sum, Any]], column: str) -> None:
        self._one_pass, self._column, self._labels = one_pass, column, pd.Index([])

    def totals(self, bread: Floats | None) -> ClusterTotals:
        (frame,) = self._one_pass(partial(_totals, self._column, bread)).values()
        self._labels, values = frame.index, frame.to_numpy()
        return ClusterTotals(values[:, :-1], values[:, -1])

    def information(self, whole: Ints, multiplied: Ints, vectors: Floats) -> ClusterInformation:
        work = partial(_information, self._column, self._labels[whole], self._labels[multiplied], vectors)
        found: ClusterInformation = self._one_pass(work)[work]
        return found


def _labels_of(rows: Slice, column: str) -> pd.Index:
    return pd.Index(rows.piece.rows.labels[column].without_unused().levels, name="cluster")


def _totals(column: str, bread: Floats | None, rows: Slice) -> pd.DataFrame:
    return pd.DataFrame(np.column_stack(rows.problem.by_cluster(rows.point).totals(bread)), _labels_of(rows, column))


def _information(
    column: str, whole: pd.Index, multiplied: pd.Index, vectors: Floats, rows: Slice
) -> ClusterInformation:
    """The clusters that have no rows here get zeros."""
    labels, width = _labels_of(rows, column), len(rows.point)
    own_whole, own_multiplied = labels.get_indexer(whole), labels.get_indexer(multiplied)
    has_whole, has_multiplied = own_whole >= 0, own_multiplied >= 0
    found = ClusterInformation(np.zeros((len(whole), width, width)), np.zeros(vectors.shape))
    found.matrices[has_whole], found.products[has_multiplied] = rows.problem.by_cluster(rows.point).information(
        own_whole[has_whole], own_multiplied[has_multiplied], vectors[has_multiplied]
    )
    return found
