"""Tests of a model's fit as a whole. Counts give the answer of their trials written out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.result import Result
from logitlab.design.bases import weighted_quantiles
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.statistics.distributions import chi_squared_p, critical_value, two_sided_p

# Chi-squared holds over patterns if they have this many trials on average and most expect one of each outcome.
_TRIALS_A_PATTERN = 5
_WELL_FILLED = 0.8
# If this many patterns are expected to have an outcome twice, it is no accident that none does.
_MANY_REPEATS = 3
_NOTHING_LEFT = "The model has a coefficient for every distinct prediction, so there is nothing left to test."


@dataclass(frozen=True, repr=False, eq=False)
class Test(Result):
    """One test. Where it does not apply `p` is None, and `remark` says why. `table` holds its `groups`, if any."""

    __test__ = False

    statistic: float | None = None
    df: float | None = None
    p: float | None = None
    remark: str = ""
    groups: int | None = None
    table: pd.DataFrame | None = None


def _counts(observed: Observed) -> tuple[Floats, Floats]:
    """Each row's events and trials, written out."""
    sample = observed.sample
    return sample.weighted(sample.events), sample.weighted(sample.trials)


def hosmer_lemeshow_bins(probability: Floats, events: Floats, trials: Floats, groups: int) -> dict[str, Floats]:
    """Bins between the quantiles of the predictions, closed on the right so that ties stay together."""
    edges = np.unique(
        weighted_quantiles(probability, np.linspace(0, 1, groups + 1), None if (trials == 1).all() else trials)
    )
    bins = np.searchsorted(edges[1:-1], probability)
    size, observed, expected = (
        np.bincount(bins, own, max(len(edges) - 1, 1)) for own in (trials, events, trials * probability)
    )
    columns = {
        "from": edges[: len(size)],
        "to": edges[-len(size) :],
        "n": size,
        "observed": observed,
        "expected": expected,
    }
    return {name: own[size > 0].astype(np.float64) for name, own in columns.items()}


def binned_chi_squared(bins: dict[str, Floats]) -> float:
    variance = bins["expected"] * (1 - bins["expected"] / bins["n"])
    return float(np.sum((bins["observed"] - bins["expected"]) ** 2 / np.maximum(variance, 1e-300)))


def hosmer_lemeshow(observed: Observed, groups: int) -> Test:
    bins = hosmer_lemeshow_bins(observed.probability, *_counts(observed), groups)
    table, used = pd.DataFrame(bins), len(bins["n"])
    if used < 3:
        return Test(remark="There are too few distinct predictions to form three groups.", groups=used, table=table)
    statistic = binned_chi_squared(bins)
    if statistic < 1e-12:
        return Test(remark=_NOTHING_LEFT, groups=used, table=table)
    remark = f"{used} groups were used, not {groups}, since tied predictions are never split." if used < groups else ""
    return Test(statistic, used - 2, float(chi_squared_p(statistic, used - 2)), remark, used, table)


def _left_by_the_fit(observed: Observed, multipliers: Floats) -> tuple[float, float]:
    """The sum of multipliers × (events - expected) and its variance, less what the coefficients can take up.

    At the maximum likelihood they take up none of the sum. Taking it off serves penalized and weighted fits.
    """
    sample, probability = observed.sample, observed.probability
    trials = sample.weighted(sample.trials)
    slope = observed.outcome.link.slope(observed.eta, observed.outcome.exposure)
    explained = observed.basis.design.transposed_times(multipliers * trials * slope) @ observed.root
    whole = float(np.sum(multipliers**2 * trials * probability * (1 - probability)))
    left = whole - float(explained @ explained)
    scores = observed.basis.design.transposed_times(sample.weighted(observed.row_terms.score))
    taken_up = explained @ (scores @ observed.root)
    total = np.sum(multipliers * (sample.weighted(sample.events) - trials * probability)) - taken_up
    return float(total), left if left > 1e-9 * whole else 0.0


def le_cessie(observed: Observed) -> Test:
    """The unweighted sum of squares of le Cessie and van Houwelingen, as Hosmer et al. (1997) give it."""
    total, variance = _left_by_the_fit(observed, 1 - 2 * observed.probability)
    if not variance:
        return Test(remark=_NOTHING_LEFT)
    z = total / variance**0.5
    return Test(z, None, float(two_sided_p(z)))


class Patterns(NamedTuple):
    """Sets of rows with the same predictors: each row's set, and one row of each."""

    codes: Ints
    examples: Ints

    @staticmethod
    def of(observed: Observed) -> "Patterns":
        sample, design = observed.sample, observed.basis.design
        # Two rows that differ anywhere differ in a sum with unrelated multipliers.
        marks = design.times(np.sin(np.arange(1, design.width + 1)), sample.offset)
        codes, distinct = pd.factorize(marks if sample.exposure is None else marks + np.pi * sample.exposure)
        examples = np.empty(len(distinct), np.intp)
        examples[codes] = np.arange(len(codes))
        return Patterns(codes, examples)

    def pooled(self, observed: Observed) -> tuple[Outcome, Floats]:
        events, trials = (np.bincount(self.codes, own).astype(np.float64) for own in _counts(observed))
        exposure = None if observed.outcome.exposure is None else observed.outcome.exposure[self.examples]
        return Outcome.binomial(observed.outcome.link, events, trials, None, exposure), observed.eta[self.examples]


def stop_at_first_outcome(events: Floats, trials: Floats, probability: Floats) -> bool:
    """Whether no set of trials has one of the outcomes twice, although several should: each ran until it came."""
    whole_trials = np.ceil(trials).astype(np.intp)
    outcomes = ((events, probability), (trials - events, 1 - probability))
    return any(
        counts.max() <= 1 and special.bdtrc(1, whole_trials, own).sum() > _MANY_REPEATS for counts, own in outcomes
    )


def pattern_tests(observed: Observed, patterns: Patterns) -> tuple[Test, Test]:
    """Pearson's and the deviance statistic over covariate patterns."""
    outcome, eta = patterns.pooled(observed)
    count, probability = len(eta), observed.probability[patterns.examples]
    df, remark = count - observed.coefficients, ""
    if df < 1:
        remark = "The model has a coefficient for every pattern of predictors, so it fits them exactly."
    elif (
        outcome.trials.mean() < _TRIALS_A_PATTERN
        or np.mean(outcome.trials * np.minimum(probability, 1 - probability) >= 1) < _WELL_FILLED
    ):
        remark = f"The {count:,} patterns of predictors have too few events or trials each for chi-squared to hold."

    def test(residuals: Floats) -> Test:
        statistic = float(np.sum(residuals**2))
        return Test(statistic, df, None if remark else float(chi_squared_p(statistic, df)), remark, count)

    return test(observed.family.pearson(outcome, eta)), test(observed.family.deviance_residuals(outcome, eta))


def pearson_by_moments(observed: Observed, statistic: float, units: Floats, trials: Floats) -> Test:
    """Osius and Rojek's (1992) normal approximation to Pearson's statistic, for many units of few trials.

    Each row is in a unit with so many `trials`, and stands for this many `units`.
    """
    probability = observed.probability.clip(1e-12, 1 - 1e-12)
    variance = (
        2 * np.sum(units * (1 - 1 / trials))
        + _left_by_the_fit(observed, (1 - 2 * probability) / (trials * probability * (1 - probability)))[1]
    )
    df = float(units.sum()) - observed.coefficients
    if variance <= 0 or df < 1:
        return Test(statistic, df, None, "The model leaves the statistic no room to vary.")
    expected = df if trials.max() > 1 else float(units.sum())
    # A scaled chi-squared with these two moments keeps the skew that a normal would lose.
    p = chi_squared_p(statistic * 2 * expected / variance, 2 * expected**2 / variance)
    return Test(statistic, df, float(p), "By a large-sample approximation, in place of simulation.")


def _bins_of_equal_size(probability: Floats, units: Floats) -> Ints:
    total = units.sum()
    count = int(np.clip(round(np.sqrt(total)), 1, 1000))
    places = np.floor(total * np.arange(1, count) / count)
    if (units == 1).all():
        edges = np.sort(probability)[places.astype(np.intp) - 1]
    else:
        order = np.argsort(probability)
        edges = probability[order[np.searchsorted(np.cumsum(units[order]), places)]]
    return np.searchsorted(np.unique(edges), probability)


def binned_residuals(observed: Observed, dispersion: float) -> pd.DataFrame:
    """Mean residuals in about √n bins of the fitted value, each with its 95% band (Gelman & Hill 2007).

    `half_width` comes from the bin's own residuals, and collapses where all its rows have one outcome.
    `expected_half_width` comes from the model, and does not. `outside` and `outside_expected` mark the bins beyond
    each.
    """
    probability, (events, trials), family = observed.probability, _counts(observed), observed.family
    if family.independent_trials:
        units, residuals = trials, events - trials * probability
        squares = events * (1 - probability) ** 2 + (trials - events) * probability**2
    else:  # Each row is one unit, whose residual is that of its share.
        units, excess = observed.sample.frequencies, events / trials - probability
        residuals, squares = units * excess, units * excess**2
    bins = _bins_of_equal_size(probability, units)
    size, *sums = (np.bincount(bins, own) for own in (units, units * probability, residuals, squares))
    fitted, mean, square = (own[size > 0] / size[size > 0] for own in sums)
    variance = dispersion * fitted * (1 - fitted)
    if not family.independent_trials:
        variance = np.bincount(bins, units * observed.variance_of_share)[size > 0] / size[size > 0]
    size = size[size > 0]
    half_width = critical_value(0.95) * np.sqrt(np.maximum(square - mean**2, 0) / np.where(size > 1, size - 1, np.nan))
    columns = {"n": size, "mean_fitted": fitted, "mean_residual": mean, "half_width": half_width}
    expected = critical_value(0.95) * np.sqrt(variance / size)
    distance = np.abs(mean)
    return pd.DataFrame(columns).assign(
        outside=distance > half_width, expected_half_width=expected, outside_expected=distance > expected
    )
