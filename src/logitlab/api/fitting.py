"""The calls that make a fit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from logitlab.api.average import Average
from logitlab.api.fit import Fit, as_fit, fit_rows
from logitlab.arguments import require_mapping
from logitlab.files import PathLike
from logitlab.models.averaged import Averaged
from logitlab.models.options import read_options
from logitlab.models.saving.file import load_model
from logitlab.reading.partitions import as_partitions
from logitlab.reading.table import as_table


def fit(
    formula: str,
    data: Any,
    *,
    event: object = None,
    trials: str | float | None = None,
    weights: str | None = None,
    subset: str | None = None,
    missing: Iterable[object] | None = None,
    family: str = "binomial",
    link: str = "logit",
    method: Any = None,
    dispersion: str = "binomial",
    interval: str | float | None = None,
    survival: bool | None = None,
    advance: Mapping[str, float] | None = None,
    prevalence: float | None = None,
    robust: Any = None,
    small_sample: bool = True,
    matched: bool | None = None,
) -> Fit:
    """Fit a logistic model.

    Parameters
    ----------
    formula : str
        The model in R's notation, such as `"dead ~ log(dose) * sex"`.
    data : table or path
        A file, a pandas or polars frame, a pyarrow table, or a dict of columns. A Dask frame or a folder of
        Parquet files is read in partitions.
    event : optional
        The value of the response to model. Needed unless the response is 0/1, true/false, yes/no or
        present/absent.
    trials : str or int, optional
        For counts or proportions, the column with the number of trials, or that number.
    weights : str, optional
        The column that says how many times each row occurred.
    subset : str, optional
        The rows to use, as a condition in the formula's language, such as `"dose > 0"`.
    missing : list, optional
        Numbers or texts that stand for a missing value, such as `[-999, "n.d."]`, here and in any rows given later.
        Without it a code such as -999, far from a predictor's other values, is an error. `[]` keeps such values.
    family : {"binomial", "betabinomial", "beta"}
        "betabinomial" is for counts that vary more than binomial ones. "beta" is for percentages without trials, such
        as cover; with exact zeros or ones it is the ordered beta.
    link : {"logit", "probit", "cloglog"}
    method : str or method object, optional
        "ml", "firth", "quadrature", "ep", "laplace", "mql1", "mql2", "pql1", "pql2" or "bayes"; or an object with the
        method's own options: `Firth`, `Ridge`, `Quadrature`, `Mql`, `Pql`, `Gee` or `Bayes`. By default maximum
        likelihood. Group terms get quadrature where that applies, and elsewhere expectation propagation ("ep") if the
        groups are small, or the Laplace approximation if they are large. Smooths without group terms get "reml".
    dispersion : {"binomial", "quasi"}
        "quasi" estimates the extra-binomial scale.
    interval : str or float, optional
        The time for which each row was exposed. The model then describes one unit of time.
    survival : bool, optional
        With `interval`: True if the event is surviving it, and False if it is a death or the like. By default it is
        taken for a death, and the fit stops to ask if the data speak against that.
    advance : dict, optional
        With `interval`: the columns that grow within it, and by how much in one unit of time, as in `{"age": 1}`. A
        row holds their values in its first unit. A last part of a unit counts in proportion.
    prevalence : float, optional
        The event's share of the population, if the sample was balanced or case-control.
    robust : {"HC0", "HC1", "HC3"} or Cluster, optional
        Sandwich standard errors. Limits and tests are then Wald's.
    small_sample : bool
        By default, limits and tests allow for having few groups, clusters or cases. False gives the large-sample
        ones, as most R packages do.
    matched : bool, optional
        A factor or grouping with exactly one event in each of 20 or more levels is taken for matched sets, which need
        `strata()` in the formula, and the fit stops. False says that the rows were not matched.

    Raises
    ------
    SeparationError
        If some coefficients are infinite.

    Examples
    --------
    >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
    >>> list(fit.coef.index)
    ['(Intercept)', 'voc', 'factor(year)2022', 'factor(year)2023']
    """
    options = read_options(
        event=event,
        trials=trials,
        weights=weights,
        subset=subset,
        missing=missing,
        family=family,
        survival=survival,
        advance=advance,
        link=link,
        method=method,
        dispersion=dispersion,
        interval=interval,
        prevalence=prevalence,
        robust=robust,
        small_sample=small_sample,
        matched=matched,
    )
    return fit_rows(formula, as_partitions(data) or as_table(data, options.missing), options)


def load(path: PathLike, data: Any = None) -> Any:
    """Open a model that `save` wrote: a `Fit`, or an `Average`.

    Parameters
    ----------
    path : str or path
    data : table or path, optional
        The rows that it was fitted to, for the calls that need them.

    Examples
    --------
    >>> ll.fit("observed ~ voc", ll.example("sightability")).save("model.json")
    >>> ll.load("model.json").nobs
    150
    """
    fitted = load_model(path, data)
    return Average(fitted) if isinstance(fitted, Averaged) else as_fit(fitted)


def from_coefficients(
    formula: str,
    coef: Any,
    vcov: Any = None,
    variances: Mapping[str, Any] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    link: str = "logit",
    *,
    ranges: Mapping[str, Sequence[float]] | None = None,
    trials: str | float | None = None,
    interval: str | float | None = None,
    survival: bool | None = None,
    advance: Mapping[str, float] | None = None,
) -> Fit:
    """Make a fit from a published equation, to predict, calibrate or project with.

    Parameters
    ----------
    formula : str
    coef : dict or Series
        Each coefficient under its name in the formula.
    vcov : frame or matrix, optional
        Their covariance; a bare matrix is in the order of `coef`. Without it limits are missing.
    variances : dict, optional
        For each grouping column, the variance of its effect, or the covariance matrix of several.
    levels : dict, optional
        For each factor, its levels with the reference first. For a response of words, the non-event and the event.
    link : {"logit", "probit", "cloglog"}
    ranges : dict, optional
        For numeric predictors, the least and greatest value that the equation was fitted to.
    trials, interval : str or float, optional
        As in `fit`, for the rows given to `calibrate` and `evaluate`.
    survival : bool, optional
        True if the equation gives the probability of surviving one unit of time. It needs `interval`, which may be 1.
    advance : dict, optional
        The predictors that grow within an interval, as in `fit`.

    Examples
    --------
    >>> model = ll.from_coefficients("dead ~ dose", {"(Intercept)": -2, "dose": 0.5})
    >>> model.predict({"dose": [4]})["probability"].tolist()
    [0.5]
    """
    from logitlab.models.published import from_equation

    options = read_options(link=link, trials=trials, interval=interval, survival=survival, advance=advance)
    variances = require_mapping("variances", variances, '{"stand": 1.5}')
    levels = require_mapping("levels", levels, '{"sex": ["f", "m"]}')
    ranges = require_mapping("ranges", ranges, '{"dose": (0, 10)}')
    return Fit(from_equation(formula, coef, vcov, variances, levels, ranges, options))
