"""Passes over a design's rows, taken in blocks that stay in cache.

The first rows of a block hold the dense columns, centred and scaled. Its spare rows hold one number for each row of
data.
"""

from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.numerics.runtime.compile import kernel, step


class DesignArrays(NamedTuple):
    """The fields of a `Design`, as kernels take them."""

    dense: Floats
    shift: Floats
    scale: Floats
    positions: Ints
    codes: Codes


BLOCK = 512
SPARE_ROWS = 3
# One cache line more than a block, so that its columns do not compete for the same cache sets.
_STRIDE = BLOCK + 8


@step
def new_block(columns: int) -> Floats:
    """Scratch space on a cache line's boundary, with zero columns that fill the last tile of three."""
    height = (columns + 2) // 3 * 3 + SPARE_ROWS
    space = np.empty(height * _STRIDE + 8)
    aligned = np.intp(-(space.ctypes.data // 8) % 8)  # A cache line holds 8 numbers of 8 bytes.
    block = space[aligned : aligned + height * _STRIDE].reshape((height, _STRIDE))
    for j in range(columns, height):
        for i in range(_STRIDE):
            block[j, i] = 0.0
    return block


@step
def _load(design: DesignArrays, start: int, count: int, block: Floats) -> None:
    dense, shift, scale = design.dense, design.shift, design.scale
    for j in range(len(shift)):
        column, centre, factor = dense[j, start:], shift[j], scale[j]
        for i in range(count):
            block[j, i] = (column[i] - centre) * factor


@step
def load_and_predict(design: DesignArrays, start: int, count: int, block: Floats, coef: Floats, eta: Floats) -> None:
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
    positions, codes = design.positions, design.codes
    for j in range(len(positions)):
        slope = coef[positions[j]]
        if slope != 0.0:  # Half of a triangular root is zeros.
            for i in range(count):
                eta[i] += slope * block[j, i]
    _add_levels(codes, start, count, coef, eta)


@step
def add_vector(design: DesignArrays, start: int, count: int, block: Floats, vector: Floats, out: Floats) -> None:
    """out += X'v"""
    positions, codes = design.positions, design.codes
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
def add_dense_products(count: int, block: Floats, weight: Floats, sums: Floats) -> None:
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
def add_coded_products(
    design: DesignArrays, start: int, count: int, block: Floats, weight: Floats, out: Floats
) -> None:
    """The cells of X'WX that involve an indicator, each on one side of the diagonal only."""
    positions, codes = design.positions, design.codes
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
def cleared(out: Floats) -> Floats:
    for j in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[j, k] = 0.0
    return out


@step
def assemble(positions: Ints, sums: Floats, out: Floats) -> None:
    for j in range(len(positions)):
        for k in range(j + 1):
            out[positions[j], positions[k]] = sums[j, k]
    for j in range(len(out)):
        for k in range(j):
            out[j, k] = out[k, j] = out[j, k] + out[k, j]


@kernel
def gram_pass(design: DesignArrays, weights: Floats, start: int, stop: int, out: Floats) -> None:
    """out = X'WX"""
    block = new_block(len(design.shift))
    sums = cleared(np.empty((len(block) - SPARE_ROWS, len(block) - SPARE_ROWS)))
    cleared(out)
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        _load(design, first, count, block)
        add_dense_products(count, block, weights[first:], sums)
        add_coded_products(design, first, count, block, weights[first:], out)
    assemble(design.positions, sums, out)


@kernel
def vector_pass(design: DesignArrays, vector: Floats, start: int, stop: int, out: Floats) -> None:
    """out += X'v"""
    block = new_block(len(design.shift))
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        _load(design, first, count, block)
        add_vector(design, first, count, block, vector[first:], out)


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
    block = new_block(len(design.shift))
    eta = block[-1]
    for first in range(start, stop, BLOCK):
        count = BLOCK if first + BLOCK < stop else stop - first
        for i in range(BLOCK):
            eta[i] = 0.0
        load_and_predict(design, first, count, block, coef, eta)
        part = out[first:]
        for i in range(count):
            part[i] += eta[i]


@step
def count_reaching(
    design: DesignArrays, offset: Floats, coefs: Floats, cut: float, start: int, stop: int, out: Floats
) -> None:
    """out[r] += the number of rows whose linear predictor under coefs[r] is at least `cut`"""
    block = new_block(len(design.shift))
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
                if eta[i] >= cut:
                    reached += 1
            out[fit] += reached


@kernel
def variance_pass(design: DesignArrays, root: Floats, rest: Floats, start: int, stop: int, out: Floats) -> None:
    """out += x'(R'R + rest)x for each row x, where `rest` is zero outside the indicators' rows and columns."""
    codes = design.codes
    block = new_block(len(design.shift))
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
