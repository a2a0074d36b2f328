"""The user's own codes for a missing value, such as -999 or "n.d."."""

import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Mask
from logitlab.reading.cells import AmbiguousNumber, Marks, is_number, label, read_numbers
from logitlab.reading.finishing import PERCENT_COLUMNS, marks_of
from logitlab.reading.texts import EXACT_WHOLE, read_texts, whole_if_possible
from logitlab.reading.types import settled, with_values
from logitlab.wording import printable, quoted

# Among the codes, this says that nothing else stands for a missing value: not NA, and not a value such as 9999.
NOTHING_ELSE = ""


def read_codes(missing: Any) -> tuple[str, ...] | None:
    """The argument `missing`, with each code as it is spelled. One code needs no list."""
    if missing is None:
        return None
    codes = list(missing) if pd.api.types.is_list_like(missing) else [missing]
    if isinstance(missing, dict) or not all(isinstance(code, str | int | float | np.number) for code in codes):
        raise OptionError(
            f"{keyword('missing')} takes a list of numbers or texts, as in {keyword('missing', [-999, 'n.d.'])}, "
            f"not {quoted(missing)}."
        )
    return tuple(map(_spelled, codes))


def _spelled(code: Any) -> str:
    """A number keeps all its digits, which the -3.4028234663852886e38 of a raster needs."""
    text = label(code)
    return (
        repr(float(code))
        if isinstance(code, float) and math.isfinite(code) and float(text) != code
        else printable(text)
    )


def codes_as_written(codes: tuple[str, ...]) -> list[str | float]:
    """The codes as a user would write them."""
    numbers = [
        int(number) if abs(number) < EXACT_WHOLE and number.is_integer() else number
        for number in _as_numbers(codes).tolist()
    ]
    return [
        number if is_number(code) and _spelled(number) == code else code
        for code, number in zip(codes, numbers, strict=True)
    ]


def _as_numbers(texts: Any) -> Floats:
    return read_numbers(pa.array(texts, pa.string()), "", Marks(".", mixed=True)).values


def numeric_codes(codes: tuple[str, ...]) -> Floats:
    return _as_numbers(list(filter(is_number, codes)))


def without_codes(frame: pd.DataFrame, codes: tuple[str, ...] | None) -> pd.DataFrame:
    """The frame with gaps in place of the codes. Texts that are then all numbers become numbers."""
    if not any(codes or ()):
        return frame
    assert codes is not None
    numbers, result = numeric_codes(codes), frame.copy(deep=False)
    for place, (name, given) in enumerate(frame.items()):
        series = settled(given)
        found = _holds_code(series, codes, numbers)
        if found is not None and found.any():
            series, percent = _retyped(_emptied(series, found), str(name))
            result.isetitem(place, series.array.copy())
            if percent:
                result.attrs[PERCENT_COLUMNS] = [*result.attrs.get(PERCENT_COLUMNS, ()), name]
    return result


def _holds_code(series: pd.Series, codes: tuple[str, ...], numbers: Floats) -> Mask | None:
    """None for a column that holds neither numbers nor labels."""
    if series.dtype.kind in "iuf":
        # -99.9 stored in 32 bits is not the -99.9 that was typed.
        precision = np.float32 if str(series.dtype).lower() == "float32" else np.float64
        with np.errstate(over="ignore"):
            return np.isin(series.to_numpy(precision, na_value=np.nan), numbers.astype(precision))
    if series.dtype.kind in "bmMc":
        return None
    try:
        places, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):  # The cells hold lists or the like.
        return None
    labels = [printable(label(value)) for value in distinct]
    is_code = pd.Index(labels, dtype=object).isin(codes) | np.isin(_as_numbers(labels), numbers)
    return np.asarray(np.append(is_code, False).take(places))


def _emptied(series: pd.Series, found: Mask) -> pd.Series:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":  # As floats, long IDs would be rounded.
        return with_values(series, pd.Series(pd.arrays.IntegerArray(series.to_numpy(), found)))
    if series.dtype == object:
        return with_values(series, pd.Series(np.where(found, None, series.to_numpy()), dtype=object))
    return series.mask(found)


def _retyped(series: pd.Series, name: str) -> tuple[pd.Series, bool]:
    """A column that only its codes kept from being read as numbers, and whether it has per cent signs."""
    if series.dtype.kind in "iuf" or isinstance(series.dtype, pd.CategoricalDtype):
        return series, False
    places, distinct = pd.factorize(series)
    texts = pa.array([label(value) or None for value in distinct], pa.string())
    try:
        spelled = read_texts(texts, name, marks_of(series, name))
    except AmbiguousNumber:  # It is reported if the column is used.
        return series, False
    if spelled is None:
        return series, False
    return whole_if_possible(spelled.values.take(pa.array(places, mask=places < 0))).to_pandas(), spelled.percent
