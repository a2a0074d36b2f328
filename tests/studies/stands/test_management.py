"""Growth, thinning and ingrowth, against projections that are written out by hand."""

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

MODEL = ll.from_coefficients("dead ~ I(1/dbh) + basal_area", [-4.0, 8.0, 0.05], np.diag([0.02, 0.0, 0.0]))
FLOWS = ["survivors", "deaths", "removals", "recruits", "basal_area"]
REGIME = {
    "grow": {"dbh": "2 - 0.02 * basal_area"},
    "thin": 0.4,
    "thin_where": "period %in% c(1, 3) & dbh < 12",
    "ingrowth": "100 - basal_area",
    "recruits": {"dbh": 5, "species": "birch"},
    "by": "stand",
}


@pytest.fixture(scope="module")
def trees():
    rows = ll.example("pines").query("stand <= 3").drop(columns="dead")
    return ll.stand_metrics(rows, diameter_unit="cm", area="plot_area", area_unit="m2")


def by_hand(dbh, stems, periods):
    def area():
        return np.pi / 4 * (dbh / 100) ** 2 @ stems

    rows = [[stems.sum(), 0, 0, 0, area()]]
    for period in range(1, periods + 1):
        removed = 0.4 * stems * (dbh < 12) * (period in (1, 3))
        stems = stems - removed
        deaths = stems * ll.inverse_logit(-4 + 8 / dbh + 0.05 * area())
        dbh, stems = dbh + 2 - 0.02 * area(), stems - deaths
        new = 100 - area()
        dbh, stems = np.append(dbh, 5), np.append(stems, new)
        rows.append([stems.sum(), deaths.sum(), removed.sum(), new, area()])
    return np.array(rows)


def test_a_managed_stand_agrees_with_the_steps_written_out(trees):
    result = ll.project(MODEL, trees, 4, **REGIME)
    for stand, own in trees.groupby("stand"):
        expected = by_hand(own["dbh"].to_numpy(), own["expansion"].to_numpy(), 4)
        close(result.table.loc[result.table["stand"] == stand, FLOWS], expected, 1e-6, 1e-9)
    later = result.table.query("period > 0")
    assert ((later["lower"] < later["survivors"]) & (later["survivors"] < later["upper"])).all()
    youngest = result.trees[result.trees["dbh"] == 5].tail(3)
    assert youngest["plot_area"].tolist() == trees.groupby("stand")["plot_area"].first().tolist()


@pytest.mark.parametrize("amount", ["expansion", "count"])
def test_the_stochastic_mode_averages_to_the_expected_one(trees, amount):
    rows = trees.assign(expansion=trees["expansion"].round())
    expected = ll.project(MODEL, rows, 2, **REGIME).table
    drawn = ll.project(MODEL, rows, 2, mode="stochastic", replicates=40, seed=1, **REGIME, **{amount: "expansion"})
    found, expected = (table.groupby("period")[FLOWS].sum() for table in (drawn.table, expected))
    # Three standard errors of the mean of 40 counts, each in lots of one row's trees.
    lot = rows["expansion"].max() if amount == "expansion" else 2
    close(found[FLOWS[:-1]] - expected[FLOWS[:-1]], 0, 0, 3 * np.sqrt(lot * expected["removals"].max() / 40))
    close(found["basal_area"], expected["basal_area"], 0.02)
    assert (drawn.trees["expansion"] > 0).all()


def test_simulated_limits_agree_with_integrated_ones(trees):
    grouped = ll.from_coefficients(f"{MODEL.formula} + (1 | stand)", MODEL.coef, MODEL.vcov, {"stand": 0.3})
    rows = trees.assign(copy=trees["stand"])
    exact = ll.project(grouped, rows, 3, **REGIME).table
    drawn = ll.project(grouped, rows, 3, **REGIME | {"by": "copy"}, replicates=20_000, seed=1).table
    close(drawn[[*FLOWS, "lower", "upper"]], exact[[*FLOWS, "lower", "upper"]], 0.03)


@pytest.mark.parametrize("options", [{}, {"mode": "stochastic", "replicates": 2, "seed": 1}])
def test_a_stand_that_was_cut_clear_is_stocked_again(trees, options):
    clear = {"thin": "period == 1", "ingrowth": 500, "recruits": {"dbh": 5}, "by": "stand"}
    table = ll.project(MODEL, trees, 2, **clear, **options).table.set_index(["period", "stand"])
    close(table.loc[1, "removals"], table.loc[0, "survivors"])
    close(table.loc[1, ["survivors", "deaths", "basal_area"]], [[500, 0, 500 * np.pi * 0.025**2]] * 3, 1e-9, 1e-9)
    assert table.loc[2, "survivors"].between(501, 1000).all()


def test_recruits_come_in_kinds_and_to_their_own_stands(trees):
    kinds = pd.DataFrame({"stand": [1, 1, 3], "dbh": [3, 6, 4], "expansion": [10, 30, 7]})
    for options, expected in (({}, [10, 30, 7]), ({"ingrowth": 100}, [25, 75, 100])):
        result = ll.project(MODEL, trees, 1, recruits=kinds, by="stand", **options)
        close(result.trees.tail(3)[["stand", "dbh", "expansion"]], kinds.assign(expansion=expected))
        close(result.table.query("period == 1")["recruits"], [sum(expected[:2]), 0, expected[2]])


def test_a_new_species_gets_its_own_rows_in_the_table(trees):
    grouped = ll.from_coefficients(f"{MODEL.formula} + (1 | stand)", MODEL.coef, MODEL.vcov, {"stand": 0.3})
    oaks = {"ingrowth": 40, "recruits": {"dbh": 3, "species": "oak"}, "seed": 1}
    parts = ll.project(grouped, trees.set_index("stand"), 2, by=["stand", "species"], replicates=4000, **oaks).table
    close(parts.query("species == 'oak' & period < 2")["survivors"], [0, 40] * 3)
    close(parts.groupby(["stand", "period"])[FLOWS].sum(), ll.project(grouped, trees, 2, **oaks).table[FLOWS], 0.03)


def test_a_rule_may_name_a_species_that_only_the_model_has(trees):
    model = ll.from_coefficients("dead ~ dbh + species", [-2, -0.1, 0.5], levels={"species": ["pine", "oak"]})
    pines = trees.assign(species="pine")
    found = ll.project(model, pines, 2, {"dbh": "1 + (species == 'oak')"}, thin=1, thin_where="species == 'oak'")
    close(found.table, ll.project(model, pines, 2, {"dbh": 1}).table, gaps=True)


def test_what_a_function_removes_and_adds_counts_in_the_next_period(trees):
    def manage(given):
        halved = given[given["stand"] != 2].assign(expansion=lambda rows: rows["expansion"] / 2)
        return pd.concat([halved, pd.DataFrame({"stand": [2], "dbh": [5.0], "expansion": [70.0]})])

    table = ll.project(MODEL, trees, 2, manage, by="stand").table.set_index(["period", "stand"])
    close(table.loc[2, "removals"], table.loc[1, "survivors"] * [0.5, 1, 0.5])
    close(table.loc[2, "recruits"], [0, 70, 0])
    close(table.loc[(2, 2), "deaths"], 70 * ll.inverse_logit(-4 + 8 / 5 + 0.05 * 70 * np.pi * 0.025**2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grow": {"dbh": "dbh * 1.05"}}, "would at least double"),
        ({"grow": {"dbh": "0,8"}}, "decimal point"),
        ({"grow": {"dbh": "0.1 * height"}}, 'no column "height"'),
        ({"grow": {"dbh": "species == 'brich'"}}, 'No row has the value "brich"'),
        ({"grow": {"dbh": [1, 2]}}, "a number or an expression"),
        ({"grow": {"expansion": 1}}, "counts the trees"),
        ({"grow": {"dbh": -4}}, "After period.*negative"),
        ({"thin": 30}, "between 0 and 1"),
        ({"thin": "dbh"}, "share of at most 1"),
        ({"thin_where": "dbh < 9"}, "goes with thin="),
        ({"thin": 0.3, "thin_where": "dbh"}, "true or false"),
        ({"ingrowth": 40}, 'Trees differ in "dbh"'),
        ({"ingrowth": -1, "recruits": {"dbh": 5}}, "zero or more"),
        ({"ingrowth": "dbh", "recruits": {"dbh": 5}}, "for a whole stand"),
        ({"recruits": {"dbh": 5}}, "how many join"),
        ({"ingrowth": 4, "recruits": {"dbh": 5, "stand": 9}}, "did not occur at the start"),
        ({"hold": "basal_aera"}, "no column"),
        ({"diameter_unit": "yards"}, "diameter_unit= must be"),
    ],
)
def test_bad_input_is_explained(trees, options, message):
    with pytest.raises(ll.LogitlabError, match=message):
        ll.project(MODEL, trees, 3, **options)
