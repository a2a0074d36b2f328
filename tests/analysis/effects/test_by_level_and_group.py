"""Slopes and curves for each level of a factor, and for each group."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

LIMITS = ["probability", "lower", "upper"]


def plots():
    """Twelve plots within four stands, each with its own intercept and slope."""
    random = np.random.default_rng(3)
    plot = np.repeat(np.arange(12), 20)
    x, f = random.uniform(1, 5, len(plot)), random.choice(list("abc"), len(plot))
    eta = random.normal(0, 1, 4)[plot // 3] + random.normal(0, 0.7, 12)[plot] + 0.5 * (f == "b")
    eta += (0.5 + random.normal(0, 0.4, 12)[plot]) * (x - 3)
    n = random.integers(3, 12, len(plot))
    k = random.binomial(n, ll.inverse_logit(eta))
    return pd.DataFrame({"stand": [f"s{own}" for own in plot // 3], "plot": plot + 1, "x": x, "f": f, "n": n, "k": k})


ROWS = plots()


@cache
def fit_of(terms, **options):
    return ll.fit(f"k ~ {terms}", ROWS, trials="n", **options)


def mean_by(values, column):
    return (values * ROWS["n"]).groupby(ROWS[column]).sum() / ROWS.groupby(column)["n"].sum()


def test_slopes_by_level_are_those_of_separate_fits():
    table = fit_of("log(x) * f").marginal_effects(by="f").table
    assert table[["f", "variable"]].to_numpy().tolist() == [[level, "x"] for level in "abc"]
    for level, rows in ROWS.groupby("f"):
        alone = ll.fit("k ~ log(x)", rows, trials="n").marginal_effects().table
        close(table[table["f"] == level].iloc[:, 3:], alone.iloc[:, 2:], 1e-6)


def test_on_the_link_scale_they_are_each_levels_coefficient():
    table, lines = fit_of("x * f").marginal_effects("x", by="f", scale="link").table, fit_of("f + x:f")
    close(table[["estimate", "se"]].T, [lines.coef[3:], lines.se[3:]], 1e-6)


@pytest.mark.parametrize("terms", ["log(x) + f + (log(x) | plot)", "x + f + (1 | stand) + (1 | plot)"])
def test_a_groups_slope_is_the_derivative_of_its_predictions(terms):
    fit = fit_of(terms)
    result = fit.marginal_effects(by="plot")
    table = result.table.set_index(["contrast", "plot"])

    def predicted(**changed):
        return mean_by(fit.predict(ROWS.assign(**changed), "group")["probability"], "plot")

    close(table.loc["dY/dX", "estimate"], (predicted(x=ROWS["x"] + 1e-4) - predicted(x=ROWS["x"] - 1e-4)) / 2e-4, 1e-5)
    close(table.loc["b - a", "estimate"], predicted(f="b") - predicted(f="a"))
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert fit.marginal_effects(by="plot").table.equals(result.table)
    assert len(ll.plot(result).axes[0].get_yticks()) == 36


def test_a_groups_limits_carry_the_error_of_the_coefficients_and_of_its_effects():
    """Without a random slope each group has the coefficient's limits. With one, they are the posterior's."""
    fit = fit_of("x + (1 | plot)", small_sample=False)
    table = fit.marginal_effects(by="plot", scale="link").table
    close(table["estimate"], fit.coef["x"])
    close(table[["lower", "upper"]], np.tile(fit.confint("wald").loc["x"], (12, 1)), 0, 0.15 * fit.se["x"])
    slopes = [
        fit_of("x + (x | plot)", method=method).marginal_effects(by="plot", scale="link").table
        for method in (None, ll.Bayes(draws=1000, chains=2, seed=1))
    ]
    close(slopes[0]["estimate"], slopes[1]["estimate"], 0, 0.06)
    close(slopes[0]["se"], slopes[1]["se"], 0.2)


@pytest.mark.parametrize("groups", ["(x | plot)", "(1 | stand/plot)", "(1 | stand) + (1 | plot)"])
def test_a_groups_curve_is_its_predictions_with_its_stands_effect(groups):
    fit, at = fit_of(f"x + f + {groups}"), {"x": [1.5, 4], "f": "b"}
    table = fit.effect("x", by="plot", at=at).table
    rows = ROWS.drop_duplicates("plot")[["stand", "plot"]].merge(pd.DataFrame(at), "cross")
    close(table[LIMITS], fit.predict(rows, "group")[LIMITS])
    fit.save("model.json")
    chosen = ll.load("model.json").effect("x", by="plot", at=at | {"plot": [2, 12]}).table
    close(chosen[LIMITS], table[LIMITS].iloc[[2, 3, 22, 23]])


def test_on_the_link_scale_a_groups_curve_has_its_slope():
    fit = fit_of("x + f + (x | plot)")
    ends = fit.effect("x", by="plot", at={"x": [2, 3]}, scale="link").table["link"].to_numpy()
    close(ends[1::2] - ends[::2], fit.marginal_effects("x", by="plot", scale="link").table["estimate"], 1e-6)


def test_a_column_that_is_both_is_the_grouping_only_for_that_target():
    fit = fit_of("x + plot + (1 | plot)")
    assert fit.effect("x", by="plot").table["plot"].nunique() == 3
    table = fit.effect("x", by="plot", at={"x": 2}, target="group").table
    close(table[LIMITS], fit.predict({"x": [2] * 12, "plot": range(1, 13)}, "group")[LIMITS])


def test_each_groups_curve_is_drawn():
    effect = fit_of("x + f + (x | plot)").effect("x", by="plot")
    curves = [line.get_ydata() for line in ll.plot(effect).axes[0].lines if len(line.get_ydata())]
    close(np.concatenate(curves), effect.table["probability"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.marginal_effects(by="x"), "x is a number"),
        (lambda fit: fit.marginal_effects(by="plot", target="population"), "describes one group"),
        (lambda fit: fit.effect("x", by="plot", at={"plot": 13}), 'no plot "13"'),
        (lambda fit: fit.effect("x", by="plot", kind="average"), "adjusted"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(ll.OptionError, match=words):
        call(fit_of("x + f + (x | plot)"))
