"""From a linear predictor to a probability, and its average over groups."""

import math
from collections.abc import Callable

from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.ordered_mean import OrderedMean
from logitlab.present.standalone.arithmetic import (
    MISSING,
    ONE,
    SMALLEST,
    Axis,
    Expression,
    Parameter,
    Step,
    Total,
    apply,
    where,
)
from logitlab.present.standalone.variables import cannot_export

# A spreadsheet has no infinity, so exponents stop here.
_LARGEST_EXPONENT = 600.0
# The trapezoid rule over a normal effect reaches so many SDs. Its steps, in SDs and on the scale of the link, keep the
# error under 1e-9. A curve like that of the cloglog, which any link has over a long time, needs the shorter step.
_REACH = 8.0
_STEP_IN_SDS = 0.8
_STEP_ON_LINK, _SHORT_STEP_ON_LINK = 0.7, 0.25
# The number of steps grows with the SD, so a row with a greater one gets no prediction.
_MOST_SD = 50.0


def _exp(x: Expression) -> Expression:
    return apply("exp", apply("pmin", x, _LARGEST_EXPONENT))


def mean_of(link: Link, eta: Expression) -> Expression:
    """For one unit of time."""
    if isinstance(link.curve, OrderedMean):
        return _ordered_mean(link.curve, eta)
    if link.curve is not None:
        raise cannot_export("The mean of this model")
    if link.name == "cloglog":
        return -apply("expm1", -_exp(eta))
    return apply({"logit": "logistic", "probit": "normal"}[link.name], eta)


def _ordered_mean(curve: OrderedMean, eta: Expression) -> Expression:
    between = Step("mean of the shares between 0 and 1", apply("logistic", eta))
    mean: Expression = between
    if math.isfinite(curve.lower):
        mean = apply("logistic", eta - Parameter("lower cutpoint", curve.lower)) * between
    if math.isfinite(curve.upper):
        mean += apply("logistic", eta - Parameter("upper cutpoint", curve.upper)) * (1 - between)
    return mean


def log_survival_of(link: Link, eta: Expression) -> Expression:
    """The log of the probability of lasting through one unit of time."""
    if link.name == "logit":
        return -apply("log1p", _exp(-eta if link.survival else eta))
    if link.name == "probit":
        return apply("log", apply("normal", eta if link.survival else -eta) + SMALLEST)
    hazard = Step("hazard", _exp(eta))
    if not link.survival:
        return -hazard
    # This is 1 - exp(-hazard), in a form that keeps its digits in a spreadsheet.
    return apply("log", apply("tanh", hazard / 2) * (apply("exp", -hazard) + 1) + SMALLEST)


def event_of(link: Link, log_survival: Expression) -> Expression:
    return apply("exp", log_survival) if link.survival else -apply("expm1", log_survival)


def over_groups(sd: Expression, is_steep: bool, given: Callable[[Expression], Expression]) -> Expression:
    """The mean of what is `given` a normal group effect with this SD."""
    sd = Step("SD among groups", sd)
    on_link = _SHORT_STEP_ON_LINK if is_steep else _STEP_ON_LINK
    width = ONE / apply("sqrt", apply("^", sd / on_link, 2) + _STEP_IN_SDS**-2)
    step = Step("step between nodes", where(apply("<=", sd, _MOST_SD), width, MISSING))
    node = Axis("node", Step("number of nodes", apply("ceiling", apply("/", 2 * _REACH, step)) + 1))
    score = Step("group effect in SDs", node * step - _REACH)
    weight = apply("exp", -apply("^", score, 2) / 2) * step / math.sqrt(2 * math.pi)
    return apply("pmin", Total("mean over groups", given(sd * score) * weight, node), 1)
