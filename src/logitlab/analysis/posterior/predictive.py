"""Posterior predictive checks: do data simulated from the fit look like those observed?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from logitlab.analysis.posterior.summary import draws_of
from logitlab.analysis.result import Result
from logitlab.design.sample import Sample
from logitlab.models.draws import pooled
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.runtime.seeds import read_seed

# A statistic of each row's events and probability.
Statistic = Callable[[Floats, Floats], float]

_REPLICATES, _BATCH = 1000, 100
_MOST_ROWS = 50_000
_MOST_COLUMNS = 6
_FEWEST_IN_A_PART = 5
# Several statistics are looked at, so each is held to a strict level.
MISFIT = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Result):
    """Statistics of the data beside those of data simulated from the posterior, for the same rows and groups.

    Attributes
    ----------
    table : DataFrame
        By statistic: `observed`, the `lower` and `upper` ends of the middle 95% of the simulations, and `p`, twice
        the share of simulations that lie as far out on the same side.
    replicates : DataFrame
        One column a statistic, and one row a simulation.
    misfits : tuple of str
        The statistics whose `p` is below 0.01.
    rows : int
        The rows used: all, or a random 50,000 of more.
    """

    table: pd.DataFrame
    replicates: pd.DataFrame
    misfits: tuple[str, ...]
    rows: int
    seed: int


def predictive_check(fitted: Fitted, seed: int | None = None) -> PredictiveCheck:
    draws, seed = draws_of(fitted)[0], read_seed(seed)
    choice, *seeds = np.random.SeedSequence(seed).spawn(1 + _REPLICATES // _BATCH)
    sample = _written_out(fitted.sample, np.random.default_rng(choice))
    coef, effects = pooled(draws.coef), [pooled(own) for own in draws.effects]

    def probability_at(coef: Floats, effects: list[Floats]) -> Floats:
        eta = sample.design.times(coef, sample.offset)
        for group, own in zip(sample.groups, effects, strict=True):
            eta += sum(own[:, k].take(group.codes) * column for k, column in enumerate(group.effects))
        link, eta, exposure = fitted.population.as_sampled(fitted.link, eta, sample, fitted.sample)
        return link.probability(eta, exposure)

    # Rows are ranked without their groups' effects, which were fitted to the very events that are being judged.
    ranking = probability_at(fitted.estimate.coef, [np.zeros(own.shape[1:]) for own in effects])
    statistics = _statistics(sample, ranking, fitted.spec.names)

    def simulate(_: None, job: tuple[Ints, np.random.SeedSequence]) -> list[Floats]:
        picks, own_seed = job
        random, out = np.random.default_rng(own_seed), []
        for draw in picks:
            probability = probability_at(coef[draw], [own[draw] for own in effects])
            both = (sample.events, fitted.family.draw(probability, sample.trials, 1.0, random))
            out.append(np.array([[measure(events, probability) for measure in statistics.values()] for events in both]))
        return out

    chosen = (np.arange(_REPLICATES) * draws.count // _REPLICATES).reshape(-1, _BATCH)
    results = run_jobs(simulate, None, list(zip(chosen, seeds, strict=True)), title="Simulating")
    observed, simulated = np.concatenate(results).transpose(1, 0, 2)
    beyond = np.minimum((simulated >= observed).sum(axis=0), (simulated <= observed).sum(axis=0))
    p, (lower, upper) = np.minimum(2 * (beyond + 1) / (_REPLICATES + 1), 1.0), np.quantile(simulated, [0.025, 0.975], 0)
    names = pd.Index(list(statistics), name="statistic")
    table = pd.DataFrame({"observed": np.median(observed, axis=0), "lower": lower, "upper": upper, "p": p}, names)
    return PredictiveCheck(table, pd.DataFrame(simulated, columns=names), tuple(names[p < MISFIT]), sample.rows, seed)


def _written_out(sample: Sample, random: np.random.Generator) -> Sample:
    """The rows repeated by their frequencies, or a random choice of those."""
    if sample.weights is None and sample.rows <= _MOST_ROWS:
        return sample
    ends = np.cumsum(sample.frequencies)
    total = max(round(ends[-1]), 1)
    places = np.arange(total) if total <= _MOST_ROWS else np.sort(random.choice(total, _MOST_ROWS, replace=False))
    return replace(sample.take(np.searchsorted(ends, (places + 0.5) * ends[-1] / total)), weights=None)


def _statistics(sample: Sample, ranking: Floats, names: tuple[str, ...]) -> dict[str, Statistic]:
    trials, design = sample.trials, sample.design
    low, high = np.quantile(ranking, [0.2, 0.8])
    parts = {"where the fit is lowest": ranking <= low, "where the fit is highest": ranking >= high}
    measured = [(j, values) for j, values in zip(design.positions, design.dense, strict=True) if _is_measured(values)]
    for column, values in measured[:_MOST_COLUMNS]:
        low, high = np.quantile(values, [1 / 3, 2 / 3])
        parts[f"at middling {names[column]}"] = (values >= low) & (values <= high)
    found: dict[str, Statistic] = {"share of events": lambda events, _: float(events.sum() / trials.sum())}
    for place, rows in parts.items():
        if _FEWEST_IN_A_PART <= trials[rows].sum() < trials.sum():
            found[f"share of events {place}"] = partial(_share_in, rows, trials[rows].sum())
    if (several := trials > 1).any():
        found["variance over binomial variance"] = partial(_dispersion, several, trials[several])
        found["rows with no event"] = lambda events, _: float(np.sum(events[several] == 0))
        found["rows with only events"] = lambda events, _: float(np.sum((events == trials)[several]))
    for group in sample.groups:
        codes = np.unique(group.codes, return_inverse=True)[1]
        found[f"SD of the shares among {group.name}"] = partial(_sd_among, codes, trials)
        found[f"groups of {group.name} with no event"] = partial(_without_events, codes)
    return found


def _is_measured(values: Floats) -> bool:
    return bool(((values > values.min()) & (values < values.max())).any())


def _share_in(rows: Mask, trials: float, events: Floats, _: Floats) -> float:
    return float(np.einsum("i,i", events, rows) / trials)


def _dispersion(rows: Mask, trials: Floats, events: Floats, probability: Floats) -> float:
    """Pearson's X² a row, which depends on the draw for the observed data too."""
    expected = trials * probability[rows]
    return float(np.mean((events[rows] - expected) ** 2 / np.maximum(expected * (1 - probability[rows]), 1e-12)))


def _sd_among(codes: Ints, trials: Floats, events: Floats, _: Floats) -> float:
    return float(np.std(np.bincount(codes, events) / np.bincount(codes, trials)))


def _without_events(codes: Ints, events: Floats, _: Floats) -> float:
    return float(np.sum(np.bincount(codes, events) == 0))
