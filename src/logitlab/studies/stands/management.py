"""Growth, thinning and ingrowth, as options state them: by numbers, or by expressions in the formula's language."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arguments import require_fraction
from logitlab.design.columns import find_column, has_column
from logitlab.design.conditions import satisfying
from logitlab.design.expressions import Evaluator, read_columns_of
from logitlab.design.syntax import Node, parse_expression
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import label
from logitlab.reading.table import as_table
from logitlab.studies.stands.units import Units, with_columns
from logitlab.wording import listing, quoted

# In an expression, this is the number of the period, from 1.
PERIOD = "period"
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,\d+\s*")
# Recruits of one kind are split into at most so many rows, which then live or die on their own.
_MOST_PARTS = 1000


@dataclass(frozen=True)
class Amount:
    """A number for each row: a fixed one, or the value of an expression."""

    source: float | Node

    @staticmethod
    def read(option: str, value: Any, frame: pd.DataFrame) -> "Amount":
        if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
            raise OptionError(f"{keyword(option)} takes one amount, with a decimal point, and not {quoted(value)}.")
        if isinstance(value, str):
            node = parse_expression(value, frame.columns)
            return Amount(node if node.columns else float(Amount(node).of(frame.iloc[:1], 1)[0]))
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return Amount(float(value))
        raise OptionError(
            f'{keyword(option)} takes a number or an expression such as "0.1 * dbh", not {quoted(value)}.'
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return () if isinstance(self.source, float) else tuple(self.source.columns)

    @property
    def is_negative(self) -> bool:
        return isinstance(self.source, float) and self.source < 0

    def of(self, frame: pd.DataFrame, period: int, whole_table: bool = False) -> Floats:
        """In a `whole_table`, a label that no row has is taken for a slip."""
        if isinstance(self.source, float) or not len(frame):
            return np.full(len(frame), self.source if len(frame) else 0.0)
        evaluator = Evaluator(read_columns_of(self.source, _dated(frame, period)), len(frame), learning=whole_table)
        with np.errstate(all="ignore"):
            values = np.broadcast_to(evaluator.number(self.source), len(frame))
        return evaluator.finite(self.source, values.astype(np.float64))


def _dated(frame: pd.DataFrame, period: int) -> pd.DataFrame:
    return frame.assign(**{PERIOD: float(period)})


def read_growth(grow: Mapping[Any, Any], frame: pd.DataFrame, amounts: str) -> dict[str, Amount]:
    """What each column gains in a period."""
    growth = {}
    for name, value in dict(grow).items():
        start, growth[name] = read_amounts(frame, find_column(frame, name).name), Amount.read("grow", value, frame)
        if name == amounts:
            raise OptionError(
                f"{quoted(name)} counts the trees, so it cannot grow. Use {keyword('thin')} or {keyword('ingrowth')}."
            )
        if name in growth[name].columns and (start > 0).all() and (growth[name].of(frame, 1) >= start).all():
            raise OptionError(
                f"{keyword('grow')} takes what a column gains in a period, and {quoted(value)} would at least double "
                f"{name} each time. For a growth of 5%, write {keyword('grow', {name: f'0.05 * {name}'})}."
            )
    return growth


def grown(frame: pd.DataFrame, growth: Mapping[str, Amount], period: int) -> pd.DataFrame:
    """Every gain is computed from the values at the start of the period."""
    return with_columns(
        frame, {name: read_amounts(frame, name) + own.of(frame, period) for name, own in growth.items()}
    )


@dataclass(frozen=True)
class Thinning:
    """The `share` that is removed, at the start of a period, of each row that meets the `condition`."""

    share: Amount
    condition: str | None
    columns: tuple[str, ...]

    @staticmethod
    def read(thin: Any, where: Any, frame: pd.DataFrame) -> "Thinning | None":
        if where is not None and (thin is None or not isinstance(where, str)):
            raise OptionError(
                f'{keyword("thin_where")} takes a condition such as "dbh < 10", and goes with {keyword("thin")}, the '
                "share of those trees to remove."
            )
        if thin is None:
            return None
        share = Amount.read("thin", thin, frame)
        if isinstance(share.source, float):
            require_fraction("thin", share.source, ends=True)
        tested = () if where is None else parse_expression(where, frame.columns).columns
        return Thinning(share, where, (*share.columns, *tested))

    def shares(self, frame: pd.DataFrame, period: int, whole_table: bool = False) -> Floats:
        chosen = np.ones(len(frame), dtype=bool)
        if self.condition is not None and len(frame):
            chosen = satisfying(_dated(frame, period), self.condition, keyword("thin_where"), whole_table)
        shares = np.zeros(len(frame))
        shares[chosen] = self.share.of(frame[chosen], period, whole_table and self.condition is None)
        if (shares > 1).any():
            raise OptionError(
                f"{keyword('thin')} is a share of at most 1 (write 30% as 0.3), but comes to {shares.max():.3g}."
            )
        return np.maximum(shares, 0.0)


@dataclass(frozen=True)
class Ingrowth:
    """The trees that join at the end of each period.

    `kinds` has a row for each kind of recruit in each of its `homes` among the `stands`, with its `weights`. Those are
    numbers of trees, or else shares of the `number` in a stand. `examples` has each stand's own columns at the start.
    """

    stands: Units
    examples: pd.DataFrame
    kinds: pd.DataFrame
    homes: Any
    weights: Floats
    number: Amount | None

    @staticmethod
    def read(ingrowth: Any, recruits: Any, frame: pd.DataFrame, stands: Units, amounts: str) -> "Ingrowth":
        kinds = pd.DataFrame(index=[0]) if recruits is None else as_table(recruits).frame
        number = None if ingrowth is None else Amount.read("ingrowth", ingrowth, frame)
        if not len(kinds) or (number is None and not has_column(kinds, amounts)):
            raise OptionError(
                f"{keyword('recruits')} describes the new trees, in a row for each kind. Say how many join a stand in "
                f"a period with {keyword('ingrowth')}, or in a column {quoted(amounts)}."
            )
        weights = read_amounts(kinds, amounts) if has_column(kinds, amounts) else np.ones(len(kinds))
        if not ((weights >= 0) & (weights < 1e15)).all() or (number is not None and number.is_negative):
            raise OptionError(f"The numbers of recruits must be zero or more. Check {keyword('ingrowth')}.")
        if stands.names and all(has_column(kinds, name) for name in stands.names):
            rows, homes = np.arange(len(kinds)), stands.of(kinds)
        else:
            homes, rows = np.divmod(np.arange(stands.count * len(kinds)), len(kinds))
        weights = weights[rows]
        if number is not None:
            weights = weights / np.maximum(np.bincount(homes, weights), 1e-300)[homes]
        own = {str(find_column(frame, name).name): name for name in kinds if name not in (*stands.names, amounts)}
        described = pd.DataFrame({name: find_column(kinds, given).array[rows] for name, given in own.items()})
        examples = _of_whole_stands(frame.drop(columns=str(find_column(frame, amounts).name)), stands)
        if number is not None and (
            varying := [n for n in number.columns if n != PERIOD and not has_column(examples, n)]
        ):
            raise OptionError(
                f"{keyword('ingrowth')} is a number for a whole stand, so it cannot depend on {quoted(varying[0])}."
            )
        return Ingrowth(stands, examples, described, homes, weights, number)

    def require(self, names: Iterable[str]) -> None:
        """Refuse recruits that would lack any of these columns."""
        for name in self.kinds.columns:
            if (gaps := self.kinds[name].isna()).any() and name in names:
                raise DataError(f"{quoted(name)} is missing in some rows of {keyword('recruits')}. Fill in the cells.")
        gaps = [name for name in names if not has_column(self.kinds, name) and not has_column(self.examples, name)]
        if gaps:
            raise OptionError(
                f"Trees differ in {listing(map(quoted, gaps))}, so say what the new ones have, as in "
                f"{keyword('recruits', dict.fromkeys(gaps, '...'))}."
            )

    def recruits(self, frame: pd.DataFrame, period: int) -> tuple[pd.DataFrame, Floats]:
        """The new rows, which take their stand's own columns as they are now, and how many trees each stands for."""
        present, places = np.unique(self.stands.of(frame), return_index=True)
        now = frame.iloc[places].reindex(columns=self.examples.columns).set_axis(present)
        if len(present) < self.stands.count:
            now = pd.concat([now, self.examples.drop(index=present)]).sort_index() if len(now) else self.examples
        numbers = self.weights
        if self.number is not None:
            numbers = numbers * np.maximum(self.number.of(now, period), 0.0)[self.homes]
        rows = now.iloc[self.homes].reset_index(drop=True)
        for name, values in self.kinds.items():
            holds_text = name in frame.columns and frame[name].dtype.kind not in "iufbM"
            rows[name] = values.map(label, na_action="ignore") if holds_text else values
        return rows, numbers


def _of_whole_stands(frame: pd.DataFrame, stands: Units) -> pd.DataFrame:
    """One row a stand, with the columns in which its trees never differ."""
    codes = stands.of(frame)
    _, first = np.unique(codes, return_index=True)
    alike = [column.iloc[first[codes]].array.equals(column.array) for _, column in frame.items()]
    return frame.iloc[first, np.flatnonzero(alike)].reset_index(drop=True)


def in_parts(rows: pd.DataFrame, numbers: Floats, size: float) -> tuple[pd.DataFrame, Floats]:
    """The same trees in rows that stand for about `size` each."""
    parts = np.clip(np.rint(numbers / size), 1, _MOST_PARTS).astype(np.intp)
    return rows.iloc[np.repeat(np.arange(len(rows)), parts)], np.repeat(numbers / parts, parts)
