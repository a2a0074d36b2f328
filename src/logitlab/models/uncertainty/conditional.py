"""The distribution of the group effects given some rows, with the model's parameters held at their estimates.

A single effect is tabulated as it is. Several get the joint normal distribution of expectation propagation (Minka),
which matches means and variances. The mode and its curvature would not: in small groups the posterior is skewed.
The work is in standard effects v, of which the user's are u = Lv.
"""

from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError
from logitlab.models.estimate import Estimate
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import compacted, find_cells
from logitlab.numerics.groups.effects import arrange_effects
from logitlab.numerics.groups.marginal import Marginal
from logitlab.numerics.groups.propagation import laplace_factors, propagate
from logitlab.numerics.groups.sites import LONGEST_STEP, Sites
from logitlab.numerics.groups.tabulated import Tabulated, add_logliks, tabulate
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_rows

# Propagation removes all but this share of the Laplace approximation's error, which is far within its own.
_REDUCTION, _MOST_SWEEPS = 1e-6, 300
_UNSETTLED = (
    "The groups' effects could not be found from these rows, since the model makes their outcomes all but impossible. "
    "Check the units of the predictors, and which value is the event."
)


class Conditional:
    """A normal distribution of the effects of the groups that have rows, which `used` lists for each term.

    It starts as the Laplace approximation. `propagate` or `tabulated` then makes its moments right.
    """

    def __init__(self, sample: Sample, outcome: Outcome, estimate: Estimate) -> None:
        self.estimate = estimate
        self.used, codes = zip(*(compacted(group.codes, group.size) for group in sample.groups), strict=True)
        order = sorted(range(len(codes)), key=lambda term: -len(self.used[term]))
        sizes, widths = [len(self.used[term]) for term in order], [len(sample.groups[term].effects) for term in order]
        cells = find_cells([codes[term] for term in order], sizes)
        if cells.order is not None:
            sample, outcome = sample.take(cells.order), outcome.take(cells.order)
        self._sample = sample
        self._effects = arrange_effects(replace(cells, order=None), sizes, widths)
        self._values = np.concatenate([estimate.groups[term].factor.T @ sample.groups[term].effects for term in order])
        firsts = np.cumsum([0, *widths])
        self._spans = {term: range(firsts[place], firsts[place + 1]) for place, term in enumerate(order)}
        self.cell_groups = {term: cells.groups[place] for place, term in enumerate(order)}
        self._fixed = sample.design.times(estimate.coef, sample.offset)
        scale = estimate.dispersion  # A quasi-likelihood's rows count for less, in proportion.
        self._outcome = replace(outcome, events=outcome.events / scale, trials=outcome.trials / scale, offset=None)
        self._find_mode()

    def _find_mode(self) -> None:
        count = len(self._values)
        entries = np.repeat(np.arange(count)[:, None], 2, axis=1)
        marginal = Marginal(Design.of(self._fixed[None]), self._outcome, self._effects, self._values, entries)
        if not np.isfinite(marginal(np.ones(count + 1))[0]):
            raise ConvergenceError(_UNSETTLED)
        self._mean, self._inverse = marginal.modes()
        terms = self._outcome.row_terms(self._fixed + self._shifts(self._mean))
        # Each row's mean score, and the precision that it adds to its own linear predictor.
        self._score, self._weight = terms.score.copy(), np.maximum(terms.curvature, 0.0)

    def _shifts(self, vector: Floats) -> Floats:
        return self._effects.add_times(self._values, vector, np.zeros(len(self._fixed)))

    def _gathered(self, by_row: Floats) -> Floats:
        return self._effects.add_transposed_times(self._values, by_row, np.zeros(len(self._mean)))

    def _factor(self) -> Floats:
        factor = self._effects.precision(self._values, self._weight, np.empty(len(self._fixed)))
        self._effects.pattern.factorize(factor)
        return factor

    def propagate(self) -> None:
        """Give the distribution the right means and variances.

        Each trial is a site. Pooled sites would give a wider normal, which overstates the chance of a rare outcome.
        """
        sites = Sites.single(self._outcome, self._effects).at(self._fixed)
        values = sites.shared(self._values)
        found = propagate(sites, values, laplace_factors(sites, values, self._mean), _REDUCTION, _MOST_SWEEPS)
        if found is None:
            raise ConvergenceError(_UNSETTLED)
        self._mean, self._inverse = found.mean, found.inverse
        self._score, self._weight = (
            np.bincount(sites.order, sites.copies * part, len(self._fixed)).astype(np.float64)
            for part in (found.normals.score, found.normals.precision)
        )

    def tabulated(self) -> Tabulated:
        """The density of a single effect, in the user's units. The normal distribution takes on its moments."""
        sd, cells, arrays = float(self.estimate.groups[0].factor[0, 0]), self._effects.cells, self._outcome.arrays
        codes, loading = self.cell_groups[0][cells.cell_of], np.array(self._sample.groups[0].effects[0])

        def log_density(points: Floats) -> Floats:
            out = -0.5 * (points / sd) ** 2

            def part(*rows: int) -> None:
                whole_groups = cells.starts[np.searchsorted(cells.starts, rows)]  # No two threads share a group.
                add_logliks(arrays, self._fixed, loading, codes, points, whole_groups, out)

            over_rows(part, len(codes))
            return out

        longest = np.empty(len(self._mean))
        longest[self.cell_groups[0]] = np.maximum.reduceat(np.abs(loading), cells.starts[:-1])
        longest = LONGEST_STEP[self._outcome.link.name] / np.maximum(longest, 1e-100)
        table = tabulate(log_density, sd * self._mean, sd * np.sqrt(self._inverse), longest)
        mean, variance = table.moments()
        gained, at_mode = np.maximum(sd**2 / variance - 1, 0.0), 1 / self._inverse - 1
        self._weight = self._weight * np.divide(gained, at_mode, out=np.ones(len(mean)), where=at_mode > 1e-6)[codes]
        # Only each group's total score matters, and the prior's slope at the mean balances it.
        squares = np.maximum(np.bincount(codes, self._values[0] ** 2), 1e-300)
        self._score = self._values[0] * (mean / sd / squares)[codes]
        self._mean, self._inverse = mean / sd, variance / sd**2
        return table

    def _unknowns(self, term: int) -> Ints:
        """The places of a term's effects (groups × q) among the unknowns."""
        places = np.empty((len(self.used[term]), len(self._spans[term])), np.intp)
        places[self.cell_groups[term]] = self._effects.columns[self._spans[term]].T
        return places

    def mean(self, term: int) -> Floats:
        return np.asarray(self._mean[self._unknowns(term)] @ self.estimate.groups[term].factor.T)

    def covariance(self, first: int, second: int) -> tuple[Ints, Floats]:
        """The pairs of two terms' groups that share a row (2 × pairs), and the covariance of each pair's effects."""
        codes = np.array([self.cell_groups[first], self.cell_groups[second]], np.intp)
        _, cells = np.unique(codes[0] * len(self.used[second]) + codes[1], return_index=True)
        slots = self._effects.slots
        standard = self._inverse[
            np.array([[slots[a][b][cells] for b in self._spans[second]] for a in self._spans[first]])
        ]
        left, right = (self.estimate.groups[term].factor for term in (first, second))
        pairs = np.array([self.used[first][codes[0, cells]], self.used[second][codes[1, cells]]])
        return pairs, np.einsum("ia,abn,jb->nij", left, standard, right, optimize=True)

    def information(self, term: int) -> Floats:
        """What each group's rows say of its effects (groups × q × q), with all else held."""
        codes, effects = self.cell_groups[term][self._effects.cells.cell_of], self._sample.groups[term].effects
        sums = [[np.bincount(codes, self._weight * first * second) for first in effects] for second in effects]
        return np.array(sums, np.float64).T

    def drifts(self) -> list[Floats]:
        """For each term, how its means (groups × q) move along each column of the estimate's root.

        The mean is Ωg, where g sums the rows' scores. A change in Ω or in the coefficients moves the rows'
        predictors, and the effects then take back what the rows will not accept.
        """
        estimate, sample, factor = self.estimate, self._sample, self._factor()
        codes = [self.cell_groups[term][self._effects.cells.cell_of] for term in range(len(self.used))]
        drifts, unknowns = [], [self._unknowns(term) for term in range(len(self.used))]
        for group, rows, own in zip(estimate.groups, sample.groups, codes, strict=True):
            half = np.einsum("akm,bk->abm", group.factor_root, group.factor)
            scores = np.array([np.bincount(own, effect * self._score) for effect in rows.effects])
            drifts.append(np.einsum("abm,bg->gam", half + half.swapaxes(0, 1), scores))
        for j, column in enumerate(estimate.root.T):
            moved = sample.design.times(column)
            for drift, rows, own in zip(drifts, sample.groups, codes, strict=True):
                if drift[..., j].any():
                    moved += np.einsum("an,an->n", rows.effects, drift[..., j].T.take(own, axis=1))
            back = self._effects.pattern.solve(factor, self._gathered(self._weight * moved))
            for drift, group, places in zip(drifts, estimate.groups, unknowns, strict=True):
                drift[..., j] -= back[places] @ group.factor.T
        return drifts
