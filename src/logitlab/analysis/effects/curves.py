"""The probability along one predictor, with the others held or averaged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.chances import on_link_scale
from logitlab.analysis.engine.averages import Averager
from logitlab.analysis.engine.grid import (
    Grid,
    Settings,
    as_shown,
    describe_held,
    fitted_rows,
    levels_of,
    predictor_named,
    range_of,
    read_settings,
    typical_values,
    values_of,
)
from logitlab.analysis.engine.targets import chances_of, read_target
from logitlab.analysis.result import Result
from logitlab.design.columns import Factor, factor_of
from logitlab.design.spec import Measured
from logitlab.errors import Note, OptionError, listing, require_choice
from logitlab.models.fitted import Fitted
from logitlab.models.options import name_or_number
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value
from logitlab.numerics.statistics.smoothing import evenly, smooth
from logitlab.reading.cells import label

_POINTS = 51
_MOST_SHOWN = 1500
# Over a range wider than this ratio, the points are spaced by ratio so that a curve in log(x) is drawn well.
_WIDE_RATIO = 30


@dataclass(frozen=True, repr=False, eq=False)
class Effect(Result):
    """`table` has a row for each value of `x` and `by`. Its limits are on the stated `scale`.

    `observed` holds some rows of the data and `smoother` their local means, for the plot.
    """

    table: pd.DataFrame
    x: str
    by: str | None
    kind: str
    scale: str
    event: str
    conditions: str
    discrete: bool
    logarithmic: bool
    observed: pd.DataFrame | None = field(repr=False)
    smoother: pd.DataFrame | None = field(repr=False)


def effect(
    fitted: Fitted,
    x: str,
    by: str | None = None,
    kind: str = "marginal",
    at: Mapping[str, Any] | None = None,
    scale: str = "probability",
    target: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
) -> Effect:
    require_choice("kind", kind, ("marginal", "adjusted", "average"))
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    averager = averager_for(fitted, scale, target, interval)
    x, by = predictor_named(spec, x, "x"), None if by is None else predictor_named(spec, by, "by=")
    varied = {x: settings.pop(x, None) or levels_of(spec, x) or values_along(fitted, x, _POINTS)}
    if by is not None:
        varied |= {by: settings.pop(by, []) or typical_values(fitted, by)}
    if x == by or any(len(values) > 1 for values in settings.values()):
        raise OptionError(
            "Only x and by= may take several values, and they must differ. Give the others one value each."
        )
    grid = Grid.crossing(spec, varied | settings)
    if kind == "average":
        figures = _averaged(averager, varied | settings, level)
    else:
        grid = grid.averaged_over_levels(_shares(averager, grid)) if kind == "marginal" else grid
        figures = _at_grid(averager, grid, level)
    shown = fitted.data is not None and not averager.on_link and _is_comparable_with_data(fitted, interval)
    return Effect(
        beside(grid.frame[list(varied)], figures),
        x,
        by,
        kind,
        fitted.link.scale if averager.on_link else "probability",
        fitted.event_label,
        _conditions(averager, grid, kind, {name: values[0] for name, values in settings.items()}),
        levels_of(spec, x) is not None,
        is_logarithmic(fitted, x),
        *(observations(fitted, x, by if by and levels_of(spec, by) else None) if shown else (None, None)),
        notes=(*averager.notes, *_range_notes(fitted, varied | settings)),
    )


def beside(given: pd.DataFrame, figures: Mapping[str, Any]) -> pd.DataFrame:
    """The user's columns and then ours. One of theirs that has one of our names gets an underscore after it."""
    return given.rename(columns=lambda name: name + "_" * (name in figures)).assign(**figures)


def averager_for(fitted: Fitted, scale: str, target: str | None, interval: float | None) -> Averager:
    require_choice("scale", scale, ("probability", "link"))
    chosen, time = read_target(fitted, target), name_or_number("interval", interval)
    if chosen == "group" or isinstance(time, str):
        raise OptionError(
            'Here target= is "population" or "typical", and interval= one number. For more, use predict().'
        )
    return Averager(
        fitted, "typical" if scale == "link" else chosen, None if scale == "link" else time, scale == "link"
    )


def is_logarithmic(fitted: Fitted, name: str) -> bool:
    source = fitted.spec.sources[name]
    logged = any(name in node.columns and "log" in node.label.split("(")[0] for node in fitted.spec.formula.variables)
    return logged and isinstance(source, Measured) and 0 < _WIDE_RATIO * source.low < source.high


def values_along(fitted: Fitted, name: str, count: int) -> list[float]:
    source = range_of(fitted.spec, name)
    space = np.geomspace if is_logarithmic(fitted, name) else np.linspace
    return list(space(source.low, source.high, count).tolist())


def _shares(averager: Averager, grid: Grid) -> dict[str, Floats]:
    """The observed share of each level, for the factors that are held."""
    nodes, fitted = grid.held_factors, averager.fitted
    if not nodes:
        return {}
    rows = fitted_rows(fitted, {name for node in nodes for name in node.columns})
    values = values_of(fitted.spec, rows.columns, rows.count, nodes)
    return {name: value.counts(averager.weights) for name, value in values.items() if isinstance(value, Factor)}


def _at_grid(averager: Averager, grid: Grid, level: float) -> dict[str, Any]:
    fitted = averager.fitted
    exposure = None if averager.interval is None else np.full(grid.count, averager.interval)
    figures = chances_of(fitted, grid.predictors, averager.target, exposure, level)._asdict()
    if not averager.on_link:
        return dict(figures)
    reach = critical_value(level, fitted.estimate.df) * figures["link_se"]
    limits = figures["link"] - reach, figures["link"] + reach
    if fitted.estimate.draws is not None:
        limits = on_link_scale(fitted.link, figures["lower"]), on_link_scale(fitted.link, figures["upper"])
    return {"link": figures["link"], "lower": limits[0], "upper": limits[1], "link_se": figures["link_se"]}


def _averaged(averager: Averager, settings: Settings, level: float) -> dict[str, Any]:
    fitted, link, means = averager.fitted, averager.fitted.link, averager.at_each(settings)
    value = np.array([mean.value for mean in means])
    se, lower, upper = np.transpose([mean.limits(fitted, level) for mean in means])
    if averager.on_link:
        return {"link": value, "lower": lower, "upper": upper, "link_se": se}
    centre = on_link_scale(link, value)
    if fitted.estimate.draws is None:  # Made on the link scale, the limits stay within 0 and 1.
        lower, upper = (link.probability(centre + (limit - value) / link.slope(centre)) for limit in (lower, upper))
    return {"probability": value, "lower": lower, "upper": upper, "link": centre, "link_se": se / link.slope(centre)}


def _conditions(averager: Averager, grid: Grid, kind: str, fixed: Mapping[str, Any]) -> str:
    fitted = averager.fitted
    held = {**fixed, **({} if kind == "average" else grid.held)}
    mixed = [name for name in fitted.spec.sources if name not in grid.columns and name not in held]
    parts = [f"at {describe_held(held)}"] * bool(held)
    parts += [f"averaged over {listing(mixed)}"] * bool(mixed)
    return "; ".join(parts + target_words(fitted, averager.target, averager.interval))


def target_words(fitted: Fitted, target: str, interval: float | None) -> list[str]:
    """Whose probability it is, and over what time, where the model leaves that open."""
    words = []
    if fitted.estimate.groups and not fitted.method.population_averaged:
        words.append("for a typical group" if target == "typical" else "averaged over all groups")
    if interval is not None or fitted.options.roles.interval is not None:
        words.append(f"over {label(interval)} units of time" if interval else "over one unit of time")
    return words


def _range_notes(fitted: Fitted, settings: Settings) -> list[Note]:
    sources = {name: source for name in settings if isinstance(source := fitted.spec.sources[name], Measured)}
    return [
        Note(f"The data have {name} from {source.low:.6g} to {source.high:.6g}; beyond that this is an extrapolation.")
        for name, source in sources.items()
        if min(settings[name]) < source.low or max(settings[name]) > source.high
    ]


def _is_comparable_with_data(fitted: Fitted, interval: float | None) -> bool:
    return fitted.options.prevalence is None and fitted.options.roles.interval == interval


def observations(fitted: Fitted, x: str, by: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some rows as `x`, `share`, `trials` and `by`; and the local mean share along `x`, for each level of `by`."""
    sample, columns = fitted.sample, fitted_rows(fitted, filter(None, (x, by))).columns
    share, trials = sample.events / sample.trials, sample.weighted(sample.trials)
    along, strata = columns[x], None if by is None else columns[by]
    along = along if levels_of(fitted.spec, x) is None or isinstance(along, Factor) else factor_of(along)
    strata = strata if strata is None or isinstance(strata, Factor) else factor_of(strata)

    def shown(column: Any, rows: Any) -> Any:
        return (
            np.array(as_shown(column.levels), dtype=object)[column.codes[rows]]
            if isinstance(column, Factor)
            else column[rows]
        )

    some = evenly(sample.rows, _MOST_SHOWN)
    points = pd.DataFrame({"x": shown(along, some), "share": share[some], "trials": trials[some]})
    points["by"] = "" if strata is None else shown(strata, some)
    curves = []
    for code, level in enumerate([""] if strata is None else as_shown(strata.levels)[:12]):
        rows = slice(None) if strata is None else np.flatnonzero(strata.codes == code)
        if isinstance(along, Factor):
            mass = along[rows].counts(trials[rows])
            across: Any = np.array(as_shown(along.levels), dtype=object)[mass > 0]
            means = along[rows].counts((share * trials)[rows])[mass > 0] / mass[mass > 0]
        elif is_logarithmic(fitted, x):
            across, means = smooth(np.log(along[rows]), share[rows], trials[rows])
            across = np.exp(across)
        else:
            across, means = smooth(along[rows], share[rows], trials[rows])
        curves.append(pd.DataFrame({"x": across, "share": means.clip(0, 1), "by": level}))
    return points, pd.concat(curves, ignore_index=True)
