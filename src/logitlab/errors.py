"""Errors, warnings and notes. Each carries a `Message`, which holds what it concerns as data."""

import copy
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self, TypeVar

from logitlab.messages import PYTHON, Message, Spelling

T = TypeVar("T")


class LogitlabError(Exception):
    """The base of every error that logitlab raises.

    Attributes
    ----------
    code : str
        The kind of fault, such as "separation". Programs should look at this, and not at the words.
    columns, levels : tuple of str
    rows : sequence of int
        What it concerns. Rows are positions in the table, counted from 0.
    remedy : dict
        The options that the message names, each with the value that it suggests, or None.
    notes : tuple of str
        What had been noticed before the failure.
    """

    default_code = "error"

    def __init__(self, text: str, code: str | None = None, **concerning: Any) -> None:
        self.message = text if isinstance(text, Message) else Message(text, code or self.default_code, **concerning)
        self.notes: tuple[Note, ...] = ()
        super().__init__(self.message)

    @property
    def code(self) -> str:
        return self.message.code

    @property
    def columns(self) -> tuple[str, ...]:
        return self.message.columns

    @property
    def levels(self) -> tuple[str, ...]:
        return self.message.levels

    @property
    def rows(self) -> Any:
        return self.message.rows

    @property
    def remedy(self) -> dict[str, Any]:
        return self.message.remedy

    def spelled(self, spelling: Spelling) -> str:
        """The message, followed by the notes that may explain it."""
        lines = [self.message.spelled(spelling), *(f"Note: {note.spelled(spelling)}" for note in self.notes)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.spelled(PYTHON)

    def with_message(self, message: Message) -> Self:
        """The same error in other words."""
        error = copy.copy(self)
        error.message, error.args = message, (message,)
        return error


class DataError(LogitlabError):
    """The file or table cannot be used as it stands."""

    default_code = "bad_data"


class FormulaError(LogitlabError):
    """The formula is malformed, or does not suit the table."""

    default_code = "bad_formula"


class OptionError(LogitlabError):
    """An argument has a value that cannot be used."""

    default_code = "bad_option"


class NotApplicableError(LogitlabError):
    """The call does not apply to this kind of fit."""

    default_code = "not_applicable"


class ConvergenceError(LogitlabError):
    """The search for the estimates did not settle."""

    default_code = "not_converged"


class ModelFileError(LogitlabError):
    """The file is not a saved model that this release can open."""

    default_code = "bad_model_file"


class MissingExtraError(LogitlabError, ImportError):
    """The call needs a library that is not installed."""

    default_code = "missing_extra"


class SeparationError(LogitlabError):
    """Some rows are predicted perfectly, so some coefficients have no finite estimate.

    Attributes
    ----------
    infinite_terms : list of str
        The coefficients without a finite estimate.
    separated_rows : int
        How many rows are predicted perfectly.
    """

    default_code = "separation"

    def __init__(
        self, text: str, infinite_terms: Sequence[str] = (), separated_rows: int = 0, **concerning: Any
    ) -> None:
        super().__init__(text, **concerning)
        self.infinite_terms = list(infinite_terms)
        self.separated_rows = separated_rows


class LogitlabWarning(UserWarning):
    """A doubt that needs the user's attention. Its argument is the note."""


class Note(Message):
    """A fact to keep with a result. A `doubt` is also issued as a warning."""

    doubt: bool

    def __new__(cls, template: str, code: str, doubt: bool = False, **concerning: Any) -> Self:
        note = super().__new__(cls, template, code, **concerning)
        note.doubt = doubt
        return note

    def as_fact(self) -> "Note":
        """The same note, for a place where its warning has been given already."""
        return self.changed(doubt=False)


def warn(notes: Iterable[Note]) -> None:
    """Issue each doubt once, attributed to the user's own line of code."""
    for note in dict.fromkeys(note for note in notes if note.doubt):
        frame: FrameType | None = sys._getframe()
        depth = 1
        while frame is not None and frame.f_globals.get("__name__", "").startswith("logitlab."):
            frame, depth = frame.f_back, depth + 1
        warnings.warn(LogitlabWarning(note), stacklevel=depth)


def warned(result: T) -> T:
    """A result, once its doubts have been issued."""
    warn(getattr(result, "notes", ()))
    return result


@contextmanager
def reporting(notes: list[Note]) -> Iterator[None]:
    """If the block fails, its error carries these notes, as far as they had been gathered."""
    try:
        yield
    except LogitlabError as error:
        error.notes = tuple(dict.fromkeys([*notes, *error.notes]))
        raise
