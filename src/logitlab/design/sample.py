"""`Sample`, the arrays of one fit, and drawing it from a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import Column, Factor, has_column, missing_in, read_column, read_labels
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Formula, has_dot, read_formula
from logitlab.design.response import (
    Response,
    ResponseSpec,
    Sizes,
    empty_rows,
    only_one_outcome,
    read_response,
    read_response_columns,
    total_of,
)
from logitlab.design.spec import (
    DesignSpec,
    Grouping,
    Predictors,
    Rows,
    build,
    keep_rows,
    learn,
    read_known_columns,
    read_predictors,
)
from logitlab.design.syntax import Node, parse_formula
from logitlab.errors import DataError, FormulaError, Note, counted, listing, quoted, row_list
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask, RowIndex
from logitlab.numerics.likelihood import Outcome
from logitlab.numerics.links import Link
from logitlab.numerics.matrix import Design
from logitlab.numerics.threads import over_columns
from logitlab.reading.cells import label, tidy
from logitlab.reading.table import Table

FRACTIONAL_WEIGHTS = "are not whole numbers. They are taken as frequencies"


@dataclass(frozen=True)
class Roles:
    """What the options say about the table: each is a column's name, or a value."""

    event: str | None = None
    trials: str | float | None = None
    weights: str | None = None
    interval: str | float | None = None
    cluster: str | None = None
    quasi: bool = False

    @property
    def columns(self) -> list[str]:
        return [role for role in (self.trials, self.weights, self.interval, self.cluster) if isinstance(role, str)]


@dataclass(frozen=True)
class Sample:
    """The arrays of one fit. `weights` are frequencies. `positions` are the rows' places in the table, if not all."""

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
        return Predictors(self.design, self.offset, self.groups)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def outcome(self, link: Link) -> Outcome:
        return Outcome(link, self.weighted(self.events), self.weighted(self.trials), self.offset, self.exposure)

    def take(self, rows: RowIndex) -> "Sample":
        """A copy of some rows."""
        weights, offset, exposure = (
            None if part is None else part[rows].copy() for part in (self.weights, self.offset, self.exposure)
        )
        return Sample(
            self.design.take(rows),
            self.intercept,
            self.events[rows].copy(),
            self.trials[rows].copy(),
            weights,
            offset,
            exposure,
            tuple(group.take(rows) for group in self.groups),
            None if self.clusters is None else self.clusters[rows].copy(),
            self.table_rows[rows],
        )

    def select(self, columns: Ints) -> "Sample":
        """The same rows with some of the design's columns, in rising order."""
        return replace(self, design=self.design.select(columns), intercept=self.intercept and 0 in columns)


class Learned(NamedTuple):
    spec: DesignSpec
    response: ResponseSpec
    sample: Sample
    notes: list[Note]


def learn_sample(text: str, table: Table, roles: Roles) -> Learned:
    """Find the rows that can be used, learn the design and the response from them, and build the sample."""
    frame = table.frame
    if not isinstance(text, str):
        parse_formula(text)  # Refuses it, before a cache is asked to hash it.
    dot = tuple(name for c in frame.columns if (name := tidy(str(c))) not in roles.columns) if has_dot(text) else ()
    formula = read_formula(text, dot)
    used = _UsedRows(formula, table, roles, read_predictors(text, dot, frame))
    response = used.response(None)
    if not 0 < np.add.reduce(response.events) < np.add.reduce(response.trials):
        raise DataError(only_one_outcome(used.node, "has only events" if response.events.any() else "has no event"))
    spec, predictors, doubts = learn(text, dot, used.rows, response.weights)
    notes = used.notes + doubts + _weight_doubts(roles, response)
    return Learned(spec, response.spec, used.sample(predictors, response), notes)


def build_sample(spec: DesignSpec, known: ResponseSpec, table: Table, roles: Roles) -> tuple[Sample, list[Note]]:
    """The sample of other rows, read with what was learned from the fitted ones."""
    used = _UsedRows(spec.formula, table, roles, read_known_columns(spec, table.frame), new_groups=True)
    return used.sample(build(spec, used.rows), used.response(known)), used.notes


def read_amounts(frame: pd.DataFrame, value: str | float) -> Floats:
    """The values of an option that takes a column's name or a number."""
    if isinstance(value, str):
        return np.array(read_column(frame, value, numeric=True))
    return np.full(len(frame), float(value))


def read_exposure(frame: pd.DataFrame, interval: str | float, positions: Ints | None) -> Floats:
    """The intervals of the rows at `positions`, all of which must be positive."""
    times = read_amounts(frame, interval)
    times = times if positions is None else times[positions]
    wrong = np.flatnonzero(~((times > 0) & (times < np.inf)))
    if len(wrong):
        raise DataError(
            f"The interval {quoted(interval)} is zero, negative or missing in "
            f"{row_list(wrong if positions is None else positions[wrong])}. "
            "Give each row the time for which it was exposed, or remove those rows."
        )
    return times


def read_trials(
    formula: Formula, response: ResponseSpec, roles: Roles, frame: pd.DataFrame, positions: Ints | None
) -> Floats:
    """The trials of the rows at `positions`, where the events need not be known."""
    source = roles.weights if response.kind == "proportions" and roles.trials is None else roles.trials
    if source is not None:
        trials = read_amounts(frame, source)
    elif response.kind == "counts" and formula.response is not None:
        source = formula.response.label
        trials = total_of(formula.response, frame)
    else:
        trials = np.ones(len(frame))
    _check_amounts("trials", source, trials)
    trials = trials if positions is None else trials[positions]
    if np.isnan(trials).any():
        raise DataError(f"The trials ({source}) are missing in {counted(np.isnan(trials).sum(), 'row')}. Fill them in.")
    return trials


class _UsedRows:
    """The rows that have every value the model needs and at least one trial, and the notes on the others."""

    def __init__(
        self, formula: Formula, table: Table, roles: Roles, predictors: dict[str, Column], new_groups: bool = False
    ) -> None:
        if formula.response is None:
            raise FormulaError('The formula needs a response before the ~, as in "dead ~ dose".')
        frame = table.frame
        self.node: Node = formula.response
        self.formula, self.frame, self.roles = formula, frame, roles
        outcomes, self.percent_signs = read_response_columns(self.node, frame)
        grouping = [*formula.group_columns, *([roles.cluster] if roles.cluster else [])]
        labels = {name: read_labels(frame, name) for name in grouping if not new_groups or has_column(frame, name)}
        amounts = {
            option: read_amounts(frame, value)
            for option, value in (("trials", roles.trials), ("weights", roles.weights))
            if value is not None
        }
        required = {**outcomes, **predictors, **({} if new_groups else labels)}
        required |= {str(getattr(roles, option)): values for option, values in amounts.items()}
        self.notes = table.notes_on([*required, *roles.columns])
        count = len(frame)
        wanted = self._usable(required, amounts, empty_rows(self.node, Evaluator(outcomes, count)), count)
        self.rows = keep_rows(Rows(predictors, labels, count), wanted)
        if wanted is not None:
            outcomes = {name: column[wanted] for name, column in outcomes.items()}
            amounts = {option: values[wanted] for option, values in amounts.items()}
        self.evaluator = Evaluator(outcomes, self.rows.count, self.rows.positions, learning=not new_groups)
        self.sizes = Sizes(amounts.get("trials"), amounts.get("weights"), label(roles.trials))

    def _usable(
        self, required: Mapping[str, Column], amounts: Mapping[str, Floats], empty: Mask | None, count: int
    ) -> Mask | None:
        gaps = over_columns(missing_in, list(required.values()), count)
        reasons = {f"{name} is missing": gap for name, gap in zip(required, gaps, strict=True) if gap is not None}
        for option, values in amounts.items():
            _check_amounts(option, getattr(self.roles, option), values)
            if not values.all():
                reasons[f"{getattr(self.roles, option)} is 0"] = values == 0
        if empty is not None:
            reasons["there are no trials"] = empty
        if not reasons and count:
            return None
        wanted = ~np.any(list(reasons.values()), axis=0) if reasons else np.zeros(0, dtype=bool)
        causes = listing(
            (reason if len(reasons) == 1 else f"{reason} in {rows.sum():,}" for reason, rows in reasons.items()),
            most=10,
        )
        if not wanted.any():
            raise DataError(
                f"No row can be used: {causes or 'the table is empty'}. Fill in the cells, or leave out that column."
            )
        self.notes.append(Note(f"{counted(count - wanted.sum(), 'row')} dropped: {causes}."))
        return np.asarray(wanted)

    def response(self, known: ResponseSpec | None) -> Response:
        return read_response(
            self.node, self.evaluator, self.percent_signs, self.sizes, self.roles.event, self.roles.quasi, known
        )

    def sample(self, predictors: Predictors, response: Response) -> Sample:
        roles, rows = self.roles, self.rows
        cluster: Factor | None = rows.labels.get(roles.cluster or "")
        return Sample(
            predictors.design,
            self.formula.fixed.intercept,
            response.events,
            response.trials,
            response.weights,
            predictors.offset,
            None if roles.interval is None else read_exposure(self.frame, roles.interval, rows.positions),
            predictors.groups,
            None if cluster is None else cluster.without_unused().codes,
            rows.positions,
        )


def _check_amounts(option: str, name: object, values: Floats) -> None:
    wrong, kind = (values < 0) | (values == np.inf), "zero or a positive number"
    if option == "trials":
        wrong, kind = wrong | (np.abs(values - np.rint(values)) > 1e-9), "a whole number, zero or more"
    if wrong.any():
        raise DataError(
            f"{option}={quoted(label(name))} must be {kind}, but is {label(values[wrong.argmax()])} in "
            f"{row_list(np.flatnonzero(wrong))}. Correct those rows."
        )


def _weight_doubts(roles: Roles, response: Response) -> list[Note]:
    weights = response.weights
    if weights is None or (np.rint(weights) == weights).all():
        return []
    text = (
        f"The weights {quoted(roles.weights)} {FRACTIONAL_WEIGHTS}, so the standard "
        f"errors are those of {weights.sum():,.6g} independent rows. For sampling weights that is wrong: use "
        "robust=ll.Cluster(column) with a column that identifies the sampled units."
    )
    return [Note(text, doubt=True)]
