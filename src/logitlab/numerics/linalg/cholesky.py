"""Cholesky factors, written out because np.linalg adds seconds to a kernel's compilation."""

import math

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.compile import kernel, step


@kernel
def factorize(matrix: Floats, damping: float, negligible: float, lower: Floats) -> float:
    """Factor matrix + damping I as LL', and return the smallest pivot as a share of its diagonal entry.

    That share is what remains of a column's square once the earlier columns are projected out, so it ignores
    units. A column with no more than the `negligible` share is skipped: it gets a zero column in L.
    """
    smallest = 1.0
    for j in range(len(lower)):
        for k in range(j + 1):
            total = matrix[j, k]
            for m in range(k):
                total -= lower[j, m] * lower[k, m]
            if k < j:
                lower[j, k] = total / lower[k, k] if lower[k, k] > 0.0 else 0.0
                lower[k, j] = 0.0
            else:
                share = (total + damping) / (matrix[j, j] + damping) if total + damping > 0.0 else 0.0
                lower[j, j] = math.sqrt(total + damping) if share > negligible else 0.0
                if not share > smallest:  # A NaN must get through, so that the caller sees the failure.
                    smallest = share
    return smallest


@step
def solve(lower: Floats, vector: Floats, out: Floats) -> None:
    """Solve LL'x = vector."""
    size = len(lower)
    for j in range(size):
        total = vector[j]
        for k in range(j):
            total -= lower[j, k] * out[k]
        out[j] = total / lower[j, j]
    for j in range(size - 1, -1, -1):
        value = out[j] = out[j] / lower[j, j]
        for k in range(j):
            out[k] -= lower[j, k] * value


@kernel
def invert_transposed(lower: Floats, out: Floats) -> None:
    """out = the transpose of L's inverse, so that out out' inverts LL'."""
    for j in range(len(lower)):
        column = out[j, j:]
        for k in range(j):
            out[j, k] = 0.0
        for k in range(j, len(lower)):
            row = lower[k, j:]
            total = 1.0 if k == j else 0.0
            for m in range(k - j):
                total -= row[m] * column[m]
            out[j, k] = total / lower[k, k]


def inverse_root(matrix: Floats) -> Floats | None:
    """An upper triangular R with RR' the inverse of `matrix`; None unless that is positive definite."""
    lower, root = np.empty(matrix.shape), np.empty(matrix.shape)
    if not factorize(np.ascontiguousarray(matrix), 0.0, 0.0, lower) > 0.0:
        return None
    invert_transposed(lower, root)
    return root


def root_of(covariance: Floats) -> Floats:
    """An R with RR' = `covariance`, which may be singular."""
    lower = np.empty(covariance.shape)
    factorize(np.array(covariance, dtype=np.float64, order="C"), 0.0, 1e-15, lower)
    return lower
