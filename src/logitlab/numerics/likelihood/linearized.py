"""Passes over the rows for a model that is linearized about its current predictions."""

import math

import numpy as np

from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, one_unless_given, row_terms
from logitlab.numerics.linalg.blocks import BLOCK, DesignArrays
from logitlab.numerics.runtime.compile import kernel

# Keeps the working residual of a row with no information finite.
_LEAST_WEIGHT = 1e-290


@kernel
def linearize(outcome: OutcomeArrays, eta: Floats, weight: Floats, residual: Floats, bend: Floats) -> None:
    """For each row's probability P(eta): the weight m P'²/(P(1 - P)), the residual (y/m - P)/P', the bend P''/P'."""
    kind, events, trials, _, exposure, frequencies = outcome
    for i in range(len(eta)):
        time = one_unless_given(exposure, i)
        terms = row_terms(kind, eta[i], Row(events[i], trials[i], time, one_unless_given(frequencies, i)))
        weight[i] = terms.information + _LEAST_WEIGHT
        inverse = 1.0 / weight[i]
        residual[i] = terms.score * inverse
        # The weight's relative slope is 2P''/P' less the score of one event in two trials.
        bend[i] = 0.5 * (terms.information_slope * inverse + row_terms(kind, eta[i], Row(1.0, 2.0, time, 1.0)).score)


@kernel
def unit_products(
    design: DesignArrays, columns: Floats, response: Floats, weight: Floats, units: Codes, out: Floats
) -> None:
    """out[unit] += U'W [U, X, response] over the unit's rows, where the rows of `columns` are the columns of U."""
    dense, shift, scale, positions, codes = design
    count = len(columns)
    factor = np.empty(BLOCK)
    start = np.uintp(0)
    while start < len(units):
        unit, length = np.uintp(units[start]), np.uintp(1)
        while length < BLOCK and start + length < len(units) and units[start + length] == units[start]:
            length += np.uintp(1)
        for a in range(count):
            # A run of one unit's rows is summed in registers, since adding each to memory would wait on the last.
            total = 0.0
            for i in range(length):
                factor[i] = weight[start + i] * columns[a, start + i]
                total += factor[i] * response[start + i]
            out[unit, a, np.uintp(out.shape[2] - 1)] += total
            for b in range(count):
                total = 0.0
                for i in range(length):
                    total += factor[i] * columns[b, start + i]
                out[unit, a, b] += total
            for j in range(len(shift)):
                total = 0.0
                for i in range(length):
                    total += factor[i] * (dense[j, start + i] - shift[j])
                out[unit, a, np.uintp(count + positions[j])] += total * scale[j]
            for term in range(len(codes)):
                for i in range(length):
                    if codes[term, start + i] >= 0:
                        out[unit, a, count + codes[term, start + i]] += factor[i]
        start += length


@kernel
def _add_by_code(values: Floats, codes: Codes, out: Floats) -> None:
    for j in range(len(values)):
        for i in range(len(codes)):
            out[j, np.uintp(codes[i])] += values[j, i]


def sum_by_code(values: Floats, codes: Codes, size: int) -> Floats:
    """Sum along the last axis within each of `size` codes."""
    flat = np.ascontiguousarray(values).reshape(math.prod(values.shape[:-1]), len(codes))
    out = np.zeros((len(flat), size))
    _add_by_code(flat, codes, out)
    return out.reshape(*values.shape[:-1], size)
