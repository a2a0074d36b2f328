"""The matched sets that strata() names, and the rows as a conditional likelihood sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.design.columns import Column, Factor, find_column, read_labels
from logitlab.design.response import Response
from logitlab.errors import DataError, NotApplicableError, Note
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask
from logitlab.numerics.likelihood.conditional import differences_from_cases
from logitlab.numerics.likelihood.given_total import SetCounts
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.linalg.sorting import sorted_by
from logitlab.numerics.runtime.threads import over_columns
from logitlab.wording import counted

# The differences within sets are written out, which takes 8 bytes for each of so many values.
MOST_VALUES = 250_000_000
# A column that varies within sets nearly always shows it in this many rows.
_FIRST_ROWS = 2000
_WHOLE = 1e-9


def needs_probabilities() -> NotApplicableError:
    """The error of a call that a conditional fit cannot answer."""
    return NotApplicableError(
        "This needs the probability of the event itself, and a fit with strata() only compares the rows within a "
        "set. Use odds_ratios(), effect() or predict() for relative odds; or, if the rows were not chosen by their "
        "outcome, fit without strata().",
        "no_probabilities",
    )


def read_sets(frame: pd.DataFrame, names: Sequence[str]) -> Codes:
    """Each row's set, from the combination of these columns; -1 where one of them is missing."""
    codes, *others = (_codes_of(frame, name) for name in names)
    for other in others:
        missing = (codes < 0) | (other < 0)
        codes = pd.factorize(codes.astype(np.int64) * (int(other.max(initial=0)) + 1) + other, sort=True)[0]
        codes = np.where(missing, -1, codes).astype(np.int32)
    return codes


def _codes_of(frame: pd.DataFrame, name: str) -> Codes:
    """Sets are usually numbered, and spelling out each number would take longer than the fit."""
    column = find_column(frame, name)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        values = column.to_numpy()
        if int(values.max()) - (low := int(values.min())) < min(4 * len(values), np.iinfo(np.int32).max):
            codes = np.empty(len(values), np.int32)
            np.subtract(values, low, out=codes, casting="unsafe")
            return codes
    return read_labels(frame, name).codes


@dataclass(frozen=True)
class Layout:
    """Rows in the order of their sets. `order` is None if they are so already."""

    order: Ints | None
    counts: SetCounts

    @staticmethod
    def of(sets: Codes, events: Floats, trials: Floats) -> "Layout":
        """`events` and `trials` must count each row's copies."""
        order = None
        if (sets[1:] < sets[:-1]).any():
            order = sorted_by(sets, np.arange(len(sets)))
            sets, events, trials = sets[order], events[order], trials[order]
        starts = np.concatenate([[0], np.flatnonzero(sets[1:] != sets[:-1]) + 1, [len(sets)]])
        return Layout(order, SetCounts(starts if len(sets) else starts[:1], events, trials))

    def sorted(self, values: np.ndarray) -> np.ndarray:
        return values if self.order is None else values[self.order]

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def of_rows(self, per_set: np.ndarray) -> np.ndarray:
        """Each row's entry of `per_set`, in the rows' own order."""
        return self.unsorted(per_set[self.counts.codes])

    @cached_property
    def first_cases(self) -> Ints:
        """The row of each set's first case, in the rows' own order. Every set must have one."""
        cases = np.flatnonzero(self.counts.events > 0)
        if len(cases) > self.counts.count:
            cases = cases[np.searchsorted(cases, self.counts.starts[:-1])]
        return cases if self.order is None else self.order[cases]

    @property
    def has_both_outcomes(self) -> Mask:
        return np.asarray((self.counts.cases > 0) & (self.counts.cases < self.counts.sizes))

    @property
    def comparisons(self) -> float:
        """The cases, or in a set with fewer controls than cases, its controls."""
        return float(np.minimum(self.counts.cases, self.counts.sizes - self.counts.cases).sum())

    def differences(self, columns: Floats) -> Floats:
        """Columns × sorted rows: each value less that of its set's first case."""
        out, cases = np.empty(columns.shape), self.first_cases
        order = np.empty(0, np.intp) if self.order is None else self.order

        def fill(place: int) -> None:
            column = np.require(columns[place], np.float64, ["C", "W"])
            differences_from_cases(column, order, self.counts.starts, cases, out[place])

        over_columns(fill, range(len(columns)), columns.shape[1])
        return out

    def within(self, design: Design) -> Design:
        """The `differences` of an unscaled design."""
        if design.rows * design.width > MOST_VALUES:
            raise DataError(
                f"{design.rows:,} rows and {design.width:,} coefficients make more than {MOST_VALUES:,} values, which "
                "is the limit for a fit with strata(). Merge levels, or keep fewer controls in each set."
            )
        return Design.of(self.differences(design.to_array().T if len(design.codes) else design.dense))

    def varies(self, column: Column) -> Mask:
        """Whether each set has more than one value of a column."""
        values = self.sorted(column.codes if isinstance(column, Factor) else column)
        firsts = self.counts.starts[:-1]
        return np.asarray(np.maximum.reduceat(values, firsts) > np.minimum.reduceat(values, firsts))

    def constant_within(self, columns: Mapping[str, Column]) -> tuple[str, ...]:
        """The names of the columns that have one value in each set."""
        starts = self.counts.starts[: np.searchsorted(self.counts.starts, _FIRST_ROWS) + 1]
        rows = np.arange(starts[-1]) if self.order is None else self.order[: starts[-1]]
        first = Layout(rows, SetCounts(starts, self.counts.events, self.counts.trials))
        return tuple(name for name, own in columns.items() if not (first.varies(own).any() or self.varies(own).any()))


def layout_of(sets: Codes, events: Floats, trials: Floats, weights: Floats | None) -> Layout:
    """A row with a frequency stands for so many rows of the same set."""
    if weights is None and trials.max(initial=1.0) == 1:
        return Layout.of(sets, events, trials)
    copies = 1.0 if weights is None else weights
    return Layout.of(sets, np.rint(events * copies), np.rint(trials * copies))


def require_countable(response: Response, sets: Codes, weights: str | None, positions: Ints | None) -> None:
    """The likelihood counts the ways to place a set's cases, so they must be whole."""
    amounts = [] if response.spec.kind == "binary" else [response.events, response.trials]
    for values in amounts if response.weights is None else [*amounts, response.weights]:
        if len(wrong := np.flatnonzero(np.abs(values - np.rint(values)) > _WHOLE * np.maximum(values, 1))):
            raise DataError(
                f"strata() needs whole numbers of cases and controls, but the response or its weight is a fraction in "
                f"{ROWS}. Give 0/1 rows or counts, without sampling weights.",
                "fractional_cases",
                rows=wrong if positions is None else positions[wrong],
            )
    if response.weights is None or response.weights.max() == 1:
        return
    if not Layout.of(sets, response.events, response.trials).varies(response.weights).any():
        raise DataError(
            f"All rows of a set have the same {keyword('weights', weights)}, which may count sets or rows, and the two "
            "give different fits. If it counts sets, write each one out under its own label. If it counts rows, give "
            "them as counts, as in cbind(cases, controls).",
            "weights_of_sets",
            columns=[str(weights)],
        )


def in_uniform_sets(response: Response, sets: Codes, strata: str) -> tuple[Mask, Note] | None:
    """The rows of any sets that have only one outcome, and a note on them; an error if all sets do."""
    has_case, has_control = np.zeros((2, sets.max() + 1), dtype=bool)
    has_case[sets[response.events > 0]] = True
    has_control[sets[response.events < response.trials]] = True
    is_uniform = has_case != has_control
    if not is_uniform.any():
        return None
    kinds = {"no case": is_uniform & has_control, "only cases": is_uniform & has_case}
    causes = " and ".join(f"{which.sum():,} with {kind}" for kind, which in kinds.items() if which.any())
    rows = is_uniform[sets]
    if rows.all():
        raise DataError(
            f"No set of {strata} has both a case and a control ({causes}), so there is nothing to compare. Name the "
            "column that a case shares with its controls.",
            "no_informative_sets",
        )
    text = (
        f"Left out {is_uniform.sum():,} of {counted(np.sum(has_case | has_control), 'set')} "
        f"({counted(rows.sum(), 'row')}): {causes}. A set with one outcome says nothing of the effects."
    )
    return rows, Note(text, "uniform_sets")
