"""Questions on which it is easy to give a wrong answer in silence. Each expected value is worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.special import expit, logit
from support import close, simulated

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


@pytest.fixture
def random():
    return np.random.default_rng(11)


def dilutions(random, intercept):
    dose = np.repeat([0, 1e2, 1e3, 1e4, 1e5, 1e6], 5)
    dead = random.binomial(30, expit(intercept + 0.7 * np.log10(dose + 1)))
    return dose, ll.fit("dead ~ log10(dose + 1)", {"dead": dead, "dose": dose}, trials=30)


def test_a_slope_is_exact_where_the_curve_is_steep(random):
    dose, fit = dilutions(random, -2.5)
    p = fit.predict()["probability"]
    expected = np.mean(p * (1 - p) * fit.coef.iloc[1] / (np.log(10) * (dose + 1)))
    close(fit.marginal_effects().table["estimate"], expected)


def test_a_slope_over_groups_holds_a_step_still(random):
    plot, dose = np.arange(900) % 30, random.integers(0, 5, 900)
    dead = random.binomial(1, expit(0.1 * dose + np.minimum(dose, 1) - 1 + random.normal(0, 0.6, 30)[plot]))
    fit = ll.fit("dead ~ dose + I(dose > 0) + (1 | plot)", {"dead": dead, "dose": dose, "plot": plot})
    effects = fit.variances(None)["sd"].item() * special.ndtri((np.arange(4000) + 0.5) / 4000)
    p = expit(fit.predict(target="typical")[["link"]].to_numpy() + effects)
    close(fit.marginal_effects().table["estimate"], fit.coef["dose"] * np.mean(p * (1 - p)), 1e-4)


def test_a_root_far_out_on_a_log_scale_is_found(random):
    _, fit = dilutions(random, -3.4)
    close(fit.solve("dose", 0.9)["estimate"], 10 ** ((logit(0.9) - fit.coef.iloc[0]) / fit.coef.iloc[1]) - 1)


def test_a_root_is_for_the_group_in_at_even_if_that_is_a_predictor_too(random):
    year, x = 2001 + np.arange(800) % 14, random.normal(size=800)
    y = random.binomial(1, expit(x + random.normal(size=14)[year - 2001]))
    fit = ll.fit("y ~ x + year + (1 | year)", {"y": y, "x": x, "year": year})
    root = fit.solve("x", 0.5, at={"year": 2004})["estimate"].item()
    close(fit.predict({"x": [root], "year": [2004]})["probability"], 0.5)


def test_a_slope_that_may_be_zero_sets_no_upper_limit_for_the_population(random):
    plot, dose = np.arange(140) % 10, random.uniform(0, 10, 140)
    y = random.binomial(1, expit(0.04 * dose - 0.3 + random.normal(0, 0.8, 10)[plot]))
    fit = ll.fit("y ~ dose + (1 | plot)", {"y": y, "dose": dose, "plot": plot}, link="cloglog")
    assert 0 < fit.coef["dose"] / fit.se["dose"] < 1.9
    assert fit.solve("dose", 0.9)["upper"].item() == np.inf
    assert (fit.predict({"dose": [100, 1000]})["lower"] < 0.9).all()


def test_a_value_held_outside_the_data_is_flagged():
    fit = ll.fit("positive ~ temp + ph + salt", ll.example("growth"), trials="tubes")
    at = {"salt": 12}
    assert fit.solve("ph", 0.1, at | {"temp": 19})["extrapolated"].all()
    assert fit.boundary("temp", "ph", 0.1, at).table["extrapolated"].all()


def test_an_aliased_square_leaves_the_test_of_its_predictor():
    frame = simulated().assign(temp=[10.0, 20.0] * 200)
    close(
        ll.fit("y ~ temp + I(temp^2) + x", frame).tests().loc["temp"], ll.fit("y ~ temp + x", frame).tests().loc["temp"]
    )
    assert "temp^2" not in ll.select(ll.fit("y ~ temp + I(temp^2) + x", frame), keep="temp").best.formula


def test_a_contrast_averages_over_the_sites_that_exist():
    frame = pd.DataFrame({"status": ["control"] * 2 + ["impact"] * 2, "site": list("ABCD"), "dead": [20, 25, 70, 10]})
    found = ll.fit("dead ~ status / site", frame, trials=100).contrasts("status").table["odds_ratio"]
    close(found, np.exp(logit(frame["dead"] / 100) @ np.array([-0.5, -0.5, 0.5, 0.5])))


def test_an_empty_cell_has_no_probability():
    frame = {
        "species": ["ash", "ash", "oak", "oak", "yew"],
        "soil": ["dry", "wet"] * 2 + ["dry"],
        "dead": [9, 40, 30, 31, 44],
    }
    table = ll.fit("dead ~ species * soil", frame, trials=60).effect("species", by="soil").table
    found = table.set_index(["species", "soil"])["probability"].sort_index()
    close(found, np.array([9, 40, 30, 31, 44, np.nan]) / 60, gaps=True)


def test_under_a_prevalence_predictors_are_held_at_the_populations_means(random):
    x, z = random.normal(size=(2, 100_000))
    people = pd.DataFrame({"x": x, "z": z, "y": random.binomial(1, expit(-4 + x + 1.5 * z))})
    fit = ll.fit("y ~ x + z", people.groupby("y").sample(3000, random_state=0), prevalence=people["y"].mean())
    close(fit.effect("x", at={"x": 2}).table["probability"], expit(fit.coef @ np.array([1, 2, z.mean()])), 0.08)


def test_evaluate_scores_the_rows_that_it_is_given(random):
    frame = simulated().assign(habitat=random.choice(list("ABCDEFGHIJ"), 400))
    fit, shuffled = ll.fit("y ~ x + habitat", frame), frame.assign(habitat=random.permutation(frame["habitat"]))
    p, events = fit.predict(shuffled)["probability"].to_numpy(), frame["y"] == 1
    close(fit.evaluate(shuffled).auc, np.mean(p[events, None] > p[~events]))


def test_predictions_are_over_each_rows_own_interval():
    pines = ll.example("pines")
    fit = ll.fit("dead ~ dbh", pines, interval="years")
    yearly = fit.predict(pines.drop(columns="years"))
    close(fit.predict(pines)["probability"], 1 - (1 - yearly["probability"]) ** pines["years"])
    assert (yearly["interval"] == 1).all()


def test_limits_for_a_group_do_not_depend_on_the_origin_of_its_slope(random):
    plot, year = np.arange(240) % 12, random.normal(size=240)
    frame = pd.DataFrame(
        {"plot": plot, "year": year, "y": random.binomial(1, expit(0.6 * year + random.normal(size=12)[plot]))}
    )
    centred, raw = (
        ll.fit("y ~ year + (year | plot)", rows).predict() for rows in (frame, frame.assign(year=year + 2000))
    )
    close(raw[["lower", "upper"]], centred[["lower", "upper"]], 0, 2e-3)


def test_simulations_follow_a_skewed_posterior(random):
    nest = np.arange(900) // 3
    frame = pd.DataFrame({"nest": nest, "y": random.binomial(1, expit(random.normal(-2.5, 2.5, 300)[nest]))})
    fit, quiet = ll.fit("y ~ (1 | nest)", frame), frame.groupby("nest").filter(lambda rows: not rows["y"].any())
    drawn = fit.simulate(quiet, 3000, seed=1, target="group").to_numpy()
    close(drawn.mean(), fit.predict(quiet)["probability"].mean(), 0.02)


def test_a_power_stays_only_with_its_lower_powers(random):
    x = random.uniform(0, 4, 500)
    fit = ll.fit("y ~ x + I(x^2) + I(x^3)", {"x": x, "y": random.binomial(1, expit(0.3 * x**2 - 1.5))})
    assert set(ll.select(fit, "all").table["formula"]) == {
        "y ~ 1",
        "y ~ x",
        "y ~ x + I(x^2)",
        "y ~ x + I(x^2) + I(x^3)",
    }


def test_a_candidate_is_coded_as_its_own_formula():
    frame = simulated().assign(sex=["f", "m"] * 200)
    table = ll.select(ll.fit("y ~ x:sex + x:f", frame), "all").table
    close(table["aic"], [ll.fit(formula, frame).aic for formula in table["formula"]])


def test_the_chosen_model_compares_with_the_full_one_despite_missing_values():
    frame = simulated().assign(noise=np.where(np.arange(400) % 50, np.cos(np.arange(400)), np.nan))
    full = ll.fit("y ~ x + noise", frame)
    best = ll.select(full, criterion="bic").best
    close(ll.compare(best, full)["statistic"].iloc[1], 2 * (full.loglik - best.loglik))


def test_firths_steps_show_no_deviance():
    assert "deviance" not in ll.select(ll.fit("y ~ x + z + f + n", simulated(60), method="firth")).table


def test_a_printed_threshold_keeps_its_ties(random):
    for _ in range(20):
        x = random.integers(0, 5, 200)
        fit = ll.fit("y ~ x", {"x": x, "y": random.binomial(1, expit(x - 2))})
        result = fit.evaluate(threshold="youden")
        assert f"of {result.printed_threshold} or more" in repr(result)
        assert fit.evaluate(threshold=result.printed_threshold).confusion.equals(result.confusion)


def test_a_holdouts_fitted_column_is_of_the_training_rows():
    frame = simulated()
    result, trained = ll.fit("y ~ x", frame).validate(ll.holdout("z > 4")), ll.fit("y ~ x", frame, subset="z <= 4")
    close(
        result.table.loc["brier", ["fitted", "held_out"]],
        [trained.evaluate().brier, trained.evaluate(frame.query("z > 4")).brier],
    )


def test_counts_that_vary_too_little_are_a_problem(random):
    x = random.normal(size=96)
    check = ll.fit(
        "k ~ x", {"x": x, "k": np.rint(20 * expit(x) + random.normal(0, 0.9, 96)).clip(0, 20)}, trials=20
    ).check(seed=1)
    assert check.dispersion < 0.5
    assert [problem.check for problem in check.problems] == ["underdispersion"]


def test_a_large_gvif_is_a_problem_or_is_explained(random):
    frame = simulated().assign(
        year=lambda rows: 2000 + 3 * rows["z"], twin=lambda rows: rows["x"] + random.normal(0, 0.05, 400)
    )
    harmless = ll.fit("y ~ x + year * f", frame).check(seed=1, replicates=19)
    assert harmless.vif["gvif"].max() > 1000
    assert [note.code for note in harmless.notes] == ["harmless_gvif"]
    hidden = ll.fit("y ~ x * twin", frame).check(seed=1, replicates=19)
    assert "collinearity" in [problem.check for problem in hidden.problems]


def test_the_linear_model_is_drawn_as_it_predicts():
    growth = ll.example("growth")
    result = ll.linear_vs_logistic("positive ~ temp + ph + salt", growth, trials="tubes", reduced=False)
    drawn = ll.plot(result, "curves").axes[0].collections[-1].get_offsets()[:, 1]
    close(drawn, result.linear_coef.iloc[0] + growth[["temp", "ph", "salt"]] @ result.linear_coef.iloc[1:])
    assert result.table.loc["n_in_shared_factors"].nunique() == 1


def test_the_slider_is_per_unit_of_time_and_counts_real_rows():
    from logitlab.studies.reports.content import content_of

    pines = ll.example("pines")
    timed = content_of(ll.fit("dead ~ dbh", pines, interval="years")._fitted, 1)
    close(timed.thresholds.loc["the event's share", "threshold"], pines["dead"].sum() / pines["years"].sum(), 0.06)
    corrected = content_of(ll.fit("y ~ x", simulated(), prevalence=0.02)._fitted, 1).slider.table
    close(corrected["tp"] + corrected["fn"], simulated()["y"].sum())
