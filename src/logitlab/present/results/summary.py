"""How a fit's summary reads."""

from logitlab.analysis.summary import Summary
from logitlab.present.document import Block, Facts, Grid, cell, describe, number


@describe.register
def _summary(summary: Summary) -> list[Block]:
    model = Facts([("Formula", summary.formula), ("Fitted by", f"{summary.method}, {summary.link} link")])
    return [summary.modelled, model, Grid(summary.table, most=200), _statistics(summary)]


def _statistics(summary: Summary) -> Facts:
    figures, quartiles = summary.statistics, summary.deviance_residuals

    def on_df(deviance: float | None, df: float) -> str | None:
        return None if deviance is None else f"{deviance:,.2f} on {cell(df)} degrees of freedom"

    def to_hundredths(value: float | None) -> str | None:
        return None if value is None else f"{value:,.2f}"

    return Facts(
        [
            ("Null deviance", on_df(figures.null_deviance, figures.df_null)),
            ("Residual deviance", on_df(figures.deviance, figures.df_residual)),
            ("Deviance residuals", quartiles and ", ".join(f"{q:.2f}" for q in quartiles) + " (min, quartiles, max)"),
            ("Log-likelihood", to_hundredths(figures.loglik)),
            ("AIC", to_hundredths(figures.aic)),
            ("BIC", to_hundredths(figures.bic)),
            ("Dispersion", f"{number(summary.dispersion)} (estimated)" if summary.quasi else "1 (binomial)"),
            ("Iterations", summary.steps or None),
        ]
    )
