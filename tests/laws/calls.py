"""What works with what. The manual's table is checked against these lists, and so is every generated kind."""

import logitlab as ll

CALLS = {
    "predict": lambda case: case.fit.predict(case.rows),
    "simulate": lambda case: case.fit.simulate(case.rows, seed=1),
    "evaluate": lambda case: case.fit.evaluate(case.used),
    "odds_ratios": lambda case: case.fit.odds_ratios(kind=case.wald),
    "means": lambda case: case.fit.means("f"),
    "contrasts": lambda case: case.fit.contrasts("f"),
    "effect": lambda case: case.fit.effect("x", kind="adjusted"),
    "solve": lambda case: case.fit.solve("x"),
    "boundary": lambda case: case.fit.boundary("x", "z"),
    "project": lambda case: ll.project(case.fit, case.rows.drop(columns=["y", "fate"]), 2, seed=1),
    "abundance": lambda case: case.fit.abundance(case.rows, count="n"),
    "export": lambda case: case.fit.export("exported.py"),
    "confint": lambda case: case.fit.confint(case.wald),
    "tests": lambda case: case.fit.tests(test="wald"),
    "marginal_effects": lambda case: case.fit.marginal_effects(),
    "residuals": lambda case: case.fit.residuals(),
    "check": lambda case: case.fit.check(seed=1, replicates=19),
    "validate": lambda case: case.fit.validate(ll.holdout("hour > 18"), seed=1),
    "update": lambda case: case.fit.update(". ~ . - z"),
    "select": lambda case: ll.select(case.fit, keep=[term.label for term in case.fresh._fitted.spec.terms]),
    "compare": lambda case: ll.compare(case.fit, case.fit),
}
_NEED_ROWS = {"marginal_effects", "residuals", "check", "validate", "update", "select", "compare"}
# The calls that each kind of fit refuses, under the manual's name for it.
REFUSED = {
    "Maximum likelihood, Firth, quadrature, propagation, Laplace": set(),
    "Ridge, GEE, MQL, PQL": {"select", "compare"},
    "Weighted classes": {"select", "compare"},
    "Bayesian": {"tests", "select"},
    "Beta": {"abundance", "project"},
    "Probit, cloglog, intervals of time, group terms": {"abundance"},
    "Matched sets": {"abundance", "boundary", "export", "marginal_effects", "means", "project", "solve"},
    "Loaded without its rows": _NEED_ROWS,
    "Published": _NEED_ROWS,
    "An average": set(CALLS)
    - {"abundance", "export", "predict", "means", "contrasts", "effect", "marginal_effects", "solve", "boundary"},
}


def refused_by(kind):
    of_its_form = set()
    if kind.link != "logit" or kind.time != "none" or kind.groups != "none":
        of_its_form = REFUSED["Probit, cloglog, intervals of time, group terms"]
    if kind.origin == "published":
        return REFUSED["Published"] | of_its_form
    applies = {
        "Ridge, GEE, MQL, PQL": kind.method in ("ridge", "gee", "mql1", "pql2"),
        "Weighted classes": kind.weighs_classes,
        "Bayesian": kind.method == "bayes",
        "Beta": kind.is_measured,
        "Loaded without its rows": kind.origin == "loaded",
    }
    return of_its_form.union(*(REFUSED[name] for name, holds in applies.items() if holds))


def each_call_answers_or_says_what_to_use(case):
    refused = set()
    for name, call in CALLS.items():
        try:
            assert repr(call(case))
        except ll.NotApplicableError:
            refused.add(name)
        except ll.ConvergenceError:
            assert name == "validate"  # Fewer rows may separate.
    assert refused == refused_by(case.kind)
