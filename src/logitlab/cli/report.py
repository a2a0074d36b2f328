"""The command `report`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from logitlab.cli.checking import Coordinates, Degrees
from logitlab.cli.inputs import Data, Formula, Model, Per, Reading, assignments
from logitlab.cli.outputs import Output, command_line, tell_facts
from logitlab.cli.surveys import Strata, SurveyOptions
from logitlab.errors import OptionError
from logitlab.wording import printable


def report(
    data: Data,
    formula: Formula,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The page to write.")] = Path("report.html"),
    save: Annotated[Path | None, Parameter(help="Also save the model to this JSON file.")] = None,
    per: Per = None,
    coordinates: Coordinates = None,
    degrees: Degrees = None,
    survey: Annotated[str | None, Parameter(help="For a sightability model: the groups seen in a survey.")] = None,
    strata: Strata = None,
    survey_options: SurveyOptions = SurveyOptions(),
    model: Model = Model(),
) -> None:
    """Fit, check and validate a model, and write it up as one web page."""
    from logitlab.numerics.runtime.seeds import read_seed
    from logitlab.present.report.page import check_path

    check_path(output)
    Output(output=output).guard(data, survey, strata, save=save)
    if survey is None and (strata is not None or survey_options != SurveyOptions()):
        raise OptionError("--strata, --count and the other options of a survey need its file, in --survey.")
    seed = read_seed(model.fitting.seed)
    command = f"{command_line()} --seed {seed}" if model.fitting.seed is None else command_line()
    fit = replace(model, fitting=replace(model.fitting, seed=seed)).fit(formula, data)
    tell_facts(fit.notes)
    reading = Reading(missing=model.reading.missing)
    abundance = None if survey is None else survey_options.estimate(fit, survey, strata, reading)
    fit.report(
        output,
        seed=seed,
        per=assignments("per", per, float),
        command=command,
        abundance=abundance,
        coordinates=coordinates,
        degrees=degrees,
    )
    if save is not None:
        fit.save(save)
    print(f"Wrote {printable(str(output))}.", file=sys.stderr)
