"""Refusing to fit a code for a missing value, such as -999, as if it were a measurement."""

import numpy as np
import pandas as pd

from logitlab.design.sample import Sample, used_columns
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import DataError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.cells import label
from logitlab.reading.missing import NOTHING_ELSE, codes_as_written
from logitlab.wording import quoted

_USUAL = (99, 999, 9999, 99999, 999999, 99.9, 999.9, 999.99)
# Predictors stored in 32 bits hold slightly different numbers.
_AS_TYPED = {
    float(kind(sign * code)): sign * code for code in _USUAL for sign in (1, -1) for kind in (np.float32, float)
}
# A code lies further from the other values than this many times their range.
_FAR = 2


def refuse_codes(spec: DesignSpec, sample: Sample, frame: pd.DataFrame, missing: tuple[str, ...] | None) -> None:
    if keeps_codes(missing):
        return
    for name, source in spec.sources.items():
        if isinstance(source, Measured) and (source.low in _AS_TYPED or source.high in _AS_TYPED):
            values = np.asarray(used_columns(spec, sample, frame, [name]).columns[name])
            if (code := code_among(values)) is not None:
                raise code_error(name, code, sample.table_rows[values == code], missing)


def keeps_codes(missing: tuple[str, ...] | None) -> bool:
    """Whether the user said that such values are real."""
    return missing is not None and (not missing or NOTHING_ELSE in missing)


def ordinary(values: Floats) -> Floats:
    return values[~np.isin(values, list(_AS_TYPED))]


def code_among(values: Floats) -> float | None:
    """A usual code that lies far from all other values, or is the only one below zero."""
    low, high = float(values.min()), float(values.max())
    if (low not in _AS_TYPED and high not in _AS_TYPED) or len(others := ordinary(values)) < 2:
        return None
    far = _FAR * np.ptp(others)
    if low in _AS_TYPED and (others.min() - low > far > 0 or low < 0 <= others.min()):
        return low
    return high if high in _AS_TYPED and high - others.max() > far > 0 else None


def code_error(name: str, code: float, rows: Ints, missing: tuple[str, ...] | None) -> DataError:
    typed, given = _AS_TYPED[code], codes_as_written(missing or ())
    dropping, keeping = keyword("missing", [*given, typed]), keyword("missing", [*given, NOTHING_ELSE] if given else [])
    return DataError(
        f"Column {quoted(name)} holds {label(typed)} in {ROWS}, far from its other values. If that is a code for a "
        f"missing value, drop those rows with {dropping}. If it is a real value, keep it with {keeping}.",
        "missing_code",
        columns=[name],
        rows=rows,
    )
