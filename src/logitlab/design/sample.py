"""`Sample`, the arrays of one fit, and drawing it from a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.advancing import (
    build_advancing,
    from_the_start,
    learn_advancing,
    rows_by_unit,
    timeline_of,
    unused_steps,
)
from logitlab.design.columns import Factor, has_column
from logitlab.design.formula import Formula, has_dot, read_formula
from logitlab.design.response import (
    Response,
    ResponseSpec,
    only_one_outcome,
)
from logitlab.design.sets import Layout, in_uniform_sets, layout_of, require_countable
from logitlab.design.smooth_blocks import SmoothBlock, is_penalized, within_columns
from logitlab.design.spec import (
    DesignSpec,
    Grouping,
    Labelled,
    Predictors,
    Rows,
    build,
    learn,
    read_known_columns,
    read_predictors,
)
from logitlab.design.syntax import CONSTANTS, parse_formula
from logitlab.design.used_rows import Dropped, Roles, UsedRows, read_exposure
from logitlab.errors import DataError, Note, reporting
from logitlab.messages import keyword
from logitlab.numerics.advancing.design import Timeline
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask, RowIndex, take_optional
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.cells import tidy
from logitlab.reading.table import Table
from logitlab.wording import listing, quoted

# With fewer rows, a level for each may be meant, and is reported as separation.
_FEWEST_IDENTIFIED = 30


@dataclass(frozen=True)
class Sample:
    """The arrays of one fit. `weights` are frequencies. `positions` are the rows' places in the table, if not all.

    With strata(), `sets` has each row's set, and every set has both outcomes.
    """

    design: Design
    intercept: bool
    events: Floats
    trials: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    exposure: Floats | None = None
    groups: tuple[Grouping, ...] = ()
    clusters: Codes | None = None
    positions: Ints | None = None
    sets: Codes | None = field(default=None, kw_only=True)
    smooths: tuple[SmoothBlock, ...] = ()

    @property
    def rows(self) -> int:
        return len(self.events)

    @property
    def nobs(self) -> float:
        """The number of rows, written out."""
        return self.rows if self.weights is None else float(self.weights.sum())

    @property
    def frequencies(self) -> Floats:
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def table_rows(self) -> Ints:
        return np.arange(self.rows) if self.positions is None else self.positions

    @property
    def predictors(self) -> Predictors:
        return from_the_start(Predictors(self.design, self.offset, self.groups))

    @property
    def penalized(self) -> Mask:
        """For each column, whether a smooth's penalty shrinks its coefficient."""
        return is_penalized(self.smooths, self.design.width)

    @property
    def criterion_size(self) -> float:
        """The n of AICc and BIC. In matched sets it is the number of cases, as in R's survival package."""
        return self.nobs if self.sets is None else self.layout.comparisons

    @cached_property
    def layout(self) -> Layout:
        assert self.sets is not None
        return layout_of(self.sets, self.events, self.trials, self.weights)

    @cached_property
    def informative_design(self) -> Design:
        """What the likelihood sees of the design: all of it, or the differences within sets in the layout's order."""
        return self.design if self.sets is None else self.layout.within(self.design)

    @cached_property
    def informative_offset(self) -> Floats | None:
        return (
            self.offset if self.sets is None or self.offset is None else self.layout.differences(self.offset[None])[0]
        )

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def class_sizes(self) -> tuple[float, float]:
        """The numbers of non-events and of events."""
        events = float(self.weighted(self.events).sum())
        return float(self.weighted(self.trials).sum()) - events, events

    @property
    def has_both_outcomes(self) -> bool:
        return bool(0 < np.add.reduce(self.events) < np.add.reduce(self.trials))

    @property
    def first_slope(self) -> int:
        """The place of the first column that is not the intercept."""
        return 1 if self.intercept else 0

    def take(self, rows: RowIndex) -> "Sample":
        """A copy of some rows."""

        return Sample(
            self.design.take(rows),
            self.intercept,
            self.events[rows].copy(),
            self.trials[rows].copy(),
            take_optional(self.weights, rows),
            take_optional(self.offset, rows),
            take_optional(self.exposure, rows),
            tuple(group.take(rows) for group in self.groups),
            take_optional(self.clusters, rows),
            self.table_rows[rows],
            sets=take_optional(self.sets, rows),
            smooths=self.smooths,
        )

    def select(self, columns: Ints) -> "Sample":
        """The same rows with some of the design's columns, in rising order."""
        design, smooths = self.design.select(columns), within_columns(self.smooths, columns)
        return replace(self, design=design, intercept=self.intercept and 0 in columns, smooths=smooths)


class Learned(NamedTuple):
    spec: DesignSpec
    response: ResponseSpec
    sample: Sample
    notes: list[Note]


def formula_for(text: str, frame: pd.DataFrame, roles: Roles) -> tuple[Formula, tuple[str, ...]]:
    """The formula, and the columns that a dot or a constant's name in it may stand for."""
    if not isinstance(text, str):
        parse_formula(text)  # Refuses it, before a cache is asked to hash it.
    if has_dot(text):
        columns = tuple(name for own in frame.columns if (name := tidy(str(own))) not in roles.columns)
    else:
        columns = tuple(name for name in CONSTANTS if name in text and has_column(frame, name))
    return read_formula(text, columns), columns


def learn_sample(
    text: str, table: Table, roles: Roles, constants: Mapping[str, tuple[float, ...]] | None = None
) -> Learned:
    """Find the rows that can be used, learn the design and the response from them, and build the sample.

    `constants` are centres and knots that were learned from more rows than these.
    """
    formula, dot = formula_for(text, table.frame, roles)
    used = UsedRows(formula, table.frame, roles, read_predictors(formula, table.frame))
    notes = table.notes_on(used.columns) + used.dropped.notes()
    with reporting(notes):
        response = used.response(None)
        if not 0 < np.add.reduce(response.events) < np.add.reduce(response.trials):
            state = "has only events" if response.events.any() else "has no event"
            raise DataError(only_one_outcome(used.node, state), "one_outcome", columns=used.node.columns)
        if roles.advance:
            notes += unused_steps(formula, table.frame, roles.advance)
            spec, predictors, doubts = learn_advancing(
                text, dot, used.rows, response.weights, roles.advance, _timeline(used)
            )
        else:
            response = _without_uniform_sets(used, response, notes)
            spec, predictors, doubts = learn(text, dot, used.rows, response.weights, constants)
        if constants is None and response.spec.kind == "binary" and response.weights is None:
            _refuse_identifiers(spec, used.rows.count)
    notes += doubts + weight_doubts(roles, response.weights)
    sample = replace(sample_of(used, predictors, response), smooths=spec.smooths)
    if sample.sets is not None:
        spec = replace(spec, between_sets=sample.layout.constant_within(used.rows.columns))
    return Learned(spec, response.spec, sample, notes)


def _timeline(used: UsedRows) -> Timeline:
    assert used.roles.interval is not None
    return timeline_of(read_exposure(used.frame, used.roles.interval, used.rows.positions))


def _without_uniform_sets(used: UsedRows, response: Response, notes: list[Note]) -> Response:
    """Drop any sets that have one outcome only, and say so in `notes`. Return the response of the other rows."""
    if used.sets is None:
        return response
    require_countable(response, used.sets, used.roles.weights, used.rows.positions)
    if (found := in_uniform_sets(response, used.sets, listing(used.formula.strata))) is None:
        return response
    rows, note = found
    notes.append(note)
    used.keep(~rows)
    return used.response(response.spec)


def _refuse_identifiers(spec: DesignSpec, rows: int) -> None:
    """A level for each single trial explains everything, and finding that out by fitting is slow."""
    if rows < _FEWEST_IDENTIFIED:
        return
    for node in spec.formula.fixed.variables:
        if spec.shapes[node.label].is_factor and len(spec.shapes[node.label].suffixes) == rows:
            raise DataError(
                f"{node.label} has a level of its own in each of the {rows:,} rows, so it identifies them, and its "
                f"effects cannot be estimated. Remove it; after a dot, write . - {node.label}."
            )


def build_sample(
    spec: DesignSpec, known: ResponseSpec, table: Table, roles: Roles, *, new_groups: bool = True
) -> tuple[Sample, list[Note]]:
    """The sample of other rows, read with what was learned from the fitted ones.

    With `new_groups` a row may lack its group or cluster. Without, it is dropped, as in a fit.
    """
    used = UsedRows(spec.formula, table.frame, roles, read_known_columns(spec, table.frame), new_groups)
    notes = table.notes_on(used.columns) + used.dropped.notes()
    if used.sets is not None:
        _without_uniform_sets(used, used.response(known), notes)
    sample, dropped = estimable_sample(spec, known, used)
    return sample, notes if dropped == used.dropped else table.notes_on(used.columns) + dropped.notes()


def estimable_sample(spec: DesignSpec, known: ResponseSpec, used: UsedRows) -> tuple[Sample, Dropped]:
    """Those of the used rows for which the model has a prediction, and a count of all others."""
    if used.roles.advance:
        timeline = _timeline(used)
        predictors = build_advancing(spec, rows_by_unit(used.rows, used.roles.advance, timeline), timeline)
    else:
        predictors = build(spec, used.rows)
    sample = replace(sample_of(used, predictors, used.response(known)), smooths=spec.smooths)
    if predictors.inestimable is None or not (count := int(predictors.inestimable.sum())):
        return sample, used.dropped
    reason = "the fitted data have no such combination of predictors"
    return sample.take(~predictors.inestimable), used.dropped.plus(Dropped(0, count, {reason: count}))


def sample_of(used: UsedRows, predictors: Predictors, response: Response) -> Sample:
    roles, rows = used.roles, used.rows
    cluster = rows.labels.get(roles.cluster or "")
    return Sample(
        predictors.design,
        used.formula.fixed.intercept,
        response.events,
        response.trials,
        response.weights,
        predictors.offset,
        None if roles.interval is None else read_exposure(used.frame, roles.interval, rows.positions),
        predictors.groups,
        None if cluster is None else cluster.without_unused().codes,
        rows.positions,
        sets=used.sets,
    )


def weight_doubts(roles: Roles, weights: Floats | None, total: float | None = None) -> list[Note]:
    """A doubt about frequencies that are not whole. `total` is their sum, if these are only some of them."""
    if weights is None or (np.rint(weights) == weights).all():
        return []
    text = (
        f"The weights {quoted(roles.weights)} are not whole numbers. They are taken as frequencies, so the standard "
        f"errors are those of {total or weights.sum():,.6g} independent rows. For sampling weights that is wrong: use "
        f"{keyword('cluster', 'unit')} with a column that identifies the sampled units."
    )
    return [Note(text, "fractional_weights", doubt=True, columns=[str(roles.weights)])]


def used_columns(spec: DesignSpec, sample: Sample, frame: pd.DataFrame, names: Iterable[str] | None = None) -> Rows:
    """The predictors of a sample's rows, all or some, as the table has them and with factors on the fitted levels."""
    columns = read_known_columns(spec, frame, names)
    for name, column in columns.items():
        own = column if sample.positions is None else column[sample.positions]
        if isinstance(own, Factor) and isinstance(source := spec.sources[name], Labelled):
            own = own.on_levels(source.levels)
        columns[name] = own
    return Rows(columns, {}, sample.rows, sample.positions)
