"""The public calls for lists of trees: their stand's measures, and their survival."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from logitlab.api.fields import fitted_of
from logitlab.api.fit import Fit
from logitlab.errors import warn, warned
from logitlab.reading.table import as_table, without_missing
from logitlab.studies.stands import metrics, projection


def project(
    fit: Fit,
    trees: Any,
    periods: int,
    grow: Callable[..., Any] | None = None,
    mode: str = "expected",
    *,
    interval: float | None = None,
    expansion: str | None = None,
    count: str | None = None,
    by: str | Sequence[str] | None = None,
    target: str | None = None,
    level: float = 0.95,
    replicates: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
) -> projection.Projection:
    """Project the survivors of each group through some periods.

    A group's effect persists through all periods. The limits carry that effect and the coefficients' uncertainty.
    The rows may be trees, nests or anything else that dies.

    Parameters
    ----------
    fit : Fit
        A fitted, loaded, calibrated or published model.
    trees : table or path
        One row for each tree that is alive at the start, with its predictors and its group. If the table has the
        model's 0/1 response, the rows that it marks as dead are left out.
    periods : int
    grow : function, optional
        Called between periods as `grow(trees)`, or `grow(trees, period)` with the period just ended. It returns
        the table with new predictors, and may remove or add rows. The column of expansion factors holds what is
        left of each row; in the stochastic mode the dead are gone.
    mode : {"expected", "stochastic"}
        Reduce each row's expansion factor by its probability of dying, with limits for the expected survivors; or draw
        the deaths, with limits for the actual survivors.
    interval : float, optional
        The length of a period in the model's units of time. By default, one unit.
    expansion : str, optional
        The column that says how many trees each row stands for. By default the column `expansion` if there is one,
        and otherwise 1. In the stochastic mode a row lives or dies as a whole, as the measured tree does.
    count : str, optional
        In place of `expansion`, a column of numbers of individuals that die one by one.
    by : str or list of str, optional
        What to sum the survivors by; `[]` gives one total. By default, the model's grouping column.
    target : {"group", "population", "typical"}, optional
        Use what is known of each group (the default), treat every group as new, or set the effects to zero.
    level : float
    replicates : int, optional
        The size of a simulation, where one is needed. By default 1,000, and down to 200 where that would be slow.
    seed : int, optional
    executor : concurrent.futures.Executor, optional

    Returns
    -------
    Projection
        `.table` has the group, `period` (0 is the start), `survivors`, `lower` and `upper`.

    Examples
    --------
    >>> pines = ll.example("pines")
    >>> fit = ll.fit("dead ~ I(1/dbh) + (1 | stand)", pines, interval="years")
    >>> table = ll.project(fit, pines[pines["dead"] == 0], periods=10, interval=5).table
    >>> list(table.columns)
    ['stand', 'period', 'survivors', 'lower', 'upper']
    """
    options = (periods, grow, mode, interval, expansion, count, by, target, level, replicates, seed, executor)
    fitted = fitted_of(fit)
    table = without_missing(trees, fitted.options.missing)
    return warned(projection.project(fitted, table, projection.Request(*options)))


def stand_metrics(
    trees: Any,
    stand: str | Sequence[str] | None = "stand",
    diameter: str = "dbh",
    *,
    diameter_unit: str | None = None,
    area: str | float | None = None,
    area_unit: str | None = None,
    plot: str | None = None,
    expansion: str | None = None,
    species: str | None = None,
    units: str = "metric",
) -> pd.DataFrame:
    """Add the measures of crowding that mortality models use to a list of living trees.

    Parameters
    ----------
    trees : table or path
    stand : str, list of str or None
        The columns that say which trees compete. Add the year if the table holds several measurements.
    diameter : str
        The column of diameters at breast height.
    diameter_unit : {"mm", "cm", "m", "in"}
        It must be stated, since a guess could be wrong by a factor of 100.
    area : str or float, optional
        The size of the plot on which each tree was tallied, or its column. Small trees may have a smaller plot.
    area_unit : {"m2", "ha", "ft2", "acre"}
    plot : str, optional
        The column of plots, where a stand has several and `area` is the size of one.
    expansion : str, optional
        In place of `area`, the column that says how many trees on a hectare (imperial: an acre) each row stands for.
    species : str, optional
        Adds each species' share of the basal area, as `share_pine` and so on.
    units : {"metric", "imperial"}
        The results are in m²/ha, cm and trees/ha, or in ft²/acre, inches and trees/acre.

    Returns
    -------
    DataFrame
        The trees with `expansion`, `density`, `basal_area`, `basal_area_larger` (in strictly thicker trees),
        `larger_share` (that as a fraction) and `quadratic_mean_diameter`. Columns of these names are replaced.

    Examples
    --------
    >>> trees = {"stand": [1, 1], "dbh": [30, 40]}
    >>> found = ll.stand_metrics(trees, diameter_unit="cm", area=100, area_unit="m2")
    >>> found[["basal_area", "larger_share"]].round(2).to_numpy().tolist()
    [[19.63, 0.64], [19.63, 0.0]]
    """
    inventory = metrics.Inventory(stand, diameter, diameter_unit, area, area_unit, plot, species, expansion, units)
    frame, notes = metrics.stand_metrics(as_table(trees), inventory)
    warn(notes)
    return frame
