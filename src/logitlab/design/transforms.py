"""The functions that learn constants from the fitted rows: scale(), poly(), ns(), bs() and cut()."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from logitlab.design import bases
from logitlab.design.columns import Column, Factor
from logitlab.design.functions import bind, items_of
from logitlab.design.syntax import Call, Node
from logitlab.errors import DataError, FormulaError
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import label
from logitlab.wording import listing

_MOST_DEGREE = 20
_MOST_SPLINE_DF = 100
_MOST_INTERVALS = 1000


class Transform(ABC):
    """One call. `setting` gives the fixed value of one of its arguments."""

    # Whether its constants are quantiles or extremes of the values. Otherwise they are moments.
    uses_quantiles: ClassVar[bool] = False

    def __init__(self, call: Call, setting: Callable[[Node], Any]) -> None:
        self.call, self.given, self._setting = call, bind(call), setting

    @abstractmethod
    def written_constants(self) -> Sequence[float] | None:
        """The constants, if the call gives them all itself."""

    @abstractmethod
    def learn(self, x: Floats, weights: Floats | None) -> Sequence[float]: ...

    @abstractmethod
    def apply(self, x: Floats, constants: tuple[float, ...]) -> Column: ...

    @abstractmethod
    def derivative(self, x: Floats, constants: tuple[float, ...]) -> Floats: ...

    @property
    def degree(self) -> int:
        return self._whole("degree", 1, _MOST_DEGREE)

    def _value(self, name: str, default: Any) -> Any:
        value = self._setting(self.given[name]) if name in self.given else default
        if isinstance(value, str) or not np.isfinite(value):
            raise FormulaError(f"{self.given[name].label} stands where a fixed number, TRUE or FALSE is needed.")
        return value

    def _whole(self, name: str, default: int, most: int, least: int = 1) -> int:
        value = self._value(name, default)
        if value not in range(least, most + 1):
            raise FormulaError(f"The {name} in {self.call.label} must be a whole number from {least} to {most}.")
        return int(value)

    def _numbers(self, name: str) -> list[float] | None:
        if name not in self.given:
            return None
        values = [self._setting(item) for item in items_of(self.given[name])]
        if any(isinstance(value, str) for value in values):
            raise FormulaError(f"The {name} in {self.call.label} must be numbers.")
        return sorted(map(float, values))

    def _require_distinct(self, x: Floats, needed: int) -> None:
        if len(np.unique(x[: 100 * needed])) < needed and (found := len(np.unique(x))) < needed:
            raise DataError(
                f"{self.call.label} needs {needed} distinct values, and the data have {found}. Use a lower degree or "
                "df.",
                "too_few_values",
                columns=self.call.columns,
            )


class Scale(Transform):
    """Its constants are the centre and the divisor."""

    def written_constants(self) -> Sequence[float] | None:
        centre, divisor = self._value("center", True), self._value("scale", True)
        return None if centre is True or divisor is True else (centre, divisor or 1.0)

    def learn(self, x: Floats, weights: Floats | None) -> Sequence[float]:
        centre, divisor = self._value("center", True), self._value("scale", True)
        middle = float(np.average(x, weights=weights) if centre is True else centre)
        if divisor is not True:
            return middle, divisor or 1.0
        total = len(x) if weights is None else weights.sum()
        spread = np.sqrt(np.average((x - middle) ** 2, weights=weights) * total / max(total - 1, 1))
        if not spread > 1e-14 * abs(middle):
            raise DataError(
                f"{self.call.label} cannot be computed, since the values are all the same. Remove it.",
                "too_few_values",
                columns=self.call.columns,
            )
        return middle, float(spread)

    def apply(self, x: Floats, constants: tuple[float, ...]) -> Column:
        middle, spread = constants
        return np.asarray((x - middle) / spread)

    def derivative(self, x: Floats, constants: tuple[float, ...]) -> Floats:
        _, spread = constants
        return np.full(len(x), 1 / spread)


class Polynomial(Transform):
    """Raw powers need no constants."""

    def written_constants(self) -> Sequence[float] | None:
        return () if self._value("raw", False) else None

    def learn(self, x: Floats, weights: Floats | None) -> Sequence[float]:
        self._require_distinct(x, self.degree + 1)
        return bases.learn_polynomials(x, self.degree, weights)

    def apply(self, x: Floats, constants: tuple[float, ...]) -> Column:
        if not constants:
            return np.array([x**power for power in range(1, self.degree + 1)])
        return bases.polynomials(x, constants)

    def derivative(self, x: Floats, constants: tuple[float, ...]) -> Floats:
        if not constants:
            return np.array([power * x ** (power - 1) for power in range(1, self.degree + 1)])
        return bases.polynomial_slopes(x, constants)


class NaturalSpline(Transform):
    """Its constants are the knots, with the two boundary knots at the ends."""

    uses_quantiles = True

    @property
    def _columns_without_knots(self) -> int:
        return 1

    def _knots(self) -> tuple[list[float] | None, list[float] | None]:
        inner, ends = self._numbers("knots"), self._numbers("Boundary.knots")
        if inner is not None and len(inner) >= _MOST_SPLINE_DF:
            raise FormulaError(
                f"{self.call.function}() takes at most {_MOST_SPLINE_DF - 1} knots. A handful is usually enough."
            )
        if ends is not None and (len(ends) != 2 or not np.isfinite(ends).all()):
            raise FormulaError(f"Boundary.knots in {self.call.label} takes two numbers, as in c(0, 30).")
        return inner, ends

    def written_constants(self) -> Sequence[float] | None:
        inner, ends = self._knots()
        return (ends[0], *inner, ends[1]) if ends and inner else None

    def learn(self, x: Floats, weights: Floats | None) -> Sequence[float]:
        inner, ends = self._knots()
        low, high = ends or (x.min(), x.max())
        if inner is not None:
            return [low, *inner, high]
        least = self._columns_without_knots
        df, inside = self._whole("df", least, _MOST_SPLINE_DF, least), (x >= low) & (x <= high)
        self._require_distinct(x[inside], df + 1)
        pieces, weights = df - least + 1, None if weights is None else weights[inside]
        return [low, *bases.weighted_quantiles(x[inside], np.arange(1, pieces) / pieces, weights), high]

    def apply(self, x: Floats, constants: tuple[float, ...]) -> Column:
        if not np.all(np.diff(constants) > 0):
            raise DataError(
                f"The knots of {self.call.label} ({listing(map(label, constants), most=12)}) must all differ and lie "
                "inside the range, which many tied values can prevent. Use a smaller df, or give knots = c(...).",
                "tied_knots",
                columns=self.call.columns,
            )
        return self._basis(x, constants, order=0)

    def derivative(self, x: Floats, constants: tuple[float, ...]) -> Floats:
        return self._basis(x, constants, order=1)

    def _basis(self, x: Floats, knots: tuple[float, ...], order: int) -> Floats:
        return bases.natural_spline(x, knots, order)


class BSpline(NaturalSpline):
    """Like the natural spline, without the constraint at its ends."""

    @property
    def degree(self) -> int:
        return self._whole("degree", 3, _MOST_DEGREE)

    @property
    def _columns_without_knots(self) -> int:
        return self.degree

    def _basis(self, x: Floats, knots: tuple[float, ...], order: int) -> Floats:
        return bases.b_spline(x, knots, self.degree, order)


class Cut(Transform):
    """Its constants are the breaks or, where only their number is given, the least and greatest value."""

    uses_quantiles = True

    @property
    def _is_counted(self) -> bool:
        return len(items_of(self.given["breaks"])) == 1

    def written_constants(self) -> Sequence[float] | None:
        return None if self._is_counted else self._numbers("breaks")

    def learn(self, x: Floats, weights: Floats | None) -> Sequence[float]:
        self._require_distinct(x, 2)
        return x.min(), x.max()

    @property
    def is_right_closed(self) -> bool:
        return bool(self._value("right", True))

    @property
    def includes_end(self) -> bool:
        """Whether the one break that no interval would hold belongs to the interval beside it."""
        return bool(self._value("include.lowest", False))

    def breaks(self, constants: tuple[float, ...]) -> Floats:
        breaks = np.array(constants)
        if self._is_counted:  # As in R, the ends move out by a thousandth of the range.
            low, high = constants
            breaks = np.linspace(low, high, self._whole("breaks", 2, _MOST_INTERVALS, least=2) + 1)
            breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        if not (breaks[1:] > breaks[:-1]).all():
            raise FormulaError(f"The breaks in {self.call.label} must all differ.")
        return breaks

    def apply(self, x: Floats, constants: tuple[float, ...]) -> Column:
        """A value outside the breaks gets no level."""
        breaks, right, closed = self.breaks(constants), self.is_right_closed, self.includes_end
        codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
        if closed and right:
            codes[x == breaks[0]] = 0
        elif closed:
            codes[x == breaks[-1]] = len(breaks) - 2
        codes[codes == len(breaks) - 1] = -1
        return Factor(codes.astype(np.int32), self._levels(breaks, right, closed))

    def _levels(self, breaks: Floats, right: bool, closed: bool) -> tuple[str, ...]:
        if "labels" in self.given:
            levels = tuple(label(self._setting(item)) for item in items_of(self.given["labels"]))
            if not len(set(levels)) == len(levels) == len(breaks) - 1:
                raise FormulaError(
                    f"{self.call.label} needs {len(breaks) - 1} different labels, one for each interval."
                )
            return levels
        for digits in range(3, 18):
            ends = [f"{value:.{digits}g}".replace("inf", "Inf") for value in breaks]
            if len(set(ends)) == len(ends):
                break
        if ends[0] == "-Inf":  # R pads the one to the width of the other.
            ends = [" Inf" if end == "Inf" else end for end in ends]
        names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
        if closed and right:
            names[0] = "[" + names[0][1:]
        elif closed:
            names[-1] = names[-1][:-1] + "]"
        return tuple(names)

    def derivative(self, x: Floats, constants: tuple[float, ...]) -> Floats:
        return np.zeros(len(x))


TRANSFORMS: dict[str, type[Transform]] = {
    "scale": Scale,
    "poly": Polynomial,
    "ns": NaturalSpline,
    "bs": BSpline,
    "cut": Cut,
}
