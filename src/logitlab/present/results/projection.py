"""How a projection reads."""

from logitlab.present.document import Block, Facts, TableBlock, cell, describe, percent
from logitlab.studies.stands.projection import Projection


@describe.register
def _projection(result: Projection) -> list[Block]:
    stochastic = result.mode == "stochastic"
    facts = [
        ("Survival" if result.event_is_survival else "The death", result.event),
        ("Period", None if result.interval is None else f"{cell(result.interval)} units of the model's time"),
        ("Summed", result.amount),
        ("Limits", f"{percent(result.level)}, for the {'actual' if stochastic else 'expected'} survivors"),
        ("Replicates", None if result.replicates is None else f"{result.replicates:,} (seed {result.seed})"),
    ]
    by = f" by {' and '.join(result.by)}" if result.by else ""
    return [f"{'Mean simulated' if stochastic else 'Expected'} survivors{by}", Facts(facts), TableBlock(result.table)]
