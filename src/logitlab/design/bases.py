"""Orthogonal polynomials and splines, as R's poly(), ns() and bs() make them."""

import numpy as np

from logitlab.numerics.arrays import Floats

_FEW_VALUES = 5000


def weighted_quantiles(values: Floats, shares: Floats, weights: Floats | None) -> Floats:
    """NumPy's default quantiles, of the rows written out `weights` times each."""
    if weights is None and len(values) <= _FEW_VALUES:  # NumPy's own takes longer to start than this to finish.
        return np.asarray(np.interp(shares * (len(values) - 1), np.arange(len(values)), np.sort(values)))
    if weights is None:
        return np.asarray(np.quantile(values, shares))
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    places = shares * max(ends[-1] - 1, 0)
    below, above = (
        values[order[np.minimum(np.searchsorted(ends, place, "right"), len(ends) - 1)]]
        for place in (np.floor(places), np.floor(places) + 1)
    )
    return np.asarray(below + (places % 1) * (above - below))


def learn_polynomials(x: Floats, degree: int, weights: Floats | None) -> list[float]:
    """The constants of the three-term recurrence: `degree` centres, then the `degree + 1` squared norms."""
    weights = np.ones(len(x)) if weights is None else weights
    centres, norms = [], [float(weights.sum())]
    previous, current = np.zeros(len(x)), np.ones(len(x))
    for power in range(degree):
        centres.append(float(np.sum(weights * x * current**2) / norms[-1]))
        previous, current = current, _next_polynomial(x, previous, current, centres[-1], norms, power)
        norms.append(float(np.sum(weights * current**2)))
    return centres + norms


def gauss_rule(x: Floats, nodes: int, weights: Floats | None) -> tuple[Floats, Floats]:
    """A few weighted values with the same moments as `x`, up to the power 2 `nodes` - 1 (Golub & Welsch 1969)."""
    distinct, places = np.unique(x, return_inverse=True)
    masses = np.bincount(places, weights).astype(np.float64)
    if len(distinct) <= 4 * nodes:
        return distinct, masses
    middle, spread = np.average(distinct, weights=masses), np.ptp(distinct)
    constants = np.array(learn_polynomials((distinct - middle) / spread, nodes, masses))
    centres, norms = constants[:nodes], constants[nodes:-1]
    values, vectors = np.linalg.eigh(np.diag(centres) + np.diag(np.sqrt(norms[1:] / norms[:-1]), -1))
    return middle + spread * values, norms[0] * vectors[0] ** 2


def polynomials(x: Floats, constants: tuple[float, ...]) -> Floats:
    """One row for each degree from 1."""
    degree = len(constants) // 2
    norms = list(constants[degree:])
    basis = np.empty((degree, len(x)))
    previous, current = np.zeros(len(x)), np.ones(len(x))
    for power in range(degree):
        previous, current = current, _next_polynomial(x, previous, current, constants[power], norms, power)
        basis[power] = current / np.sqrt(norms[power + 1])
    return basis


def polynomial_slopes(x: Floats, constants: tuple[float, ...]) -> Floats:
    """The derivatives of `polynomials`, by differentiating their recurrence."""
    degree = len(constants) // 2
    norms, slopes = list(constants[degree:]), np.empty((degree, len(x)))
    previous, current = np.zeros(len(x)), np.ones(len(x))
    previous_slope, slope = np.zeros((2, len(x)))
    for power, centre in enumerate(constants[:degree]):
        previous_slope, slope = slope, current + _next_polynomial(x, previous_slope, slope, centre, norms, power)
        previous, current = current, _next_polynomial(x, previous, current, centre, norms, power)
        slopes[power] = slope / np.sqrt(norms[power + 1])
    return slopes


def _next_polynomial(
    x: Floats, previous: Floats, current: Floats, centre: float, norms: list[float], power: int
) -> Floats:
    return (x - centre) * current - (norms[power] / norms[power - 1] if power else 0.0) * previous


def b_spline(x: Floats, knots: tuple[float, ...], degree: int, order: int = 0) -> Floats:
    """One row for each B-spline but the first, or for its derivative. The end pieces go on beyond the boundary."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    return np.asarray(BSpline(padded, np.eye(len(knots) + degree - 1)[:, 1:], degree)(x, nu=order).T)


def natural_spline(x: Floats, knots: tuple[float, ...], order: int = 0) -> Floats:
    """One row a basis function or its derivative, linear beyond the first and the last knot.

    These are the cubic B-splines but the first, turned into the space where the second derivative is zero at
    both ends. The turn is the Householder QR that R uses, so the columns are R's own.
    """
    from scipy.interpolate import BSpline

    low, high = knots[0], knots[-1]
    padded = np.pad(knots, 3, mode="edge")
    splines = np.eye(len(knots) + 2)[:, 1:]
    curvature = BSpline(padded, splines, 3)([low, high], nu=2)
    natural = BSpline(padded, splines @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], 3)
    inside = np.clip(x, low, high)
    if order:
        return np.asarray(natural(inside, nu=1).T)
    basis = natural(inside)
    beyond = np.flatnonzero(inside != x)
    basis[beyond] += (x - inside)[beyond, None] * natural(inside[beyond], nu=1)
    return np.asarray(basis.T)
