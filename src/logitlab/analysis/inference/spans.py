"""Smaller models, each as the span of some combinations of a fit's coefficients."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from logitlab.design.coding import CodedTerm, with_intercept, written_out
from logitlab.design.formula import Term
from logitlab.design.spec import levels_of
from logitlab.design.syntax import Name, is_call
from logitlab.errors import NotApplicableError
from logitlab.models.fitted import Fitted
from logitlab.models.typical import NestedCells, holders_of
from logitlab.numerics.arrays import Floats

# A combination of coefficients with no more than this share of its length outside a span lies within it.
_IN_SPAN = 1e-8


class Spans:
    """A span is a matrix of full rank, with a row for each coefficient. Each holds the constant, if the fit does."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._spec = fitted, fitted.spec
        self.scales = np.where(fitted.estimate.se > 0, fitted.estimate.se, 1.0)
        self._recoded: dict[tuple[Term, bool], Floats] = {}

    def of_columns(self, terms: Iterable[Term]) -> Floats:
        """The terms' own coefficients, and the combinations that stand for their aliased columns and the constant."""
        spec, chosen, se = self._spec, set(terms), self.scales
        own = sorted(column for term in chosen for column in spec.columns_of(term))
        span = np.eye(len(se))[:, [0, *own] if spec.coding.intercept else own]
        names = [
            spec.coding.names[column] for coded in spec.coding.terms if coded.term in chosen for column in coded.columns
        ]
        combinations = [np.array(spec.aliased[name]) for name in names if name in spec.aliased]
        if not spec.coding.intercept:
            combinations += list(self._as_coefficients(self._in_all_columns([], centred=False)).T)
        for combination in combinations:
            units, scaled = np.linalg.qr(span / se[:, None]).Q, combination / se
            if np.linalg.norm(scaled - units @ (scaled @ units)) > _IN_SPAN * np.linalg.norm(scaled):
                span = np.column_stack([span, combination])
        return span

    def of_centred(self, terms: Iterable[Term]) -> Floats:
        """The terms with effects that sum to zero over each factor that had a reference, as type III tests need."""
        if not self._has_references_that_matter:
            return self.of_columns(terms)
        return _independent(self._as_coefficients(self._in_all_columns(terms, centred=True)), self.scales)

    def without(self, name: str) -> Floats:
        """The largest model within this one in which a predictor has no effect.

        If each species has its own slope, as in `species / dose`, then without species they still share one.
        """
        others = [term for term in self._spec.live_terms if name not in term.columns]
        if not self._has_references_that_matter:
            return self.of_columns(others)
        values, columns = self._probes
        parts, gone = [self._in_all_columns(others, centred=False)], {name, *self.nested_in(name)}
        for term in self._spec.live_terms:
            rest = Term(tuple(node for node in term.variables if name not in node.columns))
            if name in term.columns and rest.variables and gone.isdisjoint(rest.columns):
                cells = written_out([self._with_every_level(CodedTerm(rest, (), 0, False))], values, columns.shape[1])
                if (combinations := self._as_columns(cells)) is not None:
                    parts.append(combinations)
        return _independent(self._as_coefficients(np.hstack(parts)), self.scales)

    def nested_in(self, name: str) -> list[str]:
        """The factors that the formula nests in this one. Their levels mean nothing without it."""
        spec = self._spec
        return [other for other in spec.sources if levels_of(spec, other) and name in holders_of(spec, other)]

    def rank_without_gaps(self, terms: Iterable[Term]) -> int:
        """That of the centred terms if no cell were empty, but for those that nesting rules out."""
        whole = self._in_all_columns(terms, centred=True)
        return int(_independent(whole, np.ones(len(whole))).shape[1])

    @property
    def _has_references_that_matter(self) -> bool:
        spec = self._spec
        interacting = (node for term in spec.terms if len(term.variables) > 1 for node in term.variables)
        return spec.has_gaps or not spec.coding.intercept or any(spec.shapes[n.label].is_factor for n in interacting)

    @cached_property
    def _probes(self) -> tuple[dict[str, Floats], Floats]:
        """Made-up values of each variable, and the formula's columns at them. A factor's values sum to 1, as its
        indicators do, so any linear relation that holds among the probes holds for all data."""
        spec, random, values = self._spec, np.random.default_rng(0), {}
        count = 2 * len(spec.coding.names) + 10
        for node in spec.formula.fixed.variables:
            shape = spec.shapes[node.label]
            drawn = random.uniform(-1, 1, (len(shape.suffixes), count))
            values[node.label] = drawn - drawn.mean(axis=0) + 1 / len(drawn) if shape.is_factor else drawn
        return values, self._less_constant(with_intercept(spec.coding, values, count))

    def _less_constant(self, probed: Floats) -> Floats:
        """Within sets a constant counts for nothing."""
        return probed - probed.mean(axis=1, keepdims=True) if self._spec.formula.strata else probed

    @cached_property
    def _onto_columns(self) -> Floats:
        return np.asarray(linalg.pinv(self._probes[1], rtol=_IN_SPAN))

    def _as_columns(self, probed: Floats) -> Floats | None:
        """The combinations of the formula's columns that take these values at the probes; None if there are none."""
        probed = self._less_constant(probed)
        combinations = probed @ self._onto_columns
        if np.abs(combinations @ self._probes[1] - probed).max(initial=0.0) > np.sqrt(_IN_SPAN):
            return None
        return np.where(np.abs(combinations) < _IN_SPAN, 0.0, combinations).T

    def _in_all_columns(self, terms: Iterable[Term], centred: bool) -> Floats:
        """The constant and the terms' cells, as combinations of the formula's columns before any was dropped.

        In `0 + f` the levels of f add up to the constant, which therefore stays when f goes.
        """
        coding, chosen = self._spec.coding, set(terms)
        constant = self._as_columns(np.ones((1, len(self._onto_columns))))
        parts = [np.empty((len(coding.names), 0)) if constant is None else constant]
        for coded in (coded for coded in coding.terms if coded.term in chosen):
            if (coded.term, centred) not in self._recoded:
                self._recoded[coded.term, centred] = self._recode(coded, centred)
            parts.append(self._recoded[coded.term, centred])
        return np.hstack(parts)

    def _recode(self, coded: CodedTerm, centred: bool) -> Floats:
        values, columns = self._probes
        cells = written_out([self._with_every_level(coded)], values, columns.shape[1])
        combinations = self._as_columns(self._centred(coded, cells) if centred else cells)
        if combinations is None:
            raise NotApplicableError(
                f"The formula has {coded.term.label} without all its lower terms, so this test would depend on which "
                "level is the reference. Add them, as * does in place of the colon."
            )
        return combinations

    def _with_every_level(self, coded: CodedTerm) -> CodedTerm:
        shapes = (self._spec.shapes[node.label] for node in coded.term.variables)
        return replace(coded, choices=tuple(range(len(shape.suffixes)) for shape in shapes))

    def _centred(self, coded: CodedTerm, of_cells: Floats) -> Floats:
        """Rows for the cells of a term, less their means along each factor that had a reference.

        A nested factor has only the cells that occur, and is centred within what holds it.
        """
        spec, cells, whole = self._spec, pd.DataFrame(of_cells), self._with_every_level(coded)
        shapes = [spec.shapes[node.label] for node in coded.term.variables]
        keys = pd.DataFrame(
            [[shape.suffixes[at] for shape, at in zip(shapes, cell, strict=True)] for cell in whole.cells()],
            columns=[node.label for node in coded.term.variables],
        )
        nested = self._fitted.typical.nested() if spec.has_gaps else NestedCells()
        plain = (
            node for node in coded.term.variables if isinstance(node, Name) or is_call(node, "factor", "as.factor")
        )
        in_nest = {node.label: node.columns[0] for node in plain if node.columns[0] in nested.columns}
        in_nest = {title: name for title, name in in_nest.items() if spec.shapes[title].is_factor}
        if in_nest:
            existing = pd.DataFrame(nested.labels, columns=list(nested.columns))[list(in_nest.values())]
            occurs = pd.MultiIndex.from_frame(keys[list(in_nest)]).isin(pd.MultiIndex.from_frame(existing))
            keys, cells = keys[occurs], cells[occurs]
        for node, choices in zip(coded.term.variables, coded.choices, strict=True):
            if choices.start > 0:
                siblings = [keys[other] for other in keys.columns.drop(node.label)]
                if node.label in in_nest:
                    siblings += [keys[node.label].map(own) for own in nested.holding(in_nest[node.label])]
                cells = cells - (cells.groupby(siblings).transform("mean") if siblings else cells.mean())
        return np.asarray(cells)

    def _as_coefficients(self, whole: Floats) -> Floats:
        """The same combinations, with each aliased column replaced by the kept ones that equal it."""
        spec = self._spec
        lost = [place for place, name in enumerate(spec.coding.names) if name in spec.aliased]
        standing_in = np.reshape([spec.aliased[spec.coding.names[place]] for place in lost], (-1, len(spec.names))).T
        kept = whole[spec.kept] + standing_in @ whole[lost]
        sizes = np.abs(whole[spec.kept]) + np.abs(standing_in) @ np.abs(whole[lost])
        return np.where(np.abs(kept) < _IN_SPAN * sizes, 0.0, kept)  # An empty cell must cancel exactly.


def _independent(columns: Floats, scales: Floats) -> Floats:
    """As many of the columns as are needed to span them all."""
    columns = columns[:, columns.any(axis=0)]
    if not columns.size:
        return columns
    scaled = columns / scales[:, None]
    triangle, order = linalg.qr(scaled / np.linalg.norm(scaled, axis=0), mode="r", pivoting=True)
    return columns[:, np.sort(order[: np.count_nonzero(np.abs(np.diag(triangle)) > _IN_SPAN)])]
