"""Pairwise comparisons of a factor's levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.ratios import MEASURES, ratio_notes
from logitlab.analysis.engine.grid import (
    Grid,
    as_shown,
    describe_values,
    levels_of,
    predictor_named,
    read_settings,
    typical_values,
)
from logitlab.analysis.inference.limits import linear_limits
from logitlab.analysis.result import Result
from logitlab.errors import Note, OptionError, listing, require_choice, require_fraction
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value, two_sided_p
from logitlab.reading.cells import label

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
    name, within = predictor_named(spec, factor, "factor"), None if by is None else predictor_named(spec, by, "by=")
    levels = settings.pop(name, None) or levels_of(spec, name)
    if levels is None or len(levels) < 2 or name == within:
        raise OptionError(
            f"Contrasts need a factor, or at= with several values of {name}, and another predictor in by=."
        )
    strata = {within: settings.pop(within, []) or typical_values(fitted, within)} if within else {}
    if any(len(values) > 1 for values in settings.values()):
        raise OptionError("at= may give several values only to the factor and to by=.")
    grid = Grid.crossing(spec, {name: levels} | strata | settings)
    first, second = np.triu_indices(len(levels), 1)
    families = grid.count // len(levels)
    if len(first) * families > MOST_PAIRS:
        raise OptionError(f"That makes more than {MOST_PAIRS:,} pairs. Choose some levels of {name} in at=.")
    equal = {node.label: np.full(size := len(spec.shapes[node.label].suffixes), 1 / size) for node in grid.held_factors}
    averaged = grid.averaged_over_levels(equal)
    cells = averaged.matrix.reshape(families, len(levels), -1)
    table = pd.DataFrame({by_name: np.repeat(as_shown(values), len(first)) for by_name, values in strata.items()})
    table["contrast"] = [
        f"{label(levels[b])} / {label(levels[a])}" for a, b in zip(first, second, strict=True)
    ] * families
    gradients = (cells[:, second] - cells[:, first]).reshape(len(table), -1)
    adjust = "none" if fitted.estimate.draws is not None else adjust
    table = table.assign(**_figures(fitted, gradients, len(levels), adjust, require_fraction("level", level)))
    notes = (*ratio_notes(fitted), *_interaction_notes(name, grid, averaged))
    return Contrasts(table, name, within, MEASURES[fitted.link.name], adjust, level, notes=notes)


def _figures(fitted: Fitted, gradients: Floats, levels: int, adjust: str, level: float) -> dict[str, Floats]:
    estimate = fitted.estimate
    if estimate.draws is not None:
        return dict(
            zip(
                ("odds_ratio", "lower", "upper"), np.exp(linear_limits(fitted, gradients, level, None)[:3]), strict=True
            )
        )
    difference, se, pairs = gradients @ estimate.coef, estimate.se_of(gradients), levels * (levels - 1) // 2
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
        ratio, lower, upper = np.exp([difference, difference - critical * se, difference + critical * se])
    return {"odds_ratio": ratio, "lower": lower, "upper": upper, "statistic": statistic, "p": np.minimum(p, 1.0)}


def _interaction_notes(name: str, grid: Grid, averaged: Grid) -> list[Note]:
    partners = [
        other for term in grid.spec.terms if name in term.columns for other in term.columns if other in grid.held
    ]
    partners = list(dict.fromkeys(partners))
    if not partners:
        return []
    held = {other: averaged.held[other] for other in partners if other in averaged.held}
    mixed = [other for other in partners if other not in held]
    where = [f"hold {describe_values(held)}"] * bool(held) + [f"average equally over {listing(mixed)}"] * bool(mixed)
    return [
        Note(f"{name} interacts with {listing(partners)}. These contrasts {' and '.join(where)}; by= shows them apart.")
    ]
