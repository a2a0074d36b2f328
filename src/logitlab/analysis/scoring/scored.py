"""Scores beside their outcomes, and the measures that need only their order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitlab.analysis.scoring.classification import rates
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.statistics.ranking import Ranking, Tally


@dataclass(frozen=True)
class Scored:
    """Scores with each row's events and non-events. `weights` turn those two counts into the population's.

    `clusters` has each row's cluster in every grouping whose rows are not independent.
    """

    scores: Floats
    events: Any
    others: Any
    weights: tuple[float, float] = (1.0, 1.0)
    clusters: tuple[Codes, ...] = ()

    def take(self, rows: Any) -> "Scored":
        clusters = tuple(codes[rows] for codes in self.clusters)
        return Scored(self.scores[rows], self.events[rows], self.others[rows], self.weights, clusters)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.scores, self.events, self.others)

    @cached_property
    def tally(self) -> Tally:
        scores, events, others = self.ranking.tally()
        return Tally(scores, *self._weighted(events, others))

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """The events and the non-events, on the population's scale."""
        return self._weighted(self.events, self.others)

    def _weighted(self, events: Any, others: Any) -> tuple[Floats, Floats]:
        if self.weights == (1.0, 1.0):
            return np.asarray(events, dtype=np.float64), np.asarray(others, dtype=np.float64)
        return events * self.weights[0], others * self.weights[1]


def classify(scored: Scored, threshold: Floats | float) -> dict[str, float]:
    """The four cells and their measures, at one threshold or at one for each row."""
    positive, (events, others) = scored.scores >= threshold, scored.counts
    tp, fp, fn, tn = (
        float(np.einsum("i,i", counts, rows)) for rows in (positive, ~positive) for counts in (events, others)
    )
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn} | {
        name: float(value) for name, value in rates(tp, fp, fn, tn).items()
    }


def average_precision(tally: Tally) -> float:
    found = np.flatnonzero(tally.events[::-1])
    tp, fp = np.cumsum(tally.events[::-1][found]), np.cumsum(tally.others[::-1])[found]
    return float(np.einsum("i,i", tally.events[::-1][found], tp / (tp + fp)) / tp[-1])
