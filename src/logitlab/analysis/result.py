"""The base of results that are more than one table."""

from dataclasses import dataclass, field

from logitlab.errors import Note


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Tables and numbers, with the `notes` that go with them. The api layer adds printing."""

    notes: tuple[Note, ...] = field(default=(), kw_only=True)
