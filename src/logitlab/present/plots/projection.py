"""The survivors of a projection, period by period."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats
from logitlab.present.document import percent
from logitlab.present.plots.groups import chosen_groups
from logitlab.present.style import (
    BAND,
    BLUE,
    GREY,
    INK,
    MOST_POINTS,
    add_legend,
    name_axes,
    panels,
    picture,
    series_style,
)
from logitlab.reading.cells import label
from logitlab.studies.stands.projection import Projection

_USUAL_PANELS, _MOST_PANELS = 9, 36


def _courses(result: Projection) -> tuple[list[str], Floats, Floats]:
    """The groups' names, the times, and the survivors with their limits (3 × groups × times)."""
    table = result.table
    steps = int(table["period"].max()) + 1
    starts = table.iloc[::steps]
    names = [":".join(map(label, row)) for row in starts[list(result.by)].to_numpy(object)]
    values = table[["survivors", "lower", "upper"]].to_numpy().T.reshape(3, -1, steps)
    return names, np.arange(steps, dtype=np.float64) * (result.interval or 1.0), values


def _time_label(result: Projection) -> str:
    return "Period" if result.interval is None else "Time"


@picture(Projection, "survivors")
def _survivors(result: Projection, ax: Any, groups: Any = None) -> Figure:
    """One panel for each of the `groups`. Of many, by default, those that span the range of survival."""
    names, times, values = _courses(result)
    shown, title = _chosen(names, values[0], groups)
    figure, axes = panels(ax, len(shown), 2 if len(shown) == 4 else 3, None if len(shown) == 1 else (3.0, 2.3))
    for place, (own, group) in enumerate(zip(axes, shown, strict=True)):
        survivors, lower, upper = values[:, group]
        band = own.fill_between(times, lower, upper, color=BLUE, alpha=BAND, linewidth=0)
        own.plot(times, survivors, color=BLUE, marker="o" if len(times) <= 21 else "", markersize=3)
        own.set_ylim(0, 1.05 * np.nanmax(values[:, group]) or 1)
        own.xaxis.set_major_locator(MaxNLocator(6, integer=(result.interval or 1) % 1 == 0, steps=[1, 2, 5, 10]))
        name_axes(own, _time_label(result), "Survivors", f"{':'.join(result.by)} {names[group]}".strip())
        if place == 0 and np.isfinite(lower).any():
            kind = "actual" if result.mode == "stochastic" else "expected"
            add_legend(own, {f"{percent(result.level)} limits, {kind}": band}, loc="best")
    if title and ax is None:
        figure.suptitle(title, fontsize=10.5, color=INK)
    return figure


def _chosen(names: list[str], survivors: Floats, groups: Any) -> tuple[list[int], str]:
    if groups is None and len(names) <= _USUAL_PANELS:
        return list(range(len(names))), ""
    if groups is None:
        order = np.argsort(-_shares(survivors)[:, -1], kind="stable")
        picks = order[np.linspace(0, len(names) - 1, _USUAL_PANELS).round().astype(int)]
        return picks.tolist(), f"{_USUAL_PANELS} of {len(names):,} groups, from the highest survival to the lowest"
    return chosen_groups(names, groups, _MOST_PANELS), ""


def _shares(survivors: Floats) -> Floats:
    return np.asarray(survivors / np.where(survivors[:, :1] > 0, survivors[:, :1], np.nan))


@picture(Projection, "survival")
def _survival(result: Projection, ax: Any) -> Figure:
    """Every group's survivors as a share of its start, and those of all together."""
    names, times, (survivors, _, _) = _courses(result)
    figure, (own,) = panels(ax)
    shares = _shares(survivors)[:: 1 + len(names) * len(times) // (3 * MOST_POINTS)]
    segments = np.stack([np.broadcast_to(times, shares.shape), shares], axis=-1)
    lines = LineCollection(list(segments), colors=GREY, linewidths=0.7, alpha=max(0.25, len(shares) ** -0.3))
    own.add_collection(lines)
    (total,) = own.plot(times, _shares(survivors.sum(axis=0, keepdims=True))[0], color=BLUE, linewidth=2.2)
    own.set_ylim(bottom=0)
    own.yaxis.set_major_formatter(PercentFormatter(1.0))
    name_axes(own, _time_label(result), "Survivors, as a share of the start")
    if len(names) > 1:
        add_legend(own, {"All together": total, f"Each {':'.join(result.by)}": lines}, loc="lower left")
    return figure


@picture(Projection, "basal_area")
def _basal_area(result: Projection, ax: Any, groups: Any = None) -> Figure:
    """The basal area of the `groups`, chosen as for the survivors."""
    if "basal_area" not in result.table.columns or "basal_area" in result.by:
        raise NotApplicableError(
            f"This projection has no basal area. Give the trees that column, or give {keyword('diameter_unit')}."
        )
    names, times, values = _courses(result)
    shown, title = _chosen(names, values[0], groups)
    areas = result.table["basal_area"].to_numpy().reshape(-1, len(times))
    figure, (own,) = panels(ax)
    marker = "o" if len(times) <= 21 else ""
    entries = {
        names[group]: own.plot(times, areas[group], marker=marker, markersize=3, **series_style(place))[0]
        for place, group in enumerate(shown)
    }
    own.set_ylim(bottom=0)
    name_axes(own, _time_label(result), "Basal area", title)
    if result.by:
        add_legend(own, entries, ":".join(result.by), loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
