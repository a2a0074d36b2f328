"""Thin-plate regression splines of one variable or two (Wood 2003)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.design.smooths.smooth import Functions, fixed_signs
from logitlab.design.smooths.splines import Spline
from logitlab.numerics.arrays import Floats

# A basis rests on at most this many of the distinct points.
MOST_POINTS = 2000
# Up to this many points, all eigenvectors cost less than a search for some.
_FEW_POINTS = 250
# The distances of this many rows to all the points stay in the processor's cache.
_ROWS_AT_ONCE = 64
# The leading eigenvectors of r² log r depend a little on the unit of r. So that a fit does not, the points are always
# given this spread, which is usual for a map in metres.
_USUAL_SPREAD = 1000.0
# Its log is finite, and its product with that is zero.
_NO_DISTANCE = 1e-300


@dataclass(frozen=True, eq=False)
class ThinPlate(Functions):
    """Functions of a place p = (its two coordinates - `centre`) / `spread`.

    Each is the sum over the `points` of r² log r times its `weights` (points × functions), where r is the distance
    from p, plus 1 and p times its `plane` (3 × functions). With a `pole`, the arguments are longitude and latitude in
    degrees, and the coordinates are those of `projected`.
    """

    centre: Floats
    spread: float
    points: Floats
    weights: Floats
    plane: Floats
    pole: Floats | None = None

    def at(self, arguments: Sequence[Floats]) -> Floats:
        def values(places: Floats) -> Floats:
            return np.asarray(_radial(places, self.points) @ self.weights + places @ self.plane[1:] + self.plane[0])

        return self._at_distinct(values, arguments)

    def slopes(self, arguments: Sequence[Floats], along: int) -> Floats:
        def by_coordinate(axis: int) -> Floats:
            def values(places: Floats) -> Floats:
                gaps = places[:, axis, None] - self.points[:, axis]
                radial = gaps * (np.log(_squared_distances(places, self.points)) + 1)
                return np.asarray(radial @ self.weights + self.plane[1 + axis])

            return self._at_distinct(values, arguments) / self.spread

        if self.pole is None:
            return by_coordinate(along)
        east, north = _projected_slopes(arguments, self.pole, along)
        return np.asarray(by_coordinate(0) * east + by_coordinate(1) * north)

    @property
    def in_degrees(self) -> bool:
        return self.pole is not None

    def flat(self, arguments: Sequence[Floats]) -> Floats:
        return np.array(arguments) if self.pole is None else projected(arguments, self.pole)

    def _at_distinct(self, values: Callable[[Floats], Floats], arguments: Sequence[Floats]) -> Floats:
        first, second = self.flat(arguments)
        codes, distinct = pd.factorize(first + 1j * second, use_na_sentinel=False)
        places = (np.column_stack([distinct.real, distinct.imag]) - self.centre) / self.spread
        out = np.empty((self.weights.shape[1], len(places)))
        for start in range(0, len(places), _ROWS_AT_ONCE):
            out[:, start : start + _ROWS_AT_ONCE] = values(places[start : start + _ROWS_AT_ONCE]).T
        return out if len(places) == len(codes) else out.take(codes, axis=1)

    def suits(self, arguments: int, width: int) -> bool:
        count = len(self.points)
        shapes = [(self.centre, (2,)), (self.points, (count, 2)), (self.weights, (count, width))]
        shapes += [(self.plane, (3, width))] + ([] if self.pole is None else [(self.pole, (3, 3))])
        sound = all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
        return sound and arguments == 2 and self.spread > 0


def thin_plate_curve(distinct: Floats, size: int) -> tuple[Spline, Floats]:
    """In one variable the functions are cubic splines, with a knot at each value. Their roughness follows."""
    knots = distinct[np.rint(np.linspace(0, len(distinct) - 1, min(len(distinct), MOST_POINTS))).astype(np.intp)]
    line = (knots - knots.mean()) / knots.std()
    radial = np.abs(line[:, None] - line)
    radial *= radial * radial
    straight = np.column_stack([np.ones(len(knots)), line])
    weights, plane, roughness = _wiggly_functions(radial, radial, straight, size)
    values = np.column_stack([radial @ weights + straight @ plane, line])
    return Spline(knots, values, cyclic=False), np.append(roughness, 0.0)


def thin_plate_surface(distinct: Floats, size: int, pole: Floats | None) -> tuple[ThinPlate, Floats]:
    """From the sorted distinct places (one a row), so that no subset of them depends on the order of the rows."""
    if len(distinct) > MOST_POINTS:
        distinct = distinct[np.sort(np.random.default_rng(0).permutation(len(distinct))[:MOST_POINTS])]
    centre, spread = distinct.mean(axis=0), float(np.sqrt(distinct.var(axis=0).mean()))
    points = (distinct - centre) / spread
    straight, radial = np.column_stack([np.ones(len(points)), points]), _radial(points, points)
    as_usual = radial + np.log(_USUAL_SPREAD) * _squared_distances(points, points)
    weights, plane, roughness = _wiggly_functions(radial, as_usual, straight, size)
    functions = ThinPlate(
        centre, spread, points, np.pad(weights, ((0, 0), (0, 2))), np.hstack([plane, np.eye(3)[:, 1:]]), pole
    )
    return functions, np.append(roughness, np.zeros(2))


def _wiggly_functions(radial: Floats, truncated: Floats, straight: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The weights of the radial functions and of the straight ones, and each combination's roughness.

    The weights lie among the leading eigenvectors of `truncated`, and are orthogonal to the straight functions. At the
    points the combinations are orthogonal to those and to each other, and have a mean square of 1.
    """
    leading = _leading_eigenvectors(truncated, size)
    weights = leading @ np.linalg.qr(leading.T @ straight, mode="complete").Q[:, straight.shape[1] :]
    values = radial @ weights
    plane = -np.linalg.lstsq(straight, values)[0]
    _, sizes, turn = np.linalg.svd(values + straight @ plane, full_matrices=False)
    mixing = turn.T / sizes * np.sqrt(len(values))
    roughness, turn = np.linalg.eigh((weights @ mixing).T @ (values @ mixing))
    mixing = mixing @ turn
    mixing *= fixed_signs((values + straight @ plane) @ mixing)
    # Rounding could take the least below zero only where it is nothing beside the greatest.
    roughness = np.maximum(roughness, np.finfo(float).eps * roughness[-1])
    return weights @ mixing, plane @ mixing, roughness / roughness[0]


def _leading_eigenvectors(matrix: Floats, count: int) -> Floats:
    """Those of the eigenvalues that are largest in size."""
    if len(matrix) <= max(_FEW_POINTS, 4 * count):
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors[:, np.argsort(-np.abs(values))[:count]])
    from scipy.linalg import blas
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator(matrix.shape, lambda vector: blas.dsymv(1.0, matrix.T, vector), dtype=np.float64)
    return np.asarray(eigsh(operator, count, v0=np.random.default_rng(0).standard_normal(len(matrix)))[1])


def _squared_distances(places: Floats, points: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    squares = cdist(places, points, "sqeuclidean")
    squares += _NO_DISTANCE
    return np.asarray(squares)


def _radial(places: Floats, points: Floats) -> Floats:
    squares = _squared_distances(places, points)
    values = np.log(squares)
    values *= squares
    values /= 2
    return np.asarray(values)


def on_sphere(arguments: Sequence[Floats]) -> Floats:
    """Longitudes and latitudes in degrees as unit vectors, one a column."""
    longitude, latitude = np.radians(arguments[0] % 360), np.radians(arguments[1])
    return np.array([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])


def pole_of(vectors: Floats) -> Floats:
    """Three rows: the unit vectors to the east and the north at the middle of these places, and that middle."""
    x, y, z = vectors.sum(axis=1)
    longitude, latitude = np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
    return on_sphere([longitude + np.array([90.0, 0.0, 0.0]), np.array([0.0, latitude + 90, latitude])]).T


def projected(arguments: Sequence[Floats], pole: Floats) -> Floats:
    """Two rows, east and north: Lambert's equal-area projection about the pole, in radii of the Earth."""
    turned = _turned(pole, on_sphere(arguments))
    return np.asarray(turned[:2] * _stretch(turned[2]))


def _turned(pole: Floats, vectors: Floats) -> Floats:
    """Unlike a product of matrices, this gives equal places exactly equal results."""
    return np.asarray(np.sum(pole[:, :, None] * vectors, axis=1))


def _stretch(cosine: Floats) -> Floats:
    return np.asarray(np.sqrt(2 / np.maximum(1 + cosine, np.finfo(float).eps)))


def _projected_slopes(arguments: Sequence[Floats], pole: Floats, along: int) -> Floats:
    vectors = on_sphere(arguments)
    if along == 0:
        moves = np.array([-vectors[1], vectors[0], np.zeros(vectors.shape[1])])
    else:
        moves = on_sphere([arguments[0], arguments[1] + 90])
    turned, moves = _turned(pole, vectors), _turned(pole, np.radians(moves))
    stretch = _stretch(turned[2])
    return np.asarray(moves[:2] * stretch - turned[:2] * stretch**3 * moves[2] / 4)
