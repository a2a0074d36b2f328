"""Maximum conditional likelihood, for a formula with strata()."""

from dataclasses import dataclass

import numpy as np

from logitlab.models.cluster_sums import ClusterSums, ScoredRows
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Criterion, Method, criterion_of, estimate_at, not_converged
from logitlab.models.problem import Problem
from logitlab.models.separation import Separated
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.conditional import conditional_likelihood, rough_start
from logitlab.numerics.likelihood.given_total import SetCounts, given_totals, runs
from logitlab.numerics.likelihood.links import LOGIT_LINK
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.separation import Separation, find_separation
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton

# In the search for separation, so many of a set's lowest cases meet all its controls. The others meet the highest.
_HARDEST_CASES = 10


@dataclass(frozen=True)
class MatchedProblem(Problem):
    """The basis holds the differences within sets, in the order of the sample's layout."""

    @property
    def counts(self) -> SetCounts:
        return self.sample.layout.counts

    @property
    def canonical(self) -> bool:
        return True

    def likelihood(self) -> newton.Objective:
        return conditional_likelihood(self.basis.design, self.sample.informative_offset, self.counts)

    def eta(self, point: Floats) -> Floats:
        return self.basis.design.times(point, self.sample.informative_offset)

    def expected(self, point: Floats) -> newton.Evaluation:
        return self.likelihood()(point)

    def by_cluster(self, point: Floats) -> ClusterSums:
        assert self.sample.clusters is not None
        return self.by_sets(point, self.sample.clusters[self.sample.layout.first_cases])

    def by_sets(self, point: Floats, owners: Codes) -> ClusterSums:
        """The sums over all the sets that have the same owner."""
        counts, found = self.counts, given_totals(self.counts, self.eta(point))
        rows = found.information(self.basis.design)
        scores = np.zeros(rows.design.rows)
        scores[: self.sample.rows] = counts.events - counts.trials * found.probability
        return ScoredRows(rows.design, owners[rows.sets], rows.weights, scores)


@dataclass(frozen=True)
class ConditionalLikelihood(Method):
    """The likelihood of which rows are the cases, given how many each set has."""

    name = "conditional"
    takes_sandwich = True
    citation = Citation(
        "Breslow & Day 1980",
        "Breslow, N. E. & Day, N. E. (1980). Statistical Methods in Cancer Research, Volume I: The Analysis of "
        "Case-Control Studies. IARC Scientific Publications 32.",
    )

    @property
    def title(self) -> str:
        return "exact conditional likelihood"

    def estimate(self, problem: Problem) -> Estimate:
        assert isinstance(problem, MatchedProblem)
        design, start = problem.basis.design, problem.working_start
        if not design.width:
            loglik = given_totals(problem.counts, problem.eta(np.empty(0))).loglik.sum()
            return Estimate(np.empty(0), np.empty((0, 0)), float(loglik), 0)
        if start is None:
            start = rough_start(design, problem.sample.informative_offset, problem.counts)
        likelihood = problem.likelihood()
        optimum = newton.maximize(likelihood, start)
        if not optimum.converged and start.any():
            optimum = newton.maximize(likelihood, np.zeros(design.width))
        if optimum.status != newton.SETTLED and (found := _find_separation(problem, optimum.point)):
            raise Separated(found)
        if not optimum.converged:
            raise not_converged("The search for the maximum likelihood", optimum.steps)
        return estimate_at(problem, optimum.point, optimum.steps, optimum)

    def criterion(self, problem: Problem) -> Criterion:
        return criterion_of(problem.likelihood())


def _find_separation(problem: MatchedProblem, point: Floats) -> Separation | None:
    """Sets are separated exactly when the differences of their cases from their controls are, as rows of events."""
    basis, offset = problem.basis, problem.sample.informative_offset
    cases, controls = _pairs(problem.counts, problem.eta(point))
    differences = Design.of((basis.design.take(cases).to_array() - basis.design.take(controls).to_array()).T)
    ones = np.ones(len(cases))
    outcome = Outcome.binomial(
        LOGIT_LINK, ones, ones, None if offset is None else offset[cases] - offset[controls], None
    )
    found = find_separation(Basis(differences, basis.transform, basis.kept, False), outcome, point)
    if found is None:
        return None
    is_certain = np.ones(problem.sample.rows, dtype=bool)
    for rows in (cases, controls):
        is_certain[np.delete(rows, found.rows)] = False
    return found._replace(rows=np.flatnonzero(problem.sample.layout.unsorted(is_certain)))


def _pairs(counts: SetCounts, eta: Floats) -> tuple[Ints, Ints]:
    """The rows of a case and of a control in the same set, for the pairs that are hardest to tell apart."""
    rising = np.lexsort((eta, counts.codes))
    cases, controls = rising[counts.events[rising] > 0], rising[(counts.events < counts.trials)[rising]]
    sets, bounds = counts.codes[cases], np.searchsorted(counts.codes[controls], np.arange(counts.count + 1))
    is_hard = np.arange(len(cases)) - np.searchsorted(sets, sets) < _HARDEST_CASES
    lengths = np.where(is_hard, np.diff(bounds)[sets], 1)
    _, places = runs(bounds[sets + 1] - lengths, lengths)
    return np.repeat(cases, lengths), controls[places]
