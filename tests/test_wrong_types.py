"""An argument of the wrong type gives a LogitlabError, or is harmless. It never gives Python's own error."""

import inspect
from functools import cache

import numpy as np
import pytest
from support import attempt, simulated

import logitlab as ll
from logitlab.cli.app import run

WRONG = [None, "zz", -1, float("nan"), 10**30, ["zz", 1], {1: 2}, object(), np.ones((2, 2))]
ROWS = simulated(60).assign(g=list("abcdef") * 10)


@cache
def plain():
    return ll.fit("y ~ x + z + f", ROWS)


CALLS = {
    "fit": lambda: (ll.fit, "y ~ x", ROWS),
    "read_table": lambda: (ll.read_table, "rows.csv"),
    "load": lambda: (ll.load, "model.json"),
    "from_coefficients": lambda: (ll.from_coefficients, "y ~ x", {"(Intercept)": 1, "x": 1}),
    "roc": lambda: (ll.roc, ROWS["y"], ROWS["x"]),
    "select": lambda: (ll.select, plain()),
    "plot": lambda: (ll.plot, plain().odds_ratios()),
    "logit": lambda: (ll.logit, 0.5),
    "inverse_logit": lambda: (ll.inverse_logit, 0),
    "odds": lambda: (ll.odds, 0.5),
    "balance": lambda: (ll.balance, ROWS, "y"),
    "stand_metrics": lambda: (ll.stand_metrics, ll.example("pines")[:50]),
    "Firth": lambda: (ll.Firth,),
    "Pql": lambda: (ll.Pql, 1),
    "Bayes": lambda: (ll.Bayes,),
    "predict": lambda: (plain().predict,),
    "simulate": lambda: (plain().simulate,),
    "effect": lambda: (plain().effect, "x"),
    "marginal_effects": lambda: (plain().marginal_effects,),
    "solve": lambda: (plain().solve, "x", 0.5),
    "abundance": lambda: (plain().abundance, ROWS, {"plots": [9], "sampled": [6]}, "n", "g"),
    "evaluate": lambda: (plain().evaluate,),
    "save": lambda: (plain().save, "again.json"),
    "export": lambda: (plain().export, "model.py", "typical"),
}


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    ROWS.to_csv("rows.csv", index=False)
    plain().save("model.json")


@pytest.mark.parametrize("name", CALLS)
def test_each_argument_of_a_call(name):
    call, *usual = CALLS[name]()
    signature = inspect.signature(call)
    given, refused = signature.bind(*usual).arguments, 0
    for option in signature.parameters:
        for value in WRONG:
            refused += attempt(lambda: call(**given | {option: value}))[1] is not None  # noqa: B023
    assert refused >= len(signature.parameters)


@pytest.mark.parametrize("word", ["", "\udcff", "~nobody9/x", "x" * 300, "."])
def test_odd_words_on_the_command_line(word):
    assert run(["fit", word, "y ~ x"]) == run(["fit", "rows.csv", word]) == run(["predict", word, "rows.csv"]) == 2
    assert run(["fit", "rows.csv", "y ~ x", f"--missing={word}"]) == 0
