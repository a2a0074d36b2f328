"""The calls of a fit that concern its group terms."""

from typing import Any, Self

from logitlab.api.fields import Fields
from logitlab.errors import warn
from logitlab.models.calibration import calibrate
from logitlab.reading.table import without_missing


class MultilevelCalls(Fields):
    __slots__ = ()

    def calibrate(self, history: Any, interval: str | float | None = None) -> Self:
        """Update groups' effects from their own past outcomes, and return a new fit.

        Each group in `history` gets the posterior that the prior and `history` alone give, so no row counts twice.
        That holds for a group that the model has never seen, and for one without an event. Other groups keep
        their posteriors, and the coefficients and variances do not change.

        Parameters
        ----------
        history : table or path
            The response, the groups, and the predictors as they were at the start of the period.
        interval : str or float, optional
            The time for which each row was exposed, or its column. By default it is read as in the fit.

        Examples
        --------
        >>> fit = ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"))
        >>> tree = {"stand": ["Koli"], "dbh": [8]}
        >>> local = fit.calibrate({"stand": ["Koli"] * 40, "dbh": [8] * 40, "dead": [0] * 40})
        >>> local.predict(tree)["probability"].item() < fit.predict(tree)["probability"].item()
        True
        """
        fitted = calibrate(self._fitted, without_missing(history, self._fitted.options.missing), interval)
        warn(fitted.notes[len(self._fitted.notes) :])
        return type(self)(fitted)
