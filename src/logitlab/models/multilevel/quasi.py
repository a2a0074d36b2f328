"""Marginal and penalized quasi-likelihood (MQL and PQL), of first and second order."""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from logitlab.arguments import require_count, require_flag
from logitlab.errors import ConvergenceError, Note
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.methods.method import Citation, Method
from logitlab.models.methods.ml import finite_optimum
from logitlab.models.multilevel.igls import Breakdown, Igls, Pass, State
from logitlab.models.multilevel.terms import require_replication
from logitlab.models.problem import Problem
from logitlab.numerics.linalg.semidefinite import cells, clipped_root, factor_changes, lower_factor, unpacked
from logitlab.numerics.optimize.anderson import Anderson

_MOST_STEPS = 1000
# Convergence is linear, so the error may be some tens of times the last change.
_TOLERANCE = 1e-10
# With very large counts, rounding stops the changes from falling. It grows with the trials, and they may then be as
# large as this share of those, kept within these bounds.
_ROUNDING_PER_TRIAL, _ROUNDING_BOUNDS, _PATIENCE = 1e-15, (1e-7, 1e-3), 10
# MQL1 only provides the start of the other methods.
_START_TOLERANCE, _MOST_START_STEPS = 0.02, 30
# No row's linear predictor moves further in a step. Without this, PQL2 often diverges on rare events.
_LONGEST_STEP = 1.0
_CYCLE, _LEAST_RELAXATION = 0.8, 1 / 16
# Acceleration begins this near the solution, where the iteration is about linear, and is given this many steps.
_NEAR, _MOST_ACCELERATED = 0.1, 200
# A variance of this size, with effects scaled to 1, leaves no probability between 0 and 1.
_ABSURD_VARIANCE = 1e4


@dataclass(frozen=True)
class _QuasiLikelihood(Method):
    order: int
    reml: bool = False
    with_groups = True
    without_groups = False
    compared_by = None
    citation = Citation(
        "Goldstein & Rasbash 1996",
        "Goldstein, H. & Rasbash, J. (1996). Improved approximations for multilevel models with binary responses. "
        "Journal of the Royal Statistical Society A 159, 505–513.",
    )
    _penalized: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", require_count("order", self.order, 1, 2))
        object.__setattr__(self, "reml", require_flag("reml", self.reml))

    @property
    def name(self) -> str:
        return f"{'pql' if self._penalized else 'mql'}{self.order}"

    @property
    def title(self) -> str:
        order, kind = ("first", "second")[self.order - 1], "penalized" if self._penalized else "marginal"
        return f"{order}-order {kind} quasi-likelihood ({self.name.upper()}{', RIGLS' if self.reml else ''})"

    @property
    def restricted(self) -> bool:
        return self.reml

    def estimate(self, problem: Problem) -> Estimate:
        model = Igls(problem, self.reml)
        for level in model.levels:
            trials = np.bincount(level.codes, problem.outcome.trials).astype(np.float64)
            require_replication(level.name, trials[trials > 0])
        state = model.start(finite_optimum(problem).point)
        if self.name != "mql1":
            with suppress(Breakdown):
                state, _ = _iterate(model, state, _START_TOLERANCE, _MOST_START_STEPS)
            model.choose(penalized=self._penalized, order=self.order)
        try:
            state, steps = _iterate(model, model.start(state.coef, state.variances), _TOLERANCE, _MOST_STEPS)
            last = model.advance(state, model.expansion_point(state), report=True)
        except Breakdown as cause:
            others = f"Leave out {keyword('dispersion', 'quasi')}, simplify" if problem.quasi else "Simplify"
            raise ConvergenceError(
                f"{self.name.upper()} has no fit to report, since {cause}. Quasi-likelihood often fails with rare "
                f"events, small groups or a large variance. {others} the group terms, or leave out "
                f"{keyword('method')} for a fit by maximum likelihood."
            ) from None
        return _estimate_from(model, last, steps)


@dataclass(frozen=True)
class Mql(_QuasiLikelihood):
    """Marginal quasi-likelihood, which linearizes the model about group effects of zero.

    Parameters
    ----------
    order : {1, 2}
        The first gives population-averaged coefficients. The second often fails on rare events.
    reml : bool
        Estimate the variances by RIGLS, as for `Pql`.

    Examples
    --------
    >>> ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"), method=ll.Mql(1, reml=True)).method
    'mql1'
    """

    _penalized = False

    @property
    def population_averaged(self) -> bool:
        return self.order == 1


@dataclass(frozen=True)
class Pql(_QuasiLikelihood):
    """Penalized quasi-likelihood, which linearizes the model about each group's predicted effects.

    The second order is the least biased of the quasi-likelihood methods.

    Parameters
    ----------
    order : {1, 2}
    reml : bool
        Use RIGLS, which allows for the estimated coefficients as REML does.

    Examples
    --------
    >>> ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"), method=ll.Pql(2)).loglik is None
    True
    """

    _penalized = True


def _iterate(model: Igls, state: State, tolerance: float, most_steps: int) -> tuple[State, int]:
    """Repeat the pass until nothing changes; return the state and the number of steps."""
    flat, point = state.flat(), model.expansion_point(state)
    anderson, accelerated, least, best_step = Anderson(len(flat)), 0, np.inf, 0
    relaxation, previous = 1.0, np.zeros(len(flat))
    rounding = np.clip(_ROUNDING_PER_TRIAL * model.problem.outcome.trials.sum(), *_ROUNDING_BOUNDS)
    for step in range(1, most_steps + 1):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            state = model.advance(state, point).state
        proposed = state.flat()
        residual = proposed - flat
        change = float(np.abs(residual).max())
        largest = state.variances[: model.variance_count].max()
        if not (np.isfinite(change) and largest < _ABSURD_VARIANCE):
            raise Breakdown("its estimates grew without limit")
        if change < least:
            least, best_step = change, step
        if change < tolerance or (change < rounding and step > best_step + _PATIENCE):
            return state, step
        if change < _NEAR and accelerated < _MOST_ACCELERATED:
            proposed, accelerated = anderson.next_point(proposed, residual), accelerated + 1
        else:
            anderson.forget()
            # A step that undoes most of the last one is a cycle about the solution, which shorter steps close in on.
            if residual @ previous < -_CYCLE * (previous @ previous):
                relaxation = max(relaxation / 2, _LEAST_RELAXATION)
            proposed, previous = flat + relaxation * residual, residual
        reached = model.expansion_point(state.holding(proposed))
        moves = reached - point
        distance = float(np.abs(moves[0] + moves[1]).max())
        if distance > _LONGEST_STEP:
            share = _LONGEST_STEP / distance
            proposed, reached = flat + share * (proposed - flat), point + share * moves
        flat, point, state = proposed, reached, state.holding(proposed)
    raise Breakdown(f"it did not settle in {most_steps:,} steps")


def _estimate_from(model: Igls, last: Pass, steps: int) -> Estimate:
    """In the user's units. The root's first columns belong to the coefficients, and its last to the variances."""
    problem, state = model.problem, last.state
    width, count, transform = len(state.coef), len(state.variances), problem.basis.transform
    errors = np.pad(last.variance_root, ((0, 0), (width, 0)))
    matrices, groups, start = iter(unpacked(state.variances, model.sizes)), {}, 0
    for level, effects, covariances in zip(model.levels, state.effects, state.covariances, strict=True):
        for term, span, to_user in zip(level.terms, level.spans, level.transforms, strict=True):
            stack, root = cells(len(to_user)), clipped_root(next(matrices))
            moves = np.einsum("aij,am->mij", stack, errors[start : start + len(stack)])
            start += len(stack)
            factor, turn = lower_factor(to_user @ root)
            groups[term] = GroupEstimate(
                factor,
                np.ascontiguousarray((to_user @ factor_changes(root, moves) @ turn).transpose(1, 2, 0)),
                (to_user @ effects[span]).T,
                to_user @ covariances[span, span].transpose(2, 0, 1) @ to_user.T,
                np.linalg.norm(to_user @ moves @ to_user.T, axis=0),
            )
    ordered = tuple(groups[term] for term in sorted(groups))
    return Estimate(
        transform @ state.coef,
        np.pad(transform @ last.coef_root, ((0, 0), (0, count))),
        None,
        steps,
        dispersion=float(state.variances[-1]) if problem.quasi else 1.0,
        df=problem.sample.nobs - width if problem.quasi else None,
        notes=_notes(problem, ordered),
        groups=ordered,
        dispersion_se=float(np.linalg.norm(errors[-1])) if problem.quasi else None,
    )


def _notes(problem: Problem, groups: tuple[GroupEstimate, ...]) -> tuple[Note, ...]:
    notes = [
        Note(
            f"The effects of {rows.name} are estimated as perfectly correlated (a singular fit). A simpler group term "
            "may do as well."
            if group.factor.any()
            else f"A variance of {rows.name} is estimated as zero (a singular fit): the groups do not differ in it.",
            "singular_fit",
            columns=[rows.name],
        )
        for rows, group in zip(problem.sample.groups, groups, strict=True)
        if not group.factor.diagonal().all()
    ]
    sample = problem.sample
    if problem.quasi and (sample.trials == 1).all() and (sample.events == sample.events.round()).all():
        text = (
            "A 0/1 response cannot be over- or underdispersed in itself. With rare events the free scale tends to "
            "fall below 1 even where the model is right."
        )
        notes.append(Note(text, "quasi_likelihood"))
    return tuple(notes)
