"""What the fitted rows were like: the values at which predictors are held, shown and mixed.

Each figure is found when it is first needed. A saved model records them all, so that it answers as the fit did.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from logitlab.design.bases import weighted_quantiles
from logitlab.design.columns import Column, Factor, factor_of
from logitlab.design.derivatives import has_step
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Term, columns_of
from logitlab.design.new_groups import distinct_rows
from logitlab.design.sample import Sample, used_columns
from logitlab.design.spec import DesignSpec, levels_of, values_of
from logitlab.design.syntax import Node
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.cells import lies_within
from logitlab.numerics.runtime.threads import over_columns
from logitlab.reading.cells import label

# A numeric predictor with no more values than this is shown at each of them.
_FEW_VALUES = 3
_QUARTILES = np.array([0.25, 0.5, 0.75])
# A glance at this many rows tells most predictors from one with few values.
_GLANCE = 1000


@dataclass(frozen=True)
class NestedCells:
    """The combinations that occur of some factors, of which some are nested in others.

    The `columns` run from the outermost to the innermost. `labels` has one level of each for every cell, and `shares`
    the cell's share of the trials.
    """

    columns: tuple[str, ...] = ()
    labels: tuple[tuple[str, ...], ...] = ()
    shares: tuple[float, ...] = ()

    def determines(self, inner: str, outer: str) -> bool:
        """Whether each level of one column occurs with only one level of another."""
        one, other = self.columns.index(inner), self.columns.index(outer)
        return len({(cell[one], cell[other]) for cell in self.labels}) == len({cell[one] for cell in self.labels})

    def holding(self, inner: str) -> list[dict[str, str]]:
        """For each outer column that this one determines, the level that holds each of its own."""
        place = self.columns.index(inner)
        outers = (at for at, outer in enumerate(self.columns[:place]) if self.determines(inner, outer))
        return [{cell[place]: cell[outer] for cell in self.labels} for outer in outers]

    @property
    def uniquely_labelled(self) -> set[str]:
        """The columns whose nesting shows in their labels, unlike that of sites numbered 1, 2, 3 in each treatment."""
        return {name for pair in permutations(self.columns, 2) if self.determines(*pair) for name in pair}


def holders_of(spec: DesignSpec, name: str) -> list[str]:
    """The factors that the formula nests a factor in, as `treatment / site` does: it never stands without them, and
    they do without it."""
    terms = [set(term.columns) for term in spec.live_terms]
    own, others = [term for term in terms if name in term], [term for term in terms if name not in term]
    if not own:
        return []
    shared = set.intersection(*own) & set().union(*others)
    return [other for other in spec.sources if other in shared and levels_of(spec, other)]


def crossed_factors(spec: DesignSpec) -> dict[Term, list[Node]]:
    """The terms that have several factor variables, and those variables."""
    terms = [*spec.terms, *(term for group in spec.formula.groups for term in group.effects.terms)]
    factors = {term: [node for node in term.variables if spec.shapes[node.label].is_factor] for term in terms}
    return {term: own for term, own in factors.items() if len(own) > 1}


class FittedRows(NamedTuple):
    """The rows, and how many of the population's trials each stands for. `whole` is False for a sample of them."""

    frame: pd.DataFrame
    sample: Sample
    weights: Floats
    whole: bool = True


@dataclass
class Recorded:
    """By predictor, its values if they are few and its quartiles; by factor variable, its levels' shares; and by term
    of several factors, the shares of their combinations."""

    few_values: dict[str, tuple[float, ...]] = field(default_factory=dict)
    quartiles: dict[str, tuple[float, ...]] = field(default_factory=dict)
    shares: dict[str, tuple[float, ...]] = field(default_factory=dict)
    value_shares: dict[str, tuple[float, ...]] = field(default_factory=dict)
    nested: NestedCells | None = None


class Typical:
    """Answers from what is `recorded`, and otherwise from the `rows` if there are any."""

    def __init__(self, spec: DesignSpec, recorded: Recorded, rows: FittedRows | None) -> None:
        self._spec, self._rows = spec, rows
        self._known = recorded if rows is None else Recorded()

    def _columns(self, rows: FittedRows, names: Iterable[str]) -> Mapping[str, Column]:
        return used_columns(self._spec, rows.sample, rows.frame, names).columns

    def few_values(self, name: str) -> tuple[float, ...]:
        """A numeric predictor's values if it has up to three; otherwise none."""
        if name not in self._known.few_values and self._rows is not None:
            column = np.asarray(self._columns(self._rows, [name])[name])
            few = len(np.unique(column[:_GLANCE])) <= _FEW_VALUES and len(distinct := pd.unique(column)) <= _FEW_VALUES
            self._known.few_values[name] = tuple(sorted(distinct.tolist())) if few else ()
        return self._known.few_values.get(name, ())

    def quartiles(self, name: str) -> tuple[float, ...] | None:
        if name not in self._known.quartiles and self._rows is not None:
            column, weights = np.asarray(self._columns(self._rows, [name])[name]), self._rows.weights
            found = weighted_quantiles(column, _QUARTILES, None if (weights == 1).all() else weights)
            self._known.quartiles[name] = tuple(found.tolist())
        return self._known.quartiles.get(name)

    def shares(self, node: Node) -> Floats | None:
        """The share of the trials that each level of a factor variable has."""
        return self._shares(node.label, [node])

    def joint_shares(self, term: Term, wanted: Iterable[Node]) -> Floats | None:
        """The same for the combinations of some of a term's factor variables, with one axis for each."""
        nodes = crossed_factors(self._spec)[term]
        shares, others = self._shares(term.label, nodes), set(nodes) - set(wanted)
        return None if shares is None else shares.sum(axis=tuple(map(nodes.index, others)))

    def _shares(self, title: str, nodes: Sequence[Node]) -> Floats | None:
        spec, rows = self._spec, self._rows
        sizes = [len(spec.shapes[node.label].suffixes) for node in nodes]
        if title not in self._known.shares and rows is not None and rows.whole:
            evaluator = Evaluator(self._columns(rows, columns_of(nodes)), rows.sample.rows, constants=spec.constants)
            codes = [cast(Factor, factor).codes for factor in values_of(spec, evaluator, nodes).values()]
            totals = np.bincount(np.ravel_multi_index(codes, sizes), rows.weights, math.prod(sizes))
            self._known.shares[title] = tuple((totals / rows.weights.sum()).tolist())
        return np.reshape(self._known.shares[title], sizes) if title in self._known.shares else None

    def separate_values(self, name: str) -> list[Any] | None:
        """The values over which a predictor is mixed one by one, where mixing one factor's columns would not do.

        That is so for a factor that also stands in other variables, and for a number with few values in a condition.
        """
        spec = self._spec
        nodes, levels = [node for node in spec.formula.variables if name in node.columns], levels_of(spec, name)
        if len(nodes) == 1 and spec.shapes[nodes[0].label].is_factor and len(nodes[0].columns) == 1:
            return None
        if levels is None and any(has_step(node, name) for node in nodes):
            return list(self.few_values(name)) or None
        return levels

    def shares_of_values(self, name: str) -> Floats | None:
        """The share of the trials that each of the `separate_values` has."""
        rows, values = self._rows, self.separate_values(name)
        if name not in self._known.value_shares and values is not None and rows is not None and rows.whole:
            column = self._columns(rows, [name])[name]
            factor = (column if isinstance(column, Factor) else factor_of(column)).on_levels(tuple(map(label, values)))
            self._known.value_shares[name] = tuple((factor.counts(rows.weights) / rows.weights.sum()).tolist())
        return np.array(self._known.value_shares[name]) if name in self._known.value_shares else None

    def nested(self) -> NestedCells:
        if self._known.nested is None and self._rows is not None:
            self._known.nested = self._find_nested(self._rows) if self._spec.has_gaps else NestedCells()
        return self._known.nested or NestedCells()

    def _find_nested(self, rows: FittedRows) -> NestedCells:
        """One factor is nested in another if each of its levels occurs with only one of the other's, or if the
        formula says so and some of their combinations do not occur."""
        spec = self._spec
        names = [name for name in spec.sources if levels_of(spec, name) and name not in spec.idle_columns]
        factors = {
            name: column if isinstance(column, Factor) else factor_of(column)
            for name, column in self._columns(rows, names).items()
        }

        def is_nested(inner: str, outer: str) -> bool:
            both = [factors[inner], factors[outer]]
            if outer in holders_of(spec, inner):
                occurring = len(distinct_rows(both, rows.sample.rows)[0])
                return occurring < math.prod(int(np.count_nonzero(factor.counts())) for factor in both)
            return lies_within(*(factor.codes for factor in both))

        pairs = [pair for pair in permutations(names, 2) if is_nested(*pair)]
        depth = Counter(inner for inner, _ in pairs)
        involved = (name for name in names if any(name in pair for pair in pairs))
        columns = tuple(sorted(involved, key=lambda name: (depth[name], len(factors[name].levels))))
        if not columns:
            return NestedCells()
        examples, cells = distinct_rows([factors[name] for name in columns], rows.sample.rows)
        labels = tuple(tuple(factors[name].levels[factors[name].codes[row]] for name in columns) for row in examples)
        return NestedCells(columns, labels, tuple((np.bincount(cells, rows.weights) / rows.weights.sum()).tolist()))

    def recorded(self) -> Recorded:
        """All the figures."""
        spec = self._spec
        numeric = [name for name in spec.sources if levels_of(spec, name) is None]
        count = 0 if self._rows is None else self._rows.sample.rows
        over_columns(lambda name: self.few_values(name) or self.quartiles(name), numeric, count)
        for node in spec.formula.variables:
            if spec.shapes[node.label].is_factor:
                self.shares(node)
        for term, nodes in crossed_factors(spec).items():
            self.joint_shares(term, nodes)
        for name in spec.sources:
            self.shares_of_values(name)
        self.nested()
        return self._known
