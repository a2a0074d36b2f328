"""Comparisons among the cells of some factors: all pairs, or each with a control."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.effects.adjustments import adjusted, read_adjustment
from logitlab.analysis.effects.cells import Cells, Names, cells_of
from logitlab.analysis.effects.ratios import ratio_name, ratio_notes
from logitlab.analysis.engine.answers import flag_columns
from logitlab.analysis.engine.settings import beside
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.design.columns import Factor
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Ints, Mask
from logitlab.reading.cells import label
from logitlab.wording import joined, listing, quoted

MOST_PAIRS = 5000
# Dunnett's method integrates once for each set, at a cost that can grow as the square of its size.
MOST_AGAINST_CONTROL = 250
_NO_TEST = "no limits or test: there are too few clusters for this comparison"


@dataclass(frozen=True, repr=False, eq=False)
class Contrasts(Result):
    """`table` has one row a `contrast` "b / a", the odds at level b over those at level a.

    `factor` and `by` name the predictors, and `conditions` says what was done with the others.
    """

    table: pd.DataFrame
    factor: str
    by: str | None
    measure: str
    adjustment: str
    level: float
    conditions: str = ""


class Pairs(NamedTuple):
    """The places of the cells to compare: each `second` against its `first`."""

    first: Ints
    second: Ints


def contrasts(
    fitted: Fitted,
    factor: Names,
    by: Names | None = None,
    against: Any = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    adjust: str | None = None,
    level: float = 0.95,
) -> Contrasts:
    method, cells = read_adjustment(adjust, against is not None), cells_of(fitted, factor, by, at, weights)
    if against is None and count_pairs(cells) > MOST_PAIRS:
        raise OptionError(
            f"That makes more than {MOST_PAIRS:,} pairs. Choose some levels of {listing(cells.factors)} in "
            f"{keyword('at')}."
        )
    pairs = all_pairs(cells) if against is None else _with_control(cells, against, method)
    if not len(pairs.first):
        raise OptionError(
            f"There is only one level of {listing(cells.factors)} to compare. Give several in {keyword('at')}, or "
            f"another predictor in {keyword('by')}."
        )
    return compared(cells, pairs, method, require_fraction("level", level))


def count_pairs(cells: Cells) -> int:
    sizes = np.bincount(cells.sets)
    return int(np.sum(sizes * (sizes - 1) // 2))


def all_pairs(cells: Cells) -> Pairs:
    _, starts, sizes = np.unique(cells.sets, return_index=True, return_counts=True)
    within = [start + np.array(np.triu_indices(size, 1)) for start, size in zip(starts, sizes, strict=True)]
    return Pairs(*np.hstack(within))


def _with_control(cells: Cells, against: Any, method: str) -> Pairs:
    is_control = _is_control(cells, against)
    control_of_set = np.full(cells.sets.max() + 1, -1)
    control_of_set[cells.sets[is_control]] = np.flatnonzero(is_control)
    others, most = np.flatnonzero(~is_control), MOST_AGAINST_CONTROL if method == "dunnett" else MOST_PAIRS
    if (control_of_set[cells.sets] < 0).any():
        raise OptionError(
            f"The control {quoted(against)} does not occur at every level of {listing(cells.by)}. Choose the levels "
            f"that have it in {keyword('at')}, or leave out {keyword('by')}."
        )
    if len(others) > most:
        raise OptionError(
            f"That makes more than {most:,} comparisons. Choose some levels of {listing(cells.factors)} in "
            f"{keyword('at')}."
        )
    return Pairs(control_of_set[cells.sets[others]], others)


def _is_control(cells: Cells, against: Any) -> Mask:
    """`against` gives a level of each factor, in order or by name; or a cell's name as the table spells it."""
    titles, shown = cells.titles(), cells.levels
    if isinstance(against, Mapping):
        levels = [against[name] for name in cells.factors] if against.keys() == set(cells.factors) else []
    else:
        levels = list(against) if pd.api.types.is_list_like(against) else [against]
    is_control = np.zeros(len(titles), dtype=bool)
    if len(levels) == len(cells.factors):
        matches = [_is_level(shown[name], level) for name, level in zip(cells.factors, levels, strict=True)]
        is_control = np.all(matches, axis=0)
    elif len(levels) == 1:
        is_control = np.array(titles) == label(levels[0])
    if not is_control.any() or np.bincount(cells.sets[is_control]).max() > 1:
        known = listing(map(quoted, dict.fromkeys(titles)), most=10, last="or")
        raise OptionError(
            f"{keyword('against')} must give one level of {listing(cells.factors)}: {known}, not {quoted(against)}."
        )
    return is_control


def _is_level(values: Any, level: Any) -> Mask:
    codes, known = pd.factorize(np.array([label(value) for value in values], dtype=object))
    wanted = Factor(np.zeros(1, np.int32), (label(level),)).on_levels(tuple(known))
    return np.asarray(codes == wanted.codes[0])


def compared(cells: Cells, pairs: Pairs, method: str, level: float) -> Contrasts:
    """The ratios of these pairs. A fit without tests has limits that no method adjusts."""
    fitted, rows, titles = cells.grid.fitted, cells.grid.linear_rows(), cells.titles()
    differences, uncertainty = rows.take(pairs.second).minus(rows.take(pairs.first)), fitted.uncertainty
    sizes = differences.values(fitted).missing_where(np.full(len(pairs.first), cells.is_dropped))
    middle, _, lower, upper = uncertainty.limits(sizes, level)
    tests = {}
    if uncertainty.has_tests:
        found = adjusted(uncertainty, sizes, cells.sets[pairs.first], method, level)
        lower, upper = middle - found.reach, middle + found.reach
        tests = {"statistic": found.statistic, "df": found.df, "p": found.p}
    figures: dict[str, Any] = {"contrast": [f"{titles[b]} / {titles[a]}" for a, b in zip(*pairs, strict=True)]}
    with np.errstate(over="ignore"):
        figures |= {"odds_ratio": np.exp(middle), "lower": np.exp(lower), "upper": np.exp(upper)}
    figures |= {name: values for name, values in tests.items() if values is not None}
    figures |= flag_columns(fitted.spec, differences.outside, ~np.isnan(middle), cells.reason_if_missing)
    if (untested := np.isnan(lower) & ~np.isnan(middle) & fitted.estimate.has_covariance).any():
        figures["remark"] = np.where(untested, _NO_TEST, figures.get("remark", ""))
    target = "within one group" if fitted.has_group_effects else ""
    return Contrasts(
        beside(pd.DataFrame({name: cells.levels[name][pairs.first] for name in cells.by}), figures),
        listing(cells.factors),
        listing(cells.by) or None,
        ratio_name(fitted),
        method if uncertainty.has_tests else "none",
        level,
        joined([*cells.conditions(), target], "; "),
        notes=(*ratio_notes(fitted), *cells.interaction_notes("contrasts")),
    )
