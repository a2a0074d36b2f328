import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import attempt, close, each_reference, fit_reference, simulated

import logitlab as ll


@each_reference("firth")
def test_firth_agrees_with_logistf(case):
    fit, expected = fit_reference(case, method="firth"), case["expected"]
    for key in ("coef", "se", "loglik"):
        close(getattr(fit, key), expected[key], 1e-6)
    close(fit_reference(case, method=ll.Firth(flic=True)).coef, expected["flic_coef"], 1e-6)
    _, error, _ = attempt(lambda: fit_reference(case))
    assert (error is not None) == expected["separated"]
    if error:
        assert error.infinite_terms == list(expected["ml"]["infinite"])
        assert error.separated_rows == expected["ml"]["rows_fitted_perfectly"]


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    fit = ll.fit("cbind(a, b) ~ g", {"a": [0, 7], "b": [9, 2], "g": ["p", "q"]}, method="firth")
    close(fit.coef.cumsum(), np.log([0.5 / 9.5, 7.5 / 2.5]))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_firth_maximizes_the_penalized_likelihood_under_other_links(link):
    x = np.arange(8.0)
    fit = ll.fit("y ~ x", {"x": x, "y": x > 3}, method="firth", link=link)
    matrix, function = np.column_stack([np.ones(8), x]), fit._fitted.link

    def loss(coef):
        p, slope = function.probability(matrix @ coef), function.slope(matrix @ coef)
        information = matrix.T @ (matrix * (slope**2 / (p * (1 - p)))[:, None])
        return -np.log(np.where(x > 3, p, 1 - p)).sum() - np.linalg.slogdet(information)[1] / 2

    close(fit.coef, optimize.minimize(loss, [-1, 0.3], method="Nelder-Mead", tol=1e-12).x, 1e-5)


def separable_rows(matrix, y):
    """By one linear program over all rows, with none of the product's short cuts."""
    count, width = matrix.shape
    constraints = np.hstack([-matrix * (2 * y - 1)[:, None], np.eye(count)])
    bounds = [(None, None)] * width + [(0, 1)] * count
    return round(-optimize.linprog([0] * width + [-1] * count, constraints, np.zeros(count), bounds=bounds).fun)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_found_exactly_when_it_exists(link):
    random, outcomes = np.random.default_rng(5), set()
    for _ in range(150):
        rows = random.integers(8, 30)
        frame = pd.DataFrame({"a": random.integers(0, 2, rows), "b": random.integers(0, 4, rows)})
        frame["c"] = random.normal(size=rows).round(1)
        frame["y"] = random.binomial(1, ll.inverse_logit(2 * frame["a"] + 2 * frame["c"] - frame["b"] / 2))
        if frame["y"].nunique() == 2:
            expected = separable_rows(np.column_stack([np.ones(rows), frame[["a", "b", "c"]]]), frame["y"].to_numpy())
            fit, error, _ = attempt(lambda frame=frame: ll.fit("y ~ a + b + c", frame, link=link))
            assert (0 if fit else error.separated_rows) == expected
            outcomes.add(bool(expected))
            assert np.isfinite(
                attempt(lambda frame=frame: ll.fit("y ~ .", frame, link=link, method="firth"))[0].se
            ).all()
    assert outcomes == {True, False}


@pytest.mark.parametrize("level", [0, 17])
def test_one_small_level_without_events_is_found_among_many_rows(level):
    frame = simulated(100_000).assign(site=np.arange(100_000) % 16 + 1)
    frame.loc[:2, ["site", "y"]] = level, 0
    with pytest.raises(ll.SeparationError, match=f'factor.site. = "{level}" .3 rows. has an event') as raised:
        ll.fit("y ~ x + factor(site)", frame)
    assert raised.value.separated_rows == 3


def test_complete_separation_of_many_rows():
    frame = simulated(50_000)
    with pytest.raises(ll.SeparationError, match="x and z together predict the outcome perfectly in all 50,000"):
        ll.fit("(x + z > 3) ~ x + z", frame)
