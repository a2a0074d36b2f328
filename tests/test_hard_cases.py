"""The small inputs of ../shared/cases, on each of which some program is silently wrong."""

import numpy as np
import pytest
from support import SHARED, attempt, close, each_of, needs_shared

import logitlab as ll

# Where a case leaves the choice open, this is ours.
REFUSED = {"text_event_not_given": "event=", "percent_0_100": "percent(pct)"}
NOTED = {
    "code_NA": ["23 rows", 'missing=[""]'],
    "zero_trials": ["3 rows dropped"],
    "missing_rows": ["14 rows dropped: ph is missing"],
    "total_row": ["Total", "left out"],
}


def run(case):
    def fit_and_predict():
        fit = ll.fit(case["formula"], SHARED / "cases" / case["file"], **case["options"])
        return fit, fit.predict(case["expect"].get("newdata"))

    return attempt(fit_and_predict)


def near(found, expected, rtol):
    close(found, expected, rtol, 0) if np.all(expected) else close(found, expected, rtol, 1e-3)


@each_of("cases/cases.json", lambda case: "|" not in case["formula"])
def test_case(case):
    expect, (result, error, warned) = case["expect"], run(case)
    said = " ".join([str(error or ""), *warned]).lower()
    assert all(word in said for word in expect.get("warning_or_error_mentions", []))
    assert not any(word in said for word in expect.get("must_not_warn_of", []))
    assert all(word in str(error).lower() for word in expect.get("error_mentions", []))
    if "infinite_terms" in expect:
        assert (error.infinite_terms, error.separated_rows) == (expect["infinite_terms"], expect["separated_rows"])
        assert 'method="firth"' in said
    if case["name"] in REFUSED:
        assert REFUSED[case["name"]] in str(error)
        assert all(word in said for word in expect.get("or_message_mentions", []))
    elif "rtol" in expect and "infinite_terms" not in expect:
        assert error is None
        assert not warned or "aliased" in expect or case["name"] == "total_row"
        check_numbers(*result, expect)
    assert all(words in " ".join(result[0].notes) for words in NOTED.get(case["name"], []))


def check_numbers(fit, predicted, expect):
    assert list(fit.coef.index) == expect.get("terms", list(fit.coef.index))
    for key in ("coef", "se", "loglik", "aic"):
        if key in expect:
            near(getattr(fit, key), expect[key], expect["rtol"])
    if "predicted" in expect:
        near(predicted["probability"], expect["predicted"], expect["rtol"])
    assert fit.summary().statistics.rows == expect.get("n_rows", fit.summary().statistics.rows)
    assert all(name in " ".join(fit.notes) for name in expect.get("aliased", []))


@needs_shared
def test_the_remedies_that_the_messages_offer_work():
    cases = SHARED / "cases"
    by_share = ll.fit("prop ~ temp", cases / "percentages.csv", trials="n")
    close(ll.fit("percent(pct) ~ temp", cases / "percentages.csv", trials="n").coef, by_share.coef)
    kept = ll.fit("present ~ species", ll.read_table(cases / "field_sheet.csv", missing=[""]))
    assert "speciesNA" in kept.coef
    assert ll.fit("present ~ temp", ll.read_table(cases / "field_sheet.csv", missing=[-999])).nobs == 87
    with pytest.raises(ll.SeparationError, match=r'No row with habitat = "meadow" \(20 rows\) has an event'):
        ll.fit("present ~ habitat + canopy", cases / "sep_level.csv")
