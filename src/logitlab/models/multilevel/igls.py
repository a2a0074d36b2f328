"""One pass of iterative generalized least squares on the linearized model, as MLwiN makes it.

The working response is y* = η + (y - P)/P' - ½ kc, where k = P''/P', and c is the variance of the effects that the
expansion point η leaves out (zero at first order). Its covariance is V = φD + Σ ZΩZ' + Σ ww' with w = kc/√2.
"""

from typing import NamedTuple

import numpy as np

from logitlab.models.multilevel.hierarchy import find_levels
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.nested_covariance import NestedCovariance, times, turned
from logitlab.numerics.likelihood.linearized import linearize, unit_products
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.semidefinite import cells, clipped_root, congruence, nearest_valid, unpacked

# A free scale this small means that the group effects have absorbed every row's outcome.
_LEAST_SCALE = 1e-8
# A variance whose error the others inflate by more than this is a mere combination of them.
_MOST_INFLATION = 1e10


class Breakdown(Exception):
    """The pass cannot be made. The argument says why, as the end of a sentence."""


class State(NamedTuple):
    """Working coefficients; packed covariances, then any free scale; each level's effects and their covariances."""

    coef: Floats
    variances: Floats
    effects: tuple[Floats, ...]
    covariances: tuple[Floats, ...]

    def flat(self) -> Floats:
        return np.concatenate([self.coef, self.variances, *self.effects, *self.covariances], axis=None)

    def holding(self, flat: Floats) -> "State":
        """A state of this shape with other values."""
        parts, start = [], 0
        for part in (self.coef, self.variances, *self.effects, *self.covariances):
            parts.append(flat[start : start + part.size].reshape(part.shape))
            start += part.size
        middle = 2 + len(self.effects)
        return State(parts[0], parts[1], tuple(parts[2:middle]), tuple(parts[middle:]))


class Pass(NamedTuple):
    """The next state, and roots of the covariances of its coefficients and of its variances."""

    state: State
    coef_root: Floats
    variance_root: Floats


class Igls:
    """The linearized model of a problem. `penalized` expands about the groups' effects, and not about zero."""

    def __init__(self, problem: Problem, reml: bool) -> None:
        self.problem, self.reml = problem, reml
        self.levels, self.tiers = find_levels(problem.sample.groups)
        self.sizes = [len(transform) for level in self.levels for transform in level.transforms]
        self._nobs = problem.sample.nobs
        self._rows = np.empty((3, problem.sample.rows))
        self.choose(penalized=False, order=1)

    def choose(self, *, penalized: bool, order: int) -> None:
        """Set the method. At second order each level has w as one more column, of variance 1."""
        self.penalized, self._second_order = penalized, order == 2
        self._extra_columns = order - 1
        spare = np.zeros((self._extra_columns, self.problem.sample.rows))
        self._columns = np.concatenate([part for level in self.levels for part in (level.effects, spare)])
        self._directions, estimated = [], []
        for level in self.levels:
            width, directions = len(level.effects) + self._extra_columns, []
            for span in level.spans:
                around = (span.start, width - span.stop)
                directions += list(np.pad(cells(span.stop - span.start), ((0, 0), around, around)))
            estimated += [True for _ in directions]
            # The scale's score follows from those of all other parts of V, so then w needs a direction too.
            if self._second_order and self.problem.quasi:
                directions.append(np.diag(np.eye(width)[-1]))
                estimated.append(False)
            self._directions.append(np.array(directions))
        self._estimated = np.array(estimated)

    @property
    def variance_count(self) -> int:
        """The entries of the groups' covariances, without any free scale."""
        return int(self._estimated.sum())

    def start(self, coef: Floats, variances: Floats | None = None) -> State:
        """The state with no group effects, and by default no variances."""
        if variances is None:
            variances = np.zeros(self.variance_count)
            variances = np.append(variances, 1.0) if self.problem.quasi else variances
        shapes = [(len(level.effects), level.size) for level in self.levels] if self.penalized else []
        covariances = [np.zeros((width, width, size)) for width, size in shapes] if self._second_order else []
        return State(coef, variances, tuple(map(np.zeros, shapes)), tuple(covariances))

    def expansion_point(self, state: State) -> Floats:
        """The fixed part and the groups' part of each row's η, as two rows."""
        parts = np.zeros((2, self.problem.sample.rows))
        parts[0] = self.problem.basis.design.times(state.coef, self.problem.outcome.offset)
        for level, effects in zip(self.levels, state.effects, strict=False):
            parts[1] += np.einsum("an,an->n", level.effects, effects.take(level.codes, axis=1))
        return parts

    def advance(self, state: State, point: Floats, *, report: bool = False) -> Pass:
        """Update the variances, the coefficients and the effects. To `report`, find all of the last in any case."""
        products, totals = self._cross_products(state, point)
        variances, variance_root = self._scoring_step(
            state.variances, self._covariance(state.variances, products, totals)
        )
        covariance = self._covariance(variances, products, totals)
        root = _coefficient_root(covariance)
        change = root @ (covariance.gram[-1, :-1] @ root)
        effects, covariances = [], []
        if self.penalized or report:
            known = covariance.effect_covariances() if self._second_order or report else []
            for place, (level, (_, predicted)) in enumerate(zip(self.levels, covariance.solved(), strict=True)):
                own = len(level.effects)
                effects.append(np.append(-change, 1.0) @ predicted[:own])
                if known:
                    moves = root.T @ predicted[:own, :-1]
                    covariances.append(known[place][:own, :own] + times(moves, turned(moves)))
        return Pass(State(state.coef + change, variances, tuple(effects), tuple(covariances)), root, variance_root)

    def _cross_products(self, state: State, point: Floats) -> tuple[Floats, Floats]:
        """The sums under D⁻¹ that the rest of a pass needs, with r = y* - Xβ as the response."""
        design, (weight, residual, bend) = self.problem.basis.design, self._rows
        linearize(self.problem.outcome.arrays, point[0] + point[1], weight, residual, bend)
        residual += point[1]
        if self._second_order:
            bend *= np.sqrt(0.5)
            column = -1
            for level, left_out in zip(self.levels, self._left_out(state), strict=True):
                column += len(level.effects) + 1
                residual -= np.sqrt(0.5) * np.multiply(bend, left_out, out=self._columns[column])
        count, lowest = len(self._columns), self.levels[0]
        products = np.zeros((lowest.size, count, count + design.width + 1))
        unit_products(design.arrays, self._columns, residual, weight, lowest.codes, products)
        weighted = weight * residual
        totals = np.empty((design.width + 1, design.width + 1))
        totals[:-1, :-1], totals[-1, -1] = design.gram(weight), np.einsum("n,n->", weighted, residual)
        totals[-1, :-1] = totals[:-1, -1] = design.transposed_times(weighted)
        if not np.isfinite(totals).all():
            raise Breakdown("its estimates grew without limit")
        return np.ascontiguousarray(products.transpose(1, 2, 0)), totals

    def _left_out(self, state: State) -> list[Floats]:
        """For each level, the variance in each row of the effects about the expansion point."""
        if self.penalized:
            return [
                np.einsum("an,abn,bn->n", level.effects, covariance.take(level.codes, axis=2), level.effects)
                for level, covariance in zip(self.levels, state.covariances, strict=True)
            ]
        return [
            np.sum((root[:-1].T @ level.effects) ** 2, axis=0)
            for level, root in zip(self.levels, self._roots(state.variances), strict=True)
        ]

    def _roots(self, variances: Floats) -> list[Floats]:
        matrices, roots = iter(unpacked(variances, self.sizes)), []
        for level in self.levels:
            roots.append(np.eye(len(level.effects) + self._extra_columns))
            for span in level.spans:
                roots[-1][span, span] = clipped_root(next(matrices))
        return roots

    def _covariance(self, variances: Floats, products: Floats, totals: Floats) -> NestedCovariance:
        if self.problem.quasi:
            if not variances[-1] > _LEAST_SCALE:
                raise Breakdown("its free scale fell to zero")
            products, totals = products / variances[-1], totals / variances[-1]
        return NestedCovariance(self.tiers, self._roots(variances), products, totals)

    def _scoring_step(self, variances: Floats, covariance: NestedCovariance) -> tuple[Floats, Floats]:
        """One step of Fisher scoring for the variances, kept to valid ones; and a root of their covariance, 2F⁻¹.

        For a variance whose part of V is Vₐ, twice the score is r'V⁻¹VₐV⁻¹r - tr(V⁻¹Vₐ), and F is tr(V⁻¹VₐV⁻¹Vᵦ).
        """
        sizes = [*self.sizes, 1] if self.problem.quasi else self.sizes
        axes, directions = self._principal_axes(variances, sizes)
        variances = np.linalg.solve(axes, variances).astype(np.float64)
        traces, information = covariance.traces(directions)
        residuals = self._residual_combinations(covariance)
        score = _quadratic_forms(covariance, directions, residuals) - traces
        if self.problem.quasi:
            # Each further residual of RIGLS adds exactly 1 to the sum of squares.
            excess_squares = covariance.gram[-1, -1] + (len(residuals) - 1) - self._nobs
            score, information = self._with_scale(variances, excess_squares, score, traces, information)
        root = inverse_root(information)
        if root is None or (np.sum(root**2, axis=1) * information.diagonal()).max() > _MOST_INFLATION:
            raise Breakdown("these data cannot tell its variances apart")
        target = variances + root @ (score @ root)
        return axes @ nearest_valid(target, information, sizes), np.sqrt(2) * axes @ root

    def _residual_combinations(self, covariance: NestedCovariance) -> Floats:
        """The combinations of [X, r] that count as residuals: r, and for RIGLS each direction of the coefficients'
        error.
        """
        combinations = np.eye(len(covariance.gram))
        if not self.reml:
            return combinations[-1:]
        combinations[:-1, :-1] = _coefficient_root(covariance).T
        return combinations

    def _principal_axes(self, variances: Floats, sizes: list[int]) -> tuple[Floats, list[Floats]]:
        """The packed map from the covariances' principal axes, and each level's directions along those.

        Large counts fix a variance near zero so sharply that, on any other axes, rounding would hide the rest.
        """
        if max(sizes) == 1:
            return np.eye(len(sizes)), self._directions
        axes = congruence([np.linalg.eigh(matrix).eigenvectors for matrix in unpacked(variances, sizes)])
        directions, start = [], 0
        for level, stack in zip(self.levels, self._directions, strict=True):
            count = sum(len(cells(len(transform))) for transform in level.transforms)
            own = axes[start : start + count, start : start + count]
            directions.append(np.concatenate([np.einsum("ab,aij->bij", own, stack[:count]), stack[count:]]))
            start += count
        return axes, directions

    def _with_scale(
        self, variances: Floats, excess_squares: float, score: Floats, traces: Floats, information: Floats
    ) -> tuple[Floats, Floats]:
        """Add the scale's score and information. φD is V less its other parts, so they need no further sums."""
        scale, kept, parts = variances[-1], self._estimated, np.ones(len(score))
        parts[kept] = variances[:-1]
        shared = traces - information @ parts
        full = np.empty((len(variances), len(variances)))
        full[:-1, :-1], full[-1, -1] = information[kept][:, kept], (self._nobs - parts @ (traces + shared)) / scale**2
        full[-1, :-1] = full[:-1, -1] = shared[kept] / scale
        return np.append(score[kept], (excess_squares - parts @ score) / scale), full


def _coefficient_root(covariance: NestedCovariance) -> Floats:
    root = inverse_root(covariance.gram[:-1, :-1])
    if root is None:
        raise Breakdown("the data hold almost no information on some coefficients")
    return root


def _quadratic_forms(covariance: NestedCovariance, directions: list[Floats], residuals: Floats) -> Floats:
    """r'V⁻¹VₐV⁻¹r for each direction a of each level, summed over the residuals r."""
    forms = []
    for stack, (solved, _) in zip(directions, covariance.solved(), strict=True):
        by_effect = (residuals @ solved).reshape(len(solved), -1)
        forms.append(stack.reshape(len(stack), -1) @ (by_effect @ by_effect.T).ravel())
    return np.concatenate(forms)
