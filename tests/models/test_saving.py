import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import attempt, simulated

import logitlab as ll
from logitlab.models import saving

FORMULA = 'k ~ poly(x, 2) + ns(z, 3) + factor(f, ref = "b") + offset(log(w))'


@pytest.fixture
def saved():
    fit = ll.fit(FORMULA, simulated(), trials="n", link="cloglog", dispersion="quasi", method=ll.Firth(flic=True))
    fit.save("model.json")
    return fit


def test_a_loaded_model_predicts_bit_for_bit_and_saves_again(saved):
    loaded, new = ll.load("model.json"), simulated(20, seed=1)
    pd.testing.assert_frame_equal(loaded.predict(new), saved.predict(new), check_exact=True)
    assert (loaded.deviance, loaded.nobs, loaded.loglik) == (saved.deviance, 400, None)
    loaded.save("again.json")
    assert Path("again.json").read_text() == Path("model.json").read_text()


def test_the_file_does_not_grow_with_the_rows(saved):
    ll.fit(FORMULA, simulated(20_000), trials="n").save("large.json")
    assert Path("large.json").stat().st_size < 1.1 * Path("model.json").stat().st_size


def test_rows_are_asked_for_and_must_be_the_fitted_ones(saved):
    with pytest.raises(ll.NotApplicableError, match="no rows"):
        ll.load("model.json").predict()
    assert repr(ll.load("model.json", simulated().sample(frac=1, random_state=0))) == repr(saved)
    with pytest.raises(ll.DataError, match="not the rows"):
        ll.load("model.json", simulated(seed=3))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:500], "damaged.*cut short"),
        (lambda text: text.replace("cloglog", "probit"), "damaged.*checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer logitlab.*Upgrade"),
        (lambda text: '{"coef": [1]}', "not a logitlab model"),
        (lambda text: "a,b\n1,2", "not a logitlab model"),
        (lambda text: "[" * 100_000, "not a logitlab model"),
    ],
)
def test_bad_files_are_explained(saved, change, words):
    Path("bad.json").write_text(change(Path("model.json").read_text()))
    with pytest.raises(ll.ModelFileError, match=words):
        ll.load("bad.json")


def slots(node):
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node))[:12]:
        yield node, key
        if isinstance(child, dict | list):
            yield from slots(child)


@given(place=st.integers(0, 10_000), value=st.sampled_from([None, 0, -1, 3, 1e308, "", "x", [], {}, [1], True]))
def test_an_edit_with_a_fresh_checksum_gives_a_model_or_a_clear_error(saved, place, value):
    document = json.loads(Path("model.json").read_text())
    places = list(slots(document["model"]))
    node, key = places[place % len(places)]
    node[key] = value
    Path("edited.json").write_text(json.dumps(document | {"sha256": saving._digest(document["model"])}))
    predicted, error, _ = attempt(lambda: ll.load("edited.json").predict(simulated(5)))
    assert error is not None or len(predicted) == 5


def test_saving_never_replaces_the_data_and_leaves_nothing_behind():
    simulated().to_csv("data.csv", index=False)
    fit = ll.fit("y ~ x", "data.csv")
    for path, words in [("./data.csv", "is an input"), ("no/folder.json", "Could not write"), (".", "folder")]:
        with pytest.raises(ll.OptionError, match=words):
            fit.save(path)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
