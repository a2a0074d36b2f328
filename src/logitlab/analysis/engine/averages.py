"""Probabilities averaged over the fitted rows, with some predictors set to given values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from logitlab.analysis.engine.grid import Grid, nested_cells
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import as_column
from logitlab.design.spec import Predictors, Rows, build, keep_rows
from logitlab.errors import Note
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import ParameterFunction, Parameters, Uncertain, group_sd
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.matrix import Design

# Rows whose linear predictors fall in one of this many bins are merged, which errs by about 1e-7.
_BINS = 4096
# On the link scale, beyond which every probability is 0 or 1.
_CERTAIN = 40
# The most rows, times the settings that they are averaged under, that are taken one by one.
_MOST_EXACT, _FEWEST_ROWS = 4_000_000, 20_000
# Where a function is evaluated at many sets of parameters: the fewest of those, and the most rows times sets.
_FEWEST_EVALUATIONS, _MOST_CELLS = 1000, 1_500_000


def linear_predictors(predictors: Predictors, coef: Floats) -> Floats:
    """Sets of coefficients × rows."""
    eta = coef @ predictors.design.to_array().T
    return np.asarray(eta if predictors.offset is None else eta + predictors.offset)


def by_factor(predictors: Predictors, factors: Sequence[Floats], by_variance: Floats) -> tuple[Floats, ...]:
    """The gradient in each term's factor, from that in each row's variance."""
    pairs = zip(predictors.groups, factors, strict=True)
    return tuple(2 * (rows.effects * by_variance) @ rows.effects.T @ factor for rows, factor in pairs)


@dataclass(frozen=True)
class _Mean:
    """The weighted mean of some rows' probabilities or linear predictors, as a function of the parameters."""

    predictors: Predictors
    weights: Floats
    link: Link
    question: Question
    over_groups: bool

    @property
    def on_link(self) -> bool:
        return self.question.on_link

    def with_link(self, link: Link) -> "_Mean":
        return replace(self, link=link)

    def at(self, parameters: Parameters) -> Floats:
        values = linear_predictors(self.predictors, parameters.coef)
        if self.over_groups:
            sd, exposure = group_sd(self.predictors.groups, parameters.factors), self.question.exposure(values.size)
            values = averaged(self.link, values.ravel(), sd.ravel(), exposure, False).probability.reshape(values.shape)
        elif not self.question.on_link:
            values = self.link.probability(values, self.question.interval)
        return (values @ self.weights)[None]

    def linearized(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        predictors, weights, interval = self.predictors, self.weights, self.question.interval
        eta, by_factors = predictors.design.times(parameters.coef[0], predictors.offset), cast(tuple[Floats, ...], ())
        if self.question.on_link:
            values, by_mean = eta, weights
        elif not self.over_groups:
            values, by_mean = self.link.probability(eta, interval), weights * self.link.slope(eta, interval)
        else:
            (sd,) = group_sd(predictors.groups, parameters.factors)
            mean = averaged(self.link, eta, sd, self.question.exposure(len(eta)))
            values, by_mean = mean.probability, weights * mean.by_mean
            by_factors = by_factor(
                predictors, parameters.factors, weights * mean.by_sd / np.where(sd > 0, 2 * sd, np.inf)
            )
        gradient = Parameters(predictors.design.transposed_times(by_mean)[None], by_factors)
        return np.array([np.sum(weights * values)]), gradient


@dataclass
class Averager:
    """Each trial counts once, so counts give the answer of the rows written out. `notes` gathers any short cuts.

    The average is over all the fitted rows, or over those `within`. If it is `for_link`, it is to be taken to the
    scale of the link.
    """

    fitted: Fitted
    question: Question
    notes: tuple[Note, ...] = ()
    within: Mask | None = None

    def __post_init__(self) -> None:
        self.question.require_constant_risk(self.fitted, "An average over the rows")

    for_link: bool = False

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the population."""
        trials = self.fitted.population.trial_weights(self.fitted.sample)
        trials = trials if self.within is None else trials * self.within
        return np.asarray(trials / trials.sum())

    @property
    def over_groups(self) -> bool:
        return self.question.averages_groups(self.fitted)

    @property
    def _most_cells(self) -> int:
        return _MOST_CELLS // 5 if self.over_groups else _MOST_CELLS

    def evaluate(self, function: ParameterFunction, rows: int) -> Uncertain:
        uncertainty = self.fitted.uncertainty.with_curve_held() if self.for_link else self.fitted.uncertainty
        return uncertainty.of(function, max(_FEWEST_EVALUATIONS, self._most_cells // rows))

    def _mean(self, predictors: Predictors, weights: Floats) -> Uncertain:
        mean = self.evaluate(
            _Mean(predictors, weights, self.fitted.link, self.question, self.over_groups), len(weights)
        )
        return mean.missing_where(np.array([predictors.inestimable is not None and predictors.inestimable.any()]))

    def some_rows(self, settings: int) -> tuple[Mask | None, Floats]:
        """Which rows to average over, and their weights: all, or an even sample if all would take too long."""
        fitted, sample = self.fitted, self.fitted.sample
        if fitted.uncertainty.evaluations > 1:
            most = self._most_cells // _FEWEST_EVALUATIONS
        elif settings <= 8:
            most = sample.rows
        else:
            most = max(_MOST_EXACT // settings // (10 if self.over_groups else 1), _FEWEST_ROWS)
        count = sample.rows if self.within is None else int(self.within.sum())
        if count <= most:
            return self.within, self.weights if self.within is None else self.weights[self.within]
        order = np.argsort(sample.design.times(fitted.estimate.coef, sample.offset), kind="stable")
        places = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(most) + 0.5) / most)
        drawn = np.bincount(order[places], minlength=sample.rows)
        text = f"The average is over {most:,} rows, spread evenly among the {count:,}."
        self.notes = (Note(text, "averaged_over_sample"),)
        return drawn > 0, drawn[drawn > 0] / most

    def at_each(self, grid: Grid) -> Uncertain:
        """The average with every row set to each row of the grid in turn."""
        if self.within is None and self.fitted.sample.rows > 5 * _BINS and self._is_additive(set(grid.given)):
            return self._at_each_binned(grid)
        return self.at_each_exactly(grid)

    def at_each_exactly(self, grid: Grid) -> Uncertain:
        chosen, weights = self.some_rows(grid.count)
        rows = keep_rows(self.fitted.used_columns(), chosen)
        return Uncertain.stacked([self._at(rows, weights, grid.row(position)) for position in range(grid.count)])

    def _at(self, rows: Rows, weights: Floats, values: Mapping[str, Any]) -> Uncertain:
        """Setting a factor moves the rows into the cells that are nested in its level, by those cells' shares."""
        spec, nested, everywhere = self.fitted.spec, self.fitted.typical.nested(), np.zeros(rows.count, np.intp)
        known = {name: value for name, value in values.items() if name in nested.columns}
        parts, shares = [], []
        for cell, share in nested_cells(spec, nested, known, "shares") if known else [({}, 1.0)]:
            columns = {name: as_column(spec, name, [value])[everywhere] for name, value in {**cell, **values}.items()}
            parts.append(self._mean(build(spec, replace(rows, columns={**rows.columns, **columns})), weights))
            shares.append(share)
        every, row = Uncertain.stacked(parts), np.array([shares])
        return Uncertain(row @ every.value, row @ every.spread)

    def _is_additive(self, names: set[str]) -> bool:
        """Whether setting these predictors adds the same to every row's linear predictor and nothing to its spread."""
        formula = self.fitted.spec.formula
        return (
            all(set(term.columns) <= names or names.isdisjoint(term.columns) for term in formula.fixed.terms)
            and all(names.isdisjoint(node.columns) for node in formula.offsets)
            and not any(group.effects.terms for group in formula.groups)
            and not self.fitted.spec.has_gaps
            and self.fitted.uncertainty.rests_on_one_estimate  # The bins hold only at the estimate itself.
        )

    def _at_each_binned(self, grid: Grid) -> Uncertain:
        spec, sample, coef = self.fitted.spec, self.fitted.sample.predictors, self.fitted.estimate.coef.copy()
        terms = [term for term in spec.terms if set(term.columns) & set(grid.given)]
        changed = np.concatenate([np.empty(0, np.intp), *map(spec.columns_of, terms)])
        settings = grid.linear_rows().matrix[:, spec.kept[changed]]
        shifts, coef[changed] = settings @ coef[changed], 0.0
        rest = sample.design.times(coef, sample.offset).clip(-_CERTAIN - shifts.max(), _CERTAIN - shifts.min())
        bins = ((rest - rest.min()) * ((_BINS - 1) / (np.ptp(rest) or 1.0))).astype(np.int32)
        mass = np.bincount(bins, self.weights, _BINS).astype(np.float64)
        used = np.flatnonzero(mass)
        means = (sample.design.sums_by(bins, _BINS, self.weights)[used] / mass[used, None]).T.copy()
        offset = None if sample.offset is None else np.bincount(bins, self.weights * sample.offset)[used] / mass[used]
        groups, results = tuple(group.take(np.zeros(len(used), np.intp)) for group in sample.groups), []
        for setting in settings:
            means[changed] = setting[:, None]
            results.append(self._mean(Predictors(Design.of(means), offset, groups), mass[used]))
        return Uncertain.stacked(results)
