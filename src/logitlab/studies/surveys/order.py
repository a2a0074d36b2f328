"""The order of surveys in time, which decides the direction of each change."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor
from logitlab.design.dates import read_dates
from logitlab.errors import DataError

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(rf"\b({'|'.join(_MONTHS)})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])")


def in_order_of_time(surveys: Factor) -> Factor:
    """The alphabet would put "Feb 2025" before "Nov 2024", and "S10" before "S9". A categorical keeps its order."""
    labels = pd.Series(surveys.levels, dtype=object)
    if surveys.declared or labels.empty:
        return surveys
    places = _places_in_time(labels)
    order = sorted(range(len(labels)), key=places.__getitem__)
    return surveys.recoded(np.argsort(order), tuple(labels[order]))


def _places_in_time(labels: pd.Series) -> list[Any]:
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.notna().all():
        return list(numbers)
    with suppress(DataError):
        return list(read_dates(labels, ""))
    return [_place_of_text(text.lower()) for text in labels]


def _place_of_text(text: str) -> tuple[str, int, str]:
    """Its year and its month if it names them, and then the text with its numbers padded to one length."""
    year, month = _YEAR.search(text), _MONTH.search(text)
    padded = re.sub(r"\d+", lambda number: number[0].zfill(20), text)
    return year[0] if year else "", _MONTHS.index(month[1]) if month else -1, padded
