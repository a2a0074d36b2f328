"""What the limits of each of many rows rest on."""

from collections.abc import Callable

import numpy as np

from logitlab.models.allowance import Directions
from logitlab.models.estimate import Estimate
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.distributions import Reference

# The rows of a design that are written out in full at one time, to find their degrees of freedom.
_ROWS_AT_ONCE = 20_000


def reference_of_rows(
    estimate: Estimate, design: Design, further_moves: Callable[[slice], Floats] | None = None
) -> Reference:
    """That of each row's linear predictor, to which other parameters may add `further_moves`."""
    if estimate.allowance is None:
        return Reference(estimate.df)
    if estimate.allowance.common is not None:
        return estimate.allowance.common
    df, widening = np.empty((2, design.rows))
    for start in range(0, design.rows, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        gradients = design.take(rows).to_array()
        moves = gradients @ estimate.root
        if further_moves is not None:
            moves += further_moves(rows)
        found = estimate.reference(Directions(gradients, moves))
        df[rows], widening[rows] = np.inf if found.df is None else found.df, found.widening
    return Reference(df, widening)
