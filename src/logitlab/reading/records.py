"""Splitting delimited text into rows with Python's `csv`: the first rows of any file, and all of an irregular one."""

import csv
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import NamedTuple

import pyarrow as pa

from logitlab.errors import DataError, Note
from logitlab.reading.cells import is_number, tidy
from logitlab.reading.layout import MOST_CELLS
from logitlab.wording import quoted

# A sample ends at this many characters, once it has the fewest rows.
_SAMPLE_CHARACTERS = 1 << 20
_FEWEST_SAMPLED = 8
# The most that the `csv` module accepts on every system.
_LONGEST_CELL = 2**31 - 1
# A file in which every quotation mark opens a cell, closes one, or is doubled inside one.
_QUOTED_CELL = rb'(?<![^\s,;|])"(?:[^"]++|"")*+"(?![^\s,;|])'
_WELL_QUOTED = re.compile(rb'(?:[^"]++|%b)*+' % _QUOTED_CELL)
_limit_in_use = threading.RLock()


class Record(NamedTuple):
    """A row's cells, and the lines that it takes in the file."""

    cells: list[str]
    lines: list[str]


@contextmanager
def cells_of_any_length() -> Iterator[None]:
    """The `csv` module's limit holds for the whole process, so it is put back."""
    with _limit_in_use:
        before = csv.field_size_limit(_LONGEST_CELL)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def with_doubled_quotes(data: bytes) -> bytes:
    """R's write.table puts a backslash before a quotation mark in a cell, where CSV doubles it.

    In valid CSV the same two characters end a cell that names a folder, so such a file is left as it is.
    """
    if b'\\"' not in data or _WELL_QUOTED.fullmatch(data):
        return data
    doubled = data.replace(b'\\"', b'""')
    return doubled if _WELL_QUOTED.fullmatch(doubled) else data


def _records(data: bytes, delimiter: str, strict: bool) -> Iterator[Record]:
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
            taken.append(line)
            yield line

    for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield Record(cells, taken.copy())
        taken.clear()


def first_records(data: bytes, delimiter: str, most: int) -> list[Record]:
    records, characters = [], 0
    for record in _records(data, delimiter, strict=False):
        records.append(record)
        characters += sum(map(len, record.lines))
        if len(records) == most or (characters > _SAMPLE_CHARACTERS and len(records) >= _FEWEST_SAMPLED):
            break
    return records


def parse_rows(body: bytes, delimiter: str, width: int, lines_above: int) -> tuple[list[pa.ChunkedArray], list[Note]]:
    """Parse row by row, filling short rows, and naming the line of a row that cannot be placed."""
    rows, line, notes = [[""] * width], lines_above + 1, list[Note]()
    try:
        for record in _records(body, delimiter, strict=True):
            _require_room(record.cells, delimiter, width, line, len(rows))
            if len(record.lines) > 1 and _has_swallowed_rows(record, delimiter, width):
                if all(_has_ditto_mark(own, delimiter) for own in (record.lines[0], record.lines[-1])):
                    raise _stray_quote(line)
                notes = notes or [_swallowing_doubt(line, len(record.lines))]
            if record.cells:
                rows.append(record.cells[:width])
            line += len(record.lines)
    except csv.Error as error:
        raise _stray_quote(line) from error
    return [pa.chunked_array([cells[1:]], pa.string()) for cells in zip_longest(*rows, fillvalue="")], notes


def _require_room(cells: list[str], delimiter: str, width: int, line: int, rows_before: int) -> None:
    if len(cells) > width and any(map(tidy, cells[width:])):
        from_r = ""
        if rows_before == 1 and len(cells) == width + 1:
            from_r = " If R's write.table wrote the file, write it again with row.names = FALSE."
        raise DataError(
            f"Line {line} of the file has {len(cells)} cells, but the header has {width}. Look for a column "
            f"without a name, or a {quoted(delimiter)} inside a cell or a number; such a cell needs quotes.{from_r}"
        )
    if len(cells) < width and rows_before * width > MOST_CELLS:
        raise DataError(
            f"The file's rows differ in length, and filled out they pass the limit of {MOST_CELLS:,} cells. "
            "Give every row as many cells as the header."
        )


def _has_swallowed_rows(record: Record, delimiter: str, width: int) -> bool:
    """Whether each line of this row would be a whole row without the quotes, with its numbers in the same columns."""
    rows = [line.split(delimiter) for line in record.lines if tidy(line)]
    if width < 2 or any(len(row) != width for row in rows):
        return False
    numeric = [all(is_number(tidy(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return any(numeric) or all(_has_ditto_mark(line, delimiter) for line in (record.lines[0], record.lines[-1]))


def _has_ditto_mark(line: str, delimiter: str) -> bool:
    return '"' in map(tidy, line.split(delimiter))


def _stray_quote(line: int) -> DataError:
    return DataError(
        f'Line {line} of the file has a stray quotation mark ("), which would swallow the text after it. '
        "Remove it, or save the file again from the spreadsheet."
    )


def _swallowing_doubt(line: int, count: int) -> Note:
    text = (
        f"Lines {line} to {line + count - 1} of the file were read as one row, since a quoted cell spans them, but "
        'each looks like a row of its own. If they are, remove the stray quotation marks (").'
    )
    return Note(text, "rows_in_a_cell", doubt=True)
