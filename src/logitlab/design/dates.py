"""Reading a column of dates, whole or as the day of the year."""

import numpy as np
import pandas as pd

from logitlab.design.columns import column_of, factor_of, find_column
from logitlab.errors import DataError
from logitlab.messages import ROWS
from logitlab.numerics.arrays import Floats, Mask
from logitlab.reading.cells import label
from logitlab.wording import quoted

_ISO_DATE = r"^\s*(\d{4})[-/](\d{1,2})[-/](\d{1,2})(?:[T ]|\s*$)"
_CLOCK = r"[T ]\s*(\d{1,2}):(\d{2})(?::(\d{2}))?"
_OTHER_FORMS = ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%d%b%Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read_day_of_year(frame: pd.DataFrame, name: str) -> Floats:
    """1 on the first of January. A time with a zone has the date of that zone, and a number is a day already."""
    series = find_column(frame, name)
    if series.dtype.kind not in "iuf":
        return np.asarray(read_dates(series, name).dt.day_of_year.to_numpy(float, na_value=np.nan))
    days = np.asarray(column_of(series, name, numeric=True))
    remedy = "If that is a spreadsheet's count of days, give the cells the format of a date and save it again."
    _refuse(series, name, (days < 1) | (days > 366), remedy)
    return days


def read_dates(series: pd.Series, name: str) -> pd.Series:
    """Dates or their texts, as the local clock showed them."""
    if series.dtype.kind == "M":
        return series.dt.tz_localize(None)
    texts = factor_of(series, name)
    dates = _dates_of_texts(pd.Series(texts.levels, dtype=object)).array.take(texts.codes, allow_fill=True)
    remedy = "Write dates with the year first, as in 2024-03-01, since 01/03/2024 could be either of two days."
    _refuse(series, name, dates.isna() & (texts.codes >= 0), remedy)
    return pd.Series(dates, series.index)


def _refuse(series: pd.Series, name: str, wrong: Mask, remedy: str) -> None:
    if wrong.any():
        raise DataError(
            f"Column {quoted(name)} should hold dates, but has {quoted(label(series.iloc[wrong.argmax()]))} in {ROWS}. "
            + remedy,
            "not_a_date",
            columns=[name],
            rows=np.flatnonzero(wrong),
        )


def _dates_of_texts(texts: pd.Series) -> pd.Series:
    """With the year first; or else in the only other form that fits every text, as day first does if one is 13/03."""
    parts = texts.str.extract(_ISO_DATE).astype(float).set_axis(["year", "month", "day"], axis=1)
    year_first = pd.to_datetime(parts, errors="coerce")
    if year_first.notna().any():
        seconds = texts.str.extract(_CLOCK).astype(float).fillna(0.0) @ [3600.0, 60.0, 1.0]
        return year_first + pd.to_timedelta(seconds, unit="s")
    spaced = texts.str.replace(r"[-./,\s]+", " ", regex=True).str.strip()
    readings = (pd.to_datetime(spaced, format=form, errors="coerce") for form in _OTHER_FORMS)
    whole = [reading for reading in readings if reading.notna().all()]
    return whole[0] if whole and all(reading.equals(whole[0]) for reading in whole) else year_first
