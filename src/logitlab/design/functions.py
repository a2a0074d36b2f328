"""The functions of the formula language: their arguments, and what they ask of the columns that they read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitlab.design.syntax import Call, Chain, Literal, Name, Node, is_call
from logitlab.errors import FormulaError
from logitlab.wording import listing, suggestion


class Elementwise(NamedTuple):
    value: Callable[[Any], Any]
    derivative: Callable[[Any], Any]


ELEMENTWISE = {
    "log2": Elementwise(np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": Elementwise(np.log10, lambda x: 1 / (x * math.log(10))),
    "log1p": Elementwise(np.log1p, lambda x: 1 / (1 + x)),
    "exp": Elementwise(np.exp, np.exp),
    "sqrt": Elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": Elementwise(np.abs, np.sign),
    "sin": Elementwise(np.sin, np.cos),
    "cos": Elementwise(np.cos, lambda x: -np.sin(x)),
    "offset": Elementwise(np.positive, np.ones_like),
    # Its column is turned from dates into days as it is read.
    "day_of_year": Elementwise(np.positive, np.ones_like),
}
LOGARITHMS = ("log", "log2", "log10", "log1p")
# These take any number of arguments.
EXTREMES = {"pmin": np.minimum, "pmax": np.maximum}
_PARAMETERS = dict.fromkeys((*ELEMENTWISE, "I", "as.factor"), ("x",)) | {
    "log": ("x", "base"),
    "factor": ("x", "ref"),
    "ifelse": ("test", "yes", "no"),
    "scale": ("x", "center", "scale"),
    "poly": ("x", "degree", "raw"),
    "ns": ("x", "df", "knots", "Boundary.knots"),
    "bs": ("x", "df", "knots", "degree", "Boundary.knots"),
    "cut": ("x", "breaks", "labels", "include.lowest", "right"),
}
_REQUIRED = {"ifelse": 3, "cut": 2}
_MEANT = {"C": "factor", "ln": "log", "min": "pmin", "max": "pmax"}


def bind(call: Call) -> dict[str, Node]:
    """A call's arguments by name."""
    if call.function not in _PARAMETERS:
        known = sorted([*_PARAMETERS, *EXTREMES, "s", "te"], key=str.lower)
        raise FormulaError(
            f"{call.function}() is not a function that can be used here."
            f"{suggestion(_MEANT.get(call.function, call.function), known)} "
            f"The functions are {listing(known, most=30)}. Put a column name that holds parentheses in backquotes."
        )
    names = _PARAMETERS[call.function]
    given = dict(call.keywords)
    free = [name for name in names if name not in given]
    given |= dict(zip(free, call.arguments, strict=False))
    required = names[: _REQUIRED.get(call.function, 1)]
    if not set(required) <= given.keys() <= set(names) or len(given) < len(call.children):
        raise FormulaError(f"{call.label} has arguments that do not fit {call.function}({', '.join(names)}).")
    return given


def items_of(node: Node) -> tuple[Node, ...]:
    """The items of c(...), or the node itself."""
    return node.children if is_call(node, "c") else (node,)


def date_columns(nodes: tuple[Node, ...]) -> set[str]:
    """The columns that these expressions give to day_of_year()."""
    everything = [part for node in nodes for part in node.walk()]
    dates = [bind(part)["x"] for part in everything if isinstance(part, Call) and part.function == "day_of_year"]
    if not all(isinstance(date, Name) for date in dates):
        raise FormulaError("day_of_year() takes the name of a column of dates, as in day_of_year(date).")
    names = {name for date in dates for name in date.columns}
    if both := names - _used_only_as(dates, everything):
        raise FormulaError(
            f"{listing(sorted(both))} stands both inside day_of_year() and outside it. Copy the column for its other "
            "use."
        )
    return names


def label_columns(nodes: tuple[Node, ...]) -> set[str]:
    """The columns that these expressions use only as labels: in factor(), or compared with a text."""
    as_labels: list[Node] = []
    everything = [part for node in nodes for part in node.walk()]
    for part in everything:
        if isinstance(part, Call) and part.function in ("factor", "as.factor"):
            as_labels += part.arguments[:1]
        elif isinstance(part, Chain) and part.operators in (("==",), ("!=",), ("%in%",)):
            literals = (node.value for node in part.walk() if isinstance(node, Literal))
            if any(isinstance(value, str) for value in literals):
                as_labels += part.operands
    return _used_only_as(as_labels, everything)


def _used_only_as(uses: list[Node], everything: list[Node]) -> set[str]:
    marked = set(map(id, uses))
    names = [part for part in everything if isinstance(part, Name)]
    return {name.name for name in names} - {name.name for name in names if id(name) not in marked}
