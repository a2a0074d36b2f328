"""The dense trailing block of a sparse factor. A symmetric matrix is held in its upper triangle.

Large blocks go to LAPACK. On small ones its threads gain nothing, and cost a hundredfold on a busy machine.
"""

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg import cholesky
from logitlab.numerics.runtime.compile import kernel

_LARGE = 400


@kernel
def _solve(lower: Floats, vector: Floats) -> None:
    cholesky.solve(lower, vector, vector)


@kernel
def _times_transposed(upper: Floats, out: Floats) -> None:
    for j in range(len(upper)):
        for k in range(j, len(upper)):
            total = 0.0
            for m in range(np.uint64(k), np.uint64(len(upper))):
                total += upper[j, m] * upper[k, m]
            out[j, k] = total


def factorize(block: Floats) -> float:
    """Factor in place, and return the log of the determinant, which is not finite unless that is positive."""
    if len(block) < _LARGE:
        cholesky.factorize(block.T.copy(), 0.0, 0.0, block)
    else:
        from scipy.linalg import lapack

        if lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)[1]:
            return np.nan
    return 2 * float(np.add.reduce(np.log(block.diagonal())))


def solve(factor: Floats, vector: Floats) -> None:
    """Solve in place."""
    if len(factor) < _LARGE:
        _solve(factor, vector)
    else:
        from scipy.linalg import blas

        vector[:] = blas.dtrsv(factor.T, blas.dtrsv(factor.T, vector, lower=True), lower=True, trans=1)


def invert(factor: Floats, out: Floats) -> None:
    if len(factor) < _LARGE:
        cholesky.invert_transposed(factor, root := np.empty(factor.shape))
        _times_transposed(root, out)
    else:
        from scipy.linalg import lapack

        out[:] = factor
        lapack.dpotri(out.T, lower=True, overwrite_c=True)
