"""Expected survivors by quadrature, where each unit has at most one effect and that is an intercept.

Every row is carried through the periods once for each node of its group's density. A unit's survivors then fall
steadily along the nodes, so their limits are read off at the limits of the effect. An error in the coefficients
counts as the shift of the effect that would change the unit's survivors by as much.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitlab.models.allowance import Directions
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.own_group import allowance_for_sd, widened
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.groups.hazards import Hazard, NodeGrid, fill_hazard_slopes, thin
from logitlab.numerics.groups.tabulated import Tabulated
from logitlab.numerics.likelihood.linearized import sum_by_code, unit_products
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import in_threads
from logitlab.numerics.statistics.distributions import critical_value
from logitlab.studies.stands.changes import Changes
from logitlab.studies.stands.cohort import Cohort, Course, Grown, ProjectionPlan
from logitlab.studies.stands.feedback import Probes, shares_stands, with_feedback

# Survival is bounded, so nodes whose log density is this far below the mode's change nothing that could be printed.
_NEGLIGIBLE = 14.5
# Without an effect, limits are read off among these shifts of the linear predictor.
_SHIFTS = np.linspace(-2.0, 2.0, 9)
# Beyond so many numbers, the survivors at the nodes are kept in single precision.
_MOST_DOUBLES = 10_000_000
# Each of these parts sums into its own table, which is worth it only for many rows in large units.
_PARTS, _FEW_ROWS, _ROWS_PER_UNIT = 4, 10_000, 16


def integrate(
    plan: ProjectionPlan, cohort: Cohort, posterior: Posterior | None, level: float, advance: Callable[[], None]
) -> Course:
    """Follow the rows through the periods, and call `advance` after each."""
    estimate, link, count = plan.fitted.estimate, plan.fitted.link, plan.units.count
    effects = _effects(plan, cohort, posterior, critical_value(level))
    table, weights = effects.table, effects.weights
    centres = np.einsum("ku,k->u", weights, table.nodes) * table.step + table.start
    precision = np.float64 if len(weights) * len(cohort.amounts) <= _MOST_DOUBLES else np.float32
    alive = np.empty((len(weights), len(cohort.amounts)), precision)
    alive[:], stock = cohort.amounts, cohort.amounts.copy()
    sensitivity = _Sensitivity(cohort.predictors.design, moving=not plan.stands_still)
    changes, shape = Changes(plan, cohort), (count, plan.periods)
    course = Course(np.empty(shape), np.empty((2, *shape)), np.zeros(plan.periods), changes.ledger)
    start, probes = cohort, Probes(np.empty((2, count)), np.empty((2, *shape))) if plan.feeds_back else None
    shared = plan.feeds_back and shares_stands(plan, cohort)
    grown = changes.at_start(cohort)
    for period in range(plan.periods):
        if grown is not None:
            cohort, alive, stock = grown.cohort, grown.rescaled(alive), grown.rescaled(stock)
            sensitivity.carry(grown)
            grown = None  # A long list leaves no room for what only this step needed.
        units = cohort.units
        for stage, time in plan.stages(cohort, period + 1):
            design = stage.predictors.design
            fixed = design.times(estimate.coef, stage.predictors.offset)
            mean, sums = _thinned(link, time, fixed + table.start[units], table.step[units], units, weights, alive)
            sensitivity.add(link, fixed + centres[units], design, time)
            course.extrapolated[period] = max(course.extrapolated[period], stage.extrapolated)
        gradients = sensitivity.direction(design, mean, units, count)
        moves = gradients @ estimate.root + effects.drift
        square = estimate.reference(Directions(gradients, moves)).critical(level) ** 2 * np.sum(moves**2, axis=1)
        square += critical_value(level, estimate.df) ** 2 * effects.allowance
        shifts = centres + widened(effects.distances, square)[::-1]
        course.survivors[:, period] = np.sum(weights * sums, axis=0)
        time, unharmed = plan.length * (period + 1), sum_by_code(stock, units, count)
        course.limits[..., period] = _read_off(link, time, sums, unharmed, (shifts - table.start) / table.step)
        if probes is not None:
            if period == 0:
                probes.shifts[:] = centres + widened(effects.distances, 0 * square)[::-1] if shared else shifts
            places = (probes.shifts - table.start) / table.step
            probes.survivors[..., period] = _read_off(link, time, sums, unharmed, places)
        grown = changes.after(cohort, mean, period + 1)
        advance()
    del alive, sensitivity
    followed = None if probes is None else with_feedback(plan, start, course, probes, shared)
    if changes.ledger.arrivals is not None:
        course.survivors[:] += changes.ledger.arrivals
        course.limits[:] += changes.ledger.arrivals
    if link.survival:  # A higher linear predictor then leaves more survivors, not fewer.
        course.limits[:] = course.limits[::-1].copy()
    return course if followed is None else followed


class _UnitEffects(NamedTuple):
    """Each unit's grid, its `weights` (nodes × units), and the `distances` from its mean to its limits.

    The parameters' errors make that mean `drift`, and the error of the SD adds the variance `allowance`.
    """

    table: Tabulated
    weights: Floats
    distances: Floats
    drift: Floats | float = 0.0
    allowance: Floats | float = 0.0


def _effects(plan: ProjectionPlan, cohort: Cohort, posterior: Posterior | None, score: float) -> _UnitEffects:
    count = plan.units.count
    if posterior is None or posterior.table is None:
        grid = np.full(count, _SHIFTS[0]), np.full(count, _SHIFTS[1] - _SHIFTS[0]), np.zeros((count, len(_SHIFTS)))
        weights = np.zeros((len(_SHIFTS), count))
        weights[_SHIFTS == 0] = 1.0
        effects, estimate = _UnitEffects(Tabulated(*grid), weights, np.zeros((2, count))), plan.fitted.estimate
        if posterior is None or estimate.variance_error(0) is None:
            return effects
        # An SD of zero from a few groups does not show that they are all alike.
        return effects._replace(allowance=allowance_for_sd(estimate, 0, np.ones((1, count)), np.zeros(count), score))
    (term,), codes = posterior.terms, np.empty(count, np.intp)
    codes[cohort.units] = cohort.predictors.groups[0].codes
    whole = posterior.table.take(codes)
    distances = np.abs(whole.at_scores(np.array([[-score, score]])) - term.mean[codes]).T
    table = whole.trimmed(_NEGLIGIBLE)
    unsure = allowance_for_sd(plan.fitted.estimate, 0, np.ones((1, count)), term.covariance[codes, 0, 0], score)
    return _UnitEffects(table, np.ascontiguousarray(table.weights.T), distances, term.drift[codes, 0], unsure)


def _thinned(
    link: Link, time: float, centre: Floats, width: Floats, units: Codes, weights: Floats, alive: Floats
) -> tuple[Floats, Floats]:
    """Apply one period's deaths. Return each row's mean survivors, and each unit's survivors at each node."""
    mean = np.empty(len(units))
    count = _PARTS if len(units) > max(_ROWS_PER_UNIT * weights.shape[1], _FEW_ROWS) else 1
    sums, ends = np.zeros((count, *weights.shape)), [len(units) * part // count for part in range(count + 1)]
    hazard, grid = Hazard.of(link), NodeGrid(centre, width, units, weights)
    in_threads(lambda part: thin(hazard, time, grid, ends[part], ends[part + 1], alive, mean, sums[part]), range(count))
    return mean, sums.sum(axis=0)


def _read_off(link: Link, time: float, sums: Floats, unharmed: Floats, places: Floats) -> Floats:
    """The survivors at fractional nodes, by way of the linear predictor that would give them if all rows were alike.

    On that scale the curve is close to a straight line, within the grid and beyond it.
    """
    first = np.clip(np.nan_to_num(places), 0, len(sums) - 2).astype(np.intp)
    ends = np.array([np.take_along_axis(sums, first + side, axis=0) for side in (0, 1)])
    shares = np.clip(ends / np.maximum(unharmed, 1e-300), 1e-300, 1.0)
    left, right = link.of_log_survival(np.log(shares) / time)
    with np.errstate(invalid="ignore"):
        return np.asarray(unharmed * np.exp(time * link.log_survival(left + (places - first) * (right - left))))


class _Sensitivity:
    """How each row's hazard so far depends on the coefficients: a total slope times a mean design row."""

    def __init__(self, design: Design, moving: bool) -> None:
        self._slope, self._dense = np.zeros(design.rows), design.dense.copy() if moving else design.dense

    def add(self, link: Link, eta: Floats, design: Design, time: float) -> None:
        fill_hazard_slopes(Hazard.of(link), eta)
        eta *= time
        self._slope += eta
        if design.dense is not self._dense:
            share = eta / np.maximum(self._slope, 1e-300)
            for mean, column in zip(self._dense, design.dense, strict=True):
                mean += share * (column - mean)

    def carry(self, grown: Grown) -> None:
        self._slope, self._dense = grown.carried(self._slope, 0.0), grown.carried(self._dense, 0.0)

    def direction(self, design: Design, alive: Floats, units: Codes, count: int) -> Floats:
        """Each unit's mean design row, weighted by how much its survivors depend on the row."""
        sums, ones = np.zeros((count, 1, design.width + 2)), np.ones((1, len(units)))
        unit_products(design.arrays._replace(dense=self._dense), ones, ones[0], alive * self._slope, units, sums)
        return np.asarray(sums[:, 0, 1:-1] / np.maximum(sums[:, 0, :1], 1e-300))
