"""From a frame of any library, or a dict of columns, to a pandas frame that later changes to it do not reach."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from logitlab.errors import DataError
from logitlab.reading.parquet import from_stored
from logitlab.wording import listing, quoted

# Before pandas 3 a shallow copy follows every later change to the original.
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def snapshot(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=not _COPIES_ON_WRITE)
    if isinstance(data, Mapping):
        return _from_columns(data)
    return from_stored(data if isinstance(data, pa.Table) else _to_arrow(data))


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    values = {name: _by_position(column) for name, column in columns.items()}
    lengths = {name: len(column) for name, column in values.items() if pd.api.types.is_list_like(column, False)}
    if len(set(lengths.values())) > 1:
        sizes = listing(f"{quoted(name)} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns differ in length: {sizes}. Give each one value a row.")
    try:
        return pd.DataFrame(values, index=None if lengths else [0])
    except (TypeError, ValueError) as error:
        raise DataError(f"These columns do not make a table ({error}). Give each as a flat list of values.") from error


def _by_position(column: Any) -> Any:
    """A Series is not aligned on its labels. Integers with a gap would become floats, which rounds long IDs."""
    if isinstance(column, pd.Series):
        return column.array
    if isinstance(column, list | tuple) and pd.api.types.infer_dtype(column) in ("integer", "integer-na"):
        objects = pd.Series(column, dtype=object)
        return objects if objects.hasnans else column
    return column


def _to_arrow(data: Any) -> pa.Table:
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
    return pa.table([_column_to_arrow(column) for column in frame.iter_columns()], frame.columns)


def _column_to_arrow(column: Any) -> Any:
    """A type that Arrow lacks, such as 128-bit integers or Python objects, comes as its text."""
    import narwhals

    if column.dtype != narwhals.Object:
        try:
            return column.to_arrow()
        except pa.ArrowException:
            pass
    return pa.array([None if value is None else str(value) for value in column.to_list()], pa.string())
