"""The likelihood of independent rows, each of which must survive every unit of its interval.

A row's log survival is L = Σ w log s(η), over its units of length w. With a survivors and d deaths its log-likelihood
is f(L) = aL + d log(1 - exp L).
"""

from typing import NamedTuple

import numpy as np

from logitlab.numerics.advancing.design import AdvancingDesign, if_moving
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.separation import Separation, find_separation
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton, secant

# The cube of its inverse is still a number.
LEAST_HAZARD = 1e-100


def deaths_in(outcome: Outcome) -> Floats:
    return outcome.trials - outcome.events if outcome.link.survival else outcome.events


def _surviving(link: Link, lengths: Floats) -> Outcome:
    """Rows that survived these lengths of time, whose row function is w log s and its derivatives."""
    events = lengths if link.survival else np.zeros(len(lengths))
    return Outcome.binomial(link, events, lengths)


def advancing_likelihood(design: AdvancingDesign, basis: Basis, outcome: Outcome) -> newton.Objective:
    """In the basis's coordinates, with the observed information."""
    timeline, changes, rows = design.timeline, design.changes, basis.design
    to_moving, surviving = basis.transform[design.moving_columns], _surviving(outcome.link, timeline.lengths)
    deaths = deaths_in(outcome)
    survivors = outcome.trials - deaths

    def evaluate(point: Floats) -> newton.Evaluation:
        eta = rows.times(point, outcome.offset)[timeline.owners] + design.shifts(basis.transform @ point)
        units = surviving.row_terms(eta)
        log_survival = np.minimum(timeline.sums(units.loglik), -LEAST_HAZARD)
        odds = np.exp(log_survival) / -np.expm1(log_survival)
        first, minus_second = survivors - deaths * odds, deaths * odds * (1 + odds)  # Of f.
        # The derivatives of L in the row's linear predictor, and through the changes in the moving coefficients.
        slope, by_moving = timeline.sums(units.score), timeline.sums(changes * units.score)
        curvature = units.curvature * first[timeline.owners]
        gradient = rows.transposed_times(first * slope) + np.einsum("kn,n->k", by_moving, first) @ to_moving
        mixed = timeline.sums(changes * curvature) + by_moving * minus_second * slope
        shared = np.transpose([rows.transposed_times(own) for own in mixed]) @ to_moving
        among_moving = Design.of(changes).gram(curvature) + Design.of(by_moving).gram(minus_second)
        information = rows.gram(timeline.sums(curvature) + minus_second * slope**2)
        information += shared + shared.T + to_moving.T @ among_moving @ to_moving
        value = float(np.sum(survivors * log_survival - deaths * np.log1p(odds)))
        if not np.isfinite(value + information.sum()):
            return -np.inf, np.zeros(len(point)), np.eye(len(point))
        return value, gradient, information

    return evaluate


def climbable(likelihood: newton.Objective) -> newton.Objective:
    """This likelihood is not concave. Where its information is not positive definite, a search needs one that is."""

    def evaluate(point: Floats) -> newton.Evaluation:
        value, gradient, information = likelihood(point)
        return value, gradient, secant.made_positive(information) if inverse_root(information) is None else information

    return evaluate


def equivalent_predictor(design: Design, link: Link, coef: Floats, eta: Floats) -> Floats:
    """The linear predictor which, held constant, gives the same survival. The rows' own `eta` may come in sets."""
    if (moving := if_moving(design)) is None:
        return eta
    by_unit = eta[..., moving.timeline.owners] + moving.shifts(coef)
    return link.of_log_survival(moving.timeline.means(link.log_survival(by_unit)))


class Tangent(NamedTuple):
    """Rows of constant risk, which at given coefficients have the same probabilities as the true ones.

    The gradient of a row's `equivalent_predictor` is its row of the design times its `slope`, which is near 1.
    """

    design: AdvancingDesign
    offset: Floats
    slope: Floats


def tangent_at(design: AdvancingDesign, offset: Floats | None, link: Link, coef: Floats) -> Tangent:
    """In the moving columns, each unit counts by how much its linear predictor matters to survival."""
    timeline, eta = design.timeline, design.times(coef, offset)
    constant = equivalent_predictor(design, link, coef, eta)
    weights = _sensitivity(link, timeline.lengths, eta[timeline.owners] + design.shifts(coef))
    total = timeline.sums(weights)
    held = design.held_at(timeline.sums(design.values * weights) / total)
    return Tangent(held, constant - held.times(coef), total / _sensitivity(link, timeline.times, constant))


def _sensitivity(link: Link, lengths: Floats, eta: Floats) -> Floats:
    return np.asarray(np.abs(_surviving(link, lengths).row_terms(eta).score) + lengths * LEAST_HAZARD)


def advancing_separation(design: AdvancingDesign, outcome: Outcome, intercept: bool, coef: Floats) -> Separation | None:
    """Look for separation where the solver stopped.

    A survivor must live through every unit, while for a death the most dangerous one is enough.
    """
    timeline, link, deaths = design.timeline, outcome.link, deaths_in(outcome)
    owners, danger = timeline.owners, design.shifts(coef) * (-1.0 if link.survival else 1.0)
    lived = np.flatnonzero((deaths < outcome.trials)[owners])
    died = np.lexsort((danger, owners))[timeline.starts[1:] - 1][deaths > 0]
    units = np.concatenate([lived, died])
    events = (np.arange(len(units)) < len(lived)) == link.survival
    offset = None if outcome.offset is None else outcome.offset[owners[units]]
    basis = find_basis(design.by_unit().take(units), intercept)
    if len(basis.kept) < design.width:
        return None
    single = Outcome.binomial(link, events.astype(np.float64), np.ones(len(units)), offset)
    found = find_separation(basis, single, basis.to_working(coef))
    return None if found is None else Separation(np.unique(owners[units[found.rows]]), found.infinite)
