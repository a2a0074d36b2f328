"""Orthogonal polynomials and natural splines, as R's poly() and ns() make them."""

import numpy as np

from logitlab.numerics.arrays import Floats


def weighted_quantiles(values: Floats, shares: Floats, weights: Floats | None) -> Floats:
    """NumPy's default quantiles, of the rows written out `weights` times each."""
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


def _next_polynomial(
    x: Floats, previous: Floats, current: Floats, centre: float, norms: list[float], power: int
) -> Floats:
    return (x - centre) * current - (norms[power] / norms[power - 1] if power else 0.0) * previous


def natural_spline(x: Floats, knots: tuple[float, ...]) -> Floats:
    """One row a basis function, linear beyond the first and the last knot.

    These are the cubic B-splines but the first, turned into the space where the second derivative is zero at
    both ends. The turn is the Householder QR that R uses, so the columns are R's own.
    """
    from scipy.interpolate import BSpline

    low, high = knots[0], knots[-1]
    padded = np.array([low] * 3 + list(knots) + [high] * 3)
    splines = np.eye(len(knots) + 2)[:, 1:]
    curvature = BSpline(padded, splines, 3)([low, high], nu=2)
    natural = BSpline(padded, splines @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], 3)
    inside = np.clip(x, low, high)
    basis = natural(inside)
    beyond = np.flatnonzero(inside != x)
    basis[beyond] += (x - inside)[beyond, None] * natural(inside[beyond], nu=1)
    return np.asarray(basis.T)
