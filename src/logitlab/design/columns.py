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
from logitlab.numerics.arrays import Codes, Floats, Mask, RowIndex
from logitlab.reading.cells import NO_MARK, STAND_IN, TRUTH, Marks, are_numbers, is_number, label, read_numbers, tidy
from logitlab.reading.codes import SHORTEST_IDENTIFIER, is_identifier
from logitlab.reading.finishing import PERCENT_COLUMNS, marks_of, repeated_name
from logitlab.reading.texts import EXACT_WHOLE
from logitlab.reading.types import settled
from logitlab.wording import listing, quoted, suggestion

TRUTH_LEVELS = ("FALSE", "TRUE")
# Texts among numbers are labels only if there are this few distinct values, each used about this often.
_FEW_LABELS = 12
_OFTEN = 3
_RANGE_LABEL = re.compile(r"[0-9]+ ?(\+|(-|\u2013|to) ?[0-9]+)|[<>\u2264\u2265]=? ?[0-9]+")
_GAP = re.compile(r"[-?.*]+|n\W?a\W?|null|missing|unknown|lost|#[A-Z/]+0?[!?]?", re.IGNORECASE)
_YEAR, _SMALL = "(1[89]|20)[0-9]{2}", "[0-3]?[0-9]"
_SHORT_MONTH = "(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_MONTH = rf"{_SHORT_MONTH}[a-z]*\.?"
_WEEKDAY = "((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE_FORMS = (
    f"{_YEAR}[-/.]{_SMALL}[-/.]{_SMALL}",
    f"{_SMALL}[-/.] ?{_SMALL}[-/.] ?{_YEAR}",
    f"{_SMALL}/{_SMALL}/[0-9]{{2}}",
    r"[0-3][0-9]\.(0[1-9]|1[0-2])\.[0-9]{2}",
    f"{_WEEKDAY}{_SMALL}[-./ ]+{_MONTH}[-,/ ]+({_YEAR}|[0-9]{{2}})",
    f"{_WEEKDAY}{_MONTH} {_SMALL},? {_YEAR}",
    f"{_SMALL}{_SHORT_MONTH}({_YEAR}|[0-9]{{2}})",
    f"{_SMALL}-{_SHORT_MONTH}",
    f"{_YEAR}\u5e74{_SMALL}\u6708{_SMALL}\u65e5",
)
_TIME_OF_DAY = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?|[01]?[0-9](:[0-5][0-9]){1,2} ?[ap]m"
_DATE_OR_TIME = re.compile(rf"({'|'.join(_DATE_FORMS)})(,?[T ][0-2]?[0-9]:[0-5][0-9].*)?|{_TIME_OF_DAY}", re.IGNORECASE)
# What a column of texts holds is judged from about this many of its levels.
_LEVELS_SAMPLED = 100
# Python refuses to read a much longer text as an integer.
_MOST_DIGITS = 1000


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
    level = tidy(level)
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]*)?", level):
        return label(float(level))
    return {"true": "1", "false": "0"}.get(level.lower(), level)


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, whatever spaces pad its header, and with its type settled."""
    if not isinstance(name, str):
        raise OptionError(f"The name of a column is needed here, not {quoted(name)}.")
    try:
        found = frame[name]
    except KeyError:
        if frame.index.names.count(name) == 1:
            return settled(frame.index.get_level_values(name).to_series(frame.index))
        wanted = " ".join(name.split())
        found = frame.loc[:, [" ".join(tidy(str(own)).split()) == wanted for own in frame.columns]]
        found = found.iloc[:, 0] if found.shape[1] == 1 else found
    if isinstance(found, pd.Series):
        return settled(found)
    if found.shape[1]:
        raise DataError(repeated_name(name, found.shape[1]))
    names = list(map(str, frame.columns))
    raise DataError(
        f"The data have no column {quoted(name)}.{suggestion(name, names)} "
        f"The header names {listing(map(spell_name, names), most=15) or 'none'}."
    )


def has_column(frame: pd.DataFrame, name: str) -> bool:
    if name in frame.columns or name in frame.index.names:
        return True
    return name in (" ".join(tidy(str(own)).split()) for own in frame.columns)


def read_labels(frame: pd.DataFrame, name: str) -> Factor:
    """A column as a factor, whatever it holds."""
    series = find_column(frame, name)
    if series.dtype.kind == "f":
        _refuse_rounded_identifiers(series.to_numpy(float, na_value=np.nan), name)
    return factor_of(series, name)


def _refuse_rounded_identifiers(values: Floats, name: str) -> None:
    long = np.unique(values[np.abs(values) >= EXACT_WHOLE]).tolist()
    if (rounded := next(filter(is_identifier, long), None)) is not None:
        raise DataError(
            f"Column {quoted(name)} holds long IDs such as {rounded:.0f}, but as numbers that keep only 15 or 16 "
            "digits, so different IDs may have become the same. Go back to the source, and store them as text.",
            "rounded_identifiers",
            columns=[name],
        )


def factor_of(values: Any, name: str = "") -> Factor:
    """Texts in code-point order, numbers and dates by value, a categorical in its own order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        array = values.array
        return _merged(Factor(array.codes.astype(np.int32), (), declared=True), list(map(label, array.categories)))
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb":
        return _factor_of_numbers(np.asarray(values))
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"Column {quoted(name)} holds lists or other containers. Give one value a cell.") from error
    distinct = distinct.tolist()
    labels = list(map(label, distinct))
    if set(labels) <= TRUTH.keys():  # As a CSV file or Dask hands them over.
        labels = [label(TRUTH[text]) for text in labels]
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
    """The same, for a column that `find_column` gave."""
    kind = (dtype := series.dtype).kind
    if kind in "iuf":
        values = series.values if isinstance(dtype, np.dtype) else series.to_numpy(float, na_value=np.nan)
        values = np.ascontiguousarray(values, np.float64)
        if kind == "f" or numeric or not _holds_identifiers(series, values):
            return values
        return factor_of(series, name)
    if kind == "c":
        raise DataError(f"Column {quoted(name)} holds complex numbers. Give a column of real ones.", columns=[name])
    if kind in "Mm":
        raise _dates_error(name, is_day=kind == "M")
    factor = factor_of(series, name)
    if factor.is_logical or (factor.declared and not numeric):
        return numbers_of(factor, name) if numeric else factor
    sampled = factor.levels[:: len(factor.levels) // _LEVELS_SAMPLED + 1]
    dates = list(filter(_DATE_OR_TIME.fullmatch, sampled))
    if 2 * len(dates) > len(sampled):
        raise _dates_error(name, is_day=":" not in dates[0][:3])
    if numeric or _holds_measurements(factor, sampled):
        return numbers_of(factor, name, marks_of(series, name))
    return factor


def _holds_identifiers(whole_numbers: pd.Series, values: Floats) -> bool:
    """Such as 17-digit IDs, which floats would merge."""
    if not np.fmax.reduce(values, initial=0) >= SHORTEST_IDENTIFIER:
        return False
    return any(map(is_identifier, whole_numbers.dropna().unique().tolist()))


def _dates_error(name: str, is_day: bool) -> DataError:
    spelled = spell_name(name)
    season = f"Write day_of_year({spelled}) for the day within the year, or" if is_day else "Write"
    return DataError(
        f"Column {quoted(name)} holds dates or times. {season} factor({spelled}) for one level each; or convert it to "
        "a number, such as the days since the start.",
        "dates",
        columns=[name],
    )


def _holds_measurements(factor: Factor, sampled: tuple[str, ...]) -> bool:
    """Whether a column of texts is meant as numbers, so that its other texts are slips and not labels."""
    levels = factor.levels
    if not any(map(is_number, sampled)):
        return not levels
    if any(is_identifier(int(level[:_MOST_DIGITS])) for level in sampled if level.isdecimal()):
        return False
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


def numbers_of(factor: Factor, name: str, marks: Marks = NO_MARK) -> Floats:
    """The numbers that a factor's labels spell; an error names those that spell none."""
    if factor.is_logical:
        return np.asarray(factor.spread([float(level == "TRUE") for level in factor.levels], np.nan))
    factor = factor.without_unused()
    numbers = read_numbers(pa.array(factor.levels, pa.string()), name, marks)
    stray = np.isnan(numbers.values)
    if stray.any():
        texts = [factor.levels[code] for code in np.flatnonzero(stray)]
        # Dropping the values below a limit of detection would bias the fit, so that is not spelled out as a remedy.
        are_gaps = len(texts) <= _FEW_LABELS and all(map(_GAP.fullmatch, texts))
        option = keyword("missing", texts if are_gaps else None)
        raise DataError(
            f"Column {quoted(name)} should hold numbers, but has {listing(map(quoted, texts))} in {ROWS}. Replace such "
            f"cells with numbers, empty them, or call them missing with {option}. "
            f"If the values are categories, write factor({spell_name(name)}).",
            "text_among_numbers",
            columns=[name],
            levels=texts,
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
