"""Keeping covariance matrices positive semidefinite. A matrix is packed as its lower triangle, row by row."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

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


def congruence(matrices: Sequence[Floats]) -> Floats:
    """The map Y → MYM' on packed matrices, with one M for each. It keeps them semidefinite."""
    blocks = [(own @ cells(len(own)) @ own.T)[:, *np.tril_indices(len(own))].T for own in matrices]
    whole, start = np.zeros((sum(map(len, blocks)),) * 2), 0
    for block in blocks:
        whole[start : start + len(block), start : start + len(block)] = block
        start += len(block)
    return whole


def clipped_root(matrix: Floats) -> Floats:
    """A root of the nearest positive semidefinite matrix, with a zero column for each rank that it lacks."""
    if len(matrix) == 1:
        return np.sqrt(np.maximum(matrix, 0.0))
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors[:, ::-1] * np.sqrt(np.where(values > _ROUNDING * values[-1], values, 0.0))[::-1])


def lower_factor(matrix: Floats) -> tuple[Floats, Floats]:
    """A lower triangular L with no negative diagonal, and an orthogonal Q, such that matrix Q = L."""
    if len(matrix) == 1:
        return np.abs(matrix), np.copysign(1.0, matrix)
    turn, upper = np.linalg.qr(matrix.T)
    signs = np.where(upper.diagonal() < 0, -1.0, 1.0)
    return upper.T * signs + 0.0, turn * signs


def factor_changes(factor: Floats, changes: Floats) -> Floats:
    """The least changes of a factor L that give these changes of LL', which are stacked along the first axis.

    A triangular change would depend on the order and the coding of the effects, and this one does not. Where the
    matrix is singular, the part of a change that lies wholly in its null space is left out.
    """
    values, axes = np.linalg.eigh(factor @ factor.T)
    sums = values[:, None] + values
    solved = axes.T @ changes @ axes / np.where(sums > _ROUNDING * values[-1], sums, np.inf)
    return np.asarray(axes @ solved @ axes.T @ factor)


def without_rotation(factor: Floats, changes: Floats) -> Floats:
    """Changes of a factor L, stacked along the first axis, less the part that only rotates L and leaves LL' alone."""
    values, axes = np.linalg.eigh(factor.T @ factor)
    sums, products = values[:, None] + values, axes.T @ factor.T @ changes @ axes
    rotation = (products - products.mT) / np.where(sums > _ROUNDING * values[-1], sums, np.inf)
    return np.asarray(changes - factor @ axes @ rotation @ axes.T)


def nearest_valid(target: Floats, metric: Floats, sizes: Sequence[int]) -> Floats:
    """The packed semidefinite matrices that minimize (x - target)' metric (x - target)."""
    if all(_least_eigenvalue(matrix) >= 0 for matrix in unpacked(target, sizes)):
        return target
    ends = np.cumsum([0, *(len(cells(size)) for size in sizes)])
    back = congruence([_balancer(metric[a:b, a:b], size) for (a, b), size in zip(pairwise(ends), sizes, strict=True)])
    return back @ _projected(np.linalg.solve(back, target).astype(np.float64), back.T @ metric @ back, sizes)


def _least_eigenvalue(matrix: Floats) -> float:
    return float(matrix[0, 0] if len(matrix) == 1 else np.linalg.eigvalsh(matrix)[0])


def _balancer(metric: Floats, size: int) -> Floats:
    """An S such that this metric is about the same in every direction of Y, where X = SYS.

    The information on a covariance matrix X is close to tr(AXAX) for some A, and S is the inverse root of that. A
    variance near zero can be known many orders of magnitude better than the others, which would stall the search.
    """
    stack = cells(size)
    square = unpacked(metric @ np.einsum("aii->a", stack) / stack.sum(axis=(1, 2)), [size])[0]
    values, vectors = np.linalg.eigh(square)
    return np.asarray(vectors * np.maximum(np.abs(values), _ROUNDING * np.abs(values).max()) ** -0.25 @ vectors.T)


def _projected(target: Floats, metric: Floats, sizes: Sequence[int]) -> Floats:
    """By the alternating direction method of multipliers, in which clipping eigenvalues is the projection."""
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
