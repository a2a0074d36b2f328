"""The call that turns a sightability model and a survey into the size of a population."""

from typing import Any

from logitlab.api.fields import Fields
from logitlab.errors import warned
from logitlab.reading.table import as_table
from logitlab.studies.surveys.abundance import Abundance, abundance
from logitlab.studies.surveys.columns import read_columns


class SurveyCalls(Fields):
    __slots__ = ()

    def abundance(
        self,
        survey: Any,
        strata: Any = None,
        count: str | float = "count",
        plot: str = "plot",
        stratum: str | None = None,
        *,
        per: str | float | None = None,
        by: str | None = None,
        missed: bool | None = None,
        level: float = 0.95,
    ) -> Abundance:
        """Estimate a population from a survey, allowing for the plots not flown and the groups not seen.

        The fit is a logit model, without group terms, of the chance that a group is seen.

        Parameters
        ----------
        survey : table or path
            One row for each group that was seen, with its count, plot and stratum, and the model's predictors.
            A plot where nothing was seen needs no row; it may have one with a count of 0.
        strata : table or path, optional
            One row for each stratum, with its number of `plots` and how many of them were `sampled` at random.
            Leave it out only if the whole area was searched.
        count : str or float
            The column with the number of animals in each group. 1 counts the groups themselves.
        plot : str
            The column of plots. The same label in two strata means two plots.
        stratum : str, optional
            The column of strata in both tables. By default "stratum", if there is one.
        per : str or float, optional
            Estimate the ratio of `count` to this column, such as calves per cow. 1 gives the mean size of a group.
        by : str, optional
            The column that tells several surveys apart, such as the year. Each is estimated, and every two compared.
        missed : bool, optional
            True if the model's event is that a group was missed, and not that it was seen.
        level : float

        Returns
        -------
        Abundance
            `.estimate`, `.se`, `.lower`, `.upper`, `.seen` and `.variance`, and the tables `.table`, `.strata`,
            `.changes` and `.groups`.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
        >>> found = fit.abundance(ll.example("survey"), ll.example("strata"), count="animals", by="year")
        >>> found.estimate.index.tolist(), list(found.variance)
        ([2024, 2025], ['sampling', 'sightability', 'model'])
        """
        fitted, columns = self._fitted, read_columns(count, per, plot, stratum, by)
        missing = fitted.options.missing
        groups = as_table(survey, missing, keep_codes=True).without(missing)
        plots = None if strata is None else as_table(strata, missing, keep_codes=True)
        return warned(abundance(fitted, groups, plots, columns, missed, level))
