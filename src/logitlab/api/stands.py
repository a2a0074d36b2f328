"""The public calls for lists of trees: their stand's measures, and their survival."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from logitlab.api.fields import fitted_of
from logitlab.api.fit import Fit
from logitlab.errors import warn, warned
from logitlab.reading.table import as_table
from logitlab.studies.stands import metrics, projection
from logitlab.studies.stands.inventory import Inventory
from logitlab.studies.stands.regime import Management


def project(
    fit: Fit,
    trees: Any,
    periods: int,
    grow: Callable[..., Any] | Mapping[str, float | str] | None = None,
    mode: str = "expected",
    *,
    time: str | None = None,
    subset: str | None = None,
    interval: float | None = None,
    thin: float | str | None = None,
    thin_where: str | None = None,
    ingrowth: float | str | None = None,
    recruits: Any = None,
    stand: str | Sequence[str] | None = None,
    diameter: str | None = None,
    diameter_unit: str | None = None,
    hold: str | Sequence[str] | None = None,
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

    A period starts with thinning. Then trees die, the others grow, and recruits join. Once anything grows, is thinned
    or joins, the predictors that are measures of the stand, as `stand_metrics` names them, follow the trees.

    Parameters
    ----------
    fit : Fit
        A fitted, loaded, calibrated or published model.
    trees : table or path
        One row for each tree that is alive at the start, with its predictors and its group. If the table has the
        model's 0/1 response, the rows that it marks as dead are left out.
    periods : int
    grow : dict or function, optional
        What each column gains in a period, as a number or an expression: `{"dbh": "2.5 - 0.04 * basal_area"}`.
        A function is called between periods as `grow(trees)`, or `grow(trees, period)` with the period just ended.
        It returns the table with new predictors, and may remove or add rows. The column of expansion factors holds
        what is left of each row; in the stochastic mode the dead are gone.
    mode : {"expected", "stochastic"}
        Reduce each row's expansion factor by its probability of dying, with limits for the expected survivors; or draw
        the deaths, with limits for the actual survivors.
    time : str, optional
        In a table of several censuses, the column that tells them apart. Each stand starts from its last.
    subset : str, optional
        The rows to project, as in `"stand == 7"`. If it reads the model's response, it must choose the living.
    interval : float, optional
        The length of a period in the model's units of time. By default, one unit.
    thin : float or str, optional
        The share of the trees that is removed at the start of each period, as a number or an expression.
    thin_where : str, optional
        Which trees that concerns. As in every expression, `period` counts from 1: `"period == 2 & dbh < 12"`.
    ingrowth : float or str, optional
        How many trees join each stand at the end of each period, in the units of the expansion factors.
    recruits : dict, table or path, optional
        What they are like: `{"dbh": 3, "species": "birch"}`. What a stand's trees all share is copied. Several rows
        are several kinds, in the proportion of their expansion factors, and each goes to its own stand if it has one.
    stand : str or list of str, optional
        The columns that say which trees compete. By default they are found from the measures.
    diameter : str, optional
        The column of diameters. By default `dbh`, or the only one that is named like it.
    diameter_unit : {"mm", "cm", "m", "in"}, optional
        Gives the table's basal area in m², or for inches in ft². It is needed only without a column `basal_area`.
    hold : str or list of str, optional
        Measures of the stand that are to stay as they are.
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
        `.table` has the group, `period` (0 is the start), `survivors`, `lower`, `upper`, `deaths`, `removals`,
        `recruits` and, if it is known, `basal_area`. `.trees` is the final list. `.moved` and `.held` name columns.

    Examples
    --------
    >>> pines = ll.example("pines")
    >>> fit = ll.fit("dead ~ I(1/dbh) + (1 | stand)", pines, interval="years")
    >>> table = ll.project(fit, pines, periods=10, grow={"dbh": 0.8}, interval=5).table
    >>> list(table.columns)
    ['stand', 'period', 'survivors', 'lower', 'upper', 'deaths', 'removals', 'recruits', 'basal_area']
    """
    management = Management(
        grow=grow,
        thin=thin,
        thin_where=thin_where,
        ingrowth=ingrowth,
        recruits=recruits,
        stand=stand,
        diameter=diameter,
        diameter_unit=diameter_unit,
        hold=hold,
    )
    request = projection.Request(
        periods=periods,
        management=management,
        mode=mode,
        time=time,
        subset=subset,
        interval=interval,
        expansion=expansion,
        count=count,
        by=by,
        target=target,
        level=level,
        replicates=replicates,
        seed=seed,
        executor=executor,
    )
    fitted = fitted_of(fit)
    return warned(projection.project(fitted, as_table(trees, fitted.options.missing), request))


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
    time: str | bool | None = None,
    id: str | Sequence[str] | None = None,
    status: str | None = None,
    event: Any = None,
    removed: Any = None,
    alive: Any = None,
    fill: bool = False,
) -> pd.DataFrame:
    """Add the measures of crowding that mortality models use to a list of trees, from one census or several.

    Parameters
    ----------
    trees : table or path
    stand : str, list of str or None
        The columns that say which trees compete.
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
    time : str or False, optional
        The column that tells the censuses apart. Without it, a table that seems to hold several is refused. False says
        that the rows are one census.
    id : str or list of str, optional
        The column that names a tree within its stand and plot. A living tree that has no diameter or no row in a
        census then counts with a diameter from its other censuses.
    status : str, optional
        The column that says which trees were dead or removed at their row's census. They add nothing to the stand.
    event, removed, alive : optional
        Its values, as in `remeasurements`.
    fill : bool
        Count any other living tree without a diameter as a mean tree of its stand. Otherwise it is an error.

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
    inventory = Inventory(
        stand=stand,
        diameter=diameter,
        diameter_unit=diameter_unit,
        area=area,
        area_unit=area_unit,
        plot=plot,
        species=species,
        expansion=expansion,
        units=units,
        time=time,
        id=id,
        status=status,
        event=event,
        removed=removed,
        alive=alive,
        fill=fill,
    )
    frame, notes = metrics.stand_metrics(as_table(trees), inventory)
    warn(notes)
    return frame
