"""The base of results that are more than one table."""

from dataclasses import dataclass, field
from typing import TypeVar

from logitlab.errors import Note

T = TypeVar("T")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Tables and numbers, with the `notes` that go with them. The api layer adds printing."""

    notes: tuple[Note, ...] = field(default=(), kw_only=True)

    def shown(self, result: T) -> T:
        """A result that one of this one's methods made, presented as this one is."""
        return result
