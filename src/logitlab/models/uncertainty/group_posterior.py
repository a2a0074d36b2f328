"""What the rows say of each group's effects, given the model's parameters, in a form that needs no rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from logitlab.design.sample import Sample
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.uncertainty.conditional import Conditional
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.groups.sites import LONGEST_STEP
from logitlab.numerics.groups.tabulated import Tabulated, tabulate
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.outcome import Outcome

# These keep a variance finite where a group has no rows, or none that bear on one of its effects.
_NO_INFORMATION, _RIDGE = 1e-100, 1e-12


@dataclass(frozen=True)
class TermPosterior:
    """One term's `mean` (groups × q) and `covariance` (groups × q × q).

    `drift` (groups × q × m) is how the mean moves along each column of the estimate's root. It is what makes a
    group's effect fall when the intercept rises. `information` (groups × q × q) is that of each group's own rows.
    """

    mean: Floats
    covariance: Floats
    drift: Floats
    information: Floats

    def __post_init__(self) -> None:
        shape = self.mean.shape
        shaped = len(shape) == 2 and self.covariance.shape == (*shape, shape[1]) and self.drift.shape[:-1] == shape
        finite = all(np.isfinite(own).all() for own in (self.mean, self.covariance, self.information))
        if not (shaped and finite and self.information.shape == self.covariance.shape):
            raise ValueError("a posterior is malformed")

    def unpooled_variance(self, codes: Codes, effects: Floats) -> Floats:
        """Of these groups' effects (q × n), if each group's rows were all that was known. It is huge without rows."""
        scales = np.sqrt(np.maximum(np.einsum("gaa->ga", self.information), _NO_INFORMATION))
        standard = self.information / scales[:, :, None] / scales[:, None] + _RIDGE * np.eye(len(effects))
        loadings = effects.T / scales[codes]
        return np.asarray(np.einsum("na,nab,nb->n", loadings, np.linalg.inv(standard)[codes], loadings))

    def followed_by(self, other: "TermPosterior") -> "TermPosterior":
        return TermPosterior(
            np.concatenate([self.mean, other.mean]),
            np.concatenate([self.covariance, other.covariance]),
            np.concatenate([self.drift, other.drift]),
            np.concatenate([self.information, other.information]),
        )

    def take(self, index: Ints) -> "TermPosterior":
        return TermPosterior(self.mean[index], self.covariance[index], self.drift[index], self.information[index])


@dataclass(frozen=True)
class Pairs:
    """For two terms, the codes of the groups that share a row (2 × pairs), and their effects' covariances."""

    codes: Floats
    covariance: Floats

    def __post_init__(self) -> None:
        shaped = self.covariance.ndim == 3 and self.codes.shape == (2, len(self.covariance))
        if not (shaped and (self.codes >= 0).all() and np.isfinite(self.covariance).all()):
            raise ValueError("a posterior is malformed")

    def between(self, first: Codes, second: Codes) -> Floats:
        """The covariance for these codes. Groups that share no row are taken as uncorrelated."""
        known = pd.Index(_keys(*self.codes))
        padded = np.concatenate([self.covariance, np.zeros((1, *self.covariance.shape[1:]))])
        return np.asarray(padded[known.get_indexer(_keys(first, second))])


def _keys(first: Floats | Codes, second: Floats | Codes) -> Ints:
    return np.asarray((first.astype(np.int64) << 32) + second.astype(np.int64))


@dataclass(frozen=True)
class Posterior:
    """The posteriors of all known groups; empty if none is known.

    `pairs` follows the combinations of two terms. With a single effect, `table` has each group's whole density.
    """

    terms: tuple[TermPosterior, ...] = ()
    pairs: tuple[Pairs, ...] = ()
    table: Tabulated | None = None

    def __post_init__(self) -> None:
        shapes = [(a.mean.shape[1], b.mean.shape[1]) for a, b in combinations(self.terms, 2)]
        single = self.table is None or [term.mean.shape for term in self.terms] == [(len(self.table.start), 1)]
        distinct = all(len(np.unique(_keys(*pairs.codes))) == pairs.codes.shape[1] for pairs in self.pairs)
        if not (single and distinct and shapes == [pairs.covariance.shape[1:] for pairs in self.pairs]):
            raise ValueError("a posterior is malformed")

    def suits(self, estimate: Estimate, sizes: Sequence[int]) -> bool:
        """Whether it has the shape that this estimate and these numbers of groups call for."""
        shapes = [
            (size, len(g.factor), estimate.root.shape[1]) for size, g in zip(sizes, estimate.groups, strict=False)
        ]
        return [term.drift.shape for term in self.terms] == shapes if self.terms else not any(sizes)

    def pairs_of(self, first: int, second: int) -> Pairs:
        return self.pairs[list(combinations(range(len(self.terms)), 2)).index((first, second))]

    def extended(self, sizes: Sequence[int], link: Link, estimate: Estimate) -> "Posterior":
        """With further groups that have the prior, up to these numbers. Code -1 then finds the prior too."""
        prior = _prior(link, estimate)
        if not self.terms:
            return prior._at([np.zeros(size, np.intp) for size in sizes])
        places = [np.minimum(np.arange(size), len(term.mean)) for size, term in zip(sizes, self.terms, strict=True)]
        return self._followed_by(prior)._at(places)

    def _followed_by(self, other: "Posterior") -> "Posterior":
        terms = tuple(own.followed_by(more) for own, more in zip(self.terms, other.terms, strict=True))
        return Posterior(terms, self.pairs, self.table and other.table and self.table.followed_by(other.table))

    def _at(self, places: Sequence[Ints]) -> "Posterior":
        terms = tuple(term.take(index) for term, index in zip(self.terms, places, strict=True))
        return Posterior(terms, self.pairs, self.table and self.table.take(places[0]))

    def updated(self, conditional: Conditional) -> "Posterior":
        """With the groups that `conditional` has rows for replaced by what those rows say."""
        found, places = _posterior_of(conditional), [np.arange(len(term.mean)) for term in self.terms]
        for index, used in zip(places, conditional.used, strict=True):
            index[used] = len(index) + np.arange(len(used))
        pairs = []
        for (first, second), old, new in zip(combinations(conditional.used, 2), self.pairs, found.pairs, strict=True):
            kept = ~(np.isin(old.codes[0], first) | np.isin(old.codes[1], second))
            pairs.append(
                Pairs(np.hstack([old.codes[:, kept], new.codes]), np.vstack([old.covariance[kept], new.covariance]))
            )
        return replace(self._followed_by(found)._at(places), pairs=tuple(pairs))


def find_posterior(sample: Sample, outcome: Outcome, estimate: Estimate) -> Posterior:
    """The posterior of every group, which is the prior where a group has no rows."""
    prior = Posterior().extended([group.size for group in sample.groups], outcome.link, estimate)
    return prior.updated(Conditional(sample, outcome, estimate))


def _is_single(estimate: Estimate) -> bool:
    return len(estimate.groups) == 1 and estimate.groups[0].factor.size == 1 and estimate.groups[0].factor[0, 0] > 0


def _posterior_of(conditional: Conditional) -> Posterior:
    """For the groups that have rows. The pairs keep the codes of the whole model."""
    table, terms = None, range(len(conditional.used))
    if _is_single(conditional.estimate):
        table = conditional.tabulated()
    else:
        conditional.propagate()
    parts = [
        TermPosterior(
            conditional.mean(term), conditional.covariance(term, term)[1], drift, conditional.information(term)
        )
        for term, drift in zip(terms, conditional.drifts(), strict=True)
    ]
    pairs = (conditional.covariance(*both) for both in combinations(terms, 2))
    return Posterior(
        tuple(parts), tuple(Pairs(codes.astype(np.float64), covariance) for codes, covariance in pairs), table
    )


def _prior(link: Link, estimate: Estimate) -> Posterior:
    """One group of each term, of which nothing is known."""

    def term(group: GroupEstimate) -> TermPosterior:
        width = len(group.factor)
        drift = np.zeros((1, width, estimate.root.shape[1]))
        return TermPosterior(np.zeros((1, width)), group.covariance[None], drift, np.zeros((1, width, width)))

    table, widths = None, [len(group.factor) for group in estimate.groups]
    if _is_single(estimate):
        sd = estimate.groups[0].factor[0]
        table = tabulate(lambda u: -0.5 * (u / sd) ** 2, np.zeros(1), sd, np.array([LONGEST_STEP[link.name]]))
    pairs = tuple(Pairs(np.empty((2, 0)), np.empty((0, *shape))) for shape in combinations(widths, 2))
    return Posterior(tuple(map(term, estimate.groups)), pairs, table)
