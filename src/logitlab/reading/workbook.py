"""Reading one sheet of an Excel or OpenDocument workbook."""

import datetime
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from logitlab.errors import DataError, Note
from logitlab.messages import keyword
from logitlab.reading.cells import (
    MISSING_WORDS,
    POINT,
    AmbiguousNumber,
    Marks,
    are_numbers,
    decimal_mark,
    label,
    matches,
    read_numbers,
    tidy,
    tidy_all,
)
from logitlab.reading.codes import looks_like_codes
from logitlab.reading.layout import MOST_CELLS, SAMPLE_ROWS, Sheet, column_names, find_header, title_notes
from logitlab.reading.ods import without_error_cells
from logitlab.wording import listing, quoted, suggestion

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A full Excel sheet of 1,048,576 rows and 40 columns unpacks to about 1.5 GB.
MOST_UNPACKED_BYTES = 2_000_000_000
_GAPS = {"", *MISSING_WORDS}
_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, ValueError)


def read_workbook(path: Path, sheet: str | int | None, decimal: str | None, as_typed: bool) -> Sheet:
    """Read the sheet of that name or number (from 1), or else the first visible one that holds a table."""
    try:
        _check_size(path)
        is_ods = path.suffix.lower() == ".ods"
        with calamine.CalamineWorkbook.from_object(without_error_cells(path) if is_ods else path) as book:
            name, rows = _rows_of(book, sheet, merges=not is_ods)
            others = [other for other in book.sheet_names if other != name]
    except BaseException as error:
        # A panic in the library's Rust code arrives as a class that cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        if "Cell limit" in str(error):
            raise DataError(
                f"The sheet in {path} spans more than the limit of {MOST_CELLS:,} cells, probably because of a stray "
                "cell far from the table. Ctrl+End finds it. Delete it, or copy the table to a new workbook."
            ) from error
        raise DataError(
            f"Cannot read {path} as a workbook ({error}). It may be damaged, protected by a password, or another "
            "kind of file under this name. Open it in a spreadsheet and save it again as .xlsx or .csv."
        ) from error
    sample = [["" if cell == "" else label(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    header = find_header(sample)
    notes = title_notes(sample[:header])
    if others and sheet is None:
        notes += (
            Note(
                f"Read the sheet {quoted(name)}, and not {listing(map(quoted, others), last='or')}. Choose another "
                f"with {keyword('sheet', others[0])}.",
                "sheet",
            ),
        )
    names = column_names(sample[header])
    # A stored number has no decimal mark, so only the cells that were typed as text can show it.
    texts = (tidy(cell) for row in rows[header + 1 : SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    marks = Marks(decimal or decimal_mark(texts), doubt_points=True)
    cells = [column[1:] for column in zip(*rows[header:], strict=True)]
    columns = [_column(name, own, marks) for name, own in zip(names, cells, strict=True)]
    return Sheet(
        names,
        [pa.chunked_array([column.values]) for column in columns],
        notes,
        marks,
        {at: column.marks for at, column in enumerate(columns)},
        [pa.chunked_array([list(map(_as_typed, own))], pa.string()) for own in cells] if as_typed else None,
    )


def _as_typed(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else label(cell)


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
    remarks: tuple[str, list[list[Any]]] = "", []
    for name in wanted:
        found = book.get_sheet_by_name(name, load_merged_cells=merges)
        if min(found.height, found.width) > 1:
            return name, _filled_rows(found, merges)
        if found.height and not remarks[1]:
            remarks = name, _filled_rows(found, merges)
    return remarks


def _filled_rows(sheet: calamine.CalamineSheet, merges: bool) -> list[list[Any]]:
    """The rows from the top of the sheet. Far down, empty ones are skipped: a stray cell can leave a million."""
    left = (sheet.start or (0, 0))[1]
    rows = {at: row for at, row in enumerate(sheet.iter_rows()) if at < SAMPLE_ROWS // 2 or row.count("") < len(row)}
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        # A label in cells merged down a column belongs to each of their rows.
        if first in rows and 0 <= column - left < sheet.width:
            for at in range(first + 1, min(last, sheet.total_height) + 1):
                if any(cell != "" for cell in rows.get(at, ())):
                    rows[at][column - left] = rows[first][column - left]
    return list(rows.values())


def _are_codes(cells: Sequence[Any]) -> bool:
    """Plot 1.10 must be typed as text, and then stands among numbers."""
    return looks_like_codes(pa.array(list(set(map(label, set(cells))) - _GAPS), pa.string()), eager=False)


class _Column(NamedTuple):
    """`marks` says how to read the values as numbers, if they are texts."""

    values: pa.Array
    marks: Marks


def _column(name: str, cells: Sequence[Any], marks: Marks) -> _Column:
    """Numbers or dates if the cells are, and otherwise their texts."""
    if cells.count("") == len(cells):
        return _Column(pa.nulls(len(cells)), marks)
    kinds = set(map(type, cells))
    if kinds <= {float, int}:
        return _Column(pa.array(np.array(cells, dtype=np.float64)), marks)
    if kinds <= {float, int, str} and kinds != {str}:
        try:
            return _Column(_numbers_and_texts(name, cells, marks), POINT)
        except AmbiguousNumber:
            return _Column(_labels(cells), Marks(doubt_points=True, mixed=True))
    if kinds - {str} and all(cell == "" or isinstance(cell, datetime.date) for cell in cells):
        return _Column(pa.array(np.array([cell or None for cell in cells], dtype="datetime64[ms]")), marks)
    return _Column(_labels(cells), marks)


def _labels(cells: Iterable[Any]) -> pa.Array:
    return pa.array(list(map(label, cells)), pa.string())


def _numbers_and_texts(name: str, cells: Sequence[Any], marks: Marks) -> pa.Array:
    """Numbers if the texts spell them; or else texts, in which every number has a decimal point and no other mark."""
    places = [place for place, cell in enumerate(cells) if isinstance(cell, str)]
    texts = tidy_all(pa.array([cells[place] for place in places]))
    numeric = are_numbers(texts)
    if numeric.any() and _are_codes(cells):
        return _labels(cells)
    numbers = read_numbers(texts, name, marks)
    if set(texts.filter(~numeric).to_pylist()) <= _GAPS:
        values = np.array([0.0 if isinstance(cell, str) else cell for cell in cells], dtype=np.float64)
        values[places] = numbers.values
        return pa.array(values, from_pandas=True)
    respelled = list(cells)
    for at in np.flatnonzero(numeric & ~numbers.percent & matches(texts, ",|[.][0-9]{3}")):
        respelled[places[at]] = numbers.values[at]
    return _labels(respelled)
