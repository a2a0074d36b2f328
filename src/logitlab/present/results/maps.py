"""How a written map reads."""

from logitlab.analysis.effects.maps import Map
from logitlab.present.document import Block, Facts, describe, percent


@describe.register
def _map(result: Map) -> list[Block]:
    cells, predicted = result.width * result.height, result.predicted
    facts = [
        ("Bands", ", ".join(result.bands) + (f" ({percent(result.level)} limits)" if result.level else "")),
        ("Grid", f"{result.width:,} × {result.height:,} cells, {result.crs or 'no coordinate system'}"),
        ("Predicted", f"{predicted:,} cells; {cells - predicted:,} are no-data"),
        (
            "Extrapolated",
            f"{result.extrapolated:,} ({percent(result.extrapolated / predicted)})" if predicted else None,
        ),
        ("Mean probability", result.mean_probability),
    ]
    return [f"The {result.mean_word} of {result.event}, written to {result.path}", Facts(facts)]
