"""Sparse LDL' with a dense trailing block, and the entries of the inverse that lie in its pattern.

A matrix is one flat array: its diagonal, the sparse columns below the diagonal, and then the trailing block,
column by column. The trailing block keeps its own diagonal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.linalg import dense
from logitlab.numerics.linalg.sorting import sorted_by
from logitlab.numerics.runtime.compile import kernel

# The largest trailing block. The sparse columns may cost as much again.
MOST_DENSE = 5000
# How much faster the dense block does an operation than an indexed loop, and what calling it costs, in such operations.
_DENSE_SPEED = 20.0
_DENSE_OVERHEAD = 10_000.0


class TooDenseError(Exception):
    """The factor would fill in beyond the limit."""


class _Entries(NamedTuple):
    """The entries (upper, lower) below the diagonal, and the `order` that sorts them by row."""

    lower: Codes
    upper: Codes
    order: Ints


@kernel
def _trace_rows(entries: _Entries, tail: int, most: int, ends: Ints, rows: Codes, slots: Codes) -> bool:
    """Walk the elimination tree from each entry, row by row, moving `ends` on for each entry of L.

    If there are `rows`, record the entries and where the given ones lie. False means more than `most` entries.
    """
    lower, upper, order = entries
    parent, seen = np.empty(len(ends), np.int32), np.empty(len(ends), np.int32)
    for column in range(len(ends)):
        parent[column] = seen[column] = -1
    for entry in order:
        row, column = upper[entry], lower[entry]
        while column < row and column < tail and seen[column] != row:
            seen[column] = row
            if len(rows):
                rows[ends[column]] = row
            ends[column] += 1
            most -= 1
            if parent[column] < 0:
                parent[column] = row
            column = parent[column]
        if most < 0:
            return False
        slots[entry] = ends[lower[entry]] - 1
    return True


@kernel
def _eliminate(starts: Ints, rows: Codes, size: int, matrix: Floats) -> None:
    """Replace the sparse columns by D and L, and the trailing block by its Schur complement."""
    tail = len(starts) - 1
    for j in range(tail):
        inverse, stop = 1.0 / matrix[j], np.uint64(starts[j + 1])
        for a in range(np.uint64(starts[j]), stop):
            column, value = rows[a], matrix[a]
            share = value * inverse
            if column >= tail:
                target = matrix[starts[tail] + (column - tail) * (size - tail) - tail :]
                for b in range(a, stop):
                    target[np.uint32(rows[b])] -= share * matrix[b]
            else:
                matrix[column] -= share * value
                place = starts[column]
                for b in range(a + np.uint64(1), stop):
                    while rows[place] != rows[b]:
                        place += 1
                    matrix[place] -= share * matrix[b]
            matrix[a] = share


@kernel
def _forward(starts: Ints, rows: Codes, factor: Floats, vector: Floats) -> None:
    for j in range(len(starts) - 1):
        value = vector[j]
        for a in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            vector[np.uint32(rows[a])] -= factor[a] * value
        vector[j] = value / factor[j]


@kernel
def _backward(starts: Ints, rows: Codes, factor: Floats, vector: Floats) -> None:
    for j in range(len(starts) - 2, -1, -1):
        total = 0.0
        for a in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += factor[a] * vector[np.uint32(rows[a])]
        vector[j] -= total


@kernel
def _takahashi(starts: Ints, rows: Codes, size: int, factor: Floats, inverse: Floats) -> None:
    """Fill the sparse columns of `inverse`, which start at zero, from its trailing block."""
    tail = len(starts) - 1
    for j in range(tail - 1, -1, -1):
        diagonal, stop = 1.0 / factor[j], np.uint64(starts[j + 1])
        for a in range(np.uint64(starts[j]), stop):
            column, share = rows[a], factor[a]
            if column >= tail:
                source = inverse[starts[tail] + (column - tail) * (size - tail) - tail :]
                total = source[column] * share
                for b in range(a + np.uint64(1), stop):
                    value = source[np.uint32(rows[b])]
                    total += value * factor[b]
                    inverse[b] -= value * share
            else:
                total, place = inverse[column] * share, starts[column]
                for b in range(a + np.uint64(1), stop):
                    while rows[place] != rows[b]:
                        place += 1
                    total += inverse[place] * factor[b]
                    inverse[b] -= inverse[place] * share
            inverse[a] -= total
            diagonal -= inverse[a] * share
        inverse[j] = diagonal


@dataclass(frozen=True)
class Pattern:
    """Column j of the first `tail` has its entries at `starts[j]` to `starts[j + 1]`, in the `rows` there."""

    size: int
    starts: Ints
    rows: Codes
    diagonal: Codes

    @property
    def tail(self) -> int:
        return len(self.starts) - 1

    def identity(self) -> Floats:
        matrix = np.zeros(self.starts[-1] + (self.size - self.tail) ** 2)
        matrix[: self.tail] = 1.0
        matrix[self.diagonal[self.tail :]] = 1.0
        return matrix

    def _block(self, matrix: Floats) -> Floats:
        return matrix[self.starts[-1] :].reshape(self.size - self.tail, -1)

    def factorize(self, matrix: Floats) -> float:
        """Factor a positive definite matrix in place, and return the log of its determinant."""
        _eliminate(self.starts, self.rows, self.size, matrix)
        total = float(np.add.reduce(np.log(matrix[: self.tail])))
        return total + dense.factorize(self._block(matrix)) if self.tail < self.size else total

    def solve(self, factor: Floats, vector: Floats) -> Floats:
        out = vector.copy()
        _forward(self.starts, self.rows, factor, out)
        if self.tail < self.size:
            dense.solve(self._block(factor), out[self.tail :])
        _backward(self.starts, self.rows, factor, out)
        return out

    def inverse(self, factor: Floats) -> Floats:
        """The entries of the inverse that lie in the pattern."""
        inverse = np.zeros(len(factor))
        if self.tail < self.size:
            dense.invert(self._block(factor), self._block(inverse))
        _takahashi(self.starts, self.rows, self.size, factor, inverse)
        return inverse


def find_pattern(size: int, lower: Codes, upper: Codes) -> tuple[Pattern, Codes]:
    """The factor's pattern where the entries (upper, lower) below the diagonal are not zero, and their places."""
    slots, no_rows = np.empty(len(lower), np.int32), np.empty(0, np.int32)
    if not len(lower):
        return Pattern(size, np.full(size + 1, size), no_rows, np.arange(size, dtype=np.int32)), slots
    entries, most = _Entries(lower, upper, sorted_by(upper, np.arange(len(upper)))), MOST_DENSE**2 + 4 * len(lower)
    counts = np.zeros(size, np.intp)
    if not _trace_rows(entries, size, most, counts, no_rows, slots):
        raise TooDenseError
    tail = _cheapest_tail(counts)
    starts = tail + np.concatenate([[0], np.cumsum(counts[:tail])])
    rows = np.zeros(starts[-1], np.int32)
    counts[:tail] = starts[:-1]
    _trace_rows(entries, tail, most, counts, rows, slots)
    width, diagonal, last = size - tail, np.arange(size, dtype=np.int32), lower >= tail
    slots[last] = starts[-1] + (lower[last] - tail) * width + upper[last] - tail
    diagonal[tail:] = starts[-1] + np.arange(width) * (width + 1)
    return Pattern(size, starts, rows, diagonal), slots


def _cheapest_tail(counts: Ints) -> int:
    """Where the dense block should start, given the number of entries in each column."""
    widths = np.arange(len(counts), -1, -1.0)
    costs = np.concatenate([[0.0], np.cumsum(np.square(counts, dtype=np.float64))])
    costs += widths**3 / (3 * _DENSE_SPEED) + widths**2 + np.where(widths > 0, _DENSE_OVERHEAD, 0.0)
    tail = int(np.argmin(np.where(widths <= MOST_DENSE, costs, np.inf)))
    if costs[tail] > 2 * MOST_DENSE**3 / (3 * _DENSE_SPEED):
        raise TooDenseError
    return tail
