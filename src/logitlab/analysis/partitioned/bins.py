"""Events and non-events counted in narrow bins of probability, in tables that can be joined."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from logitlab.analysis.scoring.scored import Scored
from logitlab.design.columns import Factor
from logitlab.numerics.arrays import Floats, Mask

# Bins are widened until no more than this many are in use. With so few distinct probabilities, nothing is lost.
MOST_BINS = 250_000
# The widest bin spans a 64th of a doubling of the odds, however many groups there are.
_WIDEST = 46


class Bins(NamedTuple):
    """Each bin's group, its least and greatest probability, its counts, and its expected number of events.

    A bin holds the odds whose bit patterns differ only in the last `shift` bits, so bins are about equally wide on
    the log-odds scale and narrow ones nest in wide ones. None straddles the `threshold`.
    """

    groups: Factor
    lows: Floats
    highs: Floats
    events: Floats
    others: Floats
    expected: Floats
    threshold: float
    shift: int = 0

    @staticmethod
    def of(scored: Scored, groups: Factor, threshold: float) -> "Bins":
        """Rows without a group are left out."""
        known = groups.codes >= 0
        scores, events, others = (np.asarray(part)[known] for part in (scored.scores, *scored.counts))
        return Bins(groups[known], scores, scores, events, others, scores * (events + others), threshold)._merged()

    def plus(self, other: "Bins") -> "Bins":
        levels = tuple(dict.fromkeys(self.groups.levels + other.groups.levels))
        codes = np.concatenate([self.groups.codes, other.groups.on_levels(levels).codes])
        lows, highs = np.append(self.lows, other.lows), np.append(self.highs, other.highs)
        events, others, expected = map(np.append, self._sums, other._sums)
        groups, shift = Factor(codes, levels, self.groups.declared), max(self.shift, other.shift)
        return Bins(groups, lows, highs, events, others, expected, self.threshold, shift)._merged()

    @property
    def _sums(self) -> tuple[Floats, Floats, Floats]:
        return self.events, self.others, self.expected

    def _merged(self) -> "Bins":
        if not len(self.lows):
            return self
        order = np.argsort(self.lows)
        order = order[np.argsort(self.groups.codes[order], kind="stable")]
        lows, codes = self.lows[order], self.groups.codes[order]
        with np.errstate(divide="ignore"):
            bits = (lows / (1 - lows)).view(np.int64)
        apart, differing = (np.diff(codes) != 0) | np.diff(lows >= self.threshold), bits[1:] ^ bits[:-1]

        def ends(shift: int) -> Mask:
            return np.asarray(apart | (differing >= 1 << shift))

        shift = bisect_left(range(_WIDEST), True, self.shift, key=lambda at: int(ends(at).sum()) < MOST_BINS)
        starts = np.flatnonzero(np.append(True, ends(shift)))
        highs = np.maximum.reduceat(self.highs[order], starts)
        events, others, expected = (np.add.reduceat(part[order], starts) for part in self._sums)
        return Bins(self.groups[order[starts]], lows[starts], highs, events, others, expected, self.threshold, shift)

    @property
    def scored(self) -> Scored:
        """Each bin as one row, at its mean probability."""
        means = self.expected / (self.events + self.others)
        return Scored(means.clip(self.lows, self.highs), self.events, self.others)

    @property
    def auc_errors(self) -> Floats:
        """For each group, the most by which its AUC can be off: a pair within a bin counts a half, not 0 or 1."""
        doubtful = self.groups.counts(np.where(self.lows < self.highs, self.events * self.others, 0.0))
        pairs = self.groups.counts(self.events) * self.groups.counts(self.others)
        return np.asarray(doubtful / 2 / np.where(pairs > 0, pairs, np.inf))
