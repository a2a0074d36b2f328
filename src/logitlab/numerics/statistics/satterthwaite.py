"""How much a bias-reduced sandwich varies if the working model holds (Bell & McCaffrey 2002).

Coordinates are such that the information is the identity. Cluster g holds the part M of it, and its scores are
multiplied by A = (I - M)^(-1/2). The estimated variance of a contrast c is then a weighted sum of chi-squares, whose
weights are the eigenvalues of the matrix P with

    P[g, g] = c'M c   and   P[g, h] = -t[g]'t[h],   where t[g] = A M c.

Satterthwaite's degrees of freedom give a chi-square the same variance as that sum. A test errs when the sum is small,
however, and with few clusters his chi-square is small far too often. So we match the mean of exp(-tilt × sum / 2),
which is det(I + tilt × P)^(-1/2) and weighs just those cases. As the tilt goes to zero, that is his rule.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.linalg.cholesky import factorize
from logitlab.numerics.runtime.compile import kernel, step
from logitlab.numerics.runtime.threads import over_rows

# The chance that t exceeds q is a mean of such exponentials with tilts from q² up. This one is typical at the 5% level.
TILT = 8.0
# A cluster with this leverage in some direction is the only one that says anything about it.
SATURATED = 1 - 1e-8
# A cluster with less than this share of a variance counts as independent of the others, and from twice as much on it
# counts in full. That keeps models with many levels quick.
_SLIGHT = 2.5e-4
_NEWTON_STEPS = 5
# Fewer degrees of freedom than this are none but for rounding.
_NO_DF = 1e-6


class Leverages(NamedTuple):
    """Each M as a sum of uu' over some orthogonal `directions` u. Those of cluster g begin at row `starts[g]`.

    `factors` are A's eigenvalues. What the directions leave of the information lies in so many equal `others`.
    """

    directions: Floats
    factors: Floats
    starts: Ints
    others: int


def factors_of(directions: Floats) -> Floats:
    """A cluster's residuals are zero in a direction that it has to itself, and so is the factor."""
    leverages = np.einsum("ij,ij->i", directions, directions)
    return np.where(leverages < SATURATED, 1 / np.sqrt(1 - np.minimum(leverages, SATURATED)), 0.0)


def _matching_df(log_determinant: Floats, tilt: float) -> Floats:
    """Solve df × log(1 + tilt / df) = `log_determinant`, by Newton's method in x = tilt / df from an upper bound."""
    ratio = log_determinant / tilt
    x = 1 / ratio**2 - 1
    for _ in range(_NEWTON_STEPS):
        x -= (np.log1p(x) - ratio * x) / (1 / (1 + x) - ratio)
    return np.asarray(tilt / x)


def each_df(leverages: Leverages, contrasts: Floats, tilt: float = TILT) -> tuple[Floats, Floats]:
    """For contrasts of length 1: the degrees of freedom, and the share of the variance that the sandwich can see."""
    contrasts, (log_determinants, seen) = np.ascontiguousarray(contrasts), np.empty((2, len(contrasts)))
    others = float(leverages.others)

    def part(start: int, stop: int) -> None:
        _log_determinants(
            leverages, others, tilt, contrasts[start:stop], log_determinants[start:stop], seen[start:stop]
        )

    over_rows(part, len(contrasts))
    return _matching_df(log_determinants, tilt), seen


@kernel
def _log_determinants(
    leverages: Leverages, others: float, tilt: float, contrasts: Floats, out: Floats, seen: Floats
) -> None:
    """log det(I + tilt × P / trace P). P is a diagonal matrix less TT', so the determinant is that of the diagonal
    part times that of I - SS', where S is T with its rows scaled."""
    directions, factors, starts, _ = leverages
    clusters, width = len(starts) - 1, contrasts.shape[1]
    along, shares, scaled = np.empty(len(directions)), np.empty(clusters), np.empty((clusters, width))
    scratch = np.empty((2, min(clusters, width) ** 2))
    for i in range(len(contrasts)):
        held = 0.0
        rest = 1.0
        for g in range(clusters):
            share = 0.0
            for j in range(starts[g], starts[g + 1]):
                y = 0.0
                for k in range(width):
                    y += directions[j, k] * contrasts[i, k]
                along[j] = y * factors[j]
                rest -= y * y
                share += y * y if factors[j] > 0.0 else 0.0
            shares[g] = share
            held += share
        rest = rest if rest > 0.0 else 0.0
        seen[i] = held + rest
        scale, used = tilt / seen[i], 0
        total = others * math.log1p(scale * rest / others)
        for g in range(clusters):
            weight = shares[g] / (_SLIGHT * seen[i]) - 1.0
            if not weight > 0.0:
                total += math.log1p(scale * shares[g])
                continue
            weight = weight if weight < 1.0 else 1.0
            for k in range(width):
                scaled[used, k] = 0.0
            for j in range(starts[g], starts[g + 1]):
                for k in range(width):
                    scaled[used, k] += along[j] * directions[j, k]
            square = 0.0
            for k in range(width):
                square += scaled[used, k] ** 2
            diagonal = 1.0 + scale * (shares[g] + weight * square)
            total += math.log(diagonal)
            for k in range(width):
                scaled[used, k] *= math.sqrt(scale * weight / diagonal)
            used += 1
        out[i] = total + _log_complement(scaled, used, scratch)


@step
def _log_complement(scaled: Floats, rows: int, scratch: Floats) -> float:
    """log det(I - SS') for the first rows of S. It equals log det(I - S'S), and the smaller of the two is taken."""
    width = scaled.shape[1]
    size = rows if rows < width else width
    matrix, lower = scratch[0, : size * size].reshape((size, size)), scratch[1, : size * size].reshape((size, size))
    for a in range(size):
        for b in range(a + 1):
            product = 0.0
            if rows < width:
                for k in range(width):
                    product += scaled[a, k] * scaled[b, k]
            else:
                for g in range(rows):
                    product += scaled[g, a] * scaled[g, b]
            matrix[a, b] = (1.0 if a == b else 0.0) - product
    factorize(matrix, 0.0, 0.0, lower)
    total = 0.0
    for a in range(size):
        total += 2 * math.log(lower[a, a])
    return total


class JointError(NamedTuple):
    """How an estimated covariance varies, in coordinates in which its mean is the identity.

    Its trace varies as a Wishart matrix's does on `df` degrees of freedom, and the variances of all its entries add up
    to `entries` times the trace's. `seen` are the shares of the true covariance that it can see, along their axes.
    """

    df: float
    entries: float
    seen: Floats

    @property
    def hotelling_df(self) -> float:
        """Those of the Wishart matrix whose entries vary as much in all (Pustejovsky & Tipton 2018)."""
        return self.df * (len(self.seen) + 1) / (2 * self.entries)

    def as_f(self, df: float) -> tuple[float, float]:
        """Wald's statistic over its number of contrasts is about a multiple of F. These are F's denominator degrees of
        freedom and that multiple, if the trace has `df`.

        To first order they follow from the two variances (James 1954). The higher orders give Hotelling's T² where each
        cluster bears on all the contrasts alike. Where each bears on one level of a factor, they give Welch's analysis
        of variance, but for this: the more levels there are, the smaller is the least of their estimated variances. So
        the series for the mean of an inverse variance gains a term each time that the contrasts double.
        """
        count = len(self.seen)
        if count == 1:
            return df, 1.0
        first_order = df * (count + 2) / (1 + 2 * self.entries)
        denominator = first_order - 2 * (self.entries - 1)
        if not denominator > _NO_DF:
            return np.nan, np.nan
        excess = 2 * self.entries / df - 2 / first_order
        doublings, like_hotelling = np.log2(count), 2 * (self.entries - 1) / (count - 1)
        series = doublings * special.exprel(doublings * np.log(excess)) / special.exprel(np.log(excess))
        higher_orders = like_hotelling + (1 - like_hotelling) * series
        return denominator, float(1 + excess * higher_orders * first_order / denominator)


def joint_error(leverages: Leverages, contrasts: Floats, tilt: float = TILT) -> JointError:
    """For orthonormal contrasts. P now has a block for each pair of clusters, and its determinant is matched as for one
    contrast. The blocks on its diagonal give the ratio of the two variances."""
    directions, factors, starts, others = leverages
    count, width = contrasts.shape
    along = directions @ contrasts.T
    unseen = along[factors == 0]
    seen, axes = np.linalg.eigh(np.eye(count) - unseen.T @ unseen)
    if seen[0] < 1 - SATURATED:
        return JointError(np.nan, np.nan, seen)
    along = (factors > 0)[:, None] * along @ (axes / np.sqrt(seen))
    rest = np.maximum(np.linalg.eigvalsh(np.eye(count) - along.T @ along), 0.0)
    log_determinant = others * np.log1p(tilt * rest / others).sum()
    traces, squares, complement = rest.sum() ** 2 / others, rest @ rest / others, np.eye(width)
    ranks = np.diff(starts)
    for rank in np.unique(ranks):
        rows = starts[:-1][ranks == rank, None] + np.arange(rank)
        blocks = along[rows] @ along[rows].mT
        traces, squares = traces + np.sum(np.einsum("gii->g", blocks) ** 2), squares + np.sum(blocks**2)
        diagonal = np.eye(rank) + tilt * factors[rows][:, :, None] * blocks * factors[rows][:, None, :]
        log_determinant += np.linalg.slogdet(diagonal).logabsdet.sum()
        own = directions[rows]
        complement -= own.reshape(-1, width).T @ (own - np.linalg.solve(diagonal, own)).reshape(-1, width)
    log_determinant += np.linalg.slogdet(complement).logabsdet
    df = float(_matching_df(np.array([log_determinant / count]), tilt)[0])
    return JointError(df, float((traces + squares) / (2 * squares)), seen)
