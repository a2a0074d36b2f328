import numpy as np
import pytest
from scipy import special, stats
from support import close

from logitlab.numerics.likelihood import elementary
from logitlab.numerics.likelihood.links import LINKS
from logitlab.numerics.likelihood.outcome import Outcome

CDF = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def ulps(found, expected):
    return np.max(np.abs(found - expected) / np.spacing(np.abs(expected)))


def test_exp_and_log_agree_with_numpy_over_their_whole_range():
    import numba

    @numba.njit(fastmath={"contract", "reassoc"})
    def both(x, u):
        return np.array([elementary.exp(v) for v in x]), np.array([elementary.log1p_unit(v) for v in u])

    @numba.njit(fastmath={"contract", "reassoc"})
    def others(x, u):
        return np.array([elementary.expm1(v) for v in x]), np.array([elementary.log1p(v) for v in u])

    x = np.concatenate([np.linspace(-708, 709, 200_001), np.linspace(-1, 1, 20_001)])
    u = np.concatenate([np.linspace(1e-9, 1, 200_001), np.logspace(-300, 0, 2000)])
    exp, log = both(x, u)
    assert ulps(exp, np.exp(x)) <= 2
    assert ulps(log, np.log1p(u)) <= 4
    wide = np.concatenate([np.logspace(-300, 300, 100_001), np.linspace(0.5, 5, 100_001)])
    edges = 2.0 ** np.arange(1, 60) - 1  # Where 1 + x reaches a power of two.
    wide = np.concatenate([wide, edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    expm1, log1p = others(-wide.clip(max=800), wide)
    assert ulps(expm1, np.expm1(-wide)) <= 3
    assert ulps(log1p, np.log1p(wide)) <= 4
    assert both(np.array([-709.0, -1e9, -np.inf]), u)[0].tolist() == [0, 0, 0]


def terms(link, eta, exposure):
    full = np.ones(len(eta))
    return Outcome.binomial(LINKS[link], 2 * full, 7 * full, None, exposure and exposure * full).row_terms(eta)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("exposure", [None, 0.3, 6.0])
def test_the_row_function_and_its_derivatives(link, exposure):
    eta, h = np.linspace(-4, 0.8, 25), 1e-5
    at, above, below = (terms(link, eta + shift, exposure) for shift in (0, h, -h))
    chance = 1 - (1 - CDF[link](eta)) ** (exposure or 1)
    close(at.loglik, 2 * np.log(chance) + 5 * np.log1p(-chance), 1e-9)
    close(LINKS[link].probability(eta, exposure), chance, 1e-9)
    close(at.information, 7 * LINKS[link].slope(eta, exposure) ** 2 / (chance * (1 - chance)), 1e-9)
    close(at.score, (above.loglik - below.loglik) / (2 * h), 1e-6, 1e-8)
    close(at.curvature, (below.score - above.score) / (2 * h), 1e-6, 1e-8)
    close(at.curvature_slope, (above.curvature - below.curvature) / (2 * h), 1e-6, 1e-8)
    close(at.information_slope, (above.information - below.information) / (2 * h), 1e-6, 1e-8)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("exposure", [None, 3.0])
def test_far_tails_stay_finite(link, exposure):
    assert np.isfinite(terms(link, np.array([-1e4, -800, -230, -37, -21, 21, 29.9, 30.1, 800, 1e4]), exposure)).all()


def test_probit_tails_are_exact():
    eta = np.array([-300, -40, -22, -9, 9, 22, 29.99, 30.01, 40, 300.0])
    close(terms("probit", eta, None).loglik, 2 * special.log_ndtr(eta) + 5 * special.log_ndtr(-eta), 1e-13)


@pytest.mark.parametrize(("link", "middle"), [("probit", 0.0), ("cloglog", np.log(np.log(2)))])
def test_a_probability_within_rounding_of_one_half_has_its_likelihood(link, middle):
    close(terms(link, middle + np.linspace(-1e-15, 1e-15, 201), None).loglik, 7 * np.log(0.5))
