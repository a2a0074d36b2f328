"""The command `abundance`, and the options that describe a survey."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Level, Reading, SavedModel, number_or_text
from logitlab.cli.outputs import PicturedOutput, tell_facts
from logitlab.errors import OptionError

Strata = Annotated[
    str | None, Parameter(help='The file with the "plots" and "sampled" of each stratum. A census needs none.')
]
_TABLES_NEED = {"strata": "a column of strata", "changes": "--by"}


@Parameter(name="*", group="The survey")
@dataclass(frozen=True, kw_only=True)
class SurveyOptions:
    count: Annotated[str, Parameter(help="The column with the size of each group. 1 counts the groups.")] = "count"
    plot_column: Annotated[str, Parameter(help="The column of plots.")] = "plot"
    stratum: Annotated[str | None, Parameter(help='The column of strata. By default "stratum", if there is one.')] = (
        None
    )
    by: Annotated[str | None, Parameter(help="The column that tells several surveys apart, such as the year.")] = None
    missed: Annotated[
        bool | None, Parameter(negative="--no-missed", help="The model's event is that a group was missed, or is not.")
    ] = None
    strata_sheet: Annotated[str | None, Parameter(help="The sheet with the strata, if they are in a workbook.")] = None

    def estimate(self, fit: Any, survey: str, strata: str | None, reading: Reading, **options: Any) -> Any:
        reading = reading.for_model(fit)
        if strata is None and self.strata_sheet is not None:
            raise OptionError("--strata-sheet needs the workbook with the strata too. It may be the survey's own.")
        of_strata = replace(reading, sheet=self.strata_sheet)
        if strata is not None and Path(strata).suffix != Path(survey).suffix:
            of_strata = replace(of_strata, encoding=None)
        return fit.abundance(
            reading.read(survey, keep_codes=True),
            None if strata is None else of_strata.read(strata, keep_codes=True),
            number_or_text(self.count),
            self.plot_column,
            self.stratum,
            by=self.by,
            missed=self.missed,
            **options,
        )


def abundance(
    model: SavedModel,
    survey: Annotated[str, Parameter(help="The file with one row for each group that was seen, or example:survey.")],
    /,
    strata: Strata = None,
    *,
    per: Annotated[str | None, Parameter(help="Estimate the ratio of the count to this column.")] = None,
    level: Level = 0.95,
    table: Annotated[
        Literal["strata", "changes", "groups"] | None, Parameter(help="Give only this table, as for a CSV file.")
    ] = None,
    options: SurveyOptions = SurveyOptions(),
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Estimate a population from a survey and a sightability model."""
    if out.plot is not None and not out.plot.suffix:  # The library's plot= names the column, so that is what is meant.
        options, out = replace(options, plot_column=str(out.plot)), replace(out, plot=None)
    out.guard(model, survey, strata)
    result = options.estimate(ll.load(model), survey, strata, reading, per=number_or_text(per), level=level)
    if table is None:
        out.show(result)
        return
    if getattr(result, table) is None:
        raise OptionError(f"--table {table} needs {_TABLES_NEED[table]}.")
    tell_facts(result.notes)
    out.show(getattr(result, table), drawn=result)
