"""A family's precision, or a free dispersion, as one more variance parameter of the working model.

It moves each row's own variance 1/W by D = r/W, for that row's rate r. With A = [X Z], the projections of both the full
likelihood and REML have the form P = W - W A M A'W, so all that is needed of the rows is A'WDWA and A'WDWDWA.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.outcome import RowTerms

# With fewer rows than this for each coefficient, maximum likelihood understates their variance by over 2%.
_ROWS_PER_COEFFICIENT = 50


class Projected(NamedTuple):
    """Under one projection P: `products` is A'PDPA, `information` is ½ tr(PDPD), and `expected` is tr(PD)."""

    products: Floats
    information: float
    expected: float


@dataclass(frozen=True)
class RowVariance:
    """`once` is A'WDWA and `twice` A'WDWDWA. `rates` and `squared_rates` are sums over the rows.

    If the variance is on its boundary, `observed` is the sum of r times the squared standardized residuals.
    """

    once: Floats
    twice: Floats
    rates: float
    squared_rates: float
    observed: float | None

    def projected(self, gram: Floats, middle: Floats) -> Projected:
        """`gram` is A'WA, and `middle` is M."""
        left, taken = np.eye(len(gram)) - middle @ gram, middle @ self.once
        squares = self.squared_rates - 2 * np.sum(middle * self.twice) + np.sum(taken * taken.T)
        return Projected(left.T @ self.once @ left, float(squares) / 2, self.rates - float(np.trace(taken)))

    def boundary_score(self, full: Projected) -> float:
        """The slope of the log-likelihood, which the fit has made zero unless the variance would have gone below it."""
        return 0.0 if self.observed is None else min(self.observed - full.expected, 0.0) / 2


def has_few_rows(problem: Problem) -> bool:
    """Whether the family has parameters, and so few rows that speak of its precision that its error counts."""
    family, sample = problem.family, problem.sample
    enough = _ROWS_PER_COEFFICIENT * (problem.basis.design.width + 1)
    return family.has_parameters and bool(sample.frequencies @ family.informative_rows(sample) < enough)


def free_dispersion(problem: Problem, gram: Floats) -> RowVariance:
    """It moves every row's variance at the same rate. `gram` is A'WA."""
    return RowVariance(gram, gram, problem.nobs, problem.nobs, None)


def row_variance(problem: Problem, eta: Floats, rows: RowTerms, gram: Callable[[Floats], Floats]) -> RowVariance | None:
    """`rows` are the row function's values at `eta`, and `gram` gives A'WA for any weights."""
    spread, copies = problem.family.row_spread(problem.outcome, eta), problem.sample.frequencies
    if spread is None:
        return None
    rates, weights = spread.rates / spread.rates.max(), np.maximum(rows.information, np.finfo(float).tiny)
    return RowVariance(
        gram(weights * rates),
        gram(weights * rates**2),
        float(copies @ rates),
        float((copies * problem.family.informative_rows(problem.sample)) @ rates**2),
        float(rates @ (rows.score**2 / weights)) if spread.is_least else None,
    )
