"""Average marginal effects: the mean change in probability for each predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE, p_values
from logitlab.analysis.engine.averages import Averager
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import predictor_named, two_values
from logitlab.analysis.engine.slopes import mean_slopes
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction, require_names
from logitlab.design.derivatives import has_step
from logitlab.design.spec import levels_of
from logitlab.errors import Note
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Uncertain
from logitlab.reading.cells import label
from logitlab.wording import joined


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffects(Result):
    """`table` has `variable`, `contrast` ("dY/dX", or two levels), `estimate`, `se`, `lower`, `upper` and `p`."""

    table: pd.DataFrame
    scale: str
    event: str
    conditions: str


def marginal_effects(
    fitted: Fitted,
    variables: Sequence[str] | str | None,
    scale: str,
    target: str | None,
    interval: float | None,
    level: float,
) -> MarginalEffects:
    spec, question = fitted.spec, Question.read(fitted, scale, target, interval)
    in_terms = [name for name in spec.sources if any(name in term.columns for term in spec.terms)]
    asked = None if variables is None else require_names("variables", variables)
    names = in_terms if asked is None else [predictor_named(spec, name, "variables=") for name in asked]
    averager, level = Averager(fitted, question), require_fraction("level", level)
    levels = {name: _levels(fitted, name) for name in names}
    numeric = [name for name in levels if levels[name] is None]
    slopes, reasons = mean_slopes(averager, numeric) if numeric else (None, [])
    changes = []
    for name in names:
        if (own := levels[name]) is not None:
            changes.append(_between_levels(averager, name, own))
        elif slopes is not None:
            place = numeric.index(name)
            changes.append(_Change(name, ["dY/dX"], slopes.take(slice(place, place + 1)), reasons[place]))
    notes = [
        Note(f"{node.label} has a step, which a slope does not see. effect() shows it.", "step")
        for node in spec.formula.fixed.variables
        if any(has_step(node, name) for name in numeric)
    ]
    table = _table(fitted, changes, level) if changes else pd.DataFrame(columns=_COLUMNS)
    if not (spec.has_gaps or table["estimate"].isna().any()):
        table = table.drop(columns="remark")
    conditions = joined(question.words(fitted), "; ")
    return MarginalEffects(
        table, question.scale_words(fitted), fitted.event_label, conditions, notes=(*averager.notes, *notes)
    )


_COLUMNS = ["variable", "contrast", "estimate", "se", "lower", "upper", "p", "remark"]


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
    contrasts = [f"{label(level)} - {label(levels[0])}" for level in levels[1:]]
    return _Change(name, contrasts, sizes, DROPPED if idle else NOT_ESTIMABLE)


def _table(fitted: Fitted, changes: list[_Change], level: float) -> pd.DataFrame:
    figures = []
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
