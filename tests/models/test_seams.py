"""A family, a penalty and a method that the package does not know. Each is one class and one line in a table."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import close, simulated

import logitlab as ll
from logitlab.models.families.binomial import Binomial
from logitlab.models.families.family import Description, Family
from logitlab.models.methods.method import Method, estimate_at
from logitlab.models.penalties.penalty import Penalty, PenaltyBlock
from logitlab.models.tables import FAMILIES, METHODS
from logitlab.numerics.likelihood.rows import RowValues, row_function


class NaturalKind(NamedTuple):
    natural: float
    along_eta: bool


@row_function(NaturalKind)
def _natural(kind, eta, row):
    """Under the logit link, with P = c + (1 - c) p and c the logistic function of the family's parameter.

    d1 to d3 are the derivatives of the log-likelihood in P, and p1 and p2 those of P in eta. w0 is the derivative of P
    in the direction of the score, and w1 and w2 are those of w0 in eta.
    """
    c, p, others, copies = kind.natural, 1 / (1 + math.exp(-eta)), row.trials - row.events, row.frequency
    mean, rest = c + (1 - c) * p, (1 - c) / (1 + math.exp(eta))
    d1, d2 = row.events / mean - others / rest, -row.events / mean**2 - others / rest**2
    d3 = 2 * (row.events / mean**3 - others / rest**3)
    p1 = p * rest
    p2 = p1 * (1 - 2 * p)
    w0, w1, w2 = (p1, p2, p1 * (1 - 6 * p * (1 - p))) if kind.along_eta else (c * rest, -c * p1, -c * p2)
    return RowValues(
        copies * (row.events * math.log(mean) + others * math.log(rest)),
        copies * d1 * w0,
        -copies * (d2 * p1 * w0 + d1 * w1),
        -copies * ((d3 * p1**2 + d2 * p2) * w0 + 2 * d2 * p1 * w1 + d1 * w2),
        copies * row.trials * p1**2 / (mean * rest),
        math.nan,
    )


@dataclass(frozen=True)
class NaturalMean:
    natural: float

    def both_outcomes(self, eta):
        rest = (1 - self.natural) * special.expit(-np.clip(eta, -300, 300))
        return 1 - rest, rest

    def derivatives(self, eta):
        p = special.expit(np.clip(eta, -300, 300))
        return p * self.both_outcomes(eta)[1], p * self.both_outcomes(eta)[1] * (1 - 2 * p)


@dataclass(frozen=True)
class Natural(Family):
    """A share of the trials has the event whatever the dose. It has a parameter, and a mean of its own shape."""

    name, forms = "natural", (("log_odds",),)
    description = Description("natural-response", "Binomial", "Some trials have the event without any treatment.")

    @property
    def natural(self):
        return float(special.expit(self.parameters[0]))

    def kind(self, mean, along=None):
        return NaturalKind(self.natural, along is None)

    def started(self, sample, link, eta):
        return Natural((-2.0,), self.forms[0])

    def mean_link(self, link):
        return link.with_curve(NaturalMean(self.natural))

    def log_constants(self, events, trials):
        return Binomial().log_constants(events, trials)

    def saturated(self, outcome):
        shares = np.maximum(outcome.events / outcome.trials, self.natural)
        return special.xlogy(outcome.events, shares) + special.xlogy(outcome.trials - outcome.events, 1 - shares)

    def variance(self, probability, complement, trials):
        return trials * (1 - (1 - self.natural) * complement) * (1 - self.natural) * complement

    def draw(self, probability, trials, dispersion, random):
        return Binomial().draw(self.natural + (1 - self.natural) * probability, trials, 1.0, random)

    def tails(self, events, trials, probability):
        return Binomial().tails(events, trials, self.natural + (1 - self.natural) * probability)


@dataclass(frozen=True)
class Fused(Penalty):
    """Pulls the last two coefficients together."""

    weight: float = 1e9
    name, title = "fused", "fused likelihood"

    def blocks(self, problem):
        width = problem.basis.design.width
        return [PenaltyBlock(np.array([width - 2, width - 1]), np.array([[1.0, -1.0]]), self.weight)]


@dataclass(frozen=True)
class OneStep(Method):
    name, title, compared_by = "one_step", "one Newton step", None

    def estimate(self, problem):
        _, gradient, information = problem.expected(np.zeros(problem.basis.design.width))
        return estimate_at(problem, np.linalg.solve(information, gradient), 1)


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setitem(FAMILIES, "natural", Natural)
    monkeypatch.setitem(METHODS, "fused", Fused)
    monkeypatch.setitem(METHODS, "one_step", OneStep)


def use_in_every_way(fit, rows, x, factor):
    for result in (fit.summary(), fit.odds_ratios(), fit.contrasts(factor), fit.effect(x), fit.marginal_effects()):
        assert repr(result)
    assert np.isfinite(fit.confint()).all(axis=None)
    assert fit.check(seed=1, replicates=19).table["p"].notna().any()
    assert 0.5 < fit.validate(ll.folds(3), seed=1).auc < 1
    close(fit.simulate(n=2000, seed=1).mean(axis=1).sum(), (fit.predict()["probability"] * rows["n"]).sum(), 0.01)
    fit.save("model.json")
    close(ll.load("model.json").predict(rows)["upper"], fit.predict(rows)["upper"])


def _with_a_natural_response(spread):
    rows, random = simulated().assign(n=30, plot=np.arange(400) % 40), np.random.default_rng(1)
    eta = 2 * rows["x"] + 0.6 * (rows["f"] == "b") + random.normal(0, spread, 40)[rows["plot"]]
    return rows.assign(k=random.binomial(30, 0.2 + 0.8 * special.expit(eta)))


def test_a_new_family_reaches_its_maximum_and_works_everywhere():
    rows = _with_a_natural_response(0.0)
    fit = ll.fit("k ~ x + f", rows, trials="n", family="natural")
    design = np.column_stack([np.ones(400), rows["x"], rows["f"] == "b", rows["f"] == "c"])

    def means(point):
        return point[4] + (1 - point[4]) * special.expit(design @ point[:4])

    best = optimize.minimize(
        lambda point: -stats.binom.logpmf(rows["k"], 30, means(point)).sum(),
        [0, 2, 0, 0, 0.2],
        bounds=[(None, None)] * 4 + [(0.01, 0.9)],
        tol=1e-13,
    )
    close(fit.loglik, -best.fun, 1e-8)
    close(fit.predict()["probability"], means(best.x), 1e-4)
    use_in_every_way(fit, rows, "x", "f")


def test_a_new_family_gets_group_terms_with_no_further_code():
    """The data were simulated with a slope of 2, an SD of 0.7 and a natural response of 0.2."""
    rows = _with_a_natural_response(0.7)
    fit = ll.fit("k ~ x + f + (1 | plot)", rows, trials="n", family="natural", method="laplace")
    close([fit.coef["x"], fit._fitted.estimate.groups[0].factor[0, 0]], [2, 0.7], 0.2)
    (own,) = fit._fitted.estimate.family_parameters
    assert abs(own.value - special.logit(0.2)) < 3 * np.linalg.norm(own.root)
    (unpooled,) = fit.update("k ~ x + f + factor(plot)", method="ml")._fitted.estimate.family_parameters
    close(np.linalg.norm(own.root), np.linalg.norm(unpooled.root), 0.25)  # Each plot has 300 trials.


def test_a_new_penalty_works_everywhere():
    rows = simulated()
    fit = ll.fit("k ~ x + f", rows, trials="n", method="fused")
    close(fit.coef[:3], ll.fit('k ~ x + I(f != "a")', rows, trials="n").coef, 1e-5)
    use_in_every_way(fit, rows, "x", "f")


def test_a_new_method_works_everywhere():
    rows = simulated()
    fit = ll.fit("k ~ x + f", rows, trials="n", method="one_step")
    # From zero, Newton's step is the least-squares fit to 4 (y - 1/2), weighted by the trials.
    design = (
        np.column_stack([np.ones(400), rows["x"], rows["f"] == "b", rows["f"] == "c"]) * rows[["n"]].to_numpy() ** 0.5
    )
    close(fit.coef, np.linalg.lstsq(design, 4 * (rows["k"] / rows["n"] - 0.5) * rows["n"] ** 0.5)[0])
    use_in_every_way(fit, rows, "x", "f")
    fit.report("report.html", seed=1)
    assert "by one Newton step" in Path("report.html").read_text(encoding="utf-8")
