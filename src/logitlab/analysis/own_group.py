"""Predictions that average over each row's own group's posterior."""

from logitlab.analysis.chances import Chances
from logitlab.design.spec import Predictors
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats


def own_group_chances(fitted: Fitted, predictors: Predictors, exposure: Floats | None, level: float | None) -> Chances:
    raise NotImplementedError
