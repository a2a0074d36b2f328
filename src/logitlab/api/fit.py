"""`Fit`, which gathers the calls of each job."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from logitlab.analysis.effects.predict import predict
from logitlab.analysis.effects.simulate import simulate
from logitlab.analysis.inference.summary import Summary, summarize
from logitlab.api.bayes import BayesCalls
from logitlab.api.checking import CheckingCalls
from logitlab.api.inference import InferenceCalls
from logitlab.api.inverse import InverseCalls
from logitlab.api.multilevel import MultilevelCalls
from logitlab.api.publish import present
from logitlab.api.variances import VarianceCalls
from logitlab.files import PathLike
from logitlab.models.saving.file import save_model
from logitlab.reading.partitions import as_partitions
from logitlab.reading.table import optional_table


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
            from logitlab.analysis.partitioned.predict import predict_partitions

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
            The steps of odds ratios. By default each is a power of ten near its predictor's spread.
        command : str, optional
            What the page shows as the way to make it again, in place of the Python for this fit.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).report("moose.html", seed=1)
        """
        from logitlab.present.report.page import check_path
        from logitlab.present.report.sections import write_report
        from logitlab.studies.reports.content import content_of

        check_path(path)
        write_report(content_of(self._fitted, seed, per), path, command, per)

    def save(self, path: PathLike) -> None:
        """Write the model, without its rows, to a JSON file that `load` opens."""
        save_model(self._fitted, path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return str(present(self.summary())._repr_html_())
