"""The draws of a Bayesian fit."""

from dataclasses import dataclass

from logitlab.numerics.arrays import Floats


@dataclass(frozen=True)
class Draws:
    """Posterior draws on the user's scale, each array starting with the axes chain and draw.

    For each group term, `factors` holds the Cholesky factor of its covariance (q × q), and `effects` the
    groups' effects (groups × q).
    """

    coef: Floats
    factors: tuple[Floats, ...] = ()
    effects: tuple[Floats, ...] = ()
