"""The laws on generated fits with strata(), which predict relative odds and probabilities within sets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from laws.calls import CALLS, REFUSED
from laws.kinds import TERMS
from support import close

import logitlab as ll
from logitlab.present.export import as_json
from logitlab.present.style import pictures_of

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

STRUCTURES = [name for name in TERMS if name != "nested factor" and not name.startswith("smooths")]
OPTIONS = {
    "cases": ("one", "several"),
    "response": ("0/1", "words", "weighted", "counts"),
    "errors": ("model", "cluster"),
}
ROWS = ("complete", "missing", "subset")
FIGURES = ["relative_odds", "lower", "upper", "probability"]


class Case:
    """Unequal sets in mixed order, some with one outcome. The year and `wet` are the same within a set."""

    def __init__(self, structure, cases, response, errors, rows, seed):
        random, sets = np.random.default_rng(seed), 150
        codes = random.permutation(np.arange(sets).repeat(random.integers(2, 7, sets)))
        count = len(codes)
        frame = pd.DataFrame({"set": codes, "animal": codes % 11, "year": 2000 + codes % 7, "wet": codes // 2 % 2})
        frame = frame.assign(x=random.normal(size=count), z=random.uniform(1, 5, count), effort=random.random(count))
        frame = frame.assign(hour=random.uniform(1, 23, count), depth=random.uniform(0.1, 6.9, count))
        frame = frame.assign(f=random.choice(list("abc"), count), dose=random.choice([0, 1, 10], count))
        frame["soil"] = np.where(frame["f"] == "c", "clay", random.choice(["clay", "sand"], count))
        score = 0.6 * frame["x"] + 0.5 * (frame["f"] == "b") + random.gumbel(size=count)
        is_case = score == score.groupby(codes).transform("max") if cases == "one" else score > 0.8
        frame["n"] = random.integers(1, 4, count)
        frame["y"] = np.where(is_case, random.integers(1, frame["n"] + 1), 0) if response == "counts" else 1 * is_case
        self.options = {"weighted": {"weights": "n"}, "counts": {"trials": "n"}}.get(response, {})
        if response == "words":
            frame["y"], self.options = np.where(is_case, "used", "available"), {"event": "used"}
        if errors == "cluster":
            self.options["robust"] = ll.Cluster("animal")
        if rows == "missing":
            frame = frame.assign(x=frame["x"].mask(frame.index % 23 == 0), set=frame["set"].mask(frame.index % 31 == 0))
        if rows == "subset":
            self.options["subset"] = "effort > 0.1"
        self.frame, self.response, self.formula = frame, response, f"y ~ {TERMS[structure]} + strata(set)"
        self.fit = self.refit(frame)
        self.used = frame.loc[self.fit.predict().dropna(subset="probability").index]
        self.fresh, self.rows, self.wald = self.fit, self.used.assign(fate=0), None

    def refit(self, frame, formula=None, **options):
        return ll.fit(formula or self.formula, frame, **self.options | options)


def pytest_generate_tests(metafunc):
    """Every structure, with the other options taking turns so that each pair of them occurs."""
    kinds = []
    for seed, structure in enumerate(STRUCTURES):
        places = (seed // 4 % 2, seed % 4, (seed + seed // 4 + seed // 8) % 2)
        chosen = (values[place] for values, place in zip(OPTIONS.values(), places, strict=True))
        kinds.append((structure, *chosen, ROWS[seed % 3], seed))
    if "kind" in metafunc.fixturenames:
        metafunc.parametrize("kind", kinds, ids=lambda kind: ", ".join(map(str, kind)))


def answers(fit, rows):
    wald = fit.tests("predictors", test="wald").loc[["x", "z"], "p"]
    return np.concatenate([fit.predict(rows)["probability"], wald])


def test_the_laws_hold(kind):
    case = Case(*kind)
    for law in (calls_agree_with_predict, candidates_are_fits, nothing_else_matters, every_result_can_be_shown):
        law(case)


def test_each_call_answers_or_says_what_to_use():
    case = Case("lines", "several", "0/1", "cluster", "complete", seed=1)
    for name in REFUSED["Matched sets"]:
        with pytest.raises(ll.NotApplicableError, match=r"strata\(\)"):
            CALLS[name](case)
    assert all(repr(CALLS[name](case)) for name in CALLS.keys() - REFUSED["Matched sets"])


def calls_agree_with_predict(case):
    """Laws 1, 2, 5, 6, 14 and 15."""
    fit, rows = case.fit, case.used
    found = fit.predict(rows)
    close(found[FIGURES], fit.predict().loc[rows.index, FIGURES], gaps=True)
    copies = rows["n"] if case.response in ("weighted", "counts") else 1
    close((found["probability"] * copies).groupby(rows["set"]).sum(), found["cases"].groupby(rows["set"]).first())
    row = rows[(rows["f"] == "a") & (rows["soil"] == "clay")][:1]
    at = {name: row[name].item() for name in fit._fitted.spec.sources if name != "x"}
    along = fit.predict(pd.concat([row] * 3).assign(x=[0.0, 1.0, 9.0]))
    curve = fit.effect("x", at=at | {"x": [1.0, 9.0]}, against=0).table
    close(curve["relative_odds"], along["relative_odds"][1:] / along["relative_odds"].iloc[0])
    assert curve["extrapolated"].tolist() == along["extrapolated"][1:].tolist() == [False, True]
    levels = fit.predict(pd.concat([row] * 2).assign(f=["a", "b"]))["relative_odds"]
    at = {name: value for name, value in at.items() if name != "f"} | {"x": row["x"].item()}
    close(fit.contrasts("f", at=at).table["odds_ratio"].iloc[0], levels.iloc[1] / levels.iloc[0])
    close(fit.evaluate(rows).table, fit.evaluate().table)
    if case.response != "weighted":
        mean, share = fit.simulate(rows, 300, seed=1).mean(axis=1) / copies, found["probability"]
        assert (np.abs(mean - share) < 5 * np.sqrt(share * (1 - share) / 300) + 0.01).all()
    if "f * soil" in case.formula:
        empty = fit.predict(pd.concat([row] * 2).assign(f="c", soil=["clay", "sand"]))
        assert empty["probability"].isna().all()
        assert empty["relative_odds"].isna().tolist() == [False, True]


def candidates_are_fits(case):
    """Law 8."""
    selection = ll.select(case.fit, criterion="bic")
    last = selection.table.iloc[-1]
    close([last["bic"], selection.best.bic], [case.refit(case.used, last["formula"]).bic] * 2)
    smaller = case.refit(case.used, "y ~ strata(set)")
    table = ll.compare(smaller, case.refit(case.used))
    close(table["bic"], [smaller.bic, case.fit.bic])
    close(ll.average([case.fit]).predict(case.used)[FIGURES], case.fit.predict(case.used)[FIGURES], 1e-6, gaps=True)


def nothing_else_matters(case):
    """Laws 9 to 13."""
    fit, frame, rows = case.fit, case.frame, case.used
    expected = answers(fit, rows)

    def renamed(own):
        labels = own["set"].map(lambda code: f"s{code * 37 % 151:.0f}", na_action="ignore")
        return own.assign(set=labels, year=own["year"] - 2000, f=own["f"].replace({"a": "d"}))

    close(answers(case.refit(renamed(frame)[::-1]), renamed(rows)), expected, 1e-6)
    aliased = case.refit(frame.assign(twin=2 * frame["z"] + frame["animal"]), case.formula + " + twin")
    close(aliased.predict()["probability"], fit.predict()["probability"], 1e-6, gaps=True)
    if case.response in ("weighted", "counts"):
        long = rows.loc[rows.index.repeat(rows["n"])]
        long["y"] = long["y"] if case.response == "weighted" else 1 * (long.groupby(level=0).cumcount() < long["y"])
        written_out = case.refit(long.reset_index(drop=True), weights=None, trials=None)
        close(written_out.summary().table, fit.summary().table, 1e-6)
        close(written_out.evaluate().table, fit.evaluate().table, 1e-6)
    elif "offset" not in case.formula:
        swapped = case.refit(frame, event="available" if case.response == "words" else 0)
        close([*-swapped.coef, *swapped.se, swapped.bic], [*fit.coef, *fit.se, fit.bic], 1e-6)
    fit.save("model.json")
    close(ll.load("model.json").predict(rows)[FIGURES], fit.predict(rows)[FIGURES], 1e-12, gaps=True)
    close(ll.load("model.json", frame).confint(), fit.confint(), 1e-9)
    with pytest.raises(ll.DataError, match="not the rows"):
        ll.load("model.json", frame.assign(set=frame["set"] // 2))


def every_result_can_be_shown(case):
    fit = case.fit
    results = [fit.summary(), fit.odds_ratios(), fit.effect("x", by="f"), fit.effect("f"), fit.residuals()]
    for result in [*results, fit.check(), fit.evaluate(by="animal"), fit.validate(ll.blocks("animal", 3), seed=1)]:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert as_json(result)
        assert all(ll.plot(result, name).axes for name in list(pictures_of(result))[:1])
    assert r"\alpha" in fit.equation("latex")
