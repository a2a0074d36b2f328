"""Reading two columns as places, on a flat map or on the Earth."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arguments import require_flag
from logitlab.design.columns import read_column
from logitlab.design.smooths.thin_plate import on_sphere
from logitlab.errors import DataError, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints

EARTH_RADIUS_KM = 6371.0088
KM_A_DEGREE = EARTH_RADIUS_KM * np.pi / 180
_LONGITUDE = {"lon", "long", "lng", "longitude", "longitud"}
_LATITUDE = {"lat", "latitude", "latitud"}


def _words(name: str) -> set[str]:
    """Those of "decimalLatitude" or "lat_dd"."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def names_east_and_north(first: str, second: str) -> bool:
    """Whether the names themselves say that the first column runs to the east and the second to the north."""
    east, north = _LONGITUDE | {"x", "xcoord", "east", "easting"}, _LATITUDE | {"y", "ycoord", "north", "northing"}
    return bool(_words(first) & east and _words(second) & north)


def _names_degrees(first: str, second: str) -> bool:
    return bool(_words(first) & _LONGITUDE and _words(second) & _LATITUDE)


@dataclass(frozen=True)
class Coordinates:
    """The place of each of some rows. With `degrees`, these are longitude and latitude, and distances are in km."""

    names: tuple[str, str]
    east: Floats
    north: Floats
    degrees: bool

    @property
    def points(self) -> Floats:
        """One a row, in a space whose straight distances rise with the true ones."""
        if self.degrees:
            return np.asarray(EARTH_RADIUS_KM * on_sphere([self.east, self.north]).T)
        return np.column_stack([self.east, self.north])

    def true_distances(self, straight: Floats) -> Floats:
        """From those between `points`, which go through the Earth."""
        if not self.degrees:
            return straight
        return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(straight / (2 * EARTH_RADIUS_KM), 1.0)))

    def squares(self, size: float) -> tuple[Floats, Floats]:
        """Each row's column and row in a grid whose squares have this side. On the Earth each row of squares has its
        own width in degrees."""
        east, north = self.east - self.east.min(), self.north - self.north.min()
        if not self.degrees:
            return np.floor(east / size), np.floor(north / size)
        height = size / KM_A_DEGREE
        row = np.floor(north / height)
        middle = np.minimum(self.north.min() + (row + 0.5) * height, self.north.max())
        return np.floor(east * np.cos(np.radians(middle)) / height), row


def read_pair(coordinates: Any) -> tuple[str, str]:
    are_names = isinstance(coordinates, tuple | list) and all(isinstance(name, str) for name in coordinates)
    if not are_names or len(coordinates) != 2 or coordinates[0] == coordinates[1]:
        raise OptionError(
            f"{keyword('coordinates')} takes the names of two columns, as in {keyword('coordinates', ('x', 'y'))}."
        )
    return coordinates[0], coordinates[1]


def read_coordinates(frame: pd.DataFrame, rows: Ints, names: tuple[str, str], degrees: bool | None) -> Coordinates:
    """If `degrees` is None, columns are taken for longitude and latitude where both names and values say so."""
    if degrees is not None:
        require_flag("degrees", degrees)
    if degrees is not False and _names_degrees(names[1], names[0]):
        names = names[1], names[0]
    east, north = (np.asarray(read_column(frame, name, numeric=True))[rows] for name in names)
    if len(gaps := np.flatnonzero(~np.isfinite(east) | ~np.isfinite(north))):
        raise DataError(
            f"{' or '.join(names)} is missing in {ROWS}. Fill it in.", "missing_values", columns=names, rows=rows[gaps]
        )
    beyond = (np.abs(east) > 360) | (np.abs(north) > 90)
    if degrees is None:
        degrees = _names_degrees(*names) and not beyond.all()
    if degrees and beyond.any():
        raise DataError(
            f"{names[0]} and {names[1]} are not a longitude and a latitude in degrees in {ROWS}. Correct the values, "
            "or give the longitude first. Coordinates in metres are not degrees.",
            "bad_coordinates",
            columns=names,
            rows=rows[beyond],
        )
    return Coordinates(names, _unbroken(east) if degrees else east, north, degrees)


def _unbroken(longitude: Floats) -> Floats:
    """Longitudes that rise from the far side of the widest empty gap, so that no region is cut at 180°."""
    around = np.unique(longitude % 360)
    start = around[np.argmax(np.diff(around, prepend=around[-1] - 360))]
    unbroken = np.where(longitude % 360 < start, longitude % 360 + 360, longitude % 360)
    return np.asarray(unbroken - 360 if start >= 180 else unbroken)
