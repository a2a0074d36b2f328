"""The one root finder: safeguarded secant steps, for many roots at once.

It serves inverse prediction, profile limits of coefficients and of variances, and the far tails of averages.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Floats, Ints, Mask

# Takes which searches are still running and a point for each. A NaN means that the point is too far out to evaluate.
Gap = Callable[[Ints, Floats], Floats]

_MOST_STEPS = 300
# While no far side is known, a step goes at most this many times as far from the start.
_GROWTH = 4.0
# A bracket this narrow, as a share of its ends, cannot be divided further.
_ROUNDING = 4e-16


class Roots(NamedTuple):
    """`points` is infinite where the gap never changes sign, and NaN where the search did not end.

    `jumps` marks the places where the sign changes without the gap coming near zero.
    """

    points: Floats
    jumps: Mask


def find_roots(
    gap: Gap,
    start: Floats,
    start_gap: Floats,
    end: Floats,
    first: Floats,
    tolerance: float,
    *,
    resolution: float = 1e-15,
    farthest: Floats | float = np.inf,
    start_slope: float | None = None,
) -> Roots:
    """Find where each gap changes sign on the way from `start` to `end`, trying `first` first.

    An `end` may be infinite. The search then gives up `farthest` from the start. It ends once the gap is within
    `tolerance` of zero, and then takes one more step for free; or once the bracket has shrunk to `resolution` times the
    distance to the first try, and then gives the bracket's near side. A known `start_slope` improves the first step.
    """
    count = len(start)
    roots = Roots(np.full(count, np.nan), np.zeros(count, dtype=bool))
    near, far, trial = (np.array(points, dtype=np.float64) for points in (start, end, first))
    last, last_gap, last_width = near.copy(), np.array(start_gap, dtype=np.float64), np.full(count, np.inf)
    narrowest, farthest = resolution * np.abs(trial - start), np.broadcast_to(farthest, count)
    running = np.arange(count)
    for step in range(_MOST_STEPS):
        if not len(running):
            break
        x = trial[running]
        value = gap(running, x)
        on_near_side = ~np.isnan(value) & ((value > 0) == (start_gap[running] > 0))
        near[running[on_near_side]], far[running[~on_near_side]] = x[on_near_side], x[~on_near_side]
        inner, outer, origin = near[running], far[running], start[running]
        width = np.abs(outer - inner)
        with np.errstate(all="ignore"):
            slope = (value - last_gap[running]) / (x - last[running])
            if step == 0 and start_slope is not None:  # That of the parabola through both points.
                slope = 2 * slope - start_slope
            secant = x - value / slope
        bound = np.where(np.isinf(outer), origin + _GROWTH * (inner - origin), outer)
        usable = (np.minimum(inner, bound) <= secant) & (secant <= np.maximum(inner, bound))
        close = np.abs(value) < tolerance
        collapsed = width <= np.maximum(narrowest[running], _ROUNDING * np.abs(inner))
        unbounded = np.isinf(outer) & (np.abs(x - origin) > farthest[running])
        finished = close | collapsed | unbounded
        answers = np.where(close, np.where(usable, secant, x), np.where(collapsed, inner, outer))
        roots.points[running[finished]] = answers[finished]
        roots.jumps[running] = collapsed & ~close
        usable &= (secant != inner) & (secant != outer)
        if step % 3 == 2:  # Secants can creep along one side, so the bracket must halve in every three steps.
            usable &= ~(width > last_width[running] / 2)
            last_width[running] = width
        trial[running] = np.where(usable, secant, np.where(np.isinf(outer), bound, (inner + outer) / 2))
        known = ~np.isnan(value)
        last[running[known]], last_gap[running[known]] = x[known], value[known]
        running = running[~finished]
    return roots


def roots_between(gap: Gap, start: Floats, start_gap: Floats, end: Floats, end_gap: Floats, tolerance: float) -> Roots:
    """`find_roots`, where the gaps at both ends are known and differ in sign."""
    with np.errstate(all="ignore"):
        share = np.nan_to_num(start_gap / (start_gap - end_gap), nan=0.5)
    first = start + (end - start) * share.clip(1e-6, 1 - 1e-6)
    return find_roots(gap, start, start_gap, end, np.where(np.abs(end_gap) < tolerance, end, first), tolerance)
