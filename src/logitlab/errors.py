"""Errors, warnings and notes, and the wording that their messages share."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any


class LogitlabError(Exception):
    """The base of every error that logitlab raises."""


class DataError(LogitlabError):
    """The file or table cannot be used as it stands."""


class FormulaError(LogitlabError):
    """The formula is malformed, or does not suit the table."""


class OptionError(LogitlabError):
    """An argument has a value that cannot be used."""


class NotApplicableError(LogitlabError):
    """The call does not apply to this kind of fit."""


class ConvergenceError(LogitlabError):
    """The search for the estimates did not settle."""


class ModelFileError(LogitlabError):
    """The file is not a saved model that this release can open."""


class MissingExtraError(LogitlabError, ImportError):
    """The call needs a library that is not installed."""


class SeparationError(LogitlabError):
    """Some rows are predicted perfectly, so some coefficients have no finite estimate.

    Attributes
    ----------
    infinite_terms : list of str
        The coefficients without a finite estimate.
    separated_rows : int
        How many rows are predicted perfectly.
    """

    def __init__(self, message: str, infinite_terms: Sequence[str] = (), separated_rows: int = 0) -> None:
        super().__init__(message)
        self.infinite_terms = list(infinite_terms)
        self.separated_rows = separated_rows


class LogitlabWarning(UserWarning):
    """A doubt that needs the user's attention."""


class Note(str):
    """A fact to keep with a result. A `doubt` is also issued as a warning; `column` is what it concerns."""

    doubt: bool
    column: str | None

    def __new__(cls, text: str, doubt: bool = False, column: str | None = None) -> "Note":
        note = super().__new__(cls, text)
        note.doubt, note.column = doubt, column
        return note


def warn(notes: Iterable[Note]) -> None:
    """Issue each doubt once, attributed to the user's own line of code."""
    for text in dict.fromkeys(str(note) for note in notes if note.doubt):
        frame: FrameType | None = sys._getframe()
        depth = 1
        while frame is not None and frame.f_globals.get("__name__", "").startswith("logitlab."):
            frame, depth = frame.f_back, depth + 1
        warnings.warn(text, LogitlabWarning, stacklevel=depth)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """A user's value as it appears in a message."""
    text = printable(str(value))
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listing(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """Join items as in a sentence, counting those past `most`."""
    words = [printable(str(item)) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: float, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def row_list(positions: Any) -> str:
    """Name rows, given from 0, as the user counts them."""
    numbers = [int(position) + 1 for position in positions[:6]]
    if len(positions) == 1:
        return f"row {numbers[0]}"
    if len(positions) <= 6:
        return f"rows {listing(numbers)}"
    return f"{len(positions):,} rows ({', '.join(map(str, numbers))}, ...)"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {quoted(by_folded[nearest[0]])}?" if nearest else ""


def require_choice(option: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of an option's words."""
    if not isinstance(value, str) or value not in choices:
        allowed = listing(map(quoted, choices), most=20, last="or")
        raise OptionError(f"{option}= must be {allowed}, not {quoted(value)}.")


def require_fraction(option: str, value: Any, *, ends: bool = False) -> float:
    """Return a number between 0 and 1, which may equal them only if `ends`."""
    if hasattr(value, "__float__") and not getattr(value, "ndim", 0) and (0 < value < 1 or (ends and value in (0, 1))):
        return float(value)
    raise OptionError(f"{option}= must be a number between 0 and 1 (write 95% as 0.95), not {value!r}.")


def require_count(option: str, value: Any, least: int = 1, most: int = 10_000_000) -> int:
    """Return a whole number within its limits."""
    if hasattr(value, "__index__") and not getattr(value, "ndim", 0) and least <= value <= most:
        return int(value)
    raise OptionError(f"{option}= must be a whole number from {least:,} to {most:,}, not {value!r}.")


def require_flag(option: str, value: Any) -> bool:
    """Return True or False."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise OptionError(f"{option}= must be True or False, not {value!r}.")
    return bool(value)


def require_names(option: str, value: Any) -> list[str]:
    """Return a list of texts, given one text, several or None."""
    names = (
        [] if value is None else [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    )
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"{option}= takes a name or a list of names, not {quoted(value)}.")
    return names


def require_mapping(option: str, value: Any, example: str) -> dict[str, Any]:
    """Return a dict with texts as keys, which is empty for None."""
    if value is not None and not (hasattr(value, "keys") and all(isinstance(key, str) for key in dict(value))):
        raise OptionError(f"{option}= takes a dict such as {example}, not {quoted(value)}.")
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
