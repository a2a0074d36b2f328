"""The posterior of each parameter, its prior, and how well the sampler did."""

from dataclasses import dataclass
from functools import singledispatch
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.models.bayes.diagnosis import converged, parameter_names
from logitlab.models.bayes.summaries import centre_and_spread
from logitlab.models.draws import Draws, Run, pooled
from logitlab.models.estimate import Smoothing
from logitlab.models.fitted import Fitted
from logitlab.models.priors.distributions import Distribution
from logitlab.models.priors.scaling import scaling_of
from logitlab.models.uncertainty.drawn import DrawnUncertainty
from logitlab.models.uncertainty.uncertainty import Uncertainty, tails
from logitlab.numerics.arrays import Floats

_BINS = 60
# A curve leaves out this share of the draws at each end, and reaches this share of their range beyond the rest.
_TAIL, _MARGIN = 0.005, 0.75


@dataclass(frozen=True, repr=False, eq=False)
class Sampling(Result):
    """The posterior of the coefficients, then of the group SDs and correlations.

    Attributes
    ----------
    table : DataFrame
        By term: `mean`, `sd`, `lower`, `upper`, `r_hat`, `ess_bulk`, `ess_tail`. If `medians` is true the posterior
        may have no mean, and the first two hold the median and the scaled MAD.
    priors : DataFrame
        By term: the `prior` of the coefficient of (column - `centre`) / `divisor`.
    values : array
        Chain × draw × row of `table`.
    densities : DataFrame
        For each `term`, the `posterior` and the `prior` density at each `value`.
    """

    table: pd.DataFrame
    priors: pd.DataFrame
    level: float
    divergences: int
    converged: bool
    medians: bool
    seed: int
    chains: int
    draws: int
    warmup: int
    thinning: int
    values: Floats
    densities: pd.DataFrame


def draws_of(fitted: Fitted) -> tuple[Draws, Run]:
    """The draws that every call in this folder is about."""
    draws = fitted.estimate.draws
    if draws is None or draws.run is None:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} has no posterior draws. Fit with {keyword('method', 'bayes')}."
        )
    return draws, draws.run


@singledispatch
def sampling_summary(uncertainty: Uncertainty, fitted: Fitted) -> Sampling | None:
    """How a fit's uncertainty was sampled, if it was."""
    return None


@sampling_summary.register
def _of_draws(uncertainty: DrawnUncertainty, fitted: Fitted) -> Sampling:
    return sampling_of(fitted)


def sampling_of(fitted: Fitted, level: float = 0.95) -> Sampling:
    (draws, run), level = draws_of(fitted), require_fraction("level", level)
    values, names = draws.parameters, pd.Index(parameter_names(fitted.spec), name="term")
    limits = np.quantile(pooled(values), tails(level), axis=0)
    figures = np.vstack([*centre_and_spread(pooled(values), run.medians), limits, run.diagnostics])
    return Sampling(
        pd.DataFrame(figures.T, names, ["mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail"]),
        _prior_table(run, names, fitted.estimate.smoothing),
        level,
        int(run.diverging.sum()),
        converged(run),
        run.medians,
        run.seed,
        len(values),
        values.shape[1],
        run.warmup,
        run.thinning,
        values,
        _densities(draws, run, list(names)),
    )


def _prior_table(run: Run, names: pd.Index, smoothing: Smoothing | None) -> pd.DataFrame:
    rows = [(str(distribution), distribution.centre, distribution.divisor) for distribution in run.priors.coef]
    for column in () if smoothing is None else np.flatnonzero(smoothing.penalty):
        rows[column] = ("Normal, by its smooth's SD", np.nan, np.nan)
    for distributions in run.priors.sds:
        rows += [
            (f"{distribution}, above 0", distribution.centre, distribution.divisor) for distribution in distributions
        ]
        rows += [(f"LKJ({run.priors.correlation:g})", np.nan, np.nan) for _ in combinations(distributions, 2)]
    return pd.DataFrame(rows, names, ["prior", "centre", "divisor"])


def _densities(draws: Draws, run: Run, names: list[str]) -> pd.DataFrame:
    """In the user's units; but the priors of an intercept and its SD hold at the columns' centres."""
    priors, labels = run.priors, iter(names)
    parts = [(priors.coef, pooled(draws.coef) @ _centring(priors.coef).T, False)]
    parts += [
        (distributions, np.linalg.norm(_centring(distributions) @ pooled(factor), axis=2), True)
        for distributions, factor in zip(priors.sds, draws.factors, strict=True)
    ]
    curves = []
    for distributions, values, are_sds in parts:
        own = [
            next(labels)
            for _ in range(len(distributions) * (len(distributions) + 1) // 2 if are_sds else len(distributions))
        ]
        if any(distribution.centre for distribution in distributions):
            own[0] += ", at the centres"
        curves += [_curve(*each, are_sds) for each in zip(own, distributions, values.T, strict=False)]
    terms = np.repeat([name for name, _ in curves], 2 * _BINS)
    frame = pd.DataFrame(np.hstack([curve for _, curve in curves]).T, columns=["value", "posterior", "prior"])
    frame.insert(0, "term", terms)
    return frame


def _centring(distributions: tuple[Distribution, ...]) -> Floats:
    scaling = scaling_of(distributions)
    return np.asarray(scaling / scaling.diagonal()[:, None])


def _curve(name: str, distribution: Distribution, values: Floats, positive: bool) -> tuple[str, Floats]:
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    margin = _MARGIN * (high - low) or 1.0
    start = max(low - margin, 0.0) if positive else low - margin
    edges = np.linspace(start, high + margin, 2 * _BINS + 1)
    middles, divisor = (edges[1:] + edges[:-1]) / 2, distribution.divisor or 1.0
    posterior = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    return name, np.array([middles, posterior, divisor * _prior_density(distribution, divisor * middles, positive)])


def _prior_density(distribution: Distribution, values: Floats, positive: bool) -> Floats:
    t, df = (values - distribution.location) / distribution.scale, min(distribution.df, 1e9)
    height = np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - special.betaln(df / 2, 0.5)) / (
        np.sqrt(df) * distribution.scale
    )
    return np.asarray(height / (special.stdtr(df, distribution.location / distribution.scale) if positive else 1.0))
