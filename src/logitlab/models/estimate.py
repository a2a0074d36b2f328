"""`Estimate`, the answer of a fit. It holds no rows."""

from dataclasses import dataclass

import numpy as np

from logitlab.errors import Note
from logitlab.numerics.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    """Coefficients with their covariance, which is kept as a `root` R with RR' = vcov to save digits.

    `loglik` lacks the binomial coefficients. Limits and tests use t on `df` degrees of freedom if that is set.
    """

    coef: Floats
    root: Floats
    loglik: float | None
    steps: int
    dispersion: float = 1.0
    df: float | None = None
    notes: tuple[Note, ...] = ()

    @property
    def vcov(self) -> Floats:
        return self.root @ self.root.T

    @property
    def se(self) -> Floats:
        return self.se_of(None)

    def se_of(self, gradients: Floats | None) -> Floats:
        """The standard errors of the combinations of coefficients in the rows of `gradients`."""
        root = self.root if gradients is None else gradients @ self.root
        return np.asarray(np.sqrt(np.add.reduce(root * root, axis=-1)))
