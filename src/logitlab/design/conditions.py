"""Choosing rows by a condition, a mask or their positions."""

from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, missing_in
from logitlab.design.expressions import Evaluator, read_columns_of
from logitlab.design.syntax import Chain, parse_expression
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Mask
from logitlab.reading.table import Table
from logitlab.wording import counted, quoted


def rows_where(frame: pd.DataFrame, rows: Any, option: str) -> Mask:
    """A mask over the frame. A condition does not hold where it cannot be told."""
    if isinstance(rows, str):
        return satisfying(frame, rows, option)
    if isinstance(rows, pd.Series) and not rows.index.equals(frame.index) and set(rows.index) == set(frame.index):
        rows = rows.reindex(frame.index) if rows.index.is_unique else rows
    given = np.asarray(rows)
    if given.dtype == bool and given.shape == (len(frame),):
        return given
    # As many zeros and ones as there are rows can only be meant as a mask.
    if given.dtype.kind in "iu" and given.shape == (len(frame),) and np.isin(given, (0, 1)).all():
        return np.asarray(given == 1)
    if given.dtype.kind in "iu" and given.ndim == 1 and ((given >= 0) & (given < len(frame))).all():
        return np.isin(np.arange(len(frame)), given)
    raise OptionError(
        f'{option} takes a condition such as "year == 2020", one true or false for each of the {len(frame):,} rows, '
        "or the rows' positions counted from 0."
    )


def satisfying(frame: pd.DataFrame, text: str, option: str, whole_table: bool = True) -> Mask:
    """The rows where a condition holds. In a `whole_table`, a label that no row has is taken for a slip."""
    node = parse_expression(text, frame.columns)
    columns = read_columns_of(node, frame)
    known = np.ones(len(frame), dtype=bool)
    for column in columns.values():
        if (gaps := missing_in(column)) is not None:
            known &= ~gaps
    rows = np.flatnonzero(known)
    evaluator = Evaluator({name: own[rows] for name, own in columns.items()}, len(rows), rows, learning=whole_table)
    value = evaluator.variable(node)
    if not (isinstance(value, Factor) and value.is_logical):
        raise OptionError(
            f'{option} needs a condition that is true or false, such as "year == 2020", not {quoted(text)}.'
        )
    holds = np.zeros(len(frame), dtype=bool)
    holds[rows] = value.spread([level == "TRUE" for level in value.levels], False)
    if not known.all() and isinstance(node, Chain) and set(node.operators) == {"|"}:
        for operand in node.operands:  # Either of two conditions may hold where the other cannot be told.
            holds |= satisfying(frame, operand.label, option, whole_table=False)
    return holds


def within_subset(table: Table, subset: str | None) -> tuple[Table, list[Note]]:
    """The rows that `subset=` chooses, and a note that counts them."""
    if subset is None:
        return table, []
    rows = np.flatnonzero(satisfying(table.frame, subset, keyword("subset")))
    if not len(rows):
        raise DataError(f"No row meets {keyword('subset', subset)}. Check the condition.", "empty_subset")
    text = f"{keyword('subset', subset)} keeps {len(rows):,} of {counted(len(table.frame), 'row')}."
    return table.take(rows), [Note(text, "subset")]
