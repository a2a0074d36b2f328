"""`Uncertainty`: what is known of a fit's parameters. It turns any function of them into an estimate with limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from logitlab.arguments import require_fraction
from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping, Predictors
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.families.family import Family
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.sampling import Sampler
from logitlab.numerics.arrays import Floats, Ints, Mask, RowIndex
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.statistics.distributions import Reference


class Probabilities(NamedTuple):
    """Each row's probability over its exposure. `link` is that of the probability for one unit of time.

    All but the first are None if no limits were asked for.
    """

    probability: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    link: Floats | None = None
    link_se: Floats | None = None


class Parameters(NamedTuple):
    """Some sets of coefficients (sets × coefficients), and of each group term's factor (sets × q × q)."""

    coef: Floats
    factors: tuple[Floats, ...]


class ParameterFunction(Protocol):
    """Some quantities that depend on the parameters."""

    @property
    def on_link(self) -> bool:
        """Whether they are on the scale of the link."""

    def at(self, parameters: Parameters) -> Floats:
        """Quantities × sets."""

    def linearized(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        """At one set: the quantities, and their gradients with one "set" for each quantity."""

    def with_link(self, link: Link) -> "ParameterFunction":
        """The same quantities, where the mean follows this link."""


class Uncertain(NamedTuple):
    """Quantities, each with a row of `spread` that only the `Uncertainty` which made it can read.

    Whatever it holds, the spread of a difference is the difference of the spreads.
    """

    value: Floats
    spread: Floats

    def minus(self, other: "Uncertain") -> "Uncertain":
        return Uncertain(self.value - other.value, self.spread - other.spread)

    def take(self, index: RowIndex) -> "Uncertain":
        return Uncertain(self.value[index], self.spread[index])

    def missing_where(self, rows: Mask) -> "Uncertain":
        return Uncertain(np.where(rows, np.nan, self.value), np.where(rows[:, None], np.nan, self.spread))

    @staticmethod
    def stacked(parts: Sequence["Uncertain"]) -> "Uncertain":
        return Uncertain(np.concatenate([part.value for part in parts]), np.vstack([part.spread for part in parts]))


class Limits(NamedTuple):
    """`middle` is the estimate that keeps its meaning under a transformation such as exp: for draws, their median."""

    middle: Floats
    se: Floats
    lower: Floats
    upper: Floats


def tails(level: float) -> list[float]:
    return [(1 - require_fraction("level", level)) / 2, (1 + level) / 2]


def group_sd(groups: Sequence[Grouping], factors: Sequence[Floats]) -> Floats:
    """The SD that all group terms together add to each row's linear predictor. The factors may come in sets."""
    parts = (np.sum((factor.mT @ group.effects) ** 2, axis=-2) for group, factor in zip(groups, factors, strict=True))
    return np.asarray(np.sqrt(sum(parts)))


class Share(NamedTuple):
    """One model behind an answer. `own_rows` turns the rows of the question into those that this model takes."""

    weight: float
    uncertainty: "Uncertainty"
    own_rows: Callable[[Predictors], Predictors]


class Uncertainty(ABC):
    # The name of its limits, what it calls their spread, and whether it gives p-values.
    limits_kind: ClassVar[str]
    spread_name: ClassVar[str]
    has_tests: ClassVar[bool]
    # Whether a prediction is a mean over the parameters, so that sampling them is centred on it.
    averages_parameters: ClassVar[bool]
    # Whether all its answers follow from the estimate's coefficients, so that rows may be merged by linear predictor.
    rests_on_one_estimate: ClassVar[bool] = True

    def __init__(self, estimate: Estimate, link: Link) -> None:
        self.estimate, self.link = estimate, link

    @property
    def needs_posterior(self) -> bool:
        """Whether the groups' effects come from a `Posterior` that is kept beside the estimate."""
        return False

    @property
    def evaluations(self) -> int:
        """How often `of` would like to evaluate a function."""
        return 1

    @property
    def has_moments(self) -> bool:
        """Whether the estimate holds a mean and a covariance. A posterior under separation may have neither."""
        return True

    def parameter_sets(self) -> Parameters:
        """Those over which a prediction is the mean: the estimate alone, unless it `averages_parameters`."""
        return Parameters(self.estimate.coef[None], tuple(group.factor[None] for group in self.estimate.groups))

    def with_curve_held(self) -> "Uncertainty":
        """Without the error of the mean's curve, which has no part in an answer on the scale of the link."""
        return self

    def posterior(self, sizes: Sequence[int], target: str = "group") -> Posterior:
        """That `Posterior`, for so many groups of each term. It is empty if the groups' effects are among the draws."""
        return Posterior()

    @abstractmethod
    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        """The probability in each row. Under "group", an effect whose group is new is averaged over its prior."""

    def over_times(self, predictors: Predictors, target: str, times: Iterable[float]) -> Iterator[Floats]:
        """The probability in each row over each of these times."""
        for time in times:
            yield self.each_row(predictors, target, np.full(predictors.design.rows, time), None).probability

    @abstractmethod
    def linear(self, gradients: Floats, shifts: Floats | float = 0.0) -> Uncertain:
        """The combinations of coefficients in the rows of `gradients`, plus known `shifts`."""

    @abstractmethod
    def of(self, function: ParameterFunction, most_evaluations: int) -> Uncertain: ...

    @abstractmethod
    def limits(self, quantities: Uncertain, level: float, of_probabilities: bool = False) -> Limits: ...

    @abstractmethod
    def covariance_root(self, quantities: Uncertain) -> Floats:
        """One row for each quantity. Times its transpose it is their covariance."""

    def reference(self, quantities: Uncertain) -> Reference:
        """What each quantity over its standard error is compared with, in its limits and its test."""
        return Reference(self.estimate.df)

    def p_values(self, quantities: Uncertain) -> Floats:
        """Those of the tests that each is zero."""
        se = np.linalg.norm(self.covariance_root(quantities), axis=1)
        return np.asarray(self.reference(quantities).p(quantities.value / np.where(se > 0, se, np.nan)))

    def joint_reference(self, quantities: Uncertain) -> Reference:
        """The same for one test that all of them are zero. None may be missing, or a combination of the others."""
        return Reference(self.estimate.df)

    @abstractmethod
    def factor_limits(self, function: Callable[[Sequence[Floats]], Floats], level: float) -> Floats | None:
        """Limits (2 × quantities) for a function of the group terms' factors; None where they must be profiled."""

    @abstractmethod
    def effect_limits(self, term: int, effect: int, level: float) -> Floats:
        """Limits (2 × groups) for one effect of each group."""

    def shares(self, on_link: bool) -> list["Share"]:
        """The models whose draws together stand for this one. If they are to be joined `on_link`, they share a link."""
        return [Share(1.0, self, lambda rows: rows)]

    @abstractmethod
    def sampler(self, groups: Sequence[Grouping], target: str, with_errors: bool = False) -> Sampler:
        """Draws of the parameters and of these rows' group effects, which average to the predictions.

        `with_errors`, they carry all the uncertainty that limits need.
        """

    def drawn_probabilities(self, eta: Floats, parameters: Floats, exposure: float | None) -> Floats:
        """Those at the linear predictors (replicates × rows) that follow from a sampler's `parameters`."""
        return self.link.probability(eta, exposure)

    @abstractmethod
    def calibrated(self, history: Sample, family: Family) -> tuple[Estimate, Posterior | None]:
        """With each group that has rows given the posterior that the prior and those rows alone imply."""


def with_modes(group: GroupEstimate, size: int, used: Ints, modes: Floats, covariances: Floats) -> GroupEstimate:
    """A term with room for `size` groups, of which those `used` have new effects."""
    added = (0, size - len(group.mode))
    mode, covariance = np.pad(group.mode, (added, (0, 0))), np.pad(group.mode_covariance, (added, (0, 0), (0, 0)))
    mode[used], covariance[used] = modes, covariances
    return replace(group, mode=mode, mode_covariance=covariance)
