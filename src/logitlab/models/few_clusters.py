"""The bias-reduced sandwich, and the degrees of freedom that it leaves each quantity.

A fit is drawn towards each cluster, so the cluster's residuals are too small, and the more so the greater its leverage.
They are enlarged until the sandwich is unbiased under the working model (Kauermann & Carroll 2001; Bell & McCaffrey
2002). All of it is done on the clusters' sums, in coordinates in which the information is the identity, so the size of
a cluster costs nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitlab.errors import Note
from logitlab.models.allowance import Allowance, Description, Directions
from logitlab.models.cluster_sums import ClusterTotals, SecondPass
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.linalg.cholesky import root_of
from logitlab.numerics.statistics.distributions import Reference
from logitlab.numerics.statistics.satterthwaite import SATURATED, Leverages, each_df, factors_of, joint_error

# With fewer clusters, even this sandwich has not been shown to hold.
FEWEST_CLUSTERS = 6
# So many clusters are taken exactly, as long as their matrices hold no more than so many numbers together.
_MOST_EXACT, _MOST_NUMBERS = 100, 4_000_000
# Among more clusters, one with a leverage h below this has its variance divided by 1 - h/2. The exact divisor lies
# between 1 - h and 1, so no standard error is off by more than h/4. It is a little under 1/40, so that rounding never
# decides on which side the clusters of a balanced design fall.
_SLIGHT_LEVERAGE = 0.0247
# With up to so many clusters, the degrees of freedom rest on every one. With more, directions of slight leverage are
# pooled, and so are clusters that hold no more than a slight share of any variance. That keeps predictions quick.
_MOST_UNPOOLED, _SLIGHT_SHARE = 40, 0.05
# Beside the exact clusters, this many for each coefficient are kept for the degrees of freedom.
_KEPT_FOR_EACH = 10
# A leverage below this is rounding, and so is a relative difference.
_ROUNDING = 1e-10
# A singular value of the meat's root below this share of the largest is rounding.
_SINGULAR = 1e-6
# How much it counts that a few clusters hold more of an estimated variance than the working model expects, for one
# quantity and in a joint test; and the degrees of freedom below which that alone never leads. All were chosen by
# simulation.
_EXCESS_WEIGHT, _JOINT_EXCESS_WEIGHT, _FEWEST_DF = 3.0, 1.0, 4.0


@dataclass(frozen=True)
class FewClusters(Allowance):
    """What the degrees of freedom need of a fit's clusters.

    A gradient times `whitening` is a contrast in the coordinates of the other fields. The `directions` are those of
    `Leverages`, with `ranks` of them for each of the `clusters` that is kept. The information that they leave is worth
    so many equal `others`. `influences` are the largest of the clusters' enlarged scores, and `meat` is a root of the
    cross-product of them all.
    """

    whitening: Floats
    directions: Floats
    ranks: tuple[int, ...]
    clusters: int
    others: int
    influences: Floats
    meat: Floats

    @property
    def description(self) -> Description:
        work = (
            "Bell, R. M. & McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression with "
            "multi-stage samples. Survey Methodology 28, 169–181."
        )
        words = "allow for few clusters, by a bias-reduced sandwich (CR2) and degrees of freedom for each quantity"
        return Description(words, ("Bell & McCaffrey 2002", work))

    @cached_property
    def leverages(self) -> Leverages:
        starts = np.cumsum([0, *self.ranks], dtype=np.intp)
        return Leverages(np.ascontiguousarray(self.directions), factors_of(self.directions), starts, self.others)

    def _contrasts(self, quantities: Directions) -> Floats:
        """Of length 1, or zero. The family's own parameters may follow the coefficients, and play no part."""
        contrasts = quantities.gradients[:, : len(self.whitening)] @ self.whitening
        lengths = np.linalg.norm(contrasts, axis=1, keepdims=True)
        return np.asarray(contrasts / np.where(lengths > 0, lengths, 1.0))

    @property
    def common(self) -> Reference | None:
        if len(self.directions) or len(self.influences):
            return None
        return Reference(float(min(self.others, self.clusters - 1)))

    def of_each(self, quantities: Directions) -> Reference:
        if (common := self.common) is not None:
            return Reference(np.full(len(quantities.gradients), common.df), np.ones(len(quantities.gradients)))
        with np.errstate(all="ignore"):
            contrasts = self._contrasts(quantities)
            df, seen = each_df(self.leverages, contrasts)
            squares = (contrasts @ self.influences.T) ** 2
            concentration = np.einsum("ij,ij->i", squares, squares) / np.sum((contrasts @ self.meat) ** 2, axis=1) ** 2
            df = _allowing_for_outliers(np.minimum(df, self.clusters - 1), concentration)
            df = np.where(contrasts.any(axis=1), df, self.clusters - 1)
            # Where one cluster alone bears on a quantity, it is taken to vary as the others do.
            is_seen = seen > 1 - SATURATED
            return Reference(np.where(is_seen, df, np.nan), np.where(is_seen, seen**-0.5, np.nan))

    def jointly(self, quantities: Directions) -> Reference:
        if not len(quantities.gradients):
            return Reference(self.clusters - 1)
        contrasts = np.linalg.qr(self._contrasts(quantities).T).Q.T
        count, error = len(contrasts), joint_error(self.leverages, contrasts)
        if count >= self.clusters or np.isnan(error.df):
            return Reference(np.nan)
        error = error._replace(df=min(error.df, self.clusters - 1))
        shares = np.sum((self.influences @ contrasts.T @ np.linalg.pinv(contrasts @ self.meat).T) ** 2, axis=1)
        concentration = 3 * (shares @ shares) / (count * (count + 2))
        kept = _allowing_for_outliers(error.hotelling_df, concentration, count) / error.hotelling_df
        df, multiple = error.as_f(float(error.df * kept))
        return Reference(df, float(np.sqrt(multiple * np.mean(1 / error.seen))))

    def for_wald(self, quantities: Directions, values: Floats, statistic: float) -> float:
        """`jointly` widens every direction alike for what the sandwich cannot see of lone clusters. This gives each
        its own part of that, since the direction that is least seen would otherwise decide the test alone.

        Nothing shows how two lone clusters vary against each other, so a test that compares them has no statistic.
        """
        lone = self.directions[self.leverages.factors == 0]
        if not len(lone) or np.isnan(statistic):
            return statistic
        contrasts, lengths = np.linalg.qr((quantities.gradients @ self.whitening).T)
        unseen = lone @ contrasts
        seen, axes = np.linalg.eigh(np.eye(len(values)) - unseen.T @ unseen)
        if seen[0] < 1 - SATURATED or np.count_nonzero(seen < SATURATED) > 1:
            return np.nan
        values, moves = np.linalg.solve(lengths.T, values), np.linalg.solve(lengths.T, quantities.moves)
        shift = np.linalg.lstsq(moves, axes @ (np.sqrt(seen) * (values @ axes)))[0]
        return float(shift @ shift * np.mean(1 / seen))

    def suits(self, coefficients: int, directions: int) -> bool:
        arrays = (self.whitening, self.meat, self.directions, self.influences)
        return bool(
            all(array.shape[1:] == (coefficients,) and np.isfinite(array).all() for array in arrays)
            and len(self.whitening) == len(self.meat) == coefficients
            and min(self.ranks, default=1) > 0
            and sum(self.ranks) == len(self.directions)
            and 0 < self.others <= self.clusters
            and 1 < self.clusters < 2**53
        )


def _allowing_for_outliers(df: Any, concentration: Any, count: int = 1) -> Any:
    """Fewer degrees of freedom where a few clusters hold most of a variance, as when rare events come in outbreaks.

    `concentration` is the sum of the squares of the clusters' shares of it. Normal scores make that 3 / (df + 2) on
    average. It matters less where a `count` of quantities are tested together, since one cluster upsets only one.
    """
    excess = np.fmax(concentration - 3 / (df + 2), 0.0)
    weight = _EXCESS_WEIGHT if count == 1 else _JOINT_EXCESS_WEIGHT / count**2
    return np.minimum(df, np.maximum(1 / (1 / df + weight * excess), _FEWEST_DF + count - 1))


class BiasReduced(NamedTuple):
    """The clusters' enlarged scores as `influences`, which the bread turns into changes of the working coefficients."""

    influences: Floats
    allowance: FewClusters

    def notes(self, column: str) -> tuple[Note, ...]:
        if self.allowance.leverages.factors.all():
            return ()
        text = (
            f"Some coefficients rest on a single cluster of {column}, as when a level of a factor occurs in only one. "
            "Their standard errors miss that cluster's share and are too small. Their limits and tests take it to vary "
            "like the others, or are missing where there are no others. Merge such levels, or remove the term."
        )
        return (Note(text, "lone_cluster", doubt=True, columns=[column]),)


class _Known(NamedTuple):
    """What is known of the clusters' information: `directions` as in `Leverages`, and the cluster that owns each.

    Those of the `exact` clusters are complete. Each of the others that is `notable` has at most one.
    """

    directions: Floats
    owners: Ints
    exact: Ints
    notable: Mask

    @property
    def leverages(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.directions, self.directions))


def bias_reduced(sums: SecondPass, totals: ClusterTotals, bread: Floats, transform: Floats) -> BiasReduced:
    """`bread` is a square root of the inverse information, and `transform` that of the working coordinates."""
    scores, count = totals.scores @ bread, len(totals.scores)
    known = _find_directions(sums, scores, totals.leverages, bread)
    influences, is_kept = _enlarged(scores, totals.leverages, known), _worth_keeping(known, count)
    meat = root_of(influences.T @ influences)
    ranks = np.diff(_first_of_each(known.owners[is_kept]), append=np.count_nonzero(is_kept))
    allowance = FewClusters(
        whitening=transform @ bread,
        directions=known.directions[is_kept],
        ranks=tuple(ranks.tolist()),
        clusters=count,
        others=_worth_of_the_rest(known, is_kept, totals.leverages),
        influences=_outstanding(influences, meat),
        meat=meat,
    )
    return BiasReduced(influences, allowance)


def _find_directions(sums: SecondPass, scores: Floats, leverages: Floats, bread: Floats) -> _Known:
    """It takes a second pass over the rows, unless there are many clusters and all are slight."""
    count, width = scores.shape
    notable = np.logical_or(leverages > _SLIGHT_LEVERAGE, count <= _MOST_EXACT)
    exact = _largest(leverages * notable, min(_MOST_EXACT, _MOST_NUMBERS // width**2))
    if not notable.any():
        return _Known(np.empty((0, width)), np.empty(0, np.intp), exact, notable)
    rough = np.setdiff1d(np.flatnonzero(notable), exact, assume_unique=True)
    found = sums.information(exact, rough, scores[rough] @ bread.T)
    own, places = _eigenvectors(bread.T @ found.matrices @ bread)
    leading, has_one = _leading_directions(scores[rough], found.products @ bread)
    return _Known(np.vstack([own, leading]), np.concatenate([exact[places], rough[has_one]]), exact, notable)


def _enlarged(scores: Floats, leverages: Floats, known: _Known) -> Floats:
    """Each cluster's scores times (I - M)^(-1/2), where M is its information."""
    directions, owners = known.directions, known.owners
    gains = (factors_of(directions) - 1) * np.einsum("ij,ij->i", directions, scores[owners]) / known.leverages
    enlarged, starts = (
        scores / np.sqrt(1 - np.where(known.notable, 0.0, leverages) / 2)[:, None],
        _first_of_each(owners),
    )
    enlarged[owners[starts]] += np.add.reduceat(gains[:, None] * directions, starts)
    return np.asarray(enlarged)


def _first_of_each(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def _worth_keeping(known: _Known, count: int) -> Mask:
    """The directions that the degrees of freedom take one by one."""
    leverages, is_exact = known.leverages, np.isin(known.owners, known.exact)
    is_notable = leverages > _SLIGHT_LEVERAGE
    is_kept = is_exact if count <= _MOST_UNPOOLED else is_exact & is_notable
    is_kept[_largest(leverages * (is_notable & ~is_exact), _KEPT_FOR_EACH * known.directions.shape[1])] = True
    return is_kept


def _worth_of_the_rest(known: _Known, is_kept: Mask, leverages: Floats) -> int:
    """How many equal clusters would share the information that is not kept as evenly, on average over contrasts.

    For a normal contrast c, the mean of (c'Mc)² is trace(M)² + 2 trace(M²). Where M is not known exactly, it is taken
    to have rank one, which is the worst case.
    """
    count, kept = len(leverages), known.directions[is_kept]
    traces = leverages - np.bincount(known.owners[is_kept], known.leverages[is_kept], count)
    if traces.sum() < 1 - SATURATED:  # Nothing is left but rounding, or a penalty, which no one cluster holds.
        return count
    squares = traces**2
    squares[known.exact] = np.bincount(known.owners[~is_kept], known.leverages[~is_kept] ** 2, count)[known.exact]
    rest = np.eye(kept.shape[1]) - kept.T @ kept
    worth = (np.trace(rest) ** 2 + 2 * np.sum(rest**2)) / np.sum(traces**2 + 2 * squares)
    return int(np.clip(np.rint(worth), 1, count))


def _outstanding(influences: Floats, meat: Floats) -> Floats:
    """Those of the clusters that can hold the greatest shares of a variance."""
    if len(influences) <= _MOST_UNPOOLED:
        return influences
    shares = np.sum((influences @ np.linalg.pinv(meat, _SINGULAR).T) ** 2, axis=1)
    # Where the clusters are fewer than the coefficients, each can hold all of some variance. Their size then decides.
    sizes = np.einsum("ij,ij->i", influences, influences)
    return influences[_largest(sizes * (shares > _SLIGHT_SHARE), _MOST_EXACT)]


def _largest(values: Floats, most: int) -> Ints:
    """The places of the largest positive values. Ties at the cut all stay out, so that order does not matter."""
    cut = 0.0 if len(values) <= most else np.partition(values, -most - 1)[-most - 1]
    return np.flatnonzero(values > cut * (1 + _ROUNDING))


def _eigenvectors(matrices: Floats) -> tuple[Floats, Ints]:
    """As rows, each as long as the root of its eigenvalue; and the matrix to which each belongs."""
    values, vectors = np.linalg.eigh(matrices)
    places, columns = np.nonzero(values > _ROUNDING)
    return vectors[places, :, columns] * np.sqrt(values[places, columns])[:, None], places


def _leading_directions(scores: Floats, products: Floats) -> tuple[Floats, Ints]:
    """For each cluster, the u for which uu' acts on its scores as its information does; and the clusters that have one.

    The enlarged scores are then exact if that information has rank one or is the same in all directions, and otherwise
    right to first order in the leverage.
    """
    squares = np.einsum("ij,ij->i", scores, products)
    places = np.flatnonzero((squares > _ROUNDING**2) & products.any(axis=1))
    return products[places] / np.sqrt(squares[places])[:, None], places
