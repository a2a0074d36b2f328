"""Frozen dataclasses to plain JSON values and back, checked against their annotations.

Only a type that the annotations name is ever built, so a file cannot choose what runs.
"""

import dataclasses
import math
import types
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from logitlab.errors import Note

# The square of a larger number would overflow.
_LARGEST = 1e150
_hints: Any = cache(get_type_hints)


def encode(value: Any, kind: Any) -> Any:
    """The JSON form of a value of the annotated type `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if origin in (Union, types.UnionType):
        records = [option for option in arguments if dataclasses.is_dataclass(option)]
        if len(records) > 1 and dataclasses.is_dataclass(value):
            return {"type": type(value).__name__, **encode(value, type(value))}
        containers = [option for option in arguments if isinstance(value, _container(option))]
        return encode(value, containers[0] if containers else type(value))
    if dataclasses.is_dataclass(value):
        hints = _hints(type(value))
        return {part.name: encode(getattr(value, part.name), hints[part.name]) for part in dataclasses.fields(value)}
    if kind is Note:
        return {"text": str(value), "doubt": value.doubt}
    if isinstance(value, np.ndarray):
        values = [number if math.isfinite(number) else None for number in value.ravel().tolist()]
        return {"shape": list(value.shape), "values": values}
    if origin is dict:
        return {key: encode(item, arguments[1]) for key, item in value.items()}
    if origin is tuple:
        return list(value) if arguments[0] is str else [encode(item, arguments[0]) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _container(kind: Any) -> Any:
    origin = get_origin(kind)
    return origin if origin in (tuple, dict, np.ndarray) else ()


def decode(value: Any, kind: Any) -> Any:
    """The inverse of `encode`. Raises ValueError, TypeError or KeyError on anything that it could not have made."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return _decode_union(value, arguments)
    if origin is Literal:
        return arguments[arguments.index(value)]
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        hints = _hints(kind)
        return kind(**{key: decode(item, hints[key]) for key, item in _expect(value, dict).items()})
    if kind is Note:
        return Note(_expect(value["text"], str), _expect(value["doubt"], bool))
    if origin is np.ndarray:
        values = np.array(_expect(value["values"], list), dtype=np.float64)
        if (np.abs(values) > _LARGEST).any():
            raise ValueError("a number is too large")
        return values.reshape(_expect(value["shape"], list))
    if origin is dict:
        return {key: decode(item, arguments[1]) for key, item in _expect(value, dict).items()}
    if origin is tuple:
        return tuple(decode(item, arguments[0]) for item in _expect(value, list))
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return value
    return _expect(value, None if kind is float else kind)


def _decode_union(value: Any, options: tuple[Any, ...]) -> Any:
    if isinstance(value, dict) and "type" in value:
        records = {option.__name__: option for option in options if hasattr(option, "__dataclass_fields__")}
        return decode({key: item for key, item in value.items() if key != "type"}, records[value["type"]])
    if type(value) in options and not isinstance(value, float):
        return value
    return decode(value, next((option for option in options if option not in (str, types.NoneType)), str))


def _expect(value: Any, kind: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"unexpected {type(value).__name__}")
    return value
