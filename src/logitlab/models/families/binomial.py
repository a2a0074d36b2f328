"""The binomial family: 0/1 rows, counts, and proportions of known trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from logitlab.errors import NotApplicableError
from logitlab.models.families.family import Description, Family, Tails
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.outcome import Outcome


@dataclass(frozen=True)
class Binomial(Family):
    name = "binomial"
    independent_trials = True
    checks = frozenset({"hosmer_lemeshow", "le_cessie", "pearson", "deviance", "pearson_simulated", "overdispersion"})
    description = Description(
        "binomial", "Binomial", "The trials within a row are independent and share one probability."
    )

    def kind(self, mean: Any, along: int | None = None) -> Any:
        return mean

    def outcome(
        self,
        link: Link,
        events: Floats,
        trials: Floats,
        offset: Floats | None = None,
        exposure: Floats | None = None,
        frequencies: Floats | None = None,
    ) -> Outcome:
        if frequencies is not None:
            events, trials = events * frequencies, trials * frequencies
        return Outcome.binomial(link, events, trials, offset, exposure)

    def log_constants(self, events: Floats, trials: Floats) -> Floats:
        constants, mixed = np.zeros(len(events)), np.flatnonzero((events > 0) & (events < trials))
        k, n = events[mixed], trials[mixed]
        constants[mixed] = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return constants

    def saturated(self, outcome: Outcome) -> Floats:
        logliks = np.zeros(len(outcome.events))
        mixed = np.flatnonzero((outcome.events > 0) & (outcome.events < outcome.trials))
        k, n = outcome.events[mixed], outcome.trials[mixed]
        logliks[mixed] = special.xlogy(k, k / n) + special.xlogy(n - k, (n - k) / n)
        return logliks

    def variance(self, probability: Floats, complement: Floats, trials: Floats) -> Floats:
        return trials * probability * complement

    def draw(self, probability: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
        """With a `dispersion` above 1, beta-binomial counts with that times the variance, if the trials allow."""
        if (trials == 1).all():
            return (random.random(probability.shape) < probability).astype(np.float64)
        if (np.abs(trials - np.rint(trials)) > 1e-9).any():
            raise NotApplicableError("Counts cannot be simulated, since the trials are not whole numbers. Round them.")
        if dispersion > 1:
            probability = random_shares(probability, (dispersion - 1) / np.maximum(trials - 1, 1e-9), random)
        return np.asarray(random.binomial(np.rint(trials).astype(np.int64), probability), dtype=np.float64)

    def tails(self, events: Floats, trials: Floats, probability: Floats) -> Tails:
        return Tails.of_counts(_lower_tails, events, trials, probability)


def _lower_tails(events: Floats, trials: Floats, probability: Floats) -> tuple[Floats, Floats]:
    below, through = np.zeros(len(events)), np.exp(special.xlog1py(trials, -probability))
    some = np.flatnonzero(events)
    whole_trials = trials[some].astype(int)
    below[some] = special.bdtr(events[some] - 1, whole_trials, probability[some])
    through[some] = special.bdtr(events[some], whole_trials, probability[some])
    return below, through


def random_shares(mean: Floats, spread: Floats | float, random: np.random.Generator) -> Floats:
    """Beta variates with variance spread × mean × (1 - mean)."""
    size = 1 / np.clip(spread, 1e-12, 1 - 1e-9) - 1
    return np.asarray(random.beta(np.maximum(mean * size, 1e-300), np.maximum((1 - mean) * size, 1e-300)))
