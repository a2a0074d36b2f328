"""The commands `effect`, `compare` and `select`."""

from typing import Annotated, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import At, Data, Formula, Level, Model, assignments
from logitlab.cli.outputs import Output, PicturedOutput

Criterion = Annotated[Literal["aic", "aicc", "bic"], Parameter(help="The information criterion.")]


def effect(
    data: Data,
    formula: Formula,
    x: Annotated[
        str | None, Parameter(help="The predictor to vary. Without it: every average marginal effect.")
    ] = None,
    *,
    by: Annotated[str | None, Parameter(help="One curve for each level of this predictor.")] = None,
    kind: Annotated[
        Literal["marginal", "adjusted", "average"], Parameter(help="How the others are held.")
    ] = "marginal",
    at: At = None,
    scale: Annotated[Literal["probability", "link"], Parameter(help="The scale of the result.")] = "probability",
    target: Annotated[
        Literal["population", "typical"] | None, Parameter(help="With group terms: whose probability.")
    ] = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Show the probability along a predictor."""
    out.guard(data)
    if x is None and (by or at):
        raise ll.OptionError("--by and --at need the predictor to vary. Give it after the formula.")
    fit = model.fit(formula, data)
    if x is None:
        out.show(fit.marginal_effects(scale=scale, target=target, level=level))
    else:
        out.show(fit.effect(x, by, kind, assignments("at", at), scale=scale, target=target, level=level))


def compare(
    data: Data,
    /,
    *formulas: Annotated[str, Parameter(help="Two or more formulas, each in quotes.")],
    criterion: Criterion = "aic",
    model: Model = Model(),
    out: Output = Output(),
) -> None:
    """Compare models by AIC, and test those that are nested."""
    out.guard(data)
    table = model.reading.read(data)
    out.show(ll.compare(*(model.fit(formula, table) for formula in formulas), criterion=criterion))


def select(
    data: Data,
    formula: Formula,
    /,
    *,
    search: Annotated[Literal["stepwise", "all"], Parameter(help="One term at a time, or every subset.")] = "stepwise",
    criterion: Criterion = "aic",
    direction: Annotated[Literal["both", "backward", "forward"], Parameter(help="Of the steps.")] = "both",
    scope: Annotated[str | None, Parameter(help='Further terms that may enter: "~ depth + slope".')] = None,
    keep: Annotated[list[str] | None, Parameter(help="A term that every candidate has. May be repeated.")] = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Choose among a model's terms."""
    out.guard(data)
    out.show(ll.select(model.fit(formula, data), search, criterion, direction=direction, scope=scope, keep=keep or ()))
