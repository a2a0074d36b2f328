"""One table with every type of column gives the same fit, with the same names, from every source."""

import datetime
import decimal
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import close, simulated

import logitlab as ll

ROWS = 240
FIRST_ID = 20240000000000001
STAGES = ["seedling", "sapling", "adult"]
ZONE = datetime.timezone(datetime.timedelta(hours=13))


def with_gap(values, row):
    return [None if at == row else value for at, value in enumerate(values)]


def draw():
    """The table as plain Python values."""
    random = np.random.default_rng(1)

    def choice(*values):
        return [values[at] for at in random.integers(len(values), size=ROWS)]

    start = datetime.datetime(2024, 3, 1, 1, 30, tzinfo=ZONE)  # It is still February in UTC.
    return {
        "y": choice(0, 1),
        "x": with_gap(random.normal(size=ROWS).round(6).tolist(), 1),
        "dose": choice(*map(decimal.Decimal, ["0.10", "0.70", "2.00", "10.35"])),
        "year": choice(2019, 2020, 2023),
        "count": with_gap(choice(0, 1, 2, 10), 2),
        "burnt": with_gap(choice(True, False), 3),
        "id": with_gap(choice(*range(FIRST_ID, FIRST_ID + 20)), 4),
        "block": choice(FIRST_ID, FIRST_ID + 1, FIRST_ID + 2),
        "stage": choice(*STAGES),
        "cover": ["mid", *with_gap(choice("mid", "low", "high"), 5)[1:]],
        "day": with_gap(choice(*(datetime.date(2024, 5, day) for day in (1, 13, 30))), 6),
        "time": choice(*(start + datetime.timedelta(days=days) for days in (0, 9, 70))),
        "note": ['bark "loose", top broken; leaning\nlook again in May ' * 300, *choice("ok", "=1+1", "1,234")[1:]],
    }


VALUES = draw()
ARROW = pa.table(
    {
        **VALUES,
        "stage": pa.DictionaryArray.from_arrays(list(map(STAGES.index, VALUES["stage"])), STAGES, ordered=True),
        "cover": pa.array(VALUES["cover"]).dictionary_encode(),
        "time": pa.array(VALUES["time"], pa.timestamp("us", "Etc/GMT-13")),
    }
)
PANDAS = pd.DataFrame(
    {
        **VALUES,
        "count": pd.array(VALUES["count"], "Int64"),
        "burnt": pd.array(VALUES["burnt"], "boolean"),
        "id": pd.array(VALUES["id"], "Int64"),
        "stage": pd.Categorical(VALUES["stage"], STAGES, ordered=True),
        "cover": pd.Categorical(VALUES["cover"]),
    }
)
POLARS = pl.from_arrow(ARROW).with_columns(pl.col("stage").cast(pl.String).cast(pl.Enum(STAGES)))
# A spreadsheet has no type for long integers, categories or times with a zone, so these are typed as text.
SHEET = PANDAS.astype({"dose": float}).assign(
    **{name: [None if value is None else str(value) for value in VALUES[name]] for name in ("id", "block", "time")}
)
WRITERS = {
    "pandas.csv": lambda path: PANDAS.to_csv(path, index=False),
    "regular.csv": lambda path: PANDAS.drop(columns="note").to_csv(path, index=False),
    "table.xlsx": lambda path: SHEET.to_excel(path, index=False),
    "table.ods": lambda path: SHEET.to_excel(path, index=False, engine="odf"),
    "pandas.parquet": PANDAS.to_parquet,
    "indexed.parquet": PANDAS.set_index(["year", "id"]).to_parquet,
    "polars.parquet": POLARS.write_parquet,
    "pyarrow.parquet": lambda path: pq.write_table(ARROW, path),
    "pandas_folder.parquet": lambda path: PANDAS.to_parquet(path, partition_cols=["year", "block"]),
    "polars_folder.parquet": lambda path: POLARS.write_parquet(path, partition_by=["cover"]),
    "pyarrow_folder.parquet": lambda path: pq.write_to_dataset(ARROW, path, ["dose", "burnt"]),
}
FRAMES = {
    "pandas with NumPy types": lambda: PANDAS,
    "pandas with objects": lambda: pd.DataFrame(VALUES, dtype=object).assign(stage=PANDAS["stage"]),
    "pandas with Arrow types": lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with an index": lambda: PANDAS.set_index(["id", "year"]),
    "a dict": lambda: VALUES | {"stage": PANDAS["stage"]},
    "pyarrow": lambda: ARROW,
    "polars": lambda: POLARS,
    "lazy polars": POLARS.lazy,
    # Dask itself makes texts of Python's decimals.
    "Dask": lambda: dd.from_pandas(PANDAS.astype({"dose": float}), npartitions=3),
    "Dask with an index": lambda: dd.from_pandas(PANDAS.astype({"dose": float}).set_index("year"), npartitions=2),
    "Dask with Arrow types": lambda: dd.from_pandas(ARROW.to_pandas(types_mapper=pd.ArrowDtype), npartitions=3),
}
FOLDERS = [name for name in WRITERS if "folder" in name]
SOURCES = [*WRITERS, *FRAMES, *(f"read_table of {name}" for name in FOLDERS)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")

    @cache
    def made(name):
        if name.startswith("read_table"):
            return ll.read_table(made(name.split()[-1]))
        if name in FRAMES:
            return FRAMES[name]()
        WRITERS[name](folder / name)
        return folder / name

    return made


def numbers(name, convert=float):
    return [np.nan if value is None else convert(value) for value in VALUES[name]]


def by_hand(columns, cluster=None):
    """The fit to columns of plain floats, which no source's types can touch."""
    frame = pd.DataFrame({f"v{at}": values for at, values in enumerate(columns.values())})
    formula, robust = "y ~ " + " + ".join(frame), cluster and ll.Cluster("cluster")
    return ll.fit(formula, frame.assign(y=VALUES["y"], cluster=cluster), robust=robust)


def indicators(name, prefix, levels):
    return {prefix + spelled: numbers(name, level.__eq__) for spelled, level in levels.items()}


@pytest.mark.parametrize("name", SOURCES)
def test_numbers_and_clusters(source, name):
    columns = {
        **{own: numbers(own) for own in ("x", "dose", "year", "count")},
        "burntTRUE": numbers("burnt"),
        **{f"day_of_year({own})": numbers(own, lambda day: day.timetuple().tm_yday) for own in ("day", "time")},
    }
    expected = by_hand(columns, numbers("id", lambda long: long - FIRST_ID))
    formula = "y ~ x + dose + year + count + burnt + day_of_year(day) + day_of_year(time)"
    fit = ll.fit(formula, source(name), robust=ll.Cluster("id"))
    assert (list(fit.coef.index[1:]), fit.nobs) == (list(columns), ROWS - 5)
    close([*fit.coef, *fit.se], [*expected.coef, *expected.se], 1e-7)


@pytest.mark.parametrize("name", SOURCES)
def test_factors(source, name):
    # Text files and workbooks cannot say in which order the stages come.
    stages = sorted(STAGES) if name.endswith((".csv", ".xlsx", ".ods")) else STAGES
    times = sorted(set(VALUES["time"]))
    columns = {
        **indicators("stage", "stage", {stage: stage for stage in stages[1:]}),
        **indicators("cover", "cover", {"low": "low", "mid": "mid"}),
        **indicators("block", "block", {str(long): long for long in (FIRST_ID + 1, FIRST_ID + 2)}),
        **indicators("dose", "factor(dose)", {text: decimal.Decimal(text) for text in ("0.7", "2", "10.35")}),
        **indicators("count", "factor(count)", {"1": 1, "2": 2, "10": 10}),
        **indicators("day", "factor(day)", {f"2024-05-{day}": datetime.date(2024, 5, day) for day in (13, 30)}),
        **indicators("time", "factor(time)", {str(time): time for time in times[1:]}),
    }
    formula = "y ~ stage + cover + block + factor(dose) + factor(count) + factor(day) + factor(time)"
    fit, expected = ll.fit(formula, source(name)), by_hand(columns)
    assert list(fit.coef.index[1:]) == list(columns)
    close([*fit.coef, *fit.se], [*expected.coef, *expected.se], 1e-7)


@pytest.mark.parametrize("name", SOURCES)
def test_dates_are_never_a_factor_unasked(source, name):
    for column in ("day", "time"):
        with pytest.raises(ll.DataError, match=rf"holds dates or times. Write day_of_year\({column}\)"):
            ll.fit(f"y ~ {column}", source(name))


@pytest.mark.parametrize(
    "form",
    [
        *[
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d %H:%M",
            "%d %b %Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%H:%M:%S",
            "%H:%M",
        ],
        *[
            "%d.%m.%y",
            "%d%b%Y",
            "%d/%b/%Y",
            "%d-%b",
            "%A, %B %d, %Y",
            "%a %d %b %Y",
            "%Y\u5e74%m\u6708%d\u65e5",
            "%I:%M %p",
        ],
    ],
)
def test_dates_in_any_usual_form_are_dates(form):
    frame = simulated().assign(v=pd.date_range("2024-01-01", periods=400, freq="25h").strftime(form))
    frame.loc[3, "v"] = "unknown"
    with pytest.raises(ll.DataError, match="holds dates or times") as raised:
        ll.fit("y ~ v", frame)
    assert "firth" not in str(raised.value)


def test_dates_from_stata_and_sas_have_a_day_of_the_year():
    days = pd.date_range("2024-01-01", periods=400)
    frame = simulated().assign(v=days.strftime("%d%b%Y").str.lower(), day=days.day_of_year)
    close(ll.fit("y ~ day_of_year(v)", frame).coef.to_numpy(), ll.fit("y ~ day", frame).coef.to_numpy(), 1e-9)


@pytest.mark.parametrize("labels", [["1.2.10", "1.3.11"], ["1:10", "1:20"], ["10-12-14", "10-12-15"], ["May", "June"]])
def test_labels_that_only_resemble_dates_are_labels(labels):
    assert len(ll.fit("y ~ v", simulated().assign(v=labels * 200)).coef) == 2


@pytest.mark.parametrize("name", WRITERS)
def test_any_cell_of_a_table_that_was_read_can_be_corrected(source, name):
    frame = ll.read_table(source(name))
    for place in range(frame.shape[1]):
        frame.iloc[0, place] = frame.iloc[-1, place]
    assert frame.iloc[0].equals(frame.iloc[-1])


def test_a_condition_tells_long_ids_apart():
    fit = ll.fit("y ~ 1", ARROW, subset=f'block == "{FIRST_ID}"')
    assert fit.nobs == VALUES["block"].count(FIRST_ID)


def test_ids_that_floats_have_rounded_are_refused():
    frame = simulated().assign(id=FIRST_ID + np.arange(400) % 40)
    frame.to_excel("ids.xlsx", index=False)
    for data in ("ids.xlsx", frame.astype({"id": float})):
        with pytest.raises(ll.DataError, match="keep only 15 or 16 digits"):
            ll.fit("y ~ x + (1 | id)", data)
    assert len(ll.fit("y ~ factor(cells)", simulated().assign(cells=[1e16, 2.5e17] * 200)).coef) == 2


def test_ids_from_a_database_are_whole_decimals():
    for first in (FIRST_ID, 10**25 + 1):
        ids = pa.array([decimal.Decimal(first + row % 2) for row in range(ROWS)], pa.decimal128(30, 0))
        assert list(ll.fit("y ~ v", ARROW.append_column("v", ids)).coef.index) == ["(Intercept)", f"v{first + 1}"]


def test_a_categorical_keeps_its_own_order_through_parquet():
    frame = simulated().assign(v=lambda rows: pd.Categorical(rows["f"], list("cab")), u=pd.Categorical([5, 10] * 200))
    frame.to_parquet("one.parquet")
    frame.to_parquet("folder", partition_cols=["w"])
    for data in (frame, "one.parquet", "folder", pa.table(frame)):
        assert list(ll.fit("y ~ v + u", data).coef.index[1:]) == ["va", "vb", "u10"]


def test_an_index_that_is_a_named_range_is_a_column():
    frame = simulated().set_axis(pd.RangeIndex(1000, 1800, 2, name="metres"))
    frame.to_parquet("t.parquet")
    assert ll.read_table("t.parquet")["metres"].tolist() == list(frame.index)
    frame[::-1].reset_index(drop=True).iloc[[5, 3, 9]].to_parquet("t.parquet")
    pd.testing.assert_frame_equal(ll.read_table("t.parquet"), pd.read_parquet("t.parquet"))


def unusable_columns():
    return {
        "lists": pa.array([[1, 2], None] * 200),
        "records": pa.array([{"a": 1}] * 400),
        "maps": pa.array([[("a", 1)]] * 400, pa.map_(pa.string(), pa.int8())),
        "bytes": pa.array([b"\xff\x00"] * 400),
        "nothing": pa.nulls(400),
        "far dates": pa.array([2**31 - 1] * 400, pa.date32()),
        "unknown zone": pa.array([0] * 400, pa.timestamp("s", "Mars/Olympus")),
        "nanoseconds": pa.array([1] * 400, pa.time64("ns")),
        "wide decimals": pa.array([decimal.Decimal(10**60)] * 400, pa.decimal256(70, 2)),
    }


def unusable_in_files():
    table = pa.table({**simulated(), **unusable_columns()})
    pq.write_table(table, "one.parquet")
    Path("folder").mkdir()
    pq.write_table(
        table[:200].append_column("v", pa.array([1] * 200)).append_column("own", table["x"][:200]), "folder/a.parquet"
    )
    pq.write_table(table[200:].append_column("v", pa.array([[1]] * 200)), "folder/b.parquet")
    return ["one.parquet", "folder"]


def test_a_column_that_is_not_used_never_stops_a_fit():
    frame, table = simulated(), pa.table({**simulated(), **unusable_columns()})
    wide = pl.Series("wide", [2**100] * 400, pl.Int128)
    sources = [
        *unusable_in_files(),
        table.append_column("lists", table["x"]),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        frame.assign(v=[{}, [], object(), 1j] * 100, u=pd.arrays.SparseArray([0, 1] * 200)),
        pl.from_pandas(frame).with_columns(wide, pl.Series("objects", [object()] * 400, pl.Object)),
    ]
    expected = ll.fit("y ~ x + f", frame, subset="z > 2")
    for data in sources:
        fit = ll.fit("y ~ x + f", data, subset="z > 2", missing=[-999, "n.d."])
        close(fit.coef, expected.coef, 1e-8)


@pytest.mark.parametrize("column", ["lists", "records", "far dates", "unknown zone", "nanoseconds", "nothing"])
def test_a_column_that_cannot_be_used_is_explained(column):
    with pytest.raises(ll.DataError, match=column):
        ll.fit(f"y ~ `{column}`", pa.table({**simulated(), **unusable_columns()}))


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, pl.DataFrame, dict], ids=lambda make: make.__module__)
def test_later_changes_to_the_callers_arrays_do_not_reach_a_fit(make):
    columns = {name: simulated()[name].to_numpy(copy=True) for name in ("x", "y")}
    fit = ll.fit("y ~ x", make(columns))
    before = fit.update().coef
    columns["x"][:] = columns["x"][::-1]
    close(fit.update().coef, before, 0, 0)
