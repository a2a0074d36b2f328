"""A design matrix that keeps large factors as codes."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints, RowIndex
from logitlab.numerics.linalg import blocks
from logitlab.numerics.runtime.threads import over_rows


@dataclass(frozen=True)
class Design:
    """A matrix X of `width` columns, some stored whole and the rest indicators stored as codes.

    Column `positions[j]` is `(dense[j] - shift[j]) * scale[j]`, so that a centred view needs no copy. Each row
    of `codes` is one term: for each row of data, the column that holds its 1, or -1 if none does.
    """

    dense: Floats
    shift: Floats
    scale: Floats
    positions: Ints
    codes: Codes
    width: int

    @staticmethod
    def of(dense: Floats, positions: Ints | None = None, codes: Codes | None = None, width: int = 0) -> "Design":
        """The design whose dense columns are the rows of `dense`, unscaled."""
        columns, rows = dense.shape
        return Design(
            np.ascontiguousarray(dense, dtype=np.float64),
            np.zeros(columns),
            np.ones(columns),
            np.arange(columns) if positions is None else positions,
            np.empty((0, rows), np.int32) if codes is None else codes,
            width or columns,
        )

    @property
    def rows(self) -> int:
        return int(self.dense.shape[1])

    @cached_property
    def arrays(self) -> blocks.DesignArrays:
        return blocks.DesignArrays(self.dense, self.shift, self.scale, self.positions, self.codes)

    def take(self, rows: RowIndex) -> "Design":
        """A copy of some rows."""
        if isinstance(rows, slice):
            dense, codes = self.dense[:, rows].copy(), self.codes[:, rows].copy()
        else:
            index = np.flatnonzero(rows) if rows.dtype == bool else rows
            dense, codes = self.dense.take(index, axis=1), self.codes.take(index, axis=1)
        return Design(dense, self.shift, self.scale, self.positions, codes, self.width)

    def select(self, columns: Ints) -> "Design":
        """A copy of some columns, in the order given."""
        new_position = np.full(self.width + 1, -1)  # The extra entry maps the code -1 to itself.
        new_position[columns] = np.arange(len(columns))
        kept = np.flatnonzero(new_position[self.positions] >= 0)
        codes = new_position.astype(np.int32)[self.codes]
        return Design(
            self.dense[kept],
            self.shift[kept],
            self.scale[kept],
            new_position[self.positions[kept]],
            codes[(codes >= 0).any(axis=1)],
            len(columns),
        )

    def appended(self, columns: Floats) -> "Design":
        """A copy with the rows of `columns` as further columns."""
        extra = len(columns)
        return replace(
            self,
            dense=np.concatenate([self.dense, columns]),
            shift=np.append(self.shift, np.zeros(extra)),
            scale=np.append(self.scale, np.ones(extra)),
            positions=np.append(self.positions, self.width + np.arange(extra)),
            width=self.width + extra,
        )

    def to_array(self) -> Floats:
        """X written out, rows by columns. For few rows only: every indicator becomes a column."""
        matrix = np.zeros((self.width + 1, self.rows))
        matrix[self.positions] = (self.dense - self.shift[:, None]) * self.scale[:, None]
        for term in self.codes:
            matrix[term, np.arange(self.rows)] = 1.0
        return matrix[:-1].T

    def times(self, coef: Floats, offset: Floats | None = None) -> Floats:
        """Xb + offset"""
        out = np.zeros(self.rows) if offset is None else offset.copy()
        coef = np.array(coef, dtype=np.float64)
        over_rows(lambda start, stop: blocks.predictor_pass(self.arrays, coef, start, stop, out), self.rows)
        return out

    def transposed_times(self, vector: Floats) -> Floats:
        """X'v"""
        vector = np.require(vector, np.float64, ["C", "W"])

        def part(start: int, stop: int) -> Floats:
            out = np.zeros(self.width)
            blocks.vector_pass(self.arrays, vector, start, stop, out)
            return out

        return reduce(np.add, over_rows(part, self.rows))

    def sums_by(self, groups: Codes, size: int, vector: Floats) -> Floats:
        """X'v within each of `size` groups, one row a group."""
        groups, vector = np.require(groups, np.int32, ["C", "W"]), np.require(vector, np.float64, ["C", "W"])

        def part(start: int, stop: int) -> Floats:
            out = np.zeros((size, self.width))
            blocks.grouped_pass(self.arrays, groups, vector, start, stop, out)
            return out

        return part(0, self.rows) if 4 * size * self.width > self.rows else reduce(np.add, over_rows(part, self.rows))

    def gram(self, weights: Floats | None = None) -> Floats:
        """X'WX"""
        diagonal = np.ones(self.rows) if weights is None else np.require(weights, np.float64, ["C", "W"])

        def part(start: int, stop: int) -> Floats:
            out = np.empty((self.width, self.width))
            blocks.gram_pass(self.arrays, diagonal, start, stop, out)
            return out

        return reduce(np.add, over_rows(part, self.rows))

    def row_variances(self, root: Floats) -> Floats:
        """x'Vx for each row x, where V = root root'.

        Working from the root loses half as many digits as V itself would on raw years or map coordinates.
        """
        rest = np.empty((0, 0))
        if len(self.codes):
            # Turned so that the dense columns reach only the first directions, the others are a table look-up.
            turned = root @ np.linalg.qr(root[self.positions].T, mode="complete").Q
            root, remainder = turned[:, : len(self.positions)], turned[:, len(self.positions) :]
            rest = remainder @ remainder.T
        directions, out = np.array(root.T, order="C"), np.zeros(self.rows)
        over_rows(lambda start, stop: blocks.variance_pass(self.arrays, directions, rest, start, stop, out), self.rows)
        return out
