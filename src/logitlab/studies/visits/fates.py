"""What each visit's status says: alive, dead, removed, or not seen."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitlab.design.columns import Factor
from logitlab.errors import DataError, OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Ints, Mask
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted, suggestion

ALIVE, DEAD, REMOVED, NOT_SEEN = range(4)
_LIFE = re.compile(r"a?live|living|surv|active|healthy|success|fledg|hatch|ingrow|recruit", re.IGNORECASE)
_LOSS = re.compile(
    r"dead|died|mort|kill|fail|(de)?predat|abandon|cut|fell|harvest|thin|remov|lost|miss|not\b|unknown", re.IGNORECASE
)


@dataclass(frozen=True)
class Statuses:
    """The values of the status `column` that the user named. If `alive` is empty, all others are alive."""

    column: str
    event: tuple[str, ...]
    removed: tuple[str, ...]
    alive: tuple[str, ...]

    @staticmethod
    def read(column: str, event: Any, removed: Any, alive: Any) -> "Statuses":
        statuses = Statuses(column, _labels(event), _labels(removed), _labels(alive))
        if not statuses.event:
            raise OptionError(f"Give the status of the dead, as in {keyword('event', 'dead')}.")
        return statuses

    def fates(self, status: Factor) -> Ints:
        """Each row's fate."""
        of_level = np.full(len(status.levels), NOT_SEEN if self.alive else ALIVE)
        is_named = np.zeros(len(status.levels), dtype=bool)
        for fate, values in ((DEAD, self.event), (REMOVED, self.removed), (ALIVE, self.alive)):
            codes = _codes_of(values, status)
            if is_named[codes].any():
                twice = status.levels[codes[is_named[codes].argmax()]]
                raise OptionError(f"The status {quoted(twice)} was given two meanings. Give it one.")
            of_level[codes], is_named[codes] = fate, True
        self._require_event(status, of_level)
        if (of_level == NOT_SEEN).any():
            raise self._unclear(status, of_level == NOT_SEEN)
        return np.asarray(status.spread(of_level, NOT_SEEN))

    def _require_event(self, status: Factor, of_level: Ints) -> None:
        """A study may have no deaths, but a status that is never found is more often misspelled."""
        if (of_level == DEAD).any() or self.alive:
            return
        if all(level in ("0", "FALSE") or _LIFE.match(level) for level in _levels(status, of_level == ALIVE)):
            return
        raise DataError(
            f"Column {quoted(self.column)} is never {listing(map(quoted, self.event), last='or')}."
            f"{suggestion(self.event[0], status.levels)} It holds {listing(map(quoted, status.levels), most=10)}. Give "
            f"the status of the dead with {keyword('event')}; if none died, name the living with {keyword('alive')}.",
            "no_such_event",
            columns=[self.column],
            levels=status.levels,
        )

    def require_living(self, status: Factor, fates: Ints, starts: Ints) -> None:
        """Stop at a status that counts as alive only because it was not named, and may well mean something else.

        The visits are in order, and `starts` are those that the same individual's next visit follows. A status shows
        itself to be alive by its name, by being the usual one, or when a later visit finds a change of status.
        """
        unnamed = status[fates == ALIVE].counts()
        if self.alive or np.count_nonzero(unnamed) < 2:
            return
        changes = starts[(status.codes[starts] != status.codes[starts + 1]) & (fates[starts + 1] != REMOVED)]
        is_shown = status[changes].counts() > 0
        is_shown[unnamed.argmax()] = True
        is_shown |= [bool(_LIFE.match(level)) for level in status.levels]
        is_shown &= [not _LOSS.match(level) for level in status.levels]
        if (doubtful := (unnamed > 0) & ~is_shown).any():
            raise self._unclear(status, doubtful)

    def _unclear(self, status: Factor, doubtful: Mask) -> DataError:
        levels = _levels(status, doubtful)
        return DataError(
            f"What does {listing(map(quoted, levels), last='or')} in column {quoted(self.column)} mean? Name each "
            f"status of the dead in {keyword('event')}, and of those that were cut or lost in {keyword('removed')}. "
            f"If it means alive, name every status of the living in {keyword('alive')}.",
            "unclear_status",
            columns=[self.column],
            levels=levels,
        )


def _labels(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    return tuple(map(label, values if isinstance(values, Iterable) and not isinstance(values, str) else [values]))


def _codes_of(values: tuple[str, ...], status: Factor) -> Ints:
    codes = Factor(np.arange(len(values), dtype=np.int32), values).on_levels(status.levels).codes
    return np.asarray(codes[codes >= 0], np.intp)


def _levels(status: Factor, chosen: Mask) -> list[str]:
    return [status.levels[code] for code in np.flatnonzero(chosen)]
