"""The answer for each row, and for differences between rows. What cannot be estimated is missing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitlab.analysis.engine.scenario import Scenario
from logitlab.arguments import require_fraction
from logitlab.design.spec import DesignSpec
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Limits, Probabilities, Uncertain
from logitlab.numerics.arrays import Floats, Mask, RowIndex
from logitlab.numerics.linalg.matrix import Design

NOT_ESTIMABLE = "not estimable: the data have no such combination of predictors"
DROPPED = "not estimable: this predictor was dropped as aliased"


class Answer(NamedTuple):
    """The fields of `Probabilities`, and whether each row is `extrapolated` and `estimable`."""

    probability: Floats
    lower: Any
    upper: Any
    link: Any
    link_se: Any
    extrapolated: Mask
    estimable: Mask

    @property
    def figures(self) -> dict[str, Floats]:
        return {name: values for name in Probabilities._fields if (values := getattr(self, name)) is not None}


def each_row(
    fitted: Fitted, scenario: Scenario, target: str, level: float | None = None, for_link: bool = False
) -> Answer:
    """The probability in each row, with limits if there is a `level`. Those `for_link` are to be taken to its scale."""
    fitted.require_probabilities()
    level = None if level is None else require_fraction("level", level)
    uncertainty = fitted.uncertainty.with_curve_held() if for_link else fitted.uncertainty
    found: Any = uncertainty.each_row(scenario.predictors, target, scenario.exposure, level)
    gaps = scenario.predictors.inestimable
    if gaps is None or not gaps.any():
        return Answer._make([*found, scenario.outside, np.ones(scenario.count, dtype=bool)])
    figures = [None if values is None else np.where(gaps, np.nan, values) for values in found]
    return Answer._make([*figures, scenario.outside | gaps, ~gaps])


class LinearRows(NamedTuple):
    """Linear predictors or differences of them: rows of the whole design, aliased columns too, and their offsets."""

    matrix: Floats
    offset: Floats
    outside: Mask

    def minus(self, other: "LinearRows") -> "LinearRows":
        return LinearRows(self.matrix - other.matrix, self.offset - other.offset, self.outside | other.outside)

    def take(self, rows: RowIndex) -> "LinearRows":
        return LinearRows(self.matrix[rows], self.offset[rows], self.outside[rows])

    @staticmethod
    def stacked(parts: Sequence["LinearRows"], width: int) -> "LinearRows":
        nothing = LinearRows(np.empty((0, width)), np.empty(0), np.empty(0, dtype=bool))
        return LinearRows(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def estimable(self, spec: DesignSpec) -> Mask:
        """A difference may be estimable where neither of its rows is."""
        if not spec.has_gaps:
            return np.ones(len(self.offset), dtype=bool)
        _, inestimable = spec.dependences.broken(Design.of(self.matrix.T))
        return ~inestimable

    def values(self, fitted: Fitted) -> Uncertain:
        found = fitted.uncertainty.linear(self.matrix[:, fitted.spec.kept], self.offset)
        return found.missing_where(~self.estimable(fitted.spec)) if fitted.spec.has_gaps else found


def flag_columns(spec: DesignSpec, extrapolated: Mask, estimable: Mask, reasons: Any = NOT_ESTIMABLE) -> dict[str, Any]:
    """The column `extrapolated`, and for a model with gaps the `remark` that says why a row is missing."""
    columns: dict[str, Any] = {"extrapolated": extrapolated | ~estimable}
    if spec.has_gaps or not estimable.all():
        columns["remark"] = np.where(estimable, "", reasons)
    return columns


def p_values(fitted: Fitted, quantities: Uncertain, limits: Limits) -> Floats | None:
    """Those of the tests against zero; None if the fit has no tests."""
    if not fitted.uncertainty.has_tests:
        return None
    return fitted.uncertainty.p_values(quantities)
