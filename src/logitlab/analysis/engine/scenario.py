"""The rows that a prediction is about: new ones, or those that the model was fitted to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import read_interval
from logitlab.design.advancing import build_advancing, from_the_start, rows_by_unit, timeline_of
from logitlab.design.columns import find_column, has_column
from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Labelled, Predictors, Rows, build, outside_ranges, read_rows
from logitlab.design.used_rows import read_amounts, read_exposure
from logitlab.errors import NotApplicableError, Note
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.table import Table
from logitlab.wording import counted, listing, quoted


@dataclass(frozen=True)
class Scenario:
    """Rows to predict. `outside` marks those that rest on a value outside the data."""

    predictors: Predictors
    outside: Mask
    exposure: Floats | None = None

    @staticmethod
    def of_sample(sample: Sample) -> "Scenario":
        return Scenario(sample.predictors, np.zeros(sample.rows, dtype=bool), sample.exposure)

    @property
    def count(self) -> int:
        return self.predictors.design.rows


@dataclass(frozen=True)
class GivenRows:
    """The complete rows of `frame`, which are those at `positions`, or all."""

    frame: pd.DataFrame
    positions: Ints | None
    scenario: Scenario
    notes: tuple[Note, ...] = ()

    def in_place(self, values: Any, filler: Any = np.nan) -> Any:
        """One value for each row of the frame, with `filler` for the incomplete ones."""
        if self.positions is None:
            return values
        placed = np.full((len(self.frame), *values.shape[1:]), filler, dtype=np.result_type(values, filler))
        placed[self.positions] = values
        return placed


def own_interval(fitted: Fitted, frame: pd.DataFrame) -> str | None:
    """The fit's column of intervals, if these rows have it."""
    interval = fitted.options.roles.interval
    return interval if isinstance(interval, str) and has_column(frame, interval) else None


def given_rows(fitted: Fitted, new: Table | None, interval: Any = None) -> GivenRows:
    """New rows, or else the fitted ones. Unless `interval` says otherwise, each is over its own, if it has one."""
    asked = read_interval(fitted, interval)
    if new is None:
        return _fitted_rows(fitted, asked)
    new = new.without(fitted.options.missing)
    spec, frame, own = fitted.spec, new.frame, own_interval(fitted, new.frame) if asked is None else None
    rows = read_rows(spec, frame) if own is None else read_rows(spec, frame, read_amounts(frame, own))
    time = own if asked is None else asked
    exposure = None if time is None else read_exposure(frame, time, rows.positions)
    predictors, outside = _built(fitted, rows, exposure)
    notes = new.notes_on(spec.sources) + _code_doubts(spec, frame)
    if predictors.unsupported is not None and predictors.unsupported.any():
        outside |= predictors.unsupported
        notes.append(_unsupported_doubt(predictors))
    return GivenRows(frame, rows.positions, Scenario(predictors, outside, exposure), tuple(notes))


def _built(fitted: Fitted, rows: Rows, exposure: Floats | None) -> tuple[Predictors, Mask]:
    """The rows' right-hand side, and which of them leave the range of the data at any time in their interval."""
    spec, steps = fitted.spec, fitted.options.roles.advance
    if exposure is None or not steps or not rows.count:
        return build(spec, rows), outside_ranges(spec, rows.columns, rows.count)
    timeline = timeline_of(exposure)
    units = rows_by_unit(rows, steps, timeline)
    outside = timeline.any(outside_ranges(spec, units.columns, units.count))
    return from_the_start(build_advancing(spec, units, timeline)), outside


def _fitted_rows(fitted: Fitted, asked: str | float | None) -> GivenRows:
    if fitted.data is None:
        raise NotApplicableError("This model holds no rows of its own. Give the rows to use as the first argument.")
    frame, sample = fitted.table.frame, fitted.sample
    time = own_interval(fitted, frame) if asked is None else asked
    with fitted.table.numbering_rows():
        exposure = None if time is None else read_exposure(frame, time, sample.positions)
        scenario = replace(Scenario.of_sample(sample), exposure=exposure)
        if fitted.options.roles.advance and asked is not None:
            predictors, outside = _built(fitted, fitted.used_columns(), exposure)
            scenario = Scenario(replace(predictors, groups=sample.groups), outside, exposure)
    return GivenRows(frame, sample.positions, scenario)


def _unsupported_doubt(predictors: Predictors) -> Note:
    assert predictors.unsupported is not None
    assert predictors.inestimable is not None
    missing = predictors.inestimable.any()
    text = (
        "The fitted data say nothing of the combination of predictors in "
        f"{counted((predictors.inestimable if missing else predictors.unsupported).sum(), 'row')}, which would need a "
        "coefficient that was dropped as aliased. Such predictions are "
        f"{'missing' if missing else 'marked as extrapolated'}."
    )
    return Note(text, "not_estimable" if missing else "unsupported_rows", doubt=True)


def _code_doubts(spec: DesignSpec, frame: pd.DataFrame) -> list[Note]:
    """A number in new rows may stand for either of two fitted labels, such as the plots 1.1 and 1.10."""
    known = {name: source.levels for name, source in spec.sources.items() if isinstance(source, Labelled)}
    for group in spec.formula.groups:
        known |= zip(group.factors, spec.group_levels[group.name], strict=True)
    notes = []
    for name, levels in known.items():
        if has_column(frame, name) and (column := find_column(frame, name)).dtype.kind == "f":
            labels = pd.Series(list(dict.fromkeys(levels)), dtype="str")
            numbers = pd.to_numeric(labels, errors="coerce")
            alike = labels[numbers.duplicated(keep=False) & numbers.isin(column.dropna().unique())]
            if len(alike):
                text = (
                    f"Column {quoted(name)} holds numbers here, which cannot tell the model's labels "
                    f"{listing(map(quoted, alike))} apart; the shorter spelling was taken. Give the column as text."
                )
                notes.append(Note(text, "similar_codes", doubt=True))
    return notes
