"""Predicted probabilities, with limits made on the link scale."""

from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import NOT_ESTIMABLE, each_row
from logitlab.analysis.engine.question import TARGETS, read_target
from logitlab.analysis.engine.scenario import GivenRows, given_rows
from logitlab.arguments import require_fraction
from logitlab.errors import warn
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.normal import in_known_group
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
    chosen, rows = read_target(fitted, target, default="group"), given_rows(fitted, new, interval)
    warn(rows.notes)
    scenario, answer = rows.scenario, each_row(fitted, rows.scenario, chosen, level)
    columns = {name: rows.in_place(values) for name, values in answer.figures.items()}
    if level is not None:
        columns["extrapolated"] = rows.in_place(answer.extrapolated, False)
        if fitted.estimate.groups:
            columns["target"] = _targets(rows, chosen)
        if fitted.is_timed:
            columns["interval"] = rows.in_place(
                np.ones(scenario.count) if scenario.exposure is None else scenario.exposure
            )
        if fitted.spec.has_gaps:
            columns["remark"] = pd.Series([NOT_ESTIMABLE, ""]).array.take(
                rows.in_place(answer.estimable, True).astype(np.intp)
            )
    if threshold is not None:
        columns["class"] = _classes(fitted, columns["probability"], require_fraction("threshold", threshold, ends=True))
    return pd.DataFrame(columns, rows.frame.index, copy=False)


def _targets(rows: GivenRows, chosen: str) -> Any:
    codes = np.full(rows.scenario.count, TARGETS.index(chosen))
    if chosen == "group":
        codes[~in_known_group(rows.scenario.predictors)] = TARGETS.index("population")
    return pd.Series(TARGETS).array.take(rows.in_place(codes, -1), allow_fill=True)


def labelled(fitted: Fitted, events: Any) -> Any:
    """Zeros and ones as the user's own labels; NaN stays missing."""
    missing = np.isnan(events)
    outcomes = (
        pd.array(list(fitted.response.outcomes())) if missing.any() else pd.Series(fitted.response.outcomes()).array
    )
    return outcomes.take(np.where(missing, -1, events).astype(np.intp), allow_fill=True)


def _classes(fitted: Fitted, probability: Floats, threshold: float) -> Any:
    return labelled(fitted, np.where(np.isnan(probability), np.nan, probability >= threshold))
