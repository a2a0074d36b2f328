"""The command `report`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from logitlab.cli.inputs import Data, Formula, Model, Per, assignments
from logitlab.cli.outputs import Output, command_line, tell_facts
from logitlab.wording import printable


def report(
    data: Data,
    formula: Formula,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The page to write.")] = Path("report.html"),
    save: Annotated[Path | None, Parameter(help="Also save the model to this JSON file.")] = None,
    per: Per = None,
    model: Model = Model(),
) -> None:
    """Fit, check and validate a model, and write it up as one web page."""
    from logitlab.numerics.runtime.seeds import read_seed
    from logitlab.present.report.page import check_path

    check_path(output)
    Output(output=output).guard(data, save=save)
    seed = read_seed(model.fitting.seed)
    command = f"{command_line()} --seed {seed}" if model.fitting.seed is None else command_line()
    fit = replace(model, fitting=replace(model.fitting, seed=seed)).fit(formula, data)
    tell_facts(fit.notes)
    fit.report(output, seed=seed, per=assignments("per", per, float), command=command)
    if save is not None:
        fit.save(save)
    print(f"Wrote {printable(str(output))}.", file=sys.stderr)
