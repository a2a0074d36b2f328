"""The figures that describe a fit as a whole."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.models.options import Options
from logitlab.models.prevalence import class_sizes, corrected_sample
from logitlab.numerics.likelihood.objective import Outcome, maximize_likelihood
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.matrix import Design


@dataclass(frozen=True)
class Statistics:
    """`rows` counts the table's rows that were used, and `nobs` the same rows written out by their weights."""

    rows: int
    nobs: float
    events: float
    trials: float
    parameters: int
    df_null: float
    loglik: float | None
    aic: float | None
    bic: float | None
    deviance: float | None
    null_deviance: float

    @property
    def df_residual(self) -> float:
        return self.nobs - self.parameters


def log_binomial_coefficients(sample: Sample) -> float:
    """What turns a sum of the row function into the full binomial log-likelihood."""
    mixed = np.flatnonzero((sample.events > 0) & (sample.events < sample.trials))
    events, trials = sample.events[mixed], sample.trials[mixed]
    terms = special.gammaln(trials + 1) - special.gammaln(events + 1) - special.gammaln(trials - events + 1)
    return float(np.sum(terms * sample.frequencies[mixed]))


def saturated_loglik(outcome: Outcome) -> float:
    return float(outcome.take((outcome.events > 0) & (outcome.events < outcome.trials)).saturated().sum())


def null_loglik(outcome: Outcome, intercept: bool) -> float:
    """The model with the offset and at most an intercept."""
    if outcome.offset is None and outcome.exposure is None:
        outcome = Outcome(outcome.link, np.array([outcome.events.sum()]), np.array([outcome.trials.sum()]))
    ones = np.ones((1, len(outcome.events)))
    if intercept:
        return maximize_likelihood(find_basis(Design.of(ones), True), outcome).value
    return float(outcome.row_terms(0 * ones[0] if outcome.offset is None else outcome.offset).loglik.sum())


class Totals(NamedTuple):
    """Sums over the rows."""

    rows: float
    nobs: float
    events: float
    trials: float
    saturated: float
    binomial_coefficients: float


def totals_of(sample: Sample, outcome: Outcome) -> Totals:
    zeros, ones = class_sizes(sample)
    return Totals(
        sample.rows, sample.nobs, ones, zeros + ones, saturated_loglik(outcome), log_binomial_coefficients(sample)
    )


def compute_statistics(sample: Sample, options: Options, estimate: Estimate) -> Statistics:
    outcome = corrected_sample(sample, options.link, options.prevalence).outcome(options.link)
    return statistics_from(
        totals_of(sample, outcome), null_loglik(outcome, sample.intercept), sample.intercept, options, estimate
    )


def statistics_from(totals: Totals, null: float, intercept: bool, options: Options, estimate: Estimate) -> Statistics:
    loglik = aic = bic = None
    if estimate.loglik is not None and not options.roles.quasi:
        loglik = estimate.loglik + totals.binomial_coefficients
        if options.method is not None and options.method.comparable:
            aic, bic = (
                information_criterion(name, loglik, estimate.parameters, totals.nobs) for name in ("aic", "bic")
            )
    return Statistics(
        int(totals.rows),
        totals.nobs,
        totals.events,
        totals.trials,
        estimate.parameters,
        totals.nobs - intercept,
        loglik,
        aic,
        bic,
        None if estimate.loglik is None else max(2 * (totals.saturated - estimate.loglik), 0.0),
        max(2 * (totals.saturated - null), 0.0),
    )


def information_criterion(
    name: str, loglik: float, parameters: int, nobs: float, dispersion: float | None = None
) -> float:
    """AIC, AICc or BIC. With a `dispersion` they are the quasi forms, which count it as one more parameter."""
    k = parameters + (dispersion is not None)
    small_sample = 2 * k * (k + 1) / (nobs - k - 1) if nobs > k + 1 else np.inf
    penalty = {"aic": 2 * k, "aicc": 2 * k + small_sample, "bic": k * np.log(nobs)}[name]
    return float(penalty - 2 * loglik / (dispersion or 1.0))
