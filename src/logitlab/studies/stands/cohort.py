"""The rows that are being projected, and the plan of their projection."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.engine.question import Question
from logitlab.design.columns import Factor, missing_in
from logitlab.design.new_groups import with_new_groups
from logitlab.design.spec import DesignSpec, Predictors, build, outside_ranges, read_known_columns, read_rows
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError
from logitlab.messages import ROWS, THOSE_ROWS
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.studies.stands.crowding import Crowding
from logitlab.studies.stands.management import Amount, Ingrowth, Thinning
from logitlab.studies.stands.units import Units, complete, incomplete, with_columns
from logitlab.wording import quoted

# The column by which rows are recognized after `grow` has sorted, removed or added some.
ROW = "_row"
# The column that tells `grow` what share of each row is still alive.
LEFT = "_left"


@dataclass(frozen=True)
class Cohort:
    """The rows at the start of a period. `spec` lists their groups, and `amounts` is what each row stands for."""

    frame: pd.DataFrame
    spec: DesignSpec
    predictors: Predictors
    units: Codes
    amounts: Floats
    first_amounts: Floats
    extrapolated: int


class Grown(NamedTuple):
    """A cohort after its changes. `origins` are its rows' former places (-1 if new), or None if they have not moved."""

    cohort: Cohort
    origins: Ints | None
    ratios: Floats

    def carried(self, values: Floats, new: float) -> Floats:
        """Values along the last axis, in the rows' new order and with `new` for added ones. It may reuse the array."""
        if self.origins is None:
            return values
        count, old = len(self.origins), np.flatnonzero(self.origins >= 0)
        moved = values if count == values.shape[-1] else np.empty((*values.shape[:-1], count), values.dtype)
        for source, target in zip(np.atleast_2d(values), np.atleast_2d(moved), strict=True):
            kept = source[self.origins[old]]
            target[:], target[old] = new, kept
        return moved

    def rescaled(self, alive: Floats) -> Floats:
        """What is alive in each future, after any thinning or recruitment. It may reuse the array."""
        alive = self.carried(alive, 1.0)
        if (self.ratios != 1).any():
            alive *= self.ratios
        return alive


@dataclass(frozen=True)
class Regime:
    """What changes the rows besides their deaths: the user's `function`, or else the `growth` of some columns.

    The measures in `following` are kept up to date in every period, and all of `crowding` but those `held` at the end.
    """

    function: Callable[..., Any] | None = None
    takes_period: bool = False
    growth: dict[str, Amount] = field(default_factory=dict)
    thinning: Thinning | None = None
    ingrowth: Ingrowth | None = None
    crowding: Crowding = field(default_factory=Crowding)
    following: tuple[str, ...] = ()
    held: tuple[str, ...] = ()

    @property
    def is_active(self) -> bool:
        return bool(self.function is not None or self.growth or self.thinning or self.ingrowth or self.following)


@dataclass(frozen=True)
class ProjectionPlan:
    """What to project. `column` holds the amounts, which are all 1 unless it is the user's own.

    `counted` says that they are separate individuals.
    """

    fitted: Fitted
    target: str
    periods: int
    length: float
    units: Units
    column: str
    own_column: bool
    counted: bool
    regime: Regime = field(default_factory=Regime)

    @property
    def has_effects(self) -> bool:
        return Question(self.target).averages_groups(self.fitted)

    @property
    def advance(self) -> dict[str, float]:
        """What the model says that some columns gain in each unit of time."""
        return {name: step for name, step in self.fitted.options.roles.advance if name in self.fitted.spec.sources}

    @property
    def stands_still(self) -> bool:
        """Whether each row has the same risk at all times."""
        return not self.regime.is_active and not self.advance

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.fitted.estimate.root).all())

    @property
    def feeds_back(self) -> bool:
        """Whether there are limits, and the deaths of one period change the crowding of a later one."""
        return bool(self.regime.following) and self.periods > 1 and self.has_limits

    def advanced(self, frame: pd.DataFrame, time: float, but: Any = ()) -> pd.DataFrame:
        steps = {name: step for name, step in self.advance.items() if name not in but}
        return with_columns(frame, {name: read_amounts(frame, name) + step * time for name, step in steps.items()})

    def stages(self, cohort: Cohort, period: int) -> Iterator[tuple[Cohort, float]]:
        """The rows in each part of a period (from 1) in which their risk is constant, and the length of that part."""
        if not self.advance:
            yield cohort, self.length
            return
        # Under a regime the rows are brought up to date after each period. Otherwise they are those of the start.
        start = 0.0 if self.regime.is_active else (period - 1) * self.length
        end = start + self.length
        for unit in range(math.floor(start), math.ceil(end)):
            yield self.read(self.advanced(cohort.frame, unit), cohort.spec), min(end, unit + 1) - max(start, unit)

    def read(self, frame: pd.DataFrame, spec: DesignSpec) -> Cohort:
        rows = read_rows(spec, frame)
        if rows.positions is not None:
            name, gaps = next(
                (n, g) for n, c in read_known_columns(spec, frame).items() if (g := missing_in(c)) is not None
            )
            raise incomplete(name, gaps)
        if self.has_effects:
            one = Factor(np.zeros(len(frame), np.int32), ("",))  # Without their column, the rows are one new group.
            labels = {name: rows.labels.get(name, one) for name in spec.formula.group_columns}
            rows = replace(rows, labels={name: complete(name, factor) for name, factor in labels.items()})
        predictors, outside = build(spec, rows), outside_ranges(spec, rows.columns, rows.count)
        if predictors.inestimable is not None and predictors.inestimable.any():
            raise DataError(
                f"The fitted data have no such combination of predictors as in {ROWS}, so the totals cannot be "
                f"estimated. Remove {THOSE_ROWS}, or fit a model without that interaction.",
                "not_estimable",
                rows=np.flatnonzero(predictors.inestimable),
            )
        if predictors.unsupported is not None:
            outside |= predictors.unsupported
        spec, groups = with_new_groups(spec, predictors.groups, rows.labels) if self.has_effects else (spec, ())
        amounts = self.amounts_of(frame)
        extrapolated = int(np.count_nonzero(outside & (amounts > 0)))
        return Cohort(
            frame, spec, replace(predictors, groups=groups), self.units.of(frame), amounts, amounts, extrapolated
        )

    def amounts_of(self, frame: pd.DataFrame) -> Floats:
        amounts = read_amounts(frame, self.column)
        wrong = ~((amounts >= 0) & (amounts < 1e15))
        if self.counted:
            wrong |= amounts != np.rint(amounts)
        if wrong.any():
            raise DataError(
                f"{quoted(self.column)} must be a {'whole number' if self.counted else 'number'}, zero or more, but "
                f"is not in {ROWS}. Correct {THOSE_ROWS}.",
                "bad_amount",
                columns=[self.column],
                rows=np.flatnonzero(wrong),
            )
        return amounts


@dataclass
class Ledger:
    """What happened besides deaths, by unit and period. An entry is None if the plan has no such thing.

    `arrivals` are those of the `recruits` that joined after a period's deaths. `trees` are the rows at the end, which
    stand for these `amounts`. `changed` names the columns that the user's function gave new values.
    """

    removals: Floats | None = None
    recruits: Floats | None = None
    arrivals: Floats | None = None
    basal_area: Floats | None = None
    trees: pd.DataFrame | None = None
    amounts: Floats | None = None
    changed: frozenset[str] = frozenset()


class Course(NamedTuple):
    """Survivors and their limits (units × periods), and how many rows each period had to extrapolate for.

    `has_feedback` says that each limit had its own crowding, and not that of the expected course.
    """

    survivors: Floats
    limits: Floats
    extrapolated: Floats
    ledger: Ledger
    has_feedback: bool = False
