"""The columns of a survey's tables: which they are, and reading them as counts and labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arguments import name_or_number
from logitlab.design.columns import Factor, find_column, has_column, read_labels
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, NotApplicableError, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.table import Table
from logitlab.studies.surveys.order import in_order_of_time
from logitlab.wording import counted, listing, quoted, suggestion

# The covariance of every two cells is kept.
MOST_CELLS = 1000
MOST_SURVEYS = 200
LARGEST_AMOUNT = 1e15
_USUAL_STRATUM = "stratum"


@dataclass(frozen=True)
class Columns:
    """What the options call the survey's columns. A number in `count` or `per` holds for every group."""

    count: str | float
    per: str | float | None
    plot: str
    stratum: str | None
    by: str | None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.count, self.per, self.plot, self.stratum, self.by) if isinstance(name, str)]


def read_columns(count: Any, per: Any, plot: Any, stratum: Any, by: Any) -> Columns:
    for option, name in (("plot", plot), ("stratum", stratum), ("by", by)):
        if not isinstance(name, str) and (name is not None or option == "plot"):
            raise OptionError(f"{keyword(option)} takes the name of one column, not {quoted(name)}.")
    if (counted := name_or_number("count", count)) is None:
        raise OptionError(f"{keyword('count')} takes the column with the size of each group, or 1 to count groups.")
    return Columns(counted, name_or_number("per", per), plot, stratum, by)


def with_stratum(columns: Columns, survey: Table, strata: Table | None) -> Columns:
    """A column called stratum is used without being named. `by` may name neither it nor the plots of a sample."""
    if strata is not None and columns.by == columns.plot:
        raise OptionError(
            f"{keyword('by')} tells whole surveys apart, and cannot name the column of plots. For the corrected count "
            f"of each plot that was flown, leave out {keyword('strata')}."
        )
    tables = [survey] if strata is None else [survey, strata]
    if columns.stratum is None and columns.by != _USUAL_STRATUM:
        if any(has_column(table.frame, _USUAL_STRATUM) for table in tables):
            return replace(columns, stratum=_USUAL_STRATUM)
    elif columns.stratum is not None and columns.stratum == columns.by:
        raise OptionError(
            f"{keyword('by')} tells surveys apart, and cannot name the column of strata. Leave it out: the result has "
            "each stratum anyway."
        )
    return columns


def _require_column(frame: pd.DataFrame, option: str, name: str, table: str) -> None:
    if not has_column(frame, name):
        names = list(map(str, frame.columns))
        raise DataError(
            f"There is no column {quoted(name)} in {table}.{suggestion(name, names)} Its header names "
            f"{listing(names, most=15) or 'none'}. Give the right one in {keyword(option)}.",
            "missing_column",
            columns=[name],
        )


def read_key(frame: pd.DataFrame, option: str, name: str, table: str) -> Factor:
    _require_column(frame, option, name, table)
    key = read_labels(frame, name).without_unused()
    if (gaps := key.codes < 0).any():
        raise DataError(
            f"Column {quoted(name)} of {table} is empty in {ROWS}. Fill in {THOSE_ROWS}.",
            "missing_label",
            columns=[name],
            rows=np.flatnonzero(gaps),
        )
    return in_order_of_time(key) if option == "by" else key


def read_counts(frame: pd.DataFrame, columns: Columns) -> Floats:
    found = []
    for option, name in (("count", columns.count), ("per", columns.per)):
        if isinstance(name, str):
            _require_column(frame, option, name, "the survey")
        if name is not None:
            found.append(read_amounts(frame, name))
            wrong = ~((found[-1] >= 0) & (found[-1] <= LARGEST_AMOUNT))
            refuse_amounts(wrong, str(name), "the survey", "the number of animals, zero or more")
    return np.column_stack(found)


def refuse_amounts(wrong: Mask, name: str, table: str, wanted: str) -> None:
    if wrong.any():
        raise DataError(
            f"Column {quoted(name)} of {table} must hold {wanted}, and does not in {ROWS}. Correct {THOSE_ROWS}.",
            "bad_count",
            columns=[name],
            rows=np.flatnonzero(wrong),
        )


def combined(keys: dict[str, Factor], count: int) -> Ints:
    """One code for each row's labels, in their order."""
    codes = np.zeros(count, np.intp)
    for key in keys.values():
        codes = codes * len(key.levels) + key.codes
    return codes


def values_at(frame: pd.DataFrame, name: str, rows: Ints) -> pd.Series:
    return find_column(frame, name).iloc[rows].reset_index(drop=True)


def name_of(labels: pd.DataFrame, row: int) -> str:
    return ", ".join(f"{name} {quoted(values.iloc[row])}" for name, values in labels.items()) or "the survey"


def require_few(cells: int, surveys: int) -> None:
    if cells > MOST_CELLS or surveys > MOST_SURVEYS:
        raise NotApplicableError(
            f"There are {cells:,} strata in {counted(surveys, 'survey')}. The limits are {MOST_CELLS:,} strata in all "
            f"and {MOST_SURVEYS} surveys. Check {keyword('stratum')} and {keyword('by')}, or make several calls."
        )
