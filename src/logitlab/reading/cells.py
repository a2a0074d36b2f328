"""What a cell's text means: a number, a label or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import DataError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Mask
from logitlab.wording import quoted

MISSING_WORDS = ("NA", "NaN")
TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
# What people type in a column of numbers where they have none.
STAND_IN = re.compile(
    r"\W*|n\W?[ad]\W?|nan|null|missing|unknown|lost|b\W?d\W?l\W?|lo[dq]|tr(ace)?|tntc|-?inf|#.*|[<>\u2264\u2265].*",
    re.IGNORECASE,
)
_PADDING = "\0 \t\r\n\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff"
_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")
# As a Japanese or Chinese keyboard types a number.
_FULL_WIDTH_NUMBER = re.compile("[-+.,%0-9\uff0b-\uff0e\uff05\uff10-\uff19]+")
_GROUPING = " '\u2019\u00a0\u2009\u202f"


def _number_pattern(mark: str, grouping: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{grouping}{_GROUPING}][0-9]{{3}})+)"
    return f"^[-+\u2212]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+\u2212]?[0-9]+)?[{_GROUPING}]?%?$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_WITH_POINT, _WITH_COMMA = re.compile(_PATTERNS["."]), re.compile(_PATTERNS[","])


class Marks(NamedTuple):
    """What is known of the decimal mark, for a number such as 1,234 that can be read with either.

    A column's other cells settle it, unless they are `mixed`: some typed as text, and some spelled by us. Otherwise
    `decimal` does. Failing both, 1,234 is an error. So is 1.234 if `doubt_points`, and otherwise it is a decimal.
    """

    decimal: str | None = None
    doubt_points: bool = False
    mixed: bool = False


NO_MARK, POINT = Marks(), Marks(".")


class AmbiguousNumber(DataError):
    """A text that is one number with a decimal point, and another with a decimal comma."""

    default_code = "ambiguous_number"


class Numbers(NamedTuple):
    """Texts read as numbers: NaN for one that is not. A text with a `percent` sign is divided by 100."""

    values: Floats
    percent: Mask

    @property
    def mixes_percentages(self) -> bool:
        """Whether 25% stands beside a bare 30, which may mean 30% or 30."""
        return bool(self.percent.any() and np.nan_to_num(self.values[~self.percent]).any())


def tidy(text: str) -> str:
    """Without padding, and with one kind of accent, space and digit, so that labels that look the same are the same."""
    text = text.strip(_PADDING)
    if text.isascii():
        return text
    form: Literal["NFC", "NFKC"] = "NFKC" if _FULL_WIDTH_NUMBER.fullmatch(text) else "NFC"
    return _NO_BREAK_SPACE.sub(" ", unicodedata.normalize(form, text))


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
    marked = {text for text in texts if "." in text or "," in text}
    # Only a text with a mark, or with two of the other as in 1,234,567, can prove that mark.
    for_point = (text for text in marked if "." in text or text.count(",") > 1)
    for_comma = (text for text in marked if "," in text or text.count(".") > 1)
    point = any(_WITH_POINT.match(text) and not _WITH_COMMA.match(text) for text in for_point)
    comma = any(_WITH_COMMA.match(text) and not _WITH_POINT.match(text) for text in for_comma)
    return _proven_mark(point, comma)


def _proven_mark(point: bool, comma: bool) -> str | None:
    if point == comma:
        return None
    return "." if point else ","


def matches(texts: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False), dtype=bool)


def are_numbers(texts: pa.Array) -> Mask:
    return matches(texts, "|".join(_PATTERNS.values()))


def read_numbers(texts: pa.Array, column: str, marks: Marks = NO_MARK) -> Numbers:
    """Read tidy texts as numbers."""
    point, comma = matches(texts, _PATTERNS["."]), matches(texts, _PATTERNS[","])
    proves_point, proves_comma, decimal = (point & ~comma).any(), (comma & ~point).any(), marks.decimal
    if (proves_point or proves_comma) and not marks.mixed:
        decimal = _proven_mark(bool(proves_point), bool(proves_comma))
    if decimal is None:
        doubtful = point & comma & matches(texts, "[.,]" if marks.doubt_points else ",")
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


def _ambiguity(column: str, text: str) -> AmbiguousNumber:
    mark, name = (",", "comma") if "," in text else (".", "point")
    return AmbiguousNumber(
        f"Column {quoted(column)} holds {quoted(text)}, which is ambiguous: the {name} may be a decimal mark "
        f"({text.replace(mark, '.')}) or a thousands separator ({text.replace(mark, '')}), and no other number "
        f"settles it. Give the decimal mark with {keyword('decimal', '.')} or {keyword('decimal', ',')}.",
        columns=[column],
    )
