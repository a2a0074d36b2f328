"""The figures that describe a fit as a whole."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.models.options import Options
from logitlab.numerics.basis import find_basis
from logitlab.numerics.likelihood import Outcome, maximize_likelihood
from logitlab.numerics.matrix import Design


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


def compute_statistics(sample: Sample, options: Options, estimate: Estimate) -> Statistics:
    outcome = sample.outcome(options.link)
    saturated, parameters = saturated_loglik(outcome), estimate.parameters
    loglik = aic = bic = None
    if estimate.loglik is not None and not options.roles.quasi:
        loglik = estimate.loglik + log_binomial_coefficients(sample)
        if options.method is not None and options.method.comparable:
            aic, bic = 2 * parameters - 2 * loglik, float(np.log(sample.nobs)) * parameters - 2 * loglik
    return Statistics(
        sample.rows,
        sample.nobs,
        float(outcome.events.sum()),
        float(outcome.trials.sum()),
        parameters,
        sample.nobs - sample.intercept,
        loglik,
        aic,
        bic,
        None if estimate.loglik is None else max(2 * (saturated - estimate.loglik), 0.0),
        max(2 * (saturated - null_loglik(outcome, sample.intercept)), 0.0),
    )
