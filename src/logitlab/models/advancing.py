"""Fitting a sample whose predictors advance within each interval, and what analyses need of it."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.models.cluster_sums import ClusterSums
from logitlab.models.families.family import Family
from logitlab.models.problem import Problem
from logitlab.numerics.advancing.design import AdvancingDesign, if_moving
from logitlab.numerics.advancing.likelihood import advancing_likelihood, advancing_separation, climbable, tangent_at
from logitlab.numerics.advancing.marginal import AdvancingMarginal
from logitlab.numerics.advancing.rows import AdvancingOutcome
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.objective import null_start
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.separation import Separation
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton

# Within these, a sum over all the units keeps each one's share of a death.
_LEAST_HAZARD, _CERTAIN_HAZARD = 1e-12, 30.0


@dataclass(frozen=True)
class AdvancingProblem(Problem):
    """Its likelihoods are exact, unit by unit. Its `outcome` and its basis are those of the intervals' means."""

    @staticmethod
    def of(problem: Problem) -> Problem:
        """The problem itself, if nothing in it moves."""
        if not isinstance(problem.sample.design, AdvancingDesign):
            raise NotApplicableError(f"This call cannot follow {keyword('advance')}. Fit the model without it.")
        return problem if if_moving(problem.sample.design) is None else AdvancingProblem(**_fields_of(problem))

    @property
    def _design(self) -> AdvancingDesign:
        assert isinstance(self.sample.design, AdvancingDesign)
        return self.sample.design

    def likelihood(self) -> newton.Objective:
        return climbable(advancing_likelihood(self._design, self.basis, self.outcome))

    def marginal(self, likelihood: Callable[[Outcome], Marginal]) -> Marginal:
        return AdvancingMarginal(likelihood, self.outcome, self._design, self.basis)

    def search(self) -> tuple[newton.Optimum, Separation | None]:
        """Where the search for the maximum without groups ends, and any separation that explains an unusual end."""
        start = self.working_start
        optimum = newton.maximize(self.likelihood(), null_start(self.basis, self.outcome) if start is None else start)
        if not optimum.converged and start is not None:
            return replace(self, start=None).search()
        if optimum.status == newton.SETTLED:
            return optimum, None
        coef = self.basis.transform @ optimum.point
        return optimum, advancing_separation(self._design, self.outcome, self.sample.intercept, coef)

    def expected(self, point: Floats) -> newton.Evaluation:
        """With the observed information. The expected would take the rows' lengths as fixed, and a nest's are not."""
        return advancing_likelihood(self._design, self.basis, self.outcome)(point)

    def near(self, coef: Floats) -> Problem:
        tangent = tangent_at(self._design, self.sample.offset, self.link, coef)
        rows = tangent.design.to_array() * tangent.slope[:, None]
        design = Design.of(rows.T)
        offset = tangent.design.times(coef, tangent.offset) - design.times(coef)
        sample = replace(self.sample, design=design, offset=offset)
        basis = replace(self.basis, design=Design.of((rows @ self.basis.transform).T), recipe=None)
        return replace(Problem(**_fields_of(self)), sample=sample, basis=basis)

    def pearson(self, point: Floats) -> float:
        return self.near(self.basis.transform @ point).pearson(point)

    def meat(self, point: Floats, bread: Floats, by_leverage: bool) -> Floats:
        return self.near(self.basis.transform @ point).meat(point, bread, by_leverage)

    def by_cluster(self, point: Floats) -> ClusterSums:
        return self.near(self.basis.transform @ point).by_cluster(point)


def _fields_of(problem: Problem) -> dict[str, Any]:
    return {own.name: getattr(problem, own.name) for own in fields(problem)}


def with_outcome_at(sample: Sample, family: Family, link: Link, coef: Floats) -> tuple[Sample, Outcome]:
    """The rows and their outcome, for finding the groups' effects while the coefficients are held."""
    outcome = family.outcome_of(sample, link)
    if (design := if_moving(sample.design)) is None:
        return sample, outcome
    design = tangent_at(design, sample.offset, link, coef).design
    return replace(sample, design=design), AdvancingOutcome.of(outcome, design, design.shifts(coef))


def written_out_by_unit(sample: Sample, link: Link, unit_eta: Floats | None = None) -> Sample:
    """One row for each unit of each interval, with the time at risk in it as trials.

    A death is shared among its interval's units: by their chances of having had it at the linear predictors `unit_eta`,
    or else evenly.
    """
    design = if_moving(sample.design)
    assert design is not None
    timeline, lengths = design.timeline, design.timeline.lengths
    owners, shares = timeline.owners, lengths
    if unit_eta is not None:
        hazard = np.clip(-lengths * link.log_survival(unit_eta), _LEAST_HAZARD, _CERTAIN_HAZARD)
        shares = np.exp(-timeline.sums_before(hazard)) * -np.expm1(-hazard)
    shares = shares / timeline.sums(shares)[owners]
    later = np.maximum(1 - shares - timeline.sums_before(shares), 0.0)
    deaths = (sample.trials - sample.events if link.survival else sample.events)[owners]
    died = deaths * shares
    at_risk = (sample.trials[owners] - deaths + deaths * later) * lengths + died
    rows = replace(sample, design=design.select(np.empty(0, np.intp))).take(owners)
    return replace(
        rows, design=design.by_unit(), events=at_risk - died if link.survival else died, trials=at_risk, exposure=None
    )
