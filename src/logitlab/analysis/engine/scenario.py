"""The rows that a prediction is about: new ones, or those that the model was fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, has_column
from logitlab.design.spec import DesignSpec, Labelled, Predictors, build, outside_ranges, read_rows
from logitlab.design.used_rows import read_exposure
from logitlab.errors import NotApplicableError, Note, counted, listing, quoted
from logitlab.models.fitted import Fitted
from logitlab.models.options import name_or_number
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.table import Table


@dataclass(frozen=True)
class Scenario:
    """The design of the complete rows of `frame`, which are those at `positions`, or all."""

    frame: pd.DataFrame
    positions: Ints | None
    predictors: Predictors
    extrapolated: Mask
    notes: tuple[Note, ...] = ()

    @property
    def count(self) -> int:
        return self.predictors.design.rows

    def in_place(self, values: Any, filler: Any = np.nan) -> Any:
        """One value for each row of the frame, with `filler` for the incomplete ones."""
        if self.positions is None:
            return values
        placed = np.full((len(self.frame), *values.shape[1:]), filler, dtype=np.result_type(values, filler))
        placed[self.positions] = values
        return placed

    def exposure(self, interval: Any) -> Floats | None:
        """The times that `interval=` gives, a number or a column."""
        value = name_or_number("interval", interval)
        return None if value is None else read_exposure(self.frame, value, self.positions)


def scenario_of(fitted: Fitted, new: Table | None) -> Scenario:
    if new is None:
        if fitted.data is None:
            raise NotApplicableError("This model holds no rows of its own. Give the rows to use as the first argument.")
        sample = fitted.sample
        return Scenario(fitted.table.frame, sample.positions, sample.predictors, np.zeros(sample.rows, dtype=bool))
    rows = read_rows(fitted.spec, new.frame)
    predictors = build(fitted.spec, rows)
    extrapolated, notes = outside_ranges(fitted.spec, rows), new.notes_on(fitted.spec.sources)
    notes += _code_doubts(fitted.spec, new.frame)
    if predictors.unsupported is not None and predictors.unsupported.any():
        extrapolated |= predictors.unsupported
        text = (
            f"The fitted data say nothing of the combination of predictors in "
            f"{counted(predictors.unsupported.sum(), 'row')}, which would need a coefficient that was dropped as "
            "aliased. Such predictions are marked as extrapolated."
        )
        notes.append(Note(text, doubt=True))
    return Scenario(new.frame, rows.positions, predictors, extrapolated, tuple(notes))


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
                notes.append(Note(text, doubt=True))
    return notes
