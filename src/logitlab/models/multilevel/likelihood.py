"""Maximum likelihood with group terms."""

from dataclasses import dataclass, replace

from logitlab.design.sample import Sample
from logitlab.errors import OptionError, require_count
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Criterion, Method, Problem
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.multilevel.estimates import estimate_of
from logitlab.models.multilevel.layout import lay_out, suits_quadrature
from logitlab.models.multilevel.profiles import Profiles
from logitlab.models.multilevel.search import find_summit
from logitlab.models.multilevel.starts import cold_starts, point_of
from logitlab.numerics.groups.quadrature import MOST_NODES

# A variance near zero settles with three nodes, but its upper limit does not. For one effect, and for two.
_FEWEST_NODES_FOR_LIMITS = {1: 15, 2: 7}


class MarginalLikelihood(Method):
    """A method that integrates the group effects out of the likelihood."""

    with_groups = True
    without_groups = False

    def profiles(self, problem: Problem) -> Profiles:
        """The profiles of the variances of the fit `problem.start`."""
        return Profiles(problem)

    def criterion(self, problem: Problem) -> Criterion:
        return Profiles(problem).peak


@dataclass(frozen=True)
class Laplace(MarginalLikelihood):
    """The Laplace approximation with the observed curvature, for any group terms."""

    name = "laplace"

    @property
    def title(self) -> str:
        return "maximum likelihood with the Laplace approximation"

    def estimate(self, problem: Problem) -> Estimate:
        return _maximize(problem, 1, quadrature=False)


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

    def profiles(self, problem: Problem) -> Profiles:
        effects = sum(len(group.effects) for group in problem.sample.groups)
        return Profiles(problem, self.nodes or _FEWEST_NODES_FOR_LIMITS[effects])

    def estimate(self, problem: Problem) -> Estimate:
        if not suits_quadrature(problem.sample.groups):
            raise OptionError(
                "Quadrature needs one grouping factor with one or two effects, or two nested intercepts. For these "
                'group terms use method="laplace", or method="bayes" if the groups are small.'
            )
        return _maximize(problem, self.nodes, quadrature=True)


def default_method(sample: Sample) -> Laplace | Quadrature:
    """Quadrature wherever it applies, since the Laplace approximation is biased in small groups."""
    return Quadrature() if suits_quadrature(sample.groups) else Laplace()


def _maximize(problem: Problem, nodes: int | None, quadrature: bool) -> Estimate:
    if problem.quasi:
        raise OptionError(
            'A likelihood fit with group terms has no dispersion to estimate. Use method="pql2" with '
            'dispersion="quasi", or leave that out and, for counts, add a group term with one group for each row.'
        )
    layout, warm = lay_out(problem), problem.start
    plain = finite_optimum(replace(problem, start=None) if warm is not None and warm.groups else problem)
    if warm is not None and warm.groups:
        summit = find_summit(layout, [point_of(layout, problem, warm)], nodes, warm.nodes or 1)
    else:
        summit = find_summit(layout, cold_starts(layout, plain.point), nodes)
    return estimate_of(problem, layout, summit, quadrature)
