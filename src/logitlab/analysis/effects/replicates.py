"""The observed shares behind each cell, for the picture of means."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.cells import Cells
from logitlab.analysis.engine.settings import classes_of
from logitlab.design.columns import Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.spec import DesignSpec, levels_of, values_of
from logitlab.numerics.statistics.smoothing import evenly

_MOST_SHOWN = 1500


def replicates_of(cells: Cells) -> pd.DataFrame:
    """The place of its `cell`, the `share` and the `trials` of each replicate.

    A row of counts is a replicate. Single trials are pooled within each cell's groups or clusters, if it has any, and
    otherwise over the whole cell.
    """
    fitted, spec, sample = cells.grid.fitted, cells.spec, cells.grid.fitted.sample
    names = [*cells.factors, *cells.by, *(name for name in cells.fixed if levels_of(spec, name))]
    wanted = _keys(spec, {name: cells.grid.given[name] for name in names})
    distinct = np.flatnonzero(~wanted.duplicated())
    found = wanted[distinct].get_indexer(_keys(spec, fitted.used_columns(names).columns))
    rows = pd.DataFrame({"cell": distinct[found], "events": sample.events, "trials": sample.trials})
    if fitted.response.kind == "binary":
        finest = max(sample.groups, key=lambda group: group.size).codes if sample.groups else sample.clusters
        rows = rows.assign(events=sample.weighted(sample.events), trials=sample.weighted(sample.trials))
        rows = rows.assign(unit=0 if finest is None else finest)[found >= 0]
        rows = rows.groupby(["cell", "unit"], as_index=False).sum()
    else:
        rows = rows[found >= 0]
    rows = rows.assign(share=rows["events"] / rows["trials"]).iloc[evenly(len(rows), _MOST_SHOWN)]
    return rows[["cell", "share", "trials"]].reset_index(drop=True)


def _keys(spec: DesignSpec, columns: Mapping[str, Column]) -> pd.MultiIndex:
    """What tells each row's cell: its levels, its numbers, or the classes that those fall in."""
    parts: list[Any] = []
    for name, column in columns.items():
        values = [column]
        if classes_of(spec, name):
            nodes = [node for node in spec.formula.variables if name in node.columns]
            values = [
                *values_of(spec, Evaluator({name: column}, len(column), constants=spec.constants), nodes).values()
            ]
        parts += [
            pd.Categorical.from_codes(own.codes, own.levels) if isinstance(own, Factor) else own for own in values
        ]
    return pd.MultiIndex.from_arrays(parts)
