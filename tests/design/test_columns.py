import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close, simulated

import logitlab as ll


def with_column(values):
    return simulated().assign(v=np.resize(np.array(values, dtype=object), 400))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_dict("list"),
        lambda frame: {name: column.set_axis(column.index + len(name)) for name, column in frame.items()},
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"f": "category", "y": bool}),
        lambda frame: frame.rename(columns={"x": " x "}),
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("f").cast(pl.Enum(list("abc")))).lazy(),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert):
    frame = simulated()
    frame.loc[3, "x"], frame.loc[5, "f"] = np.nan, None
    fit = ll.fit("y ~ x + f + factor(w)", convert(frame))
    pd.testing.assert_series_equal(fit.coef, ll.fit("y ~ x + f + factor(w)", frame.dropna()).coef)
    assert fit.notes == ["2 rows dropped: x is missing in 1 and f is missing in 1."]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["0", "1", "2", "3+"], ["1", "2", "3+"]),
        (["01", "23", "46", "7p"], ["23", "46", "7p"]),
        (["control", "0.5", "1.0"], ["1.0", "control"]),
        (["b", "Z", "é", "e\u0301 "], ["b", "é"]),
        ([True, False], ["TRUE"]),
    ],
)
def test_labels_are_a_factor_in_code_point_order(values, levels):
    assert list(ll.fit("y ~ v", with_column(values)).coef.index[1:]) == ["v" + level for level in levels]


def test_a_categorical_keeps_its_order_and_numbers_sort_by_value():
    frame = simulated().assign(v=lambda rows: pd.Categorical(rows["f"], list("cdab")), u=lambda rows: rows["w"] * 4.0)
    assert list(ll.fit("y ~ v + factor(u)", frame).coef.index[1:]) == ["va", "vb", "factor(u)8", "factor(u)12"]


@pytest.mark.parametrize(
    "values",
    [
        [*np.linspace(0, 9, 50), "n.d."],
        [0.5, 1, 2, "<0.1"],
        [0, 1, "?"],
        [1, 2, 3] * 100 + ["2o"],
        ["n.d."] * 60 + [*range(30)],
    ],
)
def test_stray_texts_among_measurements_never_make_a_factor(values):
    with pytest.raises(ll.DataError, match=r'Column "v" should hold numbers, but has ".*" in .*factor\(v\)'):
        ll.fit("y ~ v", with_column(values))


def test_numbers_held_as_text_are_numbers():
    frame = simulated().round(2)
    typed = frame.assign(x=frame["x"].astype(str).str.replace(".", ","))
    close(ll.fit("y ~ x", typed).coef, ll.fit("y ~ x", frame).coef)


def test_levels_that_differ_only_by_case_bring_one_warning():
    with pytest.warns(ll.LogitlabWarning, match='differ only by case: "Low" / "low"') as caught:
        fit = ll.fit("y ~ v", with_column(["low", "Low", "high"]))
    assert [str(warning.message) for warning in caught] == fit.notes
    assert caught[0].filename == __file__


def test_a_slip_of_capitals_that_separates_is_named_before_any_method():
    frame = simulated()
    frame.loc[7, "f"] = "B"
    with pytest.raises(ll.SeparationError, match='If "B" and "b" mean the same, spell them alike. If they differ, use'):
        ll.fit("y ~ f", frame)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (simulated().assign(v=pd.Timestamp("2020-01-01")), "dates or times"),
        (with_column(["same"]), 'v is "same" in every row'),
        (with_column([None]), "No row can be used: v is missing"),
        ({"y": [0, 1], "v": [1]}, "differ in length"),
        (np.zeros((3, 2)), "not a ndarray"),
        (simulated()[:0].assign(v=1), "the table is empty"),
    ],
)
def test_unusable_columns_are_explained(table, words):
    with pytest.raises(ll.DataError, match=words):
        ll.fit("y ~ v", table)
