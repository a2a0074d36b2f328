"""The figures that describe a fit as a whole."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.options import Options
from logitlab.numerics.likelihood.given_total import given_totals
from logitlab.numerics.likelihood.objective import maximize_likelihood
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.matrix import Design


@dataclass(frozen=True)
class Statistics:
    """`rows` counts the table's rows that were used, and `nobs` the same rows written out by their weights.

    A family with parameters of its own has no deviances, since its saturated model differs from fit to fit. With
    strata(), each of the `sets` takes a degree of freedom, and deviances are measured from knowing the cases for sure.
    """

    rows: int
    nobs: float
    events: float
    trials: float
    parameters: float
    df_null: float
    loglik: float | None
    aic: float | None
    bic: float | None
    deviance: float | None
    null_deviance: float | None
    sets: int = 0

    @property
    def df_residual(self) -> float:
        return self.nobs - self.sets - self.parameters


def null_loglik(family: Family, outcome: Outcome, intercept: bool) -> float:
    """The model with the offset and at most an intercept."""
    if family.independent_trials and outcome.offset is None and outcome.exposure is None:
        outcome = family.outcome(outcome.link, np.array([outcome.events.sum()]), np.array([outcome.trials.sum()]))
    count = len(outcome.events)
    if intercept:
        return maximize_likelihood(find_basis(Design.of(np.ones((1, count))), True), outcome).value
    return float(outcome.row_terms(np.zeros(count) if outcome.offset is None else outcome.offset).loglik.sum())


def saturated_loglik(family: Family, outcome: Outcome) -> float | None:
    """What deviances are measured from, if the family has them."""
    return None if family.has_parameters else float(family.saturated(outcome).sum())


class Totals(NamedTuple):
    """Sums over the rows."""

    rows: float
    nobs: float
    events: float
    trials: float
    saturated: float
    constant: float


def totals_of(sample: Sample, family: Family, outcome: Outcome) -> Totals:
    zeros, ones = sample.class_sizes()
    saturated = saturated_loglik(family, outcome) or 0.0
    return Totals(sample.rows, sample.nobs, ones, zeros + ones, saturated, family.constant(sample))


def compute_statistics(sample: Sample, family: Family, options: Options, estimate: Estimate) -> Statistics:
    if sample.sets is not None:
        return _statistics_of_sets(sample, family, options, estimate)
    outcome = family.outcome_of(options.population.fitting_sample(sample, options.link), options.link)
    null = None if family.has_parameters else null_loglik(family, outcome, sample.intercept)
    return statistics_from(totals_of(sample, family, outcome), null, sample.intercept, options, estimate)


def _statistics_of_sets(sample: Sample, family: Family, options: Options, estimate: Estimate) -> Statistics:
    (zeros, ones), offset, counts = sample.class_sizes(), sample.informative_offset, sample.layout.counts
    null = float(given_totals(counts, np.zeros(sample.rows) if offset is None else offset).loglik.sum())
    totals = Totals(sample.rows, sample.criterion_size, ones, zeros + ones, 0.0, family.constant(sample))
    figures = statistics_from(totals, null, False, options, estimate)
    return replace(figures, nobs=sample.nobs, df_null=sample.nobs - counts.count, sets=counts.count)


def statistics_from(
    totals: Totals, null: float | None, intercept: bool, options: Options, estimate: Estimate
) -> Statistics:
    loglik = aic = bic = None
    if estimate.loglik is not None and not options.roles.quasi:
        loglik = estimate.loglik + totals.constant
        if options.method.compared_by == "likelihood":
            aic, bic = (
                information_criterion(name, loglik, estimate.parameters, totals.nobs) for name in ("aic", "bic")
            )
    return Statistics(
        int(totals.rows),
        totals.nobs,
        totals.events,
        totals.trials,
        estimate.parameters,
        totals.nobs - 1 if intercept else totals.nobs,
        loglik,
        aic,
        bic,
        None if estimate.loglik is None or null is None else max(2 * (totals.saturated - estimate.loglik), 0.0),
        None if null is None else max(2 * (totals.saturated - null), 0.0),
    )


def information_criterion(
    name: str, loglik: float, parameters: float, nobs: float, dispersion: float | None = None
) -> float:
    """AIC, AICc or BIC. With a `dispersion` they are the quasi forms, which count it as one more parameter."""
    k = parameters if dispersion is None else parameters + 1
    small_sample = 2 * k * (k + 1) / (nobs - k - 1) if nobs > k + 1 else np.inf
    penalty = {"aic": 2 * k, "aicc": 2 * k + small_sample, "bic": k * np.log(nobs)}[name]
    return float(penalty - 2 * loglik / (dispersion or 1.0))
