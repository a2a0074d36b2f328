"""The public calls across several fits."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from logitlab.analysis.selection import compare as comparing
from logitlab.analysis.selection import search as selection
from logitlab.api.fields import fitted_of
from logitlab.api.fit import with_public_fits


def compare(*fits: Any, criterion: str = "aic") -> pd.DataFrame:
    """Compare fits of the same rows.

    Parameters
    ----------
    *fits : Fit
    criterion : {"aic", "aicc", "bic"}
        What `delta` and `weight` are taken from.

    Returns
    -------
    DataFrame
        One row a fit: `aic`, `aicc` and `bic` (under quasi dispersion `qaic` and so on, with the largest model's
        scale), `delta`, `weight`, and its test `against` the largest other fit nested in it: `statistic`, `df`,
        `p`. Fits with group terms are refitted by one approximation. Bayesian fits are compared by PSIS-LOO.

    Examples
    --------
    >>> data = ll.example("sightability")
    >>> small, large = ll.fit("observed ~ voc", data), ll.fit("observed ~ voc + factor(year)", data)
    >>> ll.compare(small, large)["df"].tolist()
    [nan, 2.0]
    """
    listed = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    return comparing.compare([fitted_of(fit) for fit in listed], criterion)


def select(
    fit: Any,
    search: str = "stepwise",
    criterion: str = "aic",
    *,
    direction: str = "both",
    scope: str | None = None,
    keep: Sequence[str] | str = (),
    level: float = 0.95,
    executor: Executor | None = None,
) -> selection.Selection:
    """Choose among a fit's terms. All candidates share the rows.

    An interaction never stays without its parts, nor a power without its lower powers.

    Parameters
    ----------
    fit : Fit
    search : {"stepwise", "all"}
        "all" fits up to 32,768 subsets, and averages over them.
    criterion : {"aic", "aicc", "bic"}
    direction : {"both", "backward", "forward"}
        Forward without a wider `scope` starts from the intercept.
    scope : str, optional
        Further terms that may enter, such as `"~ depth + slope"`. A dot is the present terms, as in `"~ .^2"`.
    keep : list of str
        Terms that every candidate has. Offsets and group terms always stay.
    level : float
        Of the averages' limits.
    executor : concurrent.futures.Executor, optional

    Examples
    --------
    >>> fit = ll.fit("observed ~ voc * factor(year)", ll.example("sightability"))
    >>> "voc" in ll.select(fit, criterion="bic").best.coef
    True
    """
    return with_public_fits(
        selection.select(fitted_of(fit), search, criterion, direction, scope, keep, level, executor)
    )
