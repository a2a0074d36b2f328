"""The command `export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import SavedModel
from logitlab.files import refuse_overwrite
from logitlab.wording import printable


def export(
    model: SavedModel,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The file to write: .xlsx, .py or .R.")],
    target: Annotated[
        Literal["population", "typical"] | None,
        Parameter(help="With group terms: the average over groups (the default), or a typical group."),
    ] = None,
) -> None:
    """Write a saved model as a workbook with live formulas, or as a function in Python or R."""
    refuse_overwrite(output, [model])
    ll.load(model).export(output, target)
    print(f"Wrote {printable(str(output))}.", file=sys.stderr)
