"""Predictions that average over each row's own group's posterior.

The limits are for that group's true probability. Its linear predictor is uncertain through the group's effects,
whose posterior may be skewed, and through the parameters, whose errors those effects partly undo.
"""

from itertools import combinations

import numpy as np

from logitlab.analysis.chances import Chances, on_link_scale
from logitlab.design.spec import Grouping, Predictors
from logitlab.models.fitted import Fitted
from logitlab.models.multilevel.posterior import Posterior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.averaging import normal_grid
from logitlab.numerics.distributions import critical_value
from logitlab.numerics.links import Link
from logitlab.numerics.survival import mixed_chances


def own_group_chances(fitted: Fitted, predictors: Predictors, exposure: Floats | None, level: float | None) -> Chances:
    """The mean chance over the posterior of each row's effects. A term whose group is new takes its prior."""
    estimate, link, posterior = fitted.estimate, fitted.link, fitted.posterior
    if any(group.codes.min(initial=0) < 0 for group in predictors.groups):
        posterior = posterior.extended([group.size + 1 for group in predictors.groups], link, estimate)
    own = OwnEffects(posterior, predictors.groups)
    fixed = predictors.design.times(estimate.coef, predictors.offset)
    chance = own.average(link, fixed, exposure)
    if level is None:
        return Chances(chance)
    unsure = _parameter_variance(fitted, predictors, posterior)
    sides = widened(own.distances(critical_value(level)), critical_value(level, estimate.df) ** 2 * unsure)
    lower, upper = (link.probability(fixed + own.mean + side, exposure) for side in sides)
    # The mean of a tiny and very uncertain chance can lie beyond its quantiles, and limits should hold their estimate.
    lower, upper = np.minimum(lower, chance), np.maximum(upper, chance)
    one_unit = chance if exposure is None else own.average(link, fixed, None)
    return Chances(chance, lower, upper, on_link_scale(link, one_unit), np.sqrt(own.variance + unsure))


def widened(distances: Floats, square: Floats) -> Floats:
    """The signed distances from a mean to two limits, once a normal error has added this `square` to each.

    It is exact for a normal posterior, and whenever either source of error dominates.
    """
    return np.asarray(np.sqrt(distances**2 + square) * [[-1.0], [1.0]])


class OwnEffects:
    """The part of each row's linear predictor that its groups' effects add."""

    def __init__(self, posterior: Posterior, groups: tuple[Grouping, ...]) -> None:
        self._table, self._first = posterior.table, groups[0]
        self.mean, variance = np.zeros((2, len(groups[0].codes)))
        for term, rows in zip(posterior.terms, groups, strict=True):
            self.mean += np.einsum("an,na->n", rows.effects, term.mean[rows.codes])
            variance += np.einsum("an,nab,bn->n", rows.effects, term.covariance[rows.codes], rows.effects)
        for pairs, (a, b) in zip(posterior.pairs, combinations(groups, 2), strict=True):
            variance += 2 * np.einsum("an,nab,bn->n", a.effects, pairs.between(a.codes, b.codes), b.effects)
        self.variance: Floats = np.maximum(variance, 0.0)

    def average(self, link: Link, fixed: Floats, exposure: Floats | None) -> Floats:
        table, codes, loading = self._table, self._first.codes, self._first.effects[0]
        if table is None:
            sd = np.sqrt(self.variance)
            rule = normal_grid(link, float(sd.max(initial=0.0)))
            return np.asarray(mixed_chances(link, fixed + self.mean, sd, exposure, rule)[0])
        centre, width = fixed + loading * table.start[codes], loading * table.step[codes]
        return np.asarray(
            mixed_chances(link, centre, width, exposure, (table.nodes, table.weights), codes % len(table.start))[0]
        )

    def distances(self, score: float) -> Floats:
        """From the mean to the quantiles at this normal score on either side (2 × rows)."""
        if self._table is None:
            return np.sqrt(self.variance) * [[score], [score]]
        ends = self._table.at_scores(np.array([[-score, score]])).T[:, self._first.codes] * self._first.effects[0]
        return np.array([self.mean - ends.min(axis=0), ends.max(axis=0) - self.mean])


def _parameter_variance(fitted: Fitted, predictors: Predictors, posterior: Posterior) -> Floats:
    """What the errors of the coefficients and the variances add to the variance of each row's linear predictor."""
    estimate, total = fitted.estimate, np.zeros(predictors.design.rows)
    for j, column in enumerate(estimate.root.T):
        moved = predictors.design.times(column)
        for term, rows in zip(posterior.terms, predictors.groups, strict=True):
            moved += np.einsum("an,an->n", rows.effects, term.drift[..., j].T.take(rows.codes, axis=1))
        total += moved * moved
    for group, rows in zip(estimate.groups, predictors.groups, strict=True):
        if (new := rows.codes < 0).any():  # A new group's effect is as uncertain as its SD is.
            total[new] += np.sum(
                (rows.effects[:, new].T @ group.factor_root.reshape(len(group.factor), -1)) ** 2, axis=1
            )
    return total
