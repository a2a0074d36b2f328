"""A model written out in symbols and words, as text or LaTeX."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from logitlab.analysis.inference.summary import family_table
from logitlab.arguments import require_choice
from logitlab.design.advancing import growth_words
from logitlab.design.formula import INTERCEPT
from logitlab.design.functions import bind
from logitlab.design.smooth_blocks import SmoothBlock
from logitlab.design.syntax import Call
from logitlab.models.fitted import Fitted
from logitlab.present import latex
from logitlab.present.document import number
from logitlab.wording import listing, printable

_LINKS = {
    "logit": ("logit", r"\operatorname{logit}", "the log of the odds p/(1 - p)"),
    "probit": ("probit", r"\Phi^{-1}", "the normal quantile of p"),
    "cloglog": ("cloglog", r"\operatorname{cloglog}", "log(-log(1 - p))"),
}
_TERMS_A_LINE = 3
# In ems. LaTeX's standard page is 30 wide at 12 points and 34.5 at 10, and the left side of an equation takes 8.
_LINE_WIDTH = 22.0
_PLUS_WIDTH = 1.3
# A wider name gets a symbol, so that a term with a name and a group still fits on a line.
_WIDEST_NAME = 12.0
# A longer equation may go on to the next page.
_LINES_KEPT_TOGETHER = 8
_EFFECTS_LISTED = 3
# The significant digits of a coefficient, and those of a float.
_DIGITS, _ALL_DIGITS = 7, 17


class Written(str):
    """Text that a prompt or a notebook shows as it reads, without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class _Notation:
    """The two spellings of each piece. `shortened` gathers the names that are too wide for LaTeX, with symbols."""

    in_latex: bool
    shortened: dict[str, str] = field(default_factory=dict)

    def pick(self, text: str, markup: str) -> str:
        return markup if self.in_latex else text

    def words(self, text: str) -> str:
        return latex.breakable(printable(text)) if self.in_latex else printable(text)

    def inline(self, symbol: str) -> str:
        return self.pick(symbol, f"${symbol}$")

    def row(self, symbol: str) -> str:
        return self.pick(f"{symbol}[i]", f"{symbol}_i")

    def column(self, name: str) -> str:
        if not self.in_latex:
            return self.row(self.words(name))
        markup = rf"\text{{{latex.escaped(printable(name))}}}"
        if latex.width(markup) <= _WIDEST_NAME:
            return self.row(markup)
        return self.shortened.setdefault(name, f"x_{{{len(self.shortened) + 1},i}}")

    def greek(self, letter: str, index: object = "") -> str:
        name = {"β": "beta", "σ": "sigma", "φ": "phi", "κ": "kappa", "Σ": "Sigma"}[letter]
        subscript = "" if index == "" else f"_{{{index}}}"
        return self.pick(f"{letter}{index}", f"\\{name}{subscript}")

    def times(self, symbol: str, name: str) -> str:
        return symbol if name == INTERCEPT else symbol + self.pick("·", r"\,") + self.column(name)

    def drawn(self, symbol: str, distribution: str, arguments: str) -> str:
        return self.pick(
            f"{symbol} ~ {distribution}({arguments})", rf"{symbol} &\sim \text{{{distribution}}}({arguments})"
        )

    def equals(self, left: str, terms: Sequence[str]) -> str:
        lines = [[terms[0]]]
        for term in terms[1:]:
            if self._fit_on_a_line([*lines[-1], term]):
                lines[-1].append(term)
            else:
                lines.append([term])
        sums = [" + ".join(line) for line in lines]
        if not self.in_latex:
            return f"{left} = " + f"\n{' ' * len(left)} + ".join(sums)
        ending = r" \displaybreak[0] \\" if len(lines) > _LINES_KEPT_TOGETHER else r" \\"
        return f"{left} &= " + f"{ending}\n&\\quad + ".join(sums)

    def _fit_on_a_line(self, terms: Sequence[str]) -> bool:
        if self.in_latex:
            return sum(latex.width(term) + _PLUS_WIDTH for term in terms) <= _LINE_WIDTH
        return len(terms) <= _TERMS_A_LINE


def equation(fitted: Fitted, format: str = "text") -> str:
    require_choice("format", format, ("text", "latex"))
    notation = _Notation(format == "latex")
    lines, symbols = _lines(fitted, notation), _symbols(fitted, notation)
    meaning, assumed = _meaning(fitted, notation), [notation.words(sentence) for sentence in assumptions(fitted)]
    if notation.in_latex:
        items = [rf"\item ${symbol}$ = {value.replace('-', '$-$')}: {what}" for symbol, value, what in symbols]
        items += [rf"\item ${symbol}$: {notation.words(name)}" for name, symbol in notation.shortened.items()]
        parts = [
            _environment("align*", [" \\\\\n".join(lines)]),
            _environment("flushleft", [meaning, _environment("itemize", items), " ".join(assumed)]),
        ]
        return Written(latex.with_definitions("\n\n".join(parts)))
    widths = [max((len(row[column]) for row in symbols), default=0) for column in (0, 1)]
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


def _plain_columns(fitted: Fitted) -> list[int]:
    """The places of the coefficients that belong to no smooth."""
    in_smooths = {column for block in fitted.spec.smooths for column in block.columns.tolist()}
    return [column for column in range(len(fitted.spec.names)) if column not in in_smooths]


def _smooth_symbol(n: _Notation, place: int) -> str:
    return n.pick(f"f{place}", f"f_{{{place}}}")


def _smooth_term(n: _Notation, place: int, block: SmoothBlock) -> str:
    call, by = block.term.smooth, block.term.by
    assert call is not None
    curve = f"{_smooth_symbol(n, place)}({', '.join(n.column(node.label) for node in call.arguments)})"
    return curve if by is None else n.times(curve, f"{by.label}{block.level}")


def _smooth_symbols(fitted: Fitted, n: _Notation) -> list[tuple[str, str, str]]:
    smoothing, rows = fitted.estimate.smoothing, []
    for place, block in enumerate(fitted.spec.smooths, 1):
        assert smoothing is not None
        what = f"the smooth {block.label}, by its effective degrees of freedom"
        if block.term.by is not None:
            what += f". It counts only where {block.term.by.label} is {block.level}"
        rows.append((_smooth_symbol(n, place), f"edf {smoothing.edf[block.columns].sum():.2f}", n.words(what)))
    return rows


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
    elif fitted.response.kind == "binary":
        lines = [n.drawn(y, "Bernoulli", probability)]
    else:
        lines = _distribution_lines(fitted, n, probability)
    if roles.advance:
        product = n.pick("Π[k] ", r"\prod_k ")
        each = n.pick("p[i](k)", "p_i(k)")
        lines.append(n.equals(probability, [product + each if fitted.link.survival else f"1 - {product}(1 - {each})"]))
    elif fitted.is_timed:
        power = n.pick("^t[i]", "^{t_i}")
        lines.append(n.equals(probability, [f"({p}){power}" if fitted.link.survival else f"1 - (1 - {p}){power}"]))
    numbered = enumerate(_plain_columns(fitted), _first_number(fitted))
    terms = [n.times(n.greek("β", place), fitted.spec.names[column]) for place, column in numbered]
    terms += [_smooth_term(n, place, block) for place, block in enumerate(fitted.spec.smooths, 1)]
    terms += [n.column(node.children[0].label) for node in formula.offsets]
    if formula.strata:
        whose = n.column(":".join(formula.strata))
        terms.insert(0, n.pick(f"α[{whose}]", rf"\alpha_{{{whose}}}"))
    spreads = []
    for place, (group, effects) in enumerate(zip(formula.groups, _effects(fitted), strict=True)):
        whose = n.column(group.name)
        symbols = [n.pick(f"u{index}[{whose}]", f"u_{{{index},{whose}}}") for index, _ in effects]
        terms += [n.times(symbol, name) for symbol, (_, name) in zip(symbols, effects, strict=True)]
        listed = [n.pick(f"u{index}", f"u_{{{index}}}") for index, _ in effects]
        if n.in_latex and len(listed) > _EFFECTS_LISTED:
            listed = [listed[0], r"\dots", listed[-1]]
        names = ", ".join(listed)
        spread = n.greek("σ", effects[0][0]) + n.pick("²", "^2") if len(effects) == 1 else n.greek("Σ", place)
        spreads.append(n.drawn(names if len(effects) == 1 else f"({names})", "Normal", f"0, {spread}"))
    return [*lines, n.equals(f"{n.pick(*_LINKS[fitted.link.name][:2])}({p})", terms), *spreads]


def _own_symbols(fitted: Fitted, n: _Notation) -> dict[str, str]:
    """For each of the family's own parameters."""
    symbols = {"precision": n.greek("φ"), "lower": n.greek("κ", 0), "upper": n.greek("κ", 1)}
    return {own.name: symbols[own.name] for own in fitted.family.reported()}


def _distribution_lines(fitted: Fitted, n: _Notation, probability: str) -> list[str]:
    """With cutpoints, further lines give the probability of each end, and the mean of the whole response."""
    y, symbols = n.row("y"), _own_symbols(fitted, n)
    arguments = [*([] if fitted.family.continuous else [n.row("n")]), probability, *symbols.values()]
    lines = [n.drawn(y, fitted.family.description.symbol, ", ".join(arguments))]
    logit = n.pick(*_LINKS["logit"][:2])
    ends = {
        "lower": (f"Pr({y} = 0)", [f"{symbols.get('lower')} - {logit}({probability})"]),
        "upper": (f"Pr({y} = 1)", [f"{logit}({probability}) - {symbols.get('upper')}"]),
    }
    present = {name: (n.pick("", "\\") + chance, terms) for name, (chance, terms) in ends.items() if name in symbols}
    lines += [n.equals(f"{logit}({chance})", terms) for chance, terms in present.values()]
    if present:
        between = " - ".join(["1", *(chance for chance, _ in present.values())])
        ones = [present["upper"][0]] if "upper" in present else []
        lines.append(n.equals(f"E({y})", [f"({between}) {probability}", *ones]))
    return lines


def _meaning(fitted: Fitted, n: _Notation) -> str:
    y, p, trials, time = (n.inline(n.row(symbol)) for symbol in "ypnt")
    event = n.words(fitted.event_label)
    if fitted.response.kind == "binary":
        text = f"In row {n.inline('i')}, {y} is 1 if {event} and 0 otherwise, and {p} is the probability of that"
    elif fitted.family.continuous:
        text = f"In row {n.inline('i')}, {y} is the share ({event}), and {p} is its mean"
        text += (
            "" if fitted.link.curve is None else " if it lies between 0 and 1. predict() gives the mean of all shares"
        )
    else:
        text = f"In row {n.inline('i')}, {y} counts the events ({event}) among {trials} trials, "
        text += f"and {p} is the {'' if fitted.family.independent_trials else 'mean '}probability for each"
    if fitted.options.roles.interval is not None:
        text += f" in {fitted.time_unit.span()}. The row was exposed for {time} {fitted.time_unit.name or 'unit'}s"
    if steps := fitted.options.roles.advance:
        text += f", and {n.inline('k')} runs over these. From each to the next, {n.words(growth_words(steps))}. A last "
        text += "part of one counts in proportion, as a power"
    if fitted.spec.formula.strata:
        alpha = n.inline(n.pick("α", r"\alpha"))
        text += f". Each set's own level {alpha} is not estimated: it cancels, given the set's number of cases"
    link = f"The {fitted.link.name} link is {_LINKS[fitted.link.name][2]}."
    return " ".join([f"{text}.", link, *map(n.words, _how_to_use(fitted))])


def _how_to_use(fitted: Fitted) -> list[str]:
    """What someone who computes with the printed numbers must know."""
    spec, sentences = fitted.spec, []
    if fitted.has_group_effects:
        sentences.append(
            f"The coefficients describe a typical group, whose effects are zero. Alone they do not give the "
            f"{fitted.mean_word} averaged over all groups, which predict() gives for a new group; export() writes that "
            "average out."
        )
    elif fitted.estimate.groups:
        sentences.append("The coefficients describe the average over all groups, so predict without the group effects.")
    if fitted.uncertainty.averages_parameters:
        sentences.append("These values sum up the posterior draws, while predict() and export() average over them.")
    calls = {part.label: part for node in spec.formula.variables for part in node.walk() if isinstance(part, Call)}
    learned = [call for label, call in calls.items() if label in spec.constants]
    for call in learned:
        if call.function == "scale":
            centre, divisor = spec.constants[call.label]
            digits, sign = _digits_for([centre / divisor]), "-" if centre >= 0 else "+"
            shifted = f"{bind(call)['x'].label} {sign} {abs(centre):.{digits}g}"
            sentences.append(f"{call.label} is ({shifted})/{divisor:.{digits}g}.")
    if bases := [call.label for call in learned if call.function != "scale"]:
        way = "predict()" if spec.formula.strata else "export(), which writes out the constants"
        sentences.append(f"To compute {listing(bases)}, use {way}.")
    return sentences


def _digits_for(coefficients: Iterable[float]) -> int:
    """Enough to compute with. Large terms that cancel, as those of raw years do, show in a large intercept."""
    return min(_DIGITS + int(math.log10(max([1.0, *map(abs, coefficients)]))), _ALL_DIGITS)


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
    rows, plain, digits = [], _plain_columns(fitted), _digits_for(estimate.coef)
    coefficients = zip([spec.names[column] for column in plain], estimate.coef[plain], estimate.se[plain], strict=True)
    for place, (name, coef, se) in enumerate(coefficients, _first_number(fitted)):
        value = f"{coef:.{digits}g}" + ("" if math.isnan(se) else f" ({fitted.uncertainty.spread_name} {number(se)})")
        rows.append((n.greek("β", place), value, n.words(name + meanings.get(name, ""))))
    rows += _smooth_symbols(fitted, n)
    for place, (term, group, effects) in enumerate(
        zip(spec.formula.groups, estimate.groups, _effects(fitted), strict=True)
    ):
        for row, (index, name) in enumerate(effects):
            varied = "the intercept" if name == INTERCEPT else f"the slope of {name}"
            what = f"the SD of {varied} among levels of {term.name}"
            rows.append((n.greek("σ", index), f"{group.covariance[row, row] ** 0.5:.{digits}g}", n.words(what)))
        if len(effects) > 1:
            cells = "; ".join(", ".join(f"{cell:.{digits}g}" for cell in row) for row in group.covariance)
            rows.append((n.greek("Σ", place), f"({cells})", "their covariance matrix, row by row"))
    if estimate.dispersion != 1:
        rows.append((n.greek("φ"), number(estimate.dispersion), "the dispersion"))
    if (table := family_table(fitted)) is not None:
        for symbol, (name, value, se) in zip(_own_symbols(fitted, n).values(), table.itertuples(), strict=True):
            shown = "infinite" if math.isinf(value) else f"{value:.{digits}g} (SE {number(se)})"
            rows.append((symbol, shown, f"the {name}"))
    return rows


def assumptions(fitted: Fitted) -> list[str]:
    """What the model takes for granted, a sentence each."""
    spec, roles = fitted.spec, fitted.options.roles
    groups = listing(dict.fromkeys(group.name for group in spec.formula.groups))
    if spec.formula.strata and roles.cluster is None:
        sentences = ["Sets are independent, and the effects are the same in all of them."]
    elif roles.cluster is not None:
        sentences = [f"Rows with different {roles.cluster} are independent; rows with the same need not be."]
    else:
        sentences = [
            f"Rows are independent, given their predictors{f' and the effects of {groups}' if groups else ''}."
        ]
    if spec.terms:
        sentences.append(f"The terms add up on the {fitted.link.scale} scale, and each has the shape written above.")
    if spec.smooths:
        sentences.append("Each smooth changes gradually, and averages zero over the fitted rows.")
    if roles.quasi:
        sentences.append("The variance is a constant multiple of the binomial variance.")
    elif fitted.response.kind != "binary" and fitted.options.robust is None:
        sentences.append(fitted.family.description.assumption)
    if groups:
        sentences.append("Group effects are normal, independent between groups, and unrelated to the predictors.")
    if roles.advance:
        sentences.append("Within a row's interval, the probability changes only as the advancing predictors do.")
    elif roles.interval is not None:
        sentences.append("The probability per unit of time is constant through a row's interval.")
    sentences += fitted.population.assumptions
    return [*sentences, "The predictors are measured without error."] if spec.terms else sentences
