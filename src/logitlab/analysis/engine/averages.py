"""Probabilities averaged over the fitted rows, with some predictors set or nudged."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitlab.analysis.chances import group_sd, spread_of, spread_root
from logitlab.analysis.engine.grid import Grid, Settings, as_column, fitted_rows
from logitlab.analysis.inference.limits import tails
from logitlab.design.columns import Column
from logitlab.design.spec import Predictors, Rows, build, keep_rows
from logitlab.errors import Note
from logitlab.models.draws import pooled
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.distributions import critical_value
from logitlab.numerics.statistics.smoothing import evenly

# Rows whose linear predictors fall in one of this many bins are merged, which errs by about 1e-7.
_BINS = 4096
# The most rows, times the settings that they are averaged under, that are taken one by one.
_MOST_EXACT = 4_000_000
_MOST_DRAWS, _MOST_ROWS_WITH_DRAWS = 1000, 1500


class Quantity(NamedTuple):
    """A value with its uncertainty: its movement along each column of the estimate's root, or its posterior draws."""

    value: float
    spread: Floats

    def minus(self, other: "Quantity") -> "Quantity":
        return Quantity(self.value - other.value, self.spread - other.spread)

    def limits(self, fitted: Fitted, level: float) -> tuple[float, float, float]:
        """The standard error, and the lower and upper limit."""
        if fitted.estimate.draws is not None:
            lower, upper = np.quantile(self.spread, tails(level))
            return float(self.spread.std(ddof=1)), float(lower), float(upper)
        se = float(np.linalg.norm(self.spread))
        reach = critical_value(level, fitted.estimate.df) * se
        return se, self.value - reach, self.value + reach


@dataclass
class Averager:
    """Each trial counts once, so counts give the answer of the rows written out. `notes` gathers any short cuts."""

    fitted: Fitted
    target: str
    interval: float | None
    on_link: bool
    notes: tuple[Note, ...] = ()

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the population."""
        sample, prevalence = self.fitted.sample, self.fitted.options.prevalence
        trials = sample.weighted(sample.trials)
        if prevalence is not None:
            events = sample.weighted(sample.events)
            others = trials - events
            return np.asarray(prevalence * events / events.sum() + (1 - prevalence) * others / others.sum())
        return np.asarray(trials / trials.sum())

    @cached_property
    def rows(self) -> Rows:
        return fitted_rows(self.fitted)

    def over(self, predictors: Predictors, weights: Floats) -> Quantity:
        """The weighted sum of these rows' probabilities, or of their linear predictors."""
        fitted, estimate, design = self.fitted, self.fitted.estimate, predictors.design
        exposure = None if self.interval is None else np.full(design.rows, self.interval)
        if estimate.draws is not None:
            return self._over_draws(predictors, weights)
        eta = design.times(estimate.coef, predictors.offset)
        if self.on_link:
            return Quantity(float(weights @ eta), design.transposed_times(weights) @ estimate.root)
        sd = spread_of(fitted, predictors, self.target)
        chance, by_mean, by_sd = averaged(fitted.link, eta, sd, exposure)
        spread = design.transposed_times(weights * by_mean) @ estimate.root
        if sd is not None:
            spread += (weights * by_sd) @ spread_root(fitted, predictors, sd)
        return Quantity(float(np.sum(weights * chance)), spread)

    def _over_draws(self, predictors: Predictors, weights: Floats) -> Quantity:
        fitted, draws = self.fitted, self.fitted.estimate.draws
        assert draws is not None
        chosen = evenly(len(pooled(draws.coef)), _MOST_DRAWS)
        values = pooled(draws.coef)[chosen] @ predictors.design.to_array().T
        values += 0.0 if predictors.offset is None else predictors.offset
        if not self.on_link:
            sd = None
            if spread_of(fitted, predictors, self.target) is not None:
                factors = zip(*(pooled(factor)[chosen] for factor in draws.factors), strict=True)
                sd = np.concatenate([group_sd(predictors.groups, own) for own in factors])
            exposure = None if self.interval is None else np.full(values.size, self.interval)
            values = averaged(fitted.link, values.ravel(), sd, exposure, slopes=False).probability.reshape(values.shape)
        means = values @ weights
        return Quantity(float(means.mean()), means)

    def some_rows(self, settings: int) -> tuple[Rows, Floats]:
        """The rows and their weights; an even sample of them if so many settings of all would take too long."""
        fitted = self.fitted
        most = max(_MOST_EXACT // settings // (10 if fitted.estimate.groups else 1), 20_000)
        if fitted.estimate.draws is not None:
            most = _MOST_ROWS_WITH_DRAWS // (5 if fitted.estimate.groups else 1)
        if self.rows.count <= most or (settings <= 8 and fitted.estimate.draws is None):
            return self.rows, self.weights
        order = np.argsort(fitted.sample.design.times(fitted.estimate.coef, fitted.sample.offset), kind="stable")
        places = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(most) + 0.5) / most)
        drawn = np.bincount(order[places], minlength=self.rows.count)
        self.notes = (Note(f"The average is over {most:,} rows, spread evenly among the {self.rows.count:,}."),)
        return keep_rows(self.rows, drawn > 0), drawn[drawn > 0] / most

    def with_columns(self, rows: Rows, columns: Mapping[str, Column]) -> Predictors:
        return build(self.fitted.spec, replace(rows, columns={**rows.columns, **columns}))

    def at_each(self, settings: Settings) -> list[Quantity]:
        """The average with every row set to each combination of the settings in turn."""
        spec, grid = self.fitted.spec, Grid.crossing(self.fitted.spec, settings)
        if self.fitted.sample.rows > 5 * _BINS and self._is_additive(set(settings)):
            return self._at_each_binned(grid)
        rows, weights = self.some_rows(grid.count)
        everywhere = np.zeros(rows.count, np.intp)

        def at(values: Mapping[str, Any]) -> Quantity:
            columns = {name: as_column(spec, name, [value])[everywhere] for name, value in values.items()}
            return self.over(self.with_columns(rows, columns), weights)

        return [at(grid.row(position)) for position in range(grid.count)]

    def _is_additive(self, names: set[str]) -> bool:
        """Whether setting these predictors adds the same to every row's linear predictor and nothing to its spread."""
        formula = self.fitted.spec.formula
        return (
            all(set(term.columns) <= names or not set(term.columns) & names for term in formula.fixed.terms)
            and not any(set(node.columns) & names for node in formula.offsets)
            and not any(group.effects.terms for group in formula.groups)
            and self.fitted.estimate.draws is None
        )

    def _at_each_binned(self, grid: Grid) -> list[Quantity]:
        spec, sample, coef = self.fitted.spec, self.fitted.sample, self.fitted.estimate.coef.copy()
        changed = np.concatenate(
            [spec.columns_of(term) for term in spec.terms if set(term.columns) & set(grid.columns)]
        )
        coef[changed] = 0.0
        # Beyond 40 every probability is 0 or 1, unless the settings themselves add that much.
        shifts = grid.matrix[:, changed] @ self.fitted.estimate.coef[changed]
        rest = sample.design.times(coef, sample.offset).clip(-40 - shifts.max(), 40 - shifts.min())
        bins = ((rest - rest.min()) * ((_BINS - 1) / (np.ptp(rest) or 1.0))).astype(np.int32)
        mass = np.bincount(bins, self.weights, _BINS).astype(np.float64)
        used = np.flatnonzero(mass)
        means = (sample.design.sums_by(bins, _BINS, self.weights)[used] / mass[used, None]).T.copy()
        offset = None if sample.offset is None else np.bincount(bins, self.weights * sample.offset)[used] / mass[used]
        groups, results = tuple(group.take(np.zeros(len(used), np.intp)) for group in sample.groups), []
        for row in grid.matrix:
            means[changed] = row[changed, None]
            results.append(self.over(Predictors(Design.of(means), offset, groups), mass[used]))
        return results
