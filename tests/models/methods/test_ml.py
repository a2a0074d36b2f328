import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import as_single_trials, close, each_of, each_reference, fit_reference, rdata, repeated, simulated

import logitlab as ll

LINKS = ["logit", "probit", "cloglog"]


@each_reference("glm")
def test_agrees_with_r(case):
    fit, expected = fit_reference(case), dict(case["expected"])
    summary = fit.summary()
    assert list(fit.coef.index) == expected.pop("terms")
    close(summary.table[expected.pop("test")], expected.pop("z"))
    close(np.log(summary.table["p"]), np.log(expected.pop("p")), 1e-6, 1e-8)
    close(fit.predict()["probability"][:5], expected.pop("fitted_first5"))
    sample = fit._fitted.sample
    close(np.sum(sample.weighted(fit.residuals().table["pearson"] ** 2)), expected.pop("pearson_chi2"))
    for function in ("poly", "ns"):
        if basis := expected.pop(f"{function}_basis", None):
            columns = [name.startswith(function) for name in fit.coef.index]
            close(sample.design.to_array()[:5, columns], basis["first5"])
    if case["name"] == "moose_weighted":
        # R counts the rows of the table. We count them as written out by their weights, so these four differ.
        assert fit.nobs > expected.pop("nobs") == summary.statistics.rows
        added = fit.nobs - summary.statistics.rows
        close(fit.df_residual, expected.pop("df_residual") + added)
        close(summary.statistics.df_null, expected.pop("df_null") + added)
        close(fit.bic, expected.pop("bic") + len(fit.coef) * np.log(fit.nobs / summary.statistics.rows))
    else:
        assert summary.statistics.df_null == expected.pop("df_null")
    for key, value in expected.items():
        if value is None:
            assert getattr(fit, key) is None
        else:
            close(getattr(fit, key), value)


def _hosmer_lemeshow(fit):
    test = fit.check(8, seed=1, replicates=19).hosmer_lemeshow
    return [test.statistic, test.df, test.p]


_PUBLISHED_FIGURES = {
    "z": lambda fit: fit.summary().table["z"],
    "p": lambda fit: fit.summary().table["p"],
    "df_null": lambda fit: fit.summary().statistics.df_null,
    "prob_at_voc_0": lambda fit: fit.predict({"voc": [0]})["probability"],
    "prob_at_0.5": lambda fit: fit.predict({"temp_anomaly": [0.5]})["probability"],
    "hosmer_lemeshow_g8_statistic_df_p": _hosmer_lemeshow,
    "profile_lower": lambda fit: fit.confint()["lower"],
    "profile_upper": lambda fit: fit.confint()["upper"],
    "odds_ratio_2006_profile": lambda fit: fit.odds_ratios().table.loc["factor(year)2006", ["lower", "upper"]],
    "drop1_deviance": lambda fit: fit.tests("drop1")["deviance"],
    "drop1_aic": lambda fit: fit.tests("drop1")["aic"],
    "drop1_lrt": lambda fit: fit.tests("drop1")["statistic"],
    "drop1_p": lambda fit: fit.tests("drop1")["p"],
}


@each_of("reference/published.json", lambda case: case["name"] != "salas_table_1")
def test_reproduces_published_figures(case):
    fit, expected = fit_reference(case, method=ll.Ridge(1) if "ridge" in case["name"] else None), dict(case["expected"])
    for key, values in expected.pop("maximum_likelihood", {}).items():
        close(getattr(fit_reference(case), key), values)
    for key, entry in expected.items():
        found = np.asarray(_PUBLISHED_FIGURES[key](fit) if key in _PUBLISHED_FIGURES else getattr(fit, key), float)
        assert (np.abs(found - entry["printed"]) <= entry["abs_tol"]).all()
        close(found, entry["recomputed"], 1e-6)


def test_agrees_with_r_on_a_data_set_from_a_package():
    # glm(case ~ spontaneous + induced, binomial, infert), as on R's help page for infert.
    fit = ll.fit("case ~ spontaneous + induced", rdata("datasets", "infert"))
    close(fit.coef, [-1.7079, 1.1972, 0.4181], 0, 5e-5)
    close(fit.se, [0.2677, 0.2116, 0.2056], 0, 5e-5)
    close([fit.null_deviance, fit.deviance, fit.aic], [316.17, 279.61, 285.61], 0, 5e-3)


def test_a_two_by_two_table_has_its_closed_form():
    fit = ll.fit("cbind(a, b) ~ g", {"a": [12, 30], "b": [40, 9], "g": ["p", "q"]})
    close(fit.coef, [np.log(12 / 40), np.log(30 / 9 * 40 / 12)])
    close(fit.se, np.sqrt([1 / 12 + 1 / 40, 1 / 12 + 1 / 40 + 1 / 30 + 1 / 9]))


@pytest.mark.parametrize("method", ["ml", "firth", ll.Ridge(2.0)])
@pytest.mark.parametrize("link", LINKS)
def test_counts_and_weights_equal_the_rows_written_out(link, method):
    frame, options = simulated(150), {"link": link, "method": method}
    counts = ll.fit("k ~ x + f", frame, trials="n", **options)
    single = ll.fit("y ~ x + f", as_single_trials(frame), **options)
    close(counts.coef, single.coef)
    close(counts.vcov, single.vcov)
    formula, options = "k ~ scale(x) + ns(z, 3) + poly(w, 2)", options | {"trials": "n", "dispersion": "quasi"}
    weighted, written = ll.fit(formula, frame, weights="w", **options), ll.fit(formula, repeated(frame, "w"), **options)
    for key in ("coef", "se", "dispersion", "df_residual", "deviance", "null_deviance", "nobs"):
        close(getattr(weighted, key), getattr(written, key), 1e-6)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-14), (0, 1e15), (1e5, 1), (5e6, 1e3)])
def test_row_order_origin_and_units_change_no_prediction(link, shift, unit):
    frame = simulated()
    moved = frame.assign(x=frame["x"] * unit + shift).sample(frac=1, random_state=1)
    plain, other = (ll.fit("y ~ x * f + I(x^2)", rows, link=link).predict().sort_index() for rows in (frame, moved))
    close(other[["probability", "lower", "upper"]], plain[["probability", "lower", "upper"]], 1e-4 if shift else 1e-7)


def large(rows=120_000):
    random = np.random.default_rng(4)
    frame = simulated(rows).assign(site=random.integers(0, 40, rows), crew=random.integers(0, 12, rows))
    return frame.assign(level=frame["site"] % 7 * 1.5)


def test_a_large_fit_with_coded_factors_solves_the_score_equations():
    frame = large()
    fit = ll.fit("y ~ factor(site) + x + factor(crew) + z", frame)
    site, crew = (pd.get_dummies(frame[name], drop_first=True) for name in ("site", "crew"))
    matrix = np.column_stack([np.ones(len(frame)), site, frame["x"], crew, frame["z"]]).astype(float)
    chance = ll.inverse_logit(matrix @ fit.coef.to_numpy())
    close((frame["y"].to_numpy() - chance) @ matrix, 0, 0, 1e-7)
    close(fit.vcov, np.linalg.inv(matrix.T @ (matrix * (chance * (1 - chance))[:, None])), 1e-6, 1e-11)


@pytest.mark.parametrize(
    ("terms", "dropped"), [("factor(site) + level", "level"), ("level + factor(site)", "factor(site)39")]
)
def test_the_last_column_of_a_dependence_with_a_coded_factor_is_dropped(terms, dropped):
    with pytest.warns(ll.LogitlabWarning, match="aliased"):
        fit = ll.fit(f"y ~ {terms}", large(4000))
    assert len(fit.coef) == 40
    assert dropped not in fit.coef
    close(fit.loglik, ll.fit("y ~ factor(site)", large(4000)).loglik)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    frame, answers = large(), []
    for threads in ("1", "3"):
        monkeypatch.setenv("LOGITLAB_THREADS", threads)
        answers.append(ll.fit("y ~ x + factor(site)", frame).coef)
    with ThreadPoolExecutor(3) as pool:
        answers += pool.map(lambda _: ll.fit("y ~ x + factor(site)", frame).coef, range(3))
    assert all(answer.equals(answers[0]) for answer in answers)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_run_after_a_fork():
    frame = large()
    expected = ll.fit("y ~ x", frame).coef
    if (child := os.fork()) == 0:
        os._exit(0 if ll.fit("y ~ x", frame).coef.equals(expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_far_outlier_does_not_disturb_the_fit():
    frame = simulated()
    frame.loc[0, ["x", "y"]] = 1e10, 1
    close(ll.fit("y ~ x + z", frame).coef, ll.fit("y ~ x + z", frame[1:]).coef, 1e-6)


@pytest.mark.parametrize("link", LINKS)
def test_an_interval_fit_is_the_direct_maximum(link):
    frame = simulated()
    fit = ll.fit("y ~ x", frame, interval="z", link=link)
    one_unit = ll.fit("y ~ x", frame, link=link)._fitted.link.probability

    def deviance(coef):
        chance = 1 - (1 - one_unit(coef[0] + coef[1] * frame["x"])) ** frame["z"]
        return -2 * np.log(np.where(frame["y"], chance, 1 - chance)).sum()

    best = optimize.minimize(deviance, [-1, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    close(fit.coef, best.x, 1e-6)
    close(fit.deviance, best.fun)


def test_an_interval_under_cloglog_is_a_log_offset():
    frame = simulated()
    timed = ll.fit("k ~ x", frame, trials="n", interval="z", link="cloglog")
    offset = ll.fit("k ~ x + offset(log(z))", frame, trials="n", link="cloglog")
    for key in ("coef", "se", "loglik", "null_deviance"):
        close(getattr(timed, key), getattr(offset, key))
    close(timed.predict(frame, interval="z")[["probability", "lower"]], offset.predict()[["probability", "lower"]])


@pytest.mark.parametrize("bad", [0, -1, np.nan])
def test_a_bad_interval_names_its_row(bad):
    frame = simulated()
    frame.loc[6, "z"] = bad
    with pytest.raises(ll.DataError, match="zero, negative or missing in row 7"):
        ll.fit("y ~ x", frame, interval="z")


def test_a_search_that_does_not_settle_returns_no_fit(monkeypatch):
    from logitlab.numerics.optimize import newton

    real = newton.maximize
    monkeypatch.setattr(newton, "maximize", lambda objective, start, *_: real(objective, start, 2))
    with pytest.raises(ll.ConvergenceError, match="did not settle in 2 steps"):
        ll.fit("y ~ x", simulated())


def test_a_fit_is_its_own_copy_and_pickles():
    frame = simulated()
    before, fit = frame.copy(), ll.fit("y ~ x + f", frame)
    expected = fit.predict()
    pd.testing.assert_frame_equal(frame, before)
    frame.loc[:, "x"] = 0.0
    slopes = fit.coef
    slopes.iloc[:] = 0
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(), expected)
    assert repr(pickle.loads(pickle.dumps(fit.summary()))) == repr(fit)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"link": "log"}, '"logit", "probit" or "cloglog"'),
        ({"method": "frith"}, '"firth"'),
        ({"dispersion": 2}, '"quasi"'),
        ({"weights": [1, 2]}, "name of a column"),
        ({"trials": -3}, "positive number"),
    ],
)
def test_bad_options_say_what_is_allowed(options, words):
    with pytest.raises(ll.OptionError, match=words):
        ll.fit("y ~ x", simulated(), **options)
