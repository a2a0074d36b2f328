"""The list of tests of fit. Each says when it does not apply, and how it is run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitlab.analysis.checks import fit_tests
from logitlab.analysis.checks.fit_tests import Patterns, Test, stop_at_first_outcome
from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.checks.simulation import Reference
from logitlab.analysis.posterior.predictive import PredictiveCheck
from logitlab.models.exposure import SPANS
from logitlab.models.fitted import Fitted
from logitlab.wording import joined


@dataclass(frozen=True)
class Evidence:
    """What the tests are run on. `followed` says that outcomes may have set the number or the length of the rows."""

    fitted: Fitted
    observed: Observed
    followed: bool
    bins: int
    reference: Reference | None
    predictive: PredictiveCheck | None

    @property
    def simulations(self) -> Reference | None:
        """The reference, if tests may rest on it."""
        return self.reference if self.reference is not None and self.reference.refitted else None

    @property
    def df(self) -> float:
        return self.observed.sample.nobs - self.observed.coefficients

    @cached_property
    def units(self) -> Observed:
        return self.observed.per_unit() if self.followed else self.observed

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns.of(self.observed)

    @cached_property
    def pattern_tests(self) -> tuple[Test, Test]:
        return fit_tests.pattern_tests(self.observed, self.patterns)

    @cached_property
    def rows_are_fixed(self) -> bool:
        """They are not if trials end with the event, be they separate rows or a count of the days at risk."""
        sample = self.observed.sample
        if self.followed or not self.observed.family.independent_trials:
            return not self.followed
        if sample.trials.max() > 1:
            return not stop_at_first_outcome(sample.events, sample.trials, self.observed.probability)
        if sample.groups or len(self.patterns.examples) == sample.nobs:
            return True
        pooled, _ = self.patterns.pooled(self.observed)
        return not stop_at_first_outcome(
            pooled.events, pooled.trials, self.observed.probability[self.patterns.examples]
        )

    @cached_property
    def by_row(self) -> Test:
        """Pearson's statistic over the rows, against large values."""
        if self.simulations is not None:
            return self.simulations.test(
                lambda reading: reading.by_row, None if self.observed.sample.groups else self.df
            )
        if self.observed.needs_simulation:
            return Test(remark=_CANNOT_SIMULATE)
        sample = self.observed.sample
        return fit_tests.pearson_by_moments(
            self.observed, self.observed.pearson_statistic, sample.frequencies, sample.trials
        )


# Gives the reason why a test does not apply, or None if nothing of its kind stands in the way.
Obstacle = Callable[[Evidence], str | None]


class FitCheck(NamedTuple):
    """`name` is its field in the result, and `title` its row in the table. Families and methods list it by name."""

    name: str
    title: str
    run: Callable[[Evidence], Test]
    obstacles: tuple[Obstacle, ...] = ()
    listed_as: str | None = None

    def applies(self, fitted: Fitted) -> bool:
        return (self.listed_as or self.name) in fitted.family.checks | fitted.method.checks

    def result(self, evidence: Evidence) -> Test:
        if not self.applies(evidence.fitted):
            return Test(remark=f"It is not for the {evidence.fitted.family.description.title} family.")
        reason = next(filter(None, (obstacle(evidence) for obstacle in self.obstacles)), None)
        return self.run(evidence) if reason is None else Test(remark=reason)


_CANNOT_SIMULATE = "It needs simulations with refitting, which this fit does not allow or is too large for."


def _dependent_rows(evidence: Evidence) -> str | None:
    if evidence.fitted.has_dependent_rows:
        return "It assumes independent rows."
    return "It assumes binomial variance." if evidence.fitted.options.roles.quasi else None


def _dependent_unless_simulated(evidence: Evidence) -> str | None:
    return None if evidence.observed.sample.groups and evidence.simulations is not None else _dependent_rows(evidence)


def _rows_follow_outcomes(evidence: Evidence) -> str | None:
    if evidence.rows_are_fixed:
        return None
    return "It assumes that the rows were fixed in advance, and those of an individual end when it has the event."


def _single_trials(evidence: Evidence) -> str | None:
    fitted = evidence.fitted
    is_scaled = fitted.options.roles.quasi and fitted.response.kind != "binary"
    return None if evidence.observed.sample.trials.max() > 1 or is_scaled else "Rows of one trial cannot show it."


def _saturated(evidence: Evidence) -> str | None:
    sample = evidence.observed.sample
    if (
        evidence.observed.needs_simulation
        or sample.trials.max() > 1
        or len(evidence.patterns.examples) > evidence.observed.coefficients
    ):
        return None
    return "The model has a coefficient for every pattern of predictors, so it fits them exactly."


def _no_simulations(evidence: Evidence) -> str | None:
    return _CANNOT_SIMULATE if evidence.simulations is None else None


def _hosmer_lemeshow(evidence: Evidence) -> Test:
    test = fit_tests.hosmer_lemeshow(evidence.units, evidence.bins)
    if test.p is None:
        return test
    reason = _dependent_unless_simulated(evidence)
    if not evidence.observed.family.independent_trials:
        reason = reason or _no_simulations(evidence)
    if reason:
        return replace(test, df=None, p=None, remark=reason)
    if evidence.observed.needs_simulation and evidence.simulations is not None:
        test = replace(
            evidence.simulations.test(lambda reading: reading.binned, None), groups=test.groups, table=test.table
        )
    if evidence.units is not evidence.observed:
        test = replace(test, remark=joined([test.remark, "Each unit of time at risk counts as one trial."]))
    return test


def _simulated_pearson(evidence: Evidence) -> Test:
    observed = evidence.observed
    if observed.needs_simulation:
        return evidence.by_row
    pearson, _ = evidence.pattern_tests
    if evidence.simulations is not None:
        return evidence.simulations.test(lambda reading: reading.by_pattern, pearson.df)
    trials, codes = observed.sample.weighted(observed.sample.trials), evidence.patterns.codes
    pooled = np.bincount(codes, trials).astype(np.float64)[codes]
    return fit_tests.pearson_by_moments(observed, pearson.statistic or 0.0, trials / pooled, pooled)


def _overdispersion(evidence: Evidence) -> Test:
    if not evidence.observed.sample.groups and _dependent_rows(evidence):
        return Test(evidence.observed.pearson_statistic, evidence.df, None, "The fit already allows for it.")
    return evidence.by_row


def _underdispersion(evidence: Evidence) -> Test:
    upper = _overdispersion(evidence)
    if upper.p is None:
        return upper
    if evidence.simulations is None:
        return replace(upper, p=1 - upper.p)
    return replace(evidence.simulations.test(lambda reading: -reading.by_row, upper.df), statistic=upper.statistic)


def _envelope(evidence: Evidence) -> Test:
    assert evidence.simulations is not None
    return evidence.simulations.envelope_test()


def _posterior_predictive(evidence: Evidence) -> Test:
    assert evidence.predictive is not None
    p = evidence.predictive.table["p"].dropna()
    return Test(
        p=min(float(p.min()) * len(p), 1.0), remark="The least p among its statistics, allowing for their number."
    )


def _spans(evidence: Evidence) -> str | None:
    return _rows_follow_outcomes(evidence) if evidence.fitted.has_note(SPANS) else None


def _estimated_scale(evidence: Evidence) -> str | None:
    return "It assumes binomial variance." if evidence.fitted.options.roles.quasi else None


FIT_CHECKS = (
    FitCheck("hosmer_lemeshow", "Hosmer-Lemeshow", _hosmer_lemeshow),
    FitCheck("le_cessie", "le Cessie-van Houwelingen", lambda own: fit_tests.le_cessie(own.units), (_dependent_rows,)),
    FitCheck("pearson", "Pearson", lambda own: own.pattern_tests[0], (_dependent_rows, _rows_follow_outcomes)),
    FitCheck("deviance", "deviance", lambda own: own.pattern_tests[1], (_dependent_rows, _rows_follow_outcomes)),
    FitCheck(
        "pearson_simulated",
        "simulated Pearson",
        _simulated_pearson,
        (_dependent_unless_simulated, _rows_follow_outcomes),
    ),
    FitCheck("overdispersion", "overdispersion", _overdispersion, (_single_trials, _rows_follow_outcomes)),
    FitCheck(
        "underdispersion",
        "underdispersion",
        _underdispersion,
        (_single_trials, _rows_follow_outcomes),
        "overdispersion",
    ),
    FitCheck(
        "envelope",
        "half-normal envelope",
        _envelope,
        (_rows_follow_outcomes, _estimated_scale, _no_simulations, _saturated),
        "pearson_simulated",
    ),
)
POSTERIOR_PREDICTIVE = FitCheck("predictive", "posterior predictive", _posterior_predictive, (_spans,))
TITLES = {check.name: check.title for check in (*FIT_CHECKS, POSTERIOR_PREDICTIVE)}
