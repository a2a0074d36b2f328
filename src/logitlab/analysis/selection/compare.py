"""Comparing fits of the same rows: information criteria, and tests of those that are nested."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.inference.limits import uses_likelihood
from logitlab.analysis.inference.term_tests import span_test
from logitlab.analysis.posterior.loo import compare_loo
from logitlab.arguments import require_choice, require_flag
from logitlab.design.columns import missing_in
from logitlab.design.formula import GroupTerm
from logitlab.design.sample import Sample
from logitlab.design.spec import read_predictors
from logitlab.design.syntax import spell_name
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of, refit_among
from logitlab.models.statistics import information_criterion
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import chi_squared_p
from logitlab.wording import counted, one_line

CRITERIA = ("aic", "aicc", "bic")
# A column lies in another model's span if no more than this share of it is left over.
_NESTED = 1e-6


class Comparison(pd.DataFrame):  # type: ignore[misc]
    """The table that `compare` gives. It is an ordinary frame, which `plot` can tell from others."""

    @property
    def _constructor(self) -> type:
        return Comparison


class Criteria(NamedTuple):
    """The `table` of information criteria, and the `fits` by the one `approximation` that it rests on."""

    table: pd.DataFrame
    fits: list[Fitted]
    approximation: str | None


def compare(named: Mapping[str, Fitted], criterion: str = "aic", sort: bool = False) -> Comparison:
    """One row a fit. Each is tested `against` the largest of the others that it contains."""
    require_choice("criterion", criterion, CRITERIA)
    fits, index = list(named.values()), pd.Index(list(named), name="model")
    if len(fits) < 2:
        raise OptionError("Give two or more fits, as in ll.compare(smaller, larger).")
    require_alike(fits)
    attrs: dict[str, str | None]
    if fits[0].method.compared_by == "loo":
        table, attrs = compare_loo(fits).set_axis(index), {"criterion": "elpd"}
        order = np.argsort(-table["elpd"].to_numpy(), kind="stable")
    else:
        table, fits, approximation = criteria_of(fits)
        table.index, heading = index, criterion if criterion in table else f"q{criterion}"
        table["delta"], table["weight"] = akaike_weights(table[heading].to_numpy())
        table = table.join(_nested_tests(fits, index))
        attrs = {"criterion": heading, "approximation": approximation}
        order = np.argsort(table["delta"].to_numpy(), kind="stable")
    result = Comparison(table.iloc[order] if require_flag("sort", sort) else table)
    result.attrs = table.attrs | attrs
    return result


def criteria_of(fits: Sequence[Fitted]) -> Criteria:
    for fit in fits:
        require_likelihood(fit)
    fits, approximation = _by_one_approximation(fits)
    dispersion = dispersion_of(max(fits, key=lambda fit: fit.estimate.parameters))
    sample, prefix = fits[0].sample, "" if dispersion is None else "q"
    logliks = np.array([(fit.estimate.loglik or 0.0) + fit.family.constant(sample) for fit in fits])
    table = pd.DataFrame({"parameters": [fit.estimate.parameters for fit in fits]})
    if dispersion is None:
        table["loglik"] = logliks
    else:
        table["deviance"] = [fit.statistics.deviance for fit in fits]
    for name in CRITERIA:
        table[prefix + name] = [
            information_criterion(name, loglik, k, sample.criterion_size, dispersion)
            for loglik, k in zip(logliks, table["parameters"], strict=True)
        ]
    return Criteria(table, fits, approximation)


def dispersion_of(largest: Fitted) -> float | None:
    """Under quasi dispersion, all candidates share the scale of the largest (Burnham & Anderson 2002)."""
    return largest.estimate.dispersion if largest.options.roles.quasi else None


def akaike_weights(values: Floats) -> tuple[Floats, Floats]:
    """Each criterion's distance from the best, and its weight."""
    if not np.isfinite(values).any():
        raise OptionError(f"There are too few rows for AICc. Use {keyword('criterion', 'aic')}.")
    delta = values - values.min()
    return delta, np.exp(-delta / 2) / np.exp(-delta / 2).sum()


def require_likelihood(fit: Fitted) -> None:
    if fit.method.compared_by == "loo":
        raise NotApplicableError("A Bayesian fit has no AIC. Fit the candidates, and give them all to ll.compare.")
    if fit.method.compared_by is None or fit.estimate.loglik is None:
        what = f"A fit by {fit.method.title}" if fit.method.compared_by is None else "A fit with weighted classes"
        raise NotApplicableError(
            f"{what} has no maximized likelihood, so no AIC or likelihood-ratio test. Test its terms with tests(), "
            "compare predictions with validate(), or fit by maximum likelihood."
        )


def names_of(fits: Sequence[Fitted]) -> list[str]:
    """The formulas, with the link and the family where those differ."""
    names = [one_line(fit.spec.text) for fit in fits]
    for traits in ([fit.link.name for fit in fits], [fit.family.name for fit in fits]):
        if len(set(traits)) > 1:
            names = [f"{name} [{trait}]" for name, trait in zip(names, traits, strict=True)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} [{place + 1}]" for place, name in enumerate(names)]


def require_alike(fits: Sequence[Fitted]) -> None:
    """Likelihoods can be compared only for the same response in the same rows."""
    for other in fits[1:]:
        _require_alike(fits[0], other)


def _require_alike(first: Fitted, other: Fitted) -> None:
    if first.family.continuous != other.family.continuous:
        raise OptionError(
            f"The likelihood of {keyword('family', 'beta')} is a density, and the other fit's is a probability, so "
            "their AICs are in different units. Compare how well they predict with validate().",
            "density_and_probability",
        )
    a, b = first.sample, other.sample
    if (a.sets is None) != (b.sets is None):
        raise _different_sets()
    if not first.identity_of(first.table, a).matches(other.identity_of(other.table, b)):
        if (a.trials.max() == 1) != (b.trials.max() == 1):
            raise OptionError(
                "One fit has counts and another 0/1 rows, so their likelihoods differ. Fit all in one form."
            )
        raise OptionError(
            f"The fits use different rows ({a.rows:,} and {counted(b.rows, 'row')}), so their likelihoods cannot be "
            f"compared. Drop the rows that lack any of the predictors, as with {_way_to_drop(first, other)}."
            if a.rows != b.rows
            else (
                f"The fits have {counted(a.rows, 'row')} each, but different rows or in a different order, so their "
                "likelihoods cannot be compared. Fit all to one table, without the rows that lack any of the "
                "predictors."
            ),
            "different_rows",
        )
    same = np.allclose(a.events, b.events) and np.array_equal(a.trials, b.trials)
    if not same or not np.array_equal(a.frequencies, b.frequencies):
        raise OptionError(
            "The fits have different responses, weights or rows, so their likelihoods cannot be compared. Fit all to "
            f"the same table, with the same response, {keyword('event')}, {keyword('trials')} and "
            f"{keyword('weights')}."
        )
    if a.sets is not None and not _have_same_sets(a, b):
        raise _different_sets()
    for what, own in _kind(first).items():
        if own != _kind(other)[what]:
            raise OptionError(f"The fits differ in {what}=, so they cannot be compared. Fit all with the same.")


def _have_same_sets(a: Sample, b: Sample) -> bool:
    """In the same order too, since the differences within them are compared row by row."""
    first, second = (own.layout.sorted(np.arange(own.rows)) for own in (a, b))
    return np.array_equal(first, second) and np.array_equal(a.layout.counts.starts, b.layout.counts.starts)


def _different_sets() -> OptionError:
    return OptionError(
        "The fits do not have the same strata(), so their likelihoods are of different things. Give all the same.",
        "different_sets",
    )


def _way_to_drop(first: Fitted, other: Fitted) -> str:
    """How to keep the rows that have all the predictors of both fits."""
    columns = (read_predictors(fit.spec.formula, fit.table.frame) for fit in (first, other))
    lacking = {name for own in columns for name, column in own.items() if missing_in(column) is not None}
    condition = " & ".join(f"!is.na({spell_name(name)})" for name in sorted(lacking))
    return f"{keyword('subset', condition)} in every fit" if condition else "data.dropna(subset=[...])"


def _kind(fit: Fitted) -> dict[str, object]:
    options = fit.options
    return {
        "dispersion": options.roles.quasi,
        "robust": options.robust,
        "prevalence": fit.population,
        "method": (fit.method.penalized, fit.method.compared_by == "loo"),
    }


def _by_one_approximation(fits: Sequence[Fitted]) -> tuple[list[Fitted], str | None]:
    """Refit those with group terms by the approximation that all of them allow, and name it."""
    others = [(fit.method, fit.estimate) for fit in fits]
    structures = {frozenset(term.text for term in fit.spec.formula.groups) for fit in fits if fit.estimate.groups}

    def again(fit: Fitted) -> Fitted:
        method = fit.method.for_comparison(fit.estimate, others)
        if method == fit.method and not (method.pools_rows and len(structures) > 1):
            return fit
        options = fit.options.with_method(method)
        estimate = refit_among(fit, options, fits)
        return replace(fit, options=options, estimate=estimate, saved_statistics=None)

    refitted = [again(fit) for fit in fits]
    titles = [fit.method.for_refits(fit.estimate).title for fit in refitted if fit.estimate.groups]
    return refitted, titles[-1] if titles else None


class _Test(NamedTuple):
    """`test` names the statistic. Only F has a `df_denominator`."""

    against: str | None = None
    test: str | None = None
    statistic: float = np.nan
    df: float = np.nan
    df_denominator: float | None = None
    p: float = np.nan


def _nested_tests(fits: Sequence[Fitted], index: pd.Index) -> pd.DataFrame:
    tests = pd.DataFrame([_nested_test(fit, fits, list(index)) for fit in fits], index)
    return tests.drop(columns="df_denominator") if tests["df_denominator"].isna().all() else tests


def _nested_test(larger: Fitted, fits: Sequence[Fitted], names: list[str]) -> _Test:
    for place in sorted(range(len(fits)), key=lambda place: -fits[place].estimate.parameters):
        smaller = fits[place]
        df = larger.estimate.parameters - smaller.estimate.parameters
        if smaller.spec.smooths or larger.spec.smooths:
            if _lacks_only_columns(smaller, larger) and _is_nested(smaller, larger):
                name, found = span_test(larger, _span_within(smaller, larger))
                return _Test(names[place], name, found.statistic, found.df, found.df_denominator, found.p)
        elif df > 0 and _is_nested(smaller, larger):
            return _test(smaller, larger, int(df))._replace(against=names[place])
    return _Test()


def _lacks_only_columns(smaller: Fitted, larger: Fitted) -> bool:
    """Penalized fits have no likelihood-ratio test, so the larger is asked whether it needs its further columns."""
    if (
        not larger.spec.smooths
        or len(smaller.spec.names) >= len(larger.spec.names)
        or set(smaller.spec.formula.groups) != set(larger.spec.formula.groups)
        or smaller.family.name != larger.family.name
    ):
        return False
    # Where only a penalty tells some columns apart, the smaller model is no one part of the larger.
    return bool(np.linalg.cond(problem_of(larger).basis.design.gram()) < 1 / _NESTED**2)


def _test(smaller: Fitted, larger: Fitted, df: int) -> _Test:
    estimate = larger.estimate
    loss = max(2 * ((estimate.loglik or 0.0) - (smaller.estimate.loglik or 0.0)), 0.0)
    only_coefficients = df == len(estimate.coef) - len(smaller.estimate.coef)
    if only_coefficients and (larger.method.penalized or not uses_likelihood(larger) or estimate.allowance is not None):
        is_shifted = _offset_gap(smaller, larger).any()
        name, found = span_test(larger, _span_within(smaller, larger), loss if is_shifted else None)
        return _Test(None, name, found.statistic, df, found.df_denominator, found.p)
    statistic = loss / estimate.dispersion
    p = float(chi_squared_p(statistic, df, estimate.df))
    if estimate.df is not None:
        return _Test(None, "F", statistic / df, df, estimate.df, p)
    if _effect_count(larger) > _effect_count(smaller) or smaller.family.name != larger.family.name:
        # A variance cannot be negative, so half the time it adds nothing (Stram & Lee 1994).
        p = (p + (float(chi_squared_p(statistic, df - 1)) if df > 1 else float(statistic < 1e-8))) / 2
    return _Test(None, "likelihood-ratio chi-squared", statistic, df, None, p)


def _offset_gap(smaller: Fitted, larger: Fitted) -> Floats:
    offsets = smaller.sample.informative_offset, larger.sample.informative_offset
    return np.asarray(np.subtract(*(np.zeros(larger.sample.rows) if own is None else own for own in offsets)))


def _effect_count(fit: Fitted) -> int:
    return sum(len(group.factor) for group in fit.estimate.groups)


def _holds(outer: GroupTerm, inner: GroupTerm) -> bool:
    return (
        set(outer.factors) == set(inner.factors)
        and outer.effects.intercept >= inner.effects.intercept
        and {term.parts for term in inner.effects.terms} <= {term.parts for term in outer.effects.terms}
    )


def _advance_alike(smaller: Fitted, larger: Fitted) -> bool:
    """Whether the smaller model's predictors move in the same way in both."""
    inner, outer = (dict(fit.options.roles.advance) for fit in (smaller, larger))
    return all(inner.get(name, 0.0) == outer.get(name, 0.0) for name in smaller.spec.sources)


def _is_nested(smaller: Fitted, larger: Fitted) -> bool:
    """Whether the smaller model is a special case of the larger, however its formula is written."""
    inner, outer, groups = smaller.sample, larger.sample, larger.spec.formula.groups
    limit = larger.family.limiting_family if uses_likelihood(larger) else None  # No sandwich can test a precision.
    if (
        smaller.link.plain != larger.link.plain
        or smaller.family.name not in (larger.family.name, limit)
        or not np.array_equal(np.asarray(inner.exposure), np.asarray(outer.exposure))
        or not _advance_alike(smaller, larger)
        or not all(any(_holds(own, group) for own in groups) for group in smaller.spec.formula.groups)
    ):
        return False
    shift = _offset_gap(smaller, larger)
    if shift.any() and (larger.method.penalized or not uses_likelihood(larger)):
        return False
    # If a sum of its columns with unrelated multipliers lies in the larger's span, each of them does.
    own, design = problem_of(smaller).basis.design, problem_of(larger).basis.design
    mixture = own.times(np.asarray(2 + np.sin(np.arange(own.width)), np.float64), shift)
    nearest = np.linalg.solve(design.gram(), design.transposed_times(mixture)).astype(np.float64)
    left = np.subtract(mixture, design.times(nearest))
    return bool(np.abs(left).max() <= _NESTED * np.abs(mixture).mean())


def _span_within(smaller: Fitted, larger: Fitted) -> Floats:
    """The smaller model's columns as combinations of the larger's."""
    basis, own = problem_of(larger).basis, problem_of(smaller).basis.design
    products = [basis.design.transposed_times(own.times(unit)) for unit in np.eye(own.width)]
    span = np.linalg.solve(basis.design.gram(), np.reshape(products, (own.width, basis.design.width)).T)
    if larger.spec.smooths:  # Rounding must not pass for a part of a smooth.
        span[np.abs(span) < _NESTED * np.abs(span).max(axis=0)] = 0.0
    return np.asarray(basis.transform @ span)
