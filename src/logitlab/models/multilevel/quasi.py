"""Marginal and penalized quasi-likelihood."""

from dataclasses import dataclass

from logitlab.models.estimate import Estimate
from logitlab.models.method import Method, Problem


@dataclass(frozen=True)
class _QuasiLikelihood(Method):
    order: int
    reml: bool = False
    with_groups = True
    without_groups = False
    comparable = False

    @property
    def title(self) -> str:
        return self.name.upper()

    def estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError


@dataclass(frozen=True)
class Mql(_QuasiLikelihood):
    @property
    def name(self) -> str:
        return f"mql{self.order}"

    @property
    def population_averaged(self) -> bool:
        return self.order == 1


@dataclass(frozen=True)
class Pql(_QuasiLikelihood):
    @property
    def name(self) -> str:
        return f"pql{self.order}"
