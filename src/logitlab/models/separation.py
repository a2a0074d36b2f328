"""Explaining separation in the user's terms."""

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import INTERCEPT, Term
from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Rows, keep_rows, read_known_columns
from logitlab.errors import SeparationError, counted, listing, quoted
from logitlab.numerics.arrays import Mask
from logitlab.numerics.separation import Separation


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
    infinite = [name for name, unbounded in zip(spec.names, found.infinite, strict=True) if unbounded]
    terms = [term for term in spec.terms if found.infinite[spec.columns_of(term)].any()]
    unexplained = np.zeros(sample.rows, dtype=bool)
    unexplained[found.rows] = True
    used = np.isin(np.arange(len(frame)), sample.table_rows)
    rows = keep_rows(Rows(read_known_columns(spec, frame), {}, len(frame)), used)
    evaluator = Evaluator(rows.columns, rows.count, constants=spec.constants)
    cells = [sentence for term in terms for sentence in _one_sided_cells(term, evaluator, sample, unexplained)]
    causes = cells[:4] + [f"{len(cells) - 4:,} more levels have only one outcome"] * (len(cells) > 4)
    if unexplained.any():
        culprits = [term.label for term in terms] or [INTERCEPT]
        share = f"all {sample.rows:,}" if unexplained.all() else f"{unexplained.sum():,} of {sample.rows:,}"
        verb = "predicts" if len(culprits) == 1 else "together predict"
        causes.append(f"{listing(culprits)} {verb} the outcome perfectly in {share} rows")
    cause = "; ".join(causes)
    cause = cause[0].upper() + cause[1:] if cells else f"The term{'s' * (len(terms) > 1)} {cause}"
    consequence = (
        f"the coefficient {listing(infinite)} is" if len(infinite) == 1 else f"the coefficients {listing(infinite)} are"
    )
    remedy = "merge that level with another" if cells else "remove a term"
    return SeparationError(
        f'{cause}, so {consequence} infinite (separation). Use method="{"bayes" if sample.groups else "firth"}", '
        f"or {remedy}.",
        infinite,
        len(found.rows),
    )


def _one_sided_cells(term: Term, evaluator: Evaluator, sample: Sample, unexplained: Mask) -> list[str]:
    """Describe the term's cells that have one outcome only, and strike their rows from `unexplained`."""
    parts = {}
    for node in term.variables:
        value = evaluator.variable(node)
        if isinstance(value, Factor):
            parts[node.label] = pd.Categorical.from_codes(value.codes, list(map(quoted, value.levels)))
        elif value.ndim == 1 and len(np.unique(value)) == 2:
            parts[node.label] = value
        else:
            return []
    sentences = []
    for cell, rows in pd.DataFrame(parts).groupby(list(parts), observed=True).indices.items():
        events = sample.events[rows]
        if unexplained[rows].any() and (not events.any() or (events == sample.trials[rows]).all()):
            unexplained[rows] = False
            values = (
                value if isinstance(value, str) else f"{value:g}" for value in (cell if len(parts) > 1 else [cell])
            )
            where = " and ".join(f"{name} = {value}" for name, value in zip(parts, values, strict=True))
            sentences.append(
                f"no row with {where} ({counted(len(rows), 'row')}) has {'a non-event' if events.any() else 'an event'}"
            )
    return sentences
