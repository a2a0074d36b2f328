"""The distribution of the largest of several absolute t statistics, as Tukey's and Dunnett's methods need it.

With normal statistics, the chance that any of m passes w is a `multiplier` between 1 and m times the chance that one
does. That smooth multiplier is tabulated once, which keeps small p-values accurate, and t is a mixture over its scale.
SciPy integrates afresh for each p-value, which takes minutes for a large table, and does so at random for Dunnett's.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.optimize.roots import find_roots

# Beyond this w, where p is 1e-32, the multiplier is held.
_FARTHEST = 12.0
# Steps in w at which a spline gives Tukey's multiplier to 1e-8, Dunnett's to 1e-5, and its simulated part to 1e-4.
_RANGE_STEP, _FACTOR_STEP, _SIMULATED_STEP = 0.02, 0.1, 0.25
# A normal density is nothing beyond so many SDs.
_NORMAL_REACH = 8.5
# The nodes for t's scale, before they are spread by sinh. They reach far enough for one degree of freedom.
_SCALE_NODES = np.arange(-4.8, 3.2, 0.025)
# With more degrees of freedom, t is the normal to six digits.
_NORMAL_DF = 1e9
# A statistic that is all but its common factor would need too fine a grid. The simulation makes up the rest.
_MOST_LOADING = 0.998
# Correlations this near those of one common factor change a p-value by less than the simulation's own error.
_ONE_FACTOR = 0.002
_ROUNDING = 1e-12
# Sobol points, which give a p-value to about 0.001. The work grows as the square of the number of statistics, and so
# many of them get fewer points.
_FEWEST_POINTS, _MOST_POINTS, _MOST_WORK = 2**8, 2**15, 2**21


def _two_tails(w: Floats) -> Floats:
    return np.asarray(2 * special.ndtr(-w))


def _nodes(step: float) -> Floats:
    return np.linspace(0.0, _FARTHEST, round(_FARTHEST / step) + 1)


def _spline(values: Floats) -> Any:
    from scipy.interpolate import CubicSpline  # It is slow to import.

    return CubicSpline(np.linspace(0.0, _FARTHEST, len(values)), values)


@dataclass(frozen=True)
class Largest:
    """`df` has one number for each statistic, and is infinite for a normal one."""

    multiplier: Any

    def _normal_p(self, w: Floats) -> Floats:
        return np.asarray(self.multiplier(np.minimum(w, _FARTHEST)) * _two_tails(w))

    def p(self, statistics: Floats, df: Floats) -> Floats:
        """The chance that the largest passes each of these."""
        size = np.abs(statistics)
        p, is_t = self._normal_p(size), df < _NORMAL_DF
        if is_t.any():
            p[is_t] = self._mixed_over_scale(size[is_t, None], df[is_t, None])
        return np.where(np.isnan(df), np.nan, np.minimum(p, 1.0))

    def _mixed_over_scale(self, size: Floats, df: Floats) -> Floats:
        """The mean of the normal p at `size` times s, where df s² is chi-squared. The nodes in log s are closest
        where the integrand peaks, and the same rule without that shift gives the density's constant."""
        around = np.sinh(_SCALE_NODES) / np.sqrt(2 * df)
        log_scale = around - np.log1p(size**2 / df) / 2

        def weights(logs: Floats) -> Floats:
            return np.asarray(np.cosh(_SCALE_NODES) * np.exp(df * (logs - np.expm1(2 * logs) / 2)))

        total = np.sum(weights(log_scale) * self._normal_p(size * np.exp(log_scale)), axis=1)
        return np.asarray(total / weights(around).sum(axis=1))

    def critical(self, level: float, df: Floats) -> Floats:
        """The value that the largest stays below with this probability."""
        critical, known = np.full(len(df), np.nan), ~np.isnan(df)
        distinct, places = np.unique(df[known], return_inverse=True)

        def gap(searches: Ints, sizes: Floats) -> Floats:
            return np.asarray(np.log(self.p(sizes, distinct[searches]) / (1 - level)))

        zero, unadjusted = np.zeros(len(distinct)), special.stdtrit(distinct, 0.5 + level / 2)
        roots = find_roots(gap, zero, zero - np.log1p(-level), zero + np.inf, unadjusted, 1e-10)
        critical[known] = roots.points[places]
        return critical


@lru_cache(maxsize=32)
def among_pairs(pairs: int) -> Largest:
    """Tukey's: that of all the differences among k independent means, where k(k - 1)/2 = `pairs`.

    Given that the greatest mean is z, some other lies more than √2 w below it.
    """
    others, step = (np.sqrt(1 + 8 * pairs) - 1) / 2, 0.1
    w, z = _nodes(_RANGE_STEP), np.arange(-_NORMAL_REACH, _FARTHEST + _NORMAL_REACH, step)
    below = special.ndtr(z)
    far_below = special.ndtr(z - np.sqrt(2) * w[:, None]) / below
    any_far_below = -np.expm1(special.xlog1py(others, -far_below))
    greatest = (others + 1) * below**others * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return Largest(_spline(step * (any_far_below @ greatest) / _two_tails(w)))


def among_correlated(correlation: Floats) -> Largest:
    """Dunnett's: that of statistics with any correlations.

    A control that is independent of the treatments is their one common factor, and then one integral is exact. What
    other correlations change is simulated from a fixed set of points, so the answer is the same on every run.
    """
    loadings, w = _loadings(correlation), _nodes(_FACTOR_STEP)
    multiplier, of_factor = _with_one_factor(loadings, w), np.outer(loadings, loadings)
    np.fill_diagonal(of_factor, 1.0)
    if np.abs(correlation - of_factor).max() > _ONE_FACTOR:
        multiplier += _spline(_simulated(correlation) - _simulated(of_factor))(w)
    return Largest(_spline(multiplier.clip(1.0, len(correlation))))


def _loadings(correlation: Floats) -> Floats:
    """Those of one common factor. For any three statistics, the square of i's is r_ij r_ik / r_jk."""
    apart = correlation - np.eye(len(correlation))
    triangles, of_others = np.diag(apart @ apart @ apart), np.sum(apart**2) - 2 * np.sum(apart**2, axis=1)
    squares = np.divide(triangles, of_others, out=np.abs(apart).max(axis=1), where=of_others > _ROUNDING)
    signs = np.where(correlation[np.argmax(squares)] < 0, -1.0, 1.0)
    return np.asarray(signs * np.sqrt(squares.clip(0.0, _MOST_LOADING**2)))


def _with_one_factor(loadings: Floats, w: Floats) -> Floats:
    """The multiplier at each w. Given the factor z, the statistics are independent."""
    own_sd = np.sqrt(1 - loadings**2)
    step = own_sd.min() / 3
    z = np.arange(step / 2, _FARTHEST + _NORMAL_REACH / 2, step)
    log_none_passes = np.zeros((len(w), len(z)))
    for loading, sd in zip(loadings, own_sd, strict=True):
        passes = special.ndtr((loading * z - w[:, None]) / sd) + special.ndtr((-loading * z - w[:, None]) / sd)
        log_none_passes += special.log1p(-np.minimum(passes, 1.0))
    density = 2 * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(step * (-np.expm1(log_none_passes) @ density) / _two_tails(w))


def _simulated(correlation: Floats) -> Floats:
    """The multiplier at each node. Make each statistic in turn pass w: it is the sum of the means of 1 / the number
    that then pass."""
    count, w = len(correlation), _nodes(_SIMULATED_STEP)
    values, vectors = np.linalg.eigh(correlation)
    shares, normals = _sobol_points(count)
    statistics = (vectors * np.sqrt(values.clip(0.0))) @ vectors.T @ normals
    beyond, multiplier = -special.ndtri(special.ndtr(-w)[:, None] * shares), np.zeros(len(w))
    for made, slopes in enumerate(correlation):
        passing = np.ones(beyond.shape)
        for other in np.delete(np.arange(count), made):
            passing += np.abs(statistics[other] + slopes[other] * (beyond - statistics[made])) > w[:, None]
        multiplier += np.mean(1 / passing, axis=1)
    return multiplier


@lru_cache(maxsize=4)
def _sobol_points(count: int) -> tuple[Floats, Floats]:
    """One uniform and `count` normal numbers a point."""
    from scipy.stats import qmc  # It is slow to import.

    wanted = np.clip(_MOST_WORK / count**2, _FEWEST_POINTS, _MOST_POINTS)
    points = qmc.Sobol(count + 1, bits=64, rng=0).random_base2(int(np.ceil(np.log2(wanted)))).T
    return points[0], special.ndtri(points[1:])
