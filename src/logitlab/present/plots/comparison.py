"""The weights of competing models."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from logitlab.analysis.selection.averaging import AverageSummary
from logitlab.analysis.selection.compare import Comparison
from logitlab.errors import NotApplicableError
from logitlab.present.results.inference import criterion_words
from logitlab.present.style import BLUE, INK, name_axes, panels, picture, plain

_MOST_MODELS = 15
# The characters in a line of a model's name, and the inches of height that such a line takes.
_NAME_WIDTH, _LINE_HEIGHT = 38, 0.16


def _weights(ax: Any, table: pd.DataFrame, remarks: list[str], title: str) -> Figure:
    """One bar a model, in the order of the table."""
    shown = table[:_MOST_MODELS]
    names = [plain(name, _NAME_WIDTH) for name in shown.index]
    lines = max(name.count("\n") + 1 for name in names)
    figure, (ax,) = panels(ax, size=(6.4, 1.2 + len(shown) * (0.2 + _LINE_HEIGHT * lines)))
    bars = ax.barh(range(len(shown)), shown["weight"], 0.6, color=BLUE)
    labels = [f"{weight:.2f}  ({remark})" for weight, remark in zip(shown["weight"], remarks, strict=False)]
    ax.bar_label(bars, labels, padding=3, fontsize=8, color=INK)
    ax.set_yticks(range(len(shown)), names)
    reach = 1.6 * shown["weight"].max()
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= 1])
    ax.set(xlim=(0, reach), ylim=(len(shown) - 0.4, -0.6))
    ax.grid(False, axis="y")
    name_axes(ax, title, title="" if len(shown) == len(table) else f"{len(shown)} of {len(table):,} models")
    return figure


def _by_criterion(ax: Any, table: pd.DataFrame, criterion: str) -> Figure:
    words, table = criterion_words(criterion), table.sort_values("delta", kind="stable")
    return _weights(ax, table, [f"Δ{words} {delta:.1f}" for delta in table["delta"]], f"Weight by {words}")


@picture(Comparison, "weights")
def _comparison(result: Comparison, ax: Any) -> Figure:
    by_elpd = result.attrs.get("criterion") == "elpd"
    needed = {"weight", "elpd_diff" if by_elpd else "delta"}
    if "criterion" not in result.attrs or not len(result) or not needed <= set(result.columns):
        raise NotApplicableError("This picture needs the whole table, as ll.compare gave it.")
    if not by_elpd:
        return _by_criterion(ax, result, result.attrs["criterion"])
    table = result.sort_values("elpd", ascending=False)
    return _weights(ax, table, [f"Δelpd {gap:.1f}" for gap in table["elpd_diff"]], "Stacking weight")


@picture(AverageSummary, "weights")
def _average(result: AverageSummary, ax: Any) -> Figure:
    return _by_criterion(ax, result.table, result.criterion)
