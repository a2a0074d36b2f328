"""Matching priors to a model's columns, and finding the centres and divisors that they refer to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Grouping
from logitlab.errors import NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.priors.distributions import Distribution, Prior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.matrix import Design
from logitlab.wording import listing, quoted, suggestion


@dataclass(frozen=True)
class PriorsUsed:
    """One prior for each coefficient and for each group term's each SD, with its centre and divisor filled in."""

    coef: tuple[Distribution, ...]
    sds: tuple[tuple[Distribution, ...], ...]
    correlation: float


def scaling_of(distributions: Sequence[Distribution]) -> Floats:
    """The matrix that takes the user's coefficients to those of the centred and divided columns."""
    matrix = np.diag([distribution.divisor or 1.0 for distribution in distributions])
    matrix[0] += [distribution.centre or 0.0 for distribution in distributions]
    return matrix


def match_priors(prior: Prior, sample: Sample, spec: DesignSpec | None) -> PriorsUsed:
    # Each trial counts once, so that counts, frequencies and the rows written out all give the same priors.
    weights = sample.weighted(sample.trials)
    distributions = [prior.slopes for _ in range(sample.design.width)]
    if sample.intercept:
        distributions[0] = prior.intercept
    for column, distribution in _named(prior, spec):
        distributions[column] = distribution
    sds = tuple(_for_effects(prior.sd, group, weights) for group in sample.groups)
    return PriorsUsed(_completed(distributions, sample.design, sample.intercept, weights), sds, prior.correlation)


def _named(prior: Prior, spec: DesignSpec | None) -> Iterator[tuple[int, Distribution]]:
    """Whole terms come first, so that a prior for one of their coefficients wins."""
    if not prior.terms:
        return
    if spec is None:
        raise NotApplicableError("A fit with priors for single terms cannot be repeated with other terms.")
    known = {term.label: spec.columns_of(term).tolist() for term in spec.terms}
    known |= {name: [] for name in spec.aliased} | {name: [column] for column, name in enumerate(spec.names)}
    squeezed = {name.replace(" ", ""): columns for name, columns in known.items()}
    found = []
    for name, distribution in prior.terms.items():
        columns = known.get(name, squeezed.get(name.replace(" ", "")))
        if columns is None:
            raise OptionError(
                f"{keyword('prior')} names {quoted(name)}, which is not in the model.{suggestion(name, known)} It has "
                f"{listing(map(quoted, known), most=10)}."
            )
        found.append((columns, distribution))
    for columns, distribution in sorted(found, key=lambda item: -len(item[0])):
        yield from ((column, distribution) for column in columns)


def _for_effects(distribution: Distribution, group: Grouping, weights: Floats) -> tuple[Distribution, ...]:
    intercept = bool((group.effects[0] == 1).all())
    distribution = distribution if intercept else replace(distribution, centre=None)
    return _completed([distribution] * len(group.effects), Design.of(group.effects), intercept, weights)


def _completed(
    distributions: Sequence[Distribution], design: Design, intercept: bool, weights: Floats
) -> tuple[Distribution, ...]:
    """Without an intercept to take up the shift, centring would change the model, so there is none."""
    if not intercept and any(distribution.centre for distribution in distributions):
        raise OptionError("A prior's centre= needs a model with an intercept. Leave it out, or keep the intercept.")
    centres = design.transposed_times(weights) / weights.sum() if intercept else np.zeros(design.width)
    divisors = np.ones(design.width)
    for column, values in zip(design.positions, design.dense, strict=True):
        divisors[column] = _divisor(values, weights)
    completed = [
        replace(
            distribution,
            centre=centre if distribution.centre is None else distribution.centre,
            divisor=distribution.divisor or divisor,
        )
        for distribution, centre, divisor in zip(distributions, centres, divisors, strict=True)
    ]
    if intercept:
        completed[0] = replace(distributions[0], centre=0.0, divisor=1.0)
    return tuple(completed)


def _divisor(values: Floats, weights: Floats) -> float:
    low, high, total = values.min(), values.max(), weights.sum()
    if ((values == low) | (values == high)).all():
        return float(high - low or abs(high) or 1.0)
    squares = weights @ ((values - weights @ values / total) / (high - low)) ** 2
    # Weights that sum to less than two are shares, and have no n - 1.
    return float(2 * (high - low) * np.sqrt(squares / (total - 1 if total >= 2 else total)))
