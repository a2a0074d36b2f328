"""Laws 9 to 13: what must change nothing."""

import os
from unittest import mock

import numpy as np
import pandas as pd
from laws.calls import refused_by
from laws.cases import LIMITS, with_outcomes
from support import as_single_trials, close, repeated

import logitlab as ll
from logitlab.cli.app import run


def predictions(case, fit, rows=None):
    rows = case.rows if rows is None else rows
    return np.vstack([fit.predict(rows, target)[LIMITS].to_numpy(float) for target in case.all_targets])


def same_predictions(case, fit, rows=None):
    """A limit that is a quantile of draws has twice the Monte Carlo error of their mean."""
    found, expected = predictions(case, fit, rows), predictions(case, case.fresh)
    close(found[:, 0], expected[:, 0], 0, case.refit_error)
    close(found[:, 1:], expected[:, 1:], 0, 3 * case.refit_error)


def _recoded(case, rows):
    """Other units, origins and names, as far as they leave the model the same."""
    kind = case.kind
    rows = rows.assign(plot=rows["plot"].str[::-1])
    if kind.method in ("ridge", "bayes"):
        return rows
    rows = rows if kind.terms == "step" else rows.assign(z=100 * rows["z"])
    rows = rows.assign(f=rows["f"].replace({"ash": "rowan"}), year=rows["year"] - 2000)
    return rows if kind.terms in ("offset", "slopes alone") else rows.assign(x=2000 + 10 * rows["x"])


def order_names_and_units_change_nothing(case):
    recoded = _recoded(case, case.data)
    steps = case.steps(z=round(recoded["z"].max() / case.data["z"].max()))
    other = case.refit(recoded.sample(frac=1, random_state=1), **steps)
    same_predictions(case, other, _recoded(case, case.rows))
    refused = refused_by(case.kind._replace(origin="fitted"))
    if "tests" not in refused:
        # Without an intercept f is tested against zero, and the test of x beside its square is of the slope at zero.
        moved = {"no intercept": ["f"], "square": ["x"]}.get(case.kind.terms, [])
        found, expected = (fit.tests().drop(moved)["statistic"] for fit in (other, case.fresh))
        close(found, expected, 10 * case.refit_error, 10 * case.refit_error, gaps=True)
        found, expected = (fit.tests("predictors")["statistic"] for fit in (other, case.fresh))
        if case.kind.terms != "no intercept":
            close(found, expected, 10 * case.refit_error, 10 * case.refit_error, gaps=True)
    found, expected = (fit.means("f").table.set_index("f") for fit in (other, case.fresh))
    found = found.rename({"rowan": "ash"}).loc[expected.index]
    close(found[LIMITS], expected[LIMITS], 0, 3 * case.refit_error, gaps=True)
    if "select" not in refused and case.kind.groups == "none":
        assert ll.select(other).best.formula == ll.select(case.fresh).best.formula


def every_form_of_the_data_agrees(case):
    kind, data = case.kind, case.data
    if kind.response == "weighted":
        same_predictions(case, case.refit(repeated(data, "w"), weights=None))
    trials_are_units = kind.has_counts and kind.family == "binomial" and kind.errors == "model" and kind.method != "gee"
    if trials_are_units and kind.terms != "spline":
        # As in R, a spline's knots are quantiles of the rows, and not of the trials.
        formula = "y ~" + case.formula.partition("~")[2]
        same_predictions(case, case.refit(as_single_trials(data), formula, trials=None))
    if kind.method == "bayes":
        return
    import dask.dataframe
    import polars

    data.to_csv("data.csv", index=False)
    data.to_parquet("data.parquet")
    forms = ["data.csv", "data.parquet", polars.from_pandas(data), {name: data[name].tolist() for name in data}]
    same_predictions(case, case.refit(forms[case.seed % len(forms)]))
    if kind.method == "ml" and kind.sampling == "fair" and kind.family == "binomial" and kind.within == "still":
        same_predictions(case, case.refit(dask.dataframe.from_pandas(data, npartitions=3)))


def _with_reaches(roots):
    """Each limit as its distance from the root, since its distance from zero depends on the predictor's origin."""
    return roots[["lower", "upper"]].sub(roots["estimate"], axis=0).join(roots["estimate"])


def aliased_terms_and_unused_columns_change_nothing(case):
    def with_extras(rows):
        return rows.assign(twin=2 * rows["z"] + 1, unused=np.nan)

    fit, fresh = case.refit(with_extras(case.data), f"{case.formula} + twin", **case.steps(z=1, twin=2)), case.fresh
    same_predictions(case, fit, with_extras(case.rows))
    if case.kind.method == "bayes":
        return  # A difference in the last digit sends the chains another way.
    calls = [
        lambda fit: fit.effect("z").table[LIMITS],
        lambda fit: fit.marginal_effects(["x", "z"]).table[["estimate", "se"]],
        lambda fit: fit.contrasts("f").table[["odds_ratio", "lower", "upper"]],
        lambda fit: fit.contrasts("f", against="oak").table[["odds_ratio", "lower", "upper"]],
        lambda fit: fit.means("f").table[LIMITS],
        lambda fit: fit.odds_ratios().table[["odds_ratio", "lower", "upper"]].drop("twin", errors="ignore"),
        lambda fit: _with_reaches(fit.solve("z")),
    ]
    refused = refused_by(case.kind._replace(origin="fitted"))
    if "tests" not in refused:
        calls.append(lambda fit: fit.tests().drop("twin", errors="ignore"))
        calls.append(lambda fit: fit.tests("predictors", test="wald").drop("twin", errors="ignore")[["df", "p"]])
        calls.append(lambda fit: fit.tests("type3", test="wald").drop("twin", errors="ignore")[["df", "p"]])
    for call in calls:
        close(call(fit), call(fresh), 1e-4, 1e-6, gaps=True)
    if "select" not in refused and case.kind.groups == "none":
        best, expected = ll.select(fit).best, ll.select(fresh).best
        assert "twin" not in best.formula
        close(
            [best.deviance or best.loglik, best.df_residual],
            [expected.deviance or expected.loglik, expected.df_residual],
        )


def swapping_the_event_mirrors(case):
    if case.kind.link == "cloglog":
        return
    data = with_outcomes(case.data, 1 - case.data["y"].to_numpy(), case.data["n"] - case.data["k"])
    if case.kind.is_measured:
        data["cover"] = 1 - data["cover"]
    options = {}
    if "survival" in case.options:
        options["survival"] = not case.options["survival"]
    if "prevalence" in case.options:
        options["prevalence"] = 1 - case.options["prevalence"]
    mirror = case.refit(data, case.formula.replace("0.3 * x + effort", "-0.3 * x - effort"), **options)
    for rows in (case.rows, case.rows.assign(days=3)):
        found, expected = 1 - predictions(case, mirror, rows)[:, [0, 2, 1]], predictions(case, case.fresh, rows)
        close(found, expected, 0, 3 * case.refit_error)
    if not case.is_random:
        slopes = [fit.marginal_effects("x").table["estimate"] for fit in (mirror, case.fresh)]
        close(-slopes[0], slopes[1], 0, case.refit_error)
    found, expected = (fit.means("f").table[LIMITS].to_numpy() for fit in (mirror, case.fresh))
    close(1 - found[:, [0, 2, 1]], expected, 0, 3 * case.refit_error, gaps=True)


def _as_arguments(case):
    words = {
        "ridge": ["--penalty", "1"],
        "gee": ["--cluster", "plot"],
        "bayes": ["--draws", "600", "--chains", "2", "--seed", "1"],
    }
    arguments = ["--method", case.kind.method, *words.get(case.kind.method, [])]
    for name, value in case.options.items():
        if name == "survival":
            arguments.append("--survival" if value else "--no-survival")
        elif name == "advance":
            arguments += [f"--advance={column}={step}" for column, step in value.items()]
        elif isinstance(value, ll.Cluster):
            arguments += ["--cluster", value.column]
        elif name != "method":
            arguments += [f"--{name}", str(value)]
    return arguments


def saving_threads_and_the_command_change_nothing(case):
    case.fit.save("model.json")
    loaded = ll.load("model.json")
    close(predictions(case, loaded), predictions(case, case.fit), 0, 0)
    for call in (
        lambda fit: fit.solve("x")[["estimate", "lower", "upper"]],
        lambda fit: fit.effect("x", kind="adjusted" if case.kind.origin == "published" else "marginal").table[LIMITS],
        lambda fit: fit.contrasts("f").table[["odds_ratio", "lower", "upper"]],
        lambda fit: fit.contrasts("f", against="oak").table[["odds_ratio", "lower", "upper"]],
        lambda fit: fit.means("f").table[LIMITS],
        lambda fit: fit.odds_ratios(kind=case.wald).table[["odds_ratio", "lower"]],
        lambda fit: fit.simulate(case.rows, 5, seed=1),
    ):
        close(call(loaded), call(case.fit), 1e-12, gaps=True)
    case.data.to_csv("data.csv", index=False)
    case.rows.to_csv("rows.csv", index=False)
    with mock.patch.dict(os.environ, LOGITLAB_THREADS="1" if case.seed % 2 else "3"):
        assert (
            run(["fit", "data.csv", case.formula, *_as_arguments(case), "--save", "command.json", "-o", "fit.txt"]) == 0
        )
        assert run(["predict", "command.json", "rows.csv", "-o", "predicted.csv"]) == 0
    close(pd.read_csv("predicted.csv")[LIMITS], case.fresh.predict(case.rows)[LIMITS], 1e-9)
