"""The Bayesian method."""

from dataclasses import dataclass

from logitlab.models.estimate import Estimate
from logitlab.models.method import Method, Problem


@dataclass(frozen=True)
class Bayes(Method):
    draws: int = 1000
    chains: int = 4
    prior: None = None
    seed: int | None = None
    name = "bayes"
    with_groups = True
    comparable = False

    @property
    def title(self) -> str:
        return "Bayesian sampling (NUTS)"

    def estimate(self, problem: Problem) -> Estimate:
        raise NotImplementedError
