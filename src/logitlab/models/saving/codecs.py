"""The pieces of which a schema is made. Each writes a value as plain JSON, and checks it on the way back.

Only what a schema names is ever built, so a file cannot choose what runs. Reading raises ValueError, TypeError or
KeyError on anything that writing could not have made.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats

# The square of a larger number would overflow.
_LARGEST = 1e150


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds or (type(value) is float and not math.isfinite(value)):
        raise TypeError(f"unexpected {type(value).__name__}")
    return value


def plain(*kinds: type) -> Codec:
    return Codec(
        lambda value: value.item() if isinstance(value, np.generic) else value, lambda value: expect(value, *kinds)
    )


TEXT, FLAG, WHOLE, NUMBER = plain(str), plain(bool), plain(int), plain(int, float)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda value: None if value is None else codec.read(value),
    )


def one_of(*texts: str) -> Codec:
    return Codec(str, lambda value: texts[texts.index(value)])


def listed(codec: Codec) -> Codec:
    """A tuple."""
    return Codec(
        lambda values: list(values) if codec is TEXT else list(map(codec.write, values)),
        lambda values: tuple(map(codec.read, expect(values, list))),
    )


def by_name(codec: Codec) -> Codec:
    """A dict whose keys are texts."""
    return Codec(
        lambda values: {name: codec.write(value) for name, value in values.items()},
        lambda values: {name: codec.read(value) for name, value in expect(values, dict).items()},
    )


def _write_array(array: Floats) -> dict[str, Any]:
    values = [number if math.isfinite(number) else None for number in array.ravel().tolist()]
    return {"shape": list(array.shape), "values": values}


def _read_array(record: Any) -> Floats:
    values = np.array(expect(record["values"], list), dtype=np.float64)
    if (np.abs(values) > _LARGEST).any():
        raise ValueError("a number is too large")
    return values.reshape(expect(record["shape"], list))


ARRAY = Codec(_write_array, _read_array)


class Attribute(NamedTuple):
    """A key whose value the code holds under another name."""

    name: str
    codec: Codec


def record(build: Callable[..., Any], **keys: Codec | Attribute) -> Codec:
    """An object with exactly these keys. Each is an attribute of the object, and an argument of `build`."""
    parts = {key: part if isinstance(part, Attribute) else Attribute(key, part) for key, part in keys.items()}

    def read(values: Any) -> Any:
        if expect(values, dict).keys() != parts.keys():
            raise KeyError(*(values.keys() ^ parts.keys()))
        return build(**{part.name: part.codec.read(values[key]) for key, part in parts.items()})

    return Codec(lambda value: {key: part.codec.write(getattr(value, part.name)) for key, part in parts.items()}, read)


def tagged(otherwise: Codec | None = None, **kinds: tuple[type, Codec]) -> Codec:
    """One of several classes, each with a record and a "type" that names it. Other values are `otherwise`'s."""

    def write(value: Any) -> Any:
        for tag, (kind, codec) in kinds.items():
            if isinstance(value, kind):
                return {"type": tag, **codec.write(value)}
        assert otherwise is not None
        return otherwise.write(value)

    def read(value: Any) -> Any:
        if otherwise is not None and not isinstance(value, dict):
            return otherwise.read(value)
        _, codec = kinds[expect(value, dict)["type"]]
        return codec.read({key: item for key, item in value.items() if key != "type"})

    return Codec(write, read)
