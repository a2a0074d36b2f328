"""The candidates of a search among terms: one design for them all, and the rules for which may be tried."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.formula import Term, read_formula
from logitlab.design.sample import Sample, learn_sample
from logitlab.design.spec import DesignSpec
from logitlab.design.syntax import Name
from logitlab.errors import (
    ConvergenceError,
    DataError,
    LogitlabError,
    OptionError,
    SeparationError,
    listing,
    require_names,
)
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit_estimable
from logitlab.models.options import Options, with_fixed_nodes
from logitlab.models.resampling import failure_of
from logitlab.models.statistics import information_criterion, log_binomial_coefficients, saturated_loglik
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_jobs

# A candidate is the places of its terms among all that may enter, in the order in which it lists them.
Model = tuple[int, ...]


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

    def fit(self, model: Model) -> _Candidate | str:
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


def _fit_each(pool: _Pool, models: Sequence[Model]) -> list[_Candidate | str]:
    return [pool.fit(model) for model in models]


class Search:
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

    def _with_margins(self, terms: Sequence[Term]) -> Model:
        places = {term.parts: place for place, term in enumerate(self.terms)}
        if strangers := [term.label for term in terms if term.parts not in places]:
            raise OptionError(
                f"keep= names {listing(strangers)}, but the terms are {listing(t.label for t in self.terms)}."
            )
        own = [places[term.parts] for term in terms]
        return tuple(dict.fromkeys([*own, *(margin for place in own for margin in sorted(self.margins[place]))]))

    def fit(self, models: Sequence[Model]) -> list[Model]:
        """Fit those not yet tried, and return the models that gave a fit."""
        new = [model for model in models if frozenset(model) not in self.tried]
        size = max(1, min(32, 400_000 // self.pool.sample.rows, len(new) // 2))
        batches = [new[start : start + size] for start in range(0, len(new), size)]
        results = run_jobs(_fit_each, self.pool, batches, title="Fitting candidates", executor=self.executor)
        self.tried |= zip(map(frozenset, new), (result for batch in results for result in batch), strict=True)
        return [model for model in models if not isinstance(self.tried[frozenset(model)], str)]

    def candidate(self, model: Model) -> _Candidate:
        found = self.tried[frozenset(model)]
        assert isinstance(found, _Candidate)
        return found

    def score(self, model: Model) -> float:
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

    def table(self, models: Sequence[Model]) -> pd.DataFrame:
        logliks = np.array([self.candidate(model).loglik for model in models])
        columns = {
            "formula": list(map(self.formula, models)),
            "parameters": [self.candidate(model).parameters for model in models],
            **({"loglik": logliks + self.constant} if self.dispersion is None else {}),
            "deviance": np.maximum(2 * (self.saturated - logliks), 0.0),
            self.heading: list(map(self.score, models)),
        }
        return pd.DataFrame(columns)

    def moves(self, model: Model, direction: str) -> dict[Model, str]:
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

    def subsets(self) -> Iterator[Model]:
        """Every model that keeps marginality. Terms come lowest order first, so margins are decided before them."""
        waiting: list[tuple[Model, int]] = [((), 0)]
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
