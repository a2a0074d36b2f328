"""The sums over all rows that a fit needs, each pass adding up the partitions' own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.models.partitioned.passes import Passes, add
from logitlab.models.partitioned.pilot import Piece, Pilot, Reader
from logitlab.models.problem import Problem
from logitlab.models.saving.fingerprint import fingerprint_of
from logitlab.models.statistics import Totals, totals_of
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton


class Slice(NamedTuple):
    """Some rows as a problem of their own, at the working coefficients `point`."""

    piece: Piece
    problem: Problem
    point: Floats


Sum = Callable[[Slice], Any]


def observed(rows: Slice) -> newton.Derivatives:
    return newton.Derivatives(*log_likelihood(rows.problem.basis.design, rows.problem.outcome)(rows.point))


def expected(rows: Slice) -> newton.Evaluation:
    return rows.problem.expected(rows.point)


def intercept_only(level: Floats, rows: Slice) -> newton.Evaluation:
    return log_likelihood(Design.of(np.ones((1, rows.problem.sample.rows))), rows.problem.outcome)(level)


def totals(rows: Slice) -> Totals:
    return totals_of(rows.problem.sample, rows.problem.family, rows.problem.outcome)


def fingerprint(rows: Slice) -> Floats:
    return np.array(fingerprint_of(rows.problem.sample, rows.problem.basis.transform @ rows.point))


def pearson(rows: Slice) -> float:
    return rows.problem.pearson(rows.point)


def meat(bread: Floats, by_leverage: bool, rows: Slice) -> Floats:
    return rows.problem.meat(rows.point, bread, by_leverage)


def sum_over(passes: Passes, pilot: Pilot, point: Floats, *sums: Sum) -> dict[Sum, Any]:
    """One pass, for all these sums."""
    problem = pilot.problem
    without_rows = replace(problem, sample=problem.sample.take(slice(0)), basis=problem.basis.without_rows())
    work = partial(_sum_partition, pilot.reader, without_rows, point.copy(), sums)
    return dict(zip(sums, passes.combined(work), strict=True))


def _sum_partition(
    reader: Reader, model: Problem, point: Floats, sums: tuple[Sum, ...], frame: pd.DataFrame, place: int
) -> Any:
    point = point.copy()  # It may have arrived read-only, for which the kernels would be compiled again.

    def of(piece: Piece) -> tuple[Any, ...]:
        basis = replace(model.basis, design=model.basis.applied_to(piece.sample.design))
        rows = Slice(piece, replace(model, sample=piece.sample, basis=basis), point)
        return tuple(part(rows) for part in sums)

    return add(*map(of, reader.pieces(frame)))
