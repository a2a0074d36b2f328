"""The distribution of the events within sets of rows, given each set's total.

With logit(p) = η + a, the total S of a set is a sum of binomials, and the events given S = k do not depend on a. So a
is chosen to centre S on k, and P(S = k) comes from inverting the characteristic function on M points of the circle:

    P(S = k) = (1/M) Σ_t z_t^(-k) Π_i (q_i + p_i z_t)^(n_i),    z_t = exp(2πit/M).

That is exact once M exceeds k and n - k. For a large set it is exact to rounding with about 30 of the points, so the
work grows with the rows and not with the number of cases. Moments are sums over the same points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Codes, Floats, Ints, Mask
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize.roots import find_roots

# A term below exp(-42), or 6e-19, is lost in rounding.
_NEGLIGIBLE_LOG = 42.0
# The expected total need only lie this near the observed one.
_NEAR_TOTAL = 0.25


@dataclass(frozen=True)
class SetCounts:
    """Events out of trials, in rows that are sorted by set. Set s has the rows from `starts[s]` to `starts[s + 1]`."""

    starts: Ints
    events: Floats
    trials: Floats

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def codes(self) -> Codes:
        return np.repeat(np.arange(self.count, dtype=np.int32), np.diff(self.starts))

    def sums(self, values: Any) -> Any:
        return np.add.reduceat(values, self.starts[:-1])

    @cached_property
    def cases(self) -> Floats:
        return np.asarray(self.sums(self.events))

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.sums(self.trials))

    @cached_property
    def is_choice(self) -> Mask:
        """The sets that have one case, and one trial in each row."""
        return np.asarray((self.cases == 1) & (self.sizes == np.diff(self.starts)))

    def take(self, sets: Mask) -> tuple["SetCounts", Ints]:
        """Some of the sets, and the places of their rows."""
        starts, rows = runs(self.starts[:-1][sets], np.diff(self.starts)[sets])
        return SetCounts(starts, self.events[rows], self.trials[rows]), rows


def runs(firsts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Runs of consecutive numbers, end to end: where each starts and the last ends, and the numbers."""
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return starts, np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


class WeightedRows(NamedTuple):
    """Rows whose weighted cross-product is the information. Some weights are negative."""

    design: Design
    weights: Floats
    sets: Codes


def centred_on_totals(counts: SetCounts, eta: Floats) -> Floats:
    """The log-odds, shifted within each set until independent rows would have about its total."""
    codes, share = counts.codes, special.logit(counts.cases / counts.sizes)
    least = share - np.maximum.reduceat(eta, counts.starts[:-1]) - 2
    most = share - np.minimum.reduceat(eta, counts.starts[:-1]) + 2
    shifts = least.copy()

    def excess(which: Ints | slice, trial: Floats) -> Floats:
        shifts[which] = trial
        gaps = (counts.sums(counts.trials * special.expit(eta + shifts[codes])) - counts.cases)[which]
        return np.where(np.abs(gaps) < _NEAR_TOTAL, 0.0, gaps)

    first = share - counts.sums(counts.trials * eta) / counts.sizes
    return eta + find_roots(excess, least, excess(slice(None), least), most, first, _NEAR_TOTAL).points[codes]


class Choices:
    """Sets with one case each, whose probabilities are in proportion to exp(η)."""

    def __init__(self, counts: SetCounts, eta: Floats) -> None:
        self.counts = counts
        relative = eta - np.maximum.reduceat(eta, counts.starts[:-1])[counts.codes]
        odds = np.exp(relative)
        totals = counts.sums(odds)
        self.probability: Floats = odds / totals[counts.codes]
        self.loglik: Floats = counts.sums(counts.events * relative) - np.log(totals)

    def information(self, design: Design) -> WeightedRows:
        codes = self.counts.codes
        means = design.sums_by(codes, self.counts.count, self.probability)
        return WeightedRows(Design.of(design.to_array().T - means.T[:, codes]), self.probability, codes)


class GivenTotals:
    """Sets with any number of cases. `probability` is that of each trial in a row, and `loglik` that of each set."""

    def __init__(self, counts: SetCounts, eta: Floats) -> None:
        self.counts = counts
        centred = centred_on_totals(counts, eta)
        self._p, self._q = special.expit(centred), special.expit(-centred)
        self._angles, multiples = self._points()
        terms = multiples * np.array([self._characteristic(angles) for angles in self._angles])
        of_total = terms.real.sum(axis=0)
        self._weights = terms / of_total
        others = counts.trials - counts.events
        independent = counts.events * special.log_expit(centred) + others * special.log_expit(-centred)
        self.loglik: Floats = counts.sums(independent) - np.log(of_total)

    def _points(self) -> tuple[Floats, Floats]:
        """Points × sets: the angles on the upper half of the circle that matter, and what each counts for."""
        counts = self.counts
        variance = counts.sums(counts.trials * self._p * self._q)
        # By Bernstein's inequality the total never strays this far from its mean.
        reach = _NEGLIGIBLE_LOG / 3 + np.sqrt((_NEGLIGIBLE_LOG / 3) ** 2 + 2 * _NEGLIGIBLE_LOG * variance) + 1
        widest = np.minimum(np.maximum(counts.cases, counts.sizes - counts.cases) + 1, np.ceil(reach))
        points = widest + 1 - widest % 2  # An odd number leaves out z = -1, where q + pz can be zero.
        # The characteristic function is at most exp(-2 variance sin²(angle / 2)).
        last_angle = 2 * np.arcsin(np.sqrt(_NEGLIGIBLE_LOG / np.maximum(2 * variance, _NEGLIGIBLE_LOG)))
        last = np.floor(last_angle * points / (2 * np.pi))
        numbers = np.arange(last.max() + 1)[:, None]
        multiples = np.where(numbers <= last, np.where(numbers == 0, 1.0, 2.0), 0.0) / points
        return 2 * np.pi * np.minimum(numbers, last) / points, multiples

    def _characteristic(self, angles: Floats) -> Any:
        """That of each set's total, less its cases."""
        counts, p = self.counts, self._p
        fall, sine = (2 * np.sin(angles / 2) ** 2)[counts.codes], np.sin(angles)[counts.codes]
        log_size = counts.sums(counts.trials * np.log1p(-2 * p * self._q * fall)) / 2
        phase = counts.sums(counts.trials * np.arctan2(p * sine, 1 - p * fall)) - counts.cases * angles
        return np.exp(log_size + 1j * phase)

    def _at_each_point(self) -> Iterator[tuple[Any, Any]]:
        """Each set's complex weight, and each row's complex probability."""
        for angles, weights in zip(self._angles, self._weights, strict=True):
            turned = self._p * np.exp(1j * angles)[self.counts.codes]
            yield weights, turned / (self._q + turned)

    @cached_property
    def probability(self) -> Floats:
        total = sum((weights[self.counts.codes] * own).real for weights, own in self._at_each_point())
        return np.asarray(np.clip(total, 0.0, 1.0))

    def information(self, design: Design) -> WeightedRows:
        """The variance within each point, from the rows themselves, and that among the points, from two more a set."""
        counts, codes = self.counts, self.counts.codes
        columns, variances, signs = [design.to_array().T], np.zeros(design.rows), []
        for weights, own in self._at_each_point():
            variances += (weights[codes] * own * (1 - own)).real
            departures = np.sqrt(weights)[codes] * counts.trials * (own - self.probability)
            columns += [design.sums_by(codes, counts.count, part).T for part in (departures.real, departures.imag)]
            signs += [1.0, -1.0]
        return WeightedRows(
            Design.of(np.hstack(columns)),
            np.concatenate([counts.trials * variances, np.repeat(signs, counts.count)]),
            np.concatenate([codes, np.tile(np.arange(counts.count, dtype=np.int32), len(signs))]),
        )


def given_totals(counts: SetCounts, eta: Floats) -> Choices | GivenTotals:
    """Every set must have both outcomes."""
    return Choices(counts, eta) if counts.is_choice.all() else GivenTotals(counts, eta)


def draw_given_totals(counts: SetCounts, eta: Floats, draws: int, random: np.random.Generator) -> Ints:
    """Draws × rows of events. A set's rows are drawn independently, again and again, until they have its total."""
    probability, trials = special.expit(centred_on_totals(counts, eta)), counts.trials.astype(np.int64)
    events = np.empty((draws, len(eta)), np.intp)
    draw, sets = np.indices((draws, counts.count)).reshape(2, -1)
    while len(sets):
        lengths = np.diff(counts.starts)[sets]
        starts, rows = runs(counts.starts[sets], lengths)
        drawn = random.binomial(trials[rows], probability[rows])
        events[np.repeat(draw, lengths), rows] = drawn
        missed = np.add.reduceat(drawn, starts[:-1]) != counts.cases[sets]
        draw, sets = draw[missed], sets[missed]
    return events
