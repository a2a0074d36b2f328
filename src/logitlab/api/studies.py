"""The public calls that run a whole study."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

from logitlab.api.fit import with_public_fits
from logitlab.errors import warned
from logitlab.models.options import read_options
from logitlab.reading.table import as_table, without_missing
from logitlab.studies import methods as comparing
from logitlab.studies.balance import balancing
from logitlab.studies.balance import study as balance_shares
from logitlab.studies.percentages import comparison as percent


def balance(
    data: Any,
    response: str,
    share: float = 0.5,
    event: object = None,
    seed: int | None = None,
    *,
    size: int | None = None,
) -> balancing.Balanced:
    """Draw, without replacement, a sample in which events have the given `share`.

    Parameters
    ----------
    data : table or path
    response : str
        The column of outcomes.
    share : float
    event : optional
        As in `fit`.
    seed : int, optional
    size : int, optional
        By default the largest that the data can supply.

    Examples
    --------
    >>> drawn = ll.balance(ll.example("mortality"), "dead", seed=1)
    >>> fit = ll.fit("dead ~ deficit", drawn.sample, prevalence=drawn.prevalence)
    >>> float(drawn.sample["dead"].mean())
    0.5
    """
    return warned(balancing.balance(as_table(data), response, share, event, seed, size))


def balance_study(
    formula: str,
    data: Any,
    size: int = 1000,
    zeros: Sequence[float] | float = (0.1, 0.3, 0.5, 0.7, 0.9),
    replicates: int = 10_000,
    seed: int | None = None,
    *,
    correction: str | None = None,
    threshold: float = 0.5,
    method: Any = None,
    event: object = None,
    trials: str | float | None = None,
    weights: str | None = None,
    link: str = "logit",
    missing: Iterable[object] | None = None,
    matched: bool | None = None,
    executor: Executor | None = None,
) -> balance_shares.BalanceStudy:
    """Learn what the share of zeros does to a model, taking the data as the population and their fit as the truth.

    Parameters
    ----------
    formula : str
    data : table or path
    size : int
        Of each sample, which is drawn without replacement.
    zeros : list of float
        The shares of non-events to try.
    replicates : int
        Samples for each share.
    seed : int, optional
    correction : {"prior", "weighting"}, optional
        Shift each fit's intercept back to the population, or weight its classes (Manski and Lerman).
    threshold : float
    method : {"ml", "firth"}, optional
    event, trials, weights, link, missing, matched
        As in `fit`.
    executor : concurrent.futures.Executor, optional

    Examples
    --------
    >>> study = ll.balance_study("dead ~ deficit", ll.example("mortality"), replicates=200, seed=1)
    >>> print(study.verdict)
    At a fixed size of 1,000 rows, 50% zeros gives the smallest standard errors...
    """
    options = read_options(
        event=event, trials=trials, weights=weights, link=link, missing=missing, method=method, matched=matched
    )
    settings = (size, zeros, replicates, seed, correction, threshold, executor)
    return warned(balance_shares.balance_study(formula, without_missing(data, options.missing), options, *settings))


def linear_vs_logistic(
    formula: str,
    data: Any,
    trials: str | float | None = None,
    holdout: Any = None,
    *,
    reduced: str | bool | None = None,
    method: Any = None,
    event: object = None,
    weights: str | None = None,
    family: str = "binomial",
    link: str = "logit",
    missing: Iterable[object] | None = None,
    matched: bool | None = None,
) -> percent.LinearVsLogistic:
    """Fit a straight line and a logistic model with the same terms, and compare them by five methods.

    Parameters
    ----------
    formula : str
    data : table or path
    trials : str or int, optional
        Without it, proportions weigh equally. The linear model always weighs rows equally.
    holdout : str or mask, optional
        Rows to leave out of both fits and score apart, such as `"temp == 19"`.
    reduced : str or bool, optional
        The formula of a smaller logistic model to set against the full linear one. By default `select` finds it,
        if there are up to 30 terms.
    method, event, weights, family, link, missing, matched
        As in `fit`. Data that are nearly all 0 or 100% may need `method="firth"`.

    Examples
    --------
    >>> result = ll.linear_vs_logistic("positive ~ surface(temp, ph, salt)", ll.example("growth"), trials="tubes")
    >>> result.table.loc["deviation"].idxmin()
    'logistic'
    """
    options = read_options(
        event=event,
        trials=trials,
        weights=weights,
        family=family,
        link=link,
        missing=missing,
        method=method,
        matched=matched,
    )
    return with_public_fits(
        percent.linear_vs_logistic(formula, without_missing(data, options.missing), options, holdout, reduced)
    )


def compare_methods(
    formula: str,
    data: Any,
    methods: Sequence[str] | None = None,
    *,
    threshold: float | None = None,
    event: object = None,
    trials: str | float | None = None,
    weights: str | None = None,
    link: str = "logit",
    missing: Iterable[object] | None = None,
    interval: str | float | None = None,
    survival: bool | None = None,
    matched: bool | None = None,
) -> comparing.MethodComparison:
    """Fit a multilevel model by several methods, and set their estimates and predictions side by side.

    Parameters
    ----------
    formula : str
    data : table or path
    methods : list of str, optional
        By default "ml" (without the group terms), "mql1", "mql1_quasi", "pql2", "pql2_quasi", "laplace", and
        "quadrature" or, for group terms that it cannot take, "ep". The ending "_quasi" frees the scale.
    threshold : float, optional
        By default the share of events.
    event, trials, weights, link, interval, survival, missing, matched
        As in `fit`.

    Examples
    --------
    >>> result = ll.compare_methods("dead ~ dbh + basal_area + (1 | stand)", ll.example("pines"), ["ml", "pql2"])
    >>> bool(result.measures.loc[("fixed", "relative_bias"), "pql2"] > 0.2)
    True
    """
    options = read_options(
        event=event,
        trials=trials,
        weights=weights,
        link=link,
        missing=missing,
        interval=interval,
        survival=survival,
        matched=matched,
    )
    return with_public_fits(
        comparing.compare_methods(formula, without_missing(data, options.missing), options, methods, threshold)
    )
