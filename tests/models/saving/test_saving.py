import json
from pathlib import Path

import pandas as pd
import pytest
import unruly
from hypothesis import example, given
from hypothesis import strategies as st
from saved.store import answers
from support import attempt, close, simulated

import logitlab as ll
from logitlab.models.saving import file as saving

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
        (lambda text: text.replace(f'"version": {saving.FORMAT_VERSION}', '"version": 99'), "newer logitlab.*Upgrade"),
        (lambda text: '{"coef": [1]}', "not a logitlab model"),
        (lambda text: "a,b\n1,2", "not a logitlab model"),
        (lambda text: "[" * 100_000, "not a logitlab model"),
    ],
)
def test_bad_files_are_explained(saved, change, words):
    Path("bad.json").write_text(change(Path("model.json").read_text()))
    with pytest.raises(ll.ModelFileError, match=words):
        ll.load("bad.json")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.binary(min_size=4, max_size=7))
@example(b"x'#'")
@example(b"\xd2Z\xda)")
@example(b"\x08\xb4")
@example(b"5\x8d\xe3\x1b")
@example(b"\xces!\xe9")
@example(b"\xb9\xd9g\xc7")
def test_an_edit_with_a_fresh_checksum_gives_a_model_or_a_clear_error(edits):
    attempt(lambda: unruly.use_model(edits, "edited.json"))


@pytest.mark.parametrize("path", unruly.SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_opens_and_predicts_as_when_it_was_saved(path):
    rows = pd.read_csv(path.with_suffix(".csv"))
    found = answers(ll.load(path), rows)
    close(found, rows[found.columns], rtol=1e-6, gaps=path.stem == "published")


@pytest.mark.parametrize("name", ["plain", "multilevel", "calibrated", "quasi_likelihood", "bayesian", "published"])
def test_the_format_has_not_changed_without_a_new_version(name):
    stored = Path(unruly.SAVED[0].parents[1], f"version_{saving.FORMAT_VERSION}", f"{name}.json")
    ll.load(stored).save("again.json")
    assert json.loads(Path("again.json").read_text())["model"] == json.loads(stored.read_text())["model"]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(2 * flag) + x:flag",
        'y ~ I(f == "a") + factor(n) + I(x > 0)',
        'y ~ I(f %in% c("a", "b")) + poly(z, 1) + poly(x, 2, raw = TRUE)',
        "y ~ 0 + f + ns(x, knots = 0) + offset(1)",
        "cbind(k, n - k) ~ x + I(2 * x) + (1 | f/w) + (0 + flag | n)",
        "y ~ 1",
    ],
)
def test_every_kind_of_term_survives_saving(formula):
    frame = simulated().eval("flag = z > 3")
    fit = attempt(lambda: ll.fit(formula, frame))[0]
    fit.save("model.json")
    pd.testing.assert_frame_equal(ll.load("model.json").predict(frame), fit.predict(frame))


def test_saving_never_replaces_the_data_and_leaves_nothing_behind():
    simulated().to_csv("data.csv", index=False)
    fit = ll.fit("y ~ x", "data.csv")
    refusals = {"./data.csv": "is an input", "no/folder.json": "Could not write", ".": "folder", "m.RDS": "as JSON"}
    for path, words in refusals.items():
        with pytest.raises(ll.OptionError, match=words):
            fit.save(path)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
