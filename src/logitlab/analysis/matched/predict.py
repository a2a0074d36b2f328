"""Relative odds, probabilities within sets, and simulated cases."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.simulate import MOST_VALUES
from logitlab.analysis.engine.answers import NOT_ESTIMABLE
from logitlab.analysis.engine.scenario import GivenRows, given_rows
from logitlab.analysis.matched.relative import against_typical, columns_at, comparable_sets, relative_odds
from logitlab.arguments import require_count
from logitlab.design.columns import Column, has_column
from logitlab.design.sets import Layout, read_sets
from logitlab.design.used_rows import UsedRows
from logitlab.errors import DataError, NotApplicableError, OptionError, warn
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.given_total import draw_given_totals, given_totals
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table
from logitlab.wording import listing

_NO_PROBABILITY = "no probability: the row has no set, or no other row there that the model can compare it with"


@dataclass(frozen=True)
class _GivenSets:
    """Of the complete rows, those at `places` lie in sets whose rows can be compared."""

    places: Ints
    layout: Layout

    def among(self, count: int, values: Any) -> Floats:
        """Values in the layout's order, put among all the complete rows."""
        placed = np.full((count, *values.shape[1:]), np.nan)
        placed[self.places] = self.layout.unsorted(values)
        return placed


def predict(fitted: Fitted, new: Table | None, level: float | None) -> pd.DataFrame:
    """One row for each row given. `probability` and `cases` are there if the rows name their sets."""
    rows = given_rows(fitted, new)
    warn(rows.notes)
    count, predictors = rows.scenario.count, columns_at(fitted.spec, rows.frame, rows.positions)
    figures = relative_odds(fitted, against_typical(fitted, predictors, count), level)
    on_link = {name: figures.pop(name) for name in ("link", "link_se") if name in figures}
    remarks = np.where(np.isnan(figures["relative_odds"]), NOT_ESTIMABLE, "").astype(object)
    extrapolated = rows.scenario.outside | (remarks != "")
    if all(has_column(rows.frame, name) for name in fitted.spec.formula.strata):
        sets = _given_sets(fitted, rows, predictors)
        figures["probability"] = sets.among(count, _probabilities(fitted, rows, sets))
        if level is not None:
            figures["cases"] = sets.among(count, sets.layout.counts.cases[sets.layout.counts.codes])
        remarks[np.isnan(figures["probability"]) & (remarks == "")] = _NO_PROBABILITY
    columns = {name: rows.in_place(values) for name, values in (figures | on_link).items()}
    if level is not None:
        columns["extrapolated"] = rows.in_place(extrapolated, False)
        if fitted.spec.has_gaps or (remarks != "").any():
            columns["remark"] = pd.Series(remarks).array.take(rows.in_place(np.arange(count), -1), True, fill_value="")
    return pd.DataFrame(columns, rows.frame.index)


def _probabilities(fitted: Fitted, rows: GivenRows, sets: _GivenSets) -> Floats:
    """For an average of models, the weighted mean of theirs."""
    total, predictors = np.zeros(len(sets.places)), rows.scenario.predictors.take(sets.places)
    for share in fitted.uncertainty.shares(on_link=True) if len(total) else ():
        own = share.own_rows(predictors)
        eta = sets.layout.sorted(own.design.times(share.uncertainty.estimate.coef, own.offset))
        total += share.weight * given_totals(sets.layout.counts, eta).probability
    return total


def _given_sets(fitted: Fitted, rows: GivenRows, predictors: Mapping[str, Column]) -> _GivenSets:
    """A set has as many cases as its response says, if that has both outcomes. Otherwise it has one."""
    positions = np.arange(len(rows.frame)) if rows.positions is None else rows.positions
    codes = read_sets(rows.frame, fitted.spec.formula.strata)[positions]
    events, trials = (values[positions] for values in _outcomes(fitted, rows.frame))
    places = np.flatnonzero(codes >= 0)
    layout = Layout.of(codes[places], events[places], trials[places])
    is_unknown = ~layout.has_both_outcomes
    events[places[layout.of_rows(is_unknown)]] = 0.0
    events[layout.sorted(places)[layout.counts.starts[:-1][is_unknown]]] = 1.0
    layout = Layout.of(codes[places], events[places], trials[places])
    usable = layout.has_both_outcomes & comparable_sets(fitted, {n: c[places] for n, c in predictors.items()}, layout)
    places = places[layout.of_rows(usable)]
    return _GivenSets(places, Layout.of(codes[places], events[places], trials[places]))


def _outcomes(fitted: Fitted, frame: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each row's events and trials, with their copies. A row without a response is one trial, of unknown outcome."""
    events, trials, formula = np.full(len(frame), np.nan), np.ones(len(frame)), fitted.spec.formula
    roles = replace(fitted.options.roles, cluster=None)
    if formula.response is not None and all(has_column(frame, n) for n in (*formula.response.columns, *roles.columns)):
        with suppress(DataError):  # Rows to predict may have a column for the response, with nothing in it yet.
            used = UsedRows(replace(formula, strata=()), frame, roles, {})
            _, *counts, weights = used.response(fitted.response)
            rows = slice(None) if used.rows.positions is None else used.rows.positions
            events[rows], trials[rows] = np.rint(np.multiply(counts, 1.0 if weights is None else weights))
    return events, np.maximum(trials, 1.0)


def simulate(fitted: Fitted, new: Table | None, n: int, seed: int | None) -> pd.DataFrame:
    """Which rows are the cases, with as many in each set as `predict` takes it to have."""
    rows, seed, strata = given_rows(fitted, new), read_seed(seed), fitted.spec.formula.strata
    warn(rows.notes)
    if fitted.options.roles.weights is not None and fitted.response.kind != "proportions":
        raise NotApplicableError(
            f"The copies of a row would not all fall alike, so a fit with strata() and {keyword('weights')} cannot "
            "be simulated. Give the rows as counts, as in cbind(cases, controls)."
        )
    if not all(has_column(rows.frame, name) for name in strata):
        raise DataError(f"Cases are drawn within sets, so these rows need {listing(strata)}. Add that.", columns=strata)
    if require_count("n", n) * rows.scenario.count > MOST_VALUES // 10:
        raise OptionError(f"That would be more than {MOST_VALUES // 10:,} values. Simulate fewer at a time.")
    sets = _given_sets(fitted, rows, columns_at(fitted.spec, rows.frame, rows.positions))
    counts, predictors = sets.layout.counts, rows.scenario.predictors.take(sets.places)
    eta = sets.layout.sorted(predictors.design.times(fitted.estimate.coef, predictors.offset))
    values: Any = np.empty((0, n))
    if len(eta):
        values = draw_given_totals(counts, eta, n, np.random.default_rng(seed)).T
    if fitted.response.kind == "proportions":
        values = values / counts.trials[:, None]
    values = (
        sets.layout.unsorted(values) if len(eta) == rows.scenario.count else sets.among(rows.scenario.count, values)
    )
    frame = pd.DataFrame(rows.in_place(values), rows.frame.index, [f"sim_{number + 1}" for number in range(n)])
    frame.attrs["seed"] = seed
    return frame
