"""`Fit`, and the calls that make one."""

from typing import Any

import pandas as pd

from logitlab.analysis.predict import predict
from logitlab.analysis.simulate import simulate
from logitlab.analysis.summary import Summary, summarize
from logitlab.api.bayes import BayesCalls
from logitlab.api.multilevel import MultilevelCalls
from logitlab.api.publish import present
from logitlab.errors import warn
from logitlab.files import PathLike
from logitlab.models.fitting import fit_table
from logitlab.models.options import read_options
from logitlab.models.saving import load_model, save_model
from logitlab.reading.table import as_table, optional_table


class Fit(MultilevelCalls, BayesCalls):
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
        return predict(self._fitted, optional_table(new), target, interval, threshold, level)

    def simulate(self, new: Any = None, n: int = 1, seed: int | None = None) -> pd.DataFrame:
        """Draw `n` sets of responses from the model, as 0/1, counts or proportions like the fitted ones.

        Returns
        -------
        DataFrame
            One row for each row given, and the columns `sim_1` to `sim_n`. `attrs["seed"]` holds the seed.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).simulate(n=3, seed=1).shape
        (150, 3)
        """
        return simulate(self._fitted, optional_table(new), n, seed)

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
) -> Fit:
    """Fit a logistic model.

    Parameters
    ----------
    formula : str
        The model in R's notation, such as `"dead ~ log(dose) * sex"`.
    data : table or path
        A file, a pandas or polars frame, a pyarrow table, or a dict of columns.
    event : optional
        The value of the response to model. Needed unless the response is 0/1, true/false, yes/no or
        present/absent.
    trials : str or int, optional
        For counts or proportions, the column with the number of trials, or that number.
    weights : str, optional
        The column that says how many times each row occurred.
    link : {"logit", "probit", "cloglog"}
    method : str or method object, optional
        "ml", "firth", or an object with the method's own options, such as `Ridge(1.0)`.
    dispersion : {"binomial", "quasi"}
        "quasi" estimates the extra-binomial scale.
    interval : str or float, optional
        The time for which each row was exposed. The model then describes one unit of time.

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
        event=event, trials=trials, weights=weights, link=link, method=method, dispersion=dispersion, interval=interval
    )
    fitted = fit_table(formula, as_table(data), options)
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
