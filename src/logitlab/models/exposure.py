"""What `interval=` assumes of the event, and whether the data speak against it.

The probability of a death builds up with time, and that of survival falls. Taking the one for the other gives a fit
that looks sound and is wrong at every other length of time.
"""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitlab.design.response import ResponseSpec, event_label
from logitlab.design.sample import Sample
from logitlab.design.spec import Measured
from logitlab.design.syntax import Node
from logitlab.errors import DataError, Note
from logitlab.messages import keyword
from logitlab.models.advancing import written_out_by_unit
from logitlab.models.estimate import Estimate
from logitlab.models.families.binomial import Binomial
from logitlab.models.options import Options
from logitlab.models.problem import Problem
from logitlab.models.statistics import null_loglik
from logitlab.models.time_unit import TimeUnit
from logitlab.numerics.advancing.design import if_moving
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import LOGIT_LINK, Link
from logitlab.numerics.likelihood.objective import maximize_likelihood
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.wording import listing

_LIFE = re.compile(r"(?<![a-z])(alive|live[ds]?|living|surv[a-z]*|success[a-z]*|healthy)(?![a-z])", re.IGNORECASE)
_DEATH = re.compile(r"(?<![a-z])(dead|died|deaths?|mort[a-z]*|killed|fail[a-z]*)(?![a-z])", re.IGNORECASE)
_AGE = re.compile(r"(?<![a-zA-Z])([aA]ge(?![a-z])|AGE(?![A-Z]))|(?<=[a-z])Age(?![a-z])")
_NEGATION = re.compile(r"!|==\s*0(?![.0-9])|\b1\s*-")
_DENIALS = ("0", "false", "f", "no", "n")
# Chance makes the wrong reading fit better by this much log-likelihood in under 1% of studies.
_CLEARLY_BETTER = 3.0
# In standard errors, how far events must gather in short rows to show that the outcome set the rows' lengths.
_CLEARLY_SHORT = 3.0
# The hazard must fall as this power of the length, or faster. A power of 1 only cancels the growth of the risk with
# time,
# and tables of survived spans show 3 or more.
_REVERSES_TIME = 1.5
# So many rows show that beyond doubt.
_ROWS_TO_SEE_SPANS = 5000
# Rows are pooled in classes whose times differ by no more than this share.
_TIME_CLASS = 0.01

# Below the first hazard a death is as likely at any time in its row, and above the second it is certain.
_SLIGHT_HAZARD, _CERTAIN_HAZARD = 1e-5, 700.0

# The code of the note which says that a row's length depends on its outcome.
SPANS = "survived_spans"


def sounds_like_survival(node: Node | None, response: ResponseSpec) -> bool | None:
    """True for "alive = 1", "status = living" or "dead = 0"; False for their opposites; None if names do not say."""
    value, name = response.event or "", event_label(node, replace(response, kind="counts"))
    if _LIFE.search(value) or _DEATH.search(value):
        words, negated = value, False
    else:
        words, negated = name, (value.lower() in _DENIALS) != bool(_NEGATION.search(name))
    alive, dead = bool(_LIFE.search(words)), bool(_DEATH.search(words))
    return None if alive == dead else alive != negated


def follows_individuals(sample: Sample, has_spans: bool) -> bool:
    """Whether outcomes may have set the number or the length of rows, as when nests are visited until they fail."""
    return sample.exposure is not None and (has_spans or sample.trials.max() == 1)


def in_units_of_time(sample: Sample, link: Link, eta: Floats | None = None) -> Sample:
    """The same rows with one trial for each unit of time at risk, as if every individual had been seen daily.

    A survivor gives t units without a death. A death gives one unit with it, and those that are expected to have passed
    before: 1 / (e^h - 1) - t / (e^th - 1) under the hazard h at `eta`. Without `eta` it falls at the midpoint.
    If predictors advance, each unit gets a row of its own, and `eta` has one value for each.
    """
    assert sample.exposure is not None
    if if_moving(sample.design) is not None:
        return written_out_by_unit(sample, link, eta)
    time = sample.exposure
    before_death = (time - 1) / 2
    if eta is None:
        before_death = np.maximum(before_death, 0.0)
    else:
        hazard = np.clip(-link.log_survival(eta), 0.0, _CERTAIN_HAZARD)
        felt = np.flatnonzero(time * hazard > _SLIGHT_HAZARD)
        whole = np.minimum(time[felt] * hazard[felt], _CERTAIN_HAZARD)
        before_death[felt] = 1 / np.expm1(hazard[felt]) - time[felt] / np.expm1(whole)
    deaths = sample.trials - sample.events if link.survival else sample.events
    survived = (sample.trials - deaths) * time + deaths * before_death
    return replace(sample, events=survived if link.survival else deaths, trials=deaths + survived, exposure=None)


class _Pooled(NamedTuple):
    """Events and trials in classes of nearly equal time."""

    events: Floats
    trials: Floats
    times: Floats

    @staticmethod
    def of(sample: Sample) -> "_Pooled":
        assert sample.exposure is not None
        trials = sample.weighted(sample.trials)
        classes = (np.log(sample.exposure / sample.exposure.min()) / _TIME_CLASS).astype(np.intp)
        sums = np.array(
            [np.bincount(classes, part) for part in (sample.weighted(sample.events), trials, trials * sample.exposure)]
        )
        events, sizes, times = sums[:, sums[1] > 0]
        return _Pooled(events, sizes, times / sizes)

    def mirrored(self) -> "_Pooled":
        return _Pooled(self.trials - self.events, self.trials, self.times)

    def loglik_as_deaths(self) -> float:
        return null_loglik(Binomial(), Outcome.binomial(LOGIT_LINK, self.events, self.trials, None, self.times), True)

    def events_gather_in_long_rows(self) -> bool:
        """Whether they do so far more than a constant risk would make them."""
        outcome = Outcome.binomial(LOGIT_LINK, self.events, self.trials, None, self.times)
        basis = find_basis(Design.of(np.ones((1, len(self.times)))), True)
        eta = basis.design.times(maximize_likelihood(basis, outcome).point)
        return _trend_with_time(outcome, eta, basis.design).z > _CLEARLY_SHORT


class _Trend(NamedTuple):
    """The coefficient of the log of the rows' lengths after one Newton step, and that in standard errors."""

    slope: float = 0.0
    z: float = 0.0


def _trend_with_time(outcome: Outcome, eta: Floats, design: Design, copies: Floats | None = None) -> _Trend:
    """What adding the log of the rows' lengths to a design would find.

    If the classes are weighted, give the rows' `copies`: the model's information then understates the variance.
    """
    assert outcome.exposure is not None
    terms, logs = outcome.row_terms(eta), np.log(outcome.exposure)
    gram = design.gram(terms.information)
    root = inverse_root(gram + 1e-12 * np.trace(gram) * np.eye(len(gram)))  # Some rows may lack a level.
    if root is None:
        return _Trend()
    left = logs - design.times(root @ (design.transposed_times(terms.information * logs) @ root))
    variances = terms.information if copies is None else np.maximum(terms.information, terms.score**2 / copies)
    information = float(np.einsum("i,i,i", variances, left, left))
    if not information > 1e-9 * terms.information.sum():
        return _Trend()
    score = float(np.einsum("i,i", terms.score, left))
    return _Trend(score / information, score / math.sqrt(information))


def require_event_to_be_clear(node: Node | None, response: ResponseSpec, sample: Sample, options: Options) -> None:
    """Unless `survival=` was given, stop where the data suggest that the event is survival."""
    if sample.exposure is None or options.survival is not None:
        return
    pooled = _Pooled.of(sample)
    gain = pooled.mirrored().loglik_as_deaths() - pooled.loglik_as_deaths()
    holds_most_time = 2 * (pooled.events @ pooled.times) > pooled.trials @ pooled.times
    if holds_most_time:
        # With one row for each survived span, survivors have the long rows, and so fit best as deaths.
        doubtful = gain > -_CLEARLY_BETTER or pooled.events_gather_in_long_rows()
        evidence = "rows that have it hold most of the time observed"
    else:
        # In that layout deaths have the short rows. Then only the event's name tells them from survival.
        doubtful = gain > _CLEARLY_BETTER and sounds_like_survival(node, response) is not False
        evidence = "it is commoner in short intervals than in long ones"
    if doubtful:
        raise DataError(
            f"Is {event_label(node, response)} survival? It may be, since {evidence}. Give "
            f"{keyword('survival', True)} if it means surviving the interval, or {keyword('survival', False)} if it "
            "is a death or the like.",
            "survival_unclear",
            columns=() if node is None else node.columns,
        )


def exposure_notes(
    node: Node | None, response: ResponseSpec, problem: Problem, options: Options, estimate: Estimate
) -> list[Note]:
    if problem.sample.exposure is None:
        return []
    event = event_label(node, response)
    if options.survival:
        span = TimeUnit.of(options.roles.interval).span()
        notes = [Note(f"{event} is survival, so the model is for the probability of lasting {span}.", "interval")]
    elif options.survival is None and sounds_like_survival(node, response):
        text = (
            f"With {keyword('interval')} the probability of {event} builds up with time, so the event must be the "
            f"death or loss, and this one sounds like survival. If it is, give {keyword('survival', True)}."
        )
        notes = [Note(text, "interval", doubt=True)]
    else:
        text = (
            f"With {keyword('interval')} the probability of {event} builds up with time, so the event must be the "
            "death or loss"
        )
        notes = [Note(f"{text}, not survival.", "interval")]
    if _fitted_deaths_gather_in_short_rows(problem, estimate, options):
        text = (
            "Losses gather in the short rows, as they do when each survived span is one row. The estimates hold, but a "
            "row's length then gives its outcome away, so predictions are scored for each unit of time."
        )
        notes += [Note(text, SPANS), *_doubts_about_ageing(problem, options)]
    return notes


def is_named_as_age(column: str) -> bool:
    return bool(_AGE.search(column))


def _doubts_about_ageing(problem: Problem, options: Options) -> list[Note]:
    """Survived spans start younger than failures do, so an age that is held still gives the outcome away."""
    assert problem.spec is not None
    formula, advancing = problem.spec.formula, dict(options.roles.advance)
    numeric = (name for name, source in problem.spec.sources.items() if isinstance(source, Measured))
    ageing = [
        name
        for name in numeric
        if name not in advancing
        and (is_named_as_age(name) or name in formula.date_columns or name in ("date", "start"))
    ]
    if not ageing:
        return []
    text = (
        f"{listing(ageing)} is held still through each row, and the rows are whole survived spans. If it changes with "
        f"time, every estimate may be far out: give {keyword('advance', advancing | dict.fromkeys(ageing, 1))}, with "
        "each row's value on its first day. If it does not change, give it a step of 0."
    )
    return [Note(text, "age_held_still", doubt=True, columns=ageing)]


def _fitted_deaths_gather_in_short_rows(problem: Problem, estimate: Estimate, options: Options) -> bool:
    sample, design = problem.sample, problem.basis.design
    if sample.rows > _ROWS_TO_SEE_SPANS:
        some = evenly(sample.rows, _ROWS_TO_SEE_SPANS)
        sample, design = sample.take(some), design.take(some)
    eta = sample.design.times(estimate.coef, sample.offset)
    for rows, group in zip(sample.groups, estimate.groups, strict=True):
        eta += np.einsum("iq,qi->i", group.mode[rows.codes], rows.effects)
    return deaths_gather_in_short_rows(sample, problem.link, eta, design, options.population.fairly_sampled)


def deaths_gather_in_short_rows(
    sample: Sample, link: Link, eta: Floats, design: Design, fairly_sampled: bool = True
) -> bool:
    """Whether they do so more than the linear predictors `eta`, and any change within `design`, can explain."""
    has_mixed_rows = ((sample.events > 0) & (sample.events < sample.trials)).any()
    if sample.exposure is None or has_mixed_rows or sample.exposure.min() == sample.exposure.max():
        return False
    copies = None if fairly_sampled else sample.frequencies
    trend = _trend_with_time(Binomial().outcome_of(sample, link), eta, design, copies)
    middle = np.median(eta)
    log_survival = link.log_survival(middle)
    by_eta = float(link.slope(middle) / np.maximum(np.exp(log_survival) * -log_survival, 1e-300))  # Of the log hazard.
    towards_short = 1.0 if link.survival else -1.0
    # Unseen differences in risk leave long rows a little short of deaths too, so the trend must also be large.
    return towards_short * trend.z > _CLEARLY_SHORT and towards_short * trend.slope * by_eta > _REVERSES_TIME
