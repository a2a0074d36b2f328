"""The row functions of the beta-binomial, and of the beta with its ordered form.

Both have the shapes a = φp and b = φq, where φ is the precision, p the mean, and q = 1 - p. A kind holds the binomial
kind that gives p, so it has every link and exposure that the binomial has.
"""

import math
from typing import Any, NamedTuple

from logitlab.numerics.likelihood.binomial import LogCurve, logit_row
from logitlab.numerics.likelihood.elementary import exp, log1p
from logitlab.numerics.likelihood.log_gamma import SMALLEST, rising_excess, stirling_remainder
from logitlab.numerics.likelihood.rows import Row, RowValues, row_function, row_terms
from logitlab.numerics.runtime.compile import scalar

_LOG_SMALLEST = math.log(SMALLEST)
# Keeps the ratio of two shares finite.
_LEAST_SHARE = 1e-300
_NOTHING = LogCurve(0.0, 0.0, 0.0, 0.0)


class Direction(NamedTuple):
    """How fast each quantity moves with the variable in which the score is taken. `log_gap` is in `Cutpoints`."""

    eta: float = 0.0
    log_precision: float = 0.0
    lower: float = 0.0
    upper: float = 0.0
    log_gap: float = 0.0


ALONG_ETA = Direction(eta=1.0)


class BetaBinomialKind(NamedTuple):
    mean: Any
    precision: float
    log_precision: float
    direction: Direction


class Cutpoints(NamedTuple):
    """A share is 0 with probability 1 - F(eta - lower), and 1 with probability F(eta - upper), for the logistic F.

    What is left for the shares between is F(eta - lower) (1 - F(eta - upper)) exp(`log_gap`).
    """

    lower: float
    upper: float
    log_gap: float


class BetaKind(NamedTuple):
    mean: Any
    precision: float
    log_precision: float
    cutpoints: Cutpoints
    direction: Direction


@scalar
def _log_mean(mean: Any, eta: float, outcome: float, exposure: float) -> LogCurve:
    """log p if the `outcome` is 1, and log q if it is 0."""
    terms = row_terms(mean, eta, Row(outcome, 1.0, exposure, 1.0))
    return LogCurve(terms.loglik, terms.score, -terms.curvature, -terms.curvature_slope)


@scalar
def _plus(a: LogCurve, b: LogCurve, times: float) -> LogCurve:
    return LogCurve(
        a.value + times * b.value, a.first + times * b.first, a.second + times * b.second, a.third + times * b.third
    )


@scalar
def _directed(curve: LogCurve, rate: float) -> LogCurve:
    """For a function whose argument moves at this rate."""
    return LogCurve(curve.value, rate * curve.first, rate * curve.second, rate * curve.third)


@scalar
def _of_shape(f: LogCurve, u: LogCurve, kind: Any) -> LogCurve:
    """f(log φ + u) by the chain rule: the first derivative in the kind's direction, and two more of that in eta.

    f was taken at a shape no less than `SMALLEST`, below which it is a straight line.
    """
    w = _directed(u, kind.direction.eta)
    rate = w.first + kind.direction.log_precision
    return LogCurve(
        f.value + f.first * min(kind.log_precision + u.value - _LOG_SMALLEST, 0.0),
        f.first * rate,
        f.second * u.first * rate + f.first * w.second,
        (f.third * u.first * u.first + f.second * u.second) * rate
        + 2.0 * f.second * u.first * w.second
        + f.first * w.third,
    )


@scalar
def _of_precision(f: LogCurve, direction: Direction) -> LogCurve:
    return LogCurve(f.value, f.first * direction.log_precision, 0.0, 0.0)


@scalar
def _row_values(total: LogCurve, information: float, copies: float) -> RowValues:
    """The slope of the information serves only methods that these families do not have."""
    loglik, score, second, third = total
    return RowValues(copies * loglik, copies * score, -copies * second, -copies * third, copies * information, math.nan)


@row_function(BetaBinomialKind)
def _beta_binomial(kind: BetaBinomialKind, eta: float, row: Row) -> RowValues:
    """The binomial's log-likelihood, and three terms that vanish as the precision grows.

    The expected information has no closed form. That of the mean and variance alone stands in for it.
    """
    u, v = _log_mean(kind.mean, eta, 1.0, row.exposure), _log_mean(kind.mean, eta, 0.0, row.exposure)
    phi, others = kind.precision, row.trials - row.events
    binomial = _plus(_plus(_NOTHING, u, row.events), v, others)
    total = _directed(binomial, kind.direction.eta)
    total = _plus(total, _of_shape(rising_excess(max(phi * exp(u.value), SMALLEST), row.events), u, kind), 1.0)
    total = _plus(total, _of_shape(rising_excess(max(phi * exp(v.value), SMALLEST), others), v, kind), 1.0)
    total = _plus(total, _of_precision(rising_excess(phi, row.trials), kind.direction), -1.0)
    return _row_values(total, -u.first * v.first * row.trials * (phi + 1.0) / (phi + row.trials), row.frequency)


@scalar
def _log_ratio(top: float, bottom: float, difference: float) -> float:
    """log(top / bottom), with all its digits where the two are close."""
    size = log1p(abs(difference) / max(min(top, bottom), _LEAST_SHARE))
    return size if difference > 0.0 else -size


@scalar
def _between_ends(kind: BetaKind, eta: float, y: float) -> tuple[LogCurve, float]:
    """The log of y (1 - y) times the beta density, and its expected information.

    Its large part is k = φ (p log(y/p) + q log((1 - y)/q)), whose derivative is φ p' d with d = logit y - logit p.
    """
    u, v = _log_mean(kind.mean, eta, 1.0, 1.0), _log_mean(kind.mean, eta, 0.0, 1.0)
    p, q, phi, direction = exp(u.value), exp(v.value), kind.precision, kind.direction
    excess = y * q - (1.0 - y) * p
    for_p, for_q = _log_ratio(y, p, excess), _log_ratio(1.0 - y, q, -excess)
    d, d1, d2 = for_p - for_q, v.first - u.first, v.second - u.second
    p1, p2 = p * u.first, p * (u.first * u.first + u.second)
    p3 = p * (u.first * (u.first * u.first + 3.0 * u.second) + u.third)
    k = LogCurve(
        phi * (p * for_p + q * for_q), phi * p1 * d, phi * (p2 * d + p1 * d1), phi * (p3 * d + 2.0 * p2 * d1 + p1 * d2)
    )
    total = _plus(_directed(k, direction.eta), LogCurve(0.0, k.value, k.first, k.second), direction.log_precision)
    a, b = max(phi * p, SMALLEST), max(phi * q, SMALLEST)
    of_a, of_b = stirling_remainder(a), stirling_remainder(b)
    total = _plus(_plus(total, _of_shape(of_a, u, kind), 1.0), _of_shape(of_b, v, kind), 1.0)
    total = _plus(total, _of_precision(stirling_remainder(phi), direction), -1.0)
    information = (a + of_a.first - of_a.second) * u.first**2 + (b + of_b.first - of_b.second) * v.first**2
    return total, information


@scalar
def _at_cutpoint(distance: float, passed: bool, rate: float) -> LogCurve:
    terms = logit_row(distance, 1.0 if passed else 0.0, 1.0)
    return _directed(LogCurve(terms.loglik, terms.score, -terms.curvature, -terms.curvature_slope), rate)


@row_function(BetaKind)
def _beta(kind: BetaKind, eta: float, row: Row) -> RowValues:
    """The ordered beta (Kubinec 2023). With both cutpoints far away it is the plain beta."""
    (lower, upper, log_gap), direction, y = kind.cutpoints, kind.direction, row.events
    above_zero, below_one = 1.0 if y > 0.0 else 0.0, 1.0 if y < 1.0 else 0.0
    between, information = _between_ends(kind, eta, y if above_zero * below_one > 0.0 else 0.5)
    total = _plus(_NOTHING, _at_cutpoint(eta - lower, y > 0.0, direction.eta - direction.lower), below_one)
    total = _plus(total, _at_cutpoint(eta - upper, y >= 1.0, direction.eta - direction.upper), above_zero)
    total = _plus(total, _plus(between, LogCurve(log_gap, direction.log_gap, 0.0, 0.0), 1.0), above_zero * below_one)
    # The score of one trial is the probability of the other outcome.
    zero, one = logit_row(eta - lower, 1.0, 1.0).score, -logit_row(eta - upper, 0.0, 1.0).score
    of_ends = (1.0 - zero) * (1.0 - one) * (zero + one)
    return _row_values(total, (1.0 - zero - one) * information + of_ends, row.frequency)
