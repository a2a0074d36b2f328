"""Residuals on a map, and their correlogram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from logitlab.analysis.checks.autocorrelation import Spatial
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.present.style import BAND, BLUE, GREY, INK, MOST_POINTS, RED, name_axes, panels, picture, plain

# The colours end at this quantile of the residuals' sizes, so that a few large ones do not make the others pale.
_COLOURED = 0.98
# Nearer to a pole, a map in degrees is not stretched any further.
_HIGHEST_LATITUDE = 85


def as_map(ax: Axes, latitude: float | None) -> None:
    """The same scale in both directions; for degrees, at this latitude."""
    ax.set_aspect(1 if latitude is None else 1 / np.cos(np.radians(min(abs(latitude), _HIGHEST_LATITUDE))))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.grid(False)


def add_colour_bar(ax: Axes, coloured: Any, meaning: str) -> None:
    bar = ax.figure.colorbar(coloured, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(plain(meaning, 50), fontsize=10, color=INK)
    bar.ax.tick_params(labelsize=9)


def _map(ax: Axes, result: Spatial) -> None:
    east, north, residual = result.places.to_numpy()[evenly(len(result.places), MOST_POINTS)].T
    reach, size = np.quantile(np.abs(residual), _COLOURED), np.clip(9000 / len(east), 6, 45)
    order = np.argsort(np.abs(residual))
    style: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "edgecolors": GREY, "linewidths": 0.2}
    points = ax.scatter(east[order], north[order], size, residual[order], **style)
    add_colour_bar(ax, points, "Residual (observed - expected)")
    name_axes(ax, *result.coordinates, "Residuals of each place")
    as_map(ax, float(north.mean()) if result.degrees else None)


def _correlogram(ax: Axes, result: Spatial) -> None:
    table = result.correlogram
    ax.axhline(0, color=GREY, linewidth=1)
    ax.fill_between(table["distance"], table["band_lower"], table["band_upper"], color=GREY, alpha=BAND, linewidth=0)
    ax.plot(table["distance"], table["statistic"], color=BLUE, linewidth=1.5)
    colours = np.where(table["statistic"] > table["band_upper"], RED, BLUE)
    ax.scatter(table["distance"], table["statistic"], 22, colours, zorder=3)
    ax.axvline(result.block_size, color=GREY, linewidth=1, linestyle="--")
    ax.annotate(" block size", (result.block_size, 0.95), xycoords=("data", "axes fraction"), size=8, color=GREY)
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    name_axes(ax, f"Distance ({result.distance_unit})", "Moran's I", "Correlogram, the 95% band of chance")


@picture(Spatial, "spatial")
def _both(result: Spatial, ax: Any) -> Figure:
    figure, axes = panels(ax, 2, size=(4.8, 3.9))
    _map(axes[0], result)
    _correlogram(axes[1], result)
    return figure


@picture(Spatial, "map")
def _map_alone(result: Spatial, ax: Any) -> Figure:
    figure, (ax,) = panels(ax, size=(6.4, 5.0))
    _map(ax, result)
    return figure


@picture(Spatial, "correlogram")
def _correlogram_alone(result: Spatial, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    _correlogram(ax, result)
    return figure
