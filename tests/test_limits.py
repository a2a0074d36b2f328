"""Past a limit, the refusal must come without the work: each runs in a process with capped memory and CPU time."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
from support import ROOT

resource = pytest.importorskip("resource")

SCRIPT = """
import json, math, resource, sys, warnings
import numpy as np, pandas as pd
import logitlab as ll

warnings.simplefilter('ignore')
random = np.random.default_rng(0)
wide = pd.DataFrame(random.normal(size=(50, 30))).add_prefix("x").assign(y=[0, 1] * 25)
long = pd.DataFrame({"id": np.arange(200_000), "y": random.integers(0, 2, 200_000), "x": random.normal(size=200_000)})
long["tag"] = "t" + long["id"].astype(str)
names = " + ".join(wide.columns[:-1])
fit = ll.fit("y ~ x0", wide)
fit.predict(wide)
pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_csv("warm.csv", index=False)
ll.read_table("warm.csv"), ll.balance_study
for name, count in {"a": 21_000, "b": 20_000, "g": 200, "f": 21, "many": 1500}.items():
    long[name] = pd.Categorical(random.integers(0, count, len(long)))
some = long[:3000].assign(z=random.normal(size=3000), plot=np.arange(3000) % 10, size=20.0, years=1.0)
for method in (None, ll.Bayes(100, 1, seed=1)):
    ll.fit("y ~ x + (1 | plot) + (1 | f)", some, method=method)
levels = ll.fit("y ~ x + z + g", some, method=ll.Ridge(1))
terms = ll.fit("y ~ " + " + ".join(wide.columns[:16]), wide)
timed = ll.fit("y ~ x", some, interval="years", survival=False)

def cap(kind, more):
    resource.setrlimit(kind, (more, resource.getrlimit(kind)[1]))

cap(resource.RLIMIT_DATA, 3 << 30)
for call in sys.argv[1:]:
    cap(resource.RLIMIT_CPU, math.ceil(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 3)
    try:
        eval(call)
    except ll.LogitlabError as error:
        print(json.dumps([call, str(error)]), flush=True)
"""
REFUSALS = {
    'll.fit("y ~ " + "x0 + " * 1_000_000 + "x1", wide)': "limit is 20,000",
    'll.fit("y ~ " + "(" * 5000 + "x0" + ")" * 5000, wide)': "nested more than 40",
    'll.fit("y ~ " + "-" * 5000 + "x0", wide)': "nested more than 40",
    'll.fit(f"y ~ ({names})^20", wide)': "more than 2,000 terms",
    'll.fit("y ~ " + names.replace("+", "*"), wide)': "more than 2,000 terms",
    'll.fit("y ~ " + ":".join([f"({names})"] * 60), wide)': "more than 2,000 terms",
    'll.fit("y ~ poly(x0, 20):poly(x1, 20):poly(x2, 20)", wide)': "limit of 2,000",
    'll.fit("y ~ poly(x0, 1e9)", wide)': "from 1 to 20",
    'll.fit("y ~ ns(x0, 1e9)", wide)': "from 1 to 100",
    'll.fit("y ~ ns(x, knots = c(" + ",".join(str(k / 2000) for k in range(2500)) + "))", long)': "at most 99",
    'll.fit("y ~ factor(id)", long)': r"\(1 \| id\)",
    'll.fit("y ~ tag", long)': r"\(1 \| tag\)",
    'll.fit("y ~ factor(id)", long[:1900])': "identifies them",
    'll.fit("y ~ x0", wide, trials=1e30)': "from 0 to 1,000,000,000,000,000",
    'll.read_table("swollen.xlsx")': "limit for a workbook is 2 GB",
    'll.read_table("stray.xlsx")': "stray cell",
    'll.read_table("ragged.csv")': "100,000,000 cells",
    'fit.confint(kind="bootstrap", replicates=10**9)': "10,000,000",
    'll.balance_study("y ~ x0", wide, size=20, replicates=10**9)': "10,000,000",
    "fit.validate(ll.bootstrap(10**6))": "20,000",
    "fit.simulate(n=10**7)": "200,000,000",
    'll.fit("y ~ bs(x0, df = 1e9)", wide)': "to 100",
    "ll.Quadrature(202)": "to 201",
    "ll.Bayes(chains=65)": "to 64",
    "ll.Bayes(draws=100_001)": "to 100,000",
    'll.fit("y ~ x + (1 | a)", long, method=ll.Bayes(2000))': "100,000,000 values",
    "fit.check(replicates=10**8)": "10,000,000",
    "fit.check(groups=1001)": "to 1,000",
    "fit.validate(ll.folds(10, repeats=2001))": "to 2,000",
    'levels.effect("x", by="g", at={"x": list(range(1001))})': "200,000 combinations",
    'fit.solve("x0", np.linspace(0.1, 0.9, 10**6))': "limit is 2,000",
    'levels.solve("x", np.linspace(0.1, 0.9, 11))': "2,200 combinations, and the limit is 2,000",
    'levels.solve("x", 0.5, at={"z": list(range(11))})': "limit is 2,000",
    'levels.contrasts("g")': "5,000",
    'levels.contrasts("g", by="x", at={"x": [0, 1]}, against=0)': "250 comparisons",
    "ll.average([fit] * 4097)": "can hold 4,096",
    'll.fit("y ~ cut(x0, 1001)", wide)': "to 1000",
    'll.fit("y ~ x0", wide, trials=10**7 + 1, family="betabinomial")': "at most 10,000,000",
    'll.select(terms, "all")': "32,768",
    "ll.project(timed, some, 10_001)": "to 10,000",
    "ll.project(timed, some, 1, replicates=10**8)": "10,000,000",
    'll.stand_metrics(some, "plot", "size", species="many", area=1, area_unit="ha", diameter_unit="cm")': "200",
    'll.balance_study("y ~ x0", wide, size=20, trials=10**7)': "20,000,000",
    'll.balance_study("y ~ x0 + x1 + x2", wide, size=20, replicates=10**7)': "100,000,000",
}

# The limits on a model hold whatever fits it. Each method is given with the term that it needs.
METHODS = dict.fromkeys(['"ml"', '"firth"', "ll.Ridge(1)", 'll.Gee("g")', '"bayes"'], "")
WITH_GROUPS = ["None", '"quadrature"', '"ep"', '"laplace"', '"mql1"', '"mql2"', '"pql1"', '"pql2"', '"bayes"']
for method, term in [*METHODS.items(), *((method, " + (1 | g)") for method in WITH_GROUPS)]:
    REFUSALS |= {
        f'll.fit("y ~ many * x{term}", long, method={method})': "limit of 2,000",
        f'll.fit("y ~ x{term}", some.assign(x=some["x"] * 1e101), method={method})': r"limit of 10\^100",
        f'll.fit("cbind(y, n) ~ 1{term}", some.assign(n=1e16), method={method})': "1,000,000,000,000,000",
    }
for method in WITH_GROUPS:
    REFUSALS |= {
        f'll.fit("y ~ x + (f | g)", long, method={method})': "21 effects, and at most 20",
        f'll.fit("y ~ x + (many | g)", long, method={method})': "1,500 effects, and at most 20",
        f'll.fit("y ~ x + (1 | a) + (1 | b)", long, method={method})': "about 5,000|need nested|[Qq]uadrature",
    }


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(folder / "stray.xlsx")
    book.save(folder / "swollen.xlsx")
    with zipfile.ZipFile(folder / "swollen.xlsx", "a") as archive:
        archive.writestr("xl/media/photo", "")
        archive.infolist()[-1].file_size = 3_000_000_000
    (folder / "ragged.csv").write_text(",".join(f"c{at}" for at in range(10_000)) + "\n" + "1,2\n" * 100_000)
    done = subprocess.run([sys.executable, "-c", SCRIPT, *REFUSALS], cwd=folder, capture_output=True, text=True)
    return dict(map(json.loads, done.stdout.splitlines())), f"exit {done.returncode}: {done.stderr}"


@pytest.mark.parametrize("call", REFUSALS)
def test_a_refusal_names_the_limit_and_costs_little(answers, call):
    messages, ending = answers
    assert call in messages, ending
    assert re.search(REFUSALS[call], messages[call])


def test_the_docs_state_the_limits_that_the_source_has():
    from logitlab.design import formula, syntax
    from logitlab.numerics.runtime import replicates
    from logitlab.reading import layout

    page = Path(ROOT, "docs/limits.md").read_text(encoding="utf-8")
    limits = syntax.MOST_CHARACTERS, syntax.MOST_NESTING, formula.MOST_COLUMNS, layout.MOST_CELLS
    assert all(f"| {limit:,}" in page for limit in (*limits, replicates.MOST_REPLICATES))
