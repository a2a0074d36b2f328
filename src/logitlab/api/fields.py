"""The fields of a fit."""

from functools import lru_cache
from typing import Any

import pandas as pd

from logitlab.models.fitted import Fitted


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    """Building an index takes longer than a small fit's Newton steps."""
    return pd.Index(names, name="term")


def _whole(value: float) -> float:
    return int(value) if value % 1 == 0 else value


class Fields:
    """The numbers of a fit. Each access gives a copy, and one that is not defined is None."""

    __slots__ = ("_fitted",)

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def _terms(self) -> pd.Index:
        return _index(self._fitted.spec.names).view()

    @property
    def formula(self) -> str:
        """The formula, as it was written."""
        return self._fitted.spec.text

    @property
    def method(self) -> str:
        """The name of the method that was used."""
        return self._fitted.method.name

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._fitted.link.name

    @property
    def coef(self) -> pd.Series:
        """The coefficients, under R's names."""
        return pd.Series(self._fitted.estimate.coef, self._terms, name="coef", copy=True)

    @property
    def se(self) -> pd.Series:
        """The coefficients' standard errors."""
        return pd.Series(self._fitted.estimate.se, self._terms, name="se", copy=False)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix."""
        return pd.DataFrame(self._fitted.estimate.vcov, self._terms, self._terms)

    @property
    def loglik(self) -> float | None:
        """The log-likelihood, with the binomial coefficients of counts and without any penalty."""
        return self._fitted.statistics.loglik

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion."""
        return self._fitted.statistics.aic

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion, with n the number of rows."""
        return self._fitted.statistics.bic

    @property
    def deviance(self) -> float | None:
        """The residual deviance."""
        return self._fitted.statistics.deviance

    @property
    def null_deviance(self) -> float | None:
        """The deviance of the model with only the intercept and any offset."""
        return self._fitted.statistics.null_deviance

    @property
    def dispersion(self) -> float:
        """The extra-binomial scale: 1 unless it was estimated."""
        return self._fitted.estimate.dispersion

    @property
    def nobs(self) -> float | None:
        """The number of rows used, written out by their frequency weights."""
        return _whole(self._fitted.statistics.nobs)

    @property
    def df_residual(self) -> float | None:
        """`nobs` less the number of parameters."""
        return _whole(self._fitted.statistics.df_residual)

    @property
    def event(self) -> Any:
        """The value of the response that was modelled; for counts and proportions, what they count."""
        fitted = self._fitted
        return fitted.response.outcomes()[1] if fitted.response.kind == "binary" else fitted.event_label

    @property
    def notes(self) -> list[str]:
        """Facts and doubts about the data and the fit."""
        return list(self._fitted.notes)
