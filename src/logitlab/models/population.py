"""How the fitted rows relate to the population that the model describes.

A balanced or case-control sample is corrected to a known prevalence (King & Zeng 2001). Under the logit link, sampling
on the outcome adds a constant to the log-odds, which enters as an offset. Under any other model the two classes are
weighted (Manski & Lerman 1977), and the errors are a sandwich.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import Note
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation
from logitlab.models.problem import Problem
from logitlab.models.robust import bread_of, sandwiched
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.likelihood.outcome import Outcome

# With so many in the smaller class, the observed and the expected outcomes count equally in a weighted fit's errors.
# The observed alone still cover only 92% with 200.
_LARGE_CLASS = 1000


def log_odds_shift(zeros: float, ones: float, prevalence: float) -> float:
    """How much higher the log-odds are in the sample than in the population."""
    return float(np.log(ones / zeros) - np.log(prevalence / (1 - prevalence)))


class ClassWeights(NamedTuple):
    """How many of the population an event and a non-event in the sample stand for, in proportion."""

    events: float = 1.0
    others: float = 1.0


UNWEIGHTED = ClassWeights()


def class_weights(zeros: float, ones: float, prevalence: float) -> ClassWeights:
    return ClassWeights(prevalence * (zeros + ones) / ones, (1 - prevalence) * (zeros + ones) / zeros)


class AsSampled(NamedTuple):
    """A link, predictors and exposures that give the probability of the event in the sample's own rows."""

    link: Link
    eta: Floats
    exposure: Floats | None


@dataclass(frozen=True)
class Population:
    """The population of which the rows are a fair sample."""

    # Whether a share of events among the rows estimates that in the population.
    fairly_sampled: ClassVar[bool] = True

    @property
    def correction(self) -> tuple[str, Citation] | None:
        """What a methods section must say of it."""
        return None

    @property
    def assumptions(self) -> list[str]:
        return []

    def weighs_classes(self, sample: Sample, link: Link) -> bool:
        return False

    def fitting_sample(self, sample: Sample, link: Link) -> Sample:
        """The sample whose plain fit gives the population's coefficients."""
        return sample

    def corrected(self, estimate: Estimate, problem: Problem, sample: Sample, has_sandwich: bool) -> Estimate:
        """The estimate of that plain fit, with errors that allow for how the rows were drawn."""
        return estimate

    def class_weights(self, sample: Sample) -> ClassWeights:
        return UNWEIGHTED

    def as_sampled(self, link: Link, eta: Floats, rows: Sample, whole: Sample | None = None) -> AsSampled:
        """From the population's linear predictors in some `rows` of a `whole` sample, by default all."""
        return AsSampled(link, eta, rows.exposure)

    def notes(self, sample: Sample, link: Link) -> list[Note]:
        return []

    def likelihood_holds_for(self, gradients: Floats, sample: Sample) -> Mask:
        """Which combinations of coefficients have the errors that the likelihood implies."""
        return np.ones(len(gradients), dtype=bool)

    def trial_weights(self, sample: Sample) -> Floats:
        """How many of the population's trials each row stands for, in proportion."""
        weights, trials = self.class_weights(sample), sample.weighted(sample.trials)
        if weights == UNWEIGHTED:
            return trials
        return trials * weights.others + sample.weighted(sample.events) * (weights.events - weights.others)


@dataclass(frozen=True)
class KnownPrevalence(Population):
    """A population with this share of events, from which each class was sampled apart."""

    prevalence: float

    fairly_sampled = False

    @property
    def correction(self) -> tuple[str, Citation]:
        work = "King, G. & Zeng, L. (2001). Logistic regression in rare events data. Political Analysis 9, 137–163."
        text = f"The fit was corrected to a population prevalence of {100 * self.prevalence:.3g}%"
        return text, Citation("King & Zeng 2001", work)

    @property
    def assumptions(self) -> list[str]:
        return [f"Rows were sampled by outcome alone, from a population with prevalence {self.prevalence:g}."]

    def weighs_classes(self, sample: Sample, link: Link) -> bool:
        return link.name != "logit" or sample.exposure is not None or not sample.intercept

    def fitting_sample(self, sample: Sample, link: Link) -> Sample:
        if self.weighs_classes(sample, link):
            return weighted_sample(sample, self.prevalence)
        offset = np.zeros(sample.rows) if sample.offset is None else sample.offset
        return replace(sample, offset=offset + log_odds_shift(*sample.class_sizes(), self.prevalence))

    def corrected(self, estimate: Estimate, problem: Problem, sample: Sample, has_sandwich: bool) -> Estimate:
        if not self.weighs_classes(sample, problem.link):
            return _with_fixed_classes(estimate, sample)
        if not has_sandwich:
            estimate = with_weighted_errors(estimate, problem, sample, self.prevalence)
        return replace(estimate, loglik=None)

    def class_weights(self, sample: Sample) -> ClassWeights:
        return class_weights(*sample.class_sizes(), self.prevalence)

    def likelihood_holds_for(self, gradients: Floats, sample: Sample) -> Mask:
        """It does not know that the design fixed the classes' sizes, as the intercept's standard error does."""
        return np.asarray(gradients[:, 0] == 0)

    def as_sampled(self, link: Link, eta: Floats, rows: Sample, whole: Sample | None = None) -> AsSampled:
        log_odds = LOGIT_LINK.of_both(*link.both_outcomes(eta, rows.exposure))
        return AsSampled(LOGIT_LINK, log_odds + log_odds_shift(*(whole or rows).class_sizes(), self.prevalence), None)

    def notes(self, sample: Sample, link: Link) -> list[Note]:
        zeros, ones = sample.class_sizes()
        done = "The classes were weighted" if self.weighs_classes(sample, link) else "The intercept was shifted"
        text = (
            f"Events are {100 * ones / (zeros + ones):.3g}% of the sample and are taken to be "
            f"{100 * self.prevalence:.3g}% of the population. {done} accordingly, so coefficients and predictions "
            "describe the population."
        )
        return [Note(text, "prevalence")]


FAIR_SAMPLE = Population()


def weighted_sample(sample: Sample, prevalence: float) -> Sample:
    weights = class_weights(*sample.class_sizes(), prevalence)
    events = weights.events * sample.events
    return replace(sample, events=events, trials=events + weights.others * (sample.trials - sample.events))


def _with_fixed_classes(estimate: Estimate, sample: Sample) -> Estimate:
    """Take 1/n1 + 1/n0 off the intercept's variance, since the design fixed those numbers."""
    if estimate.draws is not None:
        return estimate
    zeros, ones = sample.class_sizes()
    stacked = np.vstack(
        [estimate.root, *(group.factor_root.reshape(-1, estimate.root.shape[1]) for group in estimate.groups)]
    )
    lengths = np.maximum(np.linalg.norm(stacked, axis=1), 1e-300)
    # The direction of the root that moves the intercept and nothing else.
    direction = np.linalg.lstsq(stacked / lengths[:, None], np.eye(len(stacked))[0] / lengths[0], rcond=1e-14)[0]
    square = direction @ direction
    remaining = max(1 - square * estimate.dispersion * (1 / zeros + 1 / ones), 0.0)
    shrinkage = (1 - np.sqrt(remaining)) / square
    return replace(estimate, root=estimate.root - shrinkage * np.outer(estimate.root @ direction, direction))


def with_weighted_errors(estimate: Estimate, problem: Problem, sample: Sample, prevalence: float) -> Estimate:
    """The sandwich of a weighted fit, in which each class varies about its own mean score.

    Most of it comes from a few non-events that look like events, and a small sample often has none. So a row counts in
    both classes, as often as the model expects, and the larger the sample the more it counts as it was observed.
    """
    point, bread = bread_of(estimate, problem.basis)
    design, weights = problem.basis.design, class_weights(*sample.class_sizes(), prevalence)
    eta, meat, one_trial = design.times(point, sample.offset), np.zeros(bread.shape), np.ones(sample.rows)
    trials, events = sample.weighted(sample.trials), sample.weighted(sample.events)
    others = trials - events
    if problem.small_sample:
        sampled = KnownPrevalence(prevalence).as_sampled(problem.link, eta, sample)
        event, other = sampled.link.both_outcomes(sampled.eta, sampled.exposure)
        trust = _LARGE_CLASS / (_LARGE_CLASS + min(sample.class_sizes()))
        events, others = events + trust * (trials * event - events), others + trust * (trials * other - others)
    classes = (np.zeros(sample.rows), others, weights.others), (one_trial, events, weights.events)
    for outcome, counts, weight in classes:
        score = weight * Outcome.binomial(problem.link, outcome, one_trial, None, sample.exposure).row_terms(eta).score
        total = design.transposed_times(counts * score)
        meat += design.gram(counts * score**2) - np.outer(total, total) / counts.sum()
    if problem.small_sample and estimate.df is None:
        estimate = replace(estimate, df=_welch_df(*sample.class_sizes()))
    return sandwiched(estimate, problem.basis.transform, bread, meat * estimate.dispersion)


def _welch_df(*sizes: float) -> float:
    """Those of a difference between the means of classes that vary alike."""
    return sum(1 / size for size in sizes) ** 2 / sum(1 / (size**2 * max(size - 1, 1)) for size in sizes)
