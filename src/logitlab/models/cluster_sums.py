"""The sums within clusters that a sandwich needs, in working coordinates."""

from typing import NamedTuple, Protocol

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.linalg.blocks import gram_pass
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_columns


class ClusterTotals(NamedTuple):
    """Each cluster's `scores`, and the sum of its rows' `leverages` if they were asked for."""

    scores: Floats
    leverages: Floats


class ClusterInformation(NamedTuple):
    """The information of some clusters as `matrices`, and that of some others as its `products` with a vector each."""

    matrices: Floats
    products: Floats


class SecondPass(Protocol):
    def information(self, whole: Ints, multiplied: Ints, vectors: Floats) -> ClusterInformation:
        """Clusters are numbered as their totals list them."""


class ClusterSums(SecondPass, Protocol):
    """Each call is one pass over the rows."""

    def totals(self, bread: Floats | None) -> ClusterTotals:
        """`bread` is a root of the inverse information. Without it the leverages are zero."""


class ClusteredRows:
    """Rows in memory, each with its information in the linear predictor as its weight."""

    def __init__(self, design: Design, clusters: Codes, weights: Floats) -> None:
        used = np.bincount(clusters) > 0
        self._clusters = clusters if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[clusters]
        self._design, self._weights, self._count = design, weights, int(used.sum())

    def leverages(self, bread: Floats) -> Floats:
        return np.asarray(np.bincount(self._clusters, self._weights * self._design.row_variances(bread)))

    def information(self, whole: Ints, multiplied: Ints, vectors: Floats) -> ClusterInformation:
        return ClusterInformation(self._matrices(whole), self._products(multiplied, vectors))

    def _rows_of(self, chosen: Ints) -> tuple[Ints, Codes]:
        """The rows of these clusters, and for each the place of its cluster among them."""
        places = np.full(self._count, -1, np.int32)
        places[chosen] = np.arange(len(chosen))
        places = places[self._clusters]
        rows = np.flatnonzero(places >= 0)
        return rows, places[rows]

    def _matrices(self, chosen: Ints) -> Floats:
        matrices = np.empty((len(chosen), self._design.width, self._design.width))
        if not len(chosen):
            return matrices
        rows, places = self._rows_of(chosen)
        rows = rows[np.argsort(places.astype(np.min_scalar_type(len(chosen))), kind="stable")]  # By radix, if short.
        design, weights = self._design.take(rows).arrays, self._weights[rows]
        starts = [0, *np.cumsum(np.bincount(places)).tolist()]

        def fill(place: int) -> None:
            gram_pass(design, weights, starts[place], starts[place + 1], matrices[place])

        over_columns(fill, range(len(chosen)), len(rows))
        return matrices

    def _products(self, chosen: Ints, vectors: Floats) -> Floats:
        if not len(chosen):
            return vectors
        rows, places = self._rows_of(chosen)
        design = self._design.take(rows)
        values = np.zeros(len(rows))
        for column, shift, scale, position in zip(*design.arrays[:4], strict=True):
            values += (column - shift) * scale * vectors[places, position]
        for codes in design.codes:
            values += np.where(codes >= 0, vectors[places, codes], 0.0)
        return design.sums_by(places, len(chosen), self._weights[rows] * values)


class ScoredRows(ClusteredRows):
    """The `ClusterSums` of rows that the working model takes to be independent."""

    def __init__(self, design: Design, clusters: Codes, weights: Floats, scores: Floats) -> None:
        super().__init__(design, clusters, weights)
        self._scores = scores

    def totals(self, bread: Floats | None) -> ClusterTotals:
        scores = self._design.sums_by(self._clusters, self._count, self._scores)
        return ClusterTotals(scores, np.zeros(self._count) if bread is None else self.leverages(bread))
