"""What Moran's I looks like when the model is true.

Residuals are not exchangeable: their variances differ, rare events make them skewed, and fitting makes neighbours
unlike. So the statistic is compared with that of simulated responses, which are fitted as the data were.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.space.neighbours import Neighbours
from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.options import Options
from logitlab.models.resampling import failure_of, simulated_sample
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_replicates

# A variance below this is taken as this, so that a row whose outcome is certain divides nothing by zero.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Pooling:
    """How rows' residuals become places'. `codes` has the place of each row of the table, and `sizes` the divisors."""

    codes: Ints
    sizes: Floats
    neighbours: Neighbours

    def of(self, sample: Sample, excess: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes[sample.table_rows], excess, len(self.sizes)) / self.sizes)


class Compared(NamedTuple):
    """The data's residual at each place, and the statistic of each simulation that could be fitted."""

    residuals: Floats
    simulated: Floats


def excess_events(observed: Observed) -> Floats:
    sample = observed.sample
    return sample.weighted(sample.events - sample.trials * observed.probability)


@dataclass(frozen=True)
class _Linearized:
    """A fit without group effects, as the weighted least squares that it resembles near its estimate.

    Row i has the residual `sd[i]` times its standardized one, and the columns `leverage[i]` times the design's.
    `penalty` is the root of the smooths' penalty, and `inverse` that of the whole normal equations.
    """

    observed: Observed
    pooling: Pooling
    sd: Floats
    leverage: Floats
    penalty: Floats
    inverse: Floats

    @staticmethod
    def of(observed: Observed, weights: Floats, pooling: Pooling) -> "_Linearized":
        sample, outcome, basis = observed.sample, observed.outcome, observed.basis
        variance = np.maximum(observed.variance_of_share, _LEAST_VARIANCE)
        leverage = outcome.link.slope(observed.eta, outcome.exposure) * np.sqrt(sample.frequencies / variance)
        penalty = np.sqrt(weights)[:, None] * basis.transform
        gram = basis.design.gram(leverage**2) + penalty.T @ penalty
        scale = np.sqrt(np.outer(*[np.maximum(np.diag(gram), _LEAST_VARIANCE)] * 2))
        inverse = np.linalg.pinv(gram / scale, hermitian=True) / scale
        sd = sample.trials * np.sqrt(sample.frequencies * variance)
        return _Linearized(observed, pooling, sd, leverage, penalty, inverse)

    def left(self, standardized: Floats, roughness: Floats) -> Floats:
        """The places' residuals after one step of fitting, from coefficients of this standardized `roughness`."""
        design = self.observed.basis.design
        step = self.inverse @ (design.transposed_times(self.leverage * standardized) - roughness @ self.penalty)
        return self.pooling.of(self.observed.sample, self.sd * (standardized - self.leverage * design.times(step)))


def _simulate_linearized(fit: _Linearized, random: np.random.Generator, count: int) -> list[float]:
    """The true smooths are drawn from their penalty, since smoothing leaves a part of them in the residuals."""
    observed, sample, family = fit.observed, fit.observed.sample, fit.observed.family
    trials = np.maximum(np.rint(sample.weighted(sample.trials) if family.independent_trials else sample.trials), 1)
    mean = observed.probability
    plain = observed.outcome.link.plain.probability(observed.eta, observed.outcome.exposure)
    sd = np.sqrt(np.maximum(family.variance(plain, 1 - plain, trials), _LEAST_VARIANCE))
    statistics = []
    for _ in range(count):
        standardized = (family.draw(plain, trials, 1.0, random) - trials * mean) / sd
        residuals = fit.left(standardized, random.standard_normal(len(fit.penalty)))
        statistics.append(fit.pooling.neighbours.moran(residuals))
    return statistics


def by_linearizing(
    fitted: Fitted, units: Observed, pooling: Pooling, replicates: int, seed: int, executor: Executor | None
) -> Compared:
    """The data take the same step as the simulations. At the maximum of a binomial likelihood it changes nothing."""
    estimate = fitted.estimate
    weights = np.zeros(len(estimate.coef)) if estimate.smoothing is None else estimate.smoothing.penalty
    fit = _Linearized.of(units, weights, pooling)
    residuals = fit.left(excess_events(units) / fit.sd, np.sqrt(weights) * estimate.coef)
    batches = run_replicates(
        _simulate_linearized, fit, replicates, seed, batch=20, title="Simulating", executor=executor
    )
    return Compared(residuals, np.concatenate(batches))


class _Refitted(NamedTuple):
    fitted: Fitted
    sample: Sample
    options: Options
    followed: bool
    pooling: Pooling

    def residuals(self, sample: Sample, estimate: Estimate) -> Floats:
        observed = Observed.of(self.fitted, sample, estimate)
        units = observed.per_unit() if self.followed else observed
        return self.pooling.of(units.sample, excess_events(units))


def _simulate_refitted(task: _Refitted, random: np.random.Generator, count: int) -> list[float]:
    statistics = []
    for _ in range(count):
        drawn = simulated_sample(task.fitted, task.sample, random)
        try:
            estimate = refit(drawn, task.options, task.fitted.estimate)
        except LogitlabError as error:
            failure_of(error)
            continue
        statistics.append(task.pooling.neighbours.moran(task.residuals(drawn, estimate)))
    return statistics


def by_refitting(
    fitted: Fitted, followed: bool, pooling: Pooling, replicates: int, seed: int, executor: Executor | None
) -> Compared:
    """With group effects a linear step is not enough, since a small group's effect is far from linear in its rows."""
    sample, estimate = replace(fitted.sample, positions=fitted.sample.table_rows), fitted.estimate
    options = fitted.options.for_refits(estimate)
    if not fitted.method.refits_quickly:
        options = options.with_method(options.method.quick_stand_in(True))
        estimate = refit(sample, options, replace(estimate, draws=None))
    task = _Refitted(replace(fitted, data=None, options=options, estimate=estimate), sample, options, followed, pooling)
    batches = run_replicates(
        _simulate_refitted, task, replicates, seed, batch=10, title="Simulating", executor=executor
    )
    return Compared(task.residuals(sample, estimate), np.concatenate([[], *batches]))
