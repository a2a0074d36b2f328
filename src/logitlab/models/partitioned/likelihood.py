"""Newton's method where each look at the data is a pass, and the pilot rows stand in for as many as they can."""

from functools import partial
from typing import Any, cast

import numpy as np

from logitlab.models.methods.method import not_converged
from logitlab.models.partitioned import sums
from logitlab.models.partitioned.clusters import PartitionedClusters
from logitlab.models.partitioned.passes import Passes
from logitlab.models.partitioned.pilot import Pilot
from logitlab.models.saving.fingerprint import fingerprint_of
from logitlab.models.statistics import Totals, null_loglik
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood, maximize_likelihood
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton

# A pilot whose information is off by a greater share than this is no guide to the table's curvature.
_FAIR_PILOT = 0.3
# No pass is made for a point so near the last that the pilot's error on the way there is less than this share.
_NEGLIGIBLE = 1e-8

# Of the null model only the value is used, and its error is half the Newton decrement.
_VALUE_TOLERANCE = 1e-12


class PartitionedRows:
    """The table's log-likelihood, and the other `RowSums` that finish a fit.

    The likelihood is known exactly at the anchor of the last pass. Elsewhere it is the quadratic through the anchor,
    plus what the pilot's own, scaled up, has beyond its quadratic. With a fair pilot that takes the first step nearer
    than Newton's would, and spares the last pass.
    """

    def __init__(self, passes: Passes, pilot: Pilot, whole: bool) -> None:
        self._pass, self._pilot = partial(sums.sum_over, passes, pilot), pilot
        problem = pilot.problem
        self.basis, self.quasi, self.canonical = problem.basis, problem.quasi, problem.canonical
        self.small_sample = problem.small_sample
        self._of_pilot = log_likelihood(problem.basis.design, problem.outcome)
        first: list[sums.Sum] = [sums.observed, sums.totals]
        if whole:  # Only if the pilot is the whole table can the first pass be the last.
            first.append(sums.fingerprint)
        taken = self._pass(pilot.point, *first)
        self.totals: Totals = taken[sums.totals]
        self.nobs = self.totals.nobs
        self._scale = self.totals.trials / sum(problem.sample.class_sizes())
        self._final: dict[sums.Sum, Any] = {}
        self._anchor_at(pilot.point, taken)

    def _anchor_at(self, point: Floats, taken: dict[sums.Sum, Any]) -> None:
        self._anchor, self._taken = point.copy(), taken
        exact, own = taken[sums.observed], self._of_pilot(self._anchor)
        self._rest = newton.Derivatives(*(table - self._scale * part for table, part in zip(exact, own, strict=True)))
        self._misfit = np.inf
        if (root := inverse_root(exact.information)) is not None:
            self._misfit = float(np.abs(np.linalg.eigvalsh(root.T @ self._rest.information @ root)).max())

    def _guess(self, point: Floats) -> newton.Evaluation:
        step, rest, (value, gradient, information) = point - self._anchor, self._rest, self._of_pilot(point)
        return (
            float(rest.value + rest.gradient @ step - step @ rest.information @ step / 2 + self._scale * value),
            rest.gradient - rest.information @ step + self._scale * gradient,
            rest.information + self._scale * information,
        )

    def _error_at(self, point: Floats) -> float:
        return float(np.abs(point - self._anchor).max()) * (self._misfit if self._is_fair else 1.0)

    @property
    def _is_fair(self) -> bool:
        return self._misfit < _FAIR_PILOT

    def _evaluate(self, point: Floats) -> newton.Evaluation:
        if not np.array_equal(point, self._anchor):
            if self._is_fair and self._error_at(point) < _NEGLIGIBLE:
                return self._guess(point)
            self._anchor_at(point, self._pass(point, sums.observed, sums.fingerprint))
        exact: newton.Evaluation = self._taken[sums.observed]
        return exact

    def maximize(self) -> newton.Optimum:
        start = self._anchor
        if self._is_fair and (guessed := newton.maximize(self._guess, start)).status == newton.SETTLED:
            start = guessed.point
        optimum = newton.maximize(self._evaluate, start)
        if not optimum.converged:
            raise not_converged("The search for the maximum likelihood", optimum.steps)
        return optimum

    def _at_optimum(self, point: Floats, wanted: sums.Sum) -> Any:
        """One pass takes all the sums that this fit will ask for there."""
        if not self._final:
            needs = {sums.fingerprint: True, sums.expected: not self.canonical, sums.pearson: self.quasi}
            self._final = self._pass(point, *(one for one, needed in needs.items() if needed))
        return self._final[wanted]

    def expected(self, point: Floats) -> newton.Evaluation:
        return cast(newton.Evaluation, self._at_optimum(point, sums.expected))

    def pearson(self, point: Floats) -> float:
        return float(self._at_optimum(point, sums.pearson))

    def meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats:
        (meat,) = self._pass(point, partial(sums.meat, bread, by_leverage)).values()
        return np.asarray(meat)

    def by_cluster(self, point: Floats) -> PartitionedClusters:
        column = self._pilot.reader.plan.roles.cluster
        assert column is not None
        return PartitionedClusters(partial(self._pass, point), column)

    def fingerprint(self, point: Floats) -> Floats:
        """The sums by which a saved model knows its rows. They need no pass if the last was near enough."""
        near = sums.fingerprint in self._taken and self._error_at(point) < 4 * _NEGLIGIBLE * np.linalg.norm(point)
        if self._final or not near:
            return np.asarray(self._at_optimum(point, sums.fingerprint))
        sample = self._pilot.problem.sample
        here, there = (fingerprint_of(sample, self.basis.transform @ at) for at in (point, self._anchor))
        return np.asarray(self._taken[sums.fingerprint] + self._scale * np.subtract(here, there))

    def null_loglik(self) -> float:
        problem = self._pilot.problem
        sample, family = problem.sample, problem.family
        if sample.offset is None and sample.exposure is None:
            pooled = family.outcome(problem.link, np.array([self.totals.events]), np.array([self.totals.trials]))
            return null_loglik(family, pooled, sample.intercept)

        def objective(level: Floats) -> newton.Evaluation:
            (found,) = self._pass(self._pilot.point, partial(sums.intercept_only, level.copy())).values()
            return cast(newton.Evaluation, found)

        if not sample.intercept:
            value, _, _ = objective(np.zeros(1))
            return value
        start = maximize_likelihood(find_basis(Design.of(np.ones((1, sample.rows))), True), problem.outcome).point
        return newton.maximize(objective, start, tolerance=_VALUE_TOLERANCE).value
