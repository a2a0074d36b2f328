"""Adding groups that a model has never seen to those that it knows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from logitlab.design.columns import Factor
from logitlab.design.spec import DesignSpec, Grouping
from logitlab.numerics.arrays import Ints


def distinct_rows(factors: Sequence[Factor], count: int) -> tuple[Ints, Ints]:
    """A row for each combination of these complete labels, in the order of their levels; and each row's place."""
    places, size = np.zeros(count, np.intp), min(count, 1)
    for factor in factors:
        keys = places * len(factor.levels) + factor.codes
        if size * len(factor.levels) <= 4 * count:
            places = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            places = np.unique(keys, return_inverse=True)[1]
        size = int(places.max(initial=-1)) + 1
    examples = np.empty(size, np.intp)
    examples[places] = np.arange(count)
    return examples, places


def with_new_groups(
    spec: DesignSpec, groups: Sequence[Grouping], labels: Mapping[str, Factor]
) -> tuple[DesignSpec, tuple[Grouping, ...]]:
    """List the rows' unknown groups after the known ones, whose codes do not change. No label may be missing."""
    levels, codes = dict(spec.group_levels), {}
    for term, rows in zip(spec.formula.groups, groups, strict=True):
        if term.name not in codes and len(new := np.flatnonzero(rows.codes < 0)):
            factors = [labels[name][new] for name in term.factors]
            examples, places = distinct_rows(factors, len(new))
            codes[term.name] = rows.codes.copy()
            codes[term.name][new] = rows.size + places
            levels[term.name] = tuple(
                (*known, *map(factor.levels.__getitem__, factor.codes[examples].tolist()))
                for known, factor in zip(levels[term.name], factors, strict=True)
            )
    extended = tuple(
        replace(rows, codes=codes.get(rows.name, rows.codes), size=len(levels[rows.name][0])) for rows in groups
    )
    return replace(spec, group_levels=levels) if codes else spec, extended
