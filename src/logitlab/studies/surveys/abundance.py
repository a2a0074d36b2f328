"""The size of a population, from the groups seen in a survey and a model of the chance of seeing them."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.errors import OptionError
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Ints
from logitlab.reading.cells import label
from logitlab.reading.table import Table
from logitlab.studies.surveys.columns import Columns, with_stratum
from logitlab.studies.surveys.estimates import PARTS, Estimates, changes_of, table_of
from logitlab.studies.surveys.flags import doubts_on_groups, groups_table, notes_on_errors
from logitlab.studies.surveys.layout import Layout, read_layout
from logitlab.studies.surveys.sightability import event_is_missing, read_sightings, require_sightability_model
from logitlab.studies.surveys.totals import Totals, corrected_totals
from logitlab.wording import quoted


@dataclass(frozen=True, repr=False, eq=False)
class Abundance(Result):
    """The estimate of a total, or with `per` of a ratio.

    Attributes
    ----------
    estimate, se, lower, upper, seen : float
        `seen` is the same figure among the animals that were seen. With `by`, each is a Series with one value a survey.
    variance : Series
        Its parts: `sampling`, `sightability` and `model`. With `by`, a frame with one row a survey.
    table : DataFrame
        All those figures, one row a survey.
    strata : DataFrame or None
        The same for each stratum. The strata share the model's error, so that part does not add up over them.
    changes : DataFrame or None
        With `by`, one row for every two surveys: the `difference` and the `ratio` of the later to the earlier.
    groups : DataFrame
        For each group: its `count`, the `probability` of seeing it, its `correction`, what it adds to the `estimate`
        of the count, that as a `share`, and the flags `extrapolated` and `dominant`. It has the survey's index.
    """

    table: pd.DataFrame
    strata: pd.DataFrame | None
    changes: pd.DataFrame | None
    groups: pd.DataFrame
    count: str | float
    per: str | float | None
    by: str | None
    level: float
    formula: str
    sighting: str
    is_census: bool
    # These tell whether a fit is the one that the estimate came from.
    coefficients: tuple[float, ...] = field(repr=False)
    # The call that makes it again, in which `survey` and `strata` stand for the tables.
    call: str = field(repr=False)

    title: ClassVar[str] = "Abundance"

    def _figure(self, name: str) -> Any:
        if self.by is not None:
            return self.table[name].copy()
        value = float(self.table[name].iloc[0])
        return None if np.isnan(value) else value

    @property
    def estimate(self) -> Any:
        return self._figure("estimate")

    @property
    def se(self) -> Any:
        return self._figure("se")

    @property
    def lower(self) -> Any:
        return self._figure("lower")

    @property
    def upper(self) -> Any:
        return self._figure("upper")

    @property
    def seen(self) -> Any:
        return self._figure("seen")

    @property
    def variance(self) -> Any:
        parts = self.table[list(PARTS)].copy()
        return parts if self.by is not None else parts.iloc[0].rename("variance")

    @property
    def quantity(self) -> str:
        """What is estimated, such as "animals" or "calves / cows"."""
        return " / ".join(_amount_words(name) for name in (self.count, self.per) if name is not None)


def _amount_words(name: str | float) -> str:
    if isinstance(name, str):
        return name
    return "groups" if name == 1 else f"groups × {label(name)}"


def abundance(
    fitted: Fitted, survey: Table, strata: Table | None, columns: Columns, missed: bool | None, level: float
) -> Abundance:
    require_sightability_model(fitted)
    level, event_is_a_miss = require_fraction("level", level), event_is_missing(fitted, missed)
    columns = with_stratum(columns, survey, strata)
    layout = read_layout(survey, strata, columns)
    # A row without animals records a plot where none was seen, and needs no predictors.
    rows = np.flatnonzero(layout.amounts.any(axis=1))
    named = zip((columns.count, columns.per), layout.amounts[rows].T, strict=False)
    counts = {name: values for name, values in named if isinstance(name, str)}
    sightings = read_sightings(fitted, survey, rows, counts, event_is_a_miss)
    totals = corrected_totals(layout, sightings)
    table, by_stratum, changes = _tables(fitted, totals, layout, columns, sightings.has_covariance, level)
    if by_stratum is not None and strata is not None:
        by_stratum.insert(0, "plots", layout.plots)
        by_stratum.insert(1, "sampled", layout.sampled.astype(np.int64))
    names = ["the estimate"]
    if columns.by is not None:
        names = [f"the estimate for {columns.by} {quoted(label(value))}" for value in table.index]
    sampling = pd.concat([table, by_stratum])["sampling"].to_numpy()
    groups = groups_table(layout, sightings).set_axis(survey.frame.index[sightings.rows])
    notes = [
        *survey.notes_on(columns.names),
        *layout.notes,
        *sightings.notes,
        *doubts_on_groups(layout, sightings, groups, names),
        *notes_on_errors(layout, sightings, totals.single_plot, sampling),
    ]
    return Abundance(
        table=table,
        strata=by_stratum,
        changes=changes,
        groups=_with_rows(groups, sightings.rows),
        count=columns.count,
        per=columns.per,
        by=columns.by,
        level=level,
        formula=fitted.spec.text,
        sighting=f"not {fitted.event_label}" if event_is_a_miss else fitted.event_label,
        is_census=bool((layout.flown_share == 1).all()),
        coefficients=tuple(fitted.estimate.coef),
        call=_call(columns, strata is not None, missed, level),
        notes=tuple(dict.fromkeys(notes)),
    )


def require_own_estimate(fitted: Fitted, result: Any) -> None:
    """For a report, which describes one model."""
    if not isinstance(result, Abundance):
        raise OptionError(f"abundance= takes what fit.abundance() returns, and not a {type(result).__name__}.")
    if (result.formula, result.coefficients) != (fitted.spec.text, tuple(fitted.estimate.coef)):
        raise OptionError("This abundance was estimated with another model. Make it again with this fit's abundance().")


def _tables(
    fitted: Fitted, totals: Totals, layout: Layout, columns: Columns, has_covariance: bool, level: float
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Those of the surveys, the strata and the changes.

    A survey's total has Wong's limits as they were published. All others allow for the few plots of a stratum.
    """
    uncertainty, allows, is_ratio = fitted.uncertainty, fitted.options.small_sample, columns.per is not None
    estimates = partial(Estimates.of, totals, layout, has_covariance=has_covariance)
    table = table_of(estimates(layout.surveys, small_sample=allows and is_ratio), uncertainty, level)
    strata = changes = None
    if columns.stratum is not None:
        cells = np.arange(len(layout.plots))
        are_whole_surveys = len(cells) == len(table) and not is_ratio
        strata = table_of(estimates(cells, small_sample=allows and not are_whole_surveys), uncertainty, level)
        strata.index = layout.labels.set_index(list(layout.labels)).index
    if columns.by is not None:
        _, first_cells = np.unique(layout.surveys, return_index=True)
        table.index = pd.Index(layout.labels[columns.by].iloc[first_cells])
        earlier, later = np.triu_indices(len(table), 1)
        changes = changes_of(estimates(layout.surveys, small_sample=allows), earlier, later, uncertainty, level)
        changes.index = pd.MultiIndex.from_arrays([table.index[earlier], table.index[later]], names=["from", "to"])
    return table, strata, changes


def _call(columns: Columns, has_strata: bool, missed: bool | None, level: float) -> str:
    options = asdict(columns) | {"missed": missed, "level": level}
    given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"fit.abundance({'survey, strata' if has_strata else 'survey'}, {', '.join(given)})"


def _with_rows(groups: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """With each group's row in the survey, counted from 1 as in the notes."""
    groups.insert(0, "row", rows + 1)
    return groups
