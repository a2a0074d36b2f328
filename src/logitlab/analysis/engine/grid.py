"""Made-up rows: chosen values of some predictors, with the others held at stated values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.bases import weighted_quantiles
from logitlab.design.coding import code_terms, written_out
from logitlab.design.columns import Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Terms
from logitlab.design.spec import DesignSpec, Grouping, Labelled, Measured, Predictors, Rows, read_known_columns
from logitlab.design.syntax import Call, Name, Node
from logitlab.errors import OptionError, listing, quoted, suggestion
from logitlab.models.fitted import Fitted
from logitlab.models.published import ANY_VALUE
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.cells import label

MOST_GRID_ROWS = 200_000
# For each predictor, the values to use: numbers, or levels as their labels.
Settings = dict[str, list[Any]]


def predictor_named(spec: DesignSpec, name: Any, option: str) -> str:
    """The column meant by a name, which may also be a variable of the formula such as `factor(year)`."""
    if isinstance(name, str):
        columns = (
            [name]
            if name in spec.sources
            else [c for v in spec.formula.variables if v.label == name for c in v.columns]
        )
        if len(columns) == 1:
            return columns[0]
    raise OptionError(
        f"{option} names {quoted(name)}, which is not a predictor of this model.{suggestion(str(name), spec.sources)} "
        f"The predictors are {listing(spec.sources, most=15) or 'none'}."
    )


def levels_of(spec: DesignSpec, name: str) -> list[Any] | None:
    """The only values that a predictor can take; None if it is continuous."""
    source = spec.sources[name]
    if isinstance(source, Labelled):
        shapes = (spec.shapes[node.label].suffixes for node in _factors_of(spec, name))
        return list(next(shapes, source.levels))
    return next(
        ([float(level) for level in spec.shapes[node.label].suffixes] for node in _factors_of(spec, name)), None
    )


def _factors_of(spec: DesignSpec, name: str) -> Iterable[Node]:
    for node in spec.formula.variables:
        if isinstance(node, Call) and node.function.endswith("factor") and node.arguments[:1] == (Name(0, name),):
            yield node


def range_of(spec: DesignSpec, name: str, option: str = "at") -> Measured:
    """The fitted range of a numeric predictor."""
    source = spec.sources[name]
    if not isinstance(source, Measured) or levels_of(spec, name) is not None:
        raise OptionError(f"{name} is a factor, and this needs a numeric predictor.")
    if source == ANY_VALUE:
        raise OptionError(
            f"The usual values of {name} are not known. Give them in {option}=, or ranges= in from_coefficients."
        )
    return source


def read_settings(spec: DesignSpec, at: Mapping[str, Any] | None) -> Settings:
    """Check `at=`, which gives each predictor a value or a list of them."""
    if at is not None and not isinstance(at, Mapping):
        raise OptionError('at= maps predictors to values, as in at={"temp": 20}.')
    settings = {}
    for key, given in (at or {}).items():
        name, values = predictor_named(spec, key, "at="), list(given) if pd.api.types.is_list_like(given) else [given]
        levels = levels_of(spec, name)
        if levels is None:
            settings[name] = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float).tolist()
            if not values or not np.isfinite(settings[name]).all():
                raise OptionError(f"at= must give {name} finite numbers, not {quoted(given)}.")
        else:
            wanted = Factor(np.arange(len(values), dtype=np.int32), tuple(map(label, values)))
            codes = wanted.on_levels(tuple(map(label, levels))).codes
            if not values or codes.min() < 0:
                raise OptionError(
                    f"at= gives {name} the value {quoted(given)}; its levels are {listing(map(label, levels))}."
                )
            settings[name] = [levels[code] for code in codes]
    return settings


def held_value(spec: DesignSpec, name: str) -> Any:
    """A numeric predictor's mean, or a factor's reference level."""
    levels = levels_of(spec, name)
    return range_of(spec, name).mean if levels is None else levels[0]


def fitted_rows(fitted: Fitted, names: Iterable[str] | None = None) -> Rows:
    """The predictors of the rows that were used, all or some."""
    spec, sample = fitted.spec, fitted.sample
    wanted = spec if names is None else replace(spec, sources={name: spec.sources[name] for name in names})
    columns = read_known_columns(wanted, fitted.table.frame)
    if sample.positions is not None:
        columns = {name: column[sample.positions] for name, column in columns.items()}
    for name, column in columns.items():
        if isinstance(column, Factor) and isinstance(source := spec.sources[name], Labelled):
            columns[name] = column.on_levels(source.levels)
    return Rows(columns, {}, sample.rows, sample.positions)


def typical_values(fitted: Fitted, name: str) -> list[Any]:
    """A factor's levels; a numeric predictor's values if it has up to three, or else its quartiles, rounded."""
    if (levels := levels_of(fitted.spec, name)) is not None:
        return levels
    source = range_of(fitted.spec, name)
    values = source.low + (source.high - source.low) * np.array([0.25, 0.5, 0.75])
    if fitted.data is not None:
        column, sample = np.asarray(fitted_rows(fitted, [name]).columns[name]), fitted.sample
        if len(np.unique(column[:1000])) <= 3 and len(distinct := np.unique(column)) <= 3:
            return list(distinct.tolist())
        weights = sample.weighted(sample.trials)
        values = weighted_quantiles(column, np.array([0.25, 0.5, 0.75]), None if (weights == 1).all() else weights)
    digits = 1 - int(np.floor(np.log10(np.ptp(values) or source.high - source.low or 1.0)))
    return list(dict.fromkeys(np.clip(values.round(digits), source.low, source.high).tolist()))


def as_column(spec: DesignSpec, name: str, values: Sequence[Any]) -> Column:
    source = spec.sources[name]
    if isinstance(source, Labelled):
        code_of = {level: code for code, level in enumerate(source.levels)}
        return Factor(np.array([code_of[value] for value in values], np.int32), source.levels)
    return np.array(values, dtype=np.float64)


def as_shown(values: Sequence[Any]) -> list[Any]:
    """Values for a table: levels that are plain numbers become numbers again."""
    if all(isinstance(value, str) for value in values):
        numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").tolist()
        if all(number == number and label(number) == value for number, value in zip(numbers, values, strict=True)):
            return list(numbers)
    return list(values)


def describe_values(values: Mapping[str, Any], digits: int = 6) -> str:
    def spelled(value: Any) -> str:
        return value if isinstance(value, str) else f"{float(f'{value:.{digits}g}'):.6g}"

    return ", ".join(f"{name} = {spelled(value)}" for name, value in values.items())


def describe_held(values: Mapping[str, Any]) -> str:
    """Values at which predictors are held. Most are means, whose further digits say nothing."""
    return describe_values(values, 4)


@dataclass(frozen=True)
class Grid:
    """Rows given by the values of some `columns`. `values` holds each variable of the formula on those rows."""

    spec: DesignSpec
    columns: dict[str, list[Any]]
    values: dict[str, Column]
    held: dict[str, Any]
    count: int

    @staticmethod
    def crossing(spec: DesignSpec, settings: Settings) -> "Grid":
        """Every combination of the settings. The first varies fastest."""
        if np.prod([float(len(values)) for values in settings.values()]) > MOST_GRID_ROWS:
            raise OptionError(f"That makes more than {MOST_GRID_ROWS:,} combinations. Fix more predictors in at=.")
        cells = list(product(*reversed(settings.values())))
        return Grid.of(
            spec, {name: [cell[-1 - place] for cell in cells] for place, name in enumerate(settings)}, len(cells)
        )

    @staticmethod
    def of(spec: DesignSpec, columns: Mapping[str, Any], count: int) -> "Grid":
        held = {name: held_value(spec, name) for name in spec.sources if name not in columns}
        every = {
            name: as_column(spec, name, columns[name])
            if name in columns
            else as_column(spec, name, [held[name]])[np.zeros(count, np.intp)]
            for name in spec.sources
        }
        return Grid(spec, dict(columns), values_of(spec, every, count, spec.formula.variables), held, count)

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: as_shown(values) for name, values in self.columns.items()}, range(self.count))

    def row(self, position: int) -> dict[str, Any]:
        return {name: values[position] for name, values in self.columns.items()}

    def with_value(self, node: Node, value: Column) -> "Grid":
        return replace(self, values=self.values | {node.label: value})

    def averaged_over_levels(self, shares: Mapping[str, Floats]) -> "Grid":
        """With these factor variables as a mixture of their levels."""
        mixed = {name: share[:, None] for name, share in shares.items()}
        gone = {name for node in self.spec.formula.variables if node.label in mixed for name in node.columns}
        return replace(self, values=self.values | mixed, held={k: v for k, v in self.held.items() if k not in gone})

    @property
    def held_factors(self) -> list[Node]:
        """The factor variables that depend on none of the grid's own columns."""
        variables = self.spec.formula.variables
        return [v for v in variables if self.spec.shapes[v.label].is_factor and not set(v.columns) & set(self.columns)]

    @property
    def matrix(self) -> Floats:
        """The design, one row for each row of the grid."""
        return self._columns_of(self.spec.formula.fixed)[self.spec.kept].T

    def _columns_of(self, terms: Terms) -> Floats:
        columns = written_out(code_terms(terms, self.spec.shapes).terms, self.values, self.count)
        return np.vstack([np.ones((int(terms.intercept), self.count)), columns])

    @property
    def offset(self) -> Floats:
        return sum((np.asarray(self.values[node.label]) for node in self.spec.formula.offsets), np.zeros(self.count))

    @property
    def predictors(self) -> Predictors:
        unknown = np.full(self.count, -1, np.int32)
        groups = tuple(
            Grouping(group.name, unknown, len(self.spec.group_levels[group.name][0]), self._columns_of(group.effects))
            for group in self.spec.formula.groups
        )
        return Predictors(Design.of(self.matrix.T), self.offset, groups)


def values_of(spec: DesignSpec, columns: Mapping[str, Column], count: int, nodes: Iterable[Node]) -> dict[str, Column]:
    """These variables on these columns, with factors on the fitted levels."""
    evaluator = Evaluator(columns, count, constants=spec.constants)
    values = {node.label: evaluator.variable(node) for node in nodes}
    for name, value in values.items():
        if isinstance(value, Factor):
            values[name] = known = value.on_levels(spec.shapes[name].suffixes)
            if known is not value and known.codes.min(initial=0) < 0:
                raise OptionError(
                    f"These values give {name} a level that the model has never seen. Choose others in at=."
                )
    return values
