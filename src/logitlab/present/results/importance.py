"""How the importance of predictors reads."""

from logitlab.analysis.scoring.importance import Importance
from logitlab.present.document import Block, Heading, TableBlock, describe, number
from logitlab.wording import counted


@describe.register
def _importance(result: Importance) -> list[Block]:
    names = {"sd": "SD over folds", "auc_drop": "fall in AUC"}
    return [
        Heading(f"Importance by {result.scheme}; {counted(result.shuffles, 'shuffle')}, seed {result.seed}"),
        TableBlock(result.table.dropna(axis=1, how="all").round(9).rename(columns=names)),
        f"Importance is how far the log loss rises from {number(result.log_loss)} when a predictor is shuffled.",
    ]
