"""Tail areas and quantiles, from scipy.special because scipy.stats takes most of a second to import."""

from typing import Any

import numpy as np
from scipy import special

from logitlab.arguments import require_fraction


def critical_value(level: float, df: float | None = None) -> float:
    """The two-sided quantile of t on `df` degrees of freedom, or of the normal without them."""
    upper = 0.5 + require_fraction("level", level) / 2
    return float(special.ndtri(upper) if df is None else special.stdtrit(df, upper))


def two_sided_p(statistic: Any, df: float | None = None) -> Any:
    """The p-value of a z statistic, or of t on `df` degrees of freedom."""
    return 2 * (special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic)))


def chi_squared_p(statistic: Any, df: Any, denominator_df: float | None = None) -> Any:
    """The upper tail of chi-squared; with `denominator_df`, that of F = statistic / df."""
    statistic = np.maximum(statistic, 0.0)
    if denominator_df is None:
        return special.chdtrc(df, statistic)
    return special.fdtrc(df, denominator_df, statistic / df)
