"""Columns that the fitted rows cannot tell apart, and what can be estimated all the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from logitlab.design.coding import Coding, Shape
from logitlab.design.formula import Term
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.linalg.matrix import Design

# A row obeys a dependence among columns if it misses it by no more than this share of its terms.
RELATION_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Dependences:
    """Each row of `relations` times a fitted row of the whole design is zero.

    A term that lost all its columns is simply left out of the model, as if the formula did not have it: `dropped` lists
    those terms. That cannot be said of a term that lost only some; nor of an interaction with a factor, whose lost
    columns are cells without data; nor of a predictor that other terms still use, if another predictor stands in for
    it. Their relations are `binding`: a row that breaks one cannot be estimated.
    """

    relations: Floats
    binding: Mask
    dropped: tuple[Term, ...]

    @staticmethod
    def of(coding: Coding, shapes: Mapping[str, Shape], aliased: Mapping[str, Sequence[float]]) -> "Dependences":
        lost = np.array([name in aliased for name in coding.names])
        relations = np.zeros((len(aliased), len(lost)))
        for relation, column in zip(relations, np.flatnonzero(lost), strict=True):
            relation[~lost], relation[column] = aliased[coding.names[column]], -1.0
        whole = [coded for coded in coding.terms if lost[coded.columns].all() and not _has_cells(coded.term, shapes)]
        in_use = {name for coded in coding.terms if coded not in whole for name in coded.term.columns}
        binding, dropped = lost.copy(), []
        for coded in whole:
            involved = np.asarray(relations[np.isin(np.flatnonzero(lost), coded.columns)].any(axis=0))
            standing_in = {
                name for other in coding.terms if involved[other.columns].any() for name in other.term.columns
            }
            if in_use.isdisjoint(coded.term.columns) or standing_in <= set(coded.term.columns):
                binding[coded.columns] = False
                dropped.append(coded.term)
        return Dependences(relations, binding[lost], tuple(dropped))

    def broken(self, design: Design) -> tuple[Mask, Mask]:
        """Of the rows of a whole design, those that break any relation, and those that break a binding one."""
        unsupported, inestimable = np.zeros((2, design.rows), dtype=bool)
        sizes = Design.of(np.abs(design.dense), design.positions, design.codes, design.width)
        for relation, binding in zip(self.relations, self.binding, strict=True):
            broken = np.abs(design.times(relation)) > RELATION_TOLERANCE * sizes.times(np.abs(relation))
            unsupported |= broken
            if binding:
                inestimable |= broken
        return unsupported, inestimable


def _has_cells(term: Term, shapes: Mapping[str, Shape]) -> bool:
    return len(term.variables) > 1 and any(shapes[node.label].is_factor for node in term.variables)
