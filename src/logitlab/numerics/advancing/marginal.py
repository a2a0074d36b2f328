"""The marginal likelihood of rows with moving predictors."""

from collections.abc import Callable

import numpy as np

from logitlab.numerics.advancing.design import AdvancingDesign
from logitlab.numerics.advancing.rows import AdvancingOutcome
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.basis import Basis


class AdvancingMarginal(Marginal):
    """A marginal likelihood whose own parameters, which shift the units, are tied to the moving coefficients.

    `likelihood` makes that of any outcome, by any approximation. A point has only the coefficients and the loadings.
    """

    def __init__(
        self, likelihood: Callable[[Outcome], Marginal], outcome: Outcome, design: AdvancingDesign, basis: Basis
    ) -> None:
        sizes = np.abs(design.changes).max(axis=1)
        sizes[sizes == 0] = 1.0
        rows = AdvancingOutcome.of(outcome, design, np.zeros(design.changes.shape[1]))
        self._whole = whole = likelihood(rows.moved_by(np.ascontiguousarray(design.changes / sizes[:, None])))
        self.design, self.effects, self.outcome = whole.design, whole.effects, whole.outcome
        self.covariates, self.entries = whole.covariates, whole.entries
        ties = np.pad(sizes[:, None] * basis.transform[design.moving_columns], ((0, 0), (0, len(self.entries))))
        self._to_whole = np.vstack([np.eye(self.first_own), ties])

    def __call__(self, point: Floats, nodes: int = 1) -> tuple[float, Floats]:
        value, gradient = self._whole(self._to_whole @ point, nodes)
        return value, gradient @ self._to_whole

    def move_to(self, point: Floats) -> None:
        self._whole.move_to(self._to_whole @ point)

    def modes(self) -> tuple[Floats, Floats]:
        return self._whole.modes()

    def information_of_rows(self) -> float:
        return self._whole.information_of_rows()

    def rough_information(self) -> Floats:
        return np.asarray(self._to_whole.T @ self._whole.rough_information() @ self._to_whole)
