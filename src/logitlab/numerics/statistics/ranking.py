"""Events and non-events in order of a score, which is all that a ROC curve and its area depend on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats
from logitlab.numerics.runtime.compile import kernel
from logitlab.numerics.runtime.threads import over_columns


class Tally(NamedTuple):
    """The distinct scores from the lowest up, and how many events and non-events have each."""

    scores: Floats
    events: Floats
    others: Floats


@kernel
def _merge(
    ones: Floats, one_counts: Floats, zeros: Floats, zero_counts: Floats, n1: float, n0: float, out: Floats
) -> tuple[int, float, float, float]:
    """Walk both sorted lists, writing the tally to `out` unless that is empty. Empty counts mean one each.

    Returns the number of distinct scores, the AUC, and each class's mean squared placement about one half
    (DeLong et al. 1988). An event's placement is the share of non-events below it, ties counting half.
    """
    i = j = distinct = 0
    ones_below = zeros_below = area = one_squares = zero_squares = 0.0
    while i < len(ones) or j < len(zeros):
        score = ones[i] if j == len(zeros) or (i < len(ones) and ones[i] < zeros[j]) else zeros[j]
        here_ones = here_zeros = 0.0
        while i < len(ones) and ones[i] == score:
            here_ones += one_counts[i] if len(one_counts) else 1.0
            i += 1
        while j < len(zeros) and zeros[j] == score:
            here_zeros += zero_counts[j] if len(zero_counts) else 1.0
            j += 1
        beaten, beating = zeros_below + 0.5 * here_zeros, ones_below + 0.5 * here_ones
        area += here_ones * beaten
        one_squares += here_ones * (beaten - 0.5 * n0) ** 2
        zero_squares += here_zeros * (beating - 0.5 * n1) ** 2
        ones_below, zeros_below = ones_below + here_ones, zeros_below + here_zeros
        if out.size:
            out[0, distinct], out[1, distinct], out[2, distinct] = score, here_ones, here_zeros
        distinct += 1
    return distinct, area / (n1 * n0), one_squares / (n1 * n0 * n0), zero_squares / (n0 * n1 * n1)


@dataclass(frozen=True)
class Ranking:
    """Each class's scores, sorted, with their counts. Two sorts of bare numbers are far quicker than one argsort."""

    ones: Floats
    one_counts: Floats
    zeros: Floats
    zero_counts: Floats

    @staticmethod
    def of(scores: Floats, events: Any, others: Any) -> "Ranking":
        """`events` and `others` count each row's outcomes, and may be masks."""

        def ranked(counts: Any) -> tuple[Floats, Floats]:
            present = counts if counts.dtype == bool else counts > 0
            own = scores.compress(present)
            if counts.dtype == bool or np.count_nonzero(counts == 1) == len(own):
                own.sort()
                return own, ABSENT
            order = np.argsort(own)
            return own[order], counts.compress(present)[order]

        (ones, one_counts), (zeros, zero_counts) = over_columns(ranked, [events, others], len(scores))
        return Ranking(ones, one_counts, zeros, zero_counts)

    @property
    def sizes(self) -> tuple[float, float]:
        """The numbers of events and of non-events."""
        return float(self.one_counts.sum() or len(self.ones)), float(self.zero_counts.sum() or len(self.zeros))

    def _walk(self, out: Floats) -> tuple[int, float, float, float]:
        return _merge(self.ones, self.one_counts, self.zeros, self.zero_counts, *self.sizes, out)

    def area(self) -> tuple[float, float]:
        """The AUC and DeLong's standard error; NaN where a class is too small."""
        (n1, n0), (_, auc, one_squares, zero_squares) = self.sizes, self._walk(np.empty((0, 0)))
        if min(n1, n0) <= 1:
            return auc, np.nan
        centre = (auc - 0.5) ** 2
        return auc, float(np.sqrt(max((one_squares - centre) / (n1 - 1) + (zero_squares - centre) / (n0 - 1), 0.0)))

    def tally(self) -> Tally:
        out = np.empty((3, len(self.ones) + len(self.zeros)))
        return Tally(*out[:, : self._walk(out)[0]])
