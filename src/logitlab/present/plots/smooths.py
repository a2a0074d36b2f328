"""Each smooth of a model: a curve with its band and partial residuals, or a surface."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.analysis.effects.partial import PartialEffects, SmoothShape
from logitlab.arguments import require_choice, require_flag
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.present.plots.space import add_colour_bar, as_map
from logitlab.present.style import BAND, BLUE, GREY, INK, MOST_POINTS, name_axes, panels, picture

_MOST_PANELS = 24
_MOST_BINS, _ROWS_A_BIN = 20, 15
# The partial residuals of rare outcomes are huge, so the axis covers only this share at each end of them.
_SHOWN_QUANTILES = (0.05, 0.95)
# On a surface that is more oblong than this, equal scales would leave a strip.
_MOST_OBLONG = 8


def _title(shape: SmoothShape) -> str:
    return shape.label if shape.edf is None else f"{shape.label}, edf {shape.edf:.1f}"


def _binned(rows: pd.DataFrame) -> pd.DataFrame:
    """The weighted means in bins of about equal weight. Those of 0/1 rows show a pattern where single ones do not."""
    rows = rows.sort_values("x")
    count, weight = min(_MOST_BINS, len(rows) // _ROWS_A_BIN), rows["weight"]
    bins = np.floor((weight.cumsum() - weight / 2) / weight.sum() * count).groupby(rows["x"]).transform("min")
    return rows[["x", "residual"]].mul(weight, axis=0).groupby(bins).sum().div(weight.groupby(bins).sum(), axis=0)


def _curve(ax: Axes, shape: SmoothShape, meaning: str, residuals: bool) -> None:
    values, rows = shape.values, shape.rows
    ax.axhline(0, color=GREY, linewidth=1)
    ax.fill_between(values["x"], values["lower"], values["upper"], color=BLUE, alpha=BAND, linewidth=0)
    ax.plot(values["x"], values["estimate"], color=BLUE, linewidth=2)
    if rows is not None:
        some = rows.iloc[evenly(len(rows), MOST_POINTS)]
        faint = float(np.clip(5 / np.sqrt(len(some)), 0.12, 0.6))
        ax.plot(some["x"], np.zeros(len(some)), "|", color=INK, alpha=faint, transform=ax.get_xaxis_transform())
        if residuals and "residual" in rows:
            if len(rows) >= 3 * _ROWS_A_BIN:
                places, means = _binned(rows).to_numpy().T
                ax.scatter(places, means, 16, INK, linewidths=0, zorder=3)
            ends = [*ax.get_ylim(), *rows["residual"].quantile(list(_SHOWN_QUANTILES))]
            ax.scatter(some["x"], some["residual"], 6, GREY, alpha=faint, linewidths=0, zorder=1)
            ax.set_ylim(min(ends) - 0.05 * np.ptp(ends), max(ends) + 0.05 * np.ptp(ends))
    name_axes(ax, shape.arguments[0], meaning, _title(shape))


def _surface(ax: Axes, shape: SmoothShape, values: pd.DataFrame, meaning: str) -> None:
    heights = values.pivot(index="y", columns="x", values="estimate")
    reach = np.nanmax(shape.values["estimate"].abs()) or 1.0
    cells = ax.pcolormesh(heights.columns, heights.index, heights, cmap="RdBu_r", vmin=-reach, vmax=reach)
    cells.set_rasterized(True)
    if heights.max(axis=None) > heights.min(axis=None):
        ax.clabel(ax.contour(heights.columns, heights.index, heights, 6, colors=INK, linewidths=0.5), fontsize=7)
    add_colour_bar(ax, cells, meaning)
    title = _title(shape)
    if "z" in values:
        title += f", at {shape.arguments[2]} = {values['z'].iloc[0]:.3g}"
    elif shape.rows is not None:
        some = shape.rows.iloc[evenly(len(shape.rows), MOST_POINTS)]
        ax.scatter(some["x"], some["y"], 2, INK, alpha=0.35, linewidths=0)
    name_axes(ax, shape.arguments[0], shape.arguments[1], title)
    ax.grid(False)
    width, height = np.ptp(heights.columns), np.ptp(heights.index)
    if shape.is_map and max(width, height) < _MOST_OBLONG * min(width, height):
        as_map(ax, float(values["y"].mean()) if shape.degrees else None)


@picture(PartialEffects, "smooths")
def _smooths(result: PartialEffects, ax: Any, smooth: str | None = None, residuals: bool = True) -> Figure:
    require_flag("residuals", residuals)
    shapes = result.shapes
    if smooth is not None:
        require_choice("smooth", smooth, tuple(shape.label for shape in shapes))
        shapes = tuple(shape for shape in shapes if shape.label == smooth)
    parts = [(shape, values) for shape in shapes for values in _slices(shape.values)]
    count = min(len(parts), _MOST_PANELS)
    figure, axes = panels(ax, count, columns=2 if count == 4 else 3, size=None if count == 1 else (4.2, 3.4))
    meaning = "Effect on the log odds" if result.link == "logit" else f"Effect on the {result.link} scale"
    for own, (shape, values) in zip(axes, parts, strict=False):
        if len(shape.arguments) == 1:
            _curve(own, shape, meaning, residuals)
        else:
            _surface(own, shape, values, meaning)
    if len(parts) > count:
        figure.suptitle(f"{len(parts) - count} more are not drawn. Choose one with smooth=.", fontsize=9)
    return figure


def _slices(values: pd.DataFrame) -> list[pd.DataFrame]:
    return [own for _, own in values.groupby("z")] if "z" in values else [values]
