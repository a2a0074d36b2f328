"""Averages of competing models, and the names, order and picture of a comparison."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import close, data, each_reference, simulated

import logitlab as ll
from logitlab.cli.app import run

ROWS = simulated(150, seed=3)
NEW = pd.DataFrame({"x": [-2.0, 0.1, 1.5], "z": [1.5, 3.0, 4.5], "f": sorted(set(ROWS["f"]))[:3]})
LIMITS = ["probability", "lower", "upper"]


def fits_of(*formulas, rows=ROWS, **options):
    return [ll.fit(formula, rows, **options) for formula in formulas]


@each_reference("averaging")
def test_weights_predictions_and_limits_are_those_of_r(case):
    expected = case["expected"]
    averaged = ll.average(fits_of(*case["formula"], rows=data(case["data"])))
    close(averaged.weights, expected["weights"], 1e-6)
    close(averaged.predict(expected["new"])[LIMITS].T, [expected[name] for name in LIMITS], 1e-6)


def tail_area_limit(weights, centres, scales, dfs, share):
    """Turek and Fletcher's equation, solved by SciPy."""
    return optimize.brentq(lambda x: weights @ stats.t.cdf((x - centres) / scales, dfs) - share, -30, 30, xtol=1e-13)


def test_each_quasi_model_keeps_its_own_scale_and_degrees_of_freedom():
    fits = fits_of("k ~ x", "k ~ x + z", "k ~ x + z + f", rows=ROWS[:25], trials="n", dispersion="quasi")
    averaged = ll.average(fits)
    close(averaged.weights, ll.compare(fits, criterion="aicc")["weight"])
    each = np.array([fit.predict(NEW[:1])[["link", "link_se"]].iloc[0] for fit in fits])
    dfs = [fit.df_residual for fit in fits]
    expected = [tail_area_limit(averaged.weights, *each.T, dfs, share) for share in (0.05, 0.95)]
    close(averaged.predict(NEW[:1], level=0.9)[["lower", "upper"]].iloc[0], ll.inverse_logit(np.array(expected)))


def test_models_with_different_links_are_averaged_as_probabilities():
    links = {"logit": stats.logistic.ppf, "probit": stats.norm.ppf, "cloglog": stats.gumbel_l.ppf}
    fits = {link: ll.fit("y ~ x", ROWS, link=link) for link in links}
    averaged, each = ll.average(fits), [fit.predict({"x": [2.0]}).iloc[0] for fit in fits.values()]
    found = averaged.predict({"x": [2.0]}).iloc[0]
    close(found["probability"], averaged.weights @ [own["probability"] for own in each])
    for side, share in (("lower", 0.025), ("upper", 0.975)):
        statistics = [
            (of(found[side]) - own["link"]) / own["link_se"] for of, own in zip(links.values(), each, strict=True)
        ]
        close(averaged.weights @ stats.norm.cdf(statistics), share)
    close(averaged.predict({"x": averaged.solve("x", 0.8)["estimate"]})["probability"], 0.8)
    assert "cannot be averaged" in repr(averaged)
    with pytest.raises(ll.NotApplicableError, match="different links"):
        averaged.coef  # noqa: B018


def test_models_may_code_a_factor_differently_and_have_offsets_of_their_own():
    fits = fits_of("y ~ 0 + f + x", "y ~ x:f + offset(0.1 * z)", "y ~ f * x + poly(z, 2)", "y ~ 1 + offset(x)")
    averaged = ll.average(fits, "aic")
    close(
        averaged.predict(NEW)["probability"],
        averaged.weights @ np.array([fit.predict(NEW)["probability"] for fit in fits]),
    )
    close(averaged.predict()["probability"], averaged.predict(ROWS)["probability"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_may_be_a_number_in_one_model_and_a_factor_in_another(order):
    fits = fits_of("y ~ x + n", "y ~ x + factor(n)", "y ~ x + log(n)")[::order]
    averaged, new = ll.average(fits), {"x": ROWS["x"].mean(), "n": np.arange(1, 9)}
    expected = averaged.weights @ np.array([fit.predict(new)["probability"] for fit in fits])
    averaged.save("average.json")
    for own in (averaged, ll.load("average.json")):
        close(own.predict(new)["probability"], expected)
        close(own.means("n").table["probability"], expected)


def test_models_with_different_links_have_means_without_letters():
    fits = [ll.fit("y ~ f + x", ROWS, link=link) for link in ("probit", "cloglog")]
    averaged = ll.average(fits)
    means = averaged.means("f")
    close(
        means.table["probability"], averaged.weights @ np.array([fit.means("f").table["probability"] for fit in fits])
    )
    assert "There are no letters" in repr(means)


def test_an_average_says_which_rows_and_candidates_it_lacks():
    rows = ROWS.assign(z=ROWS["z"].where(ROWS.index >= 10), y=ROWS["y"].where(ROWS["f"] != "a", 0))
    with pytest.warns(ll.LogitlabWarning, match="separated"):
        choice = ll.select(ll.fit("y ~ x + z", rows), "all", scope="~ . + f")
    with pytest.warns(ll.LogitlabWarning, match="leaves out 4 candidates"):
        assert "the 140 rows" in repr(ll.average(choice))
    assert "10 rows" in repr(ll.average(fits_of("y ~ z", "y ~ x + z", rows=rows)))


def test_the_remedy_for_different_rows_works():
    rows = ROWS.assign(z=ROWS["z"].where(ROWS.index >= 10))
    with pytest.raises(ll.OptionError, match=r'subset="!is.na\(z\)"'):
        ll.compare(fits_of("y ~ x", "y ~ x + z", rows=rows))
    assert ll.compare(fits_of("y ~ x", "y ~ x + z", rows=rows, subset="!is.na(z)"))["df"].iloc[1] == 1


@pytest.mark.parametrize("scale", ["probability", "link"])
def test_each_groups_slope_is_the_weighted_mean_of_the_models_own(scale):
    pines = ll.example("pines")
    formulas = ("dead ~ log(dbh) + (1 | stand)", "dead ~ log(dbh) + (log(dbh) | stand)")
    fits = fits_of(*formulas, rows=pines[pines["stand"].isin(pines["stand"].unique()[:12])], small_sample=False)
    averaged = ll.average(fits)
    found, *each = (own.marginal_effects(by="stand", scale=scale).table for own in (averaged, *fits))
    estimates, ses = (np.array([own[name] for own in each]) for name in ("estimate", "se"))
    close(found["estimate"], averaged.weights @ estimates, 1e-5)
    # The variance of a mixture. Its standard deviation comes from 4,000 draws, as do those of the models.
    close(found["se"], np.sqrt(averaged.weights @ (ses**2 + (estimates - found["estimate"].to_numpy()) ** 2)), 0.1)
    curves = [own.effect("dbh", by="stand", at={"dbh": 20}, scale=scale).table[scale] for own in (averaged, *fits)]
    close(curves[0], averaged.weights @ np.array(curves[1:]))


def test_the_summary_says_when_a_coefficient_has_two_meanings():
    assert "The coefficients of f:x are differences" in repr(ll.average(fits_of("y ~ f / x", "y ~ f * x")))
    assert not ll.average(fits_of("y ~ x * f", "y ~ f * x + z")).summary().notes


def test_an_average_is_drawn_as_its_weights():
    averaged = ll.average(fits_of("y ~ x", "y ~ x + z"))
    close([bar.get_width() for bar in ll.plot(averaged).axes[0].patches], sorted(averaged.weights, reverse=True))


def test_large_criteria_are_printed_with_a_decimal():
    fits = fits_of("y ~ x", "y ~ x + z", rows=simulated(2000))
    assert all(f"{fit.aic:,.1f}" in repr(ll.average(fits, "aic")) for fit in fits)


def test_the_command_gives_weighted_means_and_contrasts(capsys):
    ROWS.to_csv("rows.csv", index=False)
    formulas = ["y ~ f + x", "y ~ f * factor(w) + x"]
    averaged, command = ll.average(fits_of(*formulas)), ["average", "rows.csv", *formulas, "-o", "out.csv"]
    assert run([*command, "--means", "f", "--weights", "proportional"]) == 0
    close(pd.read_csv("out.csv")[LIMITS], averaged.means("f", weights="proportional").table[LIMITS])
    assert run([*command, "--contrasts", "f", "--against", "b", "--by", "w"]) == 0
    close(pd.read_csv("out.csv")["p"], averaged.contrasts("f", "w", "b").table["p"])
    assert run([*command, "--means", "f", "--against", "b"]) == 2
    assert "--against belongs to --contrasts" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["means rows.csv y~f f", "effect rows.csv y~f f", "average rows.csv y~f --keep f --means f"]
)
def test_the_commands_give_probabilities_over_a_chosen_time(words):
    ROWS.to_csv("rows.csv", index=False)
    assert run([*words.split(), "--interval", "w", "--over", "5", "-o", "out.csv"]) == 0
    yearly = ll.fit("y ~ f", ROWS, interval="w").predict(NEW)["probability"]
    close(pd.read_csv("out.csv")["probability"], 1 - (1 - yearly) ** 5)


def test_means_are_the_weighted_means_of_each_models_own():
    fits = fits_of("y ~ x + f", "y ~ x * f + z", "y ~ x")
    averaged = ll.average(fits)
    without_f = np.full(ROWS["f"].nunique(), fits[2].predict({"x": [ROWS["x"].mean()]})["probability"].item())
    each = [*(fit.means("f").table["probability"] for fit in fits[:2]), without_f]
    close(averaged.means("f").table["probability"], averaged.weights @ np.array(each))


def test_a_coefficient_that_a_model_lacks_is_zero_in_its_tail_area():
    small, large = fits_of("y ~ x", "y ~ x + z")
    averaged = ll.average([small, large])
    share, row = averaged.weights.iloc[1], averaged.summary().coefficients.loc["z"]
    assert 0.03 < share < 0.999
    close(row["estimate"], share * large.coef["z"])
    areas = share * stats.norm.cdf(row[["lower", "upper"]], large.coef["z"], large.se["z"])
    for limit, area, wanted in zip(row[["lower", "upper"]], areas, (0.025, 0.975), strict=True):
        if limit == 0:
            assert area < wanted < area + 1 - share
        else:
            close(area + (1 - share) * (limit > 0), wanted)


def test_a_selection_is_averaged_on_the_rows_that_all_its_candidates_had():
    rows = ROWS.assign(z=ROWS["z"].mask(ROWS.index < 9))
    selection = ll.select(ll.fit("y ~ x + z + f", rows), "all", "aicc")
    averaged = ll.average(selection)
    close(averaged.weights, selection.table["weight"])
    close(averaged.coef[selection.average.index], selection.average["estimate"])
    close(averaged.se[selection.average.index], selection.average["se"])
    by_hand = ll.average(fits_of(*selection.table["formula"], rows=rows.dropna()))
    close(averaged.predict(NEW)[LIMITS], by_hand.predict(NEW)[LIMITS])
    best = ll.average(selection, delta=4)
    assert len(best.weights) == (selection.table["delta"] <= 4).sum() < len(selection.table)
    close(best.weights.sum(), 1)


def test_a_row_that_one_model_cannot_estimate_is_missing():
    first = ROWS["f"].iloc[0]
    rows = ROWS.assign(soil=np.where((ROWS["z"] > 3) & (ROWS["f"] != first), "wet", "dry"))
    with pytest.warns(ll.LogitlabWarning):
        found = ll.average(fits_of("y ~ f + soil", "y ~ f * soil", rows=rows)).predict(
            {"f": first, "soil": ["dry", "wet"]}
        )
    assert found["probability"].isna().tolist() == [False, True]
    assert "not estimable" in found["remark"].iloc[1]


def test_fits_to_tables_with_different_further_columns_are_averaged():
    fits = [ll.fit("y ~ x + u", ROWS.assign(u=ROWS["z"] ** 2)), ll.fit("y ~ x + v", ROWS.assign(v=ROWS["z"] ** 0.5))]
    averaged = ll.average(fits)
    close(
        averaged.predict()["probability"], averaged.weights @ np.array([fit.predict()["probability"] for fit in fits])
    )


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (lambda: [], ll.OptionError, "Give the fits"),
        (lambda: [ll.fit("y ~ x", ROWS), ll.fit("y ~ x", ROWS[1:])], ll.OptionError, "different rows"),
        (lambda: [ll.fit("y ~ x", ROWS), ll.fit("y ~ x", ROWS.assign(x=2 * ROWS["x"]))], ll.DataError, "same values"),
        (
            lambda: [ll.fit("y ~ x", ROWS), ll.fit("y ~ x", ROWS.assign(x=ROWS["x"].to_numpy()[::-1]))],
            ll.LogitlabError,
            "one table",
        ),
        (
            lambda: [ll.fit("y ~ x", ROWS), ll.fit("y ~ x", ROWS, interval=2, survival=False)],
            ll.OptionError,
            "interval",
        ),
        (lambda: fits_of("y ~ x", "y ~ z", method=ll.Ridge(1.0)), ll.NotApplicableError, "no maximized"),
        (lambda: ll.select(ll.fit("y ~ x + z", ROWS)), ll.NotApplicableError, 'search="all"'),
    ],
)
def test_what_cannot_be_averaged_is_refused(given, error, words):
    with pytest.raises(error, match=words):
        ll.average(given())


def test_a_saved_average_opens_with_its_rows_and_an_edited_one_does_not():
    averaged = ll.average(fits_of("y ~ x", "y ~ x + f"))
    averaged.save("average.json")
    again = ll.load("average.json", ROWS)
    close(again.effect("x", kind="average").table[LIMITS], averaged.effect("x", kind="average").table[LIMITS])
    assert repr(again) == repr(averaged)
    document = json.loads(Path("average.json").read_text())
    document["model"]["members"][0]["weight"] = 0.9
    Path("average.json").write_text(json.dumps(document))
    with pytest.raises(ll.ModelFileError):
        ll.load("average.json")


def test_a_comparison_takes_names_sorts_and_draws_its_weights():
    fits = dict(zip(["none", "$x$ and z", "x"], fits_of("y ~ 1", "y ~ x + z", "y ~ x"), strict=True))
    table, in_order = ll.compare(fits, sort=True), ll.compare(fits)
    assert list(in_order.index) == list(fits)
    pd.testing.assert_frame_equal(table, in_order.sort_values("aic"))
    assert table.loc["$x$ and z", "against"] == "x"
    close([bar.get_width() for bar in ll.plot(in_order).axes[0].patches], table["weight"])


def test_the_commands_give_the_same_average(capsys):
    ROWS.to_csv("rows.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    named = ["small = y ~ x", "y ~ x + poly(z, degree = 2)"]
    assert run(["compare", "rows.csv", *named, "--sort", "--plot", "weights.png"]) == 0
    assert run(["average", "rows.csv", *named, "--save", "average.json"]) == 0
    assert capsys.readouterr().out.count("\nsmall ") == 2
    assert run(["predict", "average.json", "new.csv", "-o", "out.csv"]) == 0
    expected = ll.average(fits_of("y ~ x", named[1])).predict(NEW)
    close(pd.read_csv("out.csv")[LIMITS], expected[LIMITS])
    assert run(["average", "rows.csv", "y ~ x + f", "--means", "f", "-o", "means.csv"]) == 0
    subsets = ll.average(fits_of("y ~ 1", "y ~ x", "y ~ f", "y ~ x + f"))
    close(pd.read_csv("means.csv")[LIMITS], subsets.means("f").table[LIMITS])
