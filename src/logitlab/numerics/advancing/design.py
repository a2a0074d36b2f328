"""A design that also knows its moving columns in every unit of each row's interval."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitlab.numerics.arrays import Floats, Ints, Mask, RowIndex
from logitlab.numerics.linalg.matrix import Design

# An interval that passes a whole number by less than this does so by rounding, and gets no further unit.
_ROUNDING = 1e-9


def units_in(times: Floats) -> Floats:
    """How many units each interval touches."""
    return np.asarray(np.maximum(np.ceil(times - _ROUNDING), 1.0))


@dataclass(frozen=True)
class Timeline:
    """Intervals of these lengths, cut into units. All units are whole, except perhaps each row's last."""

    times: Floats

    @cached_property
    def counts(self) -> Ints:
        return units_in(self.times).astype(np.intp)

    @cached_property
    def starts(self) -> Ints:
        """Row i has the units from `starts[i]` to `starts[i + 1]`."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @property
    def firsts(self) -> Ints:
        return self.starts[:-1]

    @cached_property
    def owners(self) -> Ints:
        """Each unit's row."""
        return np.repeat(np.arange(len(self.times)), self.counts)

    @property
    def elapsed(self) -> Ints:
        """How many units of its row come before each."""
        return np.arange(self.starts[-1]) - self.firsts[self.owners]

    @cached_property
    def lengths(self) -> Floats:
        lengths = np.ones(self.starts[-1])
        lengths[self.starts[1:] - 1] = self.times - (self.counts - 1)
        return lengths

    def sums(self, by_unit: Floats) -> Floats:
        """Each row's sum, along the last axis."""
        return np.asarray(np.add.reduceat(by_unit, self.firsts, axis=-1))

    def sums_before(self, by_unit: Floats) -> Floats:
        """For each unit, the sum over those before it in its row."""
        running = np.cumsum(by_unit) - by_unit
        return np.asarray(running - running[self.firsts][self.owners])

    def means(self, by_unit: Floats) -> Floats:
        return self.sums(by_unit * self.lengths) / self.times

    def any(self, by_unit: Mask) -> Mask:
        return np.asarray(np.logical_or.reduceat(by_unit, self.firsts))

    def take(self, rows: RowIndex) -> tuple["Timeline", Ints]:
        """That of some rows, and the places of their units."""
        some = Timeline(self.times[rows])
        return some, self.firsts[rows][some.owners] + some.elapsed


@dataclass(frozen=True)
class AdvancingDesign(Design):
    """As a `Design`, it has one row an interval. The rows of `dense` that are `moving` have their `values` by unit.

    In `dense` they hold what stands for the interval, such as their means or their first values. The design is never
    centred or scaled.
    """

    timeline: Timeline
    moving: Mask
    values: Floats

    @staticmethod
    def of_units(units: Design, timeline: Timeline) -> "AdvancingDesign":
        """From a design with one row a unit. It holds the means."""
        first, owners = units.take(timeline.firsts), timeline.owners
        moves = np.zeros(units.width + 1, dtype=bool)  # The extra entry is for the code -1.
        for position, by_unit, by_row in zip(units.positions, units.dense, first.dense, strict=True):
            moves[position] = (by_unit != by_row[owners]).any()
        for codes, first_codes in zip(units.codes, first.codes[:, owners], strict=True):
            changed = codes != first_codes
            moves[codes[changed]] = moves[first_codes[changed]] = True
        moving, still = np.flatnonzero(moves[:-1]), np.flatnonzero(~moves[:-1])
        rest, values = first.select(still), np.ascontiguousarray(units.select(moving).to_array().T)
        positions = np.concatenate([still[rest.positions], moving])
        order, codes = np.argsort(positions), np.append(still, -1).astype(np.int32)[rest.codes]
        whole = Design.of(np.vstack([rest.dense, timeline.means(values)])[order], positions[order], codes, units.width)
        return AdvancingDesign._over(whole, timeline, moves[whole.positions], values)

    @staticmethod
    def holding_still(rows: Design, timeline: Timeline) -> "AdvancingDesign":
        nothing = np.empty((0, len(timeline.owners)))
        return AdvancingDesign._over(rows, timeline, np.zeros(len(rows.dense), dtype=bool), nothing)

    @staticmethod
    def _over(rows: Design, timeline: Timeline, moving: Mask, values: Floats) -> "AdvancingDesign":
        return AdvancingDesign(
            rows.dense, rows.shift, rows.scale, rows.positions, rows.codes, rows.width, timeline, moving, values
        )

    @property
    def moving_columns(self) -> Ints:
        return self.positions[self.moving]

    @cached_property
    def changes(self) -> Floats:
        """Moving columns × units: how far each unit lies from its row."""
        return np.asarray(self.values - self.dense[self.moving][:, self.timeline.owners])

    def shifts(self, coef: Floats) -> Floats:
        """How far each unit's linear predictor lies from its row's."""
        return np.asarray(np.einsum("k,ku->u", coef[self.moving_columns], self.changes))

    def held_at(self, values: Floats) -> "AdvancingDesign":
        """The same units, in rows that have these values (moving columns × rows)."""
        dense = self.dense.copy()
        dense[self.moving] = values
        return replace(self, dense=dense)

    @cached_property
    def at_start(self) -> "AdvancingDesign":
        return self.held_at(self.values[:, self.timeline.firsts])

    def by_unit(self) -> Design:
        """The design with one row a unit."""
        units = Design.take(self, self.timeline.owners)
        units.dense[self.moving] = self.values
        return units

    def take(self, rows: RowIndex) -> "AdvancingDesign":
        timeline, units = self.timeline.take(rows)
        return self._over(Design.take(self, rows), timeline, self.moving, self.values.take(units, axis=1))

    def select(self, columns: Ints) -> "AdvancingDesign":
        kept = np.isin(self.positions, columns)
        return self._over(
            Design.select(self, columns), self.timeline, self.moving[kept], self.values[kept[self.moving]]
        )

    def appended(self, columns: Floats) -> "AdvancingDesign":
        """With further columns that hold still."""
        return self._over(
            Design.appended(self, columns), self.timeline, np.pad(self.moving, (0, len(columns))), self.values
        )

    def with_moving_column(self, by_unit: Floats) -> "AdvancingDesign":
        wider = self.appended(self.timeline.means(by_unit)[None])
        return replace(wider, moving=np.append(self.moving, True), values=np.vstack([self.values, by_unit]))


def if_moving(design: Design) -> AdvancingDesign | None:
    """The design, if any of its columns moves within an interval."""
    return design if isinstance(design, AdvancingDesign) and design.moving.any() else None
