"""The marginal likelihood by expectation propagation with the correction for skewness, and its exact gradient.

Propagation's own log-likelihood is stationary in the sites' factors, so its gradient may hold them fixed. The
correction is not. Its gradient is carried back through the fixed point by a second, linear iteration (the adjoint).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import ABSENT, Codes, Floats, Ints
from logitlab.numerics.groups.cells import dot
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.groups.propagation import Propagated, laplace_factors, propagate
from logitlab.numerics.groups.sites import Sites, Tilted
from logitlab.numerics.groups.skewness import PairGradient, PairSum, add_pairs, pair_sums
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize.anderson import Sweep, fixed_point

# Each iteration starts from its last answer, and ends when its error is this share of the move. A search's long steps
# are then cheap, and the differences that give the information keep about five digits.
_REDUCTION = 3e-5
_WARM_SWEEPS, _MOST_SWEEPS = 30, 200
# The shares by which the precision is moved to find the slope of its inverse: both ways, or one way.
_CENTRAL_STEP, _FORWARD_STEP = 1e-4, 1e-7


class PropagatedMarginal(Marginal):
    """`Marginal`, more accurate in small groups. Its modes and its rough information stay Laplace's.

    Rows that differ in any of the `labels`, which are in the outcome's order, never share a site.
    """

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        effects: Effects,
        covariates: Floats,
        entries: Ints,
        order: Ints | None = None,
        labels: Sequence[Codes | Floats] = (),
    ) -> None:
        super().__init__(design, outcome, effects, covariates, entries, order)
        if order is not None:
            outcome, labels = outcome.take(order), [own[order] for own in labels]
        self._sites = Sites.pooled(outcome, effects, covariates, labels)
        self._site_covariates, self._pairs = self._sites.shared(covariates), pair_sums(self._sites.effects)
        self._factors: Floats | None = None
        self._adjoint = np.zeros(2 * len(self._sites.fixed))
        self._last_point, self._last_answer = ABSENT, (-np.inf, ABSENT)
        self._asked = ABSENT

    def __call__(self, point: Floats, nodes: int = 1) -> tuple[float, Floats]:
        """The log-likelihood and its gradient; minus infinity where propagation does not settle."""
        self.move_to(point)
        if not np.array_equal(point, self._last_point):
            with np.errstate(all="ignore"):
                answer = self._evaluate(point)
            if answer is None or not np.isfinite(answer[0] + answer[1].sum()):
                return -np.inf, np.zeros(len(point))
            self._last_point, self._last_answer = point.copy(), answer
        return self._last_answer

    def move_to(self, point: Floats) -> None:
        self._asked = point.copy()

    def modes(self) -> tuple[Floats, Floats]:
        self._find_mode(self._asked)
        return super().modes()

    def rough_information(self) -> Floats:
        self._find_mode(self._asked)
        return super().rough_information()

    def _find_mode(self, point: Floats) -> None:
        with np.errstate(all="ignore"):
            super().move_to(point)

    def _evaluate(self, point: Floats) -> tuple[float, Floats] | None:
        width, own, (covariate, effect) = self.design.width, point[self.first_own :], self.entries.T
        sites = self._sites.at(self._sorted(self.design.times(point[:width], self.offset))).with_family(own)
        loadings = np.zeros((len(self.covariates), len(self.covariates)))
        loadings[covariate, effect] = point[width : self.first_own]
        values = np.einsum("ce,cn->en", loadings, self._site_covariates)
        found = self._propagate(point, sites, values)
        if found is None:
            return None
        correction = _Correction(sites, values, found, self._pairs)
        adjoint = correction.adjoint(self._adjoint)
        if adjoint is None:
            return None
        self._factors, self._adjoint = found.factors, adjoint.by_tilt
        by_fixed, by_values = correction.gradient(adjoint)
        by_loading = np.einsum("cn,en->ce", self._site_covariates, by_values)[covariate, effect]
        by_own = [correction.row_scores(adjoint, sites.with_family(own, along)).sum() for along in range(len(own))]
        gradient = np.concatenate([self._transposed_times(by_fixed), by_loading, by_own])
        plain = float(found.tilted.log_mean.sum()) - (dot(found.mean, found.mean) + found.log_determinant) / 2
        return plain + correction.settled_value(adjoint), gradient

    def _propagate(self, point: Floats, sites: Sites, values: Floats) -> Propagated | None:
        """Start from the last factors, and from Laplace's if those lead nowhere soon."""
        if self._factors is not None:
            found = propagate(sites, values, self._factors, _REDUCTION, _WARM_SWEEPS)
            if found is not None:
                return found
        self._find_mode(point)
        if self._mode is None:
            return None
        start = laplace_factors(sites, values, self._mode.point)
        return propagate(sites, values, start, _REDUCTION, _MOST_SWEEPS)


class _Adjoint(NamedTuple):
    """The correction's derivatives in each stage of a sweep. All are linear in `by_tilt` and the direct derivatives.

    A site's tilted density changes by the factor exp(A z + B z²), with z in SDs; `by_tilt` is for every A and then
    every B. The others are for the sites' means and variances, the linear term and the precision of the effects, and
    the factors' scores and precisions.
    """

    by_tilt: Floats
    by_mean: Floats
    by_variance: Floats
    by_linear_term: Floats
    by_matrix: Floats
    by_score: Floats
    by_precision: Floats


class _Correction:
    """The correction where propagation has settled, and the chain rule back to the rows' fixed parts and `values`."""

    def __init__(self, sites: Sites, values: Floats, found: Propagated, pairs: list[PairSum]) -> None:
        self._sites, self._effects, self._values, self._found = sites, sites.effects, values, found
        sd, third = found.normals.sd, _third_cumulant(found.tilted, found.normals.sd)
        skew = third / sd**3
        self._covariance = self._effects.times_rows(found.inverse, values)
        self._direct = PairGradient(np.zeros(len(sd)), np.zeros(values.shape), np.zeros(len(found.inverse)))
        every_pair = sum(add_pairs(own, skew, self._covariance, found.inverse, self._direct) for own in pairs)
        self._value = every_pair - dot(third, third) / 12  # A site makes no pair with itself.
        self._by_third = self._direct.by_skew / sd**3 - third / 6
        self._by_variance = (third**2 / 4 - 3 * self._direct.by_skew * skew) / sd**2
        self._by_inverse = self._effects.add_products(self._direct.by_covariance, values, self._direct.by_inverse)

    def adjoint(self, start: Floats) -> _Adjoint | None:
        """Solve for the change from `start`, so that the differences' rounding is a share of that change alone."""
        first = self._carried_back(start, direct=True)
        wanted = self._by_tilt(first, self._by_third) - start

        def sweep(change: Floats) -> Sweep[_Adjoint]:
            further = self._carried_back(change, direct=False)
            residual = wanted + self._by_tilt(further, 0.0) - change
            return Sweep(residual, residual, further)

        further = fixed_point(sweep, wanted, _REDUCTION, _MOST_SWEEPS, np.abs(wanted).max())
        return None if further is None else _Adjoint(*map(np.add, first, further))

    def _carried_back(self, by_tilt: Floats, direct: bool) -> _Adjoint:
        """From the tilts through the effects' distribution to the factors.

        A = (change of mean) / sd - sd (change of score), and 2B = (change of variance) / sd² + sd² (that of precision).
        """
        effects, values, found = self._effects, self._values, self._found
        (by_a, by_b), sd, pattern = by_tilt.reshape(2, -1), found.normals.sd, effects.pattern
        by_mean, by_variance = by_a / sd, by_b / (2 * sd**2)
        by_inverse = np.zeros(len(found.inverse))
        if direct:
            by_variance += self._by_variance
            by_inverse += self._by_inverse
        effects.add_squares(values, by_variance, by_inverse)
        by_matrix = self._slope_of_inverse(by_inverse, central=direct)
        by_effects = effects.add_transposed_times(values, by_mean, np.zeros(pattern.size))
        by_linear_term = pattern.solve(found.factor, by_effects)
        by_score = effects.add_times(values, by_linear_term, -by_a * sd)
        by_precision = effects.row_products(values, by_matrix) + by_b * sd**2 / 2
        return _Adjoint(by_tilt, by_mean, by_variance, by_linear_term, by_matrix, by_score, by_precision)

    def _by_tilt(self, adjoint: _Adjoint, by_third: Floats | float) -> Floats:
        """From the factors and the third cumulants back to the tilts, which move them through the higher cumulants."""
        sd, tilted = self._found.normals.sd, self._found.tilted
        third, excess, by_precision = tilted.third, tilted.fourth - 3, adjoint.by_precision / sd**2
        by_a = by_third * excess - by_precision * third
        by_b = by_third * (tilted.fifth - 4 * third) - by_precision * excess + adjoint.by_score * third / sd
        return np.concatenate([by_a, by_b])

    def _slope_of_inverse(self, direction: Floats, central: bool) -> Floats:
        """-ΣDΣ within the pattern, by differences. In closed form it would need all of the inverse Σ."""
        found, pattern = self._found, self._effects.pattern
        size = np.abs(direction[pattern.diagonal] * found.inverse[pattern.diagonal]).max()
        if not size > 0:
            return np.zeros(len(direction))

        def inverse_at(length: float) -> Floats:
            pattern.factorize(factor := found.precision + length * direction)
            return pattern.inverse(factor)

        if central:
            length = _CENTRAL_STEP / size
            return np.asarray((inverse_at(length) - inverse_at(-length)) / (2 * length))
        length = _FORWARD_STEP / size
        return np.asarray((inverse_at(length) - found.inverse) / length)

    def settled_value(self, adjoint: _Adjoint) -> float:
        """The correction, allowing to first order for the changes that the factors still need."""
        tilted = self._found.tilted
        return (
            self._value
            + dot(adjoint.by_score, tilted.score_change)
            + dot(adjoint.by_precision, tilted.precision_change)
        )

    def row_scores(self, adjoint: _Adjoint, sites: Sites) -> Floats:
        """For each row, the derivative of the whole log-likelihood in whatever these sites' scores are taken in."""
        normals = self._found.normals
        linear, square = adjoint.by_score / normals.sd - 3 * self._by_third, -adjoint.by_precision / normals.sd**2
        return sites.row_scores(normals, np.column_stack([linear, square, self._by_third]))

    def gradient(self, adjoint: _Adjoint) -> tuple[Floats, Floats]:
        """That of the whole log-likelihood, in the rows' fixed parts and in `values`."""
        effects, values, found = self._effects, self._values, self._found
        score, precision = found.normals.score, found.normals.precision
        by_fixed = self.row_scores(adjoint, self._sites)
        by_shift = self._sites.totals(by_fixed)
        by_values = (2 * adjoint.by_variance - precision) * self._covariance
        by_values += 2 * precision * effects.times_rows(adjoint.by_matrix, values)
        by_values += effects.times_rows(found.inverse, self._direct.by_covariance)
        for columns, out in zip(effects.columns, by_values, strict=True):
            effects.cells.spread(columns, found.mean, by_shift, out)
            effects.cells.spread(columns, adjoint.by_linear_term, score, out)
        return by_fixed, by_values


def _third_cumulant(tilted: Tilted, sd: Floats) -> Floats:
    """In SDs. The tilted mean is off by `sd` times the change that the score needs."""
    return tilted.third - 3 * sd * tilted.score_change
