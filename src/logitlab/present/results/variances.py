"""How the groups' predicted effects read."""

from logitlab.analysis.groups.group_effects import GroupEffects
from logitlab.present.document import Block, TableBlock, describe, percent


@describe.register
def _group_effects(result: GroupEffects) -> list[Block]:
    level = percent(result.level)
    how = (
        f"Posterior means, with {level} credible limits."
        if result.drawn
        else f"Conditional modes, with {level} limits that allow for the error in the model's parameters."
    )
    return [
        f"Each group's departure from the coefficients, on the {result.scale} scale. {how}",
        TableBlock(result.table, 30),
    ]
