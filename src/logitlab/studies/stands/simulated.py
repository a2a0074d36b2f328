"""Survivors by simulation. Each replicate draws the parameters and the groups' effects once, for all periods."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitlab.arguments import require_count
from logitlab.errors import OptionError
from logitlab.models.uncertainty.sampling import Replicates, Sampler
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.hazards import Hazard, add_powers, fill_survival
from logitlab.numerics.likelihood.linearized import sum_by_code
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.studies.stands.cohort import Cohort, Course, ProjectionPlan

_USUAL_REPLICATES, _FEWEST_REPLICATES = 1000, 200
# The default is cut to keep rows × replicates, and units × periods × replicates, within these.
_USUAL_CELLS, _USUAL_SUMS, _MOST_SUMS = 200_000_000, 20_000_000, 500_000_000
# Rows × replicates in a batch. With `grow`, each batch costs a call in every period, so there batches are large.
_BATCH_CELLS, _GROWN_BATCH_CELLS, _LONGEST_BATCH = 250_000, 10_000_000, 250


class _Job(NamedTuple):
    plan: ProjectionPlan
    sampler: Sampler
    cohort: Cohort
    stochastic: bool
    precision: Any


def count_replicates(plan: ProjectionPlan, cohort: Cohort, stochastic: bool, asked: int | None) -> int:
    sums = plan.units.count * max(plan.periods, 1)
    usual = min(_USUAL_REPLICATES, _USUAL_CELLS // len(cohort.amounts), _USUAL_SUMS // sums)
    usual = _FEWEST_REPLICATES if stochastic and plan.grow is not None else max(usual, _FEWEST_REPLICATES)
    replicates = usual if asked is None else require_count("replicates", asked)
    if replicates * sums > _MOST_SUMS:
        raise OptionError(
            f"{replicates:,} replicates of {plan.units.count:,} groups over {plan.periods:,} periods are too many to "
            "hold. Ask for fewer replicates, or project a part of the groups at a time."
        )
    return replicates


def simulate(
    plan: ProjectionPlan,
    cohort: Cohort,
    stochastic: bool,
    level: float,
    replicates: int,
    seed: int,
    executor: Executor | None,
) -> Course:
    rows = len(cohort.amounts)
    if plan.grow is None:
        batch, cohort = min(_LONGEST_BATCH, _BATCH_CELLS // rows), replace(cohort, frame=cohort.frame.iloc[:0])
    else:
        batch = 1 if stochastic else _GROWN_BATCH_CELLS // rows
    precision = np.float64 if replicates * plan.units.count * plan.periods <= _USUAL_SUMS else np.float32
    sampler = plan.fitted.uncertainty.sampler(cohort.predictors.groups, plan.target, with_errors=True)
    job = _Job(plan, sampler, cohort, stochastic, precision)
    # The parameters are drawn for all batches at once, so that a Bayesian fit uses no draw twice before it must.
    random, batch = np.random.default_rng(seed), max(batch, 1)
    drawn = sampler.parameters(random, replicates, cohort.predictors.design)
    parameters = np.split(drawn, range(batch, replicates, batch))
    batches = list(zip(parameters, np.random.SeedSequence(seed).spawn(len(parameters)), strict=True))
    found = run_jobs(_follow, job, batches, title="Projecting", executor=executor)
    shape = (plan.units.count, plan.periods)
    course = Course(np.empty(shape), np.empty((2, *shape)), np.max([outside for _, outside in found], axis=0))
    for period in range(plan.periods):
        sums = np.concatenate([batch_sums[period].T for batch_sums, _ in found], axis=1, dtype=np.float64)
        course.survivors[:, period] = sums.mean(axis=1)
        # The order statistics between which one more replicate would fall with at least this probability.
        rank = max(int((replicates + 1) * (1 - level) / 2 + 1e-9) - 1, 0)
        sums.sort(axis=1)
        # Where nearly all replicates are alike, a limit moves out to the next one so that the mean lies within.
        below = np.count_nonzero(sums < course.survivors[:, period, None], axis=1)
        ranks = np.clip([np.minimum(rank, below - 1), np.maximum(replicates - 1 - rank, below)], 0, replicates - 1)
        course.limits[..., period] = sums[np.arange(len(sums)), ranks]
    if not stochastic and plan.grow is None and not plan.fitted.uncertainty.averages_parameters:
        course.survivors[:] = _expected(plan, cohort)
    return course


def _expected(plan: ProjectionPlan, cohort: Cohort) -> Floats:
    """While its predictors stand still, a row's survival is that of one long interval, and needs no simulation."""
    groups = []
    for rows, known in zip(cohort.predictors.groups, plan.fitted.estimate.groups, strict=False):
        size = len(known.mode)  # Each new group gets the code -1 again.
        groups.append(replace(rows, codes=np.where(rows.codes < size, rows.codes, -1), size=size))
    predictors, times = replace(cohort.predictors, groups=tuple(groups)), plan.length * np.arange(1, plan.periods + 1)
    survivors = np.empty((plan.units.count, plan.periods))
    for period, probability in enumerate(plan.fitted.uncertainty.over_times(predictors, plan.target, times)):
        survival = probability if plan.fitted.link.survival else 1 - probability
        survivors[:, period] = np.bincount(cohort.units, cohort.amounts * survival, plan.units.count)
    return survivors


def _survival(plan: ProjectionPlan, cohort: Cohort, futures: Replicates) -> Floats:
    values = futures.linear_predictors(cohort.predictors)
    fill_survival(Hazard.of(plan.fitted.link), values.reshape(-1), plan.length)
    return values


def _follow(job: _Job, batch: tuple[Floats, np.random.SeedSequence]) -> tuple[Floats, Floats]:
    """Some replicates' survivors (periods × replicates × units), and the rows extrapolated for in each period."""
    plan, cohort, count, random = job.plan, job.cohort, len(batch[0]), np.random.default_rng(batch[1])
    futures = Replicates(job.sampler, batch[0], random)
    if plan.grow is None and not job.stochastic:
        totals = np.zeros((count, plan.units.count, plan.periods))
        add_powers(_survival(plan, cohort, futures), cohort.amounts, cohort.units, totals)
        by_period = np.ascontiguousarray(totals.transpose(2, 0, 1), job.precision)
        return by_period, np.full(plan.periods, cohort.extrapolated)
    sums, outside = np.zeros((plan.periods, count, plan.units.count), job.precision), np.zeros(plan.periods)
    alive, survival = np.tile(cohort.amounts, (count, 1)), None
    for period in range(plan.periods):
        if survival is None:
            survival = _survival(plan, cohort, futures)
        if job.stochastic and plan.counted:
            alive[:] = random.binomial(np.rint(alive).astype(np.int64), survival)
        elif job.stochastic:
            np.putmask(alive, random.random(alive.shape) >= survival, 0.0)
        else:
            alive *= survival
        sums[period], outside[period] = sum_by_code(alive, cohort.units, plan.units.count), cohort.extrapolated
        if plan.grow is not None and period + 1 < plan.periods:
            if not alive.any():
                break
            kept = np.flatnonzero(alive[0]) if job.stochastic else None
            grown = plan.grown(cohort, alive.mean(axis=0), period + 1, kept)
            cohort, alive, survival = grown.cohort, grown.rescaled(alive), None
    return sums, outside
