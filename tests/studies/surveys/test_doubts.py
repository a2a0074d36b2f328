"""What `abundance` flags and refuses, and how it reaches a page and the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import attempt, close

import logitlab as ll
from logitlab.cli.app import run

TRIALS, YEARS, ALL_STRATA = map(ll.example, ("sightability", "survey", "strata"))
SURVEY, STRATA = (table[table["year"] == 2025].reset_index(drop=True) for table in (YEARS, ALL_STRATA))


@pytest.fixture(scope="module")
def fit():
    return ll.fit("observed ~ voc", TRIALS)


def changed(table, row, **values):
    table = table.astype(dict.fromkeys(values, object))
    table.loc[row, list(values)] = list(values.values())
    return table


def doubts_of(fit, survey, strata=STRATA):
    result, _, warned = attempt(lambda: fit.abundance(survey, strata, "animals"))
    doubts = {note.code: list(note.rows) for note in result.notes if note.doubt}
    assert len(warned) == len(doubts)
    return result, doubts


def test_groups_outside_the_trials_and_dominant_ones_are_flagged(fit):
    assert doubts_of(fit, SURVEY)[1] == {}
    survey = changed(changed(SURVEY, 0, animals=0, voc=None), 7, voc=110)
    result, doubts = doubts_of(fit, changed(survey, 100, animals=400))
    assert doubts == {"outside_trials": [7], "dominant_groups": [100]}
    assert result.groups.query("extrapolated or dominant")["row"].to_dict() == {7: 8, 100: 101}
    assert "Groups to check" in repr(result)


def test_a_correction_that_its_own_error_has_shrunk_is_doubted():
    """Far outside the trials, exp(-s²/2) takes a correction back to 1, and its estimated variance to 0."""
    fit = ll.fit("observed ~ poly(voc, 3)", TRIALS)
    assert 3 in doubts_of(fit, changed(SURVEY, 3, voc=135))[1]["uncertain_corrections"]


def test_fractions_for_percentages_are_refused_unless_the_groups_are_few(fit):
    in_fractions = SURVEY.assign(voc=SURVEY["voc"] / 100)
    with pytest.raises(ll.DataError, match="between 0 and 1 in the survey"):
        fit.abundance(in_fractions, STRATA, "animals")
    assert "other_units" in doubts_of(fit, in_fractions.head(5))[1]


def test_strata_of_another_survey_are_doubted(fit):
    assert "other_surveys" in doubts_of(fit, SURVEY.assign(year=2024))[1]


@pytest.mark.parametrize(
    ("survey", "strata", "code", "rows"),
    [
        (SURVEY, changed(STRATA, 0, sampled=11), "too_many_plots", None),
        (YEARS, STRATA, "too_many_plots", None),
        (changed(SURVEY, 4, stratum="hihg"), STRATA, "unknown_stratum", [4]),
        (SURVEY, STRATA[:2], "unknown_stratum", None),
        (YEARS, ALL_STRATA, "repeated_stratum", None),
        (changed(changed(SURVEY, 0, animals=0), 4, voc=None), STRATA, "incomplete_groups", [4]),
        (changed(SURVEY, 4, voc=1e5), STRATA, "hopeless_groups", [4]),
        (changed(changed(SURVEY, 0, animals=0), 4, voc=-999), STRATA, "missing_code", [4]),
        (changed(SURVEY, 4, animals=999), STRATA, "missing_code", [4]),
        (changed(SURVEY, 4, animals=None), STRATA, "bad_count", [4]),
        (changed(SURVEY, 4, animals=-1), STRATA, "bad_count", [4]),
        (changed(SURVEY, 4, plot=None), STRATA, "missing_label", [4]),
        (SURVEY, changed(STRATA, 1, sampled=0), "bad_count", [1]),
        (SURVEY, changed(STRATA, 1, sampled=16.5), "bad_count", [1]),
        (SURVEY, STRATA.rename(columns={"plots": "sampled", "sampled": "plots"}), "bad_count", [0, 1, 2]),
        (SURVEY, STRATA.drop(columns="sampled"), "bad_strata", None),
        (SURVEY, STRATA[:1].drop(columns="stratum"), "missing_column", None),
        (SURVEY.drop(columns="plot"), STRATA, "missing_column", None),
    ],
)
def test_faulty_tables_are_refused(fit, survey, strata, code, rows):
    with pytest.raises(ll.DataError) as raised:
        fit.abundance(survey, strata, "animals")
    assert raised.value.code == code
    assert rows is None or list(raised.value.rows) == rows


def test_surveys_may_share_their_strata_and_strata_may_list_other_surveys(fit):
    expected = fit.abundance(SURVEY, STRATA, "animals")
    shared = fit.abundance(YEARS[::-1], STRATA[::-1].drop(columns="year"), "animals", by="year")
    alone = fit.abundance(SURVEY, ALL_STRATA[::-1], "animals", by="year")
    for found in (shared, alone):
        close(found.strata.loc[2025, ["plots", "estimate", "se"]], expected.strata[["plots", "estimate", "se"]])
    assert alone.table.index.tolist() == [2025]
    assert alone.changes.empty


@pytest.mark.parametrize(
    ("response", "event"),
    [
        *((name, None) for name in ("missed", "group_missed", "Missed?", "WasNotSeen")),
        *(("result", event) for event in ("undetected", "Not seen", "no detection", "missed by crew")),
        *((name, "no") for name in ("seen", "seen_by_crew")),
    ],
)
def test_a_model_of_being_missed_must_say_so(fit, response, event):
    values = 1 - TRIALS["observed"] if event is None else np.where(TRIALS["observed"], "yes", event)
    mirror = ll.fit(f"`{response}` ~ voc", TRIALS.assign(**{response: values}), event=event)
    with pytest.raises(ll.OptionError) as raised:
        mirror.abundance(SURVEY, STRATA, "animals")
    assert raised.value.remedy == {"missed": True}
    close(
        mirror.abundance(SURVEY, STRATA, "animals", missed=True).upper, fit.abundance(SURVEY, STRATA, "animals").upper
    )


@pytest.mark.parametrize("response", ["seen_or_missed", "mission", "cbind(1 - missed, missed)"])
def test_other_names_are_not_taken_for_a_miss(fit, response):
    seen = TRIALS["observed"]
    same = ll.fit(f"{response} ~ voc", TRIALS.assign(seen_or_missed=seen, mission=seen, missed=1 - seen))
    close(same.abundance(SURVEY, STRATA, "animals").upper, fit.abundance(SURVEY, STRATA, "animals").upper)


@pytest.mark.parametrize(
    "labels",
    [("Nov 2024", "Feb 2025"), ("January", "February"), ("S9", "S10"), ("20/01/2025", "15/02/2025"), (-2, -1.5)],
)
def test_a_change_runs_forward_in_time(fit, labels):
    expected = fit.abundance(YEARS, ALL_STRATA, "animals", by="year").changes["ratio"]
    names = dict(zip((2024, 2025), labels, strict=True))
    survey, strata = (table.assign(year=table["year"].map(names)) for table in (YEARS, ALL_STRATA))
    changes = fit.abundance(survey, strata, "animals", by="year").changes
    assert changes.index.tolist() == [labels]
    close(changes["ratio"].to_numpy(), expected.to_numpy())
    assert tuple(fit.abundance(survey, None, "animals", by="year").table.index) == labels


def test_years_that_are_added_up_are_doubted(fit):
    assert "pooled_surveys" in doubts_of(fit, YEARS, None)[1]
    assert "pooled_surveys" in doubts_of(fit, YEARS, STRATA.drop(columns="year").assign(sampled=40))[1]
    assert doubts_of(fit, SURVEY, None)[1] == {}


def test_a_stratum_that_one_survey_lacks_is_doubted(fit):
    survey, strata = (table.query("year == 2024 or stratum != 'low'") for table in (YEARS, ALL_STRATA))
    with pytest.warns(ll.LogitlabWarning, match="410 for year .*2024.*, and 190 for year .*2025"):
        fit.abundance(survey, strata, "animals", by="year")


def test_an_average_with_one_other_link_is_refused(fit):
    with pytest.raises(ll.NotApplicableError, match="logit"):
        ll.average([fit, fit.update("observed ~ group_size", link="probit")]).abundance(SURVEY, STRATA, "animals")


def test_too_many_strata_are_refused(fit):
    with pytest.raises(ll.NotApplicableError, match="1,000 strata"):
        fit.abundance({"voc": np.full(1001, 50), "stratum": np.arange(1001)}, count=1)


def test_the_command(fit, capsys):
    fit.save("model.json")
    expected = fit.abundance(SURVEY, STRATA, "animals")
    with pd.ExcelWriter("moose.xlsx") as book:
        SURVEY.rename(columns={"plot": "unit"}).to_excel(book, sheet_name="groups", index=False)
        STRATA.to_excel(book, sheet_name="design", index=False)
    words = ["abundance", "model.json", "moose.xlsx", "--strata", "moose.xlsx", "--strata-sheet", "design"]
    words += ["--count", "animals"]
    assert run(words) == 2
    assert "--plot-column" in capsys.readouterr().err
    assert run([*words, "--plot", "unit", "--format", "json"]) == 0
    close(json.loads(capsys.readouterr().out)["table"][0]["upper"], expected.upper)
    words += ["--plot-column", "unit"]
    assert run([*words, "--table", "strata", "-o", "strata.csv", "--plot", "parts.png", "--picture", "variance"]) == 0
    close(pd.read_csv("strata.csv", index_col="stratum").loc["low", "se"], expected.strata.loc["low", "se"])
    assert Path("parts.png").exists()
    assert run([*words, "--table", "changes"]) == 2


def test_the_report_holds_an_estimate_from_its_own_model(fit):
    found = fit.abundance(
        YEARS.replace({"low": "<i>$low$"}), ALL_STRATA.replace({"low": "<i>$low$"}), "animals", by="year"
    )
    fit.report("report.html", seed=1, abundance=found)
    page = Path("report.html").read_text("utf-8")
    assert f"is {found.estimate[2025]:,.0f} (95% limits" in page
    assert "Steinhorst, R. K." in page
    assert "<i>$low" not in page
    with pytest.raises(ll.OptionError, match="another model"):
        fit.update(method="firth").report("other.html", abundance=found)
