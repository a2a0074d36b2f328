"""The three links, on whole arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood import rows


@dataclass(frozen=True)
class Link:
    """A link function. `code` stands for it in kernels, and `scale` names what its linear predictor measures."""

    name: str
    code: int
    scale: str
    of: Callable[[Any], Floats]
    _inverse: Callable[[Any], Floats]
    _log_survival: Callable[[Any], Floats]
    _log_density: Callable[[Any], Floats]

    def probability(self, eta: Any, exposure: Floats | float | None = None) -> Floats:
        """The chance of the event at linear predictor `eta`, over `exposure` units of time."""
        with np.errstate(over="ignore"):
            return self._inverse(eta) if exposure is None else -np.expm1(exposure * self._log_survival(eta))

    def log_survival(self, eta: Any) -> Floats:
        """log(1 - p), exact also where p rounds to 0 or 1."""
        with np.errstate(over="ignore"):
            return self._log_survival(eta)

    def slope(self, eta: Any, exposure: Floats | float | None = None) -> Floats:
        """The derivative of `probability` in `eta`."""
        with np.errstate(over="ignore"):
            if exposure is None:
                return np.exp(self._log_density(eta))
            return exposure * np.exp(self._log_density(eta) + (exposure - 1) * self._log_survival(eta))

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)


LINKS = {
    "logit": Link(
        "logit",
        rows.LOGIT,
        "log-odds",
        special.logit,
        special.expit,
        lambda eta: special.log_expit(-eta),
        lambda eta: -np.abs(eta) - 2 * np.log1p(np.exp(-np.abs(eta))),
    ),
    "probit": Link(
        "probit",
        rows.PROBIT,
        "probit",
        special.ndtri,
        special.ndtr,
        lambda eta: special.log_ndtr(-eta),
        lambda eta: -0.5 * (np.square(eta) + np.log(2 * np.pi)),
    ),
    "cloglog": Link(
        "cloglog",
        rows.CLOGLOG,
        "complementary log-log",
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta: -np.exp(np.minimum(eta, 700.0)),
        lambda eta: eta - np.exp(np.minimum(eta, 700.0)),
    ),
}


def link_named(name: str) -> Link:
    return LINKS[name]
