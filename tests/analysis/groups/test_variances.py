"""Variance components, their limits and tests, and the groups' effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from multilevel_data import grouped_rows, huge_counts
from scipy import optimize, stats
from support import close, each_of, fit_reference

import logitlab as ll
from logitlab.models.draws import Draws
from logitlab.models.fitting import problem_of
from logitlab.models.multilevel.layout import lay_out
from logitlab.models.multilevel.starts import point_of

ROWS = grouped_rows()


def counts(terms, frame=ROWS, **options):
    return ll.fit(f"k ~ x + {terms}", frame, trials="n", **options)


@each_of("reference/glmm.json", lambda case: "sd_profile_ci95" in case["expected"])
def test_profile_limits_match_r(case):
    nodes = case["options"]["nAGQ"]
    method = "laplace" if nodes == 1 else ll.Quadrature(nodes)
    table = fit_reference(case, method=method, small_sample=False).variance_components
    close(table.loc[0, ["lower", "upper"]], case["expected"]["sd_profile_ci95"], 0, 1e-3)


@pytest.mark.parametrize("effect", [0, 1])
def test_limits_of_correlated_effects_are_where_the_deviance_crosses(effect):
    fit = counts("(x | g)", grouped_rows(40, 20, slope=1.0).eval("x = 4 + 2 * x"), method="laplace", small_sample=False)
    problem, estimate, table = problem_of(fit._fitted), fit._fitted.estimate, fit.variances(level=0.9)
    layout = lay_out(problem)

    def deviance(free, sd):
        sds = np.insert(np.exp(free[2:3]), effect, sd)
        factor = sds[:, None] * np.array([[1, 0], [np.cos(free[3]), np.sin(free[3])]])
        moved = replace(estimate, coef=free[:2], groups=(replace(estimate.groups[0], factor=factor),))
        return 2 * (estimate.loglik - layout.marginal(point_of(layout, problem, moved))[0])

    start = [*estimate.coef, np.log(table["sd"][1 - effect]), np.arccos(table["correlation"][1])]
    for side in ("lower", "upper"):
        close(
            optimize.minimize(deviance, start, args=table[side][effect], jac="3-point").fun,
            stats.chi2.ppf(0.9, 1),
            1e-4,
        )


@pytest.mark.parametrize(
    ("terms", "smaller", "df"),
    [
        ("(1 | g)", ["1"], 1),
        ("(x | g)", ["(0 + x | g)", "(1 | g)"], 2),
        ("(x || g)", ["(0 + x | g)", "(1 | g)"], 1),
        ("(1 | h/g)", ["(1 | h)", "(1 | g)"], 1),
        ("(1 | g) + (1 | c)", ["(1 | c)", "(1 | g)"], 1),
    ],
)
def test_a_test_compares_fits_by_one_approximation_and_allows_for_the_boundary(terms, smaller, df):
    fit = counts(terms)
    method = "laplace" if fit.method == "laplace" else None
    statistics = np.array([2 * (fit.loglik - counts(less, method=method).loglik) for less in smaller])
    table = fit.variance_tests()
    close(table["statistic"], statistics, 0, 2e-3)
    close(table["p"], (stats.chi2.sf(statistics, df) + (df - 1) * stats.chi2.sf(statistics, 1)) / 2, 2e-3, 0)
    assert (table["df"] == df).all()


def test_a_variance_at_zero_still_has_an_upper_limit():
    fit = counts("(1 | g)", pd.concat([ROWS.head(12).assign(g=g) for g in range(10)]))
    row = fit.variance_components.iloc[0]
    assert row["lower"] == row["sd"] == 0 < row["upper"] < 0.5
    assert fit.variance_tests()["p"].tolist() == [1.0]
    effects = fit.group_effects.table
    assert not effects[["estimate", "se"]].any(axis=None)
    assert (effects["lower"] < 0).all()
    assert effects["upper"].between(row["upper"] / 2, 2 * row["upper"]).all()


def test_the_upper_limit_has_enough_nodes_though_a_zero_variance_needed_few():
    pairs = pd.DataFrame({"g": np.repeat(range(8), 2), "y": [0, 1] * 5 + [0, 0, 1, 1, 0, 0]})
    default, exact = (ll.fit("y ~ 1 + (1 | g)", pairs, method=method) for method in (None, ll.Quadrature(101)))
    assert default.variance_components["sd"][0] == 0
    close(default.variance_components["upper"], exact.variance_components["upper"], 1e-3)


def test_limits_follow_the_units_of_a_slope():
    plain, raw = (counts("(x | g)", rows).variance_components for rows in (ROWS, ROWS.eval("x = 2000 + 10 * x")))
    close(10 * raw.loc[1, ["sd", "lower", "upper"]], plain.loc[1, ["sd", "lower", "upper"]], 1e-3)


def test_the_table_is_a_copy_and_names_every_correlation():
    fit = counts("(x + z | g)")
    table, covariance = fit.variance_components, fit._fitted.estimate.groups[0].covariance
    assert list(table.columns[:4]) == ["group", "term", "sd", "variance"]
    close(table["correlation_2"][2], covariance[2, 1] / table["sd"][1] / table["sd"][2])
    table.loc[:, "lower"] = -1.0
    assert (fit.variance_components["lower"] >= 0).all()


def test_the_intraclass_correlation_and_median_odds_ratio():
    fit = counts("(1 | g)")
    row, sds = fit.icc().loc["g"], fit.variance_components.loc[0, ["sd", "lower", "upper"]].to_numpy(float)
    close(row[["icc", "icc_lower", "icc_upper"]], sds**2 / (sds**2 + stats.logistic.var()))
    first, second = np.random.default_rng(0).normal(0, sds[0], (2, 200_000))
    close(row["median_odds_ratio"], np.median(np.exp(np.abs(first - second))), 0.01)
    nested = counts("(1 | h/g)", link="probit")
    variances = nested.variances(None)["variance"]
    assert list(nested.icc().columns) == ["variance", "icc"]
    close(nested.icc()["icc"], variances / (1 + variances.sum()))


def test_with_slopes_the_correlation_does_not_depend_on_their_origin():
    fit = counts("(x | g)")
    covariates = np.column_stack([np.ones(len(ROWS)), ROWS["x"]])
    close(fit.icc()["variance"], np.mean(np.sum((covariates @ fit._fitted.estimate.groups[0].factor) ** 2, axis=1)))
    close(counts("(x | g)", ROWS.eval("x = x + 2000")).icc(), fit.icc(), 1e-4)


def test_draws_give_quantiles():
    fitted, random = counts("(1 | g)")._fitted, np.random.default_rng(0)
    sds, effects = random.gamma(9, 0.1, (2, 500, 1, 1)), random.normal(size=(2, 500, 30, 1))
    draws = Draws(np.zeros((2, 500, 2)), (sds,), (effects,))
    fit = ll.Fit(replace(fitted, estimate=replace(fitted.estimate, draws=draws)))
    close(fit.variances(0.8).loc[0, ["lower", "upper"]], np.quantile(sds, [0.1, 0.9]))
    close(fit.icc()["icc_upper"], np.quantile(sds**2 / (sds**2 + np.pi**2 / 3), 0.975))
    close(fit.group_effects.table["lower"][4], np.quantile(effects[:, :, 4], 0.025))


def test_a_loaded_model_has_all_but_what_needs_the_rows(tmp_path):
    fit = counts("(1 | h/g)")
    fit.save(path := tmp_path / "model.json")
    loaded = ll.load(path)
    pd.testing.assert_frame_equal(loaded.variance_components, fit.variances(None))
    pd.testing.assert_frame_equal(loaded.group_effects.table, fit.group_effects.table)
    pd.testing.assert_frame_equal(ll.load(path, ROWS).variance_components, fit.variance_components)
    with pytest.raises(ll.NotApplicableError, match="data="):
        loaded.variance_tests()


def test_other_kinds_of_fit():
    plain, quasi = counts("1"), counts("(1 | g)", method="pql2")
    assert plain.variance_components is plain.group_effects is None
    with pytest.raises(ll.NotApplicableError, match="needs a group term"):
        plain.icc()
    assert "variance_se" in quasi.variance_components
    assert (
        np.corrcoef(quasi.group_effects.table["estimate"], counts("(1 | g)").group_effects.table["estimate"])[0, 1]
        > 0.99
    )
    with pytest.raises(ll.NotApplicableError, match="compares likelihoods"):
        quasi.variance_tests()


def test_the_caterpillar_ranks_and_names_the_groups():
    effects = counts("(x | g)", ROWS.assign(g=ROWS["g"].map("$plot_{}$".format))).group_effects
    assert "Conditional modes" in repr(effects)
    axes = ll.plot(effects).axes
    slopes = effects.table.query("term == 'x'").sort_values("estimate")
    close(axes[1].lines[-1].get_xdata(), slopes["estimate"])
    assert [label.get_text().replace("\\", "") for label in axes[1].get_yticklabels()] == slopes["level"].tolist()
    close(ll.plot(effects, "qq").axes[0].lines[-1].get_ydata(), stats.norm.ppf((np.arange(30) + 0.5) / 30))


def test_a_well_known_groups_effect_is_as_uncertain_as_the_intercept():
    frame, effects = huge_counts(10**6)
    table = ll.fit("k ~ x + (1 | g)", frame, trials="n").group_effects.table
    assert (table["se"] < 0.01).all()
    reach = stats.t.ppf(0.975, len(effects) - 1) * effects.std(ddof=1) / np.sqrt(len(effects))
    close(table[["lower", "upper"]], (effects - effects.mean())[:, None] + [-reach, reach], 0, 0.005)
