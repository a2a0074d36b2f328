"""The odds of rows relative to a typical row, and which rows can be compared at all."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitlab.analysis.engine.answers import LinearRows
from logitlab.analysis.engine.grid import Grid
from logitlab.arguments import require_fraction
from logitlab.design.columns import Column, Factor
from logitlab.design.sets import Layout
from logitlab.design.spec import DesignSpec, Labelled, read_known_columns
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Ints, Mask


def moderators(spec: DesignSpec) -> list[str]:
    """The predictors that are constant within sets, and so only change the effects of others."""
    return [name for name in spec.between_sets if name not in spec.idle_columns]


def columns_at(spec: DesignSpec, frame: Any, positions: Ints | None) -> dict[str, Column]:
    """The predictors of some complete rows, with factors on the fitted levels."""
    columns = read_known_columns(spec, frame)
    for name, column in columns.items():
        own, source = column if positions is None else column[positions], spec.sources[name]
        is_labelled = isinstance(own, Factor) and isinstance(source, Labelled)
        columns[name] = own.on_levels(source.levels) if is_labelled else own  # type: ignore[union-attr]
    return columns


def against_typical(fitted: Fitted, columns: Mapping[str, Column], count: int) -> LinearRows:
    """Each row less one with numbers at their means and factors mixed by their shares.

    What is constant within sets stays as the row has it. A mixture of levels may take in an empty cell, so a model with
    such gaps uses the reference levels.
    """
    kept = {name: columns[name] for name in moderators(fitted.spec)}
    typical = Grid(fitted, kept, count if kept else 1, "reference" if fitted.spec.has_gaps else "shares")
    return Grid(fitted, columns, count).linear_rows().minus(typical.linear_rows())


def relative_odds(fitted: Fitted, differences: LinearRows, level: float | None) -> dict[str, Any]:
    """The columns `relative_odds`, and with a level `lower`, `upper`, `link` and `link_se`."""
    found = differences.values(fitted)
    with np.errstate(over="ignore"):
        if level is None:
            return {"relative_odds": np.exp(found.value)}
        limits = fitted.uncertainty.limits(found, require_fraction("level", level))
        ratios = {"relative_odds": np.exp(found.value), "lower": np.exp(limits.lower), "upper": np.exp(limits.upper)}
    return ratios | {"link": found.value, "link_se": limits.se}


def comparable_sets(fitted: Fitted, columns: Mapping[str, Column], layout: Layout) -> Mask:
    """The sets in which the model can compare every row with every other."""
    comparable = np.ones(layout.counts.count, dtype=bool)
    for name in moderators(fitted.spec):
        comparable &= ~layout.varies(columns[name])
    if fitted.spec.has_gaps and comparable.any():
        rows = Grid(fitted, columns, len(layout.counts.events)).linear_rows()
        differences = rows.minus(rows.take(layout.of_rows(layout.first_cases)))
        comparable &= layout.counts.sums(~layout.sorted(differences.estimable(fitted.spec))) == 0
    return comparable
