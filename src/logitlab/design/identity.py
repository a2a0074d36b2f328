"""Whether two results are about the same rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.numerics.arrays import Ints


@dataclass(frozen=True, eq=False)
class RowIdentity:
    """Some rows of a frame. `response` names the columns that hold their outcomes."""

    frame: pd.DataFrame
    rows: Ints
    response: tuple[str, ...]

    def matches(self, other: "RowIdentity") -> bool:
        """Whether these are the other's rows, in its order.

        Two tables can have equal outcomes and equal labels and yet be different, as when both are sorted by outcome.
        So one of the other columns that they share must agree too, whatever its units. Without any, labels decide.
        """
        if len(self.rows) != len(other.rows):
            return False
        if self.frame is other.frame:
            return np.array_equal(self.rows, other.rows)
        compared = False
        for name in self._other_columns().intersection(other._other_columns()):
            if self._equal_numbers(other, name):
                return True
            own, theirs = self._ranks(name), other._ranks(name)
            if own is not None and theirs is not None:
                if np.array_equal(own, theirs) or np.array_equal(own, theirs.max() - theirs):
                    return True
                compared = True
        return not compared and bool(self.frame.index[self.rows].equals(other.frame.index[other.rows]))

    def _other_columns(self) -> pd.Index:
        names = self.frame.columns
        return names[~names.duplicated(keep=False) & ~names.isin(self.response)]

    def _equal_numbers(self, other: "RowIdentity", name: str) -> bool:
        """The usual case, which needs no sorting."""
        own, theirs = (rows.frame[name].to_numpy()[rows.rows] for rows in (self, other))
        return (
            own.dtype.kind in "iuf"
            and theirs.dtype.kind in "iuf"
            and np.array_equal(own, theirs)
            and own.min() < own.max()
        )

    def _ranks(self, name: str) -> Ints | None:
        """Numbers by their order and labels by their first appearance; None if they cannot tell rows apart."""
        values = self.frame[name].iloc[self.rows]
        try:
            ranks, distinct = pd.factorize(values, sort=values.dtype.kind in "iuf")
        except (TypeError, NotImplementedError):  # The cells hold lists or the like.
            return None
        return np.asarray(ranks) if len(distinct) > 1 else None
