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
    close(pd.read_csv(io.StringIO(shown), index_col="stand"), expected.table.set_index("stand"))
    assert Path("k.png").stat().st_size > 5000


def test_a_stochastic_total_repeats_with_its_seed(command, model):
    line = "project model.json example:pines 2 --mode stochastic --total --replicates 50 --format json"
    first = json.loads(command(line)[0])
    assert list(first["table"][0]) == ["period", "survivors", "lower", "upper"]
    assert json.loads(command(f"{line} --seed {first['seed']}")[0]) == first


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calibrate model.json koli.csv --save model.json", "model.json"),
        ("calibrate model.json example:kelp", "no column"),
        ("project model.json koli.csv", "periods"),
        ("project model.json koli.csv --periods 2 --grow height=1", 'no column "height"'),
        ("project model.json koli.csv --periods 2 --grow dbh=0,8", "decimal point"),
    ],
)
def test_bad_input_exits_with_a_message(command, model, line, message):
    assert message in command(line, status=2)[1]
