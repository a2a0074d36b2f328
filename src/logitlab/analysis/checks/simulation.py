"""What the statistics of a check look like when the model is true: simulate a response, refit, and look."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.checks.fit_tests import Patterns, Test, binned_chi_squared, hosmer_lemeshow_bins
from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.effects.simulate import simulated_sample
from logitlab.design.bases import weighted_quantiles
from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.options import with_fixed_nodes
from logitlab.models.resampling import failure_of
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import run_replicates

_ENVELOPE_POINTS = 150
_ENVELOPE_REPLICATES = 100


class Reading(NamedTuple):
    """Pearson's statistic over rows and over patterns, Hosmer and Lemeshow's, and quantiles of |deviance residual|."""

    by_row: float
    by_pattern: float
    binned: float
    ordered: Floats | None


def envelope_shares(nobs: float) -> Floats:
    """Where to read the ordered residuals: at every one, or evenly along the half-normal axis."""
    if nobs <= _ENVELOPE_POINTS:
        return np.linspace(0, 1, max(round(nobs), 2))
    scores = np.linspace(0, special.ndtri(1 - 0.5 / nobs), _ENVELOPE_POINTS)
    return np.asarray(
        np.unique(np.rint((2 * special.ndtr(scores) - 1) / (1 - 1 / nobs) * (nobs - 1))) / (nobs - 1)
    ).clip(0, 1)


def read(observed: Observed, groups: int, patterns: Patterns | None, shares: Floats | None) -> Reading:
    sample = observed.sample
    by_row = by_pattern = float(sample.weighted(observed.pearson**2).sum())
    binned = np.nan
    if sample.groups:
        counts = sample.weighted(sample.events), sample.weighted(sample.trials)
        binned = binned_chi_squared(hosmer_lemeshow_bins(observed.chance, *counts, groups))
    elif sample.weights is not None or patterns is None or len(patterns.examples) < sample.rows:
        # A simulated response may split a weighted row in two, so the patterns are then found again.
        outcome, eta = (patterns if patterns and len(patterns.codes) == sample.rows else Patterns.of(observed)).pooled(
            observed
        )
        by_pattern = float(np.sum(outcome.pearson(eta) ** 2))
    ordered = None if shares is None else weighted_quantiles(np.abs(observed.deviance), shares, sample.weights)
    return Reading(by_row, by_pattern, binned, ordered)


class _Task(NamedTuple):
    fitted: Fitted
    sample: Sample
    groups: int
    patterns: Patterns | None
    shares: Floats
    refitting: bool
    share_for_envelope: float


def _simulate(task: _Task, random: np.random.Generator, count: int) -> list[Reading | str]:
    fitted, readings = task.fitted, list[Reading | str]()
    for replicate in range(count):
        drawn = simulated_sample(fitted, task.sample, random)
        try:
            estimate = refit(drawn, fitted.options, fitted.estimate) if task.refitting else fitted.estimate
        except LogitlabError as error:
            readings.append(failure_of(error))
            continue
        shares = task.shares if replicate < task.share_for_envelope * count else None
        readings.append(read(Observed.of(fitted, drawn, estimate), task.groups, task.patterns, shares))
    return readings


class Reference(NamedTuple):
    """The data's own reading, and those of the simulations that could be refitted."""

    own: Reading
    simulated: list[Reading]
    failed: int
    half_normal: pd.DataFrame | None

    def test(self, statistic: str, df: float | None) -> Test:
        own, others = getattr(self.own, statistic), np.array([getattr(one, statistic) for one in self.simulated])
        if len(others) < self.failed:
            return Test(
                own, df, None, "Most simulated responses could not be refitted, so the data are near separation."
            )
        if np.ptp(others) <= 1e-7 * max(own, 1):
            return Test(own, df, None, "The model leaves the statistic no room to vary.")
        p = (1 + np.sum(others >= own * (1 - 1e-9))) / (1 + len(others))
        failed = f"; {self.failed} more could not be refitted" * bool(self.failed)
        return Test(own, df, float(p), f"By {len(others)} simulations with refitting{failed}.")


def simulate_reference(
    fitted: Fitted,
    observed: Observed,
    groups: int,
    replicates: int,
    seed: int,
    executor: Executor | None,
    refitting: bool = True,
) -> Reference:
    sample = observed.sample
    patterns = None if sample.weights is not None or sample.groups else Patterns.of(observed)
    bare = replace(fitted, data=None, options=replace(with_fixed_nodes(fitted.options, fitted.estimate), robust=None))
    shares = envelope_shares(sample.nobs)
    task = _Task(bare, sample, groups, patterns, shares, refitting, _ENVELOPE_REPLICATES / replicates)
    batch = 10 if sample.groups else 50
    batches = run_replicates(_simulate, task, replicates, seed, batch=batch, title="Simulating", executor=executor)
    simulated = [reading for own in batches for reading in own if not isinstance(reading, str)]
    own, ordered, envelope = (
        read(observed, groups, patterns, shares),
        [r.ordered for r in simulated if r.ordered is not None],
        None,
    )
    if len(ordered) >= 19:
        lower, median, upper = np.quantile(ordered, [0.025, 0.5, 0.975], axis=0)
        expected = special.ndtri((shares * (sample.nobs - 1) + sample.nobs + 0.875) / (2 * sample.nobs + 0.5))
        envelope = pd.DataFrame(
            {"expected": expected, "residual": own.ordered, "lower": lower, "median": median, "upper": upper}
        )
    return Reference(own, simulated, replicates - len(simulated), envelope)
