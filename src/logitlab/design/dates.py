"""Reading a column of dates as the day of the year."""

import numpy as np
import pandas as pd

from logitlab.design.columns import column_of, factor_of, find_column
from logitlab.errors import DataError
from logitlab.messages import ROWS
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import label
from logitlab.wording import quoted

_ISO_DATE = r"^\s*(\d{4})[-/](\d{1,2})[-/](\d{1,2})(?:[T ]|\s*$)"


_OTHER_FORMS = ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read_day_of_year(frame: pd.DataFrame, name: str) -> Floats:
    """1 on the first of January. A time with a zone has the date of that zone, and a number is a day already."""
    series = find_column(frame, name)
    if series.dtype.kind == "M":
        return np.asarray(series.dt.day_of_year.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "iuf":
        days = np.asarray(column_of(series, name, numeric=True))
        wrong = (days < 1) | (days > 366)
        remedy = "If that is a spreadsheet's count of days, give the cells the format of a date and save it again."
    else:
        texts = factor_of(series, name)
        days = texts.spread(_days_of_texts(pd.Series(texts.levels, dtype=object)), np.nan)
        wrong = np.isnan(days) & (texts.codes >= 0)
        remedy = "Write dates with the year first, as in 2024-03-01, since 01/03/2024 could be either of two days."
    if wrong.any():
        raise DataError(
            f"Column {quoted(name)} should hold dates, but has {quoted(label(series.iloc[wrong.argmax()]))} in {ROWS}. "
            + remedy,
            "not_a_date",
            columns=[name],
            rows=np.flatnonzero(wrong),
        )
    return days


def _days_of_texts(texts: pd.Series) -> Floats:
    """With the year first; or else in the only other form that fits every text, as day first does if one is 13/03."""

    def days(dates: pd.Series) -> Floats:
        return np.asarray(dates.dt.day_of_year.to_numpy(float, na_value=np.nan))

    parts = texts.str.extract(_ISO_DATE).astype(float).set_axis(["year", "month", "day"], axis=1)
    year_first = days(pd.to_datetime(parts, errors="coerce"))
    if not np.isnan(year_first).all():
        return year_first
    spaced = texts.str.replace(r"[-./,\s]+", " ", regex=True).str.strip()
    readings = (days(pd.to_datetime(spaced, format=form, errors="coerce")) for form in _OTHER_FORMS)
    whole = np.unique([reading for reading in readings if not np.isnan(reading).any()], axis=0)
    return np.asarray(whole[0]) if len(whole) == 1 else year_first
