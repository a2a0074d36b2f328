"""Choosing smoothing parameters by REML, for penalties that are diagonal.

With the log-likelihood l, its information H and the penalty S = Σ exp(ρ_j) S_j, Laplace's approximation to the
restricted likelihood is l(b) - b'Sb/2 + log|S|/2 - log|H + S|/2 at the penalized estimate b (Wood 2011).

One pass over the rows gives a `Local` model of that, which has the criterion's exact gradient and costs nothing to
maximize. The search takes turns at the two, until the maximum is where the model was made.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton

# At the upper limit of a smoothing parameter, what it penalizes has about this many degrees of freedom left.
_STRAIGHT = 1e-8
# With fewer degrees of freedom than this, the criterion nears its limit as exp(-ρ), and Newton's steps all have size 1.
_TAIL, _TAIL_STEP = 1e-3, 0.8
# How far ρ may fall below its start, and how far it may move in one step.
_DEEPEST, _STRIDE = 30.0, 4.0
_LEAST_STEP, _MOST_STEPS, _MOST_HALVINGS, _MOST_ROUNDS = 1e-4, 60, 12, 200
# Other peaks are looked for in the first model, and in one near the answer. One must be this much higher to be taken.
_ROUNDS_OF_SCAN, _CLEAR_GAIN = 2, 0.1
# H hardly changes with ρ if the squared degrees of freedom are less than this share of a column's information.
_STEADY, _DIFFERENCE = 0.25, 0.02
# Rounding in the criterion, as a share of its size.
_NOISE = 1e-12
# The second-order part of the allowance takes each ρ to have a prior of this variance (Wood, Pya & Säfken 2016).
_PRIOR_VARIANCE = 10.0


class Profile(NamedTuple):
    """The criterion at some ρ, with its derivatives there.

    `point` is the penalized estimate, and `moves` has its derivative in each ρ. `root` is a root of the inverse of
    H + S. `parts` holds each exp(ρ_j) S_j, and `freedom` the degrees of freedom that each leaves to what it penalizes.
    """

    value: float
    gradient: Floats
    information: Floats
    point: Floats
    moves: Floats
    root: Floats
    parts: Floats
    freedom: Floats


@dataclass(frozen=True)
class Local:
    """The log-likelihood near a `point`, as a quadratic. `drift` is the gradient there of log|H + S|, and the
    likelihood is to be divided by the `dispersion`."""

    point: Floats
    gradient: Floats
    information: Floats
    drift: Floats
    dispersion: float = 1.0

    def profile(self, penalties: Floats, rho: Floats) -> Profile | None:
        """None if H + S is not positive definite."""
        parts = np.exp(rho)[:, None] * penalties
        total = parts.sum(axis=0)
        root = inverse_root(self.information + np.diag(total))
        if root is None:
            return None
        covariance, positive = root @ root.T, np.where(total > 0, total, 1.0)
        # Solved from zero, a coefficient that its penalty has all but removed keeps its digits.
        point = covariance @ (self.gradient + self.information @ self.point)
        step, pulls, shares = point - self.point, parts * point, parts / positive
        moves = -pulls @ covariance
        fit = step @ self.gradient - step @ self.information @ step / 2 - total @ point**2 / 2
        value = fit / self.dispersion + np.log(np.sqrt(positive) * root.diagonal()).sum() - self.drift @ step / 2
        freedom = shares @ (1 - total * covariance.diagonal())
        gradient = (freedom - pulls @ point / self.dispersion - moves @ self.drift) / 2
        through_drift = (parts * (covariance @ self.drift)) @ moves.T
        information = (shares @ shares.T - parts @ covariance**2 @ parts.T - through_drift - through_drift.T) / 2
        information += pulls @ moves.T / self.dispersion - np.diag(gradient)
        return Profile(float(value), gradient, information, point, moves, root, parts, freedom)


class Limits(NamedTuple):
    """The range of each ρ."""

    lowest: Floats
    highest: Floats


class Smoothness(NamedTuple):
    """The chosen ρ, and the last local model with its profile there."""

    rho: Floats
    limits: Limits
    local: Local
    profile: Profile
    rounds: int

    @property
    def penalty(self) -> Floats:
        """The diagonal of S."""
        return np.asarray(self.profile.parts.sum(axis=0))

    def further_root(self) -> Floats:
        """A root of what the error of ρ adds to the coefficients' covariance (Wood, Pya & Säfken 2016).

        It moves the estimate, and it changes the size of the estimate's error. For the latter, a root R of the
        covariance V is given the derivative -V S_j R / 2, which no order or coding of the columns changes.
        """
        profile, free = self.profile, self.rho < self.limits.highest
        curvatures, axes = np.linalg.eigh(profile.information[np.ix_(free, free)])
        known = curvatures > 0
        columns = [profile.moves[free].T @ (axes[:, known] / np.sqrt(curvatures[known]))]
        errors = axes / np.sqrt(np.maximum(curvatures, 0.0) + 1 / _PRIOR_VARIANCE)
        for change in errors.T @ profile.parts[free]:
            columns.append(profile.root @ (profile.root.T * change @ profile.root) * np.sqrt(self.local.dispersion) / 2)
        return np.asarray(np.linalg.qr(np.hstack(columns).T, mode="r")).T


# Takes a start and the diagonal of S, and gives the local model at the penalized estimate or very near it.
Expansion = Callable[[Floats, Floats], Local]


def choose_smoothness(
    expand: Expansion, first: Local, penalties: Floats, tolerance: float, rho: Floats | None = None
) -> Smoothness | None:
    """Search from the local model `first`, until a round moves the answer by less than `tolerance` squared standard
    errors. None if it never does."""
    middle, limits = _usual_range(first.information.diagonal(), penalties)
    rho = middle if rho is None else np.clip(rho, *limits)
    local, pace = first, _Pace(len(rho))
    for rounds in range(_MOST_ROUNDS):
        here = local.profile(penalties, rho)
        if here is None:
            return None
        wanted, best = _maximize(local, penalties, rho, here, limits)
        if rounds < _ROUNDS_OF_SCAN:
            nearest = wanted
            wanted, best = _highest_peak(local, penalties, nearest, best, limits)
            pace = pace if wanted is nearest else _Pace(len(rho))
        distance = np.linalg.solve(best.root, best.point - local.point)
        if rounds and distance @ distance / local.dispersion + best.value - here.value < tolerance:
            return Smoothness(wanted, limits, local, best, rounds)
        step = pace.step(wanted - rho)
        if rounds and pace.has_stalled:
            return Smoothness(rho, limits, local, here, rounds)
        rho = wanted if np.array_equal(step, wanted - rho) else np.clip(rho + step, *limits)
        ahead = best if rho is wanted else local.profile(penalties, rho) or here
        local = expand(ahead.point, np.exp(rho) @ penalties)
    return None


def with_exact_curvature(found: Smoothness, expand: Expansion) -> Smoothness:
    """A local model's curvature in ρ leaves out how H changes. Where that can matter, the exact gradient is
    differenced."""
    local, profile, free = found.local, found.profile, np.flatnonzero(found.rho < found.limits.highest)
    if profile.freedom.sum() ** 2 < _STEADY * np.median(local.information.diagonal()[found.penalty > 0]):
        return found
    penalties, information = profile.parts / np.exp(found.rho)[:, None], profile.information.copy()
    for place in free:
        rho = found.rho + _DIFFERENCE * (np.arange(len(found.rho)) == place)
        moved = expand(profile.point + _DIFFERENCE * profile.moves[place], np.exp(rho) @ penalties)
        exact = replace(moved, dispersion=local.dispersion).profile(penalties, rho)
        rough = local.profile(penalties, rho)
        if exact is None or rough is None:
            return found
        change = (rough.gradient - exact.gradient) / _DIFFERENCE
        information[place] += change / 2
        information[:, place] += change / 2
    return found._replace(profile=profile._replace(information=information))


def _usual_range(information: Floats, penalties: Floats) -> tuple[Floats, Limits]:
    """The ρ that leave each smooth about half its degrees of freedom, and the limits."""
    information = np.maximum(information, 1e-10 * np.median(information))
    ratios = [information[row > 0] / row[row > 0] for row in penalties]
    middle = np.array([np.log(own).mean() for own in ratios])
    return middle, Limits(middle - _DEEPEST, np.log([own.sum() / _STRAIGHT for own in ratios]))


class _Pace:
    """Shortens the steps of a ρ that swings to and fro, and lengthens those of one that creeps.

    Both happen where few events make the information depend much on the coefficients.
    """

    def __init__(self, count: int) -> None:
        self._reach, self._wanted, self._taken = np.full(count, np.inf), np.zeros(count), np.zeros(count)
        self.has_stalled = False

    def step(self, wanted: Floats) -> Floats:
        with np.errstate(all="ignore"):
            ratio = wanted / self._wanted
            by_secant = self._taken / (self._wanted - wanted)
        is_steady = (np.abs(wanted) < 1) & (np.abs(ratio) < 1) & (np.abs(ratio) > 0.1)
        step = np.where(is_steady, wanted * np.clip(np.nan_to_num(by_secant, nan=1.0), 0.3, 4.0), wanted)
        swings = (ratio < -0.5) & np.isfinite(ratio) & (np.abs(wanted) > _LEAST_STEP)
        self._reach = np.where(swings, np.abs(self._taken) / 2, self._reach * 1.3)
        self._wanted, self._taken = wanted, np.clip(step, -self._reach, self._reach)
        # The local models on the two sides of a point each prefer the other side, so that point is the answer.
        self.has_stalled = bool(np.abs(self._taken).max() < _LEAST_STEP / 100 and np.abs(wanted).max() > _LEAST_STEP)
        return self._taken


def _maximize(local: Local, penalties: Floats, rho: Floats, here: Profile, limits: Limits) -> tuple[Floats, Profile]:
    """Newton's method within the limits. Far in a tail the criterion is flat, so it ends on the size of the step."""
    lowest = np.maximum(limits.lowest, np.minimum(rho, limits.highest + np.log(_STRAIGHT)) - _STRIDE)
    for _ in range(_MOST_STEPS):
        held = np.where(here.gradient > 0, rho >= limits.highest, rho <= lowest)
        step = np.zeros(len(rho))
        step[~held] = _uphill(here.gradient[~held], here.information[np.ix_(~held, ~held)])
        is_last = np.abs(step).max() < _LEAST_STEP
        step /= max(1.0, np.abs(step).max() / _STRIDE)
        in_tail = (here.freedom < _TAIL) & (np.abs(step) > _TAIL_STEP)
        way_back = np.minimum(step, np.log(np.maximum(here.freedom, _STRAIGHT**2) / _TAIL))
        step = np.where(in_tail, np.where(step > 0, limits.highest - rho + 1, way_back), step)
        for _ in range(_MOST_HALVINGS):
            trial = np.clip(rho + step, lowest, limits.highest)
            there = local.profile(penalties, trial)
            if there is not None and there.value >= here.value - newton.NOISE - _NOISE * abs(here.value):
                break
            step /= 2
        else:
            break
        rho, here = trial, there
        if is_last:
            break
    return rho, here


def _highest_peak(
    local: Local, penalties: Floats, rho: Floats, here: Profile, limits: Limits
) -> tuple[Floats, Profile]:
    """The criterion may have a peak at a straight line and another at a wiggly curve. So each ρ is tried in turn
    from one end of its range to the other."""
    for place, row in enumerate(penalties):
        own = np.flatnonzero(row)
        # With the others held, the criterion is a sum over the directions that this penalty and its columns' covariance
        # both make diagonal. `shrunk` is the share of each that the penalty takes away.
        scale = np.sqrt(here.parts[place, own])
        scaled = scale[:, None] * here.root[own]
        shrunk, axes = np.linalg.eigh(scaled @ scaled.T)
        shares = here.parts[place, own] / here.parts[:, own].sum(axis=0)
        trials = np.arange(limits.highest[place], limits.lowest[place] + _DEEPEST / 2, -1.0)
        factors = np.exp(trials - rho[place])[:, None]
        spread = np.maximum(1 - shrunk, 0.0) + factors * shrunk
        fit = ((1 - factors) / spread) @ (scale * here.point[own] @ axes) ** 2 / local.dispersion
        gains = (fit + np.log(1 - shares + factors * shares).sum(axis=1) - np.log(spread).sum(axis=1)) / 2
        if gains.max() > _CLEAR_GAIN:
            trial = np.where(np.arange(len(rho)) == place, trials[np.argmax(gains)], rho)
            there = local.profile(penalties, trial)
            if there is not None and there.value > here.value:
                rho, here = _maximize(local, penalties, trial, there, limits)
    return rho, here


def _uphill(gradient: Floats, information: Floats) -> Floats:
    """Newton's step, with every curvature taken as positive. Each ρ has its own scale, since a tail's is tiny."""
    scale = np.sqrt(np.maximum(np.maximum(np.abs(information.diagonal()), np.abs(gradient) / _STRIDE), 1e-13))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return np.asarray(vectors @ (gradient / scale @ vectors / np.maximum(np.abs(values), 1e-3)) / scale)
