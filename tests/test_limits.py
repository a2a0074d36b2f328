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
import json, math, resource, sys
import numpy as np, pandas as pd
import logitlab as ll

random = np.random.default_rng(0)
wide = pd.DataFrame(random.normal(size=(50, 30))).add_prefix("x").assign(y=[0, 1] * 25)
long = pd.DataFrame({"id": np.arange(200_000), "y": random.integers(0, 2, 200_000), "x": random.normal(size=200_000)})
long["tag"] = "t" + long["id"].astype(str)
names = " + ".join(wide.columns[:-1])
fit = ll.fit("y ~ x0", wide)
fit.predict(wide)
pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_csv("warm.csv", index=False)
ll.read_table("warm.csv"), ll.balance_study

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
