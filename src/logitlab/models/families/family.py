"""What every family states about the distribution of the response."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.sets import needs_probabilities
from logitlab.errors import Note
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.likelihood.outcome import Outcome, OwnParameters
from logitlab.numerics.optimize.roots import find_roots

# On the logit scale. A row that has both outcomes is likeliest well within this.
_WIDEST = 700.0
_SCORE_TOLERANCE = 1e-6


class Description(NamedTuple):
    """A family in words: its `title` in a sentence, its `symbol` in an equation, and what it takes for granted.

    `citation` is how a text cites its source, and the entry in a list of references. `ratio_remark` says what its odds
    ratios compare, if that is not the odds of the mean.
    """

    title: str
    symbol: str
    assumption: str
    citation: tuple[str, str] | None = None
    ratio_remark: str | None = None


class OwnParameter(NamedTuple):
    """A parameter as users know it, with its `gradient` in those that are searched for."""

    name: str
    value: float
    gradient: Floats
    is_cutpoint: bool = False


class RowSpread(NamedTuple):
    """What a family's precision does to each row's variance on the scale of the link.

    `rates` are in proportion to the relative changes. `is_least` says that the rows could not vary less than they do
    in this fit.
    """

    rates: Floats
    is_least: bool = False


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a row's events, given its trials and the inverse link of its linear predictor.

    That inverse link is called the `probability` here. It is the mean too, unless `mean_link` says otherwise.

    A family gives a row function through `kind`. With that alone it can be fitted with group terms and sandwich errors.
    `parameters` are its own, on a scale where any number is valid. Which it has may depend on the rows, so their
    `names` go with them, and both are empty until it is `started`.
    """

    parameters: tuple[float, ...] = ()
    names: tuple[str, ...] = ()

    name: ClassVar[str]
    # The sets of parameters that it can have.
    forms: ClassVar[tuple[tuple[str, ...], ...]] = ((),)
    # Whether a count of n is n separate 0/1 rows, so that rows may be pooled and split at will.
    independent_trials: ClassVar[bool] = False
    # Whether the response is a measured share, whose likelihood is a density and not a probability.
    continuous: ClassVar[bool] = False
    # The name of the family that it becomes when its precision is infinite, if any.
    limiting_family: ClassVar[str | None] = None
    # The tests of `check()` that suit it, by their fields' names.
    checks: ClassVar[frozenset[str]] = frozenset({"hosmer_lemeshow", "pearson_simulated"})

    @property
    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def kind(self, mean: Any, along: int | None = None) -> Any:
        """The kind of its row function. `mean` is the binomial kind that gives the probability.

        `along` one of its own parameters, the score is the derivative in that parameter. The curvature and its slope
        are still minus the first two derivatives of that score in the linear predictor.
        """

    @abstractmethod
    def log_constants(self, events: Floats, trials: Floats) -> Floats:
        """For one copy of each row, what the row function leaves out of the log-likelihood."""

    @abstractmethod
    def variance(self, probability: Floats, complement: Floats, trials: Floats) -> Floats:
        """That of a row's events."""

    @abstractmethod
    def draw(self, probability: Floats, trials: Floats, dispersion: float, random: np.random.Generator) -> Floats:
        """Random events."""

    @abstractmethod
    def tails(self, events: Floats, trials: Floats, probability: Floats) -> "Tails": ...

    @property
    def has_parameters(self) -> bool:
        return any(self.forms)

    def started(self, sample: Sample, link: Link, eta: Floats) -> "Family":
        """With the parameters that these rows call for, at starting values. `eta` is from the binomial fit."""
        return self

    def at(self, parameters: Floats) -> "Family":
        return replace(self, parameters=tuple(parameters.tolist()))

    def off_limit(self, parameters: Floats, trials: Floats) -> Floats:
        """The parameters, moved away from any point at which a search would stay for want of a gradient."""
        return parameters

    def limit(self, errors: Floats, gain: float) -> "tuple[Family, Note] | None":
        """If the best fit is the binomial: the family there, and a note. `errors` are those of its parameters, and
        `gain` is how far the log-likelihood lies above that of a plain binomial fit."""
        return None

    def require_finite(self) -> None:
        """Explain parameters that have run away."""
        return

    def reported(self) -> list[OwnParameter]:
        return []

    def informative_rows(self, sample: Sample) -> Mask:
        """Those that say anything of its precision."""
        return np.ones(sample.rows, dtype=bool)

    def row_spread(self, outcome: Outcome, eta: Floats) -> RowSpread | None:
        """If a parameter decides how much rows vary, limits allow for its error by this."""
        return None

    def mean_link(self, link: Link) -> Link:
        """The link between the linear predictor and the mean of the response."""
        return link

    def latent_variance(self, link: Link, mean: float) -> float:
        """The variance of one observation on the scale of the link, beside which a group's variance is set."""
        return link.latent_variance

    def outcome(
        self,
        link: Link,
        events: Floats,
        trials: Floats,
        offset: Floats | None = None,
        exposure: Floats | None = None,
        frequencies: Floats | None = None,
    ) -> Outcome:
        """Some rows, with the kind of their row function."""
        mean = Outcome.binomial(link.plain, events, trials, None, exposure).kind
        own = OwnParameters(np.array(self.parameters), partial(self._kind_at, mean))
        return Outcome(self.kind(mean), self.mean_link(link.plain), events, trials, offset, exposure, frequencies, own)

    def _kind_at(self, mean: Any, parameters: Floats, along: int | None) -> Any:
        return self.at(parameters).kind(mean, along)

    def outcome_of(self, sample: Sample, link: Link) -> Outcome:
        if sample.sets is not None:  # Such rows have no likelihood one by one.
            raise needs_probabilities()
        return self.outcome(link, sample.events, sample.trials, sample.offset, sample.exposure, sample.weights)

    def constant(self, sample: Sample) -> float:
        """What turns the sum of the row function into the full log-likelihood."""
        return float(sample.weighted(self.log_constants(sample.events, sample.trials)).sum())

    def saturated(self, outcome: Outcome) -> Floats:
        """The row function's greatest value in each row, with the family's own parameters held.

        It is 0 for a row at an end, which becomes certain. In any other row it is where the score is zero.
        """
        logliks = np.zeros(len(outcome.events))
        mixed = np.flatnonzero((outcome.events > 0) & (outcome.events < outcome.trials))
        rows = self.outcome(LOGIT_LINK, outcome.events[mixed], outcome.trials[mixed])

        def score(which: Ints, eta: Floats) -> Floats:
            return rows.take(which).row_terms(eta).score

        ones, first = np.ones(len(mixed)), LOGIT_LINK.of(rows.events / rows.trials)
        best = find_roots(score, -_WIDEST * ones, ones, _WIDEST * ones, first, _SCORE_TOLERANCE).points
        logliks[mixed] = rows.row_terms(best).loglik
        return logliks if outcome.frequencies is None else logliks * outcome.frequencies

    def pearson(self, outcome: Outcome, eta: Floats) -> Floats:
        """Pearson residuals. Their squares count a row as often as it occurred."""
        link = outcome.link
        mean, complement = link.both_outcomes(eta, outcome.exposure)
        excess = outcome.events * complement - (outcome.trials - outcome.events) * mean
        probabilities = (mean, complement) if link.curve is None else link.plain.both_outcomes(eta, outcome.exposure)
        residuals = excess / np.sqrt(np.maximum(self.variance(*probabilities, outcome.trials), 1e-300))
        return np.asarray(residuals if outcome.frequencies is None else residuals * np.sqrt(outcome.frequencies))

    def deviance_residuals(self, outcome: Outcome, eta: Floats) -> Floats:
        terms = outcome.row_terms(eta)
        return np.asarray(
            np.copysign(np.sqrt(2 * np.maximum(self.saturated(outcome) - terms.loglik, 0.0)), terms.score)
        )


class Tails(NamedTuple):
    """The probability of fewer events than a row has, of exactly as many, and of more. A small one keeps its digits."""

    below: Floats
    at: Floats
    above: Floats

    @staticmethod
    def of_counts(
        lower: Callable[[Floats, Floats, Floats], tuple[Floats, Floats]],
        events: Floats,
        trials: Floats,
        probability: Floats,
    ) -> "Tails":
        """`lower` gives the probability of fewer events and of no more. An upper tail is that of the non-events."""
        high = events > trials * probability
        near, through = lower(
            np.where(high, trials - events, events), trials, np.where(high, 1 - probability, probability)
        )
        return Tails(np.where(high, 1 - through, near), through - near, np.where(high, near, 1 - through))
