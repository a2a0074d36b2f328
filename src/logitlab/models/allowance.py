"""`Allowance`: how limits and tests allow for a covariance that was itself estimated from few clusters or groups."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference


class Directions(NamedTuple):
    """Some quantities, one a row: their `gradients` in the coefficients, and how each `moves` along the columns of
    the estimate's root.

    Neither implies the other. A sandwich from few clusters is singular, and a quantity may depend on a group's SD too.
    """

    gradients: Floats
    moves: Floats


class Allowance(ABC):
    """It holds no rows, so that a saved model gives the same limits."""

    @abstractmethod
    def of_each(self, quantities: Directions) -> Reference:
        """One entry for each quantity. Some may be missing, or have no error at all."""

    @abstractmethod
    def jointly(self, quantities: Directions) -> Reference:
        """For the test that all these quantities are zero. None is missing, or a combination of the others."""

    @abstractmethod
    def suits(self, coefficients: int, directions: int) -> bool:
        """Whether one that was read from a file is sound, for a root of this shape."""
