"""Reading CSV and other delimited text: the layout from a sample, the rest by pyarrow."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logitlab.errors import DataError
from logitlab.messages import keyword
from logitlab.reading.cells import MISSING_WORDS, Marks, decimal_mark, is_number, tidy
from logitlab.reading.codes import may_be_codes
from logitlab.reading.decoding import read_as_utf8
from logitlab.reading.layout import SAMPLE_ROWS, Sheet, column_names, find_header, title_notes
from logitlab.reading.records import Record, cells_of_any_length, first_records, parse_rows, with_doubled_quotes
from logitlab.reading.types import is_text

_ROWS_FOR_DELIMITER = 60
# In order of preference, where two split the file equally well.
_DELIMITERS = "\t;,|"
# Stands for a delimiter or a decimal mark that the file does not have.
_UNUSED = "\x1f"
# A delimiter's merit is at most 1 for the rows that it splits, 1 for clean cells, and this for rows of one length.
_MERIT_OF_EVEN_ROWS = 0.5
_FULL_MERIT = 2 + _MERIT_OF_EVEN_ROWS
_LEAST_MERIT_OF_SPACES = 1.5
_ANY_DELIMITER = re.compile(f"[{_DELIMITERS}]")
_OPENS_QUOTE = re.compile(f'[{_DELIMITERS}]"')
_QUOTED_ROW_NUMBER = re.compile('"[0-9]+"')
_ENDS_IN_OFFSET = "[-+][0-9:]+$"
# UTF-16 and other files that are not plain text have a zero byte this near their start. A header has none.
_ZERO_IN_FIRST_LINE = re.compile(rb"[^\r\n\0]{0,1000}\0")


def read_delimited(path: Path, decimal: str | None, encoding: str | None, as_typed: bool) -> Sheet:
    """Read delimited text. A column that may hold codes, such as 007, is left as text."""
    data, notes = read_as_utf8(path, encoding)
    if _ZERO_IN_FIRST_LINE.match(data):
        raise DataError(
            f"Cannot read {path}: it is not a text file, or its encoding is not recognized. Name the encoding, as in "
            f'{keyword("encoding", "utf-16-le")}, or save it as "CSV UTF-8" or as a workbook whose name ends in .xlsx.',
            "encoding",
        )
    with cells_of_any_length():
        sheet = _read_sheet(with_doubled_quotes(data), decimal, as_typed)
    return replace(sheet, notes=notes + sheet.notes)


def _read_sheet(data: bytes, decimal: str | None, as_typed: bool) -> Sheet:
    delimiter = _find_delimiter(data)
    records = first_records(data, delimiter, SAMPLE_ROWS)
    rows = [list(map(tidy, record.cells)) for record in records]
    header = find_header(rows)
    body = rows[header + 1 :]
    header_names = ["", *rows[header]] if _has_row_names(records[header], records[header + 1 :]) else rows[header]
    names, notes = column_names(header_names), title_notes(rows[:header])
    marks = Marks(decimal) if decimal else _shown_marks(body, delimiter)
    above = [line for record in records[: header + 1] for line in record.lines]
    start = len("".join(above).encode())
    if _looks_regular(records[header + 1 :], delimiter, len(names)):
        rest = pa.py_buffer(data).slice(start)
        as_text = [at for at, cells in enumerate(zip_longest(*body, fillvalue="")) if may_be_codes(cells)]
        columns = _parse_regular(rest, delimiter, len(names), marks, as_text)
        if columns is not None and not (b'"' in data and _has_line_breaks(columns)):
            columns = _with_own_zones(columns, rest, delimiter, marks)
            typed = _parse_regular(rest, delimiter, len(names), marks, range(len(names))) if as_typed else None
            return Sheet(names, columns, notes, marks, typed=typed)
    columns, doubts = parse_rows(data[start:], delimiter, len(names), len(above))
    return Sheet(names, columns, (*notes, *doubts), marks, typed=columns if as_typed else None)


def _shown_marks(body: Sequence[list[str]], delimiter: str) -> Marks:
    decimal = decimal_mark(chain.from_iterable(body))
    if decimal == delimiter:  # "1,5" may be a list in a note, and must not make 1.126 in another column a thousand.
        return Marks(doubt_points=True)
    return Marks(decimal, doubt_points=delimiter == ";")


def _has_row_names(header: Record, body: Sequence[Record]) -> bool:
    """R's write.table quotes the names, and gives none to the first column, which names the rows."""
    filled, line, width = [record for record in body if record.cells], header.lines[-1], len(header.cells)
    rows = [record.cells for record in filled]
    one_more = all(len(row) == width + 1 for row in rows) and any(tidy(row[-1]) for row in rows)
    if not one_more or line.count('"') != 2 * width or len({row[0] for row in rows}) < len(rows):
        return False
    # Between commas, the extra cell may come from a decimal comma.
    return "," not in line or all(_QUOTED_ROW_NUMBER.match(record.lines[0]) for record in filled)


def _find_delimiter(data: bytes) -> str:
    """The delimiter that splits the most rows, and leaves the fewest other delimiters inside cells."""
    texts = [text for record in _filled_records(data, _UNUSED) if (text := tidy("".join(record.lines)))]
    if not texts or (not set(texts[0]) & set(_DELIMITERS + " ") and all(map(is_number, texts[1:]))):
        return _UNUSED
    rows, merits = {}, {}
    for delimiter in _DELIMITERS:
        rows[delimiter] = [record.cells for record in _filled_records(data, delimiter)]
        merits[delimiter] = _merit(rows[delimiter]) + _MERIT_OF_EVEN_ROWS * _are_even(rows[delimiter])
        if merits[delimiter] == _FULL_MERIT:
            return delimiter
    best = max(merits, key=merits.__getitem__)
    last_words = texts[-1].split()
    if len(last_words) > 1 and any(map(is_number, last_words)) and not _are_even(rows[best]):
        spaced = [record.cells for record in _filled_records(data, " ")]
        if _merit(spaced) > max(merits[best], _LEAST_MERIT_OF_SPACES):
            return " "
        if len(rows[best][0]) == 1 and _is_table(spaced):  # Labels such as (0,40] hold another delimiter.
            return " "
    return best if merits[best] else _UNUSED


def _is_table(rows: list[list[str]]) -> bool:
    """Whether the first row names even rows below it, in which a column holds only numbers."""
    header, *body = rows
    if not _are_even(body) or len(body[0]) - len(header) not in (0, 1):
        return False
    return any(all(map(is_number, column)) for column in zip(*body, strict=True))


def _filled_records(data: bytes, delimiter: str) -> list[Record]:
    records = first_records(data, delimiter, _ROWS_FOR_DELIMITER)
    return [record for record in records if any(map(tidy, record.lines))]


def _merit(rows: list[list[str]]) -> float:
    split = [row for row in rows if len(row) > 1]
    if 2 * len(split) < len(rows):
        return len(split) / len(rows)
    return len(split) / len(rows) + sum(map(_clean_cells, split)) / sum(map(len, split))


def _clean_cells(row: list[str]) -> int:
    """Those without another delimiter. None counts if the row was split inside a cell that another one quotes."""
    doubtful = list(filter(_ANY_DELIMITER.search, row))
    if any(cell.count('"') % 2 and _OPENS_QUOTE.search(cell) for cell in doubtful):
        return 0
    return len(row) - sum(not is_number(cell) and bool(_ANY_DELIMITER.search(cell)) for cell in map(tidy, doubtful))


def _are_even(rows: list[list[str]]) -> bool:
    widths = set(map(len, rows))
    return len(widths) == 1 and widths != {1}


def _looks_regular(body: list[Record], delimiter: str, width: int) -> bool:
    """Whether pyarrow may be tried, which takes no padding between a delimiter and a quote."""
    widths = {len(record.cells) for record in body if record.cells}
    is_padded = f'{delimiter} "' in "".join(line for record in body for line in record.lines)
    return delimiter != " " and not is_padded and widths <= {width}


def _parse_regular(
    body: pa.Buffer, delimiter: str, width: int, marks: Marks, as_text: Iterable[int]
) -> list[pa.ChunkedArray] | None:
    """Parse rows that all have the header's length; None if they do not."""
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(width)]),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                null_values=["", *MISSING_WORDS],
                true_values=[],
                false_values=[],
                column_types={str(at): pa.string() for at in as_text},
                decimal_point=marks.decimal or (_UNUSED if marks.doubt_points else "."),
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _with_own_zones(
    columns: list[pa.ChunkedArray], body: pa.Buffer, delimiter: str, marks: Marks
) -> list[pa.ChunkedArray]:
    """pyarrow turns a time such as 01:30+13:00 into UTC, which is another day. Such a column is left as text."""
    zoned = [at for at, column in enumerate(columns) if getattr(column.type, "tz", None)]
    if not zoned or (texts := _parse_regular(body, delimiter, len(columns), marks, zoned)) is None:
        return columns
    offset = {at for at in zoned if pc.any(pc.match_substring_regex(texts[at], _ENDS_IN_OFFSET)).as_py()}
    return [texts[at] if at in offset else column for at, column in enumerate(columns)]


def _has_line_breaks(columns: list[pa.ChunkedArray]) -> bool:
    """pyarrow shares out the text at any line break, and does not notice a stray quote that swallows rows."""
    texts = filter(is_text, columns)
    return any(pc.any(pc.match_substring(column, mark)).as_py() for column in texts for mark in "\n\r")
