"""What every family states about the distribution of the response."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from logitlab.design.sample import Sample
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.outcome import Outcome


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a row's events, given its trials and its mean probability.

    A family gives a row function through `outcome`. With that alone it can be fitted with group terms, penalties and
    sandwich errors. `parameters` are its own, such as a precision, on a scale where any number is valid. Their defaults
    are where the search for them starts.
    """

    parameters: tuple[float, ...] = ()

    name: ClassVar[str]
    # Whether a count of n is n separate 0/1 rows, so that rows may be pooled and split at will.
    independent_trials: ClassVar[bool] = False
    # The tests of `check()` that suit it, by their fields' names.
    checks: ClassVar[frozenset[str]] = frozenset({"pearson_simulated"})

    @abstractmethod
    def outcome(
        self,
        link: Link,
        events: Floats,
        trials: Floats,
        offset: Floats | None = None,
        exposure: Floats | None = None,
        frequencies: Floats | None = None,
    ) -> Outcome:
        """Some rows, with the kind of their row function."""

    @abstractmethod
    def log_constants(self, events: Floats, trials: Floats) -> Floats:
        """For one copy of each row, what the row function leaves out of the log-likelihood."""

    @abstractmethod
    def saturated(self, outcome: Outcome) -> Floats:
        """The row function's greatest value in each row."""

    @abstractmethod
    def variance(self, probability: Floats, complement: Floats, trials: Floats) -> Floats:
        """That of a row's events."""

    @abstractmethod
    def draw(self, probability: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
        """Random events."""

    @abstractmethod
    def cumulative(self, events: Floats, trials: Floats, probability: Floats) -> tuple[Floats, Floats]:
        """The probability of fewer events than these, and of no more."""

    def outcome_of(self, sample: Sample, link: Link) -> Outcome:
        return self.outcome(link, sample.events, sample.trials, sample.offset, sample.exposure, sample.weights)

    def constant(self, sample: Sample) -> float:
        """What turns the sum of the row function into the full log-likelihood."""
        return float(sample.weighted(self.log_constants(sample.events, sample.trials)).sum())

    def pearson(self, outcome: Outcome, eta: Floats) -> Floats:
        """Pearson residuals. Their squares count a row as often as it occurred."""
        probability, complement = outcome.link.both_outcomes(eta, outcome.exposure)
        excess = outcome.events * complement - (outcome.trials - outcome.events) * probability
        residuals = excess / np.sqrt(np.maximum(self.variance(probability, complement, outcome.trials), 1e-300))
        return np.asarray(residuals if outcome.frequencies is None else residuals * np.sqrt(outcome.frequencies))

    def deviance_residuals(self, outcome: Outcome, eta: Floats) -> Floats:
        terms = outcome.row_terms(eta)
        return np.asarray(
            np.copysign(np.sqrt(2 * np.maximum(self.saturated(outcome) - terms.loglik, 0.0)), terms.score)
        )
