"""Predictions that average over each row's own group's posterior.

The limits are for that group's true probability. Its linear predictor is uncertain through the group's effects,
whose posterior may be skewed, and through the parameters, whose errors those effects partly undo.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.models.allowance import VarianceError
from logitlab.models.estimate import Estimate
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.row_references import reference_of_rows
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.averaging import Averaged, averaged, mixed
from logitlab.numerics.groups.hazards import NodeGrid
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.distributions import critical_value

# A pooled estimate may lie a standard error or two from the group's own. So allowing for few groups may add this many
# times the variance of the group's own, and no more.
_MOST_UNPOOLED = 3.0


def widened(distances: Floats, square: Floats) -> Floats:
    """The signed distances from a mean to two limits, once a normal error has added this `square` to each.

    It is exact for a normal posterior, and whenever either source of error dominates.
    """
    return np.asarray(np.sqrt(distances**2 + square) * [[-1.0], [1.0]])


def allowance_for_sd(estimate: Estimate, term: int, effects: Floats, variance: Floats, score: float) -> Floats:
    """What the error in a term's SD adds to the posterior `variance` of its effects (q × n), for limits at `score`.

    An SD with standard error s turns a normal quantile z into Student's, as an added variance of (z² + 1)s² would. That
    is held below the standard error of the variance, since s grows without bound as the SD nears zero. The posterior
    SD follows the prior's at the rate (variance / prior)^1.5, so a well-known group needs next to nothing.
    """
    group = estimate.groups[term]
    prior = _variances(group.factor, effects)
    if (few := estimate.variance_error(term)) is not None:
        return _allowance_for_few_groups(few, effects, prior, variance, score)
    square = _variances(group.factor_root.reshape(len(group.factor), -1), effects)
    varies, factor = prior > 0, score**2 + 1
    prior = np.where(varies, prior, 1.0)
    added = factor * square / np.sqrt(1 + factor**2 * square / (4 * prior)) * np.minimum(variance / prior, 1.0) ** 3
    return np.asarray(np.where(varies, added, square))


def _allowance_for_few_groups(
    few: VarianceError, effects: Floats, prior: Floats, variance: Floats, score: float
) -> Floats:
    """The same about REML's variance, with an error that holds at zero too. A prior variance that is too small by d
    makes the posterior variance too small by d (variance / prior)²."""
    shortfall, error = _variances(few.shortfall, effects), _variances(few.error, effects)
    unknown = np.minimum(np.divide(variance, prior, np.ones(len(prior)), where=prior > 0), 1.0)
    restricted, factor = prior + shortfall, score**2 + 1
    bound = np.hypot(4 * restricted / factor, error)
    for_error = np.divide(error**2, bound, np.zeros(len(prior)), where=bound > 0)
    return np.asarray(shortfall * unknown**2 + for_error * unknown**3)


def _variances(root: Floats, effects: Floats) -> Floats:
    return np.asarray(np.einsum("an,an->n", effects, root @ root.T @ effects))


class OwnEffects:
    """The part of each row's linear predictor that its groups' effects add.

    If the posterior and the groups are those of only some terms, `places` says where those are in the formula.
    """

    def __init__(self, posterior: Posterior, groups: tuple[Grouping, ...], places: Sequence[int] = ()) -> None:
        self._places = places or range(len(groups))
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
        for_sds = sum(
            allowance_for_sd(estimate, place, rows.effects, variance, score)
            for place, (_, rows), variance in zip(self._places, self._terms, self._variances, strict=True)
        )
        is_bounded = design is not None and len(estimate.groups) == 1 and estimate.variance_error(0) is not None
        if design is None:
            design = Design.of(np.empty((0, len(added))), np.empty(0, np.intp), width=len(estimate.coef))
        critical = reference_of_rows(estimate, design, self._drifts).critical(level)
        square = critical**2 * added + critical_value(level, estimate.df) ** 2 * for_sds
        if is_bounded:
            square, for_sds = self._held_to_own_rows(square, added, np.asarray(for_sds), critical, score)
        return self.mean + widened(self._distances(score), square), added + for_sds

    def _held_to_own_rows(
        self, square: Floats, added: Floats, for_sds: Floats, critical: Floats, score: float
    ) -> tuple[Floats, Floats]:
        """`square` and `for_sds`, given that a group's rows fix its linear predictor however large the SD may be.

        It matters for a large group where the SD is estimated near zero, since the posterior then hides the group's
        size. The parameters' error beyond the group's own variance comes from predictors far from the group's, and
        keeps its allowance. With several terms there is no such bound: the rows do not tell their effects apart.
        """
        ((term, rows),) = self._terms
        unpooled = term.unpooled_variance(rows.codes, rows.effects)
        own, most = np.minimum(added, unpooled), _MOST_UNPOOLED * unpooled
        bound = critical**2 * (added - own) + score**2 * (own + most)
        return np.minimum(square, bound), np.minimum(for_sds, most)

    def _drifts(self, part: slice) -> Floats:
        """How these rows' mean effects move along the columns of the estimate's root."""
        drifts = (
            np.einsum("an,nam->nm", rows.effects[:, part], term.drift[rows.codes[part]]) for term, rows in self._terms
        )
        return np.asarray(sum(drifts))

    def _distances(self, score: float) -> Floats:
        """From the mean to the quantiles at this normal score on either side (2 × rows)."""
        if self._table is None:
            return np.sqrt(self.variance) * [[score], [score]]
        ends = self._table.at_scores(np.array([[-score, score]])).T[:, self._first.codes] * self._first.effects[0]
        return np.array([self.mean - ends.min(axis=0), ends.max(axis=0) - self.mean])
