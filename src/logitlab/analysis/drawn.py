"""Predictions from the draws of a Bayesian fit."""

from logitlab.analysis.chances import Chances
from logitlab.design.spec import Predictors
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats


def drawn_chances(
    fitted: Fitted, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
) -> Chances:
    raise NotImplementedError
