"""One scenario of the class-balance study: many samples with a fixed share of zeros, each fitted and scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError
from logitlab.models.estimate import Estimate
from logitlab.models.fitting import refit
from logitlab.models.options import Options
from logitlab.models.population import log_odds_shift, weighted_sample, with_weighted_errors
from logitlab.models.problem import Problem
from logitlab.models.resampling import failure_of
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood import subsamples
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.optimize import newton

# At the study's loose tolerance a slow drift to infinity can pass for convergence. A working coefficient this
# far from its start is therefore fitted again with every check.
_SUSPECT = 5.0


@dataclass(frozen=True)
class SourcePopulation:
    """0/1 rows with the `zeros` non-events first, and their fit."""

    sample: Sample
    zeros: int
    options: Options
    estimate: Estimate
    threshold: float

    @cached_property
    def basis(self) -> Basis:
        return find_basis(self.sample.design, self.sample.intercept)

    @property
    def ones(self) -> int:
        return self.sample.rows - self.zeros

    def shift(self, zeros: int, ones: int) -> float:
        return log_odds_shift(zeros, ones, self.ones / self.sample.rows)


class SamplingDesign(NamedTuple):
    population: SourcePopulation
    zeros: int
    ones: int
    correction: str | None

    @property
    def is_compiled(self) -> bool:
        """Whether one compiled loop can fit all its samples."""
        return self.population.options.method.plain_likelihood and self.correction != "weighting"


class SampleFits(NamedTuple):
    """For each sample that gave a fit, its coefficients, their errors, and what it calls positive."""

    coef: Floats
    se: Floats
    positives: subsamples.Positives
    failures: list[str]

    @staticmethod
    def joined(batches: list["SampleFits"]) -> "SampleFits":
        return SampleFits(
            np.concatenate([batch.coef for batch in batches]),
            np.concatenate([batch.se for batch in batches]),
            subsamples.Positives(*np.hstack([batch.positives for batch in batches])),
            [failure for batch in batches for failure in batch.failures],
        )


def fit_samples(scenario: SamplingDesign, random: np.random.Generator, count: int) -> SampleFits:
    population, basis = scenario.population, scenario.population.basis
    sample, link = population.sample, population.options.link
    outcome = population.options.family.outcome_of(sample, link)
    drawn, order = np.empty((count, scenario.zeros + scenario.ones), np.int32), np.arange(sample.rows, dtype=np.int32)
    subsamples.draw_rows(order, population.zeros, scenario.zeros, random.random(drawn.shape), drawn)
    whole = subsamples.RowArrays(basis.design.arrays, outcome.arrays)
    scratch = subsamples.RowArrays(basis.design.take(drawn[0]).arrays, outcome.take(drawn[0]).arrays)
    shift = population.shift(scenario.zeros, scenario.ones) if sample.intercept else 0.0
    start = basis.to_working(population.estimate.coef)
    if scenario.correction != "weighting":  # Under the other links the intercept moves about half as far.
        start[0] += shift if outcome.canonical else shift / 2
    coefs, errors = np.empty((count, len(start))), np.empty((count, len(start)))
    doubtful = np.ones(count, dtype=bool)
    if scenario.is_compiled:
        out = subsamples.Fits(coefs, errors, np.zeros(count, np.intp))
        subsamples.fit_each(whole, drawn, scratch, start, np.ascontiguousarray(basis.transform), outcome.canonical, out)
        doubtful = (out.status != newton.SETTLED) | ~(np.abs(coefs - start).max(axis=1) < _SUSPECT)
    failures, warm = [], replace(population.estimate, coef=basis.transform @ start)
    for replicate in np.flatnonzero(doubtful):
        try:
            estimate = _fit_one(scenario, drawn[replicate], warm)
        except LogitlabError as error:
            failures.append(failure_of(error))
        else:
            coefs[replicate], errors[replicate] = basis.to_working(estimate.coef), estimate.se
            doubtful[replicate] = False
    if failures:
        drawn, coefs, errors = drawn[~doubtful], coefs[~doubtful], errors[~doubtful]
    if scenario.correction == "prior":
        coefs[:, 0] -= shift
        errors[:, 0] = np.sqrt(np.maximum(errors[:, 0] ** 2 - 1 / scenario.zeros - 1 / scenario.ones, 0.0))
    positives, cut = subsamples.Positives(*np.zeros((4, len(coefs)))), float(link.of(population.threshold))
    subsamples.count_positives(whole, population.zeros, drawn, scenario.zeros, scratch, coefs, cut, positives)
    return SampleFits(np.einsum("rj,kj->rk", coefs, basis.transform), errors, positives, failures)


def _fit_one(scenario: SamplingDesign, rows: Codes, start: Estimate) -> Estimate:
    population = scenario.population
    sample, options = population.sample.take(rows), population.options
    if scenario.correction != "weighting":
        return refit(sample, options, start)
    prevalence = population.ones / population.sample.rows
    weighted = weighted_sample(sample, prevalence)
    basis = find_basis(sample.design, sample.intercept)
    problem = Problem(weighted, basis, options.family, options.link, small_sample=options.small_sample)
    return with_weighted_errors(refit(weighted, options, start), problem, sample, prevalence)
