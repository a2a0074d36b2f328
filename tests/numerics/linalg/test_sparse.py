"""The sparse factor against dense linear algebra."""

import numpy as np
import pytest
from support import close

from logitlab.numerics.linalg import sparse


@pytest.mark.parametrize(
    ("size", "entries", "tail"),
    [(12, 10, (0, 0)), (400, 300, (0, 100)), (200, 1500, (60, 200)), (560, 12_000, (400, 560))],
)
def test_determinant_solution_and_selected_inverse(size, entries, tail):
    random = np.random.default_rng(size)
    lower, upper = np.sort(random.integers(0, size, (2, entries)), axis=0).astype(np.int32)
    lower, upper = lower[lower < upper], upper[lower < upper]
    values, matrix = random.normal(size=len(lower)), np.zeros((size, size))
    np.add.at(matrix, (upper, lower), values)
    matrix += matrix.T
    matrix += np.diag(1 + np.abs(matrix).sum(axis=0))
    pattern, slots = sparse.find_pattern(size, lower, upper)
    assert tail[0] <= size - pattern.tail <= tail[1]
    packed = pattern.identity()
    packed[pattern.diagonal] = matrix.diagonal()
    np.add.at(packed, slots, values)
    close(pattern.factorize(packed), np.linalg.slogdet(matrix)[1], 1e-12)
    vector, inverse = random.normal(size=size), np.linalg.inv(matrix)
    close(pattern.solve(packed, vector), inverse @ vector, 1e-10, 1e-13)
    close(pattern.inverse(packed)[slots], inverse[upper, lower], 1e-10, 1e-13)
    close(pattern.inverse(packed)[pattern.diagonal], inverse.diagonal(), 1e-10, 1e-13)


def test_nested_groups_cause_no_fill():
    inner = np.arange(30_000, dtype=np.int32)
    pattern, _ = sparse.find_pattern(40_000, inner, 30_000 + inner // 3)
    assert len(pattern.identity()) == 40_000 + 30_000
