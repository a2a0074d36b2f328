"""The contour of a probability in two predictors, with its confidence band and its one-sided safe limit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.curves import beside, is_logarithmic, target_words
from logitlab.analysis.effects.solve import Crossings, Curves, predictor_settings
from logitlab.analysis.engine.grid import (
    as_column,
    describe_held,
    fitted_rows,
    levels_of,
    predictor_named,
    range_of,
)
from logitlab.analysis.result import Result
from logitlab.design.columns import Factor
from logitlab.errors import DataError, NotApplicableError, Note, OptionError, require_fraction
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.statistics.smoothing import evenly

_POINTS, _SURFACE_POINTS = 41, 73
# The surface goes this share of each range beyond the data, so that their edge can be seen.
_MARGIN = 0.1
_MOST_CONDITIONS = 1500


@dataclass(frozen=True, repr=False, eq=False)
class Boundary(Result):
    """`table` has, along `x`, the `y` at which the probability is reached, and its `lower` and `upper` limits.

    Past `safe`, on the `safe_side`, the probability is less with one-sided confidence `level`. `extrapolated` marks
    points outside the tested conditions. `surface` is the grid that the plots draw.
    """

    table: pd.DataFrame
    x: str
    y: str
    probability: float
    level: float
    event: str
    conditions: str
    surface: dict[str, Floats] = field(repr=False)
    observed: pd.DataFrame | None = field(repr=False)
    outline: Floats = field(repr=False)
    logarithmic: tuple[bool, bool] = field(repr=False)


def boundary(
    fitted: Fitted,
    x: str,
    y: str,
    probability: float,
    at: Mapping[str, Any] | None = None,
    target: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
) -> Boundary:
    spec, settings = fitted.spec, predictor_settings(fitted, at)
    x, y = predictor_named(spec, x, "x"), predictor_named(spec, y, "y")
    probability, level = require_fraction("probability", probability), require_fraction("level", level)
    if x == y or {x, y} & set(settings) or any(len(values) > 1 for values in settings.values()) or level <= 0.5:
        raise OptionError(
            "A boundary needs two different predictors, one value in at= for any other, and level= above 0.5."
        )

    def along(values: Floats) -> Curves:
        return Curves.of(fitted, y, {x: values.tolist()} | settings, at, target, interval)

    curves = along(_axis(fitted, x, _POINTS, 0.0))
    found = Crossings(curves, probability, reach=_MARGIN)
    (lower, upper), one_sided = found.limits(level), found.limits(2 * level - 1)
    across = np.array(curves.others.columns[x])[found.curve]
    fixed = {name: values[0] for name, values in settings.items()} | curves.others.held
    observed = None if fitted.data is None else _observed(fitted, x, y, fixed)
    outline = _outline(fitted, x, y)
    figures = {"lower": lower, "upper": upper, "safe": np.where(found.rising, *one_sided)}
    figures |= {
        "safe_side": np.where(found.rising, "below", "above"),
        "extrapolated": ~_inside(outline, across, found.estimate),
    }
    words = [f"at {describe_held(fixed)}"] * bool(fixed) + target_words(fitted, curves.target, curves.interval)
    side = "above" if found.stays_above[0] else "below"
    notes = [
        Note(f"There is no boundary: the probability stays {side} {probability:g} over these conditions.", doubt=True)
    ]
    return Boundary(
        beside(pd.DataFrame({x: across, y: found.estimate}), figures),
        x,
        y,
        probability,
        level,
        fitted.event_label,
        "; ".join(words),
        _surface(along, fitted, x, y, level),
        observed,
        outline,
        (is_logarithmic(fitted, x), is_logarithmic(fitted, y)),
        notes=() if len(across) else tuple(notes),
    )


def decision_boundary(fitted: Fitted, threshold: float, x: str | None = None, y: str | None = None) -> Boundary:
    """Where the class changes, by default in the first two numeric predictors."""
    numeric = [name for name in fitted.spec.sources if levels_of(fitted.spec, name) is None]
    chosen = [name for name in dict.fromkeys([x, y, *numeric]) if name is not None]
    if len(chosen) < 2:
        raise NotApplicableError("A decision boundary needs two numeric predictors. For one, plot fit.effect(x).")
    return boundary(fitted, chosen[0], chosen[1], threshold)


def _axis(fitted: Fitted, name: str, count: int, margin: float) -> Floats:
    span = range_of(fitted.spec, name)
    if is_logarithmic(fitted, name):
        beyond = (span.high / span.low) ** margin
        return np.geomspace(span.low / beyond, span.high * beyond, count)
    beyond = margin * (span.high - span.low)
    return np.linspace(
        max(span.low - beyond, span.low / 2) if span.low >= 0 else span.low - beyond, span.high + beyond, count
    )


def _surface(along: Any, fitted: Fitted, x: str, y: str, level: float) -> dict[str, Floats]:
    """The axes `x` and `y`, and on their grid the probability, its limits, and its one-sided upper limit."""

    def within(margin: float) -> dict[str, Floats]:
        xs, ys = (_axis(fitted, name, _SURFACE_POINTS, margin) for name in (x, y))
        curves, points = along(xs), (np.tile(np.arange(len(xs)), len(ys)), np.repeat(ys, len(xs)))
        chance, lower, upper, _, _ = curves.at(*points, level)
        layers = {
            "probability": chance,
            "lower": lower,
            "upper": upper,
            "safe": curves.at(*points, 2 * level - 1).upper,
        }
        return {"x": xs, "y": ys} | {name: values.reshape(len(ys), len(xs)) for name, values in layers.items()}

    try:
        return within(_MARGIN)
    except DataError:  # The formula is not defined beyond the data.
        return within(0.0)


def _observed(fitted: Fitted, x: str, y: str, fixed: Mapping[str, Any]) -> pd.DataFrame:
    """The share of events at each pair of values, among the rows that have the values held, where any do."""
    sample, columns = fitted.sample, fitted_rows(fitted).columns
    wanted = np.ones(sample.rows, dtype=bool)
    for name, value in fixed.items():
        own, held = columns[name], as_column(fitted.spec, name, [value])
        matching = wanted & (
            own.codes == held.codes[0] if isinstance(own, Factor) and isinstance(held, Factor) else own == held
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

    points = np.column_stack([np.asarray(column) for column in fitted_rows(fitted, [x, y]).columns.values()])
    # The slightest jiggle keeps points on one line from defeating the hull.
    return np.asarray(
        points[ConvexHull((points - box[0]) / np.maximum(box[2] - box[0], 1e-300), qhull_options="QJ").vertices]
    )


def _inside(outline: Floats, x: Floats, y: Floats) -> Mask:
    edges, size = np.roll(outline, -1, axis=0) - outline, np.prod(np.ptp(outline, axis=0))
    left = edges[:, :1] * (y - outline[:, 1:]) - edges[:, 1:] * (x - outline[:, :1])
    return np.asarray((left >= -1e-9 * size).all(axis=0))
