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
from logitlab.models.families.binomial import Binomial
from logitlab.models.fitted import Fitted
from logitlab.models.population import UNWEIGHTED, ClassWeights
from logitlab.numerics.advancing.design import if_moving
from logitlab.numerics.arrays import Codes, Floats, Ints, take_optional
from logitlab.numerics.likelihood.objective import maximize_likelihood
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.ranking import Ranking, Tally


@dataclass(frozen=True)
class Scored:
    """Scores with each row's events and non-events. `weights` turn those two counts into the population's.

    `clusters` has each row's cluster in every grouping whose rows are not independent. `identity` says which rows of
    which table these are, if they come from one. `small_sample` says whether limits allow for few clusters.
    `copies` has each row's frequency if the row is the unit, and not its trials, as for a beta-binomial count.
    `owners` has each score's row of the sample, if rows were written out by unit of time.
    """

    scores: Floats
    events: Any
    others: Any
    weights: ClassWeights = UNWEIGHTED
    clusters: tuple[Codes, ...] = ()
    identity: RowIdentity | None = None
    small_sample: bool = True
    copies: Floats | None = None
    owners: Ints | None = None

    def by_score(self, by_row: Any) -> Any:
        """One value for each score, from one for each row of the sample."""
        return by_row if self.owners is None else by_row[self.owners]

    def of_rows(self, identity: RowIdentity) -> "Scored":
        return replace(self, identity=replace(identity, rows=self.by_score(identity.rows)))

    def within(self, clusters: tuple[Codes, ...]) -> "Scored":
        """With these further groupings."""
        return replace(self, clusters=(*map(self.by_score, clusters), *self.clusters))

    def take(self, rows: Any) -> "Scored":
        clusters = tuple(codes[rows] for codes in self.clusters)
        return Scored(
            self.scores[rows],
            self.events[rows],
            self.others[rows],
            self.weights,
            clusters,
            None,
            self.small_sample,
            take_optional(self.copies, rows),
        )

    @staticmethod
    def joined(parts: Sequence["Scored"]) -> "Scored":
        return Scored(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.others for part in parts]),
            parts[0].weights,
            tuple(map(np.concatenate, zip(*(part.clusters for part in parts), strict=True))),
            small_sample=parts[0].small_sample,
            copies=None if parts[0].copies is None else np.concatenate([part.copies for part in parts]),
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

    @property
    def dispersion(self) -> float:
        """How many times as much as binomial counts the rows vary about their scores; 1 if trials are the units."""
        if self.copies is None:
            return 1.0
        trials = self.events + self.others
        squares = np.sum((self.events - trials * self.scores) ** 2 / self.copies)
        return float(max(squares, 1e-300) / max(np.sum(trials * self.scores * (1 - self.scores)), 1e-300))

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
    owners = None
    if sample.exposure is not None and (per_unit or fitted.has_note(SPANS)):
        moving = if_moving(sample.design)
        owners = None if moving is None else moving.timeline.owners
        sample = in_units_of_time(sample, fitted.link)
    probability = each_row(fitted, Scenario.of_sample(sample), target).probability
    events, others = sample.weighted(sample.events), sample.weighted(sample.trials - sample.events)
    scored = Scored(probability, events, others, weights, small_sample=fitted.options.small_sample, owners=owners)
    if fitted.family.independent_trials:
        return scored
    return replace(scored, clusters=(sample.table_rows.astype(np.int32),), copies=sample.frequencies)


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
    shift = maximize_likelihood(level, Binomial().outcome_of(replace(sample, offset=eta), fitted.link)).point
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
