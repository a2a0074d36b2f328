"""The command `remeasurements`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from logitlab.cli.inputs import Data, Reading, assignments
from logitlab.cli.outputs import Output, tell_facts
from logitlab.errors import warn


def remeasurements(
    data: Data,
    /,
    *,
    id: Annotated[
        list[str] | None, Parameter(help="The column that tells individuals apart. Repeat it for plot and tree.")
    ] = None,
    time: Annotated[
        list[str],
        Parameter(
            help="The column of years, days or dates. For one row a nest, three: found, last alive and last checked.",
            consume_multiple=True,
        ),
    ],
    status: Annotated[str, Parameter(help="The column that says what each visit found.")] = "status",
    event: Annotated[list[str] | None, Parameter(help="The status of the dead; by default 1. May be repeated.")] = None,
    removed: Annotated[list[str] | None, Parameter(help="That of those cut or lost. May be repeated.")] = None,
    alive: Annotated[list[str] | None, Parameter(help="That of the living; by default all others.")] = None,
    unit: Annotated[
        Literal["days", "years", "weeks", "hours"] | None, Parameter(help="For dates: the unit of the intervals.")
    ] = None,
    advance: Annotated[
        list[str] | None, Parameter(help="For one row a nest: a column that grows by so much a day, as in age=1.")
    ] = None,
    interval: Annotated[str, Parameter(help="The name of the new column, such as days or years.")] = "interval",
    reading: Reading = Reading(),
    out: Output = Output(),
) -> None:
    """Turn one row a visit into one row an interval, to fit with --interval interval."""
    from logitlab.present.document import TableBlock
    from logitlab.studies.visits import remeasurements as visits

    out.guard(data)
    steps = assignments("advance", advance, float)
    options = visits.VisitOptions(id, time, status, event or 1, removed, alive, unit, steps, interval)
    table = reading.read(data, keep_codes=True, as_typed=out.chosen("csv") != "json")
    rows, notes = visits.remeasurements(table, options)
    warn(notes)
    tell_facts(notes)
    out.show(rows, "csv", blocks=[TableBlock(rows, most=len(rows), hides_empty_flags=False)])
