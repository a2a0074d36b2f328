"""The blocks in which a result is described once, for the terminal, the notebook and the report."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from logitlab.errors import Note

# These are read by their differences, so they keep a decimal even from the size at which other numbers lose theirs.
_CRITERIA = {"loglik", "deviance", "elpd", "aic", "aicc", "bic", "qaic", "qaicc", "qbic"}
_WITHOUT_DECIMALS = 1000


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Facts:
    """Named values. One whose value is None is left out."""

    items: Sequence[tuple[str, Any]]

    @property
    def shown(self) -> list[tuple[str, str]]:
        return [(name, cell(value)) for name, value in self.items if value is not None]


@dataclass(frozen=True)
class TableBlock:
    """A table. A named index is shown as its first columns; past `most` rows only the first are.

    A column of flags or remarks is left out if no row has any.
    """

    frame: pd.DataFrame
    most: int = 60
    hides_empty_flags: bool = True

    @property
    def flat(self) -> pd.DataFrame:
        return flattened(self.frame)

    @property
    def columns(self) -> list[tuple[str, list[str], bool]]:
        """Each column's heading, its cells, and whether it holds numbers."""
        return [
            (str(name), _cells(str(name), values), values.dtype.kind in "iuf" or _holds_numbers(values))
            for name, values in self.flat.head(self.most).items()
            if not (self.hides_empty_flags and name in ("extrapolated", "remark") and not values.astype(bool).any())
        ]

    @property
    def remainder(self) -> str:
        hidden = len(self.frame) - self.most
        return f"... and {hidden:,} more rows" if hidden > 0 else ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Verbatim:
    """Text whose lines and spacing matter."""

    text: str


# A plain string is a paragraph.
Block = str | Heading | Facts | TableBlock | Bullets | Verbatim


@singledispatch
def describe(result: Any) -> list[Block]:
    """The blocks that show a result, without its notes."""
    return [TableBlock(result if isinstance(result, pd.DataFrame) else result.table)]


def with_notes(blocks: list[Block], notes: Iterable[Note]) -> list[Block]:
    items = list(notes)
    return [*blocks, Heading("Notes"), Bullets(items)] if items else blocks


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def number(value: float, digits: int = 4) -> str:
    """A number to about so many significant digits, and to the unit at least."""
    if math.isnan(value):
        return ""
    if math.isinf(value) or value == 0 or not 1e-4 <= abs(value) < 1e10:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def p_value(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(value, 3)


def in_parentheses(title: str, conditions: str) -> str:
    return f"{title} ({conditions})" if conditions else title


def percent(value: float, digits: int = 3) -> str:
    return f"{float(f'{100 * value:.{digits}g}'):,.10g}%"


def cell(value: Any) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:,.0f}" if abs(float(value)) < 1e10 and value % 1 == 0 else number(float(value))
    return str(value)


def _holds_numbers(values: pd.Series) -> bool:
    return any(isinstance(value, float) and not math.isnan(value) for value in values)


def _cells(name: str, values: pd.Series) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(cell, values))
    if name == "p" or name.startswith("p_"):
        return list(map(p_value, values))
    as_typed = all(math.isnan(value) or value % 1 == 0 or float(f"{value:.6g}") == value for value in values)
    if as_typed:
        return ["" if math.isnan(value) else f"{value + 0.0:.10g}" for value in values]
    if name in _CRITERIA:
        return [f"{value:,.1f}" if _WITHOUT_DECIMALS <= abs(value) < 1e10 else cell(value) for value in values]
    return list(map(cell, values))
