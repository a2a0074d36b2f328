"""Made-up rows: chosen values of some predictors, with the others held at stated values or mixed."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import LinearRows
from logitlab.analysis.engine.scenario import Scenario
from logitlab.analysis.engine.settings import Settings, as_column, describe_values, held_value, shown_column, value_at
from logitlab.design.advancing import from_the_start, over_intervals, timeline_of
from logitlab.design.coding import Coding, code_terms, with_intercept
from logitlab.design.columns import Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import columns_of
from logitlab.design.spec import (
    DesignSpec,
    Grouping,
    Measured,
    Rows,
    assemble,
    find_groups,
    offset_of,
    outside_ranges,
    predictors_of,
    values_of,
)
from logitlab.design.syntax import Node
from logitlab.errors import DataError, NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.typical import NestedCells
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.cells import label
from logitlab.wording import listing

MOST_GRID_ROWS = 200_000
# What a factor that is not given stands for: its reference level, all its levels equally, or all by their shares.
# "proportional" is "shares", but factors in one term are mixed by the shares of their combinations.
Mixing = Literal["reference", "equal", "shares", "proportional"]


@dataclass(frozen=True)
class Grid:
    """Rows with the `given` values of some predictors. Other numeric ones are at their means.

    `labels` name the rows' groups. `overrides` set variables of the formula directly, such as log(x).
    """

    fitted: Fitted
    given: Mapping[str, Column]
    count: int
    mixing: Mixing = "reference"
    labels: Mapping[str, Factor] = field(default_factory=dict)
    overrides: Mapping[str, Column] = field(default_factory=dict)

    @staticmethod
    def crossing(fitted: Fitted, settings: Settings, mixing: Mixing = "reference") -> "Grid":
        """Every combination of the settings. The first varies fastest."""
        count, given, run = math.prod(map(len, settings.values())), {}, 1
        if count > MOST_GRID_ROWS:
            raise OptionError(
                f"That makes more than {MOST_GRID_ROWS:,} combinations. Fix more predictors in {keyword('at')}."
            )
        for name, values in settings.items():
            given[name] = as_column(fitted.spec, name, values)[np.arange(count) // run % len(values)]
            run *= len(values)
        return Grid(fitted, given, count, mixing)

    def take(self, rows: Ints, **changed: Column) -> "Grid":
        """Some of the rows, perhaps with other values of some predictors."""
        given, labels, overrides = (
            {name: column[rows] for name, column in columns.items()}
            for columns in (self.given, self.labels, self.overrides)
        )
        return Grid(self.fitted, given | changed, len(rows), self.mixing, cast(dict[str, Factor], labels), overrides)

    def row(self, position: int) -> dict[str, Any]:
        return {name: value_at(column, position) for name, column in self.given.items()}

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame({name: shown_column(self.given[name]) for name in names}, range(self.count))

    @cached_property
    def _free_nested(self) -> tuple[str, ...]:
        """The nested factors that are not given. They only take levels that occur with those that are."""
        if not self.fitted.spec.has_gaps:
            return ()
        return tuple(name for name in self.fitted.typical.nested().columns if name not in self.given)

    @cached_property
    def _separately_mixed(self) -> dict[str, list[Any]]:
        """The predictors that take each of their values in turn, in every variable at once."""
        if self.mixing == "reference":
            return {}
        spec, fixed = self.fitted.spec, {*self.given, *self._free_nested, *self.fitted.spec.idle_columns}
        free = (name for name in spec.sources if name not in fixed)
        return {name: values for name in free if (values := self.fitted.typical.separate_values(name))}

    @cached_property
    def _mixed_variables(self) -> list[Node]:
        spec, fixed = self.fitted.spec, {*self.given, *self._free_nested, *self._separately_mixed}
        if self.mixing == "reference":
            return []
        return [
            node
            for node in spec.formula.variables
            if spec.shapes[node.label].is_factor and fixed.isdisjoint(node.columns)
        ]

    @property
    def mixed(self) -> list[str]:
        """The predictors whose levels are averaged over."""
        if self.mixing == "reference":
            return []
        spec, names = (
            self.fitted.spec,
            {*self._free_nested, *self._separately_mixed, *columns_of(self._mixed_variables)},
        )
        return [name for name in spec.sources if name in names and name not in spec.idle_columns]

    @property
    def held(self) -> dict[str, Any]:
        """The value of each predictor that is neither given nor only averaged over."""
        spec = self.fitted.spec
        needed = columns_of(node for node in spec.formula.variables if node not in self._mixed_variables)
        left_out = {*self.given, *self._separately_mixed, *spec.idle_columns}
        held = {name: held_value(spec, name) for name in needed if name not in left_out}
        for name in self._free_nested:
            del held[name]
            if self.mixing == "reference":
                held[name] = "the first that occurs"
        return held

    def _values(self, cell: Mapping[str, Any]) -> dict[str, Column]:
        """Each variable of the formula, with the nested factors at the levels of this cell."""
        spec, columns = self.fitted.spec, dict(self.given)
        for name in spec.sources.keys() - columns.keys():
            value = cell[name] if name in cell else held_value(spec, name)
            columns[name] = as_column(spec, name, [value])[np.zeros(self.count, np.intp)]
        shares = {node.label: self._level_shares(node)[:, None] for node in self._mixed_variables}
        nodes = (
            node for node in spec.formula.variables if node.label not in shares and node.label not in self.overrides
        )
        try:
            values = values_of(spec, Evaluator(columns, self.count, constants=spec.constants), nodes)
        except DataError as error:
            raise _undefined(error, self.row(error.rows[0]) if len(error.rows) else {}) from None
        return values | shares | dict(self.overrides)

    def _level_shares(self, node: Node) -> Floats:
        size = len(self.fitted.spec.shapes[node.label].suffixes)
        return self._shares(node.label, size, partial(self.fitted.typical.shares, node))

    def _shares(self, title: str, size: int, in_the_data: Callable[[], Floats | None]) -> Floats:
        shares = np.full(size, 1 / size) if self.mixing == "equal" else in_the_data()
        if shares is None:
            raise self._unknown_shares(title)
        return shares

    def _unknown_shares(self, title: str) -> NotApplicableError:
        instead = 'weights="equal"' if self.mixing == "proportional" else 'kind="adjusted"'
        return NotApplicableError(
            f"This model does not know how common each level of {title} was. Give it a level in {keyword('at')}, "
            f"use {instead}, or open the model with its data in memory."
        )

    def _for_combinations(self, coding: Coding) -> Floats:
        """For each column, the share of its combination of mixed levels, over the product of those levels' shares."""
        ratios = np.ones(len(coding.names))
        for coded in coding.terms:
            mixed = {place: node for place, node in enumerate(coded.term.variables) if node in self._mixed_variables}
            if len(mixed) < 2:
                continue
            joint = self.fitted.typical.joint_shares(coded.term, mixed.values())
            if joint is None:
                raise self._unknown_shares(coded.term.label)
            apart = reduce(np.multiply.outer, [self._level_shares(node) for node in mixed.values()])
            ratios[coded.columns] = (joint / apart)[tuple(np.transpose(coded.cells())[list(mixed)])]
        return ratios

    def _mixture(self, part: Callable[["Grid", dict[str, Column]], Floats]) -> Floats:
        """Columns × rows of a part of the design, as a weighted mean over separate values and nested cells."""
        if self._separately_mixed:
            name, values = next(iter(self._separately_mixed.items()))
            shares = self._shares(name, len(values), partial(self.fitted.typical.shares_of_values, name))
            column, rows = as_column(self.fitted.spec, name, values), np.arange(self.count)
            each = (self.take(rows, **{name: column[np.full(self.count, place)]}) for place in range(len(values)))
            return np.asarray(sum(share * grid._mixture(part) for share, grid in zip(shares, each, strict=True)))
        if not self._free_nested:
            return part(self, self._values({}))
        spec, nested = self.fitted.spec, self.fitted.typical.nested()
        known = [name for name in nested.columns if name in self.given]
        rows_of = defaultdict(list)
        for row in range(self.count):
            rows_of[tuple(value_at(self.given[name], row) for name in known)].append(row)
        total: Any = None
        for levels, places in rows_of.items():
            some = self.take(np.array(places))
            for cell, weight in nested_cells(spec, nested, dict(zip(known, levels, strict=True)), self.mixing):
                found = part(some, some._values(cell))
                total = np.zeros((len(found), self.count)) if total is None else total
                total[:, places] += weight * found
        return np.asarray(total)

    def _written_out(self, coding: Coding) -> Floats:
        columns = self._mixture(lambda grid, values: with_intercept(coding, values, grid.count))
        return columns * self._for_combinations(coding)[:, None] if self.mixing == "proportional" else columns

    def _offset(self) -> Floats | None:
        if not self.fitted.spec.formula.offsets:
            return None
        return np.asarray(self._mixture(lambda _, values: np.array([offset_of(self.fitted.spec, values)]))[0])

    @property
    def outside(self) -> Mask:
        spec = self.fitted.spec
        columns = {name: column for name, column in self.given.items() if name not in spec.idle_columns}
        return outside_ranges(spec, columns, self.count)

    def linear_rows(self) -> LinearRows:
        offset = self._offset()
        matrix = self._written_out(self.fitted.spec.coding).T
        return LinearRows(matrix, np.zeros(self.count) if offset is None else offset, self.outside)

    def scenario(self, exposure: Floats | None = None) -> Scenario:
        """The rows over these times. A predictor that advances starts from the value at which it is given or held."""
        steps = self.fitted.options.roles.advance
        if exposure is None or not steps or exposure.max(initial=0.0) <= 1:
            return self._held_still(exposure)
        timeline = timeline_of(exposure)
        moved = {
            name: self._start_of(name)[timeline.owners] + step * timeline.elapsed
            for name, step in steps
            if step and name in self.fitted.spec.sources
        }
        units = self.take(timeline.owners, **moved)._held_still(None)
        predictors = from_the_start(over_intervals(units.predictors, timeline))
        return Scenario(predictors, timeline.any(units.outside), exposure)

    def _start_of(self, name: str) -> Floats:
        if name in self.mixed:
            raise OptionError(f"{name} advances through the interval, so give its first value in {keyword('at')}.")
        if name in self.given:
            return np.asarray(self.given[name])
        return np.full(self.count, float(held_value(self.fitted.spec, name)))

    def _held_still(self, exposure: Floats | None) -> Scenario:
        spec, rows = self.fitted.spec, Rows({}, self.labels, self.count)
        codes = {group.name: find_groups(spec, group, rows) for group in spec.formula.groups}
        if not (self._mixed_variables or self._free_nested or self._separately_mixed):
            return Scenario(assemble(spec, self._values({}), codes, self.count), self.outside, exposure)
        groups = tuple(
            Grouping(group.name, codes[group.name], size, self._written_out(code_terms(group.effects, spec.shapes)))
            for group, size in zip(spec.formula.groups, spec.group_sizes(), strict=True)
        )
        whole = Design.of(self._written_out(spec.coding))
        return Scenario(predictors_of(spec, whole, self._offset(), groups), self.outside, exposure)


def _undefined(error: DataError, row: Mapping[str, Any]) -> DataError:
    """The rows of a grid are not the user's, so the error names values."""
    where = describe_values({name: value for name, value in row.items() if name in error.columns})
    text = (
        f"The formula has no value that the model knows where {where or 'the other predictors are at their means'}. "
        f"Choose other values of {listing(error.columns)} in {keyword('at')}."
    )
    return DataError(text, error.code, columns=error.columns, levels=error.levels)


def nested_cells(
    spec: DesignSpec, nested: NestedCells, known: Mapping[str, Any], mixing: Mixing
) -> list[tuple[dict[str, Any], float]]:
    """The cells that agree with the `known` levels, each with its weight. If none does, the first stands in."""
    wanted = {nested.columns.index(name): label(value) for name, value in known.items()}
    agreeing = [at for at, cell in enumerate(nested.labels) if all(cell[j] == level for j, level in wanted.items())]
    places = agreeing or [0]
    cells = [nested.labels[at] for at in (places[:1] if mixing == "reference" else places)]
    weights = np.array([nested.shares[at] for at in places[: len(cells)]])
    if mixing == "equal":  # Equally over each factor's levels, within each level of those before it.
        weights = np.ones(len(cells))
        for depth in range(len(nested.columns)):
            siblings = Counter(prefix[:-1] for prefix in {cell[: depth + 1] for cell in cells})
            weights /= [siblings[cell[:depth]] for cell in cells]
    is_number = [isinstance(spec.sources[name], Measured) for name in nested.columns]
    values = [
        {
            name: float(level) if number else level
            for name, level, number in zip(nested.columns, cell, is_number, strict=True)
        }
        for cell in cells
    ]
    return list(zip(values, (weights / weights.sum()).tolist(), strict=True))
