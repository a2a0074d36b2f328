"""Each analysing command gives the library's numbers, in every format."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from support import close

import logitlab as ll

GROWTH, FORMULA = ll.example("growth"), "positive ~ temp + ph + factor(salt)"
MODEL = f'example:growth "{FORMULA}" --trials tubes'
FIT = ll.fit(FORMULA, GROWTH, trials="tubes")
PINES = "dead ~ dbh + (1 | stand)"
CASES = {
    f"effect {MODEL} temp --by salt --at ph=5": lambda: FIT.effect("temp", "salt", at={"ph": 5}).table,
    f"effect {MODEL}": lambda: FIT.marginal_effects().table,
    f"effect {MODEL} --by salt": lambda: FIT.marginal_effects(by="salt").table,
    f"tests {MODEL} --kind predictors --test wald": lambda: FIT.tests("predictors", test="wald"),
    f"means {MODEL} salt --by ph --at ph=5,6 --level 0.9": lambda: (
        FIT.means("salt", "ph", at={"ph": [5, 6]}, level=0.9).table
    ),
    f"means {MODEL} ph --at ph=5,6 --subset 'salt < 3 | temp < 15' --weights proportional": lambda: (
        FIT.update(subset="salt < 3 | temp < 15").means("ph", weights="proportional", at={"ph": [5, 6]}).table
    ),
    f"contrasts {MODEL} salt ph --at ph=5,6 --against 2 --against 6.0": lambda: (
        FIT.contrasts(["salt", "ph"], against=[2, 6], at={"ph": [5, 6]}).table
    ),
    f'compare {MODEL} "positive ~ temp"': lambda: ll.compare(FIT, ll.fit("positive ~ temp", GROWTH, trials="tubes")),
    f"select {MODEL} --search all --criterion bic": lambda: ll.select(FIT, "all", "bic").table,
    f"check {MODEL} --seed 1 --groups 8": lambda: FIT.check(8, 1).table,
    f"validate {MODEL} --seed 1 --folds 4 --recall 0.9": lambda: (
        FIT.validate(ll.folds(4), 1, threshold={"recall": 0.9}).table
    ),
    "solve model.json temp 0.2,0.5 --at salt=2": lambda: FIT.solve("temp", [0.2, 0.5], {"salt": 2}),
    "boundary model.json temp ph 0.3 --data example:growth": lambda: FIT.boundary("temp", "ph", 0.3).table,
    f"study percent {MODEL}": lambda: ll.linear_vs_logistic(FORMULA, GROWTH, "tubes").table,
    f"study balance {MODEL} --size 300 --zeros 0.3 0.6 --replicates 50 --seed 1": lambda: (
        ll.balance_study(FORMULA, GROWTH, 300, [0.3, 0.6], 50, 1, trials="tubes").estimates
    ),
    f'study methods example:pines "{PINES}" --methods ml,pql2': lambda: (
        ll.compare_methods(PINES, ll.example("pines"), ["ml", "pql2"]).table
    ),
}


@pytest.mark.parametrize("line", CASES, ids=lambda line: line[:14])
def test_command(command, line):
    FIT.save("model.json")
    expected = CASES[line]().select_dtypes("float")
    close(pd.read_csv(io.StringIO(command(f"{line} --format csv")[0]))[expected.columns], expected, gaps=True)
    assert json.loads(command(f"{line} --format json")[0])
    drawn = not line.startswith("solve")
    command(f"{line} -o page.html" + " --plot picture.png" * drawn)
    assert ("<img" in Path("page.html").read_text("utf-8")) == Path("picture.png").exists() == drawn


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"effect {MODEL} temp --at ph", "NAME=VALUE"),
        (f"effect {MODEL} temp --plot a.doc", ".png, .svg or .pdf"),
        (f"check {MODEL} --plot a.png --picture qq", '"half_normal"'),
        (f"validate {MODEL} --blocks temp --bootstrap 9", "one way"),
        (f"report {MODEL} -o a.pdf", ".html"),
        (f"study balance {MODEL} --zeros half", "takes numbers"),
        (f"compare {MODEL}", "two or more"),
    ],
)
def test_mistakes(command, line, words):
    assert words in command(line, status=2)[1]
    assert not list(Path().iterdir())
