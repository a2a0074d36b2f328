"""Results as JSON and CSV, for other programs."""

import dataclasses
import json
import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logitlab.present.document import flattened
from logitlab.reading.cells import label

# A spreadsheet runs a cell that starts like this as a formula, unless it is a number, or a lone + or - for growth.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NEEDS_QUOTES = r'[",;\t\r\n]'
_HARMLESS = r"^[-+]?([0-9., ]*[0-9]([eE][-+]?[0-9]+)? ?%?)?$"


def as_json(result: Any) -> str:
    return json.dumps(_plain(result), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return _plain(_records(flattened(value)))
    if hasattr(value, "to_dict"):
        return _plain(value.to_dict())
    if dataclasses.is_dataclass(value):
        shown = (part.name for part in dataclasses.fields(value) if part.repr)
        return {name: _plain(getattr(value, name)) for name in shown}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bytes):
        return value.hex()
    return label(value) if isinstance(value, pd.Timestamp) else value


def _records(frame: pd.DataFrame) -> Any:
    """An object holds a key once, so a second column x becomes x_2. A 32-bit 0.65 stays 0.65."""
    names, columns = set(map(str, frame.columns)), dict[str, Any]()
    for name, values in frame.items():
        key, count = str(name), 1
        while key in columns or (count > 1 and key in names):
            count += 1
            key = f"{name}_{count}"
        columns[key] = values.to_numpy().astype(str).astype(float) if values.dtype == np.float32 else values.array
    return pd.DataFrame(columns, pd.RangeIndex(len(frame))).to_dict("records")


def as_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 CSV in which no text is a formula: one that would be gets the spreadsheet's leading apostrophe."""
    frame = flattened(frame)
    names = _defused(pa.array(list(map(str, frame.columns)), pa.string())).to_pylist()
    columns = [_column(values) for _, values in frame.items()]
    texts = [pa.array(names, pa.string()), *(column for column in columns if pa.types.is_string(column.type))]
    plain = not any(pc.any(pc.match_substring_regex(text, _NEEDS_QUOTES)).as_py() for text in texts)
    out = pa.BufferOutputStream()
    if plain:
        out.write(f"{','.join(names)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=not plain, quoting_style="none" if plain else "needed")
    pyarrow.csv.write_csv(pa.table(columns, names), out, options)
    return bytes(out.getvalue())


def _column(values: pd.Series) -> Any:
    if values.dtype.kind in "iufb":
        return pa.array(values)
    return _defused(_texts(values))


def _texts(values: pd.Series) -> Any:
    if values.dtype.kind in "iufb":
        return pa.array(values).cast(pa.string())
    if values.dtype.type is list:  # As an array, a long one would be cut short.
        return pa.array([None if cell is pd.NA else str(cell) for cell in values], pa.string())
    return pa.array(values.astype("string")).cast(pa.string())


def spelled_out(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """The frame with its first columns as CSV spells them, so that they are not rounded as results are."""
    frame = frame.copy(deep=False)
    for place in range(count):
        frame.isetitem(place, _texts(frame.iloc[:, place]).to_pylist())
    return frame


def _defused(texts: Any) -> Any:
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def side_by_side(given: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """The user's columns and then ours, renamed where a name is already taken."""

    def free(name: str) -> str:
        return free(f"predicted_{name}") if name in given.columns else name

    return pd.concat([given, added.rename(columns=free)], axis=1)
