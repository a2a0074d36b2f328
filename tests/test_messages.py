"""Errors and notes are data, and their words are made last."""

import pickle
import re

import numpy as np
import pytest
from support import ROOT, simulated

import logitlab as ll
from logitlab.cli.app import run


def separated():
    frame = simulated()
    frame.loc[frame["f"] == "c", "y"] = 0
    frame.loc[[4, 9], "x"] = np.nan
    return frame


def test_an_error_says_what_it_concerns_and_what_to_do():
    with pytest.raises(ll.SeparationError) as raised:
        ll.fit("y ~ x + f", separated())
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.code, error.columns, error.remedy["method"]) == ("separation", ("f",), "firth")
        assert [note.code for note in error.notes] == ["dropped_rows"]
        assert 'method="firth"' in str(error)
        assert "2 rows dropped" in str(error)


def test_an_unseen_level_is_named_with_its_rows():
    with pytest.raises(ll.DataError) as raised:
        ll.fit("y ~ f", simulated()).predict({"f": ["a", "q", "b", "q"]})
    assert (raised.value.columns, raised.value.levels, list(raised.value.rows)) == (("f",), ("q",), [1, 3])


def test_the_command_spells_options_its_own_way_and_leaves_the_users_text_alone(capsys):
    separated().replace({"f": {"c": "link=c"}}).to_csv("data.csv", index=False)
    assert run(["fit", "data.csv", "y ~ x + f"]) == 2
    told = capsys.readouterr().err
    assert '--method "firth"' in told
    assert "link=c" in told


def test_no_analysis_asks_which_kind_of_fit_it_has():
    asks = re.compile(
        r"draws is (not )?None|options\.prevalence|method\.name (==|!=|in|not in)|isinstance\([\w.]*method"
    )
    source = ROOT / "src/logitlab"
    paths = [path for layer in ("analysis", "studies", "present", "interop") for path in (source / layer).rglob("*.py")]
    # The analyses of the draws themselves must say when there are none.
    asking = [path.name for path in paths if asks.search(path.read_text("utf-8")) and path.parent.name != "posterior"]
    assert len(paths) > 50
    assert asking == []
