"""Tests of terms: type II, drop1 and sequential, by likelihood ratio or by Wald's method."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.inference.limits import require_rows_to_profile, uses_likelihood
from logitlab.arguments import require_choice
from logitlab.design.formula import Term
from logitlab.errors import NotApplicableError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of
from logitlab.models.methods.family_parameters import joint_criterion
from logitlab.models.methods.method import Criterion
from logitlab.models.problem import Problem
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
        own = sorted(column for term in terms for column in spec.columns_of(term))
        span = np.eye(len(se))[:, [0, *own] if spec.coding.intercept else own]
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
        return max(2 * (self._best - self._criterion(free @ (start @ free), free).value), 0.0)

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self.fitted)

    @cached_property
    def _criterion(self) -> Criterion:
        return joint_criterion(self.fitted.method, self._problem)

    @cached_property
    def _best(self) -> float:
        coef = self.fitted.estimate.coef
        return self._criterion(self._problem.basis.to_working(coef), np.eye(len(coef))).value


def term_tests(fitted: Fitted, kind: str = "type2", test: str | None = None) -> pd.DataFrame:
    """One row a term. The statistic is chi-squared, or F where limits use t; `attrs["test"]` names it."""
    require_choice("kind", kind, ("type2", "drop1", "sequential"))
    restrictions, estimate = Restrictions(fitted, _is_wald(fitted, test)), fitted.estimate
    scale = 1.0 if restrictions.wald else estimate.dispersion
    if kind == "drop1" and fitted.options.roles.quasi and not restrictions.wald:
        scale = (fitted.statistics.deviance or 0.0) / fitted.statistics.df_residual  # As R's drop1 has it.
    rows = {}
    # A term without a column of its own is not in the model, and takes no part in the tests of the others.
    terms = [term for term in fitted.spec.terms if len(fitted.spec.columns_of(term))]
    for term, others in _comparisons(terms, kind):
        (loss, rank), (smaller_loss, smaller_rank) = (
            restrictions.with_only([*others, term]),
            restrictions.with_only(others),
        )
        df = rank - smaller_rank
        rows[term.label] = (max(smaller_loss - loss, 0.0) / scale if df else np.nan, df, smaller_loss)
    absent = {term.label: (np.nan, 0, 0.0) for term in fitted.spec.terms if term not in terms}
    rows = {term.label: found for term in fitted.spec.terms if (found := (rows | absent).get(term.label))}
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
        return f"{'Wald F' if wald else 'F'} on {fitted.estimate.df:,.10g} denominator degrees of freedom"
    if wald:
        return "Wald chi-squared"
    return "penalized likelihood-ratio chi-squared" if fitted.method.penalized else "likelihood-ratio chi-squared"


def _is_wald(fitted: Fitted, test: str | None) -> bool:
    if not fitted.uncertainty.has_tests:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} has no p-values. Read confint(), or compare fits with ll.compare."
        )
    if not fitted.estimate.has_covariance:
        raise NotApplicableError("Terms cannot be tested without the coefficients' covariance. Give vcov=.")
    if test is not None:
        require_choice("test", test, ("ratio", "wald"))
    if test == "ratio" and not uses_likelihood(fitted):
        raise NotApplicableError("This fit's inference rests on its covariance, not on a likelihood. Leave out test=.")
    if test != "wald":
        require_rows_to_profile(fitted, "test")
    return test == "wald" or not uses_likelihood(fitted)


def _comparisons(terms: Sequence[Term], kind: str) -> list[tuple[Term, list[Term]]]:
    """Each term to test, with the terms that stand in both models."""
    if kind == "sequential":
        return [(term, list(terms[:place])) for place, term in enumerate(terms)]
    pairs = [(term, [other for other in terms if other != term and not other.contains(term)]) for term in terms]
    return pairs if kind == "type2" else [(term, others) for term, others in pairs if len(others) == len(terms) - 1]
