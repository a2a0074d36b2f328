"""Predictions from the draws of a Bayesian fit: posterior means and quantiles, in bounded memory."""

from functools import partial

import numpy as np

from logitlab.analysis.chances import Chances, on_link_scale
from logitlab.design.spec import Predictors
from logitlab.errors import NotApplicableError, require_fraction
from logitlab.models.bayes.summaries import centre_and_spread
from logitlab.models.draws import Draws, Run
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.drawn_predictor import DrawnPredictor
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.bayes import ensemble
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.runtime.replicates import run_jobs

_ROWS_PER_JOB = 2048
# For interpolation: a share of the probability, and a distance on the link scale. Monte Carlo errors are far larger.
_CHANCE_TOLERANCE, _LINK_TOLERANCE = 1e-7, 5e-4


def draws_of(fitted: Fitted) -> tuple[Draws, Run]:
    draws = fitted.estimate.draws
    if draws is None or draws.run is None:
        raise NotApplicableError(f'A fit by {fitted.method.title} has no posterior draws. Fit with method="bayes".')
    return draws, draws.run


def drawn_chances(
    fitted: Fitted, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
) -> Chances:
    """Under "group" each draw uses its own effects, and averages over the prior of a term whose group is new."""
    (draws, run), link, count = draws_of(fitted), fitted.link, predictors.design.rows
    tail = None if level is None else (1 - require_fraction("level", level)) / 2
    predictor, out = DrawnPredictor(draws, predictors, target == "group"), np.empty((1 if tail is None else 5, count))

    def fill(_: None, start: int) -> None:
        for rows in predictor.parts(start, min(start + _ROWS_PER_JOB, count)):
            eta, sd = predictor.eta(rows), None if target == "typical" else predictor.sd(rows)
            times = None if exposure is None else exposure[rows]
            equivalent = _equivalent(link, eta, sd, times)
            out[0, rows] = _mean_chance(link, equivalent, times)
            if tail is not None:
                one_unit = equivalent if times is None else _equivalent(link, eta, sd, None)
                out[3:, rows] = _centre_and_spread(one_unit, run.medians)
                chance = partial(link.probability, exposure=times)
                out[1:3, rows] = [ensemble.quantile(equivalent, share, chance) for share in (tail, 1 - tail)]

    run_jobs(fill, None, range(0, count, _ROWS_PER_JOB), title="Predicting")
    return Chances(*out)


def _equivalent(link: Link, eta: Floats, sd: Floats | None, exposure: Floats | None) -> Floats:
    """The linear predictor that alone gives the chance averaged over N(eta, sd²)."""

    def exact(rows: Ints, means: Floats, sds: Floats | None) -> Floats:
        times = None if exposure is None else np.repeat(exposure[rows], means.shape[1])
        chance = averaged(link, means.ravel(), np.asarray(sds).ravel(), times, slopes=False).probability
        if times is not None:
            chance = -np.expm1(np.log1p(-np.minimum(chance, 1 - 1e-16)) / times)
        return on_link_scale(link, chance).reshape(means.shape)

    if sd is None:
        return eta
    spread = sd.any(axis=1)
    if spread.all():
        return ensemble.interpolated(exact, eta, sd, _LINK_TOLERANCE, relative=False)
    out = eta.copy()
    out[spread] = _equivalent(link, eta[spread], sd[spread], None if exposure is None else exposure[spread])
    return out


def _mean_chance(link: Link, eta: Floats, exposure: Floats | None) -> Floats:
    def exact(rows: Ints, values: Floats, _: Floats | None) -> Floats:
        return link.probability(values, None if exposure is None else exposure[rows, None])

    if link.name == "logit" and exposure is None:
        ensemble.mean_logistic(eta, out := np.empty(len(eta)))
        return out
    chances = ensemble.interpolated(exact, eta, None, _CHANCE_TOLERANCE, relative=True)
    return np.asarray(chances.mean(axis=1).clip(0.0, 1.0))


def _centre_and_spread(eta: Floats, medians: bool) -> Floats:
    if medians:
        return np.array(centre_and_spread(eta.T, medians))
    ensemble.moments(eta, out := np.empty((2, len(eta))))
    return out
