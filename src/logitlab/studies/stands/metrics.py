"""The measures of crowding that mortality models use, from a list of trees."""

import numpy as np
import pandas as pd

from logitlab.arguments import require_choice, require_flag, require_names
from logitlab.design.columns import case_doubt, find_column, read_labels
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.table import Table
from logitlab.studies.stands import censuses, unmeasured
from logitlab.studies.stands.censuses import Censuses, stand_codes
from logitlab.studies.stands.cohort import LEFT
from logitlab.studies.stands.inventory import SYSTEMS, Inventory, living_trees, per_hectare, unit_size, within
from logitlab.studies.stands.measures import METRES, SHARE, Stems
from logitlab.studies.stands.units import complete_labels
from logitlab.studies.stands.unmeasured import Tally
from logitlab.wording import counted, quoted

# A median basal area (m²/ha) outside these belongs to no forest, and is a unit out by a factor of ten or more.
_PLAUSIBLE = (0.02, 350.0)
_MOST_SPECIES = 200
_SHARES = "species_shares"
_OF_EACH_TREE = ("basal_area_larger", "larger_share")


def stand_metrics(trees: Table, inventory: Inventory) -> tuple[pd.DataFrame, list[Note]]:
    """The trees with their stand's measures as further columns, and the notes."""
    require_choice("units", inventory.units, tuple(SYSTEMS))
    frame, names = trees.frame, require_names("stand", inventory.stand)
    if not len(frame):
        raise DataError("There are no trees. Give one row for each living tree.")
    in_metres = unit_size("diameter_unit", inventory.diameter_unit, METRES)
    found, living = _censuses(frame, names, inventory), living_trees(frame, inventory)
    notes = trees.notes_on([inventory.diameter, *names]) + _census_notes(frame, found, inventory)
    living &= ~_blanks_outside_life(frame, inventory, found, living)
    density = per_hectare(frame, inventory, living, found.codes)
    tally, estimated = _tally(frame, inventory, found, living, density)
    # The dead and the removed stand at the end with no weight, so that their rows get the stand's measures too.
    gone = np.flatnonzero(~living)
    rows = np.append(tally.rows, gone)
    stems = Stems(
        np.append(tally.census, found.codes[gone]),
        np.append(tally.diameter, np.zeros(len(gone))) * in_metres,
        density[rows],
    )
    places = np.empty(len(frame), np.intp)
    places[living], places[gone] = np.arange(np.count_nonzero(living)), len(tally.rows) + np.arange(len(gone))
    columns = _measures(stems, inventory.units)
    if inventory.species is not None:
        columns |= _shares(frame, inventory.species, stems, rows, living)
        notes += filter(None, [case_doubt(inventory.species, read_labels(frame, inventory.species))])
    columns = {name: values[places] for name, values in columns.items()}
    for name in _OF_EACH_TREE:
        columns[name][gone] = np.nan
    if LEFT in frame.columns:
        del columns["expansion"]  # The projection keeps its count of the survivors there.
    totals = np.zeros(found.codes.max() + 1)
    totals[stems.stand] = stems.basal_area
    added = pd.DataFrame(columns, frame.index, copy=False)
    result = pd.concat([trees.cells.drop(columns=list(columns), errors="ignore"), added], axis=1)
    result.attrs = frame.attrs | {_SHARES: [name for name in columns if name.startswith(SHARE)]}
    return result, [*notes, *estimated, *_unit_doubts(float(np.median(totals)))]


def _measures(stems: Stems, units: str) -> dict[str, Floats]:
    side, girth, land = SYSTEMS[units]
    return {
        "expansion": stems.number * land,
        "density": stems.density * land,
        "basal_area": stems.basal_area * land / side**2,
        "basal_area_larger": stems.basal_area_larger * land / side**2,
        "larger_share": stems.larger_share,
        "quadratic_mean_diameter": stems.quadratic_mean_diameter / girth,
    }


def _shares(frame: pd.DataFrame, name: str, stems: Stems, rows: Ints, living: Mask) -> dict[str, Floats]:
    species = complete_labels(frame, name, living)
    if len(species.levels) > _MOST_SPECIES:
        raise DataError(
            f"{quoted(name)} has {len(species.levels):,} values, and each would get a column. Merge them into at most "
            f"{_MOST_SPECIES} groups of species."
        )
    codes = species.codes[rows]
    shares = {f"{SHARE}{level}": stems.share(codes == code) for code, level in enumerate(species.levels)}
    # A species that has died out since the last call now has a share of zero, and not its old one.
    gone = [old for old in frame.attrs.get(_SHARES, ()) if old in frame.columns and old not in shares]
    return shares | {old: np.zeros(len(rows)) for old in gone}


def _censuses(frame: pd.DataFrame, names: list[str], inventory: Inventory) -> Censuses:
    """Each row's stand at one time; an error if the table seems to hold more times than it was said to."""
    stand, time = stand_codes(frame, names), inventory.time
    if time is not None and time is not False and not isinstance(time, str):
        raise OptionError(f"{keyword('time')} takes the name of the column that tells the censuses apart.")
    found = censuses.read_censuses(frame, stand, time) if isinstance(time, str) else Censuses(stand, None)
    if time is False or LEFT in frame.columns:
        return found
    place = found.codes if inventory.plot is None else within(found.codes, frame, [inventory.plot])
    column = None if time else censuses.named_time(frame, place, names)
    if column is None and (recurrence := censuses.repeated_trees(frame, place, inventory.diameter)) is not None:
        column = recurrence.time
    if column is None:
        return found
    apart = keyword("stand", [*names, column]) if time else keyword("time", column)
    raise DataError(
        f"A stand seems to have been measured at several times, which {quoted(column)} tells apart. Its basal area "
        f"would be the sum of them all. Keep them apart with {apart}. If the rows are one census, say so with "
        f"{keyword('time', False)}.",
        "several_censuses",
        columns=[column],
    )


def _census_notes(frame: pd.DataFrame, found: Censuses, inventory: Inventory) -> list[Note]:
    notes = []
    if found.joins_dates:
        text = f"Dates in a stand that lie within {censuses.DAYS_OF_A_CENSUS} days of each other count as one census."
        notes.append(Note(text, "joined_dates"))
    if inventory.time and inventory.status is None:
        texts = [str(name) for name, column in frame.items() if column.dtype.kind == "O"]
        marked = [name for name in texts if find_column(frame, name).isin(["dead", "Dead", "DEAD"]).any()]
        if marked:
            text = (
                f"{quoted(marked[0])} calls some trees dead, and they were counted as living. If they were dead at "
                f"that census, give {keyword('status', marked[0])}."
            )
            notes.append(Note(text, "dead_counted", doubt=True, columns=marked[:1]))
    return notes


def _blanks_outside_life(frame: pd.DataFrame, inventory: Inventory, found: Censuses, living: Mask) -> Mask:
    """Rows without a status after a tree's end, and those without a diameter either before its first record.

    A sheet with a column for each census has such rows, once it is stacked.
    """
    outside = np.zeros(len(frame), dtype=bool)
    if inventory.status is None or found.times is None or not require_names("id", inventory.id):
        return outside
    if not (is_blank := read_labels(frame, inventory.status).codes < 0).any():
        return outside
    tree = stand_codes(frame, [*_plot_columns(inventory), *require_names("id", inventory.id)])
    is_empty = is_blank & np.isnan(read_amounts(frame, inventory.diameter))
    marks = {"record": ~is_empty, "end": ~living, "life": living & ~is_blank}
    by_tree = pd.DataFrame({name: np.where(own, found.codes, np.nan) for name, own in marks.items()}).groupby(tree)
    first, last = by_tree.transform("min"), by_tree.transform("max")
    is_over = (first["end"] < found.codes) & ~(last["life"] > first["end"])
    return np.asarray(is_blank & (is_over | (found.codes < first["record"])))


def _plot_columns(inventory: Inventory) -> list[str]:
    return [*require_names("stand", inventory.stand), *require_names("plot", inventory.plot)]


def _tally(
    frame: pd.DataFrame, inventory: Inventory, found: Censuses, living: Mask, density: Floats
) -> tuple[Tally, list[Note]]:
    """The living rows in their order and then any missed trees, all with a diameter; and what was estimated."""
    name, rows = inventory.diameter, np.flatnonzero(living)
    given = read_amounts(frame, name)[rows]
    _refuse_diameters(inventory, rows[(given < 0) | (given >= 1e100)], "Correct those rows.")
    tally, notes = Tally(rows, found.codes[rows], given), []
    if LEFT not in frame.columns and (given == 0).any():
        text = (
            f"{quoted(name)} is 0 in {ROWS}, so those trees add no basal area. If 0 means that they were not measured, "
            "empty the cells."
        )
        notes.append(Note(text, "zero_diameter", doubt=True, columns=[name], rows=rows[given == 0]))
    if ids := require_names("id", inventory.id):
        tally, estimated = _with_histories(frame, inventory, ids, found, tally)
        notes += estimated
    gaps = np.isnan(tally.diameter)
    if require_flag("fill", inventory.fill) and gaps.any():
        tally = tally._replace(diameter=unmeasured.from_the_stand(tally, density[tally.rows]))
        text = f"Without a diameter, {counted(int(gaps.sum()), 'tree')} counted with the quadratic mean of the stand."
        notes.append(Note(text, "filled_diameters", doubt=True, columns=[name]))
    _refuse_diameters(inventory, np.unique(tally.rows[np.isnan(tally.diameter)]), _remedy_for_gaps(inventory))
    return tally, notes


def _with_histories(
    frame: pd.DataFrame, inventory: Inventory, ids: list[str], found: Censuses, tally: Tally
) -> tuple[Tally, list[Note]]:
    """With what each tree's other censuses say of those in which it was not measured."""
    plots = _plot_columns(inventory)
    tree = stand_codes(frame, [*plots, *ids])
    twice = pd.Series(tally.census * (tree.max() + 1) + tree[tally.rows]).duplicated(keep=False).to_numpy()
    if twice.any():
        raise DataError(
            f"The same tree stands more than once in a census, in {ROWS}. Correct those rows, or name the column "
            f"that tells them apart in {keyword('id')} or {keyword('time')}.",
            "repeated_tree",
            columns=ids,
            rows=tally.rows[twice],
        )
    if found.times is None:
        return tally, []
    whole = unmeasured.with_missed_trees(tally, tree, stand_codes(frame, plots))
    if not (gaps := np.isnan(whole.diameter)).any():
        return whole, []
    filled = unmeasured.from_other_censuses(whole, tree, found.times)
    missed, count = len(whole.rows) - len(tally.rows), int(np.sum(gaps & ~np.isnan(filled)))
    text = f"{counted(count, 'diameter')} came from the same tree's other censuses, for the stand's totals only."
    if missed:
        text += f" That includes {missed:,} where a living tree was missed and has no row."
    return whole._replace(diameter=filled), [Note(text, "interpolated_diameters", doubt=True)] if count else []


def _remedy_for_gaps(inventory: Inventory) -> str:
    if inventory.fill:
        return "No tree of that stand has a diameter. Measure some, or remove the whole stand."
    remedy = f"If those trees are dead or cut, say so with {keyword('status')}. " if inventory.status is None else ""
    if inventory.id is None:
        remedy += f"With {keyword('id')} and {keyword('time')}, a living tree's other censuses give its diameter. "
    return f"{remedy}{keyword('fill', True)} counts it as a mean tree of its stand. Do not remove a living tree's row."


def _refuse_diameters(inventory: Inventory, rows: Ints, remedy: str) -> None:
    if len(rows):
        raise DataError(
            f"{quoted(inventory.diameter)} is negative or missing in {ROWS}, so the totals of the stand would be "
            f"wrong. {remedy}",
            "bad_amount",
            columns=[inventory.diameter],
            rows=rows,
        )


def _unit_doubts(median: float) -> list[Note]:
    text = (
        f"The median stand has a basal area of {median:.3g} m²/ha. Check {keyword('diameter_unit')} and "
        f"{keyword('area_unit')}."
    )
    is_plausible = median <= 0 or _PLAUSIBLE[0] <= median <= _PLAUSIBLE[1]
    return [] if is_plausible else [Note(text, "implausible_units", doubt=True)]
