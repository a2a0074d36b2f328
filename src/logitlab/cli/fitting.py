"""The commands `fit`, `predict` and `example`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Formula, Level, Model, Per, Reading, SavedModel, assignments, number_or_text
from logitlab.cli.outputs import Output, PicturedOutput

Target = Annotated[
    Literal["population", "typical", "group"] | None, Parameter(help="With group terms: whose probability to give.")
]


def fit(
    data: Data,
    formula: Formula,
    /,
    *,
    save: Annotated[Path | None, Parameter(help="Save the model to this JSON file.")] = None,
    per: Per = None,
    level: Level = 0.95,
    model: Model = Model(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Fit a model, and print its summary, odds ratios and tests."""
    from logitlab.api.fields import fitted_of
    from logitlab.studies.reports.overview import overview_of

    out.guard(data, save=save)
    fitted = model.fit(formula, data)
    if save is not None:
        fitted.save(save)
    overview = overview_of(fitted_of(fitted), assignments("per", per, float), level)
    added = {"variance_components": overview.summary.variances, "tests": overview.tests}
    fields = fitted.to_dict() | added | {"odds_ratios": overview.odds_ratios.table}
    out.show(overview, fields=fields, drawn=overview.odds_ratios if out.picture is None else overview.summary)


def predict(
    model: SavedModel,
    data: Data,
    /,
    *,
    target: Target = None,
    interval: Annotated[
        str | None, Parameter(help="The time to predict over: a number, or a column. By default each row's own.")
    ] = None,
    threshold: Annotated[float | None, Parameter(help="Add the class at this probability.")] = None,
    level: Level = 0.95,
    reading: Reading = Reading(),
    out: Output = Output(),
) -> None:
    """Write the data's columns, and then the predictions of a saved model."""
    from logitlab.present.document import TableBlock
    from logitlab.present.export import spelled_out

    out.guard(model, data)
    fitted = ll.load(model)
    # JSON has types of its own, so a number stays a number there.
    table = reading.for_model(fitted).read(data, keep_codes=True, as_typed=out.chosen("csv") != "json", folders=True)
    rows = fitted.predict(table, target, number_or_text(interval), threshold, level, with_data=True)
    shown = spelled_out(rows, table.frame.shape[1]) if out.chosen("csv") in ("text", "html") else rows
    out.show(rows, "csv", blocks=[TableBlock(shown, most=len(rows), hides_empty_flags=False)])


def example(
    name: Literal[
        "sightability",
        "survey",
        "strata",
        "kelp",
        "mortality",
        "pines",
        "census",
        "nests",
        "growth",
        "germination",
        "quadrats",
        "steps",
    ],
    /,
    *,
    out: Output = Output(),
) -> None:
    """Write one of the simulated data sets."""
    out.guard()
    out.show(ll.example(name), "csv")
