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


class VarianceError(NamedTuple):
    """Roots (q × q) of two matrices for one group term. In any combination of its effects, one gives the `shortfall`
    by which the estimated variance is likely to be too small, and the other that variance's standard `error`."""

    shortfall: Floats
    error: Floats


class Description(NamedTuple):
    """Words that follow "Limits and tests", and the work to cite: as a text names it, and in full."""

    words: str
    citation: tuple[str, str]


class Allowance(ABC):
    """It holds no rows, so that a saved model gives the same limits."""

    @property
    @abstractmethod
    def description(self) -> Description: ...

    @property
    def common(self) -> Reference | None:
        """The reference of every single quantity, if they all have the same."""
        return None

    @abstractmethod
    def of_each(self, quantities: Directions) -> Reference:
        """One entry for each quantity. Some may be missing, or have no error at all."""

    @abstractmethod
    def jointly(self, quantities: Directions) -> Reference:
        """For the test that all these quantities are zero. None is missing, or a combination of the others."""

    def profile_critical(self, quantities: Directions, level: float) -> Floats:
        """For each quantity, the root of the likelihood-ratio statistic at its profile limits."""
        critical: Floats = self.of_each(quantities).critical(level)
        return critical

    def for_ratio(self, quantities: Directions, statistic: float) -> tuple[float, Reference]:
        """What stands for the likelihood-ratio `statistic` of that test, and what that is compared with."""
        return statistic, self.jointly(quantities)

    def for_wald(self, quantities: Directions, values: Floats, statistic: float) -> float:
        """What stands for Wald's `statistic` of that test, where the quantities are estimated as these `values`."""
        return statistic

    def bears_on(self, quantities: Directions) -> bool:
        """Whether it could make a visible difference to that test."""
        return True

    def of_term(self, term: int) -> VarianceError | None:
        """What it says of the covariance of one group term, if anything."""
        return None

    @abstractmethod
    def suits(self, coefficients: int, directions: int) -> bool:
        """Whether one that was read from a file is sound, for a root of this shape."""
