"""The linear predictor of given rows under every draw, a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitlab.design.spec import Predictors
from logitlab.models.draws import Draws, pooled
from logitlab.numerics.arrays import Floats
from logitlab.numerics.bayes.ensemble import combine

# A megabyte, which stays in cache.
_CELLS_AT_ONCE = 131_072


class DrawnPredictor:
    """Gives arrays of rows × draws. With `own_groups` a known group adds its effects; any other has only an SD."""

    def __init__(self, draws: Draws, predictors: Predictors, own_groups: bool) -> None:
        self._predictors, self._factors = predictors, [pooled(factor).T.copy() for factor in draws.factors]
        parts, self._places = [pooled(draws.coef).T], []
        for group, effects in zip(predictors.groups, draws.effects, strict=True):
            used = np.unique(group.codes[group.codes >= 0]) if own_groups else np.empty(0, np.intp)
            places = np.full(group.size + 1, -1)  # The extra entry maps the code -1 to itself.
            places[used] = sum(map(len, parts)) + len(group.effects) * np.arange(len(used))
            self._places.append(places)
            parts.append(pooled(effects)[:, used].reshape(parts[0].shape[1], -1).T)
        self._table = np.concatenate(parts, out=np.empty((sum(map(len, parts)), parts[0].shape[1])))
        self.draws = int(self._table.shape[1])

    def parts(self, start: int = 0, stop: int | None = None) -> Iterator[slice]:
        stop, size = self._predictors.design.rows if stop is None else stop, max(1, _CELLS_AT_ONCE // self.draws)
        return (slice(first, min(first + size, stop)) for first in range(start, stop, size))

    def eta(self, rows: slice) -> Floats:
        design, offset, count = self._predictors.design, self._predictors.offset, rows.stop - rows.start
        index: list[Any] = [np.repeat(design.positions[:, None], count, axis=1), design.codes[:, rows]]
        weight = [(design.dense[:, rows] - design.shift[:, None]) * design.scale[:, None], np.ones(index[1].shape)]
        for group, places in zip(self._predictors.groups, self._places, strict=True):
            first = places[group.codes[rows]]
            index.append(np.where(first < 0, -1, first + np.arange(len(group.effects))[:, None]))
            weight.append(group.effects[:, rows])
        out, start = np.empty((count, self.draws)), np.zeros(count) if offset is None else offset[rows].copy()
        lines, factors = np.ascontiguousarray(np.concatenate(index)), np.ascontiguousarray(np.concatenate(weight))
        combine(self._table, lines, factors, start, out)
        return out

    def sd(self, rows: slice) -> Floats | None:
        """The SD of the effects that `eta` lacks; None if it lacks none."""
        groups = zip(self._predictors.groups, self._places, strict=True)
        lacking = [np.where(places[group.codes[rows]] < 0, group.effects[:, rows], 0.0) for group, places in groups]
        if not any(effects.any() for effects in lacking):
            return None
        # Equal rows have equal SDs, and with random intercepts alone nearly all rows are equal.
        distinct, kinds = np.unique(np.concatenate(lacking), axis=1, return_inverse=True)
        variance, first = np.zeros((distinct.shape[1], self.draws)), 0
        for factor in self._factors:
            effects = distinct[first : first + len(factor)]
            first += len(factor)
            for column in factor:
                variance += np.einsum("an,ad->nd", effects, column) ** 2
        return np.asarray(np.sqrt(variance, out=variance)[kinds.ravel()])
