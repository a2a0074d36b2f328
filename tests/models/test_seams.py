"""A family, a penalty and a method that the package does not know. Each is one class and one line in a table."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats
from support import close, data, needs_shared, rdata, reference, simulated

import logitlab as ll
from logitlab.models.families.family import Family
from logitlab.models.methods.method import Method, estimate_at
from logitlab.models.penalties.penalty import Penalty, PenaltyBlock
from logitlab.models.tables import FAMILIES, METHODS
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.rows import RowValues, row_function


class BetaBinomialKind(NamedTuple):
    precision: float


@row_function(BetaBinomialKind)
def _beta_binomial(kind, eta, row):
    """Under the logit link: the sum of log(p φ + j) over the events, and of log((1 - p) φ + j) over the others."""
    p, loglik, first, second, third = 1 / (1 + math.exp(-eta)), 0.0, 0.0, 0.0, 0.0
    for j in range(int(row.trials)):
        is_event = j < row.events
        size = p * kind.precision + j if is_event else (1 - p) * kind.precision + j - row.events
        rate = kind.precision / size if is_event else -kind.precision / size
        loglik += math.log(size / (kind.precision + j))
        first, second, third = first + rate, second - rate**2, third + 2 * rate**3
    slope, skew, copies = p * (1 - p), 1 - 2 * p, row.frequency
    curvature = -copies * (second * slope**2 + first * slope * skew)
    bend = -copies * (third * slope**3 + 3 * second * slope**2 * skew + first * slope * (1 - 6 * slope))
    return RowValues(copies * loglik, copies * first * slope, curvature, bend, curvature, bend)


@dataclass(frozen=True)
class BetaBinomial(Family):
    parameters: tuple = (3.0,)
    name = "betabinomial"

    @property
    def precision(self):
        return math.exp(self.parameters[0])

    def outcome(self, link, events, trials, offset=None, exposure=None, frequencies=None):
        return Outcome(BetaBinomialKind(self.precision), link, events, trials, offset, exposure, frequencies)

    def log_constants(self, events, trials):
        return special.gammaln(trials + 1) - special.gammaln(events + 1) - special.gammaln(trials - events + 1)

    def saturated(self, outcome):
        tried = [outcome.row_terms(np.full(len(outcome.events), eta)).loglik for eta in np.linspace(-8, 8, 161)]
        return np.max(tried, axis=0)

    def variance(self, probability, complement, trials):
        return trials * probability * complement * (self.precision + trials) / (self.precision + 1)

    def draw(self, probability, trials, dispersion, random):
        shares = random.beta(probability * self.precision, (1 - probability) * self.precision)
        return random.binomial(trials.astype(int), shares).astype(float)

    def cumulative(self, events, trials, probability):
        distribution = stats.betabinom(
            trials.astype(int), probability * self.precision, (1 - probability) * self.precision
        )
        return distribution.cdf(events - 1), distribution.cdf(events)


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
    monkeypatch.setitem(FAMILIES, "betabinomial", BetaBinomial)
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


def test_a_new_family_agrees_with_r_and_works_everywhere():
    """R's answers are from glmmTMB(family = betabinomial)."""
    rows = data("orobanche.csv")
    fit = ll.fit("cbind(germ, n - germ) ~ gen * extract", rows, family="betabinomial")
    close(fit.coef, [-0.444559983582399, -0.097390601297381, 0.522143512205291, 0.797924801893667], 1e-4)
    close(fit.se, [0.218255656584478, 0.273668613608132, 0.296822733412455, 0.377954847162635], 1e-3)
    close([fit.loglik, fit.aic], [-53.7667633648684, 117.533526729737], 1e-7)
    close(fit._fitted.family.precision, 79.9003265488103, 1e-3)
    use_in_every_way(fit, rows, "gen", "extract")


@needs_shared
def test_a_new_family_gets_group_terms_with_no_further_code():
    case = reference("beta", "codling_groups")
    fit = ll.fit(case["formula"], rdata("DAAG", "codling"), family="betabinomial", method="laplace")
    close(fit.coef, case["expected"]["coef"], 1e-3)
    close(fit.loglik, case["expected"]["loglik"], 1e-6)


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
