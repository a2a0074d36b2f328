"""Generalized estimating equations, with geepack's moment estimates."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.arguments import require_choice
from logitlab.errors import ConvergenceError, DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.cluster_sums import ClusteredRows, ClusterInformation, ClusterTotals
from logitlab.models.estimate import Estimate
from logitlab.models.few_clusters import FEWEST_CLUSTERS, bias_reduced
from logitlab.models.methods.method import Citation, Method, not_converged
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Codes, Floats, Ints, Mask
from logitlab.numerics.likelihood.linearized import linearize, unit_products
from logitlab.numerics.linalg.cholesky import inverse_root, root_of
from logitlab.numerics.optimize.anderson import Anderson
from logitlab.wording import counted, quoted

_MOST_STEPS = 200
_TOLERANCE = 1e-10
# In working coefficients: no step is longer than the first, and those shorter than the second are accelerated.
_LONGEST_STEP, _NEAR = 1.0, 0.1
# With fewer clusters the plain sandwich is known to run small, by more than t allows for.
_FEW_CLUSTERS = 30
# The working correlation matrix counts as singular if an eigenvalue is below this.
_SINGULAR = 1e-8


@dataclass(frozen=True)
class Gee(Method):
    """Population-averaged coefficients, with sandwich errors that allow for any correlation within clusters.

    The sandwich is bias-reduced, and each limit and test has its own degrees of freedom. With `small_sample=False` it
    is geepack's, and all have one degree of freedom fewer than there are clusters.

    Parameters
    ----------
    cluster : str
        The column that says which rows belong together. The rows may be in any order.
    correlation : {"exchangeable", "independence"}
        The working correlation. It affects the efficiency of the estimates, and not their validity. Where the data
        give no possible correlation it is set to 0, with a note.

    Examples
    --------
    >>> ll.fit("dead ~ dbh", ll.example("pines"), method=ll.Gee("stand")).method
    'gee'
    """

    cluster: str
    correlation: str = "exchangeable"
    name = "gee"
    compared_by = None
    citation = Citation(
        "Liang & Zeger 1986",
        "Liang, K.-Y. & Zeger, S. L. (1986). Longitudinal data analysis using generalized linear models. Biometrika "
        "73, 13–22.",
    )
    population_averaged = True

    def __post_init__(self) -> None:
        if not isinstance(self.cluster, str) or not self.cluster:
            raise OptionError('Gee takes the name of the column that holds the clusters, as in ll.Gee("plot").')
        require_choice("correlation", self.correlation, ("exchangeable", "independence"))

    @property
    def title(self) -> str:
        return f"generalized estimating equations ({self.correlation} within {self.cluster})"

    @property
    def cluster_column(self) -> str:
        return self.cluster

    def estimate(self, problem: Problem) -> Estimate:
        clusters = problem.sample.clusters
        if clusters is None or clusters.min() == clusters.max() or clusters.min() < 0:
            raise DataError(
                f"GEE needs at least two clusters and a cluster for every row, which {quoted(self.cluster)} does not "
                f"give. Name another column, or leave out {keyword('method')}."
            )
        sizes = np.bincount(clusters, problem.sample.weights).astype(np.float64)
        start, exchangeable = finite_optimum(problem).point, self.correlation == "exchangeable"
        try:
            return self._estimate_from(problem, _solve(problem, clusters, sizes, start, exchangeable), sizes > 0)
        except ConvergenceError:
            if not exchangeable:
                raise
        # Few unequal clusters often give an impossible correlation, and a few large residuals can drive it and the fit
        # apart. The sandwich holds with any other.
        estimate = self._estimate_from(problem, _solve(problem, clusters, sizes, start, False), sizes > 0)
        text = (
            f"The correlation within {self.cluster} could not be estimated, so the working correlation was set to 0. "
            "The standard errors still allow for any correlation."
        )
        return replace(estimate, correlation=0.0, notes=(*estimate.notes, Note(text, "no_working_correlation")))

    def _estimate_from(self, problem: Problem, solution: "_Solution", used: Mask) -> Estimate:
        point, found, steps = solution
        transform, count = problem.basis.transform, int(used.sum())
        notes = (self._note(count, len(point), found.correlation, problem.small_sample),)
        if problem.small_sample:
            sums = _WorkingClusters(problem, found, used)
            reduced = bias_reduced(sums, sums.totals(found.bread), found.bread, transform)
            meat, allowance, more = reduced.allowance.meat, reduced.allowance, reduced.notes(self.cluster)
        else:
            meat, allowance, more = root_of(found.bread.T @ found.scores.T @ found.scores @ found.bread), None, ()
        return Estimate(
            transform @ point,
            transform @ found.bread @ meat,
            loglik=None,
            steps=steps,
            dispersion=found.scale,
            df=count - 1.0,
            notes=notes + more,
            correlation=found.correlation,
            allowance=allowance,
        )

    def _note(self, count: int, coefficients: int, correlation: float | None, small_sample: bool) -> Note:
        clusters = f"{counted(count, 'cluster')} of {self.cluster}"
        if count <= coefficients:
            fault = "some terms may have no test" if small_sample else "they are far too small"
            text = (
                f"{clusters} cannot support sandwich errors for {coefficients} coefficients, so {fault}. Remove "
                f"terms, or use a group term (1 | {self.cluster})."
            )
            return Note(text, "few_clusters", doubt=True)
        if small_sample and count < FEWEST_CLUSTERS:
            text = f"Sandwich errors from only {clusters} are very uncertain. Consider (1 | {self.cluster})."
            return Note(text, "few_clusters", doubt=True)
        runs_small = count < _FEW_CLUSTERS and not small_sample
        caution = " With so few, the standard errors tend to be too small." if runs_small else ""
        alike = "" if correlation is None else f", with a working correlation of {correlation:.3g}"
        return Note(f"{clusters}{alike}.{caution}", "clusters")


class _Equations(NamedTuple):
    """Each cluster's `scores`, and a root of the inverse information.

    A cluster's information is X'WX with the rows' `weights`, less its `shares` γ of uu' with u its `sums`.
    """

    scores: Floats
    bread: Floats
    weights: Floats
    sums: Floats
    shares: Floats
    scale: float
    correlation: float | None


class _Solution(NamedTuple):
    point: Floats
    equations: _Equations
    steps: int


def _solve(problem: Problem, clusters: Codes, sizes: Floats, point: Floats, exchangeable: bool) -> _Solution:
    anderson = Anderson(len(point))
    for steps in range(1, _MOST_STEPS + 1):
        found = _equations(problem, clusters, sizes, point, exchangeable)
        step = found.bread @ (found.scores.sum(axis=0) @ found.bread)
        length = float(np.abs(step).max())
        if length < _TOLERANCE:
            return _Solution(point + step, found, steps)
        step /= max(1.0, length / _LONGEST_STEP)
        point = anderson.next_point(point + step, step) if length < _NEAR else point + step
    raise not_converged("The solution of the estimating equations", _MOST_STEPS)


class _WorkingClusters:
    """The clusters' sums under the working correlation: those of independent rows, less what the rows share."""

    def __init__(self, problem: Problem, found: _Equations, used: Mask) -> None:
        assert problem.sample.clusters is not None
        self._rows = ClusteredRows(problem.basis.design, problem.sample.clusters, found.weights)
        self._scores, self._sums, self._shares = found.scores[used], found.sums[used], found.shares[used]

    def totals(self, bread: Floats) -> ClusterTotals:
        shared = self._shares * np.sum((self._sums @ bread) ** 2, axis=1)
        return ClusterTotals(self._scores, self._rows.leverages(bread) - shared)

    def information(self, whole: Ints, multiplied: Ints, vectors: Floats) -> ClusterInformation:
        matrices, products = self._rows.information(whole, multiplied, vectors)
        sums, shares = self._sums, self._shares
        along = shares[multiplied] * np.sum(sums[multiplied] * vectors, axis=1)
        return ClusterInformation(
            matrices - np.einsum("g,ga,gb->gab", shares[whole], sums[whole], sums[whole]),
            products - along[:, None] * sums[multiplied],
        )


def _equations(problem: Problem, clusters: Codes, sizes: Floats, point: Floats, exchangeable: bool) -> _Equations:
    """The inverse of an exchangeable correlation is a multiple of I - γ11', so sums within clusters suffice."""
    sample, design = problem.sample, problem.basis.design
    weight, residual, bend = np.empty((3, sample.rows))
    linearize(problem.outcome.arrays, design.times(point, sample.offset), weight, residual, bend)
    columns = np.array([weight * residual, np.sqrt(sample.weighted(weight))])
    sums = np.zeros((len(sizes), 2, design.width + 3))
    unit_products(design.arrays, columns, residual, np.ones(sample.rows), clusters, sums)
    # The products are with the two columns, then with the design, and last with the residual.
    by_score, by_root = sums[:, 0], sums[:, 1]
    scores, squares = by_score[:, 2:-1], by_score[:, -1].sum()
    scaled, pearson = by_root[:, 2:-1], by_root[:, -1]
    scale, information, correlation = float(squares / sample.nobs), design.gram(weight), None
    shares = np.zeros(len(sizes))
    if exchangeable and (pairs := float(sizes @ (sizes - 1.0))) > 0 and scale > 0:
        correlation = float((pearson @ pearson - squares) / pairs / scale)
        if not min(1 - correlation, 1 + (sizes.max() - 1) * correlation) > _SINGULAR:
            raise ConvergenceError(f"A correlation of {correlation:.3g} is impossible for clusters of this size.")
        shares = correlation / (1 + (sizes - 1) * correlation)
        shared = scaled * shares[:, None]
        scores, information = scores - shared * pearson[:, None], information - shared.T @ scaled
    root = inverse_root(information)
    if root is None:
        raise ConvergenceError("The estimating equations have no stable solution. Simplify the model.")
    return _Equations(scores, root, weight, scaled, shares, scale, correlation)
