"""Generalized estimating equations."""

from dataclasses import dataclass

from logitlab.models.estimate import Estimate
from logitlab.models.method import Method, Problem


@dataclass(frozen=True)
class Gee(Method):
    cluster: str
    correlation: str = "exchangeable"
    name = "gee"
    comparable = False
    population_averaged = True

    @property
    def title(self) -> str:
        return "generalized estimating equations"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError
