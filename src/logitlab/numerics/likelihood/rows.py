"""The row function: one row's log-likelihood and its derivatives in the linear predictor.

A row has y events in m trials, each with chance P = 1 - (1 - p)^t, where p is the inverse link of eta and t
is the exposure. Its log-likelihood is y log P + (m - y) log(1 - P). Every method takes it from here.
"""

import math

from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.elementary import exp, expm1, log1p, log1p_unit
from logitlab.numerics.runtime.compile import kernel, scalar, step

LOGIT, PROBIT, CLOGLOG = 0, 1, 2

_Four = tuple[float, float, float, float]
_Six = tuple[float, float, float, float, float, float]
_LOG_ROOT_2PI = 0.5 * math.log(2.0 * math.pi)
_ROOT_HALF = math.sqrt(0.5)
# erfc underflows at 37.5 SD. From 30 on, five terms of the continued fraction for Mills' ratio are exact.
_FAR_TAIL = 30.0
# Below minus this, log P is a straight line in eta under logit and cloglog. Above it, cloglog's 1 - p is 0.
_CAP = 200.0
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
def _probit_log_survival(eta: float) -> _Four:
    """log(1 - p) and its first three derivatives."""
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


@scalar
def _log_chance(b: _Four) -> _Four:
    """a = log P and its derivatives from those of b = log(1 - P). With r = (1 - P)/P, a' = -r b'."""
    survival, inverse = exp(b[0]), -1.0 / expm1(b[0])
    r, relative = survival * inverse, b[1] * inverse
    a1 = -r * b[1]
    a3 = -r * b[3] + 3.0 * a1 * b[2] * inverse + a1 * relative * relative * (1.0 + survival)
    return -log1p(r), a1, -r * b[2] + a1 * relative, a3


@scalar
def _binomial(a: _Four, b: _Four, events: float, trials: float) -> _Six:
    others = trials - events
    return (
        events * a[0] + others * b[0],
        events * a[1] + others * b[1],
        -(events * a[2] + others * b[2]),
        -(events * a[3] + others * b[3]),
        -trials * a[1] * b[1],
        -trials * (a[2] * b[1] + a[1] * b[2]),
    )


@scalar
def _times(b: _Four, exposure: float) -> _Four:
    return exposure * b[0], exposure * b[1], exposure * b[2], exposure * b[3]


@step
def _probit_row(eta: float, events: float, trials: float, exposure: float) -> _Six:
    b = _times(_probit_log_survival(eta), exposure)
    if b[0] < -_NEGLIGIBLE:
        return _binomial(_log_chance(b), b, events, trials)
    a0, a1, a2, a3 = _probit_log_survival(-eta)
    return _binomial((a0 + math.log(exposure), -a1, a2, -a3), b, events, trials)


@scalar
def general_row(link: int, eta: float, events: float, trials: float, exposure: float) -> _Six:
    """Any link and exposure: the four values of `logit_row`, then the expected information and its slope.

    Only probit has branches, so a loop under either other link vectorizes.
    """
    if link == PROBIT:
        return _probit_row(eta, events, trials, exposure)
    held = eta if eta > -_CAP else -_CAP
    if link == LOGIT:
        value, score, curvature, slope = logit_row(held, 0.0, 1.0)
    else:
        value = score = -exp(held if held < _CAP else _CAP)
        curvature = slope = -value
    b = _times((value, score, -curvature, -slope), exposure)
    a0, a1, a2, a3 = _log_chance(b)
    return _binomial((a0 + (eta - held), a1, a2, a3), b, events, trials)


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
