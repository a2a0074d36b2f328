"""Draws reduced to the coefficients, covariances and group effects of an `Estimate`."""

import numpy as np
from scipy import special

from logitlab.models.draws import Draws, lower_root, pooled
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.numerics.arrays import Floats

# The median absolute deviation of a standard normal.
_NORMAL_MAD = float(special.ndtri(0.75))
# Where there may be no variance, correlations come from draws pulled in to this many scaled MADs.
_REACH = 3.0


def centre_and_spread(values: Floats, medians: bool) -> tuple[Floats, Floats]:
    """The mean and SD of each column, or its median and scaled MAD."""
    if not medians:
        return values.mean(axis=0), values.std(axis=0, ddof=1)
    centre = np.median(values, axis=0)
    return centre, np.median(np.abs(values - centre), axis=0) / _NORMAL_MAD


def estimate_of(draws: Draws) -> Estimate:
    medians, width = draws.run is not None and draws.run.medians, draws.coef.shape[2]
    factors = [pooled(factor) for factor in draws.factors]
    entries = [factor[:, *np.tril_indices(factor.shape[1])] for factor in factors]
    centre, root = _centre_and_root(np.hstack([pooled(draws.coef), *entries]), medians)
    groups, first = [], width
    for factor, effects in zip(factors, draws.effects, strict=True):
        lower = np.tril_indices(factor.shape[1])
        factor_root = np.zeros((*factor.shape[1:], root.shape[1]))
        factor_root[lower] = root[first : first + len(lower[0])]
        first += len(lower[0])
        groups.append(GroupEstimate(_typical_factor(factor, medians), factor_root, *effect_moments(effects)))
    return Estimate(centre[:width], root[:width], None, 0, groups=tuple(groups), draws=draws)


def effect_moments(effects: Floats) -> tuple[Floats, Floats]:
    """Each group's posterior mean and covariance."""
    mean = effects.mean(axis=(0, 1))
    squares = sum(np.einsum("dga,dgb->gab", chain - mean, chain - mean) for chain in effects)
    return mean, np.asarray(squares) / (len(pooled(effects)) - 1)


def _centre_and_root(values: Floats, medians: bool) -> tuple[Floats, Floats]:
    centre, spread = centre_and_spread(values, medians)
    standard = (values - centre) / np.maximum(spread, 1e-300)
    standard = np.clip(standard, -_REACH, _REACH) if medians else standard
    root = lower_root((standard - standard.mean(axis=0)).T)
    return centre, root * (spread / np.maximum(np.linalg.norm(root, axis=1), 1e-300))[:, None]


def _typical_factor(factors: Floats, medians: bool) -> Floats:
    """The factor with the mean correlations, and the mean or median SDs."""
    sds = np.linalg.norm(factors, axis=2)
    units = (factors / np.maximum(sds, 1e-300)[..., None]).mT.reshape(-1, sds.shape[1])
    return np.asarray(centre_and_spread(sds, medians)[0][:, None] * lower_root(units.T) / np.sqrt(len(factors)))
