"""The commands `compare`, `select` and `average`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inference import Adjust, Against, Duration, Target, Weights, only_one, with_weights_of_levels
from logitlab.cli.inputs import At, Data, Formula, Level, Model, assignments
from logitlab.cli.outputs import PicturedOutput
from logitlab.wording import listing

Criterion = Annotated[Literal["aic", "aicc", "bic"], Parameter(help="The information criterion.")]
Keep = Annotated[list[str] | None, Parameter(help="A term that every candidate has. May be repeated.")]
# The results of `average` that each option applies to.
_RESULTS_WITH = {
    "by": ("effect", "means", "contrasts"),
    "at": ("effect", "means", "contrasts"),
    "level-weights": ("means", "contrasts"),
    "adjust": ("means", "contrasts"),
    "against": ("contrasts",),
    "target": ("effect", "means"),
    "over": ("effect", "means"),
}
_NAMED = re.compile(r"(?P<name>[^=~`\"'()]+)=(?!=)(?P<formula>.*~.*)", re.DOTALL)


def _fit_each(data: str, formulas: Sequence[str], model: Model) -> Any:
    """A list of fits; or a dict, if any formula has a name before it."""
    table, matches = model.reading.read(data), [_NAMED.fullmatch(text) for text in formulas]
    if not any(matches):
        return [model.fit(formula, table) for formula in formulas]
    fits = {}
    for text, match in zip(formulas, matches, strict=True):
        name, formula = (match["name"].strip(), match["formula"].strip()) if match else (text, text)
        if name in fits:
            raise ll.OptionError(f"Two models are named {name}. Give each its own name.")
        fits[name] = model.fit(formula, table)
    return fits


def compare(
    data: Data,
    /,
    *formulas: Annotated[str, Parameter(help='Two or more, each in quotes, perhaps with a name: "cover = y ~ voc".')],
    criterion: Criterion = "aic",
    sort: Annotated[bool, Parameter(help="Put the best model first.")] = False,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Compare models by AIC, and test those that are nested."""
    out.guard(data)
    out.show(ll.compare(_fit_each(data, formulas, model), criterion=criterion, sort=sort))


def select(
    data: Data,
    formula: Formula,
    /,
    *,
    search: Annotated[Literal["stepwise", "all"], Parameter(help="One term at a time, or every subset.")] = "stepwise",
    criterion: Criterion = "aic",
    direction: Annotated[Literal["both", "backward", "forward"], Parameter(help="Of the steps.")] = "both",
    scope: Annotated[str | None, Parameter(help='Further terms that may enter: "~ depth + slope".')] = None,
    keep: Keep = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Choose among a model's terms."""
    out.guard(data)
    out.show(ll.select(model.fit(formula, data), search, criterion, direction=direction, scope=scope, keep=keep or ()))


def average(
    data: Data,
    /,
    *formulas: Annotated[
        str, Parameter(help="The candidates, as for compare. One formula stands for all the subsets of its terms.")
    ],
    criterion: Criterion = "aicc",
    delta: Annotated[float | None, Parameter(help="Keep only the models within so much of the best.")] = None,
    keep: Keep = None,
    effect: Annotated[str | None, Parameter(help="Show the averaged curve along this predictor.")] = None,
    means: Annotated[list[str] | None, Parameter(help="Show the averaged means of a factor. May be repeated.")] = None,
    contrasts: Annotated[list[str] | None, Parameter(help="Compare the levels of a factor. May be repeated.")] = None,
    by: Annotated[list[str] | None, Parameter(help="Show that for each level of this predictor.")] = None,
    at: At = None,
    level_weights: Weights = None,
    against: Against = None,
    adjust: Adjust = None,
    target: Target = None,
    over: Duration = None,
    save: Annotated[Path | None, Parameter(help="Save the average, for predict, solve, boundary and map.")] = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Average competing models."""
    out.guard(data, save=save)
    model, weights = with_weights_of_levels(model, level_weights)
    _require_one_result(
        {"effect": effect, "means": means, "contrasts": contrasts},
        {"by": by, "at": at, "level-weights": None if weights == "equal" else weights}
        | {"against": against, "adjust": adjust, "target": target, "over": over},
    )
    if keep and len(formulas) != 1:
        raise ll.OptionError("--keep applies to the subsets of one formula. Give one, or leave it out.")
    candidates = _fit_each(data, formulas, model)
    if len(formulas) == 1:
        (largest,) = candidates.values() if isinstance(candidates, dict) else candidates
        candidates = ll.select(largest, "all", criterion, keep=keep or ())
    averaged = ll.average(candidates, criterion, delta=delta)
    if save is not None:
        averaged.save(save)
    settings = assignments("at", at)
    if effect:
        out.show(averaged.effect(effect, only_one(by), at=settings, target=target, interval=over, level=level))
    elif means:
        out.show(averaged.means(means, by, weights, settings, target, adjust=adjust, interval=over, level=level))
    elif contrasts:
        out.show(averaged.contrasts(contrasts, by, against, weights=weights, at=settings, adjust=adjust, level=level))
    else:
        out.show(averaged.summary(level))


def _require_one_result(results: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """At most one result may be asked for, and each option that is given must apply to it."""
    asked = [name for name, value in results.items() if value]
    if len(asked) > 1:
        raise ll.OptionError(f"--{asked[0]} and --{asked[1]} are two results. Ask for one at a time.")
    for option, value in options.items():
        if value is not None and set(asked).isdisjoint(_RESULTS_WITH[option]):
            owners = listing((f"--{name}" for name in _RESULTS_WITH[option]), last="or")
            raise ll.OptionError(f"--{option} belongs to {owners}. Add that, or leave it out.")
