"""The formula language: text to a tree, and a tree back to R's spelling. Nothing is evaluated as Python."""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from logitlab.errors import FormulaError
from logitlab.reading.cells import tidy
from logitlab.wording import printable

MOST_CHARACTERS = 20_000
MOST_NESTING = 40

_NAME = r"(?:[^\W\d]|\.(?!\d))(?:[\w.]|[^\x00-\x7f\s\u2010-\u2027\u2212\u00d7])*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_NAME})
    |`(?P<backquoted>[^`]+)`
    |(?P<text>"[^"]*"|'[^']*'|\u201c[^\u201d]*\u201d|\u2018[^\u2019]*\u2019)
    |(?P<symbol>%in%|\*\*|\|\||&&|[<>=!]=|[-+*/:^~|&!<>=(),\u2212])""",
    re.VERBOSE,
)
_SPACE = re.compile(r"\s*")
_SYNONYMS = {"**": "^", "&&": "&", "\u2212": "-"}
CONSTANTS = {"pi": math.pi, "Inf": math.inf}
_TRUTH = {"TRUE": True, "FALSE": False, "True": True, "False": False}
# How tightly each operator binds, as in R.
_BINDING = {"|": 1, "||": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%in%": 7, ":": 8, "^": 10}
_BINDING |= dict.fromkeys(("==", "!=", "<", ">", "<=", ">="), 4)
_PREFIX_BINDING = {"!": 3, "-": 9, "+": 9}


@dataclass(frozen=True)
class Node:
    """A piece of a formula. `at` is its place in the text."""

    at: int = field(compare=False)

    @cached_property
    def label(self) -> str:
        """R's spelling, which names coefficients."""
        return _spell(self)

    @property
    def children(self) -> tuple["Node", ...]:
        match self:
            case Call():
                return (*self.arguments, *(value for _, value in self.keywords))
            case Chain():
                return self.operands
            case Prefix() | Parenthesized():
                return (self.inner,)
        return ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Dot(Node):
    """All other columns."""


@dataclass(frozen=True)
class Literal(Node):
    value: float | str | bool


@dataclass(frozen=True)
class Constant(Node):
    """One of `CONSTANTS`, where the data have no column of its name."""

    name: str


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Prefix(Node):
    operator: str
    inner: Node


@dataclass(frozen=True)
class Parenthesized(Node):
    inner: Node


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined by operators that bind equally, applied from the left. A long sum is flat, not deep."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


def spell_name(name: str) -> str:
    """A column's name as a formula must write it."""
    return name if re.fullmatch(_NAME, name) and name not in (*_TRUTH, ".") else f"`{name}`"


def _spell(node: Node) -> str:
    match node:
        case Name(name=name):
            return spell_name(name)
        case Constant(name=name):
            return name
        case Literal(value=bool(value)):
            return "TRUE" if value else "FALSE"
        case Literal(value=str(value)):
            return f"'{value}'" if '"' in value else f'"{value}"'
        case Literal(value=float(value)):
            return _spell_number(value)
        case Call():
            parts = [
                *(part.label for part in node.arguments),
                *(f"{key} = {part.label}" for key, part in node.keywords),
            ]
            return f"{node.function}({', '.join(parts)})"
        case Prefix():
            return node.operator + node.inner.label
        case Parenthesized():
            return f"({node.inner.label})"
        case Chain():
            joints = (operator if operator in "^/:" else f" {operator} " for operator in node.operators)
            return "".join(a + b.label for a, b in zip(("", *joints), node.operands, strict=True))
    return "."


def _spell_number(value: float) -> str:
    """The shorter of fixed and scientific notation, as R chooses."""
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    fixed = f"{value:.{max(0, len(mantissa.replace('.', '')) - 1 - int(exponent))}f}"
    return min(fixed, f"{mantissa}e{exponent}", key=len)


def error_at(text: str, at: int, problem: str) -> FormulaError:
    """An error that shows the formula with a mark under the place."""
    start = max(0, at - 60)
    flat = re.sub(r"\s", " ", text)
    before, after = printable(flat[start:at]), printable(flat[at : at + 40])
    return FormulaError(f"{problem}\n    {before}{after}\n    {' ' * len(before)}^")


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


class _Parser:
    """A Pratt parser."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        if not isinstance(text, str):
            raise FormulaError(f'The formula comes first, as text such as "dead ~ dose", not a {type(text).__name__}.')
        if len(text) > MOST_CHARACTERS:
            raise FormulaError(
                f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
                'A dot stands for all other columns: "y ~ .".'
            )
        self.text, self.depth, self.columns = text, 0, columns
        self.tokens = list(self._scan())[::-1]

    def _scan(self) -> Iterator[_Token]:
        at = 0
        while (at := _SPACE.match(self.text, at).end()) < len(self.text):  # type: ignore[union-attr]
            match = _TOKEN.match(self.text, at)
            if match is None or match.lastgroup is None:
                char = self.text[at]
                if char in "\"'`":
                    raise error_at(self.text, at, f"This {char} is empty or never closed.")
                hint = "Put a column name that holds it in backquotes, as in `cover (%)`."
                raise error_at(self.text, at, f"{printable(char)} has no meaning in a formula. {hint}")
            word = match[match.lastgroup]
            yield _Token(match.lastgroup, _SYNONYMS.get(word, word) if match.lastgroup == "symbol" else word, at)
            at = match.end()
        yield _Token("end", "", len(self.text))

    @property
    def symbol(self) -> str:
        return self.tokens[-1].text if self.tokens[-1].kind == "symbol" else ""

    def expect(self, symbol: str, problem: str) -> None:
        """Pass over this symbol, or with an empty one over the end of the text."""
        token = self.tokens[-1]
        found = self.symbol == symbol if symbol else token.kind == "end"
        if found:
            self.tokens.pop()
        elif token.kind not in ("symbol", "end"):
            hint = "Join terms with +, and put a column name that holds spaces in backquotes, as in `soil pH`."
            raise error_at(self.text, token.at, f"An operator is missing here. {hint}")
        else:
            hints = {"=": " To compare, write ==.", ",": " Join terms with +, and write decimals with a point."}
            raise error_at(self.text, token.at, problem + hints.get(token.text, ""))

    def expression(self, tighter_than: int = 0) -> Node:
        self.depth += 1
        if self.depth > MOST_NESTING:
            problem = f"The formula is nested more than {MOST_NESTING} deep. Compute this part as a column instead."
            raise error_at(self.text, self.tokens[-1].at, problem)
        left = self._operand()
        while (binding := _BINDING.get(self.symbol, 0)) > tighter_than:
            at, operators, operands = self.tokens[-1].at, [], [left]
            while _BINDING.get(self.symbol) == binding:
                operators.append(self.tokens.pop().text)
                groups_to_the_right = operators[-1] == "^"
                operands.append(self.expression(binding - 1 if groups_to_the_right else binding))
            left = Chain(at, tuple(operators), tuple(operands))
        self.depth -= 1
        return left

    def _operand(self) -> Node:
        kind, word, at = self.tokens.pop()
        if kind == "number":
            if float(word) == float("inf"):
                raise error_at(self.text, at, "This number is too large.")
            return Literal(at, float(word))
        if kind == "text":
            return Literal(at, tidy(word[1:-1]))
        if kind == "name" and self.symbol == "(":
            return self._call(word, at)
        if kind == "name" and word in _TRUTH:
            return Literal(at, _TRUTH[word])
        if kind == "name" and word in CONSTANTS and word not in self.columns:
            return Constant(at, word)
        if kind in ("name", "backquoted"):
            return Dot(at) if (kind, word) == ("name", ".") else Name(at, tidy(word))
        if word in _PREFIX_BINDING:
            return Prefix(at, word, self.expression(_PREFIX_BINDING[word]))
        if word == "(":
            inner = self.expression()
            self.expect(")", "A closing ) is missing here.")
            return Parenthesized(at, inner)
        raise error_at(self.text, at, "A column name or a number is missing here.")

    def _call(self, function: str, at: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.symbol == ("," if arguments or keywords else "("):
            self.tokens.pop()
            if self.tokens[-1].kind == "name" and (self.tokens[-2].kind, self.tokens[-2].text) == ("symbol", "="):
                key, _ = self.tokens.pop(), self.tokens.pop()
                keywords.append((key.text, self.expression()))
            else:
                arguments.append(self.expression())
        self.expect(")", f"The closing ) of {function}( is missing here.")
        return Call(at, function, tuple(arguments), tuple(keywords))


def parse_formula(text: str, columns: Container[str] = ()) -> tuple[Node | None, Node]:
    """The response, if there is one before the ~, and the right-hand side. `columns` hide constants of their names."""
    parser = _Parser(text, columns)
    response = None if parser.symbol == "~" else parser.expression()
    parser.expect("~", 'A formula needs a ~ between the response and the predictors, as in "dead ~ dose".')
    predictors = parser.expression()
    parser.expect("", "The formula should end here.")
    return response, predictors


def parse_expression(text: str, columns: Container[str] = ()) -> Node:
    """A lone expression, such as the condition `temp == 19`."""
    parser = _Parser(text, columns)
    node = parser.expression()
    parser.expect("", "The expression should end here.")
    return node


def is_call(node: Node | None, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions
