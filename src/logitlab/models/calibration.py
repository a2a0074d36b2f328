"""Updating groups' effects from their own past outcomes, with the model's parameters held fixed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.design.columns import read_labels
from logitlab.design.new_groups import with_new_groups
from logitlab.design.sample import Sample, build_sample
from logitlab.errors import NotApplicableError, Note, counted
from logitlab.models.estimate import GroupEstimate
from logitlab.models.fitted import Fitted
from logitlab.models.options import name_or_number
from logitlab.models.uncertainty.conditional import Conditional
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.table import Table

# Under the model, one group in about a million lies this many SDs from the mean.
_IMPLAUSIBLE = 5.0


def posterior_for(fitted: Fitted, sizes: Sequence[int]) -> Posterior:
    """The fit's posteriors, followed by the prior for further groups up to these numbers."""
    known = any(len(group.mode) for group in fitted.estimate.groups)
    return (fitted.posterior if known else Posterior()).extended(sizes, fitted.link, fitted.estimate)


def calibrate(fitted: Fitted, history: Table, interval: Any = None) -> Fitted:
    """A fit in which each group in `history` has the posterior that the prior and those rows alone give."""
    _require_effects(fitted)
    roles = fitted.options.roles
    if interval is not None:
        roles = replace(roles, interval=name_or_number("interval", interval))
    sample, notes = build_sample(fitted.spec, fitted.response, history, roles, new_groups=False)
    labels = {name: read_labels(history.frame, name)[sample.table_rows] for name in fitted.spec.formula.group_columns}
    spec, groups = with_new_groups(fitted.spec, sample.groups, labels)
    sample, sizes = replace(sample, groups=groups), [group.size for group in groups]
    updated = _from_rows(fitted, sample) if fitted.estimate.draws is None else _from_draws(fitted, sample)
    data = fitted.data
    if data is not None:
        own = tuple(replace(group, size=size) for group, size in zip(data.sample.groups, sizes, strict=True))
        data = replace(data, sample=replace(data.sample, groups=own))
    notes = [Note(f"In the history: {note}", note.doubt) for note in notes] + _notes(fitted, updated, sample)
    return replace(updated, spec=spec, data=data, notes=(*fitted.notes, *notes))


def _require_effects(fitted: Fitted) -> None:
    if fitted.method.population_averaged:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} already describes the whole population, so a group's effect cannot be "
            'added to it. To calibrate, fit a group term such as (1 | stand) by the default method or by "pql2".'
        )
    if not fitted.estimate.groups:
        remedy = 'give its variance, as in variances={"stand": 1.5}' if fitted.is_published else "add (1 | stand)"
        raise NotApplicableError(f"calibrate() updates group effects, and this model has none. For stands, {remedy}.")


def _from_rows(fitted: Fitted, history: Sample) -> Fitted:
    estimate, conditional = fitted.estimate, Conditional(history, fitted.link, fitted.estimate)
    groups = tuple(
        _with_modes(group, rows.size, used, conditional.mean(term), conditional.covariance(term, term)[1])
        for term, (group, rows, used) in enumerate(zip(estimate.groups, history.groups, conditional.used, strict=True))
    )
    posterior = posterior_for(fitted, [rows.size for rows in history.groups]).updated(conditional)
    return replace(fitted, estimate=replace(estimate, groups=groups), saved_posterior=posterior)


def _from_draws(fitted: Fitted, history: Sample) -> Fitted:
    from logitlab.models.bayes.calibration import calibrate_draws
    from logitlab.models.bayes.summaries import effect_moments

    assert fitted.estimate.draws is not None
    draws, groups = calibrate_draws(fitted.estimate.draws, history, fitted.link), []
    for group, rows, effects in zip(fitted.estimate.groups, history.groups, draws.effects, strict=True):
        used = np.unique(rows.codes).astype(np.intp)
        groups.append(_with_modes(group, rows.size, used, *effect_moments(effects[:, :, used])))
    return replace(fitted, estimate=replace(fitted.estimate, groups=tuple(groups), draws=draws))


def _with_modes(group: GroupEstimate, size: int, used: Ints, modes: Floats, covariances: Floats) -> GroupEstimate:
    added = (0, size - len(group.mode))
    mode, covariance = np.pad(group.mode, (added, (0, 0))), np.pad(group.mode_covariance, (added, (0, 0), (0, 0)))
    mode[used], covariance[used] = modes, covariances
    return replace(group, mode=mode, mode_covariance=covariance)


def _notes(before: Fitted, after: Fitted, history: Sample) -> list[Note]:
    outcome, parts, far = history.outcome(before.link), {}, []
    for old, new, rows in zip(before.estimate.groups, after.estimate.groups, history.groups, strict=True):
        used, added = np.unique(rows.codes), rows.size - len(old.mode)
        parts[rows.name] = f"{counted(len(used), 'group')} of {rows.name}" + f" ({added:,} new)" * bool(added)
        if (np.abs(new.mode[used]) > _IMPLAUSIBLE * np.sqrt(new.covariance.diagonal())).any():
            far.append(rows.name)
    text = (
        f"Calibrated for {' and '.join(parts.values())}, on {counted(outcome.events.sum(), 'event')} in "
        f"{counted(outcome.trials.sum(), 'trial')} of history. The coefficients and variances are unchanged."
    )
    doubts = (
        f"The history puts a group of {name} more than {_IMPLAUSIBLE:g} SDs from the mean, which the model all but "
        "rules out. Check the units of the predictors, the length of the period, and the event."
        for name in dict.fromkeys(far)
    )
    return [Note(text), *(Note(doubt, doubt=True) for doubt in doubts)]
