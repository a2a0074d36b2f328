"""The table of strata, and the place in it of each group that was seen."""

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, has_column, read_labels
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, LogitlabError, Note
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.studies.surveys.columns import (
    LARGEST_AMOUNT,
    Columns,
    combined,
    name_of,
    read_key,
    refuse_amounts,
    require_few,
    values_at,
)
from logitlab.wording import counted, listing, quoted


class Strata:
    """The table of strata. Without the column `by`, it holds for every survey."""

    def __init__(self, frame: pd.DataFrame, columns: Columns, survey_keys: dict[str, Factor]) -> None:
        self.frame, self.columns, self.survey_keys = frame, columns, survey_keys
        self.plots, self.sampled = self._read_sizes()
        self.keys: dict[str, Factor] = {}
        if columns.by is not None and has_column(frame, columns.by):
            self.keys[columns.by] = read_key(frame, "by", columns.by, "the strata")
        if columns.stratum is not None:
            self.keys[columns.stratum] = read_key(frame, "stratum", columns.stratum, "the strata")
        self._require_one_row_each()

    def _read_sizes(self) -> tuple[Floats, Floats]:
        frame = self.frame
        if not (len(frame) and has_column(frame, "plots") and has_column(frame, "sampled")):
            raise DataError(
                f'{keyword("strata")} needs one row for each stratum, with the columns "plots", for how many it has, '
                f'and "sampled", for how many of them were flown. It has {counted(len(frame), "row")}, and its header '
                f"names {listing(frame.columns, most=15) or 'none'}.",
                "bad_strata",
            )
        plots, sampled = read_amounts(frame, "plots"), read_amounts(frame, "sampled")
        is_whole = (sampled >= 1) & (sampled <= LARGEST_AMOUNT) & (sampled == np.rint(sampled))
        refuse_amounts(~is_whole, "sampled", "the strata", "the whole number of plots that were flown, one or more")
        enough = (plots >= sampled) & (plots <= LARGEST_AMOUNT)
        refuse_amounts(~enough, "plots", "the strata", "the number of all plots, which is at least that sampled")
        return plots, sampled

    def _require_one_row_each(self) -> None:
        repeated = pd.Series(combined(self.keys, len(self.frame))).duplicated(keep=False).to_numpy()
        if repeated.any():
            remedy = f"If they belong to several surveys, name the column that tells those apart in {keyword('by')}."
            if self.columns.stratum is None:
                remedy = f"Name the column of strata, which both tables must have, in {keyword('stratum')}."
            elif self.columns.by in self.keys:
                remedy = "Give each stratum of each survey one row."
            raise DataError(
                f"The table of strata lists a stratum more than once, in {ROWS}. {remedy}",
                "repeated_stratum",
                rows=np.flatnonzero(repeated),
            )

    def cells(self, survey: pd.DataFrame) -> tuple[pd.DataFrame, Ints, Floats, Floats]:
        """The labels of the cells, the cell of each row of the survey, and each cell's plots and those sampled."""
        by, rows = self.columns.by, np.argsort(combined(self.keys, len(self.frame)))
        own = self._rows_of_groups(survey)
        labels = {}
        if by is None:
            cells = np.argsort(rows)[own]
        elif not len(survey):
            raise DataError("The survey has no rows. For a plot where nothing was seen, give a row with a count of 0.")
        elif by in self.keys:
            rows = rows[np.isin(self.keys[by].codes[rows], self.keys[by].codes[own])]
            cells = pd.Index(rows).get_indexer(own)
        else:
            _, first_rows, surveys = np.unique(self.survey_keys[by].codes, return_index=True, return_inverse=True)
            require_few(len(first_rows) * len(rows), len(first_rows))
            cells = surveys * len(rows) + np.argsort(rows)[own]
            labels[by] = values_at(survey, by, np.repeat(first_rows, len(rows)))
            rows = np.tile(rows, len(first_rows))
        labels |= {name: values_at(self.frame, name, rows) for name in self.keys}
        return pd.DataFrame(labels, range(len(rows))), cells, self.plots[rows], self.sampled[rows]

    def _rows_of_groups(self, survey: pd.DataFrame) -> Ints:
        """For each row of the survey, that of its stratum."""
        matched = {name: self.survey_keys[name].on_levels(key.levels) for name, key in self.keys.items()}
        own = pd.Index(combined(self.keys, len(self.frame))).get_indexer(combined(matched, len(survey)))
        for key in matched.values():
            own[key.codes < 0] = -1
        if len(strangers := np.flatnonzero(own < 0)):
            labels = pd.DataFrame({name: values_at(survey, name, strangers) for name in self.keys}).drop_duplicates()
            names = [name_of(labels, row) for row in range(min(len(labels), 3))]
            raise DataError(
                f"The survey has {'; '.join(names)}{'; and more' if len(labels) > len(names) else ''} in {ROWS}, which "
                f"{keyword('strata')} lacks. Add it there with its plots, or correct {THOSE_ROWS}.",
                "unknown_stratum",
                columns=self.keys,
                levels=labels.iloc[:, -1].astype(str).unique(),
                rows=strangers,
            )
        return np.asarray(own)

    def notes(self, survey: pd.DataFrame) -> list[Note]:
        by = self.columns.by
        if by is None:
            return self._doubts_on_other_surveys(survey)
        if by not in self.keys:
            text = f"The strata have no column {quoted(by)}, so each {by} is taken as its own survey of them all."
            return [Note(text, "shared_strata")]
        listed = self.keys[by]
        present = self.survey_keys[by].on_levels(listed.levels).without_unused().levels
        if absent := [level for level in listed.levels if level not in present]:
            text = (
                f"The survey has no rows for {by} {listing(absent)}, so there is no estimate there. If nothing was "
                "seen, give a plot a row with a count of 0."
            )
            return [Note(text, "absent_surveys", columns=[by], levels=absent)]
        return []

    def _doubts_on_other_surveys(self, survey: pd.DataFrame) -> list[Note]:
        """Such as a column of years, of which the strata have one and the survey another too."""
        doubts = []
        for name in self.frame.columns:
            if isinstance(name, str) and name not in (*self.keys, "plots", "sampled") and has_column(survey, name):
                try:
                    listed, found = (read_labels(frame, name).without_unused() for frame in (self.frame, survey))
                except LogitlabError:
                    continue  # A column that is not used must not stop the estimate.
                others = found[(found.on_levels(listed.levels).codes < 0) & (found.codes >= 0)].without_unused().levels
                if len(listed.levels) == 1 and others:
                    text = (
                        f"The strata are those of {name} {quoted(listed.levels[0])}, but the survey has "
                        f"{listing(map(quoted, others))}. If those are other surveys, remove their rows, or list their "
                        f"strata too and give {keyword('by', name)}."
                    )
                    doubts.append(Note(text, "other_surveys", doubt=True, columns=[name], levels=others))
        return doubts
