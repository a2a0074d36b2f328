"""Anderson's acceleration of a slowly converging iteration x ← g(x)."""

import numpy as np

from logitlab.numerics.arrays import Floats

_MEMORY = 10
# Successive differences soon become collinear, and this much ridge keeps their weights moderate.
_RIDGE = 1e-12
# A residual that grows by more than this shows that the remembered steps no longer describe g.
_SETBACK = 3.0


class Anderson:
    """Combines the last few values of g so that their residuals g(x) - x cancel as far as they can."""

    def __init__(self, size: int) -> None:
        self._values, self._residuals = np.empty((2, _MEMORY, size))
        self.forget()

    def forget(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._count, self._least = 0, np.inf

    def next_point(self, value: Floats, residual: Floats) -> Floats:
        length = float(np.sqrt(residual @ residual))
        if length > _SETBACK * self._least:
            self.forget()
        last, self._last, self._least = self._last, (value, residual), min(length, self._least)
        if last is None:
            return value
        difference = residual - last[1]
        scale = 1 / max(float(np.sqrt(difference @ difference)), 1e-150)
        self._values[self._count % _MEMORY] = (value - last[0]) * scale
        self._residuals[self._count % _MEMORY] = difference * scale
        self._count += 1
        values, residuals = self._values[: self._count], self._residuals[: self._count]
        shares = np.linalg.solve(residuals @ residuals.T + _RIDGE * np.eye(len(values)), residuals @ residual)
        return np.asarray(value - shares @ values)
