"""A penalty: blocks of coefficients, each with a matrix and a weight."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Method, estimate_at, not_converged
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.objective import null_start
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.optimize import newton


class PenaltyBlock(NamedTuple):
    """Takes weight/2 × b'Sb off the log-likelihood, for the coefficients b of these columns. S = root' root."""

    columns: Ints
    root: Floats
    weight: float


def penalized(likelihood: newton.Objective, blocks: Sequence[PenaltyBlock], basis: Basis) -> newton.Objective:
    """The likelihood less the blocks' penalties, in the basis's coordinates."""
    root = np.vstack([np.sqrt(block.weight) * block.root @ basis.transform[block.columns] for block in blocks])
    curvature = root.T @ root

    def evaluate(point: Floats) -> newton.Evaluation:
        value, gradient, information = likelihood(point)
        scaled = root @ point
        return value - scaled @ scaled / 2, gradient - scaled @ root, information + curvature

    return evaluate


@dataclass(frozen=True)
class Penalty(Method):
    """The method that maximizes the likelihood less a penalty. A penalty need only give its blocks."""

    takes_sandwich = True
    compared_by = None
    shrinks = True
    follows_advance = True

    @abstractmethod
    def blocks(self, problem: Problem) -> Sequence[PenaltyBlock]: ...

    def estimate(self, problem: Problem) -> Estimate:
        basis, start = problem.basis, problem.working_start
        objective = penalized(problem.likelihood(), self.blocks(problem), basis)
        optimum = newton.maximize(objective, null_start(basis, problem.outcome) if start is None else start)
        if not optimum.converged:
            raise not_converged(f"The {self.name} fit", optimum.steps)
        return estimate_at(problem, optimum.point, optimum.steps)
