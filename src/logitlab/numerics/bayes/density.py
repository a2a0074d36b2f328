"""The log posterior density of a binomial model, and its gradient, in coordinates that are easy to sample.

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

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.rows import logit_row, sum_rows
from logitlab.numerics.linalg.blocks import DesignArrays, OutcomeArrays, predictor_pass, vector_pass
from logitlab.numerics.runtime.compile import kernel, scalar, step

# The origin, the root, and the bends: for the first entries of x, the rows shift and gain of `bent`.
FrameArrays = tuple[Floats, Floats, Floats]
# The map from working coefficients to those that have priors; the rows location, scale and df (infinite for a
# normal) with one column a coefficient and a last one for the SDs; and the LKJ shape.
PriorArrays = tuple[Floats, Floats, float]
# The layout, with one row a term; each term's codes; each effect's column; the weights that turn the linear
# predictor into its score; and for each entry of z the rows h, and the score at a zero predictor.
GroupArrays = tuple[Ints, Codes, Floats, Floats, Floats]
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
    return x + gain * (logit_row(shift, 0.0, 1.0)[0] - logit_row(x + shift, 0.0, 1.0)[0])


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
    _, laws, shape = prior
    total = 0.0
    for k in range(len(factor)):
        first = k * (k + 1) // 2
        remainder = math.exp(variances[first + k])
        value, slope = _student(remainder, laws[0, -1], laws[1, -1], laws[2, -1])
        later = 0.0
        for j in range(k + 1):
            later += by_factor[k, j] * factor[k, j]
        total += value + variances[first + k]
        out[first + k] = later + slope * remainder + 1.0
        for j in range(k):
            partial, cosh = math.tanh(variances[first + j]), math.cosh(variances[first + j])
            power = 2.0 * shape + len(factor) - 2 - j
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
    layout, codes, columns, weights, anchors = groups
    size, start = layout[term, GROUPS], layout[term, FIRST_Z]
    total = 0.0
    for k in range(len(factor)):
        column, first, s = layout[term, FIRST_COLUMN] + k, start + k * size, factor[k, k]
        _sum_by_group(codes[term], weights[column], eta, state[_SUMS][first : first + size])
        for g in range(size):
            at, mu = first + g, 0.0
            for j in range(k):
                mu += factor[k, j] * state[_STANDARD, start + j * size + g]
            d = 1.0 / (1.0 + s * s * anchors[0, at])
            r = state[_SCORE, at] = anchors[1, at] - state[_SUMS, at] - anchors[0, at] * mu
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
    layout, codes, columns, weights, anchors = groups
    size, start = layout[term, GROUPS], layout[term, FIRST_Z]
    by_factor = np.zeros(factor.shape)
    for k in range(len(factor) - 1, -1, -1):
        column, first, s = layout[term, FIRST_COLUMN] + k, start + k * size, factor[k, k]
        sums = state[_SUMS][first : first + size]
        _sum_by_group(codes[term], columns[column], by_eta, sums)
        for g in range(size):
            at = first + g
            h, by_effect = anchors[0, at], sums[g]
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


@kernel
def log_density(
    design: DesignArrays,
    outcome: OutcomeArrays,
    frame: FrameArrays,
    prior: PriorArrays,
    groups: GroupArrays,
    rows: Floats,
    state: Floats,
    point: Floats,
    gradient: Floats,
) -> float:
    """Return the log-density and fill `gradient`. `rows[0]` gets the linear predictor, `state[EFFECT]` the effects."""
    link, events, trials, offset, exposure = outcome
    (origin, root, bends), (scaling, laws, _), layout = frame, prior, groups[0]
    eta, by_eta = rows[0], rows[1]
    start = 0 * len(eta)  # Given a literal, numba would compile each callee a second time.
    shared, by_shared, scaled = origin.copy(), np.zeros(len(origin)), np.zeros(len(scaling))
    z, by_z = point[len(origin) :], gradient[len(origin) :]
    x, total = point[: len(origin)].copy(), 0.0
    for j in range(bends.shape[1]):
        x[j] = bent(point[j], bends[0, j], bends[1, j])
    _add_product(root, x, shared)
    _add_product(scaling, shared, scaled)
    for j in range(len(scaled)):
        value, scaled[j] = _student(scaled[j], laws[0, j], laws[1, j], laws[2, j])
        total += value
    _add_transposed_product(scaling, scaled, by_shared)
    for i in range(len(eta)):
        eta[i] = offset[i] if len(offset) else 0.0
    predictor_pass(design, shared, start, len(eta), eta)
    for term in range(len(layout)):
        factor = np.zeros((layout[term, EFFECTS], layout[term, EFFECTS]))
        fill_factor(shared[layout[term, FIRST_VARIANCE] :], factor)
        total += _add_term(groups, term, factor, z, state, eta)
    total += sum_rows(link, start > 0, eta, events, trials, exposure, by_eta, rows[2])
    for term in range(len(layout) - 1, -1, -1):
        first = layout[term, FIRST_VARIANCE]
        factor = np.zeros((layout[term, EFFECTS], layout[term, EFFECTS]))
        fill_factor(shared[first:], factor)
        by_factor = _reverse_term(groups, term, factor, z, state, by_eta, by_z)
        total += _variance_prior(shared[first:], factor, by_factor, prior, by_shared[first:])
    vector_pass(design, by_eta, start, len(eta), by_shared)
    for j in range(len(origin)):
        gradient[j] = 0.0
    _add_transposed_product(root, by_shared, gradient)
    for j in range(bends.shape[1]):
        _, minus_share, change, _ = logit_row(point[j] + bends[0, j], 0.0, 1.0)
        slope = 1.0 - bends[1, j] * minus_share
        total += math.log(slope)
        gradient[j] = gradient[j] * slope + bends[1, j] * change / slope
    return total
