"""The log posterior density of a model, and its gradient, in coordinates that are easy to sample.

A point is x followed by z. The shared parameters are origin + root x: the working coefficients, then for each
group term the logs of its SDs and the inverse tanh of its partial correlations. z has one entry for each effect of
each group.

Effects enter the linear predictor one at a time. Given those before it, an effect has the prior N(mu, s²), and its
rows act roughly like a normal observation with information h and score r at mu. So with d = 1/(1 + s²h),

    effect = mu + s v,    v = s r d + z sqrt(d)

makes z about standard normal whatever s is: non-centred in a group with few data, and centred in one with many.
The approximation only chooses the coordinates. The density is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.binomial import logit_row
from logitlab.numerics.likelihood.rows import OutcomeArrays, sum_rows
from logitlab.numerics.linalg.blocks import DesignArrays, predictor_pass, vector_pass
from logitlab.numerics.runtime.compile import as_flag, as_number, kernel, scalar, step


class FrameArrays(NamedTuple):
    """The shared parameters are origin + root x. The first entries of x are `bent`, each by its shift and gain."""

    origin: Floats
    root: Floats
    shifts: Floats
    gains: Floats


class PriorArrays(NamedTuple):
    """`scaling` takes working coefficients to those that have priors. Each of these has a location, a scale and
    degrees of freedom (infinite for a normal), and the last entry of each is for the SDs. `shape` is the LKJ
    prior's."""

    scaling: Floats
    location: Floats
    scale: Floats
    df: Floats
    shape: float


class GroupArrays(NamedTuple):
    """`layout` and `codes` have one row a term, and `columns` one row an effect.

    `weights` turn the linear predictor into each effect's score. For each entry of z, `information` is h, and
    `score_at_zero` the score at a zero predictor.
    """

    layout: Ints
    codes: Codes
    columns: Floats
    weights: Floats
    information: Floats
    score_at_zero: Floats


class Workspace(NamedTuple):
    """Each row's linear predictor, the gradient in that, and its curvature; and the state of the effects."""

    eta: Floats
    by_eta: Floats
    curvature: Floats
    state: Floats


# The columns of the layout: a term's effects and groups, and where its columns, variances and z start.
EFFECTS, GROUPS, FIRST_COLUMN, FIRST_VARIANCE, FIRST_Z = range(5)
# The rows of the state, which has one column for each entry of z.
EFFECT, _STANDARD, _SCORE, _BY_STANDARD, _SUMS = range(5)
STATE_ROWS = 5


@scalar
def _student(value: float, location: float, scale: float, df: float) -> tuple[float, float]:
    """The log-density of Student's t without its constant, and its derivative."""
    t = (value - location) / scale
    if df == math.inf:
        return -0.5 * t * t, -t / scale
    return -0.5 * (df + 1.0) * math.log1p(t * t / df), -(df + 1.0) * t / (scale * (df + t * t))


@kernel
def bent(x: float, shift: float, gain: float) -> float:
    """A curve through 0 whose slope rises from 1, at first exponentially, to 1 + gain."""
    return x + gain * (logit_row(shift, 0.0, 1.0).loglik - logit_row(x + shift, 0.0, 1.0).loglik)


@step
def _add_product(matrix: Floats, vector: Floats, out: Floats) -> None:
    for j in range(matrix.shape[0]):
        total = 0.0
        for k in range(matrix.shape[1]):
            total += matrix[j, k] * vector[k]
        out[j] += total


@step
def _add_transposed_product(matrix: Floats, vector: Floats, out: Floats) -> None:
    for j in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            out[k] += matrix[j, k] * vector[j]


@kernel
def stretched(directions: Floats, gains: Floats, vector: Floats) -> Floats:
    """A copy of `vector` that is longer by a factor 1 + gain along each of some orthonormal directions."""
    out, along = vector.copy(), np.zeros(len(gains))
    _add_product(directions, vector, along)
    for j in range(len(gains)):
        along[j] *= gains[j]
    _add_transposed_product(directions, along, out)
    return out


@kernel
def fill_factor(variances: Floats, factor: Floats) -> None:
    """The Cholesky factor of a covariance. Row k takes k transformed partial correlations, then a log SD."""
    for k in range(len(factor)):
        first = k * (k + 1) // 2
        remainder = math.exp(variances[first + k])
        for j in range(k):
            factor[k, j] = remainder * math.tanh(variances[first + j])
            remainder /= math.cosh(variances[first + j])
        factor[k, k] = remainder


@step
def _variance_prior(variances: Floats, factor: Floats, by_factor: Floats, prior: PriorArrays, out: Floats) -> float:
    """Half-t on SDs and LKJ on correlations, with Jacobians. `out` gets their gradient, and that through `factor`."""

    total = 0.0
    for k in range(len(factor)):
        first = k * (k + 1) // 2
        remainder = math.exp(variances[first + k])
        value, slope = _student(remainder, prior.location[-1], prior.scale[-1], prior.df[-1])
        later = 0.0
        for j in range(k + 1):
            later += by_factor[k, j] * factor[k, j]
        total += value + variances[first + k]
        out[first + k] = later + slope * remainder + 1.0
        for j in range(k):
            partial, cosh = math.tanh(variances[first + j]), math.cosh(variances[first + j])
            power = 2.0 * prior.shape + len(factor) - 2 - j
            later -= by_factor[k, j] * factor[k, j]
            total -= power * math.log(cosh)
            out[first + j] = by_factor[k, j] * remainder / (cosh * cosh) - partial * (later + power)
            remainder /= cosh
    return total


@step
def _sum_by_group(codes: Codes, weights: Floats, values: Floats, out: Floats) -> None:
    for g in range(len(out)):
        out[g] = 0.0
    for i in range(len(codes)):
        out[np.uintp(codes[i])] += weights[i] * values[i]


@step
def _add_by_group(codes: Codes, weights: Floats, values: Floats, out: Floats) -> None:
    for i in range(len(codes)):
        out[i] += weights[i] * values[np.uintp(codes[i])]


@step
def _add_term(groups: GroupArrays, term: int, factor: Floats, z: Floats, state: Floats, eta: Floats) -> float:
    """Add a term's effects to `eta`, and return their log prior with the Jacobian of z."""
    layout, codes, columns, weights, information, score_at_zero = groups
    size, start = layout[term, GROUPS], layout[term, FIRST_Z]
    total = 0.0
    for k in range(len(factor)):
        column, first, s = layout[term, FIRST_COLUMN] + k, start + k * size, factor[k, k]
        _sum_by_group(codes[term], weights[column], eta, state[_SUMS][first : first + size])
        for g in range(size):
            at, mu = first + g, 0.0
            for j in range(k):
                mu += factor[k, j] * state[_STANDARD, start + j * size + g]
            d = 1.0 / (1.0 + s * s * information[at])
            r = state[_SCORE, at] = score_at_zero[at] - state[_SUMS, at] - information[at] * mu
            v = state[_STANDARD, at] = s * r * d + z[at] * math.sqrt(d)
            state[EFFECT, at], state[_BY_STANDARD, at] = mu + s * v, -v
            total += 0.5 * (math.log(d) - v * v)
        _add_by_group(codes[term], columns[column], state[EFFECT][first:], eta)
    return total


@step
def _reverse_term(
    groups: GroupArrays, term: int, factor: Floats, z: Floats, state: Floats, by_eta: Floats, by_z: Floats
) -> Floats:
    """`_add_term` backwards: carry the gradient in eta to before the term, fill that in z, return that in `factor`."""
    layout, codes, columns, weights, information, _ = groups
    size, start = layout[term, GROUPS], layout[term, FIRST_Z]
    by_factor = np.zeros(factor.shape)
    for k in range(len(factor) - 1, -1, -1):
        column, first, s = layout[term, FIRST_COLUMN] + k, start + k * size, factor[k, k]
        sums = state[_SUMS][first : first + size]
        _sum_by_group(codes[term], columns[column], by_eta, sums)
        for g in range(size):
            at = first + g
            h, by_effect = information[at], sums[g]
            d = 1.0 / (1.0 + s * s * h)
            by_v = state[_BY_STANDARD, at] + s * by_effect
            v_by_s = state[_SCORE, at] * d * (2.0 * d - 1.0) - z[at] * s * h * d * math.sqrt(d)
            by_factor[k, k] += by_effect * state[_STANDARD, at] + by_v * v_by_s - s * h * d
            by_z[at], sums[g] = by_v * math.sqrt(d), -by_v * s * d
            by_mu = by_effect + h * sums[g]
            for j in range(k):
                by_factor[k, j] += by_mu * state[_STANDARD, start + j * size + g]
                state[_BY_STANDARD, start + j * size + g] += by_mu * factor[k, j]
        _add_by_group(codes[term], weights[column], sums, by_eta)
    return by_factor


@step
def _coefficient_prior(prior: PriorArrays, shared: Floats, by_shared: Floats) -> float:
    scaled, total = np.zeros(len(prior.scaling)), 0.0
    _add_product(prior.scaling, shared, scaled)
    for j in range(len(scaled)):
        value, scaled[j] = _student(scaled[j], prior.location[j], prior.scale[j], prior.df[j])
        total += value
    _add_transposed_product(prior.scaling, scaled, by_shared)
    return total


@step
def _factor_of(layout: Ints, term: int, shared: Floats) -> Floats:
    factor = np.zeros((layout[term, EFFECTS], layout[term, EFFECTS]))
    fill_factor(shared[layout[term, FIRST_VARIANCE] :], factor)
    return factor


@kernel
def log_density(
    design: DesignArrays,
    outcome: OutcomeArrays,
    frame: FrameArrays,
    prior: PriorArrays,
    groups: GroupArrays,
    space: Workspace,
    point: Floats,
    gradient: Floats,
) -> float:
    """Return the log-density and fill `gradient`. The workspace is left with the predictor and the effects."""
    (eta, by_eta, curvature, state), layout, size = space, groups.layout, len(frame.origin)
    # Given literals, numba would compile each callee a second time.
    start, expected = as_number(0), as_flag(False)
    x, z, by_z = point[:size].copy(), point[size:], gradient[size:]
    for j in range(len(frame.gains)):
        x[j] = bent(point[j], frame.shifts[j], frame.gains[j])
    shared, by_shared = frame.origin.copy(), np.zeros(size)
    _add_product(frame.root, x, shared)
    total = _coefficient_prior(prior, shared, by_shared)

    offset = outcome.offset
    for i in range(len(eta)):
        eta[i] = offset[i] if len(offset) else 0.0
    predictor_pass(design, shared, start, len(eta), eta)
    for term in range(len(layout)):
        total += _add_term(groups, term, _factor_of(layout, term, shared), z, state, eta)
    total += sum_rows(outcome, start, expected, eta, by_eta, curvature)

    for term in range(len(layout) - 1, -1, -1):
        first, factor = layout[term, FIRST_VARIANCE], _factor_of(layout, term, shared)
        by_factor = _reverse_term(groups, term, factor, z, state, by_eta, by_z)
        total += _variance_prior(shared[first:], factor, by_factor, prior, by_shared[first:])
    vector_pass(design, by_eta, start, len(eta), by_shared)
    for j in range(size):
        gradient[j] = 0.0
    _add_transposed_product(frame.root, by_shared, gradient)
    for j in range(len(frame.gains)):  # The chain rule through each bend, and its Jacobian.
        bend = logit_row(point[j] + frame.shifts[j], 0.0, 1.0)
        slope = 1.0 - frame.gains[j] * bend.score
        total += math.log(slope)
        gradient[j] = gradient[j] * slope + frame.gains[j] * bend.curvature / slope
    return total
