"""The three links, on whole arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Protocol

import numpy as np
from scipy import special

from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.binomial import CLOGLOG, LOGIT, PROBIT
from logitlab.numerics.optimize.roots import find_roots

_Function = Callable[[Any], Floats]

# exp overflows beyond this.
_LARGEST_EXPONENT = 700.0
# Below this, log(1 - exp(-x)) is log x to full precision.
_LOG_TINY = -40.0
_SMALLEST = 1e-300
# On the logit scale. One more step then leaves the inverse of a curve right to rounding.
_INVERSE_TOLERANCE = 1e-10


def log_one_minus_exp(logs: Any) -> Floats:
    """log(1 - exp(x)) for x up to 0, with all its digits at both ends."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.where(logs > -math.log(2), np.log(-np.expm1(logs)), np.log1p(-np.exp(logs))))


class MeanCurve(Protocol):
    """A mean that rises from 0 to 1 with the linear predictor, and is not just its inverse link."""

    def both_outcomes(self, eta: Any) -> tuple[Floats, Floats]:
        """The mean and its complement, both above zero."""

    def derivatives(self, eta: Any) -> tuple[Floats, Floats]:
        """The first, which is above zero, and the second."""


@dataclass(frozen=True)
class Link:
    """A link function. `code` stands for it in kernels, and `scale` names what its linear predictor measures.

    `ratio` names an exponentiated difference of linear predictors, and `latent_variance` is that of the error in the
    link's latent variable. With `survival` the event is lasting through a time, so its probability falls with time.
    With a `curve` its functions are those of that curve, which no kernel knows.
    """

    name: str
    code: int
    scale: str
    ratio: str
    latent_variance: float
    symmetric: bool
    of: _Function = field(compare=False)
    of_logs: Callable[[Any, Any], Floats] = field(compare=False)
    _inverse: _Function = field(compare=False)
    _log_probability: _Function = field(compare=False)
    _log_complement: _Function = field(compare=False)
    _log_density: _Function = field(compare=False)
    _log_density_slope: _Function = field(compare=False)
    survival: bool = False
    curve: MeanCurve | None = None

    @property
    def plain(self) -> "Link":
        """Without any curve."""
        return self if self.curve is None else link_named(self.name, self.survival)

    def with_curve(self, curve: MeanCurve) -> "Link":
        """The link whose inverse is this curve. Its linear predictor keeps its name and its meaning."""

        def of_logs(log_probability: Any, log_complement: Any) -> Floats:
            return _inverse_of(curve, np.subtract(log_probability, log_complement))

        return replace(
            self,
            symmetric=False,
            of=lambda probability: _inverse_of(curve, special.logit(probability)),
            of_logs=of_logs,
            _inverse=lambda eta: curve.both_outcomes(eta)[0],
            _log_probability=lambda eta: _log_of_first(*curve.both_outcomes(eta)),
            _log_complement=lambda eta: _log_of_first(*reversed(curve.both_outcomes(eta))),
            _log_density=lambda eta: np.log(curve.derivatives(eta)[0]),
            _log_density_slope=lambda eta: np.divide(*reversed(curve.derivatives(eta))),
            curve=curve,
        )

    def probability(self, eta: Any, exposure: Floats | float | None = None) -> Floats:
        """The probability of the event at linear predictor `eta`, over `exposure` units of time."""
        with np.errstate(over="ignore"):
            if exposure is None:
                return self._inverse(eta)
            log_survival = exposure * self.log_survival(eta)
            return np.asarray(np.exp(log_survival) if self.survival else -np.expm1(log_survival))

    def both_outcomes(self, eta: Any, exposure: Floats | float | None = None) -> tuple[Floats, Floats]:
        """The probabilities of the event and of the other outcome, each with all its digits."""
        log_survival = self.log_survival(eta) * (1.0 if exposure is None else exposure)
        death, survival = -np.expm1(log_survival), np.exp(log_survival)
        return (survival, death) if self.survival else (death, survival)

    def log_survival(self, eta: Any) -> Floats:
        """The log of the probability of lasting through one unit of time, exact also where that rounds to 0 or 1."""
        with np.errstate(over="ignore"):
            return self._log_probability(eta) if self.survival else self._log_complement(eta)

    def of_log_survival(self, log_survival: Any) -> Floats:
        """The inverse of `log_survival`, kept finite."""
        log_survival = np.minimum(log_survival, -_SMALLEST)
        log_death = log_one_minus_exp(log_survival)
        return self.of_logs(log_survival, log_death) if self.survival else self.of_logs(log_death, log_survival)

    def of_both(self, probability: Any, complement: Any) -> Floats:
        """The link of a probability whose complement is known with its own digits, kept finite."""
        probability, complement = np.clip(probability, _SMALLEST, 1.0), np.clip(complement, _SMALLEST, 1.0)
        with np.errstate(divide="ignore"):
            log_probability = np.where(probability < 0.5, np.log(probability), np.log1p(-complement))
            log_complement = np.where(probability < 0.5, np.log1p(-probability), np.log(complement))
        return self.of_logs(log_probability, log_complement)

    def slope(self, eta: Any, exposure: Floats | float | None = None) -> Floats:
        """The derivative of `probability` in `eta`."""
        with np.errstate(over="ignore"):
            if exposure is None:
                return np.exp(self._log_density(eta))
            return exposure * np.exp(self._log_density(eta) + (exposure - 1) * self.log_survival(eta))

    def bend(self, eta: Any, exposure: Floats | float | None = None) -> Floats:
        """The second derivative of `probability` over the first."""
        if exposure is None:
            return self._log_density_slope(eta)
        hazard_slope = np.exp(self._log_density(eta) - self.log_survival(eta))
        return self._log_density_slope(eta) + (exposure - 1) * (hazard_slope if self.survival else -hazard_slope)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.curve is not None:
            return Link.with_curve, (self.plain, self.curve)
        return link_named, (self.name, self.survival)


def _log_of_first(probability: Floats, complement: Floats) -> Floats:
    return np.asarray(np.where(probability < 0.5, np.log(probability), np.log1p(-np.minimum(complement, 0.5))))


def _inverse_of(curve: MeanCurve, log_odds: Any) -> Floats:
    """Where the curve has these log-odds. Those that are not finite stay as they are."""
    wanted = np.array(log_odds, np.float64).ravel()
    finite = np.flatnonzero(np.isfinite(wanted))
    targets, ones = wanted[finite], np.ones(len(finite))

    def gap(which: Ints, eta: Floats) -> Floats:
        mean, complement = curve.both_outcomes(eta)
        return np.asarray(np.log(mean / complement) - targets[which])

    far = _LARGEST_EXPONENT * ones
    wanted[finite] = find_roots(gap, -far, -ones, far, targets.clip(1 - far, far - 1), _INVERSE_TOLERANCE).points
    return wanted.reshape(np.shape(log_odds))


def _probit_of_logs(log_probability: Any, log_complement: Any) -> Floats:
    smaller = special.ndtri_exp(np.minimum(log_probability, log_complement))
    return np.asarray(np.where(log_probability < log_complement, smaller, -smaller))


def _cloglog_of_logs(log_probability: Any, log_complement: Any) -> Floats:
    log_hazard = np.log(np.maximum(-log_complement, _SMALLEST))
    return np.asarray(np.where(log_probability < _LOG_TINY, log_probability, log_hazard))


def _cloglog_log_complement(eta: Any) -> Floats:
    return np.asarray(-np.exp(np.minimum(eta, _LARGEST_EXPONENT)))


LINKS = {
    "logit": Link(
        name="logit",
        code=LOGIT,
        scale="log-odds",
        ratio="odds ratio",
        latent_variance=math.pi**2 / 3,
        symmetric=True,
        of=special.logit,
        of_logs=np.subtract,
        _inverse=special.expit,
        _log_probability=special.log_expit,
        _log_complement=lambda eta: special.log_expit(-eta),
        _log_density=lambda eta: -np.abs(eta) - 2 * np.log1p(np.exp(-np.abs(eta))),
        _log_density_slope=lambda eta: -np.tanh(eta / 2),
    ),
    "probit": Link(
        name="probit",
        code=PROBIT,
        scale="probit",
        ratio="exp(probit difference)",
        latent_variance=1.0,
        symmetric=True,
        of=special.ndtri,
        of_logs=_probit_of_logs,
        _inverse=special.ndtr,
        _log_probability=special.log_ndtr,
        _log_complement=lambda eta: special.log_ndtr(-eta),
        _log_density=lambda eta: -0.5 * (np.square(eta) + np.log(2 * np.pi)),
        _log_density_slope=np.negative,
    ),
    "cloglog": Link(
        name="cloglog",
        code=CLOGLOG,
        scale="complementary log-log",
        ratio="hazard ratio",
        latent_variance=math.pi**2 / 6,
        symmetric=False,
        of=lambda p: np.log(-np.log1p(-p)),
        of_logs=_cloglog_of_logs,
        _inverse=lambda eta: -np.expm1(-np.exp(eta)),
        _log_probability=lambda eta: np.where(eta < _LOG_TINY, eta, log_one_minus_exp(_cloglog_log_complement(eta))),
        _log_complement=_cloglog_log_complement,
        _log_density=lambda eta: eta + _cloglog_log_complement(eta),
        _log_density_slope=lambda eta: 1 + _cloglog_log_complement(eta),
    ),
}
LOGIT_LINK = LINKS["logit"]


@cache
def link_named(name: str, survival: bool = False) -> Link:
    if not survival:
        return LINKS[name]
    # Under cloglog a difference is a log hazard ratio only if the event is the death.
    ratio = "exp(cloglog difference)" if name == "cloglog" else LINKS[name].ratio
    return replace(LINKS[name], survival=True, ratio=ratio)
