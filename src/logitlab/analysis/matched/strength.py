"""Relative selection strength along one predictor (Avgar et al. 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.curves import POINTS, Effect, range_notes
from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, flag_columns
from logitlab.analysis.engine.grid import Grid, Mixing
from logitlab.analysis.engine.settings import (
    Settings,
    as_shown,
    beside,
    describe_held,
    held_value,
    is_logarithmic,
    predictor_named,
    read_settings,
    require_to_vary_within_sets,
    two_values,
    typical_values,
    values_along,
)
from logitlab.analysis.matched.relative import relative_odds
from logitlab.arguments import require_choice, require_fraction
from logitlab.design.spec import levels_of
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.wording import joined, listing

_MOST_SHOWN = 400


@dataclass(frozen=True, repr=False, eq=False)
class SelectionStrength(Effect):
    """`table` has the `relative_odds` of a row at each value of `x`, over those of a row at the value `against` that is
    otherwise the same. `observed` has the values of `x` in some cases and some controls."""

    against: Any


def selection_strength(
    fitted: Fitted,
    x: str,
    by: str | None,
    kind: str,
    at: Mapping[str, Any] | None,
    scale: str,
    against: Any,
    level: float,
) -> SelectionStrength:
    require_choice("kind", kind, ("marginal", "adjusted", "average"))
    require_choice("scale", scale, ("probability", "link"))
    if kind == "average":
        raise NotApplicableError(f"A fit with strata() has no probabilities to average. Leave out {keyword('kind')}.")
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    x, by = predictor_named(spec, x, "x"), None if by is None else predictor_named(spec, by, keyword("by"))
    require_to_vary_within_sets(spec, x)
    along = settings.pop(x, None) or levels_of(spec, x) or two_values(fitted, x)
    along = along or values_along(spec, x, POINTS).tolist()
    curves = {} if by is None else {by: settings.pop(by, []) or typical_values(fitted, by)}
    if x == by or any(len(values) > 1 for values in settings.values()):
        raise OptionError(f"Only x and {keyword('by')} may take several values, and they must differ.")
    base = _base_value(fitted, x, against)
    mixing: Mixing = "shares" if kind == "marginal" else "reference"
    grid, bases = (Grid.crossing(fitted, {x: own} | curves | settings, mixing) for own in (along, [base] * len(along)))
    differences = grid.linear_rows().minus(bases.linear_rows())
    figures = relative_odds(fitted, differences, require_fraction("level", level))
    if scale == "link":
        ends = {end: np.log(figures[end]) for end in ("lower", "upper")}
        figures = {"link": figures["link"], **ends, "link_se": figures["link_se"]}
    reason = NOT_ESTIMABLE
    if x in spec.idle_columns:
        figures, reason = {name: np.full(grid.count, np.nan) for name in figures}, DROPPED
    flags = flag_columns(spec, differences.outside, ~np.isnan(figures["link"]), reason)
    return SelectionStrength(
        beside(grid.frame([x, *curves]), figures | flags),
        x,
        by,
        kind,
        "relative selection strength" if scale == "probability" else "log relative selection strength",
        fitted.event_label,
        _conditions(grid, x, base, settings),
        levels_of(spec, x) is not None or two_values(fitted, x) is not None,
        is_logarithmic(spec, x),
        None if fitted.data is None or levels_of(spec, x) else _some_values(fitted, x),
        None,
        as_shown([base])[0],
        notes=tuple(range_notes(fitted, {x: [*along, base]} | curves | settings)),
    )


def _base_value(fitted: Fitted, x: str, against: Any) -> Any:
    """By default a number's mean, the lower of just two values, or a factor's reference level."""
    if against is None:
        return (two_values(fitted, x) or [held_value(fitted.spec, x)])[0]
    try:
        (value,) = read_settings(fitted.spec, {x: against})[x]
    except (OptionError, ValueError):
        levels = levels_of(fitted.spec, x)
        wanted = "one number" if levels is None else f"one of {listing(as_shown(levels), most=12, last='or')}"
        raise OptionError(f"{keyword('against')} takes the value of {x} to compare with: {wanted}.") from None
    return value


def _conditions(grid: Grid, x: str, base: Any, settings: Settings) -> str:
    """The other predictors cancel, unless they share a term with x."""
    spec = grid.fitted.spec
    parts = [term.columns for term in spec.live_terms] + [node.columns for node in spec.formula.offsets]
    partners = {name for columns in parts if x in columns for name in columns}
    values = {name: own[0] for name, own in settings.items()} | grid.held
    held = {name: value for name, value in values.items() if name in partners}
    mixed = [name for name in grid.mixed if name in partners]
    words = [f"at {describe_held(held)}" if held else "", f"averaged over {listing(mixed)}" if mixed else ""]
    return joined([f"against {describe_held({x: base})}", *words], "; ")


def _some_values(fitted: Fitted, x: str) -> pd.DataFrame:
    sample, values = fitted.sample, np.asarray(fitted.used_columns([x]).columns[x])
    kinds = {True: values[sample.events > 0], False: values[sample.events < sample.trials]}
    parts = [pd.DataFrame({"x": own[evenly(len(own), _MOST_SHOWN)], "is_case": kind}) for kind, own in kinds.items()]
    return pd.concat(parts, ignore_index=True)
