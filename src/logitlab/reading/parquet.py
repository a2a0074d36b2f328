"""A folder of Parquet files as a Dask frame.

Dask's own reader copies each partition twice and reads on threads of its own, which triples the memory in use.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from logitlab.errors import DataError
from logitlab.wording import quoted

# A file is split at its row groups into partitions of about this size.
_CELLS_PER_PARTITION = 8_000_000


def parquet_files(folder: Path) -> list[str]:
    """In the order of their names, with part.2 before part.10. Hidden files and those like _metadata are not data."""
    files = (
        str(file)
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq")
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    return sorted(files, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name))


def read_lazily(folder: Path, files: list[str]) -> Any:
    """Subfolders named like year=2024 give a column. An index that pandas stored without a name is left out."""
    import dask.dataframe

    dataset = pyarrow.dataset.dataset(files, format="parquet", partitioning="hive", partition_base_dir=str(folder))
    fragments = list(dataset.get_fragments())
    # A column may be whole numbers in one file and decimals in the next, or empty throughout one.
    schemas = [dataset.schema, *(fragment.physical_schema for fragment in fragments)]
    schema = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    names = [name for name in schema.names if not re.fullmatch(r"__\w*index\w*__", name)]
    parts = [_Part(part, schema, names) for fragment in fragments for part in _split(fragment)]
    return dask.dataframe.from_map(
        _read, parts, meta=_as_frame(schema.empty_table().select(names)), enforce_metadata=False
    )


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
    def __init__(self, fragment: Any, schema: pa.Schema, names: list[str]) -> None:
        self.fragment, self.schema, self.names = fragment, schema, names


def _read(part: _Part, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes the `columns` that are needed."""
    fragment, names = part.fragment, part.names if columns is None else columns
    held = {*fragment.physical_schema.names, *pyarrow.dataset.get_partition_keys(fragment.partition_expression)}
    for name in names:
        if name not in held and f"{name}=" not in fragment.path:
            raise DataError(f"{fragment.path} has no column {quoted(name)}. Give all the files the same columns.")
    options = pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False)
    table = fragment.to_table(part.schema, names, batch_size=2**30, use_threads=False, fragment_scan_options=options)
    return _as_frame(table)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(split_blocks=True, date_as_object=False, use_threads=False)
