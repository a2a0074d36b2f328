"""Where each smooth lies among a design's columns, with its penalties. This is all that a fit knows of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitlab.design.coding import Coding, Shape, smooth_labels
from logitlab.design.formula import Term
from logitlab.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class SmoothBlock:
    """One curve or surface. A `term` with `by=` has one for each `level`.

    `penalties` has a row for each smoothing parameter, and an entry for each of the `columns`.
    """

    label: str
    term: Term
    level: str | None
    columns: Ints
    penalties: Floats


def blocks_of(coding: Coding, shapes: Mapping[str, Shape], constants: Mapping[str, Any]) -> tuple[SmoothBlock, ...]:
    """Among all the columns of a coding."""
    blocks, variables = [], [node for coded in coding.terms for node in coded.term.variables]
    for coded in coding.terms:
        term = coded.term
        if term.smooth is not None:
            labels, penalties = smooth_labels(term, shapes, variables), constants[term.smooth.label].penalties
            levels = [None] if term.by is None else shapes[term.by.label].suffixes
            columns = np.array(coded.columns, np.intp).reshape(len(labels), -1)
            for label, level, own in zip(labels, levels, columns, strict=True):
                blocks.append(SmoothBlock(label, term, level, own, penalties))
    return tuple(blocks)


def within_columns(blocks: Iterable[SmoothBlock], columns: Ints) -> tuple[SmoothBlock, ...]:
    """The same smooths in a design that keeps only these columns, which are in rising order."""
    kept = ((block, np.isin(block.columns, columns)) for block in blocks)
    return tuple(
        replace(block, columns=np.searchsorted(columns, block.columns[own]), penalties=block.penalties[:, own])
        for block, own in kept
        if block.penalties[:, own].any()
    )


def penalty_rows(blocks: Iterable[SmoothBlock], width: int) -> Floats:
    """One row for each smoothing parameter, with an entry for every column of the design."""
    rows = [np.zeros((0, width))]
    for block in blocks:
        rows.append(np.zeros((len(block.penalties), width)))
        rows[-1][:, block.columns] = block.penalties
    whole = np.vstack(rows)
    return np.asarray(whole[whole.any(axis=1)])


def is_penalized(blocks: Iterable[SmoothBlock], width: int) -> Mask:
    """For each column of the design."""
    return np.asarray(penalty_rows(blocks, width).any(axis=0))
