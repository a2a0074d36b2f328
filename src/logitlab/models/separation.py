"""Explaining separation in the user's terms."""

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import INTERCEPT, Term
from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Rows, keep_rows, read_known_columns
from logitlab.design.syntax import Node
from logitlab.errors import SeparationError, counted, listing, quoted
from logitlab.numerics.arrays import Ints, Mask
from logitlab.numerics.likelihood.separation import Separation


class Separated(SeparationError):
    """Separation as a method finds it, knowing no names. Resampling counts these, and a fit explains them."""

    def __init__(self, found: Separation) -> None:
        super().__init__(
            'Some rows are predicted perfectly (separation). Use method="firth".', separated_rows=len(found.rows)
        )
        self.found = found

    def __reduce__(self) -> tuple[type, tuple[Separation]]:
        return Separated, (self.found,)


def explain_separation(found: Separation, spec: DesignSpec, sample: Sample, frame: pd.DataFrame) -> SeparationError:
    """Name the levels whose rows all share one outcome, or else the terms that separate together."""
    rows = used_columns(spec, sample, frame)
    separated = np.zeros(sample.rows, dtype=bool)
    separated[found.rows] = True
    tally = tally_cells(cell_variables(found.infinite, spec, rows), spec, rows, sample, separated)
    return explain_tally(found.infinite, spec, tally)


def used_columns(spec: DesignSpec, sample: Sample, frame: pd.DataFrame) -> Rows:
    used = np.isin(np.arange(len(frame)), sample.table_rows)
    return keep_rows(Rows(read_known_columns(spec, frame), {}, len(frame)), used)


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


def explain_tally(unbounded: Mask, spec: DesignSpec, tally: pd.DataFrame) -> SeparationError:
    """The error for the separation that `tally_cells` counted."""
    infinite = [name for name, marked in zip(spec.names, unbounded, strict=True) if marked]
    terms, total = _unbounded_terms(unbounded, spec), tally["rows"].sum()
    unexplained = tally["separated"].to_numpy(copy=True)
    cells = [sentence for term in terms for sentence in _one_sided_cells(term, spec, tally, unexplained)]
    causes = cells[:4] + [f"{len(cells) - 4:,} more levels have only one outcome"] * (len(cells) > 4)
    if unexplained.any():
        culprits = [term.label for term in terms] or [INTERCEPT]
        share = f"all {total:,}" if unexplained.sum() == total else f"{unexplained.sum():,} of {total:,}"
        verb = "predicts" if len(culprits) == 1 else "together predict"
        causes.append(f"{listing(culprits)} {verb} the outcome perfectly in {share} rows")
    cause = "; ".join(causes)
    cause = cause[0].upper() + cause[1:] if cells else f"The term{'s' * (len(terms) > 1)} {cause}"
    consequence = (
        f"the coefficient {listing(infinite)} is" if len(infinite) == 1 else f"the coefficients {listing(infinite)} are"
    )
    remedy = "merge that level with another" if cells else "remove a term"
    return SeparationError(
        f'{cause}, so {consequence} infinite (separation). Use method="{"bayes" if spec.formula.groups else "firth"}", '
        f"or {remedy}.",
        infinite,
        int(tally["separated"].sum()),
    )


def _one_sided_cells(term: Term, spec: DesignSpec, tally: pd.DataFrame, unexplained: Ints) -> list[str]:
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
            where = " and ".join(
                f"{name} = {quoted(shape.suffixes[int(value)]) if shape.is_factor else f'{value:g}'}"
                for (name, shape), value in zip(shapes.items(), np.atleast_1d(cell), strict=True)
            )
            sentences.append(
                f"no row with {where} ({counted(rows, 'row')}) has {'a non-event' if events else 'an event'}"
            )
    return sentences
