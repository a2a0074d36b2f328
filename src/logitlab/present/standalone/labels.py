"""The values of factors. A label is carried as its place among some levels, from 1, and 0 if it is none of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from logitlab.design.columns import TRUTH_LEVELS, Factor
from logitlab.present.standalone.arithmetic import (
    ZERO,
    Expression,
    Input,
    Number,
    Step,
    Table,
    apply,
    lookup,
    named,
    where,
)
from logitlab.reading.cells import TRUTH, label

# A number's label has 15 digits, so numbers that differ by less than this share are one level.
_SAME_LABEL = 5e-15


@dataclass(frozen=True)
class Labels:
    """`on` gives the places among any levels. `levels` are all that can occur; None if they are any numbers."""

    levels: tuple[str, ...] | None
    on: Callable[[tuple[str, ...]], Expression]


def _places(own: Sequence[str], levels: tuple[str, ...]) -> list[int]:
    found = Factor(np.arange(len(own), dtype=np.int32), tuple(own)).on_levels(levels)
    return [code + 1 for code in found.codes.tolist()]


def of_text(text: str) -> Labels:
    return Labels((text,), lambda levels: Number(_places([text], levels)[0]))


def of_truth(holds: Expression) -> Labels:
    return Labels(TRUTH_LEVELS, lambda levels: where(holds, *reversed(_places(TRUTH_LEVELS, levels))))


def of_numbers(title: str, x: Expression) -> Labels:
    def on(levels: tuple[str, ...]) -> Expression:
        places = _numeric_levels(levels)
        if not places:
            return ZERO
        numbers = np.array(sorted(places))
        starts = Table.of(f"{title}: from", [-math.inf, *(numbers[1:] + numbers[:-1]) / 2])
        nearest = Step(f"{title}: nearest level", lookup(x, starts, Table.of(f"{title}: level", numbers)))
        is_level = apply("<=", apply("abs", x - nearest), apply("abs", nearest) * _SAME_LABEL)
        own_places = Table.of(f"{title}: place", (places[number] for number in numbers))
        return where(is_level, lookup(x, starts, own_places), 0)

    return Labels(None, on)


def _numeric_levels(levels: tuple[str, ...]) -> dict[float, int]:
    """The numbers that stand for a level, each with that level's place."""
    numbers = {0.0, 1.0}  # These also stand for FALSE and TRUE.
    for level in levels:
        with suppress(ValueError):
            numbers.add(float(level))
    finite = list(filter(math.isfinite, numbers))
    places = _places(list(map(label, finite)), levels)
    return {number: place for number, place in zip(finite, places, strict=True) if place}


def of_places(title: str, place: Expression, own: tuple[str, ...]) -> Labels:
    def on(levels: tuple[str, ...]) -> Expression:
        return place if levels == own else for_each_level(title, place, _places(own, levels))

    return Labels(own, on)


def for_each_level(title: str, place: Expression, values: Sequence[float]) -> Expression:
    starts = Table.of(f"{title}: place", [-math.inf, *range(1, len(values) + 1)])
    return lookup(place, starts, Table.of(f"{title}: stands for", [0, *values]))


def read_place(name: str, levels: tuple[str, ...]) -> Expression:
    """That of a cell's text, or else of its number."""
    places = {level: place for place, level in enumerate(levels, 1)}
    places = places | {
        text: places[label(truth)] for text, truth in TRUTH.items() if label(truth) in places and text not in places
    }
    texts = Table(f"{name}: levels", tuple(places))
    by_text = apply("level", Input(name), texts, Table.of(f"{name}: places", places.values()))
    if not _numeric_levels(levels):
        return named(f"{name}: level", by_text)
    by_text, number = Step(f"{name}: as a text", by_text), Step(f"{name}: as a number", apply("number", Input(name)))
    return Step(f"{name}: level", where(apply(">", by_text, 0), by_text, of_numbers(name, number).on(levels)))
