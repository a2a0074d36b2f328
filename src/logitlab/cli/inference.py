"""The commands `tests`, `means`, `contrasts` and `effect`."""

# ruff: noqa: PT028  # `tests` is a command, and not a test.

from dataclasses import replace
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import At, Data, Formula, Level, Model, assignments
from logitlab.cli.outputs import PicturedOutput

Factors = Annotated[str, Parameter(help="One or more factors. With several, their combinations are compared.")]
By = Annotated[list[str] | None, Parameter(help="Compare within each level of this predictor. May be repeated.")]
Target = Annotated[Literal["population", "typical"] | None, Parameter(help="With group terms: whose probability.")]
Weights = Annotated[
    Literal["equal", "proportional"] | None,
    Parameter(help="How the levels of the other factors count. --weights takes these two words too."),
]
Against = Annotated[
    list[str] | None, Parameter(help="The control's level. Repeat it for each factor.", allow_leading_hyphen=True)
]
Duration = Annotated[
    float | None, Parameter(help="With --interval: the time over which to give the probability. By default one unit.")
]
Adjust = Annotated[
    Literal["tukey", "dunnett", "holm", "bonferroni", "none"] | None,
    Parameter(help="How to allow for many comparisons. By default Tukey's method, or Dunnett's against a control."),
]


def tests(
    data: Data,
    formula: Formula,
    /,
    *,
    kind: Annotated[
        Literal["type2", "type3", "predictors", "drop1", "sequential"], Parameter(help="What is tested after what.")
    ] = "type2",
    test: Annotated[Literal["ratio", "wald"] | None, Parameter(help="By default the likelihood ratio.")] = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Test each term, or each predictor with all its terms."""
    out.guard(data)
    table = model.fit(formula, data).tests(kind, test=test)
    if table.empty:
        raise ll.NotApplicableError("There is nothing to test, since the model has no predictors.")
    # These formats have no heading to name the statistic.
    out.show(table.assign(test=table.columns.name) if out.chosen() in ("csv", "json") else table)


def means(
    data: Data,
    formula: Formula,
    /,
    *factors: Factors,
    by: By = None,
    level_weights: Weights = None,
    at: At = None,
    target: Target = None,
    over: Duration = None,
    adjust: Adjust = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Give each treatment's mean, with limits and letters."""
    out.guard(data)
    model, weights = with_weights_of_levels(model, level_weights)
    fit = model.fit(formula, data)
    out.show(fit.means(factors, by, weights, assignments("at", at), target, adjust=adjust, interval=over, level=level))


def contrasts(
    data: Data,
    formula: Formula,
    /,
    *factors: Factors,
    by: By = None,
    level_weights: Weights = None,
    against: Against = None,
    at: At = None,
    adjust: Adjust = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Compare treatments in pairs, or each with a control."""
    out.guard(data)
    model, weights = with_weights_of_levels(model, level_weights)
    fit = model.fit(formula, data)
    out.show(fit.contrasts(factors, by, against, weights=weights, at=assignments("at", at), adjust=adjust, level=level))


def with_weights_of_levels(model: Model, level_weights: str | None) -> tuple[Model, str]:
    """`fit` and `means` both have an option weights=. Its value tells which is meant, unless both are given."""
    given = model.response.weights
    if level_weights is not None or given not in ("equal", "proportional"):
        return model, level_weights or "equal"
    return replace(model, response=replace(model.response, weights=None)), given


def effect(
    data: Data,
    formula: Formula,
    x: Annotated[
        str | None, Parameter(help="The predictor to vary. Without it: every average marginal effect.")
    ] = None,
    *,
    by: Annotated[
        list[str] | None,
        Parameter(help="One curve or slope for each level of a predictor or grouping. For slopes it may be repeated."),
    ] = None,
    kind: Annotated[
        Literal["marginal", "adjusted", "average"], Parameter(help="How the others are held.")
    ] = "marginal",
    at: At = None,
    against: Annotated[
        str | None, Parameter(help="With strata(): the value to compare with.", allow_leading_hyphen=True)
    ] = None,
    scale: Annotated[Literal["probability", "link"], Parameter(help="The scale of the result.")] = "probability",
    target: Annotated[
        Literal["population", "typical", "group"] | None, Parameter(help="With group terms: whose probability.")
    ] = None,
    over: Duration = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Show the probability along a predictor, or with strata() the relative selection strength."""
    out.guard(data)
    if x is None and at:
        raise ll.OptionError("--at needs the predictor to vary. Give it after the formula.")
    fit = model.fit(formula, data)
    if against is not None and fit.method != "conditional":
        raise ll.OptionError("--against is for a model with strata(). To compare levels, use the command contrasts.")
    if x is None:
        out.show(fit.marginal_effects(by=by, scale=scale, target=target, interval=over, level=level))
    else:
        options: dict[str, Any] = {"scale": scale, "target": target, "interval": over, "level": level}
        options |= {} if against is None else {"against": against}
        out.show(fit.effect(x, only_one(by), kind, assignments("at", at), **options))


def only_one(by: list[str] | None) -> str | None:
    if by and len(by) > 1:
        raise ll.OptionError("Curves take one --by. Give another predictor a value with --at.")
    return by[0] if by else None
