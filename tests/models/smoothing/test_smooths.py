"""Fits with smooths: against mgcv, against the fits that they must equal, and on bad input."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import close, data, each_reference, rdata

import logitlab as ll
from logitlab.models.bayes.density import Density
from logitlab.models.bayes.smooths import SmoothDensity, unit_precisions, with_smooth_priors
from logitlab.models.bayes.whitening import whitened
from logitlab.models.fitting import problem_of
from logitlab.models.priors.distributions import read_prior
from logitlab.models.priors.scaling import match_priors
from logitlab.numerics.likelihood.separation import Separation


@cache
def plots(rows=400):
    """The log-odds are a wave in x and in the aspect, and a line in z. Longitudes cross the date line."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "x": random.uniform(0, 10, rows),
            "z": random.normal(size=rows),
            "aspect": random.uniform(20, 340, rows),
            "lon": (random.uniform(177, 183, rows) + 180) % 360 - 180,
            "lat": random.uniform(59, 62, rows),
            "f": random.choice(list("abc"), rows),
            "g": random.choice(25, rows),
            "days": random.integers(1, 4, rows),
        }
    )
    eta = np.sin(frame["x"]) + 0.5 * frame["z"] + np.cos(np.radians(frame["aspect"])) + np.sin(2 * frame["lat"])
    mean = ll.inverse_logit(eta + random.normal(0, 0.5, 25)[frame["g"]])
    share = random.beta(8 * mean, 8 * (1 - mean)).clip(1e-6, 1 - 1e-6)
    return frame.assign(y=random.binomial(1, mean), k=random.binomial(8, share), share=share)


def links(fit, rows):
    return fit.predict(rows, "typical" if "|" in fit.formula else None)[["link", "link_se"]].to_numpy()


@each_reference("smooths")
def test_a_fit_agrees_with_mgcv(case):
    """With a group term mgcv takes the joint mode, so that case is only a guide."""
    frame = rdata(*case["data"].split("/")) if "/" in case["data"] else data(case["data"])
    fit, expected, grouped = ll.fit(case["formula"], frame, **case["options"]), case["expected"], "|" in case["formula"]
    link, se = links(fit, frame.iloc[expected["rows"]]).T
    close((link - expected["link"]) / expected["link_se"], 0, atol=0.3 if grouped else 0.005)
    close(se, expected["link_se"], 0.1)
    assert list(fit.smooths.index) == expected["smooths"]
    assert list(fit.summary().table.index) == expected["terms"]
    close(fit.smooths["edf"], expected["edf"], 0, 0.01)
    close(np.log2(np.maximum(fit.smooths["p"], 1e-3) / np.maximum(expected["p"], 1e-3)), 0, atol=1)
    if not grouped:
        close(fit.aic, expected["aic"], 0, 1)
        close(fit.deviance, expected["deviance"], 0, 0.01)


@pytest.mark.parametrize(
    ("response", "rest", "options"),
    [
        ("y", "", {"link": "probit"}),
        ("y", " + offset(x / 10)", {"interval": "days", "survival": False}),
        ("k", "", {"trials": 8, "dispersion": "quasi"}),
        ("k", "", {"trials": 8, "family": "betabinomial"}),
        ("share", "", {"family": "beta"}),
        ("y", " + (1 | g)", {}),
        ("k", " + (1 | g)", {"trials": 8, "family": "betabinomial", "method": "laplace"}),
    ],
)
def test_a_smooth_that_comes_out_straight_is_the_line(response, rest, options):
    """Each row stands at three equally spaced values of t, so no curve in t can gain anything."""
    frame = pd.concat([plots()[:120].assign(t=t) for t in (1.0, 2.0, 3.0)], ignore_index=True)
    line, smooth = (ll.fit(f"{response} ~ z + {term}{rest}", frame, **options) for term in ("t", "s(t, k = 3)"))
    close(smooth.smooths["edf"], 1, 1e-6)
    close(links(smooth, frame), links(line, frame), 1e-3, 1e-4)
    close(
        [smooth.aic or 0, smooth.dispersion, smooth.precision or 0],
        [line.aic or 0, line.dispersion, line.precision or 0],
        1e-5,
    )
    close(smooth.tests()["p"], line.tests(test="wald")["p"], 0.01)


@pytest.mark.parametrize(
    "term",
    [
        "s(x)",
        's(log(x + 1), bs = "cr", by = f) + f',
        's(x, bs = "cc", period = c(0, 4))',
        "s(x, z, k = 12)",
        'te(aspect, x, bs = c("cc", "cr"), k = c(4, 6))',
        "s(lon, I(lat + x / 10), degrees = TRUE, k = 20) + s(x, k = 4)",
        "s(I(lon + x), lat, degrees = TRUE, k = 20)",
    ],
)
def test_slopes_are_exact_and_a_saved_model_predicts_the_same(term):
    frame = plots()
    fit, step = ll.fit(f"k ~ {term}", frame, trials=8), 1e-5
    above, below = (fit.predict(frame.assign(x=frame["x"] + move))["probability"] for move in (step, -step))
    close(fit.marginal_effects("x").table["estimate"], np.mean(above - below) / (2 * step), 1e-5, 1e-8)
    fit.save("model.json")
    close(links(ll.load("model.json"), frame), links(fit, frame), 0, 0)


def test_a_cyclic_smooth_repeats_over_its_period_and_another_goes_on_straight():
    fit = ll.fit('y ~ s(aspect, bs = "cc", period = c(0, 360)) + s(x)', plots())
    around = links(fit, {"aspect": [0, 360, 720, 10, -350], "x": [1] * 5})[:, 0]
    close(around, around[[0, 0, 0, 3, 3]])
    assert abs(around[0] - around[3]) > 1e-3
    close(np.diff(links(fit, {"aspect": [0] * 4, "x": [11, 12, 13, 14]})[:, 0], 2), 0, atol=1e-9)


def test_degrees_give_the_fit_of_a_map_in_kilometres():
    """At 60° a degree of longitude is half as long as one of latitude. The map is a sinusoidal projection."""
    frame = plots().assign(east=lambda own: 111.2 * (own["lon"] % 360 - 180) * np.cos(np.radians(own["lat"])))
    frame["north"] = 111.2 * frame["lat"]
    mapped, by_degrees = (
        links(ll.fit(f"k ~ s({place})", frame, trials=8), frame)
        for place in ("east, north", "lon, lat, degrees = TRUE")
    )
    close((by_degrees[:, 0] - mapped[:, 0]) / mapped[:, 1], 0, atol=0.25)


@pytest.mark.parametrize("term", ["s(x)", "s(x, z, k = 10)"])
def test_a_basis_on_a_subset_of_many_points_ignores_the_order_and_units(term):
    frame = plots(2100)
    other = frame.assign(x=1000 * frame["x"] + 5e5, z=1000 * frame["z"])
    fit, shuffled = ll.fit(f"y ~ {term}", frame), ll.fit(f"y ~ {term}", other.sample(frac=1, random_state=0))
    close(links(shuffled, other[:50]), links(fit, frame[:50]), 1e-4, 1e-5)


def test_a_smooth_beside_its_own_line_is_the_same_model_and_tests_the_bend():
    with pytest.warns(ll.LogitlabWarning, match="aliased"):
        both = ll.fit("y ~ x + s(x)", plots())
    alone = ll.fit("y ~ s(x)", plots())
    close(links(both, plots()), links(alone, plots()), 1e-5, 1e-6)
    close(both.smooths["edf"], alone.smooths["edf"] - 1, 1e-5)
    compared = ll.compare(ll.fit("y ~ x", plots()), alone)
    close(compared["p"].iloc[1], both.smooths["p"], 1e-3)
    assert compared["p"].iloc[1] < 1e-3


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_far_rows_do_not_stop_a_fit_under_the_cloglog_link(groups):
    """A far row's log-likelihood falls as the exponential of its predictor, so one long step makes it underflow."""
    random = np.random.default_rng(91)
    for _ in range(8):
        x, z, g = random.lognormal(0, 2, 150), random.normal(size=150), random.choice(15, 150)
        y = random.binomial(1, ll.inverse_logit(np.sin(x.argsort().argsort() / 25)))
        frame = {"y": y, "x": x, "z": z, "g": g}
        smooth, line = (
            ll.fit(f"y ~ {own}{groups}", frame, link="cloglog") for own in ('s(x, bs = "cr") + s(z)', "x + z")
        )
        assert smooth.loglik > line.loglik - 1e-3


def test_a_curve_that_nearly_separates_gets_a_warning():
    x = np.linspace(-1, 1, 200)
    y = np.random.default_rng(0).binomial(1, ll.inverse_logit(10 - 100 * x**2))
    with pytest.warns(ll.LogitlabWarning, match="all but perfectly"):
        ll.fit("y ~ s(x)", {"x": x, "y": y})


def test_a_search_may_add_a_smooth_to_a_plain_fit():
    chosen = ll.select(ll.fit("y ~ z + f", plots()), scope="~ . + s(x)")
    assert "s(x)" in chosen.best.formula
    close(chosen.table["aic"].iloc[-1], chosen.best.aic)


def test_validation_chooses_the_basis_and_the_smoothness_without_the_held_out_rows():
    frame, formula = plots(), 'y ~ s(x, bs = "cr") + z'
    held = ll.fit(formula, frame).validate(ll.holdout("aspect > 250"), seed=1).held_out
    by_hand = ll.fit(formula, frame, subset="aspect <= 250").evaluate(frame[frame["aspect"] > 250])
    close(held.brier, by_hand.brier, 1e-6)


def test_the_summary_and_the_equation_give_each_smooth_one_line():
    fit = ll.fit("y ~ f + s(x, by = f, k = 5)", plots())
    assert list(fit.smooths.index) == ["s(x):fa", "s(x):fb", "s(x):fc"]
    assert "f3(x[i])·fc[i]" in fit.equation()
    assert "s(x):fa.1" in fit.coef
    assert "s(x):fa.1" not in f"{fit.summary()}{fit.equation()}"
    close(fit.residuals().table["leverage"].sum(), 3 + fit.smooths["edf"].sum(), 1e-5)
    with pytest.warns(ll.LogitlabWarning, match=r"Add \+ f"):
        ll.fit("y ~ s(x, by = f, k = 5)", plots())


def test_the_bayesian_density_is_the_likelihood_times_the_priors():
    """The change between two points is computed from the definition, with the Jacobian by differences."""
    from scipy import stats

    fitted = ll.fit('y ~ 0 + s(aspect, bs = "cc", k = 5)', plots())._fitted
    problem, sample, prior = problem_of(fitted), fitted.sample, read_prior(None)
    precision = unit_precisions(sample)[0]
    priors = with_smooth_priors(match_priors(prior, sample, fitted.spec), precision)
    inner = whitened(Density.of(problem, priors), Separation(np.empty(0, int), np.empty(0, bool)))
    density, steps = SmoothDensity(inner, prior.sd), 1e-6 * np.eye(4)
    evaluate = density.evaluator()[0]

    def by_definition(point):
        log_sd, *coef = density.shared_at(point[None])[0]
        jacobian = (density.shared_at(point + steps) - density.shared_at(point - steps)) / 2e-6
        value = stats.bernoulli.logpmf(sample.events, ll.inverse_logit(sample.design.times(coef))).sum()
        value += stats.norm.logpdf(coef, scale=np.exp(log_sd) / np.sqrt(precision)).sum()
        value += stats.t.logpdf(np.exp(log_sd), prior.sd.df, scale=prior.sd.scale) + log_sd
        return value + np.linalg.slogdet(jacobian).logabsdet

    first, second = np.random.default_rng(0).normal(0, 2, (2, 4))
    close(evaluate(first)[0] - evaluate(second)[0], by_definition(first) - by_definition(second), 1e-6)
    close(evaluate(first)[1], [(evaluate(first + own)[0] - evaluate(first - own)[0]) / 2e-6 for own in steps], 1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ s(days)", {}, ll.DataError, "data have 3. Use k = 3"),
        ("y ~ s(f)", {}, ll.DataError, "f is a factor"),
        ("I(x > 5) ~ s(x)", {}, ll.SeparationError, r"s\(x\) predicts the outcome perfectly"),
        ("I(abs(x - 5) < 2) ~ s(x)", {}, ll.SeparationError, "no limit to the height"),
        ("y ~ s(x, 5)", {}, ll.FormulaError, "need their names"),
        ("y ~ s(x, k = 501)", {}, ll.FormulaError, "from 3 to 500"),
        ("y ~ te(x, z, lat, k = 8)", {}, ll.FormulaError, "limit is 500"),
        ("y ~ s(x, by = z)", {}, ll.FormulaError, "needs a factor"),
        ("y ~ s(x):s(z)", {}, ll.FormulaError, r"use te\("),
        ("y ~ (s(x) | g)", {}, ll.FormulaError, "cannot hold a smooth"),
        ("y ~ I(2 * s(x))", {}, ll.FormulaError, "term of its own"),
        ('y ~ s(g, bs = "re")', {}, ll.FormulaError, "must be"),
        ("y ~ s(x, period = c(0, 4))", {}, ll.FormulaError, "cyclic"),
        ("y ~ s(x, I(2 * x))", {}, ll.DataError, "along one line"),
        ("y ~ s(lat, lon, degrees = TRUE)", {}, ll.DataError, "Swap the two"),
        ("y ~ s(aspect, lat, degrees = TRUE) + s(I(36 * x), z, degrees = TRUE)", {}, ll.DataError, "round the Earth"),
        ("y ~ s(x)", {"method": "firth"}, ll.OptionError, "cannot have smooths"),
        ("y ~ s(x)", {"robust": "HC1"}, ll.OptionError, "cannot go with smooths"),
        ("y ~ s(x)", {"prevalence": 0.1, "link": "probit"}, ll.OptionError, "needs the logit link"),
    ],
)
def test_bad_input_gets_its_cause(formula, options, error, words):
    with pytest.raises(error, match=words):
        ll.fit(formula, plots(), **options)


def test_a_saved_smooth_whose_arrays_disagree_is_refused(tmp_path):
    ll.fit('y ~ s(x, bs = "cr", k = 4)', plots()).save(file := tmp_path / "model.json")
    saved = json.loads(file.read_text("utf-8"))
    (smooth,) = saved["model"]["design"]["constants"].values()
    smooth["functions"]["values"]["shape"].reverse()
    file.write_text(json.dumps(saved), "utf-8")
    with pytest.raises(ll.ModelFileError):
        ll.load(file)
