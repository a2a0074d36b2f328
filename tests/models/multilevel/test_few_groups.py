"""The allowance for few groups.

With huge counts a row's logit is known all but exactly, and the model is a linear one of those logits. So the expected
values are those of least squares and of the analysis of variance, which are exact in a balanced design.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from multilevel_data import grouped_rows
from scipy import optimize, special, stats
from support import close

import logitlab as ll

TRIALS = 10**6
# The binomial's own noise is not quite nothing.
NEARLY = 2e-3


def with_counts(frame, logits):
    return frame.assign(n=TRIALS, k=np.round(TRIALS * special.expit(logits)), logit=logits)


def _plots():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"g": range(12), "w": np.geomspace(0.1, 4, 12), "z": random.normal(size=12)})
    frame["f"] = list("abc" * 4)
    return with_counts(frame, -1 + 0.6 * frame["w"] + random.normal(0, 0.5, 12))


PLOTS = _plots()


@cache
def plots(terms, **options):
    return ll.fit(f"k ~ {terms} + (1 | g)", PLOTS, trials="n", **options)


class LeastSquares:
    """Of the plots' logits, on an intercept and some columns."""

    def __init__(self, *names, offset=0.0):
        design = np.column_stack([np.ones(12), pd.get_dummies(PLOTS[list(names)], drop_first=True)]).astype(float)
        self.coef, (self.squares,) = np.linalg.lstsq(design, PLOTS["logit"] - offset)[:2]
        self.df = 12 - design.shape[1]
        self.vcov = self.squares / self.df * np.linalg.inv(design.T @ design)
        self.se, self.t = np.sqrt(self.vcov.diagonal()), stats.t.ppf(0.975, self.df)

    def limits(self, rows):
        reach = self.t * np.sqrt(np.einsum("ij,jk,ik->i", rows, self.vcov, rows))
        return (rows @ self.coef)[:, None] + reach[:, None] * [-1, 1]

    def against(self, smaller):
        count = smaller.df - self.df
        f = (smaller.squares - self.squares) / count / (self.squares / self.df)
        return [f, count, self.df, stats.f.sf(f, count, self.df)]


LIMITS, TEST = ["lower", "upper"], ["statistic", "df", "df_denominator", "p"]


@pytest.mark.parametrize("method", ["quadrature", "laplace", "pql1", ll.Pql(1, reml=True)], ids=str)
def test_the_summary_and_the_limits_are_those_of_least_squares(method):
    fit, exact = plots("w + z + f", method=method), LeastSquares("w", "z", "f")
    table, t = fit.summary().table, exact.coef / exact.se
    close(table[["t", "df", "p"]].T, [t, np.full(5, exact.df), 2 * stats.t.sf(abs(t), exact.df)], NEARLY, 1e-4)
    close(table.get("adjusted_se", table["se"]), exact.se, NEARLY)
    for kind in (None, "wald"):
        close(fit.confint(kind=kind), exact.limits(np.eye(5)), 0, NEARLY)


@pytest.mark.parametrize("test", ["ratio", "wald"])
def test_terms_get_the_f_test(test):
    table, full = plots("w + z + f").tests(test=test), LeastSquares("w", "z", "f")
    close(table.loc["w", TEST], full.against(LeastSquares("z", "f")), NEARLY)
    close(table.loc["f", TEST], full.against(LeastSquares("w", "z")), NEARLY)


def test_a_test_within_a_smaller_model_rests_on_that_models_variance():
    expected = LeastSquares("z", "f").against(LeastSquares("z"))
    close(plots("z + f + w").tests(kind="sequential").loc["f", TEST], expected, NEARLY)
    close(ll.compare(plots("z"), plots("z + f")).iloc[1][TEST].astype(float), expected, NEARLY)


def test_a_coefficient_is_compared_with_an_offset():
    expected = LeastSquares("w", "z").against(LeastSquares("z", offset=PLOTS["w"]))
    close(ll.compare(plots("z + offset(w)"), plots("w + z")).iloc[1][TEST].astype(float), expected, NEARLY)


def test_ratios_predictions_and_roots_follow():
    fit, exact = plots("w"), LeastSquares("w")
    close(np.log(fit.odds_ratios(per={"w": 2}).table[LIMITS]), exact.limits(np.array([[0, 2.0]])), 0, NEARLY)
    predicted = fit.predict({"w": [0.5, 2.0]}, target="typical")
    close(special.logit(predicted[LIMITS]), exact.limits(np.array([[1, 0.5], [1, 2.0]])), 0, NEARLY)
    # Fieller's limits are where the band crosses a logit of zero.
    ends = fit.solve("w", 0.5, target="typical")[LIMITS].to_numpy(float)[0]
    close(np.fliplr(exact.limits(np.column_stack([np.ones(2), ends]))).diagonal(), [0, 0], 0, NEARLY)


def test_contrasts_and_means_are_tukeys():
    fit, by_level = plots("f"), [own["logit"] for _, own in PLOTS.groupby("f")]
    close(fit.contrasts("f").table["p"], stats.tukey_hsd(*by_level).pvalue[np.triu_indices(3, 1)], NEARLY)
    expected = LeastSquares("f").limits(np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1.0]]))
    close(special.logit(fit.means("f", target="typical").table[LIMITS]), expected, 0, NEARLY)


def test_the_limits_of_the_sd_are_those_of_the_restricted_likelihood():
    exact = LeastSquares("w", "z", "f")
    best = np.sqrt(exact.squares / exact.df)

    def beyond(sd):
        return exact.df * ((best / sd) ** 2 - 1 - 2 * np.log(best / sd)) - stats.chi2.ppf(0.95, 1)

    expected = [optimize.brentq(beyond, best / 9, best), optimize.brentq(beyond, best, 9 * best)]
    close(plots("w + z + f").variance_components.loc[0, LIMITS].astype(float), expected, 5 * NEARLY)


def test_the_estimates_and_their_errors_stay_those_of_maximum_likelihood():
    fit, plain, exact = plots("w + z"), plots("w + z", small_sample=False), LeastSquares("w", "z")
    assert fit.coef.equals(plain.coef)
    assert fit.se.equals(plain.se)
    close(plain.se, exact.se * np.sqrt(exact.df / 12), NEARLY)
    assert list(plain.summary().table) == ["estimate", "se", "z", "p"]
    statistic = 12 * np.log(LeastSquares("z").squares / exact.squares)
    close(plain.tests().loc["w"], [statistic, 1, stats.chi2.sf(statistic, 1)], 5 * NEARLY)


def _split_plots():
    """Eight blocks, half of them treated, with five plots each. x runs over the plots of each block alike."""
    random, g, c = np.random.default_rng(2), np.repeat(np.arange(8), 5), np.tile(np.arange(5), 8)
    frame = pd.DataFrame({"g": g, "c": c, "plot": range(40), "treated": g % 2, "x": c - 2.0})
    return frame, random.normal(0, 0.7, (3, 8)), random.normal(0, 0.3, 40)


def test_each_level_of_a_split_plot_has_its_own_degrees_of_freedom():
    frame, effects, noise = _split_plots()
    frame = with_counts(frame, effects[0, frame["g"]] + noise)
    table = ll.fit("k ~ treated + x + (1 | g / plot)", frame, trials="n", method="laplace").summary().table
    means = frame.groupby("g")["logit"].mean()
    close(table["df"], [8 - 2, 8 - 2, 40 - 8 - 1], NEARLY)
    close(table.loc["treated", "p"], stats.ttest_ind(means[1::2], means[::2]).pvalue, NEARLY)


@pytest.mark.parametrize("reml", [False, True])
def test_a_free_dispersion_has_the_degrees_of_freedom_within_groups(reml):
    """The logits are so near zero that all rows weigh alike."""
    frame, effects, noise = _split_plots()
    frame = with_counts(frame, (effects[0, frame["g"]] + noise) / 50)
    fit = ll.fit("k ~ treated + x + (1 | g)", frame, trials="n", dispersion="quasi", method=ll.Pql(1, reml=reml))
    within = stats.linregress(frame["x"], frame["logit"] - frame.groupby("g")["logit"].transform("mean"))
    t = within.slope / within.stderr * np.sqrt((40 - 8 - 1) / (40 - 2))
    close(fit.summary().table["df"], [8 - 2, 8 - 2, 40 - 8 - 1], NEARLY)
    close(fit.summary().table.loc["x", "t"], t, NEARLY)


def test_a_slope_that_varies_gets_the_t_test_of_the_groups_slopes():
    frame, effects, _ = _split_plots()
    frame = with_counts(frame, effects[0, frame["g"]] + (0.2 + effects[1, frame["g"]] / 2) * frame["x"])
    fit, exact = ll.fit("k ~ x + (x | g)", frame, trials="n"), stats.ttest_1samp(0.2 + effects[1] / 2, 0)
    close(fit.summary().table.loc["x", ["t", "df", "p"]], [exact.statistic, 7, exact.pvalue], NEARLY)
    close(fit.confint().loc["x"], exact.confidence_interval(), 0, NEARLY)


def test_a_treatment_of_one_crossed_factor_rests_on_that_factors_groups():
    frame, effects, _ = _split_plots()
    frame = with_counts(frame, effects[0, frame["g"]] + effects[2, frame["c"]])
    table = ll.fit("k ~ treated + (1 | g) + (1 | c)", frame, trials="n").summary().table
    exact = stats.ttest_ind(effects[0, 1::2], effects[0, ::2])
    close(table.loc["treated", ["t", "df"]], [exact.statistic, 6], 5 * NEARLY)


def test_small_crossed_groups_get_the_allowance_too():
    rows = grouped_rows(12, 5)
    fit, plain = (ll.fit("y ~ x + (1 | g) + (1 | c)", rows, small_sample=on) for on in (True, False))
    assert "propagation" in fit.summary().method
    assert fit.summary().table.loc["(Intercept)", "df"] < len(rows)
    assert np.ptp(fit.confint().iloc[0]) > np.ptp(plain.confint().iloc[0])


def test_profile_limits_end_where_the_test_begins_to_reject():
    rows = grouped_rows(10, 12).eval("w = sin(g)")
    for limit in ll.fit("y ~ x + w + (1 | g)", rows).confint().loc["w"]:
        moved = ll.fit("y ~ x + w + offset(shift) + (1 | g)", rows.assign(shift=limit * rows["w"]))
        close(moved.tests().loc["w", "p"], 0.05, NEARLY)


def test_groups_that_are_all_alike_give_limits_no_narrower_than_independent_rows():
    frame = pd.DataFrame({"g": range(8), "w": [0, 1] * 4, "k": [10, 20] * 4, "n": 50})
    grouped, independent = (ll.fit(f"k ~ w{terms}", frame, trials="n") for terms in (" + (1 | g)", ""))
    close(grouped.confint(kind="wald"), independent.confint(kind="wald"), 1e-4)
    assert grouped.variance_components.loc[0, "lower"] == 0


@pytest.mark.parametrize("counts", [[437, 463, 550], [437, 463, 537, 563]], ids=len)
def test_three_or_four_plots_that_nearly_agree_keep_the_t_test(counts):
    """Their mean square is above the binomial's and maximum likelihood's variance is still zero."""
    frame = pd.DataFrame({"g": range(len(counts)), "w": [0, 0, 1, 1][: len(counts)], "k": counts, "n": 1000})
    fit, logits = ll.fit("k ~ w + (1 | g)", frame, trials="n"), special.logit(frame["k"] / 1000)
    assert fit.variance_components.loc[0, "sd"] == 0
    close(fit.summary().table.loc["w", "p"], stats.ttest_ind(logits[:2], logits[2:]).pvalue, 0.05)


def _one_huge_group():
    """Group 0 has 10,000 trials, and eight others 10 each. They differ no more than by chance."""
    frame = pd.DataFrame({"g": range(9), "k": [3000, 2, 3, 4, 3, 1, 5, 3, 3], "n": [10_000] + [10] * 8})
    return ll.fit("k ~ 1 + (1 | g)", frame, trials="n")


def test_a_huge_group_is_known_nearly_as_well_as_its_own_rows_say(tmp_path):
    fit, rows = _one_huge_group(), pd.DataFrame({"g": [0]})
    own = stats.binomtest(3000, 10_000).proportion_ci()
    fit.save(tmp_path / "model.json")
    for model in (fit, ll.load(tmp_path / "model.json")):
        lower, upper = model.predict(rows)[LIMITS].iloc[0]
        assert 1 < (upper - lower) / (own.high - own.low) < 3


def test_a_huge_group_does_not_widen_the_limits_of_small_ones_past_the_sds():
    fit = _one_huge_group()
    assert 0.3 < fit.group_effects.table["upper"].iloc[1] < 2 * fit.variance_components.loc[0, "upper"]


def test_many_groups_need_no_allowance():
    summary = ll.fit("y ~ x + (1 | g)", grouped_rows(100)).summary()
    assert summary.allowance is None
    assert list(summary.table) == ["estimate", "se", "z", "p"]


def test_predictors_that_use_up_the_groups_bring_a_warning():
    with pytest.warns(ll.LogitlabWarning, match="only these particular groups"):
        ll.fit("k ~ factor(g) + (1 | g)", grouped_rows(6, 20), trials="n")


def test_the_averages_of_select_allow_for_few_groups():
    average = ll.select(plots("w"), search="all", keep=["w"]).average
    close(average[LIMITS], LeastSquares("w").limits(np.eye(2)), 0, NEARLY)


def test_a_saved_model_and_the_report_keep_the_allowance(tmp_path):
    fit = plots("w + z")
    fit.save(tmp_path / "model.json")
    loaded = ll.load(tmp_path / "model.json")
    close(loaded.confint(kind="wald"), LeastSquares("w", "z").limits(np.eye(3)), 0, NEARLY)
    assert "allow for few groups" in str(loaded.summary())
    loaded.report(tmp_path / "report.html")
    assert "Satterthwaite 1946" in (tmp_path / "report.html").read_text("utf-8")
