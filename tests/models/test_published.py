import numpy as np
import pandas as pd
import pytest
from support import close, simulated

import logitlab as ll

LEVELS = {"f": ["a", "b", "c"]}


def test_a_fits_own_figures_give_its_predictions():
    frame, formula = simulated(), "y ~ log(z) * f + I(x^2) + offset(w / 9)"
    fit = ll.fit(formula, frame, link="probit")
    ll.from_coefficients(formula, fit.coef[::-1], fit.vcov, levels=LEVELS, link="probit").save("model.json")
    published = ll.load("model.json")
    pd.testing.assert_frame_equal(published.predict(frame), fit.predict(frame))
    close(published.tests(), fit.tests(test="wald"))
    assert published.evaluate(frame).auc == fit.evaluate().auc


def test_without_a_covariance_limits_are_missing():
    model = ll.from_coefficients("y ~ x", {"(Intercept)": -3, "x": 1}, variances={"plot": 1.5})
    model.save("model.json")
    predicted = ll.load("model.json").predict({"x": [0.0]}).iloc[0]
    close(
        predicted["probability"],
        ll.inverse_logit(-3 + np.sqrt(1.5) * np.random.default_rng(0).normal(size=10**6)).mean(),
        0.005,
    )
    assert predicted[["lower", "upper"]].isna().all()
    assert (model.loglik, model.nobs) == (None, None)
    close(model.odds_ratios().table["odds_ratio"], [np.e])
    assert "no standard errors" in repr(model)


@pytest.mark.parametrize(
    ("right", "options", "words"),
    [
        ("dose", {}, r"no place for x and needs dose. Its coefficients are \(Intercept\) and dose"),
        ("x + f", {"levels": LEVELS}, "needs fb and fc"),
        ("factor(f)", {}, "List the distinct levels of f"),
        ("scale(x)", {}, "constants"),
        ("poly(x, 2)", {}, "constants"),
        ("ns(x, 2)", {}, "constants"),
        ("x + (1 | plot)", {}, "needs its variance"),
        ("x", {"variances": {"plot": -1}}, "not a covariance"),
        ("x", {"vcov": [[1, 5], [5, 1]]}, "not a covariance"),
        ("x", {"vcov": [1, 2]}, "2 × 2"),
    ],
)
def test_mistakes_are_explained(right, options, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.from_coefficients(f"y ~ {right}", {"(Intercept)": 0, "x": 1}, **options)
