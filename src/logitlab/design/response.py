"""Reading the response as events out of trials."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import (
    Column,
    Factor,
    column_of,
    factor_of,
    find_column,
    written_as_percent,
)
from logitlab.design.expressions import Evaluator, read_columns_of
from logitlab.design.syntax import Chain, Name, Node, Parenthesized, is_call
from logitlab.errors import DataError, FormulaError, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats, Mask
from logitlab.reading.cells import is_number, label
from logitlab.wording import listing, quoted, suggestion

# Well within the whole numbers that a float holds exactly.
MOST_TRIALS = 10**15
# Each pair is (the other outcome, the event).
_USUAL_PAIRS = (("0", "1"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("absent", "present"))
# The error that arithmetic in a spreadsheet may leave in a share.
_ROUNDING = 1e-12
# Weights are taken for trials if they turn so many different shares into counts, each to within this distance.
_FEWEST_COUNTS, _NEARLY_WHOLE = 5, 0.02
# A word of a column's name that says it holds percentages, in the languages of most spreadsheets.
_PERCENT_WORD = re.compile(r"%|(?<![a-z])(?:pc|perc|pcnt|prct)(?![a-z])|pct|(?:per|por|pour|pro)_?[cz]ent")


@dataclass(frozen=True)
class ResponseSpec:
    """How the response was read. A binary one has the labels of its `event` and of the `other` outcome.

    `label_type` is the type that those labels had in the user's table.
    """

    kind: Literal["binary", "counts", "proportions"]
    event: str | None = None
    other: str | None = None
    label_type: Literal["number", "truth", "text"] = "text"

    def outcomes(self) -> tuple[object, object]:
        """The other outcome and the event, as the user's table had them."""
        if self.event is None or self.other is None:
            return 0, 1
        if self.label_type == "number":
            return _as_number(self.other), _as_number(self.event)
        return (self.other == "TRUE", self.event == "TRUE") if self.label_type == "truth" else (self.other, self.event)


def event_label(node: Node | None, response: ResponseSpec) -> str:
    """The event in the user's words: "observed = 1", or the name of the count."""
    if node is None:
        return "the event"
    if response.kind != "binary":
        return node.children[0].label if is_call(node, "cbind", "percent") else node.label
    if node.children and response.event == "TRUE":
        return node.label
    return f"{node.label} = {response.event}"


def _as_number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


class Sizes(NamedTuple):
    """The values of `trials=` and `weights=` on the rows used, and how messages should name the trials."""

    trials: Floats | None
    weights: Floats | None
    trials_name: str


class Response(NamedTuple):
    """Events out of trials. `weights` are frequencies; None if the user's weights were the trials."""

    spec: ResponseSpec
    events: Floats
    trials: Floats
    weights: Floats | None


def read_response_columns(node: Node, frame: pd.DataFrame) -> tuple[dict[str, Column], bool]:
    """The columns that the response reads, and whether it is one column of cells like 25%."""
    if isinstance(node, Name):
        series = find_column(frame, node.name)
        return {node.name: column_of(series, node.name)}, written_as_percent(series, node.name)
    return read_columns_of(node, frame), False


def empty_rows(node: Node, evaluator: Evaluator) -> Mask | None:
    """The rows where cbind(events, others) has no trials."""
    if not is_call(node, "cbind"):
        return None
    with np.errstate(all="ignore"):
        events, others = (evaluator.number(part) for part in _arguments(node, 2, "cbind(events, others)"))
    empty = np.broadcast_to((events == 0) & (others == 0), evaluator.count)
    return empty if empty.any() else None


def total_of(node: Node, frame: pd.DataFrame) -> Floats:
    """The trials of cbind(events, others). For cbind(dead, n - dead) the rows need only hold n."""
    events, others = node.children
    if isinstance(others, Chain) and others.operators == ("-",) and others.operands[1] == events:
        total = others.operands[0]
    else:
        total = Chain(0, ("+",), (events, others))
    return np.full(len(frame), Evaluator(read_response_columns(total, frame)[0], len(frame)).number(total))


def read_response(
    node: Node,
    evaluator: Evaluator,
    percent_signs: bool,
    sizes: Sizes,
    event: object,
    quasi: bool,
    known: ResponseSpec | None = None,
    continuous: bool = False,
) -> Response:
    """Apply the rules for a response. On new rows, `known` is how the fitted rows were read.

    A `continuous` response is a share that was measured, such as cover, and has no trials.
    """
    if continuous:
        return _measured_shares(node, evaluator, sizes, event, known is None)
    if is_call(node, "cbind"):
        _refuse("event", event, node, "gives counts")
        _refuse("trials", sizes.trials, node, "already gives them")
        parts = _arguments(node, 2, "cbind(events, others)")
        events, others = (_whole_counts(part, _numbers(part, evaluator), evaluator) for part in parts)
        if (too_many := events + others > MOST_TRIALS).any():
            raise DataError(
                f"{node.label} has more than {MOST_TRIALS:,} trials in {ROWS}, which is the limit. "
                f"Correct {THOSE_ROWS}.",
                "too_many_trials",
                columns=node.columns,
                rows=evaluator.places(too_many),
            )
        return Response(ResponseSpec("counts"), events, events + others, sizes.weights)
    if is_call(node, "percent"):
        _refuse("event", event, node, "gives proportions")
        return _proportions(node, _percentages(node, evaluator, known is None), evaluator, sizes, quasi)
    value = evaluator.variable(node)
    if known is not None and known.kind == "binary":
        return _binary(node, value, known, evaluator, sizes)
    if isinstance(value, Factor) and sizes.trials is None:
        return _binary(node, value, _learn_labels(node, value, event), evaluator, sizes)
    values = _numbers(node, evaluator) if isinstance(value, Factor) or value.ndim > 1 else value
    zero_or_one = _is_zero_or_one(values)
    whole = zero_or_one or bool((np.rint(evaluator.finite(node, values)) == values).all())
    if known is not None:
        proportions = known.kind == "proportions"
    else:
        proportions = is_ratio(node) or (not whole and event is None and 0 <= values.min() <= values.max() <= 1)
        proportions |= percent_signs
    if proportions or sizes.trials is not None:
        _refuse("event", event, node, "gives counts or proportions")
    if proportions:
        return _proportions(node, values, evaluator, sizes, quasi)
    if sizes.trials is not None:
        if known is None:
            _require_counts_to_be_meant(node, values, sizes.trials, sizes.trials_name)
        return _counts(node, values, evaluator, sizes.trials, sizes)
    if zero_or_one and event is None:
        return Response(ResponseSpec("binary", "1", "0", "number"), values.copy(), np.ones(len(values)), sizes.weights)
    return _binary(node, values, _learn_labels(node, values, event), evaluator, sizes)


def _is_zero_or_one(values: Floats) -> bool:
    return bool(np.count_nonzero(values == 0) + np.count_nonzero(values == 1) == len(values))


def is_ratio(node: Node) -> bool:
    if isinstance(node, Parenthesized) or is_call(node, "I"):
        return is_ratio(node.children[0])
    return isinstance(node, Chain) and "/" in node.operators


def _arguments(node: Node, count: int, form: str) -> tuple[Node, ...]:
    if len(node.children) != count:
        raise FormulaError(f"{node.label} does not have the form {form}.")
    return node.children


def _refuse(option: str, value: object, node: Node, reason: str) -> None:
    if value is not None:
        raise OptionError(
            f"{keyword(option)} does not apply here, since the response {node.label} {reason}. Leave it out."
        )


def _numbers(node: Node, evaluator: Evaluator) -> Floats:
    with np.errstate(all="ignore"):
        values = evaluator.number(node)
    return evaluator.finite(node, values if np.ndim(values) else np.full(evaluator.count, values))


def _percent_hint(node: Node, values: Floats) -> str:
    if values.min() < 0 or not 1 < values.max() <= 100 or not isinstance(node, Name):
        return ""
    return f" If these are percentages, write percent({node.label}) as the response."


def _require_counts_to_be_meant(node: Node, values: Floats, trials: Floats, trials_name: str) -> None:
    """Whole percentages pass for counts where they do not exceed the trials. Only the name gives them away."""
    if not isinstance(node, Name) or not 1 < values.max() <= 100 or (trials == 100).all() or (values > trials).any():
        return
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", node.name).casefold()
    if _PERCENT_WORD.search(words):
        raise DataError(
            f"{node.label} is named like a percentage and has no value above 100, but with {keyword('trials')} it "
            f"would be read as a count out of {trials_name}. If it holds percentages, write percent({node.label}) as "
            f"the response. If it holds counts, write I({node.label}).",
            "percent_or_count",
            columns=node.columns,
        )


def _first(values: Floats, wrong: Mask) -> str:
    return label(values[wrong.argmax()])


def _whole_counts(node: Node, values: Floats, evaluator: Evaluator) -> Floats:
    # Counts that were computed, such as a share times the trials, may be off by rounding.
    counts = np.rint(values)
    for wrong, fault in ((counts < 0, "negative"), (np.abs(values - counts) > 1e-9, "not a whole number")):
        if wrong.any():
            raise DataError(
                f"{node.label} should be a count, but is {fault} in {ROWS}, such as "
                f"{_first(values, wrong)}. Correct the counts; for averages, model the ratio to the trials."
                + _percent_hint(node, values),
                "not_a_count",
                columns=node.columns,
                rows=evaluator.places(wrong),
            )
    return counts


def _counts(node: Node, values: Floats, evaluator: Evaluator, trials: Floats, sizes: Sizes) -> Response:
    events = _whole_counts(node, values, evaluator)
    if (excess := events > trials).any():
        raise DataError(
            f"{node.label} exceeds its trials ({sizes.trials_name}) in {ROWS}: "
            f"{_first(events, excess)} of {_first(trials, excess)}. Correct the count or the trials."
            + (_percent_hint(node, values) if excess.mean() > 0.2 else ""),
            "exceeds_trials",
            columns=node.columns,
            rows=evaluator.places(excess),
        )
    return Response(ResponseSpec("counts"), events, trials, sizes.weights)


def _percentages(node: Node, evaluator: Evaluator, learning: bool) -> Floats:
    (inner,) = _arguments(node, 1, "percent(column)")
    values = _numbers(inner, evaluator)
    if learning and values.max() <= 1:
        raise DataError(
            f"No value of {inner.label} exceeds 1, so it seems to hold proportions already (25% is read as 0.25). "
            f"Use {inner.label} itself as the response, or {inner.label} / 100 if these really are percentages."
        )
    return values / 100


def _measured_shares(node: Node, evaluator: Evaluator, sizes: Sizes, event: object, learning: bool) -> Response:
    """Each row is its share of one trial. Weights stay frequencies."""
    if is_call(node, "cbind") or sizes.trials is not None:
        raise OptionError(
            f"{keyword('family', 'beta')} is for percentages that have no trials, such as cover. For counts out of "
            f"known trials, use {keyword('family', 'betabinomial')}."
        )
    _refuse("event", event, node, "gives proportions")
    shares = _percentages(node, evaluator, learning) if is_call(node, "percent") else _numbers(node, evaluator)
    # A share that was computed, such as a sum of the covers of several species, may pass an end by rounding.
    shares = np.where(np.abs(shares - 0.5) < 0.5 + _ROUNDING, shares.clip(0, 1), shares)
    _require_proportions(node, shares, evaluator)
    if learning and sizes.weights is not None:
        _require_frequencies_to_be_meant(node, shares, sizes.weights)
    return Response(ResponseSpec("proportions"), shares, np.ones(len(shares)), sizes.weights)


def _require_frequencies_to_be_meant(node: Node, shares: Floats, weights: Floats) -> None:
    """The binomial takes the weights of proportions as their trials. As frequencies they would multiply the rows."""
    between = (shares > 0) & (shares < 1) & (weights > 0)
    shares, trials = shares[between], weights[between]
    counts = np.rint(shares * trials)
    is_count = (np.abs(shares * trials - counts) < _NEARLY_WHOLE) & (counts > 0) & (counts < trials)
    if is_count.all() and len(np.unique(shares)) >= _FEWEST_COUNTS:
        raise DataError(
            f"In every row {node.label} is a whole count out of its weight, so the weights seem to be trials. With "
            f"{keyword('family', 'beta')} they would count as copies of each row, and the limits would be far too "
            f"narrow. For counts out of trials, use {keyword('family', 'betabinomial')}. If the weights are "
            "frequencies, write each row out that many times.",
            "weights_or_trials",
            columns=node.columns,
        )


def _require_proportions(node: Node, shares: Floats, evaluator: Evaluator) -> None:
    if (wrong := (shares < 0) | (shares > 1)).any():
        raise DataError(
            f"{node.label} should be a proportion, but lies outside 0 to 1 (0 to 100%) in "
            f"{ROWS}, such as {_first(shares, wrong)}. Correct those rows.{_percent_hint(node, shares)}",
            "not_a_proportion",
            columns=node.columns,
            rows=evaluator.places(wrong),
        )


def _proportions(node: Node, shares: Floats, evaluator: Evaluator, sizes: Sizes, quasi: bool) -> Response:
    _require_proportions(node, shares, evaluator)
    trials, weights = (sizes.weights, None) if sizes.trials is None else (sizes.trials, sizes.weights)
    if trials is None and not quasi:
        raise DataError(
            f"{node.label} holds proportions, but their standard errors depend on how many trials lie behind each. "
            f"Give that number or its column in {keyword('trials')}. If there is none, as for cover, use "
            f"{keyword('family', 'beta')} or {keyword('dispersion', 'quasi')}."
        )
    trials = np.ones(len(shares)) if trials is None else trials
    return Response(ResponseSpec("proportions"), shares * trials, trials, weights)


def _folded(factor: Factor) -> Factor:
    """One level for spellings that differ only by case, under the commonest of them."""
    factor = factor.without_unused()
    spellings: dict[str, str] = {}
    for code in np.argsort(-factor.counts(), kind="stable"):
        spellings.setdefault(factor.levels[code].casefold(), factor.levels[code])
    levels = (
        tuple(level for level in factor.levels if level in spellings.values()) if len(spellings) < 9 else factor.levels
    )
    if levels == factor.levels:
        return factor
    return factor.recoded([levels.index(spellings[level.casefold()]) for level in factor.levels], levels)


def _place_of(text: str, levels: tuple[str, ...]) -> int:
    folded = tuple(level.casefold() for level in levels)
    return int(Factor(np.zeros(1, np.int32), (text.casefold(),)).on_levels(folded).codes[0])


def _learn_labels(node: Node, value: Column, event: object) -> ResponseSpec:
    factor = value if isinstance(value, Factor) else factor_of(value)
    if len(factor.without_unused().levels) > 2:
        factor = _folded(factor)
    levels = factor.without_unused().levels
    shown = listing(map(quoted if isinstance(value, Factor) else str, levels))
    if len(levels) == 1:
        raise DataError(only_one_outcome(node, f"is {shown}"))
    if len(levels) > 2:
        raise DataError(
            _too_many_values(node, value, levels, shown), "many_outcomes", columns=node.columns, levels=levels
        )
    if event is not None:
        place = _place_of(label(event), levels) if label(event) not in levels else levels.index(label(event))
        if place < 0:
            raise OptionError(
                f"{keyword('event', label(event))} is not a value of {node.label}, which holds {shown}."
                + suggestion(label(event), levels)
            )
    else:
        folded = [level.casefold() for level in levels]
        pair = next((pair for pair in _USUAL_PAIRS if set(pair) == set(folded)), None)
        if pair is None:
            example = levels[1] if isinstance(value, Factor) else _as_number(levels[1])
            raise DataError(
                f"{node.label} holds {shown}, and a guess at which is the event could reverse every sign. Say which "
                f"with {keyword('event')}, as in {keyword('event', example)}.",
                "event_unclear",
                columns=node.columns,
                levels=levels,
            )
        place = folded.index(pair[1])
    label_type: Literal["number", "truth", "text"] = "number"
    if isinstance(value, Factor):
        label_type = "truth" if value.is_logical else "text"
    return ResponseSpec("binary", levels[place], levels[1 - place], label_type)


def _too_many_values(node: Node, value: Column, levels: tuple[str, ...], shown: str) -> str:
    if isinstance(value, Factor):
        example = next((level for level in levels if not is_number(level)), levels[0])
        return (
            f"The response {node.label} must have two values, but has {len(levels):,}: {shown}. Correct or empty the "
            f"odd cells, or model one value against all others, as in ({node.label} == {quoted(example)}) ~ ..."
        )
    if hint := _percent_hint(node, value):
        hint += f" Percentages without trials, such as cover, also need {keyword('family', 'beta')}."
    return (
        f"The response {node.label} is not 0/1: it holds {shown}. If these are counts, say out of how many with "
        f"{keyword('trials')}; for presence or absence, write ({node.label} > 0) as the "
        f"response.{hint}"
    )


def only_one_outcome(node: Node, state: str) -> str:
    return (
        f"The response {node.label} has only one value: it {state} in every row used. A model needs both events and "
        "non-events. Check the column, and which rows were dropped."
    )


def _binary(node: Node, value: Column, spec: ResponseSpec, evaluator: Evaluator, sizes: Sizes) -> Response:
    outcomes = (str(spec.other), str(spec.event))
    if outcomes == ("0", "1") and not isinstance(value, Factor) and _is_zero_or_one(value):
        return Response(spec, value.copy(), np.ones(len(value)), sizes.weights)
    factor = value if isinstance(value, Factor) else factor_of(value)
    places = [outcomes.index(level) if level in outcomes else _place_of(level, outcomes) for level in factor.levels]
    codes = factor.recoded(places, outcomes).codes
    if (strange := codes < 0).any():
        raise DataError(
            f"The response {node.label} is {listing(map(quoted, factor[strange].without_unused().levels), last='or')} "
            f"in {ROWS}, but the model knows only {listing(map(quoted, outcomes))}. "
            "Correct or empty those cells.",
            "unknown_outcome",
            columns=node.columns,
            levels=factor[strange].without_unused().levels,
            rows=evaluator.places(strange),
        )
    return Response(spec, codes.astype(np.float64), np.ones(len(codes)), sizes.weights)
