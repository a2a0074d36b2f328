"""Labels that look like numbers, and that reading them as numbers would merge: plot 1.1 and plot 1.10."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from logitlab.errors import Note
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import MISSING_WORDS, as_floats, matches
from logitlab.wording import quoted

# More digits than a float holds.
_LONG = "[0-9]{16,}"
_PADDED = "0[0-9]+"
_DOTTED = r"[0-9]+\.[1-9][0-9]?"
_LETTERED = "[0-9]+[eE][0-9]+"
_ANY_CODE = re.compile(f"{_LONG}|{_PADDED}|{_LETTERED}|0[xX][0-9a-fA-F]+")
_DOTTED_CODE = re.compile(_DOTTED)
# A whole number this long is an identifier, unless it is as round as a measurement of that size would be.
SHORTEST_IDENTIFIER = 10**15
_MEASURED_DIGITS = 6


def is_identifier(number: float) -> bool:
    if not SHORTEST_IDENTIFIER <= abs(number) < math.inf:
        return False
    if isinstance(number, float):
        return float(f"{number:.{_MEASURED_DIGITS}g}") != number
    return len(str(abs(number)).rstrip("0")) > _MEASURED_DIGITS


def may_be_codes(cells: Sequence[str]) -> bool:
    """Whether a column that starts with these cells must be seen as it was typed."""
    filled = [cell for cell in cells if cell and cell not in MISSING_WORDS]
    if any(map(_ANY_CODE.fullmatch, filled)):
        return True
    # Among this many measurements, one would have a zero just after its point.
    return bool(filled) and all(map(_DOTTED_CODE.fullmatch, filled))


def looks_like_codes(texts: pa.Array, eager: bool) -> bool:
    """Whether to keep these distinct texts. If `eager`, also where no two would merge."""
    if matches(texts, f"^({_LONG}|{_PADDED})$" if eager else f"^{_LONG}$").any():
        return True
    if matches(texts, f"^{_LETTERED}$").all():
        return len(np.unique(as_floats(texts))) < len(texts)
    if not matches(texts, f"^{_DOTTED}$").all():
        return False
    typed = set(texts.to_pylist())
    # 1.10 is a code, not a measurement, where 1.1 and 1.9 are there too; or, if eager, any with one decimal.
    eager = eager and any(text[-2] == "." for text in typed)
    tens = (text.split(".") for text in typed if text.endswith("0"))
    return any(eager or {f"{whole}.{part[0]}", f"{whole}.{int(part) - 1}"} <= typed for whole, part in tens)


def merging_doubt(name: str, texts: pa.Array, values: Floats) -> list[Note]:
    """A doubt about 01 beside 1, which may be one plot or two."""
    if not matches(texts, f"^{_PADDED}$").any():
        return []
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() < 2:
        return []
    first, second = texts.filter(values == distinct[counts.argmax()])[:2].to_pylist()
    text = (
        f"Column {quoted(name)} holds both {quoted(first)} and {quoted(second)}, which were read as the same number. "
        "If they are different labels, put a letter before each; if not, spell them alike."
    )
    return [Note(text, "similar_codes", doubt=True, columns=[name])]
