"""An estimate of abundance: its limits, the parts of its variance, and the groups that carry it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from logitlab.errors import NotApplicableError
from logitlab.present.document import percent
from logitlab.present.results.inference import sentence_case
from logitlab.present.results.surveys import variance_shares
from logitlab.present.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MOST_POINTS,
    RED,
    add_legend,
    name_axes,
    panels,
    picture,
    plain,
)
from logitlab.reading.cells import label
from logitlab.studies.surveys.abundance import Abundance

_MOST_ROWS = 60
# More surveys than this get slanted labels, of which at most so many are shown.
_LEVEL_LABELS, _MOST_LABELS = 8, 20
_PART_WORDS = {"sampling": "Plots not flown", "sightability": "Groups missed", "model": "The model"}


def _names(table: pd.DataFrame) -> list[str]:
    keys = table.index.to_frame(index=False).to_numpy(object)
    return [
        ", ".join(f"{name} {label(value)}" for name, value in zip(table.index.names, key, strict=True)) for key in keys
    ]


def _listed(result: Abundance, with_strata: bool) -> tuple[list[str], pd.DataFrame]:
    """The rows of a picture, from the top: each survey, after its strata if they are wanted."""
    names, table = ["Whole area"] if result.by is None else _names(result.table), result.table
    if with_strata and result.strata is not None:
        if result.by is not None:
            names, table = _names(result.strata), result.strata
        else:
            names, table = [*_names(result.strata), *names], pd.concat([result.strata[list(table)], table])
    if len(names) > _MOST_ROWS:
        raise NotApplicableError(
            f"A picture can show {_MOST_ROWS} rows. Read .table and .strata, or estimate fewer surveys."
        )
    return names, table


def _rows_panel(ax: Any, names: list[str]) -> tuple[Figure, Axes]:
    figure, (own,) = panels(ax, size=(6.4, 1.5 + 0.34 * len(names)))
    own.set_yticks(range(len(names)), [plain(name, 32) for name in names])
    own.set_ylim(len(names) - 0.5, -0.5)
    own.grid(False, axis="y")
    return figure, own


def _legend_above(own: Axes, entries: dict[str, Any]) -> None:
    add_legend(own, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2, columnspacing=1.2)


def _marks(result: Abundance, own: Axes, table: pd.DataFrame, upright: bool) -> None:
    """The estimates with their limits, and what was seen."""
    places = np.arange(len(table))

    def points(values: pd.Series, **style: Any) -> Any:
        pair = (places, values.to_numpy())
        return own.plot(*(pair if upright else pair[::-1]), linestyle="", **style)[0]

    (own.vlines if upright else own.hlines)(places, table["lower"], table["upper"], color=BLUE, linewidth=1.6)
    estimates = points(table["estimate"], marker="o", color=BLUE, zorder=3, clip_on=False)
    seen = points(table["seen"], marker="x", color=GREY, clip_on=False)
    limits = f" with {percent(result.level)} limits" if table["upper"].notna().any() else ""
    _legend_above(own, {f"Estimate{limits}": estimates, "Seen" if result.per is None else "Among those seen": seen})
    (own.set_ylim if upright else own.set_xlim)(0, None)
    (own.yaxis if upright else own.xaxis).set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def _in_rows(result: Abundance, ax: Any) -> Figure:
    names, table = _listed(result, with_strata=True)
    figure, own = _rows_panel(ax, names)
    _marks(result, own, table, upright=False)
    name_axes(own, sentence_case(result.quantity))
    return figure


@picture(Abundance, "estimates")
def _estimates(result: Abundance, ax: Any) -> Figure:
    """Several surveys side by side; or one, under its strata."""
    if result.by is None:
        return _in_rows(result, ax)
    count = len(result.table)
    figure, (own,) = panels(ax, size=(float(np.clip(2.5 + 0.6 * count, 4.8, 8.0)), 4.0))
    _marks(result, own, result.table, upright=True)
    places = range(0, count, 1 + (count - 1) // _MOST_LABELS)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if count > _LEVEL_LABELS else {}
    own.set_xticks(places, [plain(label(result.table.index[place]), 16) for place in places], **slant)
    own.set_xlim(-0.5, count - 0.5)
    own.grid(False, axis="x")
    name_axes(own, result.by, sentence_case(result.quantity))
    return figure


@picture(Abundance, "strata")
def _strata(result: Abundance, ax: Any) -> Figure:
    """The strata of several surveys."""
    if result.by is None or result.strata is None:
        raise NotApplicableError('This picture is for several surveys with strata. For one survey, use "estimates".')
    return _in_rows(result, ax)


@picture(Abundance, "variance")
def _variance(result: Abundance, ax: Any) -> Figure:
    """The parts of each variance, which show where more work would narrow the limits most."""
    names, table = _listed(result, with_strata=result.by is None)
    shares = variance_shares(table)
    if shares.isna().all(axis=None):
        raise NotApplicableError("This estimate has no variance to draw. Its table says why.")
    figure, own = _rows_panel(ax, names)
    left, entries = np.zeros(len(names)), {}
    for (part, values), colour in zip(shares.fillna(0.0).items(), COLOURS[::2], strict=False):
        starts = np.where(values < 0, 0.0, left)
        entries[_PART_WORDS[str(part)]] = own.barh(
            range(len(names)), values, 0.7, starts, color=colour, edgecolor="white"
        )
        left += values.clip(lower=0).to_numpy()
    own.xaxis.set_major_formatter(PercentFormatter(1.0))
    name_axes(own, "Share of the variance")
    _legend_above(own, entries)
    return figure


@picture(Abundance, "groups")
def _groups(result: Abundance, ax: Any) -> Figure:
    """What each group adds to the estimate, against the chance of seeing it. Of many, the heaviest and a sample."""
    groups = result.groups.sort_values("share", ascending=False, kind="stable")
    if not len(groups):
        raise NotApplicableError("No group was seen, so there is none to draw.")
    half = MOST_POINTS // 2
    groups = (
        pd.concat([groups[:half], groups[half :: 1 + len(groups) // half]]) if len(groups) > MOST_POINTS else groups
    )
    figure, (own,) = panels(ax)
    kinds: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "A group": (~groups["dominant"], {"color": BLUE, "alpha": 0.45, "s": 18, "linewidths": 0}),
        "Carries much": (groups["dominant"], {"color": RED, "s": 30}),
        "Outside the trials": (
            groups["extrapolated"],
            {"facecolors": "none", "edgecolors": INK, "s": 70, "marker": "s"},
        ),
    }
    entries = {
        words: own.scatter(groups["probability"][chosen], groups["share"][chosen], clip_on=False, **style)
        for words, (chosen, style) in kinds.items()
        if chosen.any()
    }
    own.set(xlim=(0, 1), ylim=(0, None))
    own.yaxis.set_major_formatter(PercentFormatter(1.0))
    name_axes(own, "Probability of being seen", "The group's share of the estimate")
    if len(entries) > 1:
        _legend_above(own, entries)
    return figure
