"""Rows that are not data: totals, subtotals, means, footnotes, and a row of units."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.errors import Note
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.cells import (
    MISSING_WORDS,
    STAND_IN,
    AmbiguousNumber,
    Marks,
    are_numbers,
    is_number,
    label,
    read_numbers,
)
from logitlab.reading.layout import ALL_DATA, SAMPLE_ROWS, NotData
from logitlab.reading.types import is_numeric, is_text
from logitlab.wording import counted, listing, quoted

_MOST_FOOTER_ROWS = 12
# A longer table was written by a program, which adds no subtotals, and no totals without a label.
_MOST_ROWS_BY_HAND = 100_000
# In a table this short, a label such as "total" may be a treatment, and two cells may add up by chance.
_SHORT_TABLE = 8
_TOTAL = "totals?|totale|totaal|totalt|sum|summe|summa|suma|somme|soma|gesamt|insgesamt|yhteensä|ergebnis"
_SUMMARY_LABEL = re.compile(
    rf"((grand|column|overall) )?({_TOTAL}|mean|average|mittelwert|moyenne|promedio)\W*", re.IGNORECASE
)
_SUBTOTAL_LABEL = rf"(?i)\b(sub|zwischen|gesamt)?({_TOTAL})\b"
_STATISTIC_LABEL = re.compile(
    r"(s\.?[de]\.?m?|st(d|andard)?\.? ?(dev|err)\w*|var(iance)?|cv|median|min(imum)?|max(imum)?|range|n|count)\W*",
    re.IGNORECASE,
)
_ENDING = "Delete it from the file to end this warning."


def _is_too_small(table: pa.Table) -> bool:
    return bool(table.num_rows < 3 or table.num_columns < 2)


def _row(table: pa.Table, at: int) -> dict[int, str | float]:
    """A row's filled cells, by column."""
    cells = ((place, column[at]) for place, column in enumerate(table.columns))
    return {
        place: (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell).as_py()
        for place, cell in cells
        if cell.is_valid
    }


def _words(cells: dict[int, str | float]) -> dict[int, str]:
    return {at: cell for at, cell in cells.items() if isinstance(cell, str) and not is_number(cell)}


def _figures(column: pa.ChunkedArray, decimal: str | None) -> Floats:
    """The column's numbers, with NaN for every other cell."""
    values = np.full(len(column), np.nan)
    if is_text(column):
        texts = column.fill_null("").combine_chunks()
        numeric = are_numbers(texts)
        with suppress(AmbiguousNumber):  # A column with both marks gives no figures.
            values[numeric] = read_numbers(texts.filter(numeric), "", Marks(decimal or ".")).values
    elif is_numeric(column):
        values[:] = column.to_numpy()
    return np.where(np.abs(values) < 1e100, values, np.nan)


def units(table: pa.Table, decimal: str | None) -> NotData:
    """A first row with no number, whose words stand above at least two columns of numbers."""
    if _is_too_small(table):
        return ALL_DATA
    cells = _row(table, 0)
    words = _words(cells)
    if len(words) < len(cells):
        return ALL_DATA
    below = {at: table.column(at)[1:SAMPLE_ROWS].drop_null().to_pylist() for at in words if is_text(table.column(at))}
    numeric = [at for at, rest in below.items() if rest and all(is_number(c) or c in MISSING_WORDS for c in rest)]
    named = [words[at] for at in numeric]
    # "n.d." twice is a row of data with two gaps, but a row of nothing but dashes is not.
    are_gaps = all(map(STAND_IN.fullmatch, named)) and any(map(str.isalnum, "".join(words.values())))
    if len(named) < 2 or are_gaps or any(words[at] in rest for at, rest in below.items()):
        return ALL_DATA
    text = f"The row below the header ({listing(map(quoted, named))}) was taken for units, and left out. {_ENDING}"
    return NotData(np.array([0]), [Note(text, "units_row", doubt=True)])


def footer(table: pa.Table, decimal: str | None) -> NotData:
    """Footnotes, totals and means below the table."""
    notes: list[Note] = []
    end = table.num_rows
    while not _is_too_small(table) and len(notes) < _MOST_FOOTER_ROWS:
        # SD and N may be a state and a direction, so they go only with a total or a mean above them.
        statistics = _last_statistics(table)
        above = table.slice(0, table.num_rows - len(statistics))
        note = _footer_note(above, decimal)
        if note is None:
            break
        notes.append(note)
        if statistics:
            notes.append(
                Note(f"The rows below it ({listing(map(quoted, statistics[::-1]))}) were left out too.", "summary_rows")
            )
        table = above.slice(0, above.num_rows - 1)
    return NotData(np.arange(table.num_rows, end), notes)


def _last_statistics(table: pa.Table) -> list[str]:
    found = []
    for row in range(table.num_rows - 1, max(2, table.num_rows - _MOST_FOOTER_ROWS), -1):
        words = list(_words(_row(table, row)).values())
        if len(words) != 1 or not _STATISTIC_LABEL.fullmatch(words[0]) or words[0] in found:
            break
        found.append(words[0])
    return found


def _footer_note(table: pa.Table, decimal: str | None) -> Note | None:
    cells = _row(table, -1)
    words = _words(cells)
    remark = list(cells) == list(words) == [0] and re.search(r"^[#*]|:| .* |^\W+$", words[0])
    if remark and _is_new(table.column(0)):
        return Note(f"The footnote {quoted(words[0])} below the table was left out.", "footnote")
    titles = [word for at, word in words.items() if _SUMMARY_LABEL.fullmatch(word) and _is_new(table.column(at))]
    figures = [table.column(at) for at in cells if at not in words]
    has_gap = any(column.null_count == 1 for at, column in enumerate(table.columns) if at not in cells)
    is_long = table.num_rows > _SHORT_TABLE
    if titles and figures and len(words) < 3:
        # A place may be called Somme or Suma, so those need the figures or a blank cell to back them.
        # So does a word after the figures, which is more likely a note on that row.
        leads = cells[min(cells)] == titles[0]
        is_plain = is_long and leads and titles[0].casefold().startswith(("total", "grand", "mean", "average"))
        columns = [_figures(column, decimal) for column in figures]
        towers = len(columns) > 1 and all(values[-1] > np.nan_to_num(values[:-1]).max() for values in columns)
        if not (is_plain or has_gap or towers or any(_is_sum(values, 2) or _is_mean(values) for values in columns)):
            return None
        cause = f"The last row ({quoted(titles[0])}) holds totals or means of the rows above"
    elif (
        len(figures) > (1 if is_long or has_gap or words else 2)
        and len(words) < 2
        and table.num_rows <= _MOST_ROWS_BY_HAND
        and all(_is_sum(_figures(column, decimal), 3) for column in figures)
        and all(_is_new(table.column(at)) for at in words)
    ):
        cause = f"The last row ({listing(map(label, cells.values()))}) is the total of the rows above"
    else:
        return None
    return Note(f"{cause}, so it was left out. {_ENDING}", "summary_rows", doubt=True)


def _is_new(column: pa.ChunkedArray) -> bool:
    return bool(pc.index(column, column[-1]).as_py() == len(column) - 1)


def _is_sum(values: Floats, fewest_terms: int) -> bool:
    """Whether the last value adds up those above it."""
    above = np.nan_to_num(values[:-1])
    return bool(abs(above.sum() - values[-1]) < 1e-6 * abs(values[-1]) and np.count_nonzero(above) >= fewest_terms)


def _is_mean(values: Floats) -> bool:
    """Whether the last value is the mean of those above it, to one decimal or better."""
    above = values[:-1][~np.isnan(values[:-1])]
    return bool(len(above) and abs(above.mean() - values[-1]) < min(0.051, 0.05 * np.ptp(above)))


def subtotals(table: pa.Table, decimal: str | None) -> NotData:
    """Rows called a total, if in half of their columns each adds up the rows above it, those below it, or all."""
    if _is_too_small(table) or table.num_rows > _MOST_ROWS_BY_HAND:
        return ALL_DATA
    for labels in filter(is_text, table.columns):
        if not pc.any(pc.match_substring_regex(labels.unique(), _SUBTOTAL_LABEL)).as_py():
            continue
        marked = pc.match_substring_regex(labels, _SUBTOTAL_LABEL).fill_null(False).to_numpy()
        rows = np.flatnonzero(marked)
        columns = [values for column in table.columns if np.nan_to_num(values := _figures(column, decimal))[rows].any()]
        adding = sum(_adds_up(np.nan_to_num(values), rows) for values in columns)
        if 2 * len(rows) < table.num_rows and 2 * adding >= len(columns) > 0 and adding >= min(2, len(columns)):
            names = listing(map(quoted, labels.take(rows).unique().to_pylist()), most=3)
            text = f"Left out {counted(len(rows), 'row')} of totals ({names}), whose figures add up other rows."
            text += " Delete them from the file to end this warning."
            return NotData(rows, [Note(text, "summary_rows", doubt=True)])
    return ALL_DATA


def _adds_up(values: Floats, rows: Ints) -> bool:
    terms = values.copy()
    terms[rows] = 0
    running = np.cumsum(terms)
    blocks = np.diff([0, *running[rows], running[-1]])
    explained = np.isclose(values[rows], [blocks[:-1], blocks[1:], np.full(len(rows), running[-1])], 1e-6, 0)
    # A 1 below a single 1 adds up by chance.
    is_a_sum = np.abs(values[rows]).max() > np.abs(terms).max()
    return bool(explained.any(axis=0).all() and np.count_nonzero(terms) >= len(rows) and is_a_sum)
