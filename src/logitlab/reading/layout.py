"""Finding the table in a sheet: the header below any titles, and the last row above any totals and footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import DataError, Note, listing, quoted
from logitlab.reading.cells import MISSING_WORDS, are_numbers, is_number, label, read_numbers, tidy, tidy_all

# The layout is decided from this many rows.
SAMPLE_ROWS = 300
_MOST_FOOTER_ROWS = 12
_SUMMARY_LABEL = re.compile(
    r"((grand|column|overall) )?(totals?|totale|totaal|totalt|sum|summe|summa|suma|somme|soma|gesamt|insgesamt"
    r"|yhteensä|mean|average|mittelwert|moyenne|promedio)\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sheet:
    """A table as its file gave it, with what the file shows of its decimal mark (see `read_numbers`)."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    notes: tuple[Note, ...] = ()
    decimal: str | None = None
    doubt_points: bool = False


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the header among a sheet's first rows, whose cells are tidy."""
    widths = [sum(map(bool, row)) for row in rows]
    filled = sorted(width for width in widths if width)
    if not filled:
        raise DataError("The file is empty. It needs a header row with the columns' names, and rows below it.")
    usual = filled[len(filled) * 3 // 4]
    wide = [at for at, width in enumerate(widths) if width >= max(0.6 * usual, min(usual, 2))]
    wide = [at for at in wide if not _is_caption(rows[at])] or wide
    holds_data = {at: any(is_number(cell) or cell in MISSING_WORDS for cell in rows[at]) for at in wide}
    first_data = next((at for at in wide[1:] if holds_data[at] and widths[at] >= usual), wide[0] + 1)
    worded = [at for at in wide if at < first_data and not holds_data[at]]
    # The widest row of words wins; of equals, the first after the last gap, since units come below the names.
    header = max(worded, key=lambda at: (widths[at], widths[:at].count(0), -at), default=wide[0])
    if all(is_number(cell) for cell in rows[header] if cell):
        raise DataError(
            f"The table has no header: its first row holds only numbers ({listing(filter(None, rows[header]))}). "
            "Add a row above them that names the columns."
        )
    return header


def _is_caption(row: Sequence[str]) -> bool:
    """A comment, or a line such as "Site:", "North"."""
    cells = [cell for cell in row if cell]
    return cells[0].startswith(("# ", "##")) or (len(cells) == 2 and cells[0].endswith(":"))


def title_notes(rows_above: Sequence[Sequence[str]]) -> tuple[Note, ...]:
    if not any(map(any, rows_above)):
        return ()
    return (Note(f"The header is on line {len(rows_above) + 1} of the file; the lines above it were left out."),)


def column_names(header: Sequence[str], width: int) -> list[str]:
    """One name a column, on one line; empty where the header has none."""
    return [" ".join(tidy(cell).split()) for cell in header] + [""] * (width - len(header))


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def without_filler(table: pa.Table) -> tuple[pa.Table, list[Note]]:
    """Leave out empty rows and repeats of the header."""
    notes = []
    if all(column.null_count for column in table.columns):
        table = table.filter(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))
    if table.num_columns > 1 and all(map(is_text, table.columns)):
        named = [(name, column) for name, column in zip(table.column_names, table.columns, strict=True) if name]
        repeats = np.all([pc.equal(column, name).fill_null(False).to_numpy() for name, column in named], axis=0)
        if repeats.any():
            table = table.filter(~repeats)
            notes.append(Note("Rows that repeat the header were left out."))
    return table, notes


def without_footer(table: pa.Table, decimal: str | None) -> tuple[pa.Table, list[Note]]:
    """Leave out last rows that hold totals, means or a footnote."""
    notes: list[Note] = []
    while table.num_rows > 2 and table.num_columns > 1 and len(notes) < _MOST_FOOTER_ROWS:
        note = _footer_note(table, decimal)
        if note is None:
            break
        notes.append(note)
        table = table.slice(0, table.num_rows - 1)
    return table, notes


def _footer_note(table: pa.Table, decimal: str | None) -> Note | None:
    cells = {at: column[-1].as_py() for at, column in enumerate(table.columns) if column[-1].is_valid}
    words = {at: cell for at, cell in cells.items() if isinstance(cell, str) and not is_number(cell)}
    if list(cells) == list(words) == [0] and re.search(r"^[#*]|:| .* ", words[0]) and _is_new(table.column(0)):
        return Note(f"The footnote {quoted(words[0])} below the table was left out.")
    titles = [word for at, word in words.items() if _SUMMARY_LABEL.fullmatch(word) and _is_new(table.column(at))]
    figures = [table.column(at) for at in cells if at not in words]
    if titles and figures and len(words) < 3 and _summarizes(titles[0], table, figures, decimal):
        cause = f"The last row ({quoted(titles[0])}) holds totals or means of the rows above"
    elif (
        len(figures) > 1
        and len(words) < 2
        and all(_is_sum(column, decimal) for column in figures)
        and all(_is_new(table.column(at)) for at in words)
    ):
        cause = f"The last row ({listing(map(label, cells.values()))}) is the total of the rows above"
    else:
        return None
    return Note(f"{cause}, so it was left out. Delete it from the file to end this warning.", doubt=True)


def _summarizes(title: str, table: pa.Table, figures: list[pa.ChunkedArray], decimal: str | None) -> bool:
    """A place may be called Somme or Suma, so any title but "Total" needs a sum or a blank cell to back it."""
    return (
        title.casefold().startswith(("total", "grand", "mean", "average"))
        or len(figures) < table.num_columns - 1
        or any(_is_sum(column, decimal) for column in figures)
    )


def _is_new(column: pa.ChunkedArray) -> bool:
    return bool(pc.index(column, column[-1]).as_py() == len(column) - 1)


def _is_sum(column: pa.ChunkedArray, decimal: str | None) -> bool:
    """Whether the last cell adds up those above it. With fewer than three terms that happens by chance."""
    if is_text(column):
        texts = tidy_all(column.drop_null().combine_chunks())
        column = pa.chunked_array([read_numbers(texts.filter(are_numbers(texts)), "", decimal or ".").values])
    if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        return False
    above, last = column[:-1], column[-1].as_py()
    return bool(
        abs((pc.sum(above).as_py() or 0) - last) < 1e-6 * abs(last) and pc.sum(pc.not_equal(above, 0)).as_py() > 2
    )
