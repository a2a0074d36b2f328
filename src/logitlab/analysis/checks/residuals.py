"""Residuals, leverage and Cook's distance."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.chances import as_sampled, on_link_scale
from logitlab.analysis.engine.grid import fitted_rows, levels_of
from logitlab.analysis.result import Result
from logitlab.design.sample import Sample
from logitlab.errors import Note
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import LINKS
from logitlab.numerics.likelihood.objective import Outcome
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.smoothing import evenly, smooth

_MOST_SHOWN = 1500
_MOST_PANELS = 11
# A row with this leverage has a coefficient to itself, and no residual to standardize.
_SATURATED = 1 - 1e-8


@dataclass(frozen=True)
class Observed:
    """A sample beside its fitted values, on the scale on which it was drawn. Each figure is for one copy of a row."""

    sample: Sample
    outcome: Outcome
    eta: Floats

    @staticmethod
    def of(fitted: Fitted, sample: Sample, estimate: Estimate) -> "Observed":
        """With group terms, each group is at its predicted effect."""
        eta = sample.design.times(estimate.coef, sample.offset)
        if not fitted.method.population_averaged:
            for rows, group in zip(sample.groups, estimate.groups, strict=True):
                eta += np.einsum("iq,qi->i", group.mode[rows.codes], rows.effects)
        if fitted.options.prevalence is None:
            return Observed(sample, Outcome(fitted.link, sample.events, sample.trials, None, sample.exposure), eta)
        chance = as_sampled(fitted, fitted.link.probability(eta, sample.exposure), sample)
        return Observed(
            sample, Outcome(LINKS["logit"], sample.events, sample.trials), on_link_scale(LINKS["logit"], chance)
        )

    @cached_property
    def chance(self) -> Floats:
        return self.outcome.link.probability(self.eta, self.outcome.exposure)

    @cached_property
    def pearson(self) -> Floats:
        return self.outcome.pearson(self.eta)

    @cached_property
    def deviance(self) -> Floats:
        return self.outcome.deviance_residuals(self.eta)

    @cached_property
    def information(self) -> Floats:
        return self.outcome.row_terms(self.eta).information

    @cached_property
    def basis(self) -> Basis:
        return find_basis(self.sample.design, self.sample.intercept)

    @cached_property
    def root(self) -> Floats:
        """Of the inverse of X'WX, in the basis's coordinates."""
        gram = self.basis.design.gram(self.sample.weighted(self.information))
        root = inverse_root(gram + 1e-14 * np.trace(gram) * np.eye(len(gram)))
        return np.zeros(gram.shape) if root is None else root

    @cached_property
    def leverage(self) -> Floats:
        return np.minimum(self.basis.design.row_variances(self.root) * self.information, 1.0)

    @cached_property
    def _remaining(self) -> Floats:
        return np.where(self.leverage < _SATURATED, 1 - self.leverage, np.nan)

    @cached_property
    def deletion_drop(self) -> Floats:
        """About how far the deviance would fall without the row (Williams 1987)."""
        return np.asarray(self.deviance**2 + self.leverage * self.pearson**2 / self._remaining)

    def influence(self, dispersion: float) -> dict[str, Floats]:
        scale, df = np.sqrt(dispersion * self._remaining), self.sample.nobs - self.sample.design.width - 1
        deleted = 1.0
        if dispersion != 1 and df > 0:  # R takes a quasi fit's scale without the row from the deviance.
            deleted = (
                np.maximum(self.sample.weighted(self.deviance**2).sum() - self.deviance**2 / self._remaining, 1e-300)
                / df
            )
        return {
            "std_pearson": self.pearson / scale,
            "std_deviance": self.deviance / scale,
            "studentized": np.copysign(np.sqrt(self.deletion_drop / deleted), self.deviance),
            "leverage": self.leverage,
            "cooks_distance": (self.pearson / scale) ** 2 * self.leverage / self._remaining / self.sample.design.width,
        }

    def quantile(self, dispersion: float, random: np.random.Generator) -> Floats:
        """Dunn and Smyth's residuals, which are standard normal under the model. Overdispersed counts are scaled."""
        events, trials = np.rint(self.sample.events), np.rint(self.sample.trials)
        if np.abs(events - self.sample.events).max() > 1e-9:
            return np.full(len(events), np.nan)
        # Each from its nearer tail, which keeps the digits of a far one.
        high = events > trials * self.chance
        count, chance = np.where(high, trials - events, events), np.where(high, 1 - self.chance, self.chance)
        below, through = np.zeros(len(count)), np.exp(special.xlog1py(trials, -chance))
        some = np.flatnonzero(count)
        below[some], through[some] = (
            special.bdtr(count[some] - less, trials[some].astype(int), chance[some]) for less in (1, 0)
        )
        normal = special.ndtri(np.clip(below + random.random(len(count)) * (through - below), 1e-300, 1 - 1e-16))
        return np.asarray(np.where(high, -normal, normal) / np.sqrt(dispersion if trials.max() > 1 else 1.0))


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
    extreme = np.argpartition(-np.nan_to_num(np.abs(residual) if cooks is None else cooks), min(20, sample.rows) - 1)[
        :20
    ]
    shown = np.union1d(evenly(sample.rows, _MOST_SHOWN), extreme)
    names = [name for name in spec.sources if levels_of(spec, name) is None][:_MOST_PANELS]
    columns = {"fitted probability": observed.chance} | {
        n: np.asarray(c) for n, c in fitted_rows(fitted, names).columns.items()
    }
    rows = pd.DataFrame({"row": sample.table_rows[shown] + 1, "residual": residual[shown]})
    return Panels(
        rows if cooks is None else rows.assign(cooks_distance=cooks[shown]),
        {name: values[shown] for name, values in columns.items()},
        {name: smooth(values, residual, sample.frequencies) for name, values in columns.items()},
    )


def residuals(fitted: Fitted, seed: int | None = None) -> Residuals:
    sample, estimate, seed = fitted.sample, fitted.estimate, read_seed(seed)
    observed = Observed.of(fitted, sample, estimate)
    columns = {
        "fitted": observed.chance,
        "response": sample.events / sample.trials - observed.chance,
        "pearson": observed.pearson,
        "deviance": observed.deviance,
        "quantile": observed.quantile(estimate.dispersion, np.random.default_rng(seed)),
    }
    notes = []
    if sample.groups:
        notes.append(
            Note(
                "With group terms a row's leverage is not defined, nor so its standardized residual or Cook's distance."
            )
        )
    else:
        columns |= observed.influence(estimate.dispersion)
    if sample.weights is not None:
        notes.append(Note("Each figure is for one of a row's copies."))
    table = pd.DataFrame(columns, fitted.table.frame.index[sample.table_rows], copy=False)
    return Residuals(table, seed, panels_of(fitted, observed, columns.get("cooks_distance")), notes=tuple(notes))
