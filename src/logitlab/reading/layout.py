"""Finding the table in a sheet: the header below any titles, and the rows without filler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import DataError, Note
from logitlab.numerics.arrays import Ints
from logitlab.reading.cells import MISSING_WORDS, NO_MARK, Marks, is_number, tidy
from logitlab.reading.types import is_text
from logitlab.wording import listing

# The layout is decided from this many rows.
SAMPLE_ROWS = 300
# Of a sheet, from its first filled cell to its last; and of a text file whose rows differ in length.
MOST_CELLS = 100_000_000


@dataclass(frozen=True)
class Sheet:
    """A table as its file gave it.

    `marks` is what the file shows of its decimal mark, and `own_marks` overrides that for some columns. `typed` has
    each cell as the file spells it, if that was asked for.
    """

    names: list[str]
    columns: list[pa.ChunkedArray]
    notes: tuple[Note, ...] = ()
    marks: Marks = NO_MARK
    own_marks: Mapping[int, Marks] = field(default_factory=dict)
    typed: list[pa.ChunkedArray] | None = None


class NotData(NamedTuple):
    """The places of some rows that are not data, and what to tell of them."""

    rows: Ints
    notes: list[Note]


ALL_DATA = NotData(np.empty(0, np.intp), [])


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the header among a sheet's first rows, whose cells are tidy."""
    widths = [sum(map(bool, row)) for row in rows]
    filled = sorted(width for width in widths if width)
    if not filled:
        raise DataError("The file is empty. It needs a header row with the columns' names, and rows below it.")
    usual = filled[len(filled) * 3 // 4]
    wide = [at for at, width in enumerate(widths) if width >= max(0.6 * usual, min(usual, 2))]
    holds_data = {at: any(is_number(cell) or cell in MISSING_WORDS for cell in rows[at]) for at in wide}
    wide = [at for at in wide if not _is_caption(rows[at])] or wide
    first_data = next((at for at in wide[1:] if holds_data[at] and widths[at] >= usual), wide[0] + 1)
    if 2 * sum(holds_data[at] for at in wide) < len(wide) - min(3, wide.index(first_data) if first_data in wide else 0):
        first_data = wide[0] + 1  # In a table of words, a stray number does not show where the data start.
    worded = [at for at in wide if at < first_data and not holds_data[at]]
    worded = [at for at in worded if at == wide[0] or not _recurs(rows, at)]
    # The widest row of words wins; of equals, the first after the last gap, since units come below the names.
    header = max(worded, key=lambda at: (widths[at], widths[:at].count(0), -at), default=wide[0])
    if holds_data[header] and not holds_data.get(header - 1, True) and widths[header - 1] >= usual:
        header -= 1  # It was taken for a comment, as "# dead" would be.
    if all(is_number(cell) for cell in rows[header] if cell):
        raise DataError(
            f"The table has no header: its first row holds only numbers ({listing(filter(None, rows[header]))}). "
            "Add a row above them that names the columns."
        )
    return header


def _recurs(rows: Sequence[Sequence[str]], at: int) -> bool:
    """Whether a word of this row comes again further down its column, as labels do and names do not."""
    others = (row for row in rows[at + 1 :] if row != rows[at])
    return any(cell and cell == own for row in others for cell, own in zip(row, rows[at], strict=False))


def _is_caption(row: Sequence[str]) -> bool:
    """A comment, or a line such as "Site:", "North"."""
    cells = [cell for cell in row if cell]
    return cells[0].startswith(("# ", "##")) or (len(cells) == 2 and cells[0].endswith(":"))


def title_notes(rows_above: Sequence[Sequence[str]]) -> tuple[Note, ...]:
    if not any(map(any, rows_above)):
        return ()
    return (
        Note(
            f"The header is on line {len(rows_above) + 1} of the file; the lines above it were left out.",
            "header_found",
        ),
    )


def column_names(header: Sequence[str]) -> list[str]:
    """One name a column, on one line; empty where the header has none."""
    return [" ".join(tidy(cell).split()) for cell in header]


def empty_rows(table: pa.Table, decimal: str | None) -> NotData:
    if not all(column.null_count for column in table.columns):
        return ALL_DATA
    return NotData(np.flatnonzero(np.all([column.is_null().to_numpy() for column in table.columns], axis=0)), [])


def repeated_headers(table: pa.Table, decimal: str | None) -> NotData:
    named = [(name, column) for name, column in zip(table.column_names, table.columns, strict=True) if name]
    if table.num_columns < 2 or not named or not all(map(is_text, table.columns)):
        return ALL_DATA
    repeats = np.all([pc.equal(column, name).fill_null(False).to_numpy() for name, column in named], axis=0)
    return NotData(np.flatnonzero(repeats), [Note("Rows that repeat the header were left out.", "repeated_header")])
