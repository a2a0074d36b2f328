"""Living trees that have no diameter in a census, or no row, and still belong to its basal area."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.numerics.arrays import Floats, Ints


class Tally(NamedTuple):
    """The living trees of all censuses. Each is described by one of the table's `rows`, if need be an earlier one."""

    rows: Ints
    census: Ints
    diameter: Floats


def with_missed_trees(tally: Tally, tree: Ints, plot: Ints) -> Tally:
    """Add, without a diameter, each tree that was alive before and after a census of its plot but has no row in it.

    `tree` and `plot` have a code for each row of the table.
    """
    order = np.lexsort((tally.census, tree[tally.rows]))
    rows, census = tally.rows[order], tally.census[order]
    missed = np.where(np.diff(tree[rows]) == 0, np.diff(census) - 1, 0)
    last_seen = np.repeat(np.arange(len(missed)), missed)
    since = np.arange(len(last_seen)) - np.repeat(np.cumsum(missed) - missed, missed) + 1
    new_rows, new_census, plots = rows[last_seen], census[last_seen] + since, plot.max() + 1
    was_visited = np.isin(new_census * plots + plot[new_rows], census * plots + plot[rows])
    return Tally(
        np.append(tally.rows, new_rows[was_visited]),
        np.append(tally.census, new_census[was_visited]),
        np.append(tally.diameter, np.full(np.count_nonzero(was_visited), np.nan)),
    )


def from_other_censuses(tally: Tally, tree: Ints, times: Floats) -> Floats:
    """The diameters, with a gap filled along the line between the tree's neighbouring ones, or by its nearest."""
    order = np.lexsort((tally.census, tree[tally.rows]))
    diameter, time = tally.diameter[order], times[tally.census[order]]
    measured = pd.DataFrame({"diameter": diameter, "time": np.where(np.isnan(diameter), np.nan, time)})
    by_tree = measured.groupby(tree[tally.rows[order]])
    before, after = by_tree.ffill(), by_tree.bfill()
    before, after = before.fillna(after), after.fillna(before)
    span = (after["time"] - before["time"]).to_numpy()
    passed = np.divide(time - before["time"].to_numpy(), span, out=np.zeros(len(span)), where=span > 0)
    filled = np.empty(len(order))
    filled[order] = before["diameter"] + passed * (after["diameter"] - before["diameter"])
    return filled


def from_the_stand(tally: Tally, number: Floats) -> Floats:
    """The diameters, with a gap filled by the quadratic mean of those in its census, if there are any."""
    is_known = ~np.isnan(tally.diameter)
    squares = np.bincount(tally.census, np.where(is_known, number * tally.diameter**2, 0.0))
    with np.errstate(invalid="ignore"):
        means = np.sqrt(squares / np.bincount(tally.census, number * is_known))
    return np.where(is_known, tally.diameter, means[tally.census])
