"""The points at which a search of the marginal likelihood begins."""

import numpy as np

from logitlab.models.estimate import Estimate
from logitlab.models.multilevel.layout import Layout
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.semidefinite import lower_factor

# Standard deviations on the link scale, per SD of the covariate: where a search starts, and the least at which it
# may, since zero is always a stationary point.
_START_INTERCEPT, _START_SLOPE, _LEAST_START = 0.8, 0.4, 0.15
# Beyond this overlap, two covariates are nearly equal.
OVERLAPPING = 10.0


def point_of(layout: Layout, problem: Problem, estimate: Estimate) -> Floats:
    """An estimate in working coordinates, with ordinary variances in place of any that it lacks."""
    point = np.zeros(layout.size)
    point[: layout.width] = problem.basis.to_working(estimate.coef)
    alike = [len(group.factor) for group in estimate.groups] == [len(block.mixing) for block in layout.blocks]
    for place, block in enumerate(layout.blocks):
        if alike:
            loadings = np.linalg.solve(block.mixing.T, estimate.groups[place].factor)
            point[block.entries] = lower_factor(loadings.astype(np.float64))[0]
        else:
            point[block.entries] = _usual_loadings(len(block.mixing))
    known = {own.name: own.value for own in estimate.family_parameters}
    point[layout.own] = list(known.values()) if tuple(known) == layout.family.names else layout.family.parameters
    return point


def _usual_loadings(size: int) -> Floats:
    return np.diag([_START_INTERCEPT] + [_START_SLOPE] * (size - 1))


def cold_starts(layout: Layout, coef: Floats) -> list[Floats]:
    """Ordinary variances, and a plain fit's working coefficients, which those would have flattened.

    Independent effects of nearly equal covariates, as in (year || g), can differ only if both are huge. That is a
    second peak, which no search from ordinary variances finds.
    """
    point, overlaps = np.zeros(layout.size), layout.overlaps()
    for block in layout.blocks:
        point[block.entries] = _usual_loadings(len(block.mixing))
    point[: layout.width] = coef * np.sqrt(1 + 0.3 * (point @ point))
    point[layout.own] = layout.family.parameters
    if overlaps.max() < OVERLAPPING:
        return [point]
    huge = point.copy()
    for block, overlap in zip(layout.blocks, overlaps, strict=True):
        huge[block.entries] *= overlap
    return [point, huge]


def off_zero(layout: Layout, point: Floats) -> Floats:
    moved, places = point.copy(), layout.diagonals
    moved[places] = np.where(np.abs(point[places]) < _LEAST_START / 10, _LEAST_START, point[places])
    moved[layout.own] = layout.family.off_limit(point[layout.own], layout.marginal.outcome.trials)
    return moved
