"""A model's posterior density, in coordinates in which it is close to a standard normal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.models.draws import lower_root
from logitlab.models.priors.scaling import PriorsUsed, scaling_of
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.bayes import density as kernels
from logitlab.numerics.runtime.compile import for_arguments


@dataclass(frozen=True)
class Density:
    """The arrays of `numerics.density`. Its terms are the formula's in the `order` given, coarsest first.

    With a `stretch`, points go through `kernels.stretched` before anything else.
    """

    problem: Problem
    priors: PriorsUsed
    order: Ints
    frame: kernels.FrameArrays
    prior: kernels.PriorArrays
    groups: kernels.GroupArrays
    stretch: tuple[Floats, Floats] | None = None

    @staticmethod
    def of(problem: Problem, priors: PriorsUsed) -> "Density":
        """The density in working coordinates, with every effect non-centred."""
        sample, for_sds = problem.sample, priors.sds[0][0] if priors.sds else priors.coef[0]
        distributions = [*priors.coef, for_sds]
        order = np.argsort([group.size for group in sample.groups], kind="stable")
        terms = [_standardized(sample.groups[term], scaling_of(priors.sds[term])) for term in order]
        layout, (columns, shared, entries) = np.empty((len(terms), 5), np.intp), (0, len(priors.coef), 0)
        for place, term in zip(layout, terms, strict=True):
            q = len(term.effects)
            place[:] = q, term.size, columns, shared, entries
            columns, shared, entries = columns + q, shared + q * (q + 1) // 2, entries + q * term.size
        effects = np.concatenate([np.empty((0, sample.rows)), *(term.effects for term in terms)])
        codes = np.array([term.codes for term in terms], np.int32).reshape(-1, sample.rows)
        table = np.array(
            [[getattr(distribution, part) for distribution in distributions] for part in ("location", "scale", "df")]
        )
        location, scale, df = table
        scaling, weights = scaling_of(priors.coef) @ problem.basis.transform, np.zeros(effects.shape)
        return Density(
            problem,
            priors,
            order,
            kernels.FrameArrays(np.zeros(shared), np.eye(shared), np.empty(0), np.empty(0)),
            kernels.PriorArrays(scaling, location, scale, df, priors.correlation),
            kernels.GroupArrays(layout, codes, np.ascontiguousarray(effects), weights, *np.zeros((2, entries))),
        )

    @property
    def shared(self) -> int:
        """The number of coefficients, SDs and correlations."""
        return len(self.frame.origin)

    @property
    def size(self) -> int:
        return self.shared + len(self.groups.information)

    def moved_to(self, point: Floats) -> "Density":
        """The same density, with the shared parameters of this point at zero."""
        shifts = self.frame.shifts + point[: len(self.frame.shifts)]
        return replace(self, frame=self.frame._replace(origin=self.shared_at(point), shifts=shifts))

    def stretched(self, vector: Floats) -> Floats:
        return vector if self.stretch is None else kernels.stretched(*self.stretch, vector)

    def shared_at(self, points: Floats) -> Floats:
        """The shared parameters of points that are already stretched."""
        origin, root, shifts, gains = self.frame
        straightened = points[..., : self.shared].copy()
        for j, (shift, gain) in enumerate(zip(shifts, gains, strict=True)):
            straightened[..., j] = np.vectorize(kernels.bent)(points[..., j], shift, gain)
        return origin + straightened @ root.T

    def evaluator(self) -> tuple[Callable[[Floats], tuple[float, Floats]], Floats, Floats]:
        """The log-density and its gradient, for one thread, and where each call leaves the predictor and effects."""
        problem, size = self.problem, self.size
        state = np.empty((kernels.STATE_ROWS, size - self.shared))
        eta, by_eta, curvature = np.empty((3, problem.sample.rows))
        space = kernels.Workspace(eta, by_eta, curvature, state)
        arguments = (problem.basis.design.arrays, problem.outcome.arrays, self.frame, self.prior, self.groups, space)
        log_density = for_arguments(kernels.log_density, *arguments, np.empty(size), np.empty(size))

        def evaluate(point: Floats) -> tuple[float, Floats]:
            gradient = np.empty(size)
            return log_density(*arguments, np.ascontiguousarray(point), gradient), gradient

        def evaluate_stretched(point: Floats) -> tuple[float, Floats]:
            value, gradient = evaluate(self.stretched(point))
            return value, self.stretched(gradient)

        return evaluate if self.stretch is None else evaluate_stretched, space.eta, state[kernels.EFFECT]

    def factors_at(self, shared: Floats) -> list[Floats]:
        """Each term's Cholesky factor on the priors' scale, for each row of shared parameters."""
        factors = [np.zeros((len(shared), q, q)) for q in self.groups.layout[:, kernels.EFFECTS]]
        for stack, first in zip(factors, self.groups.layout[:, kernels.FIRST_VARIANCE], strict=True):
            for variances, factor in zip(np.ascontiguousarray(shared[:, first:]), stack, strict=True):
                kernels.fill_factor(variances, factor)
        return factors

    def in_user_units(self, shared: Floats, effects: Floats) -> tuple[Floats, Sequence[Floats], Sequence[Floats]]:
        """Rows of shared parameters and of effects as coefficients, and each term's factors and effects."""
        factors, by_term = {}, {}
        for term, place, factor in zip(self.order, self.groups.layout, self.factors_at(shared), strict=True):
            q, size, _, _, first = place
            back = np.linalg.inv(scaling_of(self.priors.sds[term]))
            factors[term] = lower_root(back @ factor)
            by_term[term] = effects[:, first : first + q * size].reshape(-1, q, size).mT @ back.T
        coef = shared[:, : len(self.priors.coef)] @ self.problem.basis.transform.T
        return coef, [factors[term] for term in sorted(factors)], [by_term[term] for term in sorted(by_term)]

    def shared_of(self, coef: Floats, factors: Sequence[Floats]) -> Floats:
        """The inverse of `in_user_units`, for the shared parameters."""
        columns = list(self.problem.basis.to_working(coef.T))
        for term in self.order:
            factor = lower_root(scaling_of(self.priors.sds[term]) @ factors[term])
            for k in range(factor.shape[1]):
                rest = np.maximum(np.sqrt(np.cumsum(factor[:, k, k::-1] ** 2, axis=1))[:, ::-1], 1e-150)
                columns += [*np.arcsinh(factor[:, k, :k] / rest[:, 1:]).T, np.log(rest[:, 0])]
        return np.array(columns).T


def _standardized(group: Grouping, scaling: Floats) -> Grouping:
    return replace(group, effects=np.linalg.solve(scaling.T, group.effects).astype(np.float64))
