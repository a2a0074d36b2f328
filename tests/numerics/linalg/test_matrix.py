import numpy as np
import pytest
from support import close

from logitlab.numerics.linalg.matrix import Design


@pytest.fixture(params=[1, 300, 60_001])
def design(request):
    random, rows = np.random.default_rng(1), request.param
    codes = np.array([random.choice([-1, 1, 2, 3], rows), random.choice([-1, 5, 6], rows)], np.int32)
    return Design.of(random.normal(size=(4, rows)), np.array([0, 4, 7, 8]), codes, 9)


def test_products_equal_those_of_the_matrix_written_out(design):
    random, matrix = np.random.default_rng(2), design.to_array()
    coef, vector, root = random.normal(size=9), random.random(design.rows), random.normal(size=(9, 9))
    close(design.times(coef, vector), matrix @ coef + vector)
    close(design.transposed_times(vector), vector @ matrix)
    close(design.gram(vector), matrix.T @ (matrix * vector[:, None]))
    close(design.row_variances(root), ((matrix @ root) ** 2).sum(axis=1))
    close(design.select(np.array([0, 2, 3, 7])).to_array(), matrix[:, [0, 2, 3, 7]])


def test_equal_rows_get_identical_predictors_wherever_they_stand():
    row = np.random.default_rng(3).normal(size=(11, 1))
    assert len(set(Design.of(np.repeat(row, 50_777, axis=1)).times(np.arange(11) / 7))) == 1
