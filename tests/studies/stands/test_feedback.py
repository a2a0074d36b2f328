"""The limits allow for deaths that reduce crowding. The reference follows each draw of the model in a plain loop."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import close

import logitlab as ll

COEF = np.array([-6.0, 9.0, 0.09])
PLAN = {"periods": 8, "interval": 5, "grow": {"dbh": "3 - 0.04 * basal_area"}}
TINY = np.diag([1e-12, 0, 0])
ERRORS = np.array([[0.05, -0.03, -0.0015], [-0.03, 0.3, 0], [-0.0015, 0, 0.00007]])


@pytest.fixture(scope="module")
def trees():
    rows = pd.DataFrame({"stand": 1, "dbh": np.linspace(6, 30, 40), "species": ["birch", "pine"] * 20})
    return ll.stand_metrics(rows, diameter_unit="cm", area=400, area_unit="m2")


def followed(trees, coef, effects):
    """Periods × draws × trees."""
    dbh, alive = (np.tile(trees[name], (len(effects), 1)) for name in ("dbh", "expansion"))
    for _ in range(PLAN["periods"]):
        area = np.sum(alive * np.pi * (dbh / 200) ** 2, axis=1, keepdims=True)
        alive = alive * expit(-(coef[:, :1] + coef[:, 1:2] / dbh + coef[:, 2:] * area + effects[:, None])) ** 5
        dbh = dbh + 3 - 0.04 * area
        yield alive


def limits(result):
    return result.table.query("period > 0")[["lower", "upper"]].to_numpy()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_limits_are_the_courses_of_stands_at_the_limits_of_the_effect(trees, sign):
    model = ll.from_coefficients(
        "y ~ I(1/dbh) + basal_area", sign * COEF, TINY, {"stand": 0.5}, interval="years", survival=sign < 0
    )
    courses = np.array(list(followed(trees, COEF[None], 1.959964 * 0.5**0.5 * np.array([1, -1]))))
    result = ll.project(model, trees, **PLAN)
    close(limits(result), courses.sum(axis=2), 1e-3)
    assert not any("too wide" in note for note in result.notes)
    close(limits(ll.project(model, trees, by=["stand", "species"], **PLAN))[:8], courses[..., ::2].sum(axis=2), 1e-3)


@pytest.mark.parametrize("variance", [0, 0.1, 0.5])
def test_the_limits_with_errors_in_the_coefficients(trees, variance):
    model = ll.from_coefficients("y ~ I(1/dbh) + basal_area", COEF, ERRORS, {"stand": variance} if variance else None)
    random = np.random.default_rng(1)
    coef, effects = random.multivariate_normal(COEF, ERRORS, 20_000), random.normal(0, variance**0.5, 20_000)
    expected = [np.quantile(alive.sum(axis=1), [0.025, 0.975]) for alive in followed(trees, coef, effects)]
    close(limits(ll.project(model, trees, **PLAN)), np.array(expected), 0.03)


def test_simulated_limits_say_that_they_leave_it_out(trees):
    model = ll.from_coefficients("y ~ I(1/dbh) + basal_area", COEF, TINY, {"stand": 0.5})
    assert any("too wide" in note for note in ll.project(model, trees, by=[], replicates=20, seed=1, **PLAN).notes)
