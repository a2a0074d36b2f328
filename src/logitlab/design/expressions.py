"""Computing a formula's variables from columns, and learning the constants of scale(), poly() and ns()."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design import bases
from logitlab.design.columns import TRUTH_LEVELS, Column, Factor, factor_of, numbers_of, read_column, read_labels
from logitlab.design.syntax import Call, Chain, Literal, Name, Node, Parenthesized, Prefix
from logitlab.errors import DataError, FormulaError, listing, quoted, row_list, suggestion
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.cells import label

# Numbers (one, a column, or one row for each column of a basis), truth values, a text, or a factor.
Value = Any

_ELEMENTWISE: dict[str, Callable[[Any], Any]] = {
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "offset": np.positive,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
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
_PARAMETERS = dict.fromkeys((*_ELEMENTWISE, "I", "as.factor"), ("x",)) | {
    "log": ("x", "base"),
    "factor": ("x", "ref"),
    "scale": ("x", "center", "scale"),
    "poly": ("x", "degree", "raw"),
    "ns": ("x", "df", "knots", "Boundary.knots"),
}
_MOST_DEGREE = 20
_MOST_SPLINE_DF = 100


class Unlearned(FormulaError):
    """A `call` needs constants that have not been learned."""

    call: Call


def label_columns(nodes: tuple[Node, ...]) -> set[str]:
    """The columns that these expressions use only as labels: in factor(), or compared with a text."""
    as_labels: list[Node] = []
    everything = [part for node in nodes for part in node.walk()]
    for part in everything:
        if isinstance(part, Call) and part.function in ("factor", "as.factor"):
            as_labels += part.arguments[:1]
        elif isinstance(part, Chain) and part.operators in (("==",), ("!=",), ("%in%",)):
            literals = (node.value for node in part.walk() if isinstance(node, Literal))
            as_labels += part.operands if any(isinstance(value, str) for value in literals) else ()
    marked = set(map(id, as_labels))
    names = [part for part in everything if isinstance(part, Name)]
    return {name.name for name in names} - {name.name for name in names if id(name) not in marked}


def read_columns_of(node: Node, frame: pd.DataFrame) -> dict[str, Column]:
    """The columns that one expression reads, each as it uses them."""
    as_labels = label_columns((node,))
    return {name: (read_labels if name in as_labels else read_column)(frame, name) for name in node.columns}


@dataclass
class Evaluator:
    """Evaluates expressions on complete rows, which are rows `positions` of the user's table.

    While `learning`, it adds to `constants` what it finds in the rows; otherwise it only applies them.
    """

    columns: Mapping[str, Column]
    count: int
    positions: Ints | None = None
    constants: dict[str, tuple[float, ...]] = field(default_factory=dict)
    learning: bool = False
    weights: Floats | None = None

    def variable(self, node: Node) -> Column:
        """A factor or finite numbers, one for each row."""
        if isinstance(node, Name):
            return self.columns[node.name]
        with np.errstate(all="ignore"):
            value = self.value(node)
        if isinstance(value, Factor):
            return value
        if isinstance(value, str) or np.ndim(value) == 0:
            if not (isinstance(node, Call) and node.function == "offset"):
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
        where = listing(f"{name} is {label(column[rows[0]])}" for name, column in numeric)
        logs = any(isinstance(part, Call) and part.function.startswith("log") for part in node.walk())
        remedy = ", or add a constant inside the log, as in log(x + 1)" if logs else ""
        return DataError(
            f"{node.label} is not a finite number in {self.rows(rows)}{where and f', where {where}'}. "
            f"Correct those rows or leave them out{remedy}."
        )

    def rows(self, rows: Ints) -> str:
        """Name some of these rows by their places in the user's table."""
        return row_list(rows if self.positions is None else self.positions[rows])

    def value(self, node: Node) -> Value:
        match node:
            case Name():
                return self.columns[node.name]
            case Literal():
                return node.value if isinstance(node.value, str) else np.asarray(node.value)[()]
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
            return np.any([self._equal(left, self.value(item), chain) for item in _items(operand)], axis=0)
        if symbol in ("==", "!="):
            return self._equal(left, self.value(operand), chain) ^ (symbol == "!=")
        if symbol not in _ARITHMETIC:
            raise FormulaError(f"{symbol} has no meaning inside {chain.label}. Multiply with *, and write | for or.")
        left, right = self._as_number(left, chain.operands[0]), self.number(operand)
        result = _ARITHMETIC[symbol](left, right)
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

    def _call(self, call: Call) -> Value:
        given = _bind(call)
        x = given.pop("x")
        if call.function == "I":
            return self.value(x)
        if call.function in ("factor", "as.factor"):
            return self._factor(x, given.get("ref"))
        values = self.number(x)
        if call.function in _ELEMENTWISE:
            return _ELEMENTWISE[call.function](values)
        if call.function == "log":
            return np.log(values) / np.log(self.number(given["base"])) if given else np.log(values)
        if np.ndim(values) == 0:
            raise FormulaError(f"The first argument of {call.label} must use a column.")
        return self.basis(call, self.finite(x, values))

    def argument(self, call: Call) -> Floats:
        """The values that a call of scale(), poly() or ns() transforms."""
        x = _bind(call)["x"]
        with np.errstate(all="ignore"):
            return self.finite(x, self.number(x))

    def basis(self, call: Call, values: Floats) -> Floats:
        """Apply a call of scale(), poly() or ns() to these values."""
        return {"scale": self._scale, "poly": self._poly, "ns": self._spline}[call.function](call, values, _bind(call))

    def degree(self, call: Call) -> int:
        """The highest power in a call of poly() or scale()."""
        return self._whole_setting(call, _bind(call).get("degree"), "degree", _MOST_DEGREE)

    def _factor(self, x: Node, reference: Node | None) -> Factor:
        factor = self._as_factor(self.value(x), x)
        if reference is None or not self.learning:
            return factor
        wanted = reference.name if isinstance(reference, Name) else label(self._setting(reference, text=True))
        code = Factor(np.zeros(1, np.int32), (wanted,)).on_levels(factor.levels).codes[0]
        if code < 0:
            raise DataError(
                f"{x.label} has no level {quoted(wanted)} to use as the reference.{suggestion(wanted, factor.levels)} "
                f"Its levels are {listing(map(quoted, factor.levels))}."
            )
        return factor.on_levels((factor.levels[code], *factor.levels[:code], *factor.levels[code + 1 :]))

    def _setting(self, node: Node, text: bool = False) -> Any:
        value = None if node.columns else self.value(node)
        if isinstance(value, np.bool_ | np.floating) and np.isfinite(value):
            return value.item()
        if text and isinstance(value, str):
            return value
        raise FormulaError(f"{node.label} stands where a fixed number, TRUE or FALSE is needed.")

    def _whole_setting(self, call: Call, node: Node | None, name: str, most: int) -> int:
        value = 1 if node is None else self._setting(node)
        if value not in range(1, most + 1):
            raise FormulaError(f"The {name} in {call.label} must be a whole number from 1 to {most}.")
        return int(value)

    def _constants(self, call: Call, learn: Callable[[], Any]) -> tuple[float, ...]:
        if call.label not in self.constants:
            if not self.learning:
                error = Unlearned(
                    f"{call.label} depends on constants from the data that the model was fitted to, which are not "
                    "known here. Write them out, as in I((x - 12.5)/3.1), scale(x, center = 12.5, scale = 3.1), "
                    "poly(x, 2, raw = TRUE) or ns(x, knots = c(10, 20), Boundary.knots = c(0, 30))."
                )
                error.call = call
                raise error
            self.constants[call.label] = tuple(map(float, learn()))
        return self.constants[call.label]

    def _scale(self, call: Call, x: Floats, given: dict[str, Node]) -> Floats:
        centre, divisor = (self._setting(given[key]) if key in given else True for key in ("center", "scale"))

        def learn() -> tuple[float, float]:
            total = len(x) if self.weights is None else self.weights.sum()
            middle = np.average(x, weights=self.weights) if centre is True else float(centre)
            spread = np.sqrt(np.average((x - middle) ** 2, weights=self.weights) * total / max(total - 1, 1))
            if divisor is True and not spread > 1e-14 * abs(middle):
                raise DataError(f"{call.label} cannot be computed, since the values are all the same. Remove it.")
            return float(middle), float(spread) if divisor is True else divisor or 1.0

        middle, spread = self._constants(call, learn) if centre is True or divisor is True else (centre, divisor or 1.0)
        return np.asarray((x - middle) / spread)

    def _poly(self, call: Call, x: Floats, given: dict[str, Node]) -> Floats:
        degree = self.degree(call)
        if "raw" in given and self._setting(given["raw"]):
            return np.array([x**power for power in range(1, degree + 1)])

        def learn() -> list[float]:
            _require_distinct(call, x, degree + 1)
            return bases.learn_polynomials(x, degree, self.weights)

        return bases.polynomials(x, self._constants(call, learn))

    def _spline(self, call: Call, x: Floats, given: dict[str, Node]) -> Floats:
        inner, ends = (
            sorted(float(self._setting(item)) for item in _items(given[key])) if key in given else None
            for key in ("knots", "Boundary.knots")
        )
        if inner is not None and len(inner) >= _MOST_SPLINE_DF:
            raise FormulaError(f"ns() takes at most {_MOST_SPLINE_DF - 1} knots. A handful is usually enough.")
        if ends is not None and len(ends) != 2:
            raise FormulaError(f"Boundary.knots in {call.label} takes two numbers, as in c(0, 30).")

        def learn() -> list[float]:
            low, high = ends or (x.min(), x.max())
            if inner is not None:
                return [low, *inner, high]
            df = self._whole_setting(call, given.get("df"), "df", _MOST_SPLINE_DF)
            inside = (x >= low) & (x <= high)
            _require_distinct(call, x[inside], df + 1)
            weights = None if self.weights is None else self.weights[inside]
            return [low, *bases.weighted_quantiles(x[inside], np.arange(1, df) / df, weights), high]

        knots = (ends[0], *inner, ends[1]) if ends and inner else self._constants(call, learn)
        if not np.all(np.diff(knots) > 0):
            raise DataError(
                f"The knots of {call.label} ({listing(map(label, knots), most=12)}) must all differ and lie inside "
                "the range, which many tied values can prevent. Use a smaller df, or give knots = c(...)."
            )
        return bases.natural_spline(x, knots)


def _require_distinct(call: Call, x: Floats, needed: int) -> None:
    if len(np.unique(x[: 100 * needed])) < needed and (found := len(np.unique(x))) < needed:
        raise DataError(
            f"{call.label} needs {needed} distinct values, and the data have {found}. Use a lower degree or df."
        )


def _items(node: Node) -> tuple[Node, ...]:
    return node.arguments if isinstance(node, Call) and node.function == "c" else (node,)


def _bind(call: Call) -> dict[str, Node]:
    """A call's arguments by name."""
    if call.function not in _PARAMETERS:
        hint = {"C": ' Did you mean "factor"?', "ln": ' Did you mean "log"?', "s": ' Did you mean "ns"?'}
        raise FormulaError(
            f"{call.function}() is not a function that can be used here."
            f"{hint.get(call.function) or suggestion(call.function, _PARAMETERS)} "
            f"The functions are {listing(sorted(_PARAMETERS, key=str.lower), most=20)}. "
            "Put a column name that holds parentheses in backquotes."
        )
    names = _PARAMETERS[call.function]
    given = dict(call.keywords)
    free = [name for name in names if name not in given]
    given |= dict(zip(free, call.arguments, strict=False))
    if "x" not in given or given.keys() - set(names) or len(given) < len(call.children):
        raise FormulaError(f"{call.label} has arguments that do not fit {call.function}({', '.join(names)}).")
    return given
