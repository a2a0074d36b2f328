"""The importance of each predictor."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from logitlab.analysis.scoring.importance import Importance
from logitlab.present.style import BLUE, GREY, INK, name_axes, panels, picture, plain

_MOST_BARS = 40


@picture(Importance, "importance")
def _importance(result: Importance, ax: Any) -> Figure:
    table = result.table[:_MOST_BARS]
    figure, (ax,) = panels(ax, size=(6.4, 1.2 + 0.33 * len(table)))
    rows, has_folds = np.arange(len(table)), table["sd"].notna().any()
    ax.axvline(0, color=GREY, linewidth=1)
    ax.barh(rows, table["importance"], 0.6, color=BLUE)
    if has_folds:
        ax.hlines(rows, table["importance"] - table["sd"], table["importance"] + table["sd"], INK, linewidth=1)
    ax.set_yticks(rows, [plain(name, 42) for name in table.index])
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.grid(False, axis="y")
    name_axes(ax, "Rise in held-out log loss when shuffled", title="Lines: one SD over folds" if has_folds else "")
    return figure
