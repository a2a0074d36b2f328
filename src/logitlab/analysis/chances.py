"""The chance of the event in given rows, for a typical group or averaged over all groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping, Predictors
from logitlab.models.fitted import Fitted
from logitlab.models.prevalence import class_sizes, log_odds_shift
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import LINKS, Link
from logitlab.numerics.runtime.threads import over_columns
from logitlab.numerics.statistics.distributions import critical_value

# Keeps the link of an averaged probability finite.
_NEAREST_TO_0, _NEAREST_TO_1 = 1e-300, 1 - 1e-16


class Chances(NamedTuple):
    """Probabilities over the rows' exposures. `link` is that of the one-unit probability. All but the first are
    None if no limits were asked for."""

    probability: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    link: Floats | None = None
    link_se: Floats | None = None


def group_sd(groups: Sequence[Grouping], factors: Sequence[Floats]) -> Floats:
    """The SD that all group terms together add to each row's linear predictor."""
    variances = (np.sum((factor.T @ group.effects) ** 2, axis=0) for group, factor in zip(groups, factors, strict=True))
    return np.asarray(np.sqrt(sum(variances)))


def spread_of(fitted: Fitted, predictors: Predictors, target: str) -> Floats | None:
    """The SD to average over for this target; None if the fixed part is the answer."""
    if target == "typical" or not fitted.estimate.groups or fitted.method.population_averaged:
        return None
    return group_sd(predictors.groups, [group.factor for group in fitted.estimate.groups])


def spread_root(fitted: Fitted, predictors: Predictors, sd: Floats) -> Floats:
    """How each row's `sd` moves with the columns of the estimate's root."""
    total = sum(
        np.einsum("an,bn,abm->nm", rows.effects, group.factor.T @ rows.effects, group.factor_root, optimize=True)
        for rows, group in zip(predictors.groups, fitted.estimate.groups, strict=True)
    )
    return np.asarray(total / np.where(sd > 0, sd, np.inf)[:, None])


def on_link_scale(link: Link, probability: Floats) -> Floats:
    return link.of(np.clip(probability, _NEAREST_TO_0, _NEAREST_TO_1))


def as_sampled(fitted: Fitted, probability: Floats, sample: Sample) -> Floats:
    """A population's probabilities as they would be in a sample like this one. Only `prevalence=` changes them."""
    if fitted.options.prevalence is None:
        return probability
    logit = LINKS["logit"]
    return logit.probability(logit.of(probability) + log_odds_shift(*class_sizes(sample), fitted.options.prevalence))


def marginal_chances(
    fitted: Fitted, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
) -> Chances:
    """For the targets "population" and "typical", with Wald limits on the link scale."""
    estimate, link, design = fitted.estimate, fitted.link, predictors.design
    eta, sd = design.times(estimate.coef, predictors.offset), spread_of(fitted, predictors, target)
    if level is None:
        return Chances(averaged(link, eta, sd, exposure, slopes=False).probability)
    critical, variance = critical_value(level, estimate.df), design.row_variances(estimate.root)
    if sd is None:
        se = np.sqrt(variance)
        sides = (0, -critical, critical)
        chance, lower, upper = over_columns(
            lambda side: link.probability(eta + side * se if side else eta, exposure), sides, len(eta)
        )
        return Chances(chance, lower, upper, eta, se)
    moves = spread_root(fitted, predictors, sd)
    shared = sum(
        design.times(column) * move for column, move in zip(estimate.root.T, moves.T, strict=True) if move.any()
    )

    def on_link(times: Floats | None) -> tuple[Floats, Floats, Floats]:
        chance, by_mean, by_sd = averaged(link, eta, sd, times)
        total = by_mean**2 * variance + 2 * by_mean * by_sd * shared + by_sd**2 * np.sum(moves**2, axis=1)
        centre = on_link_scale(link, chance)
        return chance, centre, np.sqrt(np.maximum(total, 0.0)) / link.slope(centre)

    chance, centre, se = on_link(exposure)
    one_unit = (centre, se) if exposure is None else on_link(None)[1:]
    return Chances(
        chance, link.probability(centre - critical * se), link.probability(centre + critical * se), *one_unit
    )
