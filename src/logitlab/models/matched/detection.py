"""Noticing matched sets that a formula takes for an ordinary factor or grouping.

With a coefficient for each pair, an effect comes out twice as large as it is (Breslow & Day 1980). A group term finds
no variance among sets that all have one event, and so ignores the matching.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from logitlab.design.columns import read_labels
from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, read_known_columns
from logitlab.design.syntax import spell_name
from logitlab.design.used_rows import Roles, UsedRows
from logitlab.errors import DataError, LogitlabError
from logitlab.messages import keyword
from logitlab.models.options import Options

# With fewer levels, one event in each may be chance.
FEWEST_SETS = 20

Tally = Callable[[pd.DataFrame], pd.DataFrame]


def refuse_matched_sets(
    spec: DesignSpec, known: ResponseSpec, sample: Sample, options: Options, summed: Callable[[Tally], pd.DataFrame]
) -> None:
    """`summed` adds up a tally over the whole table, of which `sample` may hold only a part.

    A set that lost its case to a missing predictor is a matched set still, so the dropped rows get a say too.
    """
    roles = options.roles
    if options.matched is False or spec.formula.strata or roles.interval is not None or roles.continuous:
        return
    for columns in _suspects(spec, sample):
        if sample.trials.max() > 1:
            return
        count = _count_if_matched(summed(partial(_tally, spec, known, roles, columns, True)))
        with suppress(LogitlabError):  # The dropped rows may hold anything.
            count = count or _count_if_matched(summed(partial(_tally, spec, known, roles, columns, False)))
        if count:
            raise _error(columns, count)


def _suspects(spec: DesignSpec, sample: Sample) -> Iterator[tuple[str, ...]]:
    """The columns of each factor or grouping that has enough levels, unless these rows already rule it out."""
    for term, group in zip(spec.formula.groups, sample.groups, strict=True):
        if group.size >= FEWEST_SETS and min(sample.class_sizes()) <= group.size:
            outcomes = sample.events, sample.trials - sample.events
            if any(np.bincount(group.codes, own).max() <= 1 for own in outcomes):
                yield term.factors
    for fixed in spec.terms:
        shapes = [spec.shapes[node.label] for node in fixed.variables]
        levels = math.prod(len(shape.suffixes) for shape in shapes)
        if levels >= FEWEST_SETS and all(shape.is_factor for shape in shapes) and min(sample.class_sizes()) <= levels:
            yield fixed.columns


def _tally(
    spec: DesignSpec, known: ResponseSpec, roles: Roles, columns: tuple[str, ...], complete: bool, frame: pd.DataFrame
) -> pd.DataFrame:
    """Each level's events and other rows, among the `complete` rows or among all that have a response."""
    used = UsedRows(spec.formula, frame, roles, read_known_columns(spec, frame) if complete else {})
    _, events, trials, weights = used.response(known)
    rows = slice(None) if used.rows.positions is None else used.rows.positions
    labels = (read_labels(frame, name)[rows] for name in columns)
    keys = [own.spread(np.array(own.levels, dtype=object), None) for own in labels]
    counts = pd.DataFrame({"events": events, "others": trials - events}).mul(
        1.0 if weights is None else weights, axis=0
    )
    return counts.groupby(keys).sum().rename_axis(list(columns))


def _count_if_matched(tally: pd.DataFrame) -> int:
    """The number of levels, if each has one row of the same outcome and at least one of the other; or else 0."""
    are_matched = len(tally) >= FEWEST_SETS and (tally >= 1).all(axis=None) and (tally == 1).all().any()
    return len(tally) if are_matched else 0


def _error(columns: tuple[str, ...], count: int) -> DataError:
    names = list(map(spell_name, columns))
    return DataError(
        f"Each of the {count:,} levels of {':'.join(names)} has exactly one case, as matched sets do. Fitting such "
        f"sets as a factor or a group term gives wrong coefficients. Write strata({', '.join(names)}) in its place; "
        f"or, if the rows were not matched, say {keyword('matched', False)}.",
        "matched_sets",
        columns=columns,
    )
