"""Smooths beside group terms.

The group effects are integrated out as in any other fit. At a given smoothness, the coefficients and the variances
maximize that likelihood less the penalty. At given variances, the smoothness maximizes REML. So a smooth that comes out
straight leaves the fit of the line.
"""

from dataclasses import replace

import numpy as np

from logitlab.models.multilevel.layout import Layout
from logitlab.models.multilevel.search import MarginalMaximum, find_maximum, near_maximum
from logitlab.models.multilevel.starts import cold_starts
from logitlab.models.problem import Problem
from logitlab.models.smoothing.choice import chosen_smoothness, first_model, penalized_root, unsettled
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize.smoothness import Local, with_exact_curvature

# Squared distances in standard errors: that which the last round may move the answer, and that to each maximum.
_TOLERANCE, _NEAR = 1e-7, 1e-10
# The first of two searches only has to bring the variances near enough to tell how many nodes they need.
_ROUGH = 1e-2


def maximize_with_smooths(
    problem: Problem, layout: Layout, plain: Floats, nodes: int | None
) -> tuple[Layout, MarginalMaximum]:
    """From the working coefficients of a fit without group terms. The layout that is returned has the penalty."""
    search = _Search(problem, layout, cold_starts(layout, plain)[0], nodes or 1)
    first = first_model(problem.basis.design, problem.outcome, plain)
    found = chosen_smoothness(problem, search.local_model, first, _TOLERANCE if nodes else _ROUGH)
    if nodes is None:
        layout = replace(layout, penalty=found.penalty)
        maximum = find_maximum(layout, [search.point], None)
        search = _Search(problem, layout, maximum.point, maximum.nodes)
        first = search.local_model(maximum.point[: layout.width], found.penalty)
        found = chosen_smoothness(problem, search.local_model, first, _TOLERANCE, found.rho)
    layout = replace(layout, penalty=found.penalty)
    maximum = find_maximum(layout, [search.point], nodes, search.nodes)
    return layout, replace(maximum, smoothness=with_exact_curvature(found, search.local_model))


class _Search:
    """It keeps the last point, whose variances start the next round."""

    def __init__(self, problem: Problem, layout: Layout, start: Floats, nodes: int) -> None:
        self.problem, self.layout, self.point, self.nodes = problem, layout, start, nodes
        order, offset = layout.marginal.effects.cells.order, problem.sample.offset
        in_order = slice(None) if order is None else order
        self._columns = np.ascontiguousarray(problem.basis.design.to_array()[in_order].T)
        self._offset = 0.0 if offset is None else offset[in_order]

    def local_model(self, start: Floats, penalty: Floats) -> Local:
        """Its information is that of the columns less what the group effects would take up of each."""
        layout, width = replace(self.layout, penalty=penalty), len(start)
        marginal, effects = layout.marginal, layout.marginal.effects
        predicted = np.append(start, self.point[width:])
        # A local model can send a far row to where its likelihood has underflowed.
        better = max(self.point, predicted, key=lambda point: layout.criterion(point, self.nodes)[0])
        self.point = near_maximum(layout, better, self.nodes, _NEAR)
        coef, values = self.point[:width], np.zeros(marginal.covariates.shape)
        for (covariate, effect), loading in zip(marginal.entries, self.point[width : marginal.first_own], strict=True):
            values[effect] += loading * marginal.covariates[covariate]
        marginal.move_to(self.point)
        mode = marginal.modes()[0]
        eta = effects.add_times(values, mode, np.einsum("j,jn->n", coef, self._columns) + self._offset)
        rows = marginal.outcome.at(self.point[layout.own]).row_terms(eta)

        factor = effects.precision(values, rows.curvature, np.empty(len(eta)))
        if not np.isfinite(effects.pattern.factorize(factor)):
            raise unsettled(self.problem)
        left, taken = self._columns.copy(), np.zeros((width, len(mode)))
        for column, own in zip(left, taken, strict=True):
            own[:] = effects.pattern.solve(factor, effects.add_transposed_times(values, column * rows.curvature, own))
            effects.add_times(values, -own, column)
        design = Design.of(left)
        information = design.gram(rows.curvature) + taken @ taken.T
        leverages = design.row_variances(penalized_root(self.problem, information, penalty))
        return Local(coef, penalty * coef, information, design.transposed_times(leverages * rows.curvature_slope))
