"""The calls of a fit with strata(), each against the same thing worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll
from logitlab.cli.app import run

FORMULA = "used ~ cover + log(road) + habitat + strata(step)"


@pytest.fixture(scope="module")
def steps():
    return ll.example("steps")


@pytest.fixture(scope="module")
def fit(steps):
    return ll.fit(FORMULA, steps, robust=ll.Cluster("animal"))


def ranks_of_cases(rows, fit):
    ranks = fit.predict(rows)["link"].round(9).groupby(rows["step"]).rank(ascending=False)
    return ranks[rows["used"] == 1]


def test_probabilities_are_the_relative_odds_shared_within_a_set(fit, steps):
    found = fit.predict(steps.drop(columns="used").sample(frac=1, random_state=1)).sort_index()
    close(found["probability"], found["relative_odds"] / found["relative_odds"].groupby(steps["step"]).transform("sum"))
    assert "probability" not in fit.predict(steps.drop(columns="step"))
    alone = fit.predict(steps[:3].assign(step=[1, 1, 2], used=np.nan))
    assert alone["probability"].isna().tolist() == [False, False, True]
    assert alone["remark"].str.contains("no other row").tolist() == [False, False, True]


def test_the_ranks_are_those_of_the_predictions(fit, steps):
    result, ranks = fit.evaluate(steps, by="sex"), ranks_of_cases(steps, fit)
    close([result.mean_rank, result.auc], [ranks.mean(), 1 - (ranks.mean() - 1) / 10])
    close(result.ranks["share"] @ result.ranks.index, ranks.mean())
    close(result.by["mean_rank"], ranks.groupby(steps["sex"]).mean())
    close(result.table.loc["log_loss"], [-fit.loglik / 720, np.log(11)])
    tied = ll.fit("used ~ strata(step)", steps).evaluate()
    close(tied.table["value"], tied.table["chance"])


def test_validation_holds_out_whole_animals_or_whole_sets(fit, steps):
    result = fit.validate()
    for animal in ("D01", "D12"):
        held = steps["animal"] == animal
        by_hand = ranks_of_cases(steps[held], ll.fit(FORMULA, steps[~held])).mean()
        close(result.folds.loc[animal, "mean_rank"], by_hand)
    by_sets = ll.fit(FORMULA, steps).validate(seed=1)
    assert by_sets.folds["sets"].tolist() == [72] * 10
    assert by_sets.held_out.sets == 720
    assert fit.validate(ll.holdout("cover > 50")).held_out.sets == (steps.query("used == 1")["cover"] > 50).sum()
    with pytest.warns(ll.LogitlabWarning, match="fall on both sides"):
        fit.validate(ll.folds(2), seed=1)


def test_a_level_of_one_animal_is_not_scored_when_that_animal_is_held_out(steps):
    rare = (steps["animal"] == "D01") & (steps["step"] <= 20) & (steps["habitat"] == "meadow")
    rows = steps.assign(habitat=steps["habitat"].mask(rare, "burn")).sample(frac=1, random_state=1)
    result = ll.fit(FORMULA, rows).validate(ll.blocks("animal"))
    assert result.folds.loc["D01", "sets"] == 60 - steps["step"][rare].nunique()


def test_cooks_distance_is_near_that_of_a_fit_without_the_set(steps):
    fit = ll.fit(FORMULA, steps)
    sets = fit.residuals().sets
    worst = sets["cooks_distance"].idxmax()
    change = fit.coef - ll.fit(FORMULA, steps[steps["step"] != worst]).coef
    close(sets.loc[worst, "cooks_distance"], change @ np.linalg.solve(fit.vcov, change) / 4, 0.03)
    close([sets["leverage"].sum(), sets["deviance"].sum()], [4, -2 * fit.loglik])


def test_the_check_finds_a_curve_and_a_slip(steps):
    assert ll.fit("used ~ road + strata(step)", steps).check().problems[0].check == "curvature"
    slipped = steps.copy()
    row = slipped.index[slipped["used"] == 1][5]
    slipped.loc[row, "cover"] = -900
    problems = ll.fit(FORMULA, slipped).check().problems
    assert any(problem.check == "outlier" and f"row {row + 1} " in problem for problem in problems)


def test_the_bootstrap_draws_whole_sets(steps):
    fit = ll.fit("used ~ cover + strata(step)", steps[:2200])
    close(fit.confint("bootstrap", replicates=300, seed=1), fit.confint(), 0.15)


def test_fits_with_other_sets_are_not_compared(steps):
    fit = ll.fit(FORMULA, steps)
    for other in ("used ~ cover", "used ~ cover + strata(animal)"):
        with pytest.raises(ll.OptionError, match=r"the same strata\(\)"):
            ll.compare(fit, ll.fit(other, steps))
    close(fit.bic, -2 * fit.loglik + 4 * np.log(720))  # As survival's BIC, which counts the cases.


def test_an_average_shares_out_its_models_probabilities(steps):
    few = steps[:330]
    fits = [ll.fit(f"used ~ {terms} + strata(step)", few) for terms in ("1", "cover", "habitat + offset(log(road))")]
    average = ll.average(fits)
    for name in ("probability", "link"):
        close(average.predict(few)[name], average.weights @ np.array([fit.predict(few)[name] for fit in fits]))


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, rows: fit.means("habitat"),
        lambda fit, rows: fit.marginal_effects(),
        lambda fit, rows: fit.solve("cover"),
        lambda fit, rows: fit.boundary("cover", "road"),
        lambda fit, rows: fit.predict(threshold=0.5),
        lambda fit, rows: fit.predict(interval=2),
        lambda fit, rows: fit.effect("cover", kind="average"),
        lambda fit, rows: fit.evaluate(threshold="youden"),
        lambda fit, rows: fit.calibrate(rows),
        lambda fit, rows: fit.export("model.py"),
        lambda fit, rows: fit.abundance(rows, count="cover", plot="step"),
        lambda fit, rows: ll.average([fit]).solve("cover"),
        lambda fit, rows: ll.project(fit, rows, 2),
        lambda fit, rows: ll.balance_study(FORMULA, rows, 100),
        lambda fit, rows: ll.linear_vs_logistic(FORMULA, rows),
        lambda fit, rows: ll.from_coefficients("used ~ cover + strata(step)", {"cover": 1}),
    ],
)
def test_calls_that_need_a_probability_refuse(fit, steps, call):
    with pytest.raises(ll.NotApplicableError):
        call(fit, steps)


def test_a_map_holds_the_relative_odds(fit):
    rasterio = pytest.importorskip("rasterio")
    cover = np.array([[10.0, 50.0], [90.0, 150.0]])
    profile = {"width": 2, "height": 2, "count": 1, "dtype": "float64", "transform": rasterio.Affine(1, 0, 0, 0, -1, 2)}
    with rasterio.open("cover.tif", "w", **profile) as file:
        file.write(cover, 1)
    held = {"road": 300, "habitat": "meadow"}
    result = ll.predict_raster(fit, {"cover": "cover.tif", **held}, "map.tif")
    expected = fit.predict(pd.DataFrame({"cover": cover.ravel(), **held}))
    with rasterio.open("map.tif") as file:
        close(file.read().reshape(4, -1).T, expected[list(file.descriptions)].astype(float), 1e-6)
    assert "Mean probability" not in repr(result)


def test_the_report_speaks_of_sets_and_of_no_probability_of_use(fit):
    fit.report("steps.html", seed=1)
    with open("steps.html", encoding="utf-8") as file:
        page = file.read()
    for words in (
        "Relative selection strength",
        "conditional logistic regression",
        "12 folds of whole levels of animal",
    ):
        assert words in page
    assert "Probability of used" not in page
    assert "does not apply" not in page


def test_the_commands(fit, capsys):
    model = ["example:steps", FORMULA, "--cluster", "animal"]
    assert not run(["effect", *model, "cover", "--against", "0", "--at", "cover=10", "-o", "effect.csv"])
    close(pd.read_csv("effect.csv")["relative_odds"], np.exp(10 * fit.coef["cover"]))
    for command in ("fit", "check", "validate"):
        assert not run([command, *model, "--plot", "picture.png", "-o", f"{command}.json"])
    assert run(["fit", "example:steps", "used ~ cover + (1 | step)"])
    assert "--no-matched" in capsys.readouterr().err
    assert not run(["fit", "example:steps", "used ~ cover + factor(step)", "--subset", "step < 25", "--no-matched"])
