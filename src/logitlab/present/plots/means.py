"""Treatment means as a paper shows them: the replicates, the means with their limits, and the letters."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.analysis.effects.means import Means
from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.present.document import percent
from logitlab.present.plots.effects import level_words
from logitlab.present.results.inference import letter_words, sentence_case
from logitlab.present.style import COLOURS, GREY, INK, add_legend, name_axes, panels, picture, plain
from logitlab.wording import joined

_MOST_PANELS, _MOST_MEANS = 16, 300
# Shapes keep the series apart in a grey print.
_MARKERS = "os^DvP"
# The part of the room for one level of the first factor that its means share, and the most that one takes.
_ROOM, _MOST_ROOM = 0.8, 0.7
# The width in inches of a character of a tick label, and of the caption.
_TICK_CHARACTER, _CAPTION_CHARACTER = 0.075, 0.062
# In inches: the width of a letter, the gap under the letters, and what a panel loses to its labels each way.
_LETTER, _LETTER_GAP, _LABELS = 0.085, 0.12, 1.0


@picture(Means, "means")
def _means(result: Means, ax: Any, data: bool = True, caption: bool = True) -> Figure:
    """The first factor runs along the axis, further ones have colours, and each level of `by` has a panel."""
    cells, replicates = _laid_out(result), result.replicates if data else None
    sets = [_placed(rows) for _, rows in cells.groupby("set", sort=False)]
    if len(sets) > _MOST_PANELS or len(cells) > _MOST_MEANS:
        raise NotApplicableError(
            f"A picture can show {_MOST_MEANS} means in {_MOST_PANELS} panels. Choose some levels in {keyword('at')}."
        )
    columns = 2 if len(sets) == 4 else min(len(sets), 3)
    most = max(map(len, sets))
    width = float(np.clip(1.2 + 0.42 * most, 4.6 if len(sets) == 1 else 3.0, 14 / columns))
    height = 4.0 if len(sets) <= 3 else 3.0
    figure, axes = panels(ax, len(sets), columns, (width, height), sharey=True)
    turned = any(_letters_collide(rows, width - _LABELS) for rows in sets)
    letters_share = (_LETTER * cells["letters"].str.len().max() + _LETTER_GAP) / (height - _LABELS) if turned else 0.0
    series, entries = list(dict.fromkeys(cells["series"])), dict[str, Any]()
    shown = [cells["upper"], cells["probability"], *([] if replicates is None else [replicates["share"]])]
    highest = float(pd.concat(shown).max())
    top = 1.15 * highest if 0 < highest < 0.4 else 1.0
    ceiling = max(1.1 * top, np.nan_to_num(highest) / (1 - min(letters_share, 0.6)))
    for number, (own, rows) in enumerate(zip(axes, sets, strict=True)):
        entries |= _draw_panel(own, rows, series, replicates, width, turned)
        own.set_ylim(-0.03 * top, ceiling)
        own.set_yticks([tick for tick in own.get_yticks() if 0 <= tick <= min(ceiling, 1 + 1e-9)])
        upright = f"{sentence_case(result.mean_word)} of {result.event}" if number % columns == 0 else ""
        name_axes(own, result.factors[0], upright, rows["title"].iloc[0])
    if len(result.factors) > 1:
        title = ", ".join(result.factors[1:])
        add_legend(axes[columns - 1], entries, title, loc="center left", bbox_to_anchor=(1, 0.5))
    if caption and ax is None:
        text = plain(_caption(result, replicates), int(width * columns / _CAPTION_CHARACTER))
        figure.supxlabel(text, x=0.01, ha="left", fontsize=8, color=GREY)
    return figure


def _laid_out(result: Means) -> pd.DataFrame:
    """The figures of each cell, with the words for its `level`, its `series`, and its `set`'s `title`."""
    count, table = len(result.factors), result.table
    levels = table.iloc[:, : count + len(result.by)].to_numpy(object)
    words = [list(map(level_words, row)) for row in levels]
    return table[["probability", "lower", "upper", "letters"]].assign(
        level=[row[0] for row in words],
        series=[", ".join(row[1:count]) for row in words],
        set=pd.factorize(pd.Series([tuple(row[count:]) for row in levels]))[0],
        title=[", ".join(map(" = ".join, zip(result.by, row[count:], strict=True))) for row in words],
    )


def _placed(cells: pd.DataFrame) -> pd.DataFrame:
    """One set of means, each with its place `x` and the `room` that it has there."""
    places, neighbours = pd.factorize(cells["level"])[0], cells.groupby("level", sort=False)["level"]
    room = min(_ROOM / neighbours.size().max(), _MOST_ROOM)
    return cells.assign(x=places + room * (neighbours.cumcount() - (neighbours.transform("size") - 1) / 2), room=room)


def _letters_collide(cells: pd.DataFrame, inches: float) -> bool:
    """Whether the letters of two neighbours, written level, would run together and read as one mean's."""
    ordered = cells.sort_values("x")
    lengths = ordered["letters"].str.len().to_numpy()
    apart = np.diff(ordered["x"]) * inches / (cells["level"].nunique() + 0.2)
    return bool(np.any(_LETTER * ((lengths[1:] + lengths[:-1]) / 2 + 0.5) > apart))


def _draw_panel(
    ax: Axes, cells: pd.DataFrame, series: list[str], replicates: pd.DataFrame | None, inches: float, turned: bool
) -> dict[str, Any]:
    """Draw one set of means, and return each series' entry for the legend. `turned` letters read upward."""
    levels, room = cells["level"].unique(), cells["room"].iloc[0]
    lettering: dict[str, Any] = {"ha": "center", "color": INK} | ({"rotation": 90, "va": "bottom"} if turned else {})
    tops, entries = cells[["probability", "upper"]].max(axis=1), {}
    for name, rows in cells.groupby("series", sort=False):
        position = series.index(name)
        colour, marker = COLOURS[position % len(COLOURS)], _MARKERS[position % len(_MARKERS)]
        ax.vlines(rows["x"], rows["lower"], rows["upper"], colour, linewidth=1.8, zorder=3)
        (entries[name],) = ax.plot(rows["x"], rows["probability"], marker, color=colour, mec="white", ms=8, zorder=4)
        if replicates is not None and len(points := replicates[replicates["cell"].isin(rows.index)]):
            # They stand to the left of their mean, so that neither hides the other.
            aside = room * np.random.default_rng(0).uniform(0.18, 0.4, len(points))
            alpha = float(np.clip(2 / np.sqrt(len(points) / len(rows)), 0.15, 0.5))
            ax.scatter(rows["x"][points["cell"]] - aside, points["share"], 12, colour, marker=marker, alpha=alpha, lw=0)
    if replicates is not None:
        tops = np.fmax(tops, replicates.groupby("cell")["share"].max().reindex(cells.index))
    for cell, top in zip(cells.itertuples(), tops, strict=True):
        if np.isnan(cell.probability):
            ax.text(cell.x, 0, "not estimable", rotation=90, ha="center", va="bottom", size=8, color=GREY)
        else:
            ax.annotate(cell.letters, (cell.x, top), (0, 5), textcoords="offset points", **lettering)
    labels = [plain(level, 14) for level in levels]
    lengths = np.array([max(map(len, text.split("\n"))) for text in labels])
    widest_pair = np.max((lengths[1:] + lengths[:-1]) / 2, initial=0)
    crowded = _TICK_CHARACTER * widest_pair * len(labels) > inches - 0.4
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(levels)), labels, **slant)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    ax.grid(False, axis="x")
    return entries


def _caption(result: Means, replicates: pd.DataFrame | None) -> str:
    conditions = f", {result.conditions}" if result.conditions else ""
    observed = "" if replicates is None or replicates.empty else "Small points are observed shares."
    return joined([f"Means with {percent(result.level)} limits{conditions}.", observed, letter_words(result)])
