import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import as_single_trials, close, data, needs_shared, shared_json

import logitlab as ll
from logitlab.models.saving import schema
from logitlab.models.uncertainty.group_posterior import find_posterior
from logitlab.numerics.likelihood.links import LINKS

LIMITS = ["probability", "lower", "upper"]
COEF = {"(Intercept)": -2.0, "x": 0.8}


def clustered(seed, groups=40, size=12, sd=1.2, slope_sd=0.0, plot_sd=0.0, plots=3):
    """Rows with their `true` chances. Each stand holds some plots."""
    random = np.random.default_rng(seed)
    plot = np.arange(groups * size) * plots // size
    stand, x = plot // plots, random.normal(size=len(plot))
    effects = random.normal(0, [sd, slope_sd], (groups, 2))[stand]
    true = ll.inverse_logit(
        -1.5 + effects[:, 0] + (0.8 + effects[:, 1]) * x + random.normal(0, plot_sd, plot[-1] + 1)[plot]
    )
    columns = {"x": x, "true": true, "y": random.binomial(1, true), "time": random.uniform(0.5, 4, len(x))}
    return pd.DataFrame({"stand": stand, "plot": plot, **columns})


def summed(link, eta, rows, log_prior, time=1.0):
    """Posterior weights on a dense grid, where `eta` is grid × rows."""
    survival = LINKS[link].log_survival(eta) * time
    loglik = np.where(rows["y"], np.log(np.maximum(-np.expm1(survival), 1e-300)), survival)
    return special.softmax(loglik.sum(axis=-1) + log_prior)


def weighted_limits(values, weights):
    order = np.argsort(values)
    return np.interp([0.025, 0.975], np.cumsum(weights[order]) - weights[order] / 2, values[order])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("sd", "size", "deaths"), [(1.3, 50, 0), (4.0, 6, 0), (4.0, 6, 6), (1.0, 3000, 0), (1.0, 900, 300)]
)
def test_one_effect_is_averaged_over_its_true_posterior(link, sd, size, deaths):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"stand": "a", "x": random.normal(0, 0.3, size), "time": random.uniform(1, 2, size)})
    rows["y"] = (rows.index < deaths).astype(int)
    known = ll.from_coefficients("y ~ x", COEF, np.zeros((2, 2)), {"stand": sd**2}, link=link)
    found = known.calibrate(rows, interval="time").predict({"stand": ["a"], "x": [-1.0]}, interval=3)
    u = np.linspace(-8 * sd, 8 * sd, 3001)
    eta = u[:, None] - 2 + 0.8 * rows["x"].to_numpy()
    weights = summed(link, eta, rows, -0.5 * (u / sd) ** 2, rows["time"].to_numpy())
    close(found["probability"], weights @ LINKS[link].probability(u - 2.8, 3), 1e-5, 0)
    limits = weighted_limits(u, weights) + np.array([[-0.02], [0.02]]) * found["link_se"].item()
    inner, outer = LINKS[link].probability(limits - 2.8, 3)
    assert (inner <= found[["lower", "upper"]]).all(axis=None)
    assert (found[["lower", "upper"]] <= outer).all(axis=None)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("events", [0, 2])
@pytest.mark.parametrize(
    ("term", "variances"),
    [
        ("(x | stand)", {"stand": [[2.0, 0.5], [0.5, 0.8]]}),
        ("(x || stand)", {"stand": [2.0, 0.8]}),
        ("(1 | stand) + (1 | plot)", {"stand": 1.0, "plot": 4.0}),
    ],
)
def test_two_effects_come_close_to_exact_integration(term, variances, events, link):
    rows = pd.DataFrame(
        {"stand": "a", "plot": "p", "x": np.linspace(0, 2, 8), "y": (np.arange(8) % 4 < events / 2) * 1}
    )
    fit = ll.from_coefficients(f"y ~ x + {term}", COEF, np.zeros((2, 2)), variances, link=link).calibrate(rows)
    prior = np.array(variances["stand"]) if "x" in term else np.array(list(variances.values()))
    standard = np.array(np.meshgrid(*[np.linspace(-7, 7, 301)] * 2)).reshape(2, -1)
    u = np.linalg.cholesky(np.diag(prior) if prior.ndim == 1 else prior) @ standard
    x = rows["x"].to_numpy()
    eta = -2 + 0.8 * x + u[0][:, None] + u[1][:, None] * (x if "x" in term else 1)
    weights = summed(link, eta, rows, -0.5 * np.sum(standard**2, axis=0))
    found = fit.predict(rows)
    close(found["probability"], weights @ LINKS[link].probability(eta), 0.03, 0.004)
    close(found["link_se"], np.sqrt(weights @ eta**2 - (weights @ eta) ** 2), 0.1)


def test_crossed_effects_with_much_data_are_those_of_the_linear_model():
    stand, year = np.divmod(np.delete(np.arange(12), 5), 3)
    rows = pd.DataFrame({"stand": stand, "year": year, "k": 5000})
    fit = ll.from_coefficients("k ~ 1", [0.0], [[0.04]], {"stand": 1.0, "year": 0.5}, trials=10_000).calibrate(rows)
    z = np.hstack([np.eye(4)[stand], np.eye(3)[year]])
    covariance = np.linalg.inv(2500 * z.T @ z + np.diag([1.0] * 4 + [2.0] * 3))
    left = 1 - z @ covariance @ z.T.sum(axis=1) * 2500
    close(fit.predict(rows)["link_se"] ** 2, np.sum(z @ covariance * z, axis=1) + 0.04 * left**2, 1e-3)
    # In a new year the stand's effect counts, and the intercept's error that the known years took up returns.
    own = covariance[0] @ z.T.sum(axis=1) * 2500
    close(
        fit.predict({"stand": [0], "year": [9]})["link_se"] ** 2, covariance[0, 0] + 0.5 + 0.04 * (1 - own) ** 2, 1e-3
    )


@pytest.mark.parametrize(("term", "rtol"), [("(1 | stand)", 0.03), ("(x | stand)", 0.1), ("(1 | stand/plot)", 0.1)])
def test_the_drift_is_how_the_means_move_with_the_parameters(term, rtol):
    fitted = ll.fit(f"y ~ x + {term}", clustered(1, 30, 45, slope_sd=0.7, plot_sd=0.8), method="pql2")._fitted
    estimate, h, outcome = fitted.estimate, 0.05, fitted.family.outcome_of(fitted.sample, fitted.link)

    def means(j, side):
        groups = tuple(replace(g, factor=g.factor + side * h * g.factor_root[..., j]) for g in estimate.groups)
        moved = replace(estimate, coef=estimate.coef + side * h * estimate.root[:, j], groups=groups)
        return np.vstack([own.mean for own in find_posterior(fitted.sample, outcome, moved).terms])

    differences = np.stack([(means(j, 1) - means(j, -1)) / (2 * h) for j in range(estimate.root.shape[1])], axis=-1)
    error = np.vstack([own.drift for own in fitted.posterior.terms]) - differences
    assert np.linalg.norm(error[..., :2]) < rtol * np.linalg.norm(differences[..., :2])
    assert np.linalg.norm(error) < 0.3 * np.linalg.norm(differences)


@pytest.mark.parametrize(
    ("term", "design"),
    [
        ("(1 | stand)", {}),
        ("(1 | stand)", {"groups": 12, "size": 300}),
        ("(x | stand)", {"size": 30, "slope_sd": 0.7}),
        ("(1 | stand/plot)", {"size": 24, "plot_sd": 0.9}),
    ],
)
def test_limits_cover_the_true_probability_of_a_group(term, design):
    covered = []
    for seed in range(40):
        rows = clustered(seed, **design)
        found = ll.fit(f"y ~ x + {term}", rows).predict()
        covered.append(rows["true"].between(found["lower"], found["upper"]).mean())
    assert 0.925 < np.mean(covered) < 0.97


@pytest.mark.parametrize("term", ["(1 | stand)", "(x | stand)", "(1 | stand/plot)"])
def test_counts_order_and_saving_change_nothing(term):
    rows = clustered(2, 20, 18, slope_sd=0.7, plot_sd=0.8).assign(n=4)
    rows["k"] = np.random.default_rng(0).binomial(4, rows["true"])
    counts = ll.fit(f"k ~ x + {term}", rows, trials="n", method="pql2")
    single = ll.fit(f"y ~ x + {term}", as_single_trials(rows).sample(frac=1, random_state=0), method="pql2")
    close(counts.predict()[LIMITS], single.predict(rows)[LIMITS], 1e-5)
    counts.save("model.json")
    assert ll.load("model.json").predict(rows).equals(counts.predict(rows))


def test_many_rows_are_shared_among_threads_without_changing_the_answer(monkeypatch):
    rows, model = clustered(3, 700, 90), ll.from_coefficients("y ~ x", COEF, np.eye(2) / 100, {"stand": 1.5})
    found = model.calibrate(rows).predict(rows)
    few = rows[rows["stand"].isin([0, 350, 699])]
    close(found.loc[few.index, LIMITS], model.calibrate(few).predict(few)[LIMITS], 2e-3)
    monkeypatch.setenv("LOGITLAB_THREADS", "1")
    assert model.calibrate(rows).predict(rows).equals(found)


def test_a_zero_variance_leaves_the_fixed_part():
    rows = clustered(4)
    fit = ll.from_coefficients("y ~ x", COEF, np.eye(2) / 100, {"stand": 0.0}).calibrate(rows)
    close(fit.predict(rows)[LIMITS], fit.predict(rows, "typical")[LIMITS])


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["terms"][0]["mean"].update(shape=[20, 2]),
        lambda saved: saved["terms"][0]["covariance"]["values"].__setitem__(0, None),
        lambda saved: saved["table"]["step"]["values"].__setitem__(3, -1.0),
        lambda saved: saved["terms"].append(saved["terms"][0]),
    ],
)
def test_a_malformed_posterior_is_refused(damage):
    saved = schema._POSTERIOR.write(ll.fit("y ~ x + (1 | stand)", clustered(0))._fitted.posterior)
    damage(saved)
    with pytest.raises(ValueError, match="malformed"):
        schema._POSTERIOR.read(saved)


@needs_shared
def test_calibration_matches_the_worked_stands():
    case = shared_json("methods/quasi-likelihood.json")["calibration"]
    rows, coef = data(f"methods/{case['data']}"), list(case["coef"].values())
    model = ll.from_coefficients(
        "dead ~ I(1/dbh_mm) + balrat + g + g_b + dw", coef, variances={"stand": case["variance"]}
    )
    for expected in case["computed"]:
        trees = rows[rows["stand"] == expected["stand"]]
        local = model.calibrate(trees)
        (group,), (own,) = local._fitted.estimate.groups, local._fitted.posterior.terms
        found = {
            "mode": group.mode.item(),
            "variance_at_mode": group.mode_covariance.item(),
            "posterior_mean": own.mean.item(),
            "posterior_variance": own.covariance.item(),
            "expected_deaths_fixed_part": local.predict(trees, "typical")["probability"].sum(),
            "expected_deaths_calibrated": local.predict(trees)["probability"].sum(),
        }
        close(list(found.values()), [expected[key] for key in found], 0, case["tolerance"]["computed"])
        assert local.predict(trees)[["lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("term", ["(1 | stand)", "(x || stand)", "(1 | stand/plot)"])
def test_calibration_replaces_a_posterior_and_leaves_the_others(term):
    rows = clustered(5, size=24, slope_sd=0.7, plot_sd=0.8)
    fit, own = ll.fit(f"y ~ x + {term}", rows, interval="time"), rows[rows["stand"] == 7]
    before = fit.predict()[LIMITS]
    close(fit.calibrate(own).calibrate(own).predict()[LIMITS], before, 2e-3)
    history = pd.concat([own.assign(y=0), own.assign(y=0, stand="new")])
    local = fit.calibrate(history)
    after = local.predict()[LIMITS]
    close(after.drop(own.index), before.drop(own.index))
    assert (after.loc[own.index] < before.loc[own.index])["probability"].all()
    seen, unseen = np.split(local.predict(history)[LIMITS].to_numpy(), 2)
    close(seen, unseen, 1e-6)
    assert fit.predict()[LIMITS].equals(before)
    assert local.coef.equals(fit.coef)
    assert "2 groups of stand (1 new)" in local.notes[-1]
    assert "new" in local.group_effects.table.to_csv()
    assert "new" not in fit.group_effects.table.to_csv()

    local.save("local.json")
    fit.save("fit.json")
    for again in (ll.load("local.json"), ll.load("local.json", rows), ll.load("fit.json").calibrate(history)):
        close(again.predict(history)[LIMITS], local.predict(history)[LIMITS])


def test_a_published_model_saves_before_and_after_calibration():
    rows = clustered(6)
    ll.from_coefficients("y ~ x", COEF, variances={"stand": 1.5}).save("published.json")
    local = ll.load("published.json").calibrate(rows)
    local.save("local.json")
    assert ll.load("local.json").predict(rows).equals(local.predict(rows))
    assert json.loads(Path("local.json").read_text())["model"]["posterior"]["table"]


def test_what_cannot_be_calibrated_is_explained():
    rows = clustered(7)
    for formula, method in [("y ~ x + (1 | stand)", "mql1"), ("y ~ x", ll.Gee("stand"))]:
        with pytest.raises(ll.NotApplicableError, match="whole population"):
            ll.fit(formula, rows, method=method).calibrate(rows)
    with pytest.raises(ll.NotApplicableError, match=r"add \(1 \| stand\)"):
        ll.fit("y ~ x", rows).calibrate(rows)
    fit = ll.fit("y ~ x + (1 | stand)", rows, method="mql2")
    for column in ("stand", "y"):
        with pytest.raises(ll.DataError, match=f'no column "{column}"'):
            fit.calibrate(rows.drop(columns=column))
    with pytest.raises(ll.DataError, match="empty"):
        fit.calibrate(rows.iloc[:0])
    assert "1 row dropped: stand is missing" in fit.calibrate(rows.assign(stand=rows["stand"].shift())).notes[-2]
    with pytest.warns(ll.LogitlabWarning, match="Check the units"):
        fit.calibrate(rows.assign(x=rows["x"] + 100))
