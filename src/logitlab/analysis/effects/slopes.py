"""Average marginal effects: the mean change in probability for each predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.effects.group_slopes import GroupSlopes
from logitlab.analysis.effects.groupings import Groups, groups_named, whose_words
from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, p_values
from logitlab.analysis.engine.averages import Averager
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import as_shown, beside, predictor_named, two_values
from logitlab.analysis.engine.slopes import mean_slopes
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction, require_names
from logitlab.design.columns import Factor, factor_of
from logitlab.design.derivatives import has_step
from logitlab.design.spec import levels_of
from logitlab.errors import Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Uncertain
from logitlab.numerics.arrays import Codes
from logitlab.reading.cells import label
from logitlab.wording import joined, listing

# Each level takes a pass over the rows, and each group keeps all its draws.
MOST_LEVELS = 2000
_SLOPE = "dY/dX"
_COLUMNS = ["variable", "contrast", "estimate", "se", "lower", "upper", "p", "remark"]
# For each predictor, the levels to compare; None for one that has a slope.
_Levels = dict[str, list[Any] | None]


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffects(Result):
    """`table` has `variable`, `contrast` ("dY/dX", or two levels), `estimate`, `se`, `lower`, `upper` and `p`.

    With `by`, its levels come first. A group's own changes have no `p`.
    """

    table: pd.DataFrame
    scale: str
    event: str
    conditions: str
    by: str | None = None


def marginal_effects(
    fitted: Fitted,
    variables: Sequence[str] | str | None,
    scale: str,
    target: str | None,
    interval: float | None,
    level: float,
    by: Sequence[str] | str | None = None,
) -> MarginalEffects:
    spec, level, within = fitted.spec, require_fraction("level", level), require_names("by", by)
    groups = _grouping_among(fitted, within, target)
    question = Question.read(fitted, scale, None if groups else target, interval)
    question.require_constant_risk(fitted, "A marginal effect")
    within = within if groups else list(dict.fromkeys(predictor_named(spec, name, keyword("by")) for name in within))
    in_terms = [
        name for name in spec.sources if any(name in term.columns for term in spec.terms) and name not in within
    ]
    asked = None if variables is None else require_names("variables", variables)
    names = in_terms if asked is None else [predictor_named(spec, name, "variables=") for name in asked]
    levels, notes = {name: _levels(fitted, name) for name in names}, list[Note]()
    if not within:
        averager = Averager(fitted, question)
        table, notes = _table(averager, levels, level), list(averager.notes)
    elif groups is None:
        table, notes = _within_levels(fitted, question, within, levels, level)
    else:
        question = replace(question, target="group")
        table = _within_groups(GroupSlopes(fitted, question, groups, level), within[0], levels)
    notes += [
        Note(f"{node.label} has a step, which a slope does not see. effect() shows it.", "step")
        for node in spec.formula.fixed.variables
        if any(has_step(node, name) for name in names if levels[name] is None)
    ]
    if not (spec.has_gaps or table["estimate"].isna().any()):
        table = table.drop(columns="remark")
    by = listing(within) or None
    conditions = joined([f"over the rows of each {by}" if by else "", *whose_words(fitted, question)], "; ")
    return MarginalEffects(
        table, question.scale_words(fitted), fitted.event_over(question.interval), conditions, by, notes=tuple(notes)
    )


def _grouping_among(fitted: Fitted, by: Sequence[str], target: str | None) -> Groups | None:
    groups = next(filter(None, (groups_named(fitted, name, target) for name in by)), None)
    if groups and len(by) > 1:
        raise OptionError(f"{keyword('by')} takes one grouping alone, or several factors.")
    return groups


def _within_levels(
    fitted: Fitted, question: Question, by: Sequence[str], levels: _Levels, level: float
) -> tuple[pd.DataFrame, list[Note]]:
    """The table for the rows at each combination of levels that occurs. The first of `by` varies fastest."""
    codes, strata = zip(*(_strata(fitted, name) for name in by), strict=True)
    cells, cell_of_row = np.unique(np.column_stack(codes[::-1]), axis=0, return_inverse=True)
    _require_few(":".join(by), len(cells))
    tables, notes = [], list[Note]()
    for place, cell in enumerate(cells):
        shown = {name: own[code] for name, own, code in zip(by, strata, cell[::-1], strict=True)}
        averager = Averager(fitted, question, within=cell_of_row == place)
        table = _table(averager, levels, level)
        tables.append(beside(pd.DataFrame(shown, range(len(table))), dict(table.items())))
        where = listing(f"{name} is {label(value)}" for name, value in shown.items())
        notes = notes or [note.within(f"Where {where}: ") for note in averager.notes]
    return _by_variable(pd.concat(tables)), notes


def _strata(fitted: Fitted, by: str) -> tuple[Codes, list[Any]]:
    """Each fitted row's place among a predictor's levels, and those levels."""
    column = fitted.used_columns([by]).columns[by]
    strata = levels_of(fitted.spec, by) or fitted.typical.few_values(by)
    if not strata:
        raise OptionError(
            f"{keyword('by')} needs a factor or a grouping, and {by} is a number. Write factor({by}) in the formula, "
            "or see its curves with effect()."
        )
    factor = column if isinstance(column, Factor) else factor_of(column)
    return factor.on_levels(tuple(map(label, strata))).codes, as_shown(strata)


def _within_groups(slopes: GroupSlopes, by: str, levels: _Levels) -> pd.DataFrame:
    shown, tables = pd.DataFrame({by: slopes.shown()}), []
    _require_few(by, len(shown))
    for name, own in levels.items():
        if own is None:
            limits, reason = slopes.along(name)
            changes = {_SLOPE: limits}
        else:
            each, reason = slopes.between(name, own)
            changes = dict(zip(_contrast_names(own), each, strict=True))
        for contrast, (estimate, se, lower, upper) in changes.items():
            figures = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
            remarks = np.where(np.isnan(estimate), reason, "")
            tables.append(beside(shown, {"variable": name, "contrast": contrast, **figures, "remark": remarks}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[by, *_COLUMNS])


def _require_few(by: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise OptionError(f"{by} has {count:,} levels, and {keyword('by')} takes at most {MOST_LEVELS:,} here.")


def _by_variable(tables: pd.DataFrame) -> pd.DataFrame:
    """Tables of the same rows, one after another, in the order that puts each row's versions together."""
    return tables.sort_index(kind="stable", ignore_index=True)


class _Change(NamedTuple):
    """A predictor's slope or the differences between its levels, and the `reason` for any that is missing."""

    name: str
    contrasts: list[str]
    sizes: Uncertain
    reason: str


def _levels(fitted: Fitted, name: str) -> list[Any] | None:
    """A factor's levels, or the 0 and 1 of an indicator; None for a predictor that has a slope."""
    levels = levels_of(fitted.spec, name)
    return [0.0, 1.0] if levels is None and two_values(fitted, name) == [0, 1] else levels


def _between_levels(averager: Averager, name: str, levels: list[Any]) -> _Change:
    means, idle = (
        averager.at_each(Grid.crossing(averager.fitted, {name: levels})),
        name in averager.fitted.spec.idle_columns,
    )
    sizes = means.take(slice(1, None)).minus(means.take(slice(1))).missing_where(np.full(len(levels) - 1, idle))
    return _Change(name, _contrast_names(levels), sizes, DROPPED if idle else NOT_ESTIMABLE)


def _contrast_names(levels: list[Any]) -> list[str]:
    return [f"{label(level)} - {label(levels[0])}" for level in levels[1:]]


def _changes(averager: Averager, levels: _Levels) -> list[_Change]:
    numeric, changes = [name for name in levels if levels[name] is None], []
    slopes, reasons = mean_slopes(averager, numeric) if numeric else (None, [])
    for name, own in levels.items():
        if own is not None:
            changes.append(_between_levels(averager, name, own))
        elif slopes is not None:
            place = numeric.index(name)
            changes.append(_Change(name, [_SLOPE], slopes.take(slice(place, place + 1)), reasons[place]))
    return changes


def _table(averager: Averager, levels: _Levels, level: float) -> pd.DataFrame:
    if not levels:
        return pd.DataFrame(columns=_COLUMNS)
    fitted, changes, figures = averager.fitted, _changes(averager, levels), []
    for change in changes:  # Each may rest on its own number of draws.
        limits = fitted.uncertainty.limits(change.sizes, level)
        own = {"estimate": change.sizes.value, "se": limits.se, "lower": limits.lower, "upper": limits.upper}
        p = p_values(fitted, change.sizes, limits)
        figures.append(own if p is None else own | {"p": p})
    rows = [(change, contrast) for change in changes for contrast in change.contrasts]
    columns: dict[str, Any] = {"variable": [change.name for change, _ in rows], "contrast": [own for _, own in rows]}
    columns |= {name: np.concatenate([own[name] for own in figures]) for name in figures[0]}
    columns["remark"] = np.where(np.isnan(columns["estimate"]), [change.reason for change, _ in rows], "")
    return pd.DataFrame(columns)
