"""`stand_metrics` on several censuses. The reference is one call for the living trees of each."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

METRIC = {"diameter_unit": "cm", "area": "plot_area", "area_unit": "m2"}
STATUS = {"status": "status", "event": "dead", "removed": "cut"}
MEASURES = ["expansion", "density", "basal_area", "basal_area_larger", "larger_share", "quadratic_mean_diameter"]


@pytest.fixture(scope="module")
def census():
    return ll.example("census").query("stand <= 4").sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def living(census):
    return census[census["status"] == "alive"].drop(columns="status")


def test_each_census_has_the_measures_of_its_living_trees(census, living):
    found = ll.stand_metrics(census, time="year", id="tree", species="species", **METRIC, **STATUS)
    expected = pd.concat(ll.stand_metrics(own, species="species", **METRIC) for _, own in living.groupby("year"))
    close(found.loc[expected.index, MEASURES], expected[MEASURES])
    gone = found[found["status"] != "alive"]
    assert len(gone)
    assert (gone["expansion"] == 0).all()
    assert (found.groupby(["stand", "year"])["basal_area"].nunique() == 1).all()


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda rows: rows, "year"),
        (lambda rows: rows.drop(columns="tree"), "year"),
        (lambda rows: rows.rename(columns={"tree": "puu", "year": "vuosi"}), "vuosi"),
        (lambda rows: rows.assign(year=rows["year"].map("{}-06-01".format)).rename(columns={"year": "pvm"}), "pvm"),
    ],
)
def test_censuses_are_never_pooled_in_silence(living, change, column):
    with pytest.raises(ll.DataError, match="several times") as raised:
        ll.stand_metrics(change(living), **METRIC)
    assert raised.value.remedy["time"] == column
    found = ll.stand_metrics(change(living), time=column, **METRIC)
    close(found[MEASURES], ll.stand_metrics(living, ["stand", "year"], **METRIC)[MEASURES])
    assert (ll.stand_metrics(change(living), time=False, **METRIC)["basal_area"] > found["basal_area"]).all()


def test_one_census_is_not_taken_for_several():
    pines = ll.example("pines").query("stand <= 9")
    place = pines.groupby("stand").cumcount()
    dates = pd.Timestamp("2020-06-01") + pd.to_timedelta(place % 3, "D")
    rows = pines.assign(plot=place % 2, tree=place // 2, date=dates, planted=1950 + place % 4)
    expected = ll.stand_metrics(pines, **METRIC)[MEASURES]
    close(ll.stand_metrics(rows, **METRIC)[MEASURES], expected)
    close(ll.stand_metrics(rows, time="date", **METRIC)[MEASURES], expected)


def test_a_tree_that_was_not_measured_or_was_missed_still_counts():
    rows = pd.DataFrame({"stand": 1, "tree": [1, 2] * 3, "year": np.repeat([2000, 2002, 2010], 2), "plot_area": 100})
    rows["dbh"] = [10.0, 20.0, 12.0, 21.0, 20.0, 25.0]  # Tree 1 grows along a line.
    options, expected = METRIC | {"time": "year"}, ll.stand_metrics(rows, time="year", **METRIC)
    unmeasured = rows.assign(dbh=rows["dbh"].mask(rows.index == 2))
    with pytest.raises(ll.DataError, match="missing in row 3"):
        ll.stand_metrics(unmeasured, **options)
    for gappy in (unmeasured, rows.drop(index=2)):
        with pytest.warns(ll.LogitlabWarning, match="1 diameter came from"):
            found = ll.stand_metrics(gappy, id="tree", **options)
        close(found[MEASURES], expected.loc[gappy.index, MEASURES])
        assert found["dbh"].equals(gappy["dbh"])
    with pytest.warns(ll.LogitlabWarning, match="quadratic mean"):
        close(ll.stand_metrics(unmeasured, fill=True, **options)["basal_area"][2], 2 * np.pi / 4 * 21**2 / 100)
    with pytest.warns(ll.LogitlabWarning, match="is 0 in row 3"):
        ll.stand_metrics(unmeasured.fillna(0), **options)


def test_a_plot_that_was_not_visited_has_no_missed_trees():
    rows = {"stand": 1, "plot": [1, 2, 1, 1, 2], "tree": 1, "year": [1, 1, 2, 3, 3], "dbh": 20, "plot_area": 100}
    close(ll.stand_metrics(rows, plot="plot", time="year", id="tree", **METRIC)["density"], 100)


def test_dead_trees_with_a_diameter_are_doubted(census):
    with pytest.warns(ll.LogitlabWarning, match="calls some trees dead"):
        ll.stand_metrics(census.fillna({"dbh": 9}), time="year", **METRIC)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "dead or cut, say so with status="),
        ({"status": "status", "event": "dead"}, 'What does "cut"'),
        ({"status": "status"}, 'is never "1"'),
        ({"event": "dead"}, "Name the column"),
        (STATUS | {"id": "species"}, "more than once in a census"),
        (STATUS | {"time": 2020}, "takes the name"),
    ],
)
def test_bad_input_is_explained(census, options, message):
    with pytest.raises(ll.LogitlabError, match=message):
        ll.stand_metrics(census, **METRIC | {"time": "year"} | options)
