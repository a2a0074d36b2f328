"""From a path, a frame or a dict to the pandas frame that the rest of the package works on."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.arguments import require_choice
from logitlab.errors import DataError, LogitlabError, Note, OptionError
from logitlab.files import PathLike, as_path
from logitlab.messages import keyword
from logitlab.numerics.arrays import Ints
from logitlab.numerics.runtime.threads import over_columns
from logitlab.reading.cells import MISSING_WORDS, are_numbers, is_number, label, read_numbers, tidy_all
from logitlab.reading.codes import looks_like_codes, merging_doubt
from logitlab.reading.layout import Sheet, is_text, without_filler
from logitlab.reading.totals import only_data
from logitlab.wording import counted, listing, printable, quoted, suggestion

# The key in `DataFrame.attrs` that lists the columns written with per cent signs.
PERCENT_COLUMNS = "logitlab.percent_columns"
_TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_PEEK = 50


@dataclass(frozen=True, eq=False)
class Table:
    """A snapshot of the user's data, what was noticed in reading it, and the file that it came from.

    If it holds only some of the user's rows, `places` are their positions among all.
    """

    frame: pd.DataFrame
    notes: tuple[Note, ...] = ()
    path: str | None = None
    places: Ints | None = None

    def notes_on(self, columns: Iterable[str]) -> list[Note]:
        """The notes that concern the whole table or these columns."""
        wanted = set(columns)
        return [note for note in self.notes if not note.columns or wanted.intersection(note.columns)]

    def take(self, rows: Ints) -> "Table":
        """Some of the rows, which keep their identity."""
        return Table(self.frame.iloc[rows], self.notes, self.path, self.places_of(rows))

    def places_of(self, rows: Ints) -> Ints:
        """The positions of these rows in the table that the user gave."""
        return rows if self.places is None else self.places[rows]

    def numbering_rows(self) -> AbstractContextManager[None]:
        """Let an error in the block name rows by their places in the user's table."""
        return nullcontext() if self.places is None else _renumbering(self.places)


@contextmanager
def _renumbering(places: Ints) -> Iterator[None]:
    try:
        yield
    except LogitlabError as error:
        renumbered = error.with_message(error.message.renumbered(places))
        renumbered.notes = tuple(note.renumbered(places) for note in error.notes)
        raise renumbered from None


def as_table(data: Any) -> Table:
    """Take a snapshot that later changes to `data` do not reach."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return Table(data.copy(deep=False))
    if isinstance(data, str | os.PathLike):
        return read_file(data)
    return Table(_from_columns(data) if isinstance(data, Mapping) else _from_other_library(data))


def optional_table(data: Any) -> Table | None:
    return None if data is None else as_table(data)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    # Series are placed by position like any other column, not aligned on their labels.
    values = {name: column.array if isinstance(column, pd.Series) else column for name, column in columns.items()}
    lengths = {name: len(column) for name, column in values.items() if pd.api.types.is_list_like(column, False)}
    if len(set(lengths.values())) > 1:
        sizes = listing(f"{quoted(name)} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns differ in length: {sizes}. Give each one value a row.")
    try:
        return pd.DataFrame(values, index=None if lengths else [0])
    except (TypeError, ValueError) as error:
        raise DataError(f"These columns do not make a table ({error}). Give each as a flat list of values.") from error


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals

    if hasattr(type(data), "npartitions") or type(data).__name__ == "Partitions":
        raise DataError(
            "This call needs the data in memory, and these come in partitions. Give frame.compute(), or a sample."
        )
    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        raise DataError(
            f"The data must be a file's path, a pandas or polars frame, a pyarrow table or a dict of columns, "
            f"not a {type(data).__name__}."
        )
    return _to_pandas(frame.to_arrow())


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(split_blocks=True, date_as_object=False)


def read_file(
    path: PathLike,
    sheet: str | int | None = None,
    missing: Iterable[object] | None = None,
    decimal: str | None = None,
    keep_codes: bool = False,
) -> Table:
    """Read a file by its suffix. With `keep_codes`, digits that a number would not keep (007, 1.10) stay text."""
    from logitlab.reading import delimited, workbook

    file = as_path(path)
    suffix = file.suffix.lower()
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
    if sheet is not None and suffix not in workbook.SUFFIXES:
        raise OptionError(f"{keyword('sheet')} applies to workbooks, and {file} is not one. Leave it out.")
    try:
        if not file.exists():
            near = suggestion(file.name, os.listdir(file.parent)) if file.parent.is_dir() else ""
            raise DataError(f"There is no file {quoted(path)}.{near} Check its name and folder.")
        if file.is_dir() and suffix not in (".parquet", ".pq"):
            raise DataError(
                f"Cannot read the folder {file}: this call needs the data in memory, from one file. "
                "A folder of Parquet files can be fitted, and given to a fit's predict() and evaluate() in Python."
            )
        if suffix in (".parquet", ".pq"):
            return Table(_read_parquet(file), path=str(file.resolve()))
        if suffix in workbook.SUFFIXES:
            found = workbook.read_workbook(file, sheet, decimal)
        else:
            found = delimited.read_delimited(file, decimal)
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror or error}. Give a file that you may open.") from error
    words = missing if missing is None or pd.api.types.is_list_like(missing) else [missing]
    frame, notes = _Finisher(
        found, None if words is None else tuple(printable(label(word)) for word in words), keep_codes
    ).finish()
    return Table(frame, notes, str(file.resolve()))


def _read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        return _to_pandas(pyarrow.parquet.read_table(file))
    except (pa.ArrowException, LookupError, TypeError, ValueError) as error:  # The last are from pandas's metadata.
        raise DataError(f"Cannot read {file} as Parquet ({error}). Write it again, or save it as CSV.") from error


class _Finisher:
    """Turns a sheet into a frame: tidy texts, missing cells, no filler or footer, and numbers where cells are."""

    def __init__(self, sheet: Sheet, missing: tuple[str, ...] | None, keep_codes: bool) -> None:
        self.sheet, self.missing, self.keep_codes = sheet, missing, keep_codes
        self.percent_columns: list[str] = []
        self.column_notes: list[Note] = []

    def finish(self) -> tuple[pd.DataFrame, tuple[Note, ...]]:
        sheet = self.sheet
        rows = len(sheet.columns[0])
        table, filler_notes = without_filler(pa.table(over_columns(self._tidied, sheet.columns, rows), sheet.names))
        table, footer_notes = only_data(table, sheet.decimal)
        if not table.num_rows:
            raise DataError("The file has a header but no rows below it. Check that it is the right file or sheet.")
        named = [
            (name or f"column_{at + 1}", column)
            for at, (name, column) in enumerate(zip(sheet.names, table.columns, strict=True))
            if name or column.null_count < len(column)
        ]
        names = [name for name, _ in named]
        frame = _to_pandas(pa.table([self._typed(name, column) for name, column in named], names))
        if self.percent_columns:
            frame.attrs[PERCENT_COLUMNS] = self.percent_columns
        repeats = [
            Note(repeated_name(name, count), "repeated_name", doubt=True, columns=[name])
            for name, count in Counter(names).items()
            if count > 1
        ]
        return frame, (*sheet.notes, *filler_notes, *footer_notes, *repeats, *self.column_notes)

    def _tidied(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not is_text(column):
            return column
        distinct = column.unique()
        tidied = _without(tidy_all(distinct), pa.array(["", *(self.missing or ())]))
        return column if tidied.equals(distinct) else tidied.take(pc.index_in(column, distinct))

    def _typed(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if is_text(column):
            column = self._from_text(name, column)
        if pa.types.is_null(column.type):
            return column.cast(pa.float64())
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            codes = [word for word in self.missing or () if is_number(word)]
            if codes:
                column = _without(column, pa.array(read_numbers(pa.array(codes), name, ".").values))
            return _whole_if_possible(column)
        return column

    def _from_text(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        first = {cell for cell in column[:_PEEK].to_pylist() if cell is not None and cell not in MISSING_WORDS}
        if first <= _TRUTH.keys() or all(map(is_number, first)):
            distinct = _without(column.unique(), pa.array(MISSING_WORDS)).drop_null()
            values = self._values_of(name, distinct)
            if values is not None:
                return values.take(pc.index_in(column, distinct))
        if self.missing is None and (count := pc.sum(pc.is_in(column, pa.array(MISSING_WORDS))).as_py()):
            text = (
                f"Column {quoted(name)} reads NA or NaN in {counted(count, 'row')}, which were taken as missing, so a "
                'model drops them. If that is a real label, keep it with read_table(path, missing=[""]), '
                'or --missing "" on the command line.'
            )
            self.column_notes.append(Note(text, "missing_words", doubt=True, columns=[name]))
            return _without(column, pa.array(MISSING_WORDS))
        return column

    def _values_of(self, name: str, texts: pa.Array) -> pa.Array | None:
        """The numbers or truth values that all these texts spell, if they do."""
        if 0 < len(texts) <= len(_TRUTH) and set(texts.to_pylist()) <= _TRUTH.keys():
            return pa.array([_TRUTH[text] for text in texts.to_pylist()])
        if not are_numbers(texts).all() or looks_like_codes(texts, self.keep_codes):
            return None
        numbers = read_numbers(texts, name, self.sheet.decimal, self.sheet.doubt_points)
        if numbers.mixes_percentages:
            return None
        if numbers.percent.any():
            self.percent_columns.append(name)
        self.column_notes += merging_doubt(name, texts, numbers.values)
        return pa.array(numbers.values)


def _without(values: Any, unwanted: pa.Array) -> Any:
    return pc.if_else(pc.is_in(values.cast(unwanted.type, safe=False), unwanted), None, values)


def _whole_if_possible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers as integers, so that a table has the same types from every format."""
    if pa.types.is_integer(column.type) or column.null_count or not column[0].as_py().is_integer():
        return column
    values = column.to_numpy()
    return column.cast(pa.int64()) if np.all((np.abs(values) < 2**53) & (np.rint(values) == values)) else column


def repeated_name(name: str, count: int) -> str:
    return f"{count} columns are named {quoted(name)}, so that name is ambiguous. Give each its own name."
