"""What happens to the rows besides their deaths, and the account of it.

A period starts with thinning. Then trees die, the others grow, and recruits join. The user's own function stands
between two periods, so what it removes or adds counts in the later one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, has_column
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, LogitlabError, OptionError
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.table import as_table
from logitlab.studies.stands.cohort import LEFT, ROW, Cohort, Grown, Ledger, ProjectionPlan
from logitlab.studies.stands.management import grown, in_parts
from logitlab.studies.stands.units import with_columns

_TAKES_ROWS = "grow= must return the table that it was given, with its changes."


class _Rows(NamedTuple):
    """Rows on their way to the next period, with their places in the last cohort (-1 if new)."""

    frame: pd.DataFrame
    origins: Ints
    amounts: Floats

    def take(self, rows: Ints) -> "_Rows":
        return _Rows(self.frame.take(rows), self.origins[rows], self.amounts[rows])


class Changes:
    """One course of the plan's regime. With `random`, whole rows are removed, and the dead are dropped."""

    def __init__(self, plan: ProjectionPlan, cohort: Cohort, random: np.random.Generator | None = None) -> None:
        self._plan, self._regime, self._random = plan, plan.regime, random
        shape, crowding = (plan.units.count, plan.periods), plan.regime.crowding
        self.ledger = Ledger(basal_area=np.zeros(shape) if crowding.knows_areas else None)
        if plan.regime.is_active:
            self.ledger.removals, self.ledger.recruits, self.ledger.arrivals = np.zeros((3, *shape))
        self._usual_amount = 1.0
        if random is not None and plan.regime.ingrowth is not None and cohort.amounts.any():
            self._usual_amount = float(np.median(cohort.amounts[cohort.amounts > 0]))

    def at_start(self, cohort: Cohort) -> Grown | None:
        """The rows after the first period's thinning, if there is any."""
        if self._regime.thinning is None or not self._plan.periods:
            return None
        rows = _Rows(cohort.frame, np.arange(len(cohort.amounts)), cohort.amounts)
        with _explained("In period 1: "):
            thinned = self._thinned(rows, 1)
            return None if thinned is rows else self._next(cohort, cohort.amounts, thinned)

    def after(self, cohort: Cohort, left: Floats, period: int) -> Grown | None:
        """Close a period (from 1) of which each row has this much `left`. Return the next one's rows if they differ."""
        plan, is_last = self._plan, period == self._plan.periods
        rows = _Rows(cohort.frame, np.arange(len(left)), left)
        if not self._regime.is_active:
            self._record_areas(cohort, left, rows, period)
            if is_last:
                self.ledger.trees, self.ledger.amounts = plan.advanced(cohort.frame, period * plan.length), left
            return None
        if self._random is not None:
            rows = rows.take(np.flatnonzero(left))
        place = f"After period {period}: "
        if self._regime.function is not None and not is_last and left.any():
            place = f"In the table that grow= returned after period {period}: "
            rows = self._by_function(cohort, left, rows, period, place)
        with _explained(place):
            frame = grown(rows.frame, self._regime.growth, period)
            rows = rows._replace(frame=plan.advanced(frame, plan.length, but=self._set_by_growth))
            self._record_areas(cohort, left, rows, period)
            rows = self._with_recruits(rows, period)
            if not is_last:
                return self._next(cohort, left, self._thinned(self._followed(rows), period + 1))
            self.ledger.trees, self.ledger.amounts = self._followed(rows, all_measures=True).frame, rows.amounts
        if self._regime.function is not None and self.ledger.basal_area is not None:
            self.ledger.basal_area[:, -1] = np.nan  # The function is not asked for the last period's growth.
        return None

    @property
    def _set_by_growth(self) -> set[str]:
        return {*self._regime.growth, *self.ledger.changed}

    def _next(self, cohort: Cohort, left: Floats, rows: _Rows) -> Grown:
        after = self._plan.read(with_columns(rows.frame, {self._plan.column: rows.amounts}), cohort.spec)
        # The place -1, of a new row, finds the value that is appended.
        first, before = np.append(cohort.first_amounts, 0.0)[rows.origins], np.append(left, 1.0)[rows.origins]
        after = replace(after, first_amounts=np.where(rows.origins < 0, after.amounts, first))
        ratios = np.divide(after.amounts, before, out=np.ones(len(before)), where=before > 0)
        return Grown(after, None if np.array_equal(rows.origins, np.arange(len(left))) else rows.origins, ratios)

    def _followed(self, rows: _Rows, all_measures: bool = False) -> _Rows:
        regime = self._regime
        names = [name for name in regime.crowding.measures if has_column(rows.frame, name)]
        names = [name for name in names if name not in self._set_by_growth and name not in regime.held]
        frame = regime.crowding.updated(rows.frame, rows.amounts, [name for name in names if name in regime.following])
        if all_measures or regime.function is not None:  # A function may read any of them.
            others = [name for name in names if name not in regime.following]
            try:
                frame = regime.crowding.updated(frame, rows.amounts, others)
            except DataError:  # The model does not need them, so they are no reason to stop.
                frame = with_columns(frame, dict.fromkeys(others, np.nan))
        return rows._replace(frame=frame)

    def _sums(self, frame: pd.DataFrame, values: Floats) -> Floats:
        return np.bincount(self._plan.units.of(frame), values, self._plan.units.count).astype(np.float64)

    def _record_areas(self, cohort: Cohort, left: Floats, rows: _Rows, period: int) -> None:
        """The survivors' basal area, with their new diameters if they are still among the `rows`."""
        if self.ledger.basal_area is None:
            return
        crowding, old = self._regime.crowding, rows.origins >= 0
        areas = crowding.areas(cohort.frame)
        if rows.frame is not cohort.frame:
            areas[rows.origins[old]] = crowding.areas(rows.frame)[old]
        own = np.where(left > 0, left * areas, 0.0)
        self.ledger.basal_area[:, period - 1] = np.bincount(cohort.units, own, self._plan.units.count)

    def _thinned(self, rows: _Rows, period: int) -> _Rows:
        if self._regime.thinning is None or not (shares := self._regime.thinning.shares(rows.frame, period)).any():
            return rows
        if self._random is None:
            removed = shares * rows.amounts
        elif self._plan.counted:
            removed = self._random.binomial(rows.amounts.astype(np.int64), shares).astype(np.float64)
        else:
            removed = np.where(self._random.random(len(shares)) < shares, rows.amounts, 0.0)
        assert self.ledger.removals is not None
        self.ledger.removals[:, period - 1] += self._sums(rows.frame, removed)
        return self._followed(rows._replace(amounts=rows.amounts - removed))

    def _with_recruits(self, rows: _Rows, period: int) -> _Rows:
        if (ingrowth := self._regime.ingrowth) is None:
            return rows
        if ingrowth.number is not None and ingrowth.number.columns:
            rows = self._followed(rows)
        new, numbers = ingrowth.recruits(rows.frame, period)
        if self._random is not None and self._plan.counted:
            numbers = np.floor(numbers + self._random.random(len(numbers)))  # Whole, with the right mean.
        elif self._random is not None:
            new, numbers = in_parts(new, numbers, self._usual_amount)
        new, numbers = new[numbers > 0], numbers[numbers > 0]
        if not len(new):
            return rows
        ledger, arrivals = self.ledger, self._sums(new, numbers)
        assert ledger.recruits is not None
        assert ledger.arrivals is not None
        ledger.recruits[:, period - 1] += arrivals
        ledger.arrivals[:, period - 1] = arrivals
        if ledger.basal_area is not None:
            ledger.basal_area[:, period - 1] += self._sums(new, numbers * self._regime.crowding.areas(new))
        frame = new.reindex(columns=rows.frame.columns)
        if len(rows.frame):
            frame = pd.concat([rows.frame, new], ignore_index=True)
        return _Rows(frame, np.append(rows.origins, np.full(len(new), -1)), np.append(rows.amounts, numbers))

    def _by_function(self, cohort: Cohort, left: Floats, rows: _Rows, period: int, place: str) -> _Rows:
        plan, function = self._plan, self._regime.function
        assert function is not None
        shares = rows.amounts / np.maximum(cohort.first_amounts[rows.origins], 1e-300)
        given = with_columns(rows.frame, {plan.column: rows.amounts}).assign(**{ROW: rows.origins, LEFT: shares})
        result = function(given, period) if self._regime.takes_period else function(given)
        if result is None or isinstance(result, str):
            raise OptionError(f"{_TAKES_ROWS} It returned {result!r}.")
        with _explained(place):
            frame, origins = self._identified(as_table(result).frame, rows.origins, left)
            rows = _Rows(frame, origins, plan.amounts_of(frame))
            self._record_turnover(cohort, left, rows, period + 1)
            watched = {*cohort.spec.sources, *self._regime.crowding.measures} - self.ledger.changed
            self.ledger.changed |= {name for name in watched if _differs(cohort.frame, rows, name)}
        return rows

    def _identified(self, frame: pd.DataFrame, places: Ints, amounts: Floats) -> tuple[pd.DataFrame, Ints]:
        """Each returned row's former place. Where each row stood for one, so does a new one."""
        column, own_column = self._plan.column, self._plan.own_column
        if ROW in frame.columns:
            found = read_amounts(frame, ROW)
            places = np.where((found >= 0) & (found < len(amounts)), found, -1).astype(np.intp)
        elif len(frame) != len(places):
            raise DataError(
                f"{_TAKES_ROWS} To add or remove rows, keep the column {ROW} and leave it blank in new ones."
            )
        if not has_column(frame, column) and not (own_column and (places < 0).any()):
            frame = frame.assign(**{column: np.where(places < 0, 1.0, amounts[places])})
        elif not own_column and (places < 0).any():
            own = find_column(frame, column)
            frame = with_columns(frame, {column: own.mask(own.isna().to_numpy() & (places < 0), 1.0)})
        return frame, places

    def _record_turnover(self, cohort: Cohort, left: Floats, rows: _Rows, period: int) -> None:
        """What the function took from each unit and gave to it. A row that changes its unit counts as both."""
        units, count = self._plan.units.of(rows.frame), self._plan.units.count
        stays = (rows.origins >= 0) & (units == cohort.units[rows.origins])
        gains = np.bincount(rows.origins[stays], rows.amounts[stays], len(left)) - left
        gains[np.abs(gains) <= 1e-12 * left] = 0.0  # An expansion factor that was converted there and back.
        assert self.ledger.removals is not None
        assert self.ledger.recruits is not None
        self.ledger.removals[:, period - 1] += np.bincount(cohort.units, np.maximum(-gains, 0), count)
        self.ledger.recruits[:, period - 1] += np.bincount(cohort.units, np.maximum(gains, 0), count)
        self.ledger.recruits[:, period - 1] += np.bincount(units[~stays], rows.amounts[~stays], count)


def _differs(before: pd.DataFrame, rows: _Rows, name: str) -> bool:
    """Whether a row that was there before has another value now."""
    if not has_column(before, name) or not has_column(rows.frame, name):
        return False
    old = np.flatnonzero(rows.origins >= 0)
    first, second = find_column(before, name).array[rows.origins[old]], find_column(rows.frame, name).array[old]
    if first.dtype == second.dtype:
        return not first.equals(second)
    return bool((np.asarray(first, object) != np.asarray(second, object)).any())


@contextmanager
def _explained(place: str) -> Iterator[None]:
    """Say where in the projection an error of the block arose."""
    try:
        yield
    except LogitlabError as error:
        raise DataError(error.message.within(place)) from error
