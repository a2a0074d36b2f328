"""What is computed from draws, against the same sums written out."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import attempt, close, repeated, simulated

import logitlab as ll
from logitlab.analysis.posterior.loo import compare_loo
from logitlab.analysis.posterior.predictive import predictive_check
from logitlab.models.bayes.calibration import calibrate_draws
from logitlab.models.bayes.nuts import library
from logitlab.models.draws import pooled

INVERSES = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
LIMITS = ["probability", "lower", "upper"]


def bayes(formula, frame, draws=500, **options):
    fit, error, _ = attempt(lambda: ll.fit(formula, frame, method=ll.Bayes(draws, 2, seed=1), **options))
    assert error is None
    return fit


@cache
def plots():
    random = np.random.default_rng(4)
    frame = simulated(200).assign(a=random.integers(0, 10, 200), b=random.integers(0, 7, 200))
    eta = frame["x"] * random.normal(0.8, 0.5, 10)[frame["a"]] + random.normal(0, 1, 10)[frame["a"]]
    return frame.assign(k=random.binomial(frame["n"], special.expit(eta + random.normal(0, 0.6, 7)[frame["b"]])))


@cache
def multilevel(formula="k ~ x + (x | a) + (1 | b)"):
    return bayes(formula, plots(), trials="n")


@cache
def plain():
    return bayes("y ~ x + f", simulated())


def summed_up(chances, level=0.95):
    return np.column_stack([chances.mean(axis=1), *np.quantile(chances, [(1 - level) / 2, (1 + level) / 2], axis=1)])


@pytest.mark.parametrize("interval", [None, "n"])
@pytest.mark.parametrize("link", list(INVERSES))
def test_predictions_are_means_and_quantiles_of_the_draws(link, interval):
    fit = bayes("y ~ x + offset(z / 5)", simulated(), 150, link=link)
    new = simulated(300, 1).assign(x=np.linspace(-4, 4, 300) ** 3 / 3)
    eta = np.column_stack([np.ones(300), new["x"]]) @ pooled(fit.draws).T + new[["z"]].to_numpy() / 5
    chances = INVERSES[link](eta)
    with np.errstate(divide="ignore"):
        chances = chances if interval is None else -np.expm1(new[["n"]].to_numpy() * np.log1p(-chances))
    found = fit.predict(new, interval=interval, level=0.8)
    close(found[LIMITS], summed_up(chances, 0.8), rtol=1e-7, atol=0)
    close(found[["link", "link_se"]].T, [eta.mean(axis=1), eta.std(axis=1, ddof=1)])
    assert fit.predict(new, interval=interval, level=None)["probability"].equals(found["probability"])


def test_a_large_factor_and_equal_rows():
    frame = simulated(900).assign(g=[f"g{row % 30:02}" for row in range(900)])
    fit = bayes("y ~ g", frame, 100, link="probit")
    found, draws = fit.predict(pd.concat([frame] * 5)), pooled(fit.draws)
    close(found[LIMITS][1:30], summed_up(special.ndtr(draws[:, :1] + draws[:, 1:]).T))
    assert len(found.drop_duplicates()) == 30


@pytest.mark.parametrize("interval", [None, 3.5])
@pytest.mark.parametrize("target", ["population", "typical", "group"])
def test_targets_with_known_and_new_groups(target, interval):
    fit, new = multilevel(), pd.DataFrame({"x": [-1.0, 0.5, 2, 1, 9], "a": [2, 99, 3, 99, 99], "b": [1, 4, 99, 99, 2]})
    draws, chances, nodes = fit._fitted.estimate.draws, [], np.linspace(-7, 7, 1401)
    for x, a, b in new.itertuples(index=False):
        eta, variance = pooled(draws.coef) @ [1, x], np.zeros(draws.count)
        for term, code, column in [(0, a, [1, x]), (1, b, [1])]:
            if target == "group" and code != 99:
                eta += pooled(draws.effects[term])[:, code] @ column
            elif target != "typical":
                variance += ((column @ pooled(draws.factors[term])) ** 2).sum(axis=1)
        survival = special.expit(-eta[:, None] - np.sqrt(variance)[:, None] * nodes) ** (interval or 1)
        chances.append(1 - survival @ special.softmax(-(nodes**2) / 2))
    found = fit.predict(new, target, interval)
    close(found[LIMITS], summed_up(np.array(chances)), rtol=1e-9 if target == "typical" else 5e-4)


def calibrated(fit, rows, **changes):
    history = fit._fitted.sample.take(rows)
    groups = tuple(replace(group, **changes) for group in history.groups)
    return calibrate_draws(
        fit._fitted.estimate.draws, replace(history, groups=groups), fit._fitted.family, fit._fitted.link
    )


def test_calibration_draws_from_each_groups_exact_posterior():
    fit, rows = multilevel("k ~ x + (1 | a)"), np.arange(5)
    codes, old = np.array([3, 3, 3, 10, 10], np.int32), fit._fitted.estimate.draws
    new, history = calibrated(fit, rows, codes=codes, size=12), plots().iloc[rows]
    effects, sds = pooled(new.effects[0])[..., 0], pooled(old.factors[0]).ravel()
    grid = np.linspace(-7, 7, 701) * sds[:, None]
    for group in (3, 10, 11):
        log_density = -((grid / sds[:, None]) ** 2) / 2
        for row in history[codes == group].itertuples():
            chance = special.expit((pooled(old.coef) @ [1, row.x])[:, None] + grid)
            log_density += stats.binom.logpmf(row.k, row.n, chance)
        shares = np.sum(special.softmax(log_density, axis=1) * (grid < effects[:, group, None]), axis=1)
        assert stats.kstest(shares, "uniform").pvalue > 0.001
    assert (np.delete(new.effects[0][:, :, :10], 3, axis=2) == np.delete(old.effects[0], 3, axis=2)).all()
    assert (new.effects[0] == calibrated(fit, rows, codes=codes, size=12).effects[0]).all()


def test_calibrating_on_the_fitted_rows_returns_the_same_posterior():
    fit = multilevel()
    for old, new in zip(fit._fitted.estimate.draws.effects, calibrated(fit, slice(None)).effects, strict=True):
        spread = pooled(old).std(axis=0)
        assert (np.abs(pooled(new - old).mean(axis=0)) < 0.15 * spread).all()
        close(pooled(new).std(axis=0), spread, rtol=0.12)
        assert (new != old).mean() > 0.99


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_loo_matches_arviz_and_prefers_the_true_model():
    fits = [bayes(formula, simulated(80), trials="n", weights="w") for formula in ("k ~ 1", "k ~ x")]
    found = attempt(lambda: compare_loo([fit._fitted for fit in fits]))[0]
    exported = {place: fit.to_arviz() for place, fit in enumerate(fits)}
    arviz = library("arviz")
    if arviz.__version__.startswith("0."):
        expected = arviz.compare(exported).rename(columns={"elpd_loo": "elpd", "p_loo": "p"}).sort_index()
    else:
        expected = arviz.compare(exported, round_to="none").sort_index()
        # Since 1.0 the variance behind this one error is divided by n - 1.
        expected["se"] *= np.sqrt(1 - 1 / simulated(80)["w"].sum())
    close(found[["elpd", "se", "p_loo", "se_diff"]], expected[["elpd", "se", "p", "dse"]], rtol=1e-3, atol=0.02)
    close(found["weight"], expected["weight"], atol=0.005)
    assert found["elpd_diff"][0] < found["elpd_diff"][1] == 0
    rows = repeated(simulated(80), "w")
    chances = special.expit(pooled(fits[1].draws) @ [np.ones(len(rows)), rows["x"]])
    close(pooled(exported[1].log_likelihood["(response)"].values), stats.binom.logpmf(rows["k"], rows["n"], chances))


def test_arviz_takes_names_with_a_slash():
    fit = bayes("k ~ I(x/2) + (1 | `a/b`)", plots().rename(columns={"a": "a/b"}), trials="n")
    posterior = fit.to_arviz().posterior
    names = {name.replace("\u2215", "/"): name for name in posterior.data_vars}
    close(posterior[names["I(x/2)"]], fit.draws[..., 1], 0, 0)
    assert posterior[names["(Intercept) | a/b"]].shape == (*fit.draws.shape[:2], plots()["a"].nunique())


def test_loo_warns_of_a_row_that_rules_the_fit():
    frame = pd.DataFrame({"x": [0, 1, 2, 3, 30], "k": [10, 40, 60, 90, 20]})
    with pytest.warns(ll.LogitlabWarning, match="5 moves? the posterior too much"):
        assert compare_loo([bayes("k ~ x", frame, trials=100)._fitted])["high_k"][0] > 0


def test_the_predictive_check_finds_what_is_wrong_and_no_more():
    right, frame = predictive_check(multilevel()._fitted, 1), simulated(1500)
    assert right.misfits == ()
    close(right.table.loc["share of events", "observed"], plots()["k"].sum() / plots()["n"].sum())
    assert right.table.equals(predictive_check(multilevel()._fitted, 1).table)
    ungrouped = predictive_check(bayes("k ~ x", plots(), trials="n")._fitted, 1)
    assert "variance over binomial variance" in ungrouped.misfits
    assert "does not reproduce" in repr(ungrouped)
    humped = frame.assign(y=np.random.default_rng(1).binomial(1, special.expit(1 + frame["z"] / 4 - frame["x"] ** 2)))
    assert "share of events at middling x" in predictive_check(bayes("y ~ x + z", humped)._fitted, 1).misfits


def test_the_predictive_check_writes_out_frequencies():
    frame = simulated(100)
    check = predictive_check(bayes("y ~ x", frame, weights="w")._fitted, 1)
    assert check.rows == frame["w"].sum()
    close(check.table["observed"].iloc[0], np.average(frame["y"], weights=frame["w"]))


def test_the_table_and_the_curves():
    sampling = multilevel().sampling(0.9)
    assert list(sampling.table.index[2:]) == [
        "sd((Intercept) | a)",
        "sd(x | a)",
        "cor((Intercept), x | a)",
        "sd((Intercept) | b)",
    ]
    close(sampling.table[["mean", "lower", "upper"]], summed_up(pooled(sampling.values).T, 0.9))
    arviz, exported, names = library("arviz"), multilevel().to_arviz(), list(sampling.table.index)
    expected = arviz.summary(exported, names, round_to="none")
    # The tails are those of Vehtari et al. (2021), which are not the default of every ArviZ.
    tails = arviz.ess(exported, var_names=names, method="tail", prob=(0.05, 0.95))
    expected["ess_tail"] = [float(tails[name]) for name in names]
    columns = ["mean", "sd", "r_hat", "ess_bulk", "ess_tail"]
    close(sampling.table[columns], expected[columns], rtol=1e-3)
    curves, divisor = sampling.densities.set_index("term"), sampling.priors.loc["x", "divisor"]
    close(curves.loc["x", "prior"], stats.cauchy.pdf(curves.loc["x", "value"], 0, 2.5 / divisor))
    close(curves.loc["sd(x | a)", "prior"], 2 * stats.t.pdf(curves.loc["sd(x | a)", "value"], 3, 0, 2.5 / divisor))
    close(np.trapezoid(curves.loc["x", "posterior"], curves.loc["x", "value"]), 1, atol=0.01)


def test_pictures():
    sampling = multilevel().sampling()
    (trace,) = ll.plot(sampling, "trace", terms="x").axes
    close(trace.lines[1].get_ydata(), multilevel().draws[1, :, 1])
    assert sum(axes.axison for axes in ll.plot(sampling, "prior").axes) == 5
    check = predictive_check(plain()._fitted, 1)
    close(ll.plot(check).axes[0].lines[0].get_xdata()[0], check.table["observed"].iloc[0])
    with pytest.raises(ll.OptionError, match='Did you mean "x"'):
        ll.plot(sampling, terms=["X"])


def test_summaries_of_effects_are_those_of_the_draws():
    fit, shares = plain(), [0.5, 0.025, 0.975]
    intercept, slope, b, c = pooled(fit.draws).T
    close(fit.confint()[["lower", "upper"]], np.quantile(pooled(fit.draws), shares[1:], axis=0).T)
    ratios = fit.odds_ratios(per={"x": 2}).table.iloc[0][["odds_ratio", "lower", "upper"]]
    close(ratios, np.exp(np.quantile(2 * slope, shares)))
    curve = fit.effect("x", kind="adjusted").table
    close(curve[LIMITS], summed_up(special.expit(intercept + curve[["x"]].to_numpy() * slope)))
    rows = simulated()
    columns = np.column_stack([rows["x"], rows["f"] == "b", rows["f"] == "c"])
    chances = special.expit(columns @ [slope, b, c] + intercept)
    changes = (chances * (1 - chances) * slope).mean(axis=0)
    close(fit.marginal_effects().table.iloc[0][["lower", "upper"]], np.quantile(changes, shares[1:]), rtol=1e-4)
    limits = np.sort(np.abs(np.log(fit.contrasts("f").table.iloc[0][["lower", "upper"]].to_numpy(float))))
    close(limits, np.sort(np.abs(np.quantile(b, shares[1:]))))


def test_simulations_carry_the_posteriors_uncertainty():
    totals = plain().simulate(n=2000, seed=1).sum()
    chance = plain().predict()["probability"]
    assert 1.7 < totals.var() / (chance * (1 - chance)).sum() < 2.3


def test_a_calibrated_fit_predicts_its_new_group_and_saves(tmp_path):
    fit = multilevel("k ~ x + (1 | a)").calibrate({"x": [0, 1], "k": [30, 36], "n": [40, 40], "a": ["new", "new"]})
    fit.save(tmp_path / "model.json")
    found = ll.load(tmp_path / "model.json").predict({"x": [0, 0], "a": ["new", "other"]})
    assert found["target"].tolist() == ["group", "population"]
    assert found["probability"][1] < 0.7 < found["probability"][0] < 0.8


def test_solve_gives_quantiles_of_each_draws_root():
    intercept, slope, b, _ = pooled(plain().draws).T
    found = plain().solve("x", 0.7, at={"f": "b"})[["estimate", "lower", "upper"]]
    close(found, [np.quantile((special.logit(0.7) - intercept - b) / slope, [0.5, 0.025, 0.975])], atol=0.005)


def test_check_and_validate_take_a_bayesian_fit():
    assert "simulated from the posterior" in repr(attempt(lambda: plain().check(seed=1))[0])
    fits = (plain(), ll.fit("y ~ x + f", simulated()))
    close(*(fit.validate(ll.folds(2), seed=1).brier for fit in fits), rtol=0.01)


def test_a_loaded_model_needs_no_extra(tmp_path, monkeypatch):
    multilevel().save(tmp_path / "model.json")
    monkeypatch.setattr("logitlab.models.bayes.nuts._imported", None)
    fit = ll.load(tmp_path / "model.json").calibrate(plots().head(5))
    assert fit.predict(plots())["probability"].between(0, 1).all()
    assert "Divergences" in repr(fit.summary())


def test_other_fits_have_no_draws():
    fit = ll.fit("y ~ x", simulated())
    assert fit.draws is None
    for call in (fit.sampling, fit.to_arviz):
        with pytest.raises(ll.NotApplicableError, match='method="bayes"'):
            call()
