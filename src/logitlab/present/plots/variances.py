"""The groups' predicted effects: a caterpillar plot, and the same against normal quantiles."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from logitlab.analysis.groups.group_effects import GroupEffects
from logitlab.errors import NotApplicableError
from logitlab.present.document import percent
from logitlab.present.style import BLUE, GREY, INK, RED, add_legend, name_axes, panels, picture, plain
from logitlab.wording import counted

# More groups than the first are not named, and of more than the second only evenly spaced ranks are drawn.
_MOST_NAMED = 30
_MOST_DRAWN = 400


def _ranked(result: GroupEffects, ax: Any) -> tuple[Figure, list[tuple[Axes, str, int, pd.DataFrame]]]:
    """For each effect: its axes, its title, its number of groups, and those to draw, indexed by rank."""
    parts = list(result.table.groupby(["group", "term"], sort=False))
    if not parts:
        raise NotApplicableError("This model knows no groups, so it has no group effects to draw.")
    figure, axes = panels(ax, len(parts), columns=2, size=(6.4 if len(parts) == 1 else 4.6, 4.4))
    found = []
    for own, ((group, term), table) in zip(axes, parts, strict=True):
        ranked = table.sort_values("estimate", kind="stable", ignore_index=True)
        shown = np.unique(np.linspace(0, len(ranked) - 1, _MOST_DRAWN).round().astype(int))
        count = counted(len(ranked), "group") + (f", {len(shown)} shown" if len(shown) < len(ranked) else "")
        found.append((own, f"{term} by {group} ({count})", len(ranked), ranked.iloc[shown]))
    return figure, found


def _intervals(ax: Axes, result: GroupEffects, table: pd.DataFrame, heights: Any) -> None:
    apart, few, entries = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy(), len(table) <= 2 * _MOST_NAMED, {}
    ax.axvline(0, color=GREY, linewidth=0.9)
    for chosen, colour, verb in ((apart, RED, "exclude"), (~apart, BLUE, "include")):
        if chosen.any():
            rows = table[chosen]
            label = f"{percent(result.level)} limits {verb} 0"
            entries[label] = ax.hlines(
                heights[chosen], rows["lower"], rows["upper"], color=colour, linewidth=1.4 if few else 0.7
            )
    ax.plot(table["estimate"], heights, "o", color=INK, markersize=3.5 if few else 1.5)
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)


@picture(GroupEffects, "caterpillar")
def _caterpillar(result: GroupEffects, ax: Any) -> Figure:
    figure, found = _ranked(result, ax)
    for own, title, count, table in found:
        ranks = table.index.to_numpy() + 1
        _intervals(own, result, table, ranks)
        if count <= _MOST_NAMED:
            own.set_yticks(ranks, [plain(level) for level in table["level"]], fontsize=8)
        name_axes(own, f"Effect ({result.scale})", "" if count <= _MOST_NAMED else "Rank", title)
    return figure


@picture(GroupEffects, "qq")
def _against_normal(result: GroupEffects, ax: Any) -> Figure:
    figure, found = _ranked(result, ax)
    for own, title, count, table in found:
        _intervals(own, result, table, special.ndtri((table.index.to_numpy() + 0.5) / count))
        name_axes(own, f"Effect ({result.scale})", "Normal quantile", title)
    return figure
