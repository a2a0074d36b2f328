"""s() and te(). A smooth's functions are combined before they are written, so a curve takes one table, not ten."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from logitlab.design.smooths.smooth import Smooth
from logitlab.design.smooths.splines import Spline, Tensor
from logitlab.design.smooths.thin_plate import ThinPlate
from logitlab.numerics.arrays import Floats
from logitlab.present.standalone.arithmetic import (
    ONE,
    SMALLEST,
    Axis,
    Entry,
    Expression,
    Number,
    Parameter,
    Step,
    Table,
    Total,
    apply,
    named,
    product_of,
    sum_of,
    where,
)
from logitlab.present.standalone.transforms import Pieces

# Given a title and a weight for each function, their weighted sum.
Combiner = Callable[[str, Floats], Expression]


def combiner_of(title: str, smooth: Smooth, arguments: Sequence[Expression]) -> Combiner:
    """That of the smooth's columns."""
    match smooth.functions:
        case Spline() as spline:
            functions = _of_spline(title, spline, arguments[0])
        case Tensor() as tensor:
            functions = _of_tensor(title, tensor, arguments)
        case surface:
            assert isinstance(surface, ThinPlate)
            functions = _of_surface(title, surface, arguments)

    def centred(name: str, weights: Floats) -> Expression:
        return Step(name, functions(name, weights) - Parameter(f"{name}: mean", float(weights @ smooth.means)))

    return centred


def _of_spline(title: str, spline: Spline, x: Expression) -> Combiner:
    if spline.cyclic:
        low, high = spline.knots[[0, -1]].tolist()
        wrapped = apply("modulo", x - low, high - low) + low
        x = Step(f"{title}: place in the cycle", where(apply("|", apply("<", x, low), apply(">", x, high)), wrapped, x))
    starts, powers = spline.pieces
    pieces = Pieces(title, x, starts)
    return lambda name, weights: pieces.polynomial(name, np.tensordot(weights, powers, 1))


def _of_tensor(title: str, tensor: Tensor, arguments: Sequence[Expression]) -> Combiner:
    products: list[list[Expression]] = [[]]
    for count, (margin, x) in enumerate(zip(tensor.margins, arguments, strict=True), 1):
        name, units = f"{title}, margin {count}", np.eye(margin.values.shape[1])
        combine = _of_spline(name, margin, x)
        functions = [named(f"{name}.{at}", combine(f"{name}.{at}", unit)) for at, unit in enumerate(units, 1)]
        products = [[*factors, function] for factors in products for function in (*functions, ONE)]
    columns = [product_of(title, products[place]) for place in tensor.order]

    def combine_products(name: str, weights: Floats) -> Expression:
        return sum_of(name, (columns[at] * float(weights[at]) for at in np.flatnonzero(weights)))

    return combine_products


def _of_surface(title: str, surface: ThinPlate, arguments: Sequence[Expression]) -> Combiner:
    coordinates = arguments if surface.pole is None else _projected(title, arguments, surface.pole)
    point, place, gaps = Axis("point", Number(len(surface.points))), [], []
    for count, (x, centre, points) in enumerate(zip(coordinates, surface.centre, surface.points.T, strict=True), 1):
        place.append(Step(f"{title}: coordinate {count}", (x - float(centre)) / surface.spread))
        gaps.append(apply("^", place[-1] - Entry(Table.of(f"{title}: coordinate {count} of point", points), point), 2))
    square = Step(f"{title}: squared distance", sum_of(title, gaps))
    radial = square * apply("log", square + SMALLEST) / 2

    def combine(name: str, weights: Floats) -> Expression:
        of_points = Entry(Table.of(f"{name}: weight of point", surface.weights @ weights), point)
        constant, first, second = (surface.plane @ weights).tolist()
        plane: Expression = place[0] * first + place[1] * second + constant
        return Total(f"{name}: sum over points", radial * of_points, point) + plane

    return combine


def _projected(title: str, arguments: Sequence[Expression], pole: Floats) -> list[Expression]:
    """Lambert's equal-area projection, as `thin_plate.projected` makes it."""
    east, north = (degrees * (math.pi / 180) for degrees in arguments)
    vector = [apply("cos", north) * apply("cos", east), apply("cos", north) * apply("sin", east), apply("sin", north)]
    turned = [
        Step(f"{title}: {direction}", sum_of(title, map(Expression.__mul__, vector, row.tolist())))
        for direction, row in zip(("east", "north", "up"), pole, strict=True)
    ]
    stretch = Step(f"{title}: stretch", apply("sqrt", Number(2) / apply("pmax", turned[2] + 1, np.finfo(float).eps)))
    return [own * stretch for own in turned[:2]]
