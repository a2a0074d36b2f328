"""The binomial likelihood of a design, as an objective for the solver."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from logitlab.numerics.arrays import ABSENT, Floats, RowIndex
from logitlab.numerics.likelihood import rows
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg import blocks
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.numerics.runtime.threads import over_rows

# A fit to every 11th row costs half a pass and saves two or three, once it has enough rows to be stable.
_THINNING = 10
_FEWEST_THINNED_ROWS = 500
_THINNED_ROWS_PER_COLUMN = 50
_ROUGH_TOLERANCE = 1e-4


class RowTerms(NamedTuple):
    """For each row, the values of `rows.general_row`."""

    loglik: Floats
    score: Floats
    curvature: Floats
    curvature_slope: Floats
    information: Floats
    information_slope: Floats


@dataclass(frozen=True)
class Outcome:
    """What a likelihood needs beside the design. Frequency weights are already multiplied into the counts."""

    link: Link
    events: Floats
    trials: Floats
    offset: Floats | None = None
    exposure: Floats | None = None

    @property
    def arrays(self) -> blocks.OutcomeArrays:
        offset = ABSENT if self.offset is None else self.offset
        return self.link.code, self.events, self.trials, offset, ABSENT if self.exposure is None else self.exposure

    @property
    def canonical(self) -> bool:
        """Whether the observed information equals the expected."""
        return self.link.code == rows.LOGIT and self.exposure is None

    def take(self, index: RowIndex) -> "Outcome":
        offset, exposure = (None if part is None else part[index].copy() for part in (self.offset, self.exposure))
        return Outcome(self.link, self.events[index].copy(), self.trials[index].copy(), offset, exposure)

    def row_terms(self, eta: Floats) -> RowTerms:
        """The row function at `eta`, which includes any offset."""
        link, events, trials, _, exposure = self.arrays
        out = np.empty((6, len(events)))
        rows.tabulate_rows(link, np.require(eta, np.float64, ["C", "W"]), events, trials, exposure, out)
        return RowTerms(*out)

    def pearson(self, eta: Floats) -> Floats:
        """Pearson residuals, (y - mP)/sqrt(mP(1 - P))."""
        log_survival = self.link.log_survival(eta) * (1.0 if self.exposure is None else self.exposure)
        chance, survival = -np.expm1(log_survival), np.exp(log_survival)
        excess = self.events * survival - (self.trials - self.events) * chance
        return np.asarray(excess / np.sqrt(self.trials * np.maximum(chance * survival, 1e-300)))

    def saturated(self) -> Floats:
        """Each row's log-likelihood if it were fitted exactly."""
        others = self.trials - self.events
        return np.asarray(
            special.xlogy(self.events, self.events / self.trials) + special.xlogy(others, others / self.trials)
        )

    def deviance_residuals(self, eta: Floats) -> Floats:
        terms = self.row_terms(eta)
        return np.asarray(np.copysign(np.sqrt(2 * np.maximum(self.saturated() - terms.loglik, 0.0)), terms.score))


def log_likelihood(design: Design, outcome: Outcome, *, expected: bool = False) -> newton.Objective:
    """The log-likelihood without binomial coefficients, with the observed or the `expected` information."""
    columns, counts, shape, length = design.arrays, outcome.arrays, (design.width + 1, design.width), design.rows

    def evaluate(coef: Floats) -> newton.Evaluation:
        def part(start: int, stop: int) -> tuple[float, Floats]:
            out = np.empty(shape)
            return blocks.likelihood_pass(columns, counts, coef, expected, start, stop, out), out

        (value, sums), *others = over_rows(part, length)
        for more_value, more_sums in others:
            value += more_value
            sums += more_sums
        return value, sums[-1], sums[:-1]

    return evaluate


def null_start(basis: Basis, outcome: Outcome) -> Floats:
    """Zero slopes, and the intercept that gives about the observed share of events."""
    start = np.zeros(basis.design.width)
    if basis.intercept:
        share = (np.add.reduce(outcome.events) + 0.01) / (np.add.reduce(outcome.trials) + 0.02)
        if outcome.exposure is not None:
            share = min(-math.expm1(math.log1p(-share) / outcome.exposure.mean()), 0.999)
        start[0] = outcome.link.of(share) - (0.0 if outcome.offset is None else outcome.offset.mean())
    return start


def rough_start(basis: Basis, outcome: Outcome) -> Floats:
    """A fit to a share of the rows where there are many, and otherwise `null_start`."""
    start, design = null_start(basis, outcome), basis.design
    if design.rows < _THINNING * max(_FEWEST_THINNED_ROWS, _THINNED_ROWS_PER_COLUMN * design.width):
        return start
    some = slice(None, None, _THINNING + 1)  # An odd step does not fall in with the cycles of a balanced design.
    likelihood = log_likelihood(design.take(some), outcome.take(some))
    anchor = np.eye(design.width)

    def steadied(coef: Floats) -> newton.Evaluation:
        # A standard normal prior keeps the fit finite where the thinned rows are separated or lack a level.
        value, gradient, information = likelihood(coef)
        distance = coef - start
        return value - float(distance @ distance) / 2, gradient - distance, information + anchor

    rough = newton.maximize(steadied, start, 20, _ROUGH_TOLERANCE)
    return rough.point if rough.converged else start


def maximize_likelihood(basis: Basis, outcome: Outcome, start: Floats | None = None) -> newton.Optimum:
    """Maximum likelihood in the basis's coordinates, from a warm `start` if that is given and leads anywhere."""
    objective = log_likelihood(basis.design, outcome)
    optimum = newton.maximize(objective, rough_start(basis, outcome) if start is None else start)
    if not optimum.converged and (start is not None or optimum.steps < 100):
        optimum = newton.maximize(objective, null_start(basis, outcome))
    return optimum
