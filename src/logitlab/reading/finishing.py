"""From a sheet to a frame: tidy texts, missing cells, no filler or footer, and numbers where cells are."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import DataError, Note
from logitlab.numerics.arrays import Ints
from logitlab.numerics.runtime.threads import over_columns
from logitlab.reading.cells import (
    MISSING_WORDS,
    NO_MARK,
    POINT,
    AmbiguousNumber,
    Marks,
    is_number,
    read_numbers,
    tidy_all,
)
from logitlab.reading.layout import Sheet, empty_rows, repeated_headers
from logitlab.reading.texts import read_texts, whole_if_possible, without
from logitlab.reading.totals import footer, subtotals, units
from logitlab.reading.types import is_numeric, is_text, to_frame
from logitlab.wording import counted, quoted

# Keys in `DataFrame.attrs`. Each lists columns: those written with per cent signs; and, of those left as text, the
# ones in which 1.234 is over a thousand, and the ones in which the file does not show what it is.
PERCENT_COLUMNS = "logitlab.percent_columns"
_COMMA_COLUMNS = "logitlab.decimal_comma_columns"
_DOUBTFUL_COLUMNS = "logitlab.doubtful_mark_columns"
# Reads as a number with either decimal mark.
_EITHER_WAY = r"^[-+\x{2212}]?[1-9][0-9]{0,2}[.,][0-9]{3}\b"
# Each gives the rows to leave out, in this order.
_NOT_DATA = (empty_rows, repeated_headers, units, footer, subtotals)


def marks_of(series: pd.Series, name: str) -> Marks:
    """What the file of a column of texts showed of its decimal mark."""
    if name in series.attrs.get(_COMMA_COLUMNS, ()):
        return Marks(",")
    return Marks(None, doubt_points=True, mixed=True) if name in series.attrs.get(_DOUBTFUL_COLUMNS, ()) else NO_MARK


class Finished(NamedTuple):
    """`typed` has the same rows and columns as `frame`, with each cell as the file has it, if the sheet had that.

    A column of numbers that are `ambiguous` is left as text, so that it matters only to a model that uses it.
    """

    frame: pd.DataFrame
    notes: tuple[Note, ...]
    typed: pd.DataFrame | None
    ambiguous: list[AmbiguousNumber]


def finish(sheet: Sheet, missing: tuple[str, ...], keep_codes: bool) -> Finished:
    """The `missing` codes become gaps. So do NA and NaN among labels, unless the empty text is one of the codes."""
    table = pa.table(over_columns(lambda own: _tidied(own, missing), sheet.columns, len(sheet.columns[0])), sheet.names)
    table, rows, row_notes = _only_data(table, sheet.marks.decimal)
    if not table.num_rows:
        raise DataError("The file has a header but no rows below it. Check that it is the right file or sheet.")
    names = {
        at: name or f"column_{at + 1}"
        for at, name in enumerate(sheet.names)
        if name or table.column(at).null_count < table.num_rows
    }
    typing = _Typing(missing, keep_codes)
    columns = [typing.of(name, table.column(at), sheet.own_marks.get(at, sheet.marks)) for at, name in names.items()]
    frame = to_frame(pa.table(columns, list(names.values())), copy=True)
    frame.attrs.update(typing.attrs)
    repeats = [
        Note(repeated_name(name, count), "repeated_name", doubt=True, columns=[name])
        for name, count in Counter(names.values()).items()
        if count > 1
    ]
    typed = None
    if sheet.typed is not None:
        cells = pa.table([sheet.typed[at] for at in names], list(names.values()))
        typed = to_frame(cells if rows is None else cells.take(rows))
    return Finished(frame, (*sheet.notes, *row_notes, *repeats, *typing.notes), typed, typing.ambiguous)


def repeated_name(name: str, count: int) -> str:
    return f"{count} columns are named {quoted(name)}, so that name is ambiguous. Give each its own name."


def _tidied(column: pa.ChunkedArray, missing: tuple[str, ...]) -> pa.ChunkedArray:
    if not is_text(column):
        return column
    distinct = column.unique()
    tidied = without(tidy_all(distinct), pa.array(["", *missing]))
    return column if tidied.equals(distinct) else tidied.take(pc.index_in(column, distinct))


def _only_data(table: pa.Table, decimal: str | None) -> tuple[pa.Table, Ints | None, list[Note]]:
    """The rows of data, their places in the sheet unless they are all its rows, and notes on the others."""
    places, notes = None, []
    for rule in _NOT_DATA:
        unwanted, found = rule(table, decimal)
        if len(unwanted):
            kept = np.delete(np.arange(table.num_rows), unwanted)
            table, places = table.take(kept), kept if places is None else places[kept]
            notes += found
    return table, places, notes


class _Typing:
    """Gives each column its type, and gathers what was noticed on the way."""

    def __init__(self, missing: tuple[str, ...], keep_codes: bool) -> None:
        self.keeps_words, self.keep_codes = "" in missing, keep_codes
        self.numeric_codes = [code for code in missing if is_number(code)]
        self.attrs: dict[str, list[str]] = defaultdict(list)
        self.notes: list[Note] = []
        self.ambiguous: list[AmbiguousNumber] = []

    def of(self, name: str, column: pa.ChunkedArray, marks: Marks) -> pa.ChunkedArray:
        if is_text(column):
            column = self._from_text(name, column, marks)
        if pa.types.is_null(column.type):
            return column.cast(pa.float64())
        if self.numeric_codes and is_numeric(column):
            column = without(column, pa.array(read_numbers(pa.array(self.numeric_codes), name, POINT).values))
        return whole_if_possible(column)

    def _from_text(self, name: str, column: pa.ChunkedArray, marks: Marks) -> pa.ChunkedArray:
        try:
            spelled = read_texts(column, name, marks, self.keep_codes)
        except AmbiguousNumber as error:
            self.ambiguous.append(error)
            spelled = None
        if spelled is None:
            self._remember_marks(name, column, marks)
            return column if self.keeps_words else self._without_words(name, column)
        if spelled.percent:
            self.attrs[PERCENT_COLUMNS].append(name)
        self.notes += spelled.notes
        return spelled.values

    def _remember_marks(self, name: str, column: pa.ChunkedArray, marks: Marks) -> None:
        """A model may yet read these texts as numbers, and would take 1.234 for a decimal."""
        differs = marks.decimal == "," or (marks.decimal is None and marks.doubt_points)
        if differs and pc.any(pc.match_substring_regex(column, _EITHER_WAY)).as_py():
            self.attrs[_COMMA_COLUMNS if marks.decimal else _DOUBTFUL_COLUMNS].append(name)

    def _without_words(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        count = pc.sum(pc.is_in(column, pa.array(MISSING_WORDS))).as_py()
        if not count:
            return column
        text = (
            f"Column {quoted(name)} reads NA or NaN in {counted(count, 'row')}, which were taken as missing, so a "
            'model drops them. If that is a real label, keep it with missing=[""], or --missing "" on the command line.'
        )
        self.notes.append(Note(text, "missing_words", doubt=True, columns=[name]))
        return without(column, pa.array(MISSING_WORDS))
