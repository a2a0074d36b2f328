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
from logitlab.errors import DataError, LogitlabError, Note
from logitlab.messages import keyword
from logitlab.models.options import Options

# With fewer levels, one event in each may be chance.
FEWEST_SETS = 20
# Where this share of the levels are matched sets, the others have probably lost a row or gained a case.
_MOST_SETS = 0.9

Tally = Callable[[pd.DataFrame], pd.DataFrame]


def check_for_matched_sets(
    spec: DesignSpec, known: ResponseSpec, sample: Sample, options: Options, summed: Callable[[Tally], pd.DataFrame]
) -> list[Note]:
    """Stop if all levels are matched sets, and doubt if nearly all are.

    `summed` adds up a tally over the whole table, of which `sample` may hold only a part. A set that lost its case to
    a missing predictor is a matched set still, so the dropped rows get a say too.
    """
    roles = options.roles
    if options.matched is False or spec.formula.strata or roles.interval is not None or roles.continuous:
        return []
    doubts = []
    for columns in dict.fromkeys(_suspects(spec, sample)):
        if sample.trials.max() > 1:
            return []
        sets, levels = _count_sets(summed(partial(_tally, spec, known, roles, columns, True)))
        if not FEWEST_SETS <= sets == levels:
            with suppress(LogitlabError):  # The dropped rows may hold anything.
                sets, levels = max(
                    (sets, levels), _count_sets(summed(partial(_tally, spec, known, roles, columns, False)))
                )
        if FEWEST_SETS <= sets == levels:
            raise DataError(_advice(f"Each of the {levels:,}", "has", columns), "matched_sets", columns=columns)
        if sets >= max(FEWEST_SETS, _MOST_SETS * levels):
            text = _advice(f"{sets:,} of the {levels:,}", "have", columns)
            doubts.append(Note(text, "nearly_matched_sets", doubt=True, columns=columns))
    return doubts


def _suspects(spec: DesignSpec, sample: Sample) -> Iterator[tuple[str, ...]]:
    """The columns of each factor or grouping that has enough levels, unless these rows already rule it out."""
    for term, group in zip(spec.formula.groups, sample.groups, strict=True):
        if group.size >= FEWEST_SETS and _has_few_cases(sample, group.size):
            tallies = (np.bincount(group.codes, own) for own in (sample.events, sample.trials - sample.events))
            if any(own.max() <= 1 or np.mean(own == 1) >= _MOST_SETS for own in tallies):
                yield term.factors
    for fixed in spec.terms:
        shapes = [spec.shapes[node.label] for node in fixed.variables]
        levels = math.prod(len(shape.suffixes) for shape in shapes)
        if levels >= FEWEST_SETS and all(shape.is_factor for shape in shapes) and _has_few_cases(sample, levels):
            yield fixed.columns


def _has_few_cases(sample: Sample, levels: int) -> bool:
    return _MOST_SETS * min(sample.class_sizes()) <= levels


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


def _count_sets(tally: pd.DataFrame) -> tuple[int, int]:
    """How many levels have one row of the same outcome and at least one of the other, and how many there are."""
    with_both = tally[(tally >= 1).all(axis=1)]
    return int((with_both == 1).sum().max()), len(tally)


def _advice(how_many: str, verb: str, columns: tuple[str, ...]) -> str:
    names = list(map(spell_name, columns))
    return (
        f"{how_many} levels of {':'.join(names)} {verb} exactly one case, as matched sets do. Fitting such "
        f"sets as a factor or a group term gives wrong coefficients. Write strata({', '.join(names)}) in its place; "
        f"or, if the rows were not matched, say {keyword('matched', False)}."
    )
