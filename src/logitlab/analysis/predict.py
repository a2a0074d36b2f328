"""Predicted probabilities, with limits made on the link scale."""

from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.scenario import Scenario, scenario_of
from logitlab.errors import require_fraction, warn
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.distributions import critical_value
from logitlab.numerics.threads import over_columns
from logitlab.reading.table import Table


def predict(
    fitted: Fitted, new: Table | None, interval: Any = None, threshold: float | None = None, level: float | None = 0.95
) -> pd.DataFrame:
    """One row for each row given, in order. A row that lacks a predictor has a missing prediction."""
    scenario = scenario_of(fitted, new)
    warn(scenario.notes)
    columns = {name: scenario.in_place(values) for name, values in _limits(fitted, scenario, interval, level).items()}
    if level is not None:
        columns["extrapolated"] = scenario.in_place(scenario.extrapolated, False)
    if threshold is not None:
        columns["class"] = _classes(fitted, columns["probability"], require_fraction("threshold", threshold, ends=True))
    return pd.DataFrame(columns, scenario.frame.index, copy=False)


def _limits(fitted: Fitted, scenario: Scenario, interval: Any, level: float | None) -> dict[str, Floats]:
    estimate, predictors, exposure = fitted.estimate, scenario.predictors, scenario.exposure(interval)
    eta = predictors.design.times(estimate.coef, predictors.offset)
    if level is None:
        return {"probability": fitted.link.probability(eta, exposure)}
    se, critical = np.sqrt(predictors.design.row_variances(estimate.root)), critical_value(level, estimate.df)
    probability, lower, upper = over_columns(
        lambda side: fitted.link.probability(eta + side * se if side else eta, exposure),
        (0, -critical, critical),
        len(eta),
    )
    return {"probability": probability, "lower": lower, "upper": upper, "link": eta, "link_se": se}


def labelled(fitted: Fitted, events: Any) -> Any:
    """Zeros and ones as the user's own labels; NaN stays missing."""
    missing = np.isnan(events)
    outcomes = (
        pd.array(list(fitted.response.outcomes())) if missing.any() else pd.Series(fitted.response.outcomes()).array
    )
    return outcomes.take(np.where(missing, -1, events).astype(np.intp), allow_fill=True)


def _classes(fitted: Fitted, probability: Floats, threshold: float) -> Any:
    return labelled(fitted, np.where(np.isnan(probability), np.nan, probability >= threshold))
