"""Scores beside their outcomes, and the measures that need only their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitlab.analysis.engine.answers import each_row
from logitlab.analysis.engine.scenario import Scenario
from logitlab.analysis.scoring.classification import rates
from logitlab.design.identity import RowIdentity
from logitlab.design.sample import Sample
from logitlab.models.exposure import SPANS, deaths_gather_in_short_rows, in_units_of_time
from logitlab.models.fitted import Fitted
from logitlab.models.population import UNWEIGHTED, ClassWeights
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.objective import maximize_likelihood
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.ranking import Ranking, Tally


@dataclass(frozen=True)
class Scored:
    """Scores with each row's events and non-events. `weights` turn those two counts into the population's.

    `clusters` has each row's cluster in every grouping whose rows are not independent. `identity` says which rows of
    which table these are, if they come from one.
    """

    scores: Floats
    events: Any
    others: Any
    weights: ClassWeights = UNWEIGHTED
    clusters: tuple[Codes, ...] = ()
    identity: RowIdentity | None = None

    def take(self, rows: Any) -> "Scored":
        clusters = tuple(codes[rows] for codes in self.clusters)
        return Scored(self.scores[rows], self.events[rows], self.others[rows], self.weights, clusters)

    @staticmethod
    def joined(parts: Sequence["Scored"]) -> "Scored":
        return Scored(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.others for part in parts]),
            parts[0].weights,
            tuple(map(np.concatenate, zip(*(part.clusters for part in parts), strict=True))),
        )

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.scores, self.events, self.others)

    @property
    def has_both_outcomes(self) -> bool:
        return min(self.ranking.sizes) > 0

    @cached_property
    def tally(self) -> Tally:
        scores, events, others = self.ranking.tally()
        return Tally(scores, *self._weighted(events, others))

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """The events and the non-events, on the population's scale."""
        return self._weighted(self.events, self.others)

    def _weighted(self, events: Any, others: Any) -> tuple[Floats, Floats]:
        if self.weights == UNWEIGHTED:
            return np.asarray(events, dtype=np.float64), np.asarray(others, dtype=np.float64)
        return events * self.weights.events, others * self.weights.others


def score(
    fitted: Fitted, sample: Sample, target: str, weights: ClassWeights = UNWEIGHTED, per_unit: bool = False
) -> Scored:
    """The sample's predictions, each over its own interval, or `per_unit` of time.

    If a row's length gives its outcome away, only the second is valid, and it is used.
    """
    if sample.exposure is not None and (per_unit or fitted.has_note(SPANS)):
        sample = in_units_of_time(sample, fitted.link)
    probability = each_row(fitted, Scenario.of_sample(sample), target).probability
    return Scored(probability, sample.weighted(sample.events), sample.weighted(sample.trials - sample.events), weights)


def lengths_reveal_outcomes(fitted: Fitted, sample: Sample) -> bool:
    """Whether the fitted rows, or else these, have one row for each survived span."""
    if sample.exposure is None or fitted.has_note(SPANS):
        return sample.exposure is not None
    if fitted.data is not None and sample is fitted.sample:
        return False
    eta = sample.design.times(fitted.estimate.coef, sample.offset)
    if not sample.has_both_outcomes or sample.exposure.min() == sample.exposure.max():
        return False
    # A model that is too high or too low for these rows would seem to depend on their length, so it is levelled first.
    level = find_basis(Design.of(np.ones((1, sample.rows))), True)
    shift = maximize_likelihood(level, fitted.family.outcome_of(replace(sample, offset=eta), fitted.link)).point
    return deaths_gather_in_short_rows(sample, fitted.link, level.design.times(shift, eta), level.design)


def classify(scored: Scored, threshold: Floats | float) -> dict[str, float]:
    """The four cells and their measures, at one threshold or at one for each row."""
    positive = scored.scores >= threshold
    tp, fp = (float(np.einsum("i,i", counts, positive)) for counts in scored.counts)
    fn, tn = (float(np.einsum("i,i", counts, ~positive)) for counts in scored.counts)
    measures = {name: float(value) for name, value in rates(tp, fp, fn, tn).items()}
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn} | measures


def average_precision(tally: Tally) -> float:
    found = np.flatnonzero(tally.events[::-1])
    tp, fp = np.cumsum(tally.events[::-1][found]), np.cumsum(tally.others[::-1])[found]
    return float(np.einsum("i,i", tally.events[::-1][found], tp / (tp + fp)) / tp[-1])
