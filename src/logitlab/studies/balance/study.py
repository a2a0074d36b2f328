"""What the share of zeros does to a logistic regression, on the user's own data (Salas-Eljatib et al. 2018)."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.arguments import require_choice, require_count, require_fraction
from logitlab.errors import ConvergenceError, DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.options import Options
from logitlab.models.resampling import SEPARATED, as_single_trials
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import MOST_REPLICATES, run_replicates
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table
from logitlab.studies.balance.balancing import largest_size, sample_sizes
from logitlab.studies.balance.subsampling import SampleFits, SamplingDesign, SourcePopulation, fit_samples
from logitlab.studies.balance.verdict import verdict_of
from logitlab.wording import listing

_MOST_POPULATION = 20_000_000
_MOST_KEPT_VALUES = 100_000_000
_BINS = 40
_DISCARDING_REPLICATES = 40
_CELLS = ("tp", "fp", "tn", "fn", "sensitivity", "specificity")


@dataclass(frozen=True, repr=False, eq=False)
class BalanceStudy(Result):
    """`estimates` has a row for each share of `zeros` and `term`; `se` is the SD over replicates, `mean_se` the mean of
    the fits' own standard errors, and a name in `_mcse` a Monte Carlo error. `prediction` is in per cent.
    `replicates` counts those that gave a fit and those that did not.
    """

    title = "Should these data be balanced?"

    verdict: str
    estimates: pd.DataFrame
    prediction: pd.DataFrame
    replicates: pd.DataFrame
    discarding: pd.Series
    population: Fitted
    size: int
    threshold: float
    correction: str | None
    seed: int
    histograms: pd.DataFrame = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return self.estimates


def balance_study(
    formula: str,
    table: Table,
    options: Options,
    size: int,
    zeros: Any,
    replicates: int,
    seed: int | None,
    correction: str | None,
    threshold: float,
    executor: Executor | None,
) -> BalanceStudy:
    shares = sorted({require_fraction("zeros", share) for share in (zeros if np.ndim(zeros) else [zeros])})
    size = require_count("size", size, 2, _MOST_POPULATION)
    count = require_count("replicates", replicates, 2, MOST_REPLICATES)
    correction, seed = _read_correction(correction, options), read_seed(seed)
    fitted = fit_table(formula, table, options)
    population = _population_of(fitted, require_fraction("threshold", threshold))
    if not shares or len(shares) * count * len(fitted.spec.names) > _MOST_KEPT_VALUES:
        raise OptionError(
            f"Give at least one share, and at most {_MOST_KEPT_VALUES:,} shares × replicates × coefficients."
        )
    if correction == "prior" and not fitted.sample.intercept:
        raise OptionError(
            "The prior correction shifts the intercept, and this model has none. Use "
            f"{keyword('correction', 'weighting')}."
        )
    for share in sorted(shares, key=lambda share: largest_size(share, population.zeros, population.ones)):
        sample_sizes(size, share, population.zeros, population.ones)
    scenarios = {
        share: SamplingDesign(population, *sample_sizes(size, share, population.zeros, population.ones), correction)
        for share in shares
    }
    summaries = [
        _summarized(share, scenario, _run(scenario, count, seed, executor), fitted)
        for share, scenario in scenarios.items()
    ]
    estimates, prediction, tally, histograms = (
        pd.concat(parts, ignore_index=True) for parts in zip(*summaries, strict=True)
    )
    if not tally["fitted"].gt(1).any():
        raise ConvergenceError(
            f"Hardly any sample gave a fit. Use a larger size, fewer terms, or {keyword('method', 'firth')}."
        )
    discarding = _discarding(population, seed, executor)
    verdict = verdict_of(
        estimates, discarding, population, size, fitted.spec.names[fitted.sample.first_slope :] or fitted.spec.names
    )
    notes = (*fitted.notes, *_notes(tally, scenarios))
    settings = (size, population.threshold, correction, seed)
    return BalanceStudy(verdict, estimates, prediction, tally, discarding, fitted, *settings, histograms, notes=notes)


def _read_correction(correction: str | None, options: Options) -> str | None:
    if correction is None or str(correction) == "none":
        return None
    require_choice("correction", correction, ("none", "prior", "weighting"))
    if correction == "prior" and options.link_name != "logit":
        raise OptionError(
            f"The prior correction holds only under the logit link. Use {keyword('correction', 'weighting')}."
        )
    return correction


def _population_of(fitted: Fitted, threshold: float) -> SourcePopulation:
    if fitted.has_dependent_rows or fitted.method.compared_by != "likelihood":
        raise OptionError(
            f'The study draws rows independently, so it takes no group terms, and {keyword("method")} is "ml" or '
            '"firth".'
        )
    sample = as_single_trials(fitted.sample)
    copies = np.rint(sample.frequencies)
    if np.abs(copies - sample.frequencies).max() > 1e-6 or copies.sum() > _MOST_POPULATION:
        raise DataError(
            f"The study draws single trials, so it needs whole counts, of at most {_MOST_POPULATION:,} in all."
        )
    order = np.argsort(sample.events, kind="stable")
    rows = replace(sample.take(np.repeat(order, copies[order].astype(np.intp))), weights=None)
    return SourcePopulation(rows, int((rows.events == 0).sum()), fitted.options, fitted.estimate, threshold)


def _run(scenario: SamplingDesign, count: int, seed: int, executor: Executor | None) -> SampleFits:
    """Each scenario has its own stream, so that adding one changes no other."""
    size = scenario.zeros + scenario.ones
    batch = max(1, min(500 if scenario.is_compiled else 100, 500_000 // size))
    title = f"{100 * scenario.zeros / size:.3g}% zeros"
    stream = [seed, scenario.zeros, scenario.ones]
    return SampleFits.joined(
        run_replicates(fit_samples, scenario, count, stream, batch=batch, title=title, executor=executor)
    )


def _summarized(share: float, scenario: SamplingDesign, fits: SampleFits, fitted: Fitted) -> tuple[pd.DataFrame, ...]:
    count, truth = len(fits.coef), fitted.estimate.coef
    coef, causes = pd.DataFrame(fits.coef), Counter(fits.failures)
    squares, runs = (coef - truth) ** 2, max(count, 2)
    estimates = pd.DataFrame({"zeros": share, "term": fitted.spec.names, "population": truth, "mean": coef.mean()})
    estimates = estimates.assign(bias=estimates["mean"] - truth, se=coef.std(), rmse=np.sqrt(squares.mean()))
    estimates["mean_se"] = pd.DataFrame(fits.se).mean()
    for name in ("bias", "se", "rmse"):
        estimates[f"{name}_percent"] = 100 * estimates[name] / estimates["population"].abs()
    estimates["bias_mcse"] = estimates["se"] / np.sqrt(runs)
    estimates["se_mcse"] = ((coef - coef.mean()) ** 2).std() / np.sqrt(runs) / (2 * estimates["se"])
    estimates["rmse_mcse"] = squares.std() / np.sqrt(runs) / (2 * estimates["rmse"])
    population, (own_fp, own_tp, all_fp, all_tp) = scenario.population, fits.positives
    left = population.zeros - scenario.zeros, population.ones - scenario.ones
    parts = {
        "sample": _cells(own_fp, own_tp, scenario.zeros, scenario.ones),
        "rest": _cells(all_fp - own_fp, all_tp - own_tp, *left),
    }
    prediction = pd.DataFrame(
        {"zeros": share, "rows": rows, **cells.mean(), **cells.sem().add_suffix("_mcse")}
        for rows, cells in parts.items()
    )
    tally = {"zeros": share, "fitted": count, "separated": causes.pop(SEPARATED, 0), "failed": causes.total()}
    return estimates, prediction, pd.DataFrame([tally]), _histograms(share, fits.coef, fitted.spec.names)


def _cells(fp: Floats, tp: Floats, zeros: int, ones: int) -> pd.DataFrame:
    counts = pd.DataFrame(dict(zip(_CELLS, (tp, fp, zeros - fp, ones - tp, tp, zeros - fp), strict=True)))
    return 100 * counts / [*[zeros + ones] * 4, ones, zeros]


def _histograms(share: float, coef: Floats, names: Sequence[str]) -> pd.DataFrame:
    if len(coef) < 2:
        return pd.DataFrame(columns=["zeros", "term", "low", "high", "density"])
    parts = []
    for name, values in zip(names, coef.T, strict=True):
        low, high = np.quantile(values, [0.001, 0.999])
        density, edges = np.histogram(
            values.clip(low, high), _BINS if high - low > 1e-9 * abs(high) else [low - 1e-6, high + 1e-6]
        )
        parts.append(
            pd.DataFrame({"zeros": share, "term": name, "low": edges[:-1], "high": edges[1:], "density": density})
        )
    return pd.concat(parts)


def _discarding(population: SourcePopulation, seed: int, executor: Executor | None) -> pd.Series:
    """All of the rarer class with as many of the other, against all the rows with the threshold left or moved."""
    rarer, sample, estimate = min(population.zeros, population.ones), population.sample, population.estimate
    fits = _run(SamplingDesign(population, rarer, rarer, None), _DISCARDING_REPLICATES, seed, executor)
    slopes = slice(sample.first_slope if len(estimate.coef) > 1 else 0, None)
    odds = population.threshold / (1 - population.threshold) * np.exp(-population.shift(rarer, rarer))
    probability = population.options.link.probability(sample.design.times(estimate.coef, sample.offset))
    moved, balanced = odds / (1 + odds), pd.DataFrame(fits.positives._asdict()).mean()
    figures = {
        "se_ratio": np.exp(np.log(pd.DataFrame(fits.se).mean().to_numpy() / estimate.se)[slopes].mean()),
        "moved_threshold": moved,
        "sensitivity_balanced": balanced["true_in_all"] / population.ones,
        "specificity_balanced": 1 - balanced["false_in_all"] / population.zeros,
    }
    for name, threshold in (("all", population.threshold), ("moved", moved)):
        figures[f"sensitivity_{name}"] = np.mean(probability[population.zeros :] >= threshold)
        figures[f"specificity_{name}"] = np.mean(probability[: population.zeros] < threshold)
    return pd.Series(figures, name="value", dtype=float)


def _notes(tally: pd.DataFrame, scenarios: dict[float, SamplingDesign]) -> list[Note]:
    notes, lost = [], tally[["separated", "failed"]].sum()
    if lost.any():
        serious = bool(((tally["separated"] + tally["failed"]) > 0.01 * tally["fitted"]).any())
        text = f"{lost['separated']:,} samples separated and {lost['failed']:,} more failed; the means leave them out."
        if lost["separated"]:
            text += f" {keyword('method', 'firth')} fits separated samples."
        notes.append(Note(text, "failed_replicates", doubt=serious))
    if large := [
        share for share, s in scenarios.items() if max(s.zeros / s.population.zeros, s.ones / s.population.ones) > 0.2
    ]:
        shares = listing(f"{100 * share:.3g}%" for share in large)
        notes.append(
            Note(
                f"At {shares} zeros a sample takes over a fifth of a class, so se is too small; mean_se is not.",
                "large_samples",
            )
        )
    return notes
