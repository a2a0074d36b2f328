"""The fields of a fit."""

from functools import lru_cache
from typing import Any

import pandas as pd

from logitlab.analysis.inference.smooths import smooth_table
from logitlab.errors import NotApplicableError, OptionError
from logitlab.models.fitted import Fitted

_PLAIN_FIELDS = "formula method link event nobs loglik aic bic deviance null_deviance dispersion df_residual notes"


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    """Building an index takes longer than a small fit's Newton steps."""
    return pd.Index(names, name="term")


class Fields:
    """The numbers of a fit. Each access gives a copy, and one that is not defined is None."""

    __slots__ = ("_fitted",)

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def _terms(self) -> pd.Index:
        return _index(self._fitted.spec.names).view()

    def _figure(self, name: str) -> float | None:
        value: float | None = getattr(self._fitted.known_statistics, name, None)
        return int(value) if value is not None and name in ("nobs", "df_residual") and value % 1 == 0 else value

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
        return self._figure("loglik")

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion."""
        return self._figure("aic")

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion, with n the number of rows."""
        return self._figure("bic")

    @property
    def deviance(self) -> float | None:
        """The residual deviance. The beta and beta-binomial families have none."""
        return self._figure("deviance")

    @property
    def null_deviance(self) -> float | None:
        """The deviance of the model with only the intercept and any offset."""
        return self._figure("null_deviance")

    @property
    def dispersion(self) -> float:
        """The extra-binomial scale: 1 unless it was estimated."""
        return self._fitted.estimate.dispersion

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._fitted.family.name

    @property
    def precision(self) -> float | None:
        """That of a beta or beta-binomial model: the sum of the beta distribution's two shapes. The larger it is, the
        less rows vary about their mean. It is infinite if counts vary no more than binomial ones."""
        return next((own.value for own in self._fitted.family.reported() if own.name == "precision"), None)

    @property
    def cutpoints(self) -> pd.Series | None:
        """Those of an ordered beta model, on the scale of the linear predictor: `lower` if some shares are exactly 0,
        and `upper` if some are exactly 1."""
        values = {own.name: own.value for own in self._fitted.family.reported() if own.is_cutpoint}
        return pd.Series(values, name="cutpoint") if values else None

    @property
    def smooths(self) -> pd.DataFrame | None:
        """For each smooth, under mgcv's label: its effective degrees of freedom `edf`, which are 1 for a straight line,
        and the test that it is zero everywhere, with its `statistic`, `df` and `p`."""
        return smooth_table(self._fitted)

    @property
    def nobs(self) -> float | None:
        """The number of rows used, written out by their frequency weights."""
        return self._figure("nobs")

    @property
    def df_residual(self) -> float | None:
        """`nobs` less the number of parameters."""
        return self._figure("df_residual")

    @property
    def event(self) -> Any:
        """The value of the response that was modelled; for counts and proportions, what they count."""
        fitted = self._fitted
        return fitted.response.outcomes()[1] if fitted.response.kind == "binary" else fitted.event_label

    @property
    def notes(self) -> list[str]:
        """Facts and doubts about the data and the fit."""
        return list(self._fitted.notes)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, with `coef`, `se` and `vcov` keyed by term."""
        fields = {name: getattr(self, name) for name in _PLAIN_FIELDS.split()}
        if self.precision is not None:
            cutpoints = None if self.cutpoints is None else self.cutpoints.to_dict()
            fields |= {"family": self.family, "precision": self.precision, "cutpoints": cutpoints}
        return fields | {name: getattr(self, name).to_dict() for name in ("coef", "se", "vcov")}


def predictor_of(model: Any) -> Fitted:
    """For a call that only predicts, and so takes an average of models too."""
    return fitted if isinstance(fitted := getattr(model, "_averaged", None), Fitted) else fitted_of(model)


def fitted_of(fit: Any) -> Fitted:
    if hasattr(fit, "_averaged"):
        raise NotApplicableError("This call needs one model, and not an average. Use one of the average's fits.")
    if not isinstance(fit, Fields):
        raise OptionError(f"This call takes a fit, as ll.fit() returns it, and not a {type(fit).__name__}.")
    return fit._fitted
