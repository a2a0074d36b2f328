"""`Fit`, which gathers the calls of each job."""

import inspect
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import pandas as pd

from logitlab.analysis.effects.predict import predict
from logitlab.analysis.effects.simulate import simulate
from logitlab.analysis.inference.summary import Summary, summarize
from logitlab.analysis.result import Result
from logitlab.api.bayes import BayesCalls
from logitlab.api.checking import CheckingCalls
from logitlab.api.inference import InferenceCalls
from logitlab.api.inverse import InverseCalls
from logitlab.api.matched import MatchedCalls
from logitlab.api.multilevel import MultilevelCalls
from logitlab.api.surveys import SurveyCalls
from logitlab.api.variances import VarianceCalls
from logitlab.arguments import require_flag
from logitlab.design.columns import has_column
from logitlab.design.formula import updated_formula
from logitlab.design.syntax import CONSTANTS
from logitlab.errors import OptionError, warned
from logitlab.files import PathLike
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.options import Options, read_options
from logitlab.models.saving.file import save_model
from logitlab.present.export import side_by_side
from logitlab.reading.partitions import Partitions, as_partitions
from logitlab.reading.table import Table, as_table, optional_table
from logitlab.studies.surveys.abundance import Abundance
from logitlab.wording import quoted, suggestion

R = TypeVar("R", bound=Result)


class Fit(InferenceCalls, InverseCalls, CheckingCalls, VarianceCalls, MultilevelCalls, BayesCalls, SurveyCalls):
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
        return summarize(self._fitted)

    def update(self, formula: str | None = None, **options: Any) -> "Fit":
        """Fit again to the same data, with another formula or other options.

        Parameters
        ----------
        formula : str, optional
            A dot stands for that side of the present formula, as in `". ~ . + x"`.
        **options
            Any argument of `fit`, `data` included. None restores an option's default.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
        >>> fit.update(". ~ . + group_size", link="probit").formula
        'observed ~ voc + group_size'
        """
        fitted, data = self._fitted, options.pop("data", None)
        known = inspect.signature(read_options).parameters
        if strangers := [name for name in options if name not in known]:
            raise OptionError(f"ll.fit has no option {quoted(strangers[0])}.{suggestion(strangers[0], known)}")
        arguments = fitted.options.as_arguments() | options
        chosen = read_options(**{name: value for name, value in arguments.items() if value is not None})
        rows = fitted.given_rows if data is None else as_partitions(data) or as_table(data, chosen.missing)
        if formula is None:
            return fit_rows(fitted.spec.text, rows, chosen)
        frame = rows.header if isinstance(rows, Partitions) else rows.frame
        constants = tuple(name for name in CONSTANTS if has_column(frame, name))
        return fit_rows(updated_formula(fitted.spec.formula, formula, constants), rows, chosen)

    def predict(
        self,
        new: Any = None,
        target: str | None = None,
        interval: str | float | None = None,
        threshold: float | None = None,
        level: float | None = 0.95,
        *,
        with_data: bool = False,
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
            The time to predict over, or its column. By default each row's own interval if the rows have the fit's
            column of intervals, and otherwise one unit of time.
        threshold : float, optional
            Adds the column `class`: the event where the probability is at least this.
        level : float or None
            The level of the limits. None gives `probability` alone.
        with_data : bool
            Put the rows' own columns first, unchanged. From a text file or a workbook each cell is the text that was
            typed there. A name of ours that they have already gets `predicted_` before it.

        Returns
        -------
        DataFrame
            `probability`, `lower`, `upper`, `link`, `link_se`, and `extrapolated`, which marks a row outside
            the range of the fitted data. `target` and `interval` say what each probability is of, where the model
            leaves that open. A row that the data cannot estimate is missing, and has a `remark`.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
        >>> fit.predict({"voc": [50, 120]})["extrapolated"].tolist()
        [False, True]
        """
        fitted, with_data = self._fitted, require_flag("with_data", with_data)
        if (partitions := fitted.partitions if new is None else as_partitions(new)) is not None:
            from logitlab.analysis.partitioned.predict import predict_partitions

            lazy = predict_partitions(fitted, partitions, target, interval, threshold, level)
            return partitions.frame.map_partitions(side_by_side, lazy, enforce_metadata=False) if with_data else lazy
        table = optional_table(new, fitted.options.missing, keep_codes=True, as_typed=with_data)
        result = predict(fitted, table, target, interval, threshold, level)
        return side_by_side(fitted.given_cells if table is None else table.cells, result) if with_data else result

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
        return simulate(self._fitted, optional_table(new, self._fitted.options.missing), n, seed, target)

    def report(
        self,
        path: PathLike,
        *,
        seed: int | None = None,
        per: Mapping[str, float] | None = None,
        command: str | None = None,
        abundance: Abundance | None = None,
        coordinates: tuple[str, str] | None = None,
        degrees: bool | None = None,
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
        abundance : optional
            What this fit's `abundance` returned. It gets a section of its own.
        coordinates, degrees : optional
            As in `check`. If neighbouring places are alike, the page validates in spatial blocks.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).report("moose.html", seed=1)
        """
        from logitlab.present.report.page import check_path
        from logitlab.present.report.sections import write_report
        from logitlab.studies.reports.content import content_of

        check_path(path)
        write_report(content_of(self._fitted, seed, per, abundance, coordinates, degrees), path, command, per)

    def save(self, path: PathLike) -> None:
        """Write the model, without its rows, to a JSON file that `load` opens."""
        save_model(self._fitted, path)

    def export(self, path: PathLike, target: str | None = None) -> None:
        """Write the model as a workbook with live formulas, or as a function that needs no logitlab.

        Each gives the `probability` that `predict` gives for a row of a new group.

        Parameters
        ----------
        path : str or path
            Ending in .xlsx, .py or .R. The function is named `predict`, and takes a data frame.
        target : {"population", "typical"}, optional
            With group terms: the average over groups (the default), or a group whose effects are zero.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).export("moose.xlsx")
        """
        from logitlab.present.standalone.write import export

        export(self._fitted, path, target)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class MatchedFit(MatchedCalls, Fit):
    """A fit with strata()."""

    __slots__ = ()


def as_fit(fitted: Fitted) -> Fit:
    return MatchedFit(fitted) if fitted.spec.formula.strata else Fit(fitted)


def fit_rows(formula: str, rows: Table | Partitions, options: Options) -> Fit:
    if isinstance(rows, Table):
        return as_fit(warned(fit_table(formula, rows, options)))
    from logitlab.models.partitioned.fitting import fit_partitions

    return Fit(warned(fit_partitions(formula, rows, options)))


def with_public_fits(result: R) -> R:
    """A result with each model in it as a `Fit`, once its doubts have been issued."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: public(item) for name, item in value.items()}
        return as_fit(value) if isinstance(value, Fitted) else value

    return warned(replace(result, **{part.name: public(getattr(result, part.name)) for part in fields(result)}))
