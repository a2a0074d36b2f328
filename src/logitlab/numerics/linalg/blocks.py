"""Passes over a design's rows, taken in blocks that stay in cache.

A design arrives as `Design.arrays`, and an outcome as `Outcome.arrays`. The first rows of a block hold the
dense columns, centred and scaled; its last three hold one number for each row of data.
"""

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.likelihood.rows import sum_rows
from logitlab.numerics.runtime.compile import kernel, step

DesignArrays = tuple[Floats, Floats, Floats, Ints, Codes]
OutcomeArrays = tuple[int, Floats, Floats, Floats, Floats]

BLOCK = 512
# One cache line more than a block, so that its columns do not compete for the same cache sets.
_STRIDE = BLOCK + 8


@step
def new_block(columns: int) -> Floats:
    """Scratch space on a cache line's boundary, with zero columns that fill the last tile of three."""
    height = (columns + 2) // 3 * 3 + 3
    space = np.empty(height * _STRIDE + 8)
    first = -(space.ctypes.data // 8) % 8
    block = space[np.intp(first) : np.intp(first) + height * _STRIDE].reshape((height, _STRIDE))
    for j in range(columns, height):
        for i in range(_STRIDE):
            block[j, i] = 0.0
    return block


@step
def _load(design: DesignArrays, start: int, count: int, block: Floats) -> None:
    dense, shift, scale, _, _ = design
    for j in range(len(shift)):
        column, centre, factor = dense[j, start:], shift[j], scale[j]
        for i in range(count):
            block[j, i] = (column[i] - centre) * factor


@step
def _load_and_predict(design: DesignArrays, start: int, count: int, block: Floats, coef: Floats, eta: Floats) -> None:
    """`_load` and `_add_predictor` in one sweep."""
    dense, shift, scale, positions, codes = design
    for j in range(len(shift)):
        column, centre, factor, slope = dense[j, start:], shift[j], scale[j], coef[positions[j]]
        for i in range(count):
            value = block[j, i] = (column[i] - centre) * factor
            eta[i] += slope * value
    _add_levels(codes, start, count, coef, eta)


@step
def _add_levels(codes: Codes, start: int, count: int, coef: Floats, eta: Floats) -> None:
    for term in range(len(codes)):
        column = codes[term, start:]
        for i in range(count):
            eta[i] += coef[column[i]] if column[i] >= 0 else 0.0


@step
def _add_predictor(design: DesignArrays, start: int, count: int, block: Floats, coef: Floats, eta: Floats) -> None:
    _, _, _, positions, codes = design
    for j in range(len(positions)):
        slope = coef[positions[j]]
        for i in range(count if slope else 0):  # Half of a triangular root is zeros.
            eta[i] += slope * block[j, i]
    _add_levels(codes, start, count, coef, eta)


@step
def _add_vector(design: DesignArrays, start: int, count: int, block: Floats, vector: Floats, out: Floats) -> None:
    """out += X'v"""
    _, _, _, positions, codes = design
    for j in range(len(positions)):
        total = 0.0
        for i in range(count):
            total += vector[i] * block[j, i]
        out[positions[j]] += total
    for term in range(len(codes)):
        column = codes[term, start:]
        for i in range(count):
            if column[i] >= 0:
                out[column[i]] += vector[i]


@step
def _add_dense_products(count: int, block: Floats, weight: Floats, sums: Floats) -> None:
    """The lower triangle of X'WX in tiles of 3 by 3, whose nine sums stay in registers."""
    for j in range(0, len(sums), 3):
        for k in range(0, j + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for i in range(count):
                w = weight[i]
                a0, a1, a2 = w * block[j, i], w * block[j + 1, i], w * block[j + 2, i]
                b0, b1, b2 = block[k, i], block[k + 1, i], block[k + 2, i]
                s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
            tile = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for cell in range(9):
                sums[j + cell // 3, k + cell % 3] += tile[cell]


@step
def _add_coded_products(
    design: DesignArrays, start: int, count: int, block: Floats, weight: Floats, out: Floats
) -> None:
    """The cells of X'WX that involve an indicator, each on one side of the diagonal only."""
    _, _, _, positions, codes = design
    for term in range(len(codes)):
        for i in range(count):
            level, w = codes[term, start + i], weight[i]
            if level < 0:
                continue
            row = np.uintp(level)
            for j in range(len(positions)):
                out[row, np.uintp(positions[j])] += w * block[j, i]
            for other in range(term + 1):
                if codes[other, start + i] >= 0:
                    out[row, codes[other, start + i]] += w


@step
def _cleared(out: Floats) -> Floats:
    for j in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[j, k] = 0.0
    return out


@step
def _assemble(positions: Ints, sums: Floats, out: Floats) -> None:
    for j in range(len(positions)):
        for k in range(j + 1):
            out[positions[j], positions[k]] = sums[j, k]
    for j in range(len(out)):
        for k in range(j):
            out[j, k] = out[k, j] = out[j, k] + out[k, j]


@kernel
def likelihood_pass(
    design: DesignArrays, outcome: OutcomeArrays, coef: Floats, expected: bool, start: int, stop: int, out: Floats
) -> float:
    """Return the log-likelihood. `out` gets the information, and in one more row the gradient.

    With a single row in `out`, only the gradient is computed.
    """
    link, events, trials, offset, exposure = outcome
    block = new_block(len(design[1]))
    padded = len(block) - 3
    eta, score, weight = block[padded], block[padded + 1], block[padded + 2]
    sums = _cleared(np.empty((padded, padded)))
    information, gradient = _cleared(out)[:-1], out[-1]
    loglik = 0.0
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        last = first + count
        shifts = offset[first:last]
        for i in range(count):
            eta[i] = shifts[i] if len(shifts) else 0.0
        _load_and_predict(design, first, count, block, coef, eta)
        loglik += sum_rows(
            link, expected, eta, events[first:last], trials[first:last], exposure[first:last], score, weight
        )
        _add_vector(design, first, count, block, score, gradient)
        if len(information):
            _add_dense_products(count, block, weight, sums)
            _add_coded_products(design, first, count, block, weight, information)
    if len(information):
        _assemble(design[3], sums, information)
    return loglik


@kernel
def gram_pass(design: DesignArrays, weights: Floats, start: int, stop: int, out: Floats) -> None:
    """out = X'WX"""
    block = new_block(len(design[1]))
    sums = _cleared(np.empty((len(block) - 3, len(block) - 3)))
    _cleared(out)
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        _load(design, first, count, block)
        _add_dense_products(count, block, weights[first:], sums)
        _add_coded_products(design, first, count, block, weights[first:], out)
    _assemble(design[3], sums, out)


@kernel
def vector_pass(design: DesignArrays, vector: Floats, start: int, stop: int, out: Floats) -> None:
    """out += X'v"""
    block = new_block(len(design[1]))
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        _load(design, first, count, block)
        _add_vector(design, first, count, block, vector[first:], out)


@kernel
def grouped_pass(design: DesignArrays, groups: Codes, vector: Floats, start: int, stop: int, out: Floats) -> None:
    """out[g] += the sum of v x over the rows of group g"""
    dense, shift, scale, positions, codes = design
    for i in range(start, stop):
        sums, weight = out[groups[i]], vector[i]
        for j in range(len(positions)):
            sums[np.uintp(positions[j])] += weight * (dense[j, i] - shift[j]) * scale[j]
        for term in range(len(codes)):
            if codes[term, i] >= 0:
                sums[codes[term, i]] += weight


@kernel
def predictor_pass(design: DesignArrays, coef: Floats, start: int, stop: int, out: Floats) -> None:
    """out += Xb. Equal rows get bit-identical values, so that ties among predictions stay ties."""
    block = new_block(len(design[1]))
    eta = block[-1]
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        for i in range(BLOCK):
            eta[i] = 0.0
        _load_and_predict(design, first, count, block, coef, eta)
        part = out[first:]
        for i in range(count):
            part[i] += eta[i]


@step
def count_reaching(
    design: DesignArrays, offset: Floats, coefs: Floats, cut: float, start: int, stop: int, out: Floats
) -> None:
    """out[r] += the number of rows whose linear predictor under coefs[r] is at least `cut`"""
    block = new_block(len(design[1]))
    eta = block[-1]
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        shifts = offset[first : first + count]
        _load(design, first, count, block)
        for fit in range(len(coefs)):
            for i in range(count):
                eta[i] = shifts[i] if len(shifts) else 0.0
            _add_predictor(design, first, count, block, coefs[fit], eta)
            reached = 0
            for i in range(count):
                reached += eta[i] >= cut
            out[fit] += reached


@kernel
def variance_pass(design: DesignArrays, root: Floats, rest: Floats, start: int, stop: int, out: Floats) -> None:
    """out += x'(R'R + rest)x for each row x, where `rest` is zero outside the indicators' rows and columns."""
    codes = design[4]
    block = new_block(len(design[1]))
    product = block[-1]
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        part = out[first:]
        _load(design, first, count, block)
        for direction in range(len(root)):
            for i in range(BLOCK):
                product[i] = 0.0
            _add_predictor(design, first, count, block, root[direction], product)
            for i in range(count):
                part[i] += product[i] * product[i]
        for term in range(len(codes)):
            for other in range(len(codes)):
                for i in range(count):
                    if codes[term, first + i] >= 0 and codes[other, first + i] >= 0:
                        part[i] += rest[codes[term, first + i], codes[other, first + i]]
