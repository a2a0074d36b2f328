"""The cells' own coordinates, as two predictors of a map."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitlab.analysis.space.coordinates import names_east_and_north, read_pair
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import DataError, Note, OptionError
from logitlab.interop.grid import LONGITUDE_AND_LATITUDE, Grid
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.wording import quoted

# If the fitted places span less than this share of the grid's width and height, their units are in doubt.
_SMALL_PART = 0.01
# The grid's extent is found from this many cells along each side, since a change of projection bends its edges.
_PROBES = 21


def coordinate_names(spec: DesignSpec, layers: Collection[str], coordinates: Any) -> tuple[str, str] | None:
    """Those that were asked for, or else the two predictors of a surface, if they alone have no layer."""
    if coordinates is not None:
        names = read_pair(coordinates)
        for name in names:
            if not isinstance(spec.sources.get(name), Measured) or name in layers:
                raise OptionError(
                    f"{keyword('coordinates')} names two numeric predictors that have no layer, and {quoted(name)} is "
                    "not one."
                )
        return names
    absent = set(spec.sources) - set(layers)
    for term in spec.formula.smooths:
        assert term.smooth is not None
        if (
            len(term.smooth.arguments) > 1
            and len(pair := [name for name in term.smooth.columns if name in absent]) == 2
        ):
            return (pair[1], pair[0]) if names_east_and_north(pair[1], pair[0]) else (pair[0], pair[1])
    return None


@dataclass(frozen=True)
class CellCoordinates:
    """`names` are the predictors that get the cells' x and y. Longitudes are given within 180° of the `meridian`."""

    names: tuple[str, str]
    grid: Grid
    meridian: float | None
    notes: tuple[Note, ...] = ()

    @staticmethod
    def of(spec: DesignSpec, names: tuple[str, str], grid: Grid) -> "CellCoordinates":
        """The grid must cover some of the fitted places, or else the two do not share a coordinate system."""
        ranges = np.array([(own.low, own.high) for name in names if isinstance(own := spec.sources[name], Measured)])
        if grid.control_points or grid.rpcs:
            raise DataError(
                "The layers are placed by control points or a sensor's model, so their cells have no exact "
                f"coordinates. Warp them to a grid, or give layers for {names[0]} and {names[1]}.",
                "bad_coordinates",
                columns=names,
            )
        smooths = (term.smooth for term in spec.formula.smooths if term.smooth is not None)
        on_earth = any(spec.constants[call.label].functions.in_degrees and names[0] in call.columns for call in smooths)
        is_geographic = bool(grid.crs) and grid.crs.is_geographic
        cells = CellCoordinates(names, grid, float(ranges[0].mean()) if on_earth or is_geographic else None)
        extent = cells._extent()
        places = (
            f"The cells lie at x = {_span(extent[0])} and y = {_span(extent[1])}, and the fitted rows at {names[0]} = "
            f"{_span(ranges[0])} and {names[1]} = {_span(ranges[1])}."
        )
        if not ((extent[:, 0] <= ranges[:, 1]) & (ranges[:, 0] <= extent[:, 1])).all():
            raise DataError(
                f"{places} If those two are coordinates, put the table and the layers in one coordinate system, and "
                f"name the eastward one first in {keyword('coordinates')}. If not, give each a layer.",
                "bad_coordinates",
                columns=names,
            )
        notes = [Note(f"The x and y of each cell's centre were used as {names[0]} and {names[1]}.", "cell_coordinates")]
        if (np.ptp(ranges, axis=1) < _SMALL_PART * np.ptp(extent, axis=1)).all():
            notes.append(Note(f"{places} Check that both have the same units.", "cell_coordinates", doubt=True))
        return CellCoordinates(names, grid, cells.meridian, tuple(notes))

    def _extent(self) -> Floats:
        """The least and the greatest x, and then y."""
        sides = (np.linspace(-0.5, size - 0.5, _PROBES) for size in (self.grid.height, self.grid.width))
        places = np.array(list(self.at(*(own.ravel() for own in np.meshgrid(*sides))).values()))
        return np.column_stack([np.fmin.reduce(places, axis=1), np.fmax.reduce(places, axis=1)])

    def at(self, rows: Ints | Floats, columns: Ints | Floats) -> dict[str, Floats]:
        x, y = self.grid.centres_of(rows, columns)
        if self.meridian is not None:
            if self.grid.crs and not self.grid.crs.is_geographic:
                from rasterio.warp import transform

                x, y = np.array(transform(self.grid.crs, f"EPSG:{LONGITUDE_AND_LATITUDE}", x, y))
            if self.grid.crs:
                x = x - 360 * np.round((x - self.meridian) / 360)
        return dict(zip(self.names, (x, y), strict=True))


def _span(ends: Floats) -> str:
    return f"{ends[0]:.7g} to {ends[1]:.7g}"
