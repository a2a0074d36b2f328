"""Laplace and quadrature fits: R's answers, direct integration, exact gradients and properties."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from multilevel_data import dense_laplace, grouped_rows, row_logliks
from scipy import special, stats
from support import (
    SHARED,
    as_single_trials,
    attempt,
    close,
    each_of,
    each_reference,
    fit_reference,
    needs_shared,
    reference,
    repeated,
)

import logitlab as ll
from logitlab.analysis.groups.group_effects import group_effects
from logitlab.analysis.groups.variances import variance_table
from logitlab.models.fitting import problem_of, refit
from logitlab.models.multilevel.layout import lay_out
from logitlab.models.multilevel.starts import point_of
from logitlab.numerics.linalg import sparse
from logitlab.numerics.optimize import secant

ROWS = grouped_rows()
BY_QUADRATURE = ["(1 | g)", "(0 + x | g)", "(x | g)", "(x || g)", "(1 | h/g)", "(1 | h) + (1 | g)"]
BY_LAPLACE = ["(1 | g) + (1 | c)", "(x + z | g)", "(x | h/g)", "(1 | c) + (x | g) + (1 | h)"]


def counts(terms, frame=ROWS, **options):
    return ll.fit(f"k ~ x + {terms}", frame, trials="n", **options)


def sds(fit):
    return variance_table(fit._fitted)["sd"].to_numpy()


def same_fit(one, other, tolerance=1e-5):
    close(np.hstack([one.coef, sds(one)]), np.hstack([other.coef, sds(other)]), 0, tolerance)
    close(one.se, other.se, 10 * tolerance)


@each_reference("glmm")
def test_reference(case):
    nodes, expected = case["options"]["nAGQ"], case["expected"]
    fit = fit_reference(case, method="laplace" if nodes == 1 else ll.Quadrature(nodes))
    observed_curvature = nodes == 1 and fit.link != "logit"
    source = expected["glmmTMB"] if observed_curvature else expected
    close(fit.coef[expected["terms"]], source["coef"], 0, 1e-4)
    close(fit.se[expected["terms"]], source["se"], 2e-3)
    close(fit.loglik, source["loglik"], 0, 1e-4)
    close(fit.aic, 2 * expected["n_params"] - 2 * source["loglik"], 0, 2e-4)
    table = variance_table(fit._fitted)
    assert dict(zip(table["group"], table["groups"], strict=True)) == expected["n_groups"]
    assert ("singular" in " ".join(fit.notes)) == expected["singular"]
    for term in source["random"]:
        own = table[table["group"] == term["group"]]
        assert own["term"].tolist() == term["terms"]
        close(own["sd"], term["sd"], 0, 1e-3)
        if "corr" in term:
            close(own["correlation"].iloc[1], term["corr"], 0, 1e-3)
    effects = group_effects(fit._fitted).table.set_index(["group", "level"]).sort_index(kind="stable")
    for term in [] if observed_curvature else expected["conditional_modes"]:
        own = effects.loc[term["group"]].loc[term["levels"]]
        close(own["estimate"], np.ravel(term["mode"]), 0, 1e-3)
        if fit.link == "logit":  # Otherwise lme4 takes these from the expected curvature.
            close(own["se"], np.ravel(term["sd"]), 0, 1e-3)


@needs_shared
def test_the_default_is_exact_where_laplace_is_far_off():
    toenail = reference("glmm", "toenail_agq100")
    fit = fit_reference(toenail)
    close(fit.coef[toenail["expected"]["terms"]], toenail["expected"]["coef"], 0, 1e-4)
    close(fit.loglik, toenail["expected"]["loglik_by_grid"], 0, 1e-4)
    close(sds(fit_reference(reference("glmm", "guimmun_nested")))[0], 2.28, 0, 0.005)


@each_of("cases/cases.json", lambda case: "|" in case["formula"])
@pytest.mark.parametrize("method", ["laplace", None])
def test_hard_case(case, method):
    expect, path = case["expect"], SHARED / "cases" / case["file"]
    fit, error, warned = attempt(lambda: ll.fit(case["formula"], path, method=method, **case["options"]))
    if "coef" not in expect:
        assert all(word in str(error).lower() for word in expect["warning_or_error_mentions"])
        return
    assert (error, warned) == (None, [])
    table = variance_table(fit._fitted).set_index("group")
    assert table["groups"].to_dict() == expect["n_groups"]
    assert ("is estimated as zero" in " ".join(fit.notes)) == (case["name"] == "singular_fit")
    if method is None and "quadrature" not in expect and case["name"] != "singular_fit":
        close(fit.coef, expect["coef"], 0.01)  # Only Laplace's answer is recorded, and these groups are large.
        return
    numbers = expect.get("quadrature", expect) if method is None else expect
    for key in ("coef", "se", "loglik"):
        close(getattr(fit, key), numbers[key], expect["rtol"])
    close(table["sd"][list(numbers["group_sd"])], list(numbers["group_sd"].values()), expect["rtol"], 0)


@pytest.mark.parametrize("terms", BY_QUADRATURE + BY_LAPLACE)
def test_laplace_against_dense_algebra(terms):
    fit = counts(terms, method="laplace")
    value, found = dense_laplace(fit, ROWS)
    close(fit.loglik, value, 0, 1e-7)
    for group, (mode, covariance) in zip(fit._fitted.estimate.groups, found, strict=True):
        close(group.mode, mode, 0, 1e-7)
        close(group.mode_covariance, covariance, 0, 1e-6)
    assert counts(terms).method == ("quadrature" if terms in BY_QUADRATURE else "ep")


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g)", "(x || g)", "(1 | h/g)"])
@pytest.mark.parametrize(("link", "interval"), [("logit", None), ("probit", None), ("cloglog", "t"), ("logit", "t")])
def test_quadrature_against_a_grid(terms, link, interval):
    frame = grouped_rows(12, 5)
    fit = counts(f"offset(z / 4) + {terms}", frame, link=link, interval=interval)
    groups, grid = fit._fitted.estimate.groups, np.linspace(-7, 7, 81)
    weights, total = stats.norm.logpdf(grid) + np.log(grid[1] - grid[0]), 0.0
    factor = groups[0].factor if terms == "(x | g)" else np.diag([*sds(fit), 0.0][:2])
    for _, unit in frame.groupby("h" if "h" in terms else "g"):
        given_outer = 0.0
        for _, rows in unit.groupby("g"):
            x, z, k, n, t = (rows[name].to_numpy()[:, None, None] for name in "xzknt")
            second = x if "x" in terms else 1.0
            eta = fit.coef.iloc[0] + fit.coef.iloc[1] * x + z / 4 + (factor[0, 0] + factor[1, 0] * second) * grid
            logliks = row_logliks(eta + factor[1, 1] * second * grid[:, None], k, n, link, t if interval else 1.0)
            given_outer += special.logsumexp(logliks.sum(axis=0) + weights, axis=1)
        total += special.logsumexp(given_outer + weights)
    close(fit.loglik, total, 0, 1e-4 if terms == "(1 | g)" else 6e-4)


@pytest.mark.parametrize(
    ("terms", "nodes"), [(terms, 1) for terms in BY_LAPLACE] + [(t, n) for t in BY_QUADRATURE for n in (1, 2, 5)]
)
@pytest.mark.parametrize(("link", "interval", "size"), [("logit", None, 4), ("probit", "t", 12), ("cloglog", None, 12)])
def test_the_gradient_is_exact_even_with_too_few_nodes(terms, nodes, link, interval, size):
    time = {"interval": interval, "survival": False} if interval else {}
    problem = problem_of(counts(terms, grouped_rows(24, size), link=link, method="laplace", **time)._fitted)
    layout = lay_out(problem)
    point = point_of(layout, problem, problem.start) + np.random.default_rng(1).normal(0, 0.15, layout.size)
    steps = 1e-4 * np.eye(layout.size)
    differences = [layout.marginal(point + step, nodes)[0] - layout.marginal(point - step, nodes)[0] for step in steps]
    close(layout.marginal(point, nodes)[1], np.array(differences) / 2e-4, 1e-5, 1e-5)


@pytest.mark.parametrize("terms", ["(x | g)", "(x + z | g)"])
def test_the_root_is_that_of_the_hessian_in_the_users_own_parameters(terms):
    fitted = counts(terms, grouped_rows(40, 20).eval("x = 3 + 2 * x + z"), method="laplace")._fitted
    problem, estimate, (group,) = problem_of(fitted), fitted.estimate, fitted.estimate.groups
    layout = lay_out(problem)

    def loglik(parameters):
        factor = parameters[2:].reshape(group.factor.shape)
        triangular = replace(group, factor=np.linalg.qr(factor.T).R.T)
        moved = replace(estimate, coef=parameters[:2], groups=(triangular,))
        return layout.marginal(point_of(layout, problem, moved))[0]

    at = np.hstack([estimate.coef, group.factor.ravel()])
    root = np.vstack([estimate.root, group.factor_root.reshape(group.factor.size, -1)])
    for step in 0.002 * root.T:
        close((2 * loglik(at) - loglik(at + step) - loglik(at - step)) / 0.002**2, 1.0, 2e-3)


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g)", "(1 | h/g)", "(1 | g) + (1 | c)"])
def test_the_form_and_order_of_the_rows_change_nothing(terms):
    fit = counts(terms)
    same_fit(fit, ll.fit(f"y ~ x + {terms}", as_single_trials(ROWS)), 1e-4)
    same_fit(fit, counts(terms, ROWS.sort_values("g")))
    same_fit(fit, counts(terms, ROWS.assign(g=ROWS["g"].map(lambda g: f"plot {g * 7 % 30}"))))
    weighted, written = counts(terms, weights="w"), counts(terms, repeated(ROWS, "w"))
    same_fit(weighted, written, 1e-4)
    close([weighted.loglik, weighted.bic], [written.loglik, written.bic], 0, 1e-3)


def test_exposure_under_cloglog_is_an_offset_and_one_node_is_laplace():
    same_fit(counts("(1 | g)", link="cloglog", interval="t"), counts("offset(log(t)) + (1 | g)", link="cloglog"))
    same_fit(counts("(x | g)", method=ll.Quadrature(1)), counts("(x | g)", method="laplace"))


@pytest.mark.parametrize("method", ["laplace", "quadrature"])
def test_a_raw_year_is_harmless_as_a_predictor_and_as_a_slope(method):
    plain, raw = counts("(x | g)", method=method), counts("(x | g)", ROWS.eval("x = 2010 + 3 * x"), method=method)
    back = np.array([[1, 2010], [0, 3]])
    close(raw.loglik, plain.loglik, 0, 1e-6)
    close(back @ raw.coef, plain.coef, 1e-5)
    close(back @ raw.vcov.to_numpy() @ back.T, plain.vcov, 1e-3)
    (one,), (other,) = raw._fitted.estimate.groups, plain._fitted.estimate.groups
    close(back @ one.covariance @ back.T, other.covariance, 1e-4)
    close(one.mode @ back.T, other.mode, 0, 1e-5)


def test_independent_slopes_on_a_raw_year_find_the_far_peak_and_warn():
    frame = grouped_rows(30, 40, slope=1.5).eval("x = 2000 + x")
    with pytest.warns(ll.LogitlabWarning, match="Centre that predictor"):
        fit = counts("(x || g)", frame)
    assert sds(fit)[1] > 0.5
    assert fit.loglik > counts("(1 | g)", frame).loglik + 100


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g)", "(1 | h/g)"])
def test_identical_groups_give_a_variance_of_exactly_zero(terms):
    frame = pd.concat([ROWS.head(12).assign(g=g, h=g // 2) for g in range(10)])
    fit, plain = counts(terms, frame), counts("1", frame)
    assert not sds(fit).any()
    assert "estimated as zero" in fit.notes[0]
    close([*fit.coef, *fit.se, fit.loglik], [*plain.coef, *plain.se, plain.loglik], 1e-5)


def test_a_correlation_of_one_is_reported():
    frame = pd.DataFrame({"g": np.repeat(range(9), 5), "x": np.tile(np.arange(5.0), 9), "n": 200})
    fit = counts("(x | g)", frame.assign(k=(200 * special.expit(frame.eval("(g - 4) * (1 + x / 2) / 8"))).round()))
    close(abs(variance_table(fit._fitted)["correlation"][1]), 1.0)
    assert "perfectly correlated" in fit.notes[0]


def test_a_term_that_repeats_another_warns_and_keeps_the_coefficients():
    with pytest.warns(ll.LogitlabWarning, match="cannot tell apart the variances of g and twin"):
        twice = counts("(1 | g) + (1 | twin)", ROWS.assign(twin=ROWS["g"]), method="laplace")
    once = counts("(1 | g)", method="laplace")
    close([*twice.coef, *twice.se, np.hypot(*sds(twice))], [*once.coef, *once.se, *sds(once)], 1e-4)


def test_laplace_in_small_groups_points_to_a_better_method():
    frame = grouped_rows(200, 3)
    (note,) = ll.fit("y ~ x + (1 | g) + (1 | c)", frame, method="laplace").notes
    assert 'g has 3 trials to a group. Use method="ep"' in note
    assert not ll.fit("y ~ x + (1 | g) + (1 | c)", frame).notes
    assert 'method="quadrature"' in ll.fit("y ~ x + (1 | g)", frame, method="laplace").notes[0]
    assert not ll.fit("y ~ x + (1 | g)", frame).notes


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x + (1 | row)", {}, ll.DataError, "row has one 0/1 row in each of its 240 groups"),
        ("y ~ x + (1 | same)", {}, ll.DataError, "same has only one group"),
        ("I(g > 9) ~ x + (1 | g)", {}, ll.DataError, "the outcome never varies"),
        ("y ~ x + (same | g)", {}, ll.DataError, "A slope that varies by g"),
        ("y ~ x + (1 | g)", {"dispersion": "quasi"}, ll.OptionError, 'method="pql2"'),
        ("y ~ x + (1 | g) + (1 | c)", {"method": "quadrature"}, ll.OptionError, 'method="laplace"'),
        ("y ~ x + (factor(g) | c)", {}, ll.NotApplicableError, "at most 20"),
        ("I(x > 0) ~ x + (1 | g)", {}, ll.SeparationError, 'method="bayes"'),
        ("I(x > g / 15 - 1) ~ x + (1 | g)", {}, ll.ConvergenceError, 'method="bayes"'),
    ],
)
def test_what_cannot_be_estimated_is_refused(formula, options, error, words):
    with pytest.raises(error, match=words):
        ll.fit(formula, ROWS.assign(row=np.arange(len(ROWS)), same=1), **options)


@pytest.mark.parametrize("nodes", [0, 2.5, 1000, "many"])
def test_nodes_are_checked(nodes):
    with pytest.raises(ll.OptionError, match="nodes="):
        ll.Quadrature(nodes)


def test_too_many_crossed_groups_are_refused(monkeypatch):
    monkeypatch.setattr(sparse, "MOST_DENSE", 5)
    with pytest.raises(ll.NotApplicableError, match=r"crossed groups g \(30\) and c \(7\) are too many"):
        counts("(1 | g) + (1 | c)")


@pytest.mark.parametrize("terms", ["(1 | g)", "(x | g)", "(1 | h/g)", "(1 | g) + (1 | c)"])
def test_a_refit_may_lack_groups_and_start_from_any_fit(terms):
    whole, kept = counts(terms)._fitted, (ROWS["h"] != 2).to_numpy()
    fresh = counts(terms, ROWS[kept])._fitted.estimate
    for start in (None, whole.estimate, counts("1")._fitted.estimate, counts("(x + z | c)")._fitted.estimate):
        again = refit(whole.sample.take(kept), whole.options, start)
        close([*again.coef, again.loglik], [*fresh.coef, fresh.loglik], 0, 5e-4)
    absent = np.setdiff1d(np.arange(30), whole.sample.groups[0].codes[kept])
    group = again.groups[0]
    assert len(absent) == 3
    assert not group.mode[absent].any()
    close(group.mode_covariance[absent], [group.covariance] * 3)
    close(np.delete(group.mode, absent, axis=0), fresh.groups[0].mode, 0, 5e-4)


@pytest.mark.parametrize(
    ("terms", "method"),
    [("(1 | g)", ll.Quadrature(3)), ("(1 | h/g)", ll.Quadrature(5)), ("(x | g) + (1 | c)", "laplace")],
)
def test_the_criterion_is_the_likelihood_of_the_smaller_model(terms, method):
    fitted = counts(terms, method=method)._fitted
    problem = problem_of(fitted)
    criterion, columns = fitted.method.criterion(problem), np.linalg.inv(problem.basis.transform)
    close(criterion(problem.working_start, np.eye(2)).value, fitted.estimate.loglik, 0, 1e-7)
    for slope in (0.0, 0.6, 4.0):
        smaller = ll.fit(f"k ~ offset({slope} * x) + {terms}", ROWS, trials="n", method=method)._fitted.estimate
        peak = criterion(slope * columns[:, 1], columns[:, :1])
        close(peak.value, smaller.loglik, 0, 1e-6)
        close(problem.basis.transform @ peak.point, [*smaller.coef, slope], 0, 1e-3)


def test_the_answer_does_not_depend_on_the_threads(monkeypatch):
    frame = grouped_rows(300, 30)
    threaded = counts("(1 | h/g)", frame, method=ll.Quadrature(5))
    monkeypatch.setenv("LOGITLAB_THREADS", "1")
    assert counts("(1 | h/g)", frame, method=ll.Quadrature(5)).vcov.equals(threaded.vcov)


def test_the_secant_search_follows_a_curved_valley():
    def valley(point):
        x, y = point
        return -100 * (y - x * x) ** 2 - (1 - x) ** 2, np.array([400 * x * (y - x * x) + 2 - 2 * x, 200 * (x * x - y)])

    top = secant.maximize(valley, np.array([-1.2, 1.0]), np.eye(2), 1e-14)
    close(top.point, [1, 1], 1e-6)
    close(secant.differenced(valley, top.point, top.information)[2], [[802, -400], [-400, 200]], 1e-4)
