"""Anderson's acceleration of a slowly converging iteration x ← g(x)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from logitlab.numerics.arrays import Floats

T = TypeVar("T")

_MEMORY = 10
# Successive differences soon become collinear, and this much ridge keeps their weights moderate.
_RIDGE = 1e-12
# A residual that grows by more than this shows that the remembered steps no longer describe g.
_SETBACK = 3.0
# In `fixed_point`, residuals are of order 1. One this small is rounding; so is a small one that no longer falls.
_ROUNDING, _SMALL, _PATIENCE = 1e-14, 1e-6, 3
_LEAST_DAMPING = 1e-3


def _length(vector: Floats) -> float:
    return float(np.sqrt(np.einsum("n,n", vector, vector)))


class Anderson:
    """Combines the last few values of g so that their residuals g(x) - x cancel as far as they can."""

    def __init__(self, size: int) -> None:
        self._values, self._residuals = np.empty((2, _MEMORY, size))
        self._products = np.empty((_MEMORY, _MEMORY))  # Of the remembered residuals with one another.
        self.forget()

    def forget(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._count, self._least = 0, np.inf

    def next_point(self, value: Floats, residual: Floats) -> Floats:
        length = _length(residual)
        if length > _SETBACK * self._least:
            self.forget()
        last, self._last, self._least = self._last, (value, residual), min(length, self._least)
        if last is None:
            return value
        difference = residual - last[1]
        scale = 1 / max(_length(difference), 1e-150)
        place, kept = self._count % _MEMORY, min(self._count + 1, _MEMORY)
        self._values[place], self._residuals[place] = (value - last[0]) * scale, difference * scale
        self._count += 1
        # BLAS would wake its threads for these long, thin products, which costs more than they do.
        values, residuals, products = self._values[:kept], self._residuals[:kept], self._products[:kept, :kept]
        products[place] = products[:, place] = np.einsum("kn,n->k", residuals, residuals[place])
        shares = np.linalg.solve(products + _RIDGE * np.eye(kept), np.einsum("kn,n->k", residuals, residual))
        return np.asarray(value - np.einsum("k,kn->n", shares, values))


@dataclass(frozen=True)
class Sweep(Generic[T]):
    """At some x: the `change` g(x) - x, that change as a `residual` of comparable entries, and what was `found`."""

    change: Floats
    residual: Floats
    found: T


def fixed_point(
    sweep: Callable[[Floats], Sweep[T] | None], start: Floats, reduction: float, most_sweeps: int, first: float = 0.0
) -> T | None:
    """What `sweep` finds where its residual is this share of the first one, or of `first`. None if that is not reached.

    `sweep` gives None where x is not valid. Then, or after a setback, a shorter step is taken from the best x so far.
    """
    point, anderson, damping, stalled = start, Anderson(len(start)), 1.0, 0
    best: tuple[Floats, Sweep[T]] | None = None
    least = np.inf
    for _ in range(most_sweeps):
        result = sweep(point)
        size = np.nan if result is None else float(np.abs(result.residual).max())
        if result is not None and size < least:
            first = first or size
            best, least, stalled = (point, result), size, 0
        else:
            stalled += 1
        if best is None:
            return None
        if least <= max(reduction * first, _ROUNDING) or (least < _SMALL and stalled >= _PATIENCE):
            return best[1].found
        if result is not None and size <= _SETBACK * least:
            point = anderson.next_point(point + damping * result.change, result.residual)
        elif damping > _LEAST_DAMPING:
            damping /= 2
            anderson.forget()
            point = best[0] + damping * best[1].change
        else:
            break
    return None
