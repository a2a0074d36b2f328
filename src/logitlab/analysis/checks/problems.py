"""From the checks' figures to what is wrong, worst first, each with the call that would mend it."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from logitlab.analysis.checks.autocorrelation import Spatial
from logitlab.analysis.checks.catalogue import TITLES
from logitlab.analysis.checks.fit_tests import Test
from logitlab.analysis.checks.terms import inflation_among_predictors
from logitlab.design.syntax import Name
from logitlab.errors import Note
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.wording import counted, listing, one_line, plural, quoted

# If the model is right, these add up to a 10% probability that any test reports a problem.
ALARM = {
    "overdispersion": 0.02,
    "underdispersion": 0.01,
    "outlier": 0.015,
    "curvature": 0.02,
    "lack of fit": 0.025,
    "residuals": 0.01,
}
# The same for the two tests that only some fits have.
SPATIAL_ALARM = _SMALL_K_ALARM = 0.01
# The share of a smooth that other terms may explain. It matches the limit on the VIF.
_HIGH_CONCURVITY = 0.9
# The default k of a curve, and the least.
_USUAL_K, _LEAST_K = 10, 3
# A suggested surface gets one function for this many places, between the two limits.
_PLACES_A_FUNCTION, _SURFACE_K = 5, (5, 100)
# Peduzzi et al. (1996).
EVENTS_PER_COEFFICIENT = 10
_HIGH_VIF = 10
# A variance that is off by a smaller factor changes standard errors by under 5%, however sure it is.
_SLIGHT_DISPERSION = 1.1


class CheckProblem(str):
    """Reads as its `finding` and then its `remedy`. `check` names its kind, and `p` is its test's, if it has one."""

    check: str
    finding: str
    remedy: str
    p: float | None

    def __new__(cls, check: str, finding: str = "", remedy: str = "", p: float | None = None) -> "CheckProblem":
        problem = super().__new__(cls, f"{finding} {remedy}")
        problem.check, problem.finding, problem.remedy, problem.p = check, finding, remedy, p
        return problem

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return CheckProblem, (self.check, self.finding, self.remedy, self.p)


def _dispersion(test: Test) -> float | None:
    return test.statistic / test.df if test.statistic is not None and test.df else None


def is_overdispersed(test: Test) -> bool:
    ratio = _dispersion(test)
    return test.p is not None and test.p < ALARM["overdispersion"] and (ratio is None or ratio > _SLIGHT_DISPERSION)


def leaves_envelope(test: Test) -> bool:
    return test.p is not None and test.p <= ALARM["residuals"]


def p_words(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def find_problems(
    fitted: Fitted,
    tests: Mapping[str, Test],
    curvature: pd.DataFrame,
    suspects: pd.DataFrame,
    smooths: pd.DataFrame,
    spatial: Spatial | None,
) -> list[CheckProblem]:
    """A wrong row or shape biases the estimates, and can look like overdispersion, so those come first.

    The general tests are reported only if nothing more particular explains them.
    """
    found = [*_outliers(suspects), *curves(fitted, curvature), *_small_k(smooths), *_autocorrelation(fitted, spatial)]
    found.sort(key=lambda problem: problem.p or 0.0)
    if not fitted.options.roles.quasi and fitted.options.robust is None and not fitted.options.roles.cluster:
        found += _overdispersion(fitted, tests["overdispersion"])
        found += _underdispersion(tests["underdispersion"])
    found = found or list(_lack_of_fit(tests)) or list(_odd_residuals(tests["envelope"]))
    return [*found, *_too_few_events(fitted), *collinear(fitted), *_duplicated(smooths)]


def _outliers(suspects: pd.DataFrame) -> Iterator[CheckProblem]:
    odd = suspects[suspects["p"] < ALARM["outlier"]]
    if len(odd):
        first, numbers = odd.iloc[0], listing(odd.index)
        yield CheckProblem(
            "outlier",
            f"{plural(len(odd), f'Row {numbers} is an outlier', f'Rows {numbers} are outliers')}: row {odd.index[0]} "
            f"has {first['observed']:.3g} where the model expects {first['fitted']:.3g} ({p_words(first['p'])}).",
            "Check for a recording error, and see what changes in a fit to "
            f"data.drop(data.index[{[int(row) - 1 for row in odd.index]}]).",
            float(first["p"]),
        )


def curves(fitted: Fitted, curvature: pd.DataFrame) -> Iterator[CheckProblem]:
    for term, p in curvature["p"].items():
        if p * len(curvature) < ALARM["curvature"]:
            yield CheckProblem(
                "curvature",
                f"The effect of {term} is curved, and the model has it straight ({p_words(p)}).",
                f'Add its square: "{one_line(fitted.spec.text)} + I({term}^2)"; '
                f"or use {_any_curve(fitted, str(term))}.",
                float(p * len(curvature)),
            )


def _any_curve(fitted: Fitted, term: str) -> str:
    """A smooth that these data can bear, if the fit's options allow smooths."""
    options = fitted.options
    suits_method = fitted.method.with_smooths or fitted.method.plain_likelihood
    if not suits_method or options.robust or options.roles.advance or fitted.spec.formula.strata:
        return f"ns({term}, 3)"
    node = next(node for node in fitted.spec.formula.variables if node.label == term)
    distinct = len(pd.DataFrame(fitted.used_columns(node.columns).columns).drop_duplicates())
    smooth = f"s({term})" if distinct >= _USUAL_K else f"s({term}, k = {max(distinct, _LEAST_K)})"
    return f"{smooth} in its place, for a curve of any shape"


def _small_k(smooths: pd.DataFrame) -> Iterator[CheckProblem]:
    for term, row in smooths[smooths["p"] * len(smooths) < _SMALL_K_ALARM].iterrows():
        yield CheckProblem(
            "k too small",
            f"k is too small in {term}: with more basis functions its edf goes from {row['edf']:.1f} to "
            f"{row['larger_edf']:.1f}, and it fits better ({p_words(row['p'])}).",
            f"Write {row['larger']} in its place, and check again.",
            float(row["p"] * len(smooths)),
        )


def _duplicated(smooths: pd.DataFrame) -> Iterator[CheckProblem]:
    """Two smooths that duplicate each other are one problem."""
    named = set()
    high = smooths[smooths["concurvity"] > _HIGH_CONCURVITY]
    for term, row in high.sort_values("concurvity", ascending=False).iterrows():
        if (pair := frozenset([term, row["duplicated_by"]])) not in named:
            named.add(pair)
            yield CheckProblem(
                "concurvity",
                f"The other terms, chiefly {row['duplicated_by']}, duplicate {row['concurvity']:.0%} of {term} "
                "(concurvity), so its shape and its test are unreliable. Predictions are not harmed.",
                "Remove one of the two, or do not interpret either by itself.",
            )


def _autocorrelation(fitted: Fitted, spatial: Spatial | None) -> Iterator[CheckProblem]:
    if spatial is None or spatial.p is None or spatial.p > SPATIAL_ALARM:
        return
    x, y = spatial.coordinates
    surfaces = [term.label for term in fitted.spec.formula.smooths if {x, y} <= set(term.columns)]
    if surfaces:
        remedy = f"Raise k in {surfaces[0]}, or add a group term for places that lie together."
    else:
        size = min(max(len(spatial.places) // _PLACES_A_FUNCTION, _SURFACE_K[0]), _SURFACE_K[1])
        on_earth = ", degrees = TRUE" if spatial.degrees else ""
        surface = f"s({Name(0, x).label}, {Name(0, y).label}, k = {size}{on_earth})"
        remedy = f'Add the missing predictor, or a smooth of the place: "{one_line(fitted.spec.text)} + {surface}".'
    blocks = f"{quoted(x)}, {quoted(y)}, {spatial.block_size:.15g}{', degrees=True' if spatial.degrees else ''}"
    yield CheckProblem(
        "spatial autocorrelation",
        f"Neighbouring places have similar residuals (spatial autocorrelation, Moran's I = {spatial.statistic:.2f}, "
        f"{p_words(spatial.p)}), so the limits are too narrow and random folds flatter the model.",
        f"{remedy} Validate with ll.spatial_blocks({blocks}).",
        spatial.p,
    )


def _overdispersion(fitted: Fitted, test: Test) -> Iterator[CheckProblem]:
    if not is_overdispersed(test):
        return
    times = "more than" if (ratio := _dispersion(test)) is None else f"{ratio:.2g} times as much as"
    finding = (
        f"The counts vary {times} binomial ones (overdispersion, {p_words(test.p or 0)}), so the limits are too narrow."
    )
    remedies = ['fit again with family="betabinomial"'] if _could_change_family(fitted) else []
    if fitted.estimate.groups or not fitted.method.takes_sandwich:
        remedies.append("number the rows in a column and add (1 | row) to the formula")
    else:
        remedies += ['use dispersion="quasi"', "add a group term for what the trials of a row share"]
    remedy = listing(remedies, last="or")
    yield CheckProblem("overdispersion", finding, f"{remedy[0].upper()}{remedy[1:]}.", test.p)


def _could_change_family(fitted: Fitted) -> bool:
    return fitted.method.fits_any_family and fitted.population.fairly_sampled


def _has_no_trials(fitted: Fitted) -> bool:
    return fitted.response.kind == "proportions" and fitted.statistics.trials == fitted.statistics.nobs


def other_families(fitted: Fitted) -> list[Note]:
    """A quasi fit has no likelihood, and one of the other families would give it one."""
    if not fitted.options.roles.quasi or fitted.response.kind == "binary" or not _could_change_family(fitted):
        return []
    if _has_no_trials(fitted):
        other = None if fitted.is_timed else "beta"
    else:
        other = "betabinomial" if fitted.estimate.dispersion > _SLIGHT_DISPERSION else None
    text = (
        f"In place of {keyword('dispersion', 'quasi')}, {keyword('family', other)} gives these data a likelihood, "
        "and so an AIC, group terms by quadrature, and tests of fit by simulation."
    )
    return [] if other is None else [Note(text, "other_family")]


def _underdispersion(test: Test) -> Iterator[CheckProblem]:
    ratio = _dispersion(test)
    if test.p is None or test.p > ALARM["underdispersion"] or (ratio is not None and ratio * _SLIGHT_DISPERSION > 1):
        return
    times = "less than" if ratio is None else f"only {ratio:.2g} times as much as"
    yield CheckProblem(
        "underdispersion",
        f"The counts vary {times} binomial ones (underdispersion, {p_words(test.p)}), so the limits are too wide.",
        "Check that each row is one count, not a mean of several, and that the trials are right. If so, "
        'dispersion="quasi" allows for it.',
        test.p,
    )


def _lack_of_fit(tests: Mapping[str, Test]) -> Iterator[CheckProblem]:
    names = ("hosmer_lemeshow", "le_cessie", "pearson_simulated", "predictive")
    values = {name: p for name in names if name in tests and (p := tests[name].p) is not None}
    if values and min(values.values()) * len(values) < ALARM["lack of fit"]:
        name = min(values, key=values.__getitem__)
        yield CheckProblem(
            "lack of fit",
            f"The predictions depart from the data more than chance allows ({TITLES[name]} test, "
            f"{p_words(values[name])}).",
            'Look for a missing interaction with ll.select(fit, scope="~ .^2"), or try another link=.',
            values[name],
        )


def _odd_residuals(test: Test) -> Iterator[CheckProblem]:
    if leaves_envelope(test):
        yield CheckProblem(
            "residuals",
            f"The residuals leave their half-normal envelope further than chance allows ({p_words(test.p or 0)}).",
            "Look at that plot. Points above it suggest a missing term, and points below it rows that are too alike.",
            test.p,
        )


def _too_few_events(fitted: Fitted) -> Iterator[CheckProblem]:
    """A coefficient that a smooth's penalty shrinks does not count."""
    figures, slopes = fitted.statistics, int(np.sum(~fitted.sample.penalized)) - fitted.sample.first_slope
    rarer = min(figures.events, figures.trials - figures.events)
    remedy = f'Use fewer terms, or method="{"bayes" if fitted.estimate.groups else "firth"}".'
    if rarer < EVENTS_PER_COEFFICIENT * slopes and not _has_no_trials(fitted) and not fitted.method.shrinks:
        yield CheckProblem(
            "few events",
            f"There are only {counted(round(rarer), 'event' if rarer == figures.events else 'non-event')} for "
            f"{counted(slopes, 'coefficient')}, under {EVENTS_PER_COEFFICIENT} each, so estimates tend to be too "
            "large.",
            "Use fewer terms." if fitted.family.has_parameters or fitted.spec.smooths else remedy,
        )


def _high(inflation: pd.DataFrame) -> pd.Series:
    """The VIFs per coefficient that are high, highest first."""
    per_coefficient = inflation["gvif_adjusted"] ** 2
    return per_coefficient[per_coefficient > _HIGH_VIF].sort_values(ascending=False)


def collinear(fitted: Fitted) -> Iterator[CheckProblem]:
    high = _high(inflation_among_predictors(fitted))
    if len(high):
        worst = next(term for term in fitted.spec.terms if term.label == high.index[0])
        removed = [term.label for term in fitted.spec.terms if set(worst.columns) <= set(term.columns)]
        yield CheckProblem(
            "collinearity",
            f"The effects of {listing(high.index)} cannot be told apart from other terms' (collinearity, VIF up to "
            f"{high.iloc[0]:.3g}). Predictions are not harmed.",
            f'Remove one of them: "{one_line(fitted.spec.text)} - {" - ".join(removed)}".',
        )


def harmless_inflation(fitted: Fitted, inflation: pd.DataFrame) -> list[Note]:
    """Why a large figure in the table is not among the problems."""
    large = inflation.index[inflation["gvif"] > _HIGH_VIF]
    if not len(large) or len(_high(inflation_among_predictors(fitted))):
        return []
    text = (
        f"The large GVIF of {listing(large)} does no harm. It comes from having several columns, or from sharing a "
        "predictor with a power or an interaction. The predictors themselves are not collinear."
    )
    return [Note(text, "harmless_gvif")]
