"""Newton's method where each look at the data is a pass, and the pilot rows stand in for as many as they can."""

from typing import Any

import numpy as np

from logitlab.models.methods.method import not_converged
from logitlab.models.partitioned import sums
from logitlab.models.partitioned.pilot import Pilot
from logitlab.models.saving.file import fingerprint_of
from logitlab.models.statistics import Totals
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton

# A pilot whose information is off by a greater share than this is no guide to the table's curvature.
_FAIR_PILOT = 0.3
# No pass is made for a point so near the last that the pilot's error on the way there is less than this share.
_NEGLIGIBLE = 1e-8


class Search:
    """The table's log-likelihood, known exactly at the `anchor` of the last pass.

    Elsewhere it is the quadratic through the anchor, plus what the pilot's own, scaled up, has beyond its quadratic.
    With a fair pilot that takes the first step nearer than Newton's would, and spares the last pass.
    """

    def __init__(self, summer: sums.Summer, pilot: Pilot, whole: bool) -> None:
        self.summer, self.pilot = summer, pilot
        outcome = pilot.sample.outcome(summer.link)
        self.of_pilot = log_likelihood(pilot.basis.design, outcome)
        # The first pass is the last only if the pilot is the whole table.
        taken = summer.at(pilot.point, sums.observed, sums.totals, *[sums.fingerprint] * whole)
        self.totals: Totals = taken[sums.totals]
        self.scale = self.totals.trials / float(outcome.trials.sum())
        self._anchor_at(pilot.point, taken)

    def _anchor_at(self, point: Floats, taken: dict[sums.Sum, Any]) -> None:
        self.anchor, self.taken = point.copy(), taken
        exact, own = taken[sums.observed], self.of_pilot(self.anchor)
        self.rest = [table - self.scale * part for table, part in zip(exact, own, strict=True)]
        root = inverse_root(exact[2])
        self.misfit = np.inf if root is None else float(np.abs(np.linalg.eigvalsh(root.T @ self.rest[2] @ root)).max())

    def _guess(self, point: Floats) -> newton.Evaluation:
        step, (value, gradient, information) = point - self.anchor, self.rest
        own = self.of_pilot(point)
        return (
            float(value + gradient @ step - step @ information @ step / 2 + self.scale * own[0]),
            gradient - information @ step + self.scale * own[1],
            information + self.scale * own[2],
        )

    def _error_at(self, point: Floats) -> float:
        return float(np.abs(point - self.anchor).max()) * (self.misfit if self._is_fair else 1.0)

    @property
    def _is_fair(self) -> bool:
        return self.misfit < _FAIR_PILOT

    def _evaluate(self, point: Floats) -> newton.Evaluation:
        if not np.array_equal(point, self.anchor):
            if self._is_fair and self._error_at(point) < _NEGLIGIBLE:
                return self._guess(point)
            self._anchor_at(point, self.summer.at(point, sums.observed, sums.fingerprint))
        exact: newton.Evaluation = self.taken[sums.observed]
        return exact

    def maximize(self) -> newton.Optimum:
        start = self.anchor
        if self._is_fair and (guessed := newton.maximize(self._guess, start)).status == newton.SETTLED:
            start = guessed.point
        optimum = newton.maximize(self._evaluate, start)
        if not optimum.converged:
            raise not_converged("The search for the maximum likelihood", optimum.steps)
        return optimum

    def fingerprint(self, point: Floats) -> Floats | None:
        """The sums by which a saved model knows its rows, if the last pass was near enough to give them."""
        if sums.fingerprint not in self.taken or not self._error_at(point) < 4 * _NEGLIGIBLE * np.linalg.norm(point):
            return None
        here, there = (
            fingerprint_of(self.pilot.sample, self.pilot.basis.transform @ at) for at in (point, self.anchor)
        )
        return np.asarray(self.taken[sums.fingerprint] + self.scale * np.subtract(here, there))
