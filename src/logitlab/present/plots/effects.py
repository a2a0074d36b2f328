"""Probability curves over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from logitlab.analysis.effects.curves import Effect
from logitlab.present.document import cell
from logitlab.present.results.inference import sentence_case
from logitlab.present.style import BAND, BLUE, GREY, add_legend, name_axes, panels, picture, plain, series_style

_JITTER = 0.035
# More curves than this cannot be told apart by a legend.
_MOST_NAMED = 14


@picture(Effect, "curve")
def _effect(result: Effect, ax: Any, data: bool = True) -> Figure:
    figure, (ax,) = panels(ax)
    table, entries = result.table, {}
    x, value = table.iloc[:, 0], "probability" if "probability" in table else "link"
    top = _top(result, data) if value == "probability" else 1.0
    places = {level: place for place, level in enumerate(dict.fromkeys(x))} if result.discrete else None
    strata = [("", table)] if result.by is None else list(table.groupby(table.columns[1], sort=False))
    if is_crowd := len(strata) > _MOST_NAMED:
        _draw_crowd(ax, result, [rows for _, rows in strata], value, places, top if data else None)
    for position, (level, rows) in enumerate([] if is_crowd else strata):
        style = series_style(position)
        dodge = 0.5 * ((position + 0.5) / len(strata) - 0.5) if places else 0.0
        across = _across(rows.iloc[:, 0], places) + dodge
        if places:
            reach = [rows[value] - rows["lower"], rows["upper"] - rows[value]]
            entries[level_words(level)] = ax.errorbar(
                across, rows[value], reach, fmt="o", color=style["color"], capsize=3, zorder=4
            )
        else:
            ax.fill_between(across, rows["lower"], rows["upper"], color=style["color"], alpha=BAND, linewidth=0)
            (entries[level_words(level)],) = ax.plot(across, rows[value], linewidth=2, zorder=4, **style)
        if data and result.observed is not None:
            split = (result.observed["by"] != "").any()
            if split or position == 0:
                both = (result.observed, result.observed[:0] if result.smoother is None else result.smoother)
                points, means = (own[own["by"] == level] if split else own for own in both)
                _draw_data(ax, points, means, places, dodge if split else 0.0, style["color"] if split else GREY, top)
    entries = {} if result.by is None else entries
    if data and result.smoother is not None and not is_crowd:
        shape = {"marker": "x", "linestyle": ""} if places else {"linestyle": "--", "linewidth": 1}
        (entries["observed" if places else "data, smoothed"],) = ax.plot([], [], color=GREY, **shape)
    if is_crowd:
        entries = {f"one line for each {result.by}": ax.lines[0]}
    if result.by and not is_crowd:
        add_legend(ax, entries, result.by, loc="center left", bbox_to_anchor=(1, 0.5))
    elif entries:
        add_legend(ax, entries, loc="upper right", bbox_to_anchor=(1, -0.08), borderaxespad=0.3, fontsize=8)
    if places:
        ax.set_xticks(
            range(len(places)),
            [plain(level_words(level), 14) for level in places],
            rotation=90 if len(places) > 8 else 0,
        )
        ax.set_xlim(-0.5, len(places) - 0.5)
    elif result.logarithmic:
        use_log_axis(ax)
    if value == "probability":
        bottom = _bottom(result, data)
        ax.set_ylim(bottom - 0.05 * (top - bottom), top + 0.05 * (top - bottom))
    name_axes(ax, result.x, f"{sentence_case(result.scale)} of {result.event}", sentence_case(result.conditions))
    return figure


def _draw_crowd(ax: Axes, result: Effect, curves: list[pd.DataFrame], value: str, places: Any, top: Any) -> None:
    """Too many curves to tell apart, as thin lines without limits. The data are drawn if there is a `top`."""
    alpha = float(np.clip(3 / np.sqrt(len(curves)), 0.1, 0.7))
    for rows in curves:
        ax.plot(_across(rows.iloc[:, 0], places), rows[value], color=BLUE, linewidth=0.8, alpha=alpha, zorder=4)
    if top is not None and result.observed is not None:
        _draw_data(ax, result.observed, result.observed[:0], places, 0.0, GREY, top)


def level_words(level: Any) -> str:
    return f"{level:.6g}" if isinstance(level, float) else cell(level)


def _across(values: pd.Series, places: dict[Any, int] | None) -> Any:
    return (values.map(places) if places else values).to_numpy(float)


def _draw_data(
    ax: Axes, points: pd.DataFrame, means: pd.DataFrame, places: Any, dodge: float, colour: str, top: float
) -> None:
    across = _across(points["x"], places) + dodge
    if places:
        across = across + np.random.default_rng(0).uniform(-0.07, 0.07, len(across))
        ax.plot(_across(means["x"], places) + dodge + 0.1, means["share"], "x", color=colour, zorder=3)
    else:
        ax.plot(means["x"].to_numpy(float), means["share"], "--", color=colour, linewidth=1, zorder=3)
    draw_shares(ax, across, points["share"].to_numpy(), points["trials"].to_numpy(), colour, top)


def draw_shares(ax: Axes, x: Any, share: Any, trials: Any, colour: str, top: float = 1.0) -> None:
    """Observed shares sized by their trials. Zeros and ones are spread just below 0 and above `top`, so none hides."""
    if not len(x):
        return
    if np.isin(share, (0, 1)).all():
        share = top * (share + (2 * share - 1) * np.random.default_rng(1).uniform(0, _JITTER, len(share)))
    sizes = 12 if np.ptp(trials) == 0 else 8 + 40 * trials / trials.max()
    ax.scatter(x, share, sizes, colour, alpha=float(np.clip(6 / np.sqrt(len(x)), 0.12, 0.55)), linewidths=0, zorder=2)


def use_log_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _bottom(result: Effect, data: bool) -> float:
    """0, unless a curve without data would lie flat along the top, as daily survival does."""
    lowest = float(pd.concat([result.table["lower"], result.table["probability"]]).min())
    shows_data = data and result.observed is not None
    return 1 - 1.15 * (1 - lowest) if not shows_data and 0.6 < lowest < 1 else 0.0


def _top(result: Effect, data: bool) -> float:
    """1, unless the event is so rare that the curve would lie flat along the bottom."""
    drawn = [result.table["upper"], result.table["probability"]]
    if data and result.smoother is not None:
        drawn.append(result.smoother["share"])
    if data and result.observed is not None:
        shares = result.observed["share"]
        if not shares.isin((0, 1)).all():
            drawn.append(shares)
    highest = float(pd.concat(drawn).max())
    return 1.15 * highest if 0 < highest < 0.4 else 1.0
