import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, each_reference, fit_reference, simulated

import logitlab as ll


@each_reference("predict")
def test_agrees_with_r(case):
    fit, expected = fit_reference(case), case["expected"]
    found = fit.predict(case["options"]["newdata"])
    close(found[["probability", "link", "link_se"]].T, [expected[key] for key in ("prob", "link", "link_se")])
    if fit.dispersion != 1:
        reach = stats.t.ppf(0.975, fit.df_residual) * np.array(expected["link_se"])
        expected = {
            "lower": ll.inverse_logit(expected["link"] - reach),
            "upper": ll.inverse_logit(expected["link"] + reach),
        }
    close(found[["lower", "upper"]].T, [expected["lower"], expected["upper"]])


def test_rows_keep_their_place_and_index():
    fit = ll.fit("y ~ x + f", simulated())
    new = pd.DataFrame({"f": ["c", None, "a ", "b"], "x": [0, 1, 9, np.nan]}, index=[7, 7, 2, 1])
    found = fit.predict(new, threshold=0.5)
    assert list(found.index) == [7, 7, 2, 1]
    assert found["probability"].isna().tolist() == found["class"].isna().tolist() == [False, True, False, True]
    assert found["extrapolated"].tolist() == [False, False, True, False]
    close(found["link"].iloc[0], fit.coef["(Intercept)"] + fit.coef["fc"])
    assert list(fit.predict(new, level=None)) == ["probability"]
    assert fit.predict(new[:0]).shape == (0, 6)
    assert fit.predict({"f": [None], "x": [None]})["probability"].isna().all()


def test_the_class_is_in_the_users_labels_and_a_tie_is_an_event():
    frame = simulated().assign(status=lambda rows: np.where(rows["y"], "dead", "alive"))
    fit = ll.fit("status ~ x", frame, event="dead")
    new = {"x": [-1, 0, 1]}
    middle = fit.predict(new)["probability"][1]
    assert fit.predict(new, threshold=middle)["class"].tolist() == ["alive", "dead", "dead"]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"z": [1, 1], "f": ["a", "d"]}, 'f is "d" in row 2, a level that the model has never seen'),
        ({"z": [1], "F": ["a"]}, 'no column "f". Did you mean "F"'),
        ({"z": ["n.d."], "f": ["a"]}, 'has "n.d." in row 1'),
        ({"z": [None, 0], "f": ["a", "a"]}, r"log\(z\) is not a finite number in row 2"),
        ({"z": [np.inf], "f": ["a"]}, "not a finite number"),
    ],
)
def test_bad_new_rows_are_named(new, words):
    with pytest.raises(ll.DataError, match=words):
        ll.fit("y ~ log(z) + f", simulated()).predict(new)


def test_a_cell_that_was_never_sampled_is_an_extrapolation():
    frame = simulated().assign(g=lambda rows: np.where(rows["x"] > 0, "p", "q")).query("f != 'c' or g != 'q'")
    with pytest.warns(ll.LogitlabWarning, match="fc:gq"):
        fit = ll.fit("y ~ f * g", frame)
    with pytest.warns(ll.LogitlabWarning, match="say nothing of"):
        assert fit.predict({"f": ["c", "c"], "g": ["p", "q"]})["extrapolated"].tolist() == [False, True]


def test_simulated_counts_have_the_models_mean_and_variance():
    frame = simulated(60).assign(n=30, k=lambda rows: 3 * rows["k"])
    for dispersion in ("binomial", "quasi"):
        fit = ll.fit("cbind(k, n - k) ~ x", frame, dispersion=dispersion)
        chance, draws = fit.predict()["probability"], fit.simulate(frame[["x", "n"]], n=4000, seed=1)
        close(draws.mean(axis=1), 30 * chance, 0.1)
        close((draws.var(axis=1) / (30 * chance * (1 - chance))).mean(), fit.dispersion, 0.02)


def test_a_simulation_records_its_seed():
    fit = ll.fit("y ~ x", simulated())
    first = fit.simulate(n=2)
    assert first.equals(fit.simulate(n=2, seed=first.attrs["seed"]))
    assert set(np.unique(first)) == {0, 1}


def test_a_number_that_may_be_either_of_two_labels_brings_a_warning():
    fit = ll.fit("y ~ factor(f)", simulated().replace({"a": "1.1", "b": "1.10", "c": "1.2"}))
    with pytest.warns(ll.LogitlabWarning, match='"1.1" and "1.10" apart'):
        fit.predict({"f": [1.10]})
    assert fit.predict({"f": ["1.1", "1.10"]})["link"].nunique() == 2
    assert fit.predict({"f": [1.2]})["link"][0] == fit.predict({"f": ["1.2"]})["link"][0]
