"""How a fit's summary reads."""

from logitlab.analysis.inference.summary import Summary
from logitlab.models.statistics import Statistics
from logitlab.present.document import Block, Facts, Heading, TableBlock, cell, describe, number


@describe.register
def _summary(summary: Summary) -> list[Block]:
    blocks: list[Block] = [summary.modelled, model_facts(summary)]
    smooths: list[Block] = []
    if summary.smooths is not None:
        smooths = [Heading("Smooths (an edf of 1 is a straight line)"), TableBlock(summary.smooths.round({"edf": 3}))]
    if summary.sampling is not None:
        return [*blocks, *describe(summary.sampling), *smooths]
    blocks += [TableBlock(summary.table, most=200), *smooths]
    if summary.family_parameters is not None:
        blocks += [Heading("Variation among rows"), TableBlock(summary.family_parameters)]
    if summary.variances is not None:
        blocks += [Heading("Variation among groups"), TableBlock(summary.variances)]
    return blocks if summary.statistics is None else [*blocks, _statistics(summary, summary.statistics)]


def model_facts(summary: Summary) -> Facts:
    method = f"{summary.method}, {summary.link} link"
    family = None if summary.family_parameters is None else summary.family
    return Facts(
        [
            ("Formula", summary.formula),
            ("Family", family),
            ("Fitted by", method),
            ("Standard errors", summary.errors),
            ("Limits and tests", summary.allowance),
        ]
    )


def _statistics(summary: Summary, figures: Statistics) -> Facts:
    quartiles, spread = summary.deviance_residuals, summary.dispersion_se
    estimated = f"{number(summary.dispersion)} (estimated{'' if spread is None else f', SE {number(spread, 2)}'})"
    dispersion = "1 (binomial)" if summary.dispersion == 1 else estimated

    def on_df(deviance: float | None, df: float) -> str | None:
        return None if deviance is None else f"{deviance:,.2f} on {cell(df)} degrees of freedom"

    def to_hundredths(value: float | None) -> str | None:
        return None if value is None else f"{value:,.2f}"

    return Facts(
        [
            ("Null deviance", None if figures.deviance is None else on_df(figures.null_deviance, figures.df_null)),
            ("Residual deviance", on_df(figures.deviance, figures.df_residual)),
            ("Deviance residuals", quartiles and ", ".join(f"{q:.2f}" for q in quartiles) + " (min, quartiles, max)"),
            ("Log-likelihood", to_hundredths(figures.loglik)),
            ("AIC", to_hundredths(figures.aic)),
            ("BIC", to_hundredths(figures.bic)),
            ("Dispersion", dispersion if summary.family_parameters is None and not figures.sets else None),
            ("Correlation in clusters", summary.correlation),
            ("Iterations", summary.steps or None),
        ]
    )
