from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import as_single_trials, close, each_reference, fit_reference, repeated, simulated

import logitlab as ll


@each_reference("profile_ci")
def test_profile_limits_agree_with_r(case):
    fit, expected, level = fit_reference(case), case["expected"], case["options"]["level"]
    if fit.dispersion != 1:  # R uses the normal quantile, which t has at this level.
        level = 2 * stats.t.cdf(stats.norm.ppf(0.5 + level / 2), fit.df_residual) - 1
    for kind, prefix in (("profile", ""), ("wald", "wald_")):
        limits = fit.confint(kind, level)
        for side in ("lower", "upper"):
            close((limits[side] - expected[prefix + side]) / fit.se, 0, 0, 1e-6)


@each_reference("firth")
def test_penalized_limits_and_tests_agree_with_logistf(case):
    fit, expected = fit_reference(case, method="firth"), case["expected"]
    close(fit.confint().T, [expected["lower"], expected["upper"]], 1e-4)
    tests, p = fit.tests(), dict(zip(expected["terms"], expected["p"], strict=True))
    single = tests[tests["df"] == 1]
    close(single["p"], [p[term] for term in single.index], 1e-4)


@each_reference("anova")
@pytest.mark.parametrize("kind", ["type2", "drop1", "sequential"])
def test_term_tests_agree_with_r(case, kind):
    fit, expected = fit_reference(case), case["expected"][kind]
    found = fit.tests(kind)
    assert (list(found.index), list(found["df"])) == (expected["terms"], expected["df"])
    close(found["statistic"], expected.get("lrt") or expected["F"])
    close(np.log(found["p"]), np.log(expected["p"]), 1e-6, 1e-8)
    for key in {"deviance", "aic"} & expected.keys():
        close(found[key], expected[key])
    if expected.get("wald_chi2"):
        close(fit.tests(kind, test="wald")["statistic"], expected["wald_chi2"], 1e-6)


@each_reference("robust")
def test_sandwich_errors_agree_with_r(case):
    expected, cluster = case["expected"], case["options"].get("cluster")
    for robust in [ll.Cluster(cluster)] if cluster else ["HC0", "HC1", "HC3"]:
        fit = fit_reference(case, robust=robust, small_sample=False)
        close(fit.se, expected["se" if cluster else robust], 1e-6)
    if cluster:
        close(fit.confint()["upper"], fit.coef + stats.t.ppf(0.975, expected["n_clusters"] - 1) * fit.se)


@pytest.mark.parametrize("robust", ["HC0", "HC1", "HC3", ll.Cluster("plot")])
def test_a_sandwich_with_weights_is_that_of_the_rows_written_out_and_is_used_downstream(robust):
    frame = simulated().assign(plot=np.arange(400) // 10)
    fit = ll.fit("y ~ x + f", frame, weights="w", robust=robust)
    close(fit.vcov, ll.fit("y ~ x + f", repeated(frame, "w"), robust=robust).vcov)
    close(fit.tests().loc["x", "p"], fit.summary().table.loc["x", "p"])
    assert fit.confint().attrs["kind"] == fit.odds_ratios().limits == "wald"
    with pytest.raises(ll.NotApplicableError, match="no profile limits"):
        fit.confint("profile")


def test_a_profile_limit_is_where_the_deviance_has_risen_by_the_critical_value():
    frame = simulated(60)
    fit = ll.fit("y ~ x + z", frame, link="cloglog")
    for limit in fit.confint().loc["x"]:
        held = ll.fit("y ~ z + offset(held)", frame.assign(held=limit * frame["x"]), link="cloglog")
        close(held.deviance - fit.deviance, stats.chi2.ppf(0.95, 1), 1e-6)


def test_a_term_that_others_determine_has_nothing_to_test():
    frame = simulated().assign(total=lambda rows: rows["x"] + rows["z"])
    with pytest.warns(ll.LogitlabWarning, match="aliased"):
        tests = ll.fit("y ~ x + z + total + f", frame).tests()
    assert tests["df"].tolist() == [1, 1, 0, 2]
    close(tests.drop("total"), ll.fit("y ~ x + z + f", frame).tests())


def test_bootstrap_limits_are_near_walds_and_repeat_on_any_executor(monkeypatch):
    fit = ll.fit("k ~ x + z", simulated(), trials="n")
    limits = fit.confint("bootstrap", replicates=1000, seed=3)
    close((limits - fit.confint("wald")).div(fit.se, axis=0), 0, 0, 0.3)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert fit.confint("bootstrap", replicates=1000, seed=3, executor=pool).equals(limits)
    monkeypatch.setenv("LOGITLAB_THREADS", "1")
    assert fit.confint("bootstrap", replicates=1000, seed=3).equals(limits)


def test_a_cluster_bootstrap_sees_that_copies_add_nothing():
    frame = simulated(200).assign(id=range(200), four=4)
    limits = ll.fit("y ~ x", repeated(frame, "four"), robust=ll.Cluster("id")).confint(
        "bootstrap", replicates=500, seed=1
    )
    close(limits, ll.fit("y ~ x", frame).confint(), 0, 0.1)


def test_resamples_that_separate_are_counted():
    fit = ll.fit("y ~ x", {"x": range(16), "y": [0, 0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1]})
    with pytest.warns(ll.LogitlabWarning, match="separated"):
        assert fit.confint("bootstrap", replicates=200, seed=1).attrs["failed"] > 0


def link_at(fit, **row):
    return fit.predict({"x": 0, "z": 3, "f": "a"} | row)["link"][0]


def test_odds_ratios_of_plain_terms():
    fit = ll.fit("y ~ x + log(z) + f", simulated())
    table = fit.odds_ratios(per={"x": 10}).table
    assert list(table.index) == ["x", "log(z)", "fb", "fc"]
    close(table["odds_ratio"], np.exp(fit.coef[1:] * [10, 1, 1, 1]))
    close(np.log(table[["lower", "upper"]]), fit.confint()[1:].mul([10, 1, 1, 1], axis=0), 1e-6)


def test_odds_ratios_inside_interactions_and_curves_are_at_stated_values():
    fit = ll.fit("y ~ x * f + ns(z, 3)", simulated())
    ratios = np.log(fit.odds_ratios(per={"z": 0.5}, at={"x": 2, "z": [2, 4]}).table["odds_ratio"])
    assert list(ratios.index) == [
        *(f"x at f = {f}" for f in "abc"),
        "fb at x = 2",
        "fc at x = 2",
        "z from 2 to 2.5",
        "z from 4 to 4.5",
    ]
    close(ratios["x at f = c"], link_at(fit, x=1, f="c") - link_at(fit, f="c"))
    close(ratios["fb at x = 2"], link_at(fit, x=2, f="b") - link_at(fit, x=2))
    close(ratios["z from 4 to 4.5"], link_at(fit, z=4.5) - link_at(fit, z=4))


def test_other_links_say_that_these_are_not_odds_ratios():
    with pytest.warns(ll.LogitlabWarning, match="not odds ratios but hazard ratios"):
        assert "Hazard ratios" in repr(ll.fit("y ~ x", simulated(), link="cloglog").odds_ratios())


def test_contrasts_and_their_adjustments():
    frame = simulated()
    fit = ll.fit("y ~ x + f", frame)
    raw, tukey, holm = (fit.contrasts("f", adjust=adjust).table for adjust in ("none", "tukey", "holm"))
    from_b = ll.fit("y ~ x + factor(f, ref='b')", frame).summary().table.iloc[-1]
    close(raw.set_index("contrast").loc["c / b", ["odds_ratio", "p"]], [np.exp(from_b["estimate"]), from_b["p"]])
    # The 95% point of the studentized range of three means is 3.314.
    close(np.log(tukey["upper"] / tukey["odds_ratio"]).iloc[-1] / from_b["se"], 3.314 / np.sqrt(2), 2e-4)
    assert ((raw["p"] < tukey["p"]) & (tukey["p"] < 3 * raw["p"])).all()
    close(holm["p"].min(), 3 * raw["p"].min())


def test_contrasts_within_levels_equal_separate_fits():
    frame = simulated()
    fit = ll.fit("y ~ f * factor(w)", frame)
    within = fit.contrasts("f", by="w").table
    alone = ll.fit("y ~ f", frame[frame["w"] == 2]).contrasts("f").table
    pd.testing.assert_frame_equal(within[within["w"] == 2].drop(columns="w").reset_index(drop=True), alone)
    assert "interacts with w" in fit.contrasts("f").notes[0]


def test_counts_give_the_limits_and_tests_of_the_rows_written_out():
    counts = ll.fit("k ~ x * f", simulated(120), trials="n")
    single = ll.fit("y ~ x * f", as_single_trials(simulated(120)))
    close(counts.tests(), single.tests(), 1e-6)
    close(counts.odds_ratios().table.iloc[:, :3], single.odds_ratios().table.iloc[:, :3], 1e-6)


def test_the_equation_ties_each_symbol_to_its_estimate_and_keeps_names_as_text():
    fit = ll.fit(
        "k ~ `$x^$` + f", simulated().rename(columns={"x": "$x^$"}), trials="n", dispersion="quasi", interval="z"
    )
    text, latex = fit.equation(), fit.equation("latex")
    assert "P[i] = 1 - (1 - p[i])^t[i]" in text
    assert "Var(y[i]) = φ n[i] P[i] (1 - P[i])" in text
    assert f"β1 = {fit.coef.iloc[1]:.7g}" in text
    assert "fb, which is 1 where f is b" in text
    assert r"\$x\textasciicircum{}\$" in latex
    assert latex.isascii()
    assert latex.count("{") == latex.count("}")


def test_a_ratio_that_overflows_still_draws():
    ratios = ll.fit("y ~ I(x / 1e12)", simulated()).odds_ratios(per={"I(x/1e+12)": 1})
    assert ratios.table["odds_ratio"].iloc[0] == np.inf
    ll.plot(ratios).savefig("forest.png")
