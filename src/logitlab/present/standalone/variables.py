"""One walk of a formula's variables, which writes down what `Evaluator` computes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from logitlab.design.columns import TRUTH_LEVELS, Factor, numbers_of
from logitlab.design.expressions import Evaluator
from logitlab.design.functions import EXTREMES, bind, items_of
from logitlab.design.smooths.calls import is_smooth, smooth_label
from logitlab.design.spec import DesignSpec
from logitlab.design.syntax import Call, Chain, Name, Node, Parenthesized, Prefix
from logitlab.design.transforms import TRANSFORMS, Cut
from logitlab.errors import NotApplicableError
from logitlab.present.standalone import labels, transforms
from logitlab.present.standalone.arithmetic import (
    Expression,
    Number,
    Operation,
    apply,
    named,
    product_of,
    sum_of,
    where,
)
from logitlab.present.standalone.labels import Labels
from logitlab.present.standalone.smooths import Combiner, combiner_of
from logitlab.reading.cells import label

_COMPARISONS = ("<", ">", "<=", ">=")
_UNCHANGED = ("offset", "day_of_year")
_ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")


@dataclass(frozen=True)
class Truth:
    holds: Expression


Value = Expression | Truth | Labels


def cannot_export(what: str) -> NotApplicableError:
    return NotApplicableError(f"{what} cannot be exported. Keep the model with save(), and use predict().")


class Variables:
    """The variables of a design, from its `columns`. `conditions` gathers what must hold for a row to be predicted."""

    def __init__(self, spec: DesignSpec, columns: Mapping[str, Expression | Labels]) -> None:
        self._spec, self._columns, self._evaluator = spec, columns, Evaluator({}, 0, None, spec.constants)
        self.conditions: list[Expression] = []
        self.smooths: dict[str, Combiner] = {}
        self.parts = {node.label: self._parts(node) for node in spec.formula.variables}

    def _parts(self, node: Node) -> list[Expression]:
        """One for each of the variable's levels or columns."""
        shape = self._spec.shapes[node.label]
        if shape.is_factor:
            place = named(f"{node.label}: level", self._as_labels(self._value(node), node).on(shape.suffixes))
            if not isinstance(node, Name):
                self.conditions.append(apply(">", place, 0))
            return [apply("indicator", apply("==", place, own)) for own in range(1, len(shape.suffixes) + 1)]
        if isinstance(node, Call) and is_smooth(node):
            return self._smooth_columns(node)
        columns = self._columns_of(node)
        parts = [named(node.label + suffix, own) for suffix, own in zip(shape.suffixes, columns, strict=True)]
        if not isinstance(node, Name):
            self.conditions.append(apply("finite", parts[-1]))
        return parts

    def _smooth_columns(self, call: Call) -> list[Expression]:
        title, smooth = smooth_label(call), self._spec.constants[call.label]
        combine = self.smooths[call.label] = combiner_of(title, smooth, list(map(self._argument, call.arguments)))
        return [combine(f"{title}.{count}", unit) for count, unit in enumerate(np.eye(len(smooth.means)), 1)]

    def _columns_of(self, node: Node) -> list[Expression]:
        match node:
            case Parenthesized(inner=inner) | Call(function="I", arguments=(inner,)):
                return self._columns_of(inner)
            case Call() if node.function in TRANSFORMS and node.function != "cut":
                transform = self._evaluator.transform(node)
                constants = self._evaluator.constants_of(transform, np.empty(0))
                columns = transforms.columns_of(transform, self._argument(bind(node)["x"]), constants)
                if columns is None:
                    raise cannot_export(f"A model with {node.label}")
                return columns
        return [self._number(node)]

    def _argument(self, node: Node) -> Expression:
        """A value that is used several times, and must be finite."""
        value = named(node.label, self._number(node))
        if not isinstance(node, Name):
            self.conditions.append(apply("finite", value))
        return value

    def _value(self, node: Node) -> Value:
        if not node.columns:
            return self._fixed(node)
        match node:
            case Name():
                return self._columns[node.name]
            case Parenthesized():
                return self._value(node.inner)
            case Prefix(operator="!"):
                return Truth(apply("==", self._number(node.inner), 0))
            case Prefix():
                return -self._number(node.inner) if node.operator == "-" else self._number(node.inner)
            case Chain():
                result = self._value(node.operands[0])
                for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
                    result = self._operate(node, result, symbol, operand)
                return result
        assert isinstance(node, Call)
        return self._call(node)

    def _fixed(self, node: Node) -> Value:
        with np.errstate(all="ignore"):
            value = self._evaluator.value(node)
        if isinstance(value, Factor):
            raise cannot_export(f"A model with {node.label}, which uses no column,")
        if isinstance(value, str):
            return labels.of_text(value)
        return Truth(Number(float(value))) if value.dtype == bool else Number(float(value))

    def _number(self, node: Node) -> Expression:
        return self._as_number(self._value(node), node)

    def _as_number(self, value: Value, node: Node) -> Expression:
        if isinstance(value, Truth):
            return apply("indicator", value.holds)
        if isinstance(value, Expression):
            return value
        if value.levels is None:
            raise cannot_export(f"A model that computes with the factor {node.label}")
        numbers = numbers_of(Factor(np.arange(len(value.levels), dtype=np.int32), value.levels), node.label)
        return labels.for_each_level(node.label, value.on(value.levels), numbers.tolist())

    def _as_labels(self, value: Value, node: Node) -> Labels:
        if isinstance(value, Truth):
            return labels.of_truth(value.holds)
        if isinstance(value, Number):
            return labels.of_text(label(value.value))
        return value if isinstance(value, Labels) else labels.of_numbers(node.label, named(node.label, value))

    def _operate(self, chain: Chain, left: Value, symbol: str, operand: Node) -> Value:
        if symbol in ("==", "!=", "%in%"):
            items = items_of(operand) if symbol == "%in%" else (operand,)
            matches = [self._equal(left, self._value(item), chain) for item in items]
            if symbol == "==":
                return Truth(matches[0])
            count = sum_of(chain.label, (apply("indicator", match) for match in matches))
            return Truth(apply("==" if symbol == "!=" else ">", count, 0))
        right = self._value(operand)
        if symbol in ("&", "|"):
            return Truth(apply(symbol, self._holds(left, chain), self._holds(right, operand)))
        sides = [self._as_number(left, chain), self._as_number(right, operand)]
        if symbol in _COMPARISONS:
            return Truth(apply(symbol, *map(self._defined, sides)))
        return apply(symbol, *sides)

    def _defined(self, value: Expression) -> Expression:
        """A comparison would hide an undefined value by calling it false."""
        if isinstance(value, Operation):
            self.conditions.append(apply("==", value, value))
        return value

    def _holds(self, value: Value, node: Node) -> Expression:
        if isinstance(value, Truth):
            return value.holds
        return apply("!=", self._defined(self._as_number(value, node)), 0)

    def _equal(self, left: Value, right: Value, node: Node) -> Expression:
        if not isinstance(left, Labels) and not isinstance(right, Labels):
            return apply("==", *(self._defined(self._as_number(side, node)) for side in (left, right)))
        first, second = self._as_labels(left, node), self._as_labels(right, node)
        known = [side.levels for side in (first, second) if side.levels is not None]
        if not known:
            raise cannot_export(f"A model that compares two factors of numbers, as {node.label} does,")
        # One side is always among these levels, so two values that are not among them never count as equal.
        levels = max(known, key=len)
        return apply("==", first.on(levels), second.on(levels))

    def _call(self, call: Call) -> Value:
        function = call.function
        if function in EXTREMES:
            return reduce(partial(apply, function), map(self._number, call.arguments))
        if function == "ifelse":
            return self._choice(**bind(call))
        if function == "cut":
            return self._cut(call)
        if function in TRANSFORMS:
            return self._columns_of(call)[0]
        if function not in ("I", "factor", "as.factor", *_UNCHANGED, *_ELEMENTWISE):
            raise cannot_export(f"A model with {call.label}")
        given = bind(call)
        if function == "I":
            return self._value(given["x"])
        if function in ("factor", "as.factor"):
            return self._as_labels(self._value(given["x"]), given["x"])
        x = self._number(given["x"])
        if "base" in given:
            return apply("log", x) / apply("log", self._number(given["base"]))
        return x if function in _UNCHANGED else apply(function, x)

    def _choice(self, test: Node, yes: Node, no: Node) -> Value:
        holds, first, second = self._holds(self._value(test), test), self._value(yes), self._value(no)
        if not _is_text(first) and not _is_text(second):
            return where(holds, self._as_number(first, yes), self._as_number(second, no))
        one, other = self._as_labels(first, yes), self._as_labels(second, no)
        both = None if one.levels is None or other.levels is None else tuple(sorted({*one.levels, *other.levels}))
        return Labels(both, lambda levels: where(holds, one.on(levels), other.on(levels)))

    def _cut(self, call: Call) -> Labels:
        cut = self._evaluator.transform(call)
        assert isinstance(cut, Cut)
        constants = self._evaluator.constants_of(cut, np.empty(0))
        classes = cut.apply(np.empty(0), constants)
        assert isinstance(classes, Factor)
        place = named(call.label, transforms.interval_of(cut, self._argument(bind(call)["x"]), constants))
        self.conditions.append(apply(">", place, 0))
        return labels.of_places(call.label, place, classes.levels)

    def product(self, key: frozenset[tuple[str, int]]) -> Expression:
        """A column of the design, from its entry in `Coding.keys`."""
        return product_of("interaction", (self.parts[name][choice] for name, choice in sorted(key)))


def _is_text(value: Value) -> bool:
    return isinstance(value, Labels) and not (value.levels and set(value.levels) <= set(TRUTH_LEVELS))
