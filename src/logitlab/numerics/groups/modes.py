"""The mode of the group effects, given the parameters.

A row's predictor is its fixed part plus z'Au, where u is standard normal and the loadings A are block diagonal.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import dot
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, one_unless_given, row_terms
from logitlab.numerics.optimize import newton
from logitlab.numerics.runtime.compile import kernel

# The mode is found when no effect would move further. What remains is allowed for to first order.
_TOLERANCE = 1e-7
# A guess must be closer. It ignores a change in the family's parameters, and the information is found from changes in
# the gradient over steps so short that the mode moves by less than the tolerance above.
_GUESS_TOLERANCE = 1e-10
_WARM_PASSES, _MOST_PASSES = 20, 500
# On the link scale.
_LONGEST_MOVE = 10.0
# The last precision predicts the next mode well while no loading changes by more than this share.
_NEARBY = 0.3


class RowState(NamedTuple):
    """Each row's linear predictor at the mode, and there its score, its curvature and the slope of that."""

    eta: Floats
    score: Floats
    weight: Floats
    weight_slope: Floats


@kernel
def _update_rows(outcome: OutcomeArrays, state: RowState, start: int, stop: int) -> float:
    """Fill these rows of the state from its `eta`, and return their log-likelihood."""
    (kind, events, trials, _, exposure, frequencies), (eta, score, weight, weight_slope) = outcome, state
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        row = Row(events[i], trials[i], one_unless_given(exposure, i), one_unless_given(frequencies, i))
        terms = row_terms(kind, eta[i], row)
        score[i], weight[i], weight_slope[i] = terms.score, terms.curvature, terms.curvature_slope
        total += terms.loglik
    return total


@kernel
def _scores_after(state: RowState, change: Floats) -> None:
    """Replace each change in a row's predictor by the score that the row would then have, to first order."""
    score, weight = state.score, state.weight
    for i in range(len(change)):
        change[i] = score[i] - weight[i] * change[i]


@dataclass(frozen=True)
class Mode:
    """The joint log density at `point`, with its gradient there, the factor of its precision, and the step left."""

    loadings: Floats
    point: Floats
    log_density: float
    factor: Floats
    log_determinant: float
    gradient: Floats
    step: Floats


class ModeSearch:
    """Newton's method for the mode, each search starting from the last. One thread at a time may use it.

    Loading k multiplies covariate `entries[k, 0]` into effect `entries[k, 1]`. After a search, `values` holds each
    row's A'z and `rows` its state. `scratch` is one row of working space, which keeps nothing from one use to the next.
    """

    def __init__(self, effects: Effects, covariates: Floats, entries: Ints) -> None:
        self._effects, self._covariates, self._entries = effects, covariates, entries
        self.values = np.empty(covariates.shape)
        self.rows = RowState(*np.empty((4, covariates.shape[1])))
        self.scratch = np.empty(covariates.shape[1])
        self._last: Mode | None = None

    def find(self, outcome: Outcome, fixed: Floats, loadings: Floats) -> Mode | None:
        """Search from the last mode, and from zero if that leads nowhere soon. None if there is no mode."""
        self._load(loadings)
        mode = None
        if self._last is not None:
            mode = self._search(outcome, loadings, fixed, self._first_guess(self._last, loadings, fixed), _WARM_PASSES)
        if mode is None:
            mode = self._search(outcome, loadings, fixed, np.zeros(self._effects.pattern.size), _MOST_PASSES)
        self._last = mode
        return mode

    def shifts(self, effects: Floats) -> Floats:
        """What these effects add to each row's predictor, in the scratch space."""
        self.scratch.fill(0.0)
        return self._effects.add_times(self.values, effects, self.scratch)

    def _search(
        self, outcome: Outcome, loadings: Floats, fixed: Floats, point: Floats, most_passes: int
    ) -> Mode | None:
        effects, values, rows = self._effects, self.values, self.rows
        update = partial(_update_rows, outcome.arrays, rows)
        best, step = -np.inf, point  # If the guess fails outright, shortening this step leads back towards zero.
        for passes in range(most_passes):
            rows.eta[:] = fixed
            effects.add_times(values, point, rows.eta)
            log_density = sum(outcome.in_parts(update)) - dot(point, point) / 2
            if not log_density >= best - newton.NOISE * abs(best):
                # Where the weights have all but vanished, the step is far too long for halving alone.
                kept = min(0.5, max(_LONGEST_MOVE / np.abs(self.shifts(step)).max(), 0.01))
                point, step = point - (1 - kept) * step, kept * step
                continue
            gradient = effects.add_transposed_times(values, rows.score, -point)
            factor, log_determinant = self._factorized(rows.weight)
            is_concave = np.isfinite(log_determinant)
            if not is_concave:  # Far from its data a beta row curves upwards. The step must still lead uphill.
                factor, log_determinant = self._factorized(np.abs(rows.weight))
            best, step = log_density, effects.pattern.solve(factor, gradient)
            longest = np.maximum.reduce(np.abs(step))
            if not np.isfinite(longest + log_determinant):
                break
            if longest < (_TOLERANCE if passes else _GUESS_TOLERANCE):
                return (
                    Mode(loadings, point, log_density, factor, log_determinant, gradient, step) if is_concave else None
                )
            point = point + step
        return None

    def _factorized(self, weight: Floats) -> tuple[Floats, float]:
        """The factor of the precision, and the log of its determinant, which is NaN unless it is positive definite."""
        factor = self._effects.precision(self.values, weight, self.scratch)
        return factor, self._effects.pattern.factorize(factor)

    def _load(self, loadings: Floats) -> None:
        """Set each row's A'z."""
        begun = set()
        for (covariate, effect), loading in zip(self._entries.tolist(), loadings.tolist(), strict=True):
            if effect not in begun:
                np.multiply(self._covariates[covariate], loading, out=self.values[effect])
            elif loading:
                self.values[effect] += np.multiply(self._covariates[covariate], loading, out=self.scratch)
            begun.add(effect)

    def _sizes(self, loadings: Floats) -> Floats:
        """The length of each effect's loadings."""
        return np.asarray(np.sqrt(np.bincount(self._entries[:, 1], loadings * loadings)))

    def _first_guess(self, last: Mode, loadings: Floats, fixed: Floats) -> Floats:
        """The last mode, moved by a Newton step on the rows as they were linearized there."""
        effects, before = self._effects, self._sizes(last.loadings)
        if (self._sizes(loadings - last.loadings) > _NEARBY * before + 1e-3).any():
            shrunk = last.point.copy()  # An effect that grows with its loading could land where Newton's method crawls.
            for columns, old, new in zip(effects.columns, before, self._sizes(loadings), strict=True):
                shrunk[columns] = last.point[columns] * (old / new if new > old else 1.0)
            return shrunk
        scores = effects.add_times(self.values, last.point, np.subtract(fixed, self.rows.eta, out=self.scratch))
        _scores_after(self.rows, scores)
        step = effects.pattern.solve(last.factor, effects.add_transposed_times(self.values, scores, -last.point))
        return last.point + step / max(1.0, np.maximum.reduce(np.abs(step)) / 2)
