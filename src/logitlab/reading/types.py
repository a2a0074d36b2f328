"""The one place where a column's type is settled, whichever file or library it came from.

`to_frame` takes an Arrow table to pandas and loses nothing. `settled` is applied to a column when a model asks for it,
and gives one of a few plain types: numbers, truth values, texts, categories, or times. So a column that no model uses
is never interpreted, and cannot stop a fit.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.numerics.runtime.threads import over_columns

# The types that NumPy or pandas hold exactly. Any other stays in Arrow's form.
_PLAIN = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_timestamp,
    pa.types.is_date,
    pa.types.is_duration,
    pa.types.is_dictionary,
)
# What pandas calls the content of a column of Python objects, where Arrow has a type for it.
_TYPED_OBJECTS = ("integer", "decimal", "date")


def is_text(column: Any) -> bool:
    """Whether an Arrow column or field holds texts."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: Any) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def categorical_in_pandas(schema: pa.Schema) -> frozenset[str]:
    """The columns that were categoricals in the pandas frame that this table was made from, if it was."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return frozenset(column["field_name"] for column in columns if column["pandas_type"] == "categorical")


def to_frame(table: pa.Table, categorical: frozenset[str] = frozenset(), copy: bool = False) -> pd.DataFrame:
    """The table in pandas. `categorical` is from `categorical_in_pandas`.

    Without `copy`, a column may share its memory with Arrow's, and is then read-only.
    """

    def convert(place: int) -> Any:
        column, is_categorical = table.column(place), table.field(place).name in categorical
        if is_numeric(column) and not column.null_count and not is_categorical:
            values = column.to_numpy()  # In a small table, making a Series of each would take most of the time.
        else:
            values = _to_series(column, is_categorical)
        # Several chunks were copied to join them.
        return values.copy() if copy and column.num_chunks == 1 else values

    columns = over_columns(convert, range(table.num_columns), table.num_rows)
    frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(table.num_rows), copy=False)
    frame.columns = pd.Index(table.column_names)
    return frame


def _to_series(column: pa.ChunkedArray, categorical: bool = False) -> pd.Series:
    with suppress(pa.ArrowException, LookupError, ValueError):  # Such as a time zone that this machine does not know.
        if pa.types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        if categorical or pa.types.is_dictionary(column.type):
            return _categories(column, categorical)
        if any(is_kind(column.type) for is_kind in _PLAIN) or _is_from_pandas(column.type):
            return _plain(column)
    return pd.Series(pd.arrays.ArrowExtensionArray(column), copy=False)


def _is_from_pandas(kind: pa.DataType) -> bool:
    """A period, such as 2024Q1, or an interval."""
    return isinstance(kind, pa.ExtensionType) and kind.extension_name.startswith("pandas.")


@cache
def register_pandas_types() -> None:
    """Until pandas has given Arrow one period, Arrow reads those in a file as plain counts from 1970."""
    pa.array(pd.array([], "period[D]"))


def _plain(column: pa.ChunkedArray) -> pd.Series:
    """With a gap, pyarrow would make integers floats, which rounds long IDs, and truth values Python objects."""
    if column.null_count and pa.types.is_boolean(column.type):
        return column.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    if column.null_count and pa.types.is_integer(column.type):
        nullable = pd.UInt64Dtype() if column.type == pa.uint64() else pd.Int64Dtype()
        return column.to_pandas(types_mapper=lambda _: nullable)
    return column.to_pandas(date_as_object=False, use_threads=False)


def _categories(column: pa.ChunkedArray, categorical: bool) -> pd.Series:
    """A dictionary's order is kept only if someone chose it. Otherwise it is the order in which values appeared."""
    if not pa.types.is_dictionary(column.type):  # Parquet keeps a dictionary only of texts.
        return _plain(column).astype("category")
    chosen = categorical or column.type.ordered
    values = column.type.value_type
    if not (chosen or pa.types.is_string(values) or pa.types.is_large_string(values)):
        return _to_series(column.cast(values))  # A way to store numbers, such as a folder's key.
    series = column.to_pandas(use_threads=False)
    return series if chosen else series.cat.reorder_categories(series.cat.categories.sort_values())


def settled(series: pd.Series) -> pd.Series:
    """A column as it would be had it come from any other source."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__(), series)
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        return _from_objects(series)
    return series


def settled_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame from `to_frame`, with all its columns settled."""
    places = [place for place, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.ArrowDtype)]
    frame = frame.copy(deep=False) if places else frame
    for place in places:
        frame.isetitem(place, settled(frame.iloc[:, place]).array.copy())
    return frame


def bytes_as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame from `to_frame` that can be written as text: bytes, such as a map's shapes, are in hexadecimal."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and dtype.type is bytes:
            frame.isetitem(place, [None if cell is pd.NA else cell.hex() for cell in frame.iloc[:, place]])
    return frame


def _from_objects(series: pd.Series) -> pd.Series:
    content = pd.api.types.infer_dtype(series)
    if content in _TYPED_OBJECTS:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return _from_arrow(pa.chunked_array([pa.array(series)]), series)
    if content in ("floating", "mixed-integer-float", "decimal"):
        return series.where(series.notna(), np.nan).astype(np.float64)
    return series


def _from_arrow(column: pa.ChunkedArray, like: pd.Series) -> pd.Series:
    if pa.types.is_decimal(column.type):
        column = _decimals(column)
    elif pa.types.is_null(column.type):
        column = column.cast(pa.float64())
    return with_values(like, _to_series(column))


def _decimals(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """By way of their digits, since Arrow's own cast does not give the nearest float. Databases store IDs so too."""
    texts = column.cast(pa.string())
    if column.type.scale:
        return texts.cast(pa.float64())
    largest = pc.max(pc.abs(column)).as_py() or 0
    return texts.cast(pa.int64()) if largest <= np.iinfo(np.int64).max else texts


def with_values(series: pd.Series, values: pd.Series) -> pd.Series:
    """Other values under the name, the row labels and the `attrs` of a column."""
    result = pd.Series(values.array, series.index, name=series.name, copy=False)
    result.attrs = series.attrs
    return result


def stacked_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Partitions as one frame. Categories that differ are united, and stay sorted if they were so in each."""
    united = {
        name: _united_categories([frame[name] for frame in frames])
        for name in frames[0].columns
        if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in frames)
    }
    return pd.concat([_with_categories(frame, united) for frame in frames])


def _with_categories(frame: pd.DataFrame, categories: dict[str, pd.Index]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, united in categories.items():
        frame[name] = frame[name].cat.set_categories(united, ordered=False)
    return frame


def _united_categories(columns: list[pd.Series]) -> pd.Index:
    first, *others = (column.cat.categories for column in columns)
    united = first.append([own for own in others if len(own)]).unique()
    return united.sort_values() if all(own.is_monotonic_increasing for own in (first, *others)) else united
