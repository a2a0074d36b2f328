"""How a sample's group terms are laid out for the marginal likelihood, and which of them cannot be estimated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.errors import DataError, NotApplicableError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.multilevel.terms import ALIASED, orthonormalize, require_replication
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import compacted, dot, find_cells, lies_within
from logitlab.numerics.groups.effects import Effects, arrange_effects
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.linalg.sparse import MOST_DENSE, TooDenseError
from logitlab.wording import counted, listing

# Up to this SD on the link scale, a change of 1 is neither huge nor negligible.
_ORDINARY_SD = 10.0


@dataclass(frozen=True)
class Block:
    """One group term. Its working covariates are `mixing` times the user's, and are orthonormal.

    `effects` are its places among a row's effects, and `entries` (q × q) those of its loadings in a point.
    `used` lists the groups that have rows, `codes` gives each cell's place among those, and `mixed` says how
    many have both outcomes.
    """

    grouping: Grouping
    mixing: Floats
    effects: range
    entries: Ints
    used: Ints
    codes: Ints
    mixed: int


@dataclass(frozen=True)
class Layout:
    """The marginal likelihood, the group terms in the formula's order, and the family, whose parameters end a point.

    With smooths, half the sum of `penalty` times the squared coefficients is taken off the likelihood.
    """

    marginal: Marginal
    blocks: tuple[Block, ...]
    family: Family
    penalty: Floats | None = None

    def criterion(self, point: Floats, nodes: int) -> tuple[float, Floats]:
        """The marginal log-likelihood less any penalty, and its gradient."""
        value, gradient = self.marginal(point, nodes)
        if self.penalty is None:
            return value, gradient
        pull = np.pad(self.penalty, (0, len(point) - self.width)) * point
        return value - float(pull @ point) / 2, gradient - pull

    def rough_information(self) -> Floats:
        """That of the criterion at the last point, with which to start a search."""
        information = self.marginal.rough_information()
        if self.penalty is not None:
            information[: self.width, : self.width] += np.diag(self.penalty)
        return information

    @property
    def width(self) -> int:
        return self.marginal.design.width

    @property
    def size(self) -> int:
        return self.marginal.first_own + len(self.family.parameters)

    @property
    def own(self) -> Ints:
        """The places in a point of the family's parameters."""
        return np.arange(self.marginal.first_own, self.size)

    def with_family(self, estimate: Estimate, point: Floats, root: Floats) -> Estimate:
        """The estimate with the family's parameters from this point, and from this root of its covariance."""
        return estimate.with_family(self.family.names, point[self.own], root[self.own])

    @property
    def free(self) -> Ints:
        """The places in a point of the parameters: the coefficients, the lower triangles, and the family's own."""
        triangles = [block.entries[np.tri(len(block.entries), dtype=bool)] for block in self.blocks]
        return np.concatenate([np.arange(self.width), *triangles, self.own])

    def scales(self, point: Floats) -> Floats:
        """For each place in a point, a moderate change: 1, unless the term's loadings are already far larger."""
        scales = np.ones(self.size)
        for block in self.blocks:
            scales[block.entries] = max(1.0, np.abs(point[block.entries]).max() / _ORDINARY_SD)
        return scales

    def overlaps(self) -> Floats:
        """For each term, how many times longer its covariate is than what its factor's other terms leave of it."""
        covariates, overlaps = self.marginal.covariates, np.ones(len(self.blocks))
        for place, block in enumerate(self.blocks):
            twins = [
                other for other in self.blocks if other is not block and other.grouping.name == block.grouping.name
            ]
            for other in twins:
                cosine = dot(covariates[block.effects[0]], covariates[other.effects[0]]) / covariates.shape[1]
                if 1 - cosine**2 > ALIASED:
                    overlaps[place] = max(overlaps[place], (1 - cosine**2) ** -0.5)
        return overlaps

    @property
    def diagonals(self) -> Ints:
        return np.concatenate([block.entries.diagonal() for block in self.blocks])


def suits_quadrature(groups: tuple[Grouping, ...]) -> bool:
    """Whether there is one factor with one or two effects, or two intercepts whose groups are nested."""
    effects = sum(len(group.effects) for group in groups)
    if effects > 2 or len({group.name for group in groups}) == 1:
        return effects <= 2
    first, second = (group.codes for group in groups)
    intercepts = all((group.effects == 1).all() for group in groups)
    return intercepts and (lies_within(first, second) or lies_within(second, first))


def arrange_groups(terms: tuple[Grouping, ...]) -> tuple[dict[str, Ints], Effects]:
    """The groups in use of each factor, the one with most effects first, and the numbering of all their effects."""
    factors = {name: compacted(term.codes, term.size) for name, term in {term.name: term for term in terms}.items()}
    widths = {name: sum(len(term.effects) for term in terms if term.name == name) for name in factors}
    names = sorted(factors, key=lambda name: -len(factors[name][0]) * widths[name])
    used = {name: factors[name][0] for name in names}
    sizes = [len(used[name]) for name in names]
    cells = find_cells([factors[name][1] for name in names], sizes)
    try:
        return used, arrange_effects(cells, sizes, [widths[name] for name in names])
    except TooDenseError:
        raise NotApplicableError(
            f"The crossed groups {listing(f'{name} ({len(used[name]):,})' for name in names)} are too many. Beside the "
            f"largest factor, about {MOST_DENSE:,} crossed effects can be fitted. Leave out a group term, merge "
            "groups, or fit a part of the data."
        ) from None


def lay_out(problem: Problem, likelihood: Callable[..., Marginal] = Marginal) -> Layout:
    """Sort the rows and order the effects, the factor with the most first."""
    terms, design = problem.sample.groups, problem.basis.design
    used, effects = arrange_groups(terms)
    names, cells, count = list(used), effects.cells, sum(len(term.effects) for term in terms)
    in_order = slice(None) if cells.order is None else cells.order
    written_out = map(problem.sample.weighted, (problem.sample.events, problem.sample.trials))
    counts = [np.add.reduceat(part[in_order], cells.starts[:-1]) for part in written_out]
    covariates, blocks = np.empty((count, design.rows)), {}
    entries: list[tuple[int, int]] = []
    first = 0
    for place in sorted(range(len(terms)), key=lambda place: names.index(terms[place].name)):
        term = terms[place]
        own, groups = range(first, first + len(term.effects)), cells.groups[names.index(term.name)].astype(np.intp)
        mixing = orthonormalize(term, in_order, covariates[own.start : own.stop])
        places = design.width + len(entries) + np.arange(len(own) ** 2).reshape(len(own), -1)
        mixed = _count_mixed(term, *np.array([np.bincount(groups, part) for part in counts]))
        blocks[place] = Block(term, mixing, own, places, used[term.name], groups, mixed)
        entries += [(covariate, effect) for covariate in own for effect in own]
        first = own.stop
    marginal = problem.marginal(
        lambda outcome: likelihood(design, outcome, effects, covariates, np.array(entries), cells.order)
    )
    return Layout(marginal, tuple(blocks[place] for place in range(len(terms))), problem.family)


def _count_mixed(term: Grouping, events: Floats, trials: Floats) -> int:
    """How many groups have both outcomes; an error where the groups say nothing of a variance."""
    name, mixed = term.name, int(np.count_nonzero((events > 0) & (events < trials)))
    require_replication(name, trials, varied=bool(mixed))
    if not mixed and (term.effects.min(axis=1) >= 0).any():
        raise DataError(
            f"Within each of the {counted(len(trials), 'group')} of {name} the outcome never varies, so the variance "
            f"among them is infinite. Fit one row for each {name} without that group term, or use "
            f"{keyword('method', 'bayes')}."
        )
    return mixed
