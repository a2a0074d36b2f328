"""Cubic splines of one variable, natural or cyclic, and their tensor products."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from logitlab.design.smooths.smooth import Functions, fixed_signs
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cubics import piecewise_cubics

# Values closer than this share of their range differ only by rounding, and cannot be two knots.
_SAME_VALUE = 1e-10


@dataclass(frozen=True, eq=False)
class Spline(Functions):
    """The cubic splines that take the `values` (knots × functions) at the `knots`.

    A `cyclic` one repeats itself from the first knot to the last. Any other goes on as a straight line beyond them.
    """

    knots: Floats
    values: Floats
    cyclic: bool

    @cached_property
    def pieces(self) -> tuple[Floats, Floats]:
        """Where each piece starts, and its coefficients (functions × pieces × 4) of 1, t, t² and t³ from there.

        The first piece is the straight line below the first knot, and the last that above the last knot.
        """
        widths, curvatures = np.diff(self.knots)[:, None], _curvatures(self.knots, self.values, self.cyclic)
        chords = np.diff(self.values, axis=0) / widths
        left, right = curvatures[:-1], curvatures[1:]
        powers = np.zeros((4, len(self.knots) + 1, self.values.shape[1]))
        powers[0, 1:] = self.values
        powers[1:, 1:-1] = chords - widths * (2 * left + right) / 6, left / 2, (right - left) / (6 * widths)
        powers[:2, 0] = powers[:2, 1]
        powers[1, -1] = chords[-1] + widths[-1] * (left[-1] + 2 * right[-1]) / 6
        return np.append(self.knots[0], self.knots), np.ascontiguousarray(powers.T)

    def at(self, arguments: Sequence[Floats]) -> Floats:
        return piecewise_cubics(*self.pieces, self._within_period(arguments[0]))

    def slopes(self, arguments: Sequence[Floats], along: int) -> Floats:
        starts, powers = self.pieces
        return piecewise_cubics(starts, np.roll(powers * np.arange(4), -1, axis=2), self._within_period(arguments[0]))

    def _within_period(self, x: Floats) -> Floats:
        return wrapped(x, self.knots[0], self.knots[-1]) if self.cyclic else x

    def suits(self, arguments: int, width: int) -> bool:
        sizes = arguments == self.knots.ndim == 1 and self.values.shape == (len(self.knots), width)
        return bool(
            sizes and len(self.knots) > 2 and (np.diff(self.knots) > 0).all() and np.isfinite(self.values).all()
        )


@dataclass(frozen=True, eq=False)
class Tensor(Functions):
    """Every product of one function from each margin, whose functions are followed by the constant 1.

    The last margin varies fastest. `order` picks the products, and leaves out the one that is constant.
    """

    margins: tuple[Spline, ...]
    order: tuple[int, ...]

    def at(self, arguments: Sequence[Floats]) -> Floats:
        return self._products(arguments, along=None)

    def slopes(self, arguments: Sequence[Floats], along: int) -> Floats:
        return self._products(arguments, along)

    def _products(self, arguments: Sequence[Floats], along: int | None) -> Floats:
        count = len(arguments[0])
        products = np.ones((1, count))
        for place, (margin, x) in enumerate(zip(self.margins, arguments, strict=True)):
            if place == along:
                own = np.vstack([margin.slopes([x], 0), np.zeros(count)])
            else:
                own = np.vstack([margin.at([x]), np.ones(count)])
            products = (products[:, None] * own).reshape(len(products) * len(own), count)
        return products[list(self.order)]

    def suits(self, arguments: int, width: int) -> bool:
        sizes = [margin.values.shape[-1] for margin in self.margins]
        return (
            len(self.margins) == arguments
            and all(margin.suits(1, size) for margin, size in zip(self.margins, sizes, strict=True))
            and np.prod(np.add(sizes, 1)) == width + 1
            and sorted(self.order) == list(range(width))
        )


def wrapped(x: Floats, low: float, high: float) -> Floats:
    """The same places in the cycle, from `low` to `high`."""
    return np.where((x < low) | (x > high), low + (x - low) % (high - low), x)


def distinct_values(x: Floats) -> Floats:
    ordered = np.sort(x)
    return np.asarray(ordered[np.append(True, np.diff(ordered) > _SAME_VALUE * (ordered[-1] - ordered[0]))])


def cubic_spline(distinct: Floats, size: int, cyclic: bool) -> tuple[Spline, Floats]:
    """With `size` knots spread evenly through the distinct values. Each function's integrated squared second
    derivative follows. At the knots the functions are orthogonal, and have a mean square of 1."""
    places = np.linspace(0, len(distinct) - 1, size)
    below = np.minimum(places.astype(np.intp), len(distinct) - 2)
    knots = distinct[below] + (places - below) * (distinct[below + 1] - distinct[below])
    knots[-1] = distinct[-1]
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    straight = np.ones((size - 1, 1)) if cyclic else np.column_stack([np.ones(size), unit])
    count, lines = straight.shape
    axes = np.linalg.qr(straight, mode="complete").Q * np.sqrt(count)
    if cyclic:
        axes = np.vstack([axes, axes[0]])
    # The second derivative is linear between knots, so its square has this exact integral.
    curvatures, widths = _curvatures(unit, axes[:, lines:], cyclic), np.diff(unit)[:, None]
    sums, differences = curvatures[1:] + curvatures[:-1], np.diff(curvatures, axis=0)
    root = np.vstack([sums * np.sqrt(widths / 4), differences * np.sqrt(widths / 12)])
    _, sizes, turn = np.linalg.svd(root, full_matrices=False)
    values = np.hstack([axes[:, lines:] @ turn[::-1].T, axes[:, 1:lines]])
    roughness = np.append((sizes[::-1] / sizes[-1]) ** 2, np.zeros(lines - 1))
    return Spline(knots, values * fixed_signs(values), cyclic), roughness


def tensor_product(margins: Sequence[tuple[Spline, Floats]]) -> tuple[Tensor, Floats]:
    """With one penalty for each margin, which measures the roughness along it (Wood 2006)."""
    roughness = [np.append(own, 0.0) for _, own in margins]
    penalties = np.array(
        [reduce(np.kron, [own if own is rough else np.ones(len(own)) for own in roughness]) for rough in roughness]
    )[:, :-1]
    order = np.argsort(~penalties.any(axis=0), kind="stable")
    return Tensor(tuple(spline for spline, _ in margins), tuple(order.tolist())), penalties[:, order]


def _curvatures(knots: Floats, values: Floats, cyclic: bool) -> Floats:
    """The second derivatives at the knots, which make the first derivatives continuous."""
    from scipy.linalg import solve_banded

    widths = np.diff(knots)
    chords = np.diff(values, axis=0) / widths[:, None]
    if cyclic:
        before, identity = np.roll(widths, 1), np.eye(len(widths))
        neighbours = widths[:, None] * np.roll(identity, 1, axis=1) + before[:, None] * np.roll(identity, -1, axis=1)
        inner = np.linalg.solve(np.diag(2 * (before + widths)) + neighbours, 6 * (chords - np.roll(chords, 1, axis=0)))
        return np.vstack([inner, inner[0]])
    curvatures = np.zeros(values.shape)
    bands = np.array([widths[:-1], 2 * (widths[:-1] + widths[1:]), widths[1:]])
    curvatures[1:-1] = solve_banded((1, 1), bands, 6 * np.diff(chords, axis=0), check_finite=False)
    return curvatures
