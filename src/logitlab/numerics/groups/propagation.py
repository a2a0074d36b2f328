"""Expectation propagation (Minka): the normal distribution of the group effects that matches each site's moments.

A site's predictor is its fixed part plus Vu, where u is standard normal. Its likelihood is replaced by a factor
exp(pull eta - precision eta²/2), and all the factors are updated at once.
"""

from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.sites import Normals, Sites, Tilted
from logitlab.numerics.optimize.anderson import Sweep, fixed_point

# Added to each predictor's variance, so that a site keeps its digits where the loadings are zero.
_LEAST_VARIANCE = 1e-14


class Propagated(NamedTuple):
    """The effects' distribution under these `factors`, which are the sites' pulls and then their precisions.

    The effects have this `mean`, and a `precision` matrix with its `factor` and the `inverse` within the pattern.
    """

    factors: Floats
    mean: Floats
    precision: Floats
    factor: Floats
    log_determinant: float
    inverse: Floats
    normals: Normals
    tilted: Tilted


def laplace_factors(sites: Sites, values: Floats, mode: Floats) -> Floats:
    """The factors of the Laplace approximation, from which propagation can start."""
    eta = sites.effects.add_times(values, mode, sites.fixed.copy())
    terms = sites.outcome.row_terms(np.repeat(eta, np.diff(sites.starts)) + sites.apart)
    score, curvature = (np.add.reduceat(part, sites.starts[:-1]) for part in (terms.score, terms.curvature))
    precision = np.maximum(curvature, 0.0)
    return np.concatenate([score + precision * eta, precision])


def propagate(sites: Sites, values: Floats, factors: Floats, reduction: float, most_sweeps: int) -> Propagated | None:
    """Update the factors until the changes that they need are this share of the first. None if they never are.

    A precision may be negative, as where a log-likelihood is not concave, so long as the effects' own stays positive.
    """
    effects, pattern, scratch = sites.effects, sites.effects.pattern, np.empty(len(sites.fixed))
    scale = 1 / np.sqrt(1 + np.abs(factors[len(scratch) :]))  # A site with many trials has large scores.

    def sweep(factors: Floats) -> Sweep[Propagated] | None:
        pull, precision = factors.reshape(2, -1)
        matrix = effects.precision(values, sites.copies * precision, scratch)
        log_determinant = pattern.factorize(factor := matrix.copy())
        scores = sites.copies * (pull - precision * sites.fixed)  # Where the effects are zero.
        mean = pattern.solve(factor, effects.add_transposed_times(values, scores, np.zeros(pattern.size)))
        if not np.isfinite(log_determinant + mean.sum()):
            return None
        inverse = pattern.inverse(factor)
        centre = effects.add_times(values, mean, sites.fixed.copy())
        sd = np.sqrt(np.fmax(effects.row_products(values, inverse), 0.0) + _LEAST_VARIANCE)
        normals = Normals(centre, sd, pull - precision * centre, precision)
        tilted = sites.tilted(normals)
        change = np.concatenate([tilted.score_change + tilted.precision_change * centre, tilted.precision_change])
        residual = np.concatenate([tilted.score_change * scale, tilted.precision_change * sd * scale])
        found = Propagated(factors, mean, matrix, factor, log_determinant, inverse, normals, tilted)
        return Sweep(change, residual, found)

    with np.errstate(all="ignore"):
        return fixed_point(sweep, factors, reduction, most_sweeps)
