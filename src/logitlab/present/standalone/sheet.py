"""The spelling of a spreadsheet, in functions that Excel 2007 and LibreOffice both have.

A step is a column beside the user's rows. A sum along an axis is one array formula, with its steps written out in it.
"""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from openpyxl.utils import get_column_letter

from logitlab.errors import NotApplicableError
from logitlab.present.standalone.arithmetic import (
    Axis,
    Entry,
    Expression,
    Input,
    Interval,
    Number,
    Operation,
    Parameter,
    Step,
    Table,
    Total,
)
from logitlab.present.standalone.rows import MOST_UNITS
from logitlab.present.standalone.spelling import Spelling

# Stands for the number of the row in a formula. No text of the user's is ever part of one.
ROW = "@"
PARAMETERS, TABLES = "Parameters", "Tables"
# A spreadsheet's own limits are 8,192 characters and 16,384 columns.
_LONGEST_FORMULA, _MOST_COLUMNS = 8000, 16_000
# As long as any sum whose length depends on the row. An average over groups has fewer nodes than this.
_COUNTING = Table.of("counting", range(MOST_UNITS))
# Smaller numbers than this are no dates that a study would have, but years or slips.
_FIRST_DATE = 10_000

# In an array formula MIN, MAX, AND and OR would reduce the whole array to one value.
_IN_ARRAYS = {
    "pmin": "IF(({0}) < ({1}), {0}, {1})",
    "pmax": "IF(({0}) > ({1}), {0}, {1})",
    "logistic": "((1 + TANH(({0}) / 2)) / 2)",
}


class Formula(NamedTuple):
    title: str
    text: str
    is_array: bool = False


def too_large(reason: str) -> NotApplicableError:
    return NotApplicableError(f"This model does not fit in a workbook: {reason}. Export it as .py or .R.")


class Sheet(Spelling):
    """It gathers the `steps`, `parameters` and `tables` that formulas refer to.

    `inputs` has the letter of each column that the user fills, and the steps follow column number `before_steps`.
    """

    operators: ClassVar = {"==": "=", "!=": "<>"}
    not_finite: ClassVar = {"nan": "NA()", "inf": "1E+307"}
    functions: ClassVar = {
        name: f"{name.upper()}({{}})" for name in ("log10", "exp", "sqrt", "abs", "sin", "cos", "tanh")
    } | {
        "number": "IF(OR(ISNUMBER({0}), ISLOGICAL({0})), 1 * {0}, NA())",
        "level": "SUMPRODUCT(EXACT({}, {}) * {})",
        "day_of_year": f"IF(N({{0}}) >= {_FIRST_DATE}, INT({{0}}) - DATE(YEAR({{0}}), 1, 0), "
        "IF(AND(N({0}) >= 1, N({0}) <= 366), {0}, NA()))",
        "lookup": "LOOKUP({}, {}, {})",
        "log": "LN({})",
        "log2": "LOG({}, 2)",
        "log1p": "LN(1 + ({}))",
        "expm1": "(EXP({}) - 1)",
        "logistic": "(1 / (1 + EXP(-MAX({}, -700))))",
        "normal": "NORMSDIST({})",
        "indicator": "(1 * ({}))",
        "finite": "ISNUMBER({})",
        "ceiling": "ROUNDUP({}, 0)",
        "where": "IF({}, {}, {})",
        "pmin": "MIN({}, {})",
        "pmax": "MAX({}, {})",
        "modulo": "MOD({}, {})",
        "&": "(({}) * ({}) > 0)",
        "|": "(({}) + ({}) > 0)",
    }

    def __init__(self, inputs: Mapping[str | None, str], before_steps: int) -> None:
        self._inputs, self._before_steps = inputs, before_steps
        self.steps: dict[Step, Formula] = {}
        self.parameters: list[Parameter] = []
        self.tables: list[Table] = []
        self._references: dict[Expression, str] = {}
        # The axes of the sums that are being spelled. The first runs down an array, and the second across it.
        self._open: list[Axis] = []

    def template(self, operation: Operation) -> str:
        if operation.axes and operation.name in _IN_ARRAYS:
            return _IN_ARRAYS[operation.name]
        return super().template(operation)

    def spell(self, value: Expression, binding: int = 0) -> str:
        text = self._written_out(value, binding) if value.axes else super().spell(value, binding)
        if len(text) > _LONGEST_FORMULA:
            raise too_large("one of its formulas would be longer than a spreadsheet allows")
        return text

    def _written_out(self, value: Expression, binding: int) -> str:
        if isinstance(value, Total):
            return self._sum(value)
        return self.spell(value.value, binding) if isinstance(value, Step) else super().spell(value, binding)

    def reference(self, value: Expression) -> str:
        match value:
            case Input():
                return f"${self._inputs[value.name]}{ROW}"
            case Interval():
                return self.functions["number"].format(f"${self._inputs[value.column]}{ROW}")
            case Axis():
                return self._turned(self._counting(value), value)
            case Entry():
                return self._turned(self.reference(value.table), value.axis)
        if value not in self._references:
            self._references[value] = self._placed(value)
        return self._references[value]

    def _placed(self, value: Expression) -> str:
        if isinstance(value, Parameter):
            self.parameters.append(value)
            return f"{PARAMETERS}!$B${len(self.parameters) + 1}"
        if isinstance(value, Table):
            self.tables.append(value)
            letter = _letter(len(self.tables))
            return f"{TABLES}!${letter}$2:${letter}${len(value.values) + 1}"
        assert isinstance(value, Step)
        around, self._open = self._open, []
        text = self._sum(value) if isinstance(value, Total) else self.spell(value.value)
        self._open = around
        self.steps[value] = Formula(value.title, text, isinstance(value, Total))
        return f"${_letter(self._before_steps + len(self.steps))}{ROW}"

    def _sum(self, total: Total) -> str:
        if len(self._open) == 2:
            sums = ", ".join(f"each {axis.title}" for axis in self._open)
            raise too_large(f"it takes a sum for {sums} and each {total.axis.title}, and a formula can nest only two")
        self._open.append(total.axis)
        terms = self.spell(total.value)
        self._open.pop()
        return f"MMULT({terms}, 1 + 0 * {self._counting(total.axis)})" if self._open else f"SUM({terms})"

    def _counting(self, axis: Axis) -> str:
        """A column of 0, 1, 2 and so on, as long as the axis."""
        if isinstance(axis.count, Number):
            if axis not in self._references:
                self._references[axis] = self._placed(Table.of(axis.title, range(int(axis.count.value))))
            return self._references[axis]
        whole, count = self.reference(_COUNTING), self.spell(axis.count)
        return f"({whole.partition(':')[0]}:INDEX({whole}, MAX({count})))"

    def _turned(self, column: str, axis: Axis) -> str:
        return column if axis is self._open[0] else f"TRANSPOSE({column})"


def _letter(number: int) -> str:
    if number > _MOST_COLUMNS:
        raise too_large("it would need more columns than a sheet has")
    return str(get_column_letter(number))
