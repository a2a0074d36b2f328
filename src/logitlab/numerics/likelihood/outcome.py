"""What a likelihood needs beside the design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, RowIndex, take_optional
from logitlab.numerics.likelihood.binomial import LOGIT, BinomialKind, LogitKind, SurvivalKind
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.rows import OutcomeArrays, tabulate_rows
from logitlab.numerics.runtime.threads import over_rows

R = TypeVar("R")

# A row of a beta family takes about as long as this many rows of a plain fit's pass.
_COST = 4


class RowTerms(NamedTuple):
    """For each row, the values of the row function."""

    loglik: Floats
    score: Floats
    curvature: Floats
    curvature_slope: Floats
    information: Floats
    information_slope: Floats


class OwnParameters(NamedTuple):
    """The `values` of a family's own parameters. `kind(values, along)` gives its kind at any others."""

    values: Floats
    kind: Callable[[Floats, int | None], Any]


@dataclass(frozen=True)
class Outcome:
    """The response of some rows, and the `kind` that selects their row function."""

    kind: Any
    link: Link
    events: Floats
    trials: Floats
    offset: Floats | None = None
    exposure: Floats | None = None
    frequencies: Floats | None = None
    own: OwnParameters | None = None

    @staticmethod
    def binomial(
        link: Link, events: Floats, trials: Floats, offset: Floats | None = None, exposure: Floats | None = None
    ) -> "Outcome":
        """Events out of trials. Any frequencies must already be multiplied into both."""
        kind: Any = BinomialKind(link.code)
        if exposure is None and link.code == LOGIT:
            kind = LogitKind(LOGIT)
        elif exposure is not None and link.survival:
            kind = SurvivalKind(link.code)
        return Outcome(kind, link, events, trials, offset, exposure)

    @property
    def arrays(self) -> OutcomeArrays:
        return OutcomeArrays(
            self.kind,
            self.events,
            self.trials,
            ABSENT if self.offset is None else self.offset,
            ABSENT if self.exposure is None else self.exposure,
            ABSENT if self.frequencies is None else self.frequencies,
        )

    @property
    def canonical(self) -> bool:
        """Whether the observed information equals the expected."""
        return isinstance(self.kind, LogitKind)

    @property
    def is_binomial(self) -> bool:
        return isinstance(self.kind, LogitKind | BinomialKind | SurvivalKind)

    def take(self, index: RowIndex) -> "Outcome":
        events, trials = (take_optional(part, index) for part in (self.events, self.trials))
        offset, exposure, frequencies = (
            take_optional(part, index) for part in (self.offset, self.exposure, self.frequencies)
        )
        return Outcome(self.kind, self.link, events, trials, offset, exposure, frequencies, self.own)

    def at(self, parameters: Floats, along: int | None = None) -> "Outcome":
        """At these values of the family's own parameters, if any. `along` one of them, the score is taken in that."""
        if self.own is None or not len(parameters):
            return self
        return replace(self, kind=self.own.kind(parameters, along), own=self.own._replace(values=parameters))

    def in_parts(self, work: Callable[[int, int], R]) -> list[R]:
        """Apply `work(start, stop)` to the rows, on several threads if the row function is slow enough to gain."""
        if self.is_binomial:
            return [work(0, len(self.events))]
        return over_rows(lambda start, stop: work(start // _COST, stop // _COST), _COST * len(self.events))

    def row_terms(self, eta: Floats) -> RowTerms:
        """The row function at `eta`, which includes any offset."""
        out = np.empty((len(RowTerms._fields), len(self.events)))
        arrays, eta = self.arrays, np.require(eta, np.float64, ["C", "W"])
        self.in_parts(lambda start, stop: tabulate_rows(arrays, eta, start, stop, out))
        return RowTerms(*out)
