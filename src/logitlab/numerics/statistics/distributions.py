"""Tail areas and quantiles, from scipy.special because scipy.stats takes most of a second to import."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from logitlab.arguments import require_fraction

# From so many degrees of freedom on, t's quantiles are interpolated: each costs some microseconds to find.
_MANY_QUANTILES = 1000
# A polynomial of this degree in 1/df gives the log of a quantile to twelve digits, down to one degree of freedom.
_DEGREE = 30
# SciPy's F is undefined for infinite degrees of freedom. With so many it is chi-squared to nine digits.
_ENDLESS_DF = 1e12


def critical_value(level: float, df: float | None = None) -> float:
    """The two-sided quantile of t on `df` degrees of freedom, or of the normal without them."""
    upper = 0.5 + require_fraction("level", level) / 2
    return float(special.ndtri(upper) if df is None else special.stdtrit(df, upper))


def two_sided_p(statistic: Any, df: Any = None) -> Any:
    """The p-value of a z statistic, or of t on `df` degrees of freedom."""
    return 2 * (special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic)))


def chi_squared_p(statistic: Any, df: Any, denominator_df: Any = None) -> Any:
    """The upper tail of chi-squared; with `denominator_df`, that of F = statistic / df."""
    statistic = np.maximum(statistic, 0.0)
    if denominator_df is None:
        return special.chdtrc(df, statistic)
    return special.fdtrc(df, np.minimum(denominator_df, _ENDLESS_DF), statistic / df)


class Reference(NamedTuple):
    """What an estimate over its standard error is compared with: `widening` times t on `df` degrees of freedom.

    Without `df` it is the normal. Each field is one number, or has one for each quantity.
    """

    df: Any = None
    widening: Any = 1.0

    def critical(self, level: float) -> Any:
        """How many standard errors the limits lie from the estimate."""
        if np.ndim(self.df) == 0:
            return self.widening * critical_value(level, self.df)
        return self.widening * _t_quantiles(self.df, 0.5 + require_fraction("level", level) / 2)

    def p(self, statistic: Any) -> Any:
        """The two-sided p-value of an estimate over its standard error."""
        return two_sided_p(statistic / self.widening, self.df)

    def joint_p(self, statistic: Any, count: Any) -> Any:
        """The p-value of a chi-squared statistic for `count` quantities: F is `statistic / widening**2 / count`."""
        return chi_squared_p(statistic / self.widening**2, count, self.df)


def _t_quantiles(df: Any, share: float) -> Any:
    usual = df >= 1
    if np.count_nonzero(usual) < _MANY_QUANTILES or share == 1:
        return special.stdtrit(df, share)
    curve = np.polynomial.Chebyshev.interpolate(lambda x: np.log(special.stdtrit(1 / x, share)), _DEGREE, (0, 1))
    quantiles = np.exp(curve(1 / np.maximum(df, 1.0)))
    quantiles[~usual] = special.stdtrit(df[~usual], share)
    return quantiles
