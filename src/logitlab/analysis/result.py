"""The base of results that are more than one table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from logitlab.errors import Note
from logitlab.files import PathLike


class Presenter(Protocol):
    """What turns results into words and pages. That is a higher layer's job, so the package hands one in."""

    def as_text(self, result: "Result") -> str: ...

    def as_html(self, result: "Result") -> str: ...

    def write_report(self, result: "Result", path: PathLike) -> None: ...


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Tables and numbers, with the `notes` that go with them."""

    notes: tuple[Note, ...] = field(default=(), kw_only=True)

    load_presenter: ClassVar[Callable[[], Presenter]]

    def report(self, path: PathLike) -> None:
        """Write this result, with its pictures, as one HTML file that works offline."""
        Result.load_presenter().write_report(self, path)

    def __repr__(self) -> str:
        return Result.load_presenter().as_text(self)

    def _repr_html_(self) -> str:
        return Result.load_presenter().as_html(self)
