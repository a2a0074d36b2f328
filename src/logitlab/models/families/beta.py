"""The beta family: shares that were measured and have no trials, such as cover.

With exact zeros or ones it is the ordered beta (Kubinec 2023). The linear predictor then also decides whether a row is
at an end, through one cutpoint for each end that occurs.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from logitlab.design.sample import Sample
from logitlab.errors import DataError, OptionError
from logitlab.messages import keyword
from logitlab.models.families.binomial import random_shares
from logitlab.models.families.family import Description, Family, OwnParameter, RowSpread, Tails
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.likelihood.beta import ALONG_ETA, BetaKind, Cutpoints, Direction
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.likelihood.log_gamma import LARGEST
from logitlab.numerics.likelihood.ordered_mean import OrderedMean
from logitlab.numerics.likelihood.outcome import Outcome

# With a greater precision the shares differ from the model by less than a millionth, which is rounding.
_MOST_PRECISION = 1e12
_LEAST_START_PRECISION = 0.5
# The step of a difference in the log of the precision.
_STEP = 1e-4
# Stands for an infinite cutpoint in the kernel, where infinity times zero would be undefined.
_NEVER = 1e9
# The shares nearest to the ends that are not ends.
_INSIDE = (1e-300, 1 - 2**-53)
_PRECISION, _LOWER, _UPPER, _DISTANCE = "log_precision", "lower", "upper", "log_distance"

_PLAIN = Description(
    "beta",
    "Beta",
    "A share follows a beta distribution, with the same precision in every row.",
    ratio_remark="The odds here are m/(1 - m), where m is the mean share.",
)
_ORDERED = Description(
    "ordered beta",
    "OrderedBeta",
    "A share between 0 and 1 follows a beta distribution, with the same precision in every row. The same terms decide "
    "how often a share is exactly at an end.",
    citation=(
        "Kubinec 2023",
        "Kubinec, R. (2023). Ordered beta regression: a parsimonious, well-fitting model for continuous data with "
        "lower and upper bounds. Political Analysis 31, 519–536.",
    ),
    ratio_remark="The odds here are m/(1 - m), where m is the mean of the shares between 0 and 1. The same ratios hold "
    "for the odds of a share above 0, and of a share of 1. For the mean of all shares, see means() or "
    "marginal_effects().",
)


@dataclass(frozen=True)
class Beta(Family):
    """With both cutpoints, the upper is held as the log of its distance from the lower, which keeps their order."""

    name = "beta"
    forms = ((_PRECISION,), (_PRECISION, _LOWER), (_PRECISION, _UPPER), (_PRECISION, _LOWER, _DISTANCE))
    continuous = True

    @property
    def description(self) -> Description:
        return _ORDERED if self._is_ordered else _PLAIN

    @property
    def _is_ordered(self) -> bool:
        return len(self.names) > 1

    @property
    def precision(self) -> float:
        return _bounded_exp(self.parameters[0])

    @property
    def _cutpoints(self) -> tuple[float, float]:
        values = dict(zip(self.names, self.parameters, strict=True))
        lower = values.get(_LOWER, -math.inf)
        return lower, lower + _bounded_exp(values[_DISTANCE]) if _DISTANCE in values else values.get(_UPPER, math.inf)

    def _direction(self, name: str) -> Direction:
        if name == _DISTANCE:
            distance = _bounded_exp(self.parameters[-1])
            return Direction(upper=distance, log_gap=float(1 / special.exprel(distance)))
        if name == _LOWER:
            return Direction(lower=1.0, upper=float(_DISTANCE in self.names))
        return Direction(upper=1.0) if name == _UPPER else Direction(log_precision=1.0)

    def reported(self) -> list[OwnParameter]:
        rates, (lower, upper) = [self._direction(name) for name in self.names], self._cutpoints
        every = [
            OwnParameter("precision", self.precision, self.precision * np.array([own.log_precision for own in rates])),
            OwnParameter("lower", lower, np.array([own.lower for own in rates]), is_cutpoint=True),
            OwnParameter("upper", upper, np.array([own.upper for own in rates]), is_cutpoint=True),
        ]
        return [own for own in every if math.isfinite(own.value)]

    def kind(self, mean: Any, along: int | None = None) -> BetaKind:
        lower, upper = self._cutpoints
        gap = -math.expm1(-_bounded_exp(self.parameters[-1])) if _DISTANCE in self.names else 1.0
        cutpoints = Cutpoints(max(lower, -_NEVER), min(upper, _NEVER), math.log(gap))
        direction = ALONG_ETA if along is None else self._direction(self.names[along])
        return BetaKind(mean, self.precision, math.log(self.precision), cutpoints, direction)

    def mean_link(self, link: Link) -> Link:
        return link.with_curve(OrderedMean(*self._cutpoints)) if self._is_ordered else link

    def outcome_of(self, sample: Sample, link: Link) -> Outcome:
        for end, cutpoint in enumerate(self._cutpoints):
            if math.isinf(cutpoint) and (sample.events == end).any():
                raise DataError(
                    f"These rows have shares of exactly {end}, which the model rules out, since the fitted rows had "
                    "none. Fit it again with these rows included.",
                    "unknown_outcome",
                )
        return super().outcome_of(sample, link)

    def started(self, sample: Sample, link: Link, eta: Floats) -> Family:
        """The precision by moments, and cutpoints that give about the observed share of each end."""
        shares, copies = sample.events, sample.frequencies
        between = self.informative_rows(sample)
        if not between.any():
            raise DataError(
                f"Every share is 0 or 1, so there is nothing for a beta distribution to describe. Leave out "
                f"{keyword('family')}.",
                "only_ends",
            )
        if not between.all() and link.name != LOGIT_LINK.name:
            raise OptionError(
                f"With exact zeros or ones, {keyword('family', 'beta')} is the ordered beta, which has the logit link. "
                f"Leave out {keyword('link')}."
            )
        mean, complement = link.both_outcomes(eta[between])
        scatter = np.average((shares[between] - mean) ** 2, weights=copies[between])
        most = np.average(mean * complement, weights=copies[between])
        precision = max(most / max(scatter, most / LARGEST, 1e-300) - 1, _LEAST_START_PRECISION)
        values, centre = {_PRECISION: math.log(precision)}, float(np.average(eta, weights=copies))
        zeros, ones = (float(np.average(shares == end, weights=copies)) for end in (0, 1))
        lower, upper = centre + special.logit(zeros), centre - special.logit(ones)
        if zeros:
            values[_LOWER] = float(lower)
        if ones:
            values |= {_DISTANCE: math.log(upper - lower)} if zeros else {_UPPER: float(upper)}
        started = replace(self, parameters=tuple(values.values()), names=tuple(values))
        started.require_finite()
        return started

    def require_finite(self) -> None:
        if self.precision > _MOST_PRECISION:
            raise DataError(
                "The model fits the shares between 0 and 1 exactly, so their precision is infinite and nothing has a "
                "standard error. Remove terms, or add replicates.",
                "infinite_precision",
            )

    def informative_rows(self, sample: Sample) -> Mask:
        return (sample.events > 0) & (sample.events < 1)

    def row_spread(self, outcome: Outcome, eta: Floats) -> RowSpread:
        moved = outcome.at(np.array(self.parameters) + _STEP * np.eye(len(self.parameters))[0])
        before, after = (np.maximum(own.row_terms(eta).information, np.finfo(float).tiny) for own in (outcome, moved))
        return RowSpread(np.abs(np.log(after / before)))

    def latent_variance(self, link: Link, mean: float) -> float:
        """By the delta method, at the mean response (Nakagawa, Johnson & Schielzeth 2017)."""
        eta = link.of(np.array([mean]))
        return float((self.variance(*link.plain.both_outcomes(eta), np.ones(1)) / link.slope(eta) ** 2)[0])

    def log_constants(self, events: Floats, trials: Floats) -> Floats:
        return -np.log(np.where((events > 0) & (events < 1), events * (1 - events), 1.0))

    def _ends(self, probability: Floats) -> tuple[Floats, Floats]:
        """The probabilities of a share of 0, and of 1."""
        (lower, upper), eta = self._cutpoints, special.logit(np.clip(probability, *_INSIDE))
        return special.expit(lower - eta), special.expit(eta - upper)

    def variance(self, probability: Floats, complement: Floats, trials: Floats) -> Floats:
        zero, one = self._ends(probability)
        between = 1 - zero - one
        among_parts = zero * one + between * (zero * probability**2 + one * complement**2)
        return np.asarray(among_parts + between * probability * complement / (self.precision + 1))

    def draw(self, probability: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
        shares = np.clip(random_shares(probability, 1 / (self.precision + 1), random), *_INSIDE)
        (zero, one), chance = self._ends(probability), random.random(shares.shape)
        return np.select([chance < zero, 1 - chance < one], [0.0, 1.0], shares)

    def tails(self, events: Floats, trials: Floats, probability: Floats) -> Tails:
        zero, one = self._ends(probability)
        a, b = (self.precision * np.clip(part, *_INSIDE) for part in (probability, 1 - probability))
        below = np.where(events > 0, zero + (1 - zero - one) * special.betainc(a, b, events), 0.0)
        above = np.where(events < 1, one + (1 - zero - one) * special.betaincc(a, b, events), 0.0)
        return Tails(below, np.select([events == 0, events == 1], [zero, one], 0.0), above)


def _bounded_exp(value: float) -> float:
    """A search may try any value, and the kernels take only these."""
    return math.exp(min(max(value, -math.log(LARGEST)), math.log(LARGEST)))
