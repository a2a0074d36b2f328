"""A smooth curve through scattered values, in time linear in their number."""

import numpy as np

from logitlab.numerics.arrays import GOLDEN_STEP, Floats

_BINS = 200
_POINTS = 60
# Each local line is fitted to about this share of the data, as in loess.
_SPAN = 0.6


def smooth(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Local lines with tricube weights, through the means of narrow bins. Few distinct x give just their means."""
    low, high = x.min(), x.max()
    bins = ((x - low) * ((_BINS - 1) / (high - low or 1.0))).astype(np.intp)
    mass = np.bincount(bins, weights)
    used = mass > 0
    across, up = (np.bincount(bins, weights * values)[used] / mass[used] for values in (x - low, y))
    mass = mass[used]
    if len(mass) <= 6:
        return low + across, up
    at = np.linspace(across[0], across[-1], _POINTS)
    distance = np.abs(across - at[:, None])
    order = np.argsort(distance, axis=1)
    enough = np.maximum((np.cumsum(mass[order], axis=1) < _SPAN * mass.sum()).sum(axis=1), 3)
    width = 1.05 * np.take_along_axis(np.sort(distance, axis=1), enough[:, None], axis=1)
    local = mass * np.maximum(1 - (distance / width) ** 3, 0) ** 3
    local /= local.sum(axis=1, keepdims=True)
    centre = local @ across
    offsets = across - centre[:, None]
    slope = (local * offsets) @ up / np.sum(local * offsets**2, axis=1)
    return low + at, local @ up + slope * (at - centre)


def evenly(count: int, most: int) -> np.typing.NDArray[np.intp]:
    """All positions below `count`, or `most` of them spread without falling in with any cycle in the rows."""
    if count <= most:
        return np.arange(count)
    stretches = np.arange(most)
    within_stretch = stretches * GOLDEN_STEP % 1
    return ((stretches + within_stretch) * (count / most)).astype(np.intp)
