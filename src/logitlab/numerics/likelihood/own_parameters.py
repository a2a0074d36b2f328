"""The likelihood of independent rows as a function of the coefficients and then the family's own parameters."""

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton, secant

# Forward differences of the exact scores, over this share of a parameter's size, give about six digits.
_STEP, _LEAST_SIZE = 1e-6, 1e-2


def own_information(outcome: Outcome, parameters: Floats, eta: Floats, gradient: Floats) -> Floats:
    """Minus the second derivatives in the own parameters, in which the log-likelihood has this `gradient`."""
    information = np.empty((len(parameters), len(parameters)))
    for j, step in enumerate(np.diag(_STEP * np.maximum(np.abs(parameters), _LEAST_SIZE))):
        for k in range(j + 1):
            moved = outcome.at(parameters + step, k).row_terms(eta).score.sum()
            information[j, k] = information[k, j] = (gradient[k] - moved) / step[j]
    return information


def joint_derivatives(design: Design, outcome: Outcome, point: Floats) -> newton.Derivatives:
    """The log-likelihood without the family's constants, its gradient, and the observed information."""
    width, size = design.width, len(point)
    eta, parameters = design.times(point[:width], outcome.offset), point[width:]
    rows, gradient, information = outcome.at(parameters).row_terms(eta), np.empty(size), np.empty((size, size))
    gradient[:width], information[:width, :width] = design.transposed_times(rows.score), design.gram(rows.curvature)
    for place in range(width, size):
        along = outcome.at(parameters, place - width).row_terms(eta)
        gradient[place] = along.score.sum()
        information[place, :width] = information[:width, place] = design.transposed_times(along.curvature)
    information[width:, width:] = own_information(outcome, parameters, eta, gradient[width:])
    return newton.Derivatives(float(rows.loglik.sum()), gradient, information)


def where_finite(objective: newton.Objective, point: Floats) -> newton.Evaluation:
    """The objective at this point, or minus infinity if it overflows there, so that a search steps back."""
    with np.errstate(all="ignore"):
        value, gradient, information = objective(point)
    if not np.isfinite(value + information.sum()):
        return -np.inf, np.zeros(len(point)), np.eye(len(point))
    return value, gradient, information


def maximize_jointly(
    design: Design, outcome: Outcome, origin: Floats, directions: Floats, parameters: Floats, tolerance: float
) -> newton.Optimum:
    """Maximize over the coefficients origin + directions z and the own parameters. A point is z and then those.

    These likelihoods are not concave. Where the information is not positive definite, the search uses one that is.
    """
    free, count = directions.shape[1], len(parameters)
    whole = np.block([[directions, np.zeros((len(origin), count))], [np.zeros((count, free)), np.eye(count)]])
    within = newton.restricted(
        lambda point: joint_derivatives(design, outcome, point), np.append(origin, np.zeros(count)), whole
    )

    def objective(point: Floats) -> newton.Evaluation:
        value, gradient, information = where_finite(within, point)
        return value, gradient, secant.made_positive(information) if inverse_root(information) is None else information

    return newton.maximize(objective, np.append(np.zeros(free), parameters), tolerance=tolerance)
