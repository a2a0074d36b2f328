"""How an average of models reads."""

from logitlab.analysis.selection.averaging import AverageSummary
from logitlab.present.document import Block, Heading, TableBlock, describe, percent
from logitlab.present.results.inference import criterion_words
from logitlab.wording import counted

_MOST_MODELS = 20


@describe.register
def _average(result: AverageSummary) -> list[Block]:
    models, criterion = counted(len(result.table), "model"), criterion_words(result.criterion)
    blocks: list[Block] = [
        f"An average of {models} of {result.event}, weighted by {criterion}",
        Heading("The models, from the best down"),
        TableBlock(result.table, most=_MOST_MODELS),
    ]
    if len(result.importance):
        blocks += [Heading("Summed weight of the models that have each term"), TableBlock(result.importance.to_frame())]
    if result.coefficients is None:
        return [*blocks, "The models have different links, so their coefficients cannot be averaged."]
    title = f"Mean coefficients with {percent(result.level)} limits; an absent term counts as zero"
    return [*blocks, Heading(title), TableBlock(result.coefficients, most=200)]
