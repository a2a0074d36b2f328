"""Several piecewise cubics with the same knots, evaluated together."""

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.compile import kernel
from logitlab.numerics.runtime.threads import over_rows

_BLOCK = 256


@kernel
def _fill(starts: Floats, powers: Floats, x: Floats, start: int, stop: int, out: Floats) -> None:
    pieces, distances = np.empty(_BLOCK, np.uintp), np.empty(_BLOCK)
    for first in range(start, stop, _BLOCK):
        count = _BLOCK if first + _BLOCK < stop else stop - first
        for i in range(count):
            value, piece, remaining = x[first + i], 0, len(starts)
            while remaining > 1:  # A binary search without a branch that depends on the data.
                half = remaining // 2
                piece += half * (starts[np.uintp(piece + half)] <= value)
                remaining -= half
            pieces[i], distances[i] = piece, value - starts[piece]
        for j in range(len(out)):
            own, column = powers[j], out[j, first:]
            for i in range(count):
                at, t = pieces[i], distances[i]
                column[i] = own[at, 0] + t * (own[at, 1] + t * (own[at, 2] + t * own[at, 3]))


def piecewise_cubics(starts: Floats, powers: Floats, x: Floats) -> Floats:
    """One row a function. `powers[j, piece]` multiply 1, t, t² and t³, where t is x less the piece's start.

    A value belongs to the last piece that starts at or below it, or else to the first.
    """
    starts, powers, x = (np.require(array, np.float64, ["C", "W"]) for array in (starts, powers, x))
    out = np.empty((len(powers), len(x)))
    over_rows(lambda start, stop: _fill(starts, powers, x, start, stop, out), len(x))
    return out
