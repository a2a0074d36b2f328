"""Ridge regression."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from logitlab.errors import OptionError
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Method, Problem, estimate_at, not_converged
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood, null_start
from logitlab.numerics.optimize import newton


@dataclass(frozen=True)
class Ridge(Method):
    """Subtract penalty/2 times the squared slopes from the log-likelihood.

    The slopes are on the predictors' own scales, so the fit depends on their units. Standard errors invert
    the unpenalized information.

    Parameters
    ----------
    penalty : float
        1 is scikit-learn's default, and 1/C in general.

    Examples
    --------
    >>> data = ll.example("sightability")
    >>> shrunk = ll.fit("observed ~ voc", data, method=ll.Ridge(1e4))
    >>> bool(abs(shrunk.coef["voc"]) < abs(ll.fit("observed ~ voc", data).coef["voc"]))
    True
    """

    penalty: float
    name = "ridge"
    comparable = False

    def __post_init__(self) -> None:
        if not isinstance(self.penalty, Real) or not 0 < self.penalty < np.inf:
            raise OptionError(f'The ridge penalty must be a positive number, not {self.penalty!r}. For none, use "ml".')

    @property
    def title(self) -> str:
        return f"ridge-penalized likelihood (penalty {self.penalty:g})"

    def estimate(self, problem: Problem) -> Estimate:
        basis = problem.basis
        likelihood = log_likelihood(basis.design, problem.outcome)
        slopes = basis.transform[int(basis.intercept) :] * np.sqrt(float(self.penalty))
        curvature = slopes.T @ slopes

        def penalized(point: Floats) -> newton.Evaluation:
            value, gradient, information = likelihood(point)
            scaled = slopes @ point
            return value - scaled @ scaled / 2, gradient - scaled @ slopes, information + curvature

        start = problem.working_start
        optimum = newton.maximize(penalized, null_start(basis, problem.outcome) if start is None else start)
        if not optimum.converged:
            raise not_converged("The ridge fit", optimum.steps)
        return estimate_at(problem, optimum.point, optimum.steps)
