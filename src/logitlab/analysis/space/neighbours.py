"""Moran's I among near neighbours and by distance. Both come from a k-d tree, and never from all pairs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.space.coordinates import Coordinates
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value

NEIGHBOURS = 8
# Places as far as the last neighbour count too, since on a grid there is no choosing among them.
_MOST_TIED, _SAME_DISTANCE = 8, 1 + 1e-6
_CLASSES = 12
# A class of distance with more pairs than this uses those of a share of the places, which a pilot sample sets.
_MOST_PAIRS, _PILOT_PLACES = 300_000, 2000
_FEWEST_PAIRS = 10
# The classes end at this many times the places' distance from their middle: about half the diagonal of a square.
_REACH = 1.7


@dataclass(frozen=True)
class Neighbours:
    """`weights` is sparse, and each of its rows adds up to 1. `spacing` is the usual distance to a middle neighbour."""

    weights: Any
    spacing: float

    @staticmethod
    def of(points: Floats) -> "Neighbours":
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        count = len(points)
        wanted = min(NEIGHBOURS, count // 3)  # If all were neighbours of all, the statistic could not vary.
        distances, others = KDTree(points).query(points, min(1 + wanted + _MOST_TIED, count))
        distances, others = distances[:, 1:], others[:, 1:]
        near = distances <= distances[:, wanted - 1, None] * _SAME_DISTANCE
        sizes = near.sum(axis=1)
        weights = csr_array((np.repeat(1 / sizes, sizes), others[near], np.append(0, sizes.cumsum())), (count, count))
        return Neighbours(weights, float(np.median(distances[:, (wanted - 1) // 2])))

    def moran(self, values: Floats) -> float:
        centred = values - values.mean()
        squares = np.einsum("i,i", centred, centred)
        return float(np.einsum("i,i", centred, self.weights @ centred) / squares) if squares else np.nan


def correlogram(places: Coordinates, values: Floats, spacing: float) -> pd.DataFrame:
    """Moran's I in classes of distance that widen, each with the 95% band of values that are independent."""
    from scipy.spatial import KDTree

    order = np.random.default_rng(0).permutation(len(values))
    points, scaled = places.points[order], (values[order] - values.mean()) / values.std()
    reach = max(_REACH * float(np.sqrt(points.var(axis=0).sum())), 2 * spacing)
    edges = np.append(0.0, np.geomspace(spacing, reach, _CLASSES) * _SAME_DISTANCE)
    pilot, rows = KDTree(points[:_PILOT_PLACES]), []
    for start, end in pairwise(edges):
        share_within = (pilot.count_neighbors(pilot, end) - pilot.n + 2) / pilot.n**2
        first, second = (
            KDTree(points[: int(np.sqrt(2 * _MOST_PAIRS / share_within))]).query_pairs(end, output_type="ndarray").T
        )
        distances = np.linalg.norm(points[first] - points[second], axis=1)
        own = distances > start
        if (pairs := int(own.sum())) >= _FEWEST_PAIRS:
            products = scaled[first[own]] * scaled[second[own]]
            half_width = critical_value(0.95) * np.sqrt(np.sum(products**2)) / pairs
            ends, mean = places.true_distances(np.array([start, end])), places.true_distances(distances[own]).mean()
            rows.append((*ends, mean, pairs, products.mean(), -half_width, half_width))
    return pd.DataFrame(rows, columns=["from", "to", "distance", "pairs", "statistic", "band_lower", "band_upper"])
