"""The calls that turn a model round."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from logitlab.analysis.effects.boundary import Boundary, boundary
from logitlab.analysis.effects.solve import solve
from logitlab.api.fields import Fields
from logitlab.errors import warn, warned


class InverseCalls(Fields):
    __slots__ = ()

    def solve(
        self,
        x: str,
        probability: float | Sequence[float] = 0.5,
        at: Mapping[str, Any] | None = None,
        *,
        target: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The values of `x` at which the probability is reached, with limits that invert the band (Fieller's).

        Parameters
        ----------
        x : str
            A numeric column, however it enters the formula.
        probability : float or list of float
        at : dict, optional
            Values of the other predictors. By default numeric ones are at their means, which `attrs["held"]`
            records. Each level of a factor, and each value of a predictor with only two, gets its own row. It may name
            a group.
        target : {"population", "typical", "group"}, optional
        interval : float, optional
        level : float

        Returns
        -------
        DataFrame
            One row a root: `probability`, `estimate`, `lower`, `upper`, `extrapolated` and a `remark`. A limit
            that the data do not set is infinite. Where there is no root, the estimate is missing.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.solve("voc", 0.5)["year"].tolist()
        [2021, 2022, 2023]
        """
        table, notes = solve(self._fitted, x, probability, at, target, interval, level)
        warn(notes)
        table.attrs["notes"] = notes
        return table

    def boundary(
        self,
        x: str,
        y: str,
        probability: float = 0.5,
        at: Mapping[str, Any] | None = None,
        *,
        target: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
    ) -> Boundary:
        """The contour of a probability in two numeric predictors, with its band and its one-sided safe limit.

        The options are those of `solve`, except that a factor is at its reference level unless `at` gives another.

        Examples
        --------
        >>> fit = ll.fit("positive ~ surface(temp, ph) + salt", ll.example("growth"), trials="tubes")
        >>> list(fit.boundary("temp", "ph", 0.1, at={"salt": 2}).table)
        ['temp', 'ph', 'lower', 'upper', 'safe', 'safe_side', 'extrapolated', 'remark']
        """
        return warned(boundary(self._fitted, x, y, probability, at, target, interval, level))
