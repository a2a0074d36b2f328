"""The AUC of held-out rows, from pairs whose two scores come from one fit.

Pooling the scores of different fits biases the AUC downwards: a fold with many events leaves few to its own fit, so all
its scores are low (Parker, Günter & Bedo 2007). If a fold holds many rows or blocks, its own pairs are a fair sample of
new ones. If it holds few, they are not, since most lie within one block. Then two folds are held out together, and only
pairs across them count (after Airola et al. 2011).
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.scoring.schemes import Split
from logitlab.analysis.scoring.scored import Scored
from logitlab.design.sample import Sample
from logitlab.numerics.arrays import Floats

# With this many rows or blocks in a fold, its own pairs serve.
MANY_UNITS = 10
# Pairs of folds are added until they compare this many pairs of rows or blocks, or each fold is in 2 × 5 of them.
_WANTED_PAIRS, _MOST_ROUNDS = 500, 5
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 401)


class Ranked(NamedTuple):
    """How one fit ranks some events against some non-events. `sensitivity` is at fixed false positive rates."""

    auc: float
    pairs: float
    sensitivity: Floats


def ranked_within(scored: Scored) -> list[Ranked]:
    """Nothing, if the rows have only one outcome."""
    if not scored.has_both_outcomes:
        return []
    events, others = (np.append(0.0, np.cumsum(counts[::-1])) for counts in (scored.tally.events, scored.tally.others))
    sensitivity = np.interp(_FALSE_POSITIVE_RATES, others / others[-1], events / events[-1])
    return [Ranked(scored.ranking.area()[0], math.prod(scored.ranking.sizes), sensitivity)]


def ranked_across(first: Scored, second: Scored) -> list[Ranked]:
    """The events of each set against the non-events of the other."""

    def against(events: Scored, others: Scored) -> list[Ranked]:
        only_events = replace(events, others=np.zeros(len(events.scores)))
        only_others = replace(others, events=np.zeros(len(others.scores)))
        return ranked_within(Scored.joined([only_events, only_others]))

    return against(first, second) + against(second, first)


def mean_roc(comparisons: Sequence[Ranked]) -> tuple[float, pd.DataFrame]:
    """The AUC over all their pairs, and the curve that has it."""
    pairs = [own.pairs for own in comparisons]
    sensitivity = np.average([own.sensitivity for own in comparisons], axis=0, weights=pairs)
    curve = {"sensitivity": np.append(0.0, sensitivity), "specificity": np.append(1.0, 1 - _FALSE_POSITIVE_RATES)}
    return float(np.average([own.auc for own in comparisons], weights=pairs)), pd.DataFrame(curve)


def needs_pairs(splits: Sequence[Split]) -> bool:
    return splits[0].units < MANY_UNITS


def pairs_of_folds(
    splits: Sequence[Split], sample: Sample, fits_are_quick: bool, random: np.random.Generator
) -> list[tuple[Split, Split]]:
    """Folds to hold out together. None, if nothing would be left to fit."""
    repeats = [list(folds) for _, folds in groupby(splits, operator.attrgetter("repeat"))]
    if len(repeats[0]) < 3:
        return []
    wanted = _WANTED_PAIRS / splits[0].units ** 2 / len(repeats) if fits_are_quick else 0.0
    return [pair for folds in repeats for pair in _balanced_pairs(folds, sample, wanted, random)]


def _balanced_pairs(
    folds: list[Split], sample: Sample, wanted: float, random: np.random.Generator
) -> list[tuple[Split, Split]]:
    """In each round, every fold with an event meets one with a non-event, and the other way round."""
    order = random.permutation(len(folds)).tolist()
    has_other = sample.events < sample.trials
    with_events = [fold for fold in order if sample.events[folds[fold].rows].any()]
    with_others = [fold for fold in order if has_other[folds[fold].rows].any()]
    chosen: set[tuple[int, int]] = set()
    for shift in range(1, _MOST_ROUNDS + 1):
        for place in range(max(len(with_events), len(with_others))):
            first, second = with_events[(place + shift) % len(with_events)], with_others[place % len(with_others)]
            if first != second:
                chosen.add((min(first, second), max(first, second)))
        if len(chosen) >= wanted:
            break
    return [(folds[first], folds[second]) for first, second in sorted(chosen)]
