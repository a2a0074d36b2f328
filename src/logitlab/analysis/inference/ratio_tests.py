"""Likelihood-ratio tests of coefficients, where the variances of the group terms rest on few groups."""

import numpy as np

from logitlab.models.multilevel.few_groups import sensitivity_of
from logitlab.models.multilevel.working import linearize
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference


class RatioCalibration:
    """For tests between models that lie within the fit `problem.start`, and have all its group terms."""

    def __init__(self, problem: Problem) -> None:
        assert problem.start is not None
        self._basis, self._df = problem.basis, problem.start.df
        self._model = linearize(problem, problem.start) if problem.small_sample else None

    def calibrated(self, statistic: float, smaller: Floats, larger: Floats) -> tuple[float, Reference]:
        """The statistic that stands for this fall in deviance, and what it is compared with.

        Each model confines the coefficients to the independent columns of its span. The degrees of freedom are those
        that the `larger` leaves, which may be more than the fit's.
        """
        if self._model is None:
            return statistic, Reference(self._df)
        axes = np.linalg.qr(self._basis.to_working(larger)).Q
        within = axes.T @ self._basis.to_working(smaller)
        tested = np.linalg.qr(within, mode="complete").Q[:, smaller.shape[1] :]
        sensitivity, root = sensitivity_of(self._model.within(axes))
        calibration = sensitivity.jointly(tested.T @ root)
        df, widening = calibration.reference
        return float(calibration.as_wald(np.array(statistic))), Reference(float(df), float(widening))
