"""The commands `calibrate` and `project`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Level, Reading, SavedModel, Seed, assignments, number_or_text
from logitlab.cli.outputs import PicturedOutput, tell_facts
from logitlab.errors import OptionError


def calibrate(
    model: SavedModel,
    history: Data,
    /,
    *,
    save: Annotated[Path | None, Parameter(help="Save the calibrated model to this JSON file.")] = None,
    interval: Annotated[str | None, Parameter(help="The time each row was exposed, if not as in the fit.")] = None,
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Update groups' effects from their past outcomes, and print them."""
    out.guard(model, history, save=save)
    before = ll.load(model)
    table = reading.for_model(before).read(history, keep_codes=True)
    after = before.calibrate(table, number_or_text(interval))
    tell_facts(after.notes[len(before.notes) :])
    if save is None:
        tell_facts(["The calibrated model was not saved. To predict or project with it, add --save FILE."])
    else:
        after.save(save)
    out.show(_effects_in(after, table))


def _effects_in(fit: "ll.Fit", table: Any) -> Any:
    """The effects of the groups that have rows in the table."""
    import pandas as pd

    from logitlab.analysis.engine.scenario import given_rows
    from logitlab.api.fields import fitted_of

    fitted, effects = fitted_of(fit), fit.group_effects
    assert effects is not None
    present = [
        (rows.name, label)
        for rows in given_rows(fitted, table, interval=1).scenario.predictors.groups
        for label in pd.Series(fitted.spec.group_labels(rows.name)).reindex(pd.unique(rows.codes))
    ]
    kept = pd.MultiIndex.from_frame(effects.table[["group", "level"]]).isin(present)
    return replace(effects, table=effects.table[kept].reset_index(drop=True))


def project(
    model: SavedModel,
    trees: Data,
    /,
    periods: Annotated[int, Parameter(help="How many periods to project.")],
    *,
    mode: Annotated[
        Literal["expected", "stochastic"], Parameter(help="Reduce the expansion factors, or draw the deaths.")
    ] = "expected",
    interval: Annotated[float | None, Parameter(help="The length of a period, in the model's units of time.")] = None,
    grow: Annotated[
        list[str] | None, Parameter(help="COLUMN=AMOUNT to add between periods, as in dbh=0.8. May be repeated.")
    ] = None,
    expansion: Annotated[str | None, Parameter(help="The column of how many trees each row stands for.")] = None,
    count: Annotated[str | None, Parameter(help="Or a column of individuals that die one by one.")] = None,
    by: Annotated[list[str] | None, Parameter(help="A column to sum by, in place of the model's groups.")] = None,
    total: Annotated[bool, Parameter(help="Sum over all rows.")] = False,
    target: Annotated[
        Literal["group", "population", "typical"] | None, Parameter(help="population treats every group as new.")
    ] = None,
    level: Level = 0.95,
    replicates: Annotated[int | None, Parameter(help="The size of a simulation, where one is needed.")] = None,
    seed: Seed = None,
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Project each group's survivors. Rows that the model's response marks as dead are left out."""
    out.guard(model, trees)
    if total and by:
        raise OptionError("Give --by or --total, and not both.")
    fit = ll.load(model)
    result = ll.project(
        fit,
        reading.for_model(fit).read(trees, keep_codes=True),
        periods,
        _adding(assignments("grow", grow, float)),
        mode,
        interval=interval,
        expansion=expansion,
        count=count,
        by=[] if total else by,
        target=target,
        level=level,
        replicates=replicates,
        seed=seed,
    )
    out.show(result)


def _adding(increments: dict[str, Any] | None) -> Callable[[Any], Any] | None:
    """The `grow` that adds a fixed amount to some columns."""
    from logitlab.design.columns import find_column
    from logitlab.design.used_rows import read_amounts

    if increments is None:
        return None
    if any(isinstance(amount, list) for amount in increments.values()):
        raise OptionError("--grow takes one amount for a column, with a decimal point, as in --grow dbh=0.8.")

    def grow(trees: Any) -> Any:
        return trees.assign(
            **{find_column(trees, name).name: read_amounts(trees, name) + amount for name, amount in increments.items()}
        )

    return grow
