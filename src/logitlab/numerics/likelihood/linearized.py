"""Passes over the rows for a model that is linearized about its current predictions."""

import math

import numpy as np

from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.rows import LOGIT, general_row, logit_row
from logitlab.numerics.linalg.blocks import BLOCK, DesignArrays, OutcomeArrays
from logitlab.numerics.runtime.compile import kernel

# Keeps the working residual of a row with no information finite.
_LEAST_WEIGHT = 1e-290


@kernel
def linearize(outcome: OutcomeArrays, eta: Floats, weight: Floats, residual: Floats, bend: Floats) -> None:
    """For each row's chance P(eta): the weight m P'²/(P(1 - P)), the residual (y/m - P)/P', and the bend P''/P'."""
    link, events, trials, _, exposure = outcome
    if link == LOGIT and len(exposure) == 0:
        for i in range(len(eta)):
            _, score, information, slope = logit_row(eta[i], events[i], trials[i])
            weight[i] = information + _LEAST_WEIGHT
            inverse = 1.0 / weight[i]
            residual[i], bend[i] = score * inverse, slope * inverse
        return
    for i in range(len(eta)):
        time = exposure[i] if len(exposure) else 1.0
        _, score, _, _, information, slope = general_row(link, eta[i], events[i], trials[i], time)
        weight[i] = information + _LEAST_WEIGHT
        # The weight's relative slope is 2P''/P' less the score of one event in two trials.
        residual[i], bend[i] = (
            score / weight[i],
            0.5 * (slope / weight[i] + general_row(link, eta[i], 1.0, 2.0, time)[1]),
        )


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
