"""Odds ratios, at stated values of whatever they depend on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.grid import (
    Grid,
    Settings,
    describe_values,
    levels_of,
    predictor_named,
    read_settings,
    typical_values,
)
from logitlab.analysis.inference.limits import linear_limits
from logitlab.analysis.result import Result
from logitlab.design.columns import Factor
from logitlab.design.spec import DesignSpec
from logitlab.design.syntax import Name, Node
from logitlab.errors import Note, OptionError
from logitlab.models.fitted import Fitted
from logitlab.models.published import ANY_VALUE
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import label

MEASURES = {"logit": "odds ratio", "cloglog": "hazard ratio", "probit": "exp(probit difference)"}
# With more combinations than this, numeric predictors are held at their medians only.
_MOST_COMBINATIONS = 12


@dataclass(frozen=True, repr=False, eq=False)
class OddsRatios(Result):
    """`table` has `odds_ratio`, `lower`, `upper` and the `comparison` in words. `measure` says what the ratios are."""

    table: pd.DataFrame
    measure: str
    limits: str
    level: float
    event: str


class _Ratio(NamedTuple):
    name: str
    comparison: str
    gradient: Floats


def odds_ratios(
    fitted: Fitted,
    per: Mapping[str, float] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    kind: str | None = None,
) -> OddsRatios:
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    steps = _read_steps(spec, per)
    ratios = [ratio for ratio in _ratios(fitted, steps, settings) if ratio.gradient.any()]
    gradients = np.array([ratio.gradient for ratio in ratios]).reshape(-1, len(spec.names))
    limits = linear_limits(fitted, gradients, level, kind)
    with np.errstate(over="ignore"):
        columns = dict(zip(("odds_ratio", "lower", "upper"), np.exp(limits[:3]), strict=True))
    table = pd.DataFrame(columns, pd.Index([ratio.name for ratio in ratios], name="term"))
    table["comparison"] = [ratio.comparison for ratio in ratios]
    return OddsRatios(
        table, MEASURES[fitted.link.name], limits.kind, level, fitted.event_label, notes=ratio_notes(fitted)
    )


def ratio_notes(fitted: Fitted) -> tuple[Note, ...]:
    """What a reader must know to read exponentiated differences of this fit's linear predictor."""
    notes = []
    if fitted.link.name != "logit":
        meaning = (
            "hazard ratios" if fitted.link.name == "cloglog" else "exponentiated differences with no plain meaning"
        )
        text = f"Under the {fitted.link.name} link these are not odds ratios but {meaning}. See marginal_effects()."
        notes.append(Note(text, doubt=True))
    if fitted.estimate.groups and not fitted.method.population_averaged:
        notes.append(Note("The ratios compare rows within one group; ratios across the whole population are nearer 1."))
    if fitted.options.roles.interval is not None:
        notes.append(Note("The ratios are those for one unit of time."))
    if fitted.spec.aliased:
        notes.append(
            Note("Some columns were dropped as aliased, and the ratios that involve them assume they are zero.")
        )
    return tuple(notes)


def _read_steps(spec: DesignSpec, per: Mapping[str, float] | None) -> dict[str, float]:
    """The step of each predictor, or of a transformed variable if that is what `per` names."""
    if per is not None and not isinstance(per, Mapping):
        raise OptionError('per= maps predictors to steps, as in per={"cover": 10}.')
    steps: dict[str, float] = {}
    for key, step in (per or {}).items():
        transformed = any(key == node.label and _stands_alone(spec, node) for node in spec.formula.fixed.variables)
        name = key if transformed else predictor_named(spec, key, "per=")
        if spec.shapes[name].is_factor if transformed else levels_of(spec, name) is not None:
            raise OptionError(
                f"per= applies to numeric predictors, and {key} is a factor. Use contrasts() for its levels."
            )
        if not isinstance(step, Real) or not 0 < abs(float(step)) < np.inf:
            raise OptionError(f"per= must give {key} a number other than zero, not {step!r}.")
        steps[name] = float(step)
    return steps


def _stands_alone(spec: DesignSpec, node: Node) -> bool:
    """Whether a variable is one column or a factor, and can change while every other variable stays put."""
    shape, others = spec.shapes[node.label], (other for other in spec.formula.fixed.variables if other != node)
    return (shape.is_factor or len(shape.suffixes) == 1) and not any(set(node.columns) & set(o.columns) for o in others)


def _ratios(fitted: Fitted, steps: Mapping[str, float], settings: Settings) -> Iterator[_Ratio]:
    spec, done = fitted.spec, set[str]()
    for node in spec.formula.fixed.variables:
        by_column = not isinstance(node, Name) and node.label not in steps and set(node.columns) & set(steps)
        if _stands_alone(spec, node) and not by_column:
            yield from _of_variable(fitted, node, steps.get(node.label, steps.get(node.columns[0], 1.0)), settings)
            continue
        for name in node.columns:
            if name not in done:
                done.add(name)
                yield from _of_column(fitted, name, steps.get(name, 1.0), settings)


def _moderators(fitted: Fitted, own: tuple[str, ...], settings: Settings, also: tuple[str, ...] = ()) -> Settings:
    """The values at which to state a ratio, for each predictor that shares a term with those in `own`."""
    spec = fitted.spec
    shared = (name for term in spec.terms if set(own) & set(term.columns) for name in term.columns if name not in own)
    values = {name: settings.get(name) or typical_values(fitted, name) for name in dict.fromkeys([*also, *shared])}
    for name in reversed(values):
        crowded = np.prod([float(len(choices)) for choices in values.values()]) > _MOST_COMBINATIONS
        if crowded and name not in settings and levels_of(spec, name) is None:
            values[name] = [values[name][len(values[name]) // 2]]
    return values


def _grid(spec: DesignSpec, values: Settings) -> Grid:
    """Predictors that play no part in a ratio take any valid value, since a published equation has no means."""
    idle = {name: [1.0] for name, source in spec.sources.items() if name not in values and source == ANY_VALUE}
    grid = Grid.crossing(spec, values | idle)
    return Grid(spec, {name: grid.columns[name] for name in values}, grid.values, grid.held, grid.count)


def _at(name: str, where: Mapping[str, Any]) -> str:
    return f"{name} at {describe_values(where)}" if where else name


def _of_variable(fitted: Fitted, node: Node, step: float, settings: Settings) -> Iterator[_Ratio]:
    spec, shape = fitted.spec, fitted.spec.shapes[node.label]
    grid = _grid(spec, _moderators(fitted, node.columns, settings))
    plain = (
        node.columns[0] if node.label.endswith(f"factor({node.columns[0]})") or isinstance(node, Name) else node.label
    )

    def matrix(value: float) -> Floats:
        column = (
            Factor(np.full(grid.count, value, np.int32), shape.suffixes)
            if shape.is_factor
            else np.full(grid.count, value)
        )
        return grid.with_value(node, column).matrix

    base = matrix(0)
    changes: list[tuple[str, str, float]] = [
        (node.label, f"{plain} {'+' if step > 0 else '-'} {label(abs(step))}", step)
    ]
    if shape.is_factor:
        levels = shape.suffixes
        changes = [
            (node.label + new, f"{plain} {new} against {levels[0]}", code) for code, new in enumerate(levels[1:], 1)
        ]
    for name, words, value in changes:
        for row, gradient in enumerate(matrix(value) - base):
            yield _Ratio(_at(name, grid.row(row)), _at(words, grid.row(row)), gradient)


def _of_column(fitted: Fitted, name: str, step: float, settings: Settings) -> Iterator[_Ratio]:
    """For a column that enters through a curve or through several variables: from stated values of its own."""
    spec, levels = fitted.spec, levels_of(fitted.spec, name)
    values = _moderators(fitted, (name,), settings, also=() if levels else (name,))
    start = _grid(spec, values | ({name: levels[:1]} if levels else {}))
    for new in levels[1:] if levels else [None]:
        end = _grid(spec, values | {name: [new] if levels else [value + step for value in values[name]]})
        for row, gradient in enumerate(end.matrix - start.matrix):
            where = {other: value for other, value in start.row(row).items() if other != name}
            change = f"{name} from {label(start.row(row)[name])} to {label(end.row(row)[name])}"
            yield _Ratio(_at(change, where), _at(change, where), gradient)
