"""`predict` gives the input's columns back as they were typed."""

import csv
import datetime
import decimal
import io
import json
import sys
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run

TYPED = [
    ["tag", "x", "share", "burnt", "day", "time", "id", "size", "note"],
    ["007", "1.50", "25%", "TRUE", "2024-03-01", "2024-03-01T01:30:00+13:00", "20240000000000001", "1e3", "NA"],
    ["1.10", "-999", "2.5%", "false", "2024-03-02", "2024-03-01T01:30:00+13:00", "", "1,234", "a, b"],
    ["010", "2", "", "NA", "", "", "20240000000000003", "5.0", "é\u00a0"],
]


@pytest.fixture
def model():
    fit = ll.fit("y ~ x", simulated(), missing=[-999])
    fit.save("model.json")
    return fit


def predicted(name, capsys, *options):
    assert run(["predict", "model.json", name, *options]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("form", ["regular", "with a title, a gap and a footnote", "workbook"])
def test_each_cell_comes_back_as_its_text(model, form, capsys):
    name = "new.xlsx" if form == "workbook" else "new.csv"
    if form == "workbook":
        pd.DataFrame(TYPED[1:], columns=TYPED[0]).to_excel(name, index=False)
    else:
        rows = TYPED if form == "regular" else [["Plots"], *TYPED[:2], [""] * 9, *TYPED[2:], ["Source: field notes"]]
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    written = list(csv.reader(io.StringIO(predicted(name, capsys))))
    assert [row[:9] for row in written] == TYPED
    frame = model.predict(name, with_data=True)
    assert frame.iloc[:, :9].to_numpy().tolist() == TYPED[1:]
    close(frame["probability"], model.predict({"x": [1.5, None, 2]})["probability"], gaps=True)
    assert [row["x"] for row in json.loads(predicted(name, capsys, "--format", "json"))] == [1.5, -999, 2]


def test_stored_values_come_back_whole(model, capsys):
    columns = {
        "x": [0.1 + 0.2, 2.0],
        "id": [20240000000000001, None],
        "dose": [decimal.Decimal("1.50"), None],
        "day": [datetime.date(2024, 3, 1), None],
        "shape": [b"\x01\xff", None],
        "list": [[1], None],
    }
    pq.write_table(pa.table(columns), "new.parquet")
    rows = list(csv.reader(io.StringIO(predicted("new.parquet", capsys))))
    assert rows[1][:5] == ["0.30000000000000004", "20240000000000001", "1.50", "2024-03-01", "01ff"]
    assert rows[2][:5] == ["2", "", "", "", ""]
    pd.DataFrame({"x": [1 / 3, 2], "day": columns["day"], "burnt": [True, False]}).to_excel("new.xlsx", index=False)
    assert predicted("new.xlsx", capsys).splitlines()[1].startswith("0.3333333333333333,2024-03-01,TRUE,")


def test_a_frame_comes_back_with_its_types_and_labels(model):
    new = simulated().astype({"f": "category", "w": "Int8"}).rename(columns={"z": "lower"})[::-2]
    for result in (
        model.predict(new, with_data=True),
        model.predict(dd.from_pandas(new, 2, sort=False), with_data=True).compute(),
    ):
        pd.testing.assert_frame_equal(result[list(new)], new)
        close(result["predicted_lower"], model.predict(new)["lower"])
    within = ll.fit("y ~ x", new, subset="x > 0").predict(with_data=True)
    pd.testing.assert_frame_equal(within[list(new)], new[new["x"] > 0])


def test_a_terminal_gets_control_characters_as_text_and_a_pipe_gets_them_as_they_are(model, capsys, monkeypatch):
    Path("new.csv").write_text("x,site\n1,\x1b[31mred\n2,plain\n")
    assert "\x1b[31mred" in predicted("new.csv", capsys)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\\x1b[31mred" in predicted("new.csv", capsys)


def test_signs_and_grouped_digits_are_no_formulas(model, capsys):
    Path("new.csv").write_text("x,growth\n1,+\n2,-\n3,-1 000.5\n4,-1+1\n")
    assert [row[1] for row in csv.reader(io.StringIO(predicted("new.csv", capsys)))][1:] == [
        "+",
        "-",
        "-1 000.5",
        "'-1+1",
    ]


def test_json_has_dates_without_a_time(model, capsys):
    Path("new.csv").write_text("x,day\n1,2024-03-01\n2,\n")
    assert [row["day"] for row in json.loads(predicted("new.csv", capsys, "--format", "json"))] == ["2024-03-01", None]


def test_the_command_predicts_a_folder(model, capsys):
    simulated().to_parquet("plots", partition_cols=["f"])
    written = pd.read_csv(io.StringIO(predicted("plots", capsys)))
    assert written["f"].tolist() == sorted(simulated()["f"])
    close(written["probability"], model.predict(ll.read_table("plots"))["probability"])


def test_json_keeps_every_column_of_one_name(model, capsys):
    Path("new.csv").write_text("tag,x,tag,tag_2\na,1,b,c\n")
    (row,) = json.loads(predicted("new.csv", capsys, "--format", "json"))
    assert list(row.items())[:4] == [("tag", "a"), ("x", 1), ("tag_3", "b"), ("tag_2", "c")]


def test_stored_values_are_not_rounded_or_recoded_in_any_format(model, capsys):
    columns = {
        "x": pd.Series([0.65, 1], dtype="float32"),
        "north": [5076009.382656, 1],
        "p": [0.0, 0.123456789],
        "day": pd.to_datetime(["2024-03-01", None]),
        "quarter": pd.PeriodIndex(["2024Q1", None], freq="Q"),
        "shape": [b"\x01\xff", None],
    }
    pd.DataFrame(columns).to_parquet("new.parquet")
    first = ["0.65", "5076009.382656", "0", "2024-03-01", "2024Q1", "01ff"]
    assert predicted("new.parquet", capsys).splitlines()[1].split(",")[:6] == first
    lines = predicted("new.parquet", capsys, "--format", "text").splitlines()
    assert lines[1].split()[:6] == first
    assert lines[2].split()[:4] == ["1", "1", "0.123456789", f"{model.predict({'x': [1]})['probability'][0]:.4f}"]
    rows = json.loads(predicted("new.parquet", capsys, "--format", "json"))
    assert list(rows[0].values())[:6] == [0.65, 5076009.382656, 0, "2024-03-01", "2024Q1", "01ff"]
    assert list(rows[1].values())[3:6] == [None] * 3


def test_a_long_list_comes_back_whole(model, capsys):
    pq.write_table(pa.table({"spectrum": [list(range(2000))], "x": [1]}), "new.parquet")
    assert json.loads(list(csv.reader(io.StringIO(predicted("new.parquet", capsys))))[1][0]) == list(range(2000))


def test_stored_periods_are_levels_as_in_memory():
    frame = simulated().assign(quarter=pd.PeriodIndex(["2024Q1", "2024Q2"] * 200, freq="Q"))
    frame.to_parquet("one.parquet")
    frame.to_parquet("folder", partition_cols=["f"])
    expected = ll.fit("y ~ factor(quarter)", frame).coef
    for name in ("one.parquet", "folder"):
        pd.testing.assert_series_equal(ll.fit("y ~ factor(quarter)", name).coef, expected, rtol=1e-6)
