"""`Averaged`: several fits of the same rows with their weights, which the engine treats as one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from logitlab.design.joint import JointSpec
from logitlab.errors import Note
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.families.family import Family
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.mixture import Component, MixtureUncertainty


class Member(NamedTuple):
    """A model of an average. `score` is its information criterion, from which its `weight` comes."""

    name: str
    fitted: Fitted
    score: float
    weight: float


@dataclass(frozen=True, eq=False)
class Averaged(Fitted):
    """Its design holds the columns of all its `members`, and its options and family are those of the member with
    most weight.

    Its estimate has the mean coefficients, but no covariance: every error comes from the members.
    """

    spec: JointSpec
    members: tuple[Member, ...] = field(kw_only=True)
    criterion: str = field(kw_only=True)

    @staticmethod
    def of(members: Sequence[Member], criterion: str, notes: tuple[Note, ...] = ()) -> "Averaged":
        spec = JointSpec.of([member.fitted.spec for member in members])
        coef, groups = np.zeros(len(spec.names)), dict[int, GroupEstimate]()
        for member, place in zip(members, spec.places, strict=True):
            coef += member.weight * place.coefficients(member.fitted.estimate.coef[None])[0]
            groups |= zip(place.groups, member.fitted.estimate.groups, strict=True)
        in_order = tuple(groups[term] for term in sorted(groups))
        estimate = Estimate(coef, np.zeros((len(coef), 0)), None, 0, groups=in_order)
        best = _heaviest(members)
        return Averaged(spec, best.response, best.options, estimate, notes, members=tuple(members), criterion=criterion)

    @property
    def family(self) -> Family:
        return _heaviest(self.members).family

    @property
    def uncertainty(self) -> MixtureUncertainty:
        components = [
            Component(member.weight, member.fitted.uncertainty, place)
            for member, place in zip(self.members, self.spec.places, strict=True)
        ]
        return MixtureUncertainty(self.estimate, self.link, components)

    def without_rows(self) -> "Averaged":
        members = tuple(member._replace(fitted=member.fitted.without_rows()) for member in self.members)
        return replace(self, data=None, members=members)


def _heaviest(members: Sequence[Member]) -> Fitted:
    return max(members, key=lambda member: member.weight).fitted
