"""Responses drawn from a fitted model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.analysis.chances import as_sampled
from logitlab.analysis.engine.scenario import Scenario, scenario_of
from logitlab.analysis.engine.targets import read_target
from logitlab.design.columns import has_column, read_labels
from logitlab.design.sample import Sample
from logitlab.design.spec import Predictors
from logitlab.design.used_rows import read_trials
from logitlab.errors import NotApplicableError, OptionError, require_count, warn
from logitlab.models.fitted import Fitted
from logitlab.models.resampling import as_single_trials
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table

MOST_VALUES = 200_000_000


def simulate(fitted: Fitted, new: Table | None, n: int, seed: int | None, target: str = "population") -> pd.DataFrame:
    """One column a simulation, in the form of the response: 0/1, counts or proportions."""
    scenario, roles, seed = scenario_of(fitted, new), fitted.options.roles, read_seed(seed)
    warn(scenario.notes)
    if require_count("n", n) * scenario.count > MOST_VALUES:
        raise OptionError(
            f"That would be more than {MOST_VALUES:,} values. Simulate fewer at a time, with other seeds."
        )
    trials = fitted.sample.trials if new is None else _trials_of(fitted, scenario)
    predictors, random = _with_new_groups_numbered(fitted, scenario), np.random.default_rng(seed)
    eta = draw_predictors(fitted, predictors, read_target(fitted, target), n, random)
    chance = fitted.link.probability(eta, scenario.exposure(roles.interval))
    if fitted.response.kind == "proportions" and roles.trials is None and roles.weights is None:
        values = _draw_shares(chance, fitted.estimate.dispersion, random)
    else:
        values = draw_events(chance, trials, fitted.estimate.dispersion, random)
        values = values / np.maximum(trials, 1) if fitted.response.kind == "proportions" else values.astype(np.int64)
    names = [f"sim_{number + 1}" for number in range(n)]
    frame = pd.DataFrame(scenario.in_place(values.T), scenario.frame.index, names)
    frame.attrs["seed"] = seed
    return frame


def _with_new_groups_numbered(fitted: Fitted, scenario: Scenario) -> Predictors:
    """Rows of one new group share its effect, so each gets a code after the known ones."""
    groups, frame = [], scenario.frame
    for term, group in zip(fitted.spec.formula.groups, scenario.predictors.groups, strict=True):
        strangers, codes = np.flatnonzero(group.codes < 0), group.codes.copy()
        numbers = np.arange(len(strangers))
        if len(strangers) and all(has_column(frame, name) for name in term.factors):
            rows = strangers if scenario.positions is None else scenario.positions[strangers]
            labels = np.column_stack([read_labels(frame, name).codes[rows] for name in term.factors])
            numbers = np.unique(np.where(labels < 0, -1 - numbers[:, None], labels), axis=0, return_inverse=True)[1]
        codes[strangers] = group.size + numbers.ravel()
        groups.append(replace(group, codes=codes))
    return replace(scenario.predictors, groups=tuple(groups))


def draw_predictors(
    fitted: Fitted, predictors: Predictors, target: str, count: int, random: np.random.Generator
) -> Floats:
    """`count` rows of linear predictors, with the group effects and any posterior drawn afresh for each."""
    estimate, design, draws = fitted.estimate, predictors.design, fitted.estimate.draws
    if draws is None:
        eta = np.tile(design.times(estimate.coef, predictors.offset), (count, 1))
    else:
        chosen = tuple(random.integers(0, size, count) for size in draws.coef.shape[:2])
        eta = np.array([design.times(coef, predictors.offset) for coef in draws.coef[chosen]])
    if target == "typical" or fitted.method.population_averaged:
        return eta
    for term, (rows, group) in enumerate(zip(predictors.groups, estimate.groups, strict=True)):
        noise = random.standard_normal((count, max(rows.size, rows.codes.max(initial=0) + 1), len(group.factor)))
        effects = noise @ np.swapaxes(group.factor if draws is None else draws.factors[term][chosen], -1, -2)
        if target == "group" and draws is not None:
            effects[:, : rows.size] = draws.effects[term][chosen]
        elif target == "group":
            variances, axes = np.linalg.eigh(group.mode_covariance)
            scaled = noise[:, : rows.size] * np.sqrt(np.maximum(variances, 0))
            effects[:, : rows.size] = group.mode + np.einsum("gab,ngb->nga", axes, scaled)
        for effect, column in enumerate(rows.effects):
            eta += effects[:, rows.codes, effect] * column
    return eta


def simulated_sample(fitted: Fitted, sample: Sample, random: np.random.Generator) -> Sample:
    """The sample with a response drawn from the model, on the scale on which the rows were sampled."""
    eta = draw_predictors(fitted, sample.predictors, "population", 1, random)[0]
    chance = as_sampled(fitted, fitted.link.probability(eta, sample.exposure), sample)
    if sample.weights is None:
        return replace(sample, events=draw_events(chance, sample.trials, fitted.estimate.dispersion, random))
    # The copies of a row fall independently, so 0/1 rows become counts and others are written out.
    if (sample.trials == 1).all():
        trials = np.maximum(np.rint(sample.weights), 1)
        return as_single_trials(
            replace(sample, events=draw_events(chance, trials, 1, random), trials=trials, weights=None)
        )
    copies = np.repeat(np.arange(sample.rows), np.maximum(np.rint(sample.weights), 1).astype(np.intp))
    events = draw_events(chance[copies], sample.trials[copies], fitted.estimate.dispersion, random)
    return replace(sample.take(copies), events=events, weights=None)


def draw_events(chance: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
    """Binomial counts; beta-binomial ones with `dispersion` times that variance, as far as the trials allow."""
    if (trials == 1).all():
        return (random.random(chance.shape) < chance).astype(np.float64)
    if (np.abs(trials - np.rint(trials)) > 1e-9).any():
        raise NotApplicableError("Counts cannot be simulated, since the trials are not whole numbers. Round them.")
    if dispersion > 1:
        chance = _draw_shares(chance, (dispersion - 1) / np.maximum(trials - 1, 1e-9), random)
    return np.asarray(random.binomial(np.rint(trials).astype(np.int64), chance), dtype=np.float64)


def _draw_shares(mean: Floats, spread: Floats | float, random: np.random.Generator) -> Floats:
    """Beta variates with variance spread × mean × (1 - mean)."""
    size = 1 / np.clip(spread, 1e-12, 1 - 1e-9) - 1
    return np.asarray(random.beta(np.maximum(mean * size, 1e-300), np.maximum((1 - mean) * size, 1e-300)))


def _trials_of(fitted: Fitted, scenario: Scenario) -> Floats:
    return read_trials(fitted.spec.formula, fitted.response, fitted.options.roles, scenario.frame, scenario.positions)
