"""Reading one sheet of an Excel or OpenDocument workbook."""

import datetime
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from logitlab.errors import DataError, Note, listing, quoted, suggestion
from logitlab.reading.cells import MISSING_WORDS, are_numbers, label, read_numbers, tidy_all
from logitlab.reading.layout import SAMPLE_ROWS, Sheet, column_names, find_header, title_notes

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A full Excel sheet of 1,048,576 rows and 40 columns unpacks to about 1.5 GB.
MOST_UNPACKED_BYTES = 2_000_000_000


def read_workbook(path: Path, sheet: str | int | None, decimal: str | None) -> Sheet:
    """Read the sheet of that name or number (from 1), or else the first that is visible and not empty."""
    try:
        _check_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            name, rows = _rows_of(book, sheet, merges=path.suffix.lower() != ".ods")
            others = [other for other in book.sheet_names if other != name]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"Cannot read {path} as a workbook ({error}). It may be damaged, protected by a password, or another "
            "kind of file under this name. Open it in a spreadsheet and save it again as .xlsx or .csv."
        ) from error
    sample = [[label(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    header = find_header(sample)
    notes = title_notes(sample[:header])
    if others and sheet is None:
        notes += (Note(f"Read the sheet {quoted(name)}; sheet= can choose {listing(map(quoted, others), last='or')}."),)
    names = column_names(sample[header], 0)
    cells = zip(*rows[header:], strict=True)
    columns = [_column(name, column[1:], decimal) for name, column in zip(names, cells, strict=True)]
    return Sheet(names, [pa.chunked_array([column]) for column in columns], notes, decimal)


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_UNPACKED_BYTES:
            raise DataError(
                f"{path} unpacks to {size / 1e9:.1f} GB, and the limit for a workbook is "
                f"{MOST_UNPACKED_BYTES / 1e9:.0f} GB. Save the sheet as CSV or Parquet."
            )


def _rows_of(book: calamine.CalamineWorkbook, sheet: str | int | None, merges: bool) -> tuple[str, list[list[Any]]]:
    names = book.sheet_names
    if sheet is None:
        wanted = [
            entry.name
            for entry in book.sheets_metadata
            if entry.visible == calamine.SheetVisibleEnum.Visible and entry.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    elif str(sheet) in names:
        wanted = [str(sheet)]
    elif str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        wanted = [names[int(sheet) - 1]]
    else:
        raise DataError(
            f"The workbook has no sheet {quoted(sheet)}.{suggestion(str(sheet), names)} "
            f"Its sheets, numbered from 1, are {listing(map(quoted, names), most=20)}."
        )
    for name in wanted:
        found = book.get_sheet_by_name(name, load_merged_cells=merges)
        if rows := found.to_python():
            top, left = found.start or (0, 0)
            for (first, column), (last, _) in found.merged_cell_ranges if merges else ():
                _fill_down(rows, first - top, last - top, column - left)
            return name, rows
    return "", []


def _fill_down(rows: list[list[Any]], first: int, last: int, column: int) -> None:
    """A label in cells merged down a column belongs to each of their rows."""
    if 0 <= first < len(rows) and 0 <= column < len(rows[0]):
        for row in rows[first + 1 : last + 1]:
            if any(cell != "" for cell in row):
                row[column] = rows[first][column]


def _column(name: str, cells: Sequence[Any], decimal: str | None) -> pa.Array:
    """Numbers or dates if the cells are, and otherwise their texts."""
    kinds = set(map(type, cells))
    if kinds <= {float, int}:
        return pa.array(np.array(cells, dtype=np.float64))
    if kinds <= {float, int, str} and kinds != {str}:
        # Only the typed-in texts are open to doubt about their decimal mark, so they are read apart.
        at = [position for position, cell in enumerate(cells) if isinstance(cell, str)]
        texts = tidy_all(pa.array([cells[position] for position in at]))
        if set(texts.filter(~are_numbers(texts)).to_pylist()) <= {"", *MISSING_WORDS}:
            values = np.array([0.0 if isinstance(cell, str) else cell for cell in cells], dtype=np.float64)
            values[at] = read_numbers(texts, name, decimal).values
            return pa.array(values, from_pandas=True)
    if kinds - {str} and all(cell == "" or isinstance(cell, datetime.date) for cell in cells):
        return pa.array(np.array([cell or None for cell in cells], dtype="datetime64[ms]"))
    return pa.array(list(map(label, cells)), pa.string())
