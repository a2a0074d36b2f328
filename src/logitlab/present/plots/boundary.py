"""A boundary in two predictors, and the surface that it lies on."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from logitlab.analysis.effects.boundary import Boundary
from logitlab.present.document import percent
from logitlab.present.results.inference import sentence_case
from logitlab.present.style import BAND, BLUE, GREY, INK, RED, add_legend, name_axes, panels, picture, plain

_UNTESTED: dict[str, Any] = {"facecolor": (1, 1, 1, 0.55), "edgecolor": "#BBBBBB", "hatch": "////", "linewidth": 0}


def _contour(ax: Axes, result: Boundary, layer: str, **style: Any) -> Line2D:
    values = result.surface[layer]
    if np.isfinite(values).all() and values.min() < result.probability < values.max():
        styles: dict[str, Any] = {f"{name}s": [value] for name, value in style.items()}
        ax.contour(result.surface["x"], result.surface["y"], values, [result.probability], **styles)
    return Line2D([], [], **style)


def _untested(ax: Axes, result: Boundary) -> Patch:
    """Hatch all that lies outside the outline of the tested conditions."""
    (left, right), (bottom, top) = result.surface["x"][[0, -1]], result.surface["y"][[0, -1]]
    frame = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    # The hull's straight edges are curves on a log axis, so they are cut into short pieces.
    rings = (Path(np.vstack([ring, ring[:1]])).interpolated(20) for ring in (frame, result.outline[::-1]))
    ax.add_patch(PathPatch(Path.make_compound_path(*rings), zorder=2.5, **_UNTESTED))
    ax.set(xlim=(left, right), ylim=(bottom, top))
    return Patch(**_UNTESTED)


def _finish(ax: Axes, result: Boundary, title: str) -> None:
    for axis, logarithmic in zip("xy", result.logarithmic, strict=True):
        if logarithmic:
            ax.set(**{f"{axis}scale": "log"})
    ax.grid(False)
    name_axes(ax, result.x, result.y, title + f", {result.conditions}" * bool(result.conditions))


@picture(Boundary, "boundary")
def _boundary(result: Boundary, ax: Any, safe: bool = True) -> Figure:
    figure, (ax,) = panels(ax, size=(7.4, 4.4))
    surface = result.surface
    entries: dict[str, Any] = {
        f"probability {percent(result.probability)}": _contour(ax, result, "probability", color=BLUE, linewidth=2)
    }
    if np.isfinite(surface["lower"]).all():
        for_band = np.minimum(result.probability - surface["lower"], surface["upper"] - result.probability)
        # A band narrower than the grid would fall between its points, so its two edges are filled between.
        middle = (result.probability - surface["lower"]) / np.maximum(surface["upper"] - surface["lower"], 1e-300)
        if for_band.max() > 0 or middle.min() < 0.5 < middle.max():
            ax.contourf(surface["x"], surface["y"], middle.clip(-50, 50), [0, 1], colors=[BLUE], alpha=BAND)
        entries[f"{percent(result.level)} band"] = Patch(color=BLUE, alpha=BAND, linewidth=0)
        if safe:
            entries[f"safe limit, one-sided {percent(result.level)}"] = _contour(
                ax, result, "safe", color=RED, linestyle="--"
            )
    if result.observed is not None:
        share = result.observed["share"]
        kinds = {
            "none": (share == 0, "white"),
            "some": ((share > 0) & (share < 1), "#AAAAAA"),
            "all": (share == 1, INK),
        }
        single = result.observed["trials"].median() <= 1
        for name, (rows, colour) in kinds.items():
            if rows.any():
                words = {"none": "non-event", "some": "both", "all": "event"}[name] if single else f"observed in {name}"
                own, size = result.observed[rows], 34 if len(share) < 150 else 12
                entries[words] = ax.scatter(own["x"], own["y"], size, colour, edgecolors=INK, linewidths=0.6, zorder=3)
    entries["not tested"] = _untested(ax, result)
    add_legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    _finish(ax, result, f"Boundary for {result.event}")
    return figure


@picture(Boundary, "surface")
def _surface(result: Boundary, ax: Any) -> Figure:
    figure, (ax,) = panels(ax, size=(6.6, 4.6))
    surface = result.surface
    filled = ax.contourf(surface["x"], surface["y"], surface["probability"], np.linspace(0, 1, 11), cmap="Blues")
    figure.colorbar(filled, ax=ax).set_label(plain(sentence_case(f"probability of {result.event}"), 40))
    entries: dict[str, Any] = {percent(result.probability): _contour(ax, result, "probability", color=RED, linewidth=2)}
    if result.observed is not None:
        entries["tested"] = ax.scatter(
            result.observed["x"], result.observed["y"], 12, "white", edgecolors=GREY, zorder=3
        )
    entries["not tested"] = _untested(ax, result)
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
    _finish(ax, result, "Probability surface")
    return figure
