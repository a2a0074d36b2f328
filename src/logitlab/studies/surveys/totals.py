"""Corrected totals and their covariances, after Steinhorst and Samuel (1989) and Wong (1996).

Group j holds y animals on a plot that was flown with probability π, and stands for θ = 1 + m groups. With a = y/π
the total is Σ a θ. If the log-odds have the covariance C, that of two corrections is S_jk = m_j m_k (1 - exp(-C_jk)).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.errors import NotApplicableError
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.statistics.pair_sums import between_sets, merged, sums_by, within_sets
from logitlab.studies.surveys.layout import Layout
from logitlab.studies.surveys.sightability import Corrections, Sightings

# The work grows with the square of this.
MOST_DISTINCT_GROUPS = 100_000


class _OfOneModel(NamedTuple):
    """The first four fields of `Totals`."""

    estimate: Floats
    sampling: Floats
    sightability: Floats
    model: Floats


@dataclass(frozen=True)
class Totals:
    """The `estimate` of each amount in each cell (cells × amounts), and the three parts of their covariance.

    The errors of `sampling` and `sightability` are each cell's own (cells × amounts × amounts). All cells share those
    of the `model` (cells × amounts × cells × amounts). `seen` are the plain sums, and `squares` the sums of the squares
    of the groups' corrected amounts. `gradients` are those of the estimates in the coefficients, up to their sign.
    `single_plot` marks the cells whose sample is one plot, with animals on it.
    """

    estimate: Floats
    sampling: Floats
    sightability: Floats
    model: Floats
    seen: Floats
    squares: Floats
    gradients: Floats
    single_plot: Mask


def corrected_totals(layout: Layout, sightings: Sightings) -> Totals:
    """Under an average of models, the scatter of their totals counts as an error of the model."""
    cells, size, amounts = layout.cells[sightings.rows], len(layout.plots), layout.amounts[sightings.rows]
    expanded = amounts / layout.flown_share[cells, None]
    missed = sightings.mean_of([own.missed for own in sightings.models])
    corrected = expanded * (1 + missed[:, None])
    estimate, seen, squares = (sums_by(cells, values, size) for values in (corrected, amounts, corrected**2))
    sampling, sightability = np.zeros((2, size, amounts.shape[1], amounts.shape[1]))
    model = np.zeros(estimate.shape * 2)
    for own in sightings.models:
        found = _of_one_model(layout, sightings, own, expanded)
        sampling += own.weight * found.sampling
        sightability += own.weight * found.sightability
        model += own.weight * (found.model + np.multiply.outer(found.estimate - estimate, found.estimate - estimate))
    gradients = [sightings.design.sums_by(cells.astype(np.int32), size, column * missed) for column in expanded.T]
    single_plot = (layout.sampled == 1) & (layout.plots > 1) & estimate.any(axis=1)
    return Totals(estimate, sampling, sightability, model, seen, squares, np.stack(gradients, axis=1), single_plot)


def _squares(rows: Floats) -> Floats:
    """Each row's outer product with itself."""
    return rows[:, :, None] * rows[:, None]


def _of_one_model(layout: Layout, sightings: Sightings, own: Corrections, expanded: Floats) -> _OfOneModel:
    cells, size = layout.cells[sightings.rows], len(layout.plots)
    unseen = expanded * own.missed[:, None]
    distinct = merged(own.moves, unseen, cells)
    if len(distinct[0]) > MOST_DISTINCT_GROUPS:
        raise NotApplicableError(
            f"The survey has {len(distinct[0]):,} groups that differ in their stratum or predictors, and the limit is "
            f"{MOST_DISTINCT_GROUPS:,}. Round the predictors, or make one call for each survey."
        )
    model = between_sets(*distinct, size)
    # This is θ² - θ - S_jj.
    spread = own.missed + own.missed**2 * np.exp(-np.sum(own.moves**2, axis=1))
    sightability = sums_by(cells, _squares(expanded) * spread[:, None, None], size)
    estimate = sums_by(cells, expanded + unseen, size)
    # A squared total is too large by its errors of sightability and of the model. Both of these are free of them.
    of_cells = _squares(estimate) - sightability - np.einsum("cacb->cab", model)
    of_plots = _squares_of_plots(layout, sightings, own, expanded) - sightability
    return _OfOneModel(estimate, _sampling_variance(layout, of_plots, of_cells), sightability, model)


def _squares_of_plots(layout: Layout, sightings: Sightings, own: Corrections, expanded: Floats) -> Floats:
    """For each cell that was not flown whole, the sum of its plots' squared totals less their errors of the model."""
    wanted = layout.flown_share[layout.cells[sightings.rows]] < 1
    rows, expanded = sightings.rows[wanted], expanded[wanted]
    _, first_rows, plots = np.unique(layout.plot_codes[rows], return_index=True, return_inverse=True)
    unseen, count = expanded * own.missed[wanted, None], len(first_rows)
    squares = _squares(sums_by(plots, expanded + unseen, count))
    squares -= within_sets(*merged(own.moves[wanted], unseen, plots), count)
    return sums_by(layout.cells[rows[first_rows]], squares, len(layout.plots))


def _sampling_variance(layout: Layout, of_plots: Floats, of_cells: Floats) -> Floats:
    """With n plots flown, a pair of groups weighs 1 - π on one plot and -(1 - π)/(n - 1) on two."""
    unflown, others = (values[:, None, None] for values in (1 - layout.flown_share, layout.sampled - 1))
    across_plots = np.divide(of_cells - of_plots, others, out=np.zeros(of_plots.shape), where=others > 0)
    return np.asarray(unflown * (of_plots - across_plots))
