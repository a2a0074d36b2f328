"""How the smooths of a model read."""

import pandas as pd

from logitlab.analysis.effects.partial import PartialEffects
from logitlab.present.document import Block, Heading, TableBlock, describe


@describe.register
def _partial_effects(result: PartialEffects) -> list[Block]:
    rows = {own.label: (own.edf, own.values["estimate"].min(), own.values["estimate"].max()) for own in result.shapes}
    table = pd.DataFrame.from_dict(rows, "index", columns=["edf", "lowest", "highest"]).rename_axis("smooth")
    return [Heading(f"What each smooth adds to the {result.link} of {result.event}"), TableBlock(table.dropna(axis=1))]
