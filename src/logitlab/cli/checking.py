"""The commands `check` and `validate`."""

from typing import Annotated, Any

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Formula, Model, number_or_text
from logitlab.cli.outputs import PicturedOutput

Threshold = Annotated[str, Parameter(help="A probability, or youden, equal, correct or prevalence.")]
Recall = Annotated[float | None, Parameter(help="Choose the threshold that reaches this recall.")]
Costs = Annotated[
    tuple[float, float] | None, Parameter(help="Choose it by the costs of a false positive and negative.")
]


def check(
    data: Data,
    formula: Formula,
    /,
    *,
    groups: Annotated[int, Parameter(help="For the Hosmer-Lemeshow test.")] = 10,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Check a model, and list its problems with their remedies."""
    out.guard(data)
    out.show(model.fit(formula, data).check(groups, model.fitting.seed))


def validate(
    data: Data,
    formula: Formula,
    /,
    *,
    folds: Annotated[int | None, Parameter(help="The number of folds; by default ten.")] = None,
    repeats: Annotated[int | None, Parameter(help="How often to repeat the folds.")] = None,
    blocks: Annotated[str | None, Parameter(help="Hold out whole levels of this column.")] = None,
    spatial_blocks: Annotated[tuple[str, str, float] | None, Parameter(help="Hold out squares: X Y SIZE.")] = None,
    holdout: Annotated[str | None, Parameter(help='Hold out the rows that meet a condition: "year == 2020".')] = None,
    bootstrap: Annotated[int | None, Parameter(help="Score the rows left out of this many resamples.")] = None,
    threshold: Threshold = "0.5",
    recall: Recall = None,
    costs: Costs = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Score a model on rows that it was not fitted to."""
    out.guard(data)
    schemes = [ll.blocks(blocks, folds)] if blocks else []
    schemes += [ll.spatial_blocks(*spatial_blocks, folds)] if spatial_blocks else []
    if repeats is not None or (folds is not None and not schemes):
        schemes.append(ll.folds(10 if folds is None else folds, 1 if repeats is None else repeats))
    schemes += [ll.holdout(holdout)] if holdout else []
    schemes += [] if bootstrap is None else [ll.bootstrap(bootstrap)]
    if len(schemes) > 1:
        raise ll.OptionError(
            "Give one way to hold rows out: --folds, --blocks, --spatial-blocks, --holdout or --bootstrap."
        )
    rule = threshold_rule(threshold, recall, costs)
    out.show(model.fit(formula, data).validate(schemes[0] if schemes else None, model.fitting.seed, threshold=rule))


def threshold_rule(threshold: str, recall: float | None, costs: tuple[float, float] | None) -> Any:
    rule = {name: value for name, value in {"recall": recall, "costs": costs}.items() if value is not None}
    return rule or number_or_text(threshold)
