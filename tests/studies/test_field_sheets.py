"""Census and nest sheets as they come from the field."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll


@pytest.mark.parametrize("kind", [int, float, str])
def test_dates_without_dashes_are_dates(kind):
    visits = {"nest": [1, 1, 1], "date": list(map(kind, [20231230, 20240102, 20240301])), "status": [0, 0, 1]}
    assert ll.remeasurements(visits, id="nest", time="date")["interval"].tolist() == [3, 59]
    sheet = {"found": [kind(20240530)], "alive": [kind(20240602)], "checked": [kind(20240701)], "status": [1]}
    assert ll.remeasurements(sheet, time=["found", "alive", "checked"])["interval"].tolist() == [3, 29]


def test_a_day_that_does_not_exist_is_named():
    with pytest.raises(ll.DataError, match="no such day in row 2"):
        ll.remeasurements({"nest": [1, 1], "date": [20240201, 20240231], "status": [0, 1]}, id="nest", time="date")


def test_empty_rows_count_only_within_a_trees_life():
    """The second tree dies, the third grows in, and the fourth is missed twice."""
    sheet = {
        "stand": [1] * 16,
        "tree": np.repeat([1, 2, 3, 4], 4),
        "year": [2000, 2005, 2010, 2015] * 4,
        "dbh": [10, 11, 12, 13, 40, None, None, None, None, None, 5, 6, 20, None, None, 23],
        "status": [0, 0, 0, 0, 0, 1, None, None, None, None, 0, 0, 0, None, None, 0],
    }
    options = {"time": "year", "id": "tree", "status": "status", "diameter_unit": "cm", "area": 0.1, "area_unit": "ha"}
    with pytest.warns(ll.LogitlabWarning, match="2 diameters came"):
        found = ll.stand_metrics(sheet, **options).head(4)
    living = [[10, 40, 20], [11, 21], [12, 5, 22], [13, 6, 23]]
    close(found["basal_area"], [10 * np.pi * np.sum((np.array(own) / 200) ** 2) for own in living])
    close(found["density"], [30, 20, 30, 30])


def test_places_that_were_measured_earlier_are_not_dropped_in_silence():
    trees = pd.DataFrame({"site": ["a", "a", "b", "b"], "year": [2010, 2015, 2011, 2016], "x": [1.0, 2, 3, 4]})
    model = ll.from_coefficients("dead ~ x", [-3.0, 0.1])
    with pytest.warns(ll.LogitlabWarning, match="No column is known to name the stands"):
        ll.project(model, trees, 1, time="year", by="site")
    assert ll.project(model, trees, 1, time="year", stand="site").trees["x"].tolist() == [2, 4]
    plots = trees.rename(columns={"site": "plot"}).assign(stand=1)
    with pytest.warns(ll.LogitlabWarning, match='1 group of "plot"'):
        ll.project(model, plots, 1, time="year")
    assert ll.project(model, plots, 1, time="year", stand=["stand", "plot"]).trees["x"].tolist() == [2, 4]


@pytest.mark.parametrize(("times", "days"), [([2023360, 2024004], 9), ([202311, 202402], 92), ([200050, 200150], 100)])
def test_a_year_with_its_day_or_month_is_a_date(times, days):
    visits = {"nest": [1, 1], "date": times, "status": [0, 1]}
    assert ll.remeasurements(visits, id="nest", time="date")["interval"].tolist() == [days]


def test_time_after_fledging_is_doubted():
    visits = {"nest": [1, 1, 1], "day": [1, 5, 9], "status": ["active", "fledged", "fledged"]}
    with pytest.warns(ll.LogitlabWarning, match="had fledged in row 2 "):
        ll.remeasurements(visits, id="nest", time="day", event="failed")


@pytest.mark.parametrize(("alive", "dead"), [("lebend", "tot"), (1, 2)])
def test_the_final_trees_can_be_projected_further(alive, dead):
    sheet = {"stand": [1, 1, 1], "dbh": [10, 20, None], "status": [alive, alive, dead]}
    trees = ll.stand_metrics(sheet, status="status", event=dead, diameter_unit="cm", area=100, area_unit="m2")
    model = ll.from_coefficients("status ~ dbh + basal_area", [-3.0, -0.02, 0.1])
    further = ll.project(model, ll.project(model, trees, 2, {"dbh": 1}).trees, 2, {"dbh": 1})
    close(further.table["survivors"], ll.project(model, trees, 4, {"dbh": 1}).table["survivors"][2:])
