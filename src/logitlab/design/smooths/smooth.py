"""`Smooth`: what a smooth term learned from the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, cast

import numpy as np

from logitlab.design.smooths.support import Support
from logitlab.numerics.arrays import Floats, Mask


class _Arrays:
    """A dataclass of arrays, which equals another if all its fields do."""

    def __eq__(self, other: Any) -> bool:
        pairs = ((getattr(self, own.name), getattr(other, own.name)) for own in fields(cast(Any, self)))
        return type(other) is type(self) and all(np.array_equal(*pair) for pair in pairs)

    def __hash__(self) -> int:
        return hash(type(self))


class Functions(_Arrays, ABC):
    """The basis functions of a smooth, without the constant. Each has a size of about 1 where there are data."""

    @abstractmethod
    def at(self, arguments: Sequence[Floats]) -> Floats:
        """One row a function, and one column for each value of the arguments."""

    @abstractmethod
    def slopes(self, arguments: Sequence[Floats], along: int) -> Floats:
        """Their derivatives in one of the arguments."""

    @abstractmethod
    def suits(self, arguments: int, width: int) -> bool:
        """Whether these, as read from a file, are `width` functions of so many arguments."""

    @property
    def in_degrees(self) -> bool:
        """Whether the arguments are longitude and latitude."""
        return False

    def flat(self, arguments: Sequence[Floats]) -> Floats:
        """The arguments as coordinates in which distances are measured, one a row."""
        return np.array(arguments)


@dataclass(frozen=True, eq=False)
class Smooth(_Arrays):
    """Its columns are the `functions` less their `means` in the fitted rows.

    The functions are chosen so that every penalty is diagonal. `penalties` has one row for each smoothing parameter,
    and the roughness of the coefficients b is the sum of that row times b². The columns that no row penalizes come
    last: they are the smooth's straight part. `ranges` has the least and the greatest value of each argument, and a
    surface has a `support`.
    """

    functions: Functions
    means: Floats
    penalties: Floats
    ranges: Floats
    support: Support | None

    def columns(self, arguments: Sequence[Floats]) -> Floats:
        values = self.functions.at(arguments)
        values -= self.means[:, None]
        return values

    def is_far(self, arguments: Sequence[Floats]) -> Mask:
        """Where a surface has no data near. A curve is judged by its range alone."""
        if self.support is None:
            return np.zeros(len(arguments[0]), dtype=bool)
        return self.support.is_far(self.functions.flat(arguments))

    def suits(self, arguments: int) -> bool:
        """Kernels check no bounds, and these arrays may come from a file."""
        return bool(
            self.means.ndim == 1
            and np.isfinite(self.means).all()
            and self.penalties.shape[1:] == self.means.shape
            and (self.penalties >= 0).all()
            and self.ranges.shape == (arguments, 2)
            and (self.support is None or self.support.suits(arguments))
            and self.functions.suits(arguments, len(self.means))
        )


def fixed_signs(columns: Floats) -> Floats:
    """1 or -1 for each column, so that a basis does not depend on the signs that a decomposition happened to give."""
    ramp = np.exp(np.linspace(0, 1, len(columns)))  # Neither an odd nor an even function is orthogonal to it.
    return np.where(ramp @ columns < 0, -1.0, 1.0)
