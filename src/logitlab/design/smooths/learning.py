"""Reading the options of s() and te(), and learning a smooth from the fitted rows."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from logitlab.design.functions import items_of
from logitlab.design.smooths import splines, thin_plate
from logitlab.design.smooths.smooth import Functions, Smooth
from logitlab.design.smooths.support import Support
from logitlab.design.syntax import Call
from logitlab.errors import DataError, FormulaError
from logitlab.numerics.arrays import Floats
from logitlab.wording import listing, quoted

MOST_FUNCTIONS = 500
_OPTIONS = {"s": ("k", "bs", "by", "period", "degrees"), "te": ("k", "bs", "by", "period")}
_BASES = {"s": ("tp", "cr", "cc"), "te": ("cr", "cc")}
_ARGUMENTS = {"s": (1, 2), "te": (2, 3)}
# As in mgcv: for a curve, for a surface, and for each margin of a tensor product.
_CURVE_SIZE, _SURFACE_SIZE, _MARGIN_SIZE = 10, 30, 5
# Places lie along one line if they spread across it by less than this share of their spread along it.
_ONE_LINE = 1e-6


class SmoothCall:
    """One call, with its options checked. `setting` gives the fixed value of one of them."""

    def __init__(self, call: Call, setting: Callable[[Any], Any]) -> None:
        self.call, self._is_tensor = call, call.function == "te"
        self._require_known_arguments()
        self._given = {key: [setting(item) for item in items_of(node)] for key, node in call.keywords}
        self._is_surface = not self._is_tensor and len(call.arguments) == 2
        self._bases = self._read_bases()
        self.sizes, self._period, self._degrees = self._read_sizes(), self._read_period(), self._read_degrees()

    def _require_known_arguments(self) -> None:
        call, keys = self.call, [key for key, _ in self.call.keywords]
        if not set(keys) <= set(_OPTIONS[call.function]) or len(set(keys)) < len(keys):
            raise FormulaError(
                f"{call.label} has options that do not fit. {call.function}() takes "
                f"{listing(_OPTIONS[call.function])}, each at most once."
            )
        if not all(argument.columns for argument in call.arguments):
            raise FormulaError(f"The options in {call.label} need their names, as in s(x, k = 5).")
        if len(call.arguments) not in _ARGUMENTS[call.function] or len(set(call.arguments)) < len(call.arguments):
            raise FormulaError(
                f"{call.label} cannot be fitted. s() takes one predictor, or two in the same units, as in s(x, y). "
                "te() takes two or three different ones in any units."
            )

    def _for_each_margin(self, name: str, default: Any) -> list[Any]:
        count = len(self.call.arguments) if self._is_tensor else 1
        values = self._given.get(name, [default])
        if len(values) not in (1, count):
            each = ", or one for each predictor" if self._is_tensor else ""
            raise FormulaError(f"{name} in {self.call.label} takes one value{each}.")
        return values if len(values) == count else [values[0]] * count

    def _read_bases(self) -> list[str]:
        known = ("tp",) if self._is_surface else _BASES[self.call.function]
        bases = self._for_each_margin("bs", known[0])
        if not set(bases) <= set(known):
            other = " For other bases of two predictors, use te()." if self._is_surface else ""
            raise FormulaError(f"bs in {self.call.label} must be {listing(map(quoted, known), last='or')}.{other}")
        return bases

    def _read_sizes(self) -> list[int]:
        default = _SURFACE_SIZE if self._is_surface else _CURVE_SIZE
        sizes = self._for_each_margin("k", _MARGIN_SIZE if self._is_tensor else default)
        for size, basis in zip(sizes, self._bases, strict=True):
            if size not in range(least := self._least_size(basis), MOST_FUNCTIONS + 1):
                raise FormulaError(f"k in {self.call.label} must be a whole number from {least} to {MOST_FUNCTIONS}.")
        if prod(sizes) > MOST_FUNCTIONS:
            raise FormulaError(
                f"{self.call.label} has {prod(sizes):,.0f} basis functions, the product of k for each predictor, and "
                f"the limit is {MOST_FUNCTIONS}. Use a smaller k."
            )
        return list(map(int, sizes))

    def _least_size(self, basis: str) -> int:
        return 4 if self._is_surface or basis == "cc" else 3

    def _read_period(self) -> list[float] | None:
        ends = self._given.get("period")
        if ends is None:
            return None
        if "cc" not in self._bases:
            raise FormulaError(f'period in {self.call.label} is for a cyclic smooth. Add bs = "cc".')
        are_numbers = all(isinstance(end, float) and np.isfinite(end) for end in ends)
        if len(ends) != 2 or not are_numbers or ends[0] >= ends[1]:
            raise FormulaError(f"period in {self.call.label} takes the start and the end of a cycle, as in c(0, 360).")
        return ends

    def _read_degrees(self) -> bool:
        (degrees, *others) = self._given.get("degrees", [False])
        if others or not isinstance(degrees, bool) or (degrees and not self._is_surface):
            raise FormulaError(
                f"degrees in {self.call.label} says that two predictors are longitude and latitude, as in "
                "s(lon, lat, degrees = TRUE)."
            )
        return degrees

    def learn(self, arguments: Sequence[Floats], weights: Floats | None) -> tuple[Smooth, Floats]:
        """The smooth, and its columns for these rows."""
        functions: Functions
        if self._is_surface:
            functions, penalties = self._surface(arguments)
        elif self._is_tensor:
            functions, penalties = splines.tensor_product([self._curve(*own) for own in enumerate(arguments)])
        else:
            functions, penalties = self._curve(0, arguments[0])
        columns = functions.at(arguments)
        means = columns.mean(axis=1) if weights is None else np.einsum("jn,n->j", columns, weights) / weights.sum()
        columns -= means[:, None]
        ranges = np.array([(own.min(), own.max()) for own in arguments])
        support = Support.of(functions.flat(arguments), self._is_surface) if len(arguments) > 1 else None
        return Smooth(functions, means, np.atleast_2d(penalties), ranges, support), columns

    def _curve(self, place: int, x: Floats) -> tuple[splines.Spline, Floats]:
        basis, size, name = self._bases[place], self.sizes[place], self.call.arguments[place].label
        if basis == "cc" and self._period is not None:
            x = np.append(splines.wrapped(x, *self._period), self._period)
        distinct = splines.distinct_values(x)
        self._require_enough(len(distinct), size, self._least_size(basis), f"values of {name}")
        if basis == "tp":
            return thin_plate.thin_plate_curve(distinct, size)
        return splines.cubic_spline(distinct, size, cyclic=basis == "cc")

    def _surface(self, arguments: Sequence[Floats]) -> tuple[thin_plate.ThinPlate, Floats]:
        first, second = arguments
        distinct = np.unique((first % 360 if self._degrees else first) + 1j * second)
        places, pole = np.array([distinct.real, distinct.imag]), None
        self._require_enough(len(distinct), self.sizes[0], self._least_size("tp"), "places")
        if self._degrees:
            pole = self._pole(places)
            places = thin_plate.projected(list(places), pole)
        along, across = np.linalg.svd(places - places.mean(axis=1, keepdims=True), compute_uv=False)
        if not across > _ONE_LINE * along:
            raise self._unsuitable(
                "needs places that spread in two directions, and these lie along one line. Use a smooth of one "
                "predictor, or te() if the two have different units."
            )
        return thin_plate.thin_plate_surface(places.T, self.sizes[0], pole)

    def _pole(self, places: Floats) -> Floats:
        if np.abs(places[1]).max() > 90:
            raise self._unsuitable(
                f"takes longitude and then latitude, but {self.call.arguments[1].label} is not within -90 and 90. "
                "Swap the two, or leave out degrees for coordinates in metres."
            )
        vectors = thin_plate.on_sphere(list(places))
        pole = thin_plate.pole_of(vectors)
        if (pole[2] @ vectors).min() < 0:
            raise self._unsuitable(
                "has places more than a quarter of the way round the Earth from their middle, and no flat map keeps "
                "such distances. Fit each region by itself."
            )
        return pole

    def _require_enough(self, found: int, size: int, least: int, what: str) -> None:
        if found < size:
            remedy = f"Use k = {found} or less" if found >= least else "Use a plain term in place of the smooth"
            raise self._unsuitable(
                f"needs k = {size} distinct {what}, and the data have {found}. {remedy}.", "too_few_values"
            )

    def _unsuitable(self, problem: str, code: str = "bad_coordinates") -> DataError:
        return DataError(f"{self.call.label} {problem}", code, columns=self.call.columns)
