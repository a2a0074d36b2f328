"""Choosing terms by an information criterion: stepwise, or all subsets with model averages."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.compare import CRITERIA, akaike_weights, require_likelihood
from logitlab.analysis.result import Result
from logitlab.design.formula import Term, read_formula
from logitlab.design.sample import Sample, learn_sample
from logitlab.design.spec import DesignSpec
from logitlab.design.syntax import Name
from logitlab.errors import (
    ConvergenceError,
    DataError,
    LogitlabError,
    Note,
    OptionError,
    SeparationError,
    counted,
    listing,
    require_choice,
    require_names,
)
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table, refit_estimable
from logitlab.models.options import Options, with_fixed_nodes
from logitlab.models.resampling import failure_of
from logitlab.models.statistics import information_criterion, log_binomial_coefficients, saturated_loglik
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.distributions import critical_value
from logitlab.numerics.replicates import run_jobs

MOST_SUBSETS = 32_768
# A step must gain more than rounding.
_LEAST_GAIN = 1e-7

# A candidate is the places of its terms among all that may enter, in the order in which it lists them.
_Model = tuple[int, ...]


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


class _Candidate(NamedTuple):
    loglik: float
    parameters: int
    dispersion: float
    columns: Ints
    coef: Floats
    se: Floats


@dataclass(frozen=True)
class _Pool:
    """The design of all terms that may enter, on one set of rows. `start` is a fit of all of them, if there is one."""

    spec: DesignSpec
    sample: Sample
    options: Options
    term_columns: tuple[Ints, ...]
    start: Estimate | None

    def fit(self, model: _Model) -> _Candidate | str:
        wanted = np.zeros(self.sample.design.width, dtype=bool)
        wanted[0] = self.sample.intercept
        for term in model:
            wanted[self.term_columns[term]] = True
        columns, start = np.flatnonzero(wanted), self.start
        if start is not None:  # The full fit, moved to where the absent coefficients are zero.
            shift = np.linalg.lstsq(start.root[~wanted], start.coef[~wanted])[0]
            start = replace(start, coef=(start.coef - start.root @ shift)[columns], root=start.root[columns])
        try:
            estimate, kept = refit_estimable(self.sample.select(columns), self.options, start)
        except LogitlabError as error:
            return failure_of(error)
        return _Candidate(
            estimate.loglik or 0.0, estimate.parameters, estimate.dispersion, columns[kept], estimate.coef, estimate.se
        )


def _fit_each(pool: _Pool, models: Sequence[_Model]) -> list[_Candidate | str]:
    return [pool.fit(model) for model in models]


class _Search:
    """The candidates tried so far, and the rules for which may be."""

    def __init__(
        self, fitted: Fitted, criterion: str, scope: str | None, keep: Sequence[str], executor: Executor | None
    ) -> None:
        self.criterion, self.executor, self.pool = criterion, executor, _pool_of(fitted, scope)
        self.terms, sample = self.pool.spec.terms, self.pool.sample
        self.tried: dict[frozenset[int], _Candidate | str] = {}
        self.margins = [{j for j, other in enumerate(self.terms) if term.contains(other)} for term in self.terms]
        self.start = self._with_margins(fitted.spec.terms)
        kept = [term for text in require_names("keep", keep) for term in read_formula(f"~ {text}").fixed.terms]
        if not sample.intercept:  # The first factor, or else the first term, stands in for it.
            factors = [t for t in self.terms if any(self.pool.spec.shapes[v.label].is_factor for v in t.variables)]
            kept += (factors or list(self.terms))[:1]
        self.kept = set(self._with_margins(kept))
        self.start += tuple(sorted(self.kept - set(self.start)))
        self.constant, self.saturated = log_binomial_coefficients(sample), saturated_loglik(sample.outcome(fitted.link))
        self.dispersion: float | None = None
        if fitted.options.roles.quasi:
            self.dispersion = (self.pool.start or fitted.estimate).dispersion

    def _with_margins(self, terms: Sequence[Term]) -> _Model:
        places = {term.parts: place for place, term in enumerate(self.terms)}
        if strangers := [term.label for term in terms if term.parts not in places]:
            raise OptionError(
                f"keep= names {listing(strangers)}, but the terms are {listing(t.label for t in self.terms)}."
            )
        own = [places[term.parts] for term in terms]
        return tuple(dict.fromkeys([*own, *(margin for place in own for margin in sorted(self.margins[place]))]))

    def fit(self, models: Sequence[_Model]) -> list[_Model]:
        """Fit those not yet tried, and return the models that gave a fit."""
        new = [model for model in models if frozenset(model) not in self.tried]
        size = max(1, min(32, 400_000 // self.pool.sample.rows, len(new) // 2))
        batches = [new[start : start + size] for start in range(0, len(new), size)]
        results = run_jobs(_fit_each, self.pool, batches, title="Fitting candidates", executor=self.executor)
        self.tried |= zip(map(frozenset, new), (result for batch in results for result in batch), strict=True)
        return [model for model in models if not isinstance(self.tried[frozenset(model)], str)]

    def candidate(self, model: _Model) -> _Candidate:
        found = self.tried[frozenset(model)]
        assert isinstance(found, _Candidate)
        return found

    def score(self, model: _Model) -> float:
        found = self.candidate(model)
        nobs = self.pool.sample.nobs
        return information_criterion(
            self.criterion, found.loglik + self.constant, found.parameters, nobs, self.dispersion
        )

    def formula(self, model: Sequence[int]) -> str:
        return self.pool.spec.formula.rewritten(
            sorted((self.terms[term] for term in model), key=lambda t: len(t.variables))
        )

    @property
    def heading(self) -> str:
        return "q" * (self.dispersion is not None) + self.criterion

    def table(self, models: Sequence[_Model]) -> pd.DataFrame:
        logliks = np.array([self.candidate(model).loglik for model in models])
        columns = {
            "formula": list(map(self.formula, models)),
            "parameters": [self.candidate(model).parameters for model in models],
            **({"loglik": logliks + self.constant} if self.dispersion is None else {}),
            "deviance": np.maximum(2 * (self.saturated - logliks), 0.0),
            self.heading: list(map(self.score, models)),
        }
        return pd.DataFrame(columns)

    def moves(self, model: _Model, direction: str) -> dict[_Model, str]:
        """The models one term away that keep marginality, each with its change in words."""
        needed = self.kept.union(*(self.margins[term] for term in model))
        drops = {
            tuple(t for t in model if t != term): f"- {self.terms[term].label}" for term in model if term not in needed
        }
        adds = {
            (*model, term): f"+ {self.terms[term].label}"
            for term in range(len(self.terms))
            if term not in model and self.margins[term] <= set(model)
        }
        return {"backward": drops, "forward": adds, "both": drops | adds}[direction]

    def subsets(self) -> Iterator[_Model]:
        """Every model that keeps marginality. Terms come lowest order first, so margins are decided before them."""
        waiting: list[tuple[_Model, int]] = [((), 0)]
        while waiting:
            model, term = waiting.pop()
            if term == len(self.terms):
                yield model
                continue
            if self.margins[term] <= set(model):
                waiting.append(((*model, term), term + 1))
            if term not in self.kept:
                waiting.append((model, term + 1))


def _pool_of(fitted: Fitted, scope: str | None) -> _Pool:
    options = replace(with_fixed_nodes(fitted.options, fitted.estimate), robust=None)
    spec, sample = fitted.spec, fitted.sample
    start: Estimate | None = fitted.estimate
    if scope is not None and not isinstance(scope, str):
        raise OptionError('scope= takes the terms that may be added, as text such as "~ .^2".')
    if scope is not None or spec.aliased:
        text = spec.formula.rewritten()
        if scope is not None:
            # A dot in the scope means the present terms, as in R.
            own = " + ".join(term.label for term in spec.terms) or "1"
            wider = read_formula("~" + scope.rpartition("~")[2], (own,) if spec.terms else ())
            text = " + ".join([text, *(_spelled(term, own) for term in wider.fixed.terms)])
        spec, _, sample, _ = learn_sample(text, fitted.table, options.roles)
        try:
            start, kept = refit_estimable(sample, options, None)
            start = start if len(kept) == sample.design.width else None
        except (ConvergenceError, DataError, SeparationError):
            start = None
    return _Pool(spec, sample, options, tuple(spec.columns_of(term) for term in spec.terms), start)


def _spelled(term: Term, own: str) -> str:
    return ":".join(f"({own})" if node == Name(0, own) else node.label for node in term.variables)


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
    state = _Search(fitted, criterion, scope, [keep] if isinstance(keep, str) else keep, executor)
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


def _steps(state: _Search, model: _Model, direction: str) -> dict[_Model, str]:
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


def _all_subsets(state: _Search) -> list[_Model]:
    free = sum(not margins and term not in state.kept for term, margins in enumerate(state.margins))
    models = [] if 2**free > MOST_SUBSETS else list(islice(state.subsets(), MOST_SUBSETS + 1))
    if not 0 < len(models) <= MOST_SUBSETS:
        raise OptionError(
            f"These {len(state.terms)} terms have more than {MOST_SUBSETS:,} subsets, which is the limit. "
            'Use search="stepwise", or hold some terms in every model with keep=.'
        )
    return models


def _averages(state: _Search, models: Sequence[_Model], weights: Floats, level: float) -> dict[str, pd.DataFrame]:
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


def _best_fit(fitted: Fitted, state: _Search, model: _Model) -> Fitted:
    table, positions = fitted.table, state.pool.sample.positions
    table = table if positions is None else replace(table, frame=table.frame.iloc[positions])
    best = fit_table(state.formula(model), table, fitted.options)
    dropped = len(fitted.table.frame) - state.pool.sample.rows
    notes = [Note(f"{counted(dropped, 'row')} dropped, so that all candidates had the same rows.")] * bool(dropped)
    return replace(best, notes=(*best.notes, *notes, _OPTIMISM))


def _notes(fitted: Fitted, state: _Search, failed: pd.DataFrame) -> tuple[Note, ...]:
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
