from itertools import pairwise

import numpy as np
import pytest
from scipy import optimize
from support import close

from logitlab.numerics.groups.nested_covariance import NestedCovariance, Tier
from logitlab.numerics.likelihood.linearized import sum_by_code
from logitlab.numerics.linalg.semidefinite import cells, nearest_valid, unpacked


@pytest.mark.parametrize("widths", [(2,), (2, 3), (1, 2, 2), (2, 1, 1, 2)])
def test_agrees_with_the_whole_matrix(widths):
    random, rows = np.random.default_rng(0), 90
    sizes = [24, 9, 4, 2][: len(widths)]
    parents = [random.integers(0, above, size, dtype=np.int32) for size, above in pairwise(sizes)]
    codes = [random.integers(0, sizes[0], rows, dtype=np.int32)]
    for parent in parents:
        codes.append(parent[codes[-1]])
    columns, roots = [random.normal(size=(k, rows)) for k in widths], [random.normal(size=(k, k)) for k in widths]
    roots[0][:, -1] = 0
    weight, fixed = random.uniform(0.2, 2, rows), random.normal(size=(3, rows))

    def spread(level, middle):
        return (columns[level].T @ middle @ columns[level]) * (codes[level][:, None] == codes[level])

    inverse = np.linalg.inv(np.diag(1 / weight) + sum(spread(i, root @ root.T) for i, root in enumerate(roots)))
    path = np.concatenate(columns)
    products = sum_by_code(path[:, None] * weight * np.concatenate([path, fixed]), codes[0], sizes[0])
    found = NestedCovariance(list(map(Tier, sizes, [*parents, None])), roots, products, fixed * weight @ fixed.T)

    close(found.gram, fixed @ inverse @ fixed.T)
    moves = [inverse @ spread(level, cell) for level, k in enumerate(widths) for cell in cells(k)]
    single, double = found.traces([cells(k) for k in widths])
    close(single, [np.trace(move) for move in moves])
    close(double, [[np.trace(a @ b) for a in moves] for b in moves])
    for level, ((solved, effects), covariance) in enumerate(
        zip(found.solved(), found.effect_covariances(), strict=True)
    ):
        own, prior = columns[level] * (codes[level] == 1), roots[level] @ roots[level].T
        close(solved[..., 1], own @ inverse @ fixed.T)
        close(effects[..., 1], prior @ own @ inverse @ fixed.T)
        close(covariance[..., 1], prior - prior @ own @ inverse @ own.T @ prior)


def test_the_nearest_valid_variances_are_nonnegative_least_squares():
    random = np.random.default_rng(1)
    root, target = random.normal(size=(8, 4)), np.array([0.5, -1.0, 0.1, -0.2])
    close(nearest_valid(target, root.T @ root, [1] * 4), optimize.nnls(root, root @ target)[0])


def test_the_nearest_valid_matrix_satisfies_the_conditions_for_an_optimum():
    root, target = np.random.default_rng(2).normal(size=(9, 3)), np.array([1.0, 2.0, 0.5])
    found = nearest_valid(target, root.T @ root, [2])
    (matrix,), (gradient,) = unpacked(found, [2]), unpacked(root.T @ root @ (found - target) / [1, 2, 1], [2])
    assert min(np.linalg.eigvalsh(matrix)[0], np.linalg.eigvalsh(gradient)[0]) > -1e-9
    close(matrix @ gradient, 0, atol=1e-9)
