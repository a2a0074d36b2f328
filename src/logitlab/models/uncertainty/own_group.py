"""Predictions that average over each row's own group's posterior.

The limits are for that group's true probability. Its linear predictor is uncertain through the group's effects,
whose posterior may be skewed, and through the parameters, whose errors those effects partly undo.
"""

from itertools import combinations

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.averaging import Averaged, averaged, mixed
from logitlab.numerics.groups.hazards import NodeGrid
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.distributions import critical_value


def widened(distances: Floats, square: Floats) -> Floats:
    """The signed distances from a mean to two limits, once a normal error has added this `square` to each.

    It is exact for a normal posterior, and whenever either source of error dominates.
    """
    return np.asarray(np.sqrt(distances**2 + square) * [[-1.0], [1.0]])


def allowance_for_sd(group: GroupEstimate, effects: Floats, variance: Floats, score: float) -> Floats:
    """What the error in a term's SD adds to the posterior `variance` of its effects (q × n), for limits at `score`.

    An SD with standard error s turns a normal quantile z into Student's, as an added variance of (z² + 1)s² would. That
    is held below the standard error of the variance, since s grows without bound as the SD nears zero. The posterior
    SD follows the prior's at the rate (variance / prior)^1.5, so a well-known group needs next to nothing.
    """
    errors = group.factor_root.reshape(len(group.factor), -1)
    prior, square = (np.einsum("an,an->n", effects, part @ part.T @ effects) for part in (group.factor, errors))
    varies, factor = prior > 0, score**2 + 1
    prior = np.where(varies, prior, 1.0)
    added = factor * square / np.sqrt(1 + factor**2 * square / (4 * prior)) * np.minimum(variance / prior, 1.0) ** 3
    return np.asarray(np.where(varies, added, square))


class OwnEffects:
    """The part of each row's linear predictor that its groups' effects add."""

    def __init__(self, posterior: Posterior, groups: tuple[Grouping, ...]) -> None:
        self._table, self._first = posterior.table, groups[0]
        self._terms = list(zip(posterior.terms, groups, strict=True))
        self.mean, self._variances = np.zeros(len(groups[0].codes)), []
        for term, rows in self._terms:
            self.mean += np.einsum("an,na->n", rows.effects, term.mean[rows.codes])
            self._variances.append(np.einsum("an,nab,bn->n", rows.effects, term.covariance[rows.codes], rows.effects))
        variance = np.sum(self._variances, axis=0)
        for pairs, (a, b) in zip(posterior.pairs, combinations(groups, 2), strict=True):
            variance += 2 * np.einsum("an,nab,bn->n", a.effects, pairs.between(a.codes, b.codes), b.effects)
        self.variance: Floats = np.maximum(variance, 0.0)

    def average(self, link: Link, fixed: Floats, exposure: Floats | None) -> Averaged:
        table, codes, loading = self._table, self._first.codes, self._first.effects[0]
        if table is None:
            return averaged(link, fixed + self.mean, np.sqrt(self.variance), exposure, slopes=False)
        centre, width = fixed + loading * table.start[codes], loading * table.step[codes]
        return mixed(link, NodeGrid(centre, width, codes % len(table.start), table.weights.T), table.nodes, exposure)

    def limits(self, estimate: Estimate, level: float, design: Design | None = None) -> tuple[Floats, Floats]:
        """The limits (2 × rows), and the variance that the parameters' errors add. With the rows' `design` both
        include the error of the fixed part."""
        score, added = critical_value(level), np.zeros(len(self.mean))
        for j, column in enumerate(estimate.root.T):
            moved = np.zeros(len(added)) if design is None else design.times(column)
            for term, rows in self._terms:
                moved += np.einsum("an,an->n", rows.effects, term.drift[..., j].T.take(rows.codes, axis=1))
            added += moved * moved
        for group, (_, rows), variance in zip(estimate.groups, self._terms, self._variances, strict=True):
            added += allowance_for_sd(group, rows.effects, variance, score)
        return self.mean + widened(self._distances(score), critical_value(level, estimate.df) ** 2 * added), added

    def _distances(self, score: float) -> Floats:
        """From the mean to the quantiles at this normal score on either side (2 × rows)."""
        if self._table is None:
            return np.sqrt(self.variance) * [[score], [score]]
        ends = self._table.at_scores(np.array([[-score, score]])).T[:, self._first.codes] * self._first.effects[0]
        return np.array([self.mean - ends.min(axis=0), ends.max(axis=0) - self.mean])
