from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import close, data, each_reference, needs_shared, reference, simulated

import logitlab as ll

MORTALITY = ll.example("mortality")
FORMULA = "dead ~ deficit + basal_area"


@each_reference("imbalance")
def test_agrees_with_rs_simulation(case):
    expected, share = case["expected"], case["options"]["percent_zeros"] / 100
    study = ll.balance_study(case["formula"], data(case["data"]), zeros=share, replicates=4000, seed=1)
    found = study.estimates
    close(found["population"], expected["population_coef"])
    assert (
        np.abs(found["mean"] - expected["mean_coef"]) < 4 * np.hypot(found["bias_mcse"], expected["mean_coef_mcse"])
    ).all()
    close(found[["se", "rmse"]].T, [expected["se"], expected["rmse"]], 0.1)
    for (_, row), key in zip(study.prediction.iterrows(), ("in_sample", "on_unsampled_rows"), strict=True):
        for cell, value in expected[key]["mean"].items():
            assert abs(row[cell] - value) < 4 * np.hypot(row[f"{cell}_mcse"], expected[key]["mcse"][cell])


@needs_shared
def test_reproduces_the_papers_table_and_the_cost_of_discarding():
    case = reference("published", "salas_table_1")
    study = ll.balance_study(case["formula"], data(case["data"]), replicates=20_000, seed=1)
    for cell in ("tp", "fp", "tn", "fn", "sensitivity", "specificity"):
        close(study.prediction.query("rows == 'sample'")[cell], case["expected"][cell]["printed"], 0, 0.3)
    assert 1.2 < study.discarding["se_ratio"] < 1.3
    assert "Keep every row" in study.verdict


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_compiled_replicates_are_ordinary_fits(monkeypatch, link):
    frame = simulated(3000).assign(site=np.arange(3000) % 12)
    options = {"size": 500, "zeros": [0.3, 0.6], "replicates": 30, "seed": 2, "link": link}
    quick = ll.balance_study("y ~ x + factor(site) + offset(z / 9)", frame, **options)
    monkeypatch.setattr("logitlab.studies.balance.subsampling._SUSPECT", 0)
    slow = ll.balance_study("y ~ x + factor(site) + offset(z / 9)", frame, **options)
    close(quick.estimates[["mean", "se", "mean_se"]], slow.estimates[["mean", "se", "mean_se"]], 1e-3, 1e-6)
    close(quick.prediction["tp"], slow.prediction["tp"], 1e-4)


def test_a_sample_of_everything_is_the_population():
    frame = simulated()
    study = ll.balance_study("y ~ x", frame, 400, 1 - frame["y"].mean(), 5, seed=1)
    fit = ll.fit("y ~ x", frame)
    close(study.estimates[["mean", "mean_se"]].T, [fit.coef, fit.se], 1e-6)
    close(study.prediction.loc[0, "sensitivity"], 100 * fit.evaluate().sensitivity)


@pytest.mark.parametrize(("correction", "method"), [("prior", "ml"), ("weighting", "ml"), ("prior", "firth")])
def test_corrections_remove_the_intercepts_bias_and_their_errors_are_right(correction, method):
    study = ll.balance_study("y ~ x", simulated(60_000), 600, 0.85, 500, 1, correction=correction, method=method)
    assert (study.estimates["bias"].abs() < 0.2 * study.estimates["se"]).all()
    close(study.estimates["mean_se"], study.estimates["se"], 0.12)


def test_one_seed_gives_one_answer(monkeypatch):
    def run(**options):
        study = ll.balance_study(FORMULA, MORTALITY, replicates=1100, seed=5, **options)
        return study.estimates.to_numpy().tolist(), study.prediction.to_numpy().tolist(), study.verdict

    first = run()
    with ThreadPoolExecutor(3) as pool:
        assert run(executor=pool) == first
    monkeypatch.setenv("LOGITLAB_THREADS", "1")
    assert run() == first


def test_separated_samples_are_counted_and_left_out():
    with pytest.warns(ll.LogitlabWarning, match="samples separated"):
        study = ll.balance_study("y ~ x + f", simulated(), 20, 0.8, 300, seed=1)
    assert study.replicates.iloc[0, 1:].sum() == 300
    assert study.replicates["separated"][0] > 50
    assert study.estimates["rmse"].max() < 5  # A separated fit stops with coefficients of 30 or more.


def test_a_size_that_the_data_cannot_supply():
    largest = int(MORTALITY["dead"].sum() / 0.9)
    with pytest.raises(ll.OptionError, match=f"largest they can supply is size={largest}"):
        ll.balance_study(FORMULA, MORTALITY, size=9000)


def test_balance_splits_the_rows():
    drawn = ll.balance(MORTALITY, "dead", share=0.25, seed=1, size=2000)
    assert (len(drawn.sample), drawn.sample["dead"].mean(), drawn.prevalence) == (2000, 0.25, MORTALITY["dead"].mean())
    assert sorted([*drawn.sample.index, *drawn.rest.index]) == list(MORTALITY.index)


def test_the_prior_correction_has_its_closed_form_and_reaches_everything():
    drawn = ll.balance(MORTALITY, "dead", seed=1)
    plain, fit = ll.fit(FORMULA, drawn.sample), ll.fit(FORMULA, drawn.sample, prevalence=drawn.prevalence)
    close(fit.coef - plain.coef, [ll.logit(drawn.prevalence), 0, 0])
    close(plain.vcov - fit.vcov, np.diag([4 / len(drawn.sample), 0, 0]))
    close(fit.check(seed=1).table["statistic"], plain.check(seed=1).table["statistic"], 1e-6, gaps=True)
    close(fit.tests(), plain.tests(), 1e-6)
    close([fit.evaluate().bias, fit.validate(seed=1).held_out.bias], 0, 0, 0.004)
    fit.save("model.json")
    close(ll.load("model.json").predict(MORTALITY)["probability"].mean(), drawn.prevalence, 0.02)
    close(
        fit.marginal_effects().table["estimate"], ll.fit(FORMULA, MORTALITY).marginal_effects().table["estimate"], 0.1
    )


@pytest.mark.parametrize("options", [{"link": "cloglog"}, {"interval": 3}])
def test_other_models_are_weighted(options):
    drawn = ll.balance(MORTALITY, "dead", seed=1)
    fit, whole = (
        ll.fit(FORMULA, drawn.sample, prevalence=drawn.prevalence, **options),
        ll.fit(FORMULA, MORTALITY, **options),
    )
    assert ((fit.coef - whole.coef).abs() < 2 * fit.se).all()
    assert (fit.loglik, fit.confint().attrs["kind"]) == (None, "wald")
    truth = MORTALITY.assign(dead=whole.simulate(seed=1)["sim_1"])
    drawn = ll.balance(truth, "dead", seed=1)
    assert ll.fit(FORMULA, drawn.sample, prevalence=drawn.prevalence, **options).check(seed=1).problems == []
