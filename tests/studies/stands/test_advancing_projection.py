"""A projection of a fit with `advance=`. The reference is `predict`, which follows each unit of time too."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

NUMBERS = ["survivors", "lower", "upper"]


@pytest.fixture(scope="module")
def nests():
    random = np.random.default_rng(1)
    site, age, days = np.arange(600) % 30, random.integers(0, 25, 600), random.integers(1, 6, 600)
    risk = ll.inverse_logit(-1.5 - 0.08 * age + random.normal(0, 0.7, 30)[site])
    return pd.DataFrame({"site": site, "age": age, "days": days, "failed": random.binomial(1, 1 - (1 - risk) ** days)})


@pytest.fixture(scope="module", params=["", "+ (1 | site)"])
def fit(nests, request):
    return ll.fit(f"failed ~ age {request.param}", nests, interval="days", advance={"age": 1})


START = pd.DataFrame({"site": [3, 4, 99], "age": [0, 2, 1], "nest": [1, 2, 3]})


@pytest.mark.parametrize("length", [4, 2.5])
@pytest.mark.parametrize("by", ["site", "nest"])
def test_it_is_a_prediction_over_the_whole_time(fit, length, by):
    result = ll.project(fit, START, 3, interval=length, by=by, seed=1, replicates=4000)
    for period, found in result.table.query("period > 0").groupby("period"):
        chance = fit.predict(START, interval=length * period)
        close(found["survivors"], 1 - chance["probability"], 1e-4)
        # For the new site, predict() gives limits for the mean over sites, and a projection for that one site.
        close(found[["upper", "lower"]][:2], 1 - chance[["lower", "upper"]][:2], 0, 0.03)
    close(result.trees["age"], START["age"] + 3 * length)
    assert result.moved == ("age",)


def test_drawn_deaths_average_to_it(fit):
    drawn = ll.project(fit, START, 3, mode="stochastic", interval=4, by="nest", seed=1, replicates=10_000).table
    close(drawn.query("period == 3")["survivors"], 1 - fit.predict(START, interval=12)["probability"], 0, 0.02)


def test_growth_of_the_same_column_takes_the_place_of_its_advance(fit):
    expected = ll.project(fit, START, 3, interval=4, by="site").table[NUMBERS]
    for grow in ({"age": 4}, {"nest": 0}, lambda rows: rows.assign(age=rows["age"] + 4), lambda rows: rows):
        close(ll.project(fit, START, 3, grow, interval=4, by="site").table[NUMBERS], expected)
    slower = ll.project(fit, START, 3, {"age": 1}, interval=4, by="site")
    close(slower.trees["age"], START["age"] + 3)


def test_too_many_units_of_time_are_refused(fit):
    with pytest.raises(ll.OptionError, match="100,000"):
        ll.project(fit, START, 1000, interval=365)
