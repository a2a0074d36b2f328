"""The leading correction to the log-likelihood of expectation propagation (Opper, Paquet and Winther 2013).

Propagation matches two moments of each site, and misses that the skews of correlated sites add up. With a site's skew
a = (third cumulant) / variance³, the correction is the sum over all pairs of sites of a a' covariance³ / 6.

Only rows that share a group are noticeably correlated, and we take the covariance that runs through the effects which
they share. That is exact for nested groups. It is then r·r', where r is a row's covariance with those effects after
whitening them, so a group's pairs sum to the squared length of the tensor Σ a r⊗r⊗r. No pair is ever visited.
"""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.groups.cells import lies_within
from logitlab.numerics.groups.effects import Effects
from logitlab.numerics.linalg import cholesky
from logitlab.numerics.linalg.sorting import sorted_by
from logitlab.numerics.runtime.compile import kernel, step


class PairSum(NamedTuple):
    """One sum over the pairs within some groups, which counts `times` times.

    Group g is the rows `order[starts[g]:starts[g + 1]]`. Their covariance runs through the effects `shared`, whose own
    covariance lies at `slots[g]` in the pattern.
    """

    times: float
    order: Ints
    starts: Ints
    shared: Ints
    slots: Codes


class PairGradient(NamedTuple):
    """Derivatives in each row's skew, in its covariance with each of its effects, and in the effects' covariance."""

    by_skew: Floats
    by_covariance: Floats
    by_inverse: Floats


def pair_sums(effects: Effects) -> list[PairSum]:
    """Sums that count each pair of rows once, by the effects that it shares.

    Rows may share one factor's group, two factors' groups, or all. A pair that shares more is also within the coarser
    groups, so what those gave it is taken back.
    """
    columns = effects.columns
    partitions: dict[frozenset[int], Codes] = {}

    def add(codes: Codes) -> None:
        shared = frozenset(effect for effect, own in enumerate(columns) if lies_within(codes, own))
        partitions.setdefault(shared, codes)

    for own in columns:
        add(own)
    for first, second in combinations(list(partitions.values()), 2):
        both = first.astype(np.int64) * effects.pattern.size + second
        add(np.unique(both, return_inverse=True)[1].astype(np.int32))
    add(np.arange(columns.shape[1], dtype=np.int32))

    sums: list[PairSum] = []
    added: dict[frozenset[int], Counter[frozenset[int]]] = {}  # What sharing these effects adds to sharing fewer.
    for shared in sorted(partitions, key=len):
        counts = Counter([shared])
        for fewer in added:
            if fewer < shared:
                counts.subtract(added[fewer])
        added[shared] = counts
        sums += [_pair_sum(effects, partitions[shared], sorted(own), times) for own, times in counts.items() if times]
    return sums


def _pair_sum(effects: Effects, codes: Codes, shared: list[int], times: int) -> PairSum:
    cell_of = effects.cells.cell_of
    order = sorted_by(codes[cell_of], np.arange(len(cell_of)))
    heads = np.flatnonzero(np.diff(codes[cell_of[order]], prepend=-1))
    slots = np.array([[effects.slots[a][b][cell_of[order[heads]]] for b in shared] for a in shared])
    starts = np.append(heads, len(order))
    return PairSum(float(times), order, starts, np.array(shared), np.ascontiguousarray(slots.transpose(2, 0, 1)))


@step
def _whiten(root: Floats, covariance: Floats, shared: Ints, row: int, out: Floats) -> None:
    for a in range(len(shared)):
        out[a] = 0.0
        for b in range(a + 1):
            out[a] += root[b, a] * covariance[shared[b], row]


@kernel
def add_pairs(pairs: PairSum, skew: Floats, covariance: Floats, inverse: Floats, gradient: PairGradient) -> float:
    """Return Σ a a' (r·r')³ / 12 over ordered pairs of rows, a row with itself too, and add to its `gradient`.

    `covariance` (Q × rows) is that of each row with its effects, c. With RR' the inverse of theirs, r = R'c.
    """
    times, order, starts, shared, slots = pairs
    by_skew, by_covariance, by_inverse = gradient
    size, total = len(shared), 0.0
    block, lower, root = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    tensor, r, by_r, regression = np.empty((size * size, size)), np.empty(size), np.empty(size), np.empty(size)
    for group in range(len(starts) - 1):
        for a in range(size):
            for b in range(size):
                block[a, b] = inverse[slots[group, a, b]]
                for c in range(size):
                    tensor[a * size + b, c] = 0.0
        cholesky.factorize(block, 0.0, 0.0, lower)
        cholesky.invert_transposed(lower, root)
        for place in range(starts[group], starts[group + 1]):
            row = order[place]
            _whiten(root, covariance, shared, row, r)
            for a in range(size):
                for b in range(size):
                    for c in range(size):
                        tensor[a * size + b, c] += skew[row] * r[a] * r[b] * r[c]
        for place in range(starts[group], starts[group + 1]):
            row, with_all = order[place], 0.0
            _whiten(root, covariance, shared, row, r)
            for a in range(size):
                contracted = 0.0
                for b in range(size):
                    for c in range(size):
                        contracted += tensor[a * size + b, c] * r[b] * r[c]
                with_all += contracted * r[a]
                by_r[a] = times * skew[row] * contracted / 2
            total += times * skew[row] * with_all / 12
            by_skew[row] += times * with_all / 6
            for a in range(size):
                by_c = regression[a] = 0.0
                for b in range(a, size):
                    by_c += root[a, b] * by_r[b]
                    regression[a] += root[a, b] * r[b]
                by_covariance[shared[a], row] += by_c
                for b in range(a + 1):  # The group's sum is symmetric, so one triangle gives it.
                    by_inverse[slots[group, a, b]] -= by_c * regression[b] / 2
    return total
