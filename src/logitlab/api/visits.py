"""The public call that turns visits into intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from logitlab.errors import warn
from logitlab.reading.table import as_table
from logitlab.studies.visits import remeasurements as visits


def remeasurements(
    table: Any,
    id: str | Sequence[str] | None = None,
    time: str | Sequence[str] = "time",
    status: str = "status",
    event: Any = 1,
    removed: Any = None,
    *,
    alive: Any = None,
    unit: str | None = None,
    advance: Mapping[str, float] | None = None,
    interval: str = "interval",
) -> pd.DataFrame:
    """Turn one row a visit into one row an interval, to fit with `interval="interval"`.

    An interval runs from a visit that found the tree, nest or animal alive to its next visit. So one that appears later
    joins from then on, a missed visit makes the interval longer, and the dead need no measurements.

    Parameters
    ----------
    table : table or path
    id : str or list of str
        The column that tells individuals apart; or several, such as plot and tree, if numbers start anew in each plot.
    time : str or list of str
        The column with each visit's year, day or date. For MARK's one row a nest, the three columns that say when it
        was found, last seen alive and last checked; `id` is then not needed.
    status : str
        The column that says what was found. An empty cell is a missed visit.
    event : value or list
        The status of the dead.
    removed : value or list, optional
        The status of those that were cut or lost. The interval that ends so is left out, since its outcome is unknown.
    alive : value or list, optional
        The status of the living. By default all others, but one that may mean something else is an error.
    unit : {"days", "years", "weeks", "hours"}, optional
        For dates, the unit of the intervals. By default days.
    advance : dict, optional
        For one row a nest: the columns that hold their value on the day of finding, and how much they grow in a day,
        as in `{"age": 1}`. Each interval gets their value at its own start.
    interval : str
        The name of the new column. If that is "days" or "years", a fit's results speak of days or years.

    Returns
    -------
    DataFrame
        The columns with their values at each interval's start; the status as 1 for the event and otherwise 0; and
        `interval`. One row a nest also gets `start`. `.attrs["left_out"]` counts what gave no interval, and
        `.attrs["notes"]` says it in words.

    Raises
    ------
    DataError
        If an individual returns from the dead, or stands twice at one time. The error names it.

    Examples
    --------
    >>> visits = {"tree": [7, 7, 7], "year": [2005, 2010, 2016], "dbh": [12.5, 14.1, None], "dead": [0, 0, 1]}
    >>> ll.remeasurements(visits, id="tree", time="year", status="dead")
       tree  year   dbh  dead  interval
    0     7  2005  12.5     0       5.0
    1     7  2010  14.1     1       6.0
    """
    options = visits.VisitOptions(id, time, status, event, removed, alive, unit, advance, interval)
    frame, notes = visits.remeasurements(as_table(table), options)
    warn(notes)
    return frame
