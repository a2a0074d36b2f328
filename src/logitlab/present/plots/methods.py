"""Pictures of a comparison of multilevel methods. Each shows population averages, and says whose."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from logitlab.analysis.scoring.evaluation import by_group, evaluation_of
from logitlab.analysis.scoring.measures import group_table
from logitlab.analysis.scoring.roc import roc_of
from logitlab.analysis.scoring.scored import Scored
from logitlab.arguments import require_choice
from logitlab.errors import NotApplicableError
from logitlab.present.plots.groups import chosen_groups
from logitlab.present.plots.scoring import draw_group_residuals, draw_roc, draw_roc_by_group
from logitlab.present.style import INK, RED, panels, picture, plain
from logitlab.studies.methods import MethodComparison
from logitlab.wording import listing

_MOST_NAMED = 12
_SIZE = (5.2, 4.8)


def _method(result: MethodComparison, method: Any) -> str:
    if method is None:
        return result.method
    require_choice("method", method, tuple(result.scores))
    return str(method)


def _curve(name: str, scored: Scored, where: str) -> dict[str, pd.DataFrame]:
    if not scored.has_both_outcomes:
        raise NotApplicableError(f"There is only one outcome in {where}, and so no ROC curve. Choose other groups.")
    roc = roc_of(scored)
    return {f"{name}, AUC {roc.auc:.3f}": roc.curve}


@picture(MethodComparison, "roc")
def _roc(result: MethodComparison, ax: Any, groups: Any = None, method: Any = None) -> Figure:
    """A curve for each method, or for one; over all rows, or over those of some `groups`."""
    names = list(result.scores) if method is None else [_method(result, method)]
    curves = {
        key: curve for name, (key, curve) in zip(result.scores, result.curves.items(), strict=True) if name in names
    }
    title = "ROC curves of the population averages"
    if groups is not None:
        codes = chosen_groups(result.groups.levels, groups, len(result.groups.levels))
        where, rows = (
            f"{result.group} {listing(result.groups.levels[c] for c in codes)}",
            np.isin(result.groups.codes, codes),
        )
        curves, title = {}, f"{title}, in {where}"
        for name in names:
            curves |= _curve(name, result.scores[name].take(rows), where)
    figure, (ax,) = panels(ax, size=_SIZE)
    draw_roc(ax, curves, title)
    return figure


@picture(MethodComparison, "roc_by_group")
def _roc_by_group(result: MethodComparison, ax: Any, groups: Any = None, method: Any = None) -> Figure:
    """One method's curve over all rows, beside those within the `groups`."""
    name = _method(result, method)
    scored, title = result.scores[name], f"ROC curves by {result.group}, from {name}"
    if groups is None:
        evaluation = result.evaluation
        if name != result.method:
            overall = evaluation_of(scored, result.threshold, evaluation.event)
            evaluation = by_group(overall, scored, result.group, result.groups)
        return draw_roc_by_group(evaluation, ax, title)
    curves = _curve("all rows", scored, "the data")
    for code in chosen_groups(result.groups.levels, groups, _MOST_NAMED):
        group = f"{result.group} {result.groups.levels[code]}"
        curves |= _curve(group, scored.take(result.groups.codes == code), group)
    figure, (ax,) = panels(ax, size=_SIZE)
    draw_roc(ax, curves, title)
    return figure


@picture(MethodComparison, "group_residuals")
def _group_residuals(result: MethodComparison, ax: Any, groups: Any = None, method: Any = None) -> Figure:
    """Every group's residual under one method, with the `groups` marked and named."""
    name, levels = _method(result, method), result.groups.levels
    codes = [] if groups is None else chosen_groups(levels, groups, _MOST_NAMED)
    table = group_table(result.scores[name], result.groups).rename_axis(result.group)
    figure, (ax,) = panels(ax)
    draw_group_residuals(ax, table, f"Residuals by {result.group}, from the population average of {name}")
    for code in codes:
        point = table["n"].iloc[code], table["bias"].iloc[code]
        ax.scatter(*point, 30, RED, linewidths=0)
        ax.annotate(plain(levels[code]), point, (4, 4), textcoords="offset points", fontsize=9, color=INK)
    return figure
