"""Choosing rows by a condition, a mask or their positions."""

from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, missing_in
from logitlab.design.expressions import Evaluator, read_columns_of
from logitlab.design.syntax import parse_expression
from logitlab.errors import OptionError, quoted
from logitlab.numerics.arrays import Mask


def rows_where(frame: pd.DataFrame, rows: Any, option: str) -> Mask:
    """A mask over the frame. A condition does not hold where it cannot be told."""
    if isinstance(rows, str):
        return _satisfying(frame, rows, option)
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


def _satisfying(frame: pd.DataFrame, text: str, option: str) -> Mask:
    node = parse_expression(text)
    columns = read_columns_of(node, frame)
    known = np.ones(len(frame), dtype=bool)
    for column in columns.values():
        known &= True if (gaps := missing_in(column)) is None else ~gaps
    rows = np.flatnonzero(known)
    value = Evaluator({name: own[rows] for name, own in columns.items()}, len(rows), rows, learning=True).variable(node)
    if not (isinstance(value, Factor) and value.is_logical):
        raise OptionError(
            f'{option} needs a condition that is true or false, such as "year == 2020", not {quoted(text)}.'
        )
    known[rows] = value.spread([level == "TRUE" for level in value.levels], False)
    return known
