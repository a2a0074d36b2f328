"""Matching priors to a model's columns, and finding the centres and divisors that they refer to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import DesignSpec, Grouping
from logitlab.errors import NotApplicableError, OptionError, listing, quoted, suggestion
from logitlab.models.priors.distributions import Law, Prior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.matrix import Design


@dataclass(frozen=True)
class PriorsUsed:
    """One prior for each coefficient and for each group term's each SD, with its centre and divisor filled in."""

    coef: tuple[Law, ...]
    sds: tuple[tuple[Law, ...], ...]
    correlation: float


def scaling_of(laws: Sequence[Law]) -> Floats:
    """The matrix that takes the user's coefficients to those of the centred and divided columns."""
    matrix = np.diag([law.divisor or 1.0 for law in laws])
    matrix[0] += [law.centre or 0.0 for law in laws]
    return matrix


def match_priors(prior: Prior, sample: Sample, spec: DesignSpec | None) -> PriorsUsed:
    # Each trial counts once, so that counts, frequencies and the rows written out all give the same priors.
    weights = sample.weighted(sample.trials)
    laws = [prior.intercept] * sample.intercept + [prior.slopes] * (sample.design.width - sample.intercept)
    for column, law in _named(prior, spec):
        laws[column] = law
    sds = tuple(_for_effects(prior.sd, group, weights) for group in sample.groups)
    return PriorsUsed(_completed(laws, sample.design, sample.intercept, weights), sds, prior.correlation)


def _named(prior: Prior, spec: DesignSpec | None) -> Iterator[tuple[int, Law]]:
    """Whole terms come first, so that a prior for one of their coefficients wins."""
    if not prior.terms:
        return
    if spec is None:
        raise NotApplicableError("A fit with priors for single terms cannot be repeated with other terms.")
    known = {term.label: spec.columns_of(term).tolist() for term in spec.terms}
    known |= {name: [] for name in spec.aliased} | {name: [column] for column, name in enumerate(spec.names)}
    squeezed = {name.replace(" ", ""): columns for name, columns in known.items()}
    found = []
    for name, law in prior.terms.items():
        columns = known.get(name, squeezed.get(name.replace(" ", "")))
        if columns is None:
            raise OptionError(
                f"prior= names {quoted(name)}, which is not in the model.{suggestion(name, known)} "
                f"It has {listing(map(quoted, known), most=10)}."
            )
        found.append((columns, law))
    for columns, law in sorted(found, key=lambda item: -len(item[0])):
        yield from ((column, law) for column in columns)


def _for_effects(law: Law, group: Grouping, weights: Floats) -> tuple[Law, ...]:
    intercept = bool((group.effects[0] == 1).all())
    law = law if intercept else replace(law, centre=None)
    return _completed([law] * len(group.effects), Design.of(group.effects), intercept, weights)


def _completed(laws: Sequence[Law], design: Design, intercept: bool, weights: Floats) -> tuple[Law, ...]:
    """Without an intercept to take up the shift, centring would change the model, so there is none."""
    if not intercept and any(law.centre for law in laws):
        raise OptionError("A prior's centre= needs a model with an intercept. Leave it out, or keep the intercept.")
    centres, divisors = design.transposed_times(weights) / weights.sum() * intercept, np.ones(design.width)
    for column, values in zip(design.positions, design.dense, strict=True):
        divisors[column] = _divisor(values, weights)
    completed = [
        replace(law, centre=centre if law.centre is None else law.centre, divisor=law.divisor or divisor)
        for law, centre, divisor in zip(laws, centres, divisors, strict=True)
    ]
    if intercept:
        completed[0] = replace(laws[0], centre=0.0, divisor=1.0)
    return tuple(completed)


def _divisor(values: Floats, weights: Floats) -> float:
    low, high, total = values.min(), values.max(), weights.sum()
    if ((values == low) | (values == high)).all():
        return float(high - low or abs(high) or 1.0)
    squares = weights @ ((values - weights @ values / total) / (high - low)) ** 2
    # Weights that sum to less than two are shares, and have no n - 1.
    return float(2 * (high - low) * np.sqrt(squares / (total - 1 if total >= 2 else total)))
