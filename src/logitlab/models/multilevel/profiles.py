"""The marginal likelihood with some coefficients, or one standard deviation, held fixed."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from logitlab.models.method import Peak, Problem, not_converged
from logitlab.models.multilevel.layout import lay_out
from logitlab.models.multilevel.search import lower_factor, off_zero, point_of
from logitlab.numerics import secant
from logitlab.numerics.arrays import Floats

# Only the height of a peak is used, and its error is about half of this.
_DECREMENT = 1e-9
# Within this deviance of the fit, its quadratic approximation gives a better start than the caller's.
_QUADRATIC = 30.0


class Profiles:
    """Searches that start from the fit `problem.start`, and keep its approximation."""

    def __init__(self, problem: Problem, nodes: int) -> None:
        assert problem.start is not None
        self.layout = lay_out(problem)
        self.function = partial(self.layout.marginal, nodes=nodes)
        self.fit = point_of(self.layout, problem, problem.start)

    def _information(self, point: Floats, directions: Floats) -> Floats:
        self.function(point)
        rough = directions.T @ self.layout.marginal.rough_information() @ directions
        within = secant.along(self.function, point, directions)
        return secant.made_positive(secant.differenced(within, np.zeros(len(rough)), rough)[2])

    @cached_property
    def _at_fit(self) -> Floats:
        return self._information(self.fit, np.eye(self.layout.size)[:, self.layout.free])

    def _climb(self, start: Floats, directions: Floats, information: Floats) -> tuple[float, Floats, Floats]:
        within, point, steps = secant.along(self.function, start, directions), np.zeros(len(information)), 0
        for _ in range(3):
            optimum = secant.climb(within, point, information, _DECREMENT)
            point, steps = optimum.point, steps + optimum.steps
            if optimum.converged:
                return optimum.value, start + directions @ point, optimum.information
            information = self._information(start + directions @ point, directions)
        raise not_converged("A fit with some parameters held fixed", steps)

    def peak(self, origin: Floats, directions: Floats) -> Peak:
        """The `Criterion` of the fit."""
        layout, width, free = self.layout, self.layout.width, self.layout.free
        within = np.zeros((len(free), directions.shape[1] + len(free) - width))
        within[:width, : directions.shape[1]] = directions
        within[width:, directions.shape[1] :] = np.eye(len(free) - width)
        information, start = within.T @ self._at_fit @ within, self.fit.copy()
        away = np.concatenate([origin - self.fit[:width], np.zeros(len(free) - width)])
        nearest = away - within @ np.linalg.solve(information, away @ self._at_fit @ within)
        start[free] += nearest if nearest @ self._at_fit @ nearest < _QUADRATIC else away
        value, point, _ = self._climb(off_zero(layout, start), np.eye(layout.size)[:, free] @ within, information)
        return Peak(value, point[:width])

    def unit(self, term: int, effect: int) -> float:
        """The SD of this effect that adds 1 to the predictor's variance, beyond what the term's others could."""
        return float(np.linalg.norm(self.layout.blocks[term].mixing[:, effect]))

    def of_sd(self, term: int, effect: int) -> Callable[[float], tuple[float, float]]:
        """The profile log-likelihood of one effect's standard deviation, with its slope.

        The term's covariates are turned so that this effect comes first, which makes its SD one loading.
        """
        layout, block = self.layout, self.layout.blocks[term]
        length = self.unit(term, effect)
        turn = lower_factor(np.vstack([block.mixing[:, effect], np.eye(len(block.mixing))[1:]]))[1]
        own = block.entries.ravel()
        turning = np.eye(layout.size)
        turning[np.ix_(own, own)] = np.kron(turn, np.eye(len(turn)))
        fit, held = self.fit.copy(), int(block.entries[0, 0])
        fit[block.entries] = lower_factor(turn.T @ self.fit[block.entries])[0]
        place = int(np.flatnonzero(layout.free == held)[0])
        others, rest = np.delete(layout.free, place), np.delete(np.arange(len(layout.free)), place)
        whole = self._at_fit if len(turn) == 1 else self._information(turning @ fit, turning[:, layout.free])
        information = whole[np.ix_(rest, rest)]
        trend = -np.linalg.solve(information, whole[rest, place])
        known = [(fit, information)]

        def profile(sd: float) -> tuple[float, float]:
            near, guess = min(known, key=lambda found: abs(found[0][held] - sd / length))
            start, moved = near.copy(), trend * (sd / length - near[held])
            start[others] += moved / max(1.0, np.abs(moved).max(initial=0.0))
            start = off_zero(layout, start)
            start[held] = sd / length
            value, point, guess = self._climb(turning @ start, turning[:, others], guess)
            known.append((point @ turning, guess))
            value, gradient = self.function(point)
            return value, float(gradient @ turning[:, held]) / length

        return profile
