"""One design that holds the columns of several models, so that the same rows can be put to all of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from logitlab.design.aliasing import Dependences
from logitlab.design.coding import Coding, code_terms
from logitlab.design.formula import Formula, Term, Terms
from logitlab.design.spec import DesignSpec, Labelled, Measured, Predictors
from logitlab.errors import DataError
from logitlab.numerics.arrays import Floats, Ints

T = TypeVar("T")


class Place(NamedTuple):
    """Where one model lies in the joint design.

    `columns` are those of its coefficients, and `groups` its group terms. An offset that only some models have is a
    column too: `offsets` has a 1 for each of this model's, and is otherwise 0.
    """

    columns: Ints
    offsets: Floats
    groups: tuple[int, ...]

    def predictors(self, joint: Predictors) -> Predictors:
        """The same rows, as this model takes them."""
        offset = joint.design.times(self.offsets, joint.offset) if self.offsets.any() else joint.offset
        return Predictors(joint.design.select(self.columns), offset, tuple(joint.groups[at] for at in self.groups))

    def coefficients(self, own: Floats) -> Floats:
        """Sets of this model's coefficients, as the sets of joint ones that give the same linear predictor."""
        joint = np.tile(self.offsets, (len(own), 1))
        joint[:, self.columns] = own
        return joint


@dataclass(frozen=True)
class JointSpec(DesignSpec):
    """It has every term of the `members`, with a column for every level, so each member's columns are among them.

    No column is dropped. `aliased` names those that some member dropped, and a row that any member cannot estimate
    cannot be estimated.
    """

    members: tuple[DesignSpec, ...] = ()

    @staticmethod
    def of(members: Sequence[DesignSpec]) -> "JointSpec":
        spec = JointSpec(
            "",
            tuple(dict.fromkeys(name for own in members for name in own.dot)),
            _merged_sources(members),
            _merged(own.shapes for own in members),
            _merged(own.constants for own in members),
            _merged(own.group_levels for own in members),
            {name: () for own in members for name in own.aliased},
            tuple(members),
            between_sets=tuple(dict.fromkeys(name for own in members for name in own.between_sets)),
        )
        return replace(spec, text=spec.formula.rewritten())

    @cached_property
    def formula(self) -> Formula:
        formulas = [own.formula for own in self.members]
        offsets = {node.label: node for own in formulas for node in own.offsets}
        shared = set(offsets).intersection(*({node.label for node in own.offsets} for own in formulas))
        terms = {term.parts: term for own in reversed(formulas) for term in own.fixed.terms}
        in_order = dict.fromkeys(term.parts for own in formulas for term in own.fixed.terms)
        fixed = sorted((terms[parts] for parts in in_order), key=lambda term: len(term.variables))
        fixed += [Term((node,)) for label, node in offsets.items() if label not in shared]
        return Formula(
            self.text,
            formulas[0].response,
            Terms(True, tuple(fixed)),
            tuple(node for label, node in offsets.items() if label in shared),
            tuple({group.text: group for own in formulas for group in own.groups}.values()),
            formulas[0].strata,
        )

    @cached_property
    def coding(self) -> Coding:
        # A variable that is not a factor keeps a column for each of its suffixes.
        shapes = {label: replace(shape, is_factor=False) for label, shape in self.shapes.items()}
        return code_terms(self.formula.fixed, shapes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    @cached_property
    def kept(self) -> Ints:
        return np.arange(len(self.names))

    @cached_property
    def _column_of(self) -> dict[frozenset[tuple[str, int]], int]:
        return {key: column for column, key in enumerate(self.coding.keys)}

    def _all_columns_of(self, member: DesignSpec) -> Ints:
        return np.array([self._column_of[key] for key in member.coding.keys], np.intp)

    @cached_property
    def places(self) -> tuple[Place, ...]:
        groups = [group.text for group in self.formula.groups]
        places = []
        for member in self.members:
            offsets = np.zeros(len(self.names))
            for node in member.formula.offsets:
                if (key := frozenset([(node.label, 0)])) in self._column_of:
                    offsets[self._column_of[key]] = 1.0
            own_groups = tuple(groups.index(group.text) for group in member.formula.groups)
            places.append(Place(self._all_columns_of(member)[member.kept], offsets, own_groups))
        return tuple(places)

    @cached_property
    def dependences(self) -> Dependences:
        """Those of all the members."""
        rows = [np.zeros((0, len(self.names) + 1))]
        for member in self.members:
            if member.aliased:
                own = np.zeros((len(member.aliased), len(self.names) + 1))
                own[:, self._all_columns_of(member)] = member.dependences.relations
                own[:, -1] = member.dependences.binding
                rows.append(own)
        distinct = np.unique(np.vstack(rows), axis=0)
        live = {term.parts for member in self.members for term in member.live_terms}
        stated = {term.parts for member in self.members for term in member.terms}
        dropped = tuple(term for term in self.terms if term.parts in stated - live)
        return Dependences(np.ascontiguousarray(distinct[:, :-1]), distinct[:, -1] > 0, dropped)


def _merged_sources(members: Sequence[DesignSpec]) -> dict[str, Measured | Labelled]:
    """A year that is a number in one model and factor(year) in another is a number, as in one formula with both."""
    numbers = _merged({name: one for name, one in own.sources.items() if isinstance(one, Measured)} for own in members)
    return _merged({name: numbers.get(name, one) for name, one in own.sources.items()} for own in members)


def _merged(tables: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for table in tables:
        for name, value in table.items():
            if merged.setdefault(name, value) != value:
                raise read_differently(name)
    return merged


def read_differently(name: str) -> DataError:
    return DataError(
        f"{name} does not have the same values or levels in all these fits, so one row cannot be put to all of them. "
        "Fit all to one table, and give a changed column a new name.",
        "different_columns",
    )
