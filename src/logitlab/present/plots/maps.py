"""The preview of a map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from logitlab.analysis.effects.maps import Map
from logitlab.errors import NotApplicableError
from logitlab.numerics.arrays import Floats
from logitlab.present.document import percent
from logitlab.present.plots.space import add_colour_bar, as_map
from logitlab.present.results.inference import sentence_case
from logitlab.present.style import add_legend, name_axes, panels, picture

_VEIL, _VEIL_OPACITY = "#C8C8C8", 0.7


@picture(Map, "probability")
def _probability(result: Map, ax: Any) -> Figure:
    return _draw(result, ax, result.preview[0], "viridis", f"{sentence_case(result.mean_word)} of {result.event}")


@picture(Map, "uncertainty")
def _uncertainty(result: Map, ax: Any) -> Figure:
    if result.level is None:
        raise NotApplicableError("This map has no limits. Make it again with a level, such as level=0.95.")
    widths = result.preview[2] - result.preview[1]
    return _draw(result, ax, widths, "magma", f"Width of the {percent(result.level)} interval")


def _draw(result: Map, ax: Any, values: Floats, colours: str, meaning: str) -> Figure:
    figure, (axes,) = panels(ax, size=(6.4, 5.0))
    image = _show(axes, result, values, cmap=colours, vmin=0, vmax=np.nanmax(values, initial=1e-12))
    add_colour_bar(axes, image, meaning)
    if result.level is not None and result.extrapolated:
        outside = np.where(result.preview[-1] == 1, 1.0, np.nan)
        _show(axes, result, outside, cmap=ListedColormap([_VEIL]), alpha=_VEIL_OPACITY)
        entry = {f"Extrapolated ({percent(result.extrapolated / result.predicted, 2)} of cells)": Patch(color=_VEIL)}
        add_legend(axes, entry, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    as_map(axes, None)
    name_axes(axes, *result.axes)
    return figure


def _show(axes: Axes, result: Map, values: Floats, **style: Any) -> Any:
    """Draw cells at their coordinates, north up, however the grid is stored."""
    rows, columns = values.shape
    placing = Affine2D(np.reshape([*result.transform, 0, 0, 1], (3, 3)))
    image = axes.imshow(
        values, extent=(0, columns, rows, 0), transform=placing + axes.transData, interpolation="nearest", **style
    )
    x, y = placing.transform([(0, 0), (columns, 0), (0, rows), (columns, rows)]).T
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), aspect="equal")
    return image
