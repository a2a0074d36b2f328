"""Survivors by simulation. Each replicate draws the parameters and the groups' effects once, for all periods."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitlab.analysis.engine.answers import each_row
from logitlab.analysis.engine.scenario import given_rows
from logitlab.arguments import require_count
from logitlab.design.advancing import MOST_UNITS
from logitlab.errors import OptionError
from logitlab.models.uncertainty.sampling import Replicates, Sampler
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.hazards import Hazard, add_powers, fill_survival
from logitlab.numerics.likelihood.linearized import sum_by_code
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.reading.table import Table
from logitlab.studies.stands.changes import Changes
from logitlab.studies.stands.cohort import Cohort, Course, Ledger, ProjectionPlan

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


class _Batch(NamedTuple):
    """Some replicates' drawn parameters, and the seed of the rest. The `first` batch reports its trees."""

    parameters: Floats
    seed: np.random.SeedSequence
    first: bool


class _Followed(NamedTuple):
    """Some replicates' survivors (periods × replicates × units), and the rows extrapolated for in each period."""

    sums: Floats
    extrapolated: Floats
    ledger: Ledger


def count_replicates(plan: ProjectionPlan, cohort: Cohort, stochastic: bool, asked: int | None) -> int:
    sums = plan.units.count * max(plan.periods, 1)
    usual = min(_USUAL_REPLICATES, _USUAL_CELLS // len(cohort.amounts), _USUAL_SUMS // sums)
    usual = _FEWEST_REPLICATES if stochastic and plan.regime.is_active else max(usual, _FEWEST_REPLICATES)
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
    precision = np.float64 if replicates * plan.units.count * plan.periods <= _USUAL_SUMS else np.float32
    sampler = plan.fitted.uncertainty.sampler(cohort.predictors.groups, plan.target, with_errors=True)
    # The parameters are drawn for all batches at once, so that a Bayesian fit uses no draw twice before it must.
    random, size = np.random.default_rng(seed), _batch_size(plan, len(cohort.amounts), stochastic)
    drawn = sampler.parameters(random, replicates, cohort.predictors.design)
    parameters = np.split(drawn, range(size, replicates, size))
    seeds = np.random.SeedSequence(seed).spawn(len(parameters))
    batches = [_Batch(own, seeds[place], first=place == 0) for place, own in enumerate(parameters)]
    if _needs_only_powers(plan, stochastic):
        job = _Job(plan, sampler, replace(cohort, frame=cohort.frame.iloc[:0]), stochastic, precision)
        found = run_jobs(_powers, job, batches, title="Projecting", executor=executor)
    else:
        job = _Job(plan, sampler, cohort, stochastic, precision)
        found = run_jobs(_follow, job, batches, title="Projecting", executor=executor)
    shape, extrapolated = (plan.units.count, plan.periods), np.max([own.extrapolated for own in found], axis=0)
    course = Course(np.empty(shape), np.empty((2, *shape)), extrapolated, _mean_ledger(found, stochastic))
    for period in range(plan.periods):
        sums = np.concatenate([own.sums[period].T for own in found], axis=1, dtype=np.float64)
        course.survivors[:, period] = sums.mean(axis=1)
        # The order statistics between which one more replicate would fall with at least this probability.
        rank = max(int((replicates + 1) * (1 - level) / 2 + 1e-9) - 1, 0)
        sums.sort(axis=1)
        # Where nearly all replicates are alike, a limit moves out to the next one so that the mean lies within.
        below = np.count_nonzero(sums < course.survivors[:, period, None], axis=1)
        ranks = np.clip([np.minimum(rank, below - 1), np.maximum(replicates - 1 - rank, below)], 0, replicates - 1)
        course.limits[..., period] = sums[np.arange(len(sums)), ranks]
    return _with_exact_means(plan, cohort, course) if _has_exact_means(plan, cohort, stochastic) else course


def _has_exact_means(plan: ProjectionPlan, cohort: Cohort, stochastic: bool) -> bool:
    """Where predictors advance, each period's end is predicted from the start, which must not take too long."""
    if stochastic or plan.regime.is_active or plan.fitted.uncertainty.averages_parameters:
        return False
    return not plan.advance or len(cohort.amounts) * (plan.length + 1) * plan.periods**2 <= MOST_UNITS


def _needs_only_powers(plan: ProjectionPlan, stochastic: bool) -> bool:
    """Whether the replicates serve only the limits, and each row's survival is a power of that in one period."""
    return plan.stands_still and not stochastic and not plan.fitted.uncertainty.averages_parameters


def _batch_size(plan: ProjectionPlan, rows: int, stochastic: bool) -> int:
    if stochastic and plan.regime.is_active:
        return 1
    if plan.stands_still and (stochastic or _needs_only_powers(plan, stochastic)):
        return max(min(_LONGEST_BATCH, _BATCH_CELLS // rows), 1)
    return max(_GROWN_BATCH_CELLS // rows, 1)


def _mean_ledger(found: list[_Followed], stochastic: bool) -> Ledger:
    """The mean over all replicates. In the stochastic mode the trees are those of the first."""
    ledgers, sizes = [own.ledger for own in found], np.array([own.sums.shape[1] for own in found])
    names = ["removals", "recruits", "basal_area"]
    # The user's function may have kept other rows in another batch.
    if not stochastic and len({len(own.amounts) for own in ledgers if own.amounts is not None}) == 1:
        names.append("amounts")
    means: dict[str, Any] = {
        name: sum(share * getattr(ledger, name) for share, ledger in zip(sizes / sizes.sum(), ledgers, strict=True))
        for name in names
        if getattr(ledgers[0], name) is not None
    }
    return replace(ledgers[0], changed=frozenset().union(*(ledger.changed for ledger in ledgers)), **means)


def _with_exact_means(plan: ProjectionPlan, cohort: Cohort, course: Course) -> Course:
    """While nothing but time changes a row, its survival is that of one long interval, and needs no simulation."""
    changes = Changes(plan, cohort)
    for period, probability in enumerate(_over_the_periods(plan, cohort)):
        left = cohort.amounts * (probability if plan.fitted.link.survival else 1 - probability)
        course.survivors[:, period] = np.bincount(cohort.units, left, plan.units.count)
        changes.after(cohort, left, period + 1)
    return course._replace(ledger=changes.ledger)


def _over_the_periods(plan: ProjectionPlan, cohort: Cohort) -> Iterator[Floats]:
    """The probability of the event in each row, from the start to the end of each period."""
    times = plan.length * np.arange(1, plan.periods + 1)
    if plan.advance:
        for time in times:
            rows = given_rows(plan.fitted, Table(cohort.frame), float(time)).scenario
            yield each_row(plan.fitted, rows, plan.target, None).probability
        return
    groups = []
    for own, known in zip(cohort.predictors.groups, plan.fitted.estimate.groups, strict=False):
        size = len(known.mode)  # Each new group gets the code -1 again.
        groups.append(replace(own, codes=np.where(own.codes < size, own.codes, -1), size=size))
    yield from plan.fitted.uncertainty.over_times(replace(cohort.predictors, groups=tuple(groups)), plan.target, times)


def _survival(plan: ProjectionPlan, cohort: Cohort, futures: Replicates, period: int) -> tuple[Floats, int]:
    """Each row's chance to survive a period (replicates × rows), and how many rows that extrapolates for."""
    survival, extrapolated = None, 0
    for stage, time in plan.stages(cohort, period):
        values = futures.linear_predictors(stage.predictors)
        fill_survival(Hazard.of(plan.fitted.link), values.reshape(-1), time)
        survival = values if survival is None else np.multiply(survival, values, out=survival)
        extrapolated = max(extrapolated, stage.extrapolated)
    assert survival is not None
    return survival, extrapolated


def _powers(job: _Job, batch: _Batch) -> _Followed:
    plan, cohort = job.plan, job.cohort
    futures = Replicates(job.sampler, batch.parameters, np.random.default_rng(batch.seed))
    totals = np.zeros((len(batch.parameters), plan.units.count, plan.periods))
    add_powers(_survival(plan, cohort, futures, 1)[0], cohort.amounts, cohort.units, totals)
    by_period = np.ascontiguousarray(totals.transpose(2, 0, 1), job.precision)
    return _Followed(by_period, np.full(plan.periods, cohort.extrapolated), Ledger())


def _follow(job: _Job, batch: _Batch) -> _Followed:
    plan, cohort, count, random = job.plan, job.cohort, len(batch.parameters), np.random.default_rng(batch.seed)
    futures = Replicates(job.sampler, batch.parameters, random)
    changes = Changes(plan, cohort, random if job.stochastic else None)
    sums, outside = np.zeros((plan.periods, count, plan.units.count), job.precision), np.zeros(plan.periods)
    alive, grown = np.tile(cohort.amounts, (count, 1)), changes.at_start(cohort)
    for period in range(plan.periods):
        if grown is not None:
            cohort, alive = grown.cohort, grown.rescaled(alive)
        if period == 0 or not plan.stands_still:
            survival, extrapolated = _survival(plan, cohort, futures, period + 1)
        if job.stochastic and plan.counted:
            alive[:] = random.binomial(np.rint(alive).astype(np.int64), survival)
        elif job.stochastic:
            np.putmask(alive, random.random(alive.shape) >= survival, 0.0)
        else:
            alive *= survival
        sums[period], outside[period] = sum_by_code(alive, cohort.units, plan.units.count), extrapolated
        grown = changes.after(cohort, alive.mean(axis=0), period + 1)
    ledger = changes.ledger
    if ledger.arrivals is not None:
        sums += ledger.arrivals.T[:, None]
    if job.stochastic and not plan.regime.is_active:
        ledger.amounts = alive[0].copy()
    if not batch.first:
        ledger = replace(ledger, trees=None, amounts=None if job.stochastic else ledger.amounts)
    return _Followed(sums, outside, ledger)
