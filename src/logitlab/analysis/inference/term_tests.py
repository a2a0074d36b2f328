"""Tests of terms: type II, drop1 and sequential, by likelihood ratio or by Wald's method."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.inference.limits import uses_likelihood
from logitlab.design.formula import Term
from logitlab.errors import NotApplicableError, require_choice
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of
from logitlab.models.methods.method import Criterion, Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import chi_squared_p

# A combination of coefficients with no more than this share of its length outside a span lies within it.
_IN_SPAN = 1e-8


class Restrictions:
    """What a fit loses when its coefficients are confined to the span of some columns."""

    def __init__(self, fitted: Fitted, wald: bool) -> None:
        self.fitted, self.wald = fitted, wald
        self._known: dict[frozenset[Term], tuple[float, int]] = {}

    def with_only(self, terms: Iterable[Term]) -> tuple[float, int]:
        """The loss and the rank of the model with these terms."""
        key = frozenset(terms)
        if key not in self._known:
            span = self._span(key)
            self._known[key] = self.loss(span), span.shape[1]
        return self._known[key]

    def _span(self, terms: frozenset[Term]) -> Floats:
        """Their own coefficients, and the combinations that stand for their aliased columns."""
        spec, se = self.fitted.spec, self.fitted.estimate.se
        own = [0] * spec.coding.intercept + sorted(column for term in terms for column in spec.columns_of(term))
        span = np.eye(len(se))[:, own]
        names = [
            spec.coding.names[column] for coded in spec.coding.terms if coded.term in terms for column in coded.columns
        ]
        for combination in (np.array(spec.aliased[name]) for name in names if name in spec.aliased):
            units, scaled = np.linalg.qr(span / se[:, None]).Q, combination / se
            if np.linalg.norm(scaled - units @ (scaled @ units)) > _IN_SPAN * np.linalg.norm(scaled):
                span = np.column_stack([span, combination])
        return span

    def loss(self, span: Floats) -> float:
        """The rise in deviance, or Wald's statistic, from confining the coefficients to the columns of `span`."""
        estimate, rank = self.fitted.estimate, span.shape[1]
        if rank == len(estimate.coef):
            return 0.0
        se = np.where(estimate.se > 0, estimate.se, 1.0)
        held = np.linalg.qr(span / se[:, None], mode="complete").Q[:, rank:].T / se
        shift, _, found, _ = np.linalg.lstsq(held @ estimate.root, held @ estimate.coef, rcond=1e-12)
        if self.wald:
            return float(shift @ shift) if found == len(held) else np.nan
        basis = self._problem.basis
        free = np.linalg.qr(basis.to_working(span)).Q
        start = basis.to_working(estimate.coef - estimate.root @ shift)
        return max(2 * (self._top - self._peak(free @ (start @ free), free)), 0.0)

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self.fitted)

    @cached_property
    def _criterion(self) -> Criterion | None:
        return self.fitted.method.criterion(self._problem)

    @cached_property
    def _top(self) -> float:
        coef = self.fitted.estimate.coef
        return self._peak(self._problem.basis.to_working(coef), np.eye(len(coef)))

    def _peak(self, origin: Floats, directions: Floats) -> float:
        assert self._criterion is not None
        return self._criterion(origin, directions).value


def term_tests(fitted: Fitted, kind: str = "type2", test: str | None = None) -> pd.DataFrame:
    """One row a term. The statistic is chi-squared, or F where limits use t; `attrs["test"]` names it."""
    require_choice("kind", kind, ("type2", "drop1", "sequential"))
    restrictions, estimate = Restrictions(fitted, _is_wald(fitted, test)), fitted.estimate
    scale = 1.0 if restrictions.wald else estimate.dispersion
    if kind == "drop1" and fitted.options.roles.quasi and not restrictions.wald:
        scale = (fitted.statistics.deviance or 0.0) / fitted.statistics.df_residual  # As R's drop1 has it.
    rows = {}
    for term, others in _comparisons(fitted.spec.terms, kind):
        (loss, rank), (smaller_loss, smaller_rank) = (
            restrictions.with_only([*others, term]),
            restrictions.with_only(others),
        )
        df = rank - smaller_rank
        rows[term.label] = (max(smaller_loss - loss, 0.0) / scale if df else np.nan, df, smaller_loss)
    frame = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "df", "loss"]).rename_axis("term").astype(float)
    loss, df = frame.pop("loss"), frame["df"].where(frame["df"] > 0)
    frame = frame.astype({"df": int}).assign(p=chi_squared_p(frame["statistic"], df, estimate.df))
    if estimate.df is not None:
        frame["statistic"] /= df
    if kind == "drop1" and not restrictions.wald and not fitted.method.penalized:
        frame["deviance"] = fitted.statistics.deviance + loss
        if fitted.statistics.aic is not None:
            frame["aic"] = fitted.statistics.aic + loss - 2 * frame["df"]
    frame.attrs["test"] = name_of_test(fitted, restrictions.wald)
    return frame


def name_of_test(fitted: Fitted, wald: bool) -> str:
    if fitted.estimate.df is not None:
        return f"{'Wald ' * wald}F on {fitted.estimate.df:,.10g} denominator degrees of freedom"
    return "Wald chi-squared" if wald else f"{'penalized ' * fitted.method.penalized}likelihood-ratio chi-squared"


def _is_wald(fitted: Fitted, test: str | None) -> bool:
    if fitted.estimate.draws is not None:
        raise NotApplicableError("A Bayesian fit has no p-values. Read confint(), or compare fits with ll.compare.")
    if not np.isfinite(fitted.estimate.root).all():
        raise NotApplicableError("Terms cannot be tested without the coefficients' covariance. Give vcov=.")
    if test is not None:
        require_choice("test", test, ("ratio", "wald"))
    if test == "ratio" and not uses_likelihood(fitted):
        raise NotApplicableError("This fit's inference rests on its covariance, not on a likelihood. Leave out test=.")
    return test == "wald" or not uses_likelihood(fitted)


def _comparisons(terms: Sequence[Term], kind: str) -> list[tuple[Term, list[Term]]]:
    """Each term to test, with the terms that stand in both models."""
    if kind == "sequential":
        return [(term, list(terms[:place])) for place, term in enumerate(terms)]
    pairs = [(term, [other for other in terms if other != term and not other.contains(term)]) for term in terms]
    return pairs if kind == "type2" else [(term, others) for term, others in pairs if len(others) == len(terms) - 1]
