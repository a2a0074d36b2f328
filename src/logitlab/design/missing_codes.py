"""Refusing to fit a code for a missing value, such as -999, as if it were a measurement."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, read_column
from logitlab.design.formula import Formula
from logitlab.design.sample import Sample, used_columns
from logitlab.design.spec import ANY_VALUE, DesignSpec, Measured
from logitlab.design.syntax import Name
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.cells import label
from logitlab.reading.missing import NOTHING_ELSE, codes_as_written
from logitlab.wording import quoted

_NINES = (99, 999, 9999, 99999, 999999, 9999999, 99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99)
# The ends of the integer types, which come with values that were taken from a raster's empty cells.
_INTEGER_ENDS = (-32768, -32767, 32767, 65535, -(2**31), 1 - 2**31, 2**31 - 1)
# Predictors stored in 32 bits hold slightly different numbers.
_AS_TYPED = {
    float(kind(code)): code
    for code in (*_NINES, *(-nines for nines in _NINES), *_INTEGER_ENDS)
    for kind in (np.float32, float)
}
# Rasters of floats use the ends of their type, ±3.4e38, which each program rounds in its own way.
_FLOAT_END = (3.4e38, 3.403e38)
# A code lies further from the other values than this many times their range.
_FAR = 2
# In a frequency or a response, 99 and 99.9 are likely to be real even where they stand out.
_LARGEST_PERCENTAGE = 100


def refuse_codes(
    spec: DesignSpec, sample: Sample, frame: pd.DataFrame, roles: Roles, missing: tuple[str, ...] | None
) -> None:
    if keeps_codes(missing):
        return
    for name, source in spec.sources.items():
        if isinstance(source, Measured) and (_is_code(source.low) or _is_code(source.high)):
            values = np.asarray(used_columns(spec, sample, frame, [name]).columns[name])
            if (code := code_among(values)) is not None:
                raise code_error(name, code, sample.table_rows[values == code], missing, roles)
    for name, values in amounts_in(frame, spec.formula, roles, sample.positions).items():
        if (code := code_among_amounts(values, name, roles)) is not None:
            raise code_error(name, code, sample.table_rows[values == code], missing, roles)


def refuse_new_codes(
    spec: DesignSpec, sample: Sample, frame: pd.DataFrame, roles: Roles, missing: tuple[str, ...] | None
) -> None:
    """The same for other rows than the fitted ones, before they are scored or learned from."""
    if keeps_codes(missing) or not sample.rows:
        return
    for name, source in spec.sources.items():
        if not isinstance(source, Measured):
            continue
        values = np.asarray(used_columns(spec, sample, frame, [name]).columns[name])
        if (code := code_among_new(values, source)) is not None:
            raise code_error(name, code, sample.table_rows[values == code], missing, roles, is_new=True)
    for name, values in amounts_in(frame, spec.formula, roles, sample.positions).items():
        code = code_among_amounts(values, name, roles)
        # New rows may be too few to show that 99 trials are unusual.
        if code is not None and not 0 < code < _LARGEST_PERCENTAGE:
            raise code_error(name, code, sample.table_rows[values == code], missing, roles, is_new=True)


def refuse_chosen_codes(
    frame: pd.DataFrame, names: Iterable[str], chosen: Ints, missing: tuple[str, ...] | None
) -> None:
    """The same for the columns of a condition, since "depth < 10" holds for -999. "plot == 999" is meant."""
    if keeps_codes(missing):
        return
    for name in names:
        if find_column(frame, name).dtype.kind not in "iuf":
            continue
        values = np.asarray(read_column(frame, name, numeric=True))
        known = values[np.isfinite(values)]
        if len(known) and (code := code_among(known)) is not None:
            rows = chosen[values[chosen] == code]
            if 0 < len(rows) < len(chosen):
                raise code_error(name, code, rows, missing, Roles())


def keeps_codes(missing: tuple[str, ...] | None) -> bool:
    """Whether the user said that such values are real."""
    return missing is not None and (not missing or NOTHING_ELSE in missing)


def _is_code(value: float) -> bool:
    return value in _AS_TYPED or _FLOAT_END[0] <= abs(value) <= _FLOAT_END[1]


def ordinary(values: Floats) -> Floats:
    return values[~np.isin(values, list(_AS_TYPED)) & (np.abs(values) < _FLOAT_END[0])]


def code_among(values: Floats) -> float | None:
    """A usual code that lies far from all other values, or is the only one below zero."""
    low, high = float(values.min()), float(values.max())
    if not (_is_code(low) or _is_code(high)) or len(others := ordinary(values)) < 2:
        return None
    far = _FAR * np.ptp(others)
    if _is_code(low) and (others.min() - low > far > 0 or low < 0 <= others.min()):
        return low
    return high if _is_code(high) and high - others.max() > far > 0 else None


def code_among_new(values: Floats, source: Measured) -> float | None:
    """The same for new values of a predictor, which may be too few to show what is usual without its fitted range."""
    if not (_is_code(values.min()) or _is_code(values.max())):
        return None
    fitted_ends = [] if source == ANY_VALUE else [source.low, source.high]
    code = code_among(np.append(values, fitted_ends))
    return None if code in fitted_ends else code


def amounts_in(frame: pd.DataFrame, formula: Formula, roles: Roles, positions: Ints | None) -> dict[str, Floats]:
    """The trials, weights and intervals of these rows, and the numbers that their response is computed from.

    A response that is a column by itself is left out, since the rules for a response refuse a code there.
    """
    names = [role for role in (roles.trials, roles.weights, roles.interval) if isinstance(role, str)]
    if formula.response is not None and not isinstance(formula.response, Name):
        names += [name for name in formula.response.columns if find_column(frame, name).dtype.kind in "iuf"]
    columns = {name: np.asarray(read_column(frame, name, numeric=True)) for name in names}
    return columns if positions is None else {name: values[positions] for name, values in columns.items()}


def code_among_amounts(values: Floats, name: str, roles: Roles) -> float | None:
    """As `code_among`, but the range counts from zero, since trials and intervals are often all the same."""
    if not (_is_code(values.min()) or _is_code(values.max())):
        return None
    code = code_among(np.append(values, 0))
    if code is not None and 0 < code < _LARGEST_PERCENTAGE and name not in (roles.trials, roles.interval):
        return None
    return code


def code_error(
    name: str, code: float, rows: Ints, missing: tuple[str, ...] | None, roles: Roles, is_new: bool = False
) -> DataError:
    typed, given = _AS_TYPED.get(code, code), codes_as_written(missing or ())
    dropping, keeping = keyword("missing", [*given, typed]), keyword("missing", [*given, NOTHING_ELSE] if given else [])
    if name == roles.interval:  # A row without its interval is an error, and is never dropped.
        remedies = f"give those rows their time, or remove them. If it is a real value, fit with {keeping}"
    elif is_new:
        remedies = f"empty those cells, or fit with {dropping}. If it is a real value, fit with {keeping}"
    else:
        remedies = f"drop those rows with {dropping}. If it is a real value, keep it with {keeping}"
    return DataError(
        f"Column {quoted(name)} holds {label(typed)} in {ROWS}, far from its other values. If that is a code for a "
        f"missing value, {remedies}.",
        "missing_code",
        columns=[name],
        rows=rows,
    )
