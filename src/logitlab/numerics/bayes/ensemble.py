"""Functions of a linear predictor under each of many draws, on arrays of rows × draws."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.binomial import logit_row
from logitlab.numerics.runtime.compile import kernel, step

# Takes some rows' places, and for each a row of predictors and of SDs.
Smooth = Callable[[Ints, Floats, Floats | None], Floats]
# The terms of the polynomials to try in turn, in the predictor (a multiple of four) and in the SD.
_ORDERS, _ORDERS_WITH_SD = ((12, 1), (20, 1)), ((8, 6), (12, 10), (20, 16))
_BLOCK = 512


@kernel
def combine(table: Floats, index: Ints, weight: Floats, offset: Floats, out: Floats) -> None:
    """out[i] = offset[i] + the sum over j of weight[j, i] table[index[j, i]], where an index of -1 adds nothing."""
    for i in range(len(out)):
        row, start = out[i], offset[i]
        for d in range(len(row)):
            row[d] = start
        for j in range(len(index)):
            if index[j, i] >= 0 and weight[j, i] != 0.0:
                draws, factor = table[index[j, i]], weight[j, i]
                for d in range(len(row)):
                    row[d] += factor * draws[d]


@kernel
def mean_logistic(eta: Floats, out: Floats) -> None:
    for i in range(len(eta)):
        row, total = eta[i], 0.0
        for d in range(len(row)):
            total -= logit_row(row[d], 0.0, 1.0).score
        out[i] = total / len(row)


@kernel
def moments(values: Floats, out: Floats) -> None:
    """Each row's mean and SD."""
    for i in range(len(values)):
        row, total, squares = values[i], 0.0, 0.0
        origin = row[0]
        for d in range(len(row)):
            total += row[d] - origin
            squares += (row[d] - origin) ** 2
        out[0, i] = origin + total / len(row)
        out[1, i] = np.sqrt(abs(squares - total * total / len(row)) / (len(row) - 1))


def quantile(values: Floats, share: float, rising: Callable[[Floats], Floats]) -> Floats:
    """np.quantile of rising(values) along each row, at a small part of its cost. It reorders `values`."""
    below, part = divmod(share * (values.shape[1] - 1), 1)
    values.partition(place := min(int(below) + 1, values.shape[1] - 1), axis=1)
    return np.asarray((1 - part) * rising(values[:, :place].max(axis=1)) + part * rising(values[:, place]))


class _Axis(NamedTuple):
    """Rows × draws of one argument, and the middle and half the width of each row's range."""

    values: Floats
    middle: Floats
    half: Floats

    @staticmethod
    def of(values: Floats) -> "_Axis":
        low, high = values.min(axis=1), values.max(axis=1)
        return _Axis(values, (high + low) / 2, np.maximum(high - low, 1e-300) / 2)

    def at(self, rows: Ints, nodes: Floats) -> Floats:
        """Where nodes from -1 to 1 lie in these rows' ranges."""
        return self.middle[rows, None] + self.half[rows, None] * nodes


def interpolated(function: Smooth, eta: Floats, sd: Floats | None, tolerance: float, relative: bool) -> Floats:
    """A costly function at every draw, from a polynomial through a few of its values in each row's own range.

    A row whose polynomial does not reach the `tolerance` gets a longer one, and at last the function itself.
    """
    out, waiting = np.empty(eta.shape), np.arange(len(eta))
    x_axis = _Axis.of(eta)
    y_axis = x_axis if sd is None else _Axis.of(sd)
    for orders in _ORDERS if sd is None else _ORDERS_WITH_SD:
        (x, x_series, x_powers), (y, y_series, y_powers) = map(_chebyshev, orders)
        sds = None if sd is None else y_axis.at(waiting, np.repeat(y, len(x)))
        values = function(waiting, x_axis.at(waiting, np.tile(x, len(y))), sds).reshape(-1, len(y), len(x))
        series = _on_both_axes(y_series, values, x_series)
        # Two terms in the predictor, since a symmetric function lacks every other one.
        error = np.abs(series[:, :, -2:]).max(axis=(1, 2))
        if sd is not None:
            error += np.abs(series[:, -1]).max(axis=1)
        good = error <= tolerance * (np.abs(values).mean(axis=(1, 2)) if relative else 1.0)
        _polynomials(_on_both_axes(y_powers, series[good], x_powers), waiting[good], x_axis, y_axis, out)
        if not len(waiting := waiting[~good]):
            return out
    out[waiting] = function(waiting, eta[waiting], None if sd is None else sd[waiting])
    return out


def _on_both_axes(left: Floats, stack: Floats, right: Floats) -> Floats:
    # Not by BLAS, whose rounding depends on a row's place: equal rows must stay equal.
    return np.ascontiguousarray(np.einsum("ab,ibc->iac", left, np.einsum("ibd,cd->ibc", stack, right)))


@cache
def _chebyshev(order: int) -> tuple[Floats, Floats, Floats]:
    """Chebyshev's nodes, the map from values there to his series, and from that to the coefficients of powers."""
    nodes, powers = chebyshev.chebpts1(order), np.zeros((order, order))
    for degree in range(order):
        powers[: degree + 1, degree] = chebyshev.cheb2poly(np.eye(order)[degree])
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, order - 1)).astype(np.float64), powers


@step
def _horner(powers: Floats, x: Floats, count: int, out: Floats) -> None:
    for d in range(count):
        out[d] = 0.0
    for k in range(len(powers) - 4, -1, -4):
        c0, c1, c2, c3 = powers[k], powers[k + 1], powers[k + 2], powers[k + 3]
        for d in range(count):
            out[d] = (((out[d] * x[d] + c3) * x[d] + c2) * x[d] + c1) * x[d] + c0


@kernel
def _polynomials(powers: Floats, rows: Ints, x_axis: _Axis, y_axis: _Axis, out: Floats) -> None:
    """out[row] = the sum of powers[place, j, k] y^j x^k, where x and y run from -1 to 1 over the row's ranges."""
    eta, sd = x_axis.values, y_axis.values
    x, y, inner = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for place in range(len(rows)):
        i = rows[place]
        x_middle, x_scale = x_axis.middle[i], 1.0 / x_axis.half[i]
        y_middle, y_scale = y_axis.middle[i], 1.0 / y_axis.half[i]
        for first in range(0, eta.shape[1], _BLOCK):
            etas, sds, total = eta[i][first:], sd[i][first:], out[i][first:]
            count = min(_BLOCK, len(etas))
            for d in range(count):
                x[d], y[d], total[d] = (etas[d] - x_middle) * x_scale, (sds[d] - y_middle) * y_scale, 0.0
            for degree in range(powers.shape[1] - 1, -1, -1):
                _horner(powers[place, degree], x, count, inner)
                for d in range(count):
                    total[d] = total[d] * y[d] + inner[d]
