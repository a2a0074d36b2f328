"""Robust errors of the beta families, against the sandwich of all parameters from SciPy's densities."""

import numpy as np
import pytest
from scipy import special, stats
from support import close

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

MOSS = ll.example("quadrats").query("cover < 100").assign(x=lambda rows: rows["shade"] / 50)
MOSS = MOSS.assign(y=MOSS["cover"] / 100, hits=(MOSS["cover"] / 5).round())
STEP = 1e-4


def beta_binomial(point):
    mean, precision = special.expit(point[0] + point[1] * MOSS["x"]), np.exp(point[2])
    return stats.betabinom.logpmf(MOSS["hits"], 20, mean * precision, (1 - mean) * precision)


def ordered_beta(point):
    eta, precision = point[0] + point[1] * MOSS["x"], np.exp(point[2])
    mean, zero = special.expit(eta), special.expit(point[3] - eta)
    between = (1 - zero) * stats.beta.pdf(MOSS["y"], mean * precision, (1 - mean) * precision)
    return np.log(np.where(MOSS["y"] == 0, zero, between))


def derivatives(function, point):
    steps = STEP * np.eye(len(point))
    return np.array([(function(point + step) - function(point - step)) / (2 * STEP) for step in steps])


def sandwich(logliks, point, robust):
    bread = np.linalg.inv(derivatives(lambda own: derivatives(logliks, own).sum(axis=1), point))
    scores = derivatives(logliks, point)
    if robust != "HC0":
        sites = MOSS["site"].unique()
        scores = np.array([scores[:, MOSS["site"] == site].sum(axis=1) for site in sites]).T
        scores *= np.sqrt(len(sites) / (len(sites) - 1))
    return bread @ scores @ scores.T @ bread


@pytest.mark.parametrize("robust", ["HC0", ll.Cluster("site")])
def test_the_precision_s_scores_count(robust):
    fit = ll.fit("hits ~ x", MOSS, trials=20, family="betabinomial", robust=robust, small_sample=False)
    expected = sandwich(beta_binomial, np.array([*fit.coef, np.log(fit.precision)]), robust)
    close(fit.vcov, expected[:2, :2], 1e-4)
    close(fit.summary().family_parameters["se"], fit.precision * np.sqrt(expected[2, 2]), 1e-4)


@pytest.mark.parametrize("robust", ["HC0", ll.Cluster("site")])
def test_a_mean_has_the_robust_covariance_of_coefficients_and_cutpoint(robust):
    fit = ll.fit("y ~ x", MOSS, family="beta", robust=robust, small_sample=False)
    point = np.array([*fit.coef, np.log(fit.precision), fit.cutpoints["lower"]])
    expected = sandwich(ordered_beta, point, robust)
    close(fit.vcov, expected[:2, :2], 1e-4)

    def mean_slope(own):
        eta = own[0] + own[1] * MOSS["x"]
        mean, present = special.expit(eta), special.expit(eta - own[3])
        return np.mean(own[1] * mean * present * (2 - mean - present))

    gradient = derivatives(mean_slope, point)
    close(fit.marginal_effects().table["se"], np.sqrt(gradient @ expected @ gradient), 1e-4)


@pytest.mark.parametrize("robust", ["HC3", ll.Cluster("site")])
def test_an_infinite_precision_leaves_the_binomial_s_sandwich(robust):
    rows = MOSS.assign(hits=(20 * special.expit(MOSS["x"] - 1)).round())
    fits = [
        ll.fit("hits ~ x", rows, trials=20, family=family, robust=robust) for family in ("betabinomial", "binomial")
    ]
    close(*(fit.se for fit in fits), 1e-6)
