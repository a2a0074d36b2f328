"""The laws on estimates of abundance, for the generated kinds that can be a sightability model."""

import numpy as np
import pandas as pd
import pytest
from laws.calls import refused_by
from laws.cases import Case, with_outcomes
from laws.invariance import _recoded
from laws.kinds import TERMS, Kind
from laws.sample import every_pair, holding_every_value
from support import close

import logitlab as ll
from logitlab.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

STRATA = pd.DataFrame({"observer": list("ABCDEFG"), "plots": [18, 30, 40, 50, 60, 70, 80], "sampled": 18})
FIGURES = ["estimate", "se", "lower", "upper"]


def every_value_once():
    """Few kinds that together hold every value of every option that `abundance` takes."""
    kinds = [kind._replace(link="logit", time="none") for kind in every_pair()]
    kinds += [kind._replace(groups="none", method="bayes" if kind.method == "bayes" else "ml") for kind in kinds]
    kinds = [kind for kind in kinds if kind.can_be_fitted and "abundance" not in refused_by(kind)]
    kinds = [kind for kind in kinds if kind.origin != "published" or kind.method == "ml"]  # It keeps no method.
    # Smooths are slow to refit, so they come only in their plainest kind.
    plainest = [Kind(terms=terms, method="reml") for terms in TERMS if terms.startswith("smooths")]
    kinds = plainest + [kind for kind in kinds if not kind.has_smooths]
    return holding_every_value(kinds)


def pytest_generate_tests(metafunc):
    cases = [pytest.param(kind, seed, id=f"{seed}: {kind}") for seed, kind in enumerate(every_value_once())]
    metafunc.parametrize(("kind", "seed"), cases)


def estimated(fit, survey, **options):
    return fit.abundance(survey, STRATA, "n", stratum="observer", by="wet", **options)


def figures(fit, survey, **options):
    totals, ratios = estimated(fit, survey, **options), estimated(fit, survey, per="w", **options)
    tables = totals.table[FIGURES], totals.strata[FIGURES], ratios.table[FIGURES], totals.changes[["ratio_lower", "p"]]
    return np.concatenate([table.to_numpy().ravel() for table in tables])


def it_agrees_with_predict(case):
    survey, found = case.used, estimated(case.fit, case.used)
    rows = case.fit.predict(survey)
    corrections = 1 + np.exp(-rows["link"] - rows["link_se"] ** 2 / 2)
    plots = survey["observer"].map(STRATA.set_index("observer")["plots"])
    expected = (survey["n"] * corrections * plots / 18).groupby(survey["wet"]).sum()
    close(found.estimate, expected, 1e-3 if case.is_random else 1e-8)
    close(found.groups["probability"], ll.inverse_logit(rows["link"]))
    close(found.strata["estimate"].groupby("wet").sum(), found.estimate)


def nothing_else_changes_it(case):
    expected, error = figures(case.fresh, case.used), 0.1 if case.is_random else 1e-4
    recoded = case.refit(_recoded(case, case.data).sample(frac=1, random_state=1))
    close(figures(recoded, _recoded(case, case.used).sample(frac=1, random_state=2)), expected, error)
    with_twin = case.refit(case.data.assign(twin=2 * case.data["z"] + 1), f"{case.formula} + twin")
    close(figures(with_twin, case.used.assign(twin=2 * case.used["z"] + 1, unused=np.nan)), expected, error)
    swapped = with_outcomes(case.data, 1 - case.data["y"].to_numpy(), case.data["n"] - case.data["k"])
    options = {"prevalence": 1 - case.options["prevalence"]} if "prevalence" in case.options else {}
    mirror = case.refit(swapped, case.formula.replace("0.3 * x + effort", "-0.3 * x - effort"), **options)
    close(figures(mirror, case.used, missed=True), expected, error)


def saving_and_the_command_change_nothing(case):
    case.fit.save("model.json")
    close(figures(ll.load("model.json"), case.used), figures(case.fit, case.used), 1e-12)
    case.used.to_csv("survey.csv", index=False)
    STRATA.to_csv("strata.csv", index=False)
    options = ["--count", "n", "--stratum", "observer", "--by", "wet", "-o", "found.csv"]
    assert run(["abundance", "model.json", "survey.csv", "strata.csv", *options]) == 0
    close(pd.read_csv("found.csv")[FIGURES], estimated(case.fit, case.used).table[FIGURES], 1e-9)


def nothing_is_made_up(case):
    found, outside = estimated(case.fit, case.used), np.arange(len(case.used)) % 50 == 0
    assert not found.groups["extrapolated"].any()
    flagged = estimated(case.fit, case.used.assign(z=np.where(outside, 9.0, case.used["z"])))
    assert flagged.groups["extrapolated"].tolist() == outside.tolist()
    if case.kind.terms == "empty cell":
        with pytest.raises(ll.DataError, match="not estimable"):
            estimated(case.fit, case.used.assign(f="yew", soil="wet"))
    close(ll.plot(found).axes[0].lines[0].get_ydata(), found.estimate)
    assert f"is {found.estimate[0]:,.0f} (95% limits {found.lower[0]:,.0f} to" in repr(found)
    change = found.changes.iloc[0]
    assert (change["p"] < 0.05) == (change["lower"] * change["upper"] > 0)
    assert (change["p"] > 0.05) == (change["ratio_lower"] < 1 < change["ratio_upper"])


def test_the_laws_hold_for_an_abundance(kind, seed):
    case = Case(kind, seed)
    while case.is_random and case.fresh.sampling().medians:
        with pytest.raises(ll.NotApplicableError, match="trials are separated"):
            estimated(case.fit, case.used)
        case = Case(kind, case.seed + 100)
    it_agrees_with_predict(case)
    nothing_else_changes_it(case)
    saving_and_the_command_change_nothing(case)
    nothing_is_made_up(case)
    if "compare" not in refused_by(kind) and not case.is_random:
        close(figures(ll.average([case.fit]), case.used), figures(case.fit, case.used), 1e-6)
