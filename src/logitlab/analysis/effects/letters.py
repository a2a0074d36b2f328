"""Letters that show which means differ."""

from collections.abc import Iterator
from itertools import count, islice
from string import ascii_letters

import numpy as np

from logitlab.numerics.arrays import Floats, Mask


def letters_of(means: Floats, alike: Mask) -> list[str]:
    """Two means share a letter exactly where the symmetric `alike` is true. The lowest has "a"; a missing one none."""
    present = np.flatnonzero(~np.isnan(means))
    order = present[np.argsort(means[present], kind="stable")]
    groups = _covering_groups(alike[np.ix_(order, order)] | np.eye(len(order), dtype=bool))
    letters = [""] * len(means)
    for letter, members in zip(islice(_alphabet(), len(groups)), groups, strict=True):
        for mean in order[members]:
            letters[mean] += letter
    return letters


def _alphabet() -> Iterator[str]:
    """Small letters, capitals, and then accented ones, so that a letter is always one character."""
    yield from ascii_letters
    yield from filter(str.isalpha, map(chr, count(ord("à"))))


def _covering_groups(alike: Mask) -> list[Mask]:
    """Groups whose members are all alike, such that each pair that is alike is in one, and none could be spared."""
    groups, times_covered = [], np.zeros(alike.shape, np.intp)
    for first, second in np.argwhere(np.triu(alike)):
        if not times_covered[first, second]:
            groups.append(_grown(alike, first, second))
            times_covered += np.outer(groups[-1], groups[-1])
    needed = []
    for members in groups:
        if times_covered[np.ix_(members, members)].min() > 1:
            times_covered -= np.outer(members, members)
        else:
            needed.append(members)
    return sorted(needed, key=lambda members: np.flatnonzero(members).tolist())


def _grown(alike: Mask, first: int, second: int) -> Mask:
    """A pair, and each further mean in turn that is like all those taken so far."""
    members = alike[first] & alike[second]
    for candidate in np.flatnonzero(members):
        if members[candidate]:
            members &= alike[candidate]
    return np.asarray(members)
