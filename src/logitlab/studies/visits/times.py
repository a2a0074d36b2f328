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


def read_times(frame: pd.DataFrame, names: Sequence[str], unit: str | None) -> tuple[list[Floats], list[Note]]:
    """These columns on one scale, with NaN in the gaps. Dates are counted in days unless `unit` says otherwise."""
    columns = [find_column(frame, name) for name in names]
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
