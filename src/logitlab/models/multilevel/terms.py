"""What any method needs of a group term before it can estimate its variances."""

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.errors import DataError
from logitlab.numerics.arrays import Floats, RowIndex
from logitlab.numerics.groups.cells import dot
from logitlab.wording import counted

# An effect with a smaller share of its own is a combination of the others.
ALIASED = 1e-10


def orthonormalize(term: Grouping, in_order: RowIndex, out: Floats) -> Floats:
    """Write orthonormal covariates to `out`, and return the matrix that makes them from the term's own.

    A raw year is then as harmless as a centred one.
    """
    out[:] = term.effects[:, in_order]
    mixing, rows = np.eye(len(out)), out.shape[1]
    for j, column in enumerate(out):
        before = dot(column, column)
        for k in (*range(j), *range(j)):  # The second round removes what rounding left of the first.
            share = dot(column, out[k]) / rows
            column -= share * out[k]
            mixing[j] -= share * mixing[k]
        remainder = dot(column, column)
        if not remainder > ALIASED**2 * before:
            raise DataError(
                f"A slope that varies by {term.name} belongs to a column that is zero in every row, or that the "
                "term's other columns determine, so its variance cannot be estimated. Remove it from the group term."
            )
        column /= np.sqrt(remainder / rows)
        mixing[j] /= np.sqrt(remainder / rows)
    return mixing


def require_replication(name: str, trials: Floats, varied: bool = False) -> None:
    """`trials` are those of the groups that have rows. `varied` says that some group has both outcomes."""
    if len(trials) < 2:
        raise DataError(
            f"{name} has only one group in the rows used, so its variance cannot be estimated. Remove its group term."
        )
    if not varied and trials.max() <= 1:
        raise DataError(
            f"{name} has one 0/1 row in each of its {counted(len(trials), 'group')}, so its variance cannot be "
            "estimated. Remove its group term, or group by a column whose values repeat."
        )
