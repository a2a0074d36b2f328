"""Expanding a formula into terms, in R's order and under R's names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain

from logitlab.design.functions import date_columns, label_columns
from logitlab.design.smooths.calls import is_smooth, with_by, without_by
from logitlab.design.syntax import (
    Call,
    Chain,
    Dot,
    Literal,
    Name,
    Node,
    Parenthesized,
    Prefix,
    error_at,
    is_call,
    parse_formula,
)
from logitlab.errors import FormulaError

# The most columns that a design may have, and so the most terms.
MOST_COLUMNS = 2000
INTERCEPT = "(Intercept)"

# While expanding, a term is a set of bits, one for each variable in order of appearance.
_Bits = list[int]


@dataclass(frozen=True)
class Term:
    """A variable, or the interaction of several. A smooth by a factor has those two, in that order."""

    variables: tuple[Node, ...]

    @cached_property
    def label(self) -> str:
        if self.smooth is not None and self.by is not None:
            return with_by(self.smooth, self.by).label
        return ":".join(variable.label for variable in self.variables)

    @property
    def smooth(self) -> Call | None:
        """Its call of s() or te(), if it is a smooth."""
        return next((node for node in self.variables[:1] if isinstance(node, Call) and is_smooth(node)), None)

    @property
    def by(self) -> Node | None:
        """The factor that has a smooth for each of its levels."""
        return self.variables[1] if self.smooth is not None and len(self.variables) > 1 else None

    @cached_property
    def parts(self) -> frozenset[str]:
        return frozenset(variable.label for variable in self.variables)

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.variables)

    @cached_property
    def powers(self) -> Counter[str]:
        """The term as a product of powers: I(x^2):z has x twice and z once."""
        return sum(map(_powers_of, self.variables), Counter())

    def needs(self, other: "Term") -> bool:
        """Whether a model with this term should have `other` too: a part of an interaction, or a lower power."""
        return self.contains(other) or other.powers < self.powers

    def contains(self, other: "Term") -> bool:
        """Whether this is a higher-order relative of `other`. As in R, I(x^2) does not contain x."""
        return other.parts < self.parts


def _powers_of(node: Node) -> Counter[str]:
    match node:
        case Parenthesized(inner=inner) | Call(function="I", arguments=(inner,)):
            return _powers_of(inner)
        case Chain(operators=("^",), operands=(base, Literal(value=float(power)))) if power >= 1 and power % 1 == 0:
            return Counter({name: count * int(power) for name, count in _powers_of(base).items()})
        case Chain(operators=operators) if set(operators) == {"*"}:
            return sum((_powers_of(operand) for operand in node.operands if operand.columns), Counter())
        # Centring changes no span once the lower powers are there, so (x - 20)^2 is a square of x.
        case Chain(operators=("+" | "-" | "/",), operands=(inner, shift)) if not shift.columns:
            return _powers_of(inner)
        case Call(function="scale" | "factor" | "as.factor", arguments=(inner, *_)):
            return _powers_of(inner)
    return Counter([node.label])


@dataclass(frozen=True)
class Terms:
    """The terms of a linear predictor. `within_sets`, a constant cancels, and factors are coded as beside one."""

    intercept: bool
    terms: tuple[Term, ...]
    within_sets: bool = False

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return tuple({variable.label: variable for term in self.terms for variable in term.variables}.values())

    @property
    def text(self) -> str:
        labels = [term.label for term in self.terms]
        return " + ".join(labels if self.intercept or self.within_sets else ["0", *labels]) or "1"


@dataclass(frozen=True)
class GroupTerm:
    """Correlated `effects` that vary among the groups which the `factors` columns define together."""

    factors: tuple[str, ...]
    effects: Terms

    @property
    def name(self) -> str:
        return ":".join(self.factors)

    @property
    def text(self) -> str:
        return f"({self.effects.text} | {':'.join(Name(0, factor).label for factor in self.factors)})"


@dataclass(frozen=True)
class Formula:
    """A formula with its shorthand expanded. `written` is the user's own text. `strata` are the columns of sets."""

    written: str
    response: Node | None
    fixed: Terms
    offsets: tuple[Node, ...]
    groups: tuple[GroupTerm, ...]
    strata: tuple[str, ...] = ()

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """Everything on the right that is computed from the data, except the groups' labels."""
        slopes = (variable for group in self.groups for variable in group.effects.variables)
        return tuple({node.label: node for node in (*self.fixed.variables, *slopes, *self.offsets)}.values())

    @cached_property
    def smooths(self) -> tuple[Term, ...]:
        return tuple(term for term in self.fixed.terms if term.smooth is not None)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return columns_of(self.variables)

    @cached_property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(factor for group in self.groups for factor in group.factors))

    @cached_property
    def label_columns(self) -> set[str]:
        return label_columns(self.variables)

    @cached_property
    def date_columns(self) -> set[str]:
        return date_columns(self.variables)

    def rewritten(self, terms: Iterable[Term] | None = None, groups: Iterable[GroupTerm] | None = None) -> str:
        """The text of this formula with other fixed terms or other group terms."""
        fixed = self.fixed if terms is None else replace(self.fixed, terms=tuple(terms))
        extras = [
            *(node.label for node in self.offsets),
            *(g.text for g in (self.groups if groups is None else groups)),
        ]
        if self.strata:
            extras.append(f"strata({', '.join(Name(0, name).label for name in self.strata)})")
        left = "" if self.response is None else self.response.label + " "
        return f"{left}~ {' + '.join([fixed.text, *extras])}"


def columns_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(node.columns for node in nodes)))


@lru_cache(maxsize=256)
def has_dot(text: str) -> bool:
    return any(isinstance(node, Dot) for node in parse_formula(text)[1].walk())


@lru_cache(maxsize=256)
def read_formula(text: str, columns: tuple[str, ...] = ()) -> Formula:
    """Parse and expand a formula. A dot stands for the `columns`, less the response's and the groups'.

    A constant such as pi is a column if `columns` has its name.
    """
    response, right = parse_formula(text, columns)
    taken = {*(response.columns if response else ())}
    taken.update(name for node in right.walk() if _is_bar(node) for name in node.children[-1].columns)
    taken.update(name for node in right.walk() if is_call(node, "strata") for name in node.columns)
    expander = _Expander(text, [name for name in columns if name not in taken])
    fixed, extras = expander.split(right)
    if strata := _strata(text, [node for node in extras if is_call(node, "strata")]):
        fixed = Terms(False, fixed.terms, within_sets=True)
    formula = Formula(
        text,
        response,
        fixed,
        tuple(node for node in extras if is_call(node, "offset")),
        tuple(dict.fromkeys(group for node in extras if isinstance(node, Chain) for group in _group_terms(text, node))),
        strata,
    )
    if response is not None and response.label in (variable.label for variable in fixed.variables):
        raise FormulaError(
            f"{response.label} is the response, so it cannot be a predictor too. Remove it on the right."
        )
    return formula


def updated_formula(old: Formula, text: str, columns: tuple[str, ...]) -> str:
    """The formula that `text` makes of the old one, as R's update() does: a dot stands for the old side."""
    response, right = parse_formula(text, columns)
    old_left, _, old_right = old.rewritten().partition("~ ")
    dots = [node.at for side in (response, right) if side for node in side.walk() if isinstance(node, Dot)]
    on_left = set() if response is None else {node.at for node in response.walk()}
    for at in sorted(dots, reverse=True):
        text = text[:at] + (old_left.strip() if at in on_left else f"({old_right})") + text[at + 1 :]
    text = old_left + text if response is None else text
    return read_formula(text, columns).rewritten() if dots else text


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def _is_extra(node: Node) -> bool:
    return _is_bar(node) or is_call(node, "offset", "strata")


def _strata(text: str, calls: list[Node]) -> tuple[str, ...]:
    """The columns whose combinations are the sets. As in R, strata(a) + strata(b) is strata(a, b)."""

    def columns(node: Node) -> list[str]:
        match node:
            case Name():
                return [node.name]
            case Call(function="strata" | "factor" | "as.factor", keywords=()) if node.arguments:
                return [name for argument in node.arguments for name in columns(argument)]
            case Chain(operators=operators) if set(operators) <= {":", "/"}:
                return [name for operand in node.operands for name in columns(operand)]
        raise error_at(text, node.at, "strata() takes the columns that name each set, as in strata(animal, step).")

    return tuple(dict.fromkeys(name for call in calls for name in columns(call)))


class _Expander:
    """R's algebra of terms, for one right-hand side."""

    def __init__(self, text: str, dot: list[str]) -> None:
        self.text, self.dot = text, dot
        self.variables: dict[str, tuple[int, Node]] = {}
        self.intercept = True
        self.adding = True

    def split(self, node: Node) -> tuple[Terms, list[Node]]:
        """The ordinary terms, lowest order first and smooths last; and apart, the offsets and the group terms."""
        if _is_bar(node):
            raise error_at(self.text, node.at, "A group term needs parentheses around it, as in (1 | plot).")
        terms, extras = [], []
        for bits in sorted(self.expand(node), key=int.bit_count):
            members = self.members(bits)
            special = next(filter(_is_extra, members), None)
            if special is None:
                terms.append(self.term(members))
            elif len(members) == 1:
                extras.append(special)
            else:
                raise error_at(self.text, special.at, "This cannot be part of an interaction. Add it with + alone.")
        return Terms(self.intercept, tuple(sorted(terms, key=lambda term: term.smooth is not None))), extras

    def term(self, members: tuple[Node, ...]) -> Term:
        smooths = list(filter(is_smooth, members))
        if smooths and (len(smooths) > 1 or len(members) > 2):
            problem = "A smooth can differ by one factor, as in s(x, by = f). For two numbers together, use te(x, z)."
            raise error_at(self.text, smooths[-1].at, problem)
        return Term(tuple(sorted(members, key=lambda node: not is_smooth(node))))

    def members(self, bits: int) -> tuple[Node, ...]:
        return tuple(node for bit, node in self.variables.values() if bit & bits)

    def expand(self, node: Node) -> _Bits:
        match node:
            case Parenthesized():
                return self.expand(node.inner)
            case Dot():
                return [bits for name in self.dot for bits in self.expand(Name(node.at, name))]
            case Literal(value=0 | 1 as value):
                self.intercept = bool(value) == self.adding
                return []
            case Literal(value=str()):
                raise error_at(self.text, node.at, "Write a column's name bare, or in backquotes: `soil pH`.")
            case Literal():
                raise error_at(self.text, node.at, "Only 0 and 1 can stand alone here. Put arithmetic inside I().")
            case Prefix(operator="+" | "-"):
                return self.combine([], node.operator, node.inner)
            case Call() if is_smooth(node) and (parts := without_by(node))[1] is not None:
                return self.smooth_by(parts[0], parts[1])
            case Call(function="surface"):
                return self.surface(node)
            case Chain(operators=("^",)):
                return self.power(node)
            case Chain() if node.operators[0] in ("+", "-", "*", "/", ":", "%in%"):
                terms = self.expand(node.operands[0])
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    terms = self.combine(terms, operator, operand)
                return terms
            case Chain() | Prefix() if not _is_bar(node):
                raise error_at(self.text, node.at, f"Put a condition inside I(), as in I({node.label}).")
        return [self.variables.setdefault(node.label, (1 << len(self.variables), node))[0]]

    def combine(self, left: _Bits, operator: str, operand: Node) -> _Bits:
        adding = self.adding
        if operator == "-":
            self.adding = not adding
        right = self.expand(operand)
        self.adding = adding
        if operator == "-":
            unwanted = set(right)
            return [bits for bits in left if bits not in unwanted]
        if operator == "+":
            return _distinct(chain(left, right))
        if not left or not right:
            raise error_at(
                self.text, operand.at, f"{operator} joins columns here, not numbers. Put arithmetic inside I()."
            )
        if operator == "/":
            return _distinct(chain(left, _products([_union(left)], right)))
        if operator == "%in%":
            return _products(left, [_union(right)])
        return _distinct(chain(left, right, _products(left, right))) if operator == "*" else _products(left, right)

    def smooth_by(self, smooth: Call, by: Node) -> _Bits:
        if not isinstance(by, Name | Call) or is_smooth(by):
            raise error_at(self.text, by.at, "After by = give one factor, as in s(x, by = f) or s(x, by = factor(g)).")
        return _products(self.expand(smooth), self.expand(by))

    def power(self, node: Chain) -> _Bits:
        base, exponent = self.expand(node.operands[0]), node.operands[1]
        if len(base) < 2:
            problem = (
                f"{node.label} adds nothing, since ^ crosses terms in a formula. For a power write I({node.label})."
            )
            raise error_at(self.text, node.at, problem)
        if not (
            isinstance(exponent, Literal) and isinstance(exponent.value, float) and exponent.value in range(1, 100)
        ):
            raise error_at(
                self.text, exponent.at, "The order of interactions after ^ must be a whole number below 100."
            )
        terms = base
        for _ in range(min(int(exponent.value), len(base)) - 1):
            terms = _products(base, terms)
        return terms

    def surface(self, node: Call) -> _Bits:
        if node.keywords:
            raise error_at(self.text, node.at, "surface() takes only numeric columns, as in surface(temp, ph).")
        mains = _distinct(bits for argument in node.arguments for bits in self.expand(argument))
        squares = []
        for variable in self.members(_union(mains)):
            base = (
                Parenthesized(node.at, variable.children[0])
                if is_call(variable, "I") and len(variable.children) == 1
                else variable
            )
            squares += self.expand(Call(node.at, "I", (Chain(node.at, ("^",), (base, Literal(node.at, 2.0))),)))
        return _distinct(chain(mains, squares, _products(mains, mains)))


def _union(terms: _Bits) -> int:
    bits = 0
    for term in terms:
        bits |= term
    return bits


def _products(left: _Bits, right: _Bits) -> _Bits:
    return _distinct(a | b for a in left for b in right)


def _distinct(terms: Iterable[int]) -> _Bits:
    seen: dict[int, None] = {}
    for bits in terms:
        seen[bits] = None
        if len(seen) > MOST_COLUMNS:
            raise FormulaError(
                f"The formula expands to more than {MOST_COLUMNS:,} terms, which is the limit. "
                "Keep to low-order interactions, as in (a + b + c)^2."
            )
    return list(seen)


def _group_terms(text: str, bar: Chain) -> list[GroupTerm]:
    """(x | a/b) is (x | b:a) + (x | a), and (x || g) is (1 | g) + (0 + x | g), as in lme4."""
    effects, extras = _Expander(text, []).split(bar.operands[0])
    if extras or len(bar.operands) > 2 or not (effects.intercept or effects.terms):
        raise error_at(text, bar.at, "A group term looks like (1 | plot), (1 + x | plot) or (x || plot).")
    if smooth := next(filter(is_smooth, effects.variables), None):
        raise error_at(
            text, smooth.at, "A group term cannot hold a smooth. For a curve in each group, use s(x, by = g)."
        )
    blocks = [effects]
    if bar.operators == ("||",):
        blocks = [Terms(False, (term,)) for term in effects.terms]
        if effects.intercept:
            blocks.insert(0, Terms(True, ()))
    return [GroupTerm(factors, block) for factors in reversed(_groupings(text, bar.operands[1])) for block in blocks]


def _groupings(text: str, node: Node) -> list[tuple[str, ...]]:
    """The groupings that the right of a bar defines, outermost first."""
    match node:
        case Name():
            return [(node.name,)]
        case Parenthesized(inner=inner) | Call(function="factor" | "as.factor", arguments=(inner,)):
            return _groupings(text, inner)
        case Chain(operators=operators) if set(operators) in ({":"}, {"/"}):
            found = _groupings(text, node.operands[0])
            for operand in node.operands[1:]:
                inside = _groupings(text, operand)
                found = found + [b + found[-1] for b in inside] if "/" in operators else [found[-1] + inside[-1]]
            return found
    raise error_at(text, node.at, "After | give a column, or columns joined by : or /, as in (1 | stand/plot).")
