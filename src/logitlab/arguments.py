"""Checks of the arguments that users give."""

import importlib
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from logitlab.errors import MissingExtraError, OptionError
from logitlab.messages import keyword
from logitlab.wording import listing, quoted


def require_choice(option: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of an option's words."""
    if not isinstance(value, str) or value not in choices:
        allowed = listing(map(quoted, choices), most=20, last="or")
        raise OptionError(f"{keyword(option)} must be {allowed}, not {quoted(value)}.")


def require_fraction(option: str, value: Any, *, ends: bool = False) -> float:
    """Return a number between 0 and 1, which may equal them only if `ends`."""
    if hasattr(value, "__float__") and not getattr(value, "ndim", 0) and (0 < value < 1 or (ends and value in (0, 1))):
        return float(value)
    raise OptionError(f"{keyword(option)} must be a number between 0 and 1 (write 95% as 0.95), not {value!r}.")


def require_count(option: str, value: Any, least: int = 1, most: int = 10_000_000) -> int:
    """Return a whole number within its limits."""
    if hasattr(value, "__index__") and not getattr(value, "ndim", 0) and least <= value <= most:
        return int(value)
    raise OptionError(f"{keyword(option)} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def require_flag(option: str, value: Any) -> bool:
    """Return True or False."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise OptionError(f"{keyword(option)} must be True or False, not {value!r}.")
    return bool(value)


def require_names(option: str, value: Any) -> list[str]:
    """Return a list of texts, given one text, several or None."""
    if value is None:
        return []
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"{keyword(option)} takes a name or a list of names, not {quoted(value)}.")
    return names


def require_mapping(option: str, value: Any, example: str) -> dict[str, Any]:
    """Return a dict with texts as keys, which is empty for None."""
    if value is not None and not (hasattr(value, "keys") and all(isinstance(key, str) for key in dict(value))):
        raise OptionError(f"{keyword(option)} takes a dict such as {example}, not {quoted(value)}.")
    return {} if value is None else dict(value)


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a library that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'Install it with: pip install "logitlab[{extra}]"'
        ) from error


def name_or_number(option: str, value: Any) -> str | float | None:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < float("inf"):
        raise OptionError(f"{keyword(option)} takes the name of a column, or one positive number for all rows.")
    return float(value)
