"""Random draws of a model's parameters and of its groups' effects, for simulations and projections."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitlab.design.spec import Grouping, Predictors
from logitlab.models.draws import pooled
from logitlab.models.estimate import Estimate
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import compacted
from logitlab.numerics.groups.effects import add_effects
from logitlab.numerics.linalg.matrix import Design


class DrawnEffects(NamedTuple):
    """For each term, the effects of the groups used (replicates × groups × q).

    `deviations` are the known groups' parts of them that a sampler's `corrections` apply to.
    """

    values: list[Floats]
    deviations: list[Floats]


class Sampler(ABC):
    """The joint distribution of the parameters and of the effects of the groups in some rows.

    For each term, `used` lists the groups that have rows, and `places` gives each row's place among those. The first
    of them are `known` to the model, unless the target is the population.
    """

    def __init__(self, estimate: Estimate, groups: Sequence[Grouping], target: str) -> None:
        self._estimate, self.groups, self._target = estimate, groups, target
        compact = [compacted(group.codes, group.size) for group in groups]
        self.used, self.places = [used for used, _ in compact], [places.astype(np.intp) for _, places in compact]
        sizes = [0 if target == "population" else len(group.mode) for group in estimate.groups]
        self.known = [used[used < size] for used, size in zip(self.used, sizes, strict=False)]
        # For each row, the share by which its deviations must grow to have the posterior's variance.
        self.corrections: Floats | None = None

    @abstractmethod
    def for_groups(self, groups: Sequence[Grouping]) -> "Sampler": ...

    @abstractmethod
    def parameters(self, random: np.random.Generator, count: int, design: Design | None = None) -> Floats:
        """One row a replicate, which only this sampler can read. Limits will be for the rows of the `design`."""

    @abstractmethod
    def coefficients(self, parameters: Floats) -> Floats: ...

    @abstractmethod
    def effects(self, parameters: Floats, random: np.random.Generator) -> DrawnEffects: ...

    def _of_new_groups(self, term: int, factors: Floats, random: np.random.Generator) -> Floats:
        count = len(self.used[term]) - len(self.known[term])
        return np.asarray(random.standard_normal((len(factors), count, factors.shape[1])) @ factors.mT)


class DrawnSampler(Sampler):
    """A replicate is one of the posterior's draws. None is used twice before it must be."""

    def __init__(self, estimate: Estimate, groups: Sequence[Grouping], target: str) -> None:
        super().__init__(estimate, groups, target)
        assert estimate.draws is not None
        self._draws = estimate.draws

    def for_groups(self, groups: Sequence[Grouping]) -> Sampler:
        return DrawnSampler(self._estimate, groups, self._target)

    def parameters(self, random: np.random.Generator, count: int, design: Design | None = None) -> Floats:
        return np.resize(random.permutation(self._draws.count), count).astype(np.float64)

    def coefficients(self, parameters: Floats) -> Floats:
        return pooled(self._draws.coef)[parameters.astype(np.intp)]

    def effects(self, parameters: Floats, random: np.random.Generator) -> DrawnEffects:
        picks, values = parameters.astype(np.intp), []
        for term, known in enumerate(self.known):
            new = self._of_new_groups(term, pooled(self._draws.factors[term])[picks], random)
            values.append(np.concatenate([pooled(self._draws.effects[term])[picks[:, None], known], new], axis=1))
        return DrawnEffects(values, [])


class Replicates:
    """Some draws from a sampler. A group keeps its effects in all rows, and one that appears later gets its own."""

    def __init__(self, sampler: Sampler, parameters: Floats, random: np.random.Generator) -> None:
        self._sampler, self._random, self._parameters = sampler, random, parameters
        self._coef, self._used = sampler.coefficients(parameters), list(sampler.used)
        self._effects = sampler.effects(parameters, random)

    def linear_predictors(self, predictors: Predictors) -> Floats:
        """Replicates × rows."""
        sampler, design = self._sampler, predictors.design
        eta = _fixed_parts(self._coef, design)
        if predictors.offset is not None:
            eta += predictors.offset
        own_rows = predictors.groups is sampler.groups
        for term in range(len(sampler.groups)):
            places = sampler.places[term] if own_rows else self._places(term, predictors.groups)
            covariates = np.require(predictors.groups[term].effects, None, ["C", "W"])
            add_effects(np.ascontiguousarray(self._effects.values[term]), places, covariates, eta)
            if own_rows and sampler.corrections is not None:
                add_effects(self._effects.deviations[term], places, covariates * sampler.corrections, eta)
        return eta

    def _places(self, term: int, groups: Sequence[Grouping]) -> Ints:
        """The place of each row's group among those that have effects, which are drawn now for any that lack them."""
        place = np.full(groups[term].size, -1, np.intp)
        place[self._used[term]] = np.arange(len(self._used[term]))
        if place[groups[term].codes].min(initial=0) < 0:
            sampler, values = self._sampler.for_groups(groups), self._effects.values
            lacking = place[sampler.used[term]] < 0
            place[sampler.used[term][lacking]] = len(self._used[term]) + np.arange(lacking.sum())
            self._used[term] = np.append(self._used[term], sampler.used[term][lacking])
            added = sampler.effects(self._parameters, self._random).values[term][:, lacking]
            values[term] = np.hstack([values[term], added])
        return place[groups[term].codes]


def _fixed_parts(coef: Floats, design: Design) -> Floats:
    """Replicates × rows."""
    if (coef == coef[0]).all():
        return np.tile(design.times(coef[0]), (len(coef), 1))
    eta: Floats = np.einsum("rj,jn->rn", coef[:, design.positions], design.dense, order="C")
    for codes in design.codes:
        eta += np.pad(coef, ((0, 0), (0, 1))).take(codes, axis=1)  # The code -1 finds the zero.
    return eta
