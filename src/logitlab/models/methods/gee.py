"""Generalized estimating equations, with geepack's moment estimates and no small-sample corrections."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.arguments import require_choice
from logitlab.errors import ConvergenceError, DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Method, not_converged
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.linearized import linearize, unit_products
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize.anderson import Anderson
from logitlab.wording import counted, quoted

_MOST_STEPS = 200
_TOLERANCE = 1e-10
# In working coefficients: no step is longer than the first, and those shorter than the second are accelerated.
_LONGEST_STEP, _NEAR = 1.0, 0.1
# With fewer clusters the sandwich is known to run small, by more than t allows for.
_FEW_CLUSTERS = 30
# The working correlation matrix counts as singular if an eigenvalue is below this.
_SINGULAR = 1e-8
_REMEDY = f"Use {keyword('correlation', 'independence')}, whose sandwich errors are just as valid."


@dataclass(frozen=True)
class Gee(Method):
    """Population-averaged coefficients, with sandwich errors that allow for any correlation within clusters.

    Limits and tests use t on one degree of freedom fewer than there are clusters.

    Parameters
    ----------
    cluster : str
        The column that says which rows belong together. The rows may be in any order.
    correlation : {"exchangeable", "independence"}
        The working correlation. It affects the efficiency of the estimates, and not their validity.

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
        point, anderson = finite_optimum(problem).point, Anderson(problem.basis.design.width)
        for steps in range(1, _MOST_STEPS + 1):
            found = _equations(problem, clusters, sizes, point, self.correlation == "exchangeable")
            step = found.influences.sum(axis=0)
            length = float(np.abs(step).max())
            if length < _TOLERANCE:
                return self._estimate_from(problem, point + step, found, int(np.count_nonzero(sizes)), steps)
            step /= max(1.0, length / _LONGEST_STEP)
            point = anderson.next_point(point + step, step) if length < _NEAR else point + step
        if self.correlation == "exchangeable":  # A few large residuals can drive the correlation and the fit apart.
            raise ConvergenceError(f"The exchangeable correlation did not settle in {_MOST_STEPS} steps. {_REMEDY}")
        raise not_converged("The solution of the estimating equations", _MOST_STEPS)

    def _estimate_from(self, problem: Problem, point: Floats, found: "_Equations", count: int, steps: int) -> Estimate:
        transform, notes = problem.basis.transform, []
        if count <= len(point):
            text = (
                f"{counted(count, 'cluster')} of {self.cluster} cannot support sandwich errors for {len(point)} "
                f"coefficients, so they are far too small. Remove terms, or use a group term (1 | {self.cluster})."
            )
            notes.append(Note(text, "few_clusters", doubt=True))
        else:
            caution = " With so few, the standard errors tend to be too small." if count < _FEW_CLUSTERS else ""
            alike = "" if found.correlation is None else f", with a working correlation of {found.correlation:.3g}"
            notes.append(Note(f"{counted(count, 'cluster')} of {self.cluster}{alike}.{caution}", "clusters"))
        root = transform @ np.linalg.qr(found.influences).R.T
        return Estimate(
            transform @ point, root, None, steps, found.scale, count - 1.0, tuple(notes), correlation=found.correlation
        )


class _Equations(NamedTuple):
    """`influences` has each cluster's share of the scoring step. Their cross-product is the sandwich."""

    influences: Floats
    scale: float
    correlation: float | None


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
    if exchangeable and (pairs := float(sizes @ (sizes - 1.0))) > 0 and scale > 0:
        correlation = float((pearson @ pearson - squares) / pairs / scale)
        if not min(1 - correlation, 1 + (sizes.max() - 1) * correlation) > _SINGULAR:
            raise ConvergenceError(
                f"The exchangeable correlation came to {correlation:.3g}, which is impossible for clusters of up to "
                f"{sizes.max():g} rows. {_REMEDY}"
            )
        shared = scaled * (correlation / (1 + (sizes - 1) * correlation))[:, None]
        scores, information = scores - shared * pearson[:, None], information - shared.T @ scaled
    root = inverse_root(information)
    if root is None:
        raise ConvergenceError(
            f"The estimating equations have no stable solution. Use {keyword('correlation', 'independence')}, or "
            "simplify the model."
        )
    return _Equations(scores @ root @ root.T, scale, correlation)
