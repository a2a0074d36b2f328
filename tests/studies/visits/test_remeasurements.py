"""Visits become intervals. Expected values are worked out by hand, or by a plain loop over each individual."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import logitlab as ll
from logitlab.cli.app import run

CENSUS = pd.read_csv(
    io.StringIO(
        """tree,year,dbh,status
survivor,2000,10,alive
survivor,2005,11,alive
survivor,2012,12,alive
dies,2000,20,alive
dies,2005,,dead
dies,2012,,dead
ingrowth,2005,5,alive
ingrowth,2012,,dead
late,2012,5,alive
cut,2000,30,alive
cut,2005,31,alive
cut,2012,,cut
missed,2000,40,alive
missed,2012,42,alive
blank,2000,50,alive
blank,2005,,
blank,2012,,dead
snag,2000,60,dead
refound,2000,70,alive
refound,2003,,lost
refound,2005,71,alive
refound,2012,72,alive
"""
    )
)
OPTIONS = {"id": "tree", "time": "year", "event": "dead", "removed": ["cut", "lost"]}
NESTS = pd.DataFrame(
    {"found": [1, 3, 5, 7], "seen": [9, 6, 5, 7], "checked": [9, 10, 8, 7], "failed": [0, 1, 1, 0], "age": [2, 4, 6, 8]}
)
MARK = {"time": ["found", "seen", "checked"], "status": "failed"}


def refusal(table, **options):
    with pytest.raises(ll.LogitlabError) as caught:
        ll.remeasurements(table, **options)
    return caught.value


def test_every_kind_of_history():
    found = ll.remeasurements(CENSUS, **OPTIONS)
    assert list(found.columns) == ["tree", "year", "dbh", "status", "interval"]
    assert found.to_numpy().tolist() == [
        ["blank", 2000, 50, 1, 12],
        ["cut", 2000, 30, 0, 5],
        ["dies", 2000, 20, 1, 5],
        ["ingrowth", 2005, 5, 1, 7],
        ["missed", 2000, 40, 0, 12],
        ["refound", 2005, 71, 0, 7],
        ["survivor", 2000, 10, 0, 5],
        ["survivor", 2005, 11, 0, 7],
    ]
    assert found.attrs["left_out"] == {"no_status": 1, "removed": 2, "never_alive": 1, "seen_once": 1, "repeated": 1}
    assert "2 intervals that ended in a removal" in found.attrs["notes"][0]
    pd.testing.assert_frame_equal(ll.remeasurements(CENSUS.sample(frac=1, random_state=1), **OPTIONS), found)


def test_the_example_against_a_loop():
    census = ll.example("census")
    expected = [
        (*key, start.dbh, int(end.status == "dead"), end.year - start.year)
        for key, rows in census.groupby(["stand", "tree"])
        for start, end in pairwise(rows.sort_values("year").itertuples())
        if end.status != "cut"
    ]
    found = ll.remeasurements(census, ["stand", "tree"], "year", "status", "dead", "cut")
    assert list(found[["stand", "tree", "dbh", "status", "interval"]].itertuples(False, None)) == expected


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", None])
def test_dates(form):
    dates = pd.to_datetime(["2023-12-25", "2024-03-01", "2025-03-01"])
    visits = {"id": [1] * 3, "time": dates if form is None else dates.strftime(form), "status": [0, 0, 1]}
    assert ll.remeasurements(visits, "id")["interval"].tolist() == [67, 365]
    assert ll.remeasurements(visits, "id", unit="years")["interval"].tolist() == pytest.approx(
        [67 / 365.25, 365 / 365.25]
    )


def test_summer_time_leaves_days_whole():
    dates = pd.to_datetime(["2024-03-29", "2024-04-02"]).tz_localize("Europe/Helsinki")
    assert ll.remeasurements({"id": [1, 1], "time": dates, "status": [0, 1]}, "id")["interval"].tolist() == [4]


def test_dates_that_could_be_either_of_two_days():
    visits = {"id": [1, 1], "time": ["01/03/2024", "02/03/2024"], "status": [0, 1]}
    assert refusal(visits, id="id").code == "not_a_date"


@pytest.mark.parametrize(
    ("row", "code", "rows"),
    [
        (["dies", 2020, 21, "alive"], "returned_from_dead", [5, 22]),
        (["dies", 2000, 21, "alive"], "duplicate_visit", [3, 22]),
    ],
)
def test_an_impossible_history_is_named(row, code, rows):
    error = refusal(pd.concat([CENSUS, pd.DataFrame([row], columns=CENSUS.columns)]), **OPTIONS)
    assert (error.code, error.levels, list(error.rows)) == (code, ("dies",), rows)
    assert 'tree "dies"' in str(error)


def test_a_status_is_never_taken_for_alive_without_reason():
    assert refusal(CENSUS, **OPTIONS | {"removed": "lost"}).levels == ("cut",)
    assert refusal(CENSUS, **OPTIONS | {"event": "Dead"}).code == "no_such_event"
    codes = {"id": [1, 1, 2, 2, 3, 3], "time": [0, 1] * 3, "status": [0, 0, 0, 1, 0, 2]}
    assert refusal(codes, id="id").levels == ("2",)
    assert ll.remeasurements(codes, "id", alive=[0, 2])["status"].tolist() == [0, 1, 0]
    assert ll.remeasurements(codes, "id", removed=2)["status"].tolist() == [0, 1]
    assert ll.remeasurements(codes, "id", event=[1, 2])["status"].tolist() == [0, 1, 1]
    assert "two meanings" in str(refusal(codes, id="id", removed=1))


@pytest.mark.parametrize(("column", "code"), [("tree", "missing_id"), ("year", "missing_time")])
def test_a_visit_needs_its_id_and_time(column, code):
    error = refusal(CENSUS.assign(**{column: CENSUS[column].mask(CENSUS.index == 1)}), **OPTIONS)
    assert (error.code, list(error.rows)) == (code, [1])


def test_one_row_a_nest():
    found = ll.remeasurements(NESTS, **MARK, advance={"age": 1})
    assert found[["start", "interval", "failed", "age"]].to_numpy().tolist() == [
        [1, 8, 0, 2],
        [3, 3, 0, 4],
        [6, 4, 1, 7],
        [5, 3, 1, 6],
    ]
    assert found.attrs["left_out"]["seen_once"] == 1
    with pytest.warns(ll.LogitlabWarning, match="copied to it unchanged"):
        ll.remeasurements(NESTS, **MARK)
    assert list(refusal(NESTS, **MARK, event=0).rows) == [0, 3]
    assert refusal(NESTS, time=["seen", "found", "checked"], status="failed").code == "bad_nest"


def test_the_command(capsys):
    CENSUS.replace({"tree": {"dies": "007"}}).to_csv("census.csv", index=False)
    words = "remeasurements census.csv --id tree --time year --event dead --removed cut"
    assert run(words.split()) == 2
    assert "--removed" in capsys.readouterr().err
    assert run(f"{words} --removed lost -o intervals.csv".split()) == 0
    assert "22 rows gave 8 intervals" in capsys.readouterr().err
    assert pd.read_csv("intervals.csv").iloc[0].tolist() == ["007", 2000, 20, 1, 5]
    NESTS.to_csv("nests.csv", index=False)
    words = "remeasurements nests.csv --time found seen checked --status failed --advance age=1 -o rows.csv"
    assert run(words.split()) == 0
    np.testing.assert_array_equal(pd.read_csv("rows.csv"), ll.remeasurements(NESTS, **MARK, advance={"age": 1}))
