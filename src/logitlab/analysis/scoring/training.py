"""Fitting a model again without some rows, and scoring rows by that fit."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitlab.analysis.scoring.clusters import fitted_clusters
from logitlab.analysis.scoring.scored import Scored, score
from logitlab.design.expressions import Evaluator
from logitlab.design.sample import Sample
from logitlab.design.smooths.calls import is_smooth
from logitlab.design.spec import DesignSpec, Rows, build, keep_rows
from logitlab.errors import DataError, LogitlabError
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit_estimable
from logitlab.models.population import ClassWeights
from logitlab.models.resampling import failure_of, with_frequencies
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.optimize import newton

# The last Newton step then leaves about 1e-5 SE on a million rows, and far less on few.
_FOLD_TOLERANCE = 1e-10
_LARGE = 50_000
# A row lies in the span of the training rows if no more of its squared length is left over.
_IN_SPAN = 1e-10


class Trained(NamedTuple):
    """A fit to the training rows, and all rows in its columns. It has no answer for the `unseen` ones.

    `spec` builds those columns from other rows. If some could not be estimated, the fit has only the `kept` ones.
    """

    model: Fitted
    sample: Sample
    weights: ClassWeights
    spec: DesignSpec
    unseen: Mask | None = None
    kept: Ints | None = None

    def scorable(self, rows: Ints, copies: Floats) -> tuple[Ints, Floats]:
        if self.unseen is None:
            return rows, copies
        seen = ~self.unseen[rows]
        return rows[seen], copies[seen]

    def scored(self, rows: Ints, copies: Floats, per_unit: bool = False) -> Scored:
        part = replace(self.sample.take(rows), weights=copies)
        return score(self.model, part, "population", self.weights, per_unit).within(fitted_clusters(part))


@dataclass(frozen=True)
class Trainer:
    """A fit without its table, its sample, and its predictors' columns if constants must be learned again."""

    fitted: Fitted
    sample: Sample
    rows: Rows | None

    @staticmethod
    def of(fitted: Fitted, seed: int) -> "Trainer":
        options = replace(fitted.options, method=fitted.method.with_seed(seed), robust=None)
        rows = fitted.used_columns() if fitted.spec.constants and not options.roles.advance else None
        return Trainer(replace(fitted, data=None, options=options), fitted.sample, rows)

    def train(self, training: Floats) -> Trained | str:
        """The fit to each row as often as `training` says, or a few words on why there is none."""
        fitted, weights = self.fitted, self.fitted.population.class_weights(self.sample)
        try:
            spec, sample = self._relearned(training)
            if (estimate := self._in_place(training)) is not None:
                return Trained(replace(fitted, estimate=estimate), sample, weights, spec)
            part = with_frequencies(sample, training)
            if not part.has_both_outcomes:
                return "left one class to fit"
            estimate, kept = refit_estimable(
                part, replace(fitted.options, small_sample=False), fitted.estimate, fitted.spec
            )
        except LogitlabError as error:
            return failure_of(error)
        model = replace(fitted, estimate=estimate)
        if len(kept) == sample.design.width:
            return Trained(model, sample, weights, spec)
        return Trained(model, sample.select(kept), weights, spec, _unseen(sample, training, len(kept)), kept)

    @cached_property
    def _basis(self) -> Basis:
        return find_basis(self.sample.design, self.sample.intercept)

    def _relearned(self, training: Floats) -> tuple[DesignSpec, Sample]:
        """All rows, with the centres and knots of the training rows."""
        if self.rows is None:
            return self.fitted.spec, self.sample
        spec, own = self.fitted.spec, keep_rows(self.rows, training > 0)
        weights = training[training > 0]
        learner = Evaluator(
            own.columns, own.count, own.positions, learning=True, weights=None if (weights == 1).all() else weights
        )
        for node in spec.formula.variables:
            if is_smooth(node):
                with suppress(DataError):  # With too few distinct values left for k, the whole fit's basis serves.
                    learner.variable(node)
            elif not spec.shapes[node.label].is_factor:  # Classes keep the bounds that their names state.
                learner.variable(node)
        spec = replace(spec, constants=spec.constants | learner.constants)
        built = build(spec, self.rows)
        pairs = zip(self.sample.groups, built.groups, strict=True)
        groups = tuple(replace(old, effects=new.effects) for old, new in pairs)
        return spec, replace(self.sample, design=built.design, offset=built.offset, groups=groups, smooths=spec.smooths)

    def _in_place(self, training: Floats) -> Estimate | None:
        """A large plain fit on the rows where they lie, the held-out ones weighing nothing. None if in any doubt."""
        fitted, sample = self.fitted, self.sample
        plain = fitted.method.plain_likelihood and fitted.population.fairly_sampled and not fitted.family.parameters
        if sample.rows < _LARGE or not plain or self.rows is not None or fitted.options.roles.advance:
            return None
        outcome = fitted.family.outcome_of(replace(sample, weights=training), fitted.link)
        start = self._basis.to_working(fitted.estimate.coef)
        optimum = newton.maximize(log_likelihood(self._basis.design, outcome), start, 4, _FOLD_TOLERANCE)
        if optimum.status != newton.SETTLED or np.abs(optimum.point - start).max() >= 1:
            return None
        return replace(fitted.estimate, coef=self._basis.transform @ optimum.point)


def _unseen(sample: Sample, training: Floats, rank: int) -> Mask:
    """The rows that lie outside the span of the training rows, as one with a level of its own does."""
    if sample.smooths:  # A penalty settles its columns for every row.
        penalized = sample.penalized
        sample, rank = sample.select(np.flatnonzero(~penalized)), rank - int(penalized.sum())
    design = find_basis(sample.informative_design, sample.intercept).design
    if sample.sets is not None:
        design = design.take(sample.layout.unsorted(np.arange(sample.rows)))
    unknown = np.linalg.eigh(design.gram(training)).eigenvectors[:, : design.width - rank]
    return np.asarray(design.row_variances(unknown) >= _IN_SPAN)
