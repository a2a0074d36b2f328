"""Pairwise comparisons of a factor's levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.ratios import ratio_notes
from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, flag_columns
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.settings import (
    as_shown,
    beside,
    classes_of,
    describe_values,
    predictor_named,
    read_settings,
    typical_values,
)
from logitlab.analysis.result import Result
from logitlab.arguments import require_choice, require_fraction
from logitlab.design.spec import levels_of
from logitlab.errors import Note, OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Limits
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value, two_sided_p
from logitlab.reading.cells import label
from logitlab.wording import joined, listing

MOST_PAIRS = 5000
# From here on the studentized range on t and on the normal agree to three digits, and the normal is far quicker.
_MANY_DF = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Contrasts(Result):
    """`table` has one row a `contrast` "b / a", the odds at level b over those at level a."""

    table: pd.DataFrame
    factor: str
    by: str | None
    measure: str
    adjustment: str
    level: float


def contrasts(
    fitted: Fitted, factor: str, by: str | None, at: Mapping[str, Any] | None, adjust: str, level: float
) -> Contrasts:
    require_choice("adjust", adjust, ("tukey", "holm", "bonferroni", "none"))
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    name = predictor_named(spec, factor, "factor")
    within = None if by is None else predictor_named(spec, by, keyword("by"))
    classes = {} if name in settings else classes_of(spec, name)
    levels = settings.pop(name, None) or levels_of(spec, name) or list(classes.values())
    if len(levels) < 2 or name == within:
        raise OptionError(
            f"Contrasts need a factor, or {keyword('at')} with several values of {name}, and another predictor in "
            f"{keyword('by')}."
        )
    strata = {within: settings.pop(within, []) or typical_values(fitted, within)} if within else {}
    if any(len(values) > 1 for values in settings.values()):
        raise OptionError(f"{keyword('at')} may give several values only to the factor and to {keyword('by')}.")
    grid = Grid.crossing(fitted, {name: levels} | strata | settings, "equal")
    first, second = np.triu_indices(len(levels), 1)
    families = grid.count // len(levels)
    if len(first) * families > MOST_PAIRS:
        raise OptionError(
            f"That makes more than {MOST_PAIRS:,} pairs. Choose some levels of {name} in {keyword('at')}."
        )
    cells, starts = grid.linear_rows(), len(levels) * np.arange(families)[:, None]
    differences = cells.take((starts + second).ravel()).minus(cells.take((starts + first).ravel()))
    idle = name in spec.idle_columns
    sizes = differences.values(fitted).missing_where(np.full(len(differences.offset), idle))
    limits = fitted.uncertainty.limits(sizes, require_fraction("level", level))
    adjust = adjust if fitted.uncertainty.has_tests else "none"
    titles = list(classes) or [label(level) for level in levels]
    names = [f"{titles[b]} / {titles[a]}" for a, b in zip(first, second, strict=True)]
    figures: dict[str, Any] = {"contrast": np.tile(names, families)}
    with np.errstate(over="ignore"):
        figures |= {"odds_ratio": np.exp(limits.middle), "lower": np.exp(limits.lower), "upper": np.exp(limits.upper)}
    if fitted.uncertainty.has_tests:
        figures |= _adjusted(fitted.estimate, limits, len(levels), adjust, level)
    figures |= flag_columns(spec, differences.outside, ~np.isnan(sizes.value), DROPPED if idle else NOT_ESTIMABLE)
    given = pd.DataFrame({by_name: np.repeat(as_shown(values), len(first)) for by_name, values in strata.items()})
    notes = (*ratio_notes(fitted), *_interaction_notes(name, grid))
    return Contrasts(beside(given, figures), name, within, fitted.link.ratio, adjust, level, notes=notes)


def _adjusted(estimate: Estimate, limits: Limits, levels: int, adjust: str, level: float) -> dict[str, Floats]:
    """Limits and tests that allow for all the pairs of so many levels."""
    difference, se, pairs = limits.middle, limits.se, levels * (levels - 1) // 2
    statistic = difference / np.where(se > 0, se, np.nan)
    p = two_sided_p(statistic, estimate.df)
    critical = critical_value(level if adjust == "none" else 1 - (1 - level) / pairs, estimate.df)
    if adjust == "tukey" and pairs > 1:
        from scipy.stats import studentized_range

        spread = studentized_range(levels, np.inf if estimate.df is None or estimate.df > _MANY_DF else estimate.df)
        # Far out the integration gives only its own error, and there Bonferroni's bound is all but exact.
        p = np.where(p * pairs < 1e-8, p * pairs, spread.sf(np.abs(statistic) * np.sqrt(2)))
        critical = spread.ppf(level) / np.sqrt(2)
    elif adjust == "holm":
        order = np.argsort(p.reshape(-1, pairs), axis=1)
        stepped = np.maximum.accumulate(np.sort(p.reshape(-1, pairs), axis=1) * np.arange(pairs, 0, -1), axis=1)
        p = np.take_along_axis(stepped, np.argsort(order, axis=1), axis=1).ravel()
    elif adjust == "bonferroni":
        p = p * pairs
    with np.errstate(over="ignore"):
        lower, upper = np.exp([difference - critical * se, difference + critical * se])
    return {"lower": lower, "upper": upper, "statistic": statistic, "p": np.minimum(p, 1.0)}


def _interaction_notes(name: str, grid: Grid) -> list[Note]:
    terms = (term for term in grid.fitted.spec.live_terms if name in term.columns)
    partners = list(dict.fromkeys(other for term in terms for other in term.columns if other not in grid.given))
    if not partners:
        return []
    held = {other: value for other, value in grid.held.items() if other in partners}
    mixed = [other for other in partners if other not in held]
    where = [f"hold {describe_values(held)}" if held else "", f"average equally over {listing(mixed)}" if mixed else ""]
    text = (
        f"{name} interacts with {listing(partners)}. These contrasts {joined(where, ' and ')}; {keyword('by')} shows "
        "them apart."
    )
    return [Note(text, "interaction", columns=[name, *partners])]
