"""Finding, by linear programming, the rows that some combination of columns predicts perfectly."""

import math
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, Ints, Mask
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.matrix import Design

# Once the solver has run its course, a separated row is fitted far more closely than this.
_CLOSE_FIT = 1e-3
# An eigenvalue of the scaled X'X that is rounding and no more.
_NULL = 1e-13
# The matching error in an eigenvector.
_NEGLIGIBLE = 1e-7
_ROWS_PER_ROUND = 400
# The program gives its own rows a margin of 1, to within about a hundredth of this.
_LEAST_MARGIN = 1e-5


class Separation(NamedTuple):
    """The rows predicted perfectly, and the coefficients without a finite estimate.

    In working coordinates, `direction` separates those rows, and `unbounded` spans all that moves no other row.
    """

    rows: Ints
    infinite: Mask
    direction: Floats = ABSENT
    unbounded: Floats = ABSENT

    def judge(self, design: Design, outcome: Outcome) -> tuple[Mask, Mask]:
        """Of further rows, those that `direction` separates too, and those that speak against it."""
        signs = np.select([outcome.events == outcome.trials, outcome.events == 0], [1.0, -1.0], 0.0)
        movable, units = _units(design, signs, self.unbounded)
        separated = design.times(self.direction) * units > _LEAST_MARGIN
        return separated, movable & ~separated


def find_separation(basis: Basis, outcome: Outcome, point: Floats) -> Separation | None:
    """Look for separation, given the working coefficients at which the solver stopped.

    A separating direction leaves the linear predictor of all other rows unchanged. So it lies in the null
    space of the rows that are not fitted closely, which is usually small or empty.
    """
    design = basis.design
    eta = design.times(point, outcome.offset)
    miss = np.abs(outcome.link.probability(eta, outcome.exposure) - outcome.events / outcome.trials)
    close = (miss < _CLOSE_FIT) & ((outcome.events == 0) | (outcome.events == outcome.trials))
    directions = _null_space(design, ~close) if close.any() else np.empty((0, 0))
    if not directions.size:
        return None
    candidates = np.flatnonzero(close)
    candidates = candidates[np.argsort(np.abs(eta[candidates]))]
    signs = np.where(outcome.events[candidates] > 0, 1.0, -1.0)
    separable, direction = _separable(design.take(candidates), signs, directions)
    separated = np.sort(candidates[separable])
    if not len(separated):
        return None
    others = np.ones(design.rows, dtype=bool)
    others[separated] = False
    unbounded = _null_space(design, others)
    reach = np.abs(basis.transform) @ np.ones(design.width) * np.linalg.norm(unbounded)
    infinite = np.linalg.norm(basis.transform @ unbounded, axis=1) > _NEGLIGIBLE * reach
    return Separation(separated, infinite, direction, unbounded)


def _null_space(design: Design, rows: Mask) -> Floats:
    gram = design.gram(rows.astype(np.float64))
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > _NEGLIGIBLE * lengths.max(), lengths, max(lengths.max(), 1.0))
    values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    return np.linalg.qr(vectors[:, values < _NULL * len(values)] / lengths[:, None]).Q


def _units(design: Design, signs: Floats, directions: Floats) -> tuple[Mask, Floats]:
    """The rows that these directions can move, and what turns each one's move into a margin."""
    lengths = np.sqrt(design.row_variances(directions))
    movable = lengths > _NEGLIGIBLE * np.sqrt(design.row_variances(np.eye(design.width)))
    return movable, np.divide(signs, lengths, out=np.zeros(design.rows), where=movable)


def _separable(design: Design, signs: Floats, directions: Floats) -> tuple[Mask, Floats]:
    """The rows that one direction moves towards their outcome while it moves none away, and that direction.

    The program starts with the first rows, which are the hardest, and takes in others only if they object.
    """
    movable, units = _units(design, signs, directions)
    included, margins, direction = np.zeros(design.rows, dtype=bool), np.zeros(design.rows), np.zeros(design.width)
    while len(waiting := np.flatnonzero(movable & ~included & (margins < 0.5))):
        hardest, stride = waiting[:_ROWS_PER_ROUND], math.ceil(len(waiting) / _ROWS_PER_ROUND)
        included[hardest] = True
        included[waiting[::stride]] = True
        vectors = design.take(included).to_array() @ directions * units[included, None]
        direction = directions @ _widest_direction(vectors)
        margins = design.times(direction) * units
    return margins >= 0.5, direction


def _widest_direction(vectors: Floats) -> Floats:
    """Maximize the sum of t subject to vectors d >= t and 0 <= t <= 1, so that t = 1 on every separable row."""
    from scipy import optimize, sparse

    count, size = vectors.shape
    solution = optimize.linprog(
        np.append(np.zeros(size), -np.ones(count)),
        A_ub=sparse.hstack(
            [sparse.csr_array(np.where(np.abs(vectors) > 1e-9, -vectors, 0.0)), sparse.eye_array(count)]
        ),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    return np.zeros(size) if solution.x is None else np.asarray(solution.x[:size])
