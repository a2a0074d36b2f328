"""Relative selection strength, the ranks of cases, and the checks of a fit with strata()."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from logitlab.analysis.matched.checks import SetCheck, SetResiduals
from logitlab.analysis.matched.ranking import Ranking
from logitlab.analysis.matched.strength import SelectionStrength
from logitlab.analysis.matched.validation import RankValidation
from logitlab.present.plots.effects import level_words, use_log_axis
from logitlab.present.results.inference import sentence_case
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
    plain,
    series_style,
)


@picture(SelectionStrength, "curve")
def _strength(result: SelectionStrength, ax: Any, data: bool = True) -> Figure:
    figure, (ax,) = panels(ax)
    table, entries = result.table, {}
    value = "relative_odds" if "relative_odds" in table else "link"
    places = {level: place for place, level in enumerate(dict.fromkeys(table.iloc[:, 0]))} if result.discrete else {}
    curves = [("", table)] if result.by is None else list(table.groupby(table.columns[1], sort=False))
    for position, (level, rows) in enumerate(curves):
        style, x = series_style(position), rows.iloc[:, 0]
        if places:
            across = x.map(places).to_numpy(float) + 0.5 * ((position + 0.5) / len(curves) - 0.5)
            reach = np.maximum([rows[value] - rows["lower"], rows["upper"] - rows[value]], 0.0)
            drawn = ax.errorbar(across, rows[value], reach, fmt="o", color=style["color"], capsize=3)
        else:
            ax.fill_between(x, rows["lower"], rows["upper"], color=style["color"], alpha=BAND, linewidth=0)
            (drawn,) = ax.plot(x, rows[value], linewidth=2, **style)
        entries[level_words(level)] = drawn
    ax.axhline(1 if value == "relative_odds" else 0, color=GREY, linewidth=1, linestyle="--")
    if value == "relative_odds":
        _use_ratio_axis(ax)
    if places:
        names = [plain(level_words(level), 14) for level in places]
        ax.set_xticks(range(len(places)), names, rotation=90 if len(places) > 8 else 0)
        ax.set_xlim(-0.5, len(places) - 0.5)
    else:
        if result.logarithmic:
            use_log_axis(ax)
        if data and result.observed is not None:
            _draw_rugs(ax, result.observed[result.observed["x"].between(*table.iloc[:, 0].agg(["min", "max"]))])
    if result.by is not None:
        add_legend(ax, entries, result.by, loc="center left", bbox_to_anchor=(1, 0.5))
    name_axes(ax, result.x, sentence_case(result.scale), sentence_case(result.conditions))
    return figure


def _use_ratio_axis(ax: Axes) -> None:
    """Twice as likely and half as likely lie equally far from 1."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    if high / low < 1000:
        ax.yaxis.set_major_locator(MaxNLocator(6) if high / low < 6 else LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())


def _draw_rugs(ax: Axes, observed: pd.DataFrame) -> None:
    """Cases along the top, and controls along the bottom."""
    height = np.where(observed["is_case"], 0.985, 0.015)
    ax.plot(observed["x"], height, "|", color=GREY, alpha=0.3, markersize=6, transform=ax.get_xaxis_transform())


@picture(Ranking, "ranks")
def _ranks(result: Ranking, ax: Any) -> Figure:
    return _draw_ranks(result, ax, "")


@picture(RankValidation, "ranks")
def _held_out_ranks(result: RankValidation, ax: Any) -> Figure:
    return _draw_ranks(result.held_out, ax, "Held-out sets. ")


def _draw_ranks(result: Ranking, ax: Any, lead: str) -> Figure:
    figure, (ax,) = panels(ax)
    ranks = result.ranks
    entries = {"the model": ax.bar(ranks.index, ranks["share"], color=BLUE)}
    add_legend(ax, entries | {"chance": ax.axhline(ranks["chance"].iloc[0], color=INK, linestyle="--", linewidth=1)})
    ax.set_xticks(ranks.index[:: 1 + len(ranks) // 14])
    what = (
        "Rank of the case within its set" if ranks.index.name == "rank" else "Tenth of its set in which the case lies"
    )
    name_axes(ax, f"{what} (1 is highest)", "Share of cases", f"{lead}AUC within sets {result.auc:.2f}")
    return figure


@picture(RankValidation, "folds")
def _folds(result: RankValidation, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    scored = result.folds.dropna(subset="auc")
    ax.plot(range(len(scored)), scored["auc"], "o", color=BLUE)
    lines = {"all folds": ax.axhline(result.auc, color=BLUE, linewidth=1)}
    lines["chance"] = ax.axhline(0.5, color=INK, linestyle="--", linewidth=1)
    add_legend(ax, lines, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    shown = slice(None, None, 1 + len(scored) // 31)
    ax.set_xticks(range(len(scored))[shown], [plain(name, 14) for name in scored.index[shown]], rotation=90)
    name_axes(ax, "Fold", "AUC within held-out sets")
    return figure


@picture(SetCheck, "overview")
def _overview(result: SetCheck, ax: Any) -> Figure:
    figure, (left, right) = panels(ax, 2, size=(4.2, 3.4))
    _calibration(result, left)
    _influence(result, right)
    return figure


@picture(SetCheck, "calibration")
def _calibration(result: SetCheck, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    bins = result.binned
    top = min(1.1 * float(max(bins["fitted"].max(), (bins["observed"] + 2 * bins["se"]).max())), 1.0)
    ax.plot([0, top], [0, top], color=GREY, linestyle="--", linewidth=1)
    ax.errorbar(bins["fitted"], bins["observed"], 2 * bins["se"], fmt="o", color=BLUE, capsize=2, markersize=4)
    name_axes(ax, "Probability within the set", "Share of rows that are cases", "Calibration, ± 2 standard errors")
    return figure


@picture(SetResiduals, "influence")
@picture(SetCheck, "influence")
def _influence(result: SetCheck | SetResiduals, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    sets = result.sets.sort_values("cooks_distance", ascending=False)[:MOST_POINTS]
    ax.scatter(sets["deviance"], sets["cooks_distance"], 12, BLUE, alpha=0.5, linewidths=0)
    name, place = sets.index[0], tuple(sets[["deviance", "cooks_distance"]].iloc[0])
    words = ", ".join(map(level_words, name if isinstance(name, tuple) else [name]))
    ax.annotate(plain(words, 20), place, (-4, -2), textcoords="offset points", fontsize=8, ha="right", color=INK)
    name_axes(ax, "Deviance of the set", "Cook's distance", "Influence of each set")
    return figure
