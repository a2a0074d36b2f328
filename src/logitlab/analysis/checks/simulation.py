"""What the statistics of a check look like when the model is true: simulate a response, refit, and look."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.checks.fit_tests import Patterns, Test, binned_chi_squared, hosmer_lemeshow_bins
from logitlab.analysis.checks.residuals import Observed
from logitlab.design.bases import weighted_quantiles
from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError
from logitlab.models.families.family import Family
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.resampling import failure_of, simulated_sample
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import run_replicates
from logitlab.numerics.statistics.smoothing import evenly

_ENVELOPE_POINTS = 150
_ENVELOPE_REPLICATES, _FEWEST_FOR_ENVELOPE = 120, 19
# Simulation with refitting is used up to this many rows, or rows times squared columns.
_MOST_ROWS_SIMULATED, _MOST_SIMULATED_WORK = 5000, 3e6
MOST_GROUPED_ROWS = 20_000
_REPLICATES_WITHOUT_REFITS = 39


class Reading(NamedTuple):
    """Pearson's statistic over rows and over patterns, Hosmer and Lemeshow's, and quantiles of |deviance residual|."""

    by_row: float
    by_pattern: float
    binned: float
    ordered: Floats | None


@dataclass(frozen=True)
class Reference:
    """The data's own reading, and those of the simulations. Unless those were `refitted`, they serve only a picture."""

    own: Reading
    simulated: list[Reading]
    failed: int
    refitted: bool
    quantiles: Floats

    def test(self, statistic: Callable[[Reading], float], df: float | None) -> Test:
        """Large values speak against the model."""
        return self._ranked(statistic(self.own), np.array([statistic(reading) for reading in self.simulated]), df)

    def _ranked(self, own: float, others: Floats, df: float | None) -> Test:
        if len(self.simulated) < self.failed:
            return Test(
                own, df, None, "Most simulated responses could not be refitted, so the data are near separation."
            )
        if np.ptp(others) <= 1e-7 * max(abs(own), 1):
            return Test(own, df, None, "The model leaves the statistic no room to vary.")
        p = (1 + np.sum(others >= own - 1e-9 * abs(own))) / (1 + len(others))
        failed = f"; {self.failed} more could not be refitted" if self.failed else ""
        return Test(own, df, float(p), f"By {len(others)} simulations with refitting{failed}.")

    @cached_property
    def _ordered(self) -> Floats:
        """The data's ordered residuals, and then those of each simulation that has them."""
        return np.array([reading.ordered for reading in (self.own, *self.simulated) if reading.ordered is not None])

    @property
    def half_normal(self) -> pd.DataFrame | None:
        if len(self._ordered) <= _FEWEST_FOR_ENVELOPE:
            return None
        lower, median, upper = np.quantile(self._ordered[1:], [0.025, 0.5, 0.975], axis=0)
        columns = {"residual": self._ordered[0], "lower": lower, "median": median, "upper": upper}
        return pd.DataFrame({"expected": self.quantiles} | columns)

    def envelope_test(self) -> Test:
        """Neighbouring points leave the envelope together, so the whole curve is ranked among the simulated ones."""
        if len(self._ordered) <= _FEWEST_FOR_ENVELOPE:
            return Test(remark="Too few simulated responses could be refitted.")
        spread = np.maximum(self._ordered.std(axis=0), 1e-6)
        distances = np.mean(((self._ordered - self._ordered.mean(axis=0)) / spread) ** 2, axis=1)
        return self._ranked(float(distances[0]), distances[1:], None)


@dataclass(frozen=True)
class _Reader:
    """How to take a reading. `followed` individuals are binned by their risk in one unit of time."""

    bins: int
    followed: bool
    has_counts: bool
    patterns: Patterns | None
    shares: Floats

    def read(self, observed: Observed, with_order: bool) -> Reading:
        ordered = None
        if with_order and not self.followed:
            ordered = weighted_quantiles(np.abs(observed.deviance), self.shares, observed.sample.weights)
        if observed.needs_simulation:
            return Reading(observed.pearson_statistic, np.nan, self._binned(observed), ordered)
        by_row = observed.pearson_statistic if self.has_counts else np.nan
        return Reading(by_row, self._by_pattern(observed), np.nan, ordered)

    def _binned(self, observed: Observed) -> float:
        units = observed.per_unit() if self.followed else observed
        counts = units.sample.weighted(units.sample.events), units.sample.weighted(units.sample.trials)
        return binned_chi_squared(hosmer_lemeshow_bins(units.probability, *counts, self.bins))

    def _by_pattern(self, observed: Observed) -> float:
        # A simulated response may split a weighted row in two, so the patterns are then found again.
        patterns = self.patterns or Patterns.of(observed)
        if observed.sample.weights is None and len(patterns.examples) == observed.sample.rows:
            return observed.pearson_statistic
        return float(np.sum(observed.family.pearson(*patterns.pooled(observed)) ** 2))


class _Task(NamedTuple):
    fitted: Fitted
    sample: Sample
    reader: _Reader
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
        with_order = replicate < task.share_for_envelope * count
        readings.append(task.reader.read(Observed.of(fitted, drawn, estimate), with_order))
    return readings


def simulate_reference(
    fitted: Fitted, observed: Observed, followed: bool, bins: int, replicates: int, seed: int, executor: Executor | None
) -> Reference | None:
    """None where the response cannot be simulated, or the simulations would tell nothing."""
    sample = fitted.sample
    if not fitted.method.refits_quickly or sample.clusters is not None:
        return None
    if not fitted.family.continuous and not has_whole_trials(sample):
        return None
    if followed and not sample.groups:
        return None
    refitting = _can_afford_refits(sample, fitted.family)
    if not refitting:
        if sample.groups or not fitted.population.fairly_sampled:
            return None
        sample = replace(sample.take(evenly(sample.rows, _MOST_ROWS_SIMULATED)), weights=None)
        observed, replicates = Observed.of(fitted, sample, fitted.estimate), _REPLICATES_WITHOUT_REFITS
    patterns = None if sample.weights is not None or observed.needs_simulation else Patterns.of(observed)
    reader = _Reader(bins, followed, sample.trials.max() > 1, patterns, _envelope_shares(sample.nobs))
    bare = replace(fitted, data=None, options=fitted.options.for_refits(fitted.estimate))
    task = _Task(bare, sample, reader, refitting, _ENVELOPE_REPLICATES / replicates)
    batch = 10 if sample.groups else 50
    batches = run_replicates(_simulate, task, replicates, seed, batch=batch, title="Simulating", executor=executor)
    simulated = [reading for own in batches for reading in own if not isinstance(reading, str)]
    quantiles = special.ndtri((reader.shares * (sample.nobs - 1) + sample.nobs + 0.875) / (2 * sample.nobs + 0.5))
    return Reference(reader.read(observed, True), simulated, replicates - len(simulated), refitting, quantiles)


def has_whole_trials(sample: Sample) -> bool:
    """A proportion of one trial has none."""
    counts = sample.trials if sample.trials.max() > 1 else np.append(sample.trials, sample.events)
    return bool(np.abs(counts - np.rint(counts)).max() < 1e-9)


def _can_afford_refits(sample: Sample, family: Family) -> bool:
    written_out = sample.rows if family.independent_trials and (sample.trials == 1).all() else sample.nobs
    if sample.groups:
        return written_out <= MOST_GROUPED_ROWS
    return written_out <= most_rows_refitted(sample)


def most_rows_refitted(sample: Sample) -> int:
    """Without group terms."""
    return int(min(_MOST_ROWS_SIMULATED, _MOST_SIMULATED_WORK / sample.design.width**2))


def _envelope_shares(nobs: float) -> Floats:
    """Where to read the ordered residuals: at every one, or evenly along the half-normal axis."""
    if nobs <= _ENVELOPE_POINTS:
        return np.linspace(0, 1, max(round(nobs), 2))
    scores = np.linspace(0, special.ndtri(1 - 0.5 / nobs), _ENVELOPE_POINTS)
    places = np.unique(np.rint((2 * special.ndtr(scores) - 1) * nobs))
    return np.asarray(places / (nobs - 1)).clip(0, 1)
