"""The Bayesian fit against JAGS, against posteriors found by integration, and under hard data."""

import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import (
    as_single_trials,
    attempt,
    close,
    data,
    each_reference,
    needs_shared,
    repeated,
    shared_json,
    simulated,
)

import logitlab as ll
from logitlab.models.bayes import nuts
from logitlab.models.bayes.density import Density
from logitlab.models.bayes.method import _separation
from logitlab.models.bayes.whitening import whitened
from logitlab.models.draws import pooled
from logitlab.models.fitting import problem_of, refit
from logitlab.models.priors.scaling import match_priors

QUICK = ll.Bayes(draws=100, chains=2, seed=1)


def quick(formula, frame, prior=None, **options):
    """Too few draws to converge, for tests of other things."""
    fit, error, _ = attempt(lambda: ll.fit(formula, frame, method=replace(QUICK, prior=prior), **options))
    assert error is None
    return fit


def mcse(draws, method="mean", **options):
    return nuts.library("arviz_stats.base").array_stats.mcse(np.moveaxis(draws, -1, 0), method=method, **options)


def agree(found, expected, error, their_error=0.0):
    assert (np.abs(np.asarray(found) - expected) < 4 * np.hypot(error, their_error)).all(), (found, expected)


def grouped(rows=240, seed=0):
    random = np.random.default_rng(seed)
    frame = simulated(rows, seed).assign(a=random.integers(0, 6, rows), b=random.integers(0, 4, rows))
    chance = ll.inverse_logit(frame["x"] + random.normal(0, 1, 6)[frame["a"]])
    return frame.assign(k=random.binomial(frame["n"], chance), t=random.uniform(0.5, 3, rows))


@each_reference("bayes")
def test_matches_jags_and_the_exact_posterior(case):
    options, expected, prior = case["options"], case["expected"], None
    if "all_2.5" in case["name"]:
        parts = zip(expected["terms"], options["prior_scale"], options["centre"], options["divisor"], strict=True)
        prior = {term: ll.Cauchy(0, scale, centre=centre, divisor=divisor) for term, scale, centre, divisor in parts}
    fit = ll.fit(case["formula"], data(case["data"]), method=ll.Bayes(2500, prior=prior, seed=1))
    priors, jags, exact = fit.sampling().priors, expected["original"], expected["quadrature"]["original"]
    assert list(fit.coef.index) == expected["terms"]
    close(priors[["centre", "divisor"]].T, [options["centre"], options["divisor"]])
    agree(fit.coef, exact["mean"], mcse(fit.draws))
    agree(fit.se, exact["sd"], mcse(fit.draws, "sd"))
    for key, share in (("q025", 0.025), ("q50", 0.5), ("q975", 0.975)):
        found = np.quantile(pooled(fit.draws), share, axis=0)
        agree(found, jags[key], mcse(fit.draws, "quantile", prob=share), jags[f"{key}_mcse"])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_matches_a_grid_with_counts_weights_offset_and_exposure(link):
    frame = grouped(25)
    prior = ll.Prior(ll.StudentT(4, 0.2, 0.3, centre=1, divisor=2), ll.Normal(-1, 0.4))
    options = {"trials": "n", "weights": "w", "interval": "t", "survival": False, "link": link}
    fit = ll.fit("k ~ x + offset(z / 10)", frame, method=ll.Bayes(prior=prior, seed=2), **options)
    grid = np.array(np.meshgrid(np.linspace(-3, 1, 201), np.linspace(-1, 2, 151))).reshape(2, -1)
    eta = grid[0, :, None] + grid[1, :, None] * frame["x"].to_numpy() + frame["z"].to_numpy() / 10
    law = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[link]
    chance = 1 - law.sf(eta) ** frame["t"].to_numpy()
    log_posterior = np.maximum(stats.binom.logpmf(frame["k"], frame["n"], chance), -1e6) @ frame["w"].to_numpy()
    log_posterior += stats.norm.logpdf(grid[0] + grid[1], -1, 0.4) + stats.t.logpdf(2 * grid[1], 4, 0.2, 0.3)
    weights = special.softmax(log_posterior)
    agree(fit.coef, grid @ weights, mcse(fit.draws))
    agree(fit.se, np.sqrt(np.cov(grid, aweights=weights, ddof=0).diagonal()), mcse(fit.draws, "sd"))


def test_a_random_intercept_matches_integration():
    events, trials = np.array([0, 1, 2, 9, 30, 4, 0, 150]), np.array([3, 6, 4, 12, 90, 5, 10, 200])
    fit = ll.fit("k ~ 1 + (1 | g)", {"k": events, "n": trials, "g": range(8)}, trials="n", method=ll.Bayes(seed=1))
    mean, sd = (axis.ravel() for axis in np.meshgrid(np.linspace(-8, 7, 61), np.linspace(0.2, 14, 70)))
    eta = np.linspace(-60, 60, 1201)
    rows = stats.binom.pmf(events, trials, special.expit(eta)[:, None])
    marginal = stats.norm.pdf(eta, mean[:, None], sd[:, None]) @ rows
    log_priors = stats.cauchy.logpdf(mean, 0, 10) + stats.t.logpdf(sd, 3, 0, 2.5)
    sampling = fit.sampling()
    expected = np.array([mean, sd]) @ special.softmax(np.log(marginal + 1e-300).sum(axis=1) + log_priors)
    agree(sampling.table["mean"], expected, mcse(sampling.values))
    close(fit.variance_components["sd"], sampling.table["mean"].iloc[1:])


def test_without_information_the_draws_follow_the_priors():
    prior = ll.Prior(ll.Normal(1, 2), ll.Normal(0, 1), sd=ll.Normal(0, 1.5), correlation=3)
    fitted = quick("y ~ x + (x + z | b)", grouped(30), prior)._fitted
    sample = replace(fitted.sample, weights=np.full(30, 1e-12))
    draws = refit(sample, replace(fitted.options, method=ll.Bayes(prior=prior, seed=1))).draws
    laws = draws.run.priors
    centres, divisors = np.array([(law.centre, law.divisor) for law in laws.sds[0]]).T
    factors = (np.diag(divisors) + np.outer([1, 0, 0], centres)) @ draws.factors[0]
    covariance = factors @ factors.mT
    sds = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
    squares = (covariance / sds[..., None] / sds[..., None, :])[..., [1, 2, 2], [0, 0, 1]] ** 2
    standard = np.linalg.solve(draws.factors[0], draws.effects[0].mT).reshape(4, 1000, -1) ** 2
    slope = draws.coef[..., 1:] * laws.coef[1].divisor
    for values, expected in [(sds, 1.5 * np.sqrt(2 / np.pi)), (squares, 1 / 8), (slope, 1.0)]:
        agree(values.mean(axis=(0, 1)), expected, mcse(values))
    close(np.median(standard), stats.chi2.median(1), rtol=0.05)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x + f + offset(z / 9)", {"trials": "n", "weights": "w"}),
        ("k ~ x + (x + z | a)", {"trials": "n", "link": "probit"}),
        ("k ~ x + (1 | a/b) + (x || f)", {"trials": "n", "link": "cloglog", "interval": "t"}),
        ("y ~ 0 + x + factor(round_z) + (0 + f | a) + (1 | b)", {"interval": "t", "survival": False}),
        ("y ~ x + (1 | b)", {"interval": "t", "survival": True}),
        ("I(x > 0.2) ~ x + z", {}),
        ("I(y > 0 & f != 'a') ~ f + x + (1 | a)", {}),
    ],
)
def test_gradients_agree_with_finite_differences(formula, options):
    frame = grouped().assign(round_z=lambda rows: (rows["z"] * 4).round())
    fitted = quick(formula, frame, **options)._fitted
    problem = problem_of(fitted)
    priors = match_priors(ll.Prior(intercept=ll.Normal(1, 2)), problem.sample, fitted.spec)
    density = whitened(Density.of(problem, priors), _separation(problem))
    evaluate, point = density.evaluator()[0], np.random.default_rng(1).uniform(-1, 1, density.size)
    differences = [evaluate(point + step)[0] - evaluate(point - step)[0] for step in 1e-5 * np.eye(density.size)]
    close(evaluate(point)[1], np.array(differences) / 2e-5, rtol=1e-5, atol=1e-6)


@needs_shared
@pytest.mark.parametrize(
    ("file", "formula", "sd"),
    [
        ("cbpp.csv", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", 0.65),
        ("culcita.csv", "predation ~ ttt + (1 | block)", 3.5),
        ("toenail.csv", "severe ~ treatment * time + (1 | patient)", 4.0),
    ],
)
def test_multilevel_defaults_do_not_diverge(file, formula, sd):
    sampling = ll.fit(formula, data(file), method=ll.Bayes(seed=3)).sampling()
    assert (sampling.divergences, sampling.converged) == (0, True)
    assert sampling.table["lower"].iloc[-1] < sd < sampling.table["upper"].iloc[-1]


@needs_shared
@pytest.mark.parametrize("name", ["endometrial", "sep_level", "sep_cell", "sep_joint", "mixed_separation"])
def test_separated_data_converge(name):
    case = next((case for case in shared_json("cases/cases.json") if case["name"] == name), None)
    file, formula = (f"cases/{case['file']}", case["formula"]) if case else ("endometrial.csv", "HG ~ NV + PI + EH")
    fit, _, (warning,) = attempt(lambda: ll.fit(formula, data(file), method=ll.Bayes(seed=1)))
    assert "the prior, not the data, sets the size" in warning
    assert fit.sampling().converged


def test_complete_separation_gives_the_exact_median():
    x = np.array([-6.0, -4, -3, -2, -1.5, -1, 1, 2, 3])
    with pytest.warns(ll.LogitlabWarning, match="medians and scaled MADs") as caught:
        fit = ll.fit("y ~ x", {"x": x, "y": x > 0}, method=ll.Bayes(seed=1))
    assert len(caught) == 1
    draws = pooled(fit.draws)
    close(fit.coef, np.median(draws, axis=0))
    close(fit.se, stats.median_abs_deviation(draws, scale="normal"))
    # Equal steps in the priors' own quantiles.
    standard = stats.cauchy.ppf((np.arange(2000) + 0.5) / 2000)
    slopes = 2.5 * standard / (2 * x.std(ddof=1))
    eta = np.sign(x) * (10 * standard[2::5, None, None] + slopes[:, None] * (x - x.mean()))
    mass = np.exp(special.log_expit(eta).sum(axis=2)).sum(axis=0)
    median = np.interp(0.5, np.cumsum(mass) / mass.sum(), slopes)
    agree(fit.coef["x"], median, mcse(fit.draws, "quantile", prob=0.5)[1])
    assert "median" in repr(fit.sampling())
    found, eta = fit.predict({"x": [3]}), draws @ [1, 3]
    close([found["link"][0], found["probability"][0]], [np.median(eta), special.expit(eta).mean()])


def test_a_normal_prior_keeps_the_mean_under_separation():
    with pytest.warns(ll.LogitlabWarning, match="sets the size"):
        fit = ll.fit("I(x > 0) ~ x", simulated(40), method=ll.Bayes(500, prior=ll.Normal(0, 3), seed=1))
    close(fit.coef, fit.draws.mean(axis=(0, 1)))


def test_a_seed_repeats_on_any_number_of_threads(monkeypatch):
    frame = simulated(3000)
    first, _, _ = attempt(lambda: ll.fit("y ~ x", frame, method=ll.Bayes(100)))
    monkeypatch.setenv("LOGITLAB_THREADS", "1")
    again, other = (
        attempt(lambda seed=seed: ll.fit("y ~ x", frame, method=ll.Bayes(100, seed=seed)))[0]
        for seed in (first.sampling().seed, first.sampling().seed + 1)
    )
    assert (again.draws == first.draws).all()
    assert (other.draws != first.draws).any()
    assert (first.draws[0] != first.draws[1]).any()


def test_priors_are_those_of_the_rows_written_out():
    frame = simulated(60)
    counts = quick("k ~ x + f + I(10 * y)", frame, trials="n", weights="w").sampling().priors
    rows = as_single_trials(repeated(frame, "w").assign(two=lambda rows: 10 * rows["y"]))
    close(counts[["centre", "divisor"]], quick("y ~ x + f + two", rows).sampling().priors[["centre", "divisor"]])
    close(counts["divisor"], [1, 2 * rows["x"].std(), 1, 1, 10])


def test_units_change_nothing():
    frame = simulated()
    plain, tiny = (ll.fit("y ~ x", frame.assign(x=frame["x"] * u), method=ll.Bayes(seed=1)) for u in (1, 1e20))
    agree(tiny.coef * [1, 1e20], plain.coef, mcse(plain.draws), mcse(plain.draws))


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (ll.Normal(0, 1), ["Normal(0, 1)"] * 4),
        (
            {"fb": ll.Cauchy(1, 1), "f": ll.Normal()},
            ["Cauchy(0, 10)", "Cauchy(0, 2.5)", "Cauchy(1, 1)", "Normal(0, 2.5)"],
        ),
        ("normal(0, 1); x ~ t(7, 0, 2, divisor=1)", ["Normal(0, 1)", "StudentT(7, 0, 2)", *["Normal(0, 1)"] * 2]),
    ],
)
def test_ways_to_give_priors(prior, expected, tmp_path):
    fit = quick("y ~ x + f", simulated(), prior)
    assert fit.sampling().priors["prior"].tolist() == expected
    fit.save(tmp_path / "model.json")
    assert ll.load(tmp_path / "model.json")._fitted.method == fit._fitted.method


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ll.Bayes(draws=10), "from 100 to 100,000"),
        (lambda: ll.Bayes(chains=0), "from 1 to 64"),
        (lambda: ll.Bayes(seed=-1), "seed"),
        (lambda: ll.Normal(0, 0), "scale must be a positive"),
        (lambda: ll.StudentT(float("nan")), "df must be"),
        (lambda: ll.Bayes(prior=2.5), "not a prior"),
        (lambda: ll.Bayes(prior="gamma(1, 1)"), "not a prior"),
        (lambda: ll.fit("y ~ x + z", simulated(), method=ll.Bayes(prior={"X": ll.Normal()})), 'Did you mean "x"'),
        (lambda: ll.fit("y ~ 0 + x", simulated(), method=ll.Bayes(prior=ll.Normal(centre=1))), "intercept"),
        (lambda: ll.fit("k ~ x", simulated(), trials="n", dispersion="quasi", method="bayes"), r"\(1 \| row\)"),
        (lambda: ll.fit("y ~ x + (1 | z)", simulated(), method=ll.Bayes(100_000)), "Ask for at most"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(ll.OptionError, match=message):
        call()


def test_a_short_run_warns_and_says_what_to_change():
    with pytest.warns(ll.LogitlabWarning, match=r"not converged.*draws=1000"):
        sampling = ll.fit("y ~ x", simulated(), method=ll.Bayes(100, 1, seed=1)).sampling()
    assert not sampling.converged
    assert sampling.table["r_hat"].notna().all()


def test_divergences_are_counted_and_reported(monkeypatch):
    monkeypatch.setattr("logitlab.models.bayes.method._SEPARATED", nuts.SamplerSettings(100, 0.3))
    fit, _, warnings = attempt(lambda: ll.fit("I(x > 0) ~ x", simulated(), method=QUICK))
    assert fit.sampling().divergences > 0
    assert any(f"diverged in {fit.sampling().divergences} of 200 draws" in text for text in warnings)


def test_one_trial_a_group_warns():
    warnings = attempt(lambda: ll.fit("y ~ x + (1 | z)", simulated(30), method=QUICK))[2]
    assert any("Every group of z has a single trial" in text for text in warnings)


def test_a_refit_may_lack_some_groups():
    fitted = quick("k ~ x + (x | a)", grouped(), trials="n")._fitted
    sample = fitted.sample.take(fitted.sample.groups[0].codes != 5)
    (group,) = refit(sample, fitted.options, fitted.estimate, fitted.spec).groups
    assert group.mode_covariance[:, 0, 0].argmax() == 5


def test_saved_draws_are_exact_and_checked(tmp_path):
    fit = quick("k ~ x + (x | a)", grouped(), trials="n")
    fit.save(tmp_path / "model.json")
    loaded, draws = ll.load(tmp_path / "model.json"), fit._fitted.estimate.draws
    pd.testing.assert_frame_equal(loaded.predict(grouped()), fit.predict(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.sampling().table, fit.sampling().table)
    assert draws.suits(fit._fitted.spec)
    assert not replace(draws, effects=(draws.effects[0][:, :, 1:],)).suits(fit._fitted.spec)
    for damage in ({"coef": draws.coef[0]}, {"effects": (draws.effects[0][..., :1],)}, {"coef": draws.coef * np.nan}):
        with pytest.raises(ValueError, match="do not agree"):
            replace(draws, **damage)


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    nuts._imported.cache_clear()
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ll.MissingExtraError, match=r'pip install "logitlab\[bayes\]"'):
        ll.fit("y ~ x", simulated(), method="bayes")


def test_a_fit_prints_nothing_and_leaks_no_warning(tmp_path, monkeypatch):
    quick("y ~ x", simulated())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # ArviZ notes there that it has given its notice today.
    code = "import logitlab as ll; ll.fit('observed ~ voc', ll.example('sightability'), method=ll.Bayes(seed=1))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout + done.stderr == ""


def test_ctrl_c_stops_the_chains(monkeypatch, request):
    # A job in a script's background starts with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    started, start = [], nuts._Running.__init__

    def watched(self, *arguments):
        start(self, *arguments)
        started.append(self)
        if len(started) == 1:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()

    monkeypatch.setattr(nuts._Running, "__init__", watched)
    with pytest.raises(KeyboardInterrupt):
        ll.fit("y ~ x", simulated(20_000), method=ll.Bayes(100_000))
    made = [chain.made for chain in started]
    time.sleep(0.1)
    assert [chain.made for chain in started] == made
    assert max(made) < 100_000
