"""Whose probability a prediction gives, and so which computation answers."""

import numpy as np

from logitlab.analysis.chances import Chances, marginal_chances
from logitlab.design.spec import Predictors
from logitlab.errors import NotApplicableError, require_choice
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.drawn import drawn_chances
from logitlab.models.uncertainty.own_group import own_group_chances
from logitlab.numerics.arrays import Floats, Mask

TARGETS = ("population", "typical", "group")


def read_target(fitted: Fitted, target: str | None, default: str = "population") -> str:
    """Check a target against the fit. Without group effects, "population" and "typical" are the same."""
    has_effects = bool(fitted.estimate.groups) and not fitted.method.population_averaged
    if target is None:
        return default if has_effects else "population"
    require_choice("target", target, TARGETS)
    if target == "group" and not has_effects:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} already describes the whole population, and adding a group's effect "
            'would overstate it. For target="group", fit with method="quadrature" or "pql2".'
            if fitted.method.population_averaged
            else 'target="group" needs a model with a group term, such as (1 | plot).'
        )
    return target


def in_known_group(predictors: Predictors) -> Mask:
    """The rows that belong to a known group of at least one group term."""
    return np.asarray(np.any([group.codes >= 0 for group in predictors.groups], axis=0))


def chances_of(
    fitted: Fitted, predictors: Predictors, target: str, exposure: Floats | None = None, level: float | None = None
) -> Chances:
    """The chance of the event in each row. Under "group", an effect whose group is new is averaged over its prior."""
    if fitted.estimate.draws is not None:
        return drawn_chances(fitted, predictors, target, exposure, level)
    if target != "group" or not (known := in_known_group(predictors)).any():
        return marginal_chances(fitted, predictors, target, exposure, level)
    if known.all():
        return own_group_chances(fitted, predictors, exposure, level)
    own, others = (
        chances_of(fitted, predictors.take(rows), target, None if exposure is None else exposure[rows], level)
        for rows in (known, ~known)
    )
    order = np.argsort(np.argsort(~known, kind="stable"))
    merged = [
        np.concatenate([a, b])[order] for a, b in zip(own, others, strict=True) if a is not None and b is not None
    ]
    return Chances(*merged)
