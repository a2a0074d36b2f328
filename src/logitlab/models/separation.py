"""Explaining separation in the user's terms."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, alike_but_for_case
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import INTERCEPT, Term
from logitlab.design.sample import Sample, used_columns
from logitlab.design.spec import DesignSpec, Rows
from logitlab.design.syntax import Node
from logitlab.errors import SeparationError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Ints, Mask
from logitlab.numerics.likelihood.separation import Separation
from logitlab.wording import counted, listing, quoted

_MOST_NAMED = 4


class Separated(SeparationError):
    """Separation as a method finds it, knowing no names. Resampling counts these, and a fit explains them."""

    def __init__(self, found: Separation) -> None:
        super().__init__(
            f"Some rows are predicted perfectly (separation). Use {keyword('method', 'firth')}.",
            separated_rows=len(found.rows),
        )
        self.found = found

    def __reduce__(self) -> tuple[Any, ...]:
        return Separated, (self.found,), vars(self)


def explain_separation(
    found: Separation, spec: DesignSpec, sample: Sample, frame: pd.DataFrame, advice: str | None = None
) -> SeparationError:
    """Name the levels whose rows all share one outcome, or else the terms that separate together."""
    rows = used_columns(spec, sample, frame)
    separated = np.zeros(sample.rows, dtype=bool)
    separated[found.rows] = True
    tally = tally_cells(cell_variables(found.infinite, spec, rows), spec, rows, sample, separated)
    return explain_tally(found.infinite, spec, tally, advice)


def _unbounded_terms(unbounded: Mask, spec: DesignSpec) -> list[Term]:
    return [term for term in spec.terms if unbounded[spec.columns_of(term)].any()]


def cell_variables(unbounded: Mask, spec: DesignSpec, rows: Rows) -> list[Node]:
    """The factors and two-valued variables of the terms that have an infinite coefficient."""
    evaluator = Evaluator(rows.columns, rows.count, constants=spec.constants)
    nodes = {node.label: node for term in _unbounded_terms(unbounded, spec) for node in term.variables}
    return [
        node
        for node in nodes.values()
        if isinstance(value := evaluator.variable(node), Factor) or (value.ndim == 1 and len(np.unique(value)) == 2)
    ]


def tally_cells(nodes: list[Node], spec: DesignSpec, rows: Rows, sample: Sample, separated: Mask) -> pd.DataFrame:
    """For each combination of the variables: its rows, and those that are separated, have events, and have others."""
    evaluator = Evaluator(rows.columns, rows.count, constants=spec.constants)
    keys = [pd.Series(np.zeros(rows.count, np.int8), name="")]
    for node in nodes:
        value = evaluator.variable(node)
        codes = value.on_levels(spec.shapes[node.label].suffixes).codes if isinstance(value, Factor) else value
        keys.append(pd.Series(codes, name=node.label))
    counts = {"rows": 1, "separated": separated, "events": sample.events > 0, "others": sample.events < sample.trials}
    return pd.DataFrame(counts).groupby(keys).sum()


def explain_tally(unbounded: Mask, spec: DesignSpec, tally: pd.DataFrame, advice: str | None = None) -> SeparationError:
    """The error for the separation that `tally_cells` counted. `advice` replaces the method that it suggests."""
    infinite = [name for name, marked in zip(spec.names, unbounded, strict=True) if marked]
    terms, total = _unbounded_terms(unbounded, spec), tally["rows"].sum()
    unexplained = tally["separated"].to_numpy(copy=True)
    cells = [sentence for term in terms for sentence in _one_sided_cells(term, spec, tally, unexplained)]
    causes = [cell.sentence for cell in cells[:_MOST_NAMED]]
    if len(cells) > _MOST_NAMED:
        causes.append(f"{len(cells) - _MOST_NAMED:,} more levels have only one outcome")
    if unexplained.any():
        culprits = [term.label for term in terms] or [INTERCEPT]
        share = f"all {total:,}" if unexplained.sum() == total else f"{unexplained.sum():,} of {total:,}"
        verb = "predicts" if len(culprits) == 1 else "together predict"
        causes.append(f"{listing(culprits)} {verb} the outcome perfectly in {share} rows")
    cause = "; ".join(causes)
    cause = cause[0].upper() + cause[1:] if cells else f"The {'terms' if len(terms) > 1 else 'term'} {cause}"
    consequence = (
        f"the coefficient {listing(infinite)} is" if len(infinite) == 1 else f"the coefficients {listing(infinite)} are"
    )
    remedy = "merge that level with another" if cells else "remove a term"
    method = advice or keyword("method", "bayes" if spec.formula.groups else "firth")
    slip = _likely_slip(cells, terms, spec)
    lead = "Use" if slip is None else f"{slip} If they differ, use"
    return SeparationError(
        f"{cause}, so {consequence} infinite (separation). {lead} {method}, or {remedy}.",
        infinite,
        int(tally["separated"].sum()),
        columns=dict.fromkeys(name for term in terms for name in term.columns),
        levels=dict.fromkeys(level for cell in cells for level in cell.levels),
    )


class _Cell(NamedTuple):
    sentence: str
    levels: list[str]


def _likely_slip(cells: list[_Cell], terms: list[Term], spec: DesignSpec) -> str | None:
    """A sentence on a separated level that is another level in other capitals, as one mistyped cell would be."""
    separated = {level for cell in cells for level in cell.levels}
    for node in (node for term in terms for node in term.variables):
        for spellings in alike_but_for_case(spec.shapes[node.label].suffixes):
            if separated.intersection(spellings):
                return f"If {listing(map(quoted, spellings))} mean the same, spell them alike."
    return None


def _one_sided_cells(term: Term, spec: DesignSpec, tally: pd.DataFrame, unexplained: Ints) -> list[_Cell]:
    """Describe the term's cells that have one outcome only, and strike their rows from `unexplained`."""
    shapes = {node.label: spec.shapes[node.label] for node in term.variables}
    for name, shape in shapes.items():
        if name not in tally.index.names or not (shape.is_factor or len(tally.index.unique(name)) == 2):
            return []
    sentences, counts = [], tally[["rows", "events", "others"]].to_numpy()
    for cell, places in sorted(tally.groupby(level=list(shapes)).indices.items()):
        rows, events, others = counts[places].sum(axis=0)
        if unexplained[places].any() and not (events and others):
            unexplained[places] = 0
            values = list(zip(shapes.values(), np.atleast_1d(cell), strict=True))
            levels = [shape.suffixes[int(value)] if shape.is_factor else f"{value:g}" for shape, value in values]
            where = " and ".join(
                f"{name} = {quoted(level) if shape.is_factor else level}"
                for (name, shape), level in zip(shapes.items(), levels, strict=True)
            )
            lacking = "a non-event" if events else "an event"
            sentences.append(_Cell(f"no row with {where} ({counted(rows, 'row')}) has {lacking}", levels))
    return sentences
