"""Evaluating predictions on a table in partitions, in one pass."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.targets import read_target
from logitlab.analysis.partitioned.bins import Bins
from logitlab.analysis.partitioned.predict import without_rows
from logitlab.analysis.scoring.classification import Rule, read_threshold
from logitlab.analysis.scoring.evaluation import (
    FITTED_ROWS,
    IGNORES_GROUPS,
    Evaluation,
    annotated_evaluation,
    by_group,
    check_by,
    score,
)
from logitlab.design.columns import Factor, find_column, has_column, read_labels
from logitlab.design.sample import build_sample, sample_of
from logitlab.design.spec import build, read_known_columns
from logitlab.design.used_rows import Dropped, UsedRows
from logitlab.errors import Note, require_fraction
from logitlab.models.fitted import Fitted
from logitlab.models.partitioned.passes import Passes
from logitlab.reading.partitions import Partitions
from logitlab.reading.table import Table


class _Counts(NamedTuple):
    """`bins` is empty if there are no rows; otherwise it has the bins of all, and then any by group."""

    dropped: Dropped
    bins: tuple[Bins, ...]

    def plus(self, other: "_Counts") -> "_Counts":
        bins = tuple(map(Bins.plus, self.bins, other.bins)) or self.bins or other.bins
        return _Counts(self.dropped.plus(other.dropped), bins)


def evaluate_partitions(
    fitted: Fitted,
    partitions: Partitions,
    threshold: Any = 0.5,
    by: str | None = None,
    target: str = "population",
    level: float = 0.95,
) -> Evaluation:
    """As `evaluate`, from binned probabilities. The classification table at a given threshold is exact."""
    chosen, rule, is_new = read_target(fitted, target), read_threshold(threshold), partitions is not fitted.partitions
    require_fraction("level", level)
    check_by(by)
    spec, roles, header = fitted.spec, fitted.options.roles, partitions.header
    optional = [name for name in (*spec.formula.group_columns, roles.cluster) if name]
    needed = [
        name for name in _used_rows(fitted, is_new, header).columns if name not in optional or name in spec.sources
    ]
    passes = Passes(
        partitions,
        [*needed, *(name for name in optional if has_column(header, name)), *([by] if by else [])],
        lambda frame: build_sample(spec, fitted.response, Table(frame), roles, new_groups=is_new),
    )
    cut = 0.5 if isinstance(rule, Rule) else rule
    dropped, bins = passes.combined(partial(_count, without_rows(fitted), is_new, chosen, cut, by), _Counts.plus)
    notes = dropped.notes() if is_new else [FITTED_ROWS]
    result = annotated_evaluation(fitted, bins[0].scored, rule, level, notes)
    result = replace(result, auc_error=float(bins[0].auc_errors[0]))
    if result.roc is not None and (fitted.estimate.groups or fitted.options.roles.cluster):
        # The bins do not keep the groups, and limits that ignore them would be far too narrow.
        notes = [note for note in result.notes if note != IGNORES_GROUPS]
        notes.append(Note("The AUC has no limits, since allowing for the groups needs the data in memory."))
        result = replace(result, roc=replace(result.roc, se=None, lower=None, upper=None), notes=tuple(notes))
    if by is None:
        return result
    grouped = bins[1]._replace(groups=_in_order(bins[1].groups, find_column(header, by)))
    result = by_group(result, grouped.scored, by, grouped.groups)
    return replace(result, groups=pd.DataFrame(result.groups).assign(auc_error=grouped.auc_errors))


def _used_rows(fitted: Fitted, is_new: bool, frame: pd.DataFrame) -> UsedRows:
    return UsedRows(fitted.spec.formula, frame, fitted.options.roles, read_known_columns(fitted.spec, frame), is_new)


def _count(
    fitted: Fitted, is_new: bool, target: str, threshold: float, by: str | None, frame: pd.DataFrame, place: int
) -> _Counts:
    used = _used_rows(fitted, is_new, frame)
    if not used.rows.count:
        return _Counts(used.dropped, ())
    sample = sample_of(used, build(fitted.spec, used.rows), used.response(fitted.response))
    groupings = [Factor(np.zeros(sample.rows, np.int32), ("",))]
    groupings += [] if by is None else [read_labels(frame, by)[sample.table_rows]]
    scored = score(fitted, sample, target, reweighted=False)
    return _Counts(used.dropped, tuple(Bins.of(scored, groups, threshold) for groups in groupings))


def _in_order(groups: Factor, column: pd.Series) -> Factor:
    """The groups that occur, ordered as they would be in memory."""
    groups = groups.without_unused()
    key = float if column.dtype.kind in "iuf" else str
    return groups if groups.declared else groups.on_levels(tuple(sorted(groups.levels, key=key)))
