"""Every call on every kind of fit gives a result that prints, exports and draws, or says why it does not apply."""

import io
import json
import pickle
from functools import cache

import numpy as np
import pytest
from support import attempt, simulated

import logitlab as ll
from logitlab.present.export import as_json
from logitlab.present.style import pictures_of


@cache
def table():
    frame, random = simulated(360), np.random.default_rng(3)
    frame = frame.assign(g=frame.index // 18, h=frame.index // 6, c=frame.index % 9)
    chance = ll.inverse_logit(-1 + 0.9 * frame["x"] + 0.2 * frame["z"] + random.normal(size=20)[frame["g"]])
    frame = frame.assign(y=random.binomial(1, chance), k=random.binomial(frame["n"], chance))
    frame.loc[5, "x"] = np.nan
    return frame


PLAIN, GROUPED = "x + log(z) + f", "x + log(z) + f + (1 | g)"
KINDS = {
    "weighted": (f"y ~ {PLAIN}", {"weights": "w", "link": "probit"}),
    "quasi": ("k ~ x * f + ns(z, 2)", {"trials": "n", "dispersion": "quasi"}),
    "shares": (f"k / n ~ {PLAIN}", {"dispersion": "quasi"}),
    "firth": (f"cbind(k, n - k) ~ 0 + {PLAIN}", {"method": "firth", "weights": "w"}),
    "ridge": (f"y ~ {PLAIN} + offset(w / 9)", {"method": ll.Ridge(1)}),
    "clustered": (f"y ~ {PLAIN}", {"robust": ll.Cluster("g"), "interval": "w", "survival": False}),
    "case-control": (f"y ~ {PLAIN}", {"prevalence": 0.05, "link": "cloglog"}),
    "gee": (f"k ~ {PLAIN}", {"trials": "n", "method": ll.Gee("g")}),
    "quadrature": (f"y ~ {GROUPED}", {"prevalence": 0.1}),
    "slopes": (f"k ~ {PLAIN} + (x | g) + (1 | c)", {"trials": "n"}),
    "nested": (f"k ~ {PLAIN} + (1 | g/h)", {"trials": "n", "method": "laplace", "interval": "w", "survival": False}),
    "mql1": (f"y ~ {GROUPED}", {"method": "mql1"}),
    "pql2": (f"k ~ {GROUPED}", {"trials": "n", "method": "pql2", "dispersion": "quasi"}),
    "bayes": (f"y ~ {GROUPED}", {"method": ll.Bayes(500, seed=1)}),
}
CALLS = {
    "summary": lambda fit: fit.summary(),
    "equation": lambda fit: fit.equation("latex"),
    "confint": lambda fit: fit.confint(),
    "bootstrap": lambda fit: fit.confint("bootstrap", replicates=20, seed=1),
    "odds_ratios": lambda fit: fit.odds_ratios(),
    "tests": lambda fit: fit.tests("drop1"),
    "contrasts": lambda fit: fit.contrasts("f", adjust="holm"),
    "predict": lambda fit: fit.predict(table(), threshold=0.5),
    "effect": lambda fit: fit.effect("x", by="f"),
    "average": lambda fit: fit.effect("f", kind="average"),
    "marginal_effects": lambda fit: fit.marginal_effects(),
    "residuals": lambda fit: fit.residuals(),
    "check": lambda fit: fit.check(seed=1, replicates=19),
    "evaluate": lambda fit: fit.evaluate(table(), by="g"),
    "validate": lambda fit: fit.validate(ll.blocks("g", 2), seed=1),
    "solve": lambda fit: fit.solve("x", 0.3),
    "boundary": lambda fit: fit.boundary("x", "z", 0.3),
    "simulate": lambda fit: fit.simulate(table(), seed=1),
    "select": lambda fit: ll.select(fit),
    "compare": lambda fit: ll.compare(fit, fit),
}
WITHOUT_LIKELIHOOD = {"select", "compare"}
REFUSED = dict.fromkeys(("ridge", "case-control", "gee", "mql1", "pql2"), WITHOUT_LIKELIHOOD)
REFUSED["bayes"] = {"bootstrap", "tests", "select"}
NEED_NO_ROWS = {"summary", "equation", "contrasts", "predict", "evaluate", "solve", "boundary", "simulate"}


@cache
def fitted(kind):
    formula, options = KINDS[kind]
    return attempt(lambda: ll.fit(formula, table(), **options))[0]


def use(result, draw):
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    json.loads(as_json(result))
    for kind in pictures_of(result) if draw else ():
        figure, error, _ = attempt(lambda kind=kind: ll.plot(result, kind))
        assert figure is not None or isinstance(error, ll.NotApplicableError)
        if figure is not None:
            figure.savefig(io.BytesIO(), format="raw", dpi=20)


@pytest.mark.parametrize("kind", KINDS)
def test_every_call(kind):
    import logitlab.present.plots  # noqa: F401

    for name, call in CALLS.items():
        result, error, _ = attempt(lambda call=call: call(fitted(kind)))
        assert isinstance(error, ll.NotApplicableError) if name in REFUSED.get(kind, ()) else error is None, (
            name,
            error,
        )
        if error is None:
            use(result, draw=kind in ("quasi", "clustered", "bayes"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_alike_or_asks_for_its_rows(kind):
    fitted(kind).save("model.json")
    bare, whole = ll.load("model.json"), ll.load("model.json", table())
    assert repr(whole) == repr(fitted(kind))
    assert CALLS["predict"](bare).equals(CALLS["predict"](fitted(kind)))
    for name, call in CALLS.items():
        _, error, _ = attempt(lambda call=call: call(bare))
        assert error is None or (name not in NEED_NO_ROWS and isinstance(error, ll.NotApplicableError)), (name, error)


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_has_every_section(kind):
    from pathlib import Path

    attempt(lambda: fitted(kind).report("report.html", seed=1))
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count("<h2>") == 9
    assert page.count("This does not apply") == (kind in ("slopes", "nested", "pql2"))  # A line has no group terms.
