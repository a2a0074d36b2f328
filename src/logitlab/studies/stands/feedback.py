"""Limits that allow for crowding: a stand with many deaths opens up, and one with few closes in.

Each limit gets a course of its own, with its own measures of the stand, growth, thinning and ingrowth. Its shift of the
linear predictor is that of the first period. Later shifts differ a little, and what they add is damped as much as the
distance between the two courses is.
"""

from typing import NamedTuple

import numpy as np

from logitlab.errors import LogitlabError
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.hazards import Hazard, fill_survival
from logitlab.studies.stands.changes import Changes
from logitlab.studies.stands.cohort import Cohort, Course, ProjectionPlan

# Limits that are closer than this on the log scale do not show how much crowding damps them.
_LEAST_WIDTH = 1e-6


class Probes(NamedTuple):
    """Two `shifts` for each unit, and the `survivors` at them (2 × units × periods) under the expected crowding."""

    shifts: Floats
    survivors: Floats


def shares_stands(plan: ProjectionPlan, cohort: Cohort) -> bool:
    """Whether several units crowd each other. The coefficients' errors need not move those all one way."""
    if not np.bincount(cohort.units, minlength=plan.units.count).all():
        return True
    for name in plan.regime.following:
        stands = plan.regime.crowding.measures[name].stands
        codes, unit = stands.of(cohort.frame), np.empty(stands.count, np.intp)
        unit[codes] = cohort.units
        if (unit[codes] != cohort.units).any():
            return True
    return False


def with_feedback(plan: ProjectionPlan, cohort: Cohort, course: Course, probes: Probes, shared: bool) -> Course | None:
    """The course with new limits, recruits included. Its own must be without each period's arrivals.

    It is None if the regime cannot be followed so far from the expected course, as when diameters would shrink to zero.
    """
    try:
        own, unharmed, arrivals = np.stack([_own_course(plan, cohort, shift) for shift in probes.shifts], axis=1)
    except LogitlabError:
        return None
    limits, probed, followed = (np.log(np.maximum(part, 1e-300)) for part in (course.limits, probes.survivors, own))
    damping, width = np.ones(own.shape[1:]), probed[1] - probed[0]
    if not shared:
        np.divide(followed[1] - followed[0], width, out=damping, where=np.abs(width) > _LEAST_WIDTH)
    logs = followed + np.clip(damping, 0.0, 1.0) * (limits - probed)
    found = np.minimum(np.exp(np.minimum(logs, np.log1p(unharmed))), unharmed) + arrivals
    return course._replace(limits=np.sort(found, axis=0), has_feedback=True)


def _own_course(plan: ProjectionPlan, cohort: Cohort, shifts: Floats) -> Floats:
    """The survivors, their number if none had died, and the recruits that then arrive (3 × units × periods)."""
    changes, hazard, count = Changes(plan, cohort), Hazard.of(plan.fitted.link), plan.units.count
    sums, stock, grown = np.zeros((3, count, plan.periods)), cohort.amounts.copy(), changes.at_start(cohort)
    for period in range(plan.periods):
        if grown is not None:
            cohort, stock = grown.cohort, grown.rescaled(stock)
        alive = cohort.amounts.copy()
        for stage, time in plan.stages(cohort, period + 1):
            values = stage.predictors.design.times(plan.fitted.estimate.coef, stage.predictors.offset)
            values = values + shifts[cohort.units]
            fill_survival(hazard, values, time)
            alive *= values
        sums[:2, :, period] = [np.bincount(cohort.units, part, count) for part in (alive, stock)]
        grown = changes.after(cohort, alive, period + 1)
    sums[2] = changes.ledger.arrivals
    return sums
