"""The marginal likelihood with some coefficients, or one standard deviation, held fixed."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from logitlab.models.methods.method import Maximum, not_converged
from logitlab.models.multilevel.layout import Layout, lay_out
from logitlab.models.multilevel.starts import off_zero, point_of
from logitlab.models.multilevel.working import WorkingModel, linearize
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.semidefinite import lower_factor
from logitlab.numerics.optimize import secant
from logitlab.numerics.runtime.progress import counting, progress

# Only the height of a peak is used, and its error is about half of this.
_DECREMENT = 1e-8
# Within this deviance of the fit, its quadratic approximation gives a better start than the caller's.
_QUADRATIC = 30.0
_MOST_RESTARTS = 3


class Profiles:
    """Searches that start from the fit `problem.start`, and keep its approximation. Points are in its `scales`."""

    def __init__(self, problem: Problem, fewest_nodes: int = 1, layout: Layout | None = None) -> None:
        assert problem.start is not None
        self.layout, self.nodes = layout or lay_out(problem), max(problem.start.nodes or 1, fewest_nodes)
        if problem.start.smoothing is not None:  # The smoothness is held where it was chosen.
            self.layout = replace(self.layout, penalty=problem.start.smoothing.penalty)
        fit = point_of(self.layout, problem, problem.start)
        self.scales = self.layout.scales(fit)
        self.fit = fit / self.scales
        self.lock, self._problem = threading.Lock(), problem

    def function(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self.layout.criterion(point * self.scales, self.nodes)
        return value, gradient * self.scales

    def _information(self, point: Floats, directions: Floats) -> Floats:
        within, scaled = secant.along(self.function, point, directions), directions * self.scales[:, None]
        if not np.isfinite(self.function(point)[0]):
            raise not_converged("A fit with some parameters held fixed", 0)
        rough = scaled.T @ self.layout.rough_information() @ scaled
        return secant.made_positive(secant.differenced(within, np.zeros(len(rough)), rough).information)

    @cached_property
    def _at_fit(self) -> Floats:
        return self._information(self.fit, np.eye(self.layout.size)[:, self.layout.free])

    def _climb(self, start: Floats, directions: Floats, information: Floats) -> tuple[float, Floats, Floats]:
        within, point, steps = secant.along(self.function, start, directions), np.zeros(len(information)), 0
        for _ in range(_MOST_RESTARTS):
            with progress("Profiling the likelihood") as advance:
                optimum = secant.maximize(counting(within, advance), point, information, _DECREMENT)
            point, steps = optimum.point, steps + optimum.steps
            if optimum.converged:
                return optimum.value, start + directions @ point, optimum.information
            information = self._information(start + directions @ point, directions)
        raise not_converged("A fit with some parameters held fixed", steps)

    def maximum(self, origin: Floats, directions: Floats) -> Maximum:
        """The `Criterion` of the fit."""
        layout, width, free = self.layout, self.layout.width, self.layout.free
        within = np.zeros((len(free), directions.shape[1] + len(free) - width))
        within[:width, : directions.shape[1]] = directions
        within[width:, directions.shape[1] :] = np.eye(len(free) - width)
        away, start = np.concatenate([origin - self.fit[:width], np.zeros(len(free) - width)]), self.fit.copy()
        with self.lock:  # Callers may profile on several threads, and the likelihood keeps its last mode.
            information = within.T @ self._at_fit @ within
            nearest = away - within @ np.linalg.solve(information, away @ self._at_fit @ within)
            moderate = np.abs(nearest[width:]).max() < 1 + np.abs(self.fit[width:]).max() / 2
            start[free] += nearest if moderate and nearest @ self._at_fit @ nearest < _QUADRATIC else away
            value, point, _ = self._climb(off_zero(layout, start), np.eye(layout.size)[:, free] @ within, information)
        return Maximum(value, point[:width])

    def unit(self, term: int, effect: int) -> float:
        """A moderate SD for this effect: one that adds 1 to the predictor's variance, beyond the term's others."""
        block = self.layout.blocks[term]
        return float(np.linalg.norm(block.mixing[:, effect]) * self.scales[block.entries[0, 0]])

    @cached_property
    def _working_model(self) -> WorkingModel | None:
        assert self._problem.start is not None
        return linearize(self._problem, self._problem.start)

    def _restriction(self, point: Floats) -> float:
        if self._working_model is None:
            return 0.0
        loadings = point * self.scales
        return self._working_model.restriction([own.mixing.T @ loadings[own.entries] for own in self.layout.blocks])

    def of_sd(self, term: int, effect: int, restricted: bool = False) -> Callable[[float], float]:
        """The profile log-likelihood of one effect's standard deviation; if `restricted`, with what REML adds to it.

        The term's covariates are turned so that this effect comes first, which makes its SD one loading.
        """
        layout, block, unit = self.layout, self.layout.blocks[term], self.unit(term, effect)
        own, size, turning = block.entries.ravel(), len(block.mixing), np.eye(layout.size)
        turn = lower_factor(np.vstack([block.mixing[:, effect], np.eye(size)[1:]]))[1]
        turning[np.ix_(own, own)] = np.kron(turn, np.eye(size))
        fit, held = self.fit.copy(), int(block.entries[0, 0])
        fit[block.entries] = lower_factor(turn.T @ self.fit[block.entries])[0]
        place = int(np.flatnonzero(layout.free == held)[0])
        others, rest = np.delete(layout.free, place), np.delete(np.arange(len(layout.free)), place)
        whole = self._at_fit if size == 1 else self._information(turning @ fit, turning[:, layout.free])
        trend = -np.linalg.solve(whole[np.ix_(rest, rest)], whole[rest, place])
        known = [(fit, whole[np.ix_(rest, rest)])]

        def profile(sd: float) -> float:
            distances = [abs(point[held] - sd / unit) for point, _ in known]
            near, information = known[int(np.argmin(distances))]
            start, moved = near.copy(), trend * (sd / unit - near[held])
            start[others] += moved / max(1.0, np.abs(moved).max(initial=0.0))
            start = off_zero(layout, start)
            start[held] = sd / unit
            value, point, information = self._climb(turning @ start, turning[:, others], information)
            known.append((point @ turning, information))
            return value + self._restriction(point) if restricted else value

        return profile
