"""Parameters that are known through posterior draws. Predictions are means and quantiles, in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping, Predictors
from logitlab.models.bayes.calibration import calibrate_draws
from logitlab.models.bayes.summaries import centre_and_spread, effect_moments
from logitlab.models.draws import pooled
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.uncertainty.drawn_predictor import DrawnPredictor
from logitlab.models.uncertainty.sampling import DrawnSampler, Sampler
from logitlab.models.uncertainty.uncertainty import (
    Limits,
    ParameterFunction,
    Parameters,
    Probabilities,
    Uncertain,
    Uncertainty,
    tails,
    with_modes,
)
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.bayes import ensemble
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.statistics.smoothing import evenly

_ROWS_PER_JOB = 2048
# For interpolation: a share of the probability, and a distance on the link scale. Monte Carlo errors are far larger.
_PROBABILITY_TOLERANCE, _LINK_TOLERANCE = 1e-7, 5e-4


class DrawnUncertainty(Uncertainty):
    """A spread is a quantity's value under each draw."""

    limits_kind = "posterior"
    spread_name = "posterior SD"
    has_tests = False
    averages_parameters = True
    rests_on_one_estimate = False

    def __init__(self, estimate: Estimate, link: Link) -> None:
        super().__init__(estimate, link)
        assert estimate.draws is not None
        self.draws = estimate.draws
        self._medians = self.draws.run is not None and self.draws.run.medians

    @property
    def evaluations(self) -> int:
        return self.draws.count

    @property
    def has_moments(self) -> bool:
        return not self._medians

    def parameter_sets(self) -> Parameters:
        return Parameters(pooled(self.draws.coef), tuple(map(pooled, self.draws.factors)))

    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        link, count = self.link, predictors.design.rows
        predictor, shares = DrawnPredictor(self.draws, predictors, target == "group"), tails(level or 0.5)
        out = np.empty((1 if level is None else len(Probabilities._fields), count))

        def fill(_: None, start: int) -> None:
            for rows in predictor.parts(start, min(start + _ROWS_PER_JOB, count)):
                eta, sd = predictor.eta(rows), None if target == "typical" else predictor.sd(rows)
                times = None if exposure is None else exposure[rows]
                equivalent = _equivalent(link, eta, sd, times)
                found = [_mean_probability(link, equivalent, times)]
                if level is not None:
                    one_unit = equivalent if times is None else _equivalent(link, eta, sd, None)
                    centre, spread = _centre_and_spread(one_unit, self._medians)
                    probability = partial(link.probability, exposure=times)
                    found += [*(ensemble.quantile(equivalent, share, probability) for share in shares), centre, spread]
                out[:, rows] = found

        run_jobs(fill, None, range(0, count, _ROWS_PER_JOB), title="Predicting")
        return Probabilities(*out)

    def linear(self, gradients: Floats, shifts: Floats | float = 0.0) -> Uncertain:
        values = (pooled(self.draws.coef) @ gradients.T + shifts).T
        return Uncertain(centre_and_spread(values.T, self._medians)[0], values)

    def of(self, function: ParameterFunction, most_evaluations: int) -> Uncertain:
        chosen, draws = evenly(self.draws.count, most_evaluations), self.draws
        values = function.at(
            Parameters(pooled(draws.coef)[chosen], tuple(pooled(own)[chosen] for own in draws.factors))
        )
        return Uncertain(values.mean(axis=1), values)

    def limits(self, quantities: Uncertain, level: float, of_probabilities: bool = False) -> Limits:
        middle, lower, upper = np.quantile(quantities.spread, [0.5, *tails(level)], axis=1)
        return Limits(middle, quantities.spread.std(axis=1, ddof=1), lower, upper)

    def covariance_root(self, quantities: Uncertain) -> Floats:
        draws = quantities.spread
        return np.asarray((draws - draws.mean(axis=1, keepdims=True)) / np.sqrt(draws.shape[1] - 1))

    def factor_limits(self, function: Callable[[Sequence[Floats]], Floats], level: float) -> Floats:
        return np.asarray(
            np.quantile(function([pooled(factor) for factor in self.draws.factors]), tails(level), axis=0)
        )

    def effect_limits(self, term: int, effect: int, level: float) -> Floats:
        return np.asarray(np.quantile(self.draws.effects[term][..., effect], tails(level), axis=(0, 1)))

    def sampler(self, groups: Sequence[Grouping], target: str, with_errors: bool = False) -> Sampler:
        return DrawnSampler(self.estimate, groups, target)

    def calibrated(self, history: Sample, family: Family) -> tuple[Estimate, None]:
        draws, groups = calibrate_draws(self.draws, history, family, self.link), []
        for group, rows, effects in zip(self.estimate.groups, history.groups, draws.effects, strict=True):
            used = np.unique(rows.codes).astype(np.intp)
            groups.append(with_modes(group, rows.size, used, *effect_moments(effects[:, :, used])))
        return replace(self.estimate, groups=tuple(groups), draws=draws), None


def _equivalent(link: Link, eta: Floats, sd: Floats | None, exposure: Floats | None) -> Floats:
    """The linear predictor that alone gives the probability averaged over N(eta, sd²)."""

    def exact(rows: Ints, means: Floats, sds: Floats | None) -> Floats:
        times = None if exposure is None else np.repeat(exposure[rows], means.shape[1])
        mean = averaged(link, means.ravel(), np.asarray(sds).ravel(), times, slopes=False)
        if times is None:
            return link.of_both(mean.probability, mean.complement).reshape(means.shape)
        survival, death = (mean.probability, mean.complement) if link.survival else (mean.complement, mean.probability)
        log_survival = special.log_expit(LOGIT_LINK.of_both(survival, death))
        return link.of_log_survival(log_survival / times).reshape(means.shape)

    if sd is None:
        return eta
    spread = sd.any(axis=1)
    if spread.all():
        return ensemble.interpolated(exact, eta, sd, _LINK_TOLERANCE, relative=False)
    out = eta.copy()
    out[spread] = _equivalent(link, eta[spread], sd[spread], None if exposure is None else exposure[spread])
    return out


def _mean_probability(link: Link, eta: Floats, exposure: Floats | None) -> Floats:
    def exact(rows: Ints, values: Floats, _: Floats | None) -> Floats:
        return link.probability(values, None if exposure is None else exposure[rows, None])

    if link.name == "logit" and exposure is None:
        ensemble.mean_logistic(eta, out := np.empty(len(eta)))
        return out
    probabilities = ensemble.interpolated(exact, eta, None, _PROBABILITY_TOLERANCE, relative=True)
    return np.asarray(probabilities.mean(axis=1).clip(0.0, 1.0))


def _centre_and_spread(eta: Floats, medians: bool) -> Floats:
    if medians:
        return np.array(centre_and_spread(eta.T, medians))
    ensemble.moments(eta, out := np.empty((2, len(eta))))
    return out
