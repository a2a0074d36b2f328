"""The LaTeX of `equation`, compiled by a real TeX. Without one these tests are skipped, except in CI."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import simulated

import logitlab as ll
from logitlab.present import latex

needs_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") or os.environ.get("LOGITLAB_REQUIRE_SHARED")), reason="TeX is not installed"
)
DATA = simulated(600)
LONG = "Mean_water_temperature_of_the_warmest_month_in_WWW_units_" * 3
NAMES = [
    "δ13C",
    "δ¹⁵N (‰)",
    "µg·m⁻² ≥ 5 °C",
    "CO₂",
    "Größe",
    "długość",
    "þykkt",
    "высота дерева",
    "樹高",
    "a&b_$#%{^~}--",
    LONG,
]


def compiled(source, points=10):
    """TeX's log, for a document with no package but amsmath."""
    preamble = rf"\documentclass[{points}pt]{{article}}\usepackage{{amsmath}}\tracinglostchars=3"
    Path("page.tex").write_text(f"{preamble}\n\\begin{{document}}\n{source}\n\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


def awkward_names():
    random = np.random.default_rng(0)
    data = DATA.assign(**{name: random.normal(size=600) for name in NAMES}, f=DATA["f"] + " Ω " + LONG)
    return ll.fit("y ~ f * `δ13C` + " + " + ".join(f"`{name}`" for name in NAMES[1:]), data)


def many_terms():
    return ll.fit("k ~ x * site", DATA.assign(site=[f"Site {row % 45}" for row in range(600)]), trials="n")


def long_group_terms():
    data = DATA.assign(**{"MANAGEMENT UNIT": np.arange(600) % 20, LONG: DATA["x"], "WATER DEPTH (M)": DATA["z"]})
    formula = f"k ~ offset(`{LONG}`) + (`WATER DEPTH (M)` + f | `MANAGEMENT UNIT`)"
    return ll.fit(formula, data, trials="n", method="mql1", dispersion="quasi", link="cloglog", interval="w")


def shares_with_both_ends():
    data = DATA.assign(share=DATA["k"] / DATA["n"], site=[f"Site {row % 12}" for row in range(600)])
    return ll.fit("share ~ x * site", data, family="beta")


@needs_tex
@pytest.mark.filterwarnings("ignore::logitlab.errors.LogitlabWarning")
@pytest.mark.parametrize("make", [awkward_names, many_terms, long_group_terms, shares_with_both_ends])
def test_an_equation_compiles_and_stays_on_the_page(make):
    source = make().equation("latex")
    for points in (10, 12):
        assert not re.findall("Overfull.*", compiled(source, points))


@needs_tex
def test_every_letter_and_sign_compiles():
    blocks = [(0x21, 0x500), (0x1E00, 0x1F00), (0x2010, 0x2300), (0x4E00, 0x4E10), (0xFF01, 0xFF60), (0x1F600, 0x1F605)]
    text = " ".join(char for block in blocks for char in map(chr, range(*block)) if char.isprintable())
    source = latex.escaped(text)
    compiled(latex.with_definitions(f"{source}\n\n$\\text{{{source}}}$"))


def test_names_are_spelled_as_a_reader_of_latex_would():
    source = awkward_names().equation("latex")
    for piece in (
        r"\text{\ensuremath{\delta}13C}_i",
        r"CO\textsubscript{2}",
        r"Gr\"{o}\ss{}e",
        r"\unicodeletter{樹}{6A39}",
    ):
        assert piece in source
    assert r"\item $x_{1,i}$: fb \ensuremath{\Omega} Mean\_water" in source
