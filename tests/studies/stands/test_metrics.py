import numpy as np
import pandas as pd
import pytest
from support import close, data, needs_shared

import logitlab as ll

METRIC = {"diameter_unit": "cm", "area": "plot_area", "area_unit": "m2"}
MEASURES = ["expansion", "density", "basal_area", "basal_area_larger", "larger_share", "quadratic_mean_diameter"]


@pytest.fixture
def pines():
    return ll.example("pines").iloc[:400].sample(frac=1, random_state=0)


def test_follows_the_definitions_with_ties_and_subplots(pines):
    trees = pines.assign(dbh=pines["dbh"].round(), plot_area=np.where(pines["dbh"] < 6, 100, 400))
    found = ll.stand_metrics(trees, species="species", **METRIC)
    assert found.index.equals(trees.index)
    for row in found.iloc[:40].itertuples():
        own = trees[trees["stand"] == row.stand]
        stems = 10_000 / own["plot_area"]
        area = np.pi * (own["dbh"] / 200) ** 2 * stems
        larger, mean = area[own["dbh"] > row.dbh].sum(), np.sqrt(np.average(own["dbh"] ** 2, weights=stems))
        expected = [stems[row.Index], stems.sum(), area.sum(), larger, larger / area.sum(), mean]
        close([getattr(row, name) for name in MEASURES], expected)
        close([row.share_birch, 1 - row.share_pine], area[own["species"] == "birch"].sum() / area.sum())
    assert trees["basal_area"].equals(pines["basal_area"])


@needs_shared
def test_gives_the_covariates_of_the_peatland_stands():
    rows = data("methods/data/peatland_sim.csv")
    found = ll.stand_metrics(rows, "stand", "dbh_mm", diameter_unit="mm", area=0.05, area_unit="ha")
    close(found["larger_share"], rows["balrat"], 0, 5.1e-5)
    close(found["quadratic_mean_diameter"], rows["dw"], 0, 0.051)


def test_units_and_ways_of_giving_the_area_agree(pines):
    metric = ll.stand_metrics(pines, **METRIC)
    inches = pines.assign(dbh=pines["dbh"] / 2.54, plot_area=pines["plot_area"] / 4046.8564224)
    options = {"diameter_unit": "in", "area": "plot_area", "area_unit": "acre"}
    close(ll.stand_metrics(inches, **options)[MEASURES], metric[MEASURES])
    imperial = ll.stand_metrics(inches, units="imperial", **options)
    close(imperial[MEASURES], metric[MEASURES] * [0.40468564, 0.40468564, 4.356, 4.356, 1, 1 / 2.54])
    close(ll.stand_metrics(metric, diameter_unit="cm", expansion="expansion")[MEASURES], metric[MEASURES])
    again = ll.stand_metrics(imperial, diameter_unit="in", expansion="expansion", units="imperial")
    close(again[MEASURES], imperial[MEASURES])
    halves = pines.assign(plot=np.arange(len(pines)) % 2, plot_area=pines["plot_area"] / 2)
    close(ll.stand_metrics(halves, plot="plot", **METRIC)[MEASURES], metric[MEASURES])


def test_measurements_of_one_stand_are_kept_apart(pines):
    both = pd.concat([pines.assign(year=1), pines.assign(year=2, dbh=pines["dbh"] * 2)])
    first, second = np.split(ll.stand_metrics(both, ["stand", "year"], **METRIC)["basal_area"].to_numpy(), 2)
    close(second, 4 * first)


def test_a_species_that_has_died_out_has_no_share_left(pines):
    first = ll.stand_metrics(pines, species="species", **METRIC)
    later = ll.stand_metrics(first[first["species"] == "pine"], species="species", **METRIC)
    close(later[["share_birch", "share_pine"]].mean(), [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diameter_unit": None}, "Say which unit.*diameter_unit="),
        ({"area_unit": "km2"}, "area_unit= must be"),
        ({"area": None}, "either area="),
        ({"area": "dead"}, '"dead" is zero, negative or missing'),
        ({"diameter": "gappy"}, '"gappy" is negative or missing in row 1'),
        ({"stand": "gappy"}, '"gappy" is missing in row 1'),
    ],
)
def test_bad_input_is_explained(pines, options, message):
    with pytest.raises(ll.LogitlabError, match=message):
        ll.stand_metrics(pines.assign(gappy=pines["dbh"].shift()), **METRIC | options)


@pytest.mark.parametrize("options", [{"diameter_unit": "m"}, {"area_unit": "ha"}])
def test_a_wrong_unit_is_noticed(pines, options):
    with pytest.warns(ll.LogitlabWarning, match="Check diameter_unit"):
        ll.stand_metrics(pines, **METRIC | options)


@pytest.mark.parametrize("options", [{}, {"mode": "stochastic", "replicates": 5, "seed": 0}])
def test_within_a_projection_only_the_survivors_crowd_each_other(pines, options):
    model = ll.from_coefficients("dead ~ basal_area", [-2.0, 0.1], np.eye(2) / 1e4)
    trees = ll.stand_metrics(pines[pines["stand"] == 1], **METRIC)

    def survivors(rows, **sizes):
        return ll.project(model, rows, 4, lambda left: ll.stand_metrics(left, **sizes), **options).table["survivors"]

    by_expansion = survivors(trees, diameter_unit="cm", expansion="expansion")
    assert (np.diff(by_expansion) < 0).all()
    close(survivors(trees, **METRIC), by_expansion)
    close(survivors(trees.drop(columns="expansion"), **METRIC) * trees["expansion"].iloc[0], by_expansion)
