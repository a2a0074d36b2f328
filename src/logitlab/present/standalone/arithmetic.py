"""Expressions that every language of an export can spell. Each has one value for each row to predict."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

# A longer sum or product is taken in parts, since a spreadsheet limits the length of a formula.
_MOST_AT_ONCE = 40
# A spreadsheet has no infinity, so this is added to whatever might be zero under a log.
SMALLEST = 1e-300

Operand: TypeAlias = "Expression | float"


@dataclass(frozen=True, eq=False)
class Expression:
    @property
    def axes(self) -> frozenset["Axis"]:
        """Those along which it varies within a row."""
        return frozenset()

    def __add__(self, other: Operand) -> "Expression":
        return self if _is_number(other, 0) else apply("+", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return self if _is_number(other, 0) else apply("-", self, other)

    def __rsub__(self, other: float) -> "Expression":
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> "Expression":
        if _is_number(self, 1):
            return as_expression(other)
        return self if _is_number(other, 1) else apply("*", self, other)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply("/", self, other)

    def __neg__(self) -> "Expression":
        return apply("negative", self)


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float


@dataclass(frozen=True, eq=False)
class Parameter(Expression):
    """A number of the model that is written once, under its title."""

    title: str
    value: float


@dataclass(frozen=True, eq=False)
class Table(Expression):
    """A list of numbers or of texts. It is only looked up in, or summed along."""

    title: str
    values: tuple[float, ...] | tuple[str, ...]

    @staticmethod
    def of(title: str, values: Iterable[float]) -> "Table":
        return Table(title, tuple(map(float, values)))


@dataclass(frozen=True, eq=False)
class Input(Expression):
    """A column of the user's rows, which an operation such as "number" reads."""

    name: str


@dataclass(frozen=True, eq=False)
class Interval(Expression):
    """The time to predict over. `column` is the one that held it in the fitted rows."""

    column: str | None


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    name: str
    operands: tuple[Expression, ...]

    @cached_property
    def axes(self) -> frozenset["Axis"]:
        return frozenset().union(*(operand.axes for operand in self.operands))


@dataclass(frozen=True, eq=False)
class Step(Expression):
    """A value that gets a line of its own in a function, and a column in a workbook."""

    title: str
    value: Expression

    @cached_property
    def axes(self) -> frozenset["Axis"]:
        return self.value.axes


@dataclass(frozen=True, eq=False)
class Axis(Expression):
    """What a sum runs along. As a value it is 0, 1, 2 and so on, up to the greatest `count` that any row needs."""

    title: str
    count: Expression

    @property
    def is_fixed(self) -> bool:
        """Whether it is as long for every row."""
        return isinstance(self.count, Number)

    @cached_property
    def axes(self) -> frozenset["Axis"]:
        return self.count.axes | {self}


@dataclass(frozen=True, eq=False)
class Entry(Expression):
    """Each of a table's values in turn."""

    table: Table
    axis: Axis

    @property
    def axes(self) -> frozenset[Axis]:
        return self.axis.axes


@dataclass(frozen=True, eq=False)
class Total(Step):
    """The sum of a value along an axis."""

    axis: Axis

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return (self.value.axes | self.axis.axes) - {self.axis}


ZERO, ONE, MISSING = Number(0.0), Number(1.0), Number(math.nan)


def as_expression(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else Number(float(value))


def _is_number(value: Operand, number: float) -> bool:
    return isinstance(found := as_expression(value), Number) and found.value == number


def apply(name: str, *operands: Operand) -> Expression:
    return Operation(name, tuple(map(as_expression, operands)))


def where(test: Expression, yes: Operand, no: Operand) -> Expression:
    return apply("where", test, yes, no)


def lookup(x: Expression, starts: Table, values: Table) -> Expression:
    """The value beside the last start that is not above x. The first start is minus infinity."""
    return apply("lookup", x, starts, values)


def named(title: str, value: Expression) -> Expression:
    """A step, unless the value is short already."""
    return Step(title, value) if isinstance(value, Operation) else value


def sum_of(title: str, terms: Iterable[Expression]) -> Expression:
    return _in_parts(title, list(terms) or [ZERO], Expression.__add__)


def product_of(title: str, factors: Iterable[Expression]) -> Expression:
    return _in_parts(title, list(factors) or [ONE], Expression.__mul__)


def _in_parts(title: str, items: list[Expression], join: Callable[[Expression, Expression], Expression]) -> Expression:
    if len(items) <= _MOST_AT_ONCE:
        return reduce(join, items)
    parts = (items[start : start + _MOST_AT_ONCE] for start in range(0, len(items), _MOST_AT_ONCE))
    steps = [named(f"{title}, part {count}", reduce(join, part)) for count, part in enumerate(parts, 1)]
    return _in_parts(title, steps, join)
