"""The commands `solve` and `boundary`."""

from typing import Annotated

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.fitting import Target
from logitlab.cli.inputs import At, Level, Reading, SavedModel, assignments, numbers
from logitlab.cli.outputs import Output, PicturedOutput, tell_facts

Predictor = Annotated[str, Parameter(help="A numeric predictor.")]
Interval = Annotated[float | None, Parameter(help="The time over which the probability is reached.")]


def solve(
    model: SavedModel,
    x: Predictor,
    probability: Annotated[
        list[str] | None, Parameter(help="One or more; by default 0.5.", consume_multiple=True)
    ] = None,
    *,
    at: At = None,
    target: Target = None,
    interval: Interval = None,
    level: Level = 0.95,
    out: Output = Output(),
) -> None:
    """Find the value of a predictor at which a probability is reached."""
    out.guard(model)
    shares = numbers("probability", probability or ["0.5"])
    table = ll.load(model).solve(x, shares, assignments("at", at), target=target, interval=interval, level=level)
    tell_facts(table.attrs["notes"])
    out.show(table)


def boundary(
    model: SavedModel,
    x: Predictor,
    y: Predictor,
    probability: Annotated[float, Parameter(help="That of the contour.")] = 0.5,
    *,
    at: At = None,
    data: Annotated[str | None, Parameter(help="The fitted data, to mark the tested conditions.")] = None,
    target: Target = None,
    interval: Interval = None,
    level: Level = 0.95,
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Find the contour of a probability in two predictors."""
    out.guard(model, data)
    fit = ll.load(model, None if data is None else reading.read(data))
    out.show(fit.boundary(x, y, probability, assignments("at", at), target=target, interval=interval, level=level))
