"""Sorting rows by their codes."""

import numpy as np

from logitlab.numerics.arrays import Codes, Ints
from logitlab.numerics.runtime.compile import kernel


@kernel
def _counting_sort(codes: Codes, places: Ints, order: Ints, out: Ints) -> None:
    for i in range(len(order)):
        code = codes[order[i]]
        out[places[code]] = order[i]
        places[code] += 1


def sorted_by(codes: Codes, order: Ints) -> Ints:
    """`order`, sorted by the rows' codes in linear time. Ties keep their places."""
    counts, out = np.bincount(codes), np.empty_like(order)
    _counting_sort(codes, np.cumsum(counts) - counts, order, out)
    return out
