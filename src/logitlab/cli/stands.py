"""The commands `stand-metrics`, `calibrate` and `project`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Level, Reading, SavedModel, Seed, number_or_text
from logitlab.cli.outputs import Output, PicturedOutput, show_rows, tell_facts
from logitlab.errors import OptionError, warn
from logitlab.wording import quoted

DiameterUnit = Literal["mm", "cm", "m", "in"]
Names = list[str] | None


def stand_metrics(
    data: Data,
    /,
    *,
    stand: Annotated[
        Names, Parameter(help='The column that says which trees compete; by default stand. Repeat it, or give "".')
    ] = None,
    diameter: Annotated[str, Parameter(help="The column of diameters at breast height.")] = "dbh",
    diameter_unit: Annotated[DiameterUnit | None, Parameter(help="Their unit, which must be stated.")] = None,
    area: Annotated[str | None, Parameter(help="The size of each tree's plot: a column, or a number.")] = None,
    area_unit: Annotated[str | None, Parameter(help="m2, ha, ft2 or acre.")] = None,
    plot: Annotated[str | None, Parameter(help="The column of plots, where a stand has several.")] = None,
    expansion: Annotated[str | None, Parameter(help="In place of --area, the column of trees per hectare.")] = None,
    species: Annotated[str | None, Parameter(help="Add each species' share of the basal area.")] = None,
    units: Annotated[Literal["metric", "imperial"], Parameter(help="Those of the results.")] = "metric",
    time: Annotated[str | None, Parameter(help="The column that tells the censuses apart.")] = None,
    no_time: Annotated[bool, Parameter(help="The rows are one census, whatever they look like.")] = False,
    id: Annotated[Names, Parameter(help="The column that names a tree, so that other censuses fill its gaps.")] = None,
    status: Annotated[str | None, Parameter(help="The column that says which trees are dead or removed.")] = None,
    event: Annotated[Names, Parameter(help="The status of the dead; by default 1. May be repeated.")] = None,
    removed: Annotated[Names, Parameter(help="That of those cut or lost. May be repeated.")] = None,
    alive: Annotated[Names, Parameter(help="That of the living; by default all others.")] = None,
    fill: Annotated[bool, Parameter(help="Count a living tree without a diameter as a mean tree.")] = False,
    reading: Reading = Reading(),
    out: Output = Output(),
) -> None:
    """Add basal area and the other measures of crowding to a list of trees."""
    from logitlab.studies.stands import metrics
    from logitlab.studies.stands.inventory import Inventory

    out.guard(data)
    if time is not None and no_time:
        raise OptionError("Give --time or --no-time, and not both.")
    inventory = Inventory(
        stand="stand" if stand is None else _stand(stand),
        diameter=diameter,
        diameter_unit=diameter_unit,
        area=number_or_text(area),
        area_unit=area_unit,
        plot=plot,
        species=species,
        expansion=expansion,
        units=units,
        time=False if no_time else time,
        id=id,
        status=status,
        event=event,
        removed=removed,
        alive=alive,
        fill=fill,
    )
    table = reading.read(data, keep_codes=True, as_typed=out.chosen("csv") != "json")
    rows, notes = metrics.stand_metrics(table, inventory)
    warn(notes)
    tell_facts(notes)
    show_rows(rows, out)


def _stand(names: Names) -> Names:
    """An empty name says that all rows are one stand."""
    return None if names is None else list(filter(None, names))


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


@Parameter(name="*", group="Growth and the stand")
@dataclass(frozen=True, kw_only=True)
class Management:
    grow: Annotated[
        Names,
        Parameter(help='What a column gains in a period: dbh=0.8, or "dbh=2 - 0.03*basal_area". May be repeated.'),
    ] = None
    thin: Annotated[
        str | None, Parameter(help="The share of trees removed at the start of a period: a number or an expression.")
    ] = None
    thin_where: Annotated[str | None, Parameter(help='Which trees, and when: "period == 2 & dbh < 12".')] = None
    ingrowth: Annotated[
        str | None, Parameter(help="The trees that join each stand at the end of a period: a number or an expression.")
    ] = None
    recruits: Annotated[
        Names, Parameter(help="What they are like: dbh=3. May be repeated. Or a file with a row for each kind.")
    ] = None
    stand: Annotated[Names, Parameter(help="The column that says which trees compete, if it is not found.")] = None
    diameter: Annotated[str | None, Parameter(help="The column of diameters, if it is not named like dbh.")] = None
    diameter_unit: Annotated[
        DiameterUnit | None, Parameter(help="Gives the basal area where the table has no such column.")
    ] = None
    hold: Annotated[Names, Parameter(help="A measure of the stand that is to stay as it is. May be repeated.")] = None

    @property
    def recruits_file(self) -> str | None:
        first, *others = self.recruits or [""]
        return first if first and not others and ("=" not in first or os.path.isfile(first)) else None

    @property
    def options(self) -> dict[str, Any]:
        return vars(self) | {
            "grow": _settings("grow", self.grow),
            "thin": number_or_text(self.thin),
            "ingrowth": number_or_text(self.ingrowth),
            "recruits": self.recruits_file or _settings("recruits", self.recruits),
            "stand": _stand(self.stand),
        }


def _settings(option: str, texts: Names) -> dict[str, Any] | None:
    """COLUMN=VALUE pairs as a dict. A value may hold commas and further = signs, as an expression does."""
    settings: dict[str, Any] = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not value or name in settings:
            raise OptionError(f"--{option} takes COLUMN=VALUE once for a column, as in dbh=0.8, not {quoted(text)}.")
        settings[name] = number_or_text(value)
    return settings or None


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
    time: Annotated[str | None, Parameter(help="The column of censuses. Each stand starts from its last.")] = None,
    subset: Annotated[str | None, Parameter(help='Project only the rows that meet a condition: "stand == 7".')] = None,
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
    save_trees: Annotated[Path | None, Parameter(help="Write the final list of trees to this file.")] = None,
    groups: Annotated[Names, Parameter(help="The groups that the picture shows.", consume_multiple=True)] = None,
    management: Management = Management(),
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Project each group's survivors. Rows that the model's response marks as dead are left out."""
    out.guard(model, trees, management.recruits_file, also=[save_trees])
    Output(output=save_trees).guard()
    if total and by:
        raise OptionError("Give --by or --total, and not both.")
    fit = ll.load(model)
    result = ll.project(
        fit,
        reading.for_model(fit).read(trees, keep_codes=True),
        periods,
        mode=mode,
        time=time,
        subset=subset,
        interval=interval,
        expansion=expansion,
        count=count,
        by=[] if total else by,
        target=target,
        level=level,
        replicates=replicates,
        seed=seed,
        **management.options,
    )
    out.show(result, groups=groups)
    if save_trees is not None:
        show_rows(result.trees, Output(output=save_trees))
