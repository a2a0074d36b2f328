"""Settling on the pilot rows which columns can be estimated, and whether the estimates are finite.

What the pilot can estimate, the whole table can. Where it cannot, a pass looks for rows that say otherwise and
adds them to it. If there are none, the pilot's aliasing or separation is the table's.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Learned, Sample, sample_of
from logitlab.design.spec import DesignSpec, Predictors, Rows, build
from logitlab.design.syntax import Node
from logitlab.errors import Note, SeparationError
from logitlab.models.fitting import settled_options, without_aliased
from logitlab.models.methods.method import not_converged
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.options import Options
from logitlab.models.partitioned.passes import Passes, add, slices
from logitlab.models.partitioned.survey import ReadingPlan
from logitlab.models.problem import Problem
from logitlab.models.separation import Separated, cell_variables, explain_tally, tally_cells
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.likelihood.separation import Separation
from logitlab.numerics.linalg.basis import Basis, find_basis

# Each round leaves a small share of the rows that objected in the last.
_MOST_ROUNDS = 40
_OBJECTORS_PER_ROUND = 20_000


class Piece(NamedTuple):
    """The used rows of one slice of a partition, which begins at `start`."""

    start: int
    rows: Rows
    predictors: Predictors
    sample: Sample


@dataclass(frozen=True)
class Reader:
    """All that a worker needs to turn a partition into samples."""

    plan: ReadingPlan
    spec: DesignSpec
    response: ResponseSpec

    def pieces(self, frame: pd.DataFrame) -> Iterator[Piece]:
        start = 0
        for part in slices(frame):
            used = self.plan.used_rows(part)
            if used.rows.count:
                predictors = build(self.spec, used.rows)
                yield Piece(start, used.rows, predictors, sample_of(used, predictors, used.response(self.response)))
            start += len(part)


class Pilot(NamedTuple):
    """A problem of full rank with finite estimates, and those estimates in its basis's coordinates."""

    reader: Reader
    problem: Problem
    point: Floats
    notes: list[Note]


def settle(passes: Passes, plan: ReadingPlan, options: Options, learn: Callable[[pd.DataFrame], Learned]) -> Pilot:
    """Fit the pilot, adding rows to it until it has the table's rank and finite estimates, or show that none exist."""
    rank_shown = None
    for _ in range(_MOST_ROUNDS):
        spec, response, sample, _ = passes.on_pilot(learn)
        basis, notes = find_basis(sample.design, sample.intercept), []
        if len(basis.kept) < sample.design.width:
            spec, note = without_aliased(spec, sample, basis)
            if rank_shown != len(basis.kept) and _objected(passes, Reader(plan, spec, response), _unsupported):
                continue
            rank_shown, sample, notes = len(basis.kept), sample.select(basis.kept), [note]
            basis = find_basis(sample.design, sample.intercept)
        reader = Reader(plan, spec, response)
        settled_options(spec, response, sample, options)
        problem = Problem(
            sample,
            basis,
            options.family,
            options.link,
            options.roles.quasi,
            None,
            spec,
            small_sample=options.small_sample,
        )
        try:
            return Pilot(reader, problem, finite_optimum(problem).point, notes)
        except Separated as error:
            judge = _Judge(error.found, basis.without_rows(), options)
        if not _objected(passes, reader, judge.against):
            raise _separation_error(passes, reader, judge)
    raise not_converged("The search for separation", _MOST_ROUNDS)


def _unsupported(piece: Piece) -> Mask:
    return np.asarray(piece.predictors.unsupported)


@dataclass(frozen=True)
class _Judge:
    found: Separation
    basis: Basis
    options: Options

    def verdicts(self, piece: Piece) -> tuple[Mask, Mask]:
        outcome = self.options.family.outcome_of(piece.sample, self.options.link)
        return self.found.judge(self.basis.applied_to(piece.sample.design), outcome)

    def against(self, piece: Piece) -> Mask:
        return self.verdicts(piece)[1]


def _objected(passes: Passes, reader: Reader, objects: Callable[[Piece], Mask]) -> bool:
    """Add to the pilot some of the rows that object to what it showed, and say whether there were any."""
    quota = math.ceil(_OBJECTORS_PER_ROUND / len(passes.parts))
    return passes.extend_pilot(passes.each(partial(_objectors, reader, objects, quota)))


def _objectors(
    reader: Reader, objects: Callable[[Piece], Mask], quota: int, frame: pd.DataFrame, place: int
) -> pd.DataFrame:
    found = [piece.start + piece.sample.table_rows[objects(piece)] for piece in reader.pieces(frame)]
    rows = np.concatenate([np.empty(0, np.intp), *found])
    rows = np.random.default_rng(place).permutation(rows)[:quota]
    return frame.take(rows).set_axis(rows)


def _separation_error(passes: Passes, reader: Reader, judge: _Judge) -> SeparationError:
    nodes = cell_variables(judge.found.infinite, reader.spec, reader.plan.used_rows(passes.pilot).rows)
    return explain_tally(judge.found.infinite, reader.spec, passes.combined(partial(_tally, reader, judge, nodes)))


def _tally(reader: Reader, judge: _Judge, nodes: list[Node], frame: pd.DataFrame, place: int) -> pd.DataFrame | None:
    tallies = (
        tally_cells(nodes, reader.spec, piece.rows, piece.sample, np.logical_or(*judge.verdicts(piece)))
        for piece in reader.pieces(frame)
    )
    return add(*tallies)
