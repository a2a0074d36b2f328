"""Inverse prediction: the value of a predictor at which the probability is reached, with Fieller's limits."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE
from logitlab.analysis.engine.crossings import MOST_CURVES, Crossings, Curves
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.question import Question, read_target
from logitlab.analysis.engine.settings import (
    Settings,
    beside,
    describe_held,
    predictor_named,
    range_of,
    read_settings,
    two_values,
)
from logitlab.arguments import name_or_number, require_fraction
from logitlab.design.columns import Factor, factor_of
from logitlab.design.spec import ANY_VALUE, Rows, find_groups, levels_of
from logitlab.errors import Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted


def read_at(fitted: Fitted, at: Mapping[str, Any] | None) -> tuple[Settings, dict[str, str]]:
    """`at=` as the values of predictors, and the labels of the columns that only name a group."""
    spec = fitted.spec
    if not isinstance(at, Mapping):
        return read_settings(spec, at), {}
    groups = {
        name: label(value)
        for name, value in at.items()
        if name in spec.formula.group_columns and name not in spec.sources
    }
    return read_settings(spec, {name: value for name, value in at.items() if name not in groups}), groups


def curves_along(
    fitted: Fitted, name: str, settings: Settings, groups: Mapping[str, str], target: str | None, interval: Any
) -> Curves:
    """One curve for each combination of the settings. As in `predict`, a row that names a known group is about it."""
    spec, time = fitted.spec, name_or_number("interval", interval)
    if isinstance(time, str):
        raise OptionError(f"Here {keyword('interval')} is one number, the time over which the probability is reached.")
    inside = 1.0 if spec.sources[name] == ANY_VALUE else range_of(spec, name).mean
    grid = Grid.crossing(fitted, settings | {name: [inside]})
    labels = {column: Factor(np.zeros(grid.count, np.int32), (level,)) for column, level in groups.items()}
    for column in set(spec.formula.group_columns) & settings.keys():
        values = grid.given[column]
        labels[column] = values if isinstance(values, Factor) else factor_of(values)
    any_known = False
    for group in spec.formula.groups:
        known = (find_groups(spec, group, Rows({}, labels, grid.count)) >= 0).any()
        if not known and groups.keys() >= set(group.factors):
            wanted = ":".join(groups[column] for column in group.factors)
            raise OptionError(
                f"The model knows no {group.name} {quoted(wanted)}. Leave it out of {keyword('at')}, or use "
                "calibrate()."
            )
        any_known |= bool(known)
    chosen = read_target(fitted, target, default="group" if any_known else "population")
    if chosen == "group" and not any_known:
        example = keyword("at", {spec.formula.group_columns[0]: "..."})
        raise OptionError(f"{keyword('target', 'group')} needs the group in {keyword('at')}, as in {example}.")
    return Curves(name, replace(grid, labels=labels), Question(chosen, time))


def two_valued(fitted: Fitted, settled: Container[str]) -> Settings:
    """Both values of each further numeric predictor that has just two."""
    names = (name for name in fitted.spec.sources if name not in settled and name not in fitted.spec.idle_columns)
    return {name: values for name in names if (values := two_values(fitted, name))}


def solve(
    fitted: Fitted,
    x: str,
    probability: Any,
    at: Mapping[str, Any] | None = None,
    target: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
) -> tuple[pd.DataFrame, list[Note]]:
    """One row a root, for each probability and each level of every factor that `at` leaves free."""
    spec, (settings, groups) = fitted.spec, read_at(fitted, at)
    name = predictor_named(spec, x, "x")
    if name in settings or levels_of(spec, name) is not None:
        raise OptionError(
            f"The predictor to solve for must be numeric, and not be held in {keyword('at')}; {name} is not so."
        )
    free = [other for other in spec.sources if other not in settings and other not in spec.idle_columns]
    factors = {other: levels for other in free if (levels := levels_of(spec, other))}
    curves = curves_along(
        fitted, name, factors | two_valued(fitted, {name, *settings}) | settings, groups, target, interval
    )
    asked = probability if np.ndim(probability) else [probability]
    if len(asked) * curves.others.count > MOST_CURVES:
        raise OptionError(
            f"With {len(asked):,} probabilities that makes {len(asked) * curves.others.count:,} combinations, and the "
            f"limit is {MOST_CURVES:,}. Ask for fewer probabilities, or fix some predictors in {keyword('at')}."
        )
    shares = [require_fraction("probability", share) for share in asked]
    if not shares:
        raise OptionError("Give at least one probability, such as 0.5.")
    table = pd.concat([_roots(curves, share, require_fraction("level", level)) for share in shares], ignore_index=True)
    table.attrs["held"] = curves.others.held
    return table, _notes(curves, table)


def root_remarks(curves: Curves, outside: Mask, held_outside: Mask, limits: Floats, data: str = "data's range") -> Any:
    """For each root, what it or its limits rest on that the data do not hold."""
    beyond = (curves.beyond(limits.ravel()) > 0).reshape(limits.shape) & ~np.isnan(limits)
    cases = {
        f"outside the {data}": outside,
        "a held value is outside the data's range": held_outside,
        "the data set no limit": np.isinf(limits).any(axis=0),
        "a limit is outside the data's range": beyond.any(axis=0),
    }
    return np.select(list(cases.values()), list(map(np.array, cases)), "")


def no_root_remark(curves: Curves, found: Crossings, curve: int) -> str:
    if curves.name in curves.spec.idle_columns:
        return DROPPED
    if not found.estimable[curve]:
        return NOT_ESTIMABLE
    if not np.isnan(found.jump[curve]):
        return f"no root: the probability jumps past it at {curves.name} = {round(found.jump[curve], 9) + 0.0:.6g}"
    return f"no root: the probability stays {'above' if found.stays_above[curve] else 'below'}"


def _roots(curves: Curves, probability: float, level: float) -> pd.DataFrame:
    found, others = Crossings(curves, probability), curves.others
    limits, outside, held_outside = found.limits(level), curves.beyond(found.estimate) > 0, others.outside
    without = np.setdiff1d(np.arange(others.count), found.curve)
    curve, nothing = np.append(found.curve, without), np.full(len(without), np.nan)
    remarks = root_remarks(curves, outside, held_outside[found.curve], limits)
    figures = {
        "probability": np.full(len(curve), probability),
        "estimate": np.append(found.estimate, nothing),
        "lower": np.append(limits[0], nothing),
        "upper": np.append(limits[1], nothing),
        "extrapolated": np.append(outside, np.zeros(len(without), dtype=bool)) | held_outside[curve],
        "remark": np.array([*remarks, *(no_root_remark(curves, found, own) for own in without)]),
    }
    order = np.argsort(curve, kind="stable")
    given = others.take(curve[order]).frame(name for name in others.given if name != curves.name)
    return beside(given, {name: values[order] for name, values in figures.items()})


def _notes(curves: Curves, table: pd.DataFrame) -> list[Note]:
    held, notes = curves.others.held, []
    if held:
        notes.append(Note(f"Held at their means: {describe_held(held)}.", "held", columns=held))
    if (missing := table["estimate"].isna()).any():
        shares = listing(map(label, table["probability"][missing].unique()), last="or")
        where = "" if missing.all() else f" in {missing.sum()} of the {len(table)} rows"
        text = f"There is no root{where}: no {curves.name} is known to give {shares}."
        notes.append(Note(text, "no_root", doubt=True, columns=[curves.name]))
    return notes
