"""Coordinates for a posterior under separation.

The likelihood is then flat within a cone and falls steeply at its faces, and the posterior has its prior's long
tails. No one step size suits both. So the ways out along the cone become coordinates of their own, sampled on a
scale that is linear near its tip and logarithmic far from it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.models.bayes.density import Density
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.bayes.density import FrameArrays
from logitlab.numerics.likelihood.links import LOGIT_LINK
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.likelihood.separation import Separation
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton

# Among rows that make the same face, this favours the one nearest to being misfitted.
_TIE_BREAK = 1e-6
_ROUNDING = 1e-6
# A cone is wide if no row's predictor moves more than this many times as fast as those of its faces.
_WIDE = 4.0
# How many times longer than at the tip a step may become.
_GAIN = 1e4
_SHORT_TAILS = 10
# The exponential part of the slope along an axis, at the mode.
_SLOPE_AT_MODE = 2.0
# A prior this weak leaves a separated fit close to the direction of the widest margin.
_FAINT_PRECISION = 1e-4


def along_cone(density: Density, found: Separation) -> Density:
    """Turn the first coordinates of a density that is whitened about its mode into the ways out along the cone.

    In a wide cone, as separated levels make, they are the distances from its faces. A narrow one has only its axis.
    """
    design, outcome = density.problem.basis.design, density.problem.outcome
    origin, root = density.frame.origin, density.frame.root.copy()
    (width, count), rows = found.unbounded.shape, design.take(found.rows)
    # Still whitened, and the first `count` of them move the separated rows alone.
    directions: Any = root[:width, :width]
    directions = directions @ _completed(np.asarray(np.linalg.solve(directions, found.unbounded)))
    signs = np.where(outcome.events[found.rows] > 0, 1.0, -1.0)
    normals = signs[:, None] * np.array([rows.times(direction) for direction in directions.T[:count]]).T
    margins = signs * design.times(origin[:width], outcome.offset)[found.rows]
    depths = signs * rows.times(found.direction) * (1 + _TIE_BREAK * np.tanh(margins / 10))
    faces = _corners(normals / depths[:, None])
    shares = normals @ np.linalg.pinv(normals[faces])
    if shares.min() > -_ROUNDING and shares.sum(axis=1).max() <= _WIDE:
        distances = signs[faces, None] * rows.take(faces).to_array() @ directions
        directions = directions @ np.linalg.inv(np.vstack([distances, np.eye(width)[count:]]))
        slopes = np.maximum(margins[faces], 1.0)
    else:
        axis = _axis(normals, np.linalg.inv(density.prior.scaling @ directions))
        directions[:, :count] @= _completed(axis[:, None])
        directions[:, 0] /= 1 + _SLOPE_AT_MODE
        slopes = np.array([_SLOPE_AT_MODE])
    root[:width, :width] = directions
    # A prior with short tails ends the cone, and steps that grew past its scale would overshoot.
    prior = density.prior
    precision_root = np.where(prior.df[:-1] > _SHORT_TAILS, 1 / prior.scale[:-1], 0.0)
    firmness = np.linalg.norm((prior.scaling @ directions[:, : len(slopes)]).T * precision_root, axis=1)
    gains = 1 / np.maximum(firmness, 1 / _GAIN)
    return replace(density, frame=FrameArrays(origin, root, np.log(slopes / gains), gains))


def _completed(columns: Floats) -> Floats:
    """An orthogonal matrix whose first columns span these, the very first pointing the same way."""
    turn, triangle = np.linalg.qr(columns, mode="complete")
    return np.asarray(turn * np.sign(triangle[0, 0]))


def _corners(points: Floats) -> Ints:
    """As many corners of the points' hull as they have coordinates: each is the farthest from the span of the last."""
    from scipy.linalg import qr

    return np.asarray(qr(points.T, mode="r", pivoting=True)[1][: points.shape[1]], dtype=np.intp)


def _axis(normals: Floats, single: Floats) -> Floats:
    """The longest tail: where one coefficient grows alone (a column of `single`), if any can; else the middle."""
    count, lengths = normals.shape[1], np.linalg.norm(normals, axis=1)
    single = single / np.linalg.norm(single, axis=0)
    for way in np.hstack([single, -single]).T:
        if np.linalg.norm(way[count:]) < _ROUNDING and (normals @ way[:count] > -_ROUNDING * lengths).all():
            return np.asarray(way[:count])
    ones = np.ones(len(normals))
    likelihood = log_likelihood(Design.of(normals.T), Outcome.binomial(LOGIT_LINK, ones, ones))

    def faintly_held(point: Floats) -> newton.Evaluation:
        value, gradient, information = likelihood(point)
        pull = _FAINT_PRECISION * point
        return value - float(pull @ point) / 2, gradient - pull, information + _FAINT_PRECISION * np.eye(count)

    return newton.maximize(faintly_held, np.zeros(count), tolerance=_ROUNDING).point
