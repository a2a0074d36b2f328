"""Survivors by group and period, under a model of death or of survival."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import read_target
from logitlab.analysis.result import Result
from logitlab.arguments import name_or_number, require_choice, require_count, require_fraction
from logitlab.design.columns import has_column
from logitlab.design.formula import INTERCEPT
from logitlab.design.used_rows import read_amounts
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.progress import progress
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table
from logitlab.studies.stands import remarks
from logitlab.studies.stands.cohort import LEFT, ROW, Cohort, Course, Ledger, ProjectionPlan
from logitlab.studies.stands.crowding import Groupings, TreeList
from logitlab.studies.stands.integrated import integrate
from logitlab.studies.stands.living import (
    Start,
    chosen_rows,
    for_whole_stands,
    living_rows,
    require_one_census,
    without_old_status,
)
from logitlab.studies.stands.regime import Management, model_groupings, read_regime, stand_groupings
from logitlab.studies.stands.simulated import count_replicates, simulate
from logitlab.studies.stands.units import Units, with_columns
from logitlab.wording import quoted

MOST_PERIODS = 10_000
# A model whose predictors advance is followed through each unit of time.
MOST_STEPS = 100_000
_OWN_COLUMNS = ("period", "survivors", "lower", "upper", "deaths", "removals", "recruits")


@dataclass(frozen=True, repr=False, eq=False)
class Projection(Result):
    """`table` has the columns `by`, then `period` (0 is the start), `survivors`, `lower` and `upper`, the period's
    `deaths`, `removals` and `recruits`, and the `basal_area` if that is known. `trees` are the rows at the end.

    `moved` and `held` name the columns that changed, and the predictors that did not. `interval` is the length of a
    period, if one was given, and `amount` the column that was summed, if any. `replicates` and `seed` are None where
    nothing was simulated.
    """

    title = "Projected survivors"

    table: pd.DataFrame
    by: tuple[str, ...]
    mode: str
    event: str
    event_is_survival: bool
    interval: float | None
    amount: str | None
    level: float
    replicates: int | None
    seed: int | None
    moved: tuple[str, ...]
    held: tuple[str, ...]
    trees: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Request:
    """The options of `ll.project`, as they were given."""

    periods: int
    management: Management
    mode: str
    subset: str | None
    time: str | None
    interval: float | None
    expansion: str | None
    count: str | None
    by: str | Sequence[str] | None
    target: str | None
    level: float
    replicates: int | None
    seed: int | None
    executor: Executor | None


def project(fitted: Fitted, table: Table, request: Request) -> Projection:
    if fitted.family.continuous:
        raise NotApplicableError(
            "A projection compounds the risk of an event over time, and this model describes a measured share. Use the "
            "time as a predictor, and predict()."
        )
    require_choice("mode", request.mode, ("expected", "stochastic"))
    level, stochastic = require_fraction("level", request.level), request.mode == "stochastic"
    trees, notes = chosen_rows(fitted, table, _start(fitted, table.frame, request))
    alive, left_out = living_rows(fitted, trees, request.subset)
    notes += left_out
    living = trees if alive.all() else trees.take(np.flatnonzero(alive))
    with living.numbering_rows():
        plan, frame, amount = _plan(fitted, living.frame, request)
        groupings = stand_groupings(fitted, frame, request.management.stand)
        require_one_census(frame, groupings, request.management.diameter, plan.units.names)
        spec = fitted.spec
        if plan.target == "population":
            spec = replace(spec, group_levels={name: ((),) * len(levels) for name, levels in spec.group_levels.items()})
        cohort = plan.read(frame, spec)
    with trees.numbering_rows():
        listed = TreeList(trees.frame, read_amounts(trees.frame, amount or 1.0), alive)
    with living.numbering_rows():
        plan = replace(plan, regime=read_regime(plan, frame, listed, request.management))
    plan = replace(plan, regime=for_whole_stands(plan, table, trees, request.subset))
    if (units := _with_recruits(plan, frame)).count > plan.units.count:
        plan = replace(plan, units=units)
        cohort = replace(cohort, units=units.of(frame))
    replicates, seed = count_replicates(plan, cohort, stochastic, request.replicates), read_seed(request.seed)
    simulated = stochastic or not _suits_quadrature(plan, cohort)
    if simulated:
        course = simulate(plan, cohort, stochastic, level, replicates, seed, request.executor)
    else:
        sizes = [group.size for group in cohort.predictors.groups]
        posterior = fitted.uncertainty.posterior(sizes, plan.target) if plan.has_effects else None
        with progress("Projecting", plan.periods) as advance:
            course = integrate(plan, cohort, posterior, level, advance)
    moved = tuple(name for names in remarks.movements(plan, course.ledger).values() for name in names)
    held = tuple(name for name in spec.sources if name not in moved)
    notes += [*trees.notes_on([*spec.sources, plan.column]), *remarks.doubts(plan)]
    notes += remarks.facts(plan, cohort, course, request.interval is not None)
    notes += remarks.movement_notes(plan, course, held, stochastic)
    return Projection(
        table=_table(plan, cohort, course),
        by=plan.units.names,
        mode=request.mode,
        event=fitted.event_label,
        event_is_survival=fitted.link.survival,
        interval=None if request.interval is None else plan.length,
        amount=amount,
        level=level,
        replicates=replicates if simulated else None,
        seed=seed if simulated else None,
        moved=moved,
        held=held,
        trees=without_old_status(fitted, _final_trees(plan, cohort, course.ledger)),
        notes=tuple(notes),
    )


def _start(fitted: Fitted, frame: pd.DataFrame, request: Request) -> Start:
    if request.time is None:
        return Start(request.subset, None, Groupings((), stated=False))
    if not isinstance(request.time, str):
        raise OptionError(f"{keyword('time')} takes the name of the column that tells the censuses apart.")
    groupings = stand_groupings(fitted, frame, request.management.stand)
    likely = [names for names in groupings.likely if request.time not in names]
    return Start(request.subset, request.time, groupings._replace(likely=likely))


def _plan(fitted: Fitted, frame: pd.DataFrame, request: Request) -> tuple[ProjectionPlan, pd.DataFrame, str | None]:
    """The checked options, the rows with a column of amounts, and that column's name if it is the user's."""
    if isinstance(request.interval, str):
        raise OptionError(
            f"{keyword('interval')} is the length of a period here: give one number, in the model's units of time."
        )
    if request.expansion is not None and request.count is not None:
        raise OptionError(f"Give {keyword('expansion')} or {keyword('count')}, and not both.")
    amount = request.count if request.expansion is None else request.expansion
    if amount is not None and not isinstance(amount, str):
        raise OptionError(
            f"{keyword('expansion')} and {keyword('count')} take the name of a column. Add it to the table."
        )
    if amount is None and has_column(frame, "expansion"):
        amount = "expansion"
    plan = ProjectionPlan(
        fitted,
        read_target(fitted, request.target, default="group"),
        require_count("periods", request.periods, 0, MOST_PERIODS),
        float(name_or_number("interval", request.interval) or 1.0),
        _units(frame, next(iter(model_groupings(fitted, frame)), ()) if request.by is None else request.by),
        amount or "expansion",
        amount is not None,
        request.count is not None and request.mode == "stochastic",
    )
    if plan.advance and plan.periods * math.ceil(plan.length) > MOST_STEPS:
        raise OptionError(
            f"This model is followed through each unit of time, and a projection may have {MOST_STEPS:,} of them. "
            "Ask for fewer or shorter periods."
        )
    # Recruits have no place in an index, so what it holds becomes columns.
    if indexed := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(indexed) if request.management.has_ingrowth else frame
    return plan, frame if amount else frame.assign(expansion=1.0), amount


def _units(frame: pd.DataFrame, by: Any) -> Units:
    names = [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"{keyword('by')} takes the name of a column or a list of names, or [] for one total.")
    if taken := [name for name in names if name in _OWN_COLUMNS]:
        raise OptionError(
            f"The result has its own column {quoted(taken[0])}. Rename yours, or give another in {keyword('by')}."
        )
    return Units.learned(frame, names)


def _with_recruits(plan: ProjectionPlan, frame: pd.DataFrame) -> Units:
    """The plan's units and any that only recruits will fill, as when a new species grows in."""
    if plan.regime.ingrowth is None or not plan.units.names:
        return plan.units
    recruits, _ = plan.regime.ingrowth.recruits(frame, 1)
    return Units.learned(pd.concat([frame, recruits], ignore_index=True), plan.units.names)


def _suits_quadrature(plan: ProjectionPlan, cohort: Cohort) -> bool:
    """Whether all rows of a unit share the model's only effect, an intercept; or there is none."""
    spec, groups = plan.fitted.spec, plan.fitted.spec.formula.groups
    if plan.fitted.uncertainty.averages_parameters:
        return False
    if not plan.has_effects:
        return True
    if not np.bincount(cohort.units, minlength=plan.units.count).all():  # A unit has no row yet to tell its group.
        return False
    shared = all(name in plan.units.levels or not has_column(cohort.frame, name) for name in groups[0].factors)
    return shared and len(groups) == 1 and spec.effect_names(groups[0]) == (INTERCEPT,)


def _table(plan: ProjectionPlan, cohort: Cohort, course: Course) -> pd.DataFrame:
    units, steps, ledger = plan.units, plan.periods + 1, course.ledger

    def from_start(at_start: Floats, later: Floats | None) -> Floats:
        """Each unit's sum at the start, followed by its values in the periods."""
        later = np.zeros((units.count, plan.periods)) if later is None else later
        return np.column_stack([np.bincount(cohort.units, at_start, units.count), later])

    survivors, lower, upper = (from_start(cohort.amounts, part) for part in (course.survivors, *course.limits))
    lower, upper = np.minimum(lower, survivors), np.maximum(upper, survivors)
    if not plan.has_limits:
        lower = upper = np.full(survivors.shape, np.nan)
    removals, recruits = (from_start(0 * cohort.amounts, part) for part in (ledger.removals, ledger.recruits))
    deaths = np.maximum(recruits - removals - np.diff(survivors, prepend=survivors[:, :1]), 0.0)
    periods = np.tile(np.arange(steps), (units.count, 1))
    columns = dict(zip(_OWN_COLUMNS, (periods, survivors, lower, upper, deaths, removals, recruits), strict=True))
    if ledger.basal_area is not None and "basal_area" not in units.names:
        areas = plan.regime.crowding.areas(cohort.frame)
        columns["basal_area"] = from_start(cohort.amounts * areas, ledger.basal_area)
    labels = units.labels.take(np.repeat(np.arange(units.count), steps)).reset_index(drop=True)
    return labels.assign(**{name: values.ravel() for name, values in columns.items()})


def _final_trees(plan: ProjectionPlan, cohort: Cohort, ledger: Ledger) -> pd.DataFrame:
    if ledger.trees is None or ledger.amounts is None:
        return cohort.frame
    trees = ledger.trees.drop(columns=[ROW, LEFT], errors="ignore")
    trees = with_columns(trees, {plan.column: ledger.amounts})
    return trees if ledger.amounts.all() else trees[ledger.amounts > 0]
