"""How ratios, means, contrasts, effects and selections read."""

import pandas as pd

from logitlab.analysis.effects.contrasts import Contrasts
from logitlab.analysis.effects.curves import Effect
from logitlab.analysis.effects.means import Means
from logitlab.analysis.effects.ratios import OddsRatios
from logitlab.analysis.effects.slopes import MarginalEffects
from logitlab.analysis.inference.term_tests import TermTests
from logitlab.analysis.selection.search import Selection
from logitlab.present.document import Block, Heading, TableBlock, describe, in_parentheses, percent
from logitlab.studies.reports.overview import Overview
from logitlab.wording import listing

LIMIT_WORDS = {"profile": "profile-likelihood", "wald": "Wald", "posterior": "credible"}
_TEST_TITLES = {
    "type2": "Tests of terms",
    "type3": "Type III tests of terms",
    "predictors": "Tests of each predictor with all its terms",
    "drop1": "Tests of the terms that can be dropped",
    "sequential": "Tests of each term after those before it",
}


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def criterion_words(criterion: str) -> str:
    return criterion.upper().replace("AICC", "AICc")


def _plural(measure: str) -> str:
    return f"Values of {measure}" if measure.endswith(")") else f"{sentence_case(measure)}s"


def _titled(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    return table.rename(columns={"odds_ratio": measure})


@describe.register
def _odds_ratios(result: OddsRatios) -> list[Block]:
    title = f"{_plural(result.measure)}, with {percent(result.level)} {LIMIT_WORDS[result.limits]} limits"
    table = _titled(result.table, result.measure).set_index("comparison")
    return (
        [Heading(title), TableBlock(table, most=200)] if len(table) else ["The model has no predictors, so no ratios."]
    )


@describe.register
def _contrasts(result: Contrasts) -> list[Block]:
    adjusted = "" if result.adjustment == "none" else f", adjusted by {_method_words(result.adjustment)}"
    title = f"{_plural(result.measure)} between levels of {result.factor}, with {percent(result.level)} limits"
    table = _titled(result.table, result.measure)
    return [Heading(in_parentheses(title + adjusted, result.conditions)), TableBlock(table, most=200)]


def _method_words(adjustment: str) -> str:
    return "no adjustment" if adjustment == "none" else f"{adjustment.capitalize()}'s method"


def letter_words(result: Means) -> str:
    """What the letters say, and what they do not."""
    if result.adjustment is None:
        return ""
    subject = f"Within each {listing(result.by)}, means" if result.by else "Means"
    if result.has_tests:
        reason = f"p < {1 - result.level:.3g}, {_method_words(result.adjustment)}"
    else:
        reason = f"the {percent(result.level)} limits of their ratio leave out 1, with no adjustment"
    return f"{subject} with no letter in common differ ({reason}). Sharing a letter does not show that they are equal."


@describe.register
def _means(result: Means) -> list[Block]:
    title = f"{sentence_case(result.mean_word)} of {result.event} by {listing(result.factors)}"
    title += f", with {percent(result.level)} limits"
    table = result.table.drop(columns=["link", "link_se"], errors="ignore")
    if result.adjustment is None:
        return [Heading(in_parentheses(title, result.conditions)), TableBlock(table.drop(columns="letters"), most=200)]
    return [Heading(in_parentheses(title, result.conditions)), TableBlock(table, most=200), letter_words(result)]


@describe.register
def _effect(result: Effect) -> list[Block]:
    table = result.table.drop(columns=["link", "link_se"]) if "probability" in result.table else result.table
    return [
        Heading(in_parentheses(f"{sentence_case(result.scale)} of {result.event} along {result.x}", result.conditions)),
        TableBlock(table, most=200),
    ]


@describe.register
def _marginal_effects(result: MarginalEffects) -> list[Block]:

    return [
        Heading(in_parentheses(f"Average change in the {result.scale} of {result.event}", result.conditions)),
        TableBlock(result.table, most=200),
    ]


def blocks_of_tests(tests: pd.DataFrame) -> list[Block]:
    return [Heading(title_of_tests(tests)), TableBlock(tests, most=200)] if len(tests) else []


def title_of_tests(tests: pd.DataFrame) -> str:
    return f"{_TEST_TITLES[tests.attrs['kind']]} ({tests.attrs['test']})"


@describe.register
def _tests(result: TermTests) -> list[Block]:
    return blocks_of_tests(result)


@describe.register
def _overview(result: Overview) -> list[Block]:
    ratios = describe(result.odds_ratios) if len(result.odds_ratios.table) and result.summary.link != "probit" else []
    return [*describe(result.summary), *ratios, *([] if result.tests is None else blocks_of_tests(result.tests))]


@describe.register
def _selection(result: Selection) -> list[Block]:
    criterion = criterion_words(result.criterion)
    table = result.table[[*result.table.columns.drop("formula"), "formula"]]
    best = f"Best by {criterion}: {result.table['formula'].iloc[-1 if result.search == 'stepwise' else 0]}"
    if result.average is None or result.importance is None:
        return [best, Heading("Steps"), TableBlock(table)]
    return [
        best,
        Heading(f"The best of {len(table):,} models"),
        TableBlock(table, most=10),
        Heading("Summed weight of the models that have each term"),
        TableBlock(result.importance.to_frame()),
        Heading("Coefficients averaged over all models, an absent term counting as zero"),
        TableBlock(result.average),
    ]
