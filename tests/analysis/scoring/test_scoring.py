import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import (
    SHARED,
    as_single_trials,
    close,
    data,
    each_of,
    each_reference,
    fit_reference,
    needs_shared,
    repeated,
    simulated,
)

import logitlab as ll


@each_reference("roc", kind="roc")
def test_curves_agree_with_proc(case):
    fit, expected = fit_reference(case), case["expected"]
    new = data(case["data"]).query(case["options"]["evaluate_on"]) if "evaluate_on" in case["options"] else None
    roc = fit.evaluate(new).roc
    close(
        [roc.auc, roc.se, roc.lower, roc.upper], [expected[key] for key in ("auc", "auc_se", "auc_lower", "auc_upper")]
    )
    assert len(roc.table) == expected["n_points"]
    for key, values in expected.get("curve", {}).items():
        close(roc.table[key], values)
    best = roc.best("youden", replicates=20)
    close(
        [best.threshold, best.sensitivity],
        [expected["youden"][key][0] for key in ("threshold_observed", "sensitivity")],
    )
    for table in expected["confusion"]:
        result = fit.evaluate(new, table["threshold"])
        assert {key: getattr(result, key) for key in table} == table


@each_reference("roc", kind="paired_delong")
def test_the_paired_test_agrees_with_proc(case):
    first, second = (
        fit_reference(case, formula).evaluate().roc for formula in (None, case["options"]["other_formula"])
    )
    test, expected = first.compare(second), case["expected"]
    close([test.statistic, test.p, test.lower, test.upper], [expected["z"], expected["p"], *expected["difference_ci"]])


@each_of("cases/cases.json", lambda case: {"auc", "newdata_auc"} & case["expect"].keys())
def test_the_hard_cases_auc(case):
    fit, expect = ll.fit(case["formula"], SHARED / "cases" / case["file"], **case["options"]), case["expect"]
    close(fit.evaluate(expect.get("newdata")).auc, expect.get("auc") or expect["newdata_auc"], 1e-6)


def test_measures_agree_with_scikit_learn():
    fit, new = ll.fit("y ~ f + factor(w) + I(x > 0)", simulated()), simulated(seed=1)
    result, p, y = fit.evaluate(new, 0.4, by="n"), fit.predict(new)["probability"], new["y"]
    by_score = {
        "auc": "roc_auc_score",
        "average_precision": "average_precision_score",
        "brier": "brier_score_loss",
        "log_loss": "log_loss",
    }
    by_class = {
        "f1": "f1_score",
        "kappa": "cohen_kappa_score",
        "precision": "precision_score",
        "correct": "accuracy_score",
    }
    for names, given in ((by_score, p), (by_class, p >= 0.4)):
        close([getattr(result, name) for name in names], [getattr(metrics, name)(y, given) for name in names.values()])
    scored = new.assign(p=p, eta=ll.logit(p))
    close(result.calibration_slope, ll.fit("y ~ eta", scored).coef["eta"], 1e-6)
    close(result.calibration_intercept, ll.fit("y ~ offset(eta)", scored).coef, 1e-6)
    close(result.groups["auc"], [metrics.roc_auc_score(rows["y"], rows["p"]) for _, rows in scored.groupby("n")])
    close([result.bias, result.group_bias], [(y - p).mean(), (y - p).groupby(new["n"]).mean().mean()])
    assert not result.notes
    assert "fitted to" in fit.evaluate().notes[0] == fit.evaluate(simulated()).notes[0]


def test_counts_are_scored_as_their_trials():
    frame = simulated(80)
    counts, single = ll.fit("k ~ x", frame, trials="n").evaluate(), ll.fit("y ~ x", as_single_trials(frame)).evaluate()
    close(counts.table, single.table, 1e-6, 1e-8)
    close([counts.roc.se, *counts.calibration["lower"]], [single.roc.se, *single.calibration["lower"]], 1e-6)
    close(ll.roc(frame["k"], frame["x"], trials=frame["n"]).se, single.roc.se)


def test_each_rule_picks_what_it_says():
    frame = simulated()
    roc = ll.roc(np.where(frame["y"], "dead", "alive"), ll.inverse_logit(frame["x"]), event="dead")
    table = roc.table.set_index("threshold")

    def best(*rule, **options):
        return roc.best(*rule, **options, replicates=200, seed=1)

    assert best("equal").threshold == (table["sensitivity"] - table["specificity"]).abs().idxmin()
    assert best("correct").threshold == table["correct"].idxmax()
    assert best(costs=(1, 4)).threshold == (table["fp"] + 4 * table["fn"]).idxmin()
    assert best(recall=0.9).threshold == table.index[table["recall"] >= 0.9].max()
    share = best("prevalence")
    close([share.threshold, share.upper - share.lower], [frame["y"].mean(), 3.92 * frame["y"].std() / 20], 0.15)
    assert best().lower < best().threshold < best().upper
    assert "Threshold by" in repr(best())


def by_hand(formula, frame, held, **options):
    return ll.fit(formula, frame[~held], **options).evaluate(frame[held], threshold=0.5)


@pytest.mark.parametrize(("formula", "rows"), [("y ~ ns(z, 4) + scale(x)", 300), ("y ~ x + f", 60_000)])
def test_a_fold_is_a_fit_to_the_other_rows(formula, rows):
    frame = simulated(rows)
    result = ll.fit(formula, frame).validate(ll.blocks("w"))
    for level in (1, 2, 3):
        expected = by_hand(formula, frame, frame["w"] == level)
        close(
            result.folds.loc[str(level), ["auc", "brier", "bias"]],
            [expected.auc, expected.brier, expected.bias],
            1e-5,
            1e-8,
        )


def test_a_chosen_threshold_is_learned_inside_the_fold():
    frame = simulated()
    result = ll.fit("y ~ x", frame).validate(ll.holdout("z > 4"), threshold="youden")
    close(result.held_out.threshold, ll.fit("y ~ x", frame[frame["z"] <= 4]).evaluate(threshold="youden").threshold)


@pytest.mark.parametrize("weights", [None, "w"])
def test_folds_are_stratified_and_use_each_row_once(weights):
    frame = simulated()
    folds = ll.fit("y ~ x", frame, weights=weights).validate(ll.folds(7), seed=1).folds
    assert folds["n"].sum() == len(repeated(frame, "w") if weights else frame)
    assert np.ptp(folds["tp"] + folds["fn"]) <= 1


def test_validation_exposes_an_overfitted_model_and_repeats_with_its_seed():
    random = np.random.default_rng(7)
    noise = pd.DataFrame(random.normal(size=(150, 15))).add_prefix("v").assign(y=random.integers(0, 2, 150))
    fit = ll.fit("y ~ .", noise)
    for scheme in (ll.folds(5, repeats=3), ll.bootstrap(30)):
        result = fit.validate(scheme, seed=2)
        assert result.fitted.auc > result.auc + 0.1
        assert result.table.equals(fit.validate(scheme, seed=2).table)


def test_spatial_blocks_are_never_split():
    frame = simulated().assign(
        east=lambda rows: rows["w"] * 10, north=lambda rows: (rows["n"] > 4) * 10 + rows["z"] / 10
    )
    folds = ll.fit("y ~ x", frame).validate(ll.spatial_blocks("east", "north", 5)).folds
    assert sorted(folds["n"]) == sorted(frame.groupby(["w", frame["n"] > 4]).size())


def test_folds_that_fail_are_reported():
    frame = simulated(200).assign(site=np.arange(200) // 40)
    frame.loc[:5, ["f", "y"]] = [["rare", 0], ["rare", 1]] * 3
    with pytest.warns(ll.LogitlabWarning, match="6 held-out rows had a level unseen"):
        assert ll.fit("y ~ x + f", frame).validate(ll.blocks("site")).folds["unseen"].tolist() == [6, 0, 0, 0, 0]
    frame.loc[[1, 3, 5], "site"] = 1
    with pytest.warns(ll.LogitlabWarning, match="2 separated"):
        assert ll.fit("y ~ x + f", frame).validate(ll.blocks("site")).failed == 2
    frame.loc[frame["site"] == 4, "y"] = 0
    assert "1 fold held one class" in ll.fit("y ~ x", frame).validate(ll.blocks("site")).notes[0]


@needs_shared
def test_a_multilevel_model_is_scored_for_new_groups_by_default():
    frame = data("methods/data/peatland_sim.csv")
    fit = ll.fit("dead ~ I(1/dbh_mm) + balrat + g + g_b + dw + (1 | stand)", frame)
    close([fit.evaluate().auc, fit.evaluate(target="group").auc], [0.77, 0.89], 0, 0.005)
    assert fit.validate(seed=1).scheme == "10 folds of whole levels of stand"
