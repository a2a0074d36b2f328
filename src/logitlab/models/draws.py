"""The draws of a Bayesian fit."""

from dataclasses import dataclass

import numpy as np

from logitlab.design.spec import DesignSpec
from logitlab.models.priors.scaling import PriorsUsed
from logitlab.numerics.arrays import Floats

# 800 MB of draws.
MOST_VALUES = 100_000_000
# Effects are most of a saved file. Their sixth digit is far below the Monte Carlo error, and costs ten more to write.
_EFFECT_DIGITS = 5


@dataclass(frozen=True)
class Run:
    """How draws were made. `diverging` (0 or 1) and `energy` are chain × draw; one draw in `thinning` was kept.

    `diagnostics` has the rows R-hat, bulk and tail effective size, and the columns of `Draws.parameters`.
    `medians` says that the estimate holds medians and scaled MADs, since a mean may not exist.
    """

    seed: int
    priors: PriorsUsed
    warmup: int
    thinning: int
    diverging: Floats
    energy: Floats
    diagnostics: Floats
    medians: bool


@dataclass(frozen=True)
class Draws:
    """Posterior draws on the user's scale, each array starting with the axes chain and draw.

    For each group term, `factors` holds the Cholesky factor of its covariance (q × q), and `effects` the
    groups' effects (groups × q).
    """

    coef: Floats
    factors: tuple[Floats, ...] = ()
    effects: tuple[Floats, ...] = ()
    run: Run | None = None

    def __post_init__(self) -> None:
        """Kernels check no bounds, and these arrays may come from a file."""
        lead, run = self.coef.shape[:2], self.run
        sizes = [factor.shape[-1] if factor.ndim else 0 for factor in self.factors]
        agreed = (
            self.coef.ndim == 3
            and self.coef.size > 0
            and [factor.shape for factor in self.factors] == [(*lead, q, q) for q in sizes]
            and [(*effect.shape[:2], *effect.shape[3:]) for effect in self.effects] == [(*lead, q) for q in sizes]
            and all(np.isfinite(part).all() for part in (self.coef, *self.factors, *self.effects))
        )
        if agreed and run is not None:
            agreed = (
                run.diverging.shape == run.energy.shape == lead
                and run.diagnostics.shape == (3, self.coef.shape[2] + sum(q * (q + 1) // 2 for q in sizes))
                and [len(run.priors.coef), *map(len, run.priors.sds)] == [self.coef.shape[2], *sizes]
            )
        if not agreed:
            raise ValueError("its draws do not agree")

    def suits(self, spec: DesignSpec) -> bool:
        """Whether these can be the draws of a model with that design."""
        terms = [(len(spec.group_levels[g.name][0]), len(spec.effect_names(g))) for g in spec.formula.groups]
        return self.coef.shape[2] == len(spec.names) and [effect.shape[2:] for effect in self.effects] == terms

    @property
    def count(self) -> int:
        return int(self.coef.shape[0] * self.coef.shape[1])

    @property
    def parameters(self) -> Floats:
        """Chain × draw × parameter: the coefficients, then each group term's SDs and correlations."""
        return np.concatenate([self.coef, *map(sds_and_correlations, self.factors)], axis=-1)


def pooled(values: Floats) -> Floats:
    """The draws of all chains along one axis."""
    return values.reshape(-1, *values.shape[2:])


def lower_root(roots: Floats) -> Floats:
    """The Cholesky factor of each RR', without losing digits to the product."""
    upper = np.asarray(np.linalg.qr(roots.mT, mode="r"))
    return np.asarray(upper.mT * np.copysign(1.0, np.diagonal(upper, axis1=-2, axis2=-1))[..., None, :] + 0.0)


def sds_and_correlations(factors: Floats) -> Floats:
    """Each factor's SDs, then its correlations in the order of `np.tril_indices`."""
    sds = np.linalg.norm(factors, axis=-1)
    units = factors / np.maximum(sds, 1e-300)[..., None]
    below, left = np.tril_indices(sds.shape[-1], -1)
    return np.concatenate([sds, np.sum(units[..., below, :] * units[..., left, :], axis=-1)], axis=-1)


def shorten(effects: Floats, factors: Floats) -> None:
    """Round effects in place, each to a small share of its SD given the term's other effects."""
    precision = np.median(np.linalg.norm(np.linalg.pinv(pooled(factors)), axis=-2), axis=0)
    for k, digits in enumerate(np.floor(np.log10(precision)).astype(int) + _EFFECT_DIGITS):
        np.round(effects[..., k], digits, out=effects[..., k])
