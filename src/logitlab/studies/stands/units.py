"""Sets of rows that share their labels: the stands in which trees compete, or what survivors are summed by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, find_column, missing_in, read_labels
from logitlab.design.new_groups import distinct_rows
from logitlab.errors import DataError
from logitlab.messages import ROWS
from logitlab.numerics.arrays import Codes, Mask
from logitlab.wording import quoted


@dataclass(frozen=True)
class Units:
    """The distinct `labels` of some columns, and how to find a row among them."""

    labels: pd.DataFrame
    levels: dict[str, tuple[str, ...]]
    codes: pd.MultiIndex | None

    @staticmethod
    def learned(frame: pd.DataFrame, names: Sequence[str]) -> "Units":
        factors = {name: complete_labels(frame, name).without_unused() for name in names}
        examples, _ = distinct_rows(list(factors.values()), len(frame))
        columns = {name: find_column(frame, name).array[examples] for name in factors}
        codes = pd.MultiIndex.from_arrays([f.codes[examples] for f in factors.values()]) if len(factors) > 1 else None
        levels = {name: factor.levels for name, factor in factors.items()}
        return Units(pd.DataFrame(columns, range(len(examples))), levels, codes)

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.levels)

    def find(self, frame: pd.DataFrame) -> Codes:
        """Each row's unit, or -1 if it has none."""
        codes = [read_labels(frame, name).on_levels(levels).codes for name, levels in self.levels.items()]
        if self.codes is not None:
            return np.asarray(self.codes.get_indexer(pd.MultiIndex.from_arrays(codes)), np.int32)
        return codes[0] if codes else np.zeros(len(frame), np.int32)

    def of(self, frame: pd.DataFrame) -> Codes:
        """Each row's unit, which it must have."""
        codes = self.find(frame)
        if codes.min(initial=0) >= 0:
            return codes
        for name in self.levels:
            complete_labels(frame, name)
        raise DataError(
            f"The {' and '.join(self.levels)} in {ROWS} did not occur at the start. Add rows only to groups that "
            "are being projected.",
            "unseen_level",
            columns=self.levels,
            rows=np.flatnonzero(codes < 0),
        )


def complete_labels(frame: pd.DataFrame, name: str, needed: Mask | bool = True) -> Factor:
    return complete(name, read_labels(frame, name), needed)


def complete(name: str, factor: Factor, needed: Mask | bool = True) -> Factor:
    if (gaps := missing_in(factor)) is not None and (gaps & needed).any():
        raise incomplete(name, gaps & needed)
    return factor


def incomplete(name: str, gaps: Any) -> DataError:
    return DataError(
        f"{quoted(name)} is missing in {ROWS}, and leaving those out would make the totals too small. Fill in the "
        "cells, or remove the rows.",
        "missing_values",
        columns=[name],
        rows=np.flatnonzero(gaps),
    )


def with_columns(frame: pd.DataFrame, values: dict[str, Any]) -> pd.DataFrame:
    """The frame with new values in some of its columns, however their headers are padded."""
    return frame.assign(**{str(find_column(frame, name).name): own for name, own in values.items()})
