"""Whether groups are too small for the Laplace approximation."""

from collections import Counter

import numpy as np

from logitlab.design.sample import Sample
from logitlab.numerics.arrays import Floats

# In simulations the approximation's relative error in a variance is up to a fifth of `_smallness`, so here up to 3%.
_SMALL = 0.15


def has_small_groups(sample: Sample) -> bool:
    """The predictors play no part, so models that differ only in those get the same method."""
    effects: Counter[str] = Counter()
    for term in sample.groups:
        effects[term.name] += len(term.effects)
    events, trials = sample.weighted(sample.events), sample.weighted(sample.trials)
    for name, term in {term.name: term for term in sample.groups}.items():
        totals = (np.bincount(term.codes, part) for part in (events, trials))
        if _smallness(*totals, effects[name]) > _SMALL:
            return True
    return False


def _smallness(events: Floats, trials: Floats, effects: int) -> float:
    """The mean over a factor's groups of 1 / (1 + information), for each of its variances and covariances.

    A group with one outcome only has no information, however many its trials.
    """
    events, trials = events[trials > 0], trials[trials > 0]
    information = events * (trials - events) / trials
    return effects * (effects + 1) / 2 * float(np.mean(1 / (1 + information)))
