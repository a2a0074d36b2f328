"""What was modelled, the coefficient table and the statistics of a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.analysis.groups.variances import variance_table
from logitlab.analysis.inference.smooths import smooth_table
from logitlab.analysis.posterior.summary import sampling_summary
from logitlab.analysis.result import Result
from logitlab.design.advancing import growth_words
from logitlab.design.bases import weighted_quantiles
from logitlab.models.allowance import Directions
from logitlab.models.fitted import Fitted
from logitlab.models.statistics import Statistics
from logitlab.numerics.advancing.likelihood import equivalent_predictor
from logitlab.wording import counted, one_line


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """`table` is indexed by term. `deviance_residuals` holds their least, quartiles and greatest.

    `variances` is there with group terms, and `sampling` for a Bayesian fit. `family_parameters` has the `estimate` and
    `se` of a precision and of any cutpoints. `allowance` says how limits and tests allow for few groups or clusters.
    Each smooth has one row in `smooths`, and its coefficients are left out of `table`.
    """

    modelled: str
    formula: str
    method: str
    link: str
    errors: str | None
    table: pd.DataFrame
    variances: pd.DataFrame | None
    sampling: Result | None
    statistics: Statistics | None
    dispersion: float
    dispersion_se: float | None
    correlation: float | None
    steps: int
    deviance_residuals: tuple[float, ...] | None
    family: str
    family_parameters: pd.DataFrame | None
    allowance: str | None
    smooths: pd.DataFrame | None = None


def summarize(fitted: Fitted) -> Summary:
    estimate, sampling = fitted.estimate, sampling_summary(fitted.uncertainty, fitted)
    plain = fitted.data is not None and estimate.loglik is not None and not estimate.groups
    plain = plain and not fitted.family.has_parameters and not fitted.spec.formula.strata
    return Summary(
        what_was_modelled(fitted),
        one_line(fitted.spec.text),
        method_words(fitted),
        fitted.link.name,
        error_words(fitted),
        without_smooths(fitted, coefficient_table(fitted) if sampling is None else sampling.table),
        variance_table(fitted) if estimate.groups else None,
        sampling,
        fitted.known_statistics,
        estimate.dispersion,
        estimate.dispersion_se,
        estimate.correlation,
        estimate.steps,
        _residual_quartiles(fitted) if plain else None,
        fitted.family.description.title,
        family_table(fitted),
        None if estimate.allowance is None else estimate.allowance.description.words,
        smooths=smooth_table(fitted),
        notes=fitted.notes,
    )


def without_smooths(fitted: Fitted, by_term: pd.DataFrame) -> pd.DataFrame:
    """The rows of the plain terms. One coefficient of a smooth means nothing by itself."""
    names = [fitted.spec.names[column] for block in fitted.spec.smooths for column in block.columns]
    return by_term.drop(names) if names else by_term


def family_table(fitted: Fitted) -> pd.DataFrame | None:
    """The family's own parameters as users know them, with standard errors by the delta method."""
    rows = {
        f"{own.name} cutpoint" if own.is_cutpoint else own.name: (
            own.value,
            float(np.linalg.norm(own.gradient @ fitted.estimate.family_root)),
        )
        for own in fitted.family.reported()
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "se"]).rename_axis("parameter") if rows else None


def method_words(fitted: Fitted) -> str:
    nodes = fitted.estimate.nodes
    words = fitted.method.title + (f" ({nodes} nodes)" if nodes and nodes > 1 else "")
    is_penalized = fitted.estimate.groups and fitted.spec.smooths and fitted.estimate.loglik is not None
    return f"{words}, penalized with the smoothness chosen by REML" if is_penalized else words


def error_words(fitted: Fitted) -> str | None:
    """How the standard errors were found, if not from the model's own information."""
    options = fitted.options
    if options.roles.cluster is not None:
        return f"sandwich, clustered by {options.roles.cluster}"
    if options.robust is not None:
        return f"sandwich ({options.robust})"
    # Only weighting the classes takes the likelihood from a method that allows a sandwich.
    return (
        "sandwich, for the weighted classes"
        if fitted.method.takes_sandwich and fitted.estimate.loglik is None
        else None
    )


def what_was_modelled(fitted: Fitted) -> str:
    """The event and how often it occurred: "observed = 1: 59 of 124 rows"."""
    figures, roles = fitted.known_statistics, fitted.options.roles
    if figures is None:
        return fitted.event_label
    rows = counted(figures.rows, "row")
    if fitted.response.kind == "binary":
        share = f"{figures.events:,.10g} of {counted(figures.nobs, 'row')}"
        share += "" if roles.weights is None else f" ({rows} with the frequencies in {roles.weights})"
    elif roles.continuous:
        share = f"a mean proportion of {figures.events / figures.trials:.3g} in {counted(figures.nobs, 'row')}"
        share += "" if roles.weights is None else f" ({rows} with the frequencies in {roles.weights})"
    elif fitted.response.kind == "proportions" and roles.trials is None and roles.weights is None:
        share = f"a mean proportion of {figures.events / figures.trials:.3g} in {rows}"
    else:
        share = f"{round(figures.events, 2):,.10g} of {counted(figures.trials, 'trial')} in {rows}"
    if figures.sets:
        share += f", in {counted(figures.sets, 'set')} of {' and '.join(fitted.spec.formula.strata)}"
    if roles.interval is not None:
        named = isinstance(roles.interval, str) and fitted.time_unit.name is None
        share += f"; the model is for {f'one unit of {roles.interval}' if named else fitted.time_unit.span()}"
    if roles.advance:
        share += f", after each of which {growth_words(roles.advance)}"
    return f"{fitted.event_label}: {share}"


def term_index(fitted: Fitted) -> pd.Index:
    return pd.Index(fitted.spec.names, name="term")


def coefficient_table(fitted: Fitted) -> pd.DataFrame:
    """Where an allowance enlarges the standard errors, the statistic rests on `adjusted_se`."""
    estimate = fitted.estimate
    reference = estimate.reference(Directions(np.eye(len(estimate.coef)), estimate.root))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate.coef / estimate.se
    columns = {"estimate": estimate.coef, "se": estimate.se}
    if not np.allclose(reference.widening, 1.0):
        columns["adjusted_se"] = estimate.se * reference.widening
    columns["z" if reference.df is None else "t"] = statistic / reference.widening
    if np.ndim(reference.df):
        columns["df"] = reference.df
    return pd.DataFrame(columns | {"p": reference.p(statistic)}, term_index(fitted))


def _residual_quartiles(fitted: Fitted) -> tuple[float, ...]:
    family, sample = fitted.family, fitted.population.fitting_sample(fitted.sample, fitted.link)
    coef = fitted.estimate.coef
    eta = equivalent_predictor(sample.design, fitted.link, coef, sample.design.times(coef, sample.offset))
    residuals = family.deviance_residuals(family.outcome_of(sample, fitted.link), eta)
    shares = np.linspace(0, 1, 5)
    return tuple(weighted_quantiles(residuals / np.sqrt(sample.frequencies), shares, sample.weights).tolist())
