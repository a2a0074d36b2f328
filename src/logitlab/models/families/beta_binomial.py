"""The beta-binomial family: counts whose probability varies from row to row, as from one dish of seeds to the next."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import DataError, Note
from logitlab.messages import keyword
from logitlab.models.families.binomial import Binomial, random_shares
from logitlab.models.families.family import Description, Family, OwnParameter, RowSpread, Tails
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.likelihood.beta import ALONG_ETA, BetaBinomialKind, Direction
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.likelihood.log_gamma import LARGEST
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.runtime.compile import kernel

# The rounding in a row's log-likelihood grows with its trials, and so does the time to sum a tail.
MOST_TRIALS = 10_000_000
# A search starts where the variance is at least this share above the binomial's, since a spread of 0 is stationary.
_LEAST_START_EXCESS = 0.2
_LARGEST_START_CORRELATION = 0.8
# The spread is zero when it is this near, in standard errors.
_ZERO = 1e-3


@dataclass(frozen=True)
class BetaBinomial(Family):
    """Its one parameter is the `spread`, the precision to the power -1/2.

    So the binomial, whose precision is infinite, is the ordinary point 0, which a search reaches in a few steps.
    """

    name = "betabinomial"
    forms = (("spread",),)
    limiting_family = Binomial.name
    description = Description(
        "beta-binomial",
        "BetaBinomial",
        "The probability varies among rows as a beta distribution, with the same precision in every row.",
    )

    @property
    def precision(self) -> float:
        (spread,) = self.parameters
        return min(spread**-2, LARGEST) if abs(spread) > 1 / LARGEST else LARGEST

    def reported(self) -> list[OwnParameter]:
        (spread,) = self.parameters
        if spread == 0:
            return [OwnParameter("precision", math.inf, np.array([math.nan]))]
        return [OwnParameter("precision", self.precision, np.array([-2 * self.precision / spread]))]

    def kind(self, mean: Any, along: int | None = None) -> BetaBinomialKind:
        precision = self.precision
        direction = ALONG_ETA if along is None else Direction(log_precision=-2 * self.parameters[0] * precision)
        return BetaBinomialKind(mean, precision, math.log(precision), direction)

    def started(self, sample: Sample, link: Link, eta: Floats) -> Family:
        """By the moments of the binomial fit's residuals."""
        _require_a_precision(sample)
        binomial = Binomial()
        outcome = binomial.outcome(link, sample.events, sample.trials, None, sample.exposure)
        several = self.informative_rows(sample)
        excess, others = binomial.pearson(outcome, eta)[several] ** 2 - 1, sample.trials[several] - 1
        copies = sample.frequencies[several]
        # Large rows rule the first estimate and small rows the second. Each kind may have a maximum of its own.
        pooled, by_row = np.sum(copies * excess) / np.sum(copies * others), np.average(excess / others, weights=copies)
        correlation = float(np.clip(max(pooled, by_row), 0.0, _LARGEST_START_CORRELATION))
        spread = max(math.sqrt(correlation / (1 - correlation)), _least_start(sample.trials))
        return replace(self, parameters=(spread,), names=self.forms[0])

    def off_limit(self, parameters: Floats, trials: Floats) -> Floats:
        least = _least_start(trials)
        return np.where(np.abs(parameters) < least / 10, least, parameters)

    def limit(self, errors: Floats, gain: float) -> tuple[Family, Note] | None:
        if abs(self.parameters[0]) > _ZERO * errors[0] and gain > 0:
            return None
        return replace(self, parameters=(0.0,)), _NO_OVERDISPERSION

    def informative_rows(self, sample: Sample) -> Mask:
        return sample.trials > 1

    def row_spread(self, outcome: Outcome, eta: Floats) -> RowSpread:
        """From the variance, which is 1 + (n - 1) / (precision + 1) times the binomial's."""
        rates = np.maximum(outcome.trials - 1, 0.0) / (self.precision + outcome.trials)
        return RowSpread(rates, is_least=self.parameters[0] == 0)

    def log_constants(self, events: Floats, trials: Floats) -> Floats:
        return Binomial().log_constants(events, trials)

    def variance(self, probability: Floats, complement: Floats, trials: Floats) -> Floats:
        return trials * probability * complement * (self.precision + trials) / (self.precision + 1)

    def draw(self, probability: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
        return Binomial().draw(random_shares(probability, 1 / (self.precision + 1), random), trials, 1.0, random)

    def tails(self, events: Floats, trials: Floats, probability: Floats) -> Tails:
        return Tails.of_counts(self._lower_tails, events, trials, probability)

    def _lower_tails(self, events: Floats, trials: Floats, probability: Floats) -> tuple[Floats, Floats]:
        probability = probability.clip(1e-300, 1 - 1e-16)
        logs = self.outcome(LOGIT_LINK, events, trials).row_terms(LOGIT_LINK.of(probability)).loglik
        mass, below = np.exp(logs + self.log_constants(events, trials)), np.empty(len(events))
        _sum_below(events, trials, self.precision * probability, self.precision * (1 - probability), mass, below)
        return np.minimum(below, 1.0), np.minimum(below + mass, 1.0)


_NO_OVERDISPERSION = Note(
    "The precision is estimated as infinite: the counts vary no more than binomial ones do. The coefficients and their "
    "standard errors are those of the binomial model.",
    "infinite_precision",
)


def _least_start(trials: Floats) -> float:
    return math.sqrt(_LEAST_START_EXCESS / float(trials.mean()))


def _require_a_precision(sample: Sample) -> None:
    if sample.trials.max() <= 1:
        raise DataError(
            "A beta-binomial model needs counts out of several trials, and every row here has one. Leave out "
            f"{keyword('family')}, and add a group term such as (1 | dish) for what rows share. For percentages "
            f"without trials, use {keyword('family', 'beta')}.",
            "single_trials",
        )
    if not ((sample.events > 0) & (sample.events < sample.trials)).any():
        raise DataError(
            "In every row all trials have the same outcome, so the precision is zero and each row counts as one trial. "
            f"Model the rows as 0/1, as in (count > 0) ~ ..., without {keyword('family')} and {keyword('trials')}.",
            "zero_precision",
        )
    if sample.trials.max() > MOST_TRIALS:
        raise DataError(
            f"A beta-binomial row may have at most {MOST_TRIALS:,} trials. With so many, the share itself is known "
            f"almost exactly: model count / trials with {keyword('family', 'beta')}.",
            "too_many_trials",
        )


@kernel
def _sum_below(events: Floats, trials: Floats, a: Floats, b: Floats, mass: Floats, out: Floats) -> None:
    """The probability of fewer events, from the `mass` of these: f(k - 1) / f(k) = k (n - k + b) / ((n - k + 1)
    (k - 1 + a)). SciPy sums each row in Python."""
    for i in range(len(events)):
        term, total, k = mass[i], 0.0, events[i]
        # With a ≥ 1 the terms only fall once they have begun to, so the sum can stop where they no longer count.
        while k > 0.5 and (a[i] < 1.0 or term * k > 1e-17 * total):
            term *= k * (trials[i] - k + b[i]) / ((trials[i] - k + 1.0) * (max(k - 1.0, 0.0) + a[i]))
            total += term
            k -= 1.0
        out[i] = total
