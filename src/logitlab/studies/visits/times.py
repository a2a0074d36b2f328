"""The times of visits, as numbers or as dates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from logitlab.arguments import require_choice
from logitlab.design.columns import column_of, factor_of, find_column
from logitlab.design.dates import read_dates
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import is_number
from logitlab.wording import listing, quoted

_DAYS_IN = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "years": 365.25}
_DAY = pd.Timedelta(days=1)
# A year that is followed by the month and the day, by the day of the year, or by the month alone.
_COMPACT_DATES = {"%Y%m%d": (18000101, 22001231), "%Y%j": (1800001, 2200366), "%Y%m": (180001, 220012)}


def read_times(frame: pd.DataFrame, names: Sequence[str], unit: str | None) -> tuple[list[Floats], list[Note]]:
    """These columns on one scale, with NaN in the gaps. Dates are counted in days unless `unit` says otherwise."""
    columns = [_with_compact_dates(find_column(frame, name), name) for name in names]
    are_dates = {_holds_dates(column) for column in columns}
    if len(are_dates) > 1:
        raise DataError(f"Some of {listing(map(quoted, names))} hold dates, and some numbers. Write them all alike.")
    if not are_dates.pop():
        if unit is not None:
            raise OptionError(
                f"{keyword('unit')} says how to count the time between dates, and {quoted(names[0])} holds numbers, "
                "which keep their own unit. Leave it out."
            )
        return [np.asarray(column_of(own, name, numeric=True)) for own, name in zip(columns, names, strict=True)], []
    counted_in = "days" if unit is None else unit
    require_choice("unit", counted_in, tuple(_DAYS_IN))
    spans = [own if own.dtype.kind == "m" else read_dates(own, name) for own, name in zip(columns, names, strict=True)]
    origin = spans[0].min()
    times = [((span - origin) / _DAY).to_numpy(float, na_value=np.nan) / _DAYS_IN[counted_in] for span in spans]
    other = "" if unit is not None else f" For years, give {keyword('unit', 'years')}."
    return times, [Note(f"The intervals are in {counted_in}.{other}", "unit_of_time")]


def _with_compact_dates(column: pd.Series, name: str) -> pd.Series:
    """Numbers such as 20240301 are dates: as numbers, the last day of a month is 70 before the next."""
    if _holds_dates(column):
        return column
    codes, distinct = pd.factorize(np.asarray(column_of(column, name, numeric=True)))
    for form, (first, last) in _COMPACT_DATES.items():
        if not len(distinct) or distinct.min() < first or distinct.max() > last or (distinct % 1).any():
            continue
        dates = pd.to_datetime([f"{number:.0f}" for number in distinct], format=form, errors="coerce")
        if not dates.hasnans:
            return pd.Series(dates.take(codes, fill_value=pd.NaT), column.index, name=column.name)
        if 2 * dates.notna().sum() >= len(dates):
            raise DataError(
                f"{quoted(name)} seems to hold dates such as {distinct[dates.notna()][0]:.0f}, but there is no such "
                f"day in {ROWS}. Correct {THOSE_ROWS}.",
                "not_a_date",
                columns=[name],
                rows=np.flatnonzero(np.isin(codes, np.flatnonzero(dates.isna()))),
            )
    return column


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "iufMm":
        return column.dtype.kind in "Mm"
    return not any(map(is_number, factor_of(column).levels[:1]))


def require_times(times: Floats, name: str) -> None:
    wrong = np.flatnonzero(~np.isfinite(times))
    if len(wrong):
        raise DataError(
            f"{quoted(name)} is missing in {ROWS}, so the time of the visit is not known. Fill it in, or remove "
            f"{THOSE_ROWS}.",
            "missing_time",
            columns=[name],
            rows=wrong,
        )
