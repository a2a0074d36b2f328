"""Turning terms into columns by R's rules: which levels get a column, in what order, under what name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np

from logitlab.design.columns import Column, Factor
from logitlab.design.formula import INTERCEPT, MOST_COLUMNS, Term, Terms
from logitlab.design.smooths.calls import smooth_label
from logitlab.design.syntax import Node
from logitlab.errors import DataError, FormulaError
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_columns

# With fewer columns than this, a term's indicators are cheaper written out than kept as codes.
_FEWEST_CODED = 8


@dataclass(frozen=True)
class Shape:
    """What a variable adds to its coefficients' names: a factor's levels, a basis's numbers, or one blank."""

    suffixes: tuple[str, ...]
    is_factor: bool

    @staticmethod
    def of(value: Column) -> "Shape":
        if isinstance(value, Factor):
            return Shape(value.levels, True)
        several = value.ndim > 1 and len(value) > 1
        return Shape(tuple(str(number + 1) for number in range(len(value))) if several else ("",), False)


@dataclass(frozen=True)
class CodedTerm:
    """A term's columns. `choices` holds, for each variable, the levels or basis columns that it contributes."""

    term: Term
    choices: tuple[range, ...]
    start: int
    as_codes: bool

    @property
    def columns(self) -> range:
        return range(self.start, self.start + prod(map(len, self.choices)))

    def cells(self) -> list[tuple[int, ...]]:
        """For each column, the choice of each variable. The first variable varies fastest."""
        return [cell[::-1] for cell in product(*self.choices[::-1])]


@dataclass(frozen=True)
class Coding:
    """The columns of a linear predictor, before any is dropped as aliased."""

    intercept: bool
    terms: tuple[CodedTerm, ...]
    names: tuple[str, ...]
    dense: tuple[tuple[tuple[str, int], ...], ...]
    positions: Ints

    def matrix(self, values: Mapping[str, Column], count: int) -> Design:
        """The design of `count` rows, given each variable's values on the levels that were learned."""
        dense = np.empty((len(self.dense), count))

        def fill(column: int) -> None:
            parts = [_part(values[variable], choice) for variable, choice in self.dense[column]]
            dense[column] = parts[0] if parts else 1.0
            for part in parts[1:]:
                dense[column] *= part

        over_columns(fill, range(len(dense)), count)
        coded = [term for term in self.terms if term.as_codes]
        codes = np.empty((len(coded), count), np.int32)
        for out, term in zip(codes, coded, strict=True):
            factors = [value for node in term.term.variables if isinstance(value := values[node.label], Factor)]
            table = np.full([len(factor.levels) for factor in factors], -1, np.int32)
            table[tuple(np.transpose(term.cells()))] = term.columns
            out[:] = table[tuple(factor.codes for factor in factors)]
        return Design.of(dense, self.positions.copy(), codes, len(self.names))

    @cached_property
    def keys(self) -> tuple[frozenset[tuple[str, int]], ...]:
        """What each column is the product of. Unlike its name, that does not depend on the order of the variables."""
        products = [
            frozenset(zip((node.label for node in coded.term.variables), cell, strict=True))
            for coded in self.terms
            for cell in coded.cells()
        ]
        return (frozenset(), *products) if self.intercept else tuple(products)


def written_out(terms: Iterable[CodedTerm], values: Mapping[str, Column], count: int) -> Floats:
    """These terms' columns, one a row. A factor's value may be a share for each level, and any may be of one row."""
    cells = [(coded.term.variables, cell) for coded in terms for cell in coded.cells()]
    columns = np.ones((len(cells), count))
    for column, (variables, cell) in zip(columns, cells, strict=True):
        for node, choice in zip(variables, cell, strict=True):
            column *= _part(values[node.label], choice)
    return columns


def with_intercept(coding: Coding, values: Mapping[str, Column], count: int) -> Floats:
    """All the columns of a coding, written out."""
    columns = written_out(coding.terms, values, count)
    return np.vstack([np.ones(count), columns]) if coding.intercept else columns


def _part(value: Column, choice: int) -> Floats:
    if isinstance(value, Factor):
        return np.asarray(value.codes == choice)
    return value[choice] if value.ndim > 1 else value


def smooth_labels(term: Term, shapes: Mapping[str, Shape], variables: Iterable[Node]) -> list[str]:
    """As mgcv names a smooth term's curves: s(x), or s(x):fA and s(x):fB. `variables` are all those of the formula."""
    assert term.smooth is not None
    label = smooth_label(term.smooth, variables)
    if term.by is None:
        return [label]
    return [f"{label}:{term.by.label}{level}" for level in shapes[term.by.label].suffixes]


def _names_of(coded: CodedTerm, shapes: Mapping[str, Shape], variables: Iterable[Node]) -> list[str]:
    term = coded.term
    if term.smooth is not None:
        numbers = shapes[term.smooth.label].suffixes
        return [f"{label}.{number}" for label in smooth_labels(term, shapes, variables) for number in numbers]
    return [
        ":".join(node.label + shapes[node.label].suffixes[at] for node, at in zip(term.variables, cell, strict=True))
        for cell in coded.cells()
    ]


def code_terms(terms: Terms, shapes: Mapping[str, Shape]) -> Coding:
    return _code_terms(terms, tuple(shapes[variable.label] for variable in terms.variables))


@lru_cache(maxsize=64)
def _code_terms(terms: Terms, variable_shapes: tuple[Shape, ...]) -> Coding:
    shapes = {variable.label: shape for variable, shape in zip(terms.variables, variable_shapes, strict=True)}
    names: list[str] = []
    coded: list[CodedTerm] = []
    dense: list[tuple[tuple[str, int], ...]] = []
    positions: list[int] = []
    if terms.intercept:
        names, dense, positions = [INTERCEPT], [()], [0]
    spans_constant = terms.intercept or terms.within_sets
    for place, term in enumerate(terms.terms):
        labels = [variable.label for variable in term.variables]
        choices = []
        for label in labels:
            # A factor loses its first level if the term without it is already in the model (Chambers & Hastie 1992).
            rest = term.parts - {label}
            contrasts = shapes[label].is_factor and (not rest or any(rest <= t.parts for t in terms.terms[:place]))
            if term.smooth is not None or not spans_constant:
                contrasts = False
            spans_constant |= shapes[label].is_factor
            choices.append(range(1 if contrasts else 0, len(shapes[label].suffixes)))
        width = prod(map(len, choices))
        if len(names) + width > MOST_COLUMNS:
            raise DataError(
                f"{term.label} makes {width:,} columns, which takes the model past the limit of {MOST_COLUMNS:,}. If "
                f"it labels plots or individuals, remove it or make it a group term, as in (1 | {term.columns[0]})."
            )
        as_codes = width >= _FEWEST_CODED and all(shapes[label].is_factor for label in labels)
        coded.append(CodedTerm(term, tuple(choices), len(names), as_codes))
        if not as_codes:
            positions += coded[-1].columns
            dense += [tuple(zip(labels, cell, strict=True)) for cell in coded[-1].cells()]
        names += _names_of(coded[-1], shapes, terms.variables)
    if len(set(names)) < len(names):
        clash = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"Two coefficients would both be named {clash}. Rename one of the columns or levels.")
    return Coding(terms.intercept, tuple(coded), tuple(names), tuple(dense), np.array(positions, dtype=np.intp))
