"""Evaluating predictions on a table in partitions, in one pass."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import read_target
from logitlab.analysis.partitioned.bins import Bins
from logitlab.analysis.scoring.classification import Rule, read_threshold, typed_threshold
from logitlab.analysis.scoring.evaluation import (
    CHOSEN_HERE,
    FITTED_ROWS,
    IGNORES_GROUPS,
    PER_UNIT,
    Evaluation,
    annotated_evaluation,
    by_group,
    check_by,
)
from logitlab.analysis.scoring.scored import score
from logitlab.arguments import require_fraction
from logitlab.design.columns import Factor, find_column, has_column, read_labels
from logitlab.design.missing_codes import refuse_new_codes
from logitlab.design.sample import Sample, estimable_sample
from logitlab.design.spec import read_known_columns
from logitlab.design.used_rows import Dropped, UsedRows
from logitlab.errors import Note
from logitlab.models.exposure import SPANS
from logitlab.models.fitted import Fitted
from logitlab.models.partitioned.passes import Passes
from logitlab.reading.missing import without_codes
from logitlab.reading.partitions import Partitions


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
        lambda frame: _checked_sample(fitted, is_new, _used_rows(fitted, is_new, frame)),
    )
    cut = 0.5 if isinstance(rule, Rule) else rule
    dropped, bins = passes.combined(partial(_count, fitted.without_rows(), is_new, chosen, cut, by), _Counts.plus)
    notes = dropped.notes() if is_new else [FITTED_ROWS]
    if fitted.has_note(SPANS):
        notes.append(PER_UNIT)
    if isinstance(rule, Rule) and bins[0].auc_errors[0] > 0:
        # A bin is not all on one side of a threshold chosen among the bins, so the table takes another pass.
        chosen_cut = typed_threshold(bins[0].scored.tally, rule.threshold(bins[0].scored.tally))
        result = evaluate_partitions(fitted, partitions, chosen_cut, by, target, level)
        return replace(result, notes=(*result.notes, CHOSEN_HERE))
    result = annotated_evaluation(fitted, bins[0].scored, rule, chosen, level, notes)
    result = replace(result, auc_error=float(bins[0].auc_errors[0]))
    if not isinstance(rule, Rule):  # The bins do not show how far it could be rounded.
        result = replace(result, printed_threshold=rule)
    if result.roc is not None and fitted.has_dependent_rows:
        # The bins do not keep the groups, and limits that ignore them would be far too narrow.
        notes = [note for note in result.notes if note.code != IGNORES_GROUPS.code]
        notes.append(
            Note("The AUC has no limits, since allowing for the groups needs the data in memory.", "no_limits")
        )
        result = replace(result, roc=replace(result.roc, se=None, lower=None, upper=None), notes=tuple(notes))
    if by is None:
        return result
    grouped = bins[1]._replace(groups=_in_order(bins[1].groups, find_column(header, by)))
    result = by_group(result, grouped.scored, by, grouped.groups)
    return replace(result, groups=pd.DataFrame(result.groups).assign(auc_error=grouped.auc_errors))


def _used_rows(fitted: Fitted, is_new: bool, frame: pd.DataFrame) -> UsedRows:
    frame = without_codes(frame, fitted.options.missing)
    return UsedRows(fitted.spec.formula, frame, fitted.options.roles, read_known_columns(fitted.spec, frame), is_new)


def _checked_sample(fitted: Fitted, is_new: bool, used: UsedRows) -> tuple[Sample, Dropped]:
    sample, dropped = estimable_sample(fitted.spec, fitted.response, used)
    if is_new:
        refuse_new_codes(fitted.spec, sample, used.frame, used.roles, fitted.options.missing)
    return sample, dropped


def _count(
    fitted: Fitted, is_new: bool, target: str, threshold: float, by: str | None, frame: pd.DataFrame, place: int
) -> _Counts:
    used = _used_rows(fitted, is_new, frame)
    if not used.rows.count:
        return _Counts(used.dropped, ())
    sample, dropped = _checked_sample(fitted, is_new, used)
    groupings = [Factor(np.zeros(sample.rows, np.int32), ("",))]
    groupings += [] if by is None else [read_labels(used.frame, by)[sample.table_rows]]
    scored = score(fitted, sample, target)
    return _Counts(dropped, tuple(Bins.of(scored, groups, threshold) for groups in groupings))


def _in_order(groups: Factor, column: pd.Series) -> Factor:
    """The groups that occur, ordered as they would be in memory."""
    groups = groups.without_unused()
    key = float if column.dtype.kind in "iuf" else str
    return groups if groups.declared else groups.on_levels(tuple(sorted(groups.levels, key=key)))
