"""Updating groups' effects from their own past outcomes, with the model's parameters held fixed."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.arguments import name_or_number
from logitlab.design.columns import read_labels
from logitlab.design.missing_codes import refuse_new_codes
from logitlab.design.new_groups import with_new_groups
from logitlab.design.sample import Sample, build_sample
from logitlab.errors import NotApplicableError, Note
from logitlab.models.fitted import Fitted
from logitlab.reading.table import Table
from logitlab.wording import counted

# Under the model, one group in about a million lies this many SDs from the mean.
_IMPLAUSIBLE = 5.0


def calibrate(fitted: Fitted, history: Table, interval: Any = None) -> Fitted:
    """A fit in which each group in `history` has the posterior that the prior and those rows alone give."""
    _require_effects(fitted)
    roles = fitted.options.roles
    if interval is not None:
        roles = replace(roles, interval=name_or_number("interval", interval))
    sample, notes = build_sample(fitted.spec, fitted.response, history, roles, new_groups=False)
    refuse_new_codes(fitted.spec, sample, history.frame, roles, fitted.options.missing)
    labels = {name: read_labels(history.frame, name)[sample.table_rows] for name in fitted.spec.formula.group_columns}
    spec, groups = with_new_groups(fitted.spec, sample.groups, labels)
    sample, sizes = replace(sample, groups=groups), [group.size for group in groups]
    estimate, posterior = fitted.uncertainty.calibrated(sample, fitted.family)
    updated = replace(
        fitted, estimate=replace(estimate, smoothing=fitted.estimate.smoothing), saved_posterior=posterior
    )
    data = fitted.data
    if data is not None:
        own = tuple(replace(group, size=size) for group, size in zip(data.sample.groups, sizes, strict=True))
        data = replace(data, sample=replace(data.sample, groups=own))
    notes = [note.within("In the history: ") for note in notes] + _notes(fitted, updated, sample)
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


def _notes(before: Fitted, after: Fitted, history: Sample) -> list[Note]:
    parts, far = {}, []
    for old, new, rows in zip(before.estimate.groups, after.estimate.groups, history.groups, strict=True):
        used, added = np.unique(rows.codes), rows.size - len(old.mode)
        parts[rows.name] = f"{counted(len(used), 'group')} of {rows.name}" + (f" ({added:,} new)" if added else "")
        if (np.abs(new.mode[used]) > _IMPLAUSIBLE * np.sqrt(new.covariance.diagonal())).any():
            far.append(rows.name)
    others, events = history.class_sizes()
    text = (
        f"Calibrated for {' and '.join(parts.values())}, on {counted(events, 'event')} in "
        f"{counted(events + others, 'trial')} of history. The coefficients and variances are unchanged."
    )
    doubts = (
        f"The history puts a group of {name} more than {_IMPLAUSIBLE:g} SDs from the mean, which the model all but "
        "rules out. Check the units of the predictors, the length of the period, and the event."
        for name in dict.fromkeys(far)
    )
    return [Note(text, "calibrated"), *(Note(doubt, "implausible_history", doubt=True) for doubt in doubts)]
