"""What the spellings of an expression have in common: operators, parentheses and numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from logitlab.present.standalone.arithmetic import Expression, Number, Operation

# How tightly each operator binds. A negative value binds least, since a spreadsheet reads -x^2 as (-x)^2.
_BINDING = dict.fromkeys(("==", "!=", "<", ">", "<=", ">="), 1) | {"+": 2, "-": 2, "*": 3, "/": 3, "^": 4}
_TIGHTEST = 5
_EXACT_WHOLE = 1e15


class Spelling(ABC):
    """`operators` has those that a language spells in its own way, and `functions` a template for each other operation.

    A template must bind as tightly as a call does. `not_finite` spells "nan" and "inf".
    """

    operators: ClassVar[Mapping[str, str]]
    functions: ClassVar[Mapping[str, str]]
    not_finite: ClassVar[Mapping[str, str]]

    @abstractmethod
    def reference(self, value: Expression) -> str:
        """Anything but a number or an operation."""

    def template(self, operation: Operation) -> str:
        return self.functions[operation.name]

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return ("-" if value < 0 else "") + self.not_finite[str(abs(value))]
        return str(int(value)) if value % 1 == 0 and abs(value) < _EXACT_WHOLE else repr(float(value))

    def spell(self, value: Expression, binding: int = 0) -> str:
        """In parentheses, if it binds less tightly than this."""
        own = _TIGHTEST
        if isinstance(value, Number):
            text, own = self.number(value.value), 0 if value.value < 0 else own
        elif not isinstance(value, Operation):
            text = self.reference(value)
        elif value.name == "negative":
            text, own = "-" + self.spell(value.operands[0], _TIGHTEST), 0
        elif value.name in _BINDING:
            (left, right), own = value.operands, _BINDING[value.name]
            from_the_left = value.name in "+-*/"
            symbol = self.operators.get(value.name, value.name)
            text = f"{self.spell(left, own if from_the_left else own + 1)} {symbol} {self.spell(right, own + 1)}"
        else:
            text = self.template(value).format(*(self.spell(operand) for operand in value.operands))
        return f"({text})" if own < binding else text
