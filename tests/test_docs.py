"""Each page's examples run in order in an empty folder, and the reference names what the package has."""

import re
import shlex

import pytest
from laws.calls import CALLS, REFUSED
from support import ROOT

import logitlab as ll
from logitlab.cli.app import run

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


def commands(text):
    """The logitlab commands in a block. Those that install or time things are for CI and the benchmarks."""
    parts = (part.strip().removeprefix(".venv/bin/") for part in re.split(r"\n|&&", text.replace("\\\n", " ")))
    return [shlex.split(part, comments=True)[1:] for part in parts if part.startswith("logitlab ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    names = {}
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)  # noqa: S102
        else:
            assert [run(words) for words in commands(text)] == [0] * len(commands(text))


def test_the_reference_is_complete():
    import logitlab.present.plots  # noqa: F401
    from logitlab.present.style import _PICTURES

    text = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [
        *ll.__all__,
        *(name for name in dir(ll.Fit) if name[0] != "_"),
        *(k for kinds in _PICTURES.values() for k in kinds),
    ]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_table_of_what_works_with_what_is_the_one_that_the_laws_test():
    section = (
        (ROOT / "docs/reference.md").read_text("utf-8").partition("## What works with what")[2].partition("## ")[0]
    )
    rows = re.findall(r"^\| (.+?) \|(.*)\|$", section, re.MULTILINE)[1:]
    assert {kind: set(re.findall(r"`(\w+)`", calls)) for kind, calls in rows} == REFUSED
    assert set(re.findall(r"`(\w+)`", section.partition("except")[0])) == set(CALLS)
