"""Choosing rows by a condition, a mask or their positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Column, Factor, missing_in
from logitlab.design.expressions import Evaluator, read_columns_of
from logitlab.design.missing_codes import refuse_chosen_codes
from logitlab.design.syntax import Call, Chain, Name, Node, Parenthesized, Prefix, parse_expression
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Mask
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
    truth = _truth(parse_expression(text, frame.columns), frame, whole_table)
    if truth is None:
        raise OptionError(
            f'{option} needs a condition that is true or false, such as "year == 2020", not {quoted(text)}.'
        )
    return np.asarray(truth == _TRUE)


# In this order "and" is the least of its parts and "or" the greatest, as in R: false and unknown is false.
_FALSE, _UNKNOWN, _TRUE = 0.0, 0.5, 1.0


def _truth(node: Node, frame: pd.DataFrame, whole_table: bool, is_part: bool = False) -> Floats | None:
    """None if the expression is no condition. A number that `is_part` of one is true unless it is zero."""
    match node:
        case Parenthesized(inner=inner):
            return _truth(inner, frame, whole_table, is_part)
        case Prefix(operator="!", inner=inner):
            return np.asarray(_TRUE - np.asarray(_truth(inner, frame, whole_table, is_part=True)))
        case Chain(operators=operators) if set(operators) in ({"&"}, {"|"}):
            parts = [_truth(operand, frame, whole_table, is_part=True) for operand in node.operands]
            return np.asarray((np.min if operators[0] == "&" else np.max)(np.array(parts), axis=0))
        case Call(function="is.na", arguments=(Name() as column,)):
            return np.where(_known(read_columns_of(column, frame), len(frame)), _FALSE, _TRUE)
    columns = read_columns_of(node, frame)
    rows = np.flatnonzero(_known(columns, len(frame)))
    evaluator = Evaluator({name: own[rows] for name, own in columns.items()}, len(rows), rows, learning=whole_table)
    if not is_part and not (isinstance(value := evaluator.variable(node), Factor) and value.is_logical):
        return None
    # A missing value is in no list, whereas any other question about it has no answer.
    truth = np.full(len(frame), _FALSE if isinstance(node, Chain) and node.operators == ("%in%",) else _UNKNOWN)
    with np.errstate(all="ignore"):
        truth[rows] = np.where(evaluator.holds(node), _TRUE, _FALSE)
    return truth


def _known(columns: Mapping[str, Column], count: int) -> Mask:
    known = np.ones(count, dtype=bool)
    for column in columns.values():
        if (gaps := missing_in(column)) is not None:
            known &= ~gaps
    return known


def within_subset(given: Table, subset: str | None, missing: tuple[str, ...] | None) -> tuple[Table, list[Note]]:
    """The rows that `subset=` chooses, with gaps in place of the `missing` codes, and a note that counts them."""
    table = given.without(missing)
    if subset is None:
        return table, []
    rows = np.flatnonzero(satisfying(table.frame, subset, keyword("subset")))
    if not len(rows):
        raise DataError(f"No row meets {keyword('subset', subset)}. Check the condition.", "empty_subset")
    with table.numbering_rows():
        refuse_chosen_codes(table.frame, parse_expression(subset, table.frame.columns).columns, rows, missing)
    text = f"{keyword('subset', subset)} keeps {len(rows):,} of {counted(len(table.frame), 'row')}."
    return table.take(rows), [Note(text, "subset")]
