"""Survivors by group and period, under a model of death or of survival."""

import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import read_target
from logitlab.analysis.result import Result
from logitlab.arguments import name_or_number, require_choice, require_count, require_fraction
from logitlab.design.columns import find_column, has_column
from logitlab.design.formula import INTERCEPT
from logitlab.design.new_groups import distinct_rows
from logitlab.design.used_rows import Roles, UsedRows
from logitlab.errors import DataError, NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.exposure import sounds_like_survival
from logitlab.models.fitted import Fitted
from logitlab.numerics.runtime.progress import progress
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table
from logitlab.studies.stands.cohort import Cohort, Course, ProjectionPlan, Units, complete_labels
from logitlab.studies.stands.integrated import integrate
from logitlab.studies.stands.simulated import count_replicates, simulate
from logitlab.wording import counted, listing, quoted

MOST_PERIODS = 10_000
_OWN_COLUMNS = ("period", "survivors", "lower", "upper")


@dataclass(frozen=True, repr=False, eq=False)
class Projection(Result):
    """`table` has the columns `by`, then `period` (0 is the start), `survivors`, `lower` and `upper`.

    `interval` is the length of a period, if one was given, and `amount` the column that was summed, if any.
    `replicates` and `seed` are None where nothing was simulated.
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


@dataclass(frozen=True)
class Request:
    """The options of `ll.project`, as they were given."""

    periods: int
    grow: Callable[..., Any] | None
    mode: str
    interval: float | None
    expansion: str | None
    count: str | None
    by: str | Sequence[str] | None
    target: str | None
    level: float
    replicates: int | None
    seed: int | None
    executor: Executor | None


def project(fitted: Fitted, trees: Table, request: Request) -> Projection:
    if fitted.family.continuous:
        raise NotApplicableError(
            "A projection compounds the risk of an event over time, and this model describes a measured share. Use the "
            "time as a predictor, and predict()."
        )
    require_choice("mode", request.mode, ("expected", "stochastic"))
    level, stochastic = require_fraction("level", request.level), request.mode == "stochastic"
    living, notes = _living(fitted, trees)
    with living.numbering_rows():
        plan, frame, amount = _plan(fitted, living.frame, request)
        spec = fitted.spec
        if plan.target == "population":
            spec = replace(spec, group_levels={name: ((),) * len(levels) for name, levels in spec.group_levels.items()})
        cohort = plan.read(frame, spec)
    replicates, seed = count_replicates(plan, cohort, stochastic, request.replicates), read_seed(request.seed)
    simulated = stochastic or not _suits_quadrature(plan, frame)
    if simulated:
        course = simulate(plan, cohort, stochastic, level, replicates, seed, request.executor)
    else:
        sizes = [group.size for group in cohort.predictors.groups]
        posterior = fitted.uncertainty.posterior(sizes, plan.target) if plan.has_effects else None
        with progress("Projecting", plan.periods) as advance:
            course = integrate(plan, cohort, posterior, level, advance)
    notes += [*trees.notes_on([*spec.sources, plan.column]), *_doubts(plan), *_facts(plan, cohort, course, request)]
    return Projection(
        table=_table(plan, cohort, course),
        by=tuple(plan.units.labels.columns),
        mode=request.mode,
        event=fitted.event_label,
        event_is_survival=fitted.link.survival,
        interval=None if request.interval is None else plan.length,
        amount=amount,
        level=level,
        replicates=replicates if simulated else None,
        seed=seed if simulated else None,
        notes=tuple(notes),
    )


def _living(fitted: Fitted, trees: Table) -> tuple[Table, list[Note]]:
    """Without the rows that the model's own 0/1 response marks as dead."""
    formula, frame = fitted.spec.formula, trees.frame
    columns = () if formula.response is None else formula.response.columns
    if fitted.response.kind != "binary" or not columns or not all(has_column(frame, name) for name in columns):
        return trees, []
    known = UsedRows(replace(formula, groups=()), frame, Roles(), {})
    if not known.rows.count:
        return trees, []
    dead = np.flatnonzero((known.response(fitted.response).events == 1) != fitted.link.survival)
    if not len(dead):
        return trees, []
    living = np.ones(len(frame), dtype=bool)
    living[dead if known.rows.positions is None else known.rows.positions[dead]] = False
    keep = f"To keep them, drop the column {listing(map(quoted, columns))}."
    if not living.any():
        raise DataError(f"Every row is marked as dead, so there is nothing to project. {keep}", columns=columns)
    note = Note(f"Left out as dead already: {counted(len(dead), 'row')}. {keep}", "dead_rows", columns=columns)
    return trees.take(np.flatnonzero(living)), [note]


def _plan(fitted: Fitted, frame: pd.DataFrame, request: Request) -> tuple[ProjectionPlan, pd.DataFrame, str | None]:
    """The checked options, the rows with a column of amounts, and that column's name if it is the user's."""
    if not len(frame):
        raise DataError("There are no rows to project. Give one row for each tree that is alive at the start.")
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
        _units(frame, _default_by(fitted, frame) if request.by is None else request.by),
        amount or "expansion",
        amount is not None,
        request.count is not None and request.mode == "stochastic",
        request.grow,
        _takes_period(request.grow),
    )
    return plan, frame if amount else frame.assign(expansion=1.0), amount


def _takes_period(grow: Callable[..., Any] | None) -> bool:
    """Whether `grow` has a second argument that it needs, or that it calls period."""
    if grow is None:
        return False
    if not callable(grow):
        raise OptionError("grow= takes a function, which is given the table of trees and returns it a period older.")
    try:
        parameters = inspect.signature(grow).parameters.values()
    except ValueError:
        return False
    second = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:2]
    return any(p.default is p.empty or p.name == "period" for p in second)


def _default_by(fitted: Fitted, frame: pd.DataFrame) -> Sequence[str]:
    """The model's first grouping of fewest columns that the rows have: stand, and not plot within stand."""
    cluster = fitted.options.roles.cluster
    groupings = [group.factors for group in fitted.spec.formula.groups] + ([(cluster,)] if cluster else [])
    return min((names for names in groupings if all(has_column(frame, name) for name in names)), key=len, default=())


def _units(frame: pd.DataFrame, by: Any) -> Units:
    names = [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"{keyword('by')} takes the name of a column or a list of names, or [] for one total.")
    if taken := [name for name in names if name in _OWN_COLUMNS]:
        raise OptionError(
            f"The result has its own column {quoted(taken[0])}. Rename yours, or give another in {keyword('by')}."
        )
    factors = {name: complete_labels(frame, name).without_unused() for name in names}
    examples, _ = distinct_rows(list(factors.values()), len(frame))
    labels = pd.DataFrame({name: find_column(frame, name).array[examples] for name in factors}, range(len(examples)))
    codes = pd.MultiIndex.from_arrays([f.codes[examples] for f in factors.values()]) if len(factors) > 1 else None
    return Units(labels, {name: factor.levels for name, factor in factors.items()}, codes)


def _suits_quadrature(plan: ProjectionPlan, frame: pd.DataFrame) -> bool:
    """Whether all rows of a unit share the model's only effect, an intercept; or there is none."""
    spec, groups = plan.fitted.spec, plan.fitted.spec.formula.groups
    if plan.fitted.uncertainty.averages_parameters:
        return False
    if not plan.has_effects:
        return True
    shared = all(name in plan.units.levels or not has_column(frame, name) for name in groups[0].factors)
    return shared and len(groups) == 1 and spec.effect_names(groups[0]) == (INTERCEPT,)


def _table(plan: ProjectionPlan, cohort: Cohort, course: Course) -> pd.DataFrame:
    units, steps = plan.units, plan.periods + 1
    start = np.bincount(cohort.units, cohort.amounts, units.count)[:, None]
    survivors, lower, upper = (np.hstack([start, part]).ravel() for part in (course.survivors, *course.limits))
    lower, upper = np.minimum(lower, survivors), np.maximum(upper, survivors)
    if not _has_limits(plan):
        lower = upper = np.full(len(survivors), np.nan)
    columns = dict(zip(_OWN_COLUMNS, (np.tile(np.arange(steps), units.count), survivors, lower, upper), strict=True))
    return units.labels.take(np.repeat(np.arange(units.count), steps)).reset_index(drop=True).assign(**columns)


def _has_limits(plan: ProjectionPlan) -> bool:
    return bool(np.isfinite(plan.fitted.estimate.root).all())


def _doubts(plan: ProjectionPlan) -> list[Note]:
    fitted, notes = plan.fitted, []
    if fitted.options.survival is None and sounds_like_survival(fitted.spec.formula.response, fitted.response):
        text = (
            f"The event must be the death, but this model's is {fitted.event_label}, which sounds like survival. "
            f"If it is, these are not the survivors: fit again with {keyword('interval')} and "
            f"{keyword('survival', True)}, or with {keyword('event')} naming the death."
        )
        notes.append(Note(text, "survival_unclear", doubt=True))
    if fitted.method.population_averaged and plan.periods > 1:
        text = (
            f"A fit by {fitted.method.title} has no group effect that could persist, so this understates long-term "
            "survival, and its limits are for the mean over groups. Use a group term with the default method."
        )
        notes.append(Note(text, "population_averaged", doubt=True))
    if not fitted.family.independent_trials:
        text = (
            f"The {fitted.family.description.title} model does not say which individuals share their luck, or for how "
            "long. Here each lives or dies on its own at the mean risk, so the limits are for the mean over such sets. "
            "To project one set, name it in a group term."
        )
        notes.append(Note(text, "variation_left_out", doubt=True))
    return notes


def _facts(plan: ProjectionPlan, cohort: Cohort, course: Course, request: Request) -> list[Note]:
    fitted, notes = plan.fitted, []
    absent = [name for name in fitted.spec.formula.group_columns if not has_column(cohort.frame, name)]
    if plan.has_effects and absent:
        text = f"The rows have no column {listing(map(quoted, absent))}, so they are taken to share a new group."
        notes.append(Note(text, "new_groups", columns=absent))
    elif plan.has_effects and plan.target == "group":
        pairs = zip(cohort.predictors.groups, fitted.estimate.groups, strict=True)
        for name, new in {rows.name: rows.size - len(group.mode) for rows, group in pairs}.items():
            if new:
                text = f"The model knows nothing of {counted(new, 'group')} of {name}. calibrate() can add that."
                notes.append(Note(text, "new_groups"))
    if fitted.is_timed and request.interval is None:
        notes.append(
            Note(
                f"A period is one unit of the model's time. Give {keyword('interval')} for longer periods.", "interval"
            )
        )
    if course.extrapolated.any():
        first, rows = np.flatnonzero(course.extrapolated)[0] + 1, counted(course.extrapolated.max(), "row")
        text = f"From period {first}, up to {rows} had a predictor outside the range that the model was fitted to."
        notes.append(Note(text, "extrapolated"))
    if not _has_limits(plan):
        text = "The model has no covariance for its coefficients, so there are no limits. Give vcov= for them."
        notes.append(Note(text, "no_covariance"))
    return notes
