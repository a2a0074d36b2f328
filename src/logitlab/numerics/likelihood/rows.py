"""The row function: one row's log-likelihood, and its derivatives in the linear predictor.

Every method takes it from here. A family supplies its own with `row_function`, for a `NamedTuple` of numbers that we
call its kind. Kernels are compiled for each kind, so that a family costs the others nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.compile import kernel, scalar, scalar_by_type, step

F = TypeVar("F", bound=Callable[..., Any])


class Row(NamedTuple):
    """What was observed in one row, over `exposure` units of time. The row occurred `frequency` times."""

    events: float
    trials: float
    exposure: float
    frequency: float


class RowValues(NamedTuple):
    """A row's log-likelihood, its first derivative, minus its second and third, and the expectation of minus the
    second with the slope of that. All count the row as often as it occurred."""

    loglik: float
    score: float
    curvature: float
    curvature_slope: float
    information: float
    information_slope: float


class OutcomeArrays(NamedTuple):
    """The rows as kernels take them. An empty array means an offset of 0, or an exposure or a frequency of 1."""

    kind: Any
    events: Floats
    trials: Floats
    offset: Floats
    exposure: Floats
    frequencies: Floats


_ROW_FUNCTIONS: dict[type, Callable[..., RowValues]] = {}


def row_function(kind: type) -> Callable[[F], F]:
    """Declare `function(kind, eta, row) -> RowValues` as the row function of this kind."""

    def register(function: F) -> F:
        _ROW_FUNCTIONS[kind] = function
        return function

    return register


def row_terms(kind: Any, eta: float, row: Row) -> RowValues:
    """The row function of this kind, at the linear predictor `eta`."""
    return _ROW_FUNCTIONS[type(kind)](kind, eta, row)


scalar_by_type(row_terms, _ROW_FUNCTIONS)


@scalar
def one_unless_given(values: Floats, i: int) -> float:
    return values[i] if len(values) else 1.0


@step
def sum_rows(outcome: OutcomeArrays, first: int, expected: bool, eta: Floats, score: Floats, weight: Floats) -> float:
    """Return the log-likelihood of the rows from `first` on, one for each `eta`.

    `score` gets their scores, and `weight` their curvatures or, if `expected`, their information.
    """
    kind, events, trials = outcome.kind, outcome.events[first:], outcome.trials[first:]
    exposure, frequencies = outcome.exposure[first:], outcome.frequencies[first:]
    total = 0.0
    for i in range(len(eta)):
        row = Row(events[i], trials[i], one_unless_given(exposure, i), one_unless_given(frequencies, i))
        terms = row_terms(kind, eta[i], row)
        score[i], weight[i] = terms.score, terms.information if expected else terms.curvature
        total += terms.loglik
    return total


@kernel
def tabulate_rows(outcome: OutcomeArrays, eta: Floats, start: int, stop: int, out: Floats) -> None:
    """Write the `RowValues` of the rows from `start` to `stop` into the six rows of `out`."""
    kind, events, trials, _, exposure, frequencies = outcome
    for i in range(np.uint64(start), np.uint64(stop)):
        row = Row(events[i], trials[i], one_unless_given(exposure, i), one_unless_given(frequencies, i))
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i] = row_terms(kind, eta[i], row)
