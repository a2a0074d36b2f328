"""The public calls across several fits."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import pandas as pd

from logitlab.analysis.selection import averaging
from logitlab.analysis.selection import compare as comparing
from logitlab.analysis.selection import search as selection
from logitlab.api.average import Average
from logitlab.api.fields import fitted_of
from logitlab.api.fit import Fit, with_public_fits
from logitlab.errors import OptionError, warned
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.wording import quoted


def compare(*fits: Any, criterion: str = "aic", sort: bool = False) -> pd.DataFrame:
    """Compare fits of the same rows. `plot` draws the result.

    Parameters
    ----------
    *fits : Fit
        Or one dict from names to fits. Without names, each row is named by its formula.
    criterion : {"aic", "aicc", "bic"}
        What `delta` and `weight` are taken from.
    sort : bool
        Put the best model first. By default the rows are in the order given.

    Returns
    -------
    DataFrame
        One row a fit: `aic`, `aicc` and `bic` (under quasi dispersion `qaic` and so on, with the largest model's
        scale), `delta`, `weight`, and its test `against` the largest other fit nested in it: `test`, `statistic`,
        `df`, for F `df_denominator`, and `p`. Fits with group terms are refitted by one approximation.
        Bayesian fits are compared by PSIS-LOO.

    Examples
    --------
    >>> data = ll.example("sightability")
    >>> small, large = ll.fit("observed ~ voc", data), ll.fit("observed ~ voc + factor(year)", data)
    >>> ll.compare(small, large)["df"].tolist()
    [nan, 2.0]
    """
    return comparing.compare(_by_name(fits[0] if len(fits) == 1 else fits), criterion, sort)


def _by_name(fits: Any) -> dict[str, Fitted]:
    if isinstance(fits, Mapping):
        named = {str(name): fitted_of(fit) for name, fit in fits.items()}
        if len(named) < len(fits):
            raise OptionError("Two fits have the same name. Give each its own.")
        return named
    listed = [fitted_of(fit) for fit in (fits if isinstance(fits, list | tuple) else [fits])]
    return dict(zip(comparing.names_of(listed), listed, strict=True))


def average(fits: Any, criterion: str = "aicc", *, delta: float | None = None) -> Average:
    """Average competing models, each weighted by its information criterion.

    Predictions are the weighted mean of the models' probabilities. Their limits come from the mean of the models'
    tail areas, so they allow for not knowing which model is right. Each model keeps its own kind of standard error.

    Parameters
    ----------
    fits : list of Fit, dict from names to fits, or what `select(search="all")` returned
        Fits of the same response in the same rows.
    criterion : {"aicc", "aic", "bic"}
        Under quasi dispersion, its quasi form.
    delta : float, optional
        Keep only the models whose criterion is within so much of the best. By default all, up to 4,096.

    Examples
    --------
    >>> data = ll.example("sightability")
    >>> both = ll.average({"line": ll.fit("observed ~ voc", data), "log": ll.fit("observed ~ log(voc + 1)", data)})
    >>> float(both.weights.sum().round(9)), len(both.predict({"voc": [10, 50]}))
    (1.0, 2)
    """
    if isinstance(criterion, Fit):
        raise OptionError("Give the fits in one list, as in ll.average([first, second]).")
    if delta is not None and not (isinstance(delta, Real) and float(delta) >= 0):
        raise OptionError(f"{keyword('delta')} must be a number from 0 up, such as 6, not {quoted(delta)}.")
    if isinstance(fits, selection.Selection):
        return Average(warned(averaging.average_selection(fits, fitted_of(fits.best), criterion, delta)))
    named = _by_name(fits)
    if not named:
        raise OptionError("Give the fits to average, as in ll.average([first, second]).")
    return Average(averaging.average_fits(named, criterion, delta))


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
