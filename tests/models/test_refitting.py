"""`subset=`, `update()` and `survival=`."""

import warnings

import numpy as np
import pytest
from support import close, simulated

import logitlab as ll


def test_a_subset_is_the_fit_to_those_rows():
    frame = simulated()
    fit, rows = ll.fit("y ~ poly(x, 2) + f", frame, subset='z > 2 & f != "c"'), frame.query("z > 2 and f != 'c'")
    close(fit.coef, ll.fit("y ~ poly(x, 2) + f", rows).coef)
    assert fit.predict().index.equals(rows.index)
    assert f"keeps {len(rows)} of 400 rows" in fit.notes[0]


def test_an_error_within_a_subset_names_the_users_own_row():
    frame = simulated().assign(dose=np.arange(400.0) - 300)
    frame.loc[350, "z"] = 0
    with pytest.raises(ll.DataError, match="row 351") as raised:
        ll.fit("y ~ log(dose) + log(z)", frame, subset="dose > 0")
    assert list(raised.value.rows) == [350]


@pytest.mark.parametrize(
    ("subset", "words"), [("z > 99", "No row"), ("z", "true or false"), ('f == "A"', "A"), (3, "text")]
)
def test_a_bad_subset_is_explained(subset, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.fit("y ~ x", simulated(), subset=subset)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . + z", "y ~ x + f + z"),
        ("~ . - f", "y ~ x"),
        (". ~ .^2", "y ~ x + f + x:f"),
        (". ~ . - 1", "y ~ 0 + x + f"),
        ("I(k > 2) ~ .", "I(k > 2) ~ x + f"),
        ("y ~ z", "y ~ z"),
    ],
)
def test_update_reads_dots_as_r_does(change, expected):
    fit = ll.fit("y ~ x + f", simulated(), link="probit", weights="w").update(change)
    assert fit.formula == expected
    close(fit.coef, ll.fit(expected, simulated(), link="probit", weights="w").coef)


def test_update_starts_from_all_the_rows_and_settles_the_method_again():
    frame = simulated().assign(plot=np.arange(400) % 20)
    fit = ll.fit("y ~ x", frame, subset="z > 3")
    assert fit.update(subset=None).nobs == 400
    assert fit.update(subset="z <= 3").nobs == 400 - fit.nobs
    with warnings.catch_warnings(action="ignore"):
        grouped = fit.update(". ~ . + (1 | plot)")
    assert (grouped.method, grouped.update(". ~ . - (1 | plot)").method) == ("quadrature", "ml")
    with pytest.raises(ll.OptionError, match='Did you mean "link"'):
        fit.update(lnk="probit")


def nests(seed=1, count=800):
    random = np.random.default_rng(seed)
    days = random.integers(2, 9, count)
    return {"days": days, "fate": random.binomial(1, 0.95**days)}


def test_an_event_that_may_be_survival_is_asked_about():
    with pytest.raises(ll.DataError, match="survival=True") as raised:
        ll.fit("fate ~ 1", nests(), interval="days")
    assert raised.value.code == "survival_unclear"
    assert "survival" in raised.value.remedy


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_survival_compounds_as_a_power(link):
    fit = ll.fit("fate ~ 1", nests(), interval="days", survival=True, link=link)
    daily, month = (fit.predict({"nest": [1]}, interval=days)["probability"].item() for days in (1, 35))
    close(daily, 0.95, 0, 0.006)
    close(month, daily**35)
    assert "P[i] = (p[i])^t[i]" in fit.equation()
