"""What a cell's text means: a number, a label or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import DataError
from logitlab.numerics.arrays import Floats, Mask
from logitlab.wording import quoted

MISSING_WORDS = ("NA", "NaN")
# What people type in a column of numbers where they have none.
STAND_IN = re.compile(
    r"\W*|n\W?[ad]\W?|nan|null|missing|unknown|lost|b\W?d\W?l\W?|lo[dq]|tr(ace)?|tntc|-?inf|#.*|[<>\u2264\u2265].*",
    re.IGNORECASE,
)
_PADDING = " \t\r\n\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff"
_GROUPING = " '\u2019\u00a0\u2009\u202f"


def _number_pattern(mark: str, grouping: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}{_GROUPING}][0-9]{{3}})+)"
    return f"^[-+\u2212]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+\u2212]?[0-9]+)?[{_GROUPING}]?%?$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_WITH_POINT, _WITH_COMMA = re.compile(_PATTERNS["."]), re.compile(_PATTERNS[","])


class Numbers(NamedTuple):
    """Texts read as numbers: NaN for one that is not. A text with a `percent` sign is divided by 100."""

    values: Floats
    percent: Mask

    @property
    def mixes_percentages(self) -> bool:
        """Whether 25% stands beside a bare 30, which may mean 30% or 30."""
        return bool(self.percent.any() and np.nan_to_num(self.values[~self.percent]).any())


def tidy(text: str) -> str:
    """Without padding, and with accents in one encoding, so that labels that look the same are the same."""
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def tidy_all(texts: pa.Array) -> pa.Array:
    """`tidy` for a whole array."""
    trimmed = pc.utf8_trim(texts, _PADDING)
    if pc.all(pc.string_is_ascii(trimmed), min_count=0).as_py():
        return trimmed
    return pa.array([None if text is None else tidy(text) for text in trimmed.to_pylist()], texts.type)


def label(value: object) -> str:
    """A value spelled as R spells a factor's level."""
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return str(int(value)) if abs(float(value)) < 1e16 and value % 1 == 0 else f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00")


def is_number(text: str) -> bool:
    return bool(_WITH_POINT.match(text) or _WITH_COMMA.match(text))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if they prove just one."""
    readings = {(bool(_WITH_POINT.match(text)), bool(_WITH_COMMA.match(text))) for text in texts}
    point, comma = (True, False) in readings, (False, True) in readings
    return _proven_mark(point, comma)


def _proven_mark(point: bool, comma: bool) -> str | None:
    if point == comma:
        return None
    return "." if point else ","


def matches(texts: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False), dtype=bool)


def are_numbers(texts: pa.Array) -> Mask:
    return matches(texts, "|".join(_PATTERNS.values()))


def read_numbers(texts: pa.Array, column: str, decimal: str | None = None, doubt_points: bool = False) -> Numbers:
    """Read tidy texts as numbers.

    `1,234` takes the decimal mark that the column's other cells prove, or else `decimal`, and is otherwise an
    error. So does `1.234`, which is otherwise a decimal unless `doubt_points`.
    """
    point, comma = matches(texts, _PATTERNS["."]), matches(texts, _PATTERNS[","])
    proves_point, proves_comma = (point & ~comma).any(), (comma & ~point).any()
    if proves_point or proves_comma:
        decimal = _proven_mark(bool(proves_point), bool(proves_comma))
    if decimal is None:
        doubtful = point & comma & matches(texts, "[.,]" if doubt_points else ",")
        if doubtful.any():
            raise _ambiguity(column, texts[int(doubtful.argmax())].as_py())
    as_comma = comma & (~point | (decimal == ","))
    percent = (point | comma) & matches(texts, "%$")
    values = np.full(len(texts), np.nan)
    for mark, other, chosen in ((".", ",", point & ~as_comma), (",", ".", as_comma)):
        plain = pc.replace_substring_regex(texts.filter(chosen), f"[{other}{_GROUPING}%+]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "\u2212", "-")
        values[chosen] = as_floats(plain)
    return Numbers(np.where(percent, values / 100, values), percent)


def as_floats(texts: pa.Array) -> Floats:
    """Texts that are numbers in Python's own spelling."""
    try:
        return np.asarray(texts.cast(pa.float64()))
    except pa.ArrowInvalid:  # Older pyarrow refuses 1e999, where Python gives infinity.
        return np.array(list(map(float, texts.to_pylist())))


def _ambiguity(column: str, text: str) -> DataError:
    mark, name = (",", "comma") if "," in text else (".", "point")
    return DataError(
        f"Column {quoted(column)} holds {quoted(text)}, which is ambiguous: the {name} may be a decimal mark "
        f"({text.replace(mark, '.')}) or a thousands separator ({text.replace(mark, '')}), and no other number "
        'settles it. Give the decimal mark with read_table(path, decimal=".") or decimal=",", '
        "or --decimal on the command line."
    )
