"""Checks of smooths: whether each has enough basis functions, and whether other terms could take its place."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.checks.residuals import Observed
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Term, updated_formula
from logitlab.design.smooths.calls import with_by
from logitlab.design.smooths.learning import MOST_FUNCTIONS, SmoothCall
from logitlab.design.syntax import Call, Literal, Node
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.statistics.distributions import chi_squared_p

# In a Gram matrix with a unit diagonal, a smaller eigenvalue is rounding.
_ROUNDING = 1e-10
# A smooth with fewer degrees of freedom has been taken out by its penalty, and duplicates nothing.
_LEAST_EDF = 0.5
_COLUMNS = ["k", "edf", "larger", "larger_edf", "statistic", "p", "concurvity", "duplicated_by"]


class _Enlarged(NamedTuple):
    """The same model with more basis functions in one smooth, which is then written as `larger`."""

    larger: str = ""
    larger_edf: float = np.nan
    statistic: float = np.nan
    p: float = np.nan


def smooth_checks(fitted: Fitted, observed: Observed, dispersion: float) -> pd.DataFrame:
    """One row for each smooth term. `dispersion` is that of the counts, if the fit itself does not allow for it."""
    spec, rows = fitted.spec, {}
    terms = [term for term in spec.formula.smooths if any(block.term == term for block in spec.smooths)]
    if terms and fitted.estimate.smoothing is not None:
        gram = _centred_gram(observed)
        quick = _quick_fit(fitted)
        for term in terms:
            enlarged = _Enlarged() if quick is None else _enlarged(quick, term, dispersion)
            size = math.prod(_sizes(term))
            rows[term.label] = (size, _edf(fitted, term), *enlarged, *_concurvity(fitted, term, gram))
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS).rename_axis("term")


def _sizes(term: Term) -> list[int]:
    assert term.smooth is not None
    return SmoothCall(term.smooth, Evaluator({}, 1, None).setting).sizes


def _edf(fitted: Fitted, term: Term) -> float:
    assert fitted.estimate.smoothing is not None
    return float(fitted.estimate.smoothing.edf[fitted.spec.columns_of(term)].sum())


def _quick_fit(fitted: Fitted) -> Fitted | None:
    """The fit, or the same model by a method that is quick and has a likelihood."""
    if fitted.method.refits_quickly:
        return fitted
    options = fitted.options.with_method(fitted.method.quick_stand_in(bool(fitted.estimate.groups)))
    try:
        return fit_table(fitted.spec.text, fitted.places_in_given()[0], options)
    except LogitlabError:
        return None


def _larger_sizes(fitted: Fitted, call: Call, sizes: list[int]) -> list[int]:
    """Twice as many functions in all, or as many as the data and the limit allow."""
    rows = fitted.used_columns(call.columns)
    values = pd.DataFrame(np.transpose(Evaluator(rows.columns, rows.count, rows.positions).smooth_arguments(call)))
    distinct = [len(values.drop_duplicates())] if len(sizes) == 1 else values.nunique().tolist()
    larger = [math.ceil(size * 2 ** (1 / len(sizes))) for size in sizes]
    if math.prod(larger) > MOST_FUNCTIONS:
        larger = [int(size * (MOST_FUNCTIONS / math.prod(sizes)) ** (1 / len(sizes))) for size in sizes]
    return [max(min(wanted, most), size) for wanted, most, size in zip(larger, distinct, sizes, strict=True)]


def _with_sizes(term: Term, sizes: list[int]) -> Call:
    assert term.smooth is not None
    numbers = tuple(Literal(0, float(size)) for size in sizes)
    size: Node = numbers[0] if len(set(sizes)) == 1 else Call(0, "c", numbers)
    call = replace(term.smooth, keywords=(("k", size), *(own for own in term.smooth.keywords if own[0] != "k")))
    return call if term.by is None else with_by(call, term.by)


def _enlarged(fitted: Fitted, term: Term, dispersion: float) -> _Enlarged:
    """If k was enough, the penalty takes the further functions out again, and the likelihood hardly rises.

    The rise is set against chi-squared on twice the degrees of freedom that were gained, since a function that the
    penalty has shrunk gains up to twice as much as it counts for.
    """
    assert term.smooth is not None
    sizes = _sizes(term)
    if (more := _larger_sizes(fitted, term.smooth, sizes)) == sizes:
        return _Enlarged()
    spec, written = fitted.spec, _with_sizes(term, more).label
    formula = updated_formula(spec.formula, f". ~ . - {term.label} + {written}", spec.dot)
    try:
        larger = fit_table(formula, fitted.places_in_given()[0], replace(fitted.options, method_given=True))
    except LogitlabError:
        return _Enlarged()
    before, after = fitted.estimate, larger.estimate
    if before.loglik is None or after.loglik is None:
        return _Enlarged()
    own_edf = _edf(larger, next(own for own in larger.spec.formula.smooths if own not in spec.formula.smooths))
    statistic = max(2 * (after.loglik - before.loglik), 0.0) / (after.dispersion * dispersion)
    df = max(2 * (after.effective_coefficients - before.effective_coefficients), 1.0)
    return _Enlarged(written, own_edf, statistic, float(chi_squared_p(statistic, df)))


def _centred_gram(observed: Observed) -> Floats:
    """Of the design's columns about their means, each row weighted by its information."""
    design, weights = observed.sample.design, observed.sample.weighted(observed.information)
    sums = design.transposed_times(weights)
    return np.asarray(design.gram(weights) - np.outer(sums, sums) / weights.sum())


def _concurvity(fitted: Fitted, term: Term, gram: Floats) -> tuple[float, str]:
    """The share of the fitted smooth that the other terms could give (adjusted R²), and the term that gives most."""
    spec, own = fitted.spec, fitted.spec.columns_of(term)
    others = {other.label: spec.columns_of(other) for other in _rivals(fitted, term)}
    coef = fitted.estimate.coef[own]
    whole = float(coef @ gram[np.ix_(own, own)] @ coef)
    if not others or not whole > 0 or _edf(fitted, term) < _LEAST_EDF:
        return 0.0, ""

    def share(columns: Ints) -> float:
        scale = np.sqrt(np.maximum(np.diag(gram)[columns], np.finfo(float).tiny))
        products = gram[np.ix_(columns, own)] @ coef / scale
        inverse = np.linalg.pinv(gram[np.ix_(columns, columns)] / np.outer(scale, scale), _ROUNDING, hermitian=True)
        left, free = 1 - products @ inverse @ products / whole, fitted.sample.nobs - 1
        return float(np.clip(1 - left * free / max(free - len(columns), 1), 0.0, 1.0))

    return share(np.concatenate(list(others.values()))), max(others, key=lambda label: share(others[label]))


def _rivals(fitted: Fitted, term: Term) -> Iterator[Term]:
    """A smooth's own `by` factor is none: it is there to give the curves their heights."""
    for other in fitted.spec.live_terms:
        if other != term and (term.by is None or other.label != term.by.label):
            yield other
