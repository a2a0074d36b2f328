"""From the checks' figures to what is wrong, worst first, each with the call that would mend it.

The tests share a 10% chance of a false alarm, so that a correct model is seldom called wrong.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from logitlab.analysis.checks.fit_tests import Test
from logitlab.errors import counted, listing
from logitlab.models.fitted import Fitted

ALARM = {"overdispersion": 0.02, "outlier": 0.02, "curvature": 0.03, "lack of fit": 0.03}
# Peduzzi et al. (1996).
_EVENTS_A_COEFFICIENT = 10
_HIGH_VIF = 10
# Less extra variance than this changes standard errors by under 5%, however sure it is.
_SLIGHT_DISPERSION = 1.1


class Problem(str):
    """Reads as its `finding` and then its `remedy`. `check` names its kind, and `p` is its test's, if it has one."""

    check: str
    finding: str
    remedy: str
    p: float | None

    def __new__(cls, check: str, finding: str = "", remedy: str = "", p: float | None = None) -> "Problem":
        problem = super().__new__(cls, f"{finding} {remedy}")
        problem.check, problem.finding, problem.remedy, problem.p = check, finding, remedy, p
        return problem

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Problem, (self.check, self.finding, self.remedy, self.p)


def is_overdispersed(test: Test) -> bool:
    ratio = (test.statistic or 0.0) / (test.df or np.inf)
    return test.p is not None and test.p < ALARM["overdispersion"] and (ratio > _SLIGHT_DISPERSION or test.df is None)


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def find_problems(
    fitted: Fitted, tests: Mapping[str, Test], curvature: pd.DataFrame, suspects: pd.DataFrame, inflation: pd.DataFrame
) -> list[Problem]:
    """A wrong row or shape biases the estimates, and can look like overdispersion, so those come first."""
    found = sorted([*_outliers(suspects), *_curves(fitted, curvature)], key=lambda problem: problem.p or 0.0)
    found += _overdispersion(fitted, tests["overdispersion"])
    found = found or list(_lack_of_fit(tests))
    return [*found, *_too_few_events(fitted), *_collinear(fitted, inflation)]


def _outliers(suspects: pd.DataFrame) -> Iterator[Problem]:
    odd = suspects[suspects["p"] < ALARM["outlier"]]
    if len(odd):
        first, rows = odd.iloc[0], f"Row{'s' * (len(odd) > 1)} {listing(odd.index)}"
        yield Problem(
            "outlier",
            f"{rows} {'is an outlier' if len(odd) == 1 else 'are outliers'}: row {odd.index[0]} has "
            f"{first['observed']:.3g} where the model expects {first['fitted']:.3g} ({_p(first['p'])}).",
            "Check for a recording error, and see what changes in a fit to "
            f"data.drop(data.index[{[int(row) - 1 for row in odd.index]}]).",
            float(first["p"]),
        )


def _curves(fitted: Fitted, curvature: pd.DataFrame) -> Iterator[Problem]:
    for term, p in curvature["p"].items():
        if p * len(curvature) < ALARM["curvature"]:
            yield Problem(
                "curvature",
                f"The effect of {term} is curved, and the model has it straight ({_p(p)}).",
                f'Add its square: "{" ".join(fitted.spec.text.split())} + I({term}^2)"; or use ns({term}, 3).',
                float(p * len(curvature)),
            )


def _overdispersion(fitted: Fitted, test: Test) -> Iterator[Problem]:
    allowed = fitted.options.roles.quasi or fitted.options.robust is not None or fitted.options.roles.cluster
    if is_overdispersed(test) and not allowed:
        times = f"{(test.statistic or 0) / test.df:.2g} times as much as" if test.df else "more than"
        remedy = 'Fit again with dispersion="quasi", or add a group term for what the trials of a row share.'
        if fitted.estimate.groups or fitted.estimate.draws is not None:
            remedy = "Number the rows in a column and add (1 | row) to the formula."
        finding = (
            f"The counts vary {times} binomial ones (overdispersion, {_p(test.p or 0)}), so the limits are too narrow."
        )
        yield Problem("overdispersion", finding, remedy, test.p)


def _lack_of_fit(tests: Mapping[str, Test]) -> Iterator[Problem]:
    names = ("Hosmer-Lemeshow", "le Cessie-van Houwelingen", "simulated Pearson", "posterior predictive")
    values = {name: p for name in names if name in tests and (p := tests[name].p) is not None}
    if values and min(values.values()) * len(values) < ALARM["lack of fit"]:
        name = min(values, key=values.__getitem__)
        yield Problem(
            "lack of fit",
            f"The predictions depart from the data more than chance allows ({name} test, {_p(values[name])}).",
            'Look for a missing interaction with ll.select(fit, scope="~ .^2"), or try another link=.',
            values[name],
        )


def _too_few_events(fitted: Fitted) -> Iterator[Problem]:
    figures, slopes = fitted.statistics, len(fitted.estimate.coef) - fitted.spec.coding.intercept
    rarer = min(figures.events, figures.trials - figures.events)
    without_trials = fitted.response.kind == "proportions" and figures.trials == figures.nobs
    shrunk = fitted.method.name in ("firth", "ridge", "bayes")
    if rarer < _EVENTS_A_COEFFICIENT * slopes and not without_trials and not shrunk:
        yield Problem(
            "few events",
            f"There are only {counted(round(rarer), 'event' if rarer == figures.events else 'non-event')} for "
            f"{counted(slopes, 'coefficient')}, under {_EVENTS_A_COEFFICIENT} each, so estimates tend to be too large.",
            f'Use fewer terms, or method="{"bayes" if fitted.estimate.groups else "firth"}".',
        )


def _collinear(fitted: Fitted, inflation: pd.DataFrame) -> Iterator[Problem]:
    """A term is bound to be collinear with its own square or interaction, and no harm comes of that."""
    uses = [name for term in fitted.spec.terms for name in term.columns]
    alone = {term.label: term for term in fitted.spec.terms if all(uses.count(name) == 1 for name in term.columns)}
    high = (inflation["gvif_adjusted"][inflation.index.isin(alone)] ** 2).loc[lambda vif: vif > _HIGH_VIF].sort_values()
    if len(high):
        yield Problem(
            "collinearity",
            f"The effects of {listing(high.index[::-1])} cannot be told apart from other terms' (collinearity, "
            f"VIF up to {high.iloc[-1]:.3g}). Predictions are not harmed.",
            f'Remove one of them: "{" ".join(fitted.spec.text.split())} - {high.index[-1]}".',
        )
