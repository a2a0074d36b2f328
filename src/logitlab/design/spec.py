"""`DesignSpec`: what was learned from the data, and applying it to any rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from logitlab.design.coding import Coding, Shape, code_terms
from logitlab.design.columns import (
    Column,
    Factor,
    case_doubt,
    has_column,
    missing_code_doubt,
    missing_in,
    read_column,
    read_labels,
)
from logitlab.design.expressions import Evaluator, label_columns
from logitlab.design.formula import Formula, GroupTerm, Term, read_formula
from logitlab.design.syntax import Name
from logitlab.errors import DataError, FormulaError, Note, listing, quoted, suggestion
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask, RowIndex
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_columns

# Sums of squares of larger values would overflow.
_LARGEST = 1e100
# New rows obey a dependence among columns if they miss it by no more than this share of its terms.
_ALIAS_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Measured:
    """A numeric column, as the fitted rows had it."""

    low: float
    high: float
    mean: float


@dataclass(frozen=True)
class Labelled:
    """A column of labels, as the fitted rows had it."""

    levels: tuple[str, ...]


@dataclass(frozen=True)
class DesignSpec:
    """All that is needed to build the same design from other rows.

    `sources` describes the table's columns, and `shapes` the formula's variables. `constants` holds centres and
    knots. `group_levels` lists each grouping's groups, as one tuple of labels for each of its columns.
    `aliased` maps each dropped column to the combination of the kept ones that equals it.
    """

    text: str
    dot: tuple[str, ...]
    sources: dict[str, Measured | Labelled]
    shapes: dict[str, Shape]
    constants: dict[str, tuple[float, ...]]
    group_levels: dict[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    aliased: dict[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def formula(self) -> Formula:
        return read_formula(self.text, self.dot)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.formula.fixed.terms

    @cached_property
    def coding(self) -> Coding:
        return code_terms(self.formula.fixed, self.shapes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return tuple(name for name in self.coding.names if name not in self.aliased)

    @cached_property
    def kept(self) -> Ints:
        """The coefficients' places among all the formula's columns."""
        return np.flatnonzero([name not in self.aliased for name in self.coding.names])

    def columns_of(self, term: Term) -> Ints:
        """The places of a term's coefficients in `names`."""
        columns = next(coded.columns for coded in self.coding.terms if coded.term.parts == term.parts)
        return np.flatnonzero((self.kept >= columns.start) & (self.kept < columns.stop))

    def effect_names(self, group: GroupTerm) -> tuple[str, ...]:
        return code_terms(group.effects, self.shapes).names

    def group_labels(self, name: str) -> list[str]:
        return list(map(":".join, zip(*self.group_levels[name], strict=True)))


@dataclass(frozen=True)
class Grouping:
    """One group term on some rows: each row's group among `size` (-1 if it is new), and one row for each effect."""

    name: str
    codes: Codes
    size: int
    effects: Floats

    def take(self, rows: RowIndex) -> "Grouping":
        return Grouping(self.name, self.codes[rows].copy(), self.size, self.effects[:, rows].copy())


@dataclass(frozen=True)
class Rows:
    """The complete rows of a table: its predictors, and its grouping columns as labels.

    `positions` are their places in the table; None means all of it.
    """

    columns: Mapping[str, Column]
    labels: Mapping[str, Factor]
    count: int
    positions: Ints | None = None


@dataclass(frozen=True)
class Predictors:
    """The right-hand side on some rows. `unsupported` marks those that break a dependence among aliased columns."""

    design: Design
    offset: Floats | None
    groups: tuple[Grouping, ...]
    unsupported: Mask | None = None

    def take(self, rows: RowIndex) -> "Predictors":
        offset = None if self.offset is None else self.offset[rows].copy()
        return Predictors(self.design.take(rows), offset, tuple(group.take(rows) for group in self.groups))


@lru_cache(maxsize=256)
def _label_columns(text: str, dot: tuple[str, ...]) -> set[str]:
    return label_columns(read_formula(text, dot).variables)


def read_predictors(text: str, dot: tuple[str, ...], frame: pd.DataFrame) -> dict[str, Column]:
    """The columns that a formula's right-hand side reads, each as what it holds."""
    as_labels = _label_columns(text, dot)
    return {
        name: read_labels(frame, name) if name in as_labels else read_column(frame, name)
        for name in read_formula(text, dot).predictors
    }


def learn(
    text: str,
    dot: tuple[str, ...],
    rows: Rows,
    weights: Floats | None = None,
    constants: Mapping[str, tuple[float, ...]] | None = None,
) -> tuple[DesignSpec, Predictors, list[Note]]:
    """Learn levels, ranges and any constants not given from these rows, and build their design."""
    formula = read_formula(text, dot)
    columns = {name: c.without_unused() if isinstance(c, Factor) else c for name, c in rows.columns.items()}
    evaluator = Evaluator(columns, rows.count, rows.positions, dict(constants or {}), True, weights)
    described = over_columns(lambda name: _describe(name, evaluator), list(columns), rows.count)
    values = {node.label: evaluator.variable(node) for node in formula.variables}
    for label, value in values.items():
        if isinstance(value, Factor) and np.minimum.reduce(value.codes) == np.maximum.reduce(value.codes):
            raise DataError(
                f"{label} is {quoted(value.levels[value.codes[0]])} in every row used, so its effect cannot be "
                "estimated. Remove it from the formula."
            )
    groups = {group.name: _learn_groups([rows.labels[name] for name in group.factors]) for group in formula.groups}
    spec = DesignSpec(
        text,
        dot,
        {name: source for name, (source, _) in zip(columns, described, strict=True)},
        {label: Shape.of(value) for label, value in values.items()},
        evaluator.constants,
        {name: levels for name, (levels, _) in groups.items()},
    )
    if not spec.coding.names:
        raise FormulaError("The formula leaves nothing to estimate. Add a predictor, or keep the intercept.")
    doubts = [doubt for _, doubt in described] + [case_doubt(name, labels) for name, labels in rows.labels.items()]
    codes = {name: codes for name, (_, codes) in groups.items()}
    return spec, _assemble(spec, values, codes, rows.count), [doubt for doubt in doubts if doubt]


def _describe(name: str, evaluator: Evaluator) -> tuple[Measured | Labelled, Note | None]:
    column, weights = evaluator.columns[name], evaluator.weights
    if isinstance(column, Factor):
        return Labelled(column.levels), case_doubt(name, column)
    low, high = _extremes(name, column, evaluator)
    mean = np.add.reduce(column) / len(column) if weights is None else np.average(column, weights=weights)
    return Measured(low, high, float(mean)), missing_code_doubt(name, column, low, high, evaluator.positions)


def _extremes(name: str, column: Floats, evaluator: Evaluator) -> tuple[float, float]:
    low, high = float(np.minimum.reduce(column, initial=np.inf)), float(np.maximum.reduce(column, initial=-np.inf))
    if low < -_LARGEST or high > _LARGEST:
        raise evaluator.not_finite(Name(0, name), np.flatnonzero(np.abs(column) > _LARGEST))
    return low, high


def _learn_groups(factors: list[Factor]) -> tuple[tuple[tuple[str, ...], ...], Codes]:
    """The combinations of labels that occur, and each row's code among them."""
    if len(factors) == 1:
        factor = factors[0].without_unused()
        return (factor.levels,), factor.codes
    codes = _combinations([factor.codes for factor in factors])
    example = np.empty(codes.max() + 1, np.intp)
    example[codes] = np.arange(len(codes))
    return tuple(tuple(map(f.levels.__getitem__, f.codes[example].tolist())) for f in factors), codes


def _combinations(columns: list[Codes]) -> Codes:
    codes = columns[0] + 1
    for column in columns[1:]:
        codes = pd.factorize(codes.astype(np.int64) * (int(column.max()) + 2) + column + 1, sort=True)[0]
    return codes.astype(np.int32)


def read_known_columns(spec: DesignSpec, frame: pd.DataFrame) -> dict[str, Column]:
    """The predictors of new rows, each read as what it was in the fitted ones."""
    return {
        name: read_labels(frame, name) if isinstance(source, Labelled) else read_column(frame, name, numeric=True)
        for name, source in spec.sources.items()
    }


def read_rows(spec: DesignSpec, frame: pd.DataFrame) -> Rows:
    """The new rows that have every predictor."""
    columns = read_known_columns(spec, frame)
    labels = {name: read_labels(frame, name) for name in spec.formula.group_columns if has_column(frame, name)}
    gaps = [gap for gap in over_columns(missing_in, list(columns.values()), len(frame)) if gap is not None]
    return keep_rows(Rows(columns, labels, len(frame)), ~np.any(gaps, axis=0) if gaps else None)


def keep_rows(rows: Rows, wanted: Mask | None) -> Rows:
    if wanted is None:
        return rows
    index = np.flatnonzero(wanted)
    return Rows(
        {name: column[index] for name, column in rows.columns.items()},
        {name: factor[index] for name, factor in rows.labels.items()},
        len(index),
        index if rows.positions is None else rows.positions[index],
    )


def build(spec: DesignSpec, rows: Rows) -> Predictors:
    """The design of any complete rows, with the levels and constants that were learned."""
    columns = dict(rows.columns)
    evaluator = Evaluator(columns, rows.count, rows.positions, spec.constants)
    for name, column in columns.items():
        source = spec.sources[name]
        if isinstance(column, Factor) and isinstance(source, Labelled):
            columns[name] = _on_known_levels(name, column, source.levels, evaluator)
    numeric = [(name, column) for name, column in columns.items() if not isinstance(column, Factor)]
    over_columns(lambda item: _extremes(*item, evaluator), numeric, rows.count)
    values = {}
    for node in spec.formula.variables:
        value = evaluator.variable(node)
        if isinstance(value, Factor):
            value = _on_known_levels(node.label, value, spec.shapes[node.label].suffixes, evaluator)
        values[node.label] = value
    codes = {group.name: _find_groups(spec, group, rows) for group in spec.formula.groups}
    return _assemble(spec, values, codes, rows.count)


def _on_known_levels(name: str, factor: Factor, levels: tuple[str, ...], evaluator: Evaluator) -> Factor:
    known = factor.on_levels(levels)
    if known is not factor and (unseen := missing_in(known)) is not None:
        strangers = factor[unseen].without_unused().levels
        raise DataError(
            f"{name} is {listing(map(quoted, strangers), last='or')} in {evaluator.rows(np.flatnonzero(unseen))}, "
            f"a level that the model has never seen.{suggestion(strangers[0], levels)} It knows "
            f"{listing(map(quoted, levels), most=10)}. Correct or remove those rows, or fit again with that level."
        )
    return known


def _find_groups(spec: DesignSpec, group: GroupTerm, rows: Rows) -> Codes:
    """Each row's group among those that the model knows, or -1."""
    if not rows.count or not rows.labels.keys() >= set(group.factors):
        return np.full(rows.count, -1, np.int32)
    known = spec.group_levels[group.name]
    if len(known) == 1:
        return rows.labels[group.factors[0]].on_levels(known[0]).codes
    stacked = []
    for name, labels in zip(group.factors, known, strict=True):
        own_codes, levels = pd.factorize(np.array(labels, dtype=object))
        stacked.append(np.concatenate([own_codes, rows.labels[name].on_levels(tuple(levels)).codes]))
    codes, size = _combinations(stacked), len(known[0])
    place = np.full(codes.max() + 1, -1, np.int32)
    place[codes[:size]] = np.arange(size)
    return place[codes[size:]]


def _assemble(spec: DesignSpec, values: Mapping[str, Column], codes: Mapping[str, Codes], count: int) -> Predictors:
    formula = spec.formula
    design, unsupported = spec.coding.matrix(values, count), None
    if spec.aliased:
        design, unsupported = design.select(spec.kept), _break_aliases(spec, design)
    offset = np.sum([values[node.label] for node in formula.offsets], axis=0) if formula.offsets else None  # type: ignore[arg-type]
    groups = tuple(
        Grouping(
            group.name,
            codes[group.name],
            len(spec.group_levels[group.name][0]),
            _written_out(code_terms(group.effects, spec.shapes).matrix(values, count)),
        )
        for group in formula.groups
    )
    return Predictors(design, offset, groups, unsupported)


def _written_out(design: Design) -> Floats:
    return np.ascontiguousarray(design.to_array().T) if len(design.codes) else design.dense


def _break_aliases(spec: DesignSpec, design: Design) -> Mask:
    broken = np.zeros(design.rows, dtype=bool)
    sizes = Design.of(np.abs(design.dense), design.positions, design.codes, design.width)
    for name, combination in spec.aliased.items():
        relation = np.zeros(design.width)
        relation[spec.kept], relation[spec.coding.names.index(name)] = combination, -1.0
        broken |= np.abs(design.times(relation)) > _ALIAS_TOLERANCE * sizes.times(np.abs(relation))
    return broken


def outside_ranges(spec: DesignSpec, rows: Rows) -> Mask:
    """The rows in which a numeric predictor lies outside the range that the model was fitted to."""
    outside = np.zeros(rows.count, dtype=bool)
    for name, source in spec.sources.items():
        column = rows.columns[name]
        if isinstance(source, Measured) and not isinstance(column, Factor):
            outside |= (column < source.low) | (column > source.high)
    return outside
