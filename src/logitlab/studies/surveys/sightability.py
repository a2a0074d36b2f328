"""What a sightability model says of each group that was seen: how many like it were missed, and how surely."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitlab.analysis.engine.scenario import given_rows
from logitlab.arguments import require_flag
from logitlab.design.columns import Column, missing_in
from logitlab.design.missing_codes import code_among_amounts, code_among_new, keeps_codes
from logitlab.design.spec import Measured, Predictors, read_known_columns
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError, NotApplicableError, Note, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Share
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.linalg.matrix import Design
from logitlab.reading.cells import label
from logitlab.reading.table import Table
from logitlab.wording import listing, quoted

_SIGHTING = r"(seen|sighted|detected|observed|found|spotted|detection|sighting|obs)"
_SIGHTING_WORD = re.compile(rf"\b{_SIGHTING}\b")
_MISSING_WORD = re.compile(rf"\b(miss(ed|es)?|overlooked|(un|no|not|non) ?{_SIGHTING})\b")
_NO = ("0", "false", "no", "n")
# Beyond these log-odds of being missed, or this error in them, the sums would overflow.
_LARGEST_LOG_ODDS, _LARGEST_SE = 100.0, 25.0
# Trials with a predictor in per cent reach at least this.
_LEAST_PERCENTAGE = 20
# So many groups do not all fall at the very foot of the trials' range by chance.
_GROUPS_BEYOND_CHANCE = 10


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
    fitted.require_probabilities()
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
    if not fitted.uncertainty.has_moments:
        raise NotApplicableError(
            "The estimator of abundance needs the mean and the variance of the coefficients. These trials are "
            "separated, so the posterior may have neither. Merge the sparse levels, or use "
            f"{keyword('method', 'firth')}."
        )
    if fitted.estimate.groups:
        column = fitted.spec.formula.group_columns[0]
        raise NotApplicableError(
            "The estimator of abundance takes no group terms, since an effect that the survey's groups share would add "
            f"an error that it leaves out. If the groups are animals with repeated trials, fit with "
            f"{keyword('cluster', column)} in place of the group term. For observers or years that the survey has too, "
            "use a factor."
        )


def _words(text: str) -> str:
    """Such as "group missed" for group_missed, GroupMissed or "Group missed?"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))).lower()


def _reads_as_a_miss(event: str) -> bool:
    """Such as `group_missed = 1`, `result = not seen` or `seen = no`. A name with both meanings says nothing."""
    name, _, value = map(_words, event.partition(" = "))
    if _MISSING_WORD.search(value) or _SIGHTING_WORD.search(value):
        return bool(_MISSING_WORD.search(value))
    says_missed, says_seen = bool(_MISSING_WORD.search(name)), bool(_SIGHTING_WORD.search(_MISSING_WORD.sub("", name)))
    is_subtracted = " - " in event  # As in cbind(groups - missed, missed).
    if says_missed == says_seen or is_subtracted:
        return False
    return says_seen if value in _NO else says_missed


def event_is_missing(fitted: Fitted, missed: bool | None) -> bool:
    if missed is not None:
        return require_flag("missed", missed)
    if _reads_as_a_miss(fitted.event_label):
        raise OptionError(
            f"The model gives the probability of {quoted(fitted.event_label)}, which reads as a group that was not "
            f"seen. If so, give {keyword('missed', True)}. If it means seen, give {keyword('missed', False)}.",
            "event_in_doubt",
        )
    return False


def read_sightings(
    fitted: Fitted, survey: Table, rows: Ints, counts: dict[str, Floats], event_is_a_miss: bool
) -> Sightings:
    """`counts` has the columns that are summed, on these rows."""
    groups = survey.take(rows)
    with groups.numbering_rows():
        columns = read_known_columns(fitted.spec, groups.frame)
        _require_complete(columns)
        _refuse_codes(fitted, columns, counts)
        given = given_rows(fitted, groups)
        predictors, shares = given.scenario.predictors, fitted.uncertainty.shares(on_link=True)
        _require_estimable(predictors)
        models = [_corrections(share, predictors, event_is_a_miss) for share in shares]
    has_covariance = all(share.uncertainty.estimate.has_covariance for share in shares)
    notes = (*given.notes, *_doubts_on_units(fitted, columns))
    return Sightings(rows, predictors.design, given.scenario.outside, models, has_covariance, notes)


def _require_complete(columns: dict[str, Column]) -> None:
    gaps = {name: gap for name, column in columns.items() if (gap := missing_in(column)) is not None}
    if gaps:
        raise DataError(
            f"The survey has no {listing(gaps, last='or')} in {ROWS}, so the chance of seeing such a group is not "
            f"known. Fill in {THOSE_ROWS}: leaving a group out would make the estimate too low.",
            "incomplete_groups",
            columns=gaps,
            rows=np.flatnonzero(np.any(list(gaps.values()), axis=0)),
        )


def _measured(fitted: Fitted, columns: dict[str, Column]) -> Iterator[tuple[str, Floats, Measured]]:
    for name, values in columns.items():
        source = fitted.spec.sources[name]
        if isinstance(source, Measured) and isinstance(values, np.ndarray) and len(values):
            yield name, values, source


def _refuse_codes(fitted: Fitted, columns: dict[str, Column], counts: dict[str, Floats]) -> None:
    if keeps_codes(fitted.options.missing):
        return
    found = [(name, values, code_among_new(values, source)) for name, values, source in _measured(fitted, columns)]
    found += [(name, own, code_among_amounts(own, name, Roles())) for name, own in counts.items() if len(own)]
    for name, values, code in found:
        if code is not None:
            raise DataError(
                f"Column {quoted(name)} of the survey holds {label(code)} in {ROWS}, far from its other values. If "
                "that is a code for a missing value, put in the real one: leaving a group out would make the estimate "
                f"too low. If it is a real value, fit with {keyword('missing', [])}.",
                "missing_code",
                columns=[name],
                rows=np.flatnonzero(values == code),
            )


def _doubts_on_units(fitted: Fitted, columns: dict[str, Column]) -> Iterator[Note]:
    """Fractions lie within a range of percentages, so they would not be flagged as outside it."""
    for name, values, source in _measured(fitted, columns):
        are_fractions = 0 <= values.min() <= values.max() <= 1 and (values % 1).any()
        if are_fractions and _LEAST_PERCENTAGE <= source.high <= 100:
            text = (
                f"Column {quoted(name)} lies between 0 and 1 in the survey, but reaches {label(source.high)} in the "
                "trials. If one holds fractions and the other per cent, give both the same unit."
            )
            if len(values) >= _GROUPS_BEYOND_CHANCE and source.mean >= _LEAST_PERCENTAGE:
                raise DataError(f"{text} If they agree, multiply both by 100.", "other_units", columns=[name])
            yield Note(text, "other_units", doubt=True, columns=[name])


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
