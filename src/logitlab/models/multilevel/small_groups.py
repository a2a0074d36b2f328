"""Whether groups are too small for the Laplace approximation, or even for expectation propagation."""

from collections import Counter

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import Note
from logitlab.messages import keyword
from logitlab.models.families.family import Family
from logitlab.models.multilevel.layout import Layout, suits_quadrature
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Codes, Floats
from logitlab.wording import listing

# In simulations the approximation's relative error in a variance is up to a quarter of `_smallness`, so here up to 3%.
_SMALL = 0.125
# It is badly biased below this many trials to a group, and also where most groups have one outcome only and their SD
# is above this.
_FEW_TRIALS = 5
_LARGE_SD = 2.0
# The information in those few trials at even odds. Steep predictors can leave a far larger group with less.
_LITTLE_INFORMATION = _FEW_TRIALS / 4
BIASED = "small_groups"
# Propagation's error in a variance can pass 5% where that is this many times the link's own: a logit SD of 3.8.
_HUGE_VARIANCE = 4.4


def has_small_groups(sample: Sample, family: Family) -> bool:
    """The predictors play no part, so models that differ only in those get the same method."""
    effects: Counter[str] = Counter()
    for term in sample.groups:
        effects[term.name] += len(term.effects)
    events, others = sample.events, sample.trials - sample.events
    if not family.independent_trials:  # With a low precision, a row shows little more than which outcomes it has.
        events, others = np.sign(events), np.sign(others)
    events, others = sample.weighted(events), sample.weighted(others)
    codes = {term.name: term.codes for term in sample.groups}
    return any(_smallness(own, events, others, effects[name]) > _SMALL for name, own in codes.items())


def _smallness(codes: Codes, events: Floats, others: Floats, effects: int) -> float:
    """The mean over a factor's groups of 1 / (1 + information), for each of its variances and covariances.

    A group with one outcome only has no information, however many its trials.
    """
    with_event, without = np.bincount(codes, events), np.bincount(codes, others)
    trials = with_event + without
    information = (with_event * without)[trials > 0] / trials[trials > 0]
    return effects * (effects + 1) / 2 * float(np.mean(1 / (1 + information)))


def bias_notes(problem: Problem, layout: Layout, point: Floats) -> list[Note]:
    """For a Laplace fit. In such groups it is kept only if it was asked for, so a note is enough."""
    trials, small = float(problem.sample.weighted(problem.sample.trials).sum()), {}
    layout.marginal.move_to(point)
    information = layout.marginal.information_of_rows()
    for block in layout.blocks:
        name, groups, spread = block.grouping.name, len(block.used), np.linalg.norm(point[block.entries])
        if trials < _FEW_TRIALS * groups and not problem.family.continuous:
            small[name] = f"{name} has {trials / groups:.2g} trials to a group"
        elif spread > _LARGE_SD and block.mixed < groups / 2:
            small[name] = f"most groups of {name} have only one outcome"
        elif information < _LITTLE_INFORMATION * groups:
            small[name] = f"a group of {name} says less than {_FEW_TRIALS} trials at even odds would"
    if not small:
        return []
    better = "quadrature" if suits_quadrature(problem.sample.groups) else "ep"
    text = (
        f"The Laplace approximation can be badly biased in such small groups, most of all in the variances: "
        f"{listing(small.values())}. Use {keyword('method', better)}."
    )
    return [Note(text, BIASED)]


def huge_variance_notes(problem: Problem, layout: Layout, point: Floats) -> list[Note]:
    """For a fit by propagation. A group with one outcome and a huge SD has a posterior that is far from normal."""
    names = [
        block.grouping.name
        for block in layout.blocks
        if np.sum(point[block.entries] ** 2) > _HUGE_VARIANCE * problem.link.latent_variance
        and block.mixed < len(block.used) / 2
    ]
    if not names:
        return []
    text = (
        f"The groups of {listing(dict.fromkeys(names))} differ so much that most have only one outcome. Expectation "
        f"propagation may then make the variances too small by 5 to 15%. Check them with {keyword('method', 'bayes')}."
    )
    return [Note(text, "approximation")]
