"""Plain fits against the fastest peers, from a pandas frame to coefficients and standard errors."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import FOREST, SHARED, answer, command, cost, forest_matrix, main, numeric, race, shared, show

import logitlab as ll


def with_errors(matrix, coef):
    chance = 1 / (1 + np.exp(-matrix @ coef))
    return coef, np.sqrt(np.linalg.inv(matrix.T @ (matrix * (chance * (1 - chance))[:, None])).diagonal())


def by_glmm(frame, formula):
    import glmm

    fit = glmm.fit(frame, formula, "binomial")
    return fit.beta, fit.se


def moose():
    frame = shared("moose.csv").astype({"year": "str"}).astype({"year": "category"})
    formula = "observed ~ voc + year"
    race("moose", lambda: answer(ll.fit(formula, frame)), {"glmm": lambda: by_glmm(frame, formula)}, 0.5)


def forest():
    import fastlr

    frame = shared("forest_mortality.csv")

    def by_fastlr():
        matrix = forest_matrix(frame)
        return with_errors(matrix, fastlr.fastlr(matrix, frame["mort_bin"].to_numpy(float)).coefficients)

    race("forest mortality, 11,763 x 6", lambda: answer(ll.fit(FOREST, frame)), {"fastlr": by_fastlr}, 2)


def million():
    from sklearn.linear_model import LogisticRegression

    frame = numeric(1_000_000, 20)

    def by_sklearn():
        matrix = np.column_stack([np.ones(len(frame)), frame.drop(columns="y")])
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", fit_intercept=False, tol=1e-8)
        return with_errors(matrix, model.fit(matrix, frame["y"]).coef_[0])

    race("1,000,000 x 20", lambda: answer(ll.fit("y ~ .", frame)), {"scikit-learn": by_sklearn}, 4)
    fit = ll.fit("y ~ .", frame)
    cost("predicting those rows with limits, in fits", lambda: fit.predict(frame), lambda: ll.fit("y ~ .", frame), 1)


def factor():
    import glum

    codes = np.random.default_rng(1).integers(0, 100, 1_000_000)
    frame = numeric(1_000_000, 5, effects=np.sin(codes)).assign(site=pd.Categorical(codes))

    def by_glum():
        model = glum.GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, gradient_tol=1e-8)
        predictors = frame.drop(columns="y")
        model.fit(predictors, frame["y"])
        errors = model.std_errors(predictors, frame["y"], dispersion=1, robust=False, expected_information=True)
        return model.intercept_, model.coef_, errors

    race("1,000,000 x 5 and 100 levels", lambda: answer(ll.fit("y ~ .", frame)), {"glum": by_glum}, 4, rtol=1e-3)
    fit = ll.fit("y ~ .", frame)
    cost("predicting those rows with limits, in fits", lambda: fit.predict(frame), lambda: ll.fit("y ~ .", frame), 1)


def reading():
    import pyarrow.csv

    frame = numeric(1_250_000, 10).round(4)
    frame["site"] = np.random.default_rng(1).choice(["north", "south", "ridge", "valley"], len(frame))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clean.csv")
        frame.to_csv(path, index=False)
        name = f"reading a {path.stat().st_size / 1e6:.0f} MB CSV, against pyarrow"
        cost(name, lambda: ll.read_table(path), lambda: pyarrow.csv.read_csv(path).to_pandas(), 1.3, budget=4)


def whole_command():
    path, formula = SHARED / "data/moose.csv", "observed ~ voc + factor(year)"
    script = (
        "import pandas, statsmodels.formula.api as smf;"
        f"print(smf.logit('observed ~ voc + C(year)', pandas.read_csv({str(path)!r})).fit().summary())"
    )
    peer = {"statsmodels": lambda: subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)}
    race("the whole fit command on moose", command("fit", path, formula), peer, 0.8, rtol=None, budget=5)
    first_run("first plain fit, compiling", 10, "fit", path, formula)


def first_run(name, most, *words):
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        command(*words, env=os.environ | {"NUMBA_CACHE_DIR": cache})()
        show(name, f"{time.perf_counter() - start:.3g} s", f"under {most} s")


if __name__ == "__main__":
    main([moose, forest, million, factor, reading, whole_command])
