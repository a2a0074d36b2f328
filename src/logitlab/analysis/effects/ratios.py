"""Odds ratios, at stated values of whatever they depend on."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, LinearRows, flag_columns
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.settings import (
    Settings,
    describe_values,
    predictor_named,
    range_of,
    read_settings,
    typical_values,
)
from logitlab.analysis.inference.limits import linear_limits
from logitlab.analysis.result import Result
from logitlab.design.columns import Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import columns_of
from logitlab.design.spec import ANY_VALUE, DesignSpec, Measured, levels_of
from logitlab.design.syntax import Name, Node, is_call
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.likelihood.links import LOGIT_LINK
from logitlab.reading.cells import label

# With more combinations than this, numeric predictors are held at their medians only.
_MOST_COMBINATIONS = 12
# A variable's range is found from this many values of each of its columns, if it has no more columns than this.
_PROBES, _MOST_CROSSED = 17, 3


@dataclass(frozen=True, repr=False, eq=False)
class OddsRatios(Result):
    """`table` has `odds_ratio`, `lower`, `upper`, the `comparison` in words, and whether it is `extrapolated`.

    `measure` says what the ratios are. `openings` has each comparison as the start of a sentence.
    """

    table: pd.DataFrame
    measure: str
    limits: str
    level: float
    event: str
    openings: tuple[str, ...] = field(repr=False)


class _Words(NamedTuple):
    """One ratio's name, its comparison, and that as the start of a sentence."""

    name: str
    comparison: str
    opening: str

    def at(self, where: Mapping[str, Any]) -> "_Words":
        return _Words(*(f"{part} at {describe_values(where)}" for part in self)) if where else self


class _Ratios(NamedTuple):
    """Some ratios of the predictors in `columns`, as differences between two linear predictors."""

    columns: tuple[str, ...]
    words: list[_Words]
    differences: LinearRows


def odds_ratios(
    fitted: Fitted,
    per: Mapping[str, float] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    kind: str | None = None,
) -> OddsRatios:
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    # What is constant within sets has no ratio of its own, even where it changes that of another predictor.
    moderators = set(spec.between_sets) - spec.idle_columns
    parts = [part for part in _ratios(fitted, _read_steps(spec, per), settings) if not set(part.columns) <= moderators]
    words = [own for part in parts for own in part.words]
    idle = np.array([set(part.columns) <= spec.idle_columns for part in parts for _ in part.words], dtype=bool)
    differences = LinearRows.stacked([part.differences for part in parts], len(spec.coding.names))
    # A change that moves no column at all, as within one step of a condition, has no ratio to speak of.
    shown = np.flatnonzero(differences.matrix.any(axis=1) | (differences.offset != 0))
    words, idle, differences = [words[row] for row in shown], idle[shown], differences.take(shown)
    estimable = differences.estimable(spec) & ~idle
    limits = linear_limits(fitted, differences.matrix[estimable][:, spec.kept], level, kind)
    logs = np.full((3, len(shown)), np.nan)
    logs[:, estimable] = np.array([limits.estimate, limits.lower, limits.upper]) + differences.offset[estimable]
    with np.errstate(over="ignore"):
        columns: dict[str, Any] = dict(zip(("odds_ratio", "lower", "upper"), np.exp(logs), strict=True))
    columns["comparison"] = [own.comparison for own in words]
    columns |= flag_columns(spec, differences.outside, estimable, np.where(idle, DROPPED, NOT_ESTIMABLE))
    table = pd.DataFrame(columns, pd.Index([own.name for own in words], name="term"))
    openings = tuple(own.opening for own in words)
    return OddsRatios(
        table, ratio_name(fitted), limits.kind, level, fitted.event_over(None), openings, notes=ratio_notes(fitted)
    )


def ratio_name(fitted: Fitted) -> str:
    """What an exponentiated difference of the linear predictor is called. A measured share has no hazard."""
    link = fitted.link
    if fitted.family.continuous and link.ratio != LOGIT_LINK.ratio:
        return f"exp({link.name} difference)"
    return link.ratio


def ratio_notes(fitted: Fitted) -> tuple[Note, ...]:
    """What a reader must know to read exponentiated differences of this fit's linear predictor."""
    link, name, notes = fitted.link, ratio_name(fitted), []
    if name != LOGIT_LINK.ratio:
        meaning = "hazard ratios" if name == "hazard ratio" else "exponentiated differences with no plain meaning"
        text = f"Under the {link.name} link these are not odds ratios but {meaning}. See marginal_effects()."
        notes.append(Note(text, "not_odds_ratios", doubt=True))
    elif (remark := fitted.family.description.ratio_remark) is not None:
        notes.append(Note(remark, "ratios_of_shares"))
    if fitted.has_group_effects:
        text = "The ratios compare rows within one group; ratios across the whole population are nearer 1."
        notes.append(Note(text, "within_groups"))
    if fitted.spec.formula.strata:
        text = "The ratios compare rows within one set. In habitat selection they are relative selection strengths."
        notes.append(Note(text, "within_sets"))
    if fitted.is_timed:
        notes.append(Note(f"The ratios are those for {fitted.time_unit.span()}.", "per_unit_of_time"))
    return tuple(notes)


def _read_steps(spec: DesignSpec, per: Mapping[str, float] | None) -> dict[str, float]:
    """The step of each predictor, or of a transformed variable if that is what `per` names."""
    if per is not None and not isinstance(per, Mapping):
        raise OptionError(f'{keyword("per")} maps predictors to steps, as in per={{"cover": 10}}.')
    steps: dict[str, float] = {}
    for key, step in (per or {}).items():
        transformed = any(key == node.label and _stands_alone(spec, node) for node in spec.formula.fixed.variables)
        name = key if transformed else predictor_named(spec, key, keyword("per"))
        if spec.shapes[name].is_factor if transformed else levels_of(spec, name) is not None:
            raise OptionError(
                f"{keyword('per')} applies to numeric predictors, and {key} is a factor. Use contrasts() for its "
                "levels."
            )
        if not isinstance(step, Real) or not 0 < abs(float(step)) < np.inf:
            raise OptionError(f"{keyword('per')} must give {key} a number other than zero, not {step!r}.")
        steps[name] = float(step)
    return steps


def _stands_alone(spec: DesignSpec, node: Node) -> bool:
    """Whether a variable is one column or a factor, and can change while every other variable stays put."""
    variables = {variable for term in spec.live_terms for variable in term.variables} | set(spec.formula.offsets)
    shape, others = spec.shapes[node.label], columns_of(variables - {node})
    return (shape.is_factor or len(shape.suffixes) == 1) and set(node.columns).isdisjoint(others)


def _is_plain_step(spec: DesignSpec, node: Node) -> bool:
    """Whether a variable is a class of a number, whose jump does not depend on other variables of that number."""
    partners = {other for term in spec.live_terms if node in term.variables for other in term.variables} - {node}
    of_numbers = all(levels_of(spec, name) is None for name in node.columns)
    return spec.shapes[node.label].is_factor and of_numbers and set(node.columns).isdisjoint(columns_of(partners))


def _ratios(fitted: Fitted, steps: Mapping[str, float], settings: Settings) -> Iterator[_Ratios]:
    spec, done = fitted.spec, set[str]()
    live = {node for term in spec.live_terms for node in term.variables}
    for node in spec.formula.fixed.variables:
        if node not in live and not set(node.columns) <= spec.idle_columns:
            continue
        by_column = not isinstance(node, Name) and node.label not in steps and set(node.columns) & set(steps)
        if (
            spec.has_gaps
            and len(node.columns) == 1
            and node.columns[0] in fitted.typical.nested().uniquely_labelled
            and _stands_alone(spec, node)
        ):
            yield from _of_nested(fitted, node, settings)
            continue
        if _stands_alone(spec, node) and not by_column:
            yield from _of_variable(fitted, node, steps.get(node.label), settings)
            continue
        if _is_plain_step(spec, node):
            yield from _of_variable(fitted, node, None, settings)
            if not by_column:
                continue
        for name in node.columns:
            if name not in done:
                done.add(name)
                yield from _of_column(fitted, name, steps.get(name), settings)


def _moderators(fitted: Fitted, own: tuple[str, ...], settings: Settings, also: tuple[str, ...] = ()) -> Settings:
    """The values at which to state a ratio, for each predictor that shares a term with those in `own`."""
    spec = fitted.spec
    parts = [term.columns for term in spec.live_terms] + [node.columns for node in spec.formula.offsets]
    shared = (name for columns in parts if set(own) & set(columns) for name in columns if name not in own)
    values = {name: settings.get(name) or typical_values(fitted, name) for name in dict.fromkeys([*also, *shared])}
    for name in reversed(values):
        crowded = math.prod(map(len, values.values())) > _MOST_COMBINATIONS
        if crowded and name not in settings and levels_of(spec, name) is None and len(values[name]) > 2:
            values[name] = [values[name][len(values[name]) // 2]]
    return values


def _grid(fitted: Fitted, values: Settings) -> Grid:
    """Predictors that play no part in a ratio take any valid value, since a published equation has no means."""
    sources = fitted.spec.sources
    return Grid.crossing(
        fitted, values | {name: [1.0] for name in sources if name not in values and sources[name] == ANY_VALUE}
    )


def _width(spec: DesignSpec, node: Node) -> float:
    """How far a numeric variable varies over the ranges of its columns; infinite if that is not known."""
    sources = [spec.sources[name] for name in node.columns]
    if len(sources) > _MOST_CROSSED or not all(
        isinstance(source, Measured) and source != ANY_VALUE for source in sources
    ):
        return np.inf
    axes = np.meshgrid(*(np.linspace(source.low, source.high, _PROBES) for source in cast(list[Measured], sources)))
    columns = {name: axis.ravel() for name, axis in zip(node.columns, axes, strict=True)}
    try:
        return float(np.ptp(np.asarray(Evaluator(columns, axes[0].size, constants=spec.constants).variable(node))))
    except DataError:
        return np.inf


def _usual_step(width: float) -> float:
    """1, or where that exceeds the range, the largest power of ten that does not."""
    return float(f"1e{min(math.floor(math.log10(width) + 1e-9), 0)}") if 0 < width < np.inf else 1.0


def _of_variable(fitted: Fitted, node: Node, step: float | None, settings: Settings) -> Iterator[_Ratios]:
    spec, shape = fitted.spec, fitted.spec.shapes[node.label]
    values = _moderators(fitted, node.columns, settings)
    grid = _grid(fitted, values)
    places = [{name: row[name] for name in values} for row in map(grid.row, range(grid.count))]
    is_plain = isinstance(node, Name) or (
        is_call(node, "factor", "as.factor") and node.children == (Name(0, node.columns[0]),)
    )
    plain = node.columns[0] if is_plain else node.label

    def changes(values: Column) -> list[LinearRows]:
        """From the first of the variable's values to each other one, in every row of the grid."""
        cells = np.arange(len(values.codes if isinstance(values, Factor) else values) * grid.count)
        whole = replace(
            grid.take(cells % grid.count), overrides={node.label: values[cells // grid.count]}
        ).linear_rows()
        first, *others = (whole.take(rows) for rows in cells.reshape(-1, grid.count))
        return [other.minus(first) for other in others]

    if shape.is_factor:
        reference, *others = shape.suffixes
        every_level = Factor(np.arange(len(shape.suffixes), dtype=np.int32), shape.suffixes)
        for level, change in zip(others, changes(every_level), strict=True):
            comparison = f"{plain} {level} against {reference}"
            words = _Words(node.label + level, comparison, f"For {comparison}")
            yield _Ratios(node.columns, [words.at(where) for where in places], change)
        return
    width = _width(spec, node)
    step = _usual_step(width) if step is None else step
    sign, direction = ("+", "higher") if step > 0 else ("-", "lower")
    words = _Words(
        node.label, f"{plain} {sign} {label(abs(step))}", f"Where {plain} is {direction} by {label(abs(step))}"
    )
    (change,) = changes(np.array([0.0, step]))
    change = change._replace(outside=change.outside | (abs(step) > width * (1 + 1e-9)))
    yield _Ratios(node.columns, [words.at(where) for where in places], change)


def _of_nested(fitted: Fitted, node: Node, settings: Settings) -> Iterator[_Ratios]:
    """For a factor that holds others or lies within them, each level is the mean over its own cells."""
    (name,), nested = node.columns, fitted.typical.nested().uniquely_labelled
    values = {other: own for other, own in _moderators(fitted, (name,), settings).items() if other not in nested}
    reference, *others = levels_of(fitted.spec, name) or []
    base = Grid.crossing(fitted, values | {name: [reference]}, "equal")
    places = [{other: row[other] for other in values} for row in map(base.row, range(base.count))]
    for level in others:
        comparison = f"{name} {label(level)} against {label(reference)}"
        words = _Words(node.label + label(level), comparison, f"For {comparison}")
        change = Grid.crossing(fitted, values | {name: [level]}, "equal").linear_rows().minus(base.linear_rows())
        yield _Ratios(node.columns, [words.at(where) for where in places], change)


def _of_column(fitted: Fitted, name: str, step: float | None, settings: Settings) -> Iterator[_Ratios]:
    """For a column that enters through a curve or through several variables: from stated values of its own."""
    spec, levels = fitted.spec, levels_of(fitted.spec, name)
    values = _moderators(fitted, (name,), settings, also=() if levels else (name,))
    if levels:
        starts, every_end = levels[:1], [[level] for level in levels[1:]]
    else:
        step = _usual_step(_width(spec, Name(0, name))) if step is None else step
        starts = values[name] if name in settings else _inside(range_of(spec, name), values[name], step)
        every_end = [[float(f"{start + step:.15g}") for start in starts]]
    start = _grid(fitted, values | {name: starts})
    for ends in every_end:
        end, words = _grid(fitted, values | {name: ends}), []
        for row in range(start.count):
            where = {other: value for other, value in start.row(row).items() if other in values}
            old, new = label(start.row(row)[name]), label(end.row(row)[name])
            where.pop(name, None)
            change = f"{name} from {old} to {new}"
            words.append(_Words(change, change, f"Where {name} is {new} and not {old}").at(where))
        yield _Ratios((name,), words, end.linear_rows().minus(start.linear_rows()))


def _inside(span: Measured, starts: list[float], step: float) -> list[float]:
    """The starts, each moved as little as keeps the end of its step inside the range, if any start can."""
    low, high = max(span.low, span.low - step), min(span.high, span.high - step)
    if low > high:
        return starts
    return list(dict.fromkeys(min(max(start, float(f"{low:.15g}")), float(f"{high:.15g}")) for start in starts))
