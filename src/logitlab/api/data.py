"""The public calls that read data and convert between scales."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from logitlab.errors import OptionError, warn
from logitlab.files import PathLike
from logitlab.reading.missing import NOTHING_ELSE, read_codes
from logitlab.reading.table import read_file
from logitlab.reading.types import settled_frame
from logitlab.wording import quoted


def read_table(
    path: PathLike,
    sheet: str | int | None = None,
    missing: Iterable[object] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from delimited text, a workbook (xlsx, xls, ods) or Parquet, as one file or a folder.

    Parameters
    ----------
    path : str or path
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default the first that is visible and not empty.
    missing : list, optional
        The texts or numbers that mean missing, in place of NA and NaN. Empty cells always do.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it in doubt.
    encoding : str, optional
        That of a text file, such as "cp1251" or "shift_jis". UTF-8, UTF-16 and Windows-1252 are found without it.

    Examples
    --------
    >>> _ = Path("assay.csv").write_text("Assay 3\\n\\ndose;dead\\n0,5;25%\\n1,5;60%\\n")
    >>> ll.read_table("assay.csv").to_dict("list")
    {'dose': [0.5, 1.5], 'dead': [0.25, 0.6]}
    """
    codes = read_codes(missing)
    table = read_file(path, sheet, () if codes is None else (*codes, NOTHING_ELSE), decimal, encoding, folders=True)
    if table.faults:
        raise table.faults[0]
    warn(table.notes)
    return settled_frame(table.frame)


def _numbers(values: Any) -> Any:
    """Arrays and Series of numbers as they are, so that the answer has their type."""
    if values is not None and not isinstance(values, str):
        with suppress(TypeError, ValueError, OverflowError):
            plain = np.asarray(values)
            return values if hasattr(values, "shape") and plain.dtype.kind in "biuf" else plain.astype(float)[()]
    raise OptionError(f"A number, or an array or Series of numbers, is needed here, not {quoted(values)}.")


def _probabilities(values: Any) -> Any:
    values = _numbers(values)
    if np.any((values < 0) | (values > 1)):
        raise OptionError("A probability lies between 0 and 1. Divide percentages by 100.")
    return values


def logit(probability: Any) -> Any:
    """The log-odds of a probability, or of each in an array or Series.

    Examples
    --------
    >>> float(ll.logit(0.5))
    0.0
    """
    from scipy import special

    return special.logit(_probabilities(probability))


def inverse_logit(log_odds: Any) -> Any:
    """The probability that has these log-odds.

    Examples
    --------
    >>> float(ll.inverse_logit(0))
    0.5
    """
    from scipy import special

    return special.expit(_numbers(log_odds))


def odds(probability: Any) -> Any:
    """The odds of a probability, p / (1 - p).

    Examples
    --------
    >>> float(ll.odds(0.75))
    3.0
    """
    values = _probabilities(probability)
    with np.errstate(divide="ignore"):
        return np.divide(values, 1 - values)
