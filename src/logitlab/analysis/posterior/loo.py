"""Comparing Bayesian fits by Pareto-smoothed leave-one-out cross-validation (Vehtari, Gelman and Gabry 2017)."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from logitlab.analysis.posterior.summary import draws_of
from logitlab.errors import Note, warn
from logitlab.messages import ROWS
from logitlab.models.bayes.nuts import library
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.drawn_predictor import DrawnPredictor
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.wording import counted, one_line, plural

T = TypeVar("T")

_HIGH_K = 0.7
# Importance weights that span less than this on the log scale have no tail to smooth. Fitting one takes 0.3 ms, so
# on many rows it is spared for all whose weights are within a factor of e.
_FLAT, _FLAT_AMONG_MANY, _MANY_ROWS = 1e-9, 1.0, 20_000


def compare_loo(fits: Sequence[Fitted]) -> pd.DataFrame:
    """One row a fit. `elpd_diff` is from the best, and `weight` is the fit's share in the best blend (stacking)."""
    frequencies, (elpd, fitted, k) = fits[0].sample.frequencies, np.stack(list(map(leave_one_out, fits)), axis=1)
    totals = elpd @ frequencies
    differences = elpd - elpd[totals.argmax()]
    high = k > np.array([[min(1 - 1 / math.log10(draws_of(fit)[0].count), _HIGH_K)] for fit in fits])
    warn(_doubt(fit, rows) for fit, rows in zip(fits, high, strict=True) if rows.any())
    columns = {
        "elpd": totals,
        "se": _se_of_sum(elpd, frequencies),
        "p_loo": (fitted - elpd) @ frequencies,
        "elpd_diff": differences @ frequencies,
        "se_diff": _se_of_sum(differences, frequencies),
        "weight": _stacking(elpd, frequencies),
        "high_k": np.ceil(high @ frequencies).astype(np.int64),
    }
    return pd.DataFrame(columns)


def leave_one_out(fitted: Fitted) -> Floats:
    """For one copy of each row: its log predictive density when left out, that when kept, and Pareto's k."""
    (draws, run), statistics = draws_of(fitted), library("arviz_stats.base").array_stats
    efficiency = float(np.clip(np.nan_to_num(run.diagnostics[1]).mean() / draws.count, 0.01, 2.0))
    flat = _FLAT if fitted.sample.rows < _MANY_ROWS else _FLAT_AMONG_MANY

    def reduce(loglik: Floats) -> Floats:
        log_weights, k, tailed = -loglik, np.zeros(len(loglik)), np.ptp(loglik, axis=1) > flat
        with np.errstate(all="ignore"):
            for row in np.flatnonzero(tailed):
                try:
                    log_weights[row], k[row] = statistics.psislw(loglik[row], r_eff=efficiency)
                except ValueError:  # The whole tail is one value, as when a chain has stuck.
                    k[row] = np.inf
        left_out = _log_mean_exp(log_weights + loglik) - _log_mean_exp(log_weights)
        return np.array([left_out, _log_mean_exp(loglik), np.where(np.isnan(k), np.inf, k)])

    return np.hstack(_over_logliks(fitted, reduce))


def pointwise_loglik(fitted: Fitted) -> Floats:
    """Rows × draws, for one copy of each row."""
    return np.concatenate(_over_logliks(fitted, lambda loglik: loglik))


def _over_logliks(fitted: Fitted, reduce: Callable[[Floats], T]) -> list[T]:
    family, sample = fitted.family, fitted.population.fitting_sample(fitted.sample, fitted.link)
    predictor = DrawnPredictor(draws_of(fitted)[0], sample.predictors, own_groups=True)
    outcome = family.outcome(fitted.link, sample.events, sample.trials, None, sample.exposure)
    constants = family.log_constants(sample.events, sample.trials)

    def work(_: None, rows: slice) -> T:
        eta = predictor.eta(rows)
        loglik = outcome.take(np.arange(rows.start, rows.stop).repeat(predictor.draws)).row_terms(eta.ravel()).loglik
        return reduce(loglik.reshape(eta.shape) + constants[rows, None])

    return run_jobs(work, None, list(predictor.parts()), title="Leaving rows out")


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=1)
    return np.asarray(top + np.log(np.exp(values - top[:, None]).mean(axis=1)))


def _se_of_sum(values: Floats, frequencies: Floats) -> Floats:
    return np.asarray(np.sqrt((values - (values @ frequencies / frequencies.sum())[:, None]) ** 2 @ frequencies))


def _stacking(elpd: Floats, frequencies: Floats) -> Floats:
    from scipy.optimize import minimize

    densities, shares = np.exp(elpd - elpd.max(axis=0)), frequencies / frequencies.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        # At the least of this the weights sum to 1, without a constraint.
        blend = np.maximum(weights @ densities, 1e-100)
        return float(weights.sum() - shares @ np.log(blend)), 1 - densities @ (shares / blend)

    start, bounds = np.full(len(elpd), 1 / len(elpd)), [(0, None)] * len(elpd)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 0, "gtol": 1e-10}).x
    return np.asarray(best / best.sum())


def _doubt(fitted: Fitted, high: Floats) -> Note:
    rows = fitted.row_numbers[np.flatnonzero(high)] - 1
    return Note(
        f"In {one_line(fitted.spec.text)}, {ROWS} {plural(len(rows), 'moves', 'move')} the "
        f"posterior too much to be left out by reweighting (high Pareto k in {counted(len(rows), 'row')}), so its "
        "elpd may be too high. Compare by fit.validate() instead, or look for errors in those rows.",
        "high_pareto_k",
        doubt=True,
        rows=rows,
    )
