"""Residuals, leverage and Cook's distance."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.result import Result
from logitlab.design.advancing import columns_by_unit
from logitlab.design.sample import Sample
from logitlab.design.spec import levels_of
from logitlab.errors import Note
from logitlab.models.estimate import Estimate, Smoothing
from logitlab.models.exposure import SPANS, in_units_of_time
from logitlab.models.families.family import Family, Tails
from logitlab.models.fitted import Fitted, family_at
from logitlab.models.problem import SATURATED_LEVERAGE
from logitlab.models.smoothing.basis import basis_of
from logitlab.numerics.advancing.design import if_moving
from logitlab.numerics.advancing.likelihood import equivalent_predictor, tangent_at
from logitlab.numerics.arrays import Floats, RowIndex
from logitlab.numerics.likelihood.outcome import Outcome, RowTerms
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.smoothing import evenly, smooth

_MOST_SHOWN = 1500
_MOST_PANELS = 11
_MOST_EXTREME = 20


@dataclass(frozen=True)
class Observed:
    """A sample beside its fitted values, on the scale on which it was drawn. Each figure is for one copy of a row.

    If predictors advance, `eta` gives each row's probability as if it held still, and `unit_eta` has the true values.
    """

    sample: Sample
    family: Family
    outcome: Outcome
    eta: Floats
    unit_eta: Floats | None = None
    smoothing: Smoothing | None = None

    @staticmethod
    def of(fitted: Fitted, sample: Sample, estimate: Estimate) -> "Observed":
        """With group terms, each group is at its predicted effect."""
        eta = sample.design.times(estimate.coef, sample.offset)
        if not fitted.method.population_averaged:
            for rows, group in zip(sample.groups, estimate.groups, strict=True):
                eta += np.einsum("iq,qi->i", group.mode[rows.codes], rows.effects)
        unit_eta = None
        if (design := if_moving(sample.design)) is not None:
            unit_eta = eta[design.timeline.owners] + design.shifts(estimate.coef)
            eta = equivalent_predictor(design, fitted.link, estimate.coef, eta)
            sample = replace(sample, design=tangent_at(design, sample.offset, fitted.link, estimate.coef).design)
        link, eta, exposure = fitted.population.as_sampled(fitted.link, eta, sample)
        family = family_at(fitted.options.family, estimate)
        outcome = family.outcome(link, sample.events, sample.trials, None, exposure)
        return Observed(sample, family, outcome, eta, unit_eta, estimate.smoothing)

    @property
    def coefficients(self) -> float:
        """Their number, in which a smooth counts by its effective degrees of freedom."""
        return self.sample.design.width if self.smoothing is None else float(self.smoothing.edf.sum())

    def per_unit(self) -> "Observed":
        """With each unit of time at risk as one trial, so that neither the number nor the length of rows matters."""
        link, times = self.outcome.link, self.outcome.exposure
        if times is None or (times.min() == times.max() and self.unit_eta is None):
            return self
        eta = self.eta if self.unit_eta is None else self.unit_eta
        sample = in_units_of_time(self.sample, link, eta)
        return Observed(
            sample, self.family, self.family.outcome(link, sample.events, sample.trials), eta, smoothing=self.smoothing
        )

    @property
    def needs_simulation(self) -> bool:
        """The large-sample tests hold only for independent trials."""
        return bool(self.sample.groups) or not self.family.independent_trials

    @cached_property
    def probability(self) -> Floats:
        return self.outcome.link.probability(self.eta, self.outcome.exposure)

    @property
    def variance_of_share(self) -> Floats:
        outcome = self.outcome
        variance = self.family.variance(*outcome.link.plain.both_outcomes(self.eta, outcome.exposure), outcome.trials)
        return np.asarray(variance / outcome.trials**2)

    @cached_property
    def pearson(self) -> Floats:
        return self.family.pearson(self.outcome, self.eta)

    @cached_property
    def pearson_statistic(self) -> float:
        return float(self.sample.weighted(self.pearson**2).sum())

    @cached_property
    def deviance(self) -> Floats:
        return self.family.deviance_residuals(self.outcome, self.eta)

    @cached_property
    def row_terms(self) -> RowTerms:
        return self.outcome.row_terms(self.eta)

    @property
    def information(self) -> Floats:
        return self.row_terms.information

    @cached_property
    def basis(self) -> Basis:
        return basis_of(self.sample)

    @cached_property
    def root(self) -> Floats:
        """Of the inverse of X'WX with any smooths' penalties, in the basis's coordinates."""
        gram = self.basis.design.gram(self.sample.weighted(self.information))
        penalty = 0.0 if self.smoothing is None else self.smoothing.penalty
        root = inverse_root(gram + (1e-14 * np.trace(gram) + penalty) * np.eye(len(gram)))
        return np.zeros(gram.shape) if root is None else root

    @cached_property
    def leverage(self) -> Floats:
        return np.minimum(self.basis.design.row_variances(self.root) * self.information, 1.0)

    @cached_property
    def _remaining(self) -> Floats:
        return np.where(self.leverage < SATURATED_LEVERAGE, 1 - self.leverage, np.nan)

    @cached_property
    def deletion_drop(self) -> Floats:
        """About how far the deviance would fall without the row (Williams 1987)."""
        return np.asarray(self.deviance**2 + self.leverage * self.pearson**2 / self._remaining)

    def influence(self, dispersion: float) -> dict[str, Floats]:
        scale, df = np.sqrt(dispersion * self._remaining), self.sample.nobs - self.coefficients - 1
        deleted = 1.0
        if dispersion != 1 and df > 0:  # R takes a quasi fit's scale without the row from the deviance.
            deviance = self.sample.weighted(self.deviance**2).sum()
            deleted = np.maximum(deviance - self.deviance**2 / self._remaining, 1e-300) / df
        return {
            "std_pearson": self.pearson / scale,
            "std_deviance": self.deviance / scale,
            "studentized": np.copysign(np.sqrt(self.deletion_drop / deleted), self.deviance),
            "leverage": self.leverage,
            "cooks_distance": (self.pearson / scale) ** 2 * self.leverage / self._remaining / self.coefficients,
        }

    def quantile(self, dispersion: float, random: np.random.Generator) -> Floats:
        """Dunn and Smyth's residuals, which are standard normal under the model. Overdispersed counts are scaled."""
        tails, sample = self.tails(slice(None)), self.sample
        if tails is None:
            return np.full(sample.rows, np.nan)
        # Each from its nearer tail, which keeps the digits of a far one.
        high = sample.events > sample.trials * self.probability
        beyond = np.where(high, tails.above, tails.below) + random.random(sample.rows) * tails.at
        normal = special.ndtri(np.clip(beyond, 1e-300, 1 - 1e-16))
        return np.asarray(np.where(high, -normal, normal) / np.sqrt(dispersion if sample.trials.max() > 1 else 1.0))

    def tails(self, rows: RowIndex) -> Tails | None:
        """Those of some rows; None if they should be counts and are not whole."""
        outcome = self.outcome.take(rows)
        events = outcome.events if self.family.continuous else np.rint(outcome.events)
        if np.abs(events - outcome.events).max() > 1e-9:
            return None
        probability = outcome.link.plain.probability(self.eta[rows], outcome.exposure)
        return self.family.tails(events, np.rint(outcome.trials), probability)


@dataclass(frozen=True, repr=False, eq=False)
class Residuals(Result):
    """`table` has one row for each row used, under the data's own index. `panels` holds what the plots draw."""

    table: pd.DataFrame
    seed: int
    panels: "Panels" = field(repr=False)


@dataclass(frozen=True)
class Panels:
    """Pearson residuals of some rows against the fitted value and each numeric predictor, with their smoothers.

    `rows` has the `row` number, `residual` and `cooks_distance` of those rows and of the most extreme ones.
    """

    rows: pd.DataFrame
    across: dict[str, Floats]
    smoothers: dict[str, tuple[Floats, Floats]]


def panels_of(fitted: Fitted, observed: Observed, cooks: Floats | None) -> Panels:
    sample, spec = observed.sample, fitted.spec
    residual = observed.pearson / np.sqrt(fitted.estimate.dispersion)
    oddness, count = np.nan_to_num(np.abs(residual) if cooks is None else cooks), min(_MOST_EXTREME, sample.rows)
    shown = np.union1d(evenly(sample.rows, _MOST_SHOWN), np.argpartition(-oddness, count - 1)[:count])
    names = [name for name in spec.sources if levels_of(spec, name) is None][:_MOST_PANELS]
    predictors = {name: np.asarray(column) for name, column in fitted.used_columns(names).columns.items()}
    weights, height = sample.frequencies, residual
    columns = smoothed = {"fitted probability": observed.probability} | predictors
    if fitted.has_note(SPANS):
        # A row's own probability gives its outcome away, and only the units' residuals average to zero.
        units = observed.per_unit()
        weights, height = units.sample.weighted(units.sample.trials), units.pearson / np.sqrt(units.sample.trials)
        columns = {"fitted probability": observed.outcome.link.probability(observed.eta)} | predictors
        by_unit = columns_by_unit(fitted.used_columns(names), fitted.options.roles.advance, sample.design).columns
        smoothed = {"fitted probability": units.probability} | {name: np.asarray(by_unit[name]) for name in names}
    rows = pd.DataFrame({"row": fitted.row_numbers[shown], "residual": residual[shown]})
    return Panels(
        rows if cooks is None else rows.assign(cooks_distance=cooks[shown]),
        {name: values[shown] for name, values in columns.items()},
        {name: smooth(values, height, weights) for name, values in smoothed.items()},
    )


def residuals(fitted: Fitted, seed: int | None = None) -> Residuals:
    sample, estimate, seed = fitted.sample, fitted.estimate, read_seed(seed)
    observed = Observed.of(fitted, sample, estimate)
    columns = {
        "fitted": observed.probability,
        "response": sample.events / sample.trials - observed.probability,
        "pearson": observed.pearson,
        "deviance": observed.deviance,
        "quantile": observed.quantile(estimate.dispersion, np.random.default_rng(seed)),
    }
    notes = []
    if sample.groups:
        text = "With group terms a row's leverage is not defined, nor so its standardized residual or Cook's distance."
        notes.append(Note(text, "no_leverage"))
    else:
        columns |= observed.influence(estimate.dispersion)
    if sample.weights is not None:
        notes.append(Note("Each figure is for one of a row's copies.", "per_copy"))
    if fitted.has_note(SPANS):
        text = (
            "A row's length depends on its outcome, so these residuals do not average to zero even if the model is "
            "right."
        )
        notes.append(Note(text, SPANS))
    table = pd.DataFrame(columns, fitted.table.frame.index[sample.table_rows], copy=False)
    return Residuals(table, seed, panels_of(fitted, observed, columns.get("cooks_distance")), notes=tuple(notes))
