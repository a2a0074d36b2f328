"""What a sightability model says of each group that was seen: how many like it were missed, and how surely."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.analysis.engine.scenario import given_rows
from logitlab.arguments import require_flag
from logitlab.design.columns import missing_in
from logitlab.design.spec import Predictors, read_known_columns
from logitlab.errors import DataError, NotApplicableError, Note, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Share
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.table import Table
from logitlab.wording import listing, quoted

_MISSING_WORDS = r"(missed|miss|overlooked|(un|not\W?|not_|non\W?)(seen|sighted|detected|observed|found|spotted))"
_SIGHTING_WORDS = r"(seen|sighted|detected|observed|found|spotted)"
_NO = r"(0|false|no|n)"
# Such as `missed = 1`, `result = undetected` or `seen = no`.
_EVENT_IS_A_MISS = re.compile(
    rf"(.* = )?{_MISSING_WORDS}|{_MISSING_WORDS} = (?!{_NO}$).*|{_SIGHTING_WORDS} = {_NO}", re.IGNORECASE
)
# Beyond these log-odds of being missed, or this error in them, the sums would overflow.
_LARGEST_LOG_ODDS, _LARGEST_SE = 100.0, 25.0


class Corrections(NamedTuple):
    """Those of one model, which has this `weight` in an average.

    A group that was seen stands for itself and `missed` others. The log-odds that it is seen are `link`, with errors
    that have the covariance `moves` times its transpose.
    """

    weight: float
    link: Floats
    moves: Floats
    missed: Floats


@dataclass(frozen=True)
class Sightings:
    """The survey's `rows` that hold a group, with their design, and whether each lies `outside` the trials."""

    rows: Ints
    design: Design
    outside: Mask
    models: list[Corrections]
    has_covariance: bool
    notes: tuple[Note, ...]

    def mean_of(self, each: list[Floats]) -> Floats:
        return np.asarray(sum(model.weight * values for model, values in zip(self.models, each, strict=True)))


def require_sightability_model(fitted: Fitted) -> None:
    """The estimator needs the odds of missing a group to be log-linear, and groups to be seen independently."""
    if fitted.family.continuous:
        raise NotApplicableError(
            "An abundance needs the probability that a group is seen, and this model describes a measured share. "
            "Fit trials in which each known group was seen or missed."
        )
    if fitted.is_timed:
        raise NotApplicableError(
            f"The estimator of abundance does not hold for a fit with {keyword('interval')}. Leave that out, and put "
            "the time searched in the formula, as in + log(minutes)."
        )
    links = [share.uncertainty.link for share in fitted.uncertainty.shares(on_link=False)]
    if any(link.name != "logit" or link.curve is not None for link in links):
        raise NotApplicableError(
            "The estimator of abundance holds only where the log-odds of being seen are the linear predictor. "
            f"Fit the trials with {keyword('link', 'logit')}, and with no floor or ceiling on the probability."
        )
    if fitted.estimate.groups:
        column = fitted.spec.formula.group_columns[0]
        raise NotApplicableError(
            "The estimator of abundance takes no group terms, since an effect that the survey's groups share would add "
            f"an error that it leaves out. For repeated trials on one animal, fit with {keyword('cluster', column)} in "
            "place of the group term. For observers or years that the survey has too, use a factor."
        )


def event_is_missing(fitted: Fitted, missed: bool | None) -> bool:
    if missed is not None:
        return require_flag("missed", missed)
    if _EVENT_IS_A_MISS.fullmatch(fitted.event_label):
        raise OptionError(
            f"The model gives the probability of {quoted(fitted.event_label)}, which reads as a group that was not "
            f"seen. If so, give {keyword('missed', True)}. If it means seen, give {keyword('missed', False)}.",
            "event_in_doubt",
        )
    return False


def read_sightings(fitted: Fitted, survey: Table, rows: Ints, event_is_a_miss: bool) -> Sightings:
    groups = survey.take(rows)
    with groups.numbering_rows():
        _require_complete(fitted, groups)
        given = given_rows(fitted, groups)
        predictors, shares = given.scenario.predictors, fitted.uncertainty.shares(on_link=True)
        _require_estimable(predictors)
        models = [_corrections(share, predictors, event_is_a_miss) for share in shares]
    has_covariance = all(share.uncertainty.estimate.has_covariance for share in shares)
    return Sightings(rows, predictors.design, given.scenario.outside, models, has_covariance, given.notes)


def _require_complete(fitted: Fitted, groups: Table) -> None:
    columns = read_known_columns(fitted.spec, groups.frame)
    gaps = {name: gap for name, column in columns.items() if (gap := missing_in(column)) is not None}
    if gaps:
        raise DataError(
            f"The survey has no {listing(gaps, last='or')} in {ROWS}, so the chance of seeing such a group is not "
            f"known. Fill in {THOSE_ROWS}: leaving a group out would make the estimate too low.",
            "incomplete_groups",
            columns=gaps,
            rows=np.flatnonzero(np.any(list(gaps.values()), axis=0)),
        )


def _require_estimable(predictors: Predictors) -> None:
    if predictors.inestimable is not None and predictors.inestimable.any():
        raise DataError(
            f"The trials say nothing of the combination of predictors in {ROWS} of the survey, so the chance of seeing "
            "such a group is not estimable. Fit a simpler model, such as one without the interaction.",
            "not_estimable",
            rows=np.flatnonzero(predictors.inestimable),
        )


def _corrections(share: Share, rows: Predictors, event_is_a_miss: bool) -> Corrections:
    """The estimated odds of a miss are log-normal, so half their log's variance is taken off to leave no bias."""
    estimate, own = share.uncertainty.estimate, share.own_rows(rows)
    link = own.design.times(estimate.coef, own.offset)
    if event_is_a_miss:
        link = -link
    # A square root with no more columns than there are coefficients. Without a covariance, they are taken as exact.
    root = np.linalg.qr(np.nan_to_num(estimate.root).T, mode="r")
    moves = np.column_stack([own.design.times(direction) for direction in root])
    variance = np.sum(moves**2, axis=1)
    if (hopeless := (link < -_LARGEST_LOG_ODDS) | (variance > _LARGEST_SE**2)).any():
        raise DataError(
            f"The model gives no usable chance of seeing a group like that in {ROWS} of the survey: it is zero, or "
            "wholly unknown. Check that the predictors have the units of the trials, or fit a simpler model.",
            "hopeless_groups",
            rows=np.flatnonzero(hopeless),
        )
    return Corrections(share.weight, link, moves, np.exp(-link - variance / 2))
