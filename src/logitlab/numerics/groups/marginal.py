"""The likelihood with the group effects integrated out, and its exact gradient.

A row's predictor is x'b + offset + z'Au, where u is standard normal and the loadings A are block diagonal. Both
approximations rest on the mode of u and the precision H there. One solve with H carries the movement of the mode
into the whole gradient, so that costs about as much as the value.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, Ints
from logitlab.numerics.groups.cells import dot
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.groups.modes import Mode, ModeSearch
from logitlab.numerics.groups.quadrature import Integral, Integrator
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.own_parameters import own_information
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.compile import kernel

# A design of up to so many bytes is sorted once. Otherwise every pass must shuffle the rows, which misses the cache.
_MOST_COPIED = 128_000_000


@kernel
def _sum_of_products(first: Floats, second: Floats, third: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i] * third[i]
    return total


class Marginal:
    """The marginal likelihood. A point is the coefficients, the loadings at `entries`, and any of the family's own
    parameters. Those are held at the outcome's values if the point leaves them out.

    The `covariates` are in the cells' order. So are the design and the outcome, unless `order` says how to sort
    them. A large design is then left as it is, which saves a second copy. One thread at a time may use it.
    """

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        effects: Effects,
        covariates: Floats,
        entries: Ints,
        order: Ints | None = None,
    ) -> None:
        self.offset = outcome.offset
        if order is not None:
            outcome = outcome.take(order)
            if design.dense.nbytes <= _MOST_COPIED:
                design, self.offset, order = design.take(order), outcome.offset, None
        self.design, self.effects, self.covariates, self.entries = design, effects, covariates, entries
        self.outcome = replace(outcome, offset=None)
        self._order, self._outcome = order, self.outcome  # The second is at the last point.
        self._search = ModeSearch(effects, covariates, entries)
        self._entries_of = [np.flatnonzero(entries[:, 1] == effect) for effect in range(len(covariates))]
        self._by_predictor = np.empty(design.rows)
        self._integrator: Integrator | None = None
        self._point, self._mode = ABSENT, cast(Mode | None, None)
        self._known: dict[int, tuple[float, Floats]] = {}  # At that point, for each number of nodes.

    def __call__(self, point: Floats, nodes: int = 1) -> tuple[float, Floats]:
        """The log-likelihood and its gradient; minus infinity where there is no mode to be found."""
        with np.errstate(all="ignore"):
            self.move_to(point)
            if self._mode is None:
                return -np.inf, np.zeros(len(point))
            if nodes not in self._known:
                self._known[nodes] = self._with_gradient(self._mode, nodes)
        return self._known[nodes]

    def move_to(self, point: Floats) -> None:
        if self._mode is None or (point != self._point).any():
            fixed = self._sorted(self.design.times(point[: self.design.width], self.offset))
            self._point, self._known = point.copy(), {}
            self._outcome = self.outcome.at(self._own)
            self._mode = self._search.find(self._outcome, fixed, self._point[self.design.width : self.first_own])

    @property
    def first_own(self) -> int:
        """The place in a point of the family's first parameter."""
        return self.design.width + len(self.entries)

    @property
    def _own(self) -> Floats:
        return self._point[self.first_own :]

    def _integral(self, outcome: Outcome, mode: Mode, nodes: int) -> Integral:
        rows = self._search.rows
        if nodes == 1:
            return Integral(
                mode.log_density, rows.score, None, mode.gradient, self.effects.pattern.inverse(mode.factor)
            )
        self._integrator = self._integrator or Integrator(self.effects)
        return self._integrator(outcome.arrays, nodes, rows.eta, self._search.values, mode.point, mode.factor)

    def modes(self) -> tuple[Floats, Floats]:
        """At the last point: the mode of u, and the entries of its covariance that lie in the pattern."""
        assert self._mode is not None
        return self._mode.point + self._mode.step, self.effects.pattern.inverse(self._mode.factor)

    def information_of_rows(self) -> float:
        """At the last point: the sum of the rows' curvatures at the mode."""
        return float(self._search.rows.weight.sum())

    def rough_information(self) -> Floats:
        """At the last point: the average information of the linearized model, with which to start a search."""
        assert self._mode is not None
        mode, effects, width, weight = self._mode, self.effects, self.design.width, self._search.rows.weight
        size = width + len(self.entries)
        information = np.zeros((size, size))
        information[:width, :width] = self.design.gram(self._unsorted(weight))
        # What each parameter shares with the effects, and that solved by their precision.
        shared, solved = np.zeros((2, size, len(mode.point)))
        for j in range(size):
            if j < width:
                weighted = self._sorted(self.design.times(np.eye(1, width, j)[0])) * weight
            else:
                weighted = self._direction(j - width, mode.point) * weight
                information[j, :width] = information[:width, j] = self._transposed_times(weighted)
                for k in range(width, j + 1):
                    information[j, k] = information[k, j] = dot(weighted, self._direction(k - width, mode.point))
            effects.add_transposed_times(self._search.values, weighted, shared[j])
            solved[j] = effects.pattern.solve(mode.factor, shared[j])
        information -= np.einsum("ju,ku->jk", shared, solved)
        return self._with_own_information(information) if len(self._own) else information

    def _with_own_information(self, information: Floats) -> Floats:
        """Adds that of the family's parameters with all else held, the effects included."""
        own, eta = self._own, self._search.rows.eta
        gradient = np.array([self.outcome.at(own, along).row_terms(eta).score.sum() for along in range(len(own))])
        whole = np.pad(information, (0, len(own)))
        whole[self.first_own :, self.first_own :] = own_information(self.outcome, own, eta, gradient)
        return whole

    def _sorted(self, values: Floats) -> Floats:
        return values if self._order is None else values.take(self._order)

    def _unsorted(self, values: Floats) -> Floats:
        if self._order is None:
            return values
        out = np.empty(len(values))
        out[self._order] = values
        return out

    def _transposed_times(self, vector: Floats) -> Floats:
        return self.design.transposed_times(self._unsorted(vector))

    def _direction(self, entry: int, effects: Floats) -> Floats:
        """The derivative of the predictor in one loading where u is `effects`, in the scratch space."""
        (covariate, effect), out = self.entries[entry], self._search.scratch
        out.fill(0.0)
        self.effects.cells.spread(self.effects.columns[effect], effects, self.covariates[covariate], out)
        return out

    def _with_gradient(self, mode: Mode, nodes: int) -> tuple[float, Floats]:
        """The chain rule, backwards: through the precision, then through the mode, and last through the predictors."""
        effects, search, by_predictor = self.effects, self._search, self._by_predictor
        integral = self._integral(self._outcome, mode, nodes)
        by_loading = self._through_precision(integral, by_predictor)
        by_weight = by_predictor.copy() if len(self._own) else ABSENT
        by_predictor *= search.rows.weight_slope
        by_mode = effects.add_transposed_times(search.values, by_predictor, integral.by_mode.copy())
        adjoint = effects.pattern.solve(mode.factor, by_mode)
        by_predictor += integral.score
        by_predictor -= np.multiply(search.shifts(adjoint), search.rows.weight, out=search.scratch)
        by_loading += self._through_predictors(mode, integral, adjoint, by_predictor)
        by_own = [self._by_own(along, mode, nodes, by_weight, adjoint) for along in range(len(self._own))]
        gradient = np.concatenate([self._transposed_times(by_predictor), by_loading, by_own])
        value = integral.value - mode.log_determinant / 2 + dot(by_mode, mode.step)
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, np.zeros(len(gradient)))

    def _by_own(self, along: int, mode: Mode, nodes: int, by_weight: Floats, adjoint: Floats) -> float:
        """A family's parameter changes each row's log-likelihood, its weight, and through its score the mode."""
        outcome = self.outcome.at(self._own, along)
        rows = outcome.row_terms(self._search.rows.eta)
        score = rows.score if nodes == 1 else self._integral(outcome, mode, nodes).score
        return (
            float(score.sum())
            + dot(by_weight, rows.curvature_slope)
            - dot(self._search.shifts(adjoint), rows.curvature)
        )

    def _through_precision(self, integral: Integral, by_weight: Floats) -> Floats:
        """The precision changes with the loadings, whose gradient is returned, and with the rows' weights, whose
        gradient is written to `by_weight`."""
        values, rows, row_times_inverse = self._search.values, self._search.rows, self._search.scratch
        by_loading = np.empty(len(self.entries))
        by_weight.fill(0.0)
        for effect, slots in enumerate(self.effects.slots):
            row_times_inverse.fill(0.0)
            for other, places in enumerate(slots):
                self.effects.cells.spread(places, integral.by_precision, values[other], row_times_inverse)
            for entry in self._entries_of[effect]:
                covariate = self.covariates[self.entries[entry, 0]]
                by_loading[entry] = -_sum_of_products(covariate, rows.weight, row_times_inverse)
            by_weight += np.multiply(row_times_inverse, values[effect], out=row_times_inverse)
        by_weight *= -0.5
        return by_loading

    def _through_predictors(self, mode: Mode, integral: Integral, adjoint: Floats, by_predictor: Floats) -> Floats:
        """A loading moves the predictors in proportion to its effect, and the mode in proportion to the scores."""
        by_loading, by_value, cells = np.empty(len(self.entries)), self._search.scratch, self.effects.cells
        for effect, columns in enumerate(self.effects.columns):
            by_value[:] = 0.0 if integral.with_effects is None else integral.with_effects[effect]
            cells.spread(columns, mode.point, by_predictor, by_value)
            cells.spread(columns, adjoint, self._search.rows.score, by_value)
            for entry in self._entries_of[effect]:
                by_loading[entry] = dot(self.covariates[self.entries[entry, 0]], by_value)
        return by_loading
