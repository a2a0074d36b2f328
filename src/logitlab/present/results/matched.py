"""How the results of a fit with strata() read."""

from logitlab.analysis.matched.checks import SetCheck, SetResiduals
from logitlab.analysis.matched.ranking import Ranking
from logitlab.analysis.matched.strength import SelectionStrength
from logitlab.analysis.matched.validation import RankValidation
from logitlab.present.document import Block, Bullets, Facts, Heading, TableBlock, describe, in_parentheses, percent
from logitlab.present.results.inference import sentence_case
from logitlab.wording import counted

MEASURE_WORDS = {
    "auc": "AUC within sets",
    "first": "share of cases ranked first",
    "mean_rank": "mean rank of a case",
    "log_loss": "log loss per case",
}


@describe.register
def _strength(result: SelectionStrength) -> list[Block]:
    table = result.table.drop(columns=["link", "link_se"]) if "relative_odds" in result.table else result.table
    title = f"{sentence_case(result.scale)} along {result.x}"
    return [Heading(in_parentheses(title, result.conditions)), TableBlock(table, most=200)]


def ranking_sentence(result: Ranking) -> str:
    limits = ""
    if result.lower <= result.upper:
        limits = f" ({percent(result.level)} limits {percent(result.lower)} to {percent(result.upper)})"
    return (
        f"In {counted(result.sets, 'set')}, a case outranks {percent(result.auc)} of its controls{limits}, where "
        f"chance gives 50%. It comes first {percent(result.first)} of the time, against "
        f"{percent(result.table['chance']['first'])} by chance."
    )


@describe.register
def _ranking(result: Ranking) -> list[Block]:
    blocks: list[Block] = [ranking_sentence(result), TableBlock(result.table.rename(index=MEASURE_WORDS))]
    return blocks if result.by is None else [*blocks, Heading(f"By {result.by.index.name}"), TableBlock(result.by)]


@describe.register
def _validation(result: RankValidation) -> list[Block]:
    return [
        f"Tested by {result.scheme}. {ranking_sentence(result.held_out)}",
        TableBlock(result.table.rename(index=MEASURE_WORDS)),
    ]


@describe.register
def _residuals(result: SetResiduals) -> list[Block]:
    largest = result.sets.nlargest(10, "cooks_distance")
    return [TableBlock(result.table, most=20), Heading("The sets with most influence"), TableBlock(largest)]


def tests_of_sets(result: SetCheck) -> list[Block]:
    blocks: list[Block] = [Heading("Tests of fit (a small p is a sign of misfit)"), TableBlock(result.table)]
    if len(result.curvature):
        blocks += [Heading("Tests of adding each variable's square"), TableBlock(result.curvature)]
    return [*blocks, Heading("The sets with most influence"), TableBlock(result.influential)]


@describe.register
def _check(result: SetCheck) -> list[Block]:
    found: list[Block] = (
        [Heading("Problems"), Bullets(result.problems)] if result.problems else ["No problem was found."]
    )
    inflation = [Heading("Collinearity"), TableBlock(result.vif)] if len(result.vif) else []
    facts = Facts([("McFadden's R²", result.r2["mcfadden"]), ("Cases per coefficient", result.events_per_coefficient)])
    return [*found, *tests_of_sets(result), *inflation, facts]  # type: ignore[list-item]
