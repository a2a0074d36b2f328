"""Penalized likelihood for independent rows, with the smoothness chosen by REML."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitlab.errors import ConvergenceError
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Method, with_dispersion
from logitlab.models.methods.ml import MaximumLikelihood, finite_optimum
from logitlab.models.problem import Problem
from logitlab.models.smoothing.choice import (
    chosen_smoothness,
    degrees_of_freedom,
    first_model,
    penalized_root,
    require_overlap,
    unsettled,
    with_smoothing,
)
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.likelihood.own_parameters import joint_derivatives, where_finite
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton, secant
from logitlab.numerics.optimize.smoothness import Local, Smoothness, with_exact_curvature
from logitlab.numerics.runtime.progress import progress

SMOOTHNESS_BY_REML = Citation(
    "Wood, Pya & Säfken 2016",
    "Wood, S. N., Pya, N. & Säfken, B. (2016). Smoothing parameter and model selection for general smooth models. "
    "Journal of the American Statistical Association 111, 1548–1563.",
)
# For each row, the squared distance in standard errors that the last round may still move the answer. That keeps
# about six digits of the linear predictor.
_TOLERANCE_PER_ROW = 1e-11
# For each row, the Newton decrement at which the coefficients are near enough for a round on the way.
_NEAR_PER_ROW = 1e-4
_STEPS_FROM_PREDICTED = 20
# A perfect fit leaves no dispersion to divide by.
_LEAST_DISPERSION = 1e-12


@dataclass(frozen=True)
class Reml(Method):
    """A family's own parameters maximize the penalized likelihood, so a straight smooth gives the fit of the line."""

    name = "reml"
    with_smooths = True
    fits_any_family = True
    citation = SMOOTHNESS_BY_REML

    @property
    def title(self) -> str:
        return "penalized likelihood with the smoothness chosen by REML"

    def estimate(self, problem: Problem) -> Estimate:
        if not problem.sample.smooths:
            return MaximumLikelihood().estimate(problem)
        search = _Search(problem)
        try:
            found = search.run()
        except ConvergenceError:
            require_overlap(problem, problem.eta(search.coef))
            raise
        return search.estimate(found)


class _Search:
    """It keeps the last coefficients and the family's parameters, from which the next round starts."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.design = problem, problem.basis.design
        self.coef = finite_optimum(replace(problem, start=None)).point
        self.own = np.array(problem.family.parameters)

    def run(self) -> Smoothness:
        problem = self.problem
        first = first_model(self.design, problem.outcome, self.coef)
        with progress("Choosing the smoothness") as advance:

            def expand(start: Floats, penalty: Floats) -> Local:
                advance()
                return self._local_model(start, penalty)

            found = chosen_smoothness(problem, expand, first, _TOLERANCE_PER_ROW * problem.nobs)
            return with_exact_curvature(found, expand)

    def _maximize(self, start: Floats, penalty: Floats, tolerance: float) -> newton.Optimum:
        """The penalized likelihood, in the coefficients and then the family's own parameters."""
        problem, whole = self.problem, np.pad(penalty, (0, len(self.own)))
        likelihood = self._with_own_parameters if len(self.own) else log_likelihood(self.design, problem.outcome)

        def objective(point: Floats) -> newton.Evaluation:
            value, gradient, information = likelihood(point)
            information = information + np.diag(whole)
            if np.isfinite(value) and inverse_root(information) is None:
                information = secant.made_positive(information)
            return value - float(whole @ point**2) / 2, gradient - whole * point, information

        own = problem.family.off_limit(self.own, problem.sample.trials)
        optimum = newton.maximize(objective, np.append(start, own), _STEPS_FROM_PREDICTED, tolerance)
        if not optimum.converged:  # A local model can send a far row to where its likelihood has underflowed.
            optimum = newton.maximize(objective, np.append(self.coef, own), tolerance=tolerance)
        self.coef, self.own = np.split(optimum.point, [len(penalty)])
        problem.family.at(self.own).require_finite()
        if not optimum.converged:
            raise unsettled(problem)
        return optimum._replace(information=optimum.information - np.diag(whole))

    def _with_own_parameters(self, point: Floats) -> newton.Evaluation:
        return where_finite(partial(joint_derivatives, self.design, self.problem.outcome), point)

    def _local_model(self, start: Floats, penalty: Floats) -> Local:
        problem, width = self.problem, len(start)
        tolerance = _TOLERANCE_PER_ROW if len(self.own) else _NEAR_PER_ROW
        information = self._maximize(start, penalty, tolerance).information[:width, :width]
        root = penalized_root(problem, information, penalty)
        slopes = problem.outcome.at(self.own).row_terms(problem.eta(self.coef)).curvature_slope
        drift = self.design.transposed_times(self.design.row_variances(root) * slopes)
        dispersion = 1.0
        if problem.quasi:
            left = max(problem.nobs - degrees_of_freedom(root, penalty).sum(), 1.0)
            dispersion = max(problem.pearson(self.coef) / left, _LEAST_DISPERSION)
        return Local(self.coef, penalty * self.coef, information, drift, dispersion)

    def estimate(self, found: Smoothness) -> Estimate:
        """The covariance inverts the same information as that of a fit without smooths."""
        problem, penalty, self.coef = self.problem, found.penalty, found.profile.point
        transform, width = problem.basis.transform, len(penalty)
        require_overlap(problem, problem.eta(self.coef))
        if len(self.own):
            optimum = self._maximize(self.coef, penalty, newton.TOLERANCE)
            loglik, information = optimum.value + float(penalty @ self.coef**2) / 2, optimum.information
        else:
            loglik, _, information = problem.expected(self.coef)
        root = penalized_root(problem, information, np.pad(penalty, (0, len(self.own))))
        estimate = Estimate(transform @ self.coef, transform @ root[:width], loglik, found.rounds)
        estimate = estimate.with_family(problem.family.names, self.own, root[width:])
        if problem.quasi:
            left = problem.nobs - float(degrees_of_freedom(root, penalty).sum())
            estimate = with_dispersion(estimate, problem.pearson(self.coef), problem.nobs, left)
        return with_smoothing(estimate, problem, found, information[:width, :width])
