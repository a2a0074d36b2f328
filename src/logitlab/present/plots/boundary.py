"""A boundary in two predictors, and the surface that it lies on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from logitlab.analysis.effects.boundary import Boundary, Panel
from logitlab.numerics.arrays import Floats
from logitlab.present.document import percent
from logitlab.present.results.inference import sentence_case
from logitlab.present.style import BAND, BLUE, GREY, INK, RED, add_legend, name_axes, panels, picture, plain
from logitlab.wording import joined

_UNTESTED: dict[str, Any] = {"facecolor": (1, 1, 1, 0.55), "edgecolor": "#BBBBBB", "hatch": "////", "linewidth": 0}


def _contour(ax: Axes, result: Boundary, panel: Panel, layer: str, **style: Any) -> Line2D:
    values = panel.surface[layer]
    if np.isfinite(values).all() and values.min() < result.probability < values.max():
        styles: dict[str, Any] = {f"{name}s": [value] for name, value in style.items()}
        ax.contour(panel.surface["x"], panel.surface["y"], values, [result.probability], **styles)
    return Line2D([], [], **style)


def _untested(ax: Axes, result: Boundary, panel: Panel) -> Patch:
    """Hatch all that lies outside the outline of the tested conditions."""
    (left, right), (bottom, top) = panel.surface["x"][[0, -1]], panel.surface["y"][[0, -1]]
    frame = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    tested = [] if panel.extrapolated else [result.outline[::-1]]
    # The hull's straight edges are curves on a log axis, so they are cut into short pieces.
    rings = (Path(np.vstack([ring, ring[:1]])).interpolated(20) for ring in (frame, *tested))
    ax.add_patch(PathPatch(Path.make_compound_path(*rings), zorder=2.5, **_UNTESTED))
    ax.set(xlim=(left, right), ylim=(bottom, top))
    return Patch(**_UNTESTED)


def _finish(ax: Axes, result: Boundary, panel: Panel, title: str) -> None:
    for axis, logarithmic in zip("xy", result.logarithmic, strict=True):
        if logarithmic:
            ax.set(**{f"{axis}scale": "log"})
    ax.grid(False)
    name_axes(ax, result.x, result.y, joined([title, panel.conditions], ", "))


def _band(ax: Axes, result: Boundary, surface: dict[str, Floats]) -> Patch:
    within = np.minimum(result.probability - surface["lower"], surface["upper"] - result.probability)
    # A band narrower than the grid would fall between its points, so its two edges are filled between.
    middle = (result.probability - surface["lower"]) / np.maximum(surface["upper"] - surface["lower"], 1e-300)
    if within.max() > 0 or middle.min() < 0.5 < middle.max():
        ax.contourf(surface["x"], surface["y"], middle.clip(-50, 50), [0, 1], colors=[BLUE], alpha=BAND)
    return Patch(color=BLUE, alpha=BAND, linewidth=0)


def _observations(ax: Axes, observed: pd.DataFrame, mean_word: str) -> dict[str, Any]:
    share, entries = observed["share"], {}
    words: tuple[str, ...] = ("observed in none", "observed in some", "observed in all")
    if mean_word != "probability":
        words = ("share of 0", "between 0 and 1", "share of 1")
    elif observed["trials"].median() <= 1:
        words = ("non-event", "both", "event")
    kinds = (share == 0, (share > 0) & (share < 1), share == 1)
    for name, rows, colour in zip(words, kinds, ("white", "#AAAAAA", INK), strict=True):
        if rows.any():
            own, size = observed[rows], 34 if len(share) < 150 else 12
            entries[name] = ax.scatter(own["x"], own["y"], size, colour, edgecolors=INK, linewidths=0.6, zorder=3)
    return entries


@picture(Boundary, "boundary")
def _boundary(result: Boundary, ax: Any, safe: bool = True) -> Figure:
    figure, axes = panels(ax, len(result.panels), columns=1, size=(7.4, 4.4))
    for own, panel in zip(axes, result.panels, strict=True):
        line = _contour(own, result, panel, "probability", color=BLUE, linewidth=2)
        entries: dict[str, Any] = {f"{result.mean_word} {percent(result.probability)}": line}
        if np.isfinite(panel.surface["lower"]).all():
            entries[f"{percent(result.level)} band"] = _band(own, result, panel.surface)
            if safe:
                limit = _contour(own, result, panel, "safe", color=RED, linestyle="--")
                entries[f"safe limit, one-sided {percent(result.level)}"] = limit
        if panel.observed is not None:
            entries |= _observations(own, panel.observed, result.mean_word)
        entries["not tested"] = _untested(own, result, panel)
        add_legend(own, entries, loc="center left", bbox_to_anchor=(1, 0.5))
        _finish(own, result, panel, f"Boundary for {result.event}")
    return figure


@picture(Boundary, "surface")
def _surface(result: Boundary, ax: Any) -> Figure:
    figure, axes = panels(ax, len(result.panels), columns=1, size=(6.6, 4.6))
    for own, panel in zip(axes, result.panels, strict=True):
        surface, observed = panel.surface, panel.observed
        filled = own.contourf(surface["x"], surface["y"], surface["probability"], np.linspace(0, 1, 11), cmap="Blues")
        figure.colorbar(filled, ax=own).set_label(plain(sentence_case(f"{result.mean_word} of {result.event}"), 40))
        line = _contour(own, result, panel, "probability", color=RED, linewidth=2)
        entries: dict[str, Any] = {percent(result.probability): line}
        if observed is not None:
            entries["tested"] = own.scatter(observed["x"], observed["y"], 12, "white", edgecolors=GREY, zorder=3)
        entries["not tested"] = _untested(own, result, panel)
        add_legend(own, entries, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
        _finish(own, result, panel, sentence_case(f"{result.mean_word} surface"))
    return figure
