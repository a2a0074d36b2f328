"""What the rows say of each group's effects, given the model's parameters."""

from dataclasses import dataclass

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate
from logitlab.numerics.links import Link


@dataclass(frozen=True)
class Posterior:
    """The groups' posteriors, in a form that can be saved without the rows."""


def find_posterior(sample: Sample, link: Link, estimate: Estimate) -> Posterior:
    raise NotImplementedError
