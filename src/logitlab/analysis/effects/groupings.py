"""The groups that `by=` names, when it names a grouping and not a predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import Question, read_target
from logitlab.analysis.engine.settings import shown_column
from logitlab.design.columns import Factor
from logitlab.design.formula import GroupTerm
from logitlab.design.spec import Predictors
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Share
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.groups.cells import enclosing
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted


@dataclass(frozen=True)
class Groups:
    """Some groups of the model's group `term` at this `place`, by their `codes`. `labels` has their columns."""

    term: GroupTerm
    place: int
    codes: Ints
    labels: Mapping[str, Factor]

    def with_holders(self, fitted: Fitted) -> dict[str, Factor]:
        """Their labels, and those of the groups that they lie within, whose effects are theirs too."""
        spec, labels = fitted.spec, dict(self.labels)
        for place, other in enumerate(spec.formula.groups):
            if set(other.factors) <= labels.keys():
                continue
            inner, outer = _sharing_rows(fitted, self.place, place)
            if (home := enclosing(inner, outer, spec.group_sizes()[self.place])) is not None:
                codes = np.where(np.isin(self.codes, inner), home[self.codes], -1)
                for name, own in _labels_of(fitted, other).items():
                    labels.setdefault(name, Factor(np.append(own.codes, np.int32(-1))[codes], own.levels))
        return labels

    def shown(self) -> Any:
        """A group is known by its label, or by its labels joined as in "stand 3:plot 1"."""
        if len(self.labels) == 1:
            return shown_column(next(iter(self.labels.values())))
        columns = (np.array(factor.levels, dtype=object)[factor.codes] for factor in self.labels.values())
        return pd.array(list(map(":".join, zip(*columns, strict=True))), "str")


def _sharing_rows(fitted: Fitted, one: int, other: int) -> tuple[Codes, Codes]:
    """The codes of two terms' groups that occur together. A posterior knows them without the rows."""
    if not fitted.uncertainty.needs_posterior:
        return fitted.sample.groups[one].codes, fitted.sample.groups[other].codes
    first, second = fitted.posterior.pairs_of(min(one, other), max(one, other)).codes.astype(np.int32)
    return (first, second) if one < other else (second, first)


def _labels_of(fitted: Fitted, term: GroupTerm) -> dict[str, Factor]:
    labels = {}
    for name, own in zip(term.factors, fitted.spec.group_levels[term.name], strict=True):
        codes, levels = pd.factorize(np.array(own, dtype=object))
        labels[name] = Factor(codes.astype(np.int32), tuple(levels))
    return labels


def groups_named(fitted: Fitted, by: Any, target: str | None, at: Mapping[str, Any] | None = None) -> Groups | None:
    """The groups that `by` names, as far as `at` chooses among them; None if it names no grouping.

    A column that is both a predictor and a grouping is the predictor, unless the target is "group".
    """
    spec = fitted.spec
    terms = [term for term in spec.formula.groups if isinstance(by, str) and by in (term.name, *term.factors)]
    if not terms or (by in spec.sources and target != "group"):
        return None
    if read_target(fitted, "group") != (target or "group"):
        raise OptionError(
            f"{by} is a grouping, so each result describes one group. Leave out {keyword('target')} or {keyword('by')}."
        )
    term = min(terms, key=lambda term: len(term.factors))
    labels, wanted = _labels_of(fitted, term), np.ones(len(spec.group_labels(term.name)), dtype=bool)
    if not len(wanted):
        raise NotApplicableError(f"This model knows no {term.name}. Give it some with calibrate().")
    for name, own in labels.items():
        if isinstance(at, Mapping) and name in at:
            wanted &= np.isin(own.codes, _codes_of(name, at[name], own.levels))
    if not wanted.any():
        raise OptionError(f"No {term.name} has all the labels in {keyword('at')}.")
    codes = np.flatnonzero(wanted)
    return Groups(term, spec.formula.groups.index(term), codes, {name: own[codes] for name, own in labels.items()})


def at_modes(fitted: Fitted, rows: Predictors) -> Floats:
    """The linear predictor with the effects that `group_effects` gives. A group that is not known has none."""
    shares = fitted.uncertainty.shares(on_link=True)
    return np.asarray(sum(share.weight * at_modes_of(share, rows) for share in shares))


def at_modes_of(share: Share, rows: Predictors) -> Floats:
    """The same under one model."""
    own, estimate = share.own_rows(rows), share.uncertainty.estimate
    eta = own.design.times(estimate.coef, own.offset)
    for term, group in zip(own.groups, estimate.groups, strict=True):
        eta += np.einsum("an,na->n", term.effects, np.pad(group.mode, ((0, 1), (0, 0)))[term.codes])
    return eta


def whose_words(fitted: Fitted, question: Question) -> list[str]:
    """The question in words, where the target "group" is every group in turn."""
    words = question.words(fitted)
    return ["with each group's own effects", *words[1:]] if question.target == "group" else words


def _codes_of(name: str, given: Any, levels: tuple[str, ...]) -> Ints:
    values = tuple(map(label, given if pd.api.types.is_list_like(given) else [given]))
    codes = Factor(np.arange(len(values), dtype=np.int32), values).on_levels(levels).codes
    if (codes < 0).any():
        raise OptionError(
            f"The model knows no {name} {quoted(values[np.argmin(codes)])}. It knows {listing(map(quoted, levels))}."
        )
    return codes.astype(np.intp)
