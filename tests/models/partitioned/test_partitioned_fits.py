import pickle
import shlex
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import SHARED, attempt, close, each_of, simulated

import logitlab as ll
from logitlab import messages
from logitlab.cli.app import run
from logitlab.design.spec import Measured
from logitlab.models.partitioned import passes, survey
from logitlab.reading import parquet
from logitlab.wording import row_list

ROWS = 3000
DATA = simulated(ROWS).assign(site=np.arange(ROWS) % 12, plot=np.arange(ROWS) * 7 % 61)


@pytest.fixture(autouse=True)
def _a_small_pilot_and_short_slices(monkeypatch):
    monkeypatch.setattr(survey, "PILOT_ROWS", 150)
    monkeypatch.setattr(passes, "_ROWS_PER_SLICE", 400)
    monkeypatch.setattr(passes, "_JOINED_AT_ONCE", 3)


def split(frame, count=4):
    return dd.from_pandas(frame, npartitions=count, sort=False)


def at(column, rows, value, frame=DATA):
    return frame.assign(**{column: frame[column].mask(np.isin(np.arange(len(frame)), rows), value)})


def same(formula, frame, parts=None, **options):
    """Check that partitions give what memory does, be it a fit or an error, and return that."""
    parts = split(frame) if parts is None else parts
    (ours, error, warned), (theirs, wanted, warnings) = (
        attempt(lambda data=data: ll.fit(formula, data, **options)) for data in (parts, frame)
    )
    assert (type(error), str(error), warned) == (type(wanted), str(wanted), warnings)
    if wanted is not None:
        assert vars(error).keys() - {"call"} == vars(wanted).keys() - {"call"}
        assert getattr(error, "infinite_terms", None) == getattr(wanted, "infinite_terms", None)
        assert getattr(error, "separated_rows", None) == getattr(wanted, "separated_rows", None)
        return error
    assert (list(ours.coef.index), ours.notes, ours.event) == (list(theirs.coef.index), theirs.notes, theirs.event)
    for field in ("coef", "se", "deviance", "null_deviance", "dispersion", "nobs", "df_residual", "aic", "bic"):
        close(getattr(ours, field), getattr(theirs, field), 1e-8, gaps=getattr(theirs, field) is None)
    for own, other in zip(ours._fitted.spec.sources.values(), theirs._fitted.spec.sources.values(), strict=True):
        close(list(vars(own).values()), list(vars(other).values()), 1e-12) if isinstance(own, Measured) else None
        assert isinstance(own, Measured) or own == other
    return ours


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * f + log(z)", {}),
        ("y ~ . - k", {"link": "probit"}),
        ("y ~ 1", {}),
        ("y ~ 0 + f + offset(log(z))", {"weights": "w"}),
        ("y ~ x + offset(z / 5)", {"link": "cloglog", "interval": "n", "survival": False}),
        ("y ~ x", {"interval": "n", "survival": True}),
        ("y ~ x + factor(site, ref = 5) + I(f == 'b' & z > 3)", {}),
        ("k ~ scale(x) + poly(z, 4)", {"trials": "n", "weights": "w", "dispersion": "quasi"}),
        ("cbind(k, n - k) ~ ns(x, df = 4) + ns(plot, df = 3) + poly(scale(z), 2)", {}),
        ("y ~ ns(x, df = 3, Boundary.knots = c(-1, 1.5)) + ns(z, knots = 3)", {"weights": "w"}),
        ("k / n ~ scale(x) + ns(z, df = 2)", {"weights": "n"}),
        ("(k > 2) ~ x", {"event": False}),
        ("y ~ I(z + 2000) + I((z + 2000)^2) + factor(site)", {}),
        ("y ~ x + z + I(x - z) + I(0 * x)", {}),
        ("y ~ x", {"weights": "z"}),
        ("y ~ x + f", {"robust": "HC0", "link": "probit"}),
        ("y ~ x + f", {"robust": "HC1", "weights": "w"}),
        ("k ~ x + factor(site)", {"robust": "HC3", "trials": "n", "dispersion": "quasi"}),
        ("y ~ x + f", {"robust": ll.Cluster("plot")}),
    ],
)
def test_a_fit_equals_that_in_memory(formula, options):
    assert isinstance(same(formula, DATA, **options), ll.Fit)


def test_knots_are_exact():
    formula = "y ~ ns(exp(5 * x), df = 5) + ns(n, df = 2)"
    assert ll.fit(formula, split(DATA))._fitted.spec.constants == ll.fit(formula, DATA)._fitted.spec.constants


def rare_cell(values):
    """Two rows, in the last partition, are the only ones with both a and b."""
    frame = DATA.assign(a=np.arange(ROWS) % 2, b=1 - np.arange(ROWS) % 2)
    frame = at("b", range(1, ROWS, 4), 0, at("a", range(1, ROWS, 4), 0, frame))
    return at("y", [2900, 2950], pd.Series(values, [2900, 2950]), at("a", [2900, 2950], 1, frame))


FITS = {
    "a level in one partition": ("y ~ x + f", at("y", [2990], 1, at("y", [2991], 0, at("f", [2990, 2991], "A")))),
    "sorted by the response": ("y ~ x + f", DATA.sort_values(["y", "x"])),
    "gaps, and a partition of nothing else": ("y ~ x + f", at("f", [5, 2000], None, at("x", range(750, 1600), None))),
    "a rare cell": ("y ~ a * b", rare_cell([0, 1])),
    "separated but for two rows": (
        "y ~ x + z",
        at("y", [1234, 2345], 1 - (DATA.x > 0), DATA.assign(y=(DATA.x > 0) * 1)),
    ),
    "rare events": ("y ~ x", at("y", [100, 1700, 2800], 1, DATA.assign(y=0))),
    "texts as the response": ("y ~ x", DATA.assign(y=np.where(DATA.y, "yes", "no"))),
    "numbers as texts": ("y ~ x", DATA.assign(x=DATA.x.round(3).astype(str))),
    "a categorical's own order": ("y ~ f", DATA.assign(f=pd.Categorical(DATA.f, list("cqab")))),
    "truth values": ("y ~ t", DATA.assign(t=DATA.x > 0, y=DATA.y > 0)),
}
ERRORS = {
    "a one-sided level": ("y ~ x + f", DATA.assign(y=DATA.y * (DATA.f != "c")), {}),
    "a one-sided rare cell": ("y ~ a * b", rare_cell([1, 1]), {}),
    "complete separation": ("y ~ x + z", DATA.assign(y=(DATA.x + DATA.z > 3) * 1), {}),
    "separation but for ties": ("y ~ n", DATA.assign(y=np.where(DATA.n == 4, DATA.y, DATA.n > 4)), {}),
    "a stray text": ("y ~ x", at("x", [800, 2999], "n.d.", DATA.assign(x=DATA.x.round(3).astype(str))), {}),
    "the log of zero": ("y ~ log(z)", at("z", range(700, ROWS, 100), 0), {}),
    "a code for missing": ("y ~ z", at("z", [900, 1700, 2800], -999), {}),
    "a slip of capitals": ("y ~ f", at("f", [2000], "B"), {}),
    "infinity": ("y ~ scale(z)", at("z", [1600], np.inf), {}),
    "a third outcome": ("y ~ x", at("y", [2500], 0.5, at("y", [10], 2, DATA.astype({"y": float}))), {}),
    "a measurement as the response": ("z ~ x", DATA, {}),
    "no event": ("y ~ x", DATA.assign(y=0), {}),
    "no event named": ("y ~ x", DATA.assign(y=DATA.y + 1), {}),
    "too many events": ("k ~ x", at("k", [3, 1600, 2600], 9), {"trials": "n"}),
    "negative weights": ("y ~ x", at("w", [1600, 2600], -1), {"weights": "w"}),
    "no time": ("y ~ x", at("n", [1600], 0), {"interval": "n"}),
    "one level": ("y ~ f", DATA.assign(f="a"), {}),
    "too few values": ("y ~ poly(w, 3)", DATA, {}),
    "nothing left": ("y ~ x", DATA.assign(x=np.nan), {}),
    "no such column": ("y ~ zz", DATA, {}),
    "no such value": ("y ~ I(f == 'q')", DATA, {}),
    "no response": ("~ x", DATA, {}),
}


@pytest.mark.parametrize("name", FITS)
def test_awkward_tables_give_the_same_fit(name):
    assert isinstance(same(*FITS[name]), ll.Fit)


@pytest.mark.parametrize("name", ERRORS)
def test_bad_tables_give_the_same_error(name):
    formula, frame, options = ERRORS[name]
    assert isinstance(same(formula, frame, **options), ll.LogitlabError)


@each_of("cases/cases.json", lambda case: "|" not in case["formula"] and "method" not in case["options"])
def test_hard_cases(case, monkeypatch):
    monkeypatch.setattr(survey, "PILOT_ROWS", 20)
    frame, error, _ = attempt(lambda: ll.read_table(SHARED / "cases" / case["file"]))
    if error is not None or frame.attrs or not frame.columns.is_unique:
        pytest.skip("the case is about reading the file")
    same(case["formula"], frame, **case["options"])


def test_an_error_in_a_table_too_large_to_replay_names_its_first_rows(monkeypatch):
    monkeypatch.setattr(passes, "_CELLS_REPLAYED", 10)
    with pytest.raises(ll.DataError, match="in rows 801 and 901.*1 other partition may have more"):
        ll.fit("y ~ log(z)", split(at("z", [800, 900, 2900], 0)))


@pytest.mark.parametrize("count", [1, 2, 6, 7, 1200])
def test_every_form_of_row_list_is_renumbered(count):
    error = ll.DataError(f"x is 3 in {messages.ROWS}, such as 4.", rows=np.arange(count))
    renumbered = passes._renumbered(error, pd.Index(np.arange(2000) * 5))
    assert str(renumbered) == f"x is 3 in {row_list(np.arange(count) * 5)}, such as 4."


def test_empty_partitions_and_categories_that_differ():
    frames = [DATA[:0], DATA[DATA.f == "c"], DATA[:0], DATA[DATA.f != "c"]]
    parts = dd.from_delayed([dask.delayed(frame) for frame in frames], meta=DATA[:0]).astype({"f": "category"})
    # Nobody chose an order for these categories, so the reference must not be the one that happens to come first.
    assert isinstance(same("y ~ x + f", pd.concat(frames), parts), ll.Fit)


def test_a_fair_pilot_spares_passes_and_no_digits(monkeypatch):
    monkeypatch.setattr(survey, "PILOT_ROWS", 100_000)
    monkeypatch.setattr(passes, "_ROWS_PER_SLICE", 49_000)
    frame, reads = simulated(200_000), []
    parts = dd.from_map(
        lambda start: reads.append(start) or frame[start : start + 100_000], [0, 100_000], meta=frame[:0]
    )
    same("y ~ x + z", frame, parts).save("model.json")
    assert reads.count(0) == 3
    assert ll.load("model.json", data=frame).nobs == 200_000


def test_folders_keep_the_order_of_their_files_and_the_columns_in_their_names(monkeypatch):
    monkeypatch.setattr(parquet, "_CELLS_PER_PARTITION", 1000)
    split(DATA, 12).to_parquet("numbered", row_group_size=100)
    DATA.set_index(DATA.index * 2).to_parquet("by_level", partition_cols=["f", "w"])
    lazy = ll.fit("y ~ x", DATA).predict("numbered")
    assert lazy.npartitions == 36
    close(lazy.compute(), ll.fit("y ~ x", DATA).predict(), 1e-12)
    expected = ll.fit("y ~ . - k", DATA).coef
    close(ll.fit("y ~ . - k", "by_level").coef[expected.index], expected, 1e-8)
    DATA.drop(columns="x").to_parquet("numbered/part.12.parquet")
    with pytest.raises(ll.DataError, match='part.12.parquet has no column "x"'):
        ll.fit("y ~ x", "numbered")


def test_the_calls_that_need_no_rows():
    ours, theirs = (ll.fit("y ~ poly(x, 2) + f", data) for data in (split(DATA), DATA))
    close(ours.summary().table, theirs.summary().table, 1e-7)
    close(ours.confint(), theirs.confint(kind="wald"), 1e-8)
    close(ours.tests()["statistic"]["f"], theirs.coef[3:] @ np.linalg.solve(theirs.vcov.iloc[3:, 3:], theirs.coef[3:]))
    close(ours.odds_ratios().table["upper"]["fb"], np.exp(ours.confint()["upper"]["fb"]))
    ours.save("model.json")
    close(ll.load("model.json", data=DATA).predict(), theirs.predict(), 1e-7)
    close(pickle.loads(pickle.dumps(ours)).coef, ours.coef, 0, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: ll.fit("y ~ x", data, method="firth"),
        lambda data: ll.fit("y ~ x", data, prevalence=0.1),
        lambda data: ll.fit("y ~ x + (1 | site)", data),
        lambda data: ll.fit("y ~ x", data).residuals(),
        lambda data: ll.fit("y ~ x", data).validate(),
        lambda data: ll.fit("y ~ x", DATA).simulate(data),
    ],
)
def test_anything_else_needs_the_data_in_memory(call):
    with pytest.raises(ll.LogitlabError, match="needs the data in memory"):
        call(split(DATA))


def test_predictions_are_lazy_and_line_up_with_the_rows():
    frame, reads = at("x", [7], None), []
    parts = dd.from_map(lambda start: reads.append(start) or frame[start : start + 1500], [0, 1500], meta=frame[:0])
    fit = ll.fit("y ~ x + f", DATA)
    lazy = fit.predict(parts, threshold=0.4, interval="n")
    assert not reads
    pd.testing.assert_frame_equal(lazy.compute(), fit.predict(frame, threshold=0.4, interval="n"))
    assert lazy.partitions[1].compute().dtypes.equals(lazy.dtypes)
    close(ll.fit("y ~ x + f", split(DATA)).predict(level=None).compute(), fit.predict(level=None), 1e-8)
    with pytest.raises(ll.DataError, match='partition 4: f is "q" in row 1,'):
        fit.predict(split(at("f", [2250], "q"))).compute()


def test_a_folder_of_parquet_files(capsys):
    split(DATA).to_parquet("rows")
    close(ll.fit("y ~ x + f", "rows").coef, ll.fit("y ~ x + f", DATA).coef, 1e-8)
    assert run(shlex.split('fit rows "y ~ x + f" --save model.json')) == 0
    close(ll.load("model.json").se, ll.fit("y ~ x + f", DATA).se, 1e-8)
    Path("rows/part.2.parquet").write_bytes(b"cut short")
    Path("empty").mkdir()
    for folder, words in (("rows", "Cannot read"), ("empty", "without Parquet files")):
        assert run(["fit", folder, "y ~ x"]) == 2
        assert words in capsys.readouterr().err


def test_a_subset_of_partitions_is_that_in_memory():
    ours, theirs = (ll.fit("y ~ x + f", rows, subset="z > 2 & f != 'c'") for rows in (split(DATA), DATA))
    close([*ours.coef, *ours.se, ours.nobs], [*theirs.coef, *theirs.se, theirs.nobs])
    assert ours.update(subset=None).nobs == len(DATA)
