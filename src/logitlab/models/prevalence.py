"""Correcting a balanced or case-control sample to a known prevalence (King & Zeng 2001).

Under the logit link, sampling on the outcome adds a constant to the log-odds, which enters as an offset. Under
any other model the two classes are weighted (Manski & Lerman 1977), and the errors are a sandwich.
"""

from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Problem
from logitlab.models.robust import bread_of, sandwiched
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.objective import Outcome


def class_sizes(sample: Sample) -> tuple[float, float]:
    """The numbers of non-events and of events."""
    events = float(sample.weighted(sample.events).sum())
    return float(sample.weighted(sample.trials).sum()) - events, events


def log_odds_shift(zeros: float, ones: float, prevalence: float) -> float:
    """How much higher the log-odds are in the sample than in the population."""
    return float(np.log(ones / zeros) - np.log(prevalence / (1 - prevalence)))


def class_weights(zeros: float, ones: float, prevalence: float) -> tuple[float, float]:
    """What a non-event and an event must weigh for the sample to have the population's share."""
    return (1 - prevalence) * (zeros + ones) / zeros, prevalence * (zeros + ones) / ones


def needs_weights(sample: Sample, link: Link) -> bool:
    return link.name != "logit" or sample.exposure is not None or not sample.intercept


def corrected_sample(sample: Sample, link: Link, prevalence: float | None) -> Sample:
    """The sample whose plain fit gives the population's coefficients."""
    if prevalence is None:
        return sample
    if not needs_weights(sample, link):
        offset = np.zeros(sample.rows) if sample.offset is None else sample.offset
        return replace(sample, offset=offset + log_odds_shift(*class_sizes(sample), prevalence))
    return weighted_sample(sample, prevalence)


def weighted_sample(sample: Sample, prevalence: float) -> Sample:
    for_zeros, for_ones = class_weights(*class_sizes(sample), prevalence)
    events = for_ones * sample.events
    return replace(sample, events=events, trials=events + for_zeros * (sample.trials - sample.events))


def with_fixed_classes(estimate: Estimate, sample: Sample) -> Estimate:
    """Take 1/n1 + 1/n0 off the intercept's variance, since the design fixed those numbers."""
    if estimate.draws is not None:
        return estimate
    zeros, ones = class_sizes(sample)
    stacked = np.vstack(
        [estimate.root, *(group.factor_root.reshape(-1, estimate.root.shape[1]) for group in estimate.groups)]
    )
    lengths = np.maximum(np.linalg.norm(stacked, axis=1), 1e-300)
    # The direction of the root that moves the intercept and nothing else.
    direction = np.linalg.lstsq(stacked / lengths[:, None], np.eye(len(stacked))[0] / lengths[0], rcond=1e-14)[0]
    square = direction @ direction
    remaining = max(1 - square * estimate.dispersion * (1 / zeros + 1 / ones), 0.0)
    shrinkage = (1 - np.sqrt(remaining)) / square
    return replace(estimate, root=estimate.root - shrinkage * np.outer(estimate.root @ direction, direction))


def with_weighted_errors(estimate: Estimate, problem: Problem, sample: Sample, prevalence: float) -> Estimate:
    """The sandwich of a weighted fit, in which each class varies about its own mean score."""
    point, bread = bread_of(estimate, problem)
    design, sizes, ones = problem.basis.design, class_sizes(sample), np.ones(sample.rows)
    eta, meat = design.times(point, sample.offset), np.zeros(bread.shape)
    counts = (sample.weighted(sample.trials - sample.events), sample.weighted(sample.events))
    for outcome, (count, size, weight) in enumerate(zip(counts, sizes, class_weights(*sizes, prevalence), strict=True)):
        score = weight * Outcome(problem.outcome.link, outcome * ones, ones, None, sample.exposure).row_terms(eta).score
        total = design.transposed_times(count * score)
        meat += design.gram(count * score**2) - np.outer(total, total) / size
    return sandwiched(estimate, problem.basis.transform, bread, meat * estimate.dispersion, "HC0", sample.nobs)
