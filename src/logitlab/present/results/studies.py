"""How the studies and a boundary read."""

import pandas as pd

from logitlab.analysis.effects.boundary import Boundary
from logitlab.present.document import Block, Facts, Heading, TableBlock, describe, in_parentheses, p_value, percent
from logitlab.present.results.checking import measure_words
from logitlab.studies.balance.balancing import Balanced
from logitlab.studies.balance.study import BalanceStudy
from logitlab.studies.methods import MethodComparison
from logitlab.studies.percentages.comparison import Comparison, LinearVsLogistic
from logitlab.wording import counted

_CORRECTIONS = {None: "no correction", "prior": "the intercept corrected", "weighting": "the classes weighted"}
_PERCENT_WORDS = {
    "min": "2. predicted - observed: least",
    "q1": "2. first quartile",
    "median": "2. median",
    "mean": "2. mean",
    "q3": "2. third quartile",
    "max": "2. greatest",
    "range": "2. range",
    "iqr": "2. interquartile range",
    "deviation": "3. sum of squared differences",
    "intercept": "4. predicted on observed: intercept",
    "slope": "4. slope",
    "r2": "4. R²",
    "shared_bias_factor": "5. bias factor, on the rows that both can use",
    "shared_accuracy_factor": "5. accuracy factor, on those rows",
    "n_in_shared_factors": "5. those rows",
    "bias_factor": "5. bias factor, on each model's own rows",
    "accuracy_factor": "5. accuracy factor, on its own rows",
    "n_in_factors": "5. its own rows",
    "n_zero_predictions_dropped": "5. rows left out as predicted at zero",
}


@describe.register
def _balanced(result: Balanced) -> list[Block]:
    sizes = [("Sample", counted(len(result.sample), "row")), ("Rest", counted(len(result.rest), "row"))]
    return [Facts([*sizes, ("Prevalence", result.prevalence), ("Seed", result.seed)])]


@describe.register
def _balance_study(result: BalanceStudy) -> list[Block]:
    estimates = result.estimates[["zeros", "term", "population", "mean", "bias", "bias_mcse", "se", "mean_se", "rmse"]]
    estimates = estimates.rename(columns={"bias_mcse": "its Monte Carlo error", "mean_se": "mean reported se"})
    return [
        result.verdict,
        Heading(f"Coefficients in samples of {result.size:,}, with {_CORRECTIONS[result.correction]}"),
        TableBlock(estimates, most=300),
        Heading(f"Classification at a threshold of {result.threshold:g}, in per cent"),
        TableBlock(result.prediction.loc[:, :"specificity"].round(2)),
        Heading(f"Replicates (seed {result.seed})"),
        TableBlock(result.replicates),
    ]


@describe.register
def _comparison(result: Comparison) -> list[Block]:
    closer = result.percent_logistic_closer
    first = (
        f"1. Of {result.n:,.10g} linear predictions, {result.n_linear_below_0:,.10g} are below 0 and "
        f"{result.n_linear_above_1:,.10g} above 1."
    )
    if closer is not None:
        first += f" The logistic model is the closer in {closer:.1f}% of the rows"
        first += (
            f", leaving out {result.n_excluded:,.10g} where only clipping lets the line tie or win."
            if result.n_excluded
            else "."
        )
    return [first, TableBlock(result.table.loc[list(_PERCENT_WORDS)].round(9).rename(index=_PERCENT_WORDS))]


@describe.register
def _linear_vs_logistic(result: LinearVsLogistic) -> list[Block]:
    blocks: list[Block] = [result.conclusion, Heading("The fitted rows"), *_comparison(result.fitted)]
    if result.held_out is not None:
        blocks += [Heading("The held-out rows"), *_comparison(result.held_out)]
    if result.reduced is not None and result.reduced_formula is not None:
        blocks += [Heading("The reduced logistic model against the full linear one"), result.reduced_formula]
        blocks += _comparison(result.reduced)
    return blocks


@describe.register
def _methods(result: MethodComparison) -> list[Block]:
    def shown(table: pd.DataFrame) -> TableBlock:
        numbers = table.drop(index="failure", errors="ignore").astype(float)
        cells = numbers.round(9).astype(object)
        cells.loc["hosmer_lemeshow_p"] = numbers.loc["hosmer_lemeshow_p"].map(p_value)
        return TableBlock(cells.rename(index=measure_words), most=200)

    return [
        result.conclusion,
        Heading("Estimates"),
        TableBlock(result.estimates.drop(index="failure", errors="ignore").astype(float), most=200),
        Heading(f"From the fixed part alone (threshold {result.printed_threshold})"),
        shown(result.measures.loc["fixed"]),
        Heading("From the population average"),
        shown(result.measures.loc["population"]),
    ]


@describe.register
def _boundary(result: Boundary) -> list[Block]:
    title = f"The {result.y} at which the {result.mean_word} of {result.event} is {percent(result.probability)}"
    return [Heading(in_parentheses(title, result.conditions)), TableBlock(result.table, most=100)]
