"""The table of intervals that `ll.remeasurements` gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arguments import require_names
from logitlab.design.columns import case_doubt, find_column, has_column, read_labels
from logitlab.design.used_rows import read_advance, read_amounts
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.models.exposure import is_named_as_age
from logitlab.reading.table import Table
from logitlab.studies.visits.fates import Statuses
from logitlab.studies.visits.intervals import LEFT_OUT, Individuals, Intervals, between_visits, of_nests
from logitlab.studies.visits.times import read_times
from logitlab.wording import counted, listing, quoted

START = "start"


@dataclass(frozen=True)
class VisitOptions:
    """The options of `ll.remeasurements`, as they were given."""

    id: str | Sequence[str] | None
    time: str | Sequence[str]
    status: str
    event: Any
    removed: Any
    alive: Any
    unit: str | None
    advance: Any
    interval: str


def remeasurements(table: Table, options: VisitOptions) -> tuple[pd.DataFrame, list[Note]]:
    """One row an interval, with the counts of what was left out in its `attrs`; and the notes."""
    frame, ids, names = table.frame, require_names("id", options.id), require_names("time", options.time)
    statuses = Statuses.read(options.status, options.event, options.removed, options.alive)
    advance, one_row_each = dict(read_advance(options.advance)), len(names) == 3
    _require_layout(ids, names, advance)
    _require_free(frame, options.interval, one_row_each)
    who = Individuals.read(frame, ids)
    times, notes = read_times(frame, names, options.unit)
    if one_row_each:
        intervals = of_nests(frame, names, times, statuses)
        notes += [] if options.advance is not None else _age_doubts(frame, names[0])
    else:
        intervals = between_visits(frame, who, names[0], times[0], statuses)
        notes += _fledging_doubts(frame, options.status, intervals)
    notes += filter(None, map(case_doubt, ids, who.labels))
    notes = [*table.notes_on([*ids, *names, options.status]), _account(intervals, len(frame), options.status), *notes]
    result = table.cells.iloc[intervals.rows].reset_index(drop=True)
    result[find_column(frame, options.status).name] = intervals.died.astype(np.int64)
    if one_row_each:
        found, last_alive = (find_column(table.cells, name).iloc[intervals.rows] for name in names[:2])
        result[START] = found.reset_index(drop=True).mask(intervals.died, last_alive.reset_index(drop=True))
    for name, step in advance.items():
        result[find_column(frame, name).name] = read_amounts(frame, name)[intervals.rows] + step * intervals.delay
    result[options.interval] = intervals.lengths
    result.attrs = frame.attrs | {"left_out": intervals.left_out, "notes": list(map(str, notes))}
    return result, notes


def _require_layout(ids: list[str], times: list[str], advance: dict[str, float]) -> None:
    if len(times) not in (1, 3):
        raise OptionError(
            f"{keyword('time')} takes the column with the time of each visit; or, for one row a nest, the three "
            "columns that say when it was found, last seen alive and last checked."
        )
    if len(times) == 1 and not ids:
        raise OptionError(f"Say which column tells the individuals apart, as in {keyword('id', 'tree')}.")
    if len(times) == 1 and advance:
        raise OptionError(
            f"With one row a visit, each interval already has the values of its start. Give {keyword('advance')} to "
            "the fit, and leave it out here."
        )


def _require_free(frame: pd.DataFrame, interval: str, adds_start: bool) -> None:
    """No new column may replace one of the user's."""
    if not len(frame):
        raise DataError("The table has no rows. Give one row for each visit.")
    if not isinstance(interval, str) or not interval or (adds_start and interval == START):
        raise OptionError(
            f"{keyword('interval')} takes a name for the new column, as in {keyword('interval', 'days')}."
        )
    if has_column(frame, interval):
        raise DataError(
            f"The table has a column {quoted(interval)} already. Give the new one another name with "
            f"{keyword('interval')}.",
            columns=[interval],
        )
    if adds_start and has_column(frame, START):
        raise DataError(
            f'The table has a column "{START}" already, which would be replaced. Rename it.', columns=[START]
        )


def _age_doubts(frame: pd.DataFrame, found: str) -> list[Note]:
    ages = [name for name in map(str, frame.columns) if is_named_as_age(name)]
    if not ages:
        return []
    text = (
        f"The row in which a nest fails starts later than {quoted(found)}, yet {quoted(ages[0])} was copied to it "
        f"unchanged. If that is the nest's age, give {keyword('advance', {ages[0]: 1})}."
    )
    return [Note(text, "age_not_advanced", doubt=True, columns=ages[:1])]


def _fledging_doubts(frame: pd.DataFrame, name: str, intervals: Intervals) -> list[Note]:
    status = read_labels(frame, name)
    codes = [code for code, level in enumerate(status.levels) if level.lower().startswith("fledged")]
    rows = intervals.rows[np.isin(status.codes[intervals.rows], codes)]
    text = (
        f"A nest had fledged in {ROWS} and was visited again. That time counts as survived, though the nest could no "
        "longer fail. Remove the visits after the first that found it fledged."
    )
    return [Note(text, "after_fledging", doubt=True, columns=[name], rows=np.sort(rows))] if len(rows) else []


def _account(intervals: Intervals, rows: int, status: str) -> Note:
    """The note on what was made and what was left out; an error if nothing was made."""
    reasons = [
        f"{counted(count, LEFT_OUT[key][0])} {LEFT_OUT[key][1]}" for key, count in intervals.left_out.items() if count
    ]
    left_out = f" Left out: {listing(reasons)}." if reasons else ""
    if not len(intervals.rows):
        raise DataError(
            f"No individual was seen alive and then visited again, so there are no intervals.{left_out} Check "
            f"{keyword('id')} and {keyword('event')}.",
            "no_intervals",
        )
    text = (
        f"{counted(rows, 'row')} gave {counted(len(intervals.rows), 'interval')}. {quoted(status)} is 1 in the "
        f"{np.count_nonzero(intervals.died):,} that ended with the event, and otherwise 0.{left_out}"
    )
    return Note(text, "intervals")
