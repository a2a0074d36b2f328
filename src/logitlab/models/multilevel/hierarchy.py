"""A sample's group terms as nested levels, each with well-scaled effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.errors import DataError, OptionError, quoted
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.cells import enclosing
from logitlab.numerics.nested_covariance import Tier

# An effect with less than this share of its length left, once the earlier ones are projected out, repeats them.
_COLLINEAR = 1e-11


@dataclass(frozen=True)
class Level:
    """The group terms that share one grouping. `terms` are their places in the formula.

    Each term's rows of `effects` are orthonormal, and its `transforms` entry takes working effects to the user's.
    """

    name: str
    terms: tuple[int, ...]
    codes: Codes
    size: int
    effects: Floats
    transforms: tuple[Floats, ...]

    @property
    def spans(self) -> list[slice]:
        """Each term's rows in `effects`."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, self.transforms)]).tolist())]


def find_levels(groups: Sequence[Grouping]) -> tuple[list[Level], list[Tier]]:
    """The levels from the lowest up, or an error if the groupings are crossed."""
    levels = [_level(name, groups) for name in dict.fromkeys(group.name for group in groups)]
    levels.sort(key=lambda level: -np.count_nonzero(np.bincount(level.codes)))
    tiers = []
    for low, high in pairwise(levels):
        if (parents := enclosing(low.codes, high.codes, low.size)) is None:
            raise OptionError(
                f"MQL and PQL need nested groups, but a group of {quoted(low.name)} occurs in several groups of "
                f'{quoted(high.name)}. If they are crossed, use method="laplace" or "bayes". If the labels only '
                f"start again within each group, say so with a slash, as in (1 | stand/plot)."
            )
        tiers.append(Tier(low.size, parents))
    return levels, [*tiers, Tier(levels[-1].size, None)]


def _level(name: str, groups: Sequence[Grouping]) -> Level:
    terms = tuple(place for place, group in enumerate(groups) if group.name == name)
    transforms = tuple(_orthonormalizer(groups[term]) for term in terms)
    effects = np.concatenate([t.T @ groups[term].effects for term, t in zip(terms, transforms, strict=True)])
    return Level(name, terms, groups[terms[0]].codes, groups[terms[0]].size, effects, transforms)


def _orthonormalizer(group: Grouping) -> Floats:
    triangle = np.linalg.qr(group.effects.T, mode="r") / np.sqrt(len(group.codes))
    lengths = np.linalg.norm(triangle, axis=0)
    if len(triangle) < len(lengths) or (np.abs(triangle.diagonal()) <= _COLLINEAR * lengths).any():
        raise DataError(
            f"An effect that varies by {quoted(group.name)} is zero in every row, or is a combination of the others, "
            "so its variance cannot be estimated. Remove it from the group term."
        )
    return np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None]).astype(np.float64)
