"""The contour of a probability in two predictors, with its confidence band and its one-sided safe limit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.effects.solve import curves_along, read_at, root_remarks, two_valued
from logitlab.analysis.engine.answers import NOT_ESTIMABLE
from logitlab.analysis.engine.crossings import Crossings, Curves
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import (
    Settings,
    beside,
    describe_held,
    is_logarithmic,
    predictor_named,
    range_of,
)
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.design.columns import Factor
from logitlab.design.sample import Sample, used_columns
from logitlab.design.spec import DesignSpec, levels_of
from logitlab.errors import DataError, NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.wording import joined

_POINTS, _SURFACE_POINTS = 41, 73
# The surface goes this share of each range beyond the data, so that their edge can be seen.
_MARGIN = 0.1
_MOST_CONDITIONS = 1500
_MOST_PANELS = 4


class Panel(NamedTuple):
    """What a picture draws for one set of `conditions`: the grid of the `surface`, and the shares `observed`.

    It is `extrapolated` as a whole if a predictor is held outside the data.
    """

    conditions: str
    surface: dict[str, Floats]
    observed: pd.DataFrame | None
    extrapolated: bool


@dataclass(frozen=True, repr=False, eq=False)
class Boundary(Result):
    """`table` has, along `x`, the `y` at which the probability is reached, and its `lower` and `upper` limits.

    Past `safe`, on the `safe_side`, the probability is less with one-sided confidence `level`. `extrapolated` marks
    points outside the tested conditions. A further predictor with two values has a column, and a panel for each value.
    """

    table: pd.DataFrame
    x: str
    y: str
    probability: float
    level: float
    event: str
    mean_word: str
    conditions: str
    panels: tuple[Panel, ...] = field(repr=False)
    outline: Floats = field(repr=False)
    logarithmic: tuple[bool, bool] = field(repr=False)

    @property
    def surface(self) -> dict[str, Floats]:
        return self.panels[0].surface

    @property
    def observed(self) -> pd.DataFrame | None:
        return self.panels[0].observed


class Points(NamedTuple):
    """The rows that a picture shows."""

    frame: pd.DataFrame
    sample: Sample


def boundary(
    fitted: Fitted,
    x: str,
    y: str,
    probability: float,
    at: Mapping[str, Any] | None = None,
    target: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
    points: Points | None = None,
) -> Boundary:
    spec, (settings, groups) = fitted.spec, read_at(fitted, at)
    x, y = predictor_named(spec, x, "x"), predictor_named(spec, y, "y")
    probability, level = require_fraction("probability", probability), require_fraction("level", level)
    if x == y or {x, y} & set(settings) or any(len(values) > 1 for values in settings.values()) or level <= 0.5:
        raise OptionError(
            f"A boundary needs two different predictors, one value in {keyword('at')} for any other, and "
            f"{keyword('level')} above 0.5."
        )
    if idle := [name for name in (x, y) if name in spec.idle_columns]:
        raise NotApplicableError(
            f"{idle[0]} was dropped as aliased, so the model has no boundary in it. Choose another predictor."
        )
    split = two_valued(fitted, {x, y, *settings})

    def along(values: Floats, others: Settings) -> Curves:
        return curves_along(fitted, y, {x: values.tolist()} | others | settings, groups, target, interval)

    curves, outline = along(_axis(spec, x, _POINTS, 0.0), split), _outline(fitted, x, y)
    found = Crossings(curves, probability, reach=_MARGIN)
    fixed = {name: values[0] for name, values in settings.items()} | curves.others.held
    if points is None and fitted.data is not None:
        points = Points(fitted.table.frame, fitted.sample)

    def conditions(values: Mapping[str, Any]) -> str:
        return joined([f"at {describe_held(values)}" if values else "", *curves.question.words(fitted)], "; ")

    # A mean over groups at each of many draws is costly, so that surface is drawn from fewer points.
    is_costly = fitted.uncertainty.evaluations > 1 and curves.question.averages_groups(fitted)
    fineness = _POINTS if is_costly else _SURFACE_POINTS

    def panel(cell: dict[str, Any]) -> Panel:
        surface = _surface(
            partial(along, others={name: [value] for name, value in cell.items()}), spec, x, y, level, fineness
        )
        observed = None if points is None else _observed(spec, points, x, y, cell | fixed)
        return Panel(conditions(cell | fixed), surface, observed, bool(curves.others.outside.all()))

    cells = Grid.crossing(fitted, split)
    notes = []
    if fitted.data is None:
        text = (
            "Without the fitted rows, the tested conditions are taken to fill the two ranges. With them, an untested "
            "corner is marked too."
        )
        notes.append(Note(text, "ranges_only"))
    if not len(found.curve):
        side = "above" if found.stays_above[0] else "below"
        why = (
            f"the probability stays {side} {probability:g} over these conditions"
            if found.estimable[0]
            else NOT_ESTIMABLE
        )
        notes.append(Note(f"There is no boundary: {why}.", "no_root", doubt=True))
    return Boundary(
        _table(curves, found, [x, *split], outline, level),
        x,
        y,
        probability,
        level,
        fitted.event_over(interval),
        fitted.mean_word,
        conditions(fixed),
        tuple(panel(cells.row(row)) for row in range(min(cells.count, _MOST_PANELS))),
        outline,
        (is_logarithmic(spec, x), is_logarithmic(spec, y)),
        notes=tuple(notes),
    )


def _table(curves: Curves, found: Crossings, names: list[str], outline: Floats, level: float) -> pd.DataFrame:
    """`names` are the predictor along which the boundary runs, and then any with two values."""
    rows, (lower, upper) = curves.others.take(found.curve), found.limits(level)
    safe, given = np.where(found.rising, *found.limits(2 * level - 1)), rows.frame(names)
    given.insert(1, curves.name, found.estimate)
    outside = ~_inside(outline, given[names[0]].to_numpy(), found.estimate) | (curves.beyond(found.estimate) > 0)
    figures = {
        "lower": lower,
        "upper": upper,
        "safe": safe,
        "safe_side": np.where(found.rising, "below", "above"),
        "extrapolated": outside | rows.outside,
        "remark": root_remarks(curves, outside, rows.outside, np.array([lower, upper, safe]), "tested conditions"),
    }
    return beside(given, figures)


def decision_boundary(
    fitted: Fitted, points: Points, threshold: float, question: Question, x: str | None = None, y: str | None = None
) -> Boundary:
    """Where the class of some rows changes, by default in the first two numeric predictors."""
    spec = fitted.spec
    numeric = [name for name in spec.sources if levels_of(spec, name) is None and name not in spec.idle_columns]
    chosen = [name for name in dict.fromkeys([x, y, *numeric]) if name is not None]
    if len(chosen) < 2:
        raise NotApplicableError("A decision boundary needs two numeric predictors. For one, plot fit.effect(x).")
    return boundary(fitted, chosen[0], chosen[1], threshold, None, question.target, question.interval, points=points)


def _axis(spec: DesignSpec, name: str, count: int, margin: float) -> Floats:
    span = range_of(spec, name)
    if is_logarithmic(spec, name):
        beyond = (span.high / span.low) ** margin
        return np.geomspace(span.low / beyond, span.high * beyond, count)
    beyond = margin * (span.high - span.low)
    return np.linspace(
        max(span.low - beyond, span.low / 2) if span.low >= 0 else span.low - beyond, span.high + beyond, count
    )


def _surface(
    along: Callable[[Floats], Curves], spec: DesignSpec, x: str, y: str, level: float, count: int
) -> dict[str, Floats]:
    """The axes `x` and `y`, and on their grid the probability, its limits, and its one-sided upper limit."""

    def within(margin: float) -> dict[str, Floats]:
        xs, ys = (_axis(spec, name, count, margin) for name in (x, y))
        band_at = partial(along(xs).at, np.tile(np.arange(len(xs)), len(ys)), np.repeat(ys, len(xs)))
        band, one_sided = band_at(level), band_at(2 * level - 1)
        layers = {"probability": band.probability, "lower": band.lower, "upper": band.upper, "safe": one_sided.upper}
        return {"x": xs, "y": ys} | {name: values.reshape(len(ys), len(xs)) for name, values in layers.items()}

    try:
        return within(_MARGIN)
    except DataError:  # The formula is not defined beyond the data.
        return within(0.0)


def _observed(spec: DesignSpec, points: Points, x: str, y: str, fixed: Mapping[str, Any]) -> pd.DataFrame:
    """The share of events at each pair of values, among the rows that have the values held, where any do."""
    sample, columns = points.sample, used_columns(spec, points.sample, points.frame).columns
    wanted = np.ones(sample.rows, dtype=bool)
    for name, value in fixed.items():
        own = columns[name]
        matching = wanted & (
            own.spread([level == value for level in own.levels], False) if isinstance(own, Factor) else own == value
        )
        wanted = matching if matching.sum() >= 4 else wanted
    rows = np.flatnonzero(wanted)[evenly(int(wanted.sum()), 50 * _MOST_CONDITIONS)]
    counts = {"events": sample.weighted(sample.events)[rows], "trials": sample.weighted(sample.trials)[rows]}
    pooled = (
        pd.DataFrame({"x": columns[x][rows], "y": columns[y][rows]} | counts).groupby(["x", "y"], as_index=False).sum()
    )
    return pooled.assign(share=pooled["events"] / pooled["trials"]).iloc[evenly(len(pooled), _MOST_CONDITIONS)]


def _outline(fitted: Fitted, x: str, y: str) -> Floats:
    """The corners of the tested conditions, anticlockwise: their convex hull, or without rows their ranges."""
    across, up = range_of(fitted.spec, x), range_of(fitted.spec, y)
    box = np.array([[across.low, up.low], [across.high, up.low], [across.high, up.high], [across.low, up.high]])
    if fitted.data is None:
        return box
    from scipy.spatial import ConvexHull

    points = np.column_stack([np.asarray(column) for column in fitted.used_columns([x, y]).columns.values()])
    # The slightest jiggle keeps points on one line from defeating the hull.
    return np.asarray(
        points[ConvexHull((points - box[0]) / np.maximum(box[2] - box[0], 1e-300), qhull_options="QJ").vertices]
    )


def _inside(outline: Floats, x: Floats, y: Floats) -> Mask:
    edges, size = np.roll(outline, -1, axis=0) - outline, np.prod(np.ptp(outline, axis=0))
    left = edges[:, :1] * (y - outline[:, 1:]) - edges[:, 1:] * (x - outline[:, :1])
    return np.asarray((left >= -1e-9 * size).all(axis=0))
