"""A survey's two tables, the groups that were seen and the plots that were flown, read and checked together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, case_doubt, has_column, read_labels
from logitlab.errors import DataError, LogitlabError, Note
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.table import Table
from logitlab.studies.surveys.columns import Columns, combined, name_of, read_counts, read_key, require_few, values_at
from logitlab.studies.surveys.strata import Strata
from logitlab.wording import listing, quoted

# Columns with these names usually tell surveys apart.
_NAMES_OF_SURVEYS = ("year", "survey")
# Surveys whose numbers of plots differ by a smaller share cover the same area, but for rounding.
_SAME_AREA = 0.01


@dataclass(frozen=True)
class Layout:
    """A cell is one stratum of one survey. `labels` has a row for each, in the columns `by` and `stratum` if used.

    Each cell belongs to one of the `surveys`, and `sampled` of its `plots` were flown; in a census both are 1.
    Each row of the survey lies in one of the `cells`, and on the plot in `plot_codes`. Its `amounts` are the count and,
    for a ratio, what that is divided by.
    """

    labels: pd.DataFrame
    surveys: Ints
    plots: Floats
    sampled: Floats
    cells: Ints
    plot_codes: Ints
    amounts: Floats
    notes: tuple[Note, ...]

    @property
    def flown_share(self) -> Floats:
        return self.sampled / self.plots

    def name_of(self, cell: int) -> str:
        return name_of(self.labels, cell)


def read_layout(survey: Table, strata: Table | None, columns: Columns) -> Layout:
    frame, options = survey.frame, {"by": columns.by, "stratum": columns.stratum}
    options_used = {option: name for option, name in options.items() if name is not None}
    amounts = read_counts(frame, columns)
    keys = {name: read_key(frame, option, name, "the survey") for option, name in options_used.items()}
    notes = [doubt for name, key in keys.items() if (doubt := case_doubt(name, key))]
    if strata is None:
        labels, cells = _cells_of_census(frame, keys)
        plots = sampled = np.ones(len(labels))
        notes.append(Note(f"There is no {keyword('strata')}, so the whole area is taken as searched.", "census"))
    else:
        listed = Strata(strata.frame, columns, keys)
        labels, cells, plots, sampled = listed.cells(frame)
        notes += [*strata.notes_on([*keys, "plots", "sampled"]), *listed.notes(frame)]
    surveys = np.zeros(len(labels), np.intp) if columns.by is None else pd.factorize(labels[columns.by])[0]
    require_few(len(labels), int(surveys.max()) + 1)
    if columns.by is None:
        notes += _doubts_on_pooling(frame, strata, columns)
    elif columns.per is None and strata is not None:
        notes += _doubts_on_areas(labels, surveys, plots, columns)
    plot_codes = cells
    if strata is not None and ((sampled < plots).any() or has_column(frame, columns.plot)):
        plot = read_key(frame, "plot", columns.plot, "the survey")
        plot_codes = pd.factorize(cells * len(plot.levels) + plot.codes)[0]
        notes += filter(None, [case_doubt(columns.plot, plot)])
    layout = Layout(labels, surveys, plots, sampled, cells, plot_codes, amounts, tuple(notes))
    _require_flown(layout, columns)
    return layout


def _cells_of_census(frame: pd.DataFrame, keys: dict[str, Factor]) -> tuple[pd.DataFrame, Ints]:
    if not len(frame):
        raise DataError("The survey has no rows. Give one for each group that was seen.")
    _, first_rows, cells = np.unique(combined(keys, len(frame)), return_index=True, return_inverse=True)
    return pd.DataFrame({name: values_at(frame, name, first_rows) for name in keys}, range(len(first_rows))), cells


def _doubts_on_pooling(frame: pd.DataFrame, strata: Table | None, columns: Columns) -> Iterator[Note]:
    """Without `by`, the groups of several years would be added into one total. Strata check their own years."""
    for name in frame.columns:
        if not isinstance(name, str) or name.lower() not in _NAMES_OF_SURVEYS or name in columns.names:
            continue
        if strata is not None and has_column(strata.frame, name):
            continue
        try:
            found = read_labels(frame, name).without_unused().levels
        except LogitlabError:
            continue  # A column that is not used must not stop the estimate.
        if len(found) > 1:
            text = (
                f"Column {quoted(name)} of the survey holds {listing(found, most=4)}, and their groups are all added "
                f"into one estimate. If they are separate surveys, give {keyword('by', name)}."
            )
            yield Note(text, "pooled_surveys", doubt=True, columns=[name], levels=found)


def _doubts_on_areas(labels: pd.DataFrame, surveys: Ints, plots: Floats, columns: Columns) -> Iterator[Note]:
    """A stratum that one survey lacks would read as a fall in the population."""
    sizes = np.bincount(surveys, plots)
    if sizes.max() > sizes.min() * (1 + _SAME_AREA):
        names = labels[columns.by].drop_duplicates().to_frame()
        most, fewest = (f"{sizes[at]:,.0f} for {name_of(names, int(at))}" for at in (sizes.argmax(), sizes.argmin()))
        text = (
            f"The surveys differ in their number of plots: {most}, and {fewest}. If their areas differ, a change in "
            "the total is partly one of area. To see a change in the population, keep only the strata that they share."
        )
        yield Note(text, "other_areas", doubt=True)


def _require_flown(layout: Layout, columns: Columns) -> None:
    _, first_rows = np.unique(layout.plot_codes, return_index=True)
    found = np.bincount(layout.cells[first_rows], minlength=len(layout.sampled))
    if len(excess := np.flatnonzero(found > layout.sampled)):
        cell = int(excess[0])
        several = "" if columns.by is not None else f" If the file holds several surveys, give {keyword('by')}."
        raise DataError(
            f"The file has {found[cell]:,} plots in {layout.name_of(cell)}, but the strata say that "
            f'{layout.sampled[cell]:,.0f} were flown. Correct the plots, or the column "sampled".{several}',
            "too_many_plots",
            columns=[columns.plot],
            rows=np.flatnonzero(layout.cells == cell),
        )
