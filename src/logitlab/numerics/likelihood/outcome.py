"""What a likelihood needs beside the design."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitlab.numerics.arrays import ABSENT, Floats, RowIndex, take_optional
from logitlab.numerics.likelihood.binomial import LOGIT, BinomialKind, LogitKind, SurvivalKind
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.likelihood.rows import OutcomeArrays, tabulate_rows


class RowTerms(NamedTuple):
    """For each row, the values of the row function."""

    loglik: Floats
    score: Floats
    curvature: Floats
    curvature_slope: Floats
    information: Floats
    information_slope: Floats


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
        parts = (self.events, self.trials, self.offset, self.exposure, self.frequencies)
        return Outcome(self.kind, self.link, *(take_optional(part, index) for part in parts))

    def row_terms(self, eta: Floats) -> RowTerms:
        """The row function at `eta`, which includes any offset."""
        out = np.empty((len(RowTerms._fields), len(self.events)))
        tabulate_rows(self.arrays, np.require(eta, np.float64, ["C", "W"]), out)
        return RowTerms(*out)
