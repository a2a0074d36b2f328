"""Tests of terms and of whole predictors, by likelihood ratio or by Wald's method."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.settings import values_along
from logitlab.analysis.inference.limits import require_rows_to_profile, uses_likelihood
from logitlab.analysis.inference.ratio_tests import calibrated_ratio
from logitlab.analysis.inference.smooths import is_penalized_in, smooth_test
from logitlab.analysis.inference.spans import Spans
from logitlab.arguments import require_choice
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Term, columns_of
from logitlab.design.spec import ANY_VALUE, DesignSpec, levels_of
from logitlab.design.syntax import Node
from logitlab.errors import DataError, NotApplicableError, Note, warn
from logitlab.messages import keyword
from logitlab.models.allowance import Directions
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of
from logitlab.models.methods.family_parameters import joint_criterion
from logitlab.models.methods.method import Criterion
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference
from logitlab.wording import joined, listing

KINDS = ("type2", "type3", "predictors", "drop1", "sequential")
# A singular value below this share of the largest is rounding.
_ROUNDING = 1e-12
# A variable's range is found from this many values of its predictor.
_PROBES = 51
_NOT_ESTIMABLE = "not estimable: the data cannot tell this from the other terms"
_IN_PART = "tests only the comparisons that need no empty cell"
_TOO_FEW = "no test: there are too few clusters for so many degrees of freedom"


class TermTests(pd.DataFrame):  # type: ignore[misc]
    """The table that `tests` gives. It is an ordinary frame, which `plot` can tell from others."""

    @property
    def _constructor(self) -> type:
        return TermTests


class Restrictions:
    """What a fit loses when its coefficients are confined to the span of some columns."""

    def __init__(self, fitted: Fitted, wald: bool) -> None:
        self.fitted, self.wald = fitted, wald
        self._scales = Spans(fitted).scales
        self._losses: dict[tuple[int, bytes], float] = {}

    def held(self, span: Floats) -> Floats:
        """The combinations of coefficients, one a row, that are zero throughout the span."""
        complete = np.linalg.qr(span / self._scales[:, None], mode="complete").Q
        return np.asarray(complete[:, span.shape[1] :].T / self._scales)

    def loss(self, span: Floats) -> float:
        """The rise in deviance, or Wald's statistic, from confining the coefficients to the columns of `span`."""
        if span.shape[1] == len(span):
            return 0.0
        key = (span.shape[1], span.tobytes())
        if key not in self._losses:
            self._losses[key] = self._loss(span)
        return self._losses[key]

    def _loss(self, span: Floats) -> float:
        estimate, held = self.fitted.estimate, self.held(span)
        shift, _, found, _ = np.linalg.lstsq(held @ estimate.root, held @ estimate.coef, rcond=_ROUNDING)
        if self.wald:
            return float(shift @ shift) if found == len(held) else np.nan
        basis = self._problem.basis
        free = np.linalg.qr(basis.to_working(span)).Q
        start = basis.to_working(estimate.coef - estimate.root @ shift)
        return max(2 * (self._best - self._criterion(free @ (start @ free), free).value), 0.0)

    def judged(self, statistic: float, smaller: Floats, larger: Floats) -> tuple[float, Reference]:
        """The statistic for this difference between the losses of two nested spans, and what it is compared with."""
        uncertainty, estimate = self.fitted.uncertainty, self.fitted.estimate
        if estimate.allowance is None:  # Then it is the same for every hypothesis.
            return statistic, uncertainty.joint_reference(uncertainty.linear(np.empty((0, len(estimate.coef)))))
        tested = self.tested(smaller, larger)
        if self.wald:
            quantities = Directions(tested, tested @ estimate.root)
            statistic = estimate.allowance.for_wald(quantities, tested @ estimate.coef, statistic)
            return statistic, uncertainty.joint_reference(uncertainty.linear(tested))
        return calibrated_ratio(self.fitted, statistic, tested, larger)

    def tested(self, smaller: Floats, larger: Floats) -> Floats:
        """The combinations of coefficients that are zero in the smaller span, and free in the larger."""
        root, scales = self.fitted.estimate.root, self._scales[:, None]
        within = np.linalg.qr(larger / scales).Q
        beyond = np.linalg.qr(within.T @ (smaller / scales), mode="complete").Q[:, smaller.shape[1] :]
        tested, assumed = (within @ beyond / scales).T, self.held(larger)
        # What the larger span takes to be zero says something of the tested combinations, and that is taken out.
        tested -= np.linalg.lstsq((assumed @ root).T, (tested @ root).T, rcond=_ROUNDING)[0].T @ assumed
        return np.asarray(tested)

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


class _Hypothesis(NamedTuple):
    """That the `smaller` span does as well as the `larger`. `full_df` is its size if no cell were empty."""

    name: str
    smaller: Floats
    larger: Floats
    full_df: int = 0
    remark: str = ""


class SpanTest(NamedTuple):
    """`loss` is that of the smaller span. `df_denominator` is None unless the statistic is F."""

    statistic: float
    df: float
    df_denominator: float | None
    p: float
    loss: float
    remark: str


def term_tests(fitted: Fitted, kind: str = "type2", test: str | None = None) -> TermTests:
    """One row a term or predictor. The statistic is chi-squared, or F where there is a column `df_denominator`.

    The name of the columns names the statistic, and `attrs["test"]` says it at more length.
    """
    require_choice("kind", kind, KINDS)
    restrictions = Restrictions(fitted, _is_wald(fitted, test))
    scale = 1.0 if restrictions.wald else fitted.estimate.dispersion
    if kind == "drop1" and fitted.options.roles.quasi and not restrictions.wald:
        scale = (fitted.statistics.deviance or 0.0) / fitted.statistics.df_residual  # As R's drop1 has it.
    tests = {own.name: _tested(restrictions, own, scale) for own in _hypotheses(fitted, kind)}
    statistic, df, denominators, p, loss = (
        np.array([getattr(own, name) for own in tests.values()], float)
        for name in ("statistic", "df", "df_denominator", "p", "loss")
    )
    is_f = any(own.df_denominator is not None for own in tests.values())
    columns: dict[str, Any] = {"statistic": statistic, "df": df if fitted.spec.smooths else df.astype(int)}
    columns |= {"df_denominator": denominators, "p": p} if is_f else {"p": p}
    if kind == "drop1" and not restrictions.wald and not fitted.method.penalized:
        if fitted.statistics.deviance is not None:
            columns["deviance"] = fitted.statistics.deviance + loss
        if fitted.statistics.aic is not None:
            columns["aic"] = fitted.statistics.aic + loss - 2 * df
    if kind == "type3" and (outside := _zeros_outside(fitted.spec)):
        columns["extrapolated"] = [name in outside for name in tests]
        warn([_zero_doubt(outside)])
    if any(remarks := [own.remark for own in tests.values()]) and _needs_remarks(kind, remarks):
        columns["remark"] = remarks
    table = TermTests(columns, pd.Index(list(tests), name="predictor" if kind == "predictors" else "term"))
    table.columns.name = name = _name_of_statistic(fitted, restrictions.wald, is_f)
    if len(distinct := np.unique(denominators[np.isfinite(denominators)])) == 1 and not np.isinf(denominators).any():
        name += f" on {round(distinct[0], 1):,.12g} denominator degrees of freedom"
    table.attrs = {"kind": kind, "test": name}
    return table


def _needs_remarks(kind: str, remarks: list[str]) -> bool:
    """In the other kinds only a term that was dropped as aliased has no test, and the fit has already said so."""
    return kind in ("type3", "predictors") or _TOO_FEW in remarks


def span_test(fitted: Fitted, span: Floats, loss: float | None = None) -> tuple[str, SpanTest]:
    """The fit's usual test that its coefficients lie in the columns of `span`, after the name of its statistic.

    Give the rise in deviance as `loss` if an offset has moved that span.
    """
    restrictions, whole = Restrictions(fitted, not uses_likelihood(fitted)), np.eye(len(span))
    scale = 1.0 if restrictions.wald else fitted.estimate.dispersion
    found = _tested(restrictions, _Hypothesis("", span, whole), scale, loss)
    return _name_of_statistic(fitted, restrictions.wald, is_f=found.df_denominator is not None), found


def _hypotheses(fitted: Fitted, kind: str) -> Iterator[_Hypothesis]:
    spec, spans = fitted.spec, Spans(fitted)
    whole = np.eye(len(spec.names))
    if kind == "predictors":
        for name in columns_of(spec.formula.fixed.variables):
            yield _Hypothesis(name, spans.without(name), whole, remark=_extent_of_test(spec, spans, name))
        return
    # A term without a column of its own is not in the model, and takes no part in the tests of the others.
    present = [term for term in spec.terms if len(spec.columns_of(term))]
    for term in spec.terms:
        if kind == "type3":
            others = [other for other in spec.live_terms if other != term]
            full_df = spans.rank_without_gaps(spec.live_terms) - spans.rank_without_gaps(others) if spec.has_gaps else 0
            yield _Hypothesis(term.label, spans.of_centred(others), whole, full_df)
        elif term not in present:
            yield _Hypothesis(term.label, whole, whole)
        elif (before := _standing_in_both(term, present, kind)) is not None:
            yield _Hypothesis(term.label, spans.of_columns(before), spans.of_columns([*before, term]))


def _extent_of_test(spec: DesignSpec, spans: Spans, name: str) -> str:
    """What goes with a predictor, or stays without it, that a reader would not expect."""
    nested, slopes = spans.nested_in(name), [node for own in spec.formula.groups for node in own.effects.variables]
    remarks = [
        f"includes the differences among the levels of {listing(nested)} within it" if nested else "",
        "its effects by group stay in the model" if name in columns_of(slopes) else "",
        "its offset stays in the model" if name in columns_of(spec.formula.offsets) else "",
    ]
    return joined(remarks, "; ")


def _standing_in_both(term: Term, terms: list[Term], kind: str) -> list[Term] | None:
    """The terms after which this one is tested; None if it is not tested. Other smooths always stay, since the
    smoothness was chosen with them all."""
    if kind == "sequential":
        return [other for at, other in enumerate(terms) if other != term and (other.smooth or at < terms.index(term))]
    others = [other for other in terms if other != term and (other.smooth or not other.contains(term))]
    return others if kind == "type2" or len(others) == len(terms) - 1 else None


def _tested(restrictions: Restrictions, hypothesis: _Hypothesis, scale: float, loss: float | None = None) -> SpanTest:
    smaller, larger = hypothesis.smaller, hypothesis.larger
    df, loss = larger.shape[1] - smaller.shape[1], restrictions.loss(smaller) if loss is None else loss
    if not df:
        return SpanTest(np.nan, 0, None, np.nan, loss, _NOT_ESTIMABLE)
    fitted = restrictions.fitted
    if fitted.spec.smooths and is_penalized_in(fitted, tested := restrictions.tested(smaller, larger)):
        return SpanTest(*smooth_test(fitted, tested), loss, hypothesis.remark)
    statistic = float(np.maximum(loss - restrictions.loss(larger), 0.0)) / scale
    statistic, reference = restrictions.judged(statistic, smaller, larger)
    p, shown = float(reference.joint_p(statistic, df)), statistic / reference.widening**2
    if np.isnan(p):
        return SpanTest(np.nan, df, np.nan, p, loss, _TOO_FEW)
    remark = _IN_PART if df < hypothesis.full_df else hypothesis.remark
    return SpanTest(shown if reference.df is None else shown / df, df, reference.df, p, loss, remark)


def _zeros_outside(spec: DesignSpec) -> dict[str, list[str]]:
    """The terms whose type III test is at a zero that the data do not reach, each with the variables concerned."""
    far = {node for node in spec.formula.fixed.variables if not _reaches_zero(spec, node)}
    found = {}
    for term in spec.live_terms:
        partners = (
            node for other in spec.live_terms if other.contains(term) and not other.smooth for node in other.variables
        )
        if names := [node.label for node in partners if node in far and node not in term.variables]:
            found[term.label] = names
    return found


def _reaches_zero(spec: DesignSpec, node: Node) -> bool:
    """Whether a numeric variable is zero somewhere within its predictors' ranges, as far as that can be told."""
    if spec.shapes[node.label].is_factor:
        return True
    if any(levels_of(spec, name) or spec.sources[name] == ANY_VALUE for name in node.columns):
        return True
    random = np.random.default_rng(0)  # Each predictor's values meet the others' in a mixed order.
    columns = {name: random.permutation(values_along(spec, name, _PROBES)) for name in node.columns}
    try:
        values = np.atleast_2d(np.asarray(Evaluator(columns, _PROBES, constants=spec.constants).variable(node)))
    except DataError:
        return True
    return bool(np.all((values.min(axis=1) <= _ROUNDING) & (values.max(axis=1) >= -_ROUNDING)))


def _zero_doubt(outside: dict[str, list[str]]) -> Note:
    variables = listing(dict.fromkeys(name for names in outside.values() for name in names))
    text = (
        f"Type III tests {listing(outside)} at a value of zero for {variables}, which is outside the data. Centre "
        f"each number with scale() in the formula, or use {keyword('kind', 'type2')}."
    )
    return Note(text, "type3_at_zero", doubt=True)


def _name_of_statistic(fitted: Fitted, wald: bool, is_f: bool) -> str:
    if is_f:
        return "Wald F" if wald else "F"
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
