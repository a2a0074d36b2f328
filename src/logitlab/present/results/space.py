"""How a test in space reads."""

from logitlab.analysis.checks.autocorrelation import Spatial
from logitlab.present.document import Block, Facts, Heading, TableBlock, describe, number, p_value


def spatial_facts(result: Spatial) -> list[Block]:
    expected = "" if result.expected is None else f" ({result.expected:.3f} if the model is right)"
    p = "does not apply" if result.p is None else p_value(result.p)
    facts = [
        ("Moran's I", f"{result.statistic:.3f}{expected}"),
        ("p", f"{p}. {result.remark}"),
        ("Places", len(result.places)),
        ("Block size", f"{number(result.block_size)} {result.distance_unit}"),
    ]
    return [Heading("Residuals of neighbouring places"), Facts(facts)]


@describe.register
def _spatial(result: Spatial) -> list[Block]:
    table = result.correlogram.rename(columns=lambda name: name.replace("_", " "))
    return [*spatial_facts(result), Heading("Moran's I by distance"), TableBlock(table)]
