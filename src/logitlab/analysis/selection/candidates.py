"""The candidates of a search among terms: how each is fitted, and the rules for which may be tried."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.arguments import require_names
from logitlab.design.advancing import columns_by_unit, matrix_like
from logitlab.design.coding import code_terms
from logitlab.design.columns import Column
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Term, Terms, read_formula, updated_formula
from logitlab.design.sample import Sample, learn_sample, used_columns
from logitlab.design.smooth_blocks import blocks_of
from logitlab.design.spec import DesignSpec, values_of
from logitlab.errors import ConvergenceError, DataError, LogitlabError, OptionError, SeparationError
from logitlab.messages import keyword
from logitlab.models.allowance import Directions
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit_estimable
from logitlab.models.options import Options, with_settled_method
from logitlab.models.resampling import failure_of
from logitlab.models.statistics import information_criterion, saturated_loglik
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.statistics.distributions import Reference
from logitlab.wording import listing

# A candidate is the places of its terms among all that may enter, in the order in which its formula lists them.
Model = tuple[int, ...]

# A batch of candidates holds about this many rows in all.
_BATCH_ROWS, _LARGEST_BATCH = 400_000, 32


class Candidate(NamedTuple):
    """A candidate's fit. Its `idle` terms have no estimable column. It has a `reference` for its coefficients if it
    allows for few groups or clusters."""

    loglik: float
    parameters: float
    dispersion: float
    names: tuple[str, ...]
    coef: Floats
    se: Floats
    idle: frozenset[int]
    reference: Reference | None


@dataclass(frozen=True)
class _Pool:
    """All terms that may enter, on one set of rows. `start` is a fit of them all, if there is one.

    A factor in an interaction is coded by what else the model has. Where that can change, `values` holds the variables,
    from which each candidate's columns are built. Otherwise those are some of the pool's.
    """

    spec: DesignSpec
    sample: Sample
    options: Options
    start: Estimate | None
    values: dict[str, Column] | None

    def fit(self, model: Model) -> Candidate | str:
        if self.values is None:
            coding, coded = self.spec.coding, {term: self.spec.coding.terms[term] for term in model}
            columns = np.array(
                sorted(chain(range(self.sample.first_slope), *(own.columns for own in coded.values()))), np.intp
            )
            sample, start = self.sample.select(columns), self._start_within(columns)
        else:
            terms = replace(self.spec.formula.fixed, terms=tuple(self.spec.terms[term] for term in model))
            coding, start = code_terms(terms, self.spec.shapes), None
            coded, columns = dict(zip(model, coding.terms, strict=True)), np.arange(len(coding.names))
            smooths = blocks_of(coding, self.spec.shapes, self.spec.constants)
            sample = replace(self.sample, design=matrix_like(self.sample.design, coding, self.values), smooths=smooths)
        try:
            estimate, kept = refit_estimable(sample, self.options, start)
        except LogitlabError as error:
            return failure_of(error)
        estimable = columns[kept].tolist()
        idle = frozenset(term for term, own in coded.items() if set(own.columns).isdisjoint(estimable))
        names = tuple(coding.names[column] for column in estimable)
        reference = None
        if estimate.allowance is not None:
            reference = estimate.reference(Directions(np.eye(len(names)), estimate.root))
        loglik, dispersion = estimate.loglik or 0.0, estimate.dispersion
        return Candidate(loglik, estimate.parameters, dispersion, names, estimate.coef, estimate.se, idle, reference)

    def _start_within(self, columns: Ints) -> Estimate | None:
        """The full fit, moved to where the absent coefficients are zero."""
        start, absent = self.start, np.ones(self.sample.design.width, dtype=bool)
        if start is None:
            return None
        absent[columns] = False
        shift = np.linalg.lstsq(start.root[absent], start.coef[absent])[0]
        return replace(start, coef=(start.coef - start.root @ shift)[columns], root=start.root[columns])


def _fit_each(pool: _Pool, models: Sequence[Model]) -> list[Candidate | str]:
    return [pool.fit(model) for model in models]


class Candidates:
    """The candidates tried so far, and the rules for which may be. All share these `rows` of the fit's table."""

    def __init__(
        self, fitted: Fitted, criterion: str, scope: str | None, keep: Sequence[str], executor: Executor | None
    ) -> None:
        self.criterion, self.executor = criterion, executor
        self.pool, self.rows = _pool_of(fitted, scope)
        self.terms, sample = self.pool.spec.terms, self.pool.sample
        self.tried: dict[Model, Candidate | str] = {}
        # A term that is constant within matched sets gains nothing, so no interaction waits for it to enter.
        between = set(self.pool.spec.between_sets)
        useful = {j: term for j, term in enumerate(self.terms) if not between or set(term.columns) - between}
        self.margins = [{j for j, other in useful.items() if term.needs(other)} for term in self.terms]
        self.start = self._with_margins(fitted.spec.live_terms)
        kept = [term for text in require_names("keep", keep) for term in read_formula(f"~ {text}").fixed.terms]
        if not sample.intercept and sample.sets is None:  # The first factor, or else the first term, stands in for it.
            factors = [t for t in self.terms if any(self.pool.spec.shapes[v.label].is_factor for v in t.variables)]
            kept += (factors or list(self.terms))[:1]
        self.kept = set(self._with_margins(kept))
        self.start += tuple(sorted(self.kept - set(self.start)))
        self.constant = fitted.family.constant(sample)
        self.saturated: float | None = 0.0
        if sample.sets is None:
            self.saturated = saturated_loglik(fitted.family, fitted.family.outcome_of(sample, fitted.link))
        self.dispersion: float | None = None
        if fitted.options.roles.quasi:
            self.dispersion = self._largest_dispersion() if self.pool.start is None else self.pool.start.dispersion

    def _largest_dispersion(self) -> float | None:
        """That of the model which gains every term that leaves it a fit. All candidates share this scale."""
        model = self.start
        for term in self._by_margins:
            if term not in model and self.margins[term] <= set(model) and self.fit([(*model, term)]):
                model = (*model, term)
        return self.candidate(model).dispersion if self.fit([model]) else None

    @property
    def _by_margins(self) -> list[int]:
        """Each term after its margins, which have fewer of their own."""
        return sorted(range(len(self.terms)), key=lambda term: len(self.margins[term]))

    def _with_margins(self, terms: Sequence[Term]) -> Model:
        places = {term.parts: place for place, term in enumerate(self.terms)}
        if strangers := [term.label for term in terms if term.parts not in places]:
            raise OptionError(
                f"{keyword('keep')} names {listing(strangers)}, but the terms are "
                f"{listing(t.label for t in self.terms)}."
            )
        own = [places[term.parts] for term in terms]
        return tuple(dict.fromkeys([*own, *(margin for place in own for margin in sorted(self.margins[place]))]))

    def _in_formula_order(self, model: Sequence[int]) -> Model:
        return tuple(sorted(model, key=lambda at: (self.terms[at].smooth is not None, len(self.terms[at].variables))))

    def _key(self, model: Model) -> Model:
        """The order of the terms matters only where it can change their coding."""
        return tuple(sorted(model)) if self.pool.values is None else self._in_formula_order(model)

    def fit(self, models: Sequence[Model]) -> list[Model]:
        """Fit those not yet tried, and return the models that gave a fit."""
        new = [key for key in map(self._key, models) if key not in self.tried]
        size = max(1, min(_LARGEST_BATCH, _BATCH_ROWS // self.pool.sample.rows, len(new) // 2))
        batches = [new[start : start + size] for start in range(0, len(new), size)]
        results = run_jobs(_fit_each, self.pool, batches, title="Fitting candidates", executor=self.executor)
        self.tried |= zip(new, (result for batch in results for result in batch), strict=True)
        return [model for model in models if self.failure(model) is None]

    def failure(self, model: Model) -> str | None:
        found = self.tried[self._key(model)]
        return found if isinstance(found, str) else None

    def candidate(self, model: Model) -> Candidate:
        found = self.tried[self._key(model)]
        assert isinstance(found, Candidate)
        return found

    def score(self, model: Model) -> float:
        found, nobs = self.candidate(model), self.pool.sample.criterion_size
        return information_criterion(
            self.criterion, found.loglik + self.constant, found.parameters, nobs, self.dispersion
        )

    def formula(self, model: Sequence[int]) -> str:
        return self.pool.spec.formula.rewritten(self.terms[term] for term in self._in_formula_order(model))

    @property
    def heading(self) -> str:
        return self.criterion if self.dispersion is None else f"q{self.criterion}"

    def table(self, models: Sequence[Model]) -> pd.DataFrame:
        found = [self.candidate(model) for model in models]
        logliks = np.array([candidate.loglik for candidate in found])
        columns: dict[str, Any] = {"formula": list(map(self.formula, models))}
        columns["parameters"] = [candidate.parameters for candidate in found]
        if self.dispersion is None:
            columns["loglik"] = logliks + self.constant
        if self.saturated is not None and not self.pool.options.method.penalized:
            columns["deviance"] = np.maximum(2 * (self.saturated - logliks), 0.0)
        return pd.DataFrame(columns | {self.heading: list(map(self.score, models))})

    def removable(self, model: Model) -> list[int]:
        needed = self.kept.union(*(self.margins[term] for term in model))
        return [term for term in model if term not in needed]

    def redundant(self, model: Model) -> list[int]:
        """The terms that are aliased, and could go. With any, a candidate only repeats a smaller one."""
        idle = self.candidate(model).idle
        return [term for term in self.removable(model) if term in idle] if idle else []

    def moves(self, model: Model, direction: str) -> dict[Model, str]:
        """The models one term away that keep marginality, each with its change in words."""
        moves = {}
        if direction != "forward":
            for term in self.removable(model):
                moves[tuple(other for other in model if other != term)] = f"- {self.terms[term].label}"
        if direction != "backward":
            for term, margins in enumerate(self.margins):
                if term not in model and margins <= set(model):
                    moves[(*model, term)] = f"+ {self.terms[term].label}"
        return moves

    def subsets(self) -> Iterator[Model]:
        """Every model that keeps marginality."""
        order = self._by_margins
        waiting: list[tuple[Model, int]] = [((), 0)]
        while waiting:
            model, decided = waiting.pop()
            if decided == len(order):
                yield tuple(sorted(model))
                continue
            term = order[decided]
            if self.margins[term] <= set(model):
                waiting.append(((*model, term), decided + 1))
            if term not in self.kept:
                waiting.append((model, decided + 1))


def _pool_of(fitted: Fitted, scope: str | None) -> tuple[_Pool, Ints]:
    """The pool, and the places of its rows in the fit's table."""
    options, spec, sample = fitted.options, fitted.spec, fitted.sample
    start: Estimate | None = fitted.estimate
    table, rows = fitted.table, sample.table_rows
    if scope is not None and not isinstance(scope, str):
        raise OptionError(f'{keyword("scope")} takes the terms that may be added, as text such as "~ .^2".')
    if scope is not None or spec.aliased:
        table = table.take(rows)
        with table.numbering_rows():
            spec, _, sample, _ = learn_sample(_widest_formula(spec, scope), table, options.roles)
        rows = rows[sample.table_rows]
        if spec.smooths and not fitted.spec.smooths:
            options = with_settled_method(options, spec.formula, sample)
        try:
            start, kept = refit_estimable(sample, options, None)
            start = start if len(kept) == sample.design.width else None
        except (ConvergenceError, DataError, SeparationError):
            start = None
    values = None
    if not _has_one_coding(spec):
        used = columns_by_unit(used_columns(spec, sample, table.frame), options.roles.advance, sample.design)
        values = values_of(
            spec, Evaluator(used.columns, used.count, used.positions, spec.constants), spec.formula.fixed.variables
        )
    return _Pool(spec, sample, options, start, values), rows


def _has_one_coding(spec: DesignSpec) -> bool:
    """Whether every candidate codes its terms as the pool does: the margins that decide it are then always there."""
    present = {term.parts for term in spec.terms}
    margins = [term.parts - {label} for term in spec.terms for label in term.parts if spec.shapes[label].is_factor]
    return not margins or (spec.coding.intercept and all(not margin or margin in present for margin in margins))


def _widest_formula(spec: DesignSpec, scope: str | None) -> str:
    text = spec.formula.rewritten(spec.live_terms)
    if scope is None:
        return text
    # A dot in the scope means the present terms, as in R.
    present = replace(spec.formula, fixed=Terms(True, spec.live_terms), offsets=(), groups=())
    wider = read_formula(updated_formula(present, "~" + scope.rpartition("~")[2], ()))
    own = spec.formula
    if not {*wider.groups, *wider.offsets, *wider.strata} <= {*own.groups, *own.offsets, *own.strata}:
        raise OptionError(
            f"{keyword('scope')} cannot add a group term, strata() or an offset. Fit that model, and use ll.compare."
        )
    return " + ".join([text, *(term.label for term in wider.fixed.terms)])
