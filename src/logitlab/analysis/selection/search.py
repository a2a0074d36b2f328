"""Choosing terms by an information criterion: stepwise, or all subsets with model averages."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.analysis.selection.candidates import Model, Search
from logitlab.analysis.selection.compare import CRITERIA, akaike_weights, require_likelihood
from logitlab.errors import (
    DataError,
    Note,
    OptionError,
    counted,
    listing,
    require_choice,
)
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value

MOST_SUBSETS = 32_768
# A step must gain more than rounding.
_LEAST_GAIN = 1e-7


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result):
    """`table` has the steps, or all subsets from the best down, and `failed` the candidates that gave no fit.

    For all subsets, `average` counts an absent term as zero, `conditional_average` averages over the models that
    have it, and `importance` is each term's summed weight. `members` marks the terms of each row of `table`.
    """

    best: Fitted
    table: pd.DataFrame
    search: str
    criterion: str
    failed: pd.DataFrame
    members: pd.DataFrame = field(repr=False)
    average: pd.DataFrame | None = None
    conditional_average: pd.DataFrame | None = None
    importance: pd.Series | None = None


def select(
    fitted: Fitted,
    search: str = "stepwise",
    criterion: str = "aic",
    direction: str = "both",
    scope: str | None = None,
    keep: Sequence[str] | str = (),
    level: float = 0.95,
    executor: Executor | None = None,
) -> Selection:
    require_choice("search", search, ("stepwise", "all"))
    require_choice("criterion", criterion, CRITERIA)
    require_choice("direction", direction, ("both", "backward", "forward"))
    require_likelihood(fitted)
    state = Search(fitted, criterion, scope, [keep] if isinstance(keep, str) else keep, executor)
    averages = {}
    if search == "stepwise":
        # Forward from the whole scope has nowhere to go, so it then starts from the least model.
        at_the_top = direction == "forward" and len(state.start) == len(state.terms)
        path = _steps(state, tuple(sorted(state.kept)) if at_the_top else state.start, direction)
        models = list(path)
        best, table = models[-1], state.table(models)
        table.insert(0, "step", list(path.values()))
    else:
        models = sorted(state.fit(_all_subsets(state)), key=state.score)
        best, table = models[0], state.table(models)
        table["delta"], table["weight"] = akaike_weights(table[state.heading].to_numpy())
        averages = _averages(state, models, table["weight"].to_numpy(), level)
    failures = [(state.formula(sorted(model)), why) for model, why in state.tried.items() if isinstance(why, str)]
    failed = pd.DataFrame(failures, columns=["formula", "reason"])
    chosen = _best_fit(fitted, state, best)
    members = pd.DataFrame(
        {term.label: [place in model for model in models] for place, term in enumerate(state.terms)}, table.index
    )
    return Selection(
        chosen, table, search, state.heading, failed, members, **averages, notes=_notes(fitted, state, failed)
    )


def _steps(state: Search, model: Model, direction: str) -> dict[Model, str]:
    if not state.fit([model]):
        raise DataError(
            f"On the rows that have every term of the scope, the starting model {state.tried[frozenset(model)]}."
        )
    path = {model: ""}
    while True:
        moves = state.moves(model, direction)
        best = min(state.fit(list(moves)), key=state.score, default=model)
        if not state.score(best) < state.score(model) - _LEAST_GAIN:
            return path
        model = best
        path[model] = moves[model]


def _all_subsets(state: Search) -> list[Model]:
    free = sum(not margins and term not in state.kept for term, margins in enumerate(state.margins))
    models = [] if 2**free > MOST_SUBSETS else list(islice(state.subsets(), MOST_SUBSETS + 1))
    if not 0 < len(models) <= MOST_SUBSETS:
        raise OptionError(
            f"These {len(state.terms)} terms have more than {MOST_SUBSETS:,} subsets, which is the limit. "
            'Use search="stepwise", or hold some terms in every model with keep=.'
        )
    return models


def _averages(state: Search, models: Sequence[Model], weights: Floats, level: float) -> dict[str, pd.DataFrame]:
    """Burnham and Anderson's averages. `adjusted_se` widens each model's error as its t quantile would (MuMIn)."""
    names, nobs = state.pool.spec.names, state.pool.sample.nobs
    coef, se, present = np.zeros((3, len(models), len(names)))
    widening = np.empty((len(models), 1))
    for row, found in enumerate(map(state.candidate, models)):
        coef[row, found.columns], present[row, found.columns] = found.coef, 1.0
        se[row, found.columns] = found.se * np.sqrt((state.dispersion or 1.0) / found.dispersion)
        widening[row] = critical_value(level, max(nobs - found.parameters, 1)) / critical_value(level)
    seen = present.any(axis=0)

    def averaged(shares: Floats) -> pd.DataFrame:
        shares = shares / np.maximum(shares.sum(axis=0), 1e-300)
        mean = np.sum(shares * coef, axis=0)
        plain, adjusted = (
            np.sqrt(np.sum(shares * (own**2 + (coef - mean) ** 2), axis=0)) for own in (se, se * widening)
        )
        reach = critical_value(level) * adjusted
        columns = {"estimate": mean, "se": plain, "adjusted_se": adjusted, "lower": mean - reach, "upper": mean + reach}
        return pd.DataFrame(columns, pd.Index(names, name="term"))[seen]

    summed = {term.label: weights[[place in model for model in models]].sum() for place, term in enumerate(state.terms)}
    importance = pd.Series(summed, name="weight", dtype=float).rename_axis("term").sort_values(ascending=False)
    return {
        "average": averaged(weights[:, None]),
        "conditional_average": averaged(weights[:, None] * present),
        "importance": importance,
    }


_OPTIMISM = Note(
    "The terms were chosen on these same data, so this model's p-values are too small and its limits too narrow."
)


def _best_fit(fitted: Fitted, state: Search, model: Model) -> Fitted:
    table, positions = fitted.table, state.pool.sample.positions
    table = table if positions is None else replace(table, frame=table.frame.iloc[positions])
    best = fit_table(state.formula(model), table, fitted.options)
    dropped = len(fitted.table.frame) - state.pool.sample.rows
    notes = [Note(f"{counted(dropped, 'row')} dropped, so that all candidates had the same rows.")] * bool(dropped)
    return replace(best, notes=(*best.notes, *notes, _OPTIMISM))


def _notes(fitted: Fitted, state: Search, failed: pd.DataFrame) -> tuple[Note, ...]:
    notes, rows = [_OPTIMISM], state.pool.sample.rows
    if rows < len(fitted.table.frame):
        notes.append(Note(f"Every candidate was fitted to the {counted(rows, 'row')} that have all the terms."))
    if len(failed):
        reasons = listing(f"{count:,} {reason}" for reason, count in failed["reason"].value_counts().items())
        remedy = 'A term that separates is a strong one: select with method="firth" to keep it in the running.'
        notes.append(Note(f"Of {len(state.tried):,} candidates, {reasons}; they are in .failed. {remedy}", doubt=True))
    if fitted.options.robust is not None:
        notes.append(
            Note(
                "The criterion takes the rows as independent, whatever robust= says, so it favours too many terms.",
                True,
            )
        )
    return tuple(notes)
