"""`Estimate`, the answer of a fit. It holds no rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitlab.errors import Note
from logitlab.models.allowance import Allowance, Directions, VarianceError
from logitlab.models.draws import Draws
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference


@dataclass(frozen=True)
class GroupEstimate:
    """One group term with q effects, in the user's units.

    Their covariance is `factor` times its transpose, with `factor` lower triangular. `factor_root` (q × q × m)
    continues the estimate's root: it gives each entry's error in the same m directions. Those errors leave out all
    rotation, so they do not depend on a predictor's origin or a factor's reference level. `mode` (groups × q) and
    `mode_covariance` (groups × q × q) are each group's predicted effects and their uncertainty.
    `covariance_se` is there if the method gives standard errors for the variances themselves.
    """

    factor: Floats
    factor_root: Floats
    mode: Floats
    mode_covariance: Floats
    covariance_se: Floats | None = None

    @property
    def covariance(self) -> Floats:
        return self.factor @ self.factor.T


@dataclass(frozen=True)
class FamilyParameter:
    """One of the family's own parameters, on the scale of its search. `root` continues the estimate's by one row."""

    name: str
    value: float
    root: Floats


@dataclass(frozen=True)
class Smoothing:
    """The smoothness that was chosen. The fit took half the sum of `penalty` times coef² off its log-likelihood.

    `edf` holds each coefficient's effective degrees of freedom, and `parameters` is what they all count for in AIC.
    Unlike the estimate's own root, `root` takes the smoothness as known.
    """

    penalty: Floats
    edf: Floats
    parameters: float
    root: Floats


@dataclass(frozen=True)
class Estimate:
    """Coefficients with their covariance, which is kept as a `root` R with RR' = vcov to save digits.

    `loglik` lacks the family's constants. Limits and tests use t on `df` degrees of freedom if that is set, unless
    an `allowance` gives each quantity its own.
    `groups` follows the formula's group terms. `nodes` is the size of a quadrature, and `correlation` a GEE's.
    """

    coef: Floats
    root: Floats
    loglik: float | None
    steps: int
    dispersion: float = 1.0
    df: float | None = None
    notes: tuple[Note, ...] = ()
    groups: tuple[GroupEstimate, ...] = ()
    nodes: int | None = None
    dispersion_se: float | None = None
    correlation: float | None = None
    draws: Draws | None = None
    family_parameters: tuple[FamilyParameter, ...] = ()
    allowance: Allowance | None = None
    smoothing: Smoothing | None = None

    @property
    def effective_coefficients(self) -> float:
        """Their number, in which a smooth counts by its effective degrees of freedom."""
        return len(self.coef) if self.smoothing is None else float(self.smoothing.edf.sum())

    @property
    def parameters(self) -> float:
        """The coefficients, the distinct variances and covariances, and the family's own parameters."""
        variances = sum(len(group.factor) * (len(group.factor) + 1) // 2 for group in self.groups)
        coefficients = len(self.coef) if self.smoothing is None else self.smoothing.parameters
        return coefficients + variances + len(self.family_parameters)

    @property
    def family_root(self) -> Floats:
        """The rows that continue the root, one for each of the family's parameters."""
        return np.array([own.root for own in self.family_parameters]).reshape(-1, self.root.shape[1])

    def with_family(self, names: Sequence[str], values: Iterable[float], root: Floats) -> "Estimate":
        parameters = zip(names, map(float, values), root, strict=True)
        return replace(self, family_parameters=tuple(FamilyParameter(*own) for own in parameters))

    def with_family_root(self, root: Floats) -> "Estimate":
        pairs = zip(self.family_parameters, root, strict=True)
        return replace(self, family_parameters=tuple(replace(own, root=row) for own, row in pairs))

    @property
    def has_covariance(self) -> bool:
        """A published equation may have none."""
        return bool(np.isfinite(self.root).all())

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

    def reference(self, quantities: Directions) -> Reference:
        """What the limits and the test of each of these quantities rest on."""
        return Reference(self.df) if self.allowance is None else self.allowance.of_each(quantities)

    def variance_error(self, term: int) -> VarianceError | None:
        """There is one for a group term whose few groups are allowed for."""
        return None if self.allowance is None else self.allowance.of_term(term)
