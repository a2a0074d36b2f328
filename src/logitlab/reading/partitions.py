"""A table that comes in partitions: a Dask frame, or a folder of Parquet files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from logitlab.arguments import require_extra
from logitlab.errors import DataError, NotApplicableError, OptionError
from logitlab.reading.parquet import parquet_files, read_lazily

_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask frame, and the folder that it reads if logitlab opened that."""

    frame: Any
    path: str | None = None
    # All the rows, if `frame` has only those within a subset.
    whole: "Partitions | None" = None

    @cached_property
    def header(self) -> pd.DataFrame:
        """The columns and their types, without rows."""
        from dask.dataframe.utils import make_meta

        return make_meta(self.frame)


def as_partitions(data: Any) -> Partitions | None:
    """The partitions of a Dask frame or a folder; None for any other data. Dask is not imported to find out."""
    if isinstance(data, str | os.PathLike):
        return _open_folder(Path(data).expanduser()) if data and os.path.isdir(os.path.expanduser(data)) else None
    kind = type(data)
    if hasattr(kind, "npartitions") and hasattr(kind, "to_delayed") and kind.__name__ == "DataFrame":
        return Partitions(data)
    return data if isinstance(data, Partitions) else None


def _open_folder(folder: Path) -> Partitions:
    path, files = folder.resolve(), parquet_files(folder.resolve())
    require_extra("dask.dataframe", "dask", "Reading a folder of Parquet files")
    with reading(str(path)):
        return Partitions(read_lazily(path, files), str(path))


@contextmanager
def reading(path: str | None) -> Iterator[None]:
    """Explain a failure to read the files."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(
            f"Cannot read {path or 'a partition'} ({error}). Check that every file is whole and has the same columns, "
            "and that every worker sees the files under the same path."
        ) from error


def needs_memory(what: str) -> NotApplicableError:
    return NotApplicableError(
        f"{what} needs the data in memory, and these come in partitions. Fit to frame.compute(), or to a sample that "
        "fits, such as frame.sample(frac=0.01).compute()."
    )


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send Dask's work to the scheduler at this address; with none, leave it where it is."""
    if address is None:
        yield
        return
    distributed = require_extra("distributed", "dask", "Running on a cluster")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` printed, "
            "such as tcp://HOST:8786."
        ) from error
    with client:
        yield
