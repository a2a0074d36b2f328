"""What a method is given, and the sums over its rows that finish a fit."""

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
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.likelihood.outcome import Outcome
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

    def expected(self, point: Floats) -> newton.Evaluation:
        """The log-likelihood with its gradient and the expected information."""
        return log_likelihood(self.basis.design, self.outcome, expected=True)(point)

    def pearson(self, point: Floats) -> float:
        return float(np.sum(self.family.pearson(self.outcome, self.eta(point)) ** 2))

    def meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats:
        """The sum of the rows' squared scores.

        `bread` is a root of the inverse information, from which HC3 finds the leverages.
        """
        sample, design, terms = self.sample, self.basis.design, self.outcome.row_terms(self.eta(point))
        squares = terms.score**2 / sample.frequencies
        if by_leverage:
            leverage = design.row_variances(bread) * terms.information / sample.frequencies
            if leverage.max() > SATURATED_LEVERAGE:
                raise DataError(
                    f"HC3 is not defined, since a row has a coefficient to itself. Use {keyword('robust', 'HC1')}.",
                    "saturated_row",
                )
            squares /= (1 - leverage) ** 2
        return design.gram(squares)

    def by_cluster(self, point: Floats) -> ClusterSums:
        assert self.sample.clusters is not None
        terms = self.outcome.row_terms(self.eta(point))
        return ScoredRows(self.basis.design, self.sample.clusters, terms.information, terms.score)


# A row with this leverage has a coefficient to itself.
SATURATED_LEVERAGE = 1 - 1e-8
