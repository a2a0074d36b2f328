"""`advance=`: writing rows out by unit of time, and the right-hand side of whole intervals."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.design.coding import Coding
from logitlab.design.columns import Column, Factor, find_column
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Formula, columns_of, read_formula
from logitlab.design.spec import DesignSpec, Measured, Predictors, Rows, build, learn, predictors_of
from logitlab.errors import DataError, NotApplicableError, Note
from logitlab.messages import keyword
from logitlab.numerics.advancing.design import AdvancingDesign, Timeline, if_moving, units_in
from logitlab.numerics.arrays import Floats, take_optional
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted

# Each column that advances, with its step in one unit of time.
Steps = tuple[tuple[str, float], ...]

# All rows together. With ten columns, their design takes a few gigabytes while it is made.
MOST_UNITS = 20_000_000


def growth_words(steps: Steps) -> str:
    return listing(f"{name} {'falls' if step < 0 else 'grows'} by {label(abs(step))}" for name, step in steps)


def timeline_of(times: Floats) -> Timeline:
    if (units := float(units_in(times).sum())) > MOST_UNITS:
        raise DataError(
            f"With {keyword('advance')} each unit of time is worked out apart. These intervals hold {units:,.0f}, "
            f"and the limit is {MOST_UNITS:,}. Use fewer rows, or measure time in larger units.",
            "too_many_units",
        )
    return Timeline(times)


def require_able_to_advance(formula: Formula, steps: Steps) -> None:
    """Only the fixed terms may move."""
    names = {name for name, _ in steps}
    slopes = columns_of(node for group in formula.groups for node in group.effects.variables)
    places = {
        "an offset": columns_of(formula.offsets),
        "a group term": (*slopes, *formula.group_columns),
        "the response": () if formula.response is None else formula.response.columns,
    }
    for place, columns in places.items():
        if found := sorted(names.intersection(columns)):
            raise NotApplicableError(
                f"{listing(found)} cannot both advance and stand in {place}. Take it out of there, or out of "
                f"{keyword('advance')}; a copy of the column under another name keeps the value at the start.",
                "cannot_advance",
                columns=found,
            )


def unused_steps(formula: Formula, frame: pd.DataFrame, steps: Steps) -> list[Note]:
    """A model may lack a column that its rivals have, so only one that the table lacks is a fault."""
    unused = [name for name, _ in steps if name not in formula.predictors]
    for name in unused:
        find_column(frame, name)
    text = f"{keyword('advance')} names {listing(unused)}, which the formula does not use."
    return [Note(text, "advance_unused", columns=unused)] if unused else []


def rows_by_unit(rows: Rows, steps: Steps, timeline: Timeline) -> Rows:
    """One row for each unit of each interval."""
    owners = timeline.owners
    columns = {name: column[owners] for name, column in rows.columns.items()}
    for name, step in steps:
        if isinstance(column := columns.get(name), Factor):
            raise DataError(
                f"Column {quoted(name)} holds labels, so it cannot advance. Give it as numbers, or take it out of "
                f"{keyword('advance')}.",
                "cannot_advance",
                columns=[name],
            )
        if column is not None:
            columns[name] = column + step * timeline.elapsed
    labels = {name: own[owners] for name, own in rows.labels.items()}
    return Rows(columns, labels, len(owners), owners if rows.positions is None else rows.positions[owners])


def columns_by_unit(rows: Rows, steps: Steps, design: Design) -> Rows:
    """The rows from which this design was built, with one for each unit if any of its columns moves."""
    moving = if_moving(design)
    return rows if moving is None else rows_by_unit(rows, steps, moving.timeline)


def matrix_like(design: Design, coding: Coding, values: Mapping[str, Column]) -> Design:
    """Other terms on the rows of this design, from variables that were evaluated on its `columns_by_unit`."""
    if not isinstance(design, AdvancingDesign):
        return coding.matrix(values, design.rows)
    timeline = design.timeline
    if not design.moving.any():
        return AdvancingDesign.holding_still(coding.matrix(values, design.rows), timeline)
    return AdvancingDesign.of_units(coding.matrix(values, len(timeline.owners)), timeline)


def over_intervals(units: Predictors, timeline: Timeline) -> Predictors:
    """From one row a unit to one row an interval."""
    return Predictors(
        AdvancingDesign.of_units(units.design, timeline),
        take_optional(units.offset, timeline.firsts),
        tuple(group.take(timeline.firsts) for group in units.groups),
        None if units.unsupported is None else timeline.any(units.unsupported),
        None if units.inestimable is None else timeline.any(units.inestimable),
    )


def from_the_start(predictors: Predictors) -> Predictors:
    """With the values of each interval's first unit in its row, which is what a question about one unit means."""
    design = if_moving(predictors.design)
    return predictors if design is None else replace(predictors, design=design.at_start)


def build_advancing(spec: DesignSpec, units: Rows, timeline: Timeline) -> Predictors:
    """Like `build`, from `rows_by_unit`. What can be estimated is judged by the intervals' means, as in the fit."""
    whole = over_intervals(build(replace(spec, aliased={}), units), timeline)
    return predictors_of(spec, whole.design, whole.offset, whole.groups)


def learn_advancing(
    text: str, dot: tuple[str, ...], rows: Rows, weights: Floats | None, steps: Steps, timeline: Timeline
) -> tuple[DesignSpec, Predictors, list[Note]]:
    """Like `learn`. The ranges, levels, centres and knots of what moves are those of all the units."""
    formula = read_formula(text, dot)
    require_able_to_advance(formula, steps)
    still = _still_constants(formula, rows, weights, steps)
    units = rows_by_unit(rows, steps, timeline)
    spec, predictors, doubts = learn(text, dot, units, take_optional(weights, timeline.owners), still)
    sources = {
        name: source.with_mean(np.average(np.asarray(rows.columns[name]), weights=weights))
        for name, source in spec.sources.items()
        if isinstance(source, Measured)
    }
    return replace(spec, sources=spec.sources | sources), over_intervals(predictors, timeline), doubts


def _still_constants(
    formula: Formula, rows: Rows, weights: Floats | None, steps: Steps
) -> Mapping[str, tuple[float, ...]]:
    """Those of the variables that hold still, which are the same as without `advance=`."""
    moving = {name for name, step in steps if step}
    learner = Evaluator(rows.columns, rows.count, rows.positions, {}, True, weights)
    for node in formula.variables:
        if moving.isdisjoint(node.columns):
            learner.variable(node)
    return learner.constants
