"""The centres of scale() and poly() and the knots of ns(), exactly, without a column being held or sorted whole.

Each partition gives a few weighted values that stand for its own. The code for tables in memory learns from those.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.bases import gauss_rule
from logitlab.design.expressions import Evaluator, Unlearned
from logitlab.design.syntax import Call
from logitlab.design.transforms import TRANSFORMS
from logitlab.models.partitioned.passes import Passes
from logitlab.models.partitioned.survey import ReadingPlan
from logitlab.numerics.arrays import Floats

Constants = dict[str, tuple[float, ...]]
# Each pass narrows the search for a knot by about this factor.
_BINS = 2048


def learn_constants(passes: Passes, plan: ReadingPlan, weighted: bool) -> Constants:
    """The constants of all the formula's calls, inner ones first."""
    constants: Constants = {}
    rows = passes.on_pilot(plan.used_rows).rows
    pilot = Evaluator(rows.columns, rows.count, rows.positions, constants)
    while calls := passes.on_pilot(lambda _: _unlearned(plan, pilot)):
        # A spline is summed up by a histogram with these edges, and the others by as many values as their moments need.
        wanted: dict[Call, Any] = {
            call: _first_edges(pilot.argument(call)) if _uses_quantiles(call) else pilot.transform(call).degree + 1
            for call in calls
        }
        while wanted:
            summaries = passes.combined(partial(_summarize, plan, dict(constants), wanted, weighted), _joined)
            for call, (weights, lows, *highs) in summaries.items():
                held = weights > 0
                learned = tuple(map(float, pilot.transform(call).learn(lows[held], weights[held])))
                if highs and len(edges := _finer_edges(learned, lows[held], highs[0][held])):
                    wanted[call] = np.union1d(wanted[call], edges)
                else:
                    constants[call.label] = learned
                    del wanted[call]
    return constants


def _unlearned(plan: ReadingPlan, evaluator: Evaluator) -> list[Call]:
    calls = []
    for node in plan.formula.variables:
        try:
            evaluator.variable(node)
        except Unlearned as error:
            calls.append(error.call)
    return calls


def _first_edges(values: Floats) -> Floats:
    """Quantiles of the pilot. Each has a bin to itself, so that ties are settled at once."""
    quantiles = np.quantile(values, np.linspace(0, 1, _BINS), method="nearest")
    return np.union1d(quantiles, np.nextafter(quantiles, np.inf))


def _finer_edges(knots: tuple[float, ...], lows: Floats, highs: Floats) -> Floats:
    """Edges that divide the bins around the knots, where they hold more than one value. None left means exact."""
    near = np.unique(np.clip(np.searchsorted(lows, knots)[:, None] + np.arange(-2, 2), 0, len(lows) - 1))
    near = near[lows[near] < highs[near]]
    return np.linspace(lows[near], highs[near], _BINS).ravel()


def _summarize(
    plan: ReadingPlan, constants: Constants, wanted: dict[Call, Any], weighted: bool, frame: pd.DataFrame, place: int
) -> dict[Call, tuple[Floats, ...]] | None:
    used = plan.used_rows(frame)
    if not used.rows.count:
        return None
    evaluator = Evaluator(used.rows.columns, used.rows.count, used.rows.positions, constants)
    weights = used.sizes.weights if weighted else None
    return {
        call: _histogram(evaluator.argument(call), detail, weights)
        if _uses_quantiles(call)
        else gauss_rule(evaluator.argument(call), detail, weights)[::-1]
        for call, detail in wanted.items()
    }


def _histogram(values: Floats, edges: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Each bin's weight, least value and greatest value."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    bounds = np.concatenate([[0], np.searchsorted(values, edges), [len(values)]])
    masses = np.diff(bounds).astype(np.float64)
    lows, highs, held = np.full(len(masses), np.inf), np.full(len(masses), -np.inf), masses > 0
    lows[held], highs[held] = values[bounds[:-1][held]], values[bounds[1:][held] - 1]
    if weights is not None:
        masses[held] = np.add.reduceat(weights, bounds[:-1][held])
    return masses, lows, highs


def _uses_quantiles(call: Call) -> bool:
    return TRANSFORMS[call.function].uses_quantiles


def _joined(first: dict[Call, Any], second: dict[Call, Any]) -> dict[Call, tuple[Floats, ...]]:
    """Histograms are joined bin by bin, and weighted values by putting them together."""
    summaries = {}
    for call, own in first.items():
        joins: Any = (np.add, np.minimum, np.maximum) if _uses_quantiles(call) else (np.append, np.append)
        summaries[call] = tuple(join(a, b) for join, a, b in zip(joins, own, second[call], strict=True))
    return summaries
