"""Questions on which it is easy to give a wrong answer in silence. Each expected value is worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.special import expit, logit
from support import close, simulated
from true_models import visits

import logitlab as ll
from logitlab.design.conditions import satisfying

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
    harmless = ll.fit("y ~ x + year * f", frame).check(seed=1)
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


@pytest.mark.parametrize(
    "terms", ["factor(wet) + wet:z + z", "wet + ifelse(wet == 1, z, 0) + z", 'I(f == "b") + ifelse(f == "b", z, 0) + z']
)
def test_a_column_in_several_variables_is_mixed_in_all_at_once(terms):
    frame = simulated().assign(wet=lambda rows: (rows["f"] == "b").astype(int))
    found, expected = (ll.fit(f"y ~ x + {own}", frame) for own in (terms, "factor(wet) * z"))
    found.save("model.json")
    for fit in (found, ll.load("model.json")):
        close(
            fit.effect("x").table[["probability", "lower"]], expected.effect("x").table[["probability", "lower"]], 1e-6
        )


def test_a_predictor_that_another_stands_in_for_has_no_curve_of_its_own():
    fit = ll.fit("y ~ pounds + z + I(z^2)", simulated().eval("pounds = 2.2 * z"))
    assert fit.effect("z").table["probability"].isna().all()
    assert fit.marginal_effects("z").table["estimate"].isna().all()


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("!(a > 1 & b == 1)", [0, 3, 4]),
        ("a <= 1 | b != 1", [0, 3, 4]),
        ("!(a %in% c(2, 3))", [0, 2, 3]),
        ("!is.na(a) & b", [0, 1]),
    ],
)
def test_conditions_treat_missing_values_as_r_does(condition, rows):
    frame = pd.DataFrame({"a": [1, 2, None, None, 3], "b": [1, 1, 1, 0, 0]})
    assert np.flatnonzero(satisfying(frame, condition, "subset")).tolist() == rows


def test_every_step_has_its_ratio_and_every_class_its_row():
    steps = ll.fit("y ~ I(z < 1.3) + I(z > 4.7) + x", simulated())
    close(steps.odds_ratios().table["odds_ratio"], np.exp(steps.coef[1:]))
    assert [note.code for note in ll.fit("y ~ ifelse(z < 2, 1, 0)", simulated()).marginal_effects().notes] == ["step"]
    classes = ll.fit("y ~ x * cut(z, c(0, 1.5, 4.5, 6))", simulated())
    slopes = classes.coef["x"] + np.append(0, classes.coef[4:])
    close(classes.odds_ratios().table.filter(regex="^x", axis=0)["odds_ratio"], np.exp(slopes))
    assert classes.contrasts("z").table["contrast"].iloc[0] == "(1.5,4.5] / (0,1.5]"


def test_ratios_of_nested_factors_are_their_contrasts():
    fit = ll.fit("y ~ x + f / site", simulated().assign(site=lambda rows: rows["f"] + (rows["w"] > 1).astype(str)))
    close(fit.odds_ratios().table.loc[["fb", "fc"], "odds_ratio"], fit.contrasts("f").table["odds_ratio"][:2])


def test_a_dot_in_the_scope_is_each_of_the_present_terms():
    members = ll.select(ll.fit("y ~ x + z", simulated()), scope="~ (. + f)^2").members
    assert set(members) == {"x", "z", "f", "x:z", "x:f", "z:f"}


def test_the_chosen_model_can_be_made_again_from_the_whole_table():
    frame = simulated().assign(noise=np.where(np.arange(400) % 50, np.cos(np.arange(400)), np.nan))
    best = ll.select(ll.fit("y ~ x + noise", frame, subset="z > 2"), criterion="bic").best
    assert best.formula == "y ~ x"
    close(best.update().coef, ll.fit("y ~ x", frame.dropna().query("z > 2")).coef)
    assert best.update(subset=None).nobs == 400
    assert best.validate(ll.holdout(frame["x"] > 1)).folds["n"].item() == len(frame.dropna().query("z > 2 and x > 1"))


def test_under_quasi_the_scale_is_of_the_largest_model_that_fits():
    frame = simulated().assign(h=["p", "q"] * 200)
    frame.loc[(frame["f"] == "c") & (frame["h"] == "q"), "k"] = 0
    start = ll.fit("k ~ 1", frame, trials="n", dispersion="quasi")
    additive, wider = (ll.select(start, scope=scope).table["qaic"][0] for scope in ("~ x + f + h", "~ x + f * h"))
    close(wider, additive)


def test_sorting_a_case_control_sample_changes_no_score():
    fit = ll.fit("y ~ x", simulated(), prevalence=0.05)
    close(fit.evaluate(simulated().sort_values("x")).brier, fit.evaluate().brier)


def test_neighbouring_rows_that_were_dropped_apart_are_different_rows():
    frame = simulated().assign(y=lambda rows: rows["y"].mask(rows.index.isin([3, 4]), 0))
    with pytest.raises(ll.OptionError, match="different rows"):
        ll.compare(*(ll.fit("y ~ x", frame.drop(row).reset_index(drop=True)) for row in (3, 4)))


def test_survived_spans_are_recognized_in_new_rows_and_in_small_tables():
    fit = ll.fit("failed ~ x", visits(np.random.default_rng(1), count=500), interval="days")
    assert fit.evaluate(visits(np.random.default_rng(2), True, 500)).auc > 0.55
    small = (
        ll.fit("failed ~ 1", visits(np.random.default_rng(seed), True, 15), interval="days", survival=False)
        for seed in range(20)
    )
    assert sum(any(note.code == "survived_spans" for note in fit.notes) for fit in small) >= 18


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_unseen_differences_in_risk_are_not_taken_for_spans(random, link):
    years, x = random.integers(1, 12, 5000), random.normal(size=5000)
    dead = random.binomial(1, 1 - expit(3 - 0.5 * x + random.normal(0, 1.5, 5000)) ** years)
    fits = (
        ll.fit("dead ~ x", {"dead": dead, "x": x, "years": years}, interval="years", link=link, survival=False),
        ll.fit("failed ~ x", visits(random, True), interval="days", link=link),
    )
    assert [any(note.code == "survived_spans" for note in fit.notes) for fit in fits] == [False, True]
