"""The exact derivative of a formula's variables in one of the columns that they read.

A step, such as a condition or a factor, is held still. At a kink, as of abs() or pmax(), the derivative is the mean of
the slopes on its two sides.
"""

from typing import Any

import numpy as np

from logitlab.design.expressions import ARITHMETIC, Evaluator
from logitlab.design.functions import ELEMENTWISE, EXTREMES, bind
from logitlab.design.smooths.calls import is_smooth
from logitlab.design.syntax import Call, Chain, Name, Node, Parenthesized, Prefix, is_call
from logitlab.design.transforms import TRANSFORMS
from logitlab.numerics.arrays import Floats


def derivative(evaluator: Evaluator, node: Node, name: str) -> Floats:
    """That of a numeric variable in each row, in the variable's own shape. It may be infinite, as for sqrt() at 0."""
    with np.errstate(all="ignore"):
        return np.asarray(_slope(evaluator, node, name) + np.zeros(evaluator.count))


def has_step(node: Node, name: str) -> bool:
    """Whether a variable can jump as this column changes, through a condition or a class."""

    def jumps(part: Node) -> bool:
        is_condition = isinstance(part, Chain) and not set(part.operators) <= set("+-*/^")
        return is_condition or is_call(part, "cut", "factor", "as.factor")

    return any(name in part.columns and jumps(part) for part in node.walk())


def _slope(evaluator: Evaluator, node: Node, name: str) -> Any:
    if name not in node.columns:
        return 0.0
    match node:
        case Name():
            return 1.0
        case Parenthesized(inner=inner) | Prefix(operator="+", inner=inner):
            return _slope(evaluator, inner, name)
        case Prefix(operator="-"):
            return -_slope(evaluator, node.inner, name)
        case Chain() if set(node.operators) <= set("+-*/^"):
            return _of_arithmetic(evaluator, node, name)
        case Call():
            return _of_call(evaluator, node, name)
    return 0.0


def _chained(outer: Any, inner: Any) -> Any:
    """The chain rule. Where the inner function stands still, so does the whole, even if the outer slope is infinite."""
    return np.where(inner == 0, 0.0, outer * inner)


def _of_arithmetic(evaluator: Evaluator, chain: Chain, name: str) -> Any:
    left, slope = evaluator.number(chain.operands[0]), _slope(evaluator, chain.operands[0], name)
    for symbol, operand in zip(chain.operators, chain.operands[1:], strict=True):
        right, right_slope = evaluator.number(operand), _slope(evaluator, operand, name)
        result = ARITHMETIC[symbol](left, right)
        if symbol in "+-":
            slope = ARITHMETIC[symbol](slope, right_slope)
        elif symbol == "*":
            slope = _chained(slope, right) + _chained(right_slope, left)
        elif symbol == "/":
            slope = (slope - _chained(result, right_slope)) / right
        else:
            by_base = _chained(left ** (right - 1.0), right)
            slope = _chained(by_base, slope) + _chained(_chained(np.log(left), result), right_slope)
        left = result
    return slope


def _of_call(evaluator: Evaluator, call: Call, name: str) -> Any:
    if is_smooth(call):
        functions, arguments = evaluator.constants[call.label].functions, evaluator.smooth_arguments(call)
        moving = [(place, node) for place, node in enumerate(call.arguments) if name in node.columns]
        return sum(_chained(functions.slopes(arguments, at), _slope(evaluator, node, name)) for at, node in moving)
    if call.function in EXTREMES:
        result = evaluator.number(call)
        chosen = [evaluator.number(argument) == result for argument in call.arguments]
        slopes = [_slope(evaluator, argument, name) for argument in call.arguments]
        return sum(np.where(own, slope, 0.0) for own, slope in zip(chosen, slopes, strict=True)) / np.sum(
            chosen, axis=0
        )
    given = bind(call)
    if call.function == "ifelse":
        yes, no = _slope(evaluator, given["yes"], name), _slope(evaluator, given["no"], name)
        return np.where(evaluator.holds(given["test"]), yes, no)
    if call.function in ("factor", "as.factor"):
        return 0.0
    inner = _slope(evaluator, given["x"], name)
    if call.function == "I":
        return inner
    x = evaluator.number(given["x"])
    if call.function in TRANSFORMS:
        transform = evaluator.transform(call)
        return _chained(transform.derivative(x, evaluator.constants_of(transform, x)), inner)
    if call.function != "log":
        return _chained(ELEMENTWISE[call.function].derivative(x), inner)
    if "base" not in given:
        return _chained(1 / x, inner)
    base, base_slope = evaluator.number(given["base"]), _slope(evaluator, given["base"], name)
    return (_chained(1 / x, inner) - _chained(evaluator.number(call) / base, base_slope)) / np.log(base)
