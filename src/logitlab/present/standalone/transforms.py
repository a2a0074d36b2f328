"""scale(), poly(), ns(), bs() and cut(), written out with their constants."""

import math

import numpy as np

from logitlab.design import bases
from logitlab.design.transforms import BSpline, Cut, NaturalSpline, Polynomial, Scale, Transform
from logitlab.numerics.arrays import Floats
from logitlab.present.standalone.arithmetic import ONE, Expression, Parameter, Step, Table, apply, lookup, where


def columns_of(transform: Transform, x: Expression, constants: tuple[float, ...]) -> list[Expression] | None:
    """None for a transform that cannot be written out."""
    title = transform.call.label
    match transform:
        case Scale():
            centre, divisor = map(float, constants)
            return [(x - Parameter(f"{title}: centre", centre)) / Parameter(f"{title}: divisor", divisor)]
        case Polynomial() if not constants:
            return [apply("^", x, power) for power in range(1, transform.degree + 1)]
        case Polynomial():
            return _orthogonal_polynomials(title, x, constants)
        case BSpline():
            return _spline_columns(title, x, *_b_spline_pieces(constants, transform.degree))
        case NaturalSpline():
            return _spline_columns(title, x, *_natural_pieces(constants))
    return None


def _orthogonal_polynomials(title: str, x: Expression, constants: tuple[float, ...]) -> list[Expression]:
    degree = len(constants) // 2
    norms = [Parameter(f"{title}: squared norm {power}", norm) for power, norm in enumerate(constants[degree:])]
    unscaled: list[Expression] = [ONE]
    for power, centre in enumerate(constants[:degree]):
        following = (x - Parameter(f"{title}: centre {power + 1}", centre)) * unscaled[power]
        if power:
            following -= norms[power] / norms[power - 1] * unscaled[power - 1]
        unscaled.append(Step(f"{title}{power + 1}, unscaled", following))
    return [polynomial / apply("sqrt", norm) for polynomial, norm in zip(unscaled[1:], norms[1:], strict=True)]


def _b_spline_pieces(knots: tuple[float, ...], degree: int) -> tuple[Floats, Floats]:
    starts = np.array(knots[:-1])
    taylor = [bases.b_spline(starts, knots, degree, order) / math.factorial(order) for order in range(degree + 1)]
    return starts, np.stack(taylor, axis=2)


def _natural_pieces(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The cubics between the knots, with a straight line before and after them."""
    from scipy.interpolate import CubicHermiteSpline

    at = np.array(knots)
    values, slopes = bases.natural_spline(at, knots), bases.natural_spline(at, knots, order=1)
    powers = np.zeros((len(values), len(at) + 1, 4))
    powers[:, 1:-1] = CubicHermiteSpline(at, values.T, slopes.T).c[::-1].T
    for end in (0, -1):
        powers[:, end, 0], powers[:, end, 1] = values[:, end], slopes[:, end]
    return np.append(at[0], at), powers


class Pieces:
    """The pieces of a spline, each from its start to the next. The first also serves below its start."""

    def __init__(self, title: str, x: Expression, starts: Floats) -> None:
        self._x, self._bounds = x, Table.of(f"{title}: piece from", [-math.inf, *starts[1:]])
        self._distance = Step(f"{title}: distance from knot", x - self._in_piece(f"{title}: knot", starts))

    def _in_piece(self, title: str, values: Floats) -> Expression:
        return lookup(self._x, self._bounds, Table.of(title, values))

    def polynomial(self, title: str, powers: Floats) -> Expression:
        """`powers` has a row for each piece: the coefficients of 1, t, t² and so on, where t is x less the start."""
        *lower, value = (self._in_piece(f"{title}: power {power}", own) for power, own in enumerate(powers.T))
        for coefficient in reversed(lower):
            value = value * self._distance + coefficient
        return value


def _spline_columns(title: str, x: Expression, starts: Floats, powers: Floats) -> list[Expression]:
    pieces = Pieces(title, x, starts)
    return [pieces.polynomial(f"{title}{count}", own) for count, own in enumerate(powers, 1)]


def interval_of(cut: Cut, x: Expression, constants: tuple[float, ...]) -> Expression:
    """The place of x among the intervals, from 1; 0 outside them."""
    title, breaks = cut.call.label, cut.breaks(constants)
    places = list(range(1, len(breaks)))
    if cut.is_right_closed:  # A lookup closes its intervals on the left, so everything is mirrored.
        title, x, breaks, places = f"{title}, mirrored", -x, -breaks[::-1], places[::-1]
    place = lookup(x, Table.of(f"{title}: from", [-math.inf, *breaks]), Table.of(f"{title}: class", [0, *places, 0]))
    return where(apply("==", x, breaks[-1]), places[-1], place) if cut.includes_end else place
