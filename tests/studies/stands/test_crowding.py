"""Measures of the stand follow the trees. The reference is `stand_metrics`, called anew in every period."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

METRIC = {"diameter_unit": "cm", "area": "plot_area", "area_unit": "m2"}
NUMBERS = ["survivors", "lower", "upper"]
SLOPES = {
    "basal_area": 0.08,
    "density": 0.001,
    "basal_area_larger": 0.1,
    "larger_share": 2.0,
    "quadratic_mean_diameter": 0.1,
    "share_birch": 3.0,
}
UNEVEN = {"dbh": "0.1 * dbh + 2 * (species == 'birch')"}


def model(name="basal_area", slope=None):
    coef = [-4.0, 6.0, SLOPES[name] if slope is None else slope]
    return ll.from_coefficients(f"dead ~ I(1/dbh) + {name}", coef, np.diag([0.01, 0.1, 0]), {"stand": 0.5})


def unevenly(trees):
    return trees.assign(dbh=trees["dbh"] + (0.1 * trees["dbh"] + 2 * (trees["species"] == "birch")))


def recipe(trees):
    return ll.stand_metrics(unevenly(trees), diameter_unit="cm", expansion="expansion", species="species")


@pytest.fixture(scope="module")
def pines():
    return ll.example("pines").query("stand <= 12")


@pytest.fixture(scope="module")
def trees(pines):
    return ll.stand_metrics(pines, species="species", **METRIC)


@pytest.mark.parametrize("name", SLOPES)
def test_each_measure_follows_as_if_it_were_computed_anew(trees, name):
    expected = ll.project(model(name), trees, 4, recipe)
    for grow in (UNEVEN, unevenly):
        found = ll.project(model(name), trees, 4, grow)
        close(found.table[NUMBERS], expected.table[NUMBERS], 1e-6)
        assert (found.moved, found.held) == (("dbh", name), ())
    frozen = ll.project(model(name), trees, 4, UNEVEN, hold=name)
    assert (frozen.moved, frozen.held) == (("dbh",), (name,))
    assert np.abs(frozen.table["survivors"] / expected.table["survivors"] - 1).max() > 0.02


def test_the_dead_leave_the_basal_area_only_if_they_were_in_it(trees):
    living = ll.stand_metrics(trees[trees["dead"] == 0], species="species", **METRIC)
    mixed = trees.assign(basal_area=trees["stand"].map(living.groupby("stand")["basal_area"].first()))
    close(ll.project(model(), mixed, 3, UNEVEN).table, ll.project(model(), living, 3, UNEVEN).table)


def test_no_units_are_needed(pines, trees):
    """The example's own basal areas are rounded, its plots differ in size, and it has no expansion factors."""
    found, expected = (ll.project(model(), rows, 4, {"dbh": 2}).table for rows in (pines, trees))
    factors = trees.groupby("stand")["expansion"].first().to_numpy().repeat(5)
    close(found["survivors"] * factors, expected["survivors"], 0.01)
    close(found["basal_area"], expected["basal_area"], 0.05 / pines["basal_area"].min())
    imperial = trees.assign(basal_area=trees["basal_area"] * 4.356)
    in_feet = ll.project(model(slope=0.08 / 4.356), imperial, 4, {"dbh": 2}).table
    close(in_feet[["survivors", "basal_area"]], expected[["survivors", "basal_area"]] * [1, 4.356])


def test_the_stands_and_the_diameter_are_found_under_other_names(trees):
    plain = ll.from_coefficients("dead ~ basal_area", [-3.0, 0.08])
    expected = ll.project(plain, trees, 3, {"dbh": 2}).table["survivors"]
    renamed = trees.rename(columns={"stand": "Bestand", "dbh": "BHD"})
    close(ll.project(plain, renamed, 3, {"BHD": 2}).table["survivors"], expected)
    odd = trees.rename(columns={"dbh": "size"})
    close(ll.project(plain, odd, 3, {"size": 2}, diameter="size").table["survivors"], expected)
    with pytest.warns(ll.LogitlabWarning, match="diameter="):
        assert ll.project(plain, odd, 3, {"size": 2}).held == ("basal_area",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("basal_area", "dbh ** 2 / 10"),  # The tree's own.
        ("basal_area", "0 * dbh + 20"),
        ("basal_area", "40 - basal_area"),
        ("density", "400 + 100 * (species == 'birch')"),  # That of the wood.
        ("basal_area_larger", "basal_area - basal_area_larger"),
        ("share_birch", "1 - share_birch"),
    ],
)
def test_a_column_that_only_has_the_name_is_held_and_doubted(trees, name, values):
    rows = trees.assign(**{name: trees.eval(values, engine="python")})
    with pytest.warns(ll.LogitlabWarning, match="does not follow"):
        found = ll.project(model(name), rows, 3, UNEVEN)
    assert found.held == (name,)
    close(found.table, ll.project(model(name), rows, 3, UNEVEN, hold=name).table)


def test_the_share_of_something_else_is_held_without_a_doubt(trees):
    assert ll.project(model("share_bog", 1.0), trees.assign(share_bog=0.2), 2, UNEVEN).held == ("share_bog",)


def test_the_first_period_is_a_prediction_and_nothing_moves_without_growth(trees):
    living = trees[trees["dead"] == 0]
    for periods, grow in ((1, UNEVEN), (3, None)):
        chance = 1 - model().predict(living, interval=2 * periods)["probability"]
        found = ll.project(model(), trees, periods, grow, interval=2)
        close(found.trees["expansion"], living["expansion"] * chance, 1e-4)
    assert found.held == ("dbh", "basal_area")
    assert "held still" in found.notes[-1]


@pytest.mark.parametrize("options", [{}, {"by": [], "replicates": 20, "seed": 1}])
def test_the_final_trees_have_the_last_rows_totals_and_their_own_measures(trees, options):
    result = ll.project(model(), trees, 3, UNEVEN, **options)
    final, last = result.trees, result.table.query("period == 3")
    anew = ll.stand_metrics(final, diameter_unit="cm", expansion="expansion", species="species")
    close(final[list(SLOPES)], anew[list(SLOPES)], 1e-6, 1e-9)
    close(final["expansion"].sum(), last["survivors"].sum())
    close(anew.groupby("stand")["basal_area"].first().sum(), last["basal_area"].sum())
    assert list(final.columns) == list(trees.columns)


@pytest.mark.parametrize("options", [{}, {"by": [], "seed": 1}, {"mode": "stochastic", "replicates": 2000, "seed": 1}])
def test_the_basal_area_of_trees_that_do_not_grow(trees, options):
    living, plain = trees[trees["dead"] == 0].drop(columns="basal_area"), model("density")
    assert "basal_area" not in ll.project(plain, living, 1).table
    table = ll.project(plain, living, 2, diameter_unit="cm", **options).table
    areas = np.pi * (living["dbh"] / 200) ** 2 * living["expansion"]
    expected = [areas.sum(), *(areas @ (1 - plain.predict(living, interval=t)["probability"]) for t in (1, 2))]
    close(table.groupby("period")["basal_area"].sum(), expected, 0.005 if "mode" in options else 1e-4)


def test_in_the_stochastic_mode_each_replicate_has_its_own_crowding(trees):
    options = {"mode": "stochastic", "replicates": 4, "seed": 3}
    found, expected = (ll.project(model(), trees, 3, grow, **options) for grow in (UNEVEN, recipe))
    close(found.table[NUMBERS], expected.table[NUMBERS])
    assert found.trees.index.equals(expected.trees.index)


def test_a_function_reads_current_measures_that_the_model_does_not_use(trees):
    def slowed(given):
        return given.assign(dbh=given["dbh"] + 200 / given["density"])

    expected = ll.project(model(), trees, 4, {"dbh": "200 / density"}).table
    close(ll.project(model(), trees, 4, slowed).table[NUMBERS], expected[NUMBERS])


def test_a_function_is_not_asked_for_the_last_periods_growth(trees):
    found, expected = (ll.project(model(), trees, 3, grow).table for grow in (recipe, UNEVEN))
    close(found["basal_area"], expected["basal_area"].mask(expected["period"] == 3), gaps=True)
    assert not found[["removals", "recruits"]].to_numpy().any()


def test_a_missing_diameter_stops_the_measures(trees):
    plain = ll.from_coefficients("dead ~ basal_area", [-3.0, 0.08])
    rows = trees.assign(dead=0, dbh=trees["dbh"].mask(trees.index == 4))
    with pytest.raises(ll.DataError, match='"dbh" is negative or missing in row 5'):
        ll.project(plain, rows, 2, {"dbh": 1})


def test_a_census_file_needs_one_census_of_living_trees():
    options = {"time": "year", "status": "status", "event": "dead", "removed": "cut"}
    census = ll.stand_metrics(ll.example("census").query("stand <= 3"), **METRIC, **options)
    plain = ll.from_coefficients("status ~ basal_area", [-3.0, 0.08], variances={"stand": 0.5})
    with pytest.raises(ll.DataError, match="status == 'alive'"):
        ll.project(plain, census.drop(columns="expansion"), 2, time="year")
    with pytest.raises(ll.DataError, match=r'same trees at several times.*time="year"'):
        ll.project(plain, census, 2)
    last = census[census["year"] == census.groupby("stand")["year"].transform("max")]
    found = ll.project(plain, last, 2, {"dbh": 1}, subset="status == 'alive'").table
    close(found, ll.project(plain, last[last["status"] == "alive"], 2, {"dbh": 1}).table, gaps=True)
    coded = census.assign(status=census["status"].map({"alive": 1, "dead": 2, "cut": 3}))
    for rows in (census, coded):
        close(found, ll.project(plain, rows, 2, {"dbh": 1}, time="year").table, gaps=True)
    close(found.query("period == 0")["basal_area"], last.groupby("stand")["basal_area"].first())


def test_a_part_of_a_stand_does_not_pass_for_the_whole(trees):
    with pytest.raises(ll.DataError, match="Project whole stands"):
        ll.project(model(), trees, 2, {"dbh": 1}, subset="species == 'pine'")
    assert "basal_area" not in ll.project(model(), trees, 2, subset="species == 'pine'").table
    whole = ll.project(model(), trees, 2, UNEVEN).table.query("stand == 7")
    close(ll.project(model(), trees, 2, UNEVEN, subset="stand == 7").table, whole, 1e-5)


def test_the_picture_of_the_basal_area_draws_the_table(trees):
    result = ll.project(model(), trees, 3, UNEVEN, interval=5)
    (line,) = ll.plot(result, "basal_area", groups=7).axes[0].lines
    close(line.get_xydata(), result.table.query("stand == 7")[["period", "basal_area"]] * [5, 1])
    with pytest.raises(ll.NotApplicableError, match="diameter_unit"):
        ll.plot(ll.project(model("density"), pd.DataFrame({"dbh": [9], "density": [9]}), 1), "basal_area")
