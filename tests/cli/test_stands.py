import io
import json
from pathlib import Path

import pandas as pd
import pytest
from support import close

import logitlab as ll


@pytest.fixture
def model():
    pines = ll.example("pines").iloc[:1500]
    fit = ll.fit("dead ~ I(1/dbh) + (1 | stand)", pines, interval="years")
    fit.save("model.json")
    pines[pines["stand"] == 3].assign(stand="Koli").to_csv("koli.csv", index=False)
    return fit


def test_calibrate_and_then_project(command, model):
    shown, notes = command("calibrate model.json koli.csv --save local.json --plot effects.png")
    assert shown.count("(Intercept)") == shown.count("Koli") == 1
    assert "1 group of stand (1 new)" in notes
    shown, _ = command("project local.json koli.csv --periods 4 --interval 5 --grow dbh=0.8 --format csv --plot k.png")
    expected = ll.project(
        model.calibrate("koli.csv"), "koli.csv", 4, lambda t: t.assign(dbh=t["dbh"] + 0.8), interval=5
    )
    found = pd.read_csv(io.StringIO(shown), index_col="stand")
    close(found.drop(columns="basal_area"), expected.table.set_index("stand").drop(columns="basal_area"))
    assert Path("k.png").stat().st_size > 5000


def test_a_stochastic_total_repeats_with_its_seed(command, model):
    line = "project model.json example:pines 2 --mode stochastic --total --replicates 50 --format json"
    first = json.loads(command(line)[0])
    assert list(first["table"][0])[:4] == ["period", "survivors", "lower", "upper"]
    assert json.loads(command(f"{line} --seed {first['seed']}")[0]) == first


def test_from_a_census_file_to_a_managed_forecast(command):
    census = ll.example("census").query("stand <= 3")
    census.assign(dbh=census["dbh"].map("{:.2f}".format, "ignore")).to_csv("census.csv", index=False)
    line = "stand-metrics census.csv --diameter-unit cm --area plot_area --area-unit m2 -o trees.csv"
    assert '--time "year"' in command(line, status=2)[1]
    command(f"{line} --time year --id tree --status status --event dead --removed cut")
    options = {"time": "year", "status": "status", "event": "dead", "removed": "cut"}
    trees = ll.stand_metrics(census, diameter_unit="cm", area="plot_area", area_unit="m2", **options)
    close(pd.read_csv("trees.csv").select_dtypes("number"), trees.select_dtypes("number"), gaps=True)
    model = ll.from_coefficients("status ~ I(1/dbh) + basal_area", [-6, 9, 0.09], variances={"stand": 0.5})
    model.save("model.json")
    shown, notes = command(
        'project model.json trees.csv 3 --time year --subset "stand == 1" --interval 5 '
        '--grow "dbh=pmax(2 - 0.05*basal_area, 0)" '
        '--thin 0.3 --thin-where "period == 2" --ingrowth 40 --recruits dbh=3 --recruits species=birch '
        "--save-trees final.csv --format csv --plot area.png --picture basal_area --groups 1"
    )
    start = {"time": "year", "subset": "stand == 1", "interval": 5}
    regime = {"thin": 0.3, "thin_where": "period == 2", "ingrowth": 40, "recruits": {"dbh": 3, "species": "birch"}}
    expected = ll.project(model, trees, 3, {"dbh": "pmax(2 - 0.05*basal_area, 0)"}, **start, **regime)
    close(pd.read_csv(io.StringIO(shown)), expected.table, gaps=True)
    columns = ["dbh", "expansion", "basal_area", "larger_share"]
    close(pd.read_csv("final.csv")[columns], expected.trees[columns])
    assert "Moved: dbh by --grow; basal_area with the stand's trees" in notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calibrate model.json koli.csv --save model.json", "model.json"),
        ("calibrate model.json example:kelp", "no column"),
        ("project model.json koli.csv", "periods"),
        ("project model.json koli.csv --periods 2 --grow height=1", 'no column "height"'),
        ("project model.json koli.csv --periods 2 --grow dbh=0,8", "decimal point"),
        ("project model.json koli.csv --periods 2 --grow dbh", "COLUMN=VALUE"),
        ("project model.json koli.csv --periods 2 --ingrowth 9", '--recruits "dbh='),
        ("project model.json koli.csv --periods 2 --save-trees koli.csv", "koli.csv"),
        ("stand-metrics koli.csv --area 400", "--diameter-unit"),
    ],
)
def test_bad_input_exits_with_a_message(command, model, line, message):
    assert message in command(line, status=2)[1]
