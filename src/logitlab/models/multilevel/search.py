"""The search for the maximum of a marginal likelihood, and for the number of nodes that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitlab.errors import ConvergenceError
from logitlab.messages import keyword
from logitlab.models.methods.method import not_converged
from logitlab.models.multilevel.layout import Layout
from logitlab.models.multilevel.starts import off_zero
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.quadrature import MOST_NODES
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton, secant
from logitlab.numerics.optimize.secant import Function
from logitlab.numerics.optimize.smoothness import Smoothness
from logitlab.numerics.runtime.progress import counting, progress
from logitlab.wording import listing

# Squared distances to the maximum, in standard errors: for a stage on the way, and for the end.
_ROUGH, _FINE = 1e-2, 1e-9
# The last Newton step is trusted, and the information at its start is kept, if it is no longer than this.
_LAST_STEP = 1e-7
_MOST_ROUNDS = 30
# The numbers of nodes to try. Two effects cost the square, and stop sooner.
_LADDER = (1, 3, 5, 7, 11, 15, 21, 31, 45, 67, 101, 151, MOST_NODES)
_MOST_NODES_FOR_TWO = 67
# More nodes may move the log-likelihood this far, and the estimates by this share of their standard errors. The
# errors of the groups add up, so the allowance grows with them.
_SETTLED, _SETTLED_FOR_TWO = 5e-5, 3e-4
_GROUPS_PER_ALLOWANCE = 500
# The largest SD on the link scale, per SD of the covariate, that can be told from infinity.
LARGEST_SD = 60.0
# A loading is zero when it is this near, both in itself and in standard errors.
_ZERO = 1e-3
# Curvature below this share of the largest among the loadings is within the error of the differences.
_FLAT = 2e-6
# The largest counts as no more than this for each group effect. A loading at zero gains curvature with every trial,
# and would dwarf those of the others, which gain it only with more groups.
_STIFFEST = 1e3


@dataclass(frozen=True)
class MarginalMaximum:
    """The maximum. `root` (size × parameters) is a root of the point's covariance.

    `flat` is a direction in which the likelihood does not change, if there is one, and `unsettled` is how far
    the last step in the number of nodes still moved the answer, if that was too far.
    """

    point: Floats
    value: float
    root: Floats
    steps: int
    nodes: int
    flat: Floats | None
    unsettled: float
    smoothness: Smoothness | None = None


def find_maximum(layout: Layout, starts: list[Floats], nodes: int | None, first_nodes: int = 1) -> MarginalMaximum:
    """The best maximum from these starts, with so many `nodes`, or with as many as it takes from `first_nodes` up."""
    summits, errors = [], []
    with progress("Fitting the group terms") as advance:
        for start in starts:
            search = _Search(layout, off_zero(layout, start), nodes or first_nodes, advance)
            try:
                search.maximize(_ROUGH)
                summits.append(search.finish(search.add_nodes() if nodes is None else 0.0))
            except ConvergenceError as error:
                errors.append(error)
    if not summits:
        raise errors[0]
    return max(summits, key=lambda maximum: maximum.value)


def near_maximum(layout: Layout, start: Floats, nodes: int, decrement: float) -> Floats:
    """A point within this squared distance of the maximum, in standard errors. Nothing confirms it."""
    with progress("Fitting the group terms") as advance:
        search = _Search(layout, off_zero(layout, start), nodes, advance)
        if not np.isfinite(search.maximize(decrement).value):
            raise not_converged("The search for the maximum likelihood", search.steps)
    return search.directions @ search.point


class _Search:
    """A search over the free parameters, which keeps what it has learned of the information."""

    def __init__(self, layout: Layout, start: Floats, nodes: int, advance: Callable[[], None]) -> None:
        self._advance = advance
        self.layout, self.free, self.nodes, self.steps = layout, layout.free, nodes, 0
        self.scales = layout.scales(start)
        self.directions = np.diag(self.scales)[:, self.free]
        self.point = (start / self.scales)[self.free]
        self.information: Floats | None = None

    def function(self, nodes: int) -> Function:
        marginal = counting(partial(self.layout.criterion, nodes=nodes), self._advance)
        return secant.along(marginal, np.zeros(self.layout.size), self.directions)

    def _rough_information(self) -> Floats:
        information = self.directions.T @ self.layout.rough_information() @ self.directions
        loadings = np.arange(self.layout.width, len(self.free))
        information[loadings, loadings] += 1.0  # The average information vanishes with the variance.
        return secant.made_positive(information)

    def maximize(self, decrement: float) -> newton.Optimum:
        known = self._rough_information if self.information is None else self.information
        optimum = secant.maximize(self.function(self.nodes), self.point, known, decrement)
        self.point, self.information, self.steps = optimum.point, optimum.information, self.steps + optimum.steps
        point = self.directions @ self.point / self.scales
        self.layout.family.at(point[self.layout.own]).require_finite()
        huge = [b.grouping.name for b in self.layout.blocks if np.abs(point[b.entries]).max() > LARGEST_SD]
        if huge:
            raise ConvergenceError(
                f"The variance among the groups of {listing(dict.fromkeys(huge))} grows without limit: the groups and "
                "the predictors together predict the outcome perfectly (separation). Use "
                f"{keyword('method', 'bayes')}, or remove a term."
            )
        return optimum

    def add_nodes(self) -> float:
        """Move up the ladder until the next rung changes nothing; return the change if the ladder ends first."""
        marginal = self.layout.marginal
        one = len(marginal.covariates) == 1
        most, allowed = (MOST_NODES, _SETTLED) if one else (_MOST_NODES_FOR_TWO, _SETTLED_FOR_TWO)
        allowed *= max(1.0, len(marginal.effects.columns[0]) / _GROUPS_PER_ALLOWANCE)
        change, maximized_with = 0.0, self.nodes
        value, gradient = self.function(self.nodes)(self.point)
        while self.nodes < most:
            assert self.information is not None
            more = next(nodes for nodes in _LADDER if nodes > self.nodes)
            finer, finer_gradient = self.function(more)(self.point)
            shift = finer_gradient - gradient
            change = max(abs(finer - value), float(np.sqrt(abs(shift @ np.linalg.solve(self.information, shift)))))
            settled = change <= allowed and self.nodes > 1
            if not settled:
                self.nodes, value, gradient = more, finer, finer_gradient
            # The nodes that suffice depend on the variances, so they are judged near the maximum.
            far = gradient @ np.linalg.solve(self.information, gradient) > (_ROUGH if settled else 100 * _ROUGH)
            if far and maximized_with != self.nodes:
                self.maximize(_ROUGH)
                maximized_with = self.nodes
                value, gradient = self.function(self.nodes)(self.point)
            elif settled:
                return 0.0
        return change

    def finish(self, unsettled: float) -> MarginalMaximum:
        """Reach the maximum, and confirm it by the observed information, which a quasi-Newton search never sees."""
        function, width = self.function(self.nodes), self.layout.width
        for _ in range(_MOST_ROUNDS):
            rough = self.maximize(_FINE).information
            value, gradient, information = secant.differenced(function, self.point, rough)
            if not np.isfinite(value):
                break
            self.information = secant.made_positive(information)
            found = _root_of(information, width, self.layout.marginal.effects.pattern.size)
            if found is None:
                continue
            root, weak, curvature = found
            step = root @ (gradient @ root)
            if curvature < 0 and (better := self._off_saddle(function, value, weak)) is not None:
                self.point = better
            elif gradient @ step <= _LAST_STEP:
                final = self.directions @ (self.point + step)
                point = self._snapped(final.copy(), self.directions @ root)
                value = value + float(gradient @ step) / 2 if (point == final).all() else self._value(point)
                flat = None if curvature > 0 else self.directions @ weak
                return MarginalMaximum(point, value, self.directions @ root, self.steps, self.nodes, flat, unsettled)
        raise not_converged("The search for the maximum likelihood", self.steps)

    def _value(self, point: Floats) -> float:
        return self.layout.criterion(point, self.nodes)[0]

    def _off_saddle(self, function: Function, value: float, direction: Floats) -> Floats | None:
        for length in (0.3, -0.3, 0.03, -0.03):
            if function(self.point + length * direction)[0] > value + _LAST_STEP:
                return self.point + length * direction
        return None

    def _snapped(self, point: Floats, root: Floats) -> Floats:
        """Put on the boundary the loadings that have all but reached it."""
        errors = np.sqrt(np.add.reduce(root * root, axis=1))
        tiny = np.abs(point) <= _ZERO * np.where(errors > 0, np.minimum(errors, self.scales), self.scales)
        for block in self.layout.blocks:
            small = tiny[block.entries]
            point[block.entries[small & small.diagonal()[:, None]]] = 0.0
        return point


def _root_of(information: Floats, width: int, effects: int) -> tuple[Floats, Floats, float] | None:
    """A root of the inverse that leaves out flat directions, the weakest direction, and its curvature past flat.

    None if the coefficients themselves are not at a maximum.
    """
    fixed = inverse_root(information[:width, :width])
    if fixed is None:
        return None
    shared = fixed.T @ information[:width, width:]
    curvatures, vectors = np.linalg.eigh(information[width:, width:] - shared.T @ shared)
    directions = np.concatenate([-fixed @ shared @ vectors, vectors])
    floor = _FLAT * np.clip(curvatures[-1], 100.0, _STIFFEST * effects)
    root = np.zeros(information.shape)
    root[:width, :width] = fixed
    root[:, width:] = np.where(curvatures > floor, directions, 0.0) / np.sqrt(np.maximum(curvatures, floor))
    return root, directions[:, 0], float(curvatures[0] - floor)
