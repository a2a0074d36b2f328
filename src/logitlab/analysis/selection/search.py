"""Choosing terms by an information criterion: stepwise, or all subsets with model averages."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.analysis.selection.candidates import Candidates, Model
from logitlab.analysis.selection.compare import CRITERIA, akaike_weights, require_likelihood
from logitlab.arguments import require_choice
from logitlab.design.columns import missing_in
from logitlab.design.formula import read_formula
from logitlab.design.spec import read_known_columns
from logitlab.design.syntax import spell_name
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.resampling import SEPARATED, counted_failures
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference, critical_value
from logitlab.wording import counted, listing

MOST_SUBSETS = 32_768
# A step must gain more than rounding.
_LEAST_GAIN = 1e-7


class Shared(NamedTuple):
    """What it takes to score and fit the candidates again. `subset` picks the rows that all of them had."""

    logliks: Floats
    nobs: float
    dispersion: float | None
    subset: str | None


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
    shared: Shared = field(repr=False)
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
    state = Candidates(fitted, criterion, scope, [keep] if isinstance(keep, str) else keep, executor)
    averages = {}
    if search == "stepwise":
        # Forward from the whole scope has nowhere to go, so it then starts from the least model.
        at_the_top = direction == "forward" and len(state.start) == len(state.terms)
        path = _steps(state, tuple(sorted(state.kept)) if at_the_top else state.start, direction)
        models = list(path)
        best, table = models[-1], state.table(models)
        table.insert(0, "step", list(path.values()))
    else:
        models = sorted(
            (model for model in state.fit(_all_subsets(state)) if not state.redundant(model)), key=state.score
        )
        best, table = models[0], state.table(models)
        table["delta"], table["weight"] = akaike_weights(table[state.heading].to_numpy())
        averages = _averages(state, models, table["weight"].to_numpy(), level)
    failures = [(state.formula(model), why) for model, why in state.tried.items() if isinstance(why, str)]
    failed = pd.DataFrame(failures, columns=["formula", "reason"])
    chosen = _best_fit(fitted, state, best)
    members = pd.DataFrame(
        {term.label: [place in model for model in models] for place, term in enumerate(state.terms)}, table.index
    )
    logliks = np.array([state.candidate(model).loglik + state.constant for model in models])
    shared = Shared(
        logliks, state.pool.sample.criterion_size, state.dispersion, _subset_of_shared_rows(fitted, state, ())
    )
    notes = _notes(fitted, state, failed)
    return Selection(chosen, table, search, state.heading, failed, members, shared, **averages, notes=notes)


def _steps(state: Candidates, model: Model, direction: str) -> dict[Model, str]:
    if not state.fit([model]):
        raise DataError(f"On the rows that have every term of the scope, the starting model {state.failure(model)}.")
    path = {model: ""}
    while True:
        moves = state.moves(model, direction)
        best = min(state.fit(list(moves)), key=state.score, default=model)
        if not state.score(best) < state.score(model) - _LEAST_GAIN:
            if not (redundant := state.redundant(model)):
                return path
            best = tuple(term for term in model if term != redundant[-1])
            if best in path or not state.fit([best]):
                return path
            moves[best] = f"- {state.terms[redundant[-1]].label} (aliased)"
        model = best
        path[model] = moves[model]


def _all_subsets(state: Candidates) -> list[Model]:
    free = sum(not margins and term not in state.kept for term, margins in enumerate(state.margins))
    models = [] if 2**free > MOST_SUBSETS else list(islice(state.subsets(), MOST_SUBSETS + 1))
    if not 0 < len(models) <= MOST_SUBSETS:
        raise OptionError(
            f"These {len(state.terms)} terms have more than {MOST_SUBSETS:,} subsets, which is the limit. Use "
            f"{keyword('search', 'stepwise')}, or hold some terms in every model with {keyword('keep')}."
        )
    return models


def _averages(state: Candidates, models: Sequence[Model], weights: Floats, level: float) -> dict[str, pd.DataFrame]:
    """Burnham and Anderson's averages. `adjusted_se` widens each model's error as its t quantile would (MuMIn)."""
    candidates, nobs = [state.candidate(model) for model in models], state.pool.sample.nobs
    names = list(dict.fromkeys([*state.pool.spec.names, *(name for own in candidates for name in own.names)]))
    places = {name: place for place, name in enumerate(names)}
    coef, se, present = np.zeros((3, len(models), len(names)))
    widening = np.ones(se.shape)
    for row, found in enumerate(candidates):
        columns = np.array([places[name] for name in found.names], np.intp)
        coef[row, columns], present[row, columns] = found.coef, 1.0
        shares_scale = state.dispersion is not None and state.pool.options.robust is None
        se[row, columns] = found.se * np.sqrt((state.dispersion or 1.0) / found.dispersion if shares_scale else 1.0)
        reference = found.reference or Reference(max(nobs - found.parameters, 1))
        widening[row, columns] = reference.critical(level) / critical_value(level)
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
    "The terms were chosen on these same data, so this model's p-values are too small and its limits too narrow.",
    "selected",
)


def _best_fit(fitted: Fitted, state: Candidates, model: Model) -> Fitted:
    formula, notes = state.formula(model), []
    subset = _subset_of_shared_rows(fitted, state, read_formula(formula, fitted.spec.dot).predictors)
    if subset != fitted.options.subset:
        dropped = counted(len(fitted.table.frame) - len(state.rows), "row")
        notes.append(Note(f"{dropped} dropped, so that all candidates had the same rows.", "dropped_rows"))
    best = fit_table(formula, fitted.places_in_given()[0], replace(fitted.options, subset=subset))
    return replace(best, notes=(*best.notes, *notes, _OPTIMISM))


def _subset_of_shared_rows(fitted: Fitted, state: Candidates, predictors: Sequence[str]) -> str | None:
    """The `subset=` that keeps a model with these predictors off the rows that lack one which it does not have."""
    frame, given = fitted.table.frame, fitted.options.subset
    if len(state.rows) == len(frame):
        return given
    left = {*fitted.spec.sources, *state.pool.spec.sources} - set(predictors)
    columns = read_known_columns(fitted.spec, frame, sorted(left & fitted.spec.sources.keys()))
    columns |= read_known_columns(state.pool.spec, frame, sorted(left - fitted.spec.sources.keys()))
    conditions = [f"!is.na({spell_name(name)})" for name, column in columns.items() if missing_in(column) is not None]
    if not conditions:
        return given
    return " & ".join([f"({given})", *conditions] if given else conditions)


def _notes(fitted: Fitted, state: Candidates, failed: pd.DataFrame) -> tuple[Note, ...]:
    notes, rows = [_OPTIMISM], len(state.rows)
    if rows < len(fitted.table.frame):
        notes.append(
            Note(f"Every candidate was fitted to the {counted(rows, 'row')} that have all the terms.", "dropped_rows")
        )
    if aliased := [term.label for term in fitted.spec.terms if term not in fitted.spec.live_terms]:
        notes.append(Note(f"No candidate has {listing(aliased)}, which the fit dropped as aliased.", "aliased"))
    if len(failed):
        text = f"Of {len(state.tried):,} candidates, {counted_failures(failed['reason'])}; they are in .failed."
        if (failed["reason"] == SEPARATED).any():
            text += (
                f" A term that separates is a strong one: select with {keyword('method', 'firth')} to keep it in the "
                "running."
            )
        notes.append(Note(text, "failed_candidates", doubt=True))
    if fitted.method.penalized:
        text = (
            "The log-likelihood is taken at the penalized estimates, which do not maximize it. So it may rise when a "
            "term leaves, and no deviance is given."
        )
        notes.append(Note(text, "penalized_likelihood"))
    if fitted.options.robust is not None:
        units = "sets" if fitted.spec.formula.strata else "rows"
        text = (
            f"The criterion takes the {units} as independent, whatever {keyword('robust')} says, so it favours too "
            "many terms."
        )
        notes.append(Note(text, "ignores_groups", doubt=True))
    return tuple(notes)
