"""The group effects of a model as the columns of one sparse matrix."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.groups.cells import Cells
from logitlab.numerics.linalg.sparse import Pattern, find_pattern
from logitlab.numerics.runtime.compile import kernel


@dataclass(frozen=True)
class Effects:
    """A row has Q effects. In cell c, effect a is unknown number `columns[a, c]`.

    `slots[a][b][c]` is where the product of effects a and b goes in a matrix of the `pattern`. The methods take
    `values` (Q × rows), which are the non-zero entries of the matrix V.
    """

    cells: Cells
    columns: Codes
    slots: list[list[Codes]]
    pattern: Pattern

    def add_times(self, values: Floats, vector: Floats, out: Floats) -> Floats:
        """out += Vu"""
        for columns, row in zip(self.columns, values, strict=True):
            self.cells.spread(columns, vector, row, out)
        return out

    def add_transposed_times(self, values: Floats, vector: Floats, out: Floats) -> Floats:
        """out += V'r"""
        for columns, row in zip(self.columns, values, strict=True):
            self.cells.collect(columns, row, vector, out)
        return out

    def precision(self, values: Floats, weights: Floats, scratch: Floats) -> Floats:
        """V'WV + I"""
        return self.add_squares(values, weights, self.pattern.identity(), scratch)

    def add_squares(self, values: Floats, weights: Floats, matrix: Floats, scratch: Floats | None = None) -> Floats:
        """matrix += V'WV"""
        for a, slots in enumerate(self.slots):
            weighted = np.multiply(values[a], weights, out=scratch)
            for b in range(a + 1):
                self.cells.collect(slots[b], weighted, values[b], matrix)
        return matrix

    def add_products(self, left: Floats, values: Floats, matrix: Floats) -> Floats:
        """matrix += (L'V + V'L) / 2, where L has the entries `left` in V's places."""
        for a, slots in enumerate(self.slots):
            half = left[a] / 2
            for b, places in enumerate(slots):
                self.cells.collect(places, left[a] if a == b else half, values[b], matrix)
        return matrix

    def times_rows(self, matrix: Floats, values: Floats) -> Floats:
        """The entries of VM that lie in V's places (Q × rows)."""
        out = np.zeros(values.shape)
        for slots, own in zip(self.slots, out, strict=True):
            for places, row in zip(slots, values, strict=True):
                self.cells.spread(places, matrix, row, own)
        return out

    def row_products(self, values: Floats, matrix: Floats) -> Floats:
        """The diagonal of VMV'. If M is the effects' covariance, these are the variances of the rows' predictors."""
        return np.asarray(np.einsum("an,an->n", self.times_rows(matrix, values), values))


def arrange_effects(cells: Cells, sizes: list[int], widths: list[int]) -> Effects:
    """Number the unknowns factor by factor, where each has `sizes` groups with `widths` effects."""
    blocks, size = [], 0
    for codes, groups, width in zip(cells.groups, sizes, widths, strict=True):
        blocks.append(size + codes * width + np.arange(width)[:, None])
        size += groups * width
    columns = np.concatenate(blocks).astype(np.int32)
    pairs = list(combinations(range(len(columns)), 2))
    earlier, later = columns[[a for a, _ in pairs]].ravel(), columns[[b for _, b in pairs]].ravel()
    pattern, places = find_pattern(size, earlier, later)
    slots = [[diagonal] * len(columns) for diagonal in pattern.diagonal[columns]]
    for (a, b), found in zip(pairs, places.reshape(-1, columns.shape[1]), strict=True):
        slots[a][b] = slots[b][a] = found
    return Effects(cells, columns, slots, pattern)


@kernel
def add_effects(effects: Floats, places: Ints, covariates: Floats, eta: Floats) -> None:
    """eta[r, row] += effects[r, the row's place] · covariates[:, row]"""
    for r in range(len(eta)):
        for a in range(len(covariates)):
            for i in range(len(places)):
                eta[r, i] += effects[r, np.uintp(places[i]), a] * covariates[a, i]
