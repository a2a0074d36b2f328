"""What a whole column of texts spells: numbers, truth values, or else labels."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import Note
from logitlab.reading.cells import MISSING_WORDS, POINT, TRUTH, Marks, are_numbers, is_number, read_numbers
from logitlab.reading.codes import looks_like_codes, merging_doubt

# A column of labels shows that it is one in this many cells, which spares a look at all of them.
_PEEK = 50
# Past this a float no longer holds every whole number.
EXACT_WHOLE = 2**53


class Spelled(NamedTuple):
    """The values of a column, whether they were written with per cent signs, and any doubt about them."""

    values: Any
    percent: bool
    notes: list[Note]


def read_texts(column: Any, name: str, marks: Marks, keep_codes: bool = False) -> Spelled | None:
    """The numbers or truth values that all these tidy texts spell, if they do. NA and NaN are gaps among them."""
    first = {cell for cell in column[:_PEEK].to_pylist() if cell is not None and cell not in MISSING_WORDS}
    if not (first <= TRUTH.keys() or all(map(is_number, first))):
        return None
    texts = without(column.unique(), pa.array(MISSING_WORDS)).drop_null()
    if 0 < len(texts) <= len(TRUTH) and set(texts.to_pylist()) <= TRUTH.keys():
        truths = pa.array([TRUTH[text] for text in texts.to_pylist()])
        return Spelled(truths.take(pc.index_in(column, texts)), False, [])
    if not are_numbers(texts).all() or looks_like_codes(texts, keep_codes):
        return None
    numbers = read_numbers(texts, name, marks)
    if numbers.mixes_percentages:
        return None
    values = pa.array(numbers.values).take(pc.index_in(column, texts))
    return Spelled(values, bool(numbers.percent.any()), merging_doubt(name, texts, numbers.values))


def spelled_values(texts: pa.Array) -> pa.Array:
    """Texts that a program wrote, as the values that they spell, or else as they are."""
    spelled = read_texts(texts, "", POINT)
    return texts if spelled is None else whole_if_possible(spelled.values)


def without(values: Any, unwanted: pa.Array) -> Any:
    """An Arrow column with gaps in place of some values."""
    return pc.if_else(pc.is_in(values.cast(unwanted.type, safe=False), unwanted), None, values)


def whole_if_possible(column: Any) -> Any:
    """One type from every format: integers if the numbers are whole and have no gap, or are too long for floats."""
    if pa.types.is_integer(column.type):
        return column.cast(pa.float64()) if column.null_count and _is_exact_as_floats(column) else column
    if not pa.types.is_floating(column.type) or column.null_count or not column[0].as_py().is_integer():
        return column
    is_whole = pc.all(pc.equal(pc.trunc(column), column)).as_py()
    return column.cast(pa.int64()) if is_whole and _is_exact_as_floats(column) else column


def _is_exact_as_floats(column: Any) -> bool:
    return all(abs(end or 0) < EXACT_WHOLE for end in pc.min_max(column).as_py().values())
