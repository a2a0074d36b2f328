"""Predicted probabilities, with limits made on the link scale."""

from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.scenario import Scenario, scenario_of
from logitlab.analysis.engine.targets import TARGETS, chances_of, in_known_group, read_target
from logitlab.errors import require_fraction, warn
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.reading.table import Table


def predict(
    fitted: Fitted,
    new: Table | None,
    target: str | None = None,
    interval: Any = None,
    threshold: float | None = None,
    level: float | None = 0.95,
) -> pd.DataFrame:
    """One row for each row given, in order. A row that lacks a predictor has a missing prediction."""
    chosen, scenario = read_target(fitted, target, default="group"), scenario_of(fitted, new)
    warn(scenario.notes)
    chances = chances_of(fitted, scenario.predictors, chosen, scenario.exposure(interval), level)
    columns = {name: scenario.in_place(values) for name, values in chances._asdict().items() if values is not None}
    if level is not None:
        columns["extrapolated"] = scenario.in_place(scenario.extrapolated, False)
        if fitted.estimate.groups:
            columns["target"] = _targets(scenario, chosen)
    if threshold is not None:
        columns["class"] = _classes(fitted, columns["probability"], require_fraction("threshold", threshold, ends=True))
    return pd.DataFrame(columns, scenario.frame.index, copy=False)


def _targets(scenario: Scenario, chosen: str) -> Any:
    codes = np.full(scenario.count, TARGETS.index(chosen))
    if chosen == "group":
        codes[~in_known_group(scenario.predictors)] = TARGETS.index("population")
    return pd.array(TARGETS, "str").take(scenario.in_place(codes, -1), allow_fill=True)


def labelled(fitted: Fitted, events: Any) -> Any:
    """Zeros and ones as the user's own labels; NaN stays missing."""
    missing = np.isnan(events)
    outcomes = (
        pd.array(list(fitted.response.outcomes())) if missing.any() else pd.Series(fitted.response.outcomes()).array
    )
    return outcomes.take(np.where(missing, -1, events).astype(np.intp), allow_fill=True)


def _classes(fitted: Fitted, probability: Floats, threshold: float) -> Any:
    return labelled(fitted, np.where(np.isnan(probability), np.nan, probability >= threshold))
