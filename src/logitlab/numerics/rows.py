"""The row function: one row's log-likelihood and its derivatives in the linear predictor.

A row has y events in m trials, each with chance P = 1 - (1 - p)^t, where p is the inverse link of eta and t
is the exposure. Its log-likelihood is y log P + (m - y) log(1 - P). Every method takes it from here.
"""

import math

from logitlab.numerics.arrays import Floats
from logitlab.numerics.compile import kernel, scalar, step
from logitlab.numerics.elementary import exp, log1p_unit

LOGIT, PROBIT, CLOGLOG = 0, 1, 2

_Four = tuple[float, float, float, float]
_LOG_ROOT_2PI = 0.5 * math.log(2.0 * math.pi)
_ROOT_HALF = math.sqrt(0.5)
# erfc underflows at 37.5 SD. From 30 on, five terms of the continued fraction for Mills' ratio are exact.
_FAR_TAIL = 30.0
# Keeps exp(eta) and its cube finite under cloglog. 1 - p has underflowed long before.
_CLOGLOG_CAP = 200.0
# Below this, P = t p to full precision, and the general form would divide by an underflowing P.
_NEGLIGIBLE = 1e-100


@scalar
def logit_row(eta: float, events: float, trials: float) -> _Four:
    """The logit link without exposure: log-likelihood, score, curvature, and the curvature's slope.

    It has no branch, so a loop over it vectorizes.
    """
    odds = exp(-abs(eta))
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    p = larger if eta >= 0.0 else smaller
    q = smaller if eta >= 0.0 else larger
    others = trials - events
    loglik = -(others if eta >= 0.0 else events) * abs(eta) - trials * log1p_unit(odds)
    curvature = trials * larger * smaller
    return loglik, events * q - others * p, curvature, curvature * (q - p)


@step
def _log_survival(link: int, eta: float) -> _Four:
    """log(1 - p) and its first three derivatives."""
    if link == LOGIT:
        value, score, curvature, slope = logit_row(eta, 0.0, 1.0)
        return value, score, -curvature, -slope
    if link == CLOGLOG:
        value = -exp(eta if eta < _CLOGLOG_CAP else _CLOGLOG_CAP)
        return value, value, value, value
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
    return value, -hazard, -hazard * excess, -hazard * (excess * (excess + hazard) - 1.0)


@step
def general_row(
    link: int, eta: float, events: float, trials: float, exposure: float
) -> tuple[float, float, float, float, float, float]:
    """Any link and exposure: the four values of `logit_row`, then the expected information and its slope.

    With b = log(1 - P) and a = log P = log(1 - e^b), and r = (1 - P)/P: a' = -r b', and the rest by the chain rule.
    """
    b0, b1, b2, b3 = _log_survival(link, eta)
    b0, b1, b2, b3 = exposure * b0, exposure * b1, exposure * b2, exposure * b3
    if b0 < -_NEGLIGIBLE:
        survival = exp(b0)
        chance = 1.0 - survival if survival < 0.5 else -math.expm1(b0)
        a0 = -log1p_unit(survival / chance) if survival < 0.5 else math.log(chance)
        r = survival / chance
        a1 = -r * b1
        relative = b1 / chance
        a2 = -r * b2 + a1 * relative
        a3 = -r * b3 + 3.0 * a1 * b2 / chance + a1 * relative * relative * (1.0 + survival)
    elif link == PROBIT:
        a0, a1, a2, a3 = _log_survival(link, -eta)
        a0, a1, a3 = a0 + math.log(exposure), -a1, -a3
    else:
        a0, a1, a2, a3 = eta + math.log(exposure), 1.0, 0.0, 0.0
    others = trials - events
    return (
        events * a0 + others * b0,
        events * a1 + others * b1,
        -(events * a2 + others * b2),
        -(events * a3 + others * b3),
        -trials * a1 * b1,
        -trials * (a2 * b1 + a1 * b2),
    )


@step
def sum_rows(
    link: int,
    expected: bool,
    eta: Floats,
    events: Floats,
    trials: Floats,
    exposure: Floats,
    score: Floats,
    weight: Floats,
) -> float:
    """Fill each row's score and weight (its curvature, or its `expected` information); return the log-likelihood.

    `events` sets the number of rows, and an empty `exposure` means 1.
    """
    total = 0.0
    if link == LOGIT and len(exposure) == 0:
        for i in range(len(events)):
            loglik, score[i], weight[i], _ = logit_row(eta[i], events[i], trials[i])
            total += loglik
    else:
        for i in range(len(events)):
            time = exposure[i] if len(exposure) else 1.0
            loglik, score[i], curvature, _, information, _ = general_row(link, eta[i], events[i], trials[i], time)
            weight[i] = information if expected else curvature
            total += loglik
    return total


@kernel
def tabulate_rows(link: int, eta: Floats, events: Floats, trials: Floats, exposure: Floats, out: Floats) -> None:
    """Write the six values of `general_row` for each row into the six rows of `out`."""
    for i in range(len(eta)):
        if link == LOGIT and len(exposure) == 0:
            loglik, score, curvature, slope = logit_row(eta[i], events[i], trials[i])
            values = (loglik, score, curvature, slope, curvature, slope)
        else:
            values = general_row(link, eta[i], events[i], trials[i], exposure[i] if len(exposure) else 1.0)
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = values
