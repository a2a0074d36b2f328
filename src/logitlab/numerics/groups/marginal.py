"""The likelihood with the group effects integrated out, and its exact gradient.

A row's predictor is x'b + offset + z'Au, where u is standard normal and the loadings A are block diagonal. Both
approximations rest on the mode of u and the precision H there. One solve with H carries the movement of the mode
into the whole gradient, so that costs about as much as the value.
"""

from dataclasses import dataclass

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, Ints
from logitlab.numerics.groups.cells import dot
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.groups.quadrature import Integral, Integrator
from logitlab.numerics.likelihood.objective import Outcome
from logitlab.numerics.likelihood.rows import LOGIT, general_row, logit_row
from logitlab.numerics.linalg.blocks import OutcomeArrays
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.compile import kernel

# The mode is found when no effect would move further. What remains is allowed for to first order.
_MODE_TOLERANCE = 1e-7
_WARM_PASSES, _MOST_PASSES = 20, 500
# On the link scale.
_LONGEST_MOVE = 10.0
# Rounding in a sum over rows. A fall smaller than this share is no evidence against a step.
_NOISE = 1e-11
# The last precision predicts the next mode well while no loading changes by more than this share.
_NEARBY = 0.3
# A design of up to so many bytes is sorted once. Otherwise every pass must shuffle the rows, which misses the cache.
_MOST_COPIED = 128_000_000


@kernel
def _row_terms(outcome: OutcomeArrays, eta: Floats, score: Floats, weight: Floats, slope: Floats) -> float:
    link, events, trials, _, exposure = outcome
    total = 0.0
    if link == LOGIT and len(exposure) == 0:
        for i in range(len(eta)):
            loglik, score[i], weight[i], slope[i] = logit_row(eta[i], events[i], trials[i])
            total += loglik
    else:
        for i in range(len(eta)):
            time = exposure[i] if len(exposure) else 1.0
            loglik, score[i], weight[i], slope[i], _, _ = general_row(link, eta[i], events[i], trials[i], time)
            total += loglik
    return total


@kernel
def _add_product(base: Floats, scale: float, left: Floats, right: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = base[i] + scale * left[i] * right[i]


@kernel
def _triple(first: Floats, second: Floats, third: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i] * third[i]
    return total


@dataclass(frozen=True)
class _Peak:
    """The joint density at a `mode`, with its gradient there and the Newton step that is left."""

    loadings: Floats
    mode: Floats
    height: float
    factor: Floats
    log_determinant: float
    residual: Floats
    step: Floats


class Marginal:
    """The marginal likelihood. A point is the coefficients and then the loadings at `entries`.

    The `covariates` are in the cells' order. So are the design and the outcome, unless `order` says how to sort
    them. A large design is then left as it is, which saves a second copy.
    It starts each search for the mode from the last one, so one thread at a time may use it.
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
        if order is not None and design.dense.nbytes <= _MOST_COPIED:
            design, outcome, order = design.take(order), outcome.take(order), None
        self.design, self.offset, self.effects = design, outcome.offset, effects
        link, events, trials, _, exposure = outcome.arrays
        self._order = order
        self.outcome = link, self._sorted(events), self._sorted(trials), ABSENT, self._sorted(exposure)
        self.covariates, self.entries = covariates, entries
        self._values = np.empty(covariates.shape)
        self._eta, self._score, self._weight, self._slope, self._first, self._second = np.empty((6, design.rows))
        self._peak: _Peak | None = None
        self._integrator: Integrator | None = None
        self._point = ABSENT
        self._known: dict[int, tuple[float, Floats]] = {}  # At that point, for each number of nodes.

    def __call__(self, point: Floats, nodes: int = 1) -> tuple[float, Floats]:
        """The log-likelihood and its gradient; minus infinity where there is no mode to be found."""
        with np.errstate(all="ignore"):
            self.move_to(point)
            if self._peak is None:
                return -np.inf, np.zeros(len(point))
            if nodes not in self._known:
                self._known[nodes] = self._with_gradient(self._peak, self._integral(self._peak, nodes))
        return self._known[nodes]

    def move_to(self, point: Floats) -> None:
        if self._peak is None or (point != self._point).any():
            self._peak, self._point, self._known = self._find_mode(point), point.copy(), {}

    def _integral(self, peak: _Peak, nodes: int) -> Integral:
        if nodes == 1:
            return Integral(peak.height, self._score, None, peak.residual, self.effects.pattern.inverse(peak.factor))
        self._integrator = self._integrator or Integrator(self.effects, self.outcome)
        return self._integrator(nodes, self._eta, self._values, peak.mode, peak.factor)

    def modes(self) -> tuple[Floats, Floats]:
        """At the last point: the mode of u, and the entries of its covariance that lie in the pattern."""
        assert self._peak is not None
        return self._peak.mode + self._peak.step, self.effects.pattern.inverse(self._peak.factor)

    def rough_information(self) -> Floats:
        """At the last point: the average information of the linearized model, with which to start a search."""
        assert self._peak is not None
        peak, effects, width = self._peak, self.effects, self.design.width
        size = width + len(self.entries)
        information, pulled = np.zeros((size, size)), np.empty((2, size, len(peak.mode)))
        information[:width, :width] = self.design.gram(self._unsorted(self._weight))
        for j in range(size):
            if j < width:
                weighted = self._sorted(self.design.times(np.eye(1, width, j)[0])) * self._weight
            else:
                weighted = self._direction(j - width, peak.mode) * self._weight
                information[j, :width] = information[:width, j] = self._transposed_times(weighted)
                for k in range(width, j + 1):
                    information[j, k] = information[k, j] = dot(weighted, self._direction(k - width, peak.mode))
            pulled[0, j] = effects.add_transposed_times(self._values, weighted, np.zeros(len(peak.mode)))
            pulled[1, j] = effects.pattern.solve(peak.factor, pulled[0, j])
        return np.asarray(information - np.einsum("ju,ku->jk", *pulled))

    def _sorted(self, values: Floats) -> Floats:
        return values if self._order is None or not len(values) else values.take(self._order)

    def _unsorted(self, values: Floats) -> Floats:
        if self._order is None:
            return values
        out = np.empty(len(values))
        out[self._order] = values
        return out

    def _transposed_times(self, vector: Floats) -> Floats:
        return self.design.transposed_times(self._unsorted(vector))

    def _direction(self, entry: int, vector: Floats) -> Floats:
        """The derivative of the predictor in one loading, where u is `vector`."""
        covariate, effect = self.entries[entry]
        self._first.fill(0.0)
        self.effects.cells.spread(self.effects.columns[effect], vector, self.covariates[covariate], self._first)
        return self._first

    def _find_mode(self, point: Floats) -> _Peak | None:
        """Search from the last mode, and from zero if that leads nowhere soon."""
        loadings, last = point[self.design.width :].copy(), self._peak
        self._load(loadings)
        fixed = self._sorted(self.design.times(point[: self.design.width], self.offset))
        peak = last and self._climb(loadings, fixed, self._first_guess(last, loadings, fixed), _WARM_PASSES)
        return peak or self._climb(loadings, fixed, np.zeros(self.effects.pattern.size), _MOST_PASSES)

    def _climb(self, loadings: Floats, fixed: Floats, mode: Floats, most_passes: int) -> _Peak | None:
        effects, values, eta, arrays = self.effects, self._values, self._eta, self.outcome
        best, step = -np.inf, mode  # If the guess fails outright, shortening this step leads back towards zero.
        for _ in range(most_passes):
            eta[:] = fixed
            effects.add_times(values, mode, eta)
            height = _row_terms(arrays, eta, self._score, self._weight, self._slope) - dot(mode, mode) / 2
            if not height >= best - _NOISE * abs(best):
                # Where the weights have all but vanished, the step is far too long for halving alone.
                self._first.fill(0.0)
                reach = np.abs(effects.add_times(values, step, self._first)).max()
                kept = min(0.5, max(_LONGEST_MOVE / reach, 0.01))
                mode, step = mode - (1 - kept) * step, kept * step
                continue
            residual = effects.add_transposed_times(values, self._score, -mode)
            factor = effects.precision(values, self._weight, self._first)
            log_determinant = effects.pattern.factorize(factor)
            best, step = height, effects.pattern.solve(factor, residual)
            longest = np.maximum.reduce(np.abs(step))
            if not np.isfinite(longest + log_determinant):
                break
            if longest < _MODE_TOLERANCE:
                return _Peak(loadings, mode, height, factor, log_determinant, residual, step)
            mode = mode + step
        return None

    def _load(self, entries: Floats) -> None:
        """Set each row's A'z."""
        begun = set()
        for (covariate, effect), loading in zip(self.entries.tolist(), entries.tolist(), strict=True):
            if effect not in begun:
                np.multiply(self.covariates[covariate], loading, out=self._values[effect])
            elif loading:
                self._values[effect] += np.multiply(self.covariates[covariate], loading, out=self._first)
            begun.add(effect)

    def _first_guess(self, last: _Peak, loadings: Floats, fixed: Floats) -> Floats:
        """The last mode, moved by a Newton step on the rows as they were linearized there."""
        effects, change = self.effects, self._first
        before, now, moved = (
            np.sqrt(np.bincount(self.entries[:, 1], part * part))
            for part in (last.loadings, loadings, loadings - last.loadings)
        )
        if (moved > _NEARBY * before + 1e-3).any():
            shrunk = last.mode.copy()  # An effect that grows with its loading could land where Newton's method crawls.
            for columns, old, new in zip(effects.columns, before, now, strict=True):
                shrunk[columns] = last.mode[columns] * (old / new if new > old else 1.0)
            return shrunk
        effects.add_times(self._values, last.mode, np.subtract(fixed, self._eta, out=change))
        _add_product(self._score, -1.0, self._weight, change, self._second)
        step = effects.pattern.solve(last.factor, effects.add_transposed_times(self._values, self._second, -last.mode))
        return last.mode + step / max(1.0, np.maximum.reduce(np.abs(step)) / 2)

    def _with_gradient(self, peak: _Peak, integral: Integral) -> tuple[float, Floats]:
        effects, cells, values, width = self.effects, self.effects.cells, self._values, self.design.width
        gradient, leverage, part = np.zeros(width + len(self.entries)), self._first, self._second
        by_effect = [np.flatnonzero(self.entries[:, 1] == effect) for effect in range(len(values))]
        covariates = [self.covariates[covariate] for covariate in self.entries[:, 0]]
        # The precision changes with the loadings themselves, and with the weights as the predictor moves.
        for a, slots in enumerate(effects.slots):
            part.fill(0.0)
            for b, places in enumerate(slots):
                cells.spread(places, integral.by_precision, values[b], part)
            for entry in by_effect[a]:
                gradient[width + entry] = -_triple(covariates[entry], self._weight, part)
            if a:
                leverage += np.multiply(part, values[a], out=part)
            else:
                np.multiply(part, values[a], out=leverage)
        leverage *= self._slope
        by_mode = integral.by_mode - effects.add_transposed_times(values, leverage, np.zeros(len(peak.mode))) / 2
        adjoint = effects.pattern.solve(peak.factor, by_mode)
        part.fill(0.0)
        effects.add_times(values, adjoint, part)
        part *= self._weight
        leverage *= -0.5
        leverage += integral.score
        by_predictor = np.subtract(leverage, part, out=leverage)
        gradient[:width] = self._transposed_times(by_predictor)
        for a, columns in enumerate(effects.columns):
            part[:] = 0.0 if integral.with_effects is None else integral.with_effects[a]
            cells.spread(columns, peak.mode, by_predictor, part)
            cells.spread(columns, adjoint, self._score, part)
            for entry in by_effect[a]:
                gradient[width + entry] += dot(covariates[entry], part)
        value = integral.value - peak.log_determinant / 2 + dot(by_mode, peak.step)
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, np.zeros(len(gradient)))
