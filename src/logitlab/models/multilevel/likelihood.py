"""Maximum likelihood with group terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from logitlab.arguments import require_count
from logitlab.design.sample import Sample
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.methods.method import Citation, Criterion, Method
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.multilevel.estimates import estimate_of
from logitlab.models.multilevel.layout import Layout, lay_out, suits_quadrature
from logitlab.models.multilevel.profiles import Profiles
from logitlab.models.multilevel.search import MarginalMaximum, find_maximum
from logitlab.models.multilevel.small_groups import BIASED, bias_notes, has_small_groups, huge_variance_notes
from logitlab.models.multilevel.smooths import maximize_with_smooths
from logitlab.models.multilevel.starts import cold_starts, point_of
from logitlab.models.problem import Problem
from logitlab.numerics.groups.propagated import PropagatedMarginal
from logitlab.numerics.groups.quadrature import MOST_NODES

# A variance near zero settles with three nodes, but its upper limit does not. For one effect, and for two.
_FEWEST_NODES_FOR_LIMITS = {1: 15, 2: 7}


@dataclass(frozen=True)
class MarginalLikelihood(Method):
    """A method that integrates the group effects out of the likelihood."""

    with_groups = True
    without_groups = False
    with_smooths = True
    fits_any_family = True
    follows_advance = True
    citation = Citation(
        "Pinheiro & Bates 1995",
        "Pinheiro, J. C. & Bates, D. M. (1995). Approximations to the log-likelihood function in the nonlinear mixed-"
        "effects model. Journal of Computational and Graphical Statistics 4, 12–35.",
    )

    def _lay_out(self, problem: Problem) -> Layout:
        return lay_out(problem)

    def variance_profiles(self, problem: Problem) -> Profiles:
        return Profiles(problem, layout=self._lay_out(problem))

    def criterion(self, problem: Problem) -> Criterion:
        return Profiles(problem, layout=self._lay_out(problem)).maximum

    def _maximize(self, problem: Problem, nodes: int | None = 1) -> tuple[Layout, MarginalMaximum]:
        if problem.quasi:
            raise OptionError(
                f"A likelihood fit with group terms has no dispersion to estimate. Use {keyword('method', 'pql2')} "
                f"with {keyword('dispersion', 'quasi')}, or leave that out and, for counts, add a group term with one "
                "group for each row."
            )
        layout, warm = self._lay_out(problem), problem.start
        plain = finite_optimum(replace(problem, start=None) if warm is not None and warm.groups else problem)
        if problem.sample.smooths:
            return maximize_with_smooths(problem, layout, plain.point, nodes)
        if warm is not None and warm.groups:
            return layout, find_maximum(layout, [point_of(layout, problem, warm)], nodes, warm.nodes or 1)
        return layout, find_maximum(layout, cold_starts(layout, plain.point), nodes)


@dataclass(frozen=True)
class Laplace(MarginalLikelihood):
    """The Laplace approximation with the observed curvature, for any group terms."""

    name = "laplace"

    @property
    def title(self) -> str:
        return "maximum likelihood with the Laplace approximation"

    def estimate(self, problem: Problem) -> Estimate:
        layout, maximum = self._maximize(problem)
        estimate = estimate_of(problem, layout, maximum)
        return replace(estimate, notes=(*estimate.notes, *bias_notes(problem, layout, maximum.point)))

    def for_comparison(self, estimate: Estimate, others: Sequence[tuple[Method, Estimate]]) -> Method:
        return _needed_by_any(others) or self

    def reconsidered(self, estimate: Estimate) -> Method:
        return Propagation() if any(note.code == BIASED for note in estimate.notes) else self


@dataclass(frozen=True)
class Propagation(MarginalLikelihood):
    """Expectation propagation with a correction for skewness, for any group terms. It is accurate in small groups."""

    name = "ep"
    pools_rows = True
    citation = Citation(
        "Opper, Paquet & Winther 2013",
        "Opper, M., Paquet, U. & Winther, O. (2013). Perturbative corrections for approximate inference in Gaussian "
        "latent variable models. Journal of Machine Learning Research 14, 2857–2898.",
    )

    @property
    def title(self) -> str:
        return "maximum likelihood with expectation propagation, corrected for skewness"

    def estimate(self, problem: Problem) -> Estimate:
        layout, maximum = self._maximize(problem)
        estimate = estimate_of(problem, layout, maximum)
        return replace(estimate, notes=(*estimate.notes, *huge_variance_notes(problem, layout, maximum.point)))

    def _lay_out(self, problem: Problem) -> Layout:
        """Rows that a rival's terms tell apart are kept apart here too, so that the errors of the two fits cancel."""
        labels = [own for term in problem.rival_groups for own in (term.codes, *term.effects)]
        return lay_out(problem, partial(PropagatedMarginal, labels=labels))


@dataclass(frozen=True)
class Quadrature(MarginalLikelihood):
    """Adaptive Gauss-Hermite quadrature, for one grouping factor with one or two effects, or two nested intercepts.

    Parameters
    ----------
    nodes : int, optional
        The nodes for each effect, as lme4's `nAGQ`. By default they are added until the answer settles.

    Examples
    --------
    >>> ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"), method=ll.Quadrature(nodes=25)).method
    'quadrature'
    """

    nodes: int | None = None
    name = "quadrature"

    def __post_init__(self) -> None:
        if self.nodes is not None:
            object.__setattr__(self, "nodes", require_count("nodes", self.nodes, most=MOST_NODES))

    @property
    def title(self) -> str:
        return "maximum likelihood with adaptive Gauss-Hermite quadrature"

    def for_refits(self, estimate: Estimate) -> Method:
        return Quadrature(estimate.nodes)

    def for_comparison(self, estimate: Estimate, others: Sequence[tuple[Method, Estimate]]) -> Method:
        """Another approximation if any fit has it; otherwise the most nodes, unless all have settled."""
        if needed := _needed_by_any(others):
            return needed
        rivals = [(method, own) for method, own in others if own.groups]
        most = max(own.nodes or 1 for _, own in rivals)
        if estimate.nodes == most or all(method == Quadrature() for method, _ in rivals):
            return self
        return Quadrature(most)

    def variance_profiles(self, problem: Problem) -> Profiles:
        effects = sum(len(group.effects) for group in problem.sample.groups)
        return Profiles(problem, self.nodes or _FEWEST_NODES_FOR_LIMITS[effects])

    def estimate(self, problem: Problem) -> Estimate:
        if not suits_quadrature(problem.sample.groups):
            raise OptionError(
                "Quadrature needs one grouping factor with one or two effects, or two nested intercepts. For these "
                f"group terms leave out {keyword('method')}, or use {keyword('method', 'ep')} or "
                f"{keyword('method', 'laplace')}."
            )
        layout, maximum = self._maximize(problem, self.nodes)
        return replace(estimate_of(problem, layout, maximum), nodes=maximum.nodes)


def default_method(sample: Sample, family: Family) -> MarginalLikelihood:
    """Quadrature wherever it applies. Elsewhere the Laplace approximation, unless small groups would bias it."""
    if suits_quadrature(sample.groups):
        return Quadrature()
    return Propagation() if has_small_groups(sample, family) else Laplace()


def _needed_by_any(fits: Sequence[tuple[Method, Estimate]]) -> Method | None:
    """Of the approximations that suit all group terms, the most accurate one that any of these fits has."""
    methods = [method for method, _ in fits]
    return next((method for method in (Propagation(), Laplace()) if method in methods), None)
