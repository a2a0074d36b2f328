"""The beta families' estimates and limits, against R and against their likelihoods written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import close, data, each_reference, rdata, repeated

import logitlab as ll
from logitlab.models.families.beta import Beta
from logitlab.models.families.beta_binomial import BetaBinomial
from logitlab.numerics.likelihood.links import LINKS

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def shares(rows=90, seed=1):
    """k of n are beta-binomial counts, s is a beta share, and `both` the same with zeros and ones."""
    random = np.random.default_rng(seed)
    x, g, n = random.normal(size=rows), np.arange(rows) % 10, random.integers(1, 30, rows)
    eta = -0.3 + 0.8 * x + random.normal(0, 0.7, 10)[g]
    s, latent = random.beta(7 * special.expit(eta), 7 * special.expit(-eta)), eta + random.logistic(size=rows)
    both = np.select([latent < -2, latent > 2], [0.0, 1.0], s)
    return pd.DataFrame({"x": x, "g": g, "n": n, "k": random.binomial(n, s), "s": s, "both": both, "w": 1 + g % 3})


ROWS = shares()
OPTIONS = {"k": {"family": "betabinomial", "trials": "n"}, "s": {"family": "beta"}, "both": {"family": "beta"}}


def logliks(response, eta, precision, lower=-np.inf, upper=np.inf):
    """For each row. The ordered beta is as in Kubinec (2023)."""
    a, b, y = precision * special.expit(eta), precision * special.expit(-eta), ROWS[response].to_numpy()
    if response == "k":
        return stats.betabinom.logpmf(y, ROWS["n"], a, b)
    zero, one = special.expit(lower - eta), special.expit(eta - upper)
    with np.errstate(divide="ignore"):
        between = np.log(1 - zero - one) + stats.beta.logpdf(np.where((y > 0) & (y < 1), y, 0.5), a, b)
        return np.select([y == 0, y == 1], [np.log(zero), np.log(one)], between)


def own_parameters(fit):
    return [fit.precision, *([] if fit.cutpoints is None else fit.cutpoints)]


def slopes_of(function, point, step=1e-4):
    moves = step * np.eye(len(point))
    return np.array([(function(point + move) - function(point - move)) / (2 * step) for move in moves])


def covariance_at_maximum(loglik, point):
    covariance = np.linalg.inv(-slopes_of(lambda near: slopes_of(loglik, near, 1e-3), point, 1e-3))
    close(slopes_of(loglik, point) * np.sqrt(np.diag(covariance)), 0, 0, 1e-3)
    return covariance


@each_reference("beta")
def test_fits_agree_with_glmmtmb(case):
    name, expected = case["data"], case["expected"]
    fit = ll.fit(case["formula"], rdata(*name.split("/")) if "/" in name else data(name), **case["options"])
    assert list(fit.coef.index) == expected["terms"]
    close([*fit.coef, fit.loglik, fit.aic], [*expected["coef"], expected["loglik"], expected["aic"]], 0, 1e-3)
    close([*fit.se, fit.precision], [*expected["se"], expected["precision"]], 0.005)
    if "sd" in expected:
        close(fit.variance_components["sd"], expected["sd"], 0, 1e-3)
    if "cutpoints" in expected:
        close(fit.cutpoints, expected["cutpoints"], 0, 1e-3)


@pytest.mark.parametrize("response", OPTIONS)
def test_quadrature_maximizes_the_integral_over_the_groups(response):
    fit = ll.fit(f"{response} ~ x + (1 | g)", ROWS, **OPTIONS[response])
    effects, step = np.linspace(-7, 7, 141, retstep=True)
    members = np.eye(10)[ROWS["g"]]

    def loglik(point):
        intercept, slope, sd, *own = point
        by_group = logliks(response, intercept + slope * ROWS["x"].to_numpy() + sd * effects[:, None], *own) @ members
        return special.logsumexp(by_group, 0, step * stats.norm.pdf(effects)[:, None]).sum()

    point = np.array([*fit.coef, *fit.variance_components["sd"], *own_parameters(fit)])
    close(fit.loglik, loglik(point), 0, 1e-3)
    errors = np.delete(np.sqrt(np.diag(covariance_at_maximum(loglik, point))), 2)
    close([*fit.se, *fit.summary().family_parameters["se"]], errors, 2e-3)


def whole_mean(x, intercept, slope, _precision, lower, upper):
    eta = intercept + slope * np.asarray(x)
    zero, one = special.expit(lower - eta), special.expit(eta - upper)
    return (1 - zero - one) * special.expit(eta) + one


def test_the_ordered_beta_predicts_the_whole_mean_with_the_errors_of_its_cutpoints():
    fit, x = ll.fit("both ~ x", ROWS, family="beta", small_sample=False), np.array([-2.0, 0.0, 1.5])
    point = np.array([*fit.coef, *own_parameters(fit)])
    covariance = covariance_at_maximum(lambda p: logliks("both", p[0] + p[1] * ROWS["x"], *p[2:]).sum(), point)

    def errors_of(function):
        gradients = slopes_of(function, point).reshape(len(point), -1)
        return np.sqrt(np.diag(gradients.T @ covariance @ gradients))

    def slopes(x, p):
        return (whole_mean(x + 1e-4, *p) - whole_mean(x - 1e-4, *p)) / 2e-4

    narrow = fit.predict({"x": x}, level=0.01)
    close(narrow["probability"], whole_mean(x, *point))
    reach = (narrow["upper"] - narrow["lower"]) / 2
    close(reach / stats.norm.ppf(0.505), errors_of(lambda p: whole_mean(x, *p)), 1e-3)
    slope = fit.marginal_effects().table.iloc[0]
    close(slope["estimate"], slopes(ROWS["x"], point).mean(), 1e-6)
    close([slope["se"]], errors_of(lambda p: slopes(ROWS["x"], p).mean()), 1e-3)


def test_there_is_a_cutpoint_for_each_end_that_occurs():
    rows = ROWS.assign(zeros=ROWS["both"].clip(upper=0.99))
    plain, zeros, ones = (ll.fit(f"{y} ~ x", rows, family="beta") for y in ("s", "zeros", "I(1 - zeros)"))
    assert plain.cutpoints is None
    assert (list(zeros.cutpoints.index), list(ones.cutpoints.index)) == (["lower"], ["upper"])
    close([*zeros.coef, *zeros.cutpoints], [*-ones.coef, *-ones.cutpoints])
    assert (plain.df_residual, zeros.df_residual) == (87, 86)


@pytest.mark.parametrize("response", OPTIONS)
@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
def test_weights_are_frequencies(response, terms):
    weighted = ll.fit(f"{response} ~ {terms}", ROWS[:40], weights="w", **OPTIONS[response])
    written_out = ll.fit(f"{response} ~ {terms}", repeated(ROWS[:40], "w"), **OPTIONS[response])
    close([weighted.aic, weighted.precision], [written_out.aic, written_out.precision], 1e-4)
    close(*(fit.predict(ROWS[:5]).select_dtypes(float) for fit in (weighted, written_out)), 1e-4)


@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
def test_counts_that_vary_too_little_give_the_binomial_fit_and_say_so(terms):
    rows = ROWS.assign(k=np.rint(ROWS["n"] * special.expit(ROWS["x"] + ROWS["g"] % 2)))
    binomial = ll.fit(f"k ~ {terms}", rows, trials="n")
    fit = binomial.update(family="betabinomial")
    assert fit.precision == np.inf
    assert "precision is estimated as infinite" in repr(fit)
    close([*fit.coef, *fit.se, fit.aic], [*binomial.coef, *binomial.se, binomial.aic + 2], 1e-4)
    close(ll.compare(binomial, fit)["p"].iloc[1], 1, 0, 1e-4)
    fit.save("model.json")
    assert ll.load("model.json").precision == np.inf


def test_a_model_without_replicates_warns_that_the_precision_is_unknown():
    with pytest.warns(ll.LogitlabWarning, match="nothing is left to show how much rows vary"):
        ll.fit("k ~ f", {"k": [3, 8, 12], "f": list("abc")}, trials=20, family="betabinomial")


@pytest.mark.parametrize("blocks", ["", " + (1 | block)"])
def test_shares_that_are_all_but_normal_get_the_tests_of_the_analysis_of_variance(blocks):
    """Three treatments in four blocks. The exact test has 9 degrees of freedom without the blocks, and 6 with them."""
    random = np.random.default_rng(3)
    y = random.normal(size=(4, 3)) + random.normal(0, 3, (4, 1)) + [0, 1, 2]
    residuals, df = y - y.mean(axis=0), 6 if blocks else 9
    if blocks:
        residuals -= residuals.mean(axis=1, keepdims=True)
    variance = np.sum(residuals**2) / df
    rows = {"y": 0.5 + y.ravel() / 1000, "f": list("abc") * 4, "block": np.repeat(range(4), 3)}
    fit = ll.fit(f"y ~ f{blocks}", rows, family="beta")
    for test in ("ratio", "wald"):
        found = fit.tests(test=test).loc["f"]
        close(found[["statistic", "df_denominator"]], [4 * y.mean(axis=0).var(ddof=1) / variance, df], 2e-3)
    limits = fit.confint().loc["fb"] * 250  # The logit's slope at one half is 4.
    close(limits["upper"] - limits["lower"], 2 * stats.t.ppf(0.975, df) * np.sqrt(variance / 2), 2e-3)
    assert "df_denominator" not in fit.update(small_sample=False).tests()


FAMILIES = {
    "beta-binomial": lambda precision: BetaBinomial((precision**-0.5,), ("spread",)),
    "beta": lambda precision: Beta((np.log(precision),), ("log_precision",)),
}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("precision", [0.01, 3.0, 1e5])
def test_the_row_functions_are_the_densities_and_their_derivatives(name, precision):
    family, eta = FAMILIES[name](precision), np.array([-12.0, -3.0, 0.1, 2.0, 9.0])
    a, b = precision * special.expit(eta), precision * special.expit(-eta)
    if name == "beta":
        events, trials = np.array([1e-9, 0.2, 0.52, 0.01, 1 - 1e-7]), np.ones(5)
        expected = stats.beta.logpdf(events, a, b)
    else:
        events, trials = np.array([0.0, 7, 500, 1, 18]), np.array([5.0, 20, 1000, 1, 20])
        expected = stats.betabinom.logpmf(events, trials, a, b)
    outcome = family.outcome(LINKS["logit"], events, trials)
    below, here, above = (outcome.row_terms(eta + step) for step in (-1e-5, 0.0, 1e-5))
    close(here.loglik + family.log_constants(events, trials), expected, 1e-9, 1e-8)
    for value, slope, sign in (("loglik", "score", 1), ("score", "curvature", -1), ("curvature", "curvature_slope", 1)):
        close(sign * getattr(here, slope), (getattr(above, value) - getattr(below, value)) / 2e-5, 1e-5, 1e-6)
