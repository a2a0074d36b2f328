"""Firth's bias-reduced fit (Firth 1993), and its intercept correction FLIC (Puhr et al. 2017)."""

from dataclasses import dataclass, replace

import numpy as np

from logitlab.arguments import require_flag
from logitlab.errors import OptionError
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Criterion, Method, criterion_of, estimate_at, not_converged
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import log_likelihood, rough_start
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.optimize import newton

# The penalty's curvature is only approximated, so convergence is linear.
MOST_STEPS = 3000


@dataclass(frozen=True)
class Firth(Method):
    """Maximize the likelihood times Jeffreys's prior, which gives finite estimates under separation.

    Parameters
    ----------
    flic : bool
        Refit the intercept by maximum likelihood, so that the mean prediction equals the observed share.

    Examples
    --------
    >>> data = {"mature": [0, 0, 0, 1, 1, 1], "length": [1, 2, 3, 4, 5, 6]}
    >>> round(float(ll.fit("mature ~ length", data, method=ll.Firth()).coef["length"]), 2)
    1.13
    """

    flic: bool = False
    name = "firth"
    takes_sandwich = True
    penalized = True
    shrinks = True
    citation = Citation(
        "Firth 1993", "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27–38."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "flic", require_flag("flic", self.flic))

    @property
    def title(self) -> str:
        return "Firth's penalized likelihood" + (", with the intercept corrected (FLIC)" if self.flic else "")

    def estimate(self, problem: Problem) -> Estimate:
        if self.flic and not problem.basis.intercept:
            raise OptionError("FLIC corrects the intercept, and this formula has none. Remove the 0 or -1, or flic=.")
        start = problem.working_start
        start = rough_start(problem.basis, problem.outcome) if start is None else start
        optimum = newton.maximize(self.objective(problem), start, MOST_STEPS)
        if not optimum.converged:
            raise not_converged("Firth's fit", optimum.steps)
        estimate = estimate_at(problem, optimum.point, optimum.steps)
        return _with_refitted_intercept(estimate, problem, optimum.point) if self.flic else estimate

    def criterion(self, problem: Problem) -> Criterion:
        return criterion_of(self.objective(problem), MOST_STEPS)

    def objective(self, problem: Problem) -> newton.Objective:
        """l + log|X'WX|/2. Its gradient adds to each row's score half of w' x'(X'WX)^-1 x."""
        design, outcome = problem.basis.design, problem.outcome

        def evaluate(point: Floats) -> newton.Evaluation:
            rows = outcome.row_terms(design.times(point, outcome.offset))
            root = inverse_root(design.gram(rows.information))
            if root is None:
                return -np.inf, np.zeros(design.width), np.eye(design.width)
            variances = design.row_variances(root)
            # The penalty acts like as many more trials in each row as the row's leverage.
            added = variances * rows.information**2 / outcome.trials
            return (
                float(rows.loglik.sum() - np.log(root.diagonal()).sum()),
                design.transposed_times(rows.score + variances * rows.information_slope / 2),
                design.gram(np.maximum(rows.curvature, rows.information) + added),
            )

        return evaluate


def _with_refitted_intercept(estimate: Estimate, problem: Problem, point: Floats) -> Estimate:
    direction = np.eye(len(point), 1)
    likelihood = log_likelihood(problem.basis.design, problem.outcome)
    shift = newton.maximize(newton.restricted(likelihood, point, direction), np.zeros(1))
    if not shift.converged:
        raise not_converged("The correction of the intercept", shift.steps)
    return replace(estimate, coef=problem.basis.transform @ (point + direction @ shift.point), loglik=shift.value)
