"""Choosing the coordinates of a density from its mode. A poor choice slows sampling, and cannot bias it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitlab.models.bayes.cone import along_cone
from logitlab.models.bayes.density import Density
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.bayes import density as kernels
from logitlab.numerics.groups.cells import lies_within
from logitlab.numerics.likelihood.objective import log_likelihood, null_start
from logitlab.numerics.likelihood.separation import Separation
from logitlab.numerics.linalg.cholesky import root_of
from logitlab.numerics.optimize import newton

_MODE_TOLERANCE = 1e-10
_MOST_ROUNDS = 12
# In posterior SDs: a round that moves the mode less than this ends the search.
_SETTLED = 0.1
_DIFFERENCE = 1e-4
# No direction is stretched more than tenfold in one round, however flat it seems.
_LEAST_CURVATURE = 1e-2
_KRYLOV_SIZE = 40
# A direction within this factor of unit length is left as it is.
_EVEN = 1.7


def whitened(density: Density, separation: Separation) -> Density:
    """The same density about its mode, with unit curvature there."""
    density, separated = _without_effects(density), separation.rows
    if len(separated):
        density = along_cone(density, separation)
    elif density.size == density.shared:
        return density
    for _ in range(_MOST_ROUNDS):
        density, mode = anchored_at_mode(density, separated)
        density = _with_unit_curvature(density.moved_to(mode))
        if np.abs(mode[: density.shared]).max() < _SETTLED:
            break
    mode[: density.shared] = 0.0
    return evened_out(density, mode, len(density.frame.gains))


def evened_out(density: Density, mode: Floats, first: int) -> Density:
    """Stretch the few directions, among the coordinates from `first` on, whose curvature is still far from 1.

    Crossed terms leave them: one term's effects can all rise while the other's fall. Lanczos's method finds them.
    """
    if len(density.groups.layout) < 2:
        return density
    evaluate, free = density.evaluator()[0], np.arange(density.size) >= first
    basis, images = np.zeros((2, min(_KRYLOV_SIZE, int(free.sum())), density.size))
    random = np.random.default_rng(0)
    for k in range(len(basis)):
        # The noise starts the sequence, and carries it on where the directions so far are closed under the Hessian.
        vector = images[k - 1] + np.where(free, _DIFFERENCE * random.standard_normal(density.size), 0.0)
        for _ in range(2):
            vector -= basis @ vector @ basis
        basis[k] = vector / np.linalg.norm(vector)
        images[k] = np.where(free, _curvature_along(evaluate, mode, basis[k]), 0.0)
    products = basis @ images.T
    if not np.isfinite(products).all():
        return density
    values, vectors = np.linalg.eigh((products + products.T) / 2)
    lengths = np.maximum(np.abs(values), _LEAST_CURVATURE**2) ** -0.5
    uneven = np.abs(np.log(lengths)) > np.log(_EVEN)
    return replace(density, stretch=(vectors.T[uneven] @ basis, lengths[uneven] - 1)) if uneven.any() else density


def _curvature_along(evaluate: Callable[[Floats], tuple[float, Floats]], point: Floats, direction: Floats) -> Floats:
    """Minus the Hessian, times a direction."""
    step = _DIFFERENCE * direction
    return (evaluate(point - step)[1] - evaluate(point + step)[1]) / (2 * _DIFFERENCE)


def anchored_at_mode(density: Density, ranging: Ints) -> tuple[Density, Floats]:
    """Find the mode, and fit the effects' coordinates there. The predictors of the `ranging` rows have no set size."""
    density = _anchored(density, np.zeros(density.size), ranging)
    mode = _mode(density)
    return _anchored(density, mode, ranging), mode


def _without_effects(density: Density) -> Density:
    """Centre and whiten the coefficients as if there were no group terms."""
    basis, outcome = density.problem.basis, density.problem.outcome
    prior = density.prior
    scaling, location, scale, df = prior.scaling, prior.location[:-1], prior.scale[:-1], prior.df[:-1]
    likelihood, start = log_likelihood(basis.design, outcome, expected=True), null_start(basis, outcome)

    def precision_at(coef: Floats) -> tuple[Floats, Floats]:
        """The priors' misses, and the precisions of the normals that touch them there from below."""
        miss = scaling @ coef - location
        return miss, (1 + 1 / df) / (scale**2 + miss**2 / df)

    def root_at(coef: Floats) -> Floats:
        # By QR, since on raw years or map coordinates the priors' curvature spans too many digits to be squared.
        (_, _, information), (_, precision) = likelihood(coef), precision_at(coef)
        stacked = np.vstack([root_of(information).T, np.sqrt(precision)[:, None] * scaling])
        return np.asarray(np.linalg.inv(np.linalg.qr(stacked, mode="r")))

    root = root_at(start)
    moves, finite_df = scaling @ root, np.minimum(df, 1e12)

    def posterior(point: Floats) -> newton.Evaluation:
        value, gradient, information = likelihood(start + root @ point)
        miss, precision = precision_at(start + root @ point)
        return (
            value - float((finite_df + 1) @ np.log1p((miss / scale) ** 2 / finite_df)) / 2,
            gradient @ root - (precision * miss) @ moves,
            root.T @ information @ root + moves.T @ (precision[:, None] * moves),
        )

    mode = start + root @ newton.maximize(posterior, np.zeros(len(start)), tolerance=_MODE_TOLERANCE).point
    origin, whole = density.frame.origin.copy(), density.frame.root.copy()
    origin[: len(mode)], whole[: len(mode), : len(mode)] = mode, root_at(mode)
    return replace(density, frame=density.frame._replace(origin=origin, root=whole))


def _mode(density: Density) -> Floats:
    from scipy.optimize import minimize

    evaluate = density.evaluator()[0]

    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = evaluate(point)
        return (-value, -gradient) if np.isfinite(value + gradient.sum()) else (1e300, np.zeros(len(point)))

    found = minimize(loss, np.zeros(density.size), jac=True, method="L-BFGS-B", options={"maxiter": 200, "gtol": 1e-2})
    return np.asarray(found.x)


def _with_unit_curvature(density: Density) -> Density:
    """Whiten the shared parameters that are not bent. With z held the effects follow, so the curvature is marginal."""
    evaluate, _, _ = density.evaluator()
    straight = np.arange(len(density.frame.gains), density.shared)
    axes = (np.eye(1, density.size, int(j))[0] for j in straight)
    hessian = np.array([_curvature_along(evaluate, np.zeros(density.size), axis)[straight] for axis in axes])
    if not len(straight) or not np.isfinite(hessian).all():
        return density
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    root = density.frame.root.copy()
    root[:, straight] @= vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE)) @ vectors.T
    return replace(density, frame=density.frame._replace(root=root))


def _anchored(density: Density, point: Floats, ranging: Ints) -> Density:
    """Replace each effect's rows by their normal approximation at a point.

    Later effects whose groups lie within this one's are integrated out of it, and crossed ones held where they are.
    """
    if density.size == density.shared:
        return density
    evaluate, eta, effects = density.evaluator()
    evaluate(point)
    layout, codes, columns = density.groups.layout, density.groups.codes, density.groups.columns
    rows = density.problem.outcome.row_terms(eta)
    weight, score = rows.information, rows.score
    weight[ranging] = score[ranging] = 0.0
    factors = density.factors_at(density.shared_at(point[None]))
    variances = np.concatenate([factor[0].diagonal() ** 2 for factor in factors])
    term_of = np.repeat(np.arange(len(layout)), layout[:, kernels.EFFECTS])
    sizes = layout[term_of, kernels.GROUPS]
    entries = [slice(stop - size, stop) for stop, size in zip(np.cumsum(sizes), sizes, strict=True)]
    residuals, (information, score_at_zero) = columns.copy(), np.empty((2, len(effects)))

    def sums(column: int, values: Floats) -> Floats:
        return np.asarray(np.bincount(codes[term_of[column]], residuals[column] * values, sizes[column]), np.float64)

    for column in reversed(range(len(columns))):
        own, held, weighted = codes[term_of[column]], eta.copy(), weight * columns[column]
        for later in range(column + 1, len(columns)):
            inner = codes[term_of[later]]
            if lies_within(inner, own):
                share = sums(later, weighted) / (1 / variances[later] + information[entries[later]])
                residuals[column] -= residuals[later] * share[inner]
            else:
                held -= columns[later] * effects[entries[later]][inner]
        # Two crossed terms within a group can each claim all its information. It is then left non-centred.
        residuals[column, (sums(column, weighted) <= 0)[own]] = 0.0
        information[entries[column]] = sums(column, weighted)
        score_at_zero[entries[column]] = sums(column, weight * held + score)
    groups = kernels.GroupArrays(layout, codes, columns, residuals * weight, information, score_at_zero)
    return replace(density, groups=groups)
