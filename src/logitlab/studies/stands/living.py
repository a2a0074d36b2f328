"""The rows that a projection starts from: the living trees of one census."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, has_column, read_labels
from logitlab.design.conditions import within_subset
from logitlab.design.response import ResponseSpec
from logitlab.design.syntax import parse_expression
from logitlab.design.used_rows import Roles, UsedRows, read_amounts
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.exposure import sounds_like_survival
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Ints, Mask
from logitlab.reading.table import Table
from logitlab.studies.stands.censuses import read_censuses, repeated_trees, stand_codes
from logitlab.studies.stands.cohort import ProjectionPlan, Regime
from logitlab.studies.stands.crowding import Groupings, diameter_column
from logitlab.wording import counted, listing, quoted

_OF_WHOLE_STANDS = ("basal_area", "density", "quadratic_mean_diameter")


class Start(NamedTuple):
    """The options that choose the rows, with the sets of columns that may name the `stands`. The first is used."""

    subset: str | None
    time: str | None
    stands: Groupings


def chosen_rows(fitted: Fitted, table: Table, start: Start) -> tuple[Table, list[Note]]:
    """Those of each stand's last census, if there is a column of times, that are in the subset."""
    if start.subset is not None and not isinstance(start.subset, str):
        raise OptionError(f'{keyword("subset")} takes a condition such as "stand == 7".')
    table, notes = table.without(fitted.options.missing), []
    if not len(table.frame):
        raise DataError("There are no rows to project. Give one row for each tree that is alive at the start.")
    if start.time is not None:
        last = _last_census(table.frame, start)
        notes += _lost_stands(table.frame, last, start)
        table = table.take(last)
        notes.append(Note(f"Each stand starts from its last census: {counted(len(table.frame), 'row')}.", "census"))
    with table.numbering_rows():
        rows, counts = within_subset(Table(table.frame), start.subset, fitted.options.missing)
    return table if rows.places is None else table.take(rows.places), notes + counts


def _last_census(frame: pd.DataFrame, start: Start) -> Ints:
    stand = stand_codes(frame, next(iter(start.stands.likely), ()))
    found = read_censuses(frame, stand, str(find_column(frame, start.time or "").name))
    if found.times is None:
        raise DataError(
            f"{quoted(start.time)} holds neither numbers nor dates, so the last census is not known. Choose one with "
            f"{keyword('subset')}."
        )
    last = np.zeros(stand.max() + 1, np.intp)
    np.maximum.at(last, stand, found.codes)
    return np.flatnonzero(found.codes == last[stand])


def _lost_stands(frame: pd.DataFrame, last: Ints, start: Start) -> list[Note]:
    """A doubt if some stands or plots may have been dropped because others were measured later."""
    if start.stands.stated or len(last) == len(frame):
        return []
    if not start.stands.likely:
        text = (
            f"No column is known to name the stands, so all rows before the latest {quoted(start.time)} were left out. "
            f"If the table has several stands, name their column in {keyword('stand')}."
        )
        return [Note(text, "lost_stands", doubt=True)]
    stand, *others = start.stands.likely
    for names in others:
        names = tuple(dict.fromkeys([*stand, *names]))
        if any(find_column(frame, name).hasnans for name in names):
            continue
        codes = stand_codes(frame, names)
        if lost := len(np.unique(codes)) - len(np.unique(codes[last])):
            text = (
                f"Left out, with no row in the stand's last census: {counted(lost, 'group')} of {quoted(names[-1])}. "
                f"To start each from its own last census, give {keyword('stand', list(names))}."
            )
            return [Note(text, "lost_stands", doubt=True, columns=names[-1:])]
    return []


def living_rows(fitted: Fitted, trees: Table, subset: str | None) -> tuple[Mask, list[Note]]:
    """The rows that the model's own 0/1 response does not mark as dead. A subset that reads it has chosen itself."""
    response, alive = fitted.spec.formula.response, np.ones(len(trees.frame), dtype=bool)
    columns = () if response is None else response.columns
    is_there = bool(columns) and all(has_column(trees.frame, name) for name in columns)
    if fitted.response.kind != "binary" or not is_there or _reads_response(fitted, trees.frame, subset):
        return alive, []
    with trees.numbering_rows():
        if (gone := _without_expansion(trees.frame, columns[0])) is not None:
            return ~gone, [
                Note(f"Left out as dead or removed already: {counted(int(gone.sum()), 'row')}.", "dead_rows")
            ]
        dead = _dead_rows(fitted, trees.frame, columns[0])
    alive[dead] = False
    keep = f"To keep them, drop the column {listing(map(quoted, columns))}, or choose by it in {keyword('subset')}."
    if not alive.any():
        raise DataError(f"Every row is marked as dead, so there is nothing to project. {keep}", columns=columns)
    text = f"Left out as dead already: {counted(len(dead), 'row')}. {keep}"
    return alive, [Note(text, "dead_rows", columns=columns)] if len(dead) else []


def without_old_status(fitted: Fitted, trees: pd.DataFrame) -> pd.DataFrame:
    """Living trees, less a status in the census's own codes, which a further projection would not read as alive."""
    with suppress(DataError):
        if not len(trees) or living_rows(fitted, Table(trees), None)[0].all():
            return trees
    response = fitted.spec.formula.response
    return trees.drop(columns=[find_column(trees, name).name for name in response.columns] if response else [])


def _reads_response(fitted: Fitted, frame: pd.DataFrame, subset: str | None) -> bool:
    response = fitted.spec.formula.response
    if subset is None or response is None:
        return False
    return not set(response.columns).isdisjoint(parse_expression(subset, frame.columns).columns)


def for_whole_stands(plan: ProjectionPlan, given: Table, chosen: Table, subset: str | None) -> Regime:
    """The plan's regime, unless the subset took only some of the trees that a stand's measure was made from.

    Those left out have the stand and the measure of a chosen tree, which trees of another census do not.
    """
    regime, frame = plan.regime, given.frame
    measure = next(filter(None, map(regime.crowding.measures.get, _OF_WHOLE_STANDS)), None)
    if subset is None or measure is None or chosen.places is None or _reads_response(plan.fitted, frame, subset):
        return regime
    keys = measure.stands.find(frame) + 1j * read_amounts(frame, measure.name)
    is_other = read_amounts(frame, plan.column if plan.own_column else 1.0) > 0
    is_other[chosen.places] = False
    if not np.isin(keys[is_other], keys[chosen.places]).any():
        return regime
    if regime.following:
        raise DataError(
            f"{keyword('subset')} leaves out some trees that crowd the chosen ones, so {listing(regime.following)} "
            f"could not follow the stand. Project whole stands, and tell their parts apart with {keyword('by')}.",
            "part_of_stand",
        )
    return replace(regime, crowding=replace(regime.crowding, measures={}))


def _dead_rows(fitted: Fitted, frame: pd.DataFrame, name: str) -> Ints:
    known = UsedRows(replace(fitted.spec.formula, groups=()), frame, Roles(), {})
    if not known.rows.count:
        return np.zeros(0, np.intp)
    try:
        events = known.response(fitted.response).events
    except DataError as error:
        # A census has words where the intervals that were made from it have 0 and 1.
        levels = read_labels(frame, name).without_unused().levels
        living = [level for level in levels if sounds_like_survival(None, ResponseSpec("binary", level))]
        if len(living) == len(levels):
            return np.zeros(0, np.intp)
        condition = f"{name} == '{(living or levels)[0]}'"
        raise DataError(
            f"{quoted(name)} has the values {listing(map(quoted, levels))}, which are not those of the model's "
            f"response. Choose the living trees of one census, as in {keyword('subset', condition)}.",
            "unknown_status",
            columns=[name],
        ) from error
    dead = np.flatnonzero((events == 1) != fitted.link.survival)
    return dead if known.rows.positions is None else known.rows.positions[dead]


def _without_expansion(frame: pd.DataFrame, name: str) -> Mask | None:
    """The rows to which `stand_metrics` gave no expansion, if their status is why. It need not be 0 and 1 then."""
    if not has_column(frame, "expansion") or not (is_gone := read_amounts(frame, "expansion") == 0).any():
        return None
    status = read_labels(frame, name).codes
    return None if is_gone.all() or np.isin(status[is_gone], status[~is_gone]).any() else is_gone


def require_one_census(frame: pd.DataFrame, groupings: Groupings, diameter: str | None, by: Sequence[str]) -> None:
    """Refuse a list that has the same trees at several times, unless the totals keep those times apart."""
    diameter = diameter_column(frame) if diameter is None else diameter
    if diameter is None:
        return
    stand = [*(groupings.likely[0] if groupings.likely else ()), *by]
    stand = [name for name in stand if not find_column(frame, name).hasnans]
    if (found := repeated_trees(frame, stand_codes(frame, stand), diameter)) is not None:
        raise DataError(
            f"The table has the same trees at several times: each {found.tree} recurs with another {found.time}. "
            f"Start from each stand's last census with {keyword('time', found.time)}, or choose one with "
            f"{keyword('subset')}.",
            "several_censuses",
            columns=[found.time],
        )
