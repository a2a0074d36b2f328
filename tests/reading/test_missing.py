"""Codes for a missing value. Each expected fit is that of the same table without those rows."""

import json
import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import close, simulated

import logitlab as ll
from logitlab.cli.app import run

CLEAN = simulated().round(3)
LOST = [3, 150, 399]
KEPT = CLEAN.drop(LOST)


def coded(column, code, frame=CLEAN):
    values = frame[column].astype(str) if isinstance(code, str) else frame[column]
    return frame.assign(**{column: values.mask(frame.index.isin(LOST), code)})


def saved(frame, name):
    frame.to_csv(name, index=False) if name.endswith(".csv") else frame.to_parquet(name)
    return name


SOURCES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "csv": lambda frame: saved(frame, "t.csv"),
    "parquet": lambda frame: saved(frame, "t.parquet"),
    "partitions": lambda frame: dd.from_pandas(frame, npartitions=5),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("code", "dtype"), [(-999, float), (9999, float), (-99.9, np.float32)])
def test_a_code_is_an_error_whose_remedies_work(source, code, dtype):
    frame = coded("x", code).astype({"x": dtype})
    data = SOURCES[source](frame)
    with pytest.raises(
        ll.DataError, match=rf"holds {code} in rows 4, 151 and 400.*missing=\[{code}\].*missing=\[\]"
    ) as raised:
        ll.fit("y ~ x", data)
    assert (raised.value.code, raised.value.columns) == ("missing_code", ("x",))
    dropped = ll.fit("y ~ x", data, **raised.value.remedy)
    close(dropped.coef, ll.fit("y ~ x", KEPT).coef, 1e-6)
    assert dropped.notes == ["3 rows dropped: x is missing."]
    kept = ll.fit("y ~ x", data, missing=[])
    close(kept.coef["x"], ll.fit("y ~ x", frame.assign(x=frame["x"].astype(float) + 0.25)).coef["x"], 1e-6)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("column", "code"), [("x", "n.d."), ("w", "?"), ("y", 9), ("f", "-"), ("z", "-999.0")])
def test_any_column_may_hold_a_code(source, column, code):
    formula, data = "y ~ x + w + f + log(z)", SOURCES[source](coded(column, code))
    fit, expected = ll.fit(formula, data, missing=["n.d.", "?", 9, "-", -999]), ll.fit(formula, KEPT)
    assert list(fit.coef.index) == list(expected.coef.index)
    close(fit.coef, expected.coef, 1e-8)
    close(fit.evaluate(data).brier, expected.evaluate(KEPT).brier, 1e-6)


@pytest.mark.parametrize("source", ["pandas", "partitions"])
def test_a_code_meets_no_condition(source):
    fit = ll.fit("y ~ x", SOURCES[source](coded("z", -999)), subset="z < 3", missing=-999)
    assert fit.nobs == (KEPT["z"] < 3).sum()


@pytest.mark.parametrize("source", ["pandas", "csv", "partitions"])
@pytest.mark.parametrize("code", [-32768, 65535, -9999.9, -3.4e38, float(np.finfo(np.float32).min)])
def test_the_empty_cells_of_a_raster_are_codes_too(source, code):
    data = SOURCES[source](coded("x", code))
    with pytest.raises(ll.DataError, match="far from its other values") as raised:
        ll.fit("y ~ x", data)
    typed = json.loads(re.search(r"missing=(\[.+?\])", str(raised.value))[1])
    close(ll.fit("y ~ x", data, missing=typed).coef, ll.fit("y ~ x", KEPT).coef, 1e-6)


@pytest.mark.parametrize("source", ["pandas", "partitions"])
def test_a_code_in_new_rows_is_not_scored(source):
    new = SOURCES[source](coded("x", -999))
    with pytest.raises(ll.DataError, match="holds -999 in rows 4, 151 and 400.*empty those cells"):
        ll.fit("y ~ x", CLEAN).evaluate(new)
    fit = ll.fit("y ~ x", CLEAN, missing=[])
    errors = fit.predict(coded("x", -999))["probability"] - CLEAN["y"]
    close(fit.evaluate(new).brier, np.mean(errors**2), 1e-4)


def test_a_code_in_new_rows_is_not_learned_from():
    frame = CLEAN.assign(plot=np.arange(400) % 20)
    with pytest.raises(ll.DataError, match="holds 9999"):
        ll.fit("y ~ x + (1 | plot)", frame).calibrate(coded("x", 9999, frame))


def test_a_code_does_not_slip_through_a_condition():
    frame = coded("z", -999)
    with pytest.raises(ll.DataError, match='"z" holds -999 in rows 4, 151 and 400'):
        ll.fit("y ~ x", frame, subset="z < 3")
    assert ll.fit("y ~ x", frame, subset="z > 0").nobs == 397
    assert ll.fit("y ~ x", frame, subset="z < 3", missing=[]).nobs == (frame["z"] < 3).sum()
    assert ll.fit("y ~ x", CLEAN.assign(plot=[1, 2, 3, 999] * 100), subset="plot == 999").nobs == 100


def test_a_second_code_is_still_noticed():
    frame = coded("z", 9999).assign(x=CLEAN["x"].mask(CLEAN.index == 0, -999))
    with pytest.raises(ll.DataError, match=r'missing=\[-999, 9999\].*missing=\[-999, ""\]'):
        ll.fit("y ~ x + z", frame, missing=[-999])
    assert ll.fit("y ~ x + z", frame, missing=[-999, ""]).nobs == 399


@pytest.mark.parametrize("values", [range(0, 100, 9), [-99, -60, -20, 5], [0, 99], [10, 500, 999]])
def test_a_real_99_is_fitted(values):
    assert ll.fit("y ~ v", CLEAN.assign(v=np.resize(values, 400))).notes == []


def test_the_codes_stay_with_the_model():
    frame = coded("x", -999).assign(plot=np.arange(400) % 20)
    fit = ll.fit("y ~ x + (1 | plot)", frame, missing=[-999])
    fit.save("model.json")
    for model in (fit, ll.load("model.json"), ll.load("model.json", data=frame)):
        assert list(np.flatnonzero(model.predict(frame)["probability"].isna())) == LOST
    close(
        fit.calibrate(frame).predict(frame)["link"], fit.calibrate(frame.drop(LOST)).predict(frame)["link"], gaps=True
    )
    assert (fit.update("y ~ x").nobs, fit.update("y ~ x", missing=[]).nobs) == (397, 400)
    assert frame["x"][3] == fit.predict(with_data=True)["x"][3] == -999
    assert ll.select(fit.update("y ~ x + z")).best.nobs == 397


def test_a_study_takes_codes_too():
    with pytest.raises(ll.DataError, match="holds -999"):
        ll.linear_vs_logistic("k ~ x", coded("x", -999), trials="n")
    study = ll.linear_vs_logistic("k ~ x", coded("x", -999), trials="n", missing=[-999])
    assert study.fit.nobs == 397


def test_the_command_line_does_the_same_for_files_and_folders(capsys):
    frame = coded("x", -999)
    frame.to_parquet("folder", partition_cols=["w"])
    for data in (saved(frame, "t.csv"), "folder"):
        assert run(["fit", data, "y ~ x"]) == 2
        assert '--missing -999. If it is a real value, keep it with --missing "".' in capsys.readouterr().err
        for option, expected in (("-999", ll.fit("y ~ x", KEPT)), ('""', ll.fit("y ~ x", frame, missing=[]))):
            assert run(shlex.split(f'fit {data} "y ~ x" --missing {option} --format json')) == 0
            assert json.loads(capsys.readouterr().out)["coef"] == pytest.approx(expected.coef.to_dict())


def test_naming_a_code_does_not_make_na_a_level(capsys):
    saved(coded("f", "NA"), "t.csv")
    with pytest.warns(ll.LogitlabWarning, match="reads NA"):
        assert ll.fit("y ~ f", "t.csv", missing=[-999]).nobs == 397
    assert run(shlex.split('fit t.csv "y ~ f" --missing -999')) == 0
    assert "3 rows dropped" in capsys.readouterr().err
    saved(CLEAN.replace({"f": {"c": "NA"}}), "t.csv")
    ll.fit("y ~ f", "t.csv", missing=[""]).save("model.json")
    assert ll.load("model.json", data="t.csv").predict("t.csv")["probability"].count() == 400
    assert run(shlex.split("predict model.json t.csv -o out.csv")) == 0
    assert pd.read_csv("out.csv")["probability"].count() == 400


def test_read_table_takes_codes_for_parquet_too():
    assert ll.read_table(saved(coded("x", -999), "t.parquet"), missing=[-999])["x"].count() == 397


@pytest.mark.parametrize("missing", [{"x": -999}, [[1]], [None], object()])
def test_codes_are_numbers_or_texts(missing):
    with pytest.raises(ll.OptionError, match="takes a list of numbers or texts"):
        ll.fit("y ~ x", CLEAN, missing=missing)


def test_a_word_for_a_gap_is_offered_as_a_code_and_a_limit_of_detection_is_not():
    for text, remedy in (("n/a", ["n/a"]), ("<0.1", None)):
        with pytest.raises(ll.DataError, match="should hold numbers") as raised:
            ll.fit("y ~ x", coded("x", text))
        assert raised.value.remedy == {"missing": remedy}


COUNTS = CLEAN.assign(k=CLEAN["y"] * 3 + 2, n=12, alive=7, count=CLEAN["y"] * 2, years=5.0)
AMOUNTS = [
    ("k ~ x", {"trials": "n"}, "n", 99),
    ("y ~ x", {"weights": "n"}, "n", 9999),
    ("cbind(k, alive) ~ x", {}, "alive", 999),
    ("(count > 0) ~ x", {}, "count", -999),
]


@pytest.mark.parametrize("source", ["csv", "partitions"])
@pytest.mark.parametrize(("formula", "options", "column", "code"), AMOUNTS)
def test_a_code_is_not_taken_for_trials_a_weight_or_an_outcome(source, formula, options, column, code):
    data = SOURCES[source](coded(column, code, COUNTS))
    with pytest.raises(ll.DataError, match=f'"{column}" holds {code} in rows 4, 151 and 400') as raised:
        ll.fit(formula, data, **options)
    dropped = ll.fit(formula, data, **options, **raised.value.remedy)
    close(dropped.coef, ll.fit(formula, COUNTS.drop(LOST), **options).coef, 1e-6)


@pytest.mark.parametrize("source", ["pandas", "partitions"])
def test_a_code_is_not_taken_for_an_interval(source):
    data = SOURCES[source](coded("years", 999, COUNTS))
    options = {"interval": "years", "survival": False}
    words = '"years" holds 999 in .*give those rows their time, or remove them'
    with pytest.raises(ll.DataError, match=words):
        ll.fit("y ~ x", data, **options)
    with pytest.raises(ll.DataError, match=words):
        ll.fit("y ~ x", COUNTS, **options).evaluate(data)
    assert ll.fit("y ~ x", data, **options, missing=[]).nobs == 400


def test_a_large_amount_may_be_real():
    cells = {"y": [1, 0, 1, 0], "x": [0, 0, 1, 1], "n": [99, 12, 20, 5]}
    close(ll.fit("y ~ x", cells, weights="n").coef["x"], np.log(20 / 5 / (99 / 12)), 1e-6)
    close(ll.fit("k ~ 1", {"k": [10, 20, 30], "n": [400, 999, 101]}, trials="n").coef.iloc[0], np.log(60 / 1440), 1e-6)
