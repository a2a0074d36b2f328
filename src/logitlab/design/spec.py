"""`DesignSpec`: what was learned from the data, and applying it to any rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.aliasing import Dependences
from logitlab.design.coding import Coding, Shape, code_terms
from logitlab.design.columns import (
    Column,
    Factor,
    case_doubt,
    has_column,
    missing_in,
    read_column,
    read_labels,
)
from logitlab.design.dates import read_day_of_year
from logitlab.design.expressions import Constants, Evaluator, read_columns
from logitlab.design.formula import Formula, GroupTerm, Term, columns_of, read_formula
from logitlab.design.smooth_blocks import SmoothBlock, blocks_of, within_columns
from logitlab.design.syntax import Call, Name, Node
from logitlab.errors import DataError, FormulaError, NotApplicableError, Note
from logitlab.messages import ROWS, THOSE_ROWS
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask, RowIndex, take_optional
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_columns
from logitlab.wording import listing, quoted, suggestion

# Sums of squares of larger values would overflow.
_LARGEST = 1e100
# The work on the groups' covariance grows with at least the fourth power of this.
MOST_EFFECTS = 20


@dataclass(frozen=True)
class Measured:
    """A numeric column, as the fitted rows had it."""

    low: float
    high: float
    mean: float

    def with_mean(self, mean: float) -> "Measured":
        """Rounding must not take a mean outside the range."""
        return Measured(self.low, self.high, min(max(float(mean), self.low), self.high))


@dataclass(frozen=True)
class Labelled:
    """A column of labels, as the fitted rows had it."""

    levels: tuple[str, ...]


# The range of a predictor whose range was not published: nothing is an extrapolation.
ANY_VALUE = Measured(-_LARGEST, _LARGEST, 0.0)


@dataclass(frozen=True)
class DesignSpec:
    """All that is needed to build the same design from other rows.

    `sources` describes the table's columns, and `shapes` the formula's variables. `constants` holds centres,
    knots and smooths. `group_levels` lists each grouping's groups, as one tuple of labels for each of its columns.
    `aliased` maps each dropped column to the combination of the kept ones that equals it. `dot` holds the table's
    columns as far as they matter to reading the formula. With strata(), `between_sets` names the predictors that are
    constant within every set, and columns are aliased if their differences within sets are.
    """

    text: str
    dot: tuple[str, ...]
    sources: dict[str, Measured | Labelled]
    shapes: dict[str, Shape]
    constants: Constants
    group_levels: dict[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    aliased: dict[str, tuple[float, ...]] = field(default_factory=dict)
    between_sets: tuple[str, ...] = field(default=(), kw_only=True)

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

    @cached_property
    def smooths(self) -> tuple[SmoothBlock, ...]:
        """Each curve or surface, with its places in `names`."""
        return within_columns(blocks_of(self.coding, self.shapes, self.constants), self.kept)

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences.of(self.coding, self.shapes, self.aliased)

    @cached_property
    def live_terms(self) -> tuple[Term, ...]:
        """The terms that were not dropped whole as aliased."""
        return (
            tuple(term for term in self.terms if term not in self.dependences.dropped) if self.aliased else self.terms
        )

    @cached_property
    def idle_columns(self) -> frozenset[str]:
        """The table's columns that only dropped terms read, so that they change no prediction."""
        formula = self.formula
        slopes = [node for group in formula.groups for node in group.effects.variables]
        variables = [node for term in self.live_terms for node in term.variables]
        return frozenset(self.sources.keys() - set(columns_of([*variables, *slopes, *formula.offsets])))

    @property
    def has_gaps(self) -> bool:
        """Whether some combinations of the predictors cannot be estimated."""
        return bool(self.aliased) and bool(self.dependences.binding.any())

    def group_sizes(self) -> list[int]:
        return [len(self.group_levels[group.name][0]) for group in self.formula.groups]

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
    """The right-hand side on some rows.

    `unsupported` marks those that break a dependence among aliased columns, and `inestimable` those of them for which
    the model therefore has no answer.
    """

    design: Design
    offset: Floats | None
    groups: tuple[Grouping, ...]
    unsupported: Mask | None = None
    inestimable: Mask | None = None

    def take(self, rows: RowIndex) -> "Predictors":
        return Predictors(
            self.design.take(rows),
            take_optional(self.offset, rows),
            tuple(group.take(rows) for group in self.groups),
            take_optional(self.unsupported, rows),
            take_optional(self.inestimable, rows),
        )


def read_predictors(formula: Formula, frame: pd.DataFrame) -> dict[str, Column]:
    """The columns that a formula's right-hand side reads, each as what it holds."""
    return read_columns(frame, formula.predictors, formula.label_columns, formula.date_columns)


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
    level_doubts = _check_smooths_by(spec)
    if not spec.coding.names and not formula.strata:
        raise FormulaError("The formula leaves nothing to estimate. Add a predictor, or keep the intercept.")
    _require_few_effects(spec)
    doubts = [doubt for _, doubt in described] + [case_doubt(name, labels) for name, labels in rows.labels.items()]
    codes = {name: codes for name, (_, codes) in groups.items()}
    return spec, assemble(spec, values, codes, rows.count), [doubt for doubt in doubts if doubt] + level_doubts


def _check_smooths_by(spec: DesignSpec) -> list[Note]:
    """Each `by=` must be a factor. The doubts are about those that lack a term of their own."""
    plain, doubts = {term.label for term in spec.terms}, []
    for term in spec.formula.smooths:
        if term.by is None:
            continue
        name = term.by.label
        if not spec.shapes[name].is_factor:
            raise FormulaError(
                f"{term.label} needs a factor after by =, and {name} holds numbers. For a curve at each of its values, "
                f"write by = factor({name}). For a surface of two numbers, use te()."
            )
        if name not in plain and name not in spec.formula.group_columns:
            text = (
                f"The curves of {term.label} each average zero, so the model lets no level of {name} be higher than "
                f"another. Add + {name} to the formula."
            )
            doubts.append(Note(text, "by_without_factor", doubt=True, columns=term.by.columns))
    return doubts


def _require_few_effects(spec: DesignSpec) -> None:
    count = sum(len(spec.effect_names(group)) for group in spec.formula.groups)
    if count > MOST_EFFECTS:
        raise NotApplicableError(
            f"The group terms have {count:,} effects, and at most {MOST_EFFECTS} can be fitted. For the levels of a "
            "factor f within groups g, write (1 | g/f) in place of (f | g)."
        )


def _describe(name: str, evaluator: Evaluator) -> tuple[Measured | Labelled, Note | None]:
    column, weights = evaluator.columns[name], evaluator.weights
    if isinstance(column, Factor):
        return Labelled(column.levels), case_doubt(name, column)
    low, high = _extremes(name, column, evaluator)
    mean = np.add.reduce(column) / len(column) if weights is None else np.average(column, weights=weights)
    return Measured(low, high, min(max(float(mean), low), high)), None


def _extremes(name: str, column: Floats, evaluator: Evaluator) -> tuple[float, float]:
    low, high = float(np.minimum.reduce(column, initial=np.inf)), float(np.maximum.reduce(column, initial=-np.inf))
    if low < -_LARGEST or high > _LARGEST:
        if (infinite := np.isinf(column)).any():
            raise evaluator.not_finite(Name(0, name), np.flatnonzero(infinite))
        raise DataError(
            f"{name} is larger than the limit of 10^100 in {ROWS}. Correct {THOSE_ROWS}, or change its units.",
            "too_large",
            columns=(name,),
            rows=evaluator.places(np.abs(column) > _LARGEST),
        )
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


def read_known_columns(spec: DesignSpec, frame: pd.DataFrame, names: Iterable[str] | None = None) -> dict[str, Column]:
    """The predictors of new rows, all or some, each read as what it was in the fitted ones."""

    def read(name: str) -> Column:
        if isinstance(spec.sources[name], Labelled):
            return read_labels(frame, name)
        if name in spec.formula.date_columns:
            return read_day_of_year(frame, name)
        return read_column(frame, name, numeric=True)

    return {name: read(name) for name in (spec.sources if names is None else names)}


def read_rows(spec: DesignSpec, frame: pd.DataFrame, *also_needed: Column) -> Rows:
    """The new rows that have every predictor, and a value in any further columns."""
    columns = read_known_columns(spec, frame)
    labels = {name: read_labels(frame, name) for name in spec.formula.group_columns if has_column(frame, name)}
    gaps = [gap for gap in over_columns(missing_in, [*columns.values(), *also_needed], len(frame)) if gap is not None]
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
            columns[name] = _on_known_levels(name, column, source.levels, evaluator, Name(0, name))
    numeric = [(name, column) for name, column in columns.items() if not isinstance(column, Factor)]
    over_columns(lambda item: _extremes(*item, evaluator), numeric, rows.count)
    values = values_of(spec, evaluator, spec.formula.variables)
    codes = {group.name: find_groups(spec, group, rows) for group in spec.formula.groups}
    return assemble(spec, values, codes, rows.count)


def _on_known_levels(name: str, factor: Factor, levels: tuple[str, ...], evaluator: Evaluator, node: Node) -> Factor:
    known = factor.on_levels(levels)
    if known is not factor and (unseen := missing_in(known)) is not None:
        strangers = factor[unseen].without_unused().levels
        raise DataError(
            f"{name} is {listing(map(quoted, strangers), last='or')} in {ROWS}, "
            f"a level that the model has never seen.{suggestion(strangers[0], levels)} It knows "
            f"{listing(map(quoted, levels), most=10)}. Correct or remove {THOSE_ROWS}, or fit again with that level.",
            "unseen_level",
            columns=node.columns,
            levels=strangers,
            rows=evaluator.places(unseen),
        )
    return known


def values_of(spec: DesignSpec, evaluator: Evaluator, nodes: Iterable[Node]) -> dict[str, Column]:
    """Some of the formula's variables, with factors on the fitted levels."""
    values = {}
    for node in nodes:
        value = evaluator.variable(node)
        if isinstance(value, Factor):
            value = _on_known_levels(node.label, value, spec.shapes[node.label].suffixes, evaluator, node)
        values[node.label] = value
    return values


def find_groups(spec: DesignSpec, group: GroupTerm, rows: Rows) -> Codes:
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


def assemble(spec: DesignSpec, values: Mapping[str, Column], codes: Mapping[str, Codes], count: int) -> Predictors:
    """The right-hand side, from the values of its variables and each row's groups."""
    groups = tuple(
        Grouping(
            group.name,
            codes[group.name],
            len(spec.group_levels[group.name][0]),
            _written_out(code_terms(group.effects, spec.shapes).matrix(values, count)),
        )
        for group in spec.formula.groups
    )
    return predictors_of(spec, spec.coding.matrix(values, count), offset_of(spec, values), groups)


def offset_of(spec: DesignSpec, values: Mapping[str, Any]) -> Floats | None:
    offsets = spec.formula.offsets
    return np.sum([values[node.label] for node in offsets], axis=0) if offsets else None


def predictors_of(spec: DesignSpec, whole: Design, offset: Floats | None, groups: tuple[Grouping, ...]) -> Predictors:
    """From a design that still has its aliased columns."""
    if not spec.aliased:
        return Predictors(whole, offset, groups)
    if spec.formula.strata:  # The dependences hold for differences within sets, and not for single rows.
        return Predictors(whole.select(spec.kept), offset, groups)
    return Predictors(whole.select(spec.kept), offset, groups, *spec.dependences.broken(whole))


def _written_out(design: Design) -> Floats:
    return np.ascontiguousarray(design.to_array().T) if len(design.codes) else design.dense


def outside_ranges(spec: DesignSpec, columns: Mapping[str, Column], count: int) -> Mask:
    """The rows in which a numeric predictor lies outside the fitted range, or a surface has no data near."""
    outside = _far_from_data(spec, columns, count)
    for name, column in columns.items():
        source = spec.sources[name]
        if isinstance(source, Measured) and not isinstance(column, Factor):
            outside |= (column < source.low) | (column > source.high)
    return outside


def _far_from_data(spec: DesignSpec, columns: Mapping[str, Column], count: int) -> Mask:
    """A numeric predictor that is not among the `columns` is held at its mean."""
    far = np.zeros(count, dtype=bool)
    for call in dict.fromkeys(term.smooth for term in spec.live_terms):
        if call is None or len(call.arguments) == 1:
            continue
        sources = {name: spec.sources[name] for name in call.columns if name not in columns}
        held = {name: np.full(count, own.mean) for name, own in sources.items() if isinstance(own, Measured)}
        if len(held) == len(sources):
            evaluator = Evaluator({**columns, **held}, count, None, spec.constants)
            with np.errstate(all="ignore"):
                arguments = np.array([evaluator.number(node) for node in call.arguments])
            known = np.isfinite(arguments).all(axis=0)
            far[known] |= spec.constants[call.label].is_far(arguments[:, known])
    return far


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
