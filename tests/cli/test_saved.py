"""A published equation, a balanced sample and the score of a saved model, from the terminal."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close

import logitlab as ll

PINES = ll.example("pines").iloc[:600]
FORMULA = "dead ~ I(1/dbh) + I(years == 4) + species"
COEF = {"(Intercept)": -4.0, "I(1/dbh)": 9.0, "I(years == 4)TRUE": 0.2, "speciespine": -0.5}
TYPED = " ".join(f'--coef "{term}={value}"' for term, value in COEF.items())
EQUATION = f'from-coefficients "{FORMULA}" --levels species=birch,pine --save model.json'


@pytest.mark.parametrize("coef", [TYPED, "--coef coef.csv"])
def test_a_published_equation(command, coef):
    vcov = pd.DataFrame(np.diag([0.1, 0.2, 0.03, 0.04]), list(COEF), list(COEF))
    vcov.to_csv("vcov.csv")
    pd.Series(COEF).rename_axis("term").to_csv("coef.csv")
    shown, _ = command(f"{EQUATION} {coef} --vcov vcov.csv --variances stand=1.5 --ranges dbh=5,12 --interval years")
    assert "speciespine" in shown
    options = {"levels": {"species": ["birch", "pine"]}, "ranges": {"dbh": (5, 12)}, "interval": "years"}
    expected = ll.from_coefficients(FORMULA, COEF, vcov, {"stand": 1.5}, **options).predict(PINES)
    pd.testing.assert_frame_equal(ll.load("model.json").predict(PINES), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{EQUATION} --coef speciespine=0,5", "decimal point"),
        (f"{EQUATION} --coef speciespine=0.5", "needs (Intercept)"),
        (f"{EQUATION} {TYPED} --coef speciespine=1", "twice"),
        ("balance example:mortality dead --size 9000", "largest they can supply"),
        ("balance example:mortality dead -o a.csv --rest a.csv", "same name"),
    ],
)
def test_bad_input_exits_with_a_message(command, line, message):
    assert message in command(line, status=2)[1]
    assert not list(Path().iterdir())


def test_balancing_and_then_scoring_the_rest(command):
    rows = PINES.assign(tag=[f"{number:05}" for number in range(len(PINES))])
    rows.to_csv("trees.csv", index=False)
    _, notes = command("balance trees.csv dead --size 40 --seed 1 -o sample.csv --rest rest.csv")
    drawn = ll.balance(rows, "dead", size=40, seed=1)
    for name, expected in (("sample.csv", drawn.sample), ("rest.csv", drawn.rest)):
        assert pd.read_csv(name, dtype=str)["tag"].tolist() == expected["tag"].tolist()
    command(f'fit sample.csv "dead ~ dbh" {re.search(r"--prevalence [0-9.]+", notes)[0]} --save model.json')
    shown, _ = command("evaluate model.json rest.csv --recall 0.8 --by stand --format csv --plot scores.png")
    fit = ll.fit("dead ~ dbh", drawn.sample, prevalence=drawn.prevalence)
    expected = fit.evaluate(drawn.rest, {"recall": 0.8}, "stand").table
    close(pd.read_csv(io.StringIO(shown), index_col="measure"), expected, 1e-6, gaps=True)
