"""Computing a formula's variables from columns."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import TRUTH_LEVELS, Column, Factor, factor_of, numbers_of, read_column, read_labels
from logitlab.design.dates import read_day_of_year
from logitlab.design.functions import ELEMENTWISE, EXTREMES, LOGARITHMS, bind, date_columns, items_of, label_columns
from logitlab.design.smooths.calls import is_smooth
from logitlab.design.smooths.learning import SmoothCall
from logitlab.design.smooths.smooth import Smooth
from logitlab.design.syntax import CONSTANTS, Call, Chain, Constant, Literal, Name, Node, Parenthesized, Prefix, is_call
from logitlab.design.transforms import TRANSFORMS, Transform
from logitlab.errors import DataError, FormulaError
from logitlab.messages import ROWS, THOSE_ROWS
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted, suggestion

# Numbers (one, a column, or one row for each column of a basis), truth values, a text, or a factor.
Value = Any
# What each call learned from the fitted rows, by its label: a `Smooth`, or else a tuple of numbers.
Constants = dict[str, Any]

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": lambda base, power: np.square(base) if np.ndim(power) == 0 and power == 2 else np.power(base, power),
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


class Unlearned(FormulaError):
    """A `call` needs constants that have not been learned."""

    call: Call


def read_columns(frame: pd.DataFrame, names: Iterable[str], labels: set[str], dates: set[str]) -> dict[str, Column]:
    """These columns, each as labels, as days of the year, or else as what it holds."""

    def read(name: str) -> Column:
        if name in dates:
            return read_day_of_year(frame, name)
        return read_labels(frame, name) if name in labels else read_column(frame, name)

    return {name: read(name) for name in names}


def read_columns_of(node: Node, frame: pd.DataFrame) -> dict[str, Column]:
    """The columns that one expression reads, each as it uses them."""
    return read_columns(frame, node.columns, label_columns((node,)), date_columns((node,)))


@dataclass
class Evaluator:
    """Evaluates expressions on complete rows, which are rows `positions` of the user's table.

    While `learning`, it adds to `constants` what it finds in the rows; otherwise it only applies them.
    """

    columns: Mapping[str, Column]
    count: int
    positions: Ints | None = None
    constants: Constants = field(default_factory=dict)
    learning: bool = False
    weights: Floats | None = None

    def variable(self, node: Node) -> Column:
        """A factor or finite numbers, one for each row."""
        if isinstance(node, Name):
            return self.columns[node.name]
        if isinstance(node, Call) and is_smooth(node):
            return self._smooth_columns(node)
        with np.errstate(all="ignore"):
            value = self.value(node)
        if isinstance(value, Factor):
            return value
        if isinstance(value, str) or np.ndim(value) == 0:
            if not is_call(node, "offset"):
                raise FormulaError(f"{node.label} uses no column, so it is the same in every row. Remove it.")
            value = np.full(self.count, value)
        if value.dtype == bool:
            return Factor(value.astype(np.int32), TRUTH_LEVELS)
        return self.finite(node, value)

    def finite(self, node: Node, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise self.not_finite(node, np.flatnonzero(~np.isfinite(np.atleast_2d(values)).all(axis=0)))
        return values

    def not_finite(self, node: Node, rows: Ints) -> DataError:
        numeric = [(name, column) for name in node.columns if not isinstance(column := self.columns[name], Factor)]
        values = listing(f"{name} is {label(column[rows[0]])}" for name, column in numeric)
        where = f", where {values}" if values else ""
        remedy = f"Correct {THOSE_ROWS} or leave them out"
        if any(is_call(part, *LOGARITHMS) for part in node.walk()):
            remedy += ", or add a constant inside the log, as in log(x + 1)"
        text = f"{node.label} is not a finite number in {ROWS}{where}. {remedy}."
        return DataError(text, "not_finite", columns=node.columns, rows=self.places(rows))

    def places(self, rows: Ints | Mask) -> Ints:
        """The places of some of these rows in the user's table."""
        index = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
        return index if self.positions is None else self.positions[index]

    def value(self, node: Node) -> Value:
        match node:
            case Name():
                return self.columns[node.name]
            case Literal():
                return node.value if isinstance(node.value, str) else np.asarray(node.value)[()]
            case Constant():
                return np.float64(CONSTANTS[node.name])
            case Parenthesized():
                return self.value(node.inner)
            case Prefix(operator="!"):
                return self.number(node.inner) == 0
            case Prefix():
                return -self.number(node.inner) if node.operator == "-" else self.number(node.inner)
            case Call():
                return self._call(node)
            case Chain():
                result = self.value(node.operands[0])
                for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
                    result = self._operate(node, result, symbol, operand)
                return result
        raise FormulaError("A dot stands for all other columns only as a term of its own, as in y ~ . - id.")

    def number(self, node: Node) -> Any:
        return self._as_number(self.value(node), node)

    def _as_number(self, value: Value, node: Node) -> Any:
        if isinstance(value, str):
            raise FormulaError(f"{quoted(value)} is a text, so it can only be compared, with ==, != or %in%.")
        if isinstance(value, Factor):
            return numbers_of(value, node.name if isinstance(node, Name) else node.label)
        if np.ndim(value) > 1:
            raise FormulaError(f"{node.label} makes several columns, so it must stand as a term of its own.")
        return value.astype(np.float64) if value.dtype == bool else value

    def _operate(self, chain: Chain, left: Value, symbol: str, operand: Node) -> Value:
        if symbol == "%in%":
            return np.any([self._equal(left, self.value(item), chain) for item in items_of(operand)], axis=0)
        if symbol in ("==", "!="):
            equal = self._equal(left, self.value(operand), chain)
            return equal if symbol == "==" else ~equal
        if symbol not in ARITHMETIC:
            raise FormulaError(f"{symbol} has no meaning inside {chain.label}. Multiply with *, and write | for or.")
        left, right = self._as_number(left, chain.operands[0]), self.number(operand)
        result = ARITHMETIC[symbol](left, right)
        # A comparison would hide an undefined operand by calling it false.
        if result.dtype == bool and np.ndim(result) and (undefined := np.isnan(left) | np.isnan(right)).any():
            raise self.not_finite(chain, np.flatnonzero(undefined))
        return result

    def _equal(self, left: Value, right: Value, node: Node) -> Any:
        if not isinstance(left, Factor | str) and not isinstance(right, Factor | str):
            return np.equal(self._as_number(left, node), self._as_number(right, node))
        first, second = self._as_factor(left, node), self._as_factor(right, node)
        if isinstance(left, str):
            first, second = second, first
        codes = second.on_levels(first.levels).codes
        if self.learning and len(second.levels) == 1 and codes.max(initial=-1) < 0:
            raise DataError(
                f"No row has the value {quoted(second.levels[0])} that {node.label} asks for. "
                f"The values are {listing(map(quoted, first.levels))}."
            )
        return first.codes == codes

    def _as_factor(self, value: Value, node: Node) -> Factor:
        if isinstance(value, Factor):
            return value
        if np.ndim(value) == 0:
            return Factor(np.zeros(self.count, np.int32), (label(value),))
        return factor_of(value if value.dtype == bool else self.finite(node, self._as_number(value, node)))

    def _smooth_columns(self, call: Call) -> Floats:
        if call.label in self.constants:
            smooth: Smooth = self.constants[call.label]
            return smooth.columns(self.smooth_arguments(call))
        if not self.learning:
            raise FormulaError(
                f"{call.label} rests on a basis that is learned from the fitted rows, which are not known here. Write "
                "the curve out, as with poly(x, 2, raw = TRUE) or ns(x, knots = c(10, 20), Boundary.knots = c(0, 30))."
            )
        checked = SmoothCall(call, self.setting)
        self.constants[call.label], columns = checked.learn(self.smooth_arguments(call), self.weights)
        return columns

    def smooth_arguments(self, call: Call) -> list[Floats]:
        """The values of the predictors in a call of s() or te()."""
        arguments = []
        for node in call.arguments:
            with np.errstate(all="ignore"):
                value = self.value(node)
            if isinstance(value, Factor):
                raise DataError(
                    f"{node.label} is a factor, and {call.label} needs numbers. Use it as a plain term or as a group "
                    f"term. For a curve in each of its levels, write s(x, by = {node.label}).",
                    "smooth_of_factor",
                    columns=node.columns,
                )
            arguments.append(self.finite(node, self._as_number(value, node)))
        return arguments

    def _call(self, call: Call) -> Value:
        if is_smooth(call):
            raise FormulaError(f"{call.label} is a smooth, so it must stand as a term of its own.")
        if call.function in EXTREMES:
            if call.keywords or len(call.arguments) < 2:
                raise FormulaError(f"{call.function}() takes two or more values, as in {call.function}(x, 0).")
            return reduce(EXTREMES[call.function], map(self.number, call.arguments))
        given = bind(call)
        if call.function == "ifelse":
            return self._choice(call, **given)
        if call.function == "I":
            return self.value(given["x"])
        if call.function in ("factor", "as.factor"):
            return self._factor(given["x"], given.get("ref"))
        if call.function in TRANSFORMS:
            return self._transformed(call)
        values = self.number(given["x"])
        if call.function == "log":
            return np.log(values) / np.log(self.number(given["base"])) if "base" in given else np.log(values)
        return ELEMENTWISE[call.function].value(values)

    def holds(self, test: Node) -> Any:
        """Where a condition is true."""
        values = self.number(test)
        return (self.finite(test, values) if np.ndim(values) else values) != 0

    def _choice(self, call: Call, test: Node, yes: Node, no: Node) -> Value:
        holds, first, second = self.holds(test), self.value(yes), self.value(no)
        if not any(
            isinstance(value, str) or (isinstance(value, Factor) and not value.is_logical) for value in (first, second)
        ):
            return np.where(holds, self._as_number(first, yes), self._as_number(second, no))[()]
        first, second = self._as_factor(first, call), self._as_factor(second, call)
        levels = tuple(sorted({*first.levels, *second.levels}))
        chosen = Factor(np.where(holds, first.on_levels(levels).codes, second.on_levels(levels).codes), levels)
        return chosen.without_unused() if self.learning else chosen

    def _transformed(self, call: Call) -> Column:
        transform, x = self.transform(call), self.argument(call)
        value = transform.apply(x, self.constants_of(transform, x))
        if not isinstance(value, Factor):
            return value
        if (outside := value.codes < 0).any():
            raise DataError(
                f"{call.label} has no interval for {label(x[outside][0])} in {ROWS}. Widen the breaks, as with -Inf "
                "and Inf, or add include.lowest = TRUE.",
                "outside_breaks",
                columns=call.columns,
                rows=self.places(outside),
            )
        return value.without_unused() if self.learning else value

    def transform(self, call: Call) -> Transform:
        return TRANSFORMS[call.function](call, self.setting)

    def argument(self, call: Call) -> Floats:
        """The values that a call such as scale() or ns() transforms."""
        x = bind(call)["x"]
        with np.errstate(all="ignore"):
            values = self.number(x)
        if np.ndim(values) == 0:
            raise FormulaError(f"The first argument of {call.label} must use a column.")
        return self.finite(x, values)

    def _factor(self, x: Node, reference: Node | None) -> Factor:
        factor = self._as_factor(self.value(x), x)
        if reference is None or not self.learning:
            return factor
        wanted = reference.name if isinstance(reference, Name) else label(self.setting(reference))
        code = Factor(np.zeros(1, np.int32), (wanted,)).on_levels(factor.levels).codes[0]
        if code < 0:
            raise DataError(
                f"{x.label} has no level {quoted(wanted)} to use as the reference.{suggestion(wanted, factor.levels)} "
                f"Its levels are {listing(map(quoted, factor.levels))}."
            )
        return factor.on_levels((factor.levels[code], *factor.levels[:code], *factor.levels[code + 1 :]))

    def setting(self, node: Node) -> Any:
        value = None if node.columns else self.value(node)
        if isinstance(value, np.bool_ | np.floating) and not np.isnan(value):
            return value.item()
        if isinstance(value, str):
            return value
        raise FormulaError(f"{node.label} stands where a fixed number, TRUE or FALSE is needed.")

    def constants_of(self, transform: Transform, x: Floats) -> tuple[float, ...]:
        call = transform.call
        if (written := transform.written_constants()) is not None:
            return tuple(written)
        if call.label not in self.constants:
            if not self.learning:
                error = Unlearned(
                    f"{call.label} depends on constants from the data that the model was fitted to, which are not "
                    "known here. Write them out, as in I((x - 12.5)/3.1), scale(x, center = 12.5, scale = 3.1), "
                    "poly(x, 2, raw = TRUE) or ns(x, knots = c(10, 20), Boundary.knots = c(0, 30))."
                )
                error.call = call
                raise error
            self.constants[call.label] = tuple(map(float, transform.learn(x, self.weights)))
        return tuple(self.constants[call.label])
