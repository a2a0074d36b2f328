"""What a method is given, and the sums over its rows that finish a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Grouping
from logitlab.errors import DataError
from logitlab.messages import keyword
from logitlab.models.cluster_sums import ClusterSums, ScoredRows
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.likelihood.outcome import Outcome, RowTerms
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.optimize import newton


class RowSums(Protocol):
    """Sums over all the rows at given working coefficients, whether the rows are in memory or in partitions."""

    @property
    def basis(self) -> Basis: ...

    @property
    def nobs(self) -> float: ...

    @property
    def quasi(self) -> bool: ...

    @property
    def canonical(self) -> bool: ...

    @property
    def small_sample(self) -> bool: ...

    def expected(self, point: Floats) -> newton.Evaluation: ...

    def pearson(self, point: Floats) -> float: ...

    def meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats: ...

    def by_cluster(self, point: Floats) -> ClusterSums: ...


@dataclass(frozen=True)
class Problem:
    """A sample of full rank in working coordinates. `start` is a related fit with the same coefficients.

    `spec` gives names for messages and priors. Refits whose columns differ from the formula's have none.
    With `small_sample`, the estimate's limits and tests should allow for few groups, clusters or cases.
    `rival_groups` are the group terms, on the same rows, of the fits whose likelihoods it will be compared with.
    """

    sample: Sample
    basis: Basis
    family: Family
    link: Link
    quasi: bool = False
    start: Estimate | None = None
    spec: DesignSpec | None = None
    small_sample: bool = False
    rival_groups: tuple[Grouping, ...] = ()

    @cached_property
    def outcome(self) -> Outcome:
        return self.family.outcome_of(self.sample, self.link)

    @property
    def working_start(self) -> Floats | None:
        return None if self.start is None else self.basis.to_working(self.start.coef)

    @property
    def nobs(self) -> float:
        return self.sample.nobs

    @property
    def canonical(self) -> bool:
        return self.outcome.canonical

    def eta(self, point: Floats) -> Floats:
        return self.basis.design.times(point, self.sample.offset)

    def likelihood(self) -> newton.Objective:
        """That of independent rows, to be maximized."""
        return log_likelihood(self.basis.design, self.outcome)

    def marginal(self, likelihood: Callable[[Outcome], Marginal]) -> Marginal:
        """The likelihood with group effects integrated out, given how to make that of an outcome."""
        return likelihood(self.outcome)

    def near(self, coef: Floats) -> "Problem":
        """The problem with one linear predictor a row, whose rows have this one's probabilities and slopes there."""
        return self

    def expected(self, point: Floats) -> newton.Evaluation:
        """The log-likelihood with its gradient and the expected information."""
        return log_likelihood(self.basis.design, self.outcome, expected=True)(point)

    def pearson(self, point: Floats) -> float:
        return float(np.sum(self.family.pearson(self.outcome, self.eta(point)) ** 2))

    def meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats:
        """The sum of the rows' squared scores.

        `bread` is a root of the inverse information, from which HC3 finds the leverages.
        """
        terms = self.outcome.row_terms(self.eta(point))
        return self.basis.design.gram(terms.score**2 * self._meat_weights(terms, bread, by_leverage))

    def joint_meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats:
        """The same for the coefficients and then the family's own parameters."""
        design, terms, own = self.basis.design, self.outcome.row_terms(self.eta(point)), self.own_scores(point)
        weights = self._meat_weights(terms, bread, by_leverage)
        mixed = np.array([design.transposed_times(weights * terms.score * scores) for scores in own])
        return np.block([[design.gram(weights * terms.score**2), mixed.T], [mixed, (weights * own) @ own.T]])

    def own_scores(self, point: Floats) -> Floats:
        """The family's own parameters × rows."""
        eta, parameters = self.eta(point), np.array(self.family.parameters)
        return np.array([self.outcome.at(parameters, along).row_terms(eta).score for along in range(len(parameters))])

    def _meat_weights(self, terms: RowTerms, bread: Floats, by_leverage: bool) -> Floats:
        """What each row's squared score is multiplied by. A score holds the row's frequency, to count once."""
        frequencies = self.sample.frequencies
        if not by_leverage:
            return 1 / frequencies
        leverage = self.basis.design.row_variances(bread) * terms.information / frequencies
        if leverage.max() > SATURATED_LEVERAGE:
            raise DataError(
                f"HC3 is not defined, since a row has a coefficient to itself. Use {keyword('robust', 'HC1')}.",
                "saturated_row",
            )
        return np.asarray(1 / (frequencies * (1 - leverage) ** 2))

    def by_cluster(self, point: Floats) -> ClusterSums:
        assert self.sample.clusters is not None
        terms = self.outcome.row_terms(self.eta(point))
        return ScoredRows(self.basis.design, self.sample.clusters, terms.information, terms.score)


# A row with this leverage has a coefficient to itself.
SATURATED_LEVERAGE = 1 - 1e-8
