"""The intervals between visits, from one row a visit or from MARK's one row a nest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, find_column, missing_in, read_labels
from logitlab.design.new_groups import distinct_rows
from logitlab.errors import DataError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.cells import label
from logitlab.studies.visits.fates import ALIVE, DEAD, NOT_SEEN, REMOVED, Statuses
from logitlab.studies.visits.times import require_times
from logitlab.wording import counted, listing, quoted


class Intervals(NamedTuple):
    """Each interval takes its columns from one of the table's `rows`, and starts `delay` after that row's time.

    `left_out` counts, by the keys of `LEFT_OUT`, what gave no interval.
    """

    rows: Ints
    lengths: Floats
    died: Mask
    delay: Floats
    left_out: dict[str, int]


# What is counted, and why it gave no interval.
LEFT_OUT = {
    "no_status": ("row", "without a status"),
    "removed": ("interval", "that ended in a removal or a loss"),
    "never_alive": ("individual", "never seen alive"),
    "seen_once": ("individual", "seen alive only once"),
    "repeated": ("row", "of the dead or removed after the first"),
    "unobserved": ("interval", "after the last sign of life in a nest that did not fail"),
}


@dataclass(frozen=True)
class Individuals:
    """Each row's `number` among the individuals, which the `columns` identify together."""

    columns: Sequence[str]
    labels: Sequence[Factor]
    numbers: Ints

    @staticmethod
    def read(frame: pd.DataFrame, columns: Sequence[str]) -> "Individuals":
        labels = [read_labels(frame, name) for name in columns]
        for name, own in zip(columns, labels, strict=True):
            if (gaps := missing_in(own)) is not None:
                raise DataError(
                    f"{quoted(name)} is missing in {ROWS}, so it is not known who was visited. Fill it in, or remove "
                    f"{THOSE_ROWS}.",
                    "missing_id",
                    columns=[name],
                    rows=np.flatnonzero(gaps),
                )
        return Individuals(columns, labels, distinct_rows(labels, len(frame))[1])

    def error(self, pairs: Ints, fault: str, remedy: str, code: str) -> DataError:
        """About the first of these pairs of rows (2 × pairs), with a count of the others."""
        levels = [own.levels[own.codes[pairs[0, 0]]] for own in self.labels]
        named = ", ".join(f"{name} {quoted(level)}" for name, level in zip(self.columns, levels, strict=True))
        others = len(np.unique(self.numbers[pairs[0]])) - 1
        more = f" The same holds for {counted(others, 'other')}." if others else ""
        text = f"The individual with {named} {fault} ({ROWS}).{more} {remedy}"
        return DataError(text, code, columns=self.columns, levels=levels, rows=pairs[:, 0])


def between_visits(frame: pd.DataFrame, who: Individuals, time: str, times: Floats, statuses: Statuses) -> Intervals:
    """One interval from each visit that found an individual alive to the next, unless that found it removed.

    A missed visit makes the interval longer. One that was lost and is found alive again starts anew from there: to
    count the gap only for those that lived through it would flatter their survival.
    """
    status = read_labels(frame, statuses.column)
    fates = statuses.fates(status)
    require_times(np.where(fates == NOT_SEEN, 0.0, times), time)
    seen = np.flatnonzero(fates != NOT_SEEN)
    order = seen[np.lexsort((times[seen], who.numbers[seen]))]
    numbers, fates = who.numbers[order], fates[order]
    starts = np.flatnonzero(numbers[1:] == numbers[:-1])
    pairs = np.array([order[starts], order[starts + 1]])
    lengths = times[pairs[1]] - times[pairs[0]]
    if not lengths.all():
        twice = pairs[:, lengths == 0]
        remedy = (
            "Keep one of the rows. If the numbers start anew in each plot, name the plot's column too in "
            f"{keyword('id')}."
        )
        raise who.error(twice, f"stands twice at {_when(frame, time, twice[0, 0])}", remedy, "duplicate_visit")
    _refuse_returns(frame, who, time, order, fates, statuses)
    statuses.require_living(status[order], fates, starts)
    from_alive, end = fates[starts] == ALIVE, fates[starts + 1]
    kept = from_alive & (end != REMOVED)
    living_visits = np.bincount(numbers, fates == ALIVE)[np.bincount(numbers) > 0]
    followed = _count(np.bincount(numbers[starts[from_alive]]))
    left_out = {
        "no_status": len(frame) - len(seen),
        "removed": _count(from_alive & (end == REMOVED)),
        "never_alive": _count(living_visits == 0),
        "seen_once": _count(living_visits) - followed,
        "repeated": _count(~from_alive & (end != ALIVE)),
    }
    return Intervals(pairs[0, kept], lengths[kept], end[kept] == DEAD, np.zeros(_count(kept)), left_out)


def _count(marks: Any) -> int:
    return int(np.count_nonzero(marks))


def _refuse_returns(
    frame: pd.DataFrame, who: Individuals, time: str, order: Ints, fates: Ints, statuses: Statuses
) -> None:
    """`order` lists the rows by individual and time, and `fates` are in that order."""
    last_death = np.maximum.accumulate(np.where(fates == DEAD, np.arange(len(order)), -1))
    numbers = who.numbers[order]
    returns = np.flatnonzero((fates == ALIVE) & (last_death >= 0) & (numbers[last_death] == numbers))
    if not len(returns):
        return
    pairs = np.array([order[last_death[returns]], order[returns]])
    later = label(find_column(frame, statuses.column).iloc[pairs[1, 0]])
    fault = (
        f"is dead at {_when(frame, time, pairs[0, 0])}, and alive again, as {quoted(later)}, at "
        f"{_when(frame, time, pairs[1, 0])}"
    )
    remedy = (
        f"Correct its status, or give a new individual a new number. Check too that {keyword('event')} names every "
        "status of the dead, and no other."
    )
    raise who.error(pairs, fault, remedy, "returned_from_dead")


def _when(frame: pd.DataFrame, time: str, row: int) -> str:
    return f"{time} {label(find_column(frame, time).iloc[row])}"


def of_nests(frame: pd.DataFrame, names: Sequence[str], times: Sequence[Floats], statuses: Statuses) -> Intervals:
    """From the days on which each nest was found, last seen alive and last checked.

    A nest survived from the first to the second. One that failed did so between the second and the third.
    """
    status = read_labels(frame, statuses.column)
    fates = statuses.fates(status)
    statuses.require_living(status, fates, np.empty(0, np.intp))
    known = fates != NOT_SEEN
    for name, own in zip(names, times, strict=True):
        require_times(np.where(known, own, 0.0), name)
    found, last_alive, last_checked = times
    survived, after = last_alive - found, last_checked - last_alive
    _refuse_nests(
        known & ((survived < 0) | (after < 0)),
        f"{listing(map(quoted, names))} must be in that order in time, and are not",
        f"Correct {THOSE_ROWS}; or the order in {keyword('time')}, which is found, last alive, last checked.",
        names,
    )
    _refuse_nests(
        (fates == DEAD) & (after == 0),
        "A nest failed, yet was alive on the day when it was last checked,",
        f"Correct {THOSE_ROWS}, and check that {keyword('event')} is the status of the failed.",
        names,
    )
    is_interval = np.column_stack([known & (survived > 0), fates == DEAD])
    rows, died = np.nonzero(is_interval)
    left_out = {
        "no_status": _count(~known),
        "removed": _count((fates == REMOVED) & (after > 0)),
        "seen_once": _count(known & ~is_interval.any(axis=1)),
        "unobserved": _count((fates == ALIVE) & (after > 0)),
    }
    lengths = np.where(died, after[rows], survived[rows])
    return Intervals(rows, lengths, died == 1, np.where(died, survived[rows], 0.0), left_out)


def _refuse_nests(wrong: Mask, fault: str, remedy: str, names: Sequence[str]) -> None:
    if wrong.any():
        raise DataError(f"{fault} in {ROWS}. {remedy}", "bad_nest", columns=names, rows=np.flatnonzero(wrong))
