"""Telling the censuses of a stand apart, and noticing a table that holds several without saying so."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, has_column, read_labels
from logitlab.design.new_groups import distinct_rows
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, LogitlabError
from logitlab.numerics.arrays import Floats, Ints
from logitlab.studies.stands.units import complete_labels
from logitlab.studies.visits.times import read_times, require_times

# Dates in a stand that follow each other within so many days belong to one census.
DAYS_OF_A_CENSUS = 60
_YEARS, _SPREADSHEET_DAYS = (1800, 2200), (10_000, 100_000)
_TIME_WORD = "(year|yr|census|visit|period|time|date|(re)?meas(ure|urement)?|inv(entory)?|survey|cycle|occasion)"
_TIME_NAME = re.compile(rf"{_TIME_WORD}([ _.]?({_TIME_WORD}|no|nr|num|number|id))?", re.IGNORECASE)
# A second census has at least this share of the rows of the largest.
_SMALLEST_CENSUS = 0.25
# Trees that recur are looked for in the largest stands, up to about so many rows, and in so many columns.
_ROWS_SEARCHED, _COLUMNS_SEARCHED = 3000, 30
# From one census to the next most trees are thicker and few thinner, and their order hardly changes.
_MOST_GROW, _FEW_SHRINK, _LEAST_CORRELATION, _FEWEST_PAIRS = 0.6, 0.15, 0.8, 8


class Censuses(NamedTuple):
    """Each row's census. Those of a stand are numbered in a row, in the order of their `times` if those are known."""

    codes: Ints
    times: Floats | None
    joins_dates: bool = False


def read_censuses(frame: pd.DataFrame, stand: Ints, name: str) -> Censuses:
    labels = complete_labels(frame, name)
    if not any(level[:1].isdigit() or level[-4:].isdigit() for level in labels.levels) or _are_names(frame, name):
        return Censuses(np.unique(stand * len(labels.levels) + labels.codes, return_inverse=True)[1], None)
    (times,), are_dates = read_times(frame, [name], None)
    require_times(times, name)
    reach = 0.0
    if are_dates or _lie_within(times, _SPREADSHEET_DAYS):
        reach = DAYS_OF_A_CENSUS
    elif _lie_within(times, _YEARS):
        reach = DAYS_OF_A_CENSUS / 365.25
    order = np.lexsort((times, stand))
    gaps, is_same_stand = np.diff(times[order]), np.diff(stand[order]) == 0
    is_same = is_same_stand & (gaps <= reach)
    codes = np.empty(len(order), np.intp)
    codes[order] = np.cumsum(np.append(False, ~is_same))
    return Censuses(codes, np.bincount(codes, times) / np.bincount(codes), bool((is_same & (gaps > 0)).any()))


def _are_names(frame: pd.DataFrame, name: str) -> bool:
    """Whether the times are labels such as "spring 2020", and neither numbers nor dates."""
    try:
        read_times(frame, [name], None)
    except DataError:
        return all(level[:1].isalpha() for level in read_labels(frame, name).levels)
    return False


def _lie_within(times: Floats, span: tuple[int, int]) -> bool:
    return bool(span[0] < times.min() and times.max() < span[1])


def named_time(frame: pd.DataFrame, stand: Ints, not_these: Sequence[str]) -> str | None:
    """A column that is named like a time, and divides some stand into two or more large parts."""
    for name in map(str, frame.columns):
        if name in not_these or not _TIME_NAME.fullmatch(name.strip()):
            continue
        with suppress(LogitlabError):
            known = np.flatnonzero(find_column(frame, name).notna())
            census = read_censuses(frame[[name]].iloc[known], stand[known], name).codes
            sizes, home = np.bincount(census), np.empty(census.max(initial=-1) + 1, np.intp)
            home[census] = stand[known]
            largest = np.zeros(stand.max() + 1)
            np.maximum.at(largest, home, sizes)
            if np.bincount(home[sizes >= _SMALLEST_CENSUS * largest[home]]).max(initial=0) > 1:
                return name
    return None


class Recurrence(NamedTuple):
    """The columns that name the `tree` and the `time`."""

    tree: str
    time: str


def stand_codes(frame: pd.DataFrame, names: Sequence[str]) -> Ints:
    return distinct_rows([complete_labels(frame, name) for name in names], len(frame))[1]


def repeated_trees(frame: pd.DataFrame, stand: Ints, diameter: str) -> Recurrence | None:
    """Two columns, whatever their names, by which the same trees recur with diameters that have grown."""
    sizes = np.bincount(stand)
    by_size = np.argsort(-sizes, kind="stable")
    rows = np.flatnonzero(np.isin(stand, by_size[: 1 + np.searchsorted(np.cumsum(sizes[by_size]), _ROWS_SEARCHED)]))
    frame, stand = frame.iloc[rows], stand[rows]
    try:
        diameters = read_amounts(frame, diameter)
    except DataError:
        return None
    columns = dict(_label_columns(frame, stand, diameter))
    places = [stand]
    if has_column(frame, "plot") and "plot" in columns:  # Trees are often numbered within their plot.
        places.append(stand * (columns["plot"].max() + 1) + columns["plot"])
    for place in places:
        for tree, numbers in columns.items():
            trees, distinct = pd.factorize(place * (numbers.max() + 1) + numbers)
            # An identifier recurs, but only a few times.
            if not len(rows) ** 0.5 / 2 < len(distinct) <= len(rows) - _FEWEST_PAIRS:
                continue
            for time, times in columns.items():
                if time != tree and times.max() < len(distinct) and _grow(trees, times, diameters):
                    return Recurrence(tree, time)
    return None


def _label_columns(frame: pd.DataFrame, stand: Ints, diameter: str) -> Iterator[tuple[str, Ints]]:
    """The codes, from 0 and in order, of the columns that vary within a stand and are no measurements."""
    first = np.unique(stand, return_index=True, return_inverse=True)
    for name in [name for name in frame.columns if isinstance(name, str) and name != diameter][:_COLUMNS_SEARCHED]:
        with suppress(LogitlabError):
            column = find_column(frame, name)
            if column.dtype.kind == "f" and 4 * column.nunique() > len(column) and (column % 1 > 0).any():
                continue
            codes = read_labels(frame, name).codes.astype(np.intp) + 1
            if (codes != codes[first[1]][first[2]]).any():
                yield name, codes


def _grow(trees: Ints, times: Ints, diameters: Floats) -> bool:
    order = np.lexsort((times, trees))
    is_pair = np.diff(trees[order]) == 0
    if np.mean(np.diff(times[order])[is_pair] == 0) > _FEW_SHRINK / 3:
        return False
    before, after = diameters[order[:-1][is_pair]], diameters[order[1:][is_pair]]
    before, after = before[known := np.isfinite(before + after)], after[known]
    if len(before) < _FEWEST_PAIRS or not np.ptp(before) or not np.ptp(after):
        return False
    grow = np.mean(after > before) >= _MOST_GROW and np.mean(after < before) <= _FEW_SHRINK
    return bool(grow and np.corrcoef(before, after)[0, 1] >= _LEAST_CORRELATION)
