"""Smooths in a Bayesian fit: penalized coefficients are normal, with an SD that has a prior of its own.

Each penalty is scaled so that its SD is the typical height of the wiggles, on the scale of the link. The model's own
density has every such SD at 1. `SmoothDensity` corrects that prior to the SDs of each point, and moves the coefficients
with them, so that no funnel opens as an SD nears zero. If the data act on a coefficient as a normal observation with
information h and score r, and its prior has the precision s, then with v = 1/(h + s)

    coefficient = r v + (its distance from its mode at SD 1) √(v / v at SD 1).

The approximation only chooses the coordinates. The density is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.smooth_blocks import penalty_rows
from logitlab.models.bayes.density import Density
from logitlab.models.estimate import Estimate, Smoothing
from logitlab.models.priors.distributions import Distribution, Normal
from logitlab.models.priors.scaling import PriorsUsed
from logitlab.models.problem import Problem
from logitlab.models.smoothing.choice import degrees_of_freedom, penalized_root
from logitlab.numerics.arrays import Floats, Ints

# A coordinate of 1 changes the log of an SD by this, which is about its posterior SD.
_USUAL_CHANGE = 0.5
# The data hold at least this share of a coefficient's precision, as far as the coordinates are concerned.
_LEAST_SHARE = 1e-3
# The effective degrees of freedom are averaged over about this many draws.
_DRAWS_FOR_EDF = 200


def unit_precisions(sample: Sample) -> Floats:
    """One row for each SD: what it adds to each coefficient's precision when it is 1."""
    rows = penalty_rows(sample.smooths, sample.design.width)
    return np.asarray(rows * np.array([np.sum(1 / row[row > 0]) for row in rows])[:, None])


def with_smooth_priors(priors: PriorsUsed, precision: Floats) -> PriorsUsed:
    """Each coefficient that has a `precision` gets that normal prior."""
    coef = (
        Normal(0.0, own**-0.5, centre=other.centre, divisor=1.0) if own else other
        for own, other in zip(precision, priors.coef, strict=True)
    )
    return replace(priors, coef=tuple(coef))


@dataclass(frozen=True)
class SmoothDensity:
    """A point is one coordinate for each SD, and then a point of the `inner` density, which has no bends."""

    inner: Density
    sd_prior: Distribution

    @property
    def problem(self) -> Problem:
        return self.inner.problem

    @cached_property
    def _columns(self) -> Ints:
        return np.flatnonzero(self.problem.sample.penalized)

    @cached_property
    def _precisions(self) -> Floats:
        return unit_precisions(self.problem.sample)[:, self._columns]

    @property
    def count(self) -> int:
        """The number of SDs."""
        return len(self._precisions)

    @property
    def shared(self) -> int:
        return self.count + self.inner.shared

    @property
    def size(self) -> int:
        return self.count + self.inner.size

    @cached_property
    def _anchor(self) -> tuple[Floats, Floats, Floats]:
        """At SDs of 1: the penalized coefficients' mode, their precision, and the data's part of that."""
        whole = 1 / np.sum(self.inner.frame.root[self._columns] ** 2, axis=1)
        information = np.maximum(whole - self._precisions.sum(axis=0), _LEAST_SHARE * whole)
        return self.inner.frame.origin[self._columns], information + self._precisions.sum(axis=0), information

    def stretched(self, vector: Floats) -> Floats:
        return np.append(vector[: self.count], self.inner.stretched(vector[self.count :]))

    def shared_at(self, points: Floats) -> Floats:
        """For rows of stretched points: the logs of the SDs, and then the inner density's shared parameters."""
        log_sds, shared = _USUAL_CHANGE * points[:, : self.count], self.inner.shared_at(points[:, self.count :])
        mode, anchored, information = self._anchor
        shrink = anchored / (information + np.exp(-2 * log_sds) @ self._precisions)
        shared[:, self._columns] = mode * shrink + (shared[:, self._columns] - mode) * np.sqrt(shrink)
        return np.hstack([log_sds, shared])

    def evaluator(self) -> tuple[Callable[[Floats], tuple[float, Floats]], Floats, Floats]:
        """As the inner density's."""
        inner, count, precisions, prior = self.inner, self.count, self._precisions, self.sd_prior
        evaluate_inner, eta, effects = replace(inner, stretch=None).evaluator()
        onto, back = inner.frame.root[self._columns], np.linalg.inv(inner.frame.root)[:, self._columns]
        (mode, anchored, information), at_one, size = self._anchor, precisions.sum(axis=0), inner.shared
        df, scale = min(prior.df, 1e9), prior.scale / (prior.divisor or 1.0)

        def evaluate(point: Floats) -> tuple[float, Floats]:
            log_sds, x = _USUAL_CHANGE * point[:count], inner.stretched(point[count:]).copy()
            with np.errstate(all="ignore"):
                sds = np.exp(log_sds)
                precision = sds**-2 @ precisions
                variance = 1 / (information + precision)
                centre, ratio, distance = mode * anchored * variance, np.sqrt(anchored * variance), onto @ x[:size]
                coef = centre + distance * ratio
                x[:size] += back @ (coef - mode - distance)
                value, by_x = evaluate_inner(x)
                through, pull = by_x[:size] @ back, (at_one - precision) * coef
                by_coef = through + pull
                by_x[:size] += (by_coef * ratio - through) @ onto
                by_precision = 1 / precision - variance - coef**2 - by_coef * variance * (centre + coef)
                t = sds / scale - prior.location / prior.scale
                value += (pull @ coef + np.log(precision * variance).sum()) / 2
                value += np.sum(log_sds - (df + 1) / 2 * np.log1p(t * t / df))
                by_log_sds = 1 - (df + 1) * t / (df + t * t) * sds / scale - precisions @ by_precision / sds**2
            gradient = np.concatenate([_USUAL_CHANGE * by_log_sds, inner.stretched(by_x)])
            return (float(value), gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, np.zeros(len(point)))

        return evaluate, eta, effects


def penalties_at(sample: Sample, log_sds: Floats) -> Floats:
    """Each coefficient's prior precision, for each row of the logs of the SDs."""
    return np.asarray(np.exp(-2 * log_sds) @ unit_precisions(sample))


def smoothing_of(estimate: Estimate, problem: Problem, log_sds: Floats) -> Smoothing:
    """The penalty is that at the median SDs. The degrees of freedom are posterior means, with the rows' information
    taken at the estimate and any group effects held."""
    sample = problem.sample
    eta = sample.design.times(estimate.coef, sample.offset)
    for rows, group in zip(sample.groups, estimate.groups, strict=True):
        eta += np.einsum("iq,qi->i", group.mode[rows.codes], rows.effects)
    information = problem.basis.design.gram(problem.outcome.row_terms(eta).information)
    information += 1e-12 * np.trace(information) * np.eye(len(information))  # Separated rows have none.
    penalties = penalties_at(sample, log_sds[:: len(log_sds) // _DRAWS_FOR_EDF + 1])
    edf = np.mean([degrees_of_freedom(penalized_root(problem, information, own), own) for own in penalties], axis=0)
    return Smoothing(penalties_at(sample, np.median(log_sds, axis=0)), edf, float(edf.sum()), estimate.root)
