"""The laws on averages of models, for the generated kinds that have a likelihood."""

import numpy as np
import pytest
from laws import agreement
from laws.calls import CALLS, REFUSED, refused_by
from laws.cases import LIMITS, Case
from laws.invariance import predictions
from laws.kinds import GROUPS
from laws.sample import cost_of, every_pair, holding_every_value
from support import close

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def every_value_once():
    """Few kinds that together hold every value of every option."""
    kinds = [kind._replace(origin="fitted") for kind in every_pair() if kind.origin != "published"]
    kinds = [kind for kind in kinds if "compare" not in refused_by(kind) and kind.method != "bayes"]
    return holding_every_value(kinds, cost_of)


def pytest_generate_tests(metafunc):
    cases = [pytest.param(kind, seed, id=f"{seed}: {kind}") for seed, kind in enumerate(every_value_once())]
    metafunc.parametrize(("kind", "seed"), cases)


def answers(case, model):
    yield predictions(case, model)
    yield predictions(case, model, case.rows.assign(days=3))
    yield model.predict(case.rows)[["link", "extrapolated"]]
    yield model.solve("x", 0.4)[["estimate", "lower", "upper", "extrapolated"]]
    yield model.contrasts("f").table[["odds_ratio", "lower", "upper", "p"]]
    yield model.means("f", weights="proportional").table[LIMITS]
    for target in case.targets:
        yield model.effect("x", by="f", target=target).table[LIMITS]


def test_an_average_of_one_model_is_that_model(kind, seed):
    case = Case(kind, seed)
    alone = ll.average([case.fit])
    close(alone.coef[case.fit.coef.index], case.fit.coef)
    for found, expected in zip(answers(case, alone), answers(case, case.fit), strict=True):
        close(found, expected, 1e-6, gaps=True)
    slopes = (model.marginal_effects().table[["estimate", "se", "lower", "upper", "p"]] for model in (alone, case.fit))
    close(*slopes, 1e-6, gaps=True)


def test_the_laws_hold_for_an_average(kind, seed):
    case = Case(kind, seed)
    response = case.formula.partition("~")[0]
    others = [f"{response} ~ x + f", " + ".join(filter(None, [f"{response} ~ f * x + log(z)", GROUPS[kind.groups]]))]
    methods = [kind.method if kind.groups == "none" else "ml", kind.method]
    fits = [case.fit, *(case.refit(case.used, other, method=own) for other, own in zip(others, methods, strict=True))]
    case.fit, case.kind = ll.average(fits), kind._replace(origin="averaged")
    for target in case.all_targets:
        each = [fit.predict(case.rows, target if fit.method != "ml" else None)[LIMITS] for fit in fits]
        found = case.fit.predict(case.rows, target)
        close(found["probability"], case.fit.weights @ np.array([own["probability"] for own in each]))
        for side in ("lower", "upper"):
            limits = np.array([own[side] for own in each])
            assert ((limits.min(axis=0) - 1e-9 <= found[side]) & (found[side] <= limits.max(axis=0) + 1e-9)).all()
    agreement.effects_are_predictions(case)
    agreement.slopes_are_derivatives(case)
    agreement.roots_give_the_probability(case)
    case.fit.save("average.json")
    for found, expected in zip(answers(case, ll.load("average.json")), answers(case, case.fit), strict=True):
        close(found, expected, 1e-12, gaps=True)
    refused = REFUSED["An average"] | refused_by(kind)
    for name in refused:
        with pytest.raises(ll.NotApplicableError):
            CALLS[name](case)
    assert all(repr(CALLS[name](case)) for name in CALLS.keys() - refused)
