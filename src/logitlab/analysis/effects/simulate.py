"""Responses drawn from a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import Question, read_target
from logitlab.analysis.engine.scenario import GivenRows, given_rows
from logitlab.arguments import require_count
from logitlab.design.columns import has_column, read_labels
from logitlab.design.spec import Grouping
from logitlab.design.used_rows import read_trials
from logitlab.errors import OptionError, warn
from logitlab.models.families.binomial import random_shares
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.sampling import Replicates
from logitlab.numerics.advancing.likelihood import equivalent_predictor
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.table import Table

MOST_VALUES = 200_000_000


def simulate(fitted: Fitted, new: Table | None, n: int, seed: int | None, target: str = "population") -> pd.DataFrame:
    """One column a simulation, in the form of the response: 0/1, counts or proportions."""
    roles, seed, target = fitted.options.roles, read_seed(seed), read_target(fitted, target)
    rows = given_rows(fitted, new, None if isinstance(roles.interval, str) else roles.interval)
    warn(rows.notes)
    scenario, random = rows.scenario, np.random.default_rng(seed)
    if require_count("n", n) * scenario.count > MOST_VALUES:
        raise OptionError(
            f"That would be more than {MOST_VALUES:,} values. Simulate fewer at a time, with other seeds."
        )
    if new is None:
        trials = fitted.sample.trials
    else:
        trials = read_trials(fitted.spec.formula, fitted.response, roles, rows.frame, rows.positions)
    groups = _with_new_groups_numbered(fitted, rows) if Question(target).averages_groups(fitted) else ()
    sampler = fitted.uncertainty.sampler(groups, target)
    eta = Replicates(sampler, sampler.parameters(random, n), random).linear_predictors(
        replace(scenario.predictors, groups=groups)
    )
    eta = equivalent_predictor(scenario.predictors.design, fitted.link, fitted.estimate.coef, eta)
    values = _responses(fitted, fitted.options.link.probability(eta, scenario.exposure), trials, random).T
    if (gaps := scenario.predictors.inestimable) is not None and gaps.any():
        values = np.where(gaps[:, None], np.nan, values)
    frame = pd.DataFrame(rows.in_place(values), rows.frame.index, [f"sim_{number + 1}" for number in range(n)])
    frame.attrs["seed"] = seed
    return frame


def _responses(fitted: Fitted, probability: Floats, trials: Floats, random: np.random.Generator) -> Any:
    roles, dispersion = fitted.options.roles, fitted.estimate.dispersion
    if fitted.response.kind != "proportions":
        return fitted.family.draw(probability, trials, dispersion, random).astype(np.int64)
    if roles.quasi and roles.trials is None and roles.weights is None:
        return random_shares(probability, dispersion, random)
    return fitted.family.draw(probability, trials, dispersion, random) / np.maximum(trials, 1)


def _with_new_groups_numbered(fitted: Fitted, rows: GivenRows) -> tuple[Grouping, ...]:
    """Rows of one new group share its effect, so each gets a code after the known ones. A row without a label is a
    group of its own."""
    groups, frame = [], rows.frame
    for term, group in zip(fitted.spec.formula.groups, rows.scenario.predictors.groups, strict=True):
        strangers, codes = np.flatnonzero(group.codes < 0), group.codes.copy()
        numbers = np.arange(len(strangers))
        if len(strangers) and all(has_column(frame, name) for name in term.factors):
            places = strangers if rows.positions is None else rows.positions[strangers]
            labels = np.column_stack([read_labels(frame, name).codes[places] for name in term.factors])
            _, numbers = np.unique(np.where(labels < 0, -1 - numbers[:, None], labels), axis=0, return_inverse=True)
        codes[strangers] = group.size + numbers.ravel()
        groups.append(replace(group, codes=codes, size=group.size + int(numbers.max(initial=-1)) + 1))
    return tuple(groups)
