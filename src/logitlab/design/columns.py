"""A table's columns as numbers or factors, with the checks that catch a spreadsheet's usual slips."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.design.syntax import spell_name
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask, RowIndex
from logitlab.reading.cells import STAND_IN, are_numbers, is_number, label, read_numbers, tidy
from logitlab.reading.table import PERCENT_COLUMNS, repeated_name
from logitlab.wording import counted, listing, quoted, suggestion

TRUTH_LEVELS = ("FALSE", "TRUE")
# Texts among numbers are labels only if there are this few distinct values, each used about this often.
_FEW_LABELS = 12
_OFTEN = 3
_RANGE_LABEL = re.compile(r"[0-9]+ ?(\+|(-|\u2013|to) ?[0-9]+)|[<>\u2264\u2265]=? ?[0-9]+")
_MISSING_CODES = frozenset(
    sign * code for sign in (1, -1) for code in (99, 999, 9999, 99999, 999999, 99.9, 999.9, 999.99)
)


@dataclass(frozen=True)
class Factor:
    """Labels as codes into `levels`; -1 is missing. `declared` says that the data's own type is categorical."""

    codes: Codes
    levels: tuple[str, ...]
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowIndex) -> "Factor":
        return Factor(self.codes[rows], self.levels, self.declared)

    @property
    def is_logical(self) -> bool:
        return self.levels in (TRUTH_LEVELS, TRUTH_LEVELS[:1], TRUTH_LEVELS[1:])

    def counts(self, weights: Floats | None = None) -> Floats:
        return np.bincount(self.codes + 1, weights, len(self.levels) + 1)[1:].astype(np.float64)

    def spread(self, per_level: Any, missing: Any) -> Any:
        """Each row's entry of `per_level`."""
        return np.append(per_level, missing).take(self.codes)

    def recoded(self, new_codes: Any, levels: tuple[str, ...]) -> "Factor":
        return Factor(np.array([*new_codes, -1], dtype=np.int32).take(self.codes), levels, self.declared)

    def without_unused(self) -> "Factor":
        used = self.counts() > 0
        if used.all():
            return self
        return self.recoded(np.cumsum(used) - 1, tuple(self.levels[code] for code in np.flatnonzero(used)))

    def on_levels(self, levels: tuple[str, ...]) -> "Factor":
        """The same labels as codes into other levels, -1 where they are not among them. "01" matches 1."""
        if levels == self.levels:
            return self
        code_of = {level: code for code, level in enumerate(levels)}
        if not code_of.keys() >= set(self.levels):
            alike = defaultdict(list)
            for level, code in code_of.items():
                alike[_loosely(level)].append(code)
            loose = {own: alike[_loosely(own)] for own in self.levels if own not in code_of}
            code_of |= {own: codes[0] for own, codes in loose.items() if len(codes) == 1}
        return self.recoded([code_of.get(level, -1) for level in self.levels], levels)


Column = Floats | Factor


def _loosely(level: str) -> str:
    """One spelling for the ways in which the same number or truth value reaches us from different files."""
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]*)?", level):
        return label(float(level))
    return {"true": "1", "false": "0"}.get(level.lower(), level)


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, whatever spaces pad its header."""
    if not isinstance(name, str):
        raise OptionError(f"The name of a column is needed here, not {quoted(name)}.")
    try:
        found = frame[name]
    except KeyError:
        wanted = " ".join(name.split())
        found = frame.loc[:, [" ".join(tidy(str(own)).split()) == wanted for own in frame.columns]]
        found = found.iloc[:, 0] if found.shape[1] == 1 else found
    if isinstance(found, pd.Series):
        return found
    if found.shape[1]:
        raise DataError(repeated_name(name, found.shape[1]))
    names = list(map(str, frame.columns))
    raise DataError(
        f"The data have no column {quoted(name)}.{suggestion(name, names)} "
        f"The header names {listing(map(spell_name, names), most=15) or 'none'}."
    )


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return name in frame.columns or name in (" ".join(tidy(str(own)).split()) for own in frame.columns)


def read_labels(frame: pd.DataFrame, name: str) -> Factor:
    """A column as a factor, whatever it holds."""
    return factor_of(find_column(frame, name), name)


def factor_of(values: Any, name: str = "") -> Factor:
    """Texts in code-point order, numbers and dates by value, a categorical in its own order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        array = values.array
        return _merged(Factor(array.codes.astype(np.int32), (), declared=True), list(map(label, array.categories)))
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb":
        return _factor_of_numbers(np.asarray(values))
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise DataError(f"Column {quoted(name)} holds lists or other containers. Give one value a cell.") from error
    distinct = distinct.tolist()
    labels = list(map(label, distinct))
    keys = distinct if all(isinstance(value, int | float) for value in distinct) else labels
    order = sorted(range(len(labels)), key=keys.__getitem__)
    return _merged(Factor(codes, ()), labels, [labels[code] for code in order])


def _factor_of_numbers(values: Any) -> Factor:
    if values.dtype.kind == "b":
        return Factor(values.astype(np.int32), TRUTH_LEVELS).without_unused()
    if values.dtype.kind == "i" and len(values) and int(values.max()) - (low := int(values.min())) < 4 * len(values):
        offsets = np.subtract(values, low, dtype=np.intp)
        used = np.bincount(offsets) > 0
        codes = (used.cumsum(dtype=np.int32) - 1).take(offsets)
        return Factor(codes, tuple(map(str, (used.nonzero()[0] + low).tolist())))
    codes, distinct = pd.factorize(values.astype(np.float64) if values.dtype == np.float16 else values, sort=True)
    if values.dtype == np.float32:  # Spelled as typed: 0.1, not 0.100000001490116.
        distinct = distinct.astype(str).astype(np.float64)
    return _merged(Factor(codes, ()), list(map(label, distinct.tolist())))


def _merged(factor: Factor, labels: list[str], order: list[str] | None = None) -> Factor:
    """Give one code to labels that are spelled alike, and none to a blank."""
    levels = tuple(filter(None, dict.fromkeys(order or labels)))
    if list(levels) == labels:
        return Factor(factor.codes.astype(np.int32, copy=False), levels, factor.declared)
    code_of = {level: code for code, level in enumerate(levels)}
    return factor.recoded([code_of.get(text, -1) for text in labels], levels)


def read_column(frame: pd.DataFrame, name: str, *, numeric: bool = False) -> Column:
    """A column as numbers, or as a factor if it holds labels and need not be `numeric`."""
    return column_of(find_column(frame, name), name, numeric=numeric)


def column_of(series: pd.Series, name: str, *, numeric: bool = False) -> Column:
    kind = (dtype := series.dtype).kind
    if kind in "iuf":
        values = series.values if isinstance(dtype, np.dtype) else series.to_numpy(float, na_value=np.nan)
        return np.ascontiguousarray(values, np.float64)
    if kind in "Mmc":
        raise DataError(
            f"Column {quoted(name)} holds {'complex numbers' if kind == 'c' else 'dates or times'}. Convert it to "
            f"a number, such as days since the start, or write factor({spell_name(name)}) for one level each."
        )
    if series.dtype == object and pd.api.types.infer_dtype(series) in (
        "floating",
        "integer",
        "mixed-integer-float",
        "decimal",
    ):
        return np.asarray(series.astype("Float64").to_numpy(float, na_value=np.nan))
    factor = factor_of(series, name)
    if factor.is_logical or (factor.declared and not numeric):
        return numbers_of(factor, name) if numeric else factor
    return numbers_of(factor, name) if numeric or _holds_measurements(factor) else factor


def _holds_measurements(factor: Factor) -> bool:
    """Whether a column of texts is meant as numbers, so that its other texts are slips and not labels."""
    levels = factor.levels
    if not any(map(is_number, levels[:: len(levels) // 100 + 1])):
        return not levels
    numeric = are_numbers(pa.array(levels, pa.string()))
    numbers = [level for level, number in zip(levels, numeric, strict=True) if number]
    texts = [level for level, number in zip(levels, numeric, strict=True) if not number]
    if len(numbers) < len(texts) and not all(map(STAND_IN.fullmatch, texts)):
        return False
    if len(levels) > _FEW_LABELS or any("%" in number for number in numbers):
        return True
    whole = all(number.lstrip("-").isdecimal() for number in numbers)
    # Classes such as 0, 1, 2 and "3+". A text such as "<5" alone is more likely a limit of detection.
    if texts and whole and all(map(_RANGE_LABEL.fullmatch, texts)) and not all(text[0] == "<" for text in texts):
        return False
    if any(map(STAND_IN.fullmatch, texts)) or (not texts and not whole):
        return True
    counts = factor.counts()
    used_like_labels = counts.sum() >= _OFTEN * len(levels) and counts[~numeric].min(initial=_OFTEN) >= _OFTEN
    return not used_like_labels


def numbers_of(factor: Factor, name: str) -> Floats:
    """The numbers that a factor's labels spell; an error names those that spell none."""
    if factor.is_logical:
        return np.asarray(factor.spread([float(level == "TRUE") for level in factor.levels], np.nan))
    factor = factor.without_unused()
    numbers = read_numbers(pa.array(factor.levels, pa.string()), name)
    stray = np.isnan(numbers.values)
    if stray.any():
        texts = listing(quoted(factor.levels[code]) for code in np.flatnonzero(stray))
        raise DataError(
            f"Column {quoted(name)} should hold numbers, but has {texts} in {ROWS}. Replace such cells with numbers, "
            f"empty them, or list them in {keyword('missing')} when reading. If the values are categories, write "
            f"factor({spell_name(name)}).",
            "text_among_numbers",
            columns=[name],
            levels=[factor.levels[code] for code in np.flatnonzero(stray)],
            rows=np.flatnonzero(factor.spread(stray, False)),
        )
    if numbers.mixes_percentages:
        raise DataError(f"Column {quoted(name)} has a % sign in some cells and not in others. Write them all alike.")
    return np.asarray(factor.spread(numbers.values, np.nan))


def written_as_percent(series: pd.Series, name: str) -> bool:
    if series.dtype.kind in "iufb":
        return name in series.attrs.get(PERCENT_COLUMNS, ())
    return any(level.endswith("%") for level in factor_of(series).levels)


def missing_in(column: Column) -> Mask | None:
    """Which rows are missing; None if none is."""
    if not len(column):
        return None
    if isinstance(column, Factor):
        return column.codes < 0 if np.minimum.reduce(column.codes) < 0 else None
    least = np.minimum.reduce(column)
    return np.isnan(column) if math.isnan(least) else None


def alike_but_for_case(levels: tuple[str, ...]) -> list[list[str]]:
    """Each set of levels that differ only in their capitals."""
    if len(set(map(str.casefold, levels))) == len(levels):
        return []
    spellings = defaultdict(list)
    for level in levels:
        spellings[level.casefold()].append(level)
    return [alike for alike in spellings.values() if len(alike) > 1]


def case_doubt(name: str, factor: Factor) -> Note | None:
    """A doubt about levels that differ only by case."""
    if not (sets := alike_but_for_case(factor.levels)):
        return None
    clashes = listing(" / ".join(map(quoted, spellings)) for spellings in sets)
    text = f"Column {quoted(name)} has levels that differ only by case: {clashes}. They are kept apart; "
    alike = [level for spellings in sets for level in spellings]
    return Note(text + "if they mean the same, spell them alike.", "case_clash", True, columns=[name], levels=alike)


def missing_code_doubt(name: str, values: Floats, low: float, high: float, positions: Ints | None) -> Note | None:
    """A doubt about an extreme such as -999 that lies far from all other values."""
    code = suspect_code(values, low, high)
    if code is None:
        return None
    rows = np.flatnonzero(values == code)
    return code_doubt(name, code, len(rows), int(rows[0] if positions is None else positions[rows[0]]))


def suspect_code(values: Floats, low: float, high: float) -> float | None:
    for code in (low, high):
        if code in _MISSING_CODES and len(others := values[~np.isin(values, list(_MISSING_CODES))]) > 1:
            gap = others.min() - code if code == low else code - others.max()
            if gap > 2 * np.ptp(others) > 0 or (code < 0 <= others.min() and gap > 0):
                return code
    return None


def code_doubt(name: str, code: float, count: int, first: int) -> Note:
    text = (
        f"Column {quoted(name)} holds {label(code)} in {counted(count, 'row')} (first in {ROWS}), far from its other "
        f"values. If that is a code for a missing value, empty those cells or read with {keyword('missing', [code])}."
    )
    return Note(text, "missing_code", doubt=True, columns=[name], rows=[first])
