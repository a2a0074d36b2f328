"""Whether two results are about the same rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from logitlab.numerics.arrays import Ints

_MOST_COLUMNS_COMPARED, _MOST_COLUMNS_SCANNED = 7, 12
_FEW = 0.1


@dataclass(frozen=True, eq=False)
class RowIdentity:
    """Some rows of a frame. `response` names the columns that hold their outcomes."""

    frame: pd.DataFrame
    rows: Ints
    response: tuple[str, ...]

    def matches(self, other: "RowIdentity") -> bool:
        """Whether these are the other's rows, in its order.

        Two tables can have equal outcomes and equal labels and yet be different, as when both are sorted by outcome.
        So at least half of the other columns that they share must agree, whatever their units. Without any, labels
        decide.
        """
        if len(self.rows) != len(other.rows):
            return False
        if self.frame.index.is_(other.frame.index):  # Two views of one table, perhaps with changed columns.
            return np.array_equal(self.rows, other.rows)
        own_labels, their_labels = self.frame.index[self.rows], other.frame.index[other.rows]
        if _differ_in_a_few(own_labels, their_labels):
            return False
        shared = self._other_columns().intersection(other._other_columns())
        if self._has_other_rows(other, shared):
            return False
        verdicts = (verdict for name in shared if (verdict := self._agrees(other, name)) is not None)
        votes = list(islice(verdicts, _MOST_COLUMNS_COMPARED))
        return 2 * sum(votes) >= len(votes) if votes else bool(own_labels.equals(their_labels))

    def _has_other_rows(self, other: "RowIdentity", names: pd.Index) -> bool:
        """Whether two columns differ in just the same few places. An edit would seldom do that."""
        seen = set()
        for name in [name for name in names if self._are_numbers(other, name)][:_MOST_COLUMNS_SCANNED]:
            own, theirs = self._values(name), other._values(name)
            places = np.flatnonzero(own != theirs)
            places = places[~np.isnan(own[places]) & ~np.isnan(theirs[places])]
            if 0 < len(places) <= _FEW * len(own):
                if places.tobytes() in seen:
                    return True
                seen.add(places.tobytes())
        return False

    def _are_numbers(self, other: "RowIdentity", name: str) -> bool:
        return all(
            isinstance(dtype := rows.frame[name].dtype, np.dtype) and dtype.kind in "iuf" for rows in (self, other)
        )

    def _values(self, name: str) -> Any:
        values = self.frame[name].to_numpy()
        return values if self._is_whole_frame else values[self.rows]

    @cached_property
    def _is_whole_frame(self) -> bool:
        return np.array_equal(self.rows, np.arange(len(self.frame)))

    def _agrees(self, other: "RowIdentity", name: str) -> bool | None:
        """None if the column cannot tell."""
        if self._equal_numbers(other, name):
            return True
        own, theirs = self._ranks(name), other._ranks(name)
        if own is None or theirs is None:
            return None
        return np.array_equal(own, theirs) or np.array_equal(own, theirs.max() - theirs)

    def _other_columns(self) -> pd.Index:
        names = self.frame.columns
        return names[~names.duplicated(keep=False) & ~names.isin(self.response)]

    def _equal_numbers(self, other: "RowIdentity", name: str) -> bool:
        """The usual case, which needs no sorting."""
        if not self._are_numbers(other, name):
            return False
        own = self._values(name)
        return np.array_equal(own, other._values(name)) and own.min() < own.max()

    def _ranks(self, name: str) -> Ints | None:
        """Numbers by their order and labels by their first appearance; None if they cannot tell rows apart."""
        values = self.frame[name].iloc[self.rows]
        try:
            ranks, distinct = pd.factorize(values, sort=values.dtype.kind in "iuf")
        except (TypeError, NotImplementedError):  # The cells hold lists or the like.
            return None
        return np.asarray(ranks) if len(distinct) > 1 else None


def _differ_in_a_few(own: pd.Index, theirs: pd.Index) -> bool:
    """As the labels of two parts of one table do. Rows that were numbered afresh say nothing."""
    afresh = pd.RangeIndex(len(own))
    if own.equals(theirs) or own.equals(afresh) or theirs.equals(afresh):
        return False
    return bool(np.mean(own.to_numpy(object) == theirs.to_numpy(object)) > 0.5)
