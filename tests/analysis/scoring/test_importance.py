"""Permutation importance and the Boyce index, against their definitions written out."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import as_single_trials, attempt, close, simulated

import logitlab as ll


def rows(seed, count=1500):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 3)), columns=["strong", "weak", "noise"])
    return frame.assign(y=random.binomial(1, special.expit(2 * frame["strong"] + 0.7 * frame["weak"])))


def test_importance_is_the_mean_loss_over_all_exchanges():
    fit, test = ll.fit("y ~ strong + weak + noise", rows(1)), rows(2, 300)
    found = fit.importance(new=test, shuffles=300, seed=1)
    link, sign = fit.predict(test)["link"].to_numpy(), 2 * test["y"].to_numpy()[:, None] - 1
    close(found.log_loss, fit.evaluate(test).log_loss)
    for name in ("strong", "weak", "noise"):
        part = fit.coef[name] * test[name].to_numpy()
        expected = -special.log_expit(sign * ((link - part)[:, None] + part)).mean() - found.log_loss
        close(found.table.loc[name, "importance"], expected, 0.03, 2e-4)


def test_a_predictor_that_was_fitted_to_noise_has_no_importance_on_held_out_rows():
    frame = rows(3, 400).assign(label=lambda own: "L" + (own.index % 25).astype(str))
    fit = ll.fit("y ~ weak + label", frame)
    assert fit.importance(new=frame, seed=1).table.loc["label", "importance"] > 0.03
    assert fit.importance(seed=1).table.loc["label", "importance"] < 0.015


def test_a_predictor_that_is_constant_within_blocks_still_counts():
    frame = rows(4).assign(strong=lambda own: own["strong"].round(1).clip(-1.5, 1.5))
    found = ll.fit("y ~ strong + weak", frame).importance(ll.blocks("strong", 31), seed=1, shuffles=1)
    assert list(found.table.index) == ["strong", "weak"]
    assert found.table["share"].sum() == pytest.approx(1)


def test_importance_needs_predictors_and_one_source_of_rows():
    with pytest.raises(ll.NotApplicableError, match="no predictors"):
        ll.fit("y ~ 1", rows(1)).importance()
    with pytest.raises(ll.OptionError, match="either"):
        ll.fit("y ~ weak", rows(1)).importance(ll.folds(), new=rows(2))


def test_the_boyce_index_is_the_rank_correlation_of_predicted_over_expected():
    fit, test = ll.fit("y ~ weak", rows(1)), rows(2, 200)
    score = fit.predict(test)["probability"]
    width, ratios = np.ptp(score) / 10, []
    for start in np.linspace(score.min(), score.max() - width, 101):
        if (inside := score.between(start - 1e-12, start + width + 1e-12)).any():
            ratios.append(round(inside[test["y"] == 1].mean() / inside.mean(), 9))
    kept = [ratio for ratio, following in zip(ratios, [*ratios[1:], None], strict=True) if ratio != following]
    close(fit.evaluate(test).boyce, stats.spearmanr(kept, range(len(kept))).statistic)
    assert fit.evaluate(test.assign(y=1 - test["y"])).boyce < 0


def test_the_boyce_index_of_counts_is_that_of_their_trials():
    counts = simulated()
    close(
        ll.fit("k ~ x", counts, trials="n").evaluate().boyce, ll.fit("y ~ x", as_single_trials(counts)).evaluate().boyce
    )
    assert ll.fit("y ~ 1", counts).evaluate().boyce is None


def test_a_term_that_is_dropped_as_aliased_changes_no_importance():
    plain, doubled = (
        attempt(lambda formula=formula: ll.fit(formula, rows(1, 300)))[0].importance(ll.folds(2), seed=1).table
        for formula in ("y ~ ns(strong, 3) + weak", "y ~ ns(strong, 3) + weak + I(2 * strong)")
    )
    close(doubled["importance"], plain["importance"], 1e-6)
