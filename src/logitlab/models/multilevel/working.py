"""The linear mixed model that a fit with group terms resembles near its estimate, in which REML has closed forms.

Its rows have the variance V = 1/W + ZΩZ', where W is their information at the groups' predicted effects. Only the
variances of terms with few groups are unknown in it. Those of the other terms are taken as they were estimated.
A free dispersion or a family's precision may be unknown too. A model without group terms then has only that precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import linalg

from logitlab.design.spec import Grouping
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.multilevel.row_variance import RowVariance, free_dispersion, has_few_rows, row_variance
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.groups.cells import compacted, find_cells
from logitlab.numerics.groups.effects import arrange_effects
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.linalg.semidefinite import cells, clipped_root

# With this many more groups than coefficients, plain 95% limits lose under one point of their coverage.
MANY_GROUPS = 80
# The effects of the terms with few groups are handled as one dense matrix, of at most this size.
_MOST_EFFECTS = 1500
# An eigenvalue below this share of the largest is rounding.
_ROUNDING = 1e-12
# A variance is on the boundary if it is below this, in units of the sampling variance of an average group.
_NO_VARIANCE = 1e-8


class Term(NamedTuple):
    """A group term, at this `place` in the formula. Its `covariates` (q × rows) are `mixing` times the user's, such
    that an average group's information is the identity. `factor` is a root of the covariance of their effects."""

    place: int
    codes: Codes
    groups: int
    covariates: Floats
    mixing: Floats
    factor: Floats

    @property
    def size(self) -> int:
        return self.groups * len(self.factor)

    @property
    def unmixing(self) -> Floats:
        """What takes the user's effects to these."""
        return np.asarray(np.linalg.inv(self.mixing.T))


@dataclass(frozen=True)
class WorkingModel:
    """`gram` is [X Z]'U⁻¹[X Z], where Z belongs to the `terms` with few groups, and U is V without them.

    X is in working coordinates, and Z runs term by term and then group by group. `scores` is Z'V⁻¹ times the
    residuals. The variance parameters are the lower triangles of the terms' covariances. `rows` is there if
    the rows' own variance is a further one.
    """

    terms: tuple[Term, ...]
    gram: Floats
    scores: Floats
    rows: RowVariance | None = None

    @property
    def width(self) -> int:
        return len(self.gram) - len(self.scores)

    @property
    def spans(self) -> list[slice]:
        """Where each term lies among the effects."""
        return _one_after_another([term.size for term in self.terms])

    @property
    def parameter_spans(self) -> list[slice]:
        """Where each term lies among the variance parameters."""
        return _one_after_another([len(cells(len(term.factor))) for term in self.terms])

    def products(self, factors: Sequence[Floats] | None = None) -> Floats:
        """[X Z]'V⁻¹[X Z], at the estimate or with these roots of the terms' covariances."""
        if not self.terms:
            return self.gram
        factors = [term.factor for term in self.terms] if factors is None else factors

        def loaded(by_effect: Floats) -> Floats:
            parts = (
                factor.T @ by_effect[span].reshape(term.groups, len(factor), -1)
                for term, factor, span in zip(self.terms, factors, self.spans, strict=True)
            )
            return np.concatenate([part.reshape(-1, by_effect.shape[1]) for part in parts])

        shared = loaded(self.gram[self.width :])
        precision = np.eye(len(shared)) + loaded(shared[:, self.width :].T)
        return np.asarray(self.gram - shared.T @ np.linalg.solve(precision, shared))

    def covariance(self) -> Floats:
        """Ω, with zeros in the places of X."""
        blocks = [np.kron(np.eye(term.groups), term.factor @ term.factor.T) for term in self.terms]
        return np.asarray(linalg.block_diag(np.zeros((self.width, self.width)), *blocks))

    def traces(self, of_effects: Floats) -> Floats:
        """tr(M dΩ) for each variance parameter, where M (effects × effects) is `of_effects`."""
        parts = [np.empty(0)]
        for term, span in zip(self.terms, self.spans, strict=True):
            size = len(term.factor)
            summed = np.einsum("gagb->ab", of_effects[span, span].reshape(term.groups, size, term.groups, size))
            parts.append(np.sum(cells(size) * summed, axis=(1, 2)))
        return np.concatenate(parts)

    def restriction(self, factors: Sequence[Floats]) -> float:
        """What REML adds to the log-likelihood, at these roots of every term's covariance in the user's units."""
        products = self.products([term.unmixing @ factors[term.place] for term in self.terms])
        return -float(np.linalg.slogdet(products[: self.width, : self.width]).logabsdet) / 2

    def by_parameter(self, by_effect: Floats) -> Floats:
        """U'(dΩ)U for each variance parameter, where U (effects × m) is `by_effect`."""
        parts = []
        for term, span in zip(self.terms, self.spans, strict=True):
            own = by_effect[span].reshape(term.groups, len(term.factor), -1)
            for a, b in zip(*np.tril_indices(len(term.factor)), strict=True):
                product = own[:, a].T @ own[:, b]
                parts.append(product if a == b else product + product.T)
        return np.reshape(parts, (-1, by_effect.shape[1], by_effect.shape[1]))

    def information(self, products: Floats) -> Floats:
        """The expected information on the variance parameters: ½ tr(P dΩ P dΩ), with the effects' `products` P."""
        spans, parameters = self.spans, self.parameter_spans
        information = np.empty((parameters[-1].stop if parameters else 0,) * 2)
        for s, t in combinations_with_replacement(range(len(self.terms)), 2):
            first, second = self.terms[s], self.terms[t]
            p, q = len(first.factor), len(second.factor)
            block = products[spans[s], spans[t]].reshape(first.groups, p, second.groups, q)
            pairs = block.transpose(1, 3, 0, 2).reshape(p * q, -1)
            sums = (pairs @ pairs.T).reshape(p, q, p, q).transpose(0, 2, 1, 3).reshape(p * p, q * q)
            own = cells(p).reshape(-1, p * p) @ sums @ cells(q).reshape(-1, q * q).T / 2
            information[parameters[s], parameters[t]], information[parameters[t], parameters[s]] = own, own.T
        return information

    def boundary_score(self, products: Floats) -> Floats:
        """The slope of the log-likelihood in the variance parameters. The fit has made it zero, except where a
        variance would have gone below zero."""
        parts = [np.empty(0)]
        for term, span in zip(self.terms, self.spans, strict=True):
            size = len(term.factor)
            values, vectors = np.linalg.eigh(term.factor @ term.factor.T)
            absent, slope = vectors[:, values < _NO_VARIANCE], np.zeros((size, size))
            if absent.size:
                scores = self.scores[span].reshape(term.groups, size)
                expected = np.einsum("gagb->ab", products[span, span].reshape(term.groups, size, term.groups, size))
                shortfall = absent @ clipped_root(absent.T @ (expected - scores.T @ scores) @ absent / 2)
                slope = -shortfall @ shortfall.T
            parts.append(np.sum(cells(size) * slope, axis=(1, 2)))
        return np.concatenate(parts)


def _one_after_another(sizes: Sequence[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def generalized_root(information: Floats, least: float | None = None) -> Floats:
    """A root of the inverse, with a column of zeros for each direction whose information is below `least`."""
    values, vectors = np.linalg.eigh(information)
    known = values > (_ROUNDING * values[-1] if least is None else least)
    return np.asarray(vectors / np.sqrt(np.where(known, values, np.inf)))


def linearize(problem: Problem, estimate: Estimate) -> WorkingModel | None:
    """None if no term has few groups, and no precision rests on few rows."""
    problem = problem.near(estimate.coef)
    sample, design = problem.sample, problem.basis.design
    places = _with_few_groups(sample.groups, design.width)
    # A term with many groups has more rows still, and would take up most of their variance.
    with_rows = len(places) == len(sample.groups) and has_few_rows(problem)
    if not places and not with_rows:
        return None
    eta = sample.design.times(estimate.coef, sample.offset)
    for rows, group in zip(sample.groups, estimate.groups, strict=True):
        eta += np.einsum("an,an->n", rows.effects, group.mode.T.take(rows.codes, axis=1))
    at_modes = problem.outcome.row_terms(eta)
    weights, scores = np.maximum(at_modes.information, 0.0) / estimate.dispersion, at_modes.score / estimate.dispersion
    terms = [_term(place, sample.groups[place], group, weights) for place, group in enumerate(estimate.groups)]
    few, many = [terms[place] for place in places], [term for term in terms if term.place not in places]
    gram = _gram(design, few, weights)
    if many:
        gram -= _absorbed(design, few, many, weights)
    sums = [np.transpose([np.bincount(term.codes, own * scores) for own in term.covariates]).ravel() for term in few]
    of_rows = row_variance(problem, eta, at_modes, partial(_gram, design, few)) if with_rows else None
    if problem.quasi and not many:
        of_rows = free_dispersion(problem, gram)
    if not few and of_rows is None:
        return None
    if estimate.smoothing is not None:
        gram[: design.width, : design.width] += np.diag(estimate.smoothing.penalty / estimate.dispersion)
    return WorkingModel(tuple(few), gram, np.concatenate([np.empty(0), *sums]), of_rows)


def _with_few_groups(groupings: Sequence[Grouping], width: int) -> list[int]:
    counts = [int(np.count_nonzero(np.bincount(rows.codes))) for rows in groupings]
    places, effects = [], 0
    for place in sorted(range(len(counts)), key=counts.__getitem__):
        effects += counts[place] * len(groupings[place].effects)
        if counts[place] < MANY_GROUPS + width and effects <= _MOST_EFFECTS:
            places.append(place)
    return sorted(places)


def _term(place: int, rows: Grouping, group: GroupEstimate, weights: Floats) -> Term:
    used, codes = compacted(rows.codes, rows.size)
    upper = np.linalg.qr((rows.effects * np.sqrt(weights / len(used))).T, mode="r")
    mixing = np.linalg.inv(upper).T
    return Term(place, codes, len(used), mixing @ rows.effects, mixing, upper @ group.factor)


def _with_design(design: Design, term: Term, weights: Floats) -> Floats:
    """Z'WX for one term."""
    sums = [design.sums_by(term.codes, term.groups, own * weights) for own in term.covariates]
    return np.stack(sums, axis=1).reshape(term.size, design.width)


def _between(first: Term, second: Term, weights: Floats) -> Floats:
    """Z'WZ for two terms."""
    pairs, count = first.codes.astype(np.intp) * second.groups + second.codes, first.groups * second.groups
    sums = np.array([[np.bincount(pairs, a * b * weights, count) for b in second.covariates] for a in first.covariates])
    by_group = sums.reshape(*sums.shape[:2], first.groups, second.groups)
    return by_group.transpose(2, 0, 3, 1).reshape(first.size, second.size)


def _gram(design: Design, terms: Sequence[Term], weights: Floats) -> Floats:
    if not terms:
        return design.gram(weights)
    shared = np.vstack([_with_design(design, term, weights) for term in terms])
    effects = np.vstack([np.hstack([_between(first, second, weights) for second in terms]) for first in terms])
    return np.vstack([np.hstack([design.gram(weights), shared.T]), np.hstack([shared, effects])])


def _absorbed(design: Design, few: Sequence[Term], many: Sequence[Term], weights: Floats) -> Floats:
    """How much of the Gram matrix the effects of the terms with many groups take up."""
    from scipy import sparse

    def columns(terms: Sequence[Term]) -> sparse.csr_array:
        """√W Z"""
        firsts = np.cumsum([0, *(term.size for term in terms)])
        places = np.concatenate(
            [
                first + term.codes * len(term.factor) + np.arange(len(term.factor))[:, None]
                for first, term in zip(firsts, terms, strict=False)
            ]
        )
        values = np.concatenate([term.covariates for term in terms]) * np.sqrt(weights)
        starts = np.arange(0, places.size + 1, len(places))
        return sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), (len(weights), firsts[-1]))

    many = [term._replace(covariates=term.factor.T @ term.covariates) for term in many]
    many.sort(key=lambda term: -term.size)
    sizes = [term.groups for term in many]
    found = find_cells([term.codes for term in many], sizes)
    effects = arrange_effects(found, sizes, [len(term.factor) for term in many])
    in_order = slice(None) if found.order is None else found.order
    values = np.ascontiguousarray(np.concatenate([term.covariates for term in many])[:, in_order])
    factor = effects.precision(values, weights[in_order], np.empty(len(weights)))
    effects.pattern.factorize(factor)
    with_design = np.vstack([_with_design(design, term, weights) for term in many])
    shared = sparse.vstack([sparse.csr_array(with_design.T), columns(few).T @ columns(many)], format="csr")
    taken = np.empty((shared.shape[0],) * 2)
    for row, (start, stop) in enumerate(zip(shared.indptr, shared.indptr[1:], strict=False)):
        own = np.zeros(shared.shape[1])
        own[shared.indices[start:stop]] = shared.data[start:stop]
        taken[row] = shared @ effects.pattern.solve(factor, own)
    return taken
