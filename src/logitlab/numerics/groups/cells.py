"""Rows sorted into cells, each of which holds the rows that share all their groups."""

from dataclasses import dataclass

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.linalg.sorting import sorted_by
from logitlab.numerics.runtime.compile import kernel

# With fewer rows to a cell, starting a vectorized loop for each costs more than it saves.
SHORT_CELL = 8


@kernel
def spread(starts: Ints, cell_of: Codes, index: Codes, values: Floats, factor: Floats, out: Floats) -> None:
    """out[row] += factor[row] * values[index[the row's cell]]"""
    if len(out) < SHORT_CELL * len(index):
        for i in range(len(out)):
            out[i] += factor[i] * values[np.uint32(index[np.uint32(cell_of[i])])]
    else:
        for cell in range(len(index)):
            value = values[index[cell]]
            for row in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                out[row] += factor[row] * value


@kernel
def collect(starts: Ints, cell_of: Codes, index: Codes, left: Floats, right: Floats, out: Floats) -> None:
    """out[index[the row's cell]] += left[row] * right[row]"""
    if len(left) < SHORT_CELL * len(index):
        for i in range(len(left)):
            out[np.uint32(index[np.uint32(cell_of[i])])] += left[i] * right[i]
    else:
        for cell in range(len(index)):
            total = 0.0
            for row in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                total += left[row] * right[row]
            out[index[cell]] += total


@kernel
def dot(left: Floats, right: Floats) -> float:
    """BLAS would wake its threads for this, which costs more than the sum."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@dataclass(frozen=True)
class Cells:
    """`order` sorts the rows (None if they are sorted), and then cell c is rows `starts[c]` to `starts[c + 1]`.

    `groups` holds each cell's code in each factor.
    """

    order: Ints | None
    starts: Ints
    cell_of: Codes
    groups: Codes

    def spread(self, index: Codes, values: Floats, factor: Floats, out: Floats) -> None:
        spread(self.starts, self.cell_of, index, values, factor, out)

    def collect(self, index: Codes, left: Floats, right: Floats, out: Floats) -> None:
        collect(self.starts, self.cell_of, index, left, right, out)


def enclosing(inner: Codes, outer: Codes, size: int) -> Codes | None:
    """For each of `size` inner groups, the outer group that holds it (0 if it has no rows); None if they cross."""
    home = np.zeros(size, np.int32)
    home[inner] = outer
    return home if (home[inner] == outer).all() else None


def lies_within(inner: Codes, outer: Codes) -> bool:
    return enclosing(inner, outer, int(inner.max()) + 1) is not None


def compacted(codes: Codes, size: int) -> tuple[Ints, Codes]:
    """Which of `size` groups have rows, and each row's place among those."""
    present = np.bincount(codes, minlength=size) > 0
    return np.flatnonzero(present), codes if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[codes]


def find_cells(factors: list[Codes], sizes: list[int]) -> Cells:
    """Sort by the last factor, and within it by the earlier ones. Each has `sizes` groups, all of them used."""
    order, rows = None, len(factors[0])
    changes = [codes[1:] != codes[:-1] for codes in factors]
    if any(np.count_nonzero(change) >= size for change, size in zip(changes, sizes, strict=True)):
        order = np.arange(rows)
        for codes in factors:
            order = sorted_by(codes, order)
        factors = [codes[order] for codes in factors]
        changes = [codes[1:] != codes[:-1] for codes in factors]
    starts = np.concatenate([[0], np.flatnonzero(np.logical_or.reduce(changes)) + 1, [rows]])
    cell_of = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    return Cells(order, starts, cell_of, np.array([codes[starts[:-1]] for codes in factors]))
