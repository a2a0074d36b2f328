"""The rows that are being projected, and handing them to the user's `grow` between periods."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import Question
from logitlab.design.columns import Factor, find_column, has_column, missing_in, read_labels
from logitlab.design.new_groups import with_new_groups
from logitlab.design.spec import DesignSpec, Predictors, build, outside_ranges, read_known_columns, read_rows
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, LogitlabError, OptionError
from logitlab.messages import ROWS, THOSE_ROWS
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.reading.table import as_table
from logitlab.wording import quoted

# The column by which rows are recognized after `grow` has sorted, removed or added some.
ROW = "_row"
# The column that tells `grow` what share of each row is still alive.
LEFT = "_left"
_TAKES_ROWS = "grow= must return the table that it was given, with its changes."


@dataclass(frozen=True)
class Units:
    """What the survivors are summed by: the distinct `labels` of some columns, and how to find a row among them."""

    labels: pd.DataFrame
    levels: dict[str, tuple[str, ...]]
    codes: pd.MultiIndex | None

    @property
    def count(self) -> int:
        return len(self.labels)

    def of(self, frame: pd.DataFrame) -> Codes:
        codes = [complete_labels(frame, name).on_levels(levels).codes for name, levels in self.levels.items()]
        if self.codes is not None:
            codes = [self.codes.get_indexer(pd.MultiIndex.from_arrays(codes)).astype(np.int32)]
        if codes and codes[0].min(initial=0) < 0:
            raise DataError(
                f"The {' and '.join(self.levels)} in {ROWS} did not occur at the start. Add rows only to groups that "
                "are being projected.",
                "unseen_level",
                columns=self.levels,
                rows=np.flatnonzero(codes[0] < 0),
            )
        return codes[0] if codes else np.zeros(len(frame), np.int32)


@dataclass(frozen=True)
class Cohort:
    """The rows at the start of a period. `spec` lists their groups, and `amounts` is what each row stands for."""

    frame: pd.DataFrame
    spec: DesignSpec
    predictors: Predictors
    units: Codes
    amounts: Floats
    first_amounts: Floats
    extrapolated: int


class Grown(NamedTuple):
    """A cohort after `grow`. `origins` are its rows' former places (-1 if new), or None if they have not moved."""

    cohort: Cohort
    origins: Ints | None
    ratios: Floats

    def carried(self, values: Floats, new: float) -> Floats:
        """Values along the last axis, in the rows' new order and with `new` for added ones. It may reuse the array."""
        if self.origins is None:
            return values
        count = len(self.origins)
        moved = values if count == values.shape[-1] else np.empty((*values.shape[:-1], count), values.dtype)
        for source, target in zip(np.atleast_2d(values), np.atleast_2d(moved), strict=True):
            target[:] = np.where(self.origins < 0, new, source[self.origins])
        return moved

    def rescaled(self, alive: Floats) -> Floats:
        """What is alive in each future, after any thinning or recruitment by `grow`. It may reuse the array."""
        alive = self.carried(alive, 1.0)
        if (self.ratios != 1).any():
            alive *= self.ratios
        return alive


@dataclass(frozen=True)
class ProjectionPlan:
    """What to project. `column` holds the amounts, which are all 1 unless it is the user's own.

    `counted` says that they are separate individuals.
    """

    fitted: Fitted
    target: str
    periods: int
    length: float
    units: Units
    column: str
    own_column: bool
    counted: bool
    grow: Callable[..., Any] | None
    grow_takes_period: bool

    @property
    def has_effects(self) -> bool:
        return Question(self.target).averages_groups(self.fitted)

    def read(self, frame: pd.DataFrame, spec: DesignSpec) -> Cohort:
        rows = read_rows(spec, frame)
        if rows.positions is not None:
            name, gaps = next(
                (n, g) for n, c in read_known_columns(spec, frame).items() if (g := missing_in(c)) is not None
            )
            raise _incomplete(name, gaps)
        if self.has_effects:
            one = Factor(np.zeros(len(frame), np.int32), ("",))  # Without their column, the rows are one new group.
            labels = {name: rows.labels.get(name, one) for name in spec.formula.group_columns}
            rows = replace(rows, labels={name: _complete(name, factor) for name, factor in labels.items()})
        predictors, outside = build(spec, rows), outside_ranges(spec, rows.columns, rows.count)
        if predictors.inestimable is not None and predictors.inestimable.any():
            raise DataError(
                f"The fitted data have no such combination of predictors as in {ROWS}, so the totals cannot be "
                f"estimated. Remove {THOSE_ROWS}, or fit a model without that interaction.",
                "not_estimable",
                rows=np.flatnonzero(predictors.inestimable),
            )
        if predictors.unsupported is not None:
            outside |= predictors.unsupported
        spec, groups = with_new_groups(spec, predictors.groups, rows.labels) if self.has_effects else (spec, ())
        amounts = self._amounts(frame)
        return Cohort(
            frame, spec, replace(predictors, groups=groups), self.units.of(frame), amounts, amounts, int(outside.sum())
        )

    def _amounts(self, frame: pd.DataFrame) -> Floats:
        amounts = read_amounts(frame, self.column)
        wrong = ~((amounts >= 0) & (amounts < 1e15))
        if self.counted:
            wrong |= amounts != np.rint(amounts)
        if wrong.any():
            raise DataError(
                f"{quoted(self.column)} must be a {'whole number' if self.counted else 'number'}, zero or more, but "
                f"is not in {ROWS}. Correct {THOSE_ROWS}.",
                "bad_amount",
                columns=[self.column],
                rows=np.flatnonzero(wrong),
            )
        return amounts

    def grown(self, cohort: Cohort, amounts: Floats, period: int, kept: Ints | None = None) -> Grown:
        """Call `grow` on the rows, or on those `kept`, with what is left of each at the end of this period."""
        assert self.grow is not None
        places, left = np.arange(len(amounts)), amounts / np.maximum(cohort.first_amounts, 1e-300)
        given = cohort.frame.assign(
            **{str(find_column(cohort.frame, self.column).name): amounts, ROW: places, LEFT: left}
        )
        if kept is not None:
            given, places = given.take(kept), kept
        result = self.grow(given, period) if self.grow_takes_period else self.grow(given)
        if result is None or isinstance(result, str):
            raise OptionError(f"{_TAKES_ROWS} It returned {result!r}.")
        try:
            frame, origins = self._identified(as_table(result).frame, places, amounts)
            after = self.read(frame, cohort.spec)
        except LogitlabError as error:
            raise DataError(
                error.message.within(f"In the table that grow= returned after period {period}: ")
            ) from error
        after = replace(after, first_amounts=np.where(origins < 0, after.amounts, cohort.first_amounts[origins]))
        before = np.where(origins < 0, 1.0, amounts[origins])
        ratios = np.divide(after.amounts, before, out=np.ones(len(before)), where=before > 0)
        return Grown(after, None if np.array_equal(origins, np.arange(len(amounts))) else origins, ratios)

    def _identified(self, frame: pd.DataFrame, places: Ints, amounts: Floats) -> tuple[pd.DataFrame, Ints]:
        """Each returned row's former place. Where each row stood for one, so does a new one."""
        if ROW in frame.columns:
            found = read_amounts(frame, ROW)
            places = np.where((found >= 0) & (found < len(amounts)), found, -1).astype(np.intp)
        elif len(frame) != len(places):
            raise DataError(
                f"{_TAKES_ROWS} To add or remove rows, keep the column {ROW} and leave it blank in new ones."
            )
        if not has_column(frame, self.column) and not (self.own_column and (places < 0).any()):
            frame = frame.assign(**{self.column: np.where(places < 0, 1.0, amounts[places])})
        elif not self.own_column and (places < 0).any():
            own = find_column(frame, self.column)
            frame = frame.assign(**{str(own.name): own.mask(own.isna().to_numpy() & (places < 0), 1.0)})
        return frame, places


def complete_labels(frame: pd.DataFrame, name: str) -> Factor:
    return _complete(name, read_labels(frame, name))


def _complete(name: str, factor: Factor) -> Factor:
    if (gaps := missing_in(factor)) is not None:
        raise _incomplete(name, gaps)
    return factor


def _incomplete(name: str, gaps: Any) -> DataError:
    return DataError(
        f"{quoted(name)} is missing in {ROWS}, and leaving those out would make the totals too small. Fill in the "
        "cells, or remove the rows.",
        "missing_values",
        columns=[name],
        rows=np.flatnonzero(gaps),
    )


class Course(NamedTuple):
    """Survivors and their limits (units × periods), and how many rows each period had to extrapolate for."""

    survivors: Floats
    limits: Floats
    extrapolated: Floats
