"""The commands `check`, `smooths`, `validate` and `importance`."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Formula, Level, Model, number_or_text
from logitlab.cli.outputs import PicturedOutput

Threshold = Annotated[str, Parameter(help="A probability, or youden, equal, correct or prevalence.")]
Recall = Annotated[float | None, Parameter(help="Choose the threshold that reaches this recall.")]
Costs = Annotated[
    tuple[float, float] | None, Parameter(help="Choose it by the costs of a false positive and negative.")
]
Coordinates = Annotated[tuple[str, str] | None, Parameter(help="Test the residuals in space, by the columns X Y.")]
Degrees = Annotated[
    bool | None,
    Parameter(help="The coordinates are longitude and latitude; distances are then km.", negative="--no-degrees"),
]


@Parameter(name="*", group="Holding rows out")
@dataclass(frozen=True, kw_only=True)
class HoldingOut:
    folds: Annotated[int | None, Parameter(help="The number of folds; by default ten.")] = None
    repeats: Annotated[int | None, Parameter(help="How often to repeat the folds.")] = None
    blocks: Annotated[str | None, Parameter(help="Hold out whole levels of this column.")] = None
    spatial_blocks: Annotated[tuple[str, str, float] | None, Parameter(help="Hold out squares: X Y SIZE.")] = None
    holdout: Annotated[str | None, Parameter(help='Hold out the rows that meet a condition: "year == 2020".')] = None
    bootstrap: Annotated[int | None, Parameter(help="Score the rows left out of this many resamples.")] = None
    degrees: Annotated[bool, Parameter(help="X and Y are longitude and latitude, and SIZE is in km.")] = False

    def scheme(self) -> Any:
        if self.degrees and not self.spatial_blocks:
            raise ll.OptionError("--degrees describes the coordinates of --spatial-blocks. Give those too.")
        folds, repeats = self.folds, self.repeats
        schemes = [ll.blocks(self.blocks, folds)] if self.blocks else []
        schemes += [ll.spatial_blocks(*self.spatial_blocks, folds, degrees=self.degrees)] if self.spatial_blocks else []
        if repeats is not None or (folds is not None and not schemes):
            schemes.append(ll.folds(10 if folds is None else folds, 1 if repeats is None else repeats))
        schemes += [ll.holdout(self.holdout)] if self.holdout else []
        schemes += [] if self.bootstrap is None else [ll.bootstrap(self.bootstrap)]
        if len(schemes) > 1:
            raise ll.OptionError(
                "Give one way to hold rows out: --folds, --blocks, --spatial-blocks, --holdout or --bootstrap."
            )
        return schemes[0] if schemes else None


def check(
    data: Data,
    formula: Formula,
    /,
    *,
    groups: Annotated[int, Parameter(help="For the Hosmer-Lemeshow test.")] = 10,
    coordinates: Coordinates = None,
    degrees: Degrees = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Check a model, and list its problems with their remedies."""
    out.guard(data)
    out.show(model.fit(formula, data).check(groups, model.fitting.seed, coordinates=coordinates, degrees=degrees))


def smooths(
    data: Data,
    formula: Formula,
    /,
    *,
    smooth: Annotated[str | None, Parameter(help='Draw only this one: "s(depth)".')] = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Draw each smooth's curve or surface, or write out its values."""
    out.guard(data)
    out.show(model.fit(formula, data).partial_effects(level), smooth=smooth)


def validate(
    data: Data,
    formula: Formula,
    /,
    *,
    holding: HoldingOut = HoldingOut(),
    threshold: Threshold = "0.5",
    recall: Recall = None,
    costs: Costs = None,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Score a model on rows that it was not fitted to."""
    out.guard(data)
    scheme = holding.scheme()
    rule = threshold_rule(threshold, recall, costs)
    out.show(model.fit(formula, data).validate(scheme, model.fitting.seed, threshold=rule))


def importance(
    data: Data,
    formula: Formula,
    /,
    *,
    holding: HoldingOut = HoldingOut(),
    new: Annotated[str | None, Parameter(help="Score the rows of this file, in place of holding rows out.")] = None,
    shuffles: Annotated[int, Parameter(help="How often each predictor is shuffled in each fold.")] = 5,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Rank the predictors by how much worse held-out rows are predicted when each is shuffled."""
    out.guard(data, new)
    scheme = holding.scheme()
    out.show(model.fit(formula, data).importance(scheme, model.fitting.seed, new=new, shuffles=shuffles))


def threshold_rule(threshold: str, recall: float | None, costs: tuple[float, float] | None) -> Any:
    rule = {name: value for name, value in {"recall": recall, "costs": costs}.items() if value is not None}
    return rule or number_or_text(threshold)
