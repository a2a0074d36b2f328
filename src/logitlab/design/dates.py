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


def read_day_of_year(frame: pd.DataFrame, name: str) -> Floats:
    """1 on the first of January. A time with a zone has the date of that zone, and a number is a day already."""
    series = find_column(frame, name)
    if series.dtype.kind == "M":
        return np.asarray(series.dt.day_of_year.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "iuf":
        days = np.asarray(column_of(series, name, numeric=True))
        wrong = (days < 1) | (days > 366)
    else:
        texts = factor_of(series, name)
        parts = pd.Series(texts.levels, dtype=object).str.extract(_ISO_DATE).astype(float)
        dates = pd.to_datetime(parts.set_axis(["year", "month", "day"], axis=1), errors="coerce")
        days = texts.spread(dates.dt.day_of_year.to_numpy(float, na_value=np.nan), np.nan)
        wrong = np.isnan(days) & (texts.codes >= 0)
    if wrong.any():
        raise DataError(
            f"Column {quoted(name)} should hold dates, but has {quoted(label(series.iloc[wrong.argmax()]))} in {ROWS}. "
            "Write dates with the year first, as in 2024-03-01, since 01/03/2024 could be either of two days.",
            "not_a_date",
            columns=[name],
            rows=np.flatnonzero(wrong),
        )
    return days
