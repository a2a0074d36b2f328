"""The rows of a table that a model can use, and the columns that its options name."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.arguments import require_mapping
from logitlab.design.columns import Column, Factor, has_column, missing_in, read_column, read_labels
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Formula
from logitlab.design.response import (
    Response,
    ResponseSpec,
    Sizes,
    empty_rows,
    read_response,
    read_response_columns,
    total_of,
)
from logitlab.design.sets import read_sets
from logitlab.design.spec import (
    Rows,
    keep_rows,
)
from logitlab.design.syntax import Node
from logitlab.errors import DataError, FormulaError, Note, OptionError
from logitlab.messages import ROWS, THOSE_ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask, take_optional
from logitlab.numerics.runtime.threads import over_columns
from logitlab.reading.cells import label
from logitlab.wording import counted, listing, quoted

# Well within the whole numbers that a float holds exactly.
MOST_TRIALS = 10**15
# Over a shorter interval, the chance of an event underflows to zero.
_SHORTEST = 1e-100


@dataclass(frozen=True)
class Roles:
    """What the options say about the table: each is a column's name, or a value."""

    event: str | None = None
    trials: str | float | None = None
    weights: str | None = None
    interval: str | float | None = None
    cluster: str | None = None
    quasi: bool = False
    # The response is a measured share, without trials.
    continuous: bool = False
    # The columns that grow within a row's interval, each with its step in one unit of time.
    advance: tuple[tuple[str, float], ...] = ()

    @property
    def columns(self) -> list[str]:
        return [role for role in (self.trials, self.weights, self.interval, self.cluster) if isinstance(role, str)]


def read_advance(advance: object) -> tuple[tuple[str, float], ...]:
    """The option `advance=`, checked."""
    steps = require_mapping("advance", advance, '{"age": 1}')
    for name, step in steps.items():
        if not isinstance(step, Real) or isinstance(step, bool) or not abs(float(step)) < 1 / _SHORTEST:
            raise OptionError(
                f"{keyword('advance')} takes one number for a column, its growth in one unit of time, as in "
                f"{keyword('advance', {name: 1})}; not {quoted(step)}."
            )
    return tuple(sorted((name, float(step)) for name, step in steps.items()))


def read_amounts(frame: pd.DataFrame, value: str | float) -> Floats:
    """The values of an option that takes a column's name or a number."""
    if isinstance(value, int | float | np.number):
        return np.full(len(frame), float(value))
    return np.array(read_column(frame, value, numeric=True))


def read_exposure(frame: pd.DataFrame, interval: str | float, positions: Ints | None) -> Floats:
    """The intervals of the rows at `positions`, all of which must be positive."""
    times = read_amounts(frame, interval)
    times = times if positions is None else times[positions]
    wrong = np.flatnonzero(~((times > _SHORTEST) & (times < 1 / _SHORTEST)))
    if len(wrong):
        raise DataError(
            f"The interval {quoted(interval)} is zero, negative or missing in "
            f"{ROWS}. Give each row the time for which it was exposed, or remove {THOSE_ROWS}.",
            "bad_interval",
            columns=[interval] if isinstance(interval, str) else [],
            rows=wrong if positions is None else positions[wrong],
        )
    return times


def read_trials(
    formula: Formula, response: ResponseSpec, roles: Roles, frame: pd.DataFrame, positions: Ints | None
) -> Floats:
    """The trials of the rows at `positions`, where the events need not be known."""
    weights_are_trials = response.kind == "proportions" and roles.trials is None and not roles.continuous
    source = roles.weights if weights_are_trials else roles.trials
    if source is not None:
        trials = read_amounts(frame, source)
    elif response.kind == "counts" and formula.response is not None:
        source = formula.response.label
        trials = total_of(formula.response, frame)
    else:
        trials = np.ones(len(frame))
    _check_amounts("trials", source, trials)
    trials = trials if positions is None else trials[positions]
    if np.isnan(trials).any():
        raise DataError(f"The trials ({source}) are missing in {counted(np.isnan(trials).sum(), 'row')}. Fill them in.")
    return trials


class Dropped(NamedTuple):
    """Of `total` rows, `lost` cannot be used. `reasons` counts them by each possible cause."""

    total: int
    lost: int
    reasons: dict[str, int]

    def plus(self, other: "Dropped") -> "Dropped":
        reasons = {key: self.reasons.get(key, 0) + other.reasons.get(key, 0) for key in self.reasons | other.reasons}
        return Dropped(self.total + other.total, self.lost + other.lost, reasons)

    def notes(self) -> list[Note]:
        """The note on the dropped rows, if any; an error if none is left."""
        if self.total and not self.lost:
            return []
        found = {reason: count for reason, count in self.reasons.items() if count}
        causes = listing((text if len(found) == 1 else f"{text} in {count:,}" for text, count in found.items()), 10)
        if self.lost == self.total:
            raise DataError(
                f"No row can be used: {causes or 'the table is empty'}. Fill in the cells, or leave out that column."
            )
        return [Note(f"{counted(self.lost, 'row')} dropped: {causes}.", "dropped_rows")]


class UsedRows:
    """The rows that have every value the model needs and at least one trial, and a count of the others."""

    def __init__(
        self,
        formula: Formula,
        frame: pd.DataFrame,
        roles: Roles,
        predictors: dict[str, Column],
        new_groups: bool = False,
    ) -> None:
        if formula.response is None:
            raise FormulaError('The formula needs a response before the ~, as in "dead ~ dose".')
        self.node: Node = formula.response
        self.formula, self.frame, self.roles = formula, frame, roles
        outcomes, self.percent_signs = read_response_columns(self.node, frame)
        grouping = filter(None, [*formula.group_columns, roles.cluster])
        labels = {name: read_labels(frame, name) for name in grouping if not new_groups or has_column(frame, name)}
        amounts = {
            option: read_amounts(frame, value)
            for option, value in (("trials", roles.trials), ("weights", roles.weights))
            if value is not None
        }
        required = {**outcomes, **predictors, **({} if new_groups else labels)}
        required |= {str(getattr(roles, option)): values for option, values in amounts.items()}
        self.sets = read_sets(frame, formula.strata) if formula.strata else None
        self.columns = [*required, *roles.columns, *formula.strata]
        if self.sets is not None:
            required[" or ".join(formula.strata)] = Factor(self.sets, ())
        count = len(frame)
        wanted, self.dropped = self._usable(required, amounts, empty_rows(self.node, Evaluator(outcomes, count)), count)
        self.rows, self.outcomes = Rows(predictors, labels, count), outcomes
        self.sizes = Sizes(amounts.get("trials"), amounts.get("weights"), label(roles.trials))
        if wanted is not None:
            self.keep(wanted)

    def keep(self, wanted: Mask) -> None:
        """Go on with only some of the rows."""
        self.rows, self.sets = keep_rows(self.rows, wanted), take_optional(self.sets, wanted)
        self.outcomes = {name: column[wanted] for name, column in self.outcomes.items()}
        trials, weights = (take_optional(values, wanted) for values in (self.sizes.trials, self.sizes.weights))
        self.sizes = self.sizes._replace(trials=trials, weights=weights)

    def _usable(
        self, required: Mapping[str, Column], amounts: Mapping[str, Floats], empty: Mask | None, count: int
    ) -> tuple[Mask | None, Dropped]:
        gaps = over_columns(missing_in, list(required.values()), count)
        reasons = {f"{name} is missing": gap for name, gap in zip(required, gaps, strict=True)}
        for option, values in amounts.items():
            _check_amounts(option, getattr(self.roles, option), values)
            reasons[f"{getattr(self.roles, option)} is 0"] = None if values.all() else values == 0
        reasons["there are no trials"] = empty
        found = {reason: rows for reason, rows in reasons.items() if rows is not None}
        counts = dict.fromkeys(reasons, 0)
        if not found:
            return None, Dropped(count, 0, counts)
        wanted = ~np.any(list(found.values()), axis=0)
        counts |= {reason: int(rows.sum()) for reason, rows in found.items()}
        return np.asarray(wanted), Dropped(count, count - int(wanted.sum()), counts)

    def response(self, known: ResponseSpec | None) -> Response:
        """Read the response, as it was `known` from the fitted rows or else afresh."""
        evaluator = Evaluator(self.outcomes, self.rows.count, self.rows.positions, learning=known is None)
        roles = self.roles
        return read_response(
            self.node, evaluator, self.percent_signs, self.sizes, roles.event, roles.quasi, known, roles.continuous
        )


def _check_amounts(option: str, name: object, values: Floats) -> None:
    wrong, kind = (values < 0) | (values == np.inf), "zero or a positive number"
    if option == "trials":
        wrong |= values > MOST_TRIALS
        if wrong.any():
            kind = f"a whole number from 0 to {MOST_TRIALS:,}"
        else:
            wrong, kind = np.abs(values - np.rint(values)) > 1e-9, "a whole number, zero or more"
    if wrong.any():
        raise DataError(
            f"{keyword(option, label(name))} must be {kind}, but is {label(values[wrong.argmax()])} in "
            f"{ROWS}. Correct those rows.",
            f"bad_{option}",
            columns=[name] if isinstance(name, str) else [],
            rows=np.flatnonzero(wrong),
        )
