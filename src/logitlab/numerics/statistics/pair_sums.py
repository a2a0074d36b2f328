"""Sums over pairs of rows j and k of w_j w_k' (1 - exp(-r_j · r_k)), with r a row of `moves` and w of `weights`.

No matrix of all the pairs is made. They are taken a tile at a time, and only on one side of the diagonal.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_jobs

# The rows and the columns of a tile, which stays in cache.
_HEIGHT, _WIDTH = 64, 1024
_TITLE = "Summing over pairs of groups"


def merged(moves: Floats, weights: Floats, sets: Ints) -> tuple[Floats, Floats, Ints]:
    """The rows sorted by set, with those of one set that move alike as one. That changes no sum."""
    distinct, places = np.unique(np.column_stack([sets, moves]), axis=0, return_inverse=True)
    return (
        np.ascontiguousarray(distinct[:, 1:]),
        sums_by(places.ravel(), weights, len(distinct)),
        distinct[:, 0].astype(np.intp),
    )


def sums_by(sets: Ints, values: Floats, size: int) -> Floats:
    """The sum of the rows of `values` in each of `size` sets."""
    sums = np.zeros((size, *values.shape[1:]))
    np.add.at(sums, sets, values)
    return sums


def _tiles(moves: Floats, rows: slice, stop: int) -> Iterator[tuple[slice, Floats]]:
    """The pairs of these rows with themselves, at half their value, and with the later rows up to `stop`."""
    own = -moves[rows]
    later = (slice(start, min(start + _WIDTH, stop)) for start in range(rows.stop, stop, _WIDTH))
    for columns in (rows, *later):
        tile = own @ moves[columns].T
        np.subtract(1.0, np.exp(tile, out=tile), out=tile)
        yield columns, tile / 2 if columns is rows else tile


def between_sets(moves: Floats, weights: Floats, sets: Ints, size: int) -> Floats:
    """The sum for each pair of sets (size × weights × size × weights). The rows are sorted by set."""
    count, width = weights.shape
    starts = np.flatnonzero(np.diff(sets, prepend=-1))
    edges = np.union1d(starts, [*range(0, count, _HEIGHT), count])
    strips = [slice(start, stop) for start, stop in pairwise(edges.tolist())]

    def of_strip(_: None, rows: slice) -> Floats:
        with_each_row = np.zeros((width, count))
        for columns, tile in _tiles(moves, rows, count):
            with_each_row[:, columns] = weights[rows].T @ tile
        return np.add.reduceat(with_each_row[:, :, None] * weights, starts, axis=1)

    half = np.zeros((size, width, size, width))
    for rows, sums in zip(strips, run_jobs(of_strip, None, strips, title=_TITLE), strict=True):
        half[sets[rows.start]][:, sets[starts]] += sums
    return np.asarray(half + half.transpose(2, 3, 0, 1))


def within_sets(moves: Floats, weights: Floats, sets: Ints, size: int) -> Floats:
    """The sum over the pairs within each set (size × weights × weights). The rows are sorted by set."""
    count, width = weights.shape

    def of_strip(_: None, start: int) -> Floats:
        rows = slice(start, min(start + _HEIGHT, count))
        end_of_last_set = int(np.searchsorted(sets, sets[rows.stop - 1], side="right"))
        partners = np.zeros((rows.stop - start, width))
        for columns, tile in _tiles(moves, rows, end_of_last_set):
            if sets[start] != sets[columns.stop - 1]:
                tile *= sets[rows, None] == sets[columns]
            partners += tile @ weights[columns]
        return weights[rows, :, None] * partners[:, None]

    by_row = run_jobs(of_strip, None, range(0, count, _HEIGHT), title=_TITLE)
    half = sums_by(sets, np.concatenate([np.empty((0, width, width)), *by_row]), size)
    return np.asarray(half + half.mT)
