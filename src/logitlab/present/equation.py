"""A model written out in symbols and words, as text or LaTeX."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from logitlab.arguments import require_choice
from logitlab.design.formula import INTERCEPT
from logitlab.models.fitted import Fitted
from logitlab.present.document import number
from logitlab.wording import listing, printable

_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': "''"}
_LINKS = {
    "logit": ("logit", r"\operatorname{logit}", "the log of the odds p/(1 - p)"),
    "probit": ("probit", r"\Phi^{-1}", "the normal quantile of p"),
    "cloglog": ("cloglog", r"\operatorname{cloglog}", "log(-log(1 - p))"),
}
_TERMS_A_LINE = 3


class Written(str):
    """Text that a prompt or a notebook shows as it reads, without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class _Notation:
    """The two spellings of each piece."""

    latex: bool

    def pick(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def words(self, text: str) -> str:
        text = printable(text)
        return (
            re.sub(r"""[\\^~|<>`"#$%&_{}]""", lambda c: _ESCAPES.get(c[0], "\\" + c[0]), text) if self.latex else text
        )

    def inline(self, symbol: str) -> str:
        return self.pick(symbol, f"${symbol}$")

    def row(self, symbol: str) -> str:
        return self.pick(f"{symbol}[i]", f"{symbol}_i")

    def column(self, name: str) -> str:
        return self.row(self.pick(self.words(name), rf"\text{{{self.words(name)}}}"))

    def greek(self, letter: str, index: object = "") -> str:
        name = {"β": "beta", "σ": "sigma", "φ": "phi", "Σ": "Sigma"}[letter]
        subscript = "" if index == "" else f"_{{{index}}}"
        return self.pick(f"{letter}{index}", f"\\{name}{subscript}")

    def times(self, symbol: str, name: str) -> str:
        return symbol if name == INTERCEPT else symbol + self.pick("·", r"\,") + self.column(name)

    def drawn(self, symbol: str, distribution: str, arguments: str) -> str:
        return self.pick(
            f"{symbol} ~ {distribution}({arguments})", rf"{symbol} &\sim \text{{{distribution}}}({arguments})"
        )

    def equals(self, left: str, terms: Sequence[str]) -> str:
        lines = [" + ".join(terms[start : start + _TERMS_A_LINE]) for start in range(0, len(terms), _TERMS_A_LINE)]
        return self.pick(
            f"{left} = " + f"\n{' ' * len(left)} + ".join(lines), f"{left} &= " + " \\\\\n&\\quad + ".join(lines)
        )


def equation(fitted: Fitted, format: str = "text") -> str:
    require_choice("format", format, ("text", "latex"))
    notation = _Notation(format == "latex")
    lines, symbols = _lines(fitted, notation), _symbols(fitted, notation)
    meaning, assumed = _meaning(fitted, notation), [notation.words(sentence) for sentence in assumptions(fitted)]
    if notation.latex:
        parts = [_environment("align*", [" \\\\\n".join(lines)]), meaning]
        parts += [_environment("itemize", [rf"\item ${symbol}$ = {value}: {what}" for symbol, value, what in symbols])]
        return Written("\n\n".join([*parts, " ".join(assumed)]))
    widths = [max(len(row[column]) for row in symbols) for column in (0, 1)]
    legend = [f"{symbol:<{widths[0]}} = {value:<{widths[1]}}  {what}" for symbol, value, what in symbols]
    return Written(
        "\n\n".join(["\n".join(lines), meaning, "\n".join(legend), "\n".join(f"- {line}" for line in assumed)])
    )


def equation_parts(fitted: Fitted) -> tuple[str, str, list[tuple[str, str, str]]]:
    """The lines of the text form, what they mean, and each symbol with its value and meaning."""
    notation = _Notation(False)
    return "\n".join(_lines(fitted, notation)), _meaning(fitted, notation), _symbols(fitted, notation)


def _environment(name: str, lines: list[str]) -> str:
    return "\n".join([rf"\begin{{{name}}}", *lines, rf"\end{{{name}}}"])


def _effects(fitted: Fitted) -> list[list[tuple[int, str]]]:
    """For each group term, its effects with their numbers, which run on from term to term."""
    terms, count = [], 0
    for group in fitted.spec.formula.groups:
        terms.append(list(enumerate(fitted.spec.effect_names(group), count)))
        count += len(terms[-1])
    return terms


def _first_number(fitted: Fitted) -> int:
    """Only an intercept is β0."""
    return 0 if fitted.spec.coding.intercept else 1


def _lines(fitted: Fitted, n: _Notation) -> list[str]:
    formula, roles = fitted.spec.formula, fitted.options.roles
    y, p, trials = n.row("y"), n.row("p"), n.row("n")
    probability = p if roles.interval is None else n.row("P")
    if roles.quasi or fitted.estimate.correlation is not None:
        mean = probability if fitted.response.kind == "binary" else f"{trials} {probability}"
        lines = [n.equals(f"E({y})", [mean])]
        lines += [
            n.equals(n.pick("Var", r"\operatorname{Var}") + f"({y})", [f"{n.greek('φ')} {mean} (1 - {probability})"])
        ]
    else:
        binary = fitted.response.kind == "binary"
        lines = [n.drawn(y, "Bernoulli", probability) if binary else n.drawn(y, "Binomial", f"{trials}, {probability}")]
    if fitted.is_timed:
        power = n.pick("^t[i]", "^{t_i}")
        lines.append(n.equals(probability, [f"({p}){power}" if fitted.link.survival else f"1 - (1 - {p}){power}"]))
    numbered = enumerate(fitted.spec.names, _first_number(fitted))
    terms = [n.times(n.greek("β", place), name) for place, name in numbered]
    terms += [n.column(node.children[0].label) for node in formula.offsets]
    spreads = []
    for place, (group, effects) in enumerate(zip(formula.groups, _effects(fitted), strict=True)):
        whose = n.column(group.name)
        symbols = [n.pick(f"u{index}[{whose}]", f"u_{{{index},{whose}}}") for index, _ in effects]
        terms += [n.times(symbol, name) for symbol, (_, name) in zip(symbols, effects, strict=True)]
        names = ", ".join(n.pick(f"u{index}", f"u_{{{index}}}") for index, _ in effects)
        spread = n.greek("σ", effects[0][0]) + n.pick("²", "^2") if len(effects) == 1 else n.greek("Σ", place)
        spreads.append(n.drawn(names if len(effects) == 1 else f"({names})", "Normal", f"0, {spread}"))
    return [*lines, n.equals(f"{n.pick(*_LINKS[fitted.link.name][:2])}({p})", terms), *spreads]


def _meaning(fitted: Fitted, n: _Notation) -> str:
    y, p, trials, time = (n.inline(n.row(symbol)) for symbol in "ypnt")
    event = n.words(fitted.event_label)
    if fitted.response.kind == "binary":
        text = f"In row {n.inline('i')}, {y} is 1 if {event} and 0 otherwise, and {p} is the probability of that"
    else:
        text = f"In row {n.inline('i')}, {y} counts the events ({event}) among {trials} trials, "
        text += f"and {p} is the probability for each"
    if fitted.options.roles.interval is not None:
        text += f" in one unit of time. The row was exposed for {time} units"
    return f"{text}. The {fitted.link.name} link is {_LINKS[fitted.link.name][2]}."


def _symbols(fitted: Fitted, n: _Notation) -> list[tuple[str, str, str]]:
    spec, estimate = fitted.spec, fitted.estimate
    meanings = {}
    for coded in spec.coding.terms:
        for column, cell in zip(coded.columns, coded.cells(), strict=True):
            pairs = list(zip(coded.term.variables, cell, strict=True))
            levels = [
                f"{v.label} is {shape.suffixes[at]}" for v, at in pairs if (shape := spec.shapes[v.label]).is_factor
            ]
            if levels:
                value = "1" if len(levels) == len(pairs) else "counted"
                meanings[spec.coding.names[column]] = f", which is {value} where {' and '.join(levels)} and otherwise 0"
    rows, coefficients = [], zip(spec.names, estimate.coef, estimate.se, strict=True)
    for place, (name, coef, se) in enumerate(coefficients, _first_number(fitted)):
        value = number(coef) if math.isnan(se) else f"{number(coef)} ({fitted.uncertainty.spread_name} {number(se)})"
        rows.append((n.greek("β", place), value, n.words(name + meanings.get(name, ""))))
    for place, (term, group, effects) in enumerate(
        zip(spec.formula.groups, estimate.groups, _effects(fitted), strict=True)
    ):
        for row, (index, name) in enumerate(effects):
            varied = "the intercept" if name == INTERCEPT else f"the slope of {name}"
            what = f"the SD of {varied} among levels of {term.name}"
            rows.append((n.greek("σ", index), number(group.covariance[row, row] ** 0.5), n.words(what)))
        if len(effects) > 1:
            cells = "; ".join(", ".join(map(number, row)) for row in group.covariance)
            rows.append((n.greek("Σ", place), f"({cells})", "their covariance matrix, row by row"))
    if estimate.dispersion != 1:
        rows.append((n.greek("φ"), number(estimate.dispersion), "the dispersion"))
    return rows


def assumptions(fitted: Fitted) -> list[str]:
    """What the model takes for granted, a sentence each."""
    spec, roles = fitted.spec, fitted.options.roles
    groups = listing(dict.fromkeys(group.name for group in spec.formula.groups))
    if roles.cluster is not None:
        sentences = [f"Rows with different {roles.cluster} are independent; rows with the same need not be."]
    else:
        sentences = [
            f"Rows are independent, given their predictors{f' and the effects of {groups}' if groups else ''}."
        ]
    if spec.terms:
        sentences.append(f"The terms add up on the {fitted.link.scale} scale, and each has the shape written above.")
    if roles.quasi:
        sentences.append("The variance is a constant multiple of the binomial variance.")
    elif fitted.response.kind != "binary" and fitted.options.robust is None:
        sentences.append("The trials within a row are independent and share one probability.")
    if groups:
        sentences.append("Group effects are normal, independent between groups, and unrelated to the predictors.")
    if roles.interval is not None:
        sentences.append("The probability per unit of time is constant through a row's interval.")
    sentences += fitted.population.assumptions
    return [*sentences, "The predictors are measured without error."] if spec.terms else sentences
