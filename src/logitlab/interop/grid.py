"""Where the cells of a raster lie, and whether two rasters have the same cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitlab.numerics.arrays import Floats

# Two grids are the same if their corners lie within this share of a cell of each other.
_SAME_CORNER = 1e-3
# How the CF conventions for NetCDF mark a longitude and a latitude. Such a file often states no coordinate system.
_EAST = {"degrees_east", "degree_east", "degrees_E", "degree_E"}
_NORTH = {"degrees_north", "degree_north", "degrees_N", "degree_N"}
LONGITUDE_AND_LATITUDE = 4326
# Control points that are fewer than this, or all on one line, fix no grid.
_POINTS_FOR_A_PLANE = 3


@dataclass(frozen=True)
class Grid:
    """`transform` takes a column and a row to coordinates in `crs`.

    A raster may be placed by `control_points` or by a sensor's model (`rpcs`) instead. The map then gets the same,
    and `transform` is only near enough for a preview.
    """

    height: int
    width: int
    crs: Any
    transform: Any
    control_points: tuple[Any, ...] = ()
    rpcs: Any = None

    @staticmethod
    def of(dataset: Any) -> "Grid":
        if not dataset.transform.is_identity:
            return Grid(dataset.height, dataset.width, dataset.crs or _implied_crs(dataset), dataset.transform)
        points, points_crs = dataset.gcps
        transform = _through(points) or dataset.transform
        return Grid(dataset.height, dataset.width, points_crs or dataset.crs, transform, tuple(points), dataset.rpcs)

    @property
    def profile(self) -> dict[str, Any]:
        """The arguments with which rasterio writes a file on this grid."""
        placing = {"gcps": list(self.control_points)} if self.control_points else {"transform": self.transform}
        return {"height": self.height, "width": self.width, "crs": self.crs, "rpcs": self.rpcs, **placing}

    @property
    def crs_name(self) -> str | None:
        """A code such as EPSG:3035 if there is one, and otherwise the parameters."""
        if not self.crs:
            return None
        authority = self.crs.to_authority()
        return ":".join(authority) if authority else str(self.crs.to_proj4() or self.crs)

    @property
    def axis_names(self) -> tuple[str, str]:
        if not self.crs:
            return "x", "y"
        if self.crs.is_geographic:
            return "Longitude", "Latitude"
        return f"Easting ({self.crs.linear_units})", f"Northing ({self.crs.linear_units})"

    def centres_of(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        x, y = (across * (columns + 0.5) + down * (rows + 0.5) + corner for across, down, corner in self._matrix[:2])
        return x, y

    def difference_from(self, other: "Grid") -> str | None:
        """How this grid differs from the other, in words; None if they are the same."""
        if not self._shares_coordinates(other):
            own, others = self.crs_name, other.crs_name
            if own == others:
                own, others = self.crs.to_wkt(), other.crs.to_wkt()
            return f"its coordinate system is {own or 'not set'}, not {others or 'unset'}"
        if (self.height, self.width) != (other.height, other.width):
            return f"it has {self.width:,} × {self.height:,} cells, not {other.width:,} × {other.height:,}"
        if not self._shares_control_points(other):
            return "it is placed by other control points"
        if self.rpcs != other.rpcs:
            return "it is placed by another model of the sensor (RPC)"
        if not other._are_near(self._landmarks, other._landmarks):
            return f"its bounds are ({self._bounds}), not ({other._bounds})"
        return None

    @property
    def _matrix(self) -> Floats:
        return np.reshape([*self.transform[:6], 0.0, 0.0, 1.0], (3, 3))

    @property
    def _landmarks(self) -> Floats:
        """The x and y of the corners and the middle, as two rows."""
        columns, rows = np.array([0, 1, 0, 1, 0.5]) * self.width, np.array([0, 0, 1, 1, 0.5]) * self.height
        return self._matrix[:2] @ np.vstack([columns, rows, np.ones(len(rows))])

    @property
    def _bounds(self) -> str:
        edges = *self._landmarks.min(axis=1), *self._landmarks.max(axis=1)
        return ", ".join(f"{edge:.10g}" for edge in edges)

    def _are_near(self, places: Floats, others: Floats) -> bool:
        in_cells = np.linalg.solve(self._matrix[:2, :2], places - others)
        return bool((np.abs(in_cells) <= _SAME_CORNER).all())

    def _shares_coordinates(self, other: "Grid") -> bool:
        """Formats spell one system in several ways, so two are the same if converting between them moves nothing."""
        from rasterio.warp import transform

        if not self.crs or not other.crs:
            return not self.crs and not other.crs
        if self.crs == other.crs:
            return True
        try:
            converted = np.array(transform(self.crs, other.crs, *self._landmarks))
        except Exception:  # rasterio has no public class for GDAL's errors, here that no conversion is known.
            return False
        return bool(np.isfinite(converted).all()) and self._are_near(converted, self._landmarks)

    def _shares_control_points(self, other: "Grid") -> bool:
        own, others = _as_rows(self.control_points), _as_rows(other.control_points)
        if own.shape != others.shape:
            return False
        return np.allclose(own[:2], others[:2], 0, _SAME_CORNER) and self._are_near(own[2:], others[2:])


def _as_rows(points: Any) -> Floats:
    """The column, row, x and y of control points, as four rows."""
    return np.reshape(sorted((point.col, point.row, point.x, point.y) for point in points), (-1, 4)).T


def _through(points: Any) -> Any:
    """The transform that passes nearest to the control points, or None."""
    from rasterio.transform import Affine

    columns, rows, *places = _as_rows(points)
    solution, _, rank, _ = np.linalg.lstsq(np.column_stack([columns, rows, np.ones(len(rows))]), np.transpose(places))
    return Affine(*solution.T.ravel()) if rank == _POINTS_FOR_A_PLANE else None


def _implied_crs(dataset: Any) -> Any:
    from rasterio.crs import CRS

    units = {value for key, value in dataset.tags().items() if key.endswith("#units")}
    in_degrees = units & _EAST and units & _NORTH and np.abs(dataset.bounds).max() <= 360 + max(dataset.res)
    return CRS.from_epsg(LONGITUDE_AND_LATITUDE) if in_degrees else None
