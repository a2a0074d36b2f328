import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import (
    SHARED,
    as_single_trials,
    close,
    each_of,
    each_reference,
    fit_reference,
    needs_shared,
    repeated,
    simulated,
)

import logitlab as ll

QUICK = {"seed": 1, "replicates": 19}


@each_reference("diagnostics", kind="residuals")
def test_residuals_agree_with_r(case):
    table = fit_reference(case).residuals().table.rename(columns={"leverage": "hat", "cooks_distance": "cooks"})
    for key, values in case["expected"].items():
        close(table[key], values)


@each_of("reference/diagnostics.json", lambda case: case["options"]["kind"] != "residuals")
def test_inflation_and_curvature_agree_with_car(case):
    check, expected = fit_reference(case).check(**QUICK), case["expected"]
    found = (
        check.vif.loc[expected["terms"]] if "terms" in expected else check.curvature.loc[case["options"]["variable"]]
    )
    for key in expected.keys() - {"terms"}:
        close(found[key], expected[key])


@each_reference("gof")
def test_tests_of_fit_agree_with_r(case):
    options, expected = case["options"], case["expected"]
    check = fit_reference(case).check(options.get("g", 10), **QUICK)
    test = check.hosmer_lemeshow
    found = {
        "hosmer_lemeshow": lambda: {"statistic": test.statistic, "df": test.df, "p": test.p, **test.table},
        "binned_residuals": lambda: check.binned,
        "le_cessie": lambda: {
            "z": check.le_cessie.statistic,
            "rms_z": check.le_cessie.statistic,
            "p": check.le_cessie.p,
        },
        "pseudo_r2": lambda: {**check.r2, "brier": fit_reference(case).evaluate().brier},
    }[options["kind"]]()
    steps_on_the_way = {"sse", "expected", "sd"} if options["kind"] == "le_cessie" else {"edges"}
    for key in expected.keys() - steps_on_the_way:
        close(found[key], expected[key], 1e-6)


@each_of("cases/cases.json", lambda case: "hosmer_lemeshow" in case["name"])
def test_ties_are_never_split(case):
    frame = ll.read_table(SHARED / "cases" / case["file"])
    for rows in (frame, frame.sample(frac=1, random_state=1)):
        test = ll.fit(case["formula"], rows).check(**QUICK).hosmer_lemeshow
        for key, value in case["expect"].get("hosmer_lemeshow", {}).items():
            close(getattr(test, key), value, 1e-6)
        assert ("5 groups were used" if test.p else "too few distinct predictions") in test.remark
        assert (test.p is None) == ("two_values" in case["name"])


@needs_shared
def test_the_published_hosmer_lemeshow_test_and_known_overdispersion():
    test = ll.fit("observed ~ voc", SHARED / "data/moose.csv").check(8, **QUICK).hosmer_lemeshow
    close([test.statistic, test.df, test.p], [3.2505, 6, 0.7768], 0, 5e-5)
    problems = ll.fit("germ ~ gen * extract", SHARED / "data/orobanche.csv", trials="n").check(seed=1).problems
    assert [problem.check for problem in problems] == ["overdispersion"]


def test_counts_and_weights_give_the_checks_of_the_rows_written_out():
    frame = simulated(80)
    pairs = [
        (ll.fit("k ~ x + f", frame, trials="n"), ll.fit("y ~ x + f", as_single_trials(frame))),
        (ll.fit("y ~ x + f", frame, weights="w"), ll.fit("y ~ x + f", repeated(frame, "w"))),
    ]
    for short, long in pairs:
        a, b = short.check(**QUICK), long.check(**QUICK)
        close(a.table["statistic"][:5], b.table["statistic"][:5], 1e-6)
        for part in ("curvature", "vif", "binned", "r2"):
            close(getattr(a, part), getattr(b, part), 1e-6)
    columns = ["pearson", "studentized", "leverage", "cooks_distance"]
    close(repeated(short.residuals().table.assign(w=frame["w"]), "w")[columns], long.residuals().table[columns], 1e-6)


def test_tests_that_do_not_apply_say_why():
    check = ll.fit("y ~ x", simulated()).check(**QUICK)
    assert (check.deviance.p, check.overdispersion.p, check.dispersion) == (None, None, None)
    assert "too few events or trials each" in " ".join(repr(check).split())


def test_a_model_that_fits_every_cell_exactly_has_no_test_of_fit():
    assert ll.fit("y ~ f * factor(w)", simulated()).check(**QUICK).table["p"].isna().all()


def test_quantile_residuals_are_normal_under_the_model():
    fit = ll.fit("k ~ x + z + f", simulated(3000), trials="n")
    assert stats.kstest(fit.residuals(seed=1).table["quantile"], "norm").pvalue > 0.05


def world(seed, rows=200, trials=1, square=0.0, noise=0.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": random.normal(size=rows), "z": random.normal(size=rows), "f": random.choice(["a", "b"], rows)}
    )
    eta = -0.3 + 1.2 * frame["x"] - 0.5 * frame["z"] + square * frame["x"] ** 2 + noise * random.normal(size=rows)
    return frame.assign(y=random.binomial(trials, ll.inverse_logit(eta)))


def found(frame, trials=1, replicates=99):
    fit = ll.fit("y ~ x + z + f", frame, trials=None if trials == 1 else trials)
    return [problem.check for problem in fit.check(seed=1, replicates=replicates).problems]


@pytest.mark.parametrize(("rows", "trials", "runs"), [(200, 1, 150), (40, 15, 150), (6000, 1, 60), (6000, 4, 60)])
def test_a_correct_model_seldom_raises_an_alarm(rows, trials, runs):
    alarms = sum(bool(found(world(seed, rows, trials), trials, 149)) for seed in range(runs))
    assert alarms <= stats.binom.ppf(0.9, runs, 0.1)


def test_a_missing_square_overdispersion_and_a_gross_outlier_are_found():
    def spoiled(seed):
        frame = world(seed)
        frame.loc[9, ["x", "y"]] = (7, 40, 900)[seed % 3], 0
        return frame

    assert sum(found(world(seed, 300, square=-0.7))[:1] == ["curvature"] for seed in range(20)) >= 18
    assert sum(found(world(seed, 40, 15, noise=0.9), 15)[:1] == ["overdispersion"] for seed in range(20)) >= 17
    assert sum("outlier" in found(spoiled(seed)) for seed in range(20)) >= 18
    assert "overdispersion" in found(world(1, 6000, 4, noise=0.7), 4)


def test_the_remedy_for_curvature_can_be_pasted():
    frame = world(1, 300, square=-0.7)
    remedy = ll.fit("y ~ x + z", frame).check(seed=1).problems[0].remedy
    assert ll.fit(remedy.split('"')[1], frame).check(seed=1).problems == []


def test_few_events_and_collinearity():
    frame = world(2, 50).assign(twin=lambda rows: rows["z"] + np.random.default_rng(9).normal(0, 0.05, 50))
    problems = ll.fit("y ~ x + z + twin", frame).check(seed=1).problems
    assert [problem.check for problem in problems][-2:] == ["few events", "collinearity"]
