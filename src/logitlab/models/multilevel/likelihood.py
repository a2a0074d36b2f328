"""Maximum likelihood with group terms."""

from dataclasses import dataclass

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.models.method import Method, Problem


@dataclass(frozen=True)
class Laplace(Method):
    name = "laplace"
    with_groups = True
    without_groups = False

    @property
    def title(self) -> str:
        return "maximum likelihood with the Laplace approximation"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError


@dataclass(frozen=True)
class Quadrature(Method):
    nodes: int | None = None
    name = "quadrature"
    with_groups = True
    without_groups = False

    @property
    def title(self) -> str:
        return "maximum likelihood with adaptive Gauss-Hermite quadrature"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError


def default_method(sample: Sample) -> Laplace | Quadrature:
    raise NotImplementedError
