"""Samples drawn from a sample, for bootstraps and folds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError, DataError, LogitlabError, SeparationError
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.sampling import Replicates
from logitlab.numerics.advancing.likelihood import equivalent_predictor
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.given_total import runs
from logitlab.wording import listing

SEPARATED = "separated"


def has_independent_trials(fitted: Fitted) -> bool:
    """Whether a count of n stands for n separate 0/1 rows, so that its trials and not the row are the units."""
    options, events = fitted.options, fitted.sample.events
    row_is_unit = options.roles.quasi or options.robust is not None or not fitted.family.independent_trials
    return not row_is_unit and bool(np.abs(events - np.rint(events)).max() < 1e-9)


def as_single_trials(sample: Sample) -> Sample:
    """Counts as a row of events and a row of non-events, each with its frequency."""
    if (sample.trials == 1).all():
        return sample
    counts = np.column_stack([sample.events, sample.trials - sample.events]).ravel().round(9)
    cells = np.flatnonzero(counts)
    split = sample.take(cells // 2)
    return replace(
        split,
        events=(1 - cells % 2).astype(np.float64),
        trials=np.ones(len(cells)),
        weights=split.weighted(counts[cells]),
    )


def with_frequencies(sample: Sample, frequencies: Floats) -> Sample:
    """The rows that have a frequency, each that often. Matched sets must be left out or repeated whole."""
    if sample.sets is not None:
        return _with_copies_of_sets(sample, (frequencies / sample.frequencies)[sample.layout.first_cases])
    used = np.flatnonzero(frequencies)
    weights = frequencies[used].astype(np.float64)
    return replace(sample.take(used), weights=None if (weights == 1).all() else weights)


def _with_copies_of_sets(sample: Sample, copies: Floats) -> Sample:
    """Each copy is a set of its own."""
    starts = sample.layout.counts.starts
    sets = np.repeat(np.arange(len(copies)), np.rint(copies).astype(np.intp))
    lengths = np.diff(starts)[sets]
    rows = sample.layout.sorted(np.arange(sample.rows))[runs(starts[sets], lengths)[1]]
    return replace(sample.take(rows), sets=np.repeat(np.arange(len(sets), dtype=np.int32), lengths))


def drawn_frequencies(frequencies: Floats, random: np.random.Generator) -> Floats:
    """How often a bootstrap of the rows written out draws each row."""
    count = len(frequencies)
    if (frequencies == 1).all():
        return np.bincount(random.integers(0, count, count), minlength=count).astype(np.float64)
    return random.multinomial(round(frequencies.sum()), frequencies / frequencies.sum()).astype(np.float64)


def bootstrap_sample(sample: Sample, random: np.random.Generator) -> Sample:
    """Rows drawn with replacement, or whole clusters if there are any, or else whole matched sets."""
    if sample.sets is not None:
        cases = sample.layout.first_cases
        units = np.arange(len(cases)) if sample.clusters is None else sample.clusters[cases]
        return _with_copies_of_sets(sample, drawn_frequencies(np.ones(units.max() + 1), random)[units])
    if sample.clusters is None:
        return with_frequencies(sample, drawn_frequencies(sample.frequencies, random))
    sizes = np.bincount(sample.clusters)
    drawn = random.integers(0, len(sizes), len(sizes))
    copies = np.repeat(np.arange(len(drawn), dtype=np.int32), sizes[drawn])
    within = np.arange(len(copies)) - (np.cumsum(sizes[drawn]) - sizes[drawn])[copies]
    rows = np.argsort(sample.clusters, kind="stable")[(np.cumsum(sizes) - sizes)[drawn][copies] + within]
    return replace(sample.take(rows), clusters=copies)


def failure_of(error: LogitlabError) -> str:
    """In a few words, why a refit gave no estimate."""
    if isinstance(error, SeparationError):
        return SEPARATED
    if isinstance(error, ConvergenceError):
        return "did not converge"
    if isinstance(error, DataError):
        return "could not estimate every coefficient"
    raise error


def counted_failures(reasons: Iterable[str]) -> str:
    """As in "3 separated and 1 did not converge"."""
    return listing(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common())


def simulated_sample(fitted: Fitted, sample: Sample, random: np.random.Generator) -> Sample:
    """The sample with a response drawn from the model, on the scale on which the rows were sampled."""
    rows, coef = sample.predictors, fitted.estimate.coef
    if fitted.has_group_effects or fitted.uncertainty.averages_parameters:
        sampler = fitted.uncertainty.sampler(sample.groups if fitted.has_group_effects else (), "population")
        eta = Replicates(sampler, sampler.parameters(random, 1), random).linear_predictors(rows)[0]
    else:  # Nothing varies but the response.
        eta = rows.design.times(coef, rows.offset)
    eta = equivalent_predictor(rows.design, fitted.link, coef, eta)
    link, eta, exposure = fitted.population.as_sampled(fitted.options.link, eta, sample)
    probability, family, dispersion = link.probability(eta, exposure), fitted.family, fitted.estimate.dispersion
    if sample.weights is None:
        return replace(sample, events=family.draw(probability, sample.trials, dispersion, random))
    # The copies of a row fall independently, so 0/1 rows become counts and others are written out.
    copies = np.maximum(np.rint(sample.weights), 1)
    if family.independent_trials and (sample.trials == 1).all():
        events = family.draw(probability, copies, 1.0, random)
        return as_single_trials(replace(sample, events=events, trials=copies, weights=None))
    repeated = np.repeat(np.arange(sample.rows), copies.astype(np.intp))
    events = family.draw(probability[repeated], sample.trials[repeated], dispersion, random)
    return replace(sample.take(repeated), events=events, weights=None)
