"""From a path, a frame or a dict to the pandas frame that the rest of the package works on."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from logitlab.arguments import require_choice
from logitlab.errors import DataError, LogitlabError, Note, OptionError
from logitlab.files import PathLike, as_path
from logitlab.messages import keyword
from logitlab.numerics.arrays import Ints
from logitlab.reading import parquet
from logitlab.reading.finishing import finish
from logitlab.reading.frames import snapshot
from logitlab.reading.missing import NOTHING_ELSE, without_codes
from logitlab.reading.types import bytes_as_text
from logitlab.wording import quoted, suggestion


@dataclass(frozen=True, eq=False)
class Table:
    """A snapshot of the user's data, what was noticed in reading it, and the file that it came from.

    If it holds only some of the user's rows, `places` are their positions among all. `typed` has each cell as its file
    spells it, if that was asked for. `faults` are the errors that using some of the columns would raise.
    """

    frame: pd.DataFrame
    notes: tuple[Note, ...] = ()
    path: str | None = None
    places: Ints | None = None
    typed: pd.DataFrame | None = None
    faults: tuple[DataError, ...] = ()

    @property
    def cells(self) -> pd.DataFrame:
        """The table as it is given back to its user."""
        return self.frame if self.typed is None else self.typed

    def without(self, missing: tuple[str, ...] | None) -> "Table":
        """The table with gaps in place of these codes."""
        return replace(self, frame=without_codes(self.frame, missing)) if missing else self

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


def as_table(data: Any, missing: tuple[str, ...] | None = None, **reading: Any) -> Table:
    """Take a snapshot that later changes to `data` do not reach. A file is read with the options of `read_file`.

    The `missing` codes stay in the table, for `Table.without`. Here they only say whether NA is a label in a file.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read_file(data, missing=(NOTHING_ELSE,) if NOTHING_ELSE in (missing or ()) else (), **reading)
    return Table(snapshot(data))


def optional_table(data: Any, missing: tuple[str, ...] | None = None, **reading: Any) -> Table | None:
    return None if data is None else as_table(data, missing, **reading)


def without_missing(data: Any, missing: tuple[str, ...] | None) -> Table:
    """`as_table`, with gaps in place of the codes."""
    return as_table(data, missing).without(missing)


def read_file(
    path: PathLike,
    sheet: str | int | None = None,
    missing: tuple[str, ...] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    keep_codes: bool = False,
    as_typed: bool = False,
    folders: bool = False,
) -> Table:
    """Read a file by its suffix.

    With `keep_codes`, digits that a number would not keep (007, 1.10) stay text. `as_typed` fills `Table.typed`.
    A folder of Parquet files may be too large for memory, so it is read only with `folders`, or if named like a file.
    """
    from logitlab.reading import delimited, workbook

    file = as_path(path)
    is_workbook, is_parquet = (file.suffix.lower() in kind.SUFFIXES for kind in (workbook, parquet))
    is_parquet |= folders and os.path.isdir(file)
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
    if sheet is not None and not is_workbook:
        raise OptionError(f"{keyword('sheet')} applies to workbooks, and {file} is not one. Leave it out.")
    if encoding is not None and (is_workbook or is_parquet):
        raise OptionError(f"{keyword('encoding')} applies to text files, and {file} is not one. Leave it out.")
    try:
        _require_file(file, path, may_be_folder=is_parquet)
        if is_parquet:
            stored = parquet.read_parquet(file)
            cells = bytes_as_text(stored) if as_typed else None
            return Table(without_codes(stored, missing), path=str(file.resolve()), typed=cells)
        if is_workbook:
            found = workbook.read_workbook(file, sheet, decimal, as_typed)
        else:
            found = delimited.read_delimited(file, decimal, encoding, as_typed)
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror or error}. Give a file that you may open.") from error
    frame, notes, typed, ambiguous = finish(found, missing, keep_codes)
    return Table(frame, notes, str(file.resolve()), typed=typed, faults=tuple(ambiguous))


def _require_file(file: Path, given: PathLike, may_be_folder: bool) -> None:
    if not file.exists():
        near = suggestion(file.name, os.listdir(file.parent)) if file.parent.is_dir() else ""
        raise DataError(f"There is no file {quoted(given)}.{near} Check its name and folder.")
    if file.is_dir() and not may_be_folder:
        raise DataError(
            f"Cannot read the folder {file}: this call needs the data in memory, from one file. "
            "A folder of Parquet files can be fitted and predicted. If it fits in memory, ll.read_table() reads it."
        )
