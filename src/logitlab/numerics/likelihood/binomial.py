"""The binomial row functions.

A row has y events in m trials, each with probability P. Its log-likelihood is y log P + (m - y) log(1 - P). With p the
inverse link of eta and t the exposure, P = 1 - (1 - p)^t if the event is a death, and P = p^t if it is survival.
Frequencies are already multiplied into y and m, which only the binomial allows.
"""

import math
from typing import NamedTuple

from logitlab.numerics.likelihood.elementary import exp, expm1, log1p, log1p_unit
from logitlab.numerics.likelihood.rows import Row, RowValues, row_function
from logitlab.numerics.runtime.compile import scalar, step

LOGIT, PROBIT, CLOGLOG = 0, 1, 2

_LOG_ROOT_2PI = 0.5 * math.log(2.0 * math.pi)
_ROOT_HALF = math.sqrt(0.5)
# erfc underflows at 37.5 SD. From 30 on, five terms of the continued fraction for Mills' ratio are exact.
_FAR_TAIL = 30.0
# Below minus this, log P is a straight line in eta under logit and cloglog. Above it, cloglog's 1 - p is 0.
_CAP = 200.0
# Below this, P = t p to full precision, and the general form would divide by an underflowing P.
_NEGLIGIBLE = 1e-100
# Above this, cloglog's 1 - p is below _NEGLIGIBLE.
_CLOGLOG_CERTAIN = 5.5


class LogitKind(NamedTuple):
    """The logit link without exposure, which has the quickest kernels."""

    link: int


class BinomialKind(NamedTuple):
    """Any link and exposure."""

    link: int


class SurvivalKind(NamedTuple):
    """Any link and exposure, where the event is surviving it."""

    link: int


class LogCurve(NamedTuple):
    """The log of a probability, and its first three derivatives in eta."""

    value: float
    first: float
    second: float
    third: float


@scalar
def logit_row(eta: float, events: float, trials: float) -> RowValues:
    """The logit link without exposure. It has no branch, so a loop over it vectorizes."""
    odds = exp(-abs(eta))
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    p = larger if eta >= 0.0 else smaller
    q = smaller if eta >= 0.0 else larger
    others = trials - events
    loglik = -(others if eta >= 0.0 else events) * abs(eta) - trials * log1p_unit(odds)
    curvature = trials * larger * smaller
    slope = curvature * (q - p)
    return RowValues(loglik, events * q - others * p, curvature, slope, curvature, slope)


@step
def _probit_log_complement(eta: float) -> LogCurve:
    """log(1 - p)"""
    log_density = -0.5 * eta * eta - _LOG_ROOT_2PI
    if eta > _FAR_TAIL:
        excess = 1.0 / (eta + 2.0 / (eta + 3.0 / (eta + 4.0 / (eta + 5.0 / (eta + 6.0 / eta)))))
        hazard = eta + excess
        value = log_density - math.log(hazard)
    else:
        tail = 0.5 * math.erfc(abs(eta) * _ROOT_HALF)
        value = math.log(tail) if eta > 0.0 else -log1p_unit(tail / (1.0 - tail))
        hazard = exp(log_density) / (tail if eta > 0.0 else 1.0 - tail)
        excess = hazard - eta
    return LogCurve(value, -hazard, -hazard * excess, -hazard * (excess * (excess + hazard) - 1.0))


@scalar
def _complement(b: LogCurve) -> LogCurve:
    """a = log(1 - Q) from b = log Q. With r = Q/(1 - Q), a' = -r b'."""
    survival, inverse = exp(b.value), -1.0 / expm1(b.value)
    r, relative = survival * inverse, b.first * inverse
    first = -r * b.first
    third = -r * b.third + 3.0 * first * b.second * inverse + first * relative * relative * (1.0 + survival)
    return LogCurve(-log1p(r), first, -r * b.second + first * relative, third)


@scalar
def _binomial(event: LogCurve, other: LogCurve, events: float, trials: float) -> RowValues:
    others = trials - events
    return RowValues(
        events * event.value + others * other.value,
        events * event.first + others * other.first,
        -(events * event.second + others * other.second),
        -(events * event.third + others * other.third),
        -trials * event.first * other.first,
        -trials * (event.second * other.first + event.first * other.second),
    )


@scalar
def _over(time: float, unit: LogCurve) -> LogCurve:
    """The log of surviving this long, from that of surviving one unit."""
    return LogCurve(time * unit.value, time * unit.first, time * unit.second, time * unit.third)


@step
def _probit_row(eta: float, events: float, trials: float, exposure: float) -> RowValues:
    survival = _over(exposure, _probit_log_complement(eta))
    if survival.value < -_NEGLIGIBLE:
        return _binomial(_complement(survival), survival, events, trials)
    mirror = _probit_log_complement(-eta)
    death = LogCurve(mirror.value + math.log(exposure), -mirror.first, mirror.second, -mirror.third)
    return _binomial(death, survival, events, trials)


@scalar
def _log_complement(link: int, eta: float) -> LogCurve:
    """log(1 - p) under logit or cloglog."""
    if link == LOGIT:
        terms = logit_row(eta, 0.0, 1.0)
        return LogCurve(terms.loglik, terms.score, -terms.curvature, -terms.curvature_slope)
    value = -exp(eta if eta < _CAP else _CAP)
    return LogCurve(value, value, value, value)


@scalar
def general_row(link: int, eta: float, events: float, trials: float, exposure: float) -> RowValues:
    """Any link and exposure. Only probit has branches, so a loop under either other link vectorizes."""
    if link == PROBIT:
        return _probit_row(eta, events, trials, exposure)
    held = eta if eta > -_CAP else -_CAP
    survival = _over(exposure, _log_complement(link, held))
    death = _complement(survival)
    death = LogCurve(death.value + (eta - held), death.first, death.second, death.third)
    return _binomial(death, survival, events, trials)


@step
def _cloglog_survival_row(eta: float, events: float, trials: float, exposure: float) -> RowValues:
    held = eta if eta > -_CAP else -_CAP
    unit_death = _log_complement(CLOGLOG, held)
    unit = _complement(unit_death)
    survival = _over(exposure, LogCurve(unit.value + (eta - held), unit.first, unit.second, unit.third))
    if eta < _CLOGLOG_CERTAIN:
        return _binomial(survival, _complement(survival), events, trials)
    death = LogCurve(unit_death.value + math.log(exposure), unit_death.first, unit_death.second, unit_death.third)
    return _binomial(survival, death, events, trials)


@scalar
def survival_row(link: int, eta: float, events: float, trials: float, exposure: float) -> RowValues:
    """Under a symmetric link, this is the row of the deaths at minus eta."""
    if link == CLOGLOG:
        return _cloglog_survival_row(eta, events, trials, exposure)
    deaths = general_row(link, -eta, trials - events, trials, exposure)
    return RowValues(
        deaths.loglik,
        -deaths.score,
        deaths.curvature,
        -deaths.curvature_slope,
        deaths.information,
        -deaths.information_slope,
    )


@row_function(LogitKind)
def _logit(kind: LogitKind, eta: float, row: Row) -> RowValues:
    return logit_row(eta, row.events, row.trials)


@row_function(BinomialKind)
def _general(kind: BinomialKind, eta: float, row: Row) -> RowValues:
    return general_row(kind.link, eta, row.events, row.trials, row.exposure)


@row_function(SurvivalKind)
def _survival(kind: SurvivalKind, eta: float, row: Row) -> RowValues:
    return survival_row(kind.link, eta, row.events, row.trials, row.exposure)
