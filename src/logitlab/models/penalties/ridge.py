"""Ridge regression."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from logitlab.errors import OptionError
from logitlab.models.methods.method import Citation
from logitlab.models.penalties.penalty import Penalty, PenaltyBlock
from logitlab.models.problem import Problem


@dataclass(frozen=True)
class Ridge(Penalty):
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
    citation = Citation(
        "le Cessie & van Houwelingen 1992",
        "le Cessie, S. & van Houwelingen, J. C. (1992). Ridge estimators in logistic regression. Applied Statistics "
        "41, 191–201.",
    )

    def __post_init__(self) -> None:
        if not isinstance(self.penalty, Real) or not 0 < self.penalty < np.inf:
            raise OptionError(f'The ridge penalty must be a positive number, not {self.penalty!r}. For none, use "ml".')

    @property
    def title(self) -> str:
        return f"ridge-penalized likelihood (penalty {self.penalty:g})"

    def blocks(self, problem: Problem) -> list[PenaltyBlock]:
        slopes = np.arange(problem.sample.first_slope, problem.basis.design.width)
        return [PenaltyBlock(slopes, np.eye(len(slopes)), float(self.penalty))]
