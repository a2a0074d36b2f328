"""Each law must be able to fail. So each is given a fault of the kind that it is there to catch."""

import importlib
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from laws.cases import Case
from laws.kinds import Kind
from laws.test_false_alarms import no_more_false_alarms_than_stated
from laws.test_laws import LAWS

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")


def after(change):
    """A fault that alters what a function returns."""
    return lambda sound: lambda *arguments, **options: change(sound(*arguments, **options))


def instead(value):
    return lambda _: lambda *_arguments, **_options: value


def _scores_the_fitted_rows(sound):
    return lambda fitted, new, *options: sound(
        fitted, replace(new, frame=new.frame.assign(z=fitted.table.frame["z"])), *options
    )


def _widened_by_large_values(sound):
    def each_row(uncertainty, predictors, *options):
        found = sound(uncertainty, predictors, *options)
        return found._replace(upper=found.upper + 1e-6 * np.abs(predictors.design.dense).sum(axis=0))

    return each_row


# For each law: the kind of model, the module, the name in it, and what becomes of that function.
FAULTS = {
    0: (Kind(method="ridge"), "analysis.selection.search", "require_likelihood", instead(None)),
    1: (
        Kind(terms="offset"),
        "analysis.engine.grid",
        "Grid.scenario",
        after(lambda rows: replace(rows, exposure=None)),
    ),
    2: (
        Kind(terms="offset"),
        "analysis.engine.answers",
        "LinearRows.minus",
        after(lambda rows: rows._replace(offset=0 * rows.offset)),
    ),
    3: (Kind(time="death"), "numerics.likelihood.links", "Link.slope", after(lambda slope: 1.01 * slope)),
    4: (
        Kind(),
        "analysis.engine.crossings",
        "Crossings.limits",
        after(lambda limits: np.where(limits > 0.4, np.inf, limits)),
    ),
    5: (
        Kind(method="laplace", groups="intercept"),
        "models.uncertainty.sampling",
        "Sampler._of_new_groups",
        after(lambda effects: 3 * effects),
    ),
    6: (Kind(), "api.checking", "evaluate", _scores_the_fitted_rows),
    7: (
        Kind(),
        "analysis.scoring.evaluation",
        "typed_threshold",
        lambda _: lambda _tally, threshold: np.ceil(1e4 * threshold) / 1e4,
    ),
    8: (Kind(terms="slopes alone"), "analysis.selection.candidates", "_has_one_coding", instead(True)),
    9: (Kind(terms="raw year"), "models.uncertainty.normal", "NormalUncertainty.each_row", _widened_by_large_values),
    10: (
        Kind(response="weighted"),
        "models.families.binomial",
        "Binomial.outcome",
        lambda sound: lambda *arguments: sound(*arguments[:6]),
    ),
    11: (Kind(), "design.aliasing", "Dependences.broken", after(lambda masks: (masks[0], masks[0]))),
    12: (Kind(time="survival"), "models.options", "link_named", lambda sound: lambda name, _survival: sound(name)),
    13: (Kind(), "models.typical", "Typical.recorded", after(lambda recorded: type(recorded)())),
    14: (Kind(terms="empty cell"), "analysis.engine.answers", "LinearRows.estimable", after(np.ones_like)),
    15: (Kind(), "analysis.engine.grid", "outside_ranges", after(np.zeros_like)),
    16: (Kind(), "design.identity", "RowIdentity.matches", instead(True)),
    17: (
        Kind(terms="interaction"),
        "present.plots.scoring",
        "_with_its_area",
        after(lambda curve: curve.assign(sensitivity=0.95 * curve["sensitivity"])),
    ),
}


def plant(monkeypatch, module, name, fault):
    owner = importlib.import_module(f"logitlab.{module}")
    *path, last = name.split(".")
    owner = reduce(getattr, path, owner)
    monkeypatch.setattr(owner, last, fault(getattr(owner, last)))


@pytest.mark.parametrize("number", LAWS)
def test_a_law_catches_its_planted_fault(number, monkeypatch):
    kind, *fault = FAULTS[number]
    LAWS[number](Case(kind, 1))
    plant(monkeypatch, *fault)
    with pytest.raises((AssertionError, ll.LogitlabError, pytest.fail.Exception)):
        LAWS[number](Case(kind, 1))


def test_the_law_on_false_alarms_catches_checks_that_take_the_rows_as_fixed(monkeypatch):
    plant(monkeypatch, "analysis.checks.run", "follows_individuals", instead(False))
    with pytest.raises(AssertionError):
        no_more_false_alarms_than_stated("a row a survived span")
