"""Responses drawn from a fitted model."""

import numpy as np
import pandas as pd

from logitlab.analysis.scenario import Scenario, scenario_of
from logitlab.design.sample import read_trials
from logitlab.errors import NotApplicableError, OptionError, require_count, warn
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.seeds import read_seed
from logitlab.reading.table import Table

MOST_VALUES = 200_000_000


def simulate(fitted: Fitted, new: Table | None, n: int, seed: int | None) -> pd.DataFrame:
    """One column a simulation, in the form of the response: 0/1, counts or proportions."""
    scenario, roles, seed = scenario_of(fitted, new), fitted.options.roles, read_seed(seed)
    warn(scenario.notes)
    if require_count("n", n) * scenario.count > MOST_VALUES:
        raise OptionError(
            f"That would be more than {MOST_VALUES:,} values. Simulate fewer at a time, with other seeds."
        )
    trials = fitted.sample.trials if new is None else _trials_of(fitted, scenario)
    predictors, random = scenario.predictors, np.random.default_rng(seed)
    eta = predictors.design.times(fitted.estimate.coef, predictors.offset)
    chance = np.broadcast_to(fitted.link.probability(eta, scenario.exposure(roles.interval)), (n, scenario.count))
    if fitted.response.kind == "proportions" and roles.trials is None and roles.weights is None:
        values = _draw_shares(chance, fitted.estimate.dispersion, random)
    else:
        values = draw_events(chance, trials, fitted.estimate.dispersion, random)
        values = values / np.maximum(trials, 1) if fitted.response.kind == "proportions" else values.astype(np.int64)
    names = [f"sim_{number + 1}" for number in range(n)]
    frame = pd.DataFrame(scenario.in_place(values.T), scenario.frame.index, names)
    frame.attrs["seed"] = seed
    return frame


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
