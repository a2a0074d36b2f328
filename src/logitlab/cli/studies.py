"""The commands under `study`, and `balance`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.inputs import Data, Formula, Reading, Response, Seed, numbers
from logitlab.cli.outputs import Output, PicturedOutput, show_rows, tell_facts

PlainMethod = Annotated[Literal["ml", "firth"], Parameter(help="firth fits separated data too.")]


def _without_interval(response: Response) -> dict[str, object]:
    if response.interval is not None or response.survival is not None:
        raise ll.OptionError("This study takes no --interval. Leave it out.")
    return {name: value for name, value in response.options.items() if name not in ("interval", "survival")}


def balance(
    data: Data,
    formula: Formula,
    /,
    *,
    size: Annotated[int, Parameter(help="The rows in each sample.")] = 1000,
    zeros: Annotated[
        list[str] | None, Parameter(help="The shares of zeros to try: 0.1,0.5,0.9.", consume_multiple=True)
    ] = None,
    replicates: Annotated[int, Parameter(help="Samples for each share.")] = 10_000,
    correction: Annotated[Literal["none", "prior", "weighting"], Parameter(help="Of each sample's fit.")] = "none",
    threshold: Annotated[float, Parameter(help="For the classification table.")] = 0.5,
    method: PlainMethod = "ml",
    seed: Seed = None,
    reading: Reading = Reading(),
    response: Response = Response(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """What the share of zeros does to a model: should the data be balanced?"""
    out.guard(data)
    options: dict[str, Any] = {"correction": correction, "threshold": threshold, "method": method} | _without_interval(
        response
    )
    options["missing"] = reading.missing
    options |= {"zeros": numbers("zeros", zeros)} if zeros else {}
    out.show(ll.balance_study(formula, reading.read(data), size, replicates=replicates, seed=seed, **options))


def percent(
    data: Data,
    formula: Formula,
    /,
    *,
    holdout: Annotated[str | None, Parameter(help='Score apart the rows that meet a condition: "temp == 19".')] = None,
    reduced: Annotated[str | None, Parameter(help="A smaller logistic model; by default found stepwise.")] = None,
    family: Annotated[str, Parameter(help="That of the logistic model: binomial, betabinomial or beta.")] = "binomial",
    method: PlainMethod = "ml",
    reading: Reading = Reading(),
    response: Response = Response(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Compare linear and logistic regression of percentages."""
    out.guard(data)
    options: dict[str, Any] = _without_interval(response) | {"family": family, "missing": reading.missing}
    out.show(
        ll.linear_vs_logistic(formula, reading.read(data), holdout=holdout, reduced=reduced, method=method, **options)
    )


def methods(
    data: Data,
    formula: Formula,
    /,
    *,
    methods: Annotated[
        list[str] | None, Parameter(help="Which to compare: ml,pql2,pql2_quasi.", consume_multiple=True)
    ] = None,
    threshold: Annotated[float | None, Parameter(help="By default the share of events.")] = None,
    groups: Annotated[
        list[str] | None, Parameter(help="The groups that the picture shows.", consume_multiple=True)
    ] = None,
    method: Annotated[str | None, Parameter(help="The method that a picture by group shows.")] = None,
    reading: Reading = Reading(),
    response: Response = Response(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Fit a multilevel model by every method, side by side."""
    out.guard(data)
    names = methods and ",".join(methods).split(",")
    options: dict[str, Any] = response.options | {"missing": reading.missing}
    result = ll.compare_methods(formula, reading.read(data), names, threshold=threshold, **options)
    out.show(result, groups=groups, method=method)


def balanced_sample(
    data: Data,
    response: Annotated[str, Parameter(help="The column of outcomes.")],
    /,
    *,
    share: Annotated[float, Parameter(help="The events' share of the sample.")] = 0.5,
    size: Annotated[int | None, Parameter(help="Its rows; by default the most that the data can supply.")] = None,
    event: Annotated[str | None, Parameter(help="The value of the response that is the event.")] = None,
    rest: Annotated[Path | None, Parameter(help="Write the rows that were not drawn to this file.")] = None,
    seed: Seed = None,
    reading: Reading = Reading(),
    out: Output = Output(),
) -> None:
    """Draw a sample with a chosen share of events, to fit with --prevalence."""
    out.guard(data, also=[rest])
    Output(output=rest).guard()
    table = reading.read(data, keep_codes=True, as_typed=out.chosen("csv") != "json")
    drawn = ll.balance(table, response, share, event, seed, size=size)
    account = (
        f"Drew {len(drawn.sample):,} of {len(table.frame):,} rows with --seed {drawn.seed}. Fit them with "
        f"--prevalence {drawn.prevalence:.10g}, or the model will have the sample's share of events."
    )
    tell_facts([*drawn.notes, account])
    if rest is not None:
        show_rows(drawn.rest, Output(output=rest))
    show_rows(drawn.sample, out)
