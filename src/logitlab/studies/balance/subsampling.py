"""One scenario of the class-balance study: many samples with a fixed share of zeros, each fitted and scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError
from logitlab.models.estimate import Estimate
from logitlab.models.fitting import refit
from logitlab.models.methods.method import Problem
from logitlab.models.options import Options
from logitlab.models.prevalence import log_odds_shift, weighted_sample, with_weighted_errors
from logitlab.models.resampling import failure_of
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood import subsamples
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.optimize import newton

# At the study's loose tolerance a slow drift to infinity can pass for convergence. A working coefficient this
# far from its start is therefore fitted again with every check.
_SUSPECT = 5.0


@dataclass(frozen=True)
class Population:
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


class Scenario(NamedTuple):
    population: Population
    zeros: int
    ones: int
    correction: str | None


class Fits(NamedTuple):
    """For each sample that gave a fit, its coefficients, their errors, and its positives (see `count_positives`)."""

    coef: Floats
    se: Floats
    positives: Floats
    failures: list[str]

    @staticmethod
    def joined(batches: list["Fits"]) -> "Fits":
        coef, se, positives = (np.concatenate([batch[part] for batch in batches]) for part in range(3))
        return Fits(coef, se, positives, [failure for batch in batches for failure in batch.failures])


def fit_samples(scenario: Scenario, random: np.random.Generator, count: int) -> Fits:
    population, size = scenario.population, scenario.zeros + scenario.ones
    sample, basis, link = population.sample, population.basis, population.options.link
    drawn = np.empty((count, size), np.int32)
    subsamples.draw_rows(
        np.arange(sample.rows, dtype=np.int32), population.zeros, scenario.zeros, random.random(drawn.shape), drawn
    )
    whole = basis.design.arrays, sample.outcome(link).arrays
    scratch = basis.design.take(drawn[0]).arrays, sample.outcome(link).take(drawn[0]).arrays
    shift = population.shift(scenario.zeros, scenario.ones) * sample.intercept
    start = basis.to_working(population.estimate.coef)
    start[0] += 0.0 if scenario.correction == "weighting" else shift * (1.0 if link.name == "logit" else 0.5)
    coefs, errors, status = np.empty((count, len(start))), np.empty((count, len(start))), np.zeros(count, np.intp)
    doubtful = np.ones(count, dtype=bool)
    if (
        population.options.method is not None
        and not population.options.method.penalized
        and scenario.correction != "weighting"
    ):
        subsamples.fit_each(
            *whole, drawn, *scratch, start, np.ascontiguousarray(basis.transform), coefs, errors, status
        )
        doubtful = (status != newton.SETTLED) | ~(np.abs(coefs - start).max(axis=1) < _SUSPECT)
    failures, warm = [], replace(population.estimate, coef=basis.transform @ start)
    for replicate in np.flatnonzero(doubtful):
        try:
            estimate = _fit_one(scenario, drawn[replicate], warm)
        except LogitlabError as error:
            failures.append(failure_of(error))
        else:
            coefs[replicate], errors[replicate], doubtful[replicate] = (
                basis.to_working(estimate.coef),
                estimate.se,
                False,
            )
    if failures:
        drawn, coefs, errors = drawn[~doubtful], coefs[~doubtful], errors[~doubtful]
    if scenario.correction == "prior":
        coefs[:, 0] -= shift
        errors[:, 0] = np.sqrt(np.maximum(errors[:, 0] ** 2 - 1 / scenario.zeros - 1 / scenario.ones, 0.0))
    positives, cut = np.zeros((4, len(coefs))), float(link.of(population.threshold))
    subsamples.count_positives(*whole, population.zeros, drawn, scenario.zeros, *scratch, coefs, cut, positives)
    return Fits(np.einsum("rj,kj->rk", coefs, basis.transform), errors, positives.T, failures)


def _fit_one(scenario: Scenario, rows: Codes, start: Estimate) -> Estimate:
    population = scenario.population
    sample, options = population.sample.take(rows), population.options
    if scenario.correction != "weighting":
        return refit(sample, options, start)
    prevalence = population.ones / population.sample.rows
    weighted = weighted_sample(sample, prevalence)
    problem = Problem(weighted, find_basis(sample.design, sample.intercept), weighted.outcome(options.link))
    return with_weighted_errors(refit(weighted, options, start), problem, sample, prevalence)
