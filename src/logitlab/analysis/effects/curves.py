"""The probability along one predictor, with the others held or averaged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.effects.groupings import Groups, at_modes, groups_named, whose_words
from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, each_row, flag_columns
from logitlab.analysis.engine.averages import Averager
from logitlab.analysis.engine.grid import MOST_GRID_ROWS, Grid, Mixing
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import (
    Settings,
    as_column,
    as_shown,
    beside,
    describe_held,
    is_logarithmic,
    predictor_named,
    read_settings,
    typical_values,
    values_along,
)
from logitlab.analysis.result import Result
from logitlab.arguments import require_choice, require_fraction
from logitlab.design.columns import Factor, factor_of
from logitlab.design.spec import Measured, levels_of
from logitlab.errors import Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.smoothing import evenly, smooth
from logitlab.wording import joined, listing

POINTS = 51
_MOST_SHOWN = 1500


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
    spec, groups, level = fitted.spec, groups_named(fitted, by, target, at), require_fraction("level", level)
    question = Question.read(fitted, scale, None if groups else target, interval)
    if groups and isinstance(at, Mapping):
        at = {name: values for name, values in at.items() if name not in groups.labels}
    x, settings = predictor_named(spec, x, "x"), read_settings(spec, at)
    asked = _Asked(x, _values_of_x(fitted, x, settings), settings, kind, level)
    shows_data = fitted.data is not None and not question.on_link and is_comparable_with_data(fitted, interval)
    observed = smoother = None
    if groups:
        question = replace(question, target="group")
        curves = _of_groups(fitted, question, asked, str(by), groups)
        observed = _observations_of_groups(fitted, x, groups) if shows_data else None
    else:
        by = None if by is None else predictor_named(spec, by, keyword("by"))
        curves = _of_levels(fitted, question, asked, by)
        if shows_data:
            observed, smoother = observations(fitted, x, by if by and levels_of(spec, by) else None)
    fixed = {name: values[0] for name, values in settings.items() if name != by}
    return Effect(
        beside(curves.levels, _flagged(curves.grid, x, curves.figures, question)),
        x,
        by,
        kind,
        question.scale_words(fitted),
        fitted.event_over(question.interval),
        _conditions(question, curves.grid, kind, fixed),
        levels_of(spec, x) is not None,
        is_logarithmic(spec, x),
        observed,
        smoother,
        notes=(*curves.notes, *range_notes(fitted, {x: asked.along} | settings), *_mixing_notes(curves.grid, x, kind)),
    )


class _Asked(NamedTuple):
    """The values `along` x, and the `settings` of other predictors."""

    x: str
    along: list[Any]
    settings: Settings
    kind: str
    level: float

    def grid(self, fitted: Fitted, strata: Settings) -> Grid:
        others = {name: values for name, values in self.settings.items() if name not in strata}
        if self.x in strata or any(len(values) > 1 for values in others.values()):
            raise _too_many_varied()
        mixing: Mixing = "shares" if self.kind == "marginal" else "reference"
        return Grid.crossing(fitted, {self.x: self.along} | strata | others, mixing)


class _Curves(NamedTuple):
    """For each row of the grid, its `levels` of x and `by`, and its `figures`."""

    grid: Grid
    levels: pd.DataFrame
    figures: dict[str, Floats]
    notes: tuple[Note, ...] = ()


def _too_many_varied() -> OptionError:
    return OptionError(
        f"Only x and {keyword('by')} may take several values, and they must differ. Give the others one value each."
    )


def _of_levels(fitted: Fitted, question: Question, asked: _Asked, by: str | None) -> _Curves:
    strata = {} if by is None else {by: asked.settings.get(by) or typical_values(fitted, by)}
    grid = asked.grid(fitted, strata)
    levels = grid.frame([asked.x, *strata])
    if asked.kind != "average":
        return _Curves(grid, levels, _at_grid(question, grid, asked.level))
    averager = Averager(fitted, question)
    figures = _averaged(averager, grid, asked.level)
    return _Curves(grid, levels, figures, averager.notes)


def _of_groups(fitted: Fitted, question: Question, asked: _Asked, by: str, groups: Groups) -> _Curves:
    """One curve for each group, with its own effects and those of the groups that it lies within."""
    spec, labels = fitted.spec, groups.with_holders(fitted)
    if asked.kind == "average":
        raise OptionError(f'A curve for each {by} holds the other predictors. Use kind="marginal" or "adjusted".')
    if asked.x in labels:
        raise _too_many_varied()
    if len(asked.along) * len(groups.codes) > MOST_GRID_ROWS:
        raise OptionError(f"That makes more than {MOST_GRID_ROWS:,} rows. Choose some of {by} in {keyword('at')}.")
    group, point = np.indices((len(groups.codes), len(asked.along))).reshape(2, -1)
    also_predictors = {
        name: as_column(spec, name, read_settings(spec, {name: np.take(own.levels, own.codes)})[name])[group]
        for name, own in labels.items()
        if name in spec.sources and name not in asked.settings
    }
    grid = asked.grid(fitted, {}).take(point, **also_predictors)
    grid = replace(grid, labels={name: own[group] for name, own in labels.items()})
    scenario = grid.scenario(question.exposure(grid.count))
    answer = each_row(fitted, scenario, "group", asked.level, for_link=question.on_link)
    figures = answer.figures
    if question.on_link:
        ends = {end: fitted.link.of_both(figures[end], 1 - figures[end]) for end in ("lower", "upper")}
        eta = np.where(answer.estimable, at_modes(fitted, scenario.predictors), np.nan)
        figures = {"link": eta, **ends, "link_se": answer.link_se}
    return _Curves(grid, grid.frame([asked.x]).assign(**{by: groups.shown()[group]}), figures)


def _observations_of_groups(fitted: Fitted, x: str, groups: Groups) -> pd.DataFrame:
    observed, _ = observations(fitted, x, None)
    codes = fitted.sample.groups[groups.place].codes[evenly(fitted.sample.rows, _MOST_SHOWN)]
    shown = np.isin(codes, groups.codes)
    return observed[shown].assign(by=groups.shown()[np.searchsorted(groups.codes, codes[shown])])


def _values_of_x(fitted: Fitted, x: str, settings: Settings) -> list[Any]:
    """Those in the settings, which then lose them; or else its levels, or points across its range."""
    return settings.pop(x, None) or levels_of(fitted.spec, x) or values_along(fitted.spec, x, POINTS).tolist()


def _flagged(grid: Grid, x: str, figures: dict[str, Floats], question: Question) -> dict[str, Any]:
    spec, reason = grid.fitted.spec, NOT_ESTIMABLE
    if x in spec.idle_columns:
        figures, reason = {name: np.full(grid.count, np.nan) for name in figures}, DROPPED
    outside = grid.scenario(question.exposure(grid.count)).outside if question.advancing(grid.fitted) else grid.outside
    return figures | flag_columns(spec, outside, ~np.isnan(figures["link"]), reason)


def _mixing_notes(grid: Grid, x: str, kind: str) -> list[Note]:
    """Why the levels of a factor are not in the ratios that `contrasts` gives."""
    spec = grid.fitted.spec
    related = {name for term in spec.live_terms if x in term.columns for name in term.columns}
    if kind != "marginal" or levels_of(spec, x) is None or not (partners := [n for n in grid.mixed if n in related]):
        return []
    text = (
        f"{x} interacts with {listing(partners)}, whose levels count here by their shares of the data. means() and "
        "contrasts() count them equally, and so give other odds ratios."
    )
    return [Note(text, "interaction", columns=[x, *partners])]


def _at_grid(question: Question, grid: Grid, level: float) -> dict[str, Floats]:
    fitted = grid.fitted
    answer = each_row(fitted, grid.scenario(question.exposure(grid.count)), question.target, level)
    if not question.on_link:
        return answer.figures
    limits = fitted.uncertainty.limits(grid.linear_rows().values(fitted), level)
    return {"link": answer.link, "lower": limits.lower, "upper": limits.upper, "link_se": limits.se}


def _averaged(averager: Averager, grid: Grid, level: float) -> dict[str, Floats]:
    link, means, on_link = averager.fitted.link, averager.at_each(grid), averager.question.on_link
    _, se, lower, upper = averager.fitted.uncertainty.limits(means, level, of_probabilities=not on_link)
    if on_link:
        return {"link": means.value, "lower": lower, "upper": upper, "link_se": se}
    centre = link.of_both(means.value, 1 - means.value)
    if link.curve is not None:
        for_link = replace(averager, for_link=True).at_each(grid)
        se = averager.fitted.uncertainty.limits(for_link, level, of_probabilities=True).se
    return {
        "probability": means.value,
        "lower": lower,
        "upper": upper,
        "link": centre,
        "link_se": se / link.slope(centre),
    }


def _conditions(question: Question, grid: Grid, kind: str, fixed: Mapping[str, Any]) -> str:
    spec = grid.fitted.spec
    if kind == "average":
        held, mixed = (
            dict(fixed),
            [name for name in spec.sources if name not in grid.given and name not in spec.idle_columns],
        )
    else:
        held, mixed = {**fixed, **grid.held}, grid.mixed
    parts = [f"at {describe_held(held)}" if held else "", f"averaged over {listing(mixed)}" if mixed else ""]
    return joined([*parts, *whose_words(grid.fitted, question)], "; ")


def range_notes(fitted: Fitted, settings: Settings) -> list[Note]:
    sources = {name: source for name in settings if isinstance(source := fitted.spec.sources[name], Measured)}
    return [
        Note(
            f"The data have {name} from {source.low:.6g} to {source.high:.6g}; beyond that this is an extrapolation.",
            "extrapolated",
            columns=[name],
        )
        for name, source in sources.items()
        if min(settings[name]) < source.low or max(settings[name]) > source.high
    ]


def is_comparable_with_data(fitted: Fitted, interval: float | None) -> bool:
    return fitted.population.fairly_sampled and fitted.options.roles.interval == interval


def observations(fitted: Fitted, x: str, by: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some rows as `x`, `share`, `trials` and `by`; and the local mean share along `x`, for each level of `by`."""
    sample, columns = fitted.sample, fitted.used_columns(filter(None, (x, by))).columns
    share, trials = sample.events / sample.trials, sample.weighted(sample.trials)
    along, strata = columns[x], None if by is None else columns[by]
    if levels_of(fitted.spec, x) is not None and not isinstance(along, Factor):
        along = factor_of(along)
    if strata is not None and not isinstance(strata, Factor):
        strata = factor_of(strata)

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
        elif is_logarithmic(fitted.spec, x):
            across, means = smooth(np.log(along[rows]), share[rows], trials[rows])
            across = np.exp(across)
        else:
            across, means = smooth(along[rows], share[rows], trials[rows])
        curves.append(pd.DataFrame({"x": across, "share": means.clip(0, 1), "by": level}))
    return points, pd.concat(curves, ignore_index=True)
