"""Every public call and command on a small input, a large one and one ten times larger.

Each cell is seconds and the megabytes that the call added at its peak. The last column is the growth in time from
large to larger, which should be about 10. A part is `fits`, `calls`, `grouped`, `studies`, `files` or `commands`;
further words choose rows by the start of their names.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import numeric, peak_megabytes

import logitlab as ll
from logitlab.cli.app import run

SIZES = (1000, 100_000, 1_000_000)
PLAIN = "status ~ dbh * species + log(area) + ns(elev, 3) + region"
GROUPED = "status ~ dbh + species + (1 | plot)"
DEAD = {"event": "dead"}


@cache
def trees(rows):
    """Text columns, unsorted groups, many levels, counts and a rare event."""
    random = np.random.default_rng(rows)
    plot, region = random.integers(0, rows // 25, rows), random.integers(0, min(40, rows // 200), rows)
    frame = pd.DataFrame({"dbh": random.gamma(5, 3, rows).round(1), "area": random.uniform(5, 40, rows).round(1)})
    frame = frame.assign(
        elev=random.uniform(0, 900, rows).round(), years=random.integers(3, 9, rows), n=random.integers(5, 30, rows)
    )
    frame["species"] = random.choice(["pine", "birch", "spruce"], rows)
    frame["plot"], frame["region"] = np.char.add("P", plot.astype(str)), np.char.add("R", region.astype(str))
    eta = -0.06 * frame["dbh"] + 0.02 * frame["area"] + 0.2 * np.sin(region) + random.normal(0, 0.7, rows // 25)[plot]
    chance = ll.inverse_logit(eta)
    frame["status"] = np.where(random.binomial(1, chance), "dead", "alive")
    return frame.assign(k=random.binomial(frame["n"], chance), rare=random.binomial(1, chance / 30))


@cache
def model(rows, formula=PLAIN):
    return ll.fit(formula, trees(rows), **DEAD)


def fitting(formula=PLAIN, convert=lambda frame: frame, **options):
    def prepare(rows):
        data = convert(trees(rows))
        return lambda: ll.fit(formula, data, **(DEAD if formula.startswith("status") else {}) | options).se

    return prepare


def calling(call, formula=PLAIN):
    def prepare(rows):
        fit, frame = model(rows, formula), trees(rows)
        return lambda: call(fit, frame)

    return prepare


def wide(rows):
    frame = numeric(max(rows // 2, 4000), 200)
    return lambda: ll.fit("y ~ .", frame).se


@cache
def saved(rows, suffix):
    path = Path(FOLDER, f"{rows}{suffix}")
    frame = trees(rows if suffix != ".xlsx" else max(rows // 10, 1000))
    if suffix in (".json", ".grouped.json"):
        model(rows, PLAIN if suffix == ".json" else GROUPED).save(path)
    elif suffix == ".semicolon.csv":
        frame.replace({"birch": "björk"}).to_csv(path, sep=";", decimal=",", encoding="cp1252", index=False)
    else:
        {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[suffix](path, index=False)
    return path


def reading(suffix):
    return lambda rows: (lambda path: lambda: ll.read_table(path))(saved(rows, suffix))


def commanding(*words):
    """Run in this process, so without the start-up of about a second that `plain.py whole_command` times."""

    def prepare(rows):
        line = [str(saved(rows, word)) if word.startswith(".") else word.replace("OUT", FOLDER) for word in words]

        def call():
            with contextlib.redirect_stderr(io.StringIO()) as told:
                assert run([*line, *["-o", f"{FOLDER}/out.txt"] * ("-o" not in line)]) == 0, told.getvalue()

        return call

    return prepare


MODEL = (".csv", PLAIN, "--event", "dead")
PARTS = {
    "fits": {
        "text columns": fitting(),
        "polars": fitting(convert=pl.from_pandas),
        "200 predictors, half the rows": wide,
        "counts, quasi": fitting("k ~ dbh * species + region", trials="n", dispersion="quasi"),
        "rare event": fitting("rare ~ dbh + area"),
        "probit": fitting(link="probit"),
        "cloglog": fitting(link="cloglog"),
        "interval": fitting(interval="years"),
        "firth": fitting(method="firth"),
        "ridge": fitting(method=ll.Ridge(1)),
        "HC3": fitting(robust="HC3"),
        "clustered": fitting(robust=ll.Cluster("plot")),
        "prevalence": fitting(prevalence=0.05),
        "gee": fitting(method=ll.Gee("plot")),
        "laplace": fitting(GROUPED, method="laplace"),
        "quadrature": fitting(GROUPED),
        "quadrature, interval": fitting(GROUPED, interval="years"),
        "pql2": fitting(GROUPED, method="pql2"),
        "bayes, a tenth of the rows": lambda rows: fitting("status ~ dbh + species", method=ll.Bayes(seed=1))(
            max(rows // 10, 1000)
        ),
    },
    "calls": {
        "summary": calling(lambda fit, _: repr(fit)),
        "predict": calling(lambda fit, frame: fit.predict(frame, threshold=0.5)),
        "simulate": calling(lambda fit, _: fit.simulate(seed=1)),
        "confint": calling(lambda fit, _: fit.confint()),
        "confint, 20 resamples": calling(lambda fit, _: fit.confint("bootstrap", replicates=20, seed=1)),
        "odds_ratios": calling(lambda fit, _: fit.odds_ratios()),
        "tests": calling(lambda fit, _: fit.tests()),
        "contrasts": calling(lambda fit, _: fit.contrasts("region")),
        "effect": calling(lambda fit, _: fit.effect("dbh", by="species")),
        "effect, average": calling(lambda fit, _: fit.effect("dbh", kind="average")),
        "marginal_effects": calling(lambda fit, _: fit.marginal_effects()),
        "compare": calling(lambda fit, frame: ll.compare(fit, model(len(frame), "status ~ dbh + region"))),
        "select": calling(lambda fit, _: ll.select(fit)),
        "residuals": calling(lambda fit, _: fit.residuals()),
        "check": calling(lambda fit, _: fit.check(seed=1)),
        "evaluate, by plot": calling(lambda fit, _: fit.evaluate(by="plot")),
        "threshold": calling(lambda fit, frame: ll.roc(frame["rare"], frame["area"] / frame["dbh"]).best(seed=1)),
        "validate": calling(lambda fit, _: fit.validate(seed=1)),
        "solve": calling(lambda fit, _: fit.solve("dbh", 0.4)),
        "boundary": calling(lambda fit, _: fit.boundary("dbh", "area", 0.4)),
        "save and load": calling(lambda fit, frame: (fit.save(f"{FOLDER}/m.json"), ll.load(f"{FOLDER}/m.json", frame))),
    },
    "grouped": {
        "predict, own group": calling(lambda fit, frame: fit.predict(frame), GROUPED),
        "predict, population": calling(lambda fit, frame: fit.predict(frame, "population"), GROUPED),
        "variances": calling(lambda fit, _: fit.variances(0.9 + time.time() % 0.01), GROUPED),
        "group_effects": calling(lambda fit, _: fit.group_effects, GROUPED),
        "tests": calling(lambda fit, _: fit.tests(), GROUPED),
        "marginal_effects": calling(lambda fit, _: fit.marginal_effects(), GROUPED),
        "check": calling(lambda fit, _: fit.check(seed=1), GROUPED),
        "validate, 3 folds": calling(lambda fit, _: fit.validate(ll.blocks("plot", 3), seed=1), GROUPED),
        "calibrate": calling(lambda fit, frame: fit.calibrate(frame), GROUPED),
        "project": calling(lambda fit, frame: ll.project(fit, frame, 5, seed=1), GROUPED),
    },
    "studies": {
        "balance": calling(lambda _, frame: ll.balance(frame, "status", seed=1, **DEAD)),
        "balance_study, 1,000 samples": calling(
            lambda _, frame: ll.balance_study("status ~ dbh", frame, 300, replicates=200, seed=1, **DEAD)
        ),
        "linear_vs_logistic": calling(lambda _, frame: ll.linear_vs_logistic("k ~ surface(dbh, area)", frame, "n")),
        "compare_methods": calling(lambda _, frame: ll.compare_methods(GROUPED, frame, **DEAD)),
        "stand_metrics": calling(
            lambda _, frame: ll.stand_metrics(frame, "plot", diameter_unit="cm", area=400, area_unit="m2")
        ),
        "report": calling(lambda fit, _: fit.report(f"{FOLDER}/r.html", seed=1)),
    },
    "files": {
        "csv": reading(".csv"),
        "semicolons, Windows-1252": reading(".semicolon.csv"),
        "parquet": reading(".parquet"),
        "xlsx, a tenth of the rows": reading(".xlsx"),
    },
    "commands": {
        "fit": commanding("fit", *MODEL),
        "predict": commanding("predict", ".json", ".csv", "-o", "OUT/out.csv"),
        "check": commanding("check", *MODEL),
        "validate": commanding("validate", *MODEL),
        "effect": commanding("effect", *MODEL, "dbh", "--plot", "OUT/p.png"),
        "compare": commanding("compare", *MODEL, "status ~ dbh"),
        "select": commanding("select", *MODEL),
        "solve": commanding("solve", ".json", "dbh", "0.4"),
        "boundary": commanding("boundary", ".json", "dbh", "area", "0.4", "--data", ".csv"),
        "calibrate": commanding("calibrate", ".grouped.json", ".csv", "--save", "OUT/c.json"),
        "project": commanding("project", ".grouped.json", ".csv", "--periods", "5", "-o", "OUT/out.csv"),
        "study percent": commanding("study", "percent", ".csv", "k ~ dbh + area", "--trials", "n"),
    },
}


def measure(call):
    before, start = peak_megabytes(restart=True), time.perf_counter()
    call()
    return time.perf_counter() - start, max(peak_megabytes() - before, 0)


def main(part, *starts):
    for name, prepare in PARTS[part].items():
        if name.startswith(starts or ""):
            prepare(SIZES[0])()
            figures = [measure(prepare(rows)) for rows in SIZES]
            cells = " | ".join(
                f"{seconds:.2g} s, {megabytes:.0f} MB".replace("e+0", "e") for seconds, megabytes in figures
            )
            print(f"| {name} | {cells} | {figures[2][0] / figures[1][0]:.0f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    with tempfile.TemporaryDirectory() as FOLDER:
        for words in [sys.argv[1:]] if sys.argv[1:] else [[part] for part in PARTS]:
            main(*words)
