"""The first pass: counting the rows, and picking pilot rows from which the design can be learned.

The pilot is a random sample, together with witnesses: rows that hold each level and each extreme. So the code for
tables in memory learns from it the levels, ranges and kind of response that it would from the whole table.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import Column, Factor, factor_of, find_column, read_column, read_labels
from logitlab.design.dates import read_day_of_year
from logitlab.design.expressions import Evaluator, Unlearned
from logitlab.design.formula import MOST_COLUMNS, Formula, read_formula
from logitlab.design.missing_codes import amounts_in
from logitlab.design.spec import read_predictors
from logitlab.design.syntax import Name, Node, is_call
from logitlab.design.used_rows import Dropped, Roles, UsedRows, read_exposure
from logitlab.errors import LogitlabError
from logitlab.models.partitioned.passes import Passes
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.missing import without_codes

# A fit to this many rows is near enough for three passes to finish it.
PILOT_ROWS = 400_000
_PILOT_CELLS = 8_000_000
# A text counts as a label, and not a stray among numbers, if it is used this often.
_WITNESSES_PER_LEVEL = 3


@dataclass(frozen=True)
class ReadingPlan:
    """How to read a partition. `numeric` says which predictors hold numbers, once that is known."""

    text: str
    dot: tuple[str, ...]
    roles: Roles
    missing: tuple[str, ...] | None = None
    numeric: Mapping[str, bool] | None = None

    @property
    def formula(self) -> Formula:
        return read_formula(self.text, self.dot)

    @property
    def columns(self) -> list[str]:
        formula = self.formula
        return [*(formula.response.columns if formula.response else ()), *formula.predictors, *self.roles.columns]

    def used_rows(self, frame: pd.DataFrame) -> UsedRows:
        formula, numeric, frame = self.formula, self.numeric, without_codes(frame, self.missing)

        def read(name: str) -> Column:
            if name in formula.date_columns:
                return read_day_of_year(frame, name)
            if numeric is None:  # Whether texts are labels or numbers is for all partitions together to say.
                holds_numbers = name not in formula.label_columns and find_column(frame, name).dtype.kind in "iuf"
            else:
                holds_numbers = numeric[name]
            return read_column(frame, name, numeric=True) if holds_numbers else read_labels(frame, name)

        return UsedRows(formula, frame, self.roles, {name: read(name) for name in formula.predictors})


class Survey(NamedTuple):
    """`sums` has each numeric predictor's sum over all `trials`, and `weight` is the sum of the weights."""

    dropped: Dropped
    sums: dict[str, float]
    trials: float
    weight: float

    def plus(self, other: "Survey") -> "Survey":
        sums = {name: total + other.sums[name] for name, total in self.sums.items()}
        return Survey(self.dropped.plus(other.dropped), sums, self.trials + other.trials, self.weight + other.weight)


def survey(passes: Passes, plan: ReadingPlan) -> tuple[ReadingPlan, Survey]:
    """Fill the pilot, and return the plan with each predictor's kind."""
    quota = math.ceil(min(PILOT_ROWS, _PILOT_CELLS // passes.width) / len(passes.parts))
    lengths, chosen, results = zip(*passes.each(partial(_survey_partition, plan, quota)), strict=True)
    passes.lengths = list(lengths)
    passes.extend_pilot(chosen)
    if failed := [place for place, result in enumerate(results) if isinstance(result, LogitlabError)]:
        raise passes.explained(results[failed[0]], failed)
    columns = passes.on_pilot(lambda frame: read_predictors(plan.formula, without_codes(frame, plan.missing)))
    numeric = {name: not isinstance(column, Factor) for name, column in columns.items()}
    settled = replace(plan, numeric=plan.numeric or numeric)
    if plan.numeric is None and any(set(result.sums) != set(filter(numeric.get, numeric)) for result in results):
        return survey(passes, settled)
    return settled, reduce(Survey.plus, results)


def _survey_partition(
    plan: ReadingPlan, quota: int, frame: pd.DataFrame, place: int
) -> tuple[int, pd.DataFrame, Survey | LogitlabError]:
    drawn = np.random.default_rng(place).choice(len(frame), min(quota, len(frame)), replace=False, shuffle=False)
    result: Survey | LogitlabError
    try:
        used = plan.used_rows(frame)
        kept, weights = used.rows.positions, used.sizes.weights
        witnesses = [rows if kept is None else kept[rows] for rows in _witnesses(used)] if used.rows.count else []
        if kept is not None:  # A stray text counts even in a row that is dropped.
            texts = (name for name in plan.formula.predictors if find_column(frame, name).dtype.kind not in "iuf")
            witnesses += [_first_of_each(read_labels(frame, name)) for name in texts]
        drawn = np.concatenate([drawn, *witnesses])
        trials = _trials_written_out(used)
        sums = {
            name: float(column.sum() if trials is None else np.einsum("i,i", column, trials))
            for name, column in used.rows.columns.items()
            if not isinstance(column, Factor)
        }
        totals = (used.rows.count if part is None else float(part.sum()) for part in (trials, weights))
        result = Survey(used.dropped, sums, *totals)
    except LogitlabError as error:
        result = error
    drawn = np.sort(pd.unique(drawn))
    return len(frame), frame.take(drawn).set_axis(drawn), result


def _trials_written_out(used: UsedRows) -> Floats | None:
    """Each row's trials times its weight, whichever way the response turns out to be read; None if all are 1."""
    trials, weights, _ = used.sizes
    if len(parts := _response_parts(used.node)) > 1:
        trials = reduce(np.add, map(Evaluator(used.outcomes, used.rows.count).number, parts))
    if trials is None or weights is None:
        return weights if trials is None else trials
    return trials * weights


def _witnesses(used: UsedRows) -> Iterator[Ints]:
    """Places among the used rows."""
    rows, sizes = used.rows, used.sizes
    evaluator = Evaluator(rows.columns, rows.count, rows.positions)
    yield from map(_telling_rows, rows.columns.values())
    for node in used.formula.variables:
        if not isinstance(node, Name):
            with suppress(Unlearned):
                yield _telling_rows(evaluator.variable(node))
    if used.roles.interval is not None:
        read_exposure(used.frame, used.roles.interval, rows.positions)
    yield from map(_telling_rows, amounts_in(used.frame, used.formula, used.roles, rows.positions).values())
    if sizes.weights is not None:
        yield _not_whole(sizes.weights)
    evaluator = Evaluator(used.outcomes, rows.count, rows.positions)
    yield from (_first_of_each(column) for column in used.outcomes.values() if isinstance(column, Factor))
    for node in (part for part in _response_parts(used.node) if part.columns):
        value = evaluator.variable(node)
        yield _telling_rows(value)
        if not isinstance(value, Factor):
            yield from _response_witnesses(value, sizes.trials)


def _response_parts(node: Node) -> tuple[Node, ...]:
    return node.children if is_call(node, "cbind", "percent") else (node,)


def _response_witnesses(values: Floats, trials: Floats | None) -> Iterator[Ints]:
    """Rows that show whether the response has two values, holds counts, and has both outcomes."""
    yield _not_whole(values)
    if trials is not None:
        yield _telling_rows(values / trials)
    elif len(between := np.flatnonzero((values > values.min()) & (values < values.max()))):
        some = between[: 100 * MOST_COLUMNS]
        yield some[_first_of_each(factor_of(values[some]))[:20]]


def _not_whole(values: Floats) -> Ints:
    return np.flatnonzero(np.rint(values) != values)[:1]


def _telling_rows(column: Column) -> Ints:
    return _first_of_each(column) if isinstance(column, Factor) else np.array([column.argmin(), column.argmax()])


def _first_of_each(factor: Factor) -> Ints:
    """The first few rows of each level, for as many levels as a model could have."""
    lacking = np.minimum(factor.counts(), _WITNESSES_PER_LEVEL)
    lacking[np.flatnonzero(lacking)[MOST_COLUMNS + 1 :]] = 0
    found, start, stop = [np.empty(0, np.intp)], 0, 1000
    while lacking.any():  # Common levels show in the first rows, so only the rare ones are sought in the rest.
        places = start + np.flatnonzero(factor[start:stop].spread(lacking > 0, False))
        codes = factor.codes[places]
        wanted = pd.Series(codes).groupby(codes).cumcount().to_numpy() < lacking[codes]
        found.append(places[wanted])
        lacking -= np.bincount(codes[wanted], minlength=len(lacking))
        start, stop = stop, 16 * stop
    return np.concatenate(found)
