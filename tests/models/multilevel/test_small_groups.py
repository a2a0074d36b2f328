"""The default for small groups that quadrature cannot take: exact answers, exact gradients, and when it is chosen."""

import json

import numpy as np
import pandas as pd
import pytest
from multilevel_data import grouped_rows
from scipy import special
from small_groups import EXTREME, STORED, STUDIES, fit_study, rows_of, variances_of
from support import as_single_trials, close, data, needs_shared, repeated

import logitlab as ll
from logitlab.models.fitting import problem_of
from logitlab.models.multilevel.layout import lay_out
from logitlab.models.multilevel.starts import point_of
from logitlab.numerics.groups.propagated import PropagatedMarginal
from logitlab.numerics.optimize import secant
from logitlab.numerics.runtime import progress

EXACT = json.loads(STORED.read_text(encoding="utf-8"))
CROSSED = "x + (1 | g) + (1 | c)"
ROWS = grouped_rows(45, 4)


def same_fit(one, other):
    close(np.hstack([one.coef, variances_of(one)]), np.hstack([other.coef, variances_of(other)]), 0, 1e-5)
    close(one.se, other.se, 1e-4)


@pytest.mark.parametrize("name", STUDIES)
def test_the_default_is_near_the_exact_maximum(name):
    fit, exact = fit_study(STUDIES[name], small_sample=False), EXACT[name]
    assert fit._fitted.sample.events.sum() == pytest.approx(exact["events"], abs=1e-6), "These are other rows."
    assert fit.method == "ep"
    assert not fit._fitted.has_note("approximation")
    close(variances_of(fit), exact["variances"], 0.05)
    close((fit.coef - exact["coef"]) / fit.se, np.zeros(2), 0, 0.03)
    close(fit.loglik, exact["loglik"], 0, 0.15)


@pytest.mark.parametrize("name", EXTREME)
def test_huge_variances_get_a_note_that_holds(name):
    fit = fit_study(EXTREME[name], small_sample=False)
    assert "too small by 5 to 15%" in fit.notes[0]
    assert 0.85 < variances_of(fit)[0] / EXACT[name]["variances"][0] < 0.96


@needs_shared
def test_salamanders():
    """The exact maximum is by importance sampling. Laplace's variances are lme4's."""
    formula, frame = "Mate ~ 0 + Cross + (1 | Female) + (1 | Male)", data("salamander.csv")
    fit, again = ll.fit(formula, frame), ll.fit(formula, frame)
    close(variances_of(fit), [1.384, 1.238], 0.01)
    close(fit.coef, [1.018, 0.321, -1.941, 0.997], 0, 0.002)
    close(fit.loglik, -207.56, 0, 0.06)
    assert not fit.notes
    assert fit.loglik == again.loglik
    assert fit.se.equals(again.se)
    laplace = ll.fit(formula, frame, method="laplace")
    close(variances_of(laplace), [1.174, 1.041], 0, 0.001)
    assert 'method="ep"' in laplace.notes[0]


@pytest.mark.parametrize(("terms", "size"), [("(1 | g)", 3), ("(1 | h/g)", 3), ("(x | g)", 8)])
def test_errors_limits_and_tests_agree_with_quadrature(terms, size):
    frame = grouped_rows(90, size, slope=1.0)
    fit, exact = (ll.fit(f"y ~ x + {terms}", frame, method=method) for method in ("ep", "quadrature"))
    close(fit.se, exact.se, 0.01)
    close(fit.confint().select_dtypes("number"), exact.confint().select_dtypes("number"), 0.01, 0.01)
    close(fit.variance_components[["lower", "upper"]], exact.variance_components[["lower", "upper"]], 0.02, 0.01)
    close(fit.variance_tests()["statistic"], exact.variance_tests()["statistic"], 0.01, 0.05)


@pytest.mark.parametrize(
    "name",
    ["three crossed", "three nested", "slope, crossed", "rare counts", "cloglog", "beta-binomial", "ordered beta"],
)
def test_the_gradient_is_exact(name):
    problem = problem_of(fit_study(STUDIES[name], small_sample=False)._fitted)
    layout, random = lay_out(problem, PropagatedMarginal), np.random.default_rng(1)
    point = point_of(layout, problem, problem.start) + random.normal(0, 0.1, layout.size)
    steps = 1e-4 * np.eye(layout.size)
    layout.marginal(point + 1e-6)  # Each call removes all but a share of the last one's error.
    gradient = layout.marginal(point)[1]
    differences = [layout.marginal(point + step)[0] - layout.marginal(point - step)[0] for step in steps]
    close(gradient, np.array(differences) / 2e-4, 1e-5, 1e-5)


def test_order_labels_and_units_change_nothing():
    fit = ll.fit(f"y ~ {CROSSED}", ROWS)
    other = ROWS.sample(frac=1, random_state=1).eval("g = 100 - g").assign(c=lambda rows: (rows["c"] * 3) % 7)
    same_fit(ll.fit("y ~ x + (1 | c) + (1 | g)", other).update(f"y ~ {CROSSED}"), fit)
    slopes = [ll.fit("y ~ x + (x | g) + (1 | c)", rows) for rows in (ROWS, ROWS.eval("x = 2000 + 30 * x"))]
    close(slopes[0].loglik, slopes[1].loglik, 0, 1e-6)
    close(30 * slopes[1].se["x"], slopes[0].se["x"], 1e-4)


@pytest.mark.parametrize("terms", [CROSSED, "x + (x | g) + (1 | c)"])
def test_counts_and_weights_agree_with_the_rows_written_out(terms):
    weighted = ll.fit(f"y ~ {terms}", ROWS, weights="w")
    counted = ll.fit(f"k ~ {terms}", ROWS, trials="n")
    assert weighted.method == counted.method == "ep"
    same_fit(weighted, ll.fit(f"y ~ {terms}", repeated(ROWS, "w")))
    same_fit(counted, ll.fit(f"y ~ {terms}", as_single_trials(ROWS, "k", "n")))


def test_a_variance_of_zero_leaves_the_model_without_that_term():
    """Each group of c has the same rows, so they cannot differ at all."""
    frame = pd.concat([grouped_rows(30, 2).assign(c=c, g=lambda rows, c=c: rows["g"] + 30 * c) for c in range(5)])
    frame = pd.concat([frame, frame.assign(c=(frame["c"] + 1) % 5, y=1 - frame["y"], x=-frame["x"]).iloc[::5]])
    fit, without = ll.fit(f"y ~ {CROSSED}", frame), ll.fit("y ~ x + (1 | g)", frame, method="ep")
    assert (fit.method, variances_of(fit)[1], fit.notes[0].code) == ("ep", 0, "singular_fit")
    close([fit.loglik, *fit.coef], [without.loglik, *without.coef], 0, 1e-5)
    assert fit.variance_tests()["p"].iloc[1] == 1
    assert fit.variance_components["lower"].iloc[1] == 0 < fit.variance_components["upper"].iloc[1] < np.inf


@pytest.mark.parametrize("terms", [CROSSED, "x + (x | g) + (1 | c)"])
def test_fits_that_are_compared_share_the_approximation_and_its_error(terms):
    """The test of a variance holds it at zero in the larger model, so there the errors cancel."""
    smaller, larger = ll.fit(f"y ~ {terms.removesuffix(' + (1 | c)')}", ROWS), ll.fit(f"y ~ {terms}", ROWS)
    for first in (smaller, smaller.update(method="laplace")):
        table = ll.compare(first, larger)
        close(table["loglik"].iloc[1], larger.loglik, 0, 1e-6)
        close(table["statistic"].iloc[1], larger.variance_tests()["statistic"].iloc[-1], 0, 1e-5)
        assert "expectation propagation" in table.attrs["approximation"]
    laplace = larger.update(method="laplace")
    close(ll.compare(smaller, laplace)["loglik"], [smaller.update(method="laplace").loglik, laplace.loglik], 0, 1e-6)


def test_selection_gives_each_candidates_own_fit():
    table = ll.select(ll.fit(f"y ~ z + {CROSSED}", ROWS)).table
    close(table["loglik"], [ll.fit(formula, ROWS).loglik for formula in table["formula"]], 0, 1e-5)


def test_a_saved_fit_keeps_its_method(tmp_path):
    fit = ll.fit(f"y ~ {CROSSED}", ROWS)
    fit.save(tmp_path / "model.json")
    loaded = ll.load(tmp_path / "model.json")
    assert loaded.method == "ep"
    assert "expectation propagation" in str(loaded.summary())
    pd.testing.assert_frame_equal(loaded.predict(ROWS), fit.predict(ROWS))


def steep_rows(size, slope, intercept=0.0, sd=1.0):
    random = np.random.default_rng(40)
    g, c, x = np.repeat(np.arange(60), size), random.integers(0, 12, 60 * size), random.normal(size=60 * size)
    eta = intercept + slope * x + random.normal(0, sd, 60)[g] + random.normal(0, sd, 12)[c]
    return pd.DataFrame({"g": g, "c": c, "x": x, "y": random.binomial(1, special.expit(eta))})


@pytest.mark.parametrize(("size", "slope", "intercept", "sd"), [(40, 1, 0, 0.7), (45, 4, 0, 1), (220, 0.5, -3.2, 0.4)])
def test_large_groups_keep_laplace_which_is_accurate_there(size, slope, intercept, sd):
    fit = ll.fit(f"y ~ {CROSSED}", steep_rows(size, slope, intercept, sd), small_sample=False)
    assert (fit.method, fit.notes) == ("laplace", [])
    close(variances_of(fit), variances_of(fit.update(method="ep")), 0.05)


@pytest.mark.parametrize(("slope", "intercept"), [(0.5, -4.5), (40, 0)])
def test_rare_events_and_steep_predictors_make_large_groups_small(slope, intercept):
    frame = steep_rows(45, slope, intercept)
    fit = ll.fit(f"y ~ {CROSSED}", frame, small_sample=False)
    assert (fit.method, fit.notes) == ("ep", [])
    assert fit.update(method="laplace").method == "laplace"


def test_many_trials_do_not_make_a_beta_binomial_group_large():
    frame = rows_of(STUDIES["beta-binomial"]).eval("y = 20 * y").eval("n = 20 * n")
    assert fit_study(STUDIES["beta-binomial"], frame).method == "ep"


def test_a_search_along_a_ridge_survives_losing_its_curvature():
    def ridge(point):
        return -(float(point.sum() - 1) ** 2) / 2, np.full(2, 1 - point.sum())

    assert secant.maximize(ridge, np.zeros(2), np.ones((2, 2)), 1e-10).point.sum() == pytest.approx(1)


def test_only_the_outermost_work_shows_progress(monkeypatch):
    titles = []
    monkeypatch.setattr(progress, "_PATIENCE", -1.0)
    monkeypatch.setattr(progress, "_bar", lambda stack, title, total: titles.append(title) or (lambda done: None))
    ll.fit(f"y ~ {CROSSED}", ROWS).variances()
    assert set(titles) == {"Fitting the group terms", "Profiling the likelihood"}
    titles.clear()
    with progress.progress("Validating", 2) as advance:
        ll.fit(f"y ~ {CROSSED}", ROWS)
        advance()
    assert titles == ["Validating"]
