"""The words for a model's unit of time, which only the name of its column of intervals can tell."""

import re
from typing import NamedTuple

from logitlab.reading.cells import label

_ADJECTIVES = {"hour": "hourly", "day": "daily", "week": "weekly", "month": "monthly", "year": "annual"}
_UNIT = re.compile(f"(?<![a-z])({'|'.join(_ADJECTIVES)})s?(?![a-z])")


class TimeUnit(NamedTuple):
    """`name` is a word such as "day", or None if the unit is not known."""

    name: str | None

    @staticmethod
    def of(interval: str | float | None) -> "TimeUnit":
        named = _UNIT.findall(interval.lower()) if isinstance(interval, str) else []
        return TimeUnit(named[0] if len(named) == 1 else None)

    def span(self, length: float | None = None) -> str:
        """As in "28 days" or "one unit of time"."""
        if length is None or length == 1:
            return f"one {self.name or 'unit of time'}"
        return f"{label(length)} {'units of time' if self.name is None else self.name + 's'}"

    def survival(self, length: float | None) -> str:
        """As in "daily survival". Any other length of time is stated among a result's conditions."""
        is_one_unit = length is None or length == 1
        return f"{_ADJECTIVES[self.name]} survival" if self.name and is_one_unit else "survival"
