"""Many smooth one-dimensional densities, each tabulated on its own evenly spaced grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, one_unless_given, row_terms
from logitlab.numerics.runtime.compile import kernel

# The log density of a node that does not count, measured from the mode.
_NOTHING = -60.0
# Six decimals are far more than a quadrature needs, and they halve a saved file.
_DECIMALS = 6
# A grid ends this many SDs out, or where a skewed density has fallen as far. It goes up to `_TILT` further, since
# a rare event's chance comes from effects about one variance above the mean.
_REACH, _TILT = 5.5, 3.0
# At this step the trapezoid rule integrates a normal density to rounding.
_STEP_IN_SDS = 0.8
_MOST_NODES = 301
_SEARCHES = 3
_FARTHEST_SCORE = 9.0


@dataclass(frozen=True)
class Tabulated:
    """Density g is proportional to exp(log_density[g, k]) at the point start[g] + k × step[g]."""

    start: Floats
    step: Floats
    log_density: Floats

    def __post_init__(self) -> None:
        shape = self.log_density.shape
        shaped = len(shape) == 2 and shape[1] > 2 and self.start.shape == self.step.shape == shape[:1]
        if not (shaped and np.isfinite(self.start).all() and (self.step > 0).all() and (self.log_density <= 0).all()):
            raise ValueError("a tabulated density is malformed")

    @property
    def nodes(self) -> Floats:
        return np.arange(self.log_density.shape[1], dtype=np.float64)

    @cached_property
    def weights(self) -> Floats:
        density = np.exp(self.log_density)
        return np.asarray(density / density.sum(axis=1, keepdims=True))

    def moments(self) -> tuple[Floats, Floats]:
        """Each density's mean and variance."""
        centre = np.einsum("gk,k->g", self.weights, self.nodes)
        spread = np.einsum("gk,gk->g", self.weights, (self.nodes - centre[:, None]) ** 2)
        return self.start + self.step * centre, self.step**2 * spread

    def take(self, index: Ints) -> "Tabulated":
        return Tabulated(self.start[index], self.step[index], self.log_density[index])

    def followed_by(self, other: "Tabulated") -> "Tabulated":
        width = max(len(self.nodes), len(other.nodes))
        tables = [
            np.pad(part.log_density, ((0, 0), (0, width - len(part.nodes))), constant_values=_NOTHING)
            for part in (self, other)
        ]
        return Tabulated(np.append(self.start, other.start), np.append(self.step, other.step), np.concatenate(tables))

    def trimmed(self, drop: float) -> "Tabulated":
        """Without the tails in which the log density has fallen by more than `drop`, as far as one width allows."""
        kept = self.log_density > -drop
        width = max(int(kept.sum(axis=1).max()), 3)
        first = np.minimum(kept.argmax(axis=1), len(self.nodes) - width)
        table = np.take_along_axis(self.log_density, first[:, None] + np.arange(width), axis=1)
        return Tabulated(self.start + self.step * first, self.step, table)

    def at_scores(self, scores: Floats) -> Floats:
        """The quantiles at these standard normal scores: one row for each density, or one for all."""
        # These keep the densities apart, so that one search serves all.
        gaps = 4 * _FARTHEST_SCORE * np.arange(len(self.start))[:, None]
        own = self._scores
        wanted = np.clip(scores, own[:, :1], own[:, -1:]) + gaps
        places = np.interp(wanted, (own + gaps).ravel(), np.tile(self.nodes, len(own)))
        return np.asarray(self.start[:, None] + self.step[:, None] * places)

    @cached_property
    def _scores(self) -> Floats:
        """Each node's cumulative probability as a normal score, in which a quantile is close to linear."""
        table = self.log_density
        bends = np.pad(np.clip(-np.diff(table, 2), 0.0, 6.0), ((0, 0), (1, 1)), mode="edge")
        # Between two nodes the density is nearly an exponential, which the log density's curvature lifts a little.
        masses = np.exp(table[:, :-1] + (bends[:, 1:] + bends[:, :-1]) / 24) * special.exprel(np.diff(table))
        masses /= masses.sum(axis=1, keepdims=True)
        below = np.pad(masses.cumsum(axis=1), ((0, 0), (1, 0)))
        above = np.pad(masses[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        scores = np.sign(above - below) * special.ndtri(np.minimum(below, above))
        return np.asarray(np.clip(scores, -_FARTHEST_SCORE, _FARTHEST_SCORE))


def tabulate(log_density: Callable[[Floats], Floats], mode: Floats, sd: Floats, longest_step: Floats) -> Tabulated:
    """Tabulate unimodal densities, given their modes and the SDs that the curvature there implies.

    `log_density` takes one row of points for each. Steps beyond `longest_step` would miss a steep flank.
    """
    reach = (_REACH + np.minimum(sd / longest_step / 2, _TILT))[:, None]
    peak, ends = log_density(mode[:, None].copy()), sd[:, None] * reach * [-1.0, 1.0]
    for _ in range(_SEARCHES):
        # The fall is close to a power of the distance, and Newton's method on their logs finds the ends.
        falls = np.log(np.maximum(peak - log_density(mode[:, None] + np.hstack([ends, 1.05 * ends])), 1e-9))
        powers = np.maximum((falls[:, 2:] - falls[:, :2]) / np.log(1.05), 1.0)
        ends *= np.exp(np.clip((np.log(reach**2 / 2) - falls[:, :2]) / powers, -1.5, 1.5))
    lengths = ends[:, 1] - ends[:, 0]
    count = min(int(np.max(lengths * np.hypot(1 / (_STEP_IN_SDS * sd), 1 / longest_step))) + 2, _MOST_NODES)
    start, step = mode + ends[:, 0], lengths / (count - 1)
    table = log_density(start[:, None] + step[:, None] * np.arange(count))
    return Tabulated(start, step, np.round(np.maximum(table - table.max(axis=1, keepdims=True), _NOTHING), _DECIMALS))


@kernel
def add_logliks(
    outcome: OutcomeArrays, fixed: Floats, loading: Floats, codes: Codes, points: Floats, rows: Ints, out: Floats
) -> None:
    """out[group, k] += the log-likelihood at fixed + loading × points[group, k], for the rows[0] to rows[1]."""
    kind, events, trials, _, exposure, frequencies = outcome
    for i in range(rows[0], rows[1]):
        row = Row(events[i], trials[i], one_unless_given(exposure, i), one_unless_given(frequencies, i))
        group, centre, width = np.uint32(codes[i]), fixed[i], loading[i]
        for k in range(points.shape[1]):
            out[group, k] += row_terms(kind, centre + width * points[group, k], row).loglik
