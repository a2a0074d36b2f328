"""`Fit`, and the calls that make one."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from logitlab.analysis.predict import predict
from logitlab.analysis.simulate import simulate
from logitlab.analysis.summary import Summary, summarize
from logitlab.api.bayes import BayesCalls
from logitlab.api.checking import CheckingCalls
from logitlab.api.inference import InferenceCalls
from logitlab.api.inverse import InverseCalls
from logitlab.api.multilevel import MultilevelCalls
from logitlab.api.publish import present
from logitlab.api.variances import VarianceCalls
from logitlab.errors import require_mapping, warn
from logitlab.files import PathLike
from logitlab.models.fitting import fit_table
from logitlab.models.options import read_options
from logitlab.models.partitioned.source import as_partitions
from logitlab.models.saving import load_model, save_model
from logitlab.reading.table import as_table, optional_table


class Fit(InferenceCalls, InverseCalls, CheckingCalls, VarianceCalls, MultilevelCalls, BayesCalls):
    """A fitted model, as `fit` and `load` return it."""

    __slots__ = ()

    def summary(self) -> Summary:
        """What was modelled, the coefficient table, the statistics of the fit, and the notes.

        Examples
        --------
        >>> print(ll.fit("observed ~ voc", ll.example("sightability")).summary())
        observed = 1: ... of 150 rows
        ...
        """
        summary: Summary = present(summarize(self._fitted))
        return summary

    def predict(
        self,
        new: Any = None,
        target: str | None = None,
        interval: str | float | None = None,
        threshold: float | None = None,
        level: float | None = 0.95,
    ) -> pd.DataFrame:
        """Predict the probability of the event, one row for each row given.

        Parameters
        ----------
        new : table or path, optional
            The rows to predict. By default the fitted table, with no prediction for rows that the fit dropped.
        target : {"population", "typical", "group"}, optional
            With group terms: average over all groups, set the group effect to zero, or use the row's own
            group. By default a row gets "group" if its group is known, and otherwise "population".
        interval : float or str, optional
            The time to predict over, or its column. By default, one unit of time.
        threshold : float, optional
            Adds the column `class`: the event where the probability is at least this.
        level : float or None
            The level of the limits. None gives `probability` alone.

        Returns
        -------
        DataFrame
            `probability`, `lower`, `upper`, `link`, `link_se`, and `extrapolated`, which marks a row outside
            the range of the fitted data.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
        >>> fit.predict({"voc": [50, 120]})["extrapolated"].tolist()
        [False, True]
        """
        if (partitions := self._fitted.partitions if new is None else as_partitions(new)) is not None:
            from logitlab.analysis.partitioned import predict_partitions

            return predict_partitions(self._fitted, partitions, target, interval, threshold, level)
        return predict(self._fitted, optional_table(new), target, interval, threshold, level)

    def simulate(
        self, new: Any = None, n: int = 1, seed: int | None = None, target: str = "population"
    ) -> pd.DataFrame:
        """Draw `n` sets of responses from the model, as 0/1, counts or proportions like the fitted ones.

        With group terms each set draws fresh group effects; `target="group"` draws those of known groups from
        what the data say of them, and "typical" sets them to zero. A Bayesian fit draws the parameters too.

        Returns
        -------
        DataFrame
            One row for each row given, and the columns `sim_1` to `sim_n`. `attrs["seed"]` holds the seed.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).simulate(n=3, seed=1).shape
        (150, 3)
        """
        return simulate(self._fitted, optional_table(new), n, seed, target)

    def report(
        self,
        path: PathLike,
        *,
        seed: int | None = None,
        per: Mapping[str, float] | None = None,
        command: str | None = None,
    ) -> None:
        """Check and validate the model, and write it up as one HTML file that works offline.

        Parameters
        ----------
        path : str or path
            Ending in .html.
        seed : int, optional
            For the simulations and the folds. The page records it.
        per : dict, optional
            The steps of odds ratios. By default each is a round part of its predictor's range.
        command : str, optional
            What the page shows as the way to make it again, in place of the Python for this fit.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).report("moose.html", seed=1)
        """
        from logitlab.present.report.page import check_path
        from logitlab.present.report.sections import write_report
        from logitlab.studies.report import content_of

        check_path(path)
        write_report(content_of(self._fitted, seed, per), path, command, per)

    def save(self, path: PathLike) -> None:
        """Write the model, without its rows, to a JSON file that `load` opens."""
        save_model(self._fitted, path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return str(present(self.summary())._repr_html_())


def fit(
    formula: str,
    data: Any,
    *,
    event: object = None,
    trials: str | float | None = None,
    weights: str | None = None,
    link: str = "logit",
    method: Any = None,
    dispersion: str = "binomial",
    interval: str | float | None = None,
    prevalence: float | None = None,
    robust: Any = None,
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
    link : {"logit", "probit", "cloglog"}
    method : str or method object, optional
        "ml", "firth", "quadrature", "laplace", "mql1", "mql2", "pql1", "pql2" or "bayes"; or an object with the
        method's own options: `Firth`, `Ridge`, `Quadrature`, `Mql`, `Pql`, `Gee` or `Bayes`. By default maximum
        likelihood, with group terms by quadrature where that applies.
    dispersion : {"binomial", "quasi"}
        "quasi" estimates the extra-binomial scale.
    interval : str or float, optional
        The time for which each row was exposed. The model then describes one unit of time.
    prevalence : float, optional
        The event's share of the population, if the sample was balanced or case-control.
    robust : {"HC0", "HC1", "HC3"} or Cluster, optional
        Sandwich standard errors. Limits and tests are then Wald's.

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
        link=link,
        method=method,
        dispersion=dispersion,
        interval=interval,
        prevalence=prevalence,
        robust=robust,
    )
    if (partitions := as_partitions(data)) is None:
        fitted = fit_table(formula, as_table(data), options)
    else:
        from logitlab.models.partitioned.fitting import fit_partitions

        fitted = fit_partitions(formula, partitions, options)
    warn(fitted.notes)
    return Fit(fitted)


def load(path: PathLike, data: Any = None) -> Fit:
    """Open a model that `Fit.save` wrote.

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
    return Fit(load_model(path, optional_table(data)))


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

    Examples
    --------
    >>> model = ll.from_coefficients("dead ~ dose", {"(Intercept)": -2, "dose": 0.5})
    >>> model.predict({"dose": [4]})["probability"].tolist()
    [0.5]
    """
    from logitlab.models.published import from_equation

    options = read_options(link=link, trials=trials, interval=interval)
    variances = require_mapping("variances", variances, '{"stand": 1.5}')
    levels = require_mapping("levels", levels, '{"sex": ["f", "m"]}')
    ranges = require_mapping("ranges", ranges, '{"dose": (0, 10)}')
    return Fit(from_equation(formula, coef, vcov, variances, levels, ranges, options))
