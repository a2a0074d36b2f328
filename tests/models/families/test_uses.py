"""Comparing, averaging, checking and reporting fits of the beta families, and what they refuse."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close

import logitlab as ll
from logitlab.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

SEEDS, MOSS = ll.example("germination"), ll.example("quadrats")


def germination(terms="species * treatment", **options):
    return ll.fit(f"germinated ~ {terms}", SEEDS, trials="seeds", **options)


def cover(terms="shade + grazed", rows=MOSS, **options):
    return ll.fit(f"percent(cover) ~ {terms}", rows, family="beta", **options)


def test_the_beta_binomial_is_tested_against_the_binomial_on_the_boundary():
    fits = germination(), germination(family="betabinomial")
    row, statistic = ll.compare(*fits).iloc[1], 2 * (fits[1].loglik - fits[0].loglik)
    close(row[["statistic", "df", "p"]], [statistic, 1, stats.chi2.sf(statistic, 1) / 2], 1e-7, 0)
    clustered = [fit.update(robust=ll.Cluster("dish")) for fit in fits]
    assert ll.compare(*clustered)["p"].isna().all()


def test_ordered_beta_fits_are_nested_whatever_their_cutpoints():
    smaller, larger = cover("shade"), cover()
    close(ll.compare(smaller, larger)["p"].iloc[1], larger.tests().loc["grazed", "p"], 1e-4, 0)
    assert "deviance" not in ll.select(larger).table


@pytest.mark.parametrize("call", [lambda *fits: ll.compare(*fits), lambda *fits: ll.average(fits)])
@pytest.mark.parametrize("options", [{"trials": 1}, {"trials": 100}, {"dispersion": "quasi"}])
def test_a_density_is_never_compared_with_a_probability(call, options):
    with pytest.raises(ll.OptionError, match="is a density"):
        call(ll.fit("percent(cover) ~ shade", MOSS, **options), cover())


def test_an_average_weighs_each_model_s_own_mean():
    """With these predictors the weights are close, and the cutpoints differ."""
    rows = MOSS.assign(light=MOSS["shade"] + np.random.default_rng(1).normal(0, 6, len(MOSS)))
    fits = [cover(terms, rows) for terms in ("shade + grazed", "light + grazed", "shade * grazed")]
    averaged = ll.average(fits)
    averaged.save("average.json")
    assert averaged.weights.nlargest(2).min() > 0.1
    for call in (
        lambda model: model.predict(rows[:5])["probability"],
        lambda model: model.means("grazed").table["probability"],
        lambda model: model.effect("grazed", kind="average").table["probability"],
        lambda model: model.marginal_effects("grazed").table["estimate"],
    ):
        close(call(averaged), averaged.weights.to_numpy() @ [call(fit) for fit in fits])
    close(ll.load("average.json").predict(rows[:5]), averaged.predict(rows[:5]))
    assert "Mean share of cover" in repr(averaged.means("grazed"))


def test_slopes_are_averaged_over_families_and_links_on_the_probability_scale():
    fits = [germination("species", family="betabinomial", link=link) for link in ("logit", "probit")]
    averaged = ll.average([*fits, germination("species")])
    columns = ["estimate", "lower", "upper"]  # One factor has the same fit under every link.
    close(averaged.marginal_effects().table[columns], fits[0].marginal_effects().table[columns], 1e-3)
    with pytest.raises(ll.NotApplicableError, match="different links"):
        averaged.marginal_effects(scale="link")


def test_checks_and_errors_point_to_the_families():
    assert 'family="betabinomial"' in germination().check(seed=1, replicates=99).problems[0]
    assert 'family="beta"' in repr(ll.fit("percent(cover) ~ shade", MOSS, dispersion="quasi").check(seed=1))
    for response in ("cover", "percent(cover)", "cover / 100"):
        with pytest.raises(ll.DataError, match='family="beta"'):
            ll.fit(f"{response} ~ shade", MOSS)


def test_a_check_says_when_it_has_too_few_simulations_to_find_overdispersion():
    assert "only 19 simulations" in repr(germination().check(seed=1, replicates=19))
    assert "only 99 simulations" not in repr(germination().check(seed=1, replicates=99))


def test_a_check_finds_a_missing_curve_and_a_mistyped_share():
    mean = ll.inverse_logit(1 - ((MOSS["shade"] - 50) / 35) ** 2)
    bent = cover(rows=MOSS.assign(cover=100 * np.random.default_rng(1).beta(9 * mean, 9 * (1 - mean))))
    assert "curvature" in [problem.check for problem in bent.check(seed=1, replicates=39).problems]
    rows = MOSS.copy()
    rows.loc[rows["shade"].idxmin(), "cover"] = 99.0
    assert cover(rows=rows).check(seed=1, replicates=39).influential["p"].iloc[0] < 0.01


def test_quantile_residuals_and_simulations_follow_the_ordered_beta():
    fit = cover()
    drawn = fit.simulate(n=400, seed=1).to_numpy()
    zeros = ll.inverse_logit(fit.cutpoints["lower"] - fit.predict()["link"])
    close((drawn == 0).mean(), zeros.mean(), 0, 0.006)
    rows = pd.concat([MOSS] * 20).assign(cover=100 * drawn[:, :20].T.ravel())
    assert stats.kstest(cover(rows=rows).residuals(seed=1).table["quantile"], "norm").pvalue > 0.01


def test_the_intraclass_correlation_of_precise_shares_is_that_of_their_logits():
    random, site = np.random.default_rng(1), np.repeat(range(30), 6)
    eta = random.normal(0, 0.1, 30)[site]
    shares = random.beta(400 * ll.inverse_logit(eta), 400 * ll.inverse_logit(-eta))
    logits = ll.logit(shares).reshape(30, 6)
    within = logits.var(axis=1, ddof=1).mean()
    between = logits.mean(axis=1).var() - within / 6
    found = ll.fit("y ~ (1 | site)", {"y": shares, "site": site}, family="beta").icc()
    close(found["icc"], between / (between + within), 0.01)


def test_a_line_is_compared_with_the_mean_of_the_whole_response():
    result = ll.linear_vs_logistic("percent(cover) ~ shade + grazed", MOSS, family="beta")
    errors = cover().predict()["probability"] - MOSS["cover"] / 100
    close(result.table.loc["deviation", "logistic"], np.sum(errors**2))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_a_share_has_no_odds_or_hazard_under_other_links(link):
    fit = cover(rows=MOSS.query("0 < cover < 100"), link=link)
    for result in (fit.odds_ratios(), fit.contrasts("grazed")):
        assert repr(result).startswith(f"Values of exp({link} difference)")
        assert "hazard" not in repr(result)
        assert "The odds here" not in repr(result)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: cover(trials=100), ll.OptionError, "betabinomial"),
        (lambda: ll.fit("germinated / seeds ~ 1", SEEDS, weights="seeds", family="beta"), ll.DataError, "to be trials"),
        (lambda: cover(link="probit"), ll.OptionError, "logit link"),
        (lambda: cover(method="firth"), ll.OptionError, "cannot estimate the precision"),
        (lambda: cover(dispersion="quasi"), ll.OptionError, "already estimates"),
        (lambda: cover(prevalence=0.1), ll.OptionError, "prevalence"),
        (lambda: cover(interval="site"), ll.OptionError, "measured share"),
        (lambda: cover().predict(interval=2), ll.NotApplicableError, "measured share"),
        (lambda: ll.project(cover(), MOSS, 2), ll.NotApplicableError, "measured share"),
        (lambda: cover(rows=MOSS.assign(cover=100 * (MOSS["cover"] > 20))), ll.DataError, "Every share is 0 or 1"),
        (lambda: cover("factor(shade)", MOSS.query("cover > 0")[:3]), ll.DataError, "precision is infinite"),
        (lambda: cover(rows=MOSS.assign(cover=MOSS["cover"] * (MOSS["grazed"] == "no"))), ll.SeparationError, "grazed"),
        (lambda: ll.fit("cover ~ shade", MOSS, family="beta"), ll.DataError, r"percent\(cover\)"),
        (lambda: ll.fit("(cover > 0) ~ shade", MOSS, family="betabinomial"), ll.DataError, "several trials"),
        (lambda: ll.fit("k ~ 1", {"k": [0, 5, 5, 0]}, trials=5, family="betabinomial"), ll.DataError, "is zero"),
        (lambda: ll.fit("k ~ 1", {"k": [1, 5]}, trials=10**8, family="betabinomial"), ll.DataError, "at most"),
    ],
)
def test_what_has_no_meaning_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_report_from_the_command_line_describes_the_family():
    formula = "percent(cover) ~ shade + grazed"
    assert run(["report", "example:quadrats", formula, "--family", "beta", "-o", "moss.html"]) == 0
    page = Path("moss.html").read_text("utf-8")
    for words in ("Mean share of cover", "ordered beta regression", "Kubinec", f"{cover().precision:.3g}", "few rows"):
        assert words in page
    assert "Probability of cover" not in page
