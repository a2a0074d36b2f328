"""Each group's own change in probability, averaged over its own rows.

The estimate is the change in what `predict` gives for the group. The limits come from joint draws of the parameters
and the group effects, with a fixed seed. In an average, each model gives its weight's share of the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from logitlab.analysis.effects.groupings import Groups, at_modes, at_modes_of
from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import as_column, range_of
from logitlab.analysis.engine.slopes import Tangent, tangent_of
from logitlab.design.formula import columns_of
from logitlab.design.spec import Predictors, build
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.sampling import Replicates, Sampler
from logitlab.models.uncertainty.uncertainty import Limits, Share, Uncertainty, tails
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import run_replicates

# So many draws put a 95% limit within about a twentieth of a standard error.
_DRAWS = 4000
# Rows times draws that are held at once.
_MOST_CELLS = 1_000_000
# Predictions are differenced along the exact tangent, over at most this distance on the link scale. That errs by 1e-7.
_STEP = 1e-3


class _Difference(NamedTuple):
    """The fitted rows in two states, and the `distance` between them. Over a tiny one the change is a slope."""

    before: Predictors
    after: Predictors
    distance: float


@dataclass(frozen=True)
class GroupSlopes:
    """Each method gives figures for the groups that have rows, and the reason for any that are missing."""

    fitted: Fitted
    question: Question
    groups: Groups
    level: float

    @cached_property
    def _weights(self) -> Any:
        """Groups × rows: each row's share of its group's trials."""
        sample = self.fitted.sample
        codes, trials = sample.groups[self.groups.place].codes, self.fitted.population.trial_weights(sample)
        shares = trials / np.bincount(codes, trials)[codes]
        return sparse.csr_array((shares, (np.unique(codes, return_inverse=True)[1], np.arange(sample.rows))))

    def shown(self) -> Any:
        return self.groups.shown()[np.unique(self.fitted.sample.groups[self.groups.place].codes)]

    def along(self, name: str) -> tuple[Limits, str]:
        """The slope in a numeric predictor."""
        tangent, span = tangent_of(self.fitted, name, None), range_of(self.fitted.spec, name)
        rows = self.fitted.sample.predictors
        ahead, shares = _moved(rows, tangent, 1.0), self.fitted.uncertainty.shares(self.question.on_link)
        steepest = max(np.abs(at_modes_of(share, ahead) - at_modes_of(share, rows)).max() for share in shares)
        step = _STEP / max(steepest, 1 / ((span.high - span.low) or 1.0))
        limits = self._limits(_Difference(_moved(rows, tangent, -step), _moved(rows, tangent, step), 2 * step))
        return _missing_where(limits, bool(tangent.reason)), tangent.reason

    def between(self, name: str, levels: Sequence[Any]) -> tuple[list[Limits], str]:
        """The change from a factor's first level to each other one."""
        is_idle, first, found = name in self.fitted.spec.idle_columns, self._with_level(name, levels[0]), []
        for level in levels[1:]:
            other = self._with_level(name, level)
            gaps = sum(rows.inestimable for rows in (first, other) if rows.inestimable is not None)
            has_gap = self._weights @ np.broadcast_to(gaps, first.design.rows) > 0
            found.append(_missing_where(self._limits(_Difference(first, other, 1.0)), has_gap | is_idle))
        return found, DROPPED if is_idle else NOT_ESTIMABLE

    def _with_level(self, name: str, level: Any) -> Predictors:
        spec, rows, own = self.fitted.spec, self.fitted.used_columns(), self.fitted.sample.groups
        column = as_column(spec, name, [level])[np.zeros(rows.count, np.intp)]
        built = build(spec, replace(rows, columns={**rows.columns, name: column}))
        if name not in columns_of(node for group in spec.formula.groups for node in group.effects.variables):
            return replace(built, groups=own)
        return replace(
            built, groups=tuple(replace(a, effects=b.effects) for a, b in zip(own, built.groups, strict=True))
        )

    def _predicted(self, rows: Predictors) -> Floats:
        if self.question.on_link:
            return at_modes(self.fitted, rows)
        return self.fitted.uncertainty.each_row(rows, "group", self.question.exposure(rows.design.rows), None)[0]

    def _limits(self, change: _Difference) -> Limits:
        estimate = self._weights @ (self._predicted(change.after) - self._predicted(change.before)) / change.distance
        shares = self.fitted.uncertainty.shares(self.question.on_link)
        counts = np.diff(np.round(_DRAWS * np.cumsum([0.0, *(share.weight for share in shares)]))).astype(int)
        draws = np.hstack(
            [self._draws(share, change, int(counts[seed]), seed) for seed, share in enumerate(shares) if counts[seed]]
        )
        return Limits(estimate, draws.std(axis=1, ddof=1), *np.quantile(draws, tails(self.level), axis=1))

    def _draws(self, share: Share, change: _Difference, count: int, seed: int) -> Floats:
        """Groups × draws, under one model."""
        groups = share.own_rows(self.fitted.sample.predictors).groups
        sampler = share.uncertainty.sampler(groups, "group", with_errors=True)
        own = _Difference(share.own_rows(change.before), share.own_rows(change.after), change.distance)
        batch = int(np.clip(_MOST_CELLS // self.fitted.sample.rows, 1, _DRAWS))
        shared = (self, share.uncertainty, sampler, own)
        return np.hstack(run_replicates(_drawn, shared, count, seed, batch=batch, title="Each group's slope"))


def _drawn(
    shared: tuple[GroupSlopes, Uncertainty, Sampler, _Difference], random: np.random.Generator, count: int
) -> Floats:
    """Groups × draws."""
    slopes, uncertainty, sampler, change = shared
    parameters, question = sampler.parameters(random, count), slopes.question
    replicates = Replicates(sampler, parameters, random)
    before, after = replicates.linear_predictors(change.before), replicates.linear_predictors(change.after)
    if not question.on_link:
        before, after = (uncertainty.drawn_probabilities(eta, parameters, question.interval) for eta in (before, after))
    return np.asarray(slopes._weights @ (after - before).T / change.distance)


def _moved(rows: Predictors, tangent: Tangent, step: float) -> Predictors:
    """The rows after a straight step along the tangent."""
    design, groups = rows.design, rows.groups
    places, dense = np.searchsorted(design.positions, tangent.columns), design.dense.copy()
    dense[places] += step * tangent.changes / design.scale[places, None]
    offset = np.zeros(design.rows) + step * tangent.offset + (0.0 if rows.offset is None else rows.offset)
    if tangent.effects is not None:
        changes = zip(groups, tangent.effects, strict=True)
        groups = tuple(replace(own, effects=own.effects + step * change) for own, change in changes)
    return Predictors(replace(design, dense=dense), offset, groups)


def _missing_where(limits: Limits, missing: Any) -> Limits:
    return Limits(*(np.where(missing, np.nan, figures) for figures in limits))
