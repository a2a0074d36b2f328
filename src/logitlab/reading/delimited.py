"""Reading CSV and other delimited text: the layout from a sample, the rest by pyarrow."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logitlab.errors import DataError, Note
from logitlab.reading.cells import MISSING_WORDS, decimal_mark, is_number, tidy
from logitlab.reading.codes import may_be_codes
from logitlab.reading.layout import MOST_CELLS, SAMPLE_ROWS, Sheet, column_names, find_header, is_text, title_notes
from logitlab.wording import quoted

_SAMPLE_BYTES = 1 << 20
_ROWS_FOR_DELIMITER = 60
# In order of preference, where two split the file equally well.
_DELIMITERS = "\t;,|"
# Stands for a delimiter or a decimal mark that the file does not have.
_UNUSED = "\x1f"


def read_delimited(path: Path, decimal: str | None) -> Sheet:
    """Read delimited text. A column that may hold codes, such as 007, is left as text."""
    data, notes = _as_utf8(path)
    sample = io.StringIO(data[:_SAMPLE_BYTES].decode("utf-8-sig", "ignore"), newline="")
    lines = list(islice(sample, SAMPLE_ROWS))
    try:
        delimiter = _find_delimiter(lines[:_ROWS_FOR_DELIMITER])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ends, rows = (
            zip(*((reader.line_num, list(map(tidy, row))) for row in reader), strict=True) if lines else ((), ())
        )
    except csv.Error as error:
        raise _unreadable(path, f"it is not a table of delimited text ({error})") from error
    header = find_header(rows)
    body = rows[header + 1 :]
    names = ["", *rows[header]] if _has_row_names(lines[ends[header] - 1], rows[header], body) else rows[header]
    width = max(len(names), Counter(map(len, filter(None, body))).most_common(1)[0][0] if any(body) else 0)
    doubt_points = delimiter == ";"
    decimal = decimal or decimal_mark(cell for row in body for cell in row if "." in cell or "," in cell)
    sheet = Sheet(column_names(names, width), [], notes + title_notes(rows[:header]), decimal, doubt_points)
    above = "".join(lines[: ends[header]]).encode()
    rest = pa.py_buffer(data).slice(data.index(above) + len(above))
    codes = {at for at, cells in enumerate(zip_longest(*body, fillvalue="")) if at < width and may_be_codes(cells)}
    columns = None
    if width == len(names) and delimiter != " " and not any(f'{delimiter} "' in line for line in lines):
        columns = _parse_regular(rest, delimiter, sheet, codes, quoted_cells=b'"' in data)
    if columns is None:
        width = len(names)
        columns = _parse_irregular(rest, delimiter, width, ends[header])
    return replace(sheet, names=sheet.names[:width], columns=columns)


def _has_row_names(line: str, header: list[str], body: Sequence[list[str]]) -> bool:
    """R's write.table quotes the names, and gives none to the first column, which names the rows."""
    rows = [row for row in body if row]
    one_more = all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)
    return (
        one_more
        and line.count('"') == 2 * len(header)
        and "," not in line
        and len(dict.fromkeys(row[0] for row in rows)) == len(rows)
    )


def _as_utf8(path: Path) -> tuple[bytes, tuple[Note, ...]]:
    data = path.read_bytes()
    encoding = "utf_8"
    if not data.isascii():
        # The library's own ranking can put Windows-1252 above valid UTF-8, which garbles a lone µ or minus sign.
        readings = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9)
        text = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
        if text is None:
            raise _unreadable(path, "it is not text in UTF-8, UTF-16 or Windows-1252")
        encoding = text.encoding
        data = data if encoding == "utf_8" else str(text).encode()
    if b"\0" in data[:_SAMPLE_BYTES]:
        raise _unreadable(path, "it is not a text file, or is UTF-16 without a byte-order mark")
    guess = Note('The file was read as Windows-1252. If its letters look wrong, save it as "CSV UTF-8".', "encoding")
    return data, (guess,) if encoding == "cp1252" else ()


def _unreadable(path: Path, cause: str) -> DataError:
    return DataError(f'Cannot read {path}: {cause}. Save it as "CSV UTF-8", or as a workbook whose name ends in .xlsx.')


def _find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits the most lines, and leaves the fewest other delimiters inside cells."""
    texts = [tidy(line) for line in lines if tidy(line)]
    if not texts or (not set(texts[0]) & set(_DELIMITERS + " ") and all(map(is_number, texts[1:]))):
        return _UNUSED

    def merit(delimiter: str) -> float:
        rows = [row for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if len(row) > 1]
        if 2 * len(rows) < len(texts):
            return len(rows) / len(texts)
        cells = [tidy(cell) for row in rows for cell in row]
        clean = sum(is_number(cell) or not set(cell) & set(_DELIMITERS) for cell in cells)
        return len(rows) / len(texts) + clean / len(cells)

    best = max(_DELIMITERS, key=merit)
    spaced = len(texts[-1].split()) > 1 and any(map(is_number, texts[-1].split()))
    widths = {len(row) for row in csv.reader(lines, delimiter=best, skipinitialspace=True) if row}
    splits_evenly = len(widths) == 1 and widths != {1}
    if spaced and not splits_evenly and merit(" ") > max(merit(best), 1.5):
        return " "
    return best if merit(best) else _UNUSED


def _parse_regular(
    body: pa.Buffer, delimiter: str, sheet: Sheet, codes: set[int], quoted_cells: bool
) -> list[pa.ChunkedArray] | None:
    """Parse rows that all have the header's length and lie on one line each; None if they do not."""
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(len(sheet.names))]),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                null_values=["", *MISSING_WORDS],
                true_values=[],
                false_values=[],
                column_types={str(at): pa.string() for at in codes},
                decimal_point=sheet.decimal or (_UNUSED if sheet.doubt_points else "."),
            ),
        )
    except pa.ArrowInvalid:
        return None
    texts = filter(is_text, table.columns) if quoted_cells else ()
    if any(pc.any(pc.match_substring(column, "\n")).as_py() for column in texts):
        return None
    return list(table.columns)


def _parse_irregular(body: pa.Buffer, delimiter: str, width: int, lines_above: int) -> list[pa.ChunkedArray]:
    """Parse row by row, filling short rows, and naming the line of a row that cannot be placed."""
    lines = io.StringIO(body.to_pybytes().decode(), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [[""] * width], lines_above + 1
    try:
        for row in reader:
            if any(map(tidy, row[width:])):
                raise DataError(
                    f"Line {line} of the file has {len(row)} cells, but the header has {width}. Look for a column "
                    f"without a name, or a {quoted(delimiter)} inside a cell or a number; such a cell needs quotes."
                )
            spanned = lines_above + reader.line_num + 1 - line
            if (
                spanned > 1
                and width > 1
                and max(cell.count(delimiter) for cell in row) >= (spanned - 1) * (width - 1) > 1
            ):
                raise csv.Error
            if len(rows) * width > MOST_CELLS:
                raise DataError(
                    f"The file's rows differ in length, and filled out they pass the limit of {MOST_CELLS:,} cells. "
                    "Give every row as many cells as the header."
                )
            if row:
                rows.append(row[:width])
            line += spanned
    except csv.Error as error:
        raise DataError(
            f'Line {line} of the file has a stray quotation mark ("), which would swallow the text after it. '
            "Remove it, or save the file again from the spreadsheet."
        ) from error
    return [pa.chunked_array([cells[1:]], pa.string()) for cells in zip_longest(*rows, fillvalue="")]
