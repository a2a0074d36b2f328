"""`advance=` against R, against a likelihood that is written out day by day here, and against one row a day."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import SHARED, close, each_of

import logitlab as ll
from logitlab.cli.app import run

INVERSES = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
NESTS = ll.remeasurements(ll.example("nests"), "nest", "date", event="failed", interval="days")
NESTS = NESTS.assign(survived=1 - NESTS["status"], cover=NESTS["cover"] / 100)
# Intervals that end within a day.
BROKEN = NESTS.assign(days=NESTS["days"] - 0.25 * (NESTS["nest"] % 4)).query("nest <= 200")
DAILY = {"interval": "days", "survival": True, "advance": {"age": 1}}
CURVED = "survived ~ age + I(age^2) + cover"
LIMITS = ["probability", "lower", "upper"]
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()


def chances(coef, rows, link="logit", survival=True, effect=0.0):
    """Each row's probability of the event under CURVED, by a loop over the days."""
    lasted, days = 1.0, rows["days"].to_numpy()
    for day in range(int(np.ceil(days.max()))):
        age = rows["age"].to_numpy() + day
        p = INVERSES[link](coef[0] + coef[1] * age + coef[2] * age**2 + coef[3] * rows["cover"].to_numpy() + effect)
        lasted = lasted * (p if survival else 1 - p) ** np.clip(days - day, 0, 1)
    return lasted if survival else 1 - lasted


def jacobian(function, point, steps):
    return np.array([function(point + step) - function(point - step) for step in steps.T]).T / 2


def assert_maximum(loglik, point, root, value):
    """Along the columns of a root of the covariance, the slope at a maximum is 0 and the curvature is 1."""
    step = 0.02
    close(loglik(point), value, 0, 1e-4)
    close(jacobian(loglik, point, step * root) / step, 0, 0, 1e-3)
    hessian = jacobian(lambda at: jacobian(loglik, at, step * root), point, step * root) / step**2
    close(-hessian, np.eye(len(point)), 0, 3e-3)


def mallards():
    times = ["found", "last_alive", "last_checked"]
    rows = ll.remeasurements(SHARED / "data/mallard.csv", time=times, status="failed", advance={"age_found": 1})
    return rows.assign(survived=1 - rows["failed"], age=rows["age_found"], days=rows["interval"])


@each_of("reference/nests.json")
def test_mallards_as_in_r(case):
    fit, expected = ll.fit(case["formula"], mallards(), **case["options"]), case["expected"]
    close(fit.coef, expected["coef"], 1e-6)
    close(fit.se, expected["se"], 1e-4)
    close(fit.loglik, expected["loglik"], 1e-10)
    check = fit.check(seed=1)
    assert not check.problems
    if "age" in check.curvature.index:  # The ratio of R's two likelihoods. The midpoint's age gives 3e-23.
        close(check.curvature.loc["age", "p"], stats.chi2.sf(2 * (778.502819460658 - 777.333259877508), 1), 1e-5)


@pytest.mark.parametrize("survival", [True, False])
@pytest.mark.parametrize("link", INVERSES)
def test_every_link_with_parts_of_days(link, survival):
    response = "survived" if survival else "status"
    formula, y = CURVED.replace("survived", response), BROKEN[response].to_numpy()
    fit = ll.fit(formula, BROKEN, link=link, **DAILY | {"survival": survival})
    coef, root = fit.coef.to_numpy(), np.linalg.cholesky(fit.vcov)

    def logliks(point):
        return stats.bernoulli.logpmf(y, chances(point, BROKEN, link, survival))

    assert_maximum(lambda point: logliks(point).sum(), coef, root, fit.loglik)
    close(fit.predict()["probability"], chances(coef, BROKEN, link, survival), 1e-10)
    close(fit.residuals().table["fitted"], fit.predict(BROKEN)["probability"], 1e-10)
    close(np.sum(fit.residuals().table["deviance"] ** 2), fit.deviance, 1e-10)
    scores = (
        pd.DataFrame(jacobian(logliks, coef, 1e-4 * root) / 1e-4).groupby(BROKEN["site"].to_numpy()).sum().to_numpy()
    )
    clustered = fit.update(robust=ll.Cluster("site"), small_sample=False)
    close(clustered.vcov, root @ scores.T @ scores @ root.T * 10 / 9, 1e-5)


def test_nest_success_and_its_limits_by_the_delta_method():
    fit, nest = ll.fit(CURVED, NESTS, **DAILY), pd.DataFrame({"age": [1], "cover": 0.5, "days": 28})

    def on_link(coef):
        return special.logit(chances(coef, nest) ** (1 / 28))

    coef = fit.coef.to_numpy()
    se = np.linalg.norm(jacobian(on_link, coef, 1e-4 * np.linalg.cholesky(fit.vcov)) / 1e-4)
    expected = special.expit(on_link(coef) + stats.norm.ppf([0.5, 0.025, 0.975]) * se) ** 28
    close(fit.predict(nest)[LIMITS].iloc[0], expected, 1e-7)
    close(fit.effect("cover", at={"age": 1, "cover": 0.5}, interval=28).table[LIMITS].iloc[0], expected, 1e-7)
    close(fit.solve("cover", expected[0], {"age": 1}, interval=28)["estimate"], 0.5, 1e-6)
    close(fit.predict(nest)["link"], fit.predict(nest, interval=1)["link"], 0)
    published = ll.from_coefficients(CURVED, fit.coef, fit.vcov, **DAILY)
    close(published.predict(nest)[LIMITS].iloc[0], expected, 1e-7)


def test_a_period_that_runs_past_the_oldest_nest_is_flagged():
    fit = ll.fit(CURVED, NESTS.assign(age=NESTS["age"].clip(upper=20)), **DAILY)
    oldest = (NESTS["age"].clip(upper=20) + NESTS["days"] - 1).max()
    rows = {"age": [1, 1], "cover": [0.5, 0.5], "days": [oldest, oldest + 1]}
    assert fit.predict(rows)["extrapolated"].tolist() == [False, True]
    assert fit.effect("age", at={"age": [1, 2]}, interval=oldest).table["extrapolated"].tolist() == [False, True]


@pytest.mark.parametrize(("link", "survival"), [("logit", True), ("cloglog", True), ("probit", False)])
def test_a_group_term_against_direct_integration(link, survival):
    response = "survived" if survival else "status"
    formula, y = CURVED.replace("survived", response) + " + (1 | site)", BROKEN[response].to_numpy()
    fit = ll.fit(formula, BROKEN, link=link, small_sample=False, **DAILY | {"survival": survival})
    estimate, sites = fit._fitted.estimate, pd.get_dummies(BROKEN["site"]).to_numpy(float)
    point = np.append(estimate.coef, estimate.groups[0].factor)
    assert point[4] > 0.1  # A variance of zero would leave nothing to integrate.
    effects = np.linspace(-6, 6, 37)

    def at_effects(point):
        return chances(point, BROKEN, link, survival, point[4] * effects[:, None])

    def densities(point):
        logliks = np.log(np.maximum(np.abs(1 - y - at_effects(point)), 1e-300)) @ sites
        return np.exp(logliks) * stats.norm.pdf(effects)[:, None] * (effects[1] - effects[0])

    root = np.vstack([estimate.root, estimate.groups[0].factor_root[0]])
    assert_maximum(lambda at: np.log(densities(at).sum(axis=0)).sum(), point, root, fit.loglik)
    posterior = densities(point) / densities(point).sum(axis=0)
    close(fit.predict()["probability"], np.sum(at_effects(point) * (posterior @ sites.T), axis=0), 1e-6)
    population = WEIGHTS @ chances(point, BROKEN, link, survival, point[4] * NODES[:, None])
    close(fit.predict(target="population")["probability"], population, 1e-8)
    close(fit.predict(BROKEN.assign(site="new"))["probability"], population, 1e-6)
    close(fit.calibrate(BROKEN).predict()["probability"], fit.predict()["probability"], 1e-8)


def test_the_limits_of_success_over_all_sites_by_the_delta_method():
    fit = ll.fit(CURVED + " + (1 | site)", NESTS, small_sample=False, **DAILY)
    estimate, nest = fit._fitted.estimate, pd.DataFrame({"age": [1], "cover": 0.5, "days": 28})
    point = np.append(estimate.coef, estimate.groups[0].factor)
    root = np.vstack([estimate.root, estimate.groups[0].factor_root[0]])

    def on_link(at):
        return special.logit(WEIGHTS @ chances(at, nest, effect=at[4] * NODES[:, None]))

    se = np.linalg.norm(jacobian(on_link, point, 1e-4 * root) / 1e-4)
    expected = special.expit(on_link(point) + stats.norm.ppf([0.5, 0.025, 0.975]) * se)
    close(fit.predict(nest)[LIMITS].iloc[0], expected, 0, 1e-3)  # The limits are made on another scale.


@pytest.mark.parametrize(
    ("terms", "method"),
    [
        ("cut(age, c(0, 10, 20, 30)) * cover", "ml"),
        ("ns(age, 3) + cover + offset(cover)", "ml"),
        ("age + cover + (cover | site)", "laplace"),
        ("age + cover + (1 | site) + (1 | observer)", "ep"),
    ],
)
def test_it_is_the_fit_to_one_row_a_day_if_each_day_of_failure_is_known(terms, method):
    rows = NESTS.assign(days=NESTS["days"].where(NESTS["survived"] == 1, 1), observer=NESTS["nest"] % 7)
    days = rows.loc[rows.index.repeat(rows["days"].astype(int))]
    days = days.assign(age=days["age"] + days.groupby(level=0).cumcount())
    options = {"method": method, "small_sample": False}
    fit, expected = (
        ll.fit(f"survived ~ {terms}", rows, **options, **DAILY),
        ll.fit(f"survived ~ {terms}", days, **options),
    )
    close(fit.loglik, expected.loglik, 0, 1e-4)
    close((fit.coef - expected.coef) / expected.se, 0, 0, 2e-3)
    close(fit.se, expected.se, 2e-3)
    close(fit.tests()["statistic"], expected.tests()["statistic"], 0, 2e-3)
    # Not a group's own limits: with several effects they rest on an approximation that is made row by row.
    close(fit.predict(rows, "population", 1)[LIMITS], expected.predict(rows, "population")[LIMITS], 0, 2e-5)
    close(fit.predict(rows, interval=1)["probability"], expected.predict(rows)["probability"], 0, 2e-4)


def test_an_age_that_varies_only_within_the_intervals_can_be_estimated():
    rows = NESTS.assign(age=1)
    assert "age" in ll.fit("survived ~ age", rows, **DAILY).coef


def test_a_step_of_zero_changes_nothing():
    fit, expected = (ll.fit(CURVED, NESTS, **DAILY | {"advance": steps}) for steps in ({"age": 0}, None))
    close(fit.predict(NESTS)[LIMITS], expected.predict(NESTS)[LIMITS], 1e-10)


def test_units_of_time_at_risk_are_scored_at_their_own_ages():
    """With one row for each survived span, the scores are those of the days written out."""
    rows = NESTS.assign(days=NESTS["days"].where(NESTS["survived"] == 1, 1))
    fit = ll.fit(CURVED, rows, **DAILY)
    days = rows.loc[rows.index.repeat(rows["days"].astype(int))]
    days = days.assign(age=days["age"] + days.groupby(level=0).cumcount())
    found, expected = fit.evaluate(by="site"), ll.fit(CURVED, days).evaluate(by="site")
    close([found.auc, found.brier], [expected.auc, expected.brier], 1e-6)
    assert 0.5 < fit.validate(seed=1).table.loc["auc", "held_out"] < found.auc


def test_an_age_that_is_held_still_through_survived_spans_is_doubted():
    rows = NESTS.assign(days=NESTS["days"].where(NESTS["survived"] == 1, 1))
    with pytest.warns(ll.LogitlabWarning, match="age is held still"):
        ll.fit(CURVED, rows, **DAILY | {"advance": None})
    assert not any(note.doubt for note in ll.fit(CURVED, rows, **DAILY | {"advance": {"age": 0}}).notes)


def test_separation_is_found_unit_by_unit():
    rows = NESTS.assign(safe=np.where((NESTS["survived"] == 1) & (NESTS["nest"] < 20), "yes", "no"))
    with pytest.raises(ll.SeparationError, match="without advance=") as caught:
        ll.fit("survived ~ age + safe", rows, **DAILY)
    assert caught.value.infinite_terms == ["safeyes"]
    # The deaths' mean ages are above all the survivors', yet some nests survived at every age.
    late = {"survived": [1] * 6 + [0] * 3, "age": [1] * 6 + [17, 18, 20], "days": [30, 29, 28] * 2 + [2] * 3}
    assert np.isfinite(ll.fit("survived ~ age", late, **DAILY).se).all()


@pytest.mark.parametrize(
    ("terms", "options", "words"),
    [
        ("age", {"interval": None, "survival": None}, "needs interval="),
        ("age", {"advance": {"aeg": 1}}, 'Did you mean "age"'),
        ("age", {"advance": {"age": "1"}}, "one number"),
        ("age", {"advance": ["age"]}, "takes a dict"),
        ("site", {"advance": {"site": 1}}, "holds labels"),
        ("age + (age | site)", {}, "a group term"),
        ("offset(age / 10)", {}, "an offset"),
        ("s(age)", {}, r"ns\(age, 3\)"),
        ("age", {"method": "firth"}, "cannot follow"),
        ("age + (1 | site)", {"method": "pql2"}, "cannot follow"),
        ("age", {"method": "bayes"}, "cannot follow"),
        ("age", {"prevalence": 0.5}, "prevalence="),
        ("age", {"family": "betabinomial"}, "family="),
        ("age", {"interval": 1e6}, "the limit is 20,000,000"),
    ],
)
def test_what_cannot_advance_is_refused(terms, options, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.fit(f"survived ~ {terms}", NESTS, **DAILY | options)


def test_results_speak_of_daily_survival():
    fit = ll.fit(CURVED, NESTS, **DAILY)
    (axes,) = ll.plot(fit.effect("age")).axes
    assert axes.get_ylabel() == "Probability of daily survival"
    assert 0.8 < axes.get_ylim()[0] < fit.effect("age").table["lower"].min()
    success = repr(fit.effect("cover", at={"age": 1}, interval=28))
    assert "over 28 days from the stated age" in " ".join(success.split())
    assert "daily" not in success
    assert "age grows by 1" in " ".join(fit.equation().split())


def test_the_command_saves_the_steps():
    NESTS.to_csv("nests.csv", index=False)
    options = "--interval days --survival --advance age=1 --save model.json -o fit.txt"
    assert run(["fit", "nests.csv", CURVED, *options.split()]) == 0
    expected = ll.fit(CURVED, NESTS, **DAILY).predict(interval=28)[LIMITS]
    close(ll.load("model.json").predict(NESTS, interval=28)[LIMITS], expected, 1e-9)
    close(ll.load("model.json", "nests.csv").update(". ~ .").predict(interval=28)[LIMITS], expected, 1e-9)
