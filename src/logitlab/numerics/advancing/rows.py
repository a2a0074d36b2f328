"""The row function of an interval with moving predictors, with which group effects are integrated out.

A group's effect shifts all units of a row alike, so the row still has one linear predictor. The units' distances from
it depend on the moving coefficients, which the marginal likelihood therefore takes as it does a family's own
parameters.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logitlab.numerics.advancing.design import AdvancingDesign
from logitlab.numerics.advancing.likelihood import LEAST_HAZARD
from logitlab.numerics.arrays import ABSENT, Floats, Ints, RowIndex
from logitlab.numerics.likelihood.binomial import LOGIT, general_row, logit_row, survival_row
from logitlab.numerics.likelihood.elementary import exp, expm1, log1p
from logitlab.numerics.likelihood.outcome import Outcome, OwnParameters
from logitlab.numerics.likelihood.rows import OutcomeArrays, Row, RowValues, row_function
from logitlab.numerics.runtime.compile import step


class AdvancingKind(NamedTuple):
    """Row i has the units from `starts[i]` to `starts[i + 1]`, whose linear predictors are the row's plus `shifts`.

    The score is taken in a coefficient that moves each unit by `along`; if that is empty, in the row's predictor.
    """

    link: int
    survival: bool
    starts: Ints
    lengths: Floats
    shifts: Floats
    along: Floats


@step
def _surviving_under_any_link(link: int, survival: bool, eta: float) -> RowValues:
    return survival_row(link, eta, 1.0, 1.0, 1.0) if survival else general_row(link, eta, 0.0, 1.0, 1.0)


@step
def _through_units(kind: AdvancingKind, eta: float, row: int, events: float, trials: float) -> RowValues:
    """f(L) = aL + d log(1 - exp L) for the log survival L. l1 and l2 are its derivatives in eta, and m0 to m2 those
    of L, l1 and l2 in what the score is taken in. f1 to f3 are the derivatives of f."""
    link, survival, starts, lengths, shifts, along = kind
    log_survival = l1 = l2 = m0 = m1 = m2 = 0.0
    for unit in range(starts[row], starts[row + 1]):
        if link == LOGIT:
            own = logit_row(eta + shifts[unit], 1.0 if survival else 0.0, 1.0)
        else:
            own = _surviving_under_any_link(link, survival, eta + shifts[unit])
        length = lengths[unit]
        moved = length * along[unit] if len(along) else length
        log_survival += length * own.loglik
        l1 += length * own.score
        l2 -= length * own.curvature
        m0 += moved * own.score
        m1 -= moved * own.curvature
        m2 -= moved * own.curvature_slope
    held = min(log_survival, -LEAST_HAZARD)
    deaths, odds = trials - events if survival else events, -exp(held) / expm1(held)
    f1, f2 = trials - deaths - deaths * odds, -deaths * odds * (1.0 + odds)
    f3 = f2 * (1.0 + 2.0 * odds)
    return RowValues(
        (trials - deaths) * log_survival - deaths * log1p(odds),
        f1 * m0,
        -(f2 * l1 * m0 + f1 * m1),
        -(f3 * l1 * l1 * m0 + f2 * (l2 * m0 + 2.0 * l1 * m1) + f1 * m2),
        trials * odds * l1 * l1,
        trials * odds * l1 * ((1.0 + odds) * l1 * l1 + 2.0 * l2),
    )


@row_function(AdvancingKind)
def _advancing(kind: AdvancingKind, eta: float, row: Row) -> RowValues:
    return _through_units(kind, eta, int(row.exposure), row.events, row.trials)


@dataclass(frozen=True, kw_only=True)
class AdvancingOutcome(Outcome):
    """Kernels get each row's place in the kind, `places`, where other kinds have its exposure."""

    places: Floats

    @staticmethod
    def of(plain: Outcome, design: AdvancingDesign, shifts: Floats) -> "AdvancingOutcome":
        """Binomial rows whose units lie this far from their linear predictors."""
        link, timeline = plain.link, design.timeline
        kind = AdvancingKind(link.code, link.survival, timeline.starts, timeline.lengths, shifts, ABSENT)
        places = np.arange(design.rows, dtype=np.float64)
        return AdvancingOutcome(kind, link, plain.events, plain.trials, plain.offset, plain.exposure, places=places)

    def moved_by(self, changes: Floats) -> "AdvancingOutcome":
        """With one own parameter for each row of `changes`, which says how it shifts the units."""

        def kind(parameters: Floats, along: int | None) -> Any:
            shifts = np.einsum("k,ku->u", parameters, changes)
            return self.kind._replace(shifts=shifts, along=ABSENT if along is None else changes[along])

        return replace(self, own=OwnParameters(np.zeros(len(changes)), kind))

    @property
    def arrays(self) -> OutcomeArrays:
        return super().arrays._replace(exposure=self.places)

    @property
    def is_binomial(self) -> bool:
        return True

    def take(self, index: RowIndex) -> "AdvancingOutcome":
        return AdvancingOutcome(**vars(super().take(index)), places=self.places[index].copy())
