"""Keeping covariance matrices positive semidefinite. A matrix is packed as its lower triangle, row by row."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from logitlab.numerics.arrays import Floats

# The projection is part of an iteration that stops at 1e-10.
_TOLERANCE = 1e-13
_MOST_STEPS = 5000
# An eigenvalue below this share of the largest is rounding.
_ROUNDING = 1e-13


@cache
def cells(size: int) -> Floats:
    """For each packed entry, the symmetric matrix with ones where that entry stands."""
    rows, columns = np.tril_indices(size)
    stack = np.zeros((len(rows), size, size))
    stack[np.arange(len(rows)), rows, columns] = stack[np.arange(len(rows)), columns, rows] = 1.0
    stack.flags.writeable = False
    return stack


def unpacked(entries: Floats, sizes: Sequence[int]) -> list[Floats]:
    """The matrices of these sizes whose packed entries follow one another."""
    matrices, start = [], 0
    for size in sizes:
        stack = cells(size)
        matrices.append((entries[start : start + len(stack)] @ stack.reshape(len(stack), -1)).reshape(size, size))
        start += len(stack)
    return matrices


def clipped_root(matrix: Floats) -> Floats:
    """A root of the nearest positive semidefinite matrix, with a zero column for each rank that it lacks."""
    if len(matrix) == 1:
        return np.sqrt(np.maximum(matrix, 0.0))
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors[:, ::-1] * np.sqrt(np.where(values > _ROUNDING * values[-1], values, 0.0))[::-1])


def nearest_valid(target: Floats, metric: Floats, sizes: Sequence[int]) -> Floats:
    """The packed semidefinite matrices that minimize (x - target)' metric (x - target).

    By the alternating direction method of multipliers, in coordinates where clipping eigenvalues is the projection.
    """
    if all((m[0, 0] if len(m) == 1 else np.linalg.eigvalsh(m)[0]) >= 0 for m in unpacked(target, sizes)):
        return target
    norms = [cells(size).sum(axis=(1, 2)) for size in sizes]
    blocks = np.split(metric.diagonal(), np.cumsum(list(map(len, norms)))[:-1])
    penalty = np.concatenate([norm * np.mean(block / norm) for norm, block in zip(norms, blocks, strict=True)])
    inverse = np.linalg.inv(metric + np.diag(penalty))
    anchor, pull, lengths = inverse @ metric @ target, inverse * penalty, np.sqrt(penalty)
    lower = [np.tril_indices(size) for size in sizes]
    valid, excess, limit = target, np.zeros(len(target)), _TOLERANCE * np.abs(lengths * target).max()
    for _ in range(_MOST_STEPS):
        free = anchor + pull @ (valid - excess) + excess
        roots = map(clipped_root, unpacked(free, sizes))
        clipped = np.concatenate([(root @ root.T)[index] for root, index in zip(roots, lower, strict=True)])
        change = np.abs(lengths * (free - valid - excess)).max() + np.abs(lengths * (clipped - valid)).max()
        valid, excess = clipped, free - clipped
        if change <= limit:
            break
    return valid
