"""Parquet: one file or a folder in memory, or a folder as a Dask frame.

Dask's own reader copies each partition twice and reads on threads of its own, which triples the memory in use.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.errors import DataError
from logitlab.reading.texts import spelled_values
from logitlab.reading.types import categorical_in_pandas, register_pandas_types, to_frame
from logitlab.wording import quoted

SUFFIXES = (".parquet", ".parq", ".pq")
# A file is split at its row groups into partitions of about this size.
_CELLS_PER_PARTITION = 8_000_000
# What pandas and Dask call an index without a name when they store it.
_UNNAMED_INDEX = re.compile(r"__\w*index\w*__")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def from_stored(table: pa.Table) -> pd.DataFrame:
    """A table that pandas may have stored. An index with a name is a column, and one without labels the rows."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):  # A range, given by its ends.
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                column = pa.array(np.arange(numbers.start, numbers.stop, numbers.step))
                table = table.append_column(str(index["name"]), column)
    # An Arrow column may share its memory with a NumPy array that the caller goes on to change.
    frame = to_frame(table, categorical_in_pandas(table.schema), copy=True)
    if unnamed := [name for name in table.column_names if _UNNAMED_INDEX.fullmatch(name)]:
        frame = frame.set_index(unnamed).rename_axis([None] * len(unnamed))
    return frame


def read_parquet(path: Path) -> pd.DataFrame:
    """A file, or all the files of a folder."""
    import pyarrow.parquet

    register_pandas_types()
    try:
        if not path.is_dir():
            with pyarrow.parquet.ParquetFile(path) as file:
                return from_stored(file.read())
        folder = _Folder(path, parquet_files(path))
        tables = [part.table(folder.schema.names) for part in folder.parts]
        return to_frame(pa.concat_tables(tables, promote_options="permissive"), folder.categorical, copy=True)
    except (pa.ArrowException, LookupError, TypeError, ValueError) as error:  # The last are from pandas's metadata.
        raise DataError(f"Cannot read {path} as Parquet ({error}). Write it again, or save it as CSV.") from error


def read_lazily(path: Path, files: list[str]) -> Any:
    """A folder as a Dask frame."""
    import dask.dataframe

    register_pandas_types()
    folder = _Folder(path, files)
    header = to_frame(
        pa.table([pa.nulls(0, field.type) for field in folder.schema], folder.schema.names), folder.categorical
    )
    return dask.dataframe.from_map(_read, folder.parts, meta=header, enforce_metadata=False)


def parquet_files(folder: Path) -> list[str]:
    """In the order of their names, with part.2 before part.10. Hidden files and those like _metadata are not data."""
    files = [
        str(file)
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise DataError(f"{folder} is a folder without Parquet files. Give a file, or a folder of .parquet files.")
    return sorted(files, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name))


class _Folder:
    """The columns of a folder's files, and their parts. Subfolders named like year=2024 give a column."""

    def __init__(self, path: Path, files: list[str]) -> None:
        import pyarrow.dataset

        fragments = list(pyarrow.dataset.dataset(files, format="parquet").get_fragments())
        schemas = [fragment.physical_schema for fragment in fragments]
        fields: dict[str, list[pa.Field]] = {}
        for field in (field for schema in schemas for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)):
            fields.setdefault(field.name, []).append(field)
        keys = {name: values for name, values in _keys(path, files).items() if name not in fields}
        types = {name: _common_type(own) for name, own in fields.items()} | {
            name: own.type for name, own in keys.items()
        }
        self.schema = pa.schema(types)
        self.categorical = categorical_in_pandas(schemas[0])
        self.parts = [
            _Part(piece, self.schema, self.categorical, {name: values[at] for name, values in keys.items()})
            for at, fragment in enumerate(fragments)
            for piece in _split(fragment)
        ]


def _keys(folder: Path, files: list[str]) -> dict[str, pa.Array]:
    """Each file's values of the keys in its path. They are texts, and get their type as those of a CSV file do."""
    paths = [Path(file).relative_to(folder).parts[:-1] for file in files]
    pairs = [[part.split("=", 1) for part in parts if "=" in part] for parts in paths]
    found = [{unquote(name): unquote(text) for name, text in own} for own in pairs]
    keys = {}
    for name in dict.fromkeys(name for own in found for name in own):
        texts = [own.get(name, _NO_KEY) for own in found]
        keys[name] = spelled_values(pa.array([None if text == _NO_KEY else text for text in texts], pa.string()))
    return keys


def _common_type(fields: list[pa.Field]) -> pa.DataType:
    """A column may be whole numbers in one file, and decimals, texts or empty in the next."""
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.large_string()


def _split(fragment: Any) -> Iterator[Any]:
    groups: list[int] = []
    cells = 0
    for group in fragment.row_groups:
        if cells >= _CELLS_PER_PARTITION:
            yield fragment.subset(row_group_ids=groups)
            groups, cells = [], 0
        groups.append(group.id)
        cells += group.num_rows * len(fragment.physical_schema)
    yield fragment.subset(row_group_ids=groups)


class _Part:
    """Some row groups of one file, and the `keys` that its path gives."""

    def __init__(
        self, fragment: Any, schema: pa.Schema, categorical: frozenset[str], keys: dict[str, pa.Scalar]
    ) -> None:
        self.fragment, self.schema, self.categorical, self.keys = fragment, schema, categorical, keys

    def table(self, names: list[str]) -> pa.Table:
        """These columns. One that the file lacks is empty."""
        import pyarrow.dataset

        options = pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False)
        table = self.fragment.to_table(
            self.schema, names, batch_size=2**30, use_threads=False, fragment_scan_options=options
        )
        for name in self.keys.keys() & names:
            table = table.set_column(names.index(name), name, pa.repeat(self.keys[name], table.num_rows))
        return table


def _read(part: _Part, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes the `columns` that are needed."""
    names, held = part.schema.names if columns is None else columns, {*part.fragment.physical_schema.names, *part.keys}
    for name in names:
        if name not in held:
            raise DataError(f"{part.fragment.path} has no column {quoted(name)}. Give all the files the same columns.")
    return to_frame(part.table(names), part.categorical)
