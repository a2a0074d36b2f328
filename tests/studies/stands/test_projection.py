import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from multilevel_data import huge_counts
from scipy import special
from support import attempt, close, data, needs_shared, repeated

import logitlab as ll
from logitlab.numerics.likelihood.links import LINKS

NUMBERS = ["survivors", "lower", "upper"]
COEF = {"(Intercept)": -2.5, "x": 0.6}
SURE = np.zeros((2, 2))


def stands(seed, count=30, size=30, slope_sd=0.0, plot_sd=0.0):
    """Trees with their `true` chance of dying in a period, and whether they did in the last one."""
    random = np.random.default_rng(seed)
    plot, x = np.arange(count * size) * 3 // size, random.normal(size=count * size)
    own = random.normal(0, [1.0, slope_sd], (count, 2))[plot // 3]
    true = ll.inverse_logit(-2 + own[:, 0] + (0.6 + own[:, 1]) * x + random.normal(0, plot_sd, 3 * count)[plot])
    return pd.DataFrame({"stand": plot // 3, "plot": plot, "x": x, "true": true, "dead": random.binomial(1, true)})


def older(trees):
    return trees.assign(x=trees["x"] - 0.3)


def last(result):
    return result.table[result.table["period"] == result.table["period"].max()]


@pytest.fixture(scope="module")
def history():
    return stands(0, slope_sd=0.6, plot_sd=0.7)


@pytest.fixture(scope="module")
def trees(history):
    return history.drop(columns="dead")


@pytest.fixture(scope="module")
def fit(history):
    return ll.fit("dead ~ x + (1 | stand)", history)


def test_rows_marked_as_dead_are_left_out(fit, history, trees):
    result = ll.project(fit, history, 3)
    close(result.table[NUMBERS], ll.project(fit, trees[history["dead"] == 0], 3).table[NUMBERS])
    assert f"{history['dead'].sum()} rows" in result.notes[0]


@pytest.mark.parametrize("term", ["", "+ (1 | stand)", "+ (x | stand)"])
def test_a_model_of_survival_projects_as_its_mirror_does(history, term):
    deaths = ll.fit(f"dead ~ x {term}", history, interval=2)
    survival = ll.fit(f"dead ~ x {term}", history, interval=2, event=0, survival=True)
    found, expected = (ll.project(fit, history, 3, seed=1, replicates=4000).table for fit in (survival, deaths))
    close(found["survivors"], expected["survivors"], 1e-4)
    close(found[["lower", "upper"]], expected[["lower", "upper"]], 0.15 if "x" in term else 1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_one_tree_of_a_plain_model_has_the_limits_of_its_prediction(trees, link):
    plain = ll.fit("dead ~ x + offset(plot / 99)", stands(0, slope_sd=0.6, plot_sd=0.7), link=link, interval=2)
    table = ll.project(plain, trees.iloc[:1], 4, interval=3, level=0.9).table
    assert list(table.columns) == ["period", *NUMBERS, "deaths", "removals", "recruits"]
    close(table.loc[0, NUMBERS], 1)
    for period in range(1, 5):
        chance = plain.predict(trees.iloc[:1], interval=3 * period, level=0.9).iloc[0]
        close(table.loc[period, NUMBERS], 1 - chance[["probability", "upper", "lower"]])


@pytest.mark.parametrize("link", LINKS)
def test_a_new_stand_keeps_one_effect_through_all_periods(link):
    model = ll.from_coefficients("dead ~ x", COEF, SURE, {"stand": 1.5}, link=link)
    rows = pd.DataFrame({"stand": "a", "x": [-1.0, 0.0, 2.0], "n": [10, 25.5, 3]})
    found = ll.project(model, rows, 8, older, expansion="n", interval=2).table

    def survivors(scores):
        x = rows["x"].to_numpy() - 0.3 * np.arange(8)[:, None]
        eta = -2.5 + 0.6 * x + np.sqrt(1.5) * scores[:, None, None]
        return np.cumprod(1 - LINKS[link].probability(eta, 2), axis=1) @ rows["n"].to_numpy()

    scores = np.linspace(-9, 9, 2001)
    close(found["survivors"], [38.5, *special.softmax(-(scores**2) / 2) @ survivors(scores)], 2e-5)
    close(found[["upper", "lower"]][1:].T, survivors(special.ndtri([0.025, 0.975])), 0, 0.05)


@needs_shared
def test_fifty_years_on_the_peatland_stands():
    rows = data("methods/data/peatland_sim.csv")
    formula, coef = "dead ~ I(1/dbh_mm) + balrat + g + g_b + dw", [-6.808, 42.1, 2.137, 0.132, 2.17, -0.125]
    model = ll.from_coefficients(formula, coef, variances={"stand": 1.579})
    result = ll.project(model, rows.drop(columns="dead"), 10)
    assert round(last(result)["survivors"].sum() / len(rows), 2) == 0.82
    assert round(np.mean((1 - model.predict(rows)["probability"]) ** 10), 2) == 0.78
    assert result.table[["lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("term", ["(1 | stand)", "(x | stand)", "(1 | stand/plot)", "(1 | stand) + (1 | year)"])
@pytest.mark.parametrize("target", ["group", "population", "typical"])
def test_without_growth_it_is_a_prediction_over_the_whole_time(history, term, target):
    rows = history.assign(year=history.index % 7)
    model, rows = ll.fit(f"dead ~ x + {term}", rows[rows["stand"] < 25]), rows[rows["stand"] > 20]
    expected = (1 - model.predict(rows, target, interval=6)["probability"]).groupby(rows["stand"]).sum()
    found = last(ll.project(model, rows.drop(columns="dead"), 3, interval=2, target=target, seed=1))
    assert found["stand"].tolist() == expected.index.tolist()
    close(found["survivors"], expected, 2e-5)
    rows = rows.drop(columns="dead")
    drawn = last(ll.project(model, rows, 3, mode="stochastic", interval=2, target=target, seed=1, replicates=10_000))
    close(drawn["survivors"], expected, 0, 0.6)
    assert (drawn["upper"] - drawn["lower"] > found["upper"] - found["lower"]).all()
    assert (drawn[["lower", "upper"]] % 1 == 0).all(axis=None)


@pytest.mark.parametrize("grow", [None, older])
def test_quadrature_and_simulation_give_the_same_limits(trees, fit, grow):
    rows = trees[trees["stand"] < 4].assign(
        stand=lambda rows: rows["stand"].replace(3, 99), x=lambda rows: rows["x"] + 1
    )
    exact = ll.project(fit, rows, 5, grow)
    drawn = ll.project(fit, rows.assign(copy=rows["stand"]), 5, grow, by="copy", replicates=20_000, seed=0)
    assert exact.seed is None
    assert drawn.seed == 0
    close(drawn.table[NUMBERS], exact.table[NUMBERS], 0, 0.45)


@pytest.mark.parametrize(
    ("term", "design"),
    [("(1 | stand)", {}), ("(x | stand)", {"slope_sd": 0.6}), ("(1 | stand/plot)", {"plot_sd": 0.8})],
)
def test_limits_cover_the_expected_and_the_actual_survivors(term, design):
    covered = []
    for seed in range(100):
        rows = stands(seed, 50, **design)
        model, survival = ll.fit(f"dead ~ x + {term}", rows[rows["stand"] < 40]), (1 - rows["true"]) ** 4
        actual = survival > np.random.default_rng([seed, 1]).random(len(rows))
        for mode, truth in (("expected", survival), ("stochastic", actual)):
            found = last(
                ll.project(model, rows.drop(columns="dead"), 2, None, mode, interval=2, seed=seed, replicates=199)
            )
            covered.append(truth.groupby(rows["stand"]).sum().between(*found[["lower", "upper"]].to_numpy().T).mean())
    assert 0.925 < np.mean(covered[::2]) < 0.97
    assert 0.94 < np.mean(covered[1::2]) < 0.985  # Limits that are whole numbers cover a little more.


def test_grow_sees_the_expected_survivors_and_may_sort_thin_and_recruit(trees, fit):
    rows, seen = trees[trees["stand"] < 2], []

    def manage(given, period):
        seen.append((period, given["expansion"].sum()))
        kept = given[given["stand"] == 0].sample(frac=1, random_state=0)
        recruit = pd.DataFrame({"stand": [1], "x": [0.5]})
        return pd.concat([kept.assign(expansion=kept["expansion"] / 2), recruit], ignore_index=True)

    managed, left_alone = (
        ll.project(fit, rows, 3, grow).table.set_index(["stand", "period"])[NUMBERS] for grow in (manage, None)
    )
    close(seen, [(period, managed["survivors"].xs(period, level=1).sum()) for period in (1, 2)])
    close(managed.loc[0], left_alone.loc[0].mul([1, 1, 0.5, 0.25], axis=0))
    recruit = fit.predict({"stand": [1], "x": [0.5]}).iloc[0]
    close(managed.loc[(1, 3)], 1 - recruit[["probability", "upper", "lower"]], 2e-3)
    assert "expansion" not in rows


def test_in_the_stochastic_mode_grow_sees_each_replicates_own_survivors(trees, fit):
    sizes = []

    def count(given):
        sizes.append(len(given))
        return given[["stand", "x"]]

    table = ll.project(fit, trees, 2, count, "stochastic", by=[], replicates=40, seed=1).table
    close(table.loc[1, NUMBERS], [np.mean(sizes), min(sizes), max(sizes)])


def test_a_group_that_grow_brings_in_gets_a_fresh_effect():
    model = ll.from_coefficients("dead ~ x", COEF, SURE, {"year": 2.0})
    rows, options = {"year": [0], "x": [1.0]}, {"by": [], "seed": 0, "replicates": 20_000}
    found = ll.project(model, rows, 5, lambda trees, period: trees.assign(year=period), **options).table
    close(found["survivors"], (1 - model.predict(rows)["probability"].item()) ** np.arange(6), 0.02)


def test_expansion_factors_and_counts(trees, fit):
    rows = trees[trees["stand"] < 3].assign(n=lambda rows: 1 + rows.index % 9)
    written_out = ll.project(fit, repeated(rows, "n").iloc[::-1], 3).table
    close(ll.project(fit, rows, 3, expansion="n").table, written_out)
    close(ll.project(fit, rows.rename(columns={"n": "expansion"}), 3).table, written_out)
    options = {"mode": "stochastic", "seed": 0, "replicates": 4000}
    single = ll.project(fit, repeated(rows, "n"), 3, **options).table
    close(ll.project(fit, rows, 3, count="n", **options).table, single, 0, 4)
    scaled = ll.project(fit, rows.assign(n=25), 3, expansion="n", **options).table
    close(scaled[NUMBERS], 25 * ll.project(fit, rows, 3, **options).table[NUMBERS])


def test_units_of_several_columns_add_up(trees, fit):
    rows = trees.assign(kind=np.where(trees["x"] > 0, "pine", "birch"))
    parts, whole = ll.project(fit, rows, 2, older, by=["stand", "kind"]).table, ll.project(fit, rows, 2, older).table
    close(parts.groupby(["stand", "period"])["survivors"].sum(), whole["survivors"])
    total = ll.project(fit, rows, 2, by=[], seed=0).table
    stand_by_stand = ll.project(fit, rows, 2).table.groupby("period")[NUMBERS].sum()
    close(total["survivors"], stand_by_stand["survivors"], 1e-6)
    assert stand_by_stand["lower"][2] < total["lower"][2] < total["upper"][2] < stand_by_stand["upper"][2]


def test_rows_without_their_group_are_one_new_group(trees, fit):
    nameless = ll.project(fit, trees[["x"]], 3, older)
    close(nameless.table[NUMBERS], ll.project(fit, trees.assign(stand="new"), 3, older).table[NUMBERS])
    assert "share a new group" in nameless.notes[0]


def test_calibration_and_saving_carry_over(trees, fit):
    rows = trees[trees["stand"] == 0].assign(stand="new", dead=0)
    fit.calibrate(rows).save("local.json")
    before, after = (last(ll.project(model, rows, 5)).iloc[0] for model in (fit, ll.load("local.json")))
    assert after["survivors"] > before["survivors"]
    assert after["upper"] - after["lower"] < before["upper"] - before["lower"]


def test_a_bayesian_fit_follows_its_draws(history, trees):
    pytest.importorskip("nutpie")
    model = attempt(lambda: ll.fit("dead ~ x + (1 | stand)", history, method=ll.Bayes(500, 2, seed=1)))[0]
    draws, rows = model._fitted.estimate.draws, trees[trees["stand"] == 3]
    eta = draws.coef[..., :1] + draws.coef[..., 1:] * rows["x"].to_numpy() + draws.effects[0][:, :, 3]
    sums = np.sort(np.sum(ll.inverse_logit(-eta) ** 4, axis=-1), axis=None)
    close(last(ll.project(model, rows, 4, seed=1))[NUMBERS].iloc[0], [sums.mean(), sums[24], sums[-25]])
    new = rows.assign(stand="new", dead=0)
    local = model.calibrate(new)
    assert (
        last(ll.project(local, new, 4, seed=1))["lower"].item()
        > last(ll.project(model, new, 4, seed=1))["lower"].item()
    )
    assert local.group_effects.table.set_index("level").loc["new", "estimate"] < -0.5


def test_the_seed_decides_the_result_whoever_computes_it(trees, fit):
    def run(**options):
        return ll.project(fit, trees, 2, mode="stochastic", replicates=600, **options)

    first = run()
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert all(run(seed=first.seed, executor=pool).table.equals(first.table) for pool in (threads, process))
    assert not run(seed=first.seed + 1).table.equals(first.table)


@pytest.mark.parametrize(
    ("response", "event", "warned"),
    [
        ("alive", None, True),
        ("alive", 0, False),
        ("dead", 0, True),
        ("status", "living", True),
        ("status", "dead", False),
        ("cbind(alive, dead)", None, True),
        ("cbind(dead, alive)", None, False),
        ("dead == 0", None, True),
        ("alive == 0", None, False),
        ('status != "dead"', None, True),
    ],
)
def test_those_who_model_survival_are_told(history, trees, response, event, warned):
    rows = history.assign(alive=1 - history["dead"], status=np.where(history["dead"], "dead", "living"))
    model = ll.fit(f"{response} ~ x", rows, event=event)
    result, _, warnings = attempt(lambda: ll.project(model, rows, 2))
    assert any("must be the death" in text for text in warnings) == warned
    assert "The death" in repr(result)


def test_a_population_averaged_fit_warns_of_what_it_leaves_out(history, trees):
    with pytest.warns(ll.LogitlabWarning, match="no group effect that could persist"):
        assert ll.project(ll.fit("dead ~ x", history, method=ll.Gee("stand")), trees, 2).by == ("stand",)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": [np.nan, 1]}, {}, '"x" is missing in row 1'),
        ({"stand": [1, None]}, {}, '"stand" is missing in row 2'),
        ({"n": [1, -1]}, {"expansion": "n"}, '"n" must be a number, zero or more.*row 2'),
        ({"n": [1, 1.5]}, {"count": "n", "mode": "stochastic"}, "whole number"),
        ({}, {"periods": 2.5}, "periods="),
        ({}, {"mode": "random"}, "mode="),
        ({}, {"interval": 0}, "interval="),
        ({}, {"by": "period"}, "its own column"),
        ({}, {"grow": 0.8}, "takes a function"),
        ({}, {"grow": lambda trees: None}, "must return the table"),
        ({}, {"grow": lambda trees: trees.drop(columns="x")}, 'after period 1.*no column "x"'),
        ({}, {"grow": lambda trees: trees[["stand", "x"]][:1]}, "keep the column _row"),
        ({"expansion": [9, 9]}, {"grow": lambda trees: pd.concat([trees, trees[["stand", "x"]]])}, "must be a number"),
        ({}, {"grow": lambda trees: trees.assign(stand=7)}, "did not occur at the start"),
    ],
)
def test_bad_input_is_explained(fit, change, options, message):
    with pytest.raises(ll.LogitlabError, match=message):
        ll.project(fit, {"stand": [1, 2], "x": [0.0, 1.0]} | change, **{"periods": 3} | options)


@pytest.mark.parametrize("options", [{}, {"mode": "stochastic", "replicates": 9}, {"by": [], "replicates": 9}])
def test_no_periods_and_a_clear_cut(trees, fit, options):
    assert ll.project(fit, trees, 0, **options).table["survivors"].sum() == len(trees)
    close(last(ll.project(fit, trees, 3, lambda given: given[:0], **options))[NUMBERS], 0)


def test_pictures_draw_the_table(trees, fit):
    result = ll.project(fit, trees, 4, interval=5)
    assert len(ll.plot(result).axes) == 9
    (axes,) = ll.plot(result, groups=[7]).axes
    close(axes.lines[0].get_xydata(), result.table.query("stand == 7")[["period", "survivors"]] * [5, 1])
    totals = result.table.groupby("period")["survivors"].sum()
    close(ll.plot(result, "survival").axes[0].lines[0].get_ydata(), totals / len(trees))
    with pytest.raises(ll.OptionError, match="groups="):
        ll.plot(result, groups="nowhere")


def test_limits_hold_their_estimate_when_deaths_are_very_rare():
    model, rows = (
        ll.from_coefficients("dead ~ x", COEF, SURE, {"stand": 25.0}),
        {"stand": [1], "x": [-16.0], "dead": [0]},
    )
    drawn = last(ll.project(model, rows, 1, mode="stochastic", seed=0)).iloc[0]
    assert 0 == drawn["lower"] < 0.975 < drawn["survivors"] < drawn["upper"] == 1
    chance = model.calibrate(safe := rows | {"x": [-100.0]}).predict(safe).iloc[0]
    assert chance["lower"] < chance["probability"] == chance["upper"]


def test_a_new_stands_limits_are_students_where_the_sd_is_estimated():
    frame, effects = huge_counts(10**6)
    model = ll.fit("k ~ x + (1 | g)", frame, trials="n")
    found = last(ll.project(model, {"g": ["new"], "x": [0.0]}, 1))[["upper", "lower"]]
    # Student's limits for one more value of a normal sample, with the SD of maximum likelihood.
    reach = special.stdtrit(19, 0.975) * effects.std() * np.sqrt(1 + 1 / 20)
    close(np.diff(special.logit(1 - found)) / 2, reach, 0.02)
