"""What was modelled, the coefficient table and the statistics of a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.design.bases import weighted_quantiles
from logitlab.errors import counted
from logitlab.models.fitted import Fitted
from logitlab.models.statistics import Statistics
from logitlab.numerics.distributions import two_sided_p


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """`table` is indexed by term. `deviance_residuals` holds their least, quartiles and greatest."""

    modelled: str
    formula: str
    method: str
    link: str
    table: pd.DataFrame
    statistics: Statistics
    dispersion: float
    quasi: bool
    steps: int
    deviance_residuals: tuple[float, ...] | None


def summarize(fitted: Fitted) -> Summary:
    estimate = fitted.estimate
    return Summary(
        what_was_modelled(fitted),
        " ".join(fitted.spec.text.split()),
        fitted.method.title,
        fitted.link.name,
        coefficient_table(fitted),
        fitted.statistics,
        estimate.dispersion,
        fitted.options.roles.quasi,
        estimate.steps,
        None if fitted.data is None else _residual_quartiles(fitted),
        notes=fitted.notes,
    )


def what_was_modelled(fitted: Fitted) -> str:
    """The event and how often it occurred: "observed = 1: 59 of 124 rows"."""
    figures, roles = fitted.statistics, fitted.options.roles
    rows = counted(figures.rows, "row")
    if fitted.response.kind == "binary":
        share = f"{figures.events:,.10g} of {counted(figures.nobs, 'row')}"
        share += "" if roles.weights is None else f" ({rows} with the frequencies in {roles.weights})"
    elif fitted.response.kind == "proportions" and roles.trials is None and roles.weights is None:
        share = f"a mean proportion of {figures.events / figures.trials:.3g} in {rows}"
    else:
        share = f"{round(figures.events, 2):,.10g} of {counted(figures.trials, 'trial')} in {rows}"
    return f"{fitted.event_label}: {share}"


def term_index(fitted: Fitted) -> pd.Index:
    return pd.Index(fitted.spec.names, name="term")


def coefficient_table(fitted: Fitted) -> pd.DataFrame:
    estimate = fitted.estimate
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate.coef / estimate.se
    columns = {
        "estimate": estimate.coef,
        "se": estimate.se,
        "z" if estimate.df is None else "t": statistic,
        "p": two_sided_p(statistic, estimate.df),
    }
    return pd.DataFrame(columns, term_index(fitted))


def _residual_quartiles(fitted: Fitted) -> tuple[float, ...]:
    sample = fitted.sample
    residuals = sample.outcome(fitted.link).deviance_residuals(sample.design.times(fitted.estimate.coef, sample.offset))
    shares = np.linspace(0, 1, 5)
    return tuple(weighted_quantiles(residuals / np.sqrt(sample.frequencies), shares, sample.weights).tolist())
