"""The kinds that every run tries: a sample that holds every pair of options, and takes little time."""

import math
from functools import cache
from itertools import combinations

import numpy as np
from laws.kinds import OPTIONS, Kind, random_kind

# Roughly how many times longer the laws take with each of these options.
_SLOWER = {
    "terms": {"smooths": 2.4, "smooths by": 1.8},
    "method": {"bayes": 5.0, "ep": 2.8, "quadrature": 1.7},
    "groups": {"intercept": 1.5, "also a predictor": 1.5, "nested": 2.0, "crossed": 2.1, "slope": 2.5},
    "family": {"betabinomial": 1.7, "beta": 1.6},
    "response": {"cover with zeros and ones": 1.5},
    "within": {"advancing": 1.4},
}


def pairs_in(kind):
    return set(combinations(zip(Kind._fields, kind, strict=True), 2))


def _cost(options):
    return math.prod(_SLOWER.get(name, {}).get(value, 1.0) for name, value in options)


def cost_of(kind):
    return _cost(kind._asdict().items())


def _neighbours(kind, held=()):
    """The kinds that differ from it in one option, which is none of those `held`."""
    others = (kind._replace(**{name: value}) for name in OPTIONS if name not in held for value in OPTIONS[name])
    return [other for other in others if other != kind and other.can_be_fitted]


def _examples():
    """Each pair of options that can occur, with a cheap kind that holds it."""
    random, examples = np.random.default_rng(0), {}

    def add(kinds):
        for kind in sorted(kinds, key=cost_of):
            examples.update(dict.fromkeys(pairs_in(kind) - examples.keys(), kind))

    add(random_kind(random) for _ in range(2500))
    # Some pairs are too rare to be drawn, but lie one step from a kind that was.
    add(other for kind in sorted(set(examples.values())) for other in _neighbours(kind))
    return examples


def _improved(kind, pair, left):
    """Change its other options, one at a time, while that gives more of the pairs that are `left` for the cost."""

    def worth(kind):
        return len(pairs_in(kind) & left) / cost_of(kind)

    while (best := max([kind, *_neighbours(kind, held=dict(pair))], key=worth)) != kind:
        kind = best
    return kind


@cache
def every_pair():
    """The dearest pairs come first, so that their kinds take in as many others as they can."""
    examples, chosen = _examples(), []
    left = set(examples)
    for pair in sorted(examples, key=lambda pair: (-_cost(pair), pair)):
        if pair in left:
            chosen.append(_improved(examples[pair], pair, left))
            left -= pairs_in(chosen[-1])
    return chosen


def holding_every_value(kinds, cost=lambda kind: 1):
    """Few of these kinds that together hold every value of every option that any of them has."""
    left, chosen = {value for kind in kinds for value in enumerate(kind)}, []
    while left:
        chosen.append(max(kinds, key=lambda kind: len(left & set(enumerate(kind))) / cost(kind)))
        left -= set(enumerate(chosen[-1]))
    return chosen
