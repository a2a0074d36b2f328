import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from support import close, simulated

import logitlab as ll
from logitlab.interop.classifier import LogitClassifier

DATA = simulated()
X, Y = DATA[["x", "z", "f"]], DATA["y"]
NUMBERS = DATA[["x", "z"]].to_numpy()


@pytest.mark.filterwarnings("ignore::logitlab.errors.LogitlabWarning")
@parametrize_with_checks([LogitClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::logitlab.errors.LogitlabWarning")
def test_column_names_are_checked():
    check_dataframe_column_names_consistency("LogitClassifier", LogitClassifier())


@pytest.mark.parametrize(("method", "strength"), [(None, np.inf), (ll.Ridge(4.0), 0.25)])
def test_it_agrees_with_scikit_learn_under_fractional_weights(method, strength):
    weights = DATA["w"] / 3
    ours = LogitClassifier(method=method).fit(NUMBERS, Y, sample_weight=weights)
    theirs = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-12).fit(NUMBERS, Y, sample_weight=weights)
    close(ours.coef_, theirs.coef_)
    close(ours.intercept_, theirs.intercept_)
    for call in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        close(getattr(ours, call)(NUMBERS), getattr(theirs, call)(NUMBERS))


@pytest.mark.parametrize("formula", ["poly(x, 2) + f", "~ poly(x, 2) + f", "dead ~ poly(x, 2) + f"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_formula_gives_the_librarys_fit(formula, kind):
    model = LogitClassifier(formula, link="cloglog").fit(kind(X), Y.map({0: "alive", 1: "dead"}))
    expected = ll.fit("y ~ poly(x, 2) + f", DATA, link="cloglog")
    chance = expected.predict()["probability"]
    close(model.fit_.se, expected.se)
    close(model.predict_proba(kind(X))[:, 1], chance)
    assert model.fit_.event == "dead"
    assert list(model.predict(kind(X))) == list(np.where(chance > 0.5, "dead", "alive"))
    assert list(X.columns) == ["x", "z", "f"]


def test_prevalence_reaches_the_fit():
    close(LogitClassifier(prevalence=0.02).fit(X, Y).fit_.coef, ll.fit("y ~ x + z + f", DATA, prevalence=0.02).coef)


def test_predictors_may_be_named_like_the_response_and_the_weights():
    frame = pd.DataFrame(NUMBERS, columns=["y", "sample_weight"])
    close(LogitClassifier().fit(frame, Y, DATA["w"]).fit_.coef, ll.fit("y ~ x + z", DATA, weights="w").coef)


def test_separable_classes_get_firths_fit_or_an_error():
    x, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]
    with pytest.warns(ll.LogitlabWarning, match="separable"):
        model = LogitClassifier().fit(x, y)
    close(model.fit_.coef, ll.fit("y ~ x", {"x": x[:, 0], "y": y}, method="firth").coef)
    assert "Firth" in model.fit_.notes[-1]
    with pytest.raises(ll.SeparationError):
        LogitClassifier(on_separation="raise").fit(x, y)


def test_three_classes_are_refused_with_a_remedy_that_works():
    with pytest.raises(ll.DataError, match="OneVsRestClassifier"):
        LogitClassifier().fit(NUMBERS, DATA["f"])
    assert OneVsRestClassifier(LogitClassifier()).fit(NUMBERS, DATA["f"]).predict_proba(NUMBERS).shape == (400, 3)


def test_a_gap_in_a_used_column_is_refused():
    gappy = X.assign(z=X["z"].mask(X.index == 4))
    assert len(LogitClassifier("x + f").fit(gappy, Y).predict(gappy)) == 400
    for call in (lambda: LogitClassifier().fit(gappy, Y), lambda: LogitClassifier().fit(X, Y).predict(gappy)):
        with pytest.raises(ValueError, match='"z" in row 5'):
            call()


def test_a_computed_response_is_refused():
    with pytest.raises(ValueError, match="right-hand side"):
        LogitClassifier("cbind(k, n - k) ~ x").fit(X, Y)


def test_pipelines_and_searches():
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), model), NUMBERS, Y, scoring="neg_log_loss")
        for model in (LogitClassifier(), LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12))
    )
    close(ours, theirs)
    search = GridSearchCV(LogitClassifier(), {"formula": ["z", "x + z"]}, scoring="roc_auc", cv=KFold(3)).fit(X, Y)
    assert search.best_params_ == {"formula": "x + z"}


def test_fits_pickle_and_come_back_from_other_processes():
    model = LogitClassifier("ns(x, df = 3) + f").fit(X, Y)
    close(pickle.loads(pickle.dumps(model)).fit_.predict(), model.fit_.predict(), 0, 0)
    with joblib.Parallel(n_jobs=2) as parallel:
        (fit,) = parallel([joblib.delayed(ll.fit)("y ~ ns(x, df = 3) + f", DATA)])
    close(fit.coef, model.fit_.coef)
    assert fit.aic == pytest.approx(model.fit_.aic)


def test_without_scikit_learn_the_import_gives_the_install_command():
    script = "import sys; sys.modules['sklearn'] = None; import logitlab.sklearn"
    assert (
        'pip install "logitlab[sklearn]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    )


def test_a_weight_of_999_is_no_code():
    weights = np.where(Y == 1, 999, 1)
    expected = ll.fit("y ~ x + z", DATA.assign(times=weights), weights="times", missing=[]).coef
    close(LogitClassifier().fit(NUMBERS, Y, sample_weight=weights).coef_[0], expected[["x", "z"]].to_numpy(), 1e-8)


def test_the_remedy_for_a_code_is_one_that_the_classifier_has():
    coded = X[["x", "z"]].assign(z=X["z"].mask(X.index == 3, -999))
    with pytest.raises(ll.DataError, match=r'"z" holds a usual code .* in row 4, .*SimpleImputer'):
        LogitClassifier().fit(coded, Y)
