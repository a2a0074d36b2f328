"""The checksum by which a saved model knows the rows that it was fitted to."""

import numpy as np

from logitlab.design.sample import Sample
from logitlab.numerics.arrays import Floats


def fingerprint_of(sample: Sample, coef: Floats) -> tuple[float, ...]:
    """Sums that tell the fitted rows from others, in any order."""
    events, trials = sample.weighted(sample.events), sample.weighted(sample.trials)
    spread = sample.design.times(coef, sample.offset) ** 2 + (0 if sample.exposure is None else sample.exposure)
    codes = sum(np.sum(group.codes * (events + trials)) for group in sample.groups)
    if sample.sets is not None:  # Which rows share a set, whatever the sets are called.
        codes = np.sum(sample.layout.counts.sums(sample.layout.sorted(trials * spread)) ** 2)
    return tuple(
        map(float, (sample.nobs, events.sum(), trials.sum(), np.sum(events * spread), np.sum(trials * spread), codes))
    )
