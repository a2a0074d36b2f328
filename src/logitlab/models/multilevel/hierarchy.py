"""A sample's group terms as nested levels, each with well-scaled effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.multilevel.terms import orthonormalize
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.groups.cells import enclosing
from logitlab.numerics.groups.nested_covariance import Tier
from logitlab.wording import quoted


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
                f'{quoted(high.name)}. If they are crossed, use {keyword("method", "laplace")} or "bayes". If the '
                "labels only start again within each group, say so with a slash, as in (1 | stand/plot)."
            )
        tiers.append(Tier(low.size, parents))
    return levels, [*tiers, Tier(levels[-1].size, None)]


def _level(name: str, groups: Sequence[Grouping]) -> Level:
    terms = tuple(place for place, group in enumerate(groups) if group.name == name)
    effects = [np.empty(groups[term].effects.shape) for term in terms]
    transforms = tuple(orthonormalize(groups[t], slice(None), out).T for t, out in zip(terms, effects, strict=True))
    return Level(name, terms, groups[terms[0]].codes, groups[terms[0]].size, np.concatenate(effects), transforms)
