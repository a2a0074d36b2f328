"""A fit never changes with the caller's data, nor with what is done to its results, under any version of pandas."""

import dataclasses
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import attempt, simulated

import logitlab as ll
from logitlab.present.export import as_json

FORMULA, OPTIONS = "k ~ x + log(z) + f", {"trials": "n", "weights": "w"}
CALLS = {
    "fields": lambda fit: [fit.coef, fit.se, fit.vcov],
    "summary": lambda fit: fit.summary(),
    "confint": lambda fit: fit.confint(),
    "predict": lambda fit: fit.predict(),
    "residuals": lambda fit: fit.residuals(seed=1),
    "effect": lambda fit: fit.effect("x", by="f"),
    "means": lambda fit: fit.means("f"),
    "evaluate": lambda fit: fit.evaluate(by="unused"),
    "update": lambda fit: fit.update(". ~ . + unused").coef,
}


def answers(fit):
    return {name: as_json(attempt(lambda call=call: call(fit))[0]) for name, call in CALLS.items()}


def table():
    """Every number is a float, since those are the columns that a fit could use without a copy."""
    return simulated(120).astype(dict.fromkeys("nwyk", float)).assign(unused=np.tile(["p", "q"], 60))


@pytest.fixture(scope="module")
def expected():
    found = answers(ll.fit(FORMULA, table(), **OPTIONS))
    assert "null" not in found.values()
    return found


def overwrite(value):
    """Reverse, in place, everything within a value that lets itself be written to."""
    if isinstance(value, pd.DataFrame):
        for place in range(value.shape[1]):
            value.iloc[:, place] = value.iloc[::-1, place].array.copy()
    elif isinstance(value, pd.Series):
        value.iloc[:] = value.iloc[::-1].array.copy()
    elif isinstance(value, np.ndarray) and value.ndim:
        with suppress(ValueError):  # It is read-only.
            value[:] = value[::-1].copy()
    elif dataclasses.is_dataclass(value):
        overwrite([getattr(value, part.name) for part in dataclasses.fields(value) if part.repr])
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            overwrite(part)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"f": "category", "unused": "category"}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: {name: column.copy() for name, column in frame.items()},
    ],
    ids=["numpy", "categorical", "nullable", "arrow", "series"],
)
def test_changing_a_frame_after_the_fit(convert, expected):
    data = convert(table())
    fit = ll.fit(FORMULA, data, **OPTIONS)
    overwrite(data)
    assert list(data["x"]) == list(table()["x"][::-1])
    del data["z"]
    assert answers(fit) == expected


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_changing_the_arrays_from_which_a_table_was_made(wrap, expected):
    arrays = {name: np.array(column.tolist()) for name, column in table().items()}
    fit = ll.fit(FORMULA, wrap(arrays), **OPTIONS)
    overwrite(arrays)
    assert answers(fit) == expected


def test_changing_results_changes_neither_the_fit_nor_the_data(expected):
    data = table()
    fit = ll.fit(FORMULA, data, **OPTIONS)
    for call in CALLS.values():
        overwrite(attempt(lambda call=call: call(fit))[0])
    overwrite([fit.predict(data), ll.balance(data, "y", seed=1)])
    assert answers(fit) == expected
    pd.testing.assert_frame_equal(data, table())


def test_a_model_loaded_with_its_rows_and_an_example_are_snapshots_too(expected):
    data = table()
    ll.fit(FORMULA, data, **OPTIONS).save("model.json")
    loaded = ll.load("model.json", data)
    overwrite(data)
    assert answers(loaded) == expected
    before = ll.example("kelp").copy()
    overwrite(ll.example("kelp"))
    pd.testing.assert_frame_equal(ll.example("kelp"), before)
