"""The sums over all rows that a fit needs, each pass adding up the partitions' own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.sample import Sample
from logitlab.models.methods.method import Problem
from logitlab.models.partitioned.passes import Passes, add
from logitlab.models.partitioned.pilot import Piece, Reader
from logitlab.models.robust import Cluster, meat_of
from logitlab.models.saving.file import fingerprint_of
from logitlab.models.statistics import totals_of
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.objective import Outcome, log_likelihood
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton


@dataclass(frozen=True)
class Slice:
    """Some rows, with their working design, at the working coefficients `point`."""

    piece: Piece
    basis: Basis
    outcome: Outcome
    point: Floats

    @property
    def sample(self) -> Sample:
        return self.piece.sample

    @property
    def design(self) -> Design:
        return self.basis.design


Sum = Callable[[Slice], Any]


def observed(rows: Slice) -> newton.Evaluation:
    return log_likelihood(rows.design, rows.outcome)(rows.point)


def expected(rows: Slice) -> newton.Evaluation:
    return log_likelihood(rows.design, rows.outcome, expected=True)(rows.point)


def intercept_only(level: Floats, rows: Slice) -> newton.Evaluation:
    return log_likelihood(Design.of(np.ones((1, rows.sample.rows))), rows.outcome)(level)


def totals(rows: Slice) -> Any:
    return totals_of(rows.sample, rows.outcome)


def fingerprint(rows: Slice) -> Floats:
    return np.array(fingerprint_of(rows.sample, rows.basis.transform @ rows.point))


def pearson(rows: Slice) -> float:
    return float(np.sum(rows.outcome.pearson(rows.design.times(rows.point, rows.outcome.offset)) ** 2))


def meat(bread: Floats, robust: str | Cluster, rows: Slice) -> Any:
    """The middle of the sandwich. The scores of clusters are indexed by label, since one may span partitions."""
    found = meat_of(Problem(rows.sample, rows.basis, rows.outcome), rows.point, bread, robust)
    if not isinstance(robust, Cluster):
        return found
    labels = rows.piece.rows.labels[robust.column].without_unused().levels
    return pd.DataFrame(found, pd.Index(labels, name="cluster"))


@dataclass(frozen=True)
class Summer:
    passes: Passes
    reader: Reader
    basis: Basis
    link: Link

    def at(self, point: Floats, *sums: Sum) -> dict[Sum, Any]:
        """One pass, for all these sums."""
        work = partial(_sum_partition, self.reader, self.basis, self.link, point.copy(), sums)
        return dict(zip(sums, self.passes.combined(work), strict=True))


def _sum_partition(
    reader: Reader, basis: Basis, link: Link, point: Floats, sums: tuple[Sum, ...], frame: pd.DataFrame, place: int
) -> Any:
    point = point.copy()  # It may have arrived read-only, for which the kernels would be compiled again.

    def of(piece: Piece) -> tuple[Any, ...]:
        working = replace(basis, design=basis.applied_to(piece.sample.design))
        rows = Slice(piece, working, piece.sample.outcome(link), point)
        return tuple(part(rows) for part in sums)

    return add(*map(of, reader.pieces(frame)))
