"""The cells of some factors, with the other predictors held or averaged. Means and contrasts both rest on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE
from logitlab.analysis.engine.grid import Grid, Mixing
from logitlab.analysis.engine.settings import (
    classes_of,
    describe_held,
    describe_values,
    predictor_named,
    read_settings,
    require_to_vary_within_sets,
    shown_column,
    two_values,
    typical_values,
    value_at,
)
from logitlab.arguments import require_choice, require_names
from logitlab.design.expressions import Evaluator
from logitlab.design.spec import DesignSpec, levels_of, values_of
from logitlab.errors import Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.typical import holders_of
from logitlab.numerics.arrays import Ints, Mask
from logitlab.reading.cells import label
from logitlab.wording import joined, listing

Names = Sequence[str] | str
_HOW_AVERAGED = {"equal": "equally", "proportional": "in proportion to the data"}


@dataclass(frozen=True)
class Cells:
    """The rows of `grid`, in which the first of the `factors` varies fastest.

    `sets` numbers the combinations of `by`, within which cells are compared. `fixed` holds the values that `at=` gave
    other predictors, and `indicators` names the numeric ones whose two values are averaged over.
    """

    grid: Grid
    factors: tuple[str, ...]
    by: tuple[str, ...]
    sets: Ints
    fixed: Mapping[str, Any]
    indicators: tuple[str, ...]

    @property
    def spec(self) -> DesignSpec:
        return self.grid.fitted.spec

    @property
    def is_dropped(self) -> bool:
        return not self.spec.idle_columns.isdisjoint(self.factors)

    @property
    def reason_if_missing(self) -> str:
        return DROPPED if self.is_dropped else NOT_ESTIMABLE

    @cached_property
    def levels(self) -> dict[str, Any]:
        """Each cell's level of the factors and of `by`. A number that stands for a class is shown as that class."""
        columns = {}
        for name in (*self.factors, *self.by):
            titles = {value: title for title, value in classes_of(self.spec, name).items()}
            values = shown_column(self.grid.given[name])
            columns[name] = np.array([titles[value] for value in values]) if titles.keys() >= set(values) else values
        return columns

    def titles(self) -> list[str]:
        """Each cell's name among those of its set."""
        columns = [list(map(label, self.levels[name])) for name in self.factors]
        return list(map(" ".join, zip(*columns, strict=True)))

    def _averaged(self) -> list[str]:
        return [name for name in self.spec.sources if name in self.grid.mixed or name in self.indicators]

    def conditions(self) -> list[str]:
        """What was done with the other predictors, in words."""
        held, averaged = {**self.fixed, **self.grid.held}, self._averaged()
        classed = [name for name in (*self.factors, *self.by) if classes_of(self.spec, name)]
        classes = [node.label for node in self.spec.formula.variables if set(node.columns) & set(classed)]
        return [
            f"in the classes of {listing(classes)}" if classes else "",
            f"at {describe_held(held)}" if held else "",
            f"averaged {_HOW_AVERAGED[self.grid.mixing]} over {listing(averaged)}" if averaged else "",
        ]

    def interaction_notes(self, results: str) -> list[Note]:
        """A warning against reading a factor's `results` as if they held at every value of what it interacts with."""
        terms = [term for term in self.spec.live_terms if set(term.columns) & set(self.factors)]
        related = {name for term in terms for name in term.columns}
        held = {name: value for name, value in self.grid.held.items() if name in related}
        averaged = [name for name in self._averaged() if name in related]
        if not held and not averaged:
            return []
        done = [
            f"hold {describe_values(held)}" if held else "",
            f"average {_HOW_AVERAGED[self.grid.mixing]} over {listing(averaged)}" if averaged else "",
        ]
        partners = [*held, *averaged]
        text = (
            f"{' or '.join(self.factors)} interacts with {listing(partners)}. These {results} {joined(done, ' and ')}; "
            f"{keyword('by')} shows them apart."
        )
        return [Note(text, "interaction", columns=[*self.factors, *partners])]


def cells_of(fitted: Fitted, factors: Names, by: Names | None, at: Mapping[str, Any] | None, weights: str) -> Cells:
    require_choice("weights", weights, tuple(_HOW_AVERAGED))
    spec, settings = fitted.spec, read_settings(fitted.spec, at)
    names = [predictor_named(spec, name, "factor") for name in require_names("factors", factors)]
    within = [predictor_named(spec, name, keyword("by")) for name in require_names("by", by)]
    if not names or len({*names, *within}) < len(names) + len(within):
        raise OptionError(f"Name at least one factor, and name none twice, counting those in {keyword('by')}.")
    names += _needed_holders(fitted, names, [*within, *settings])
    for name in names:
        require_to_vary_within_sets(spec, name)
    compared = {name: _levels_to_compare(fitted, name, settings.pop(name, None)) for name in names}
    strata = {name: settings.pop(name, []) or typical_values(fitted, name) for name in within}
    if any(len(values) > 1 for values in settings.values()):
        raise OptionError(f"{keyword('at')} may give several values only to the factors and to {keyword('by')}.")
    mixing: Mixing = "equal" if weights == "equal" else "proportional"
    grid = Grid.crossing(fitted, compared | strata | settings, mixing)
    sets = np.arange(grid.count) // np.prod([len(levels) for levels in compared.values()])
    rows = np.flatnonzero(_occurring(grid))
    indicators = [name for name in grid.held if two_values(fitted, name)]
    fixed = {name: values[0] for name, values in settings.items()}
    grid = _between_two_values(grid.take(rows), indicators)
    return Cells(grid, tuple(names), tuple(within), sets[rows], fixed, tuple(indicators))


def _levels_to_compare(fitted: Fitted, name: str, chosen: list[Any] | None) -> list[Any]:
    spec = fitted.spec
    levels = chosen or levels_of(spec, name) or classes_of(spec, name).values() or fitted.typical.few_values(name)
    if not levels:
        raise OptionError(
            f"{name} is a number, and has no levels to compare. Write factor({name}) in the formula, or give several "
            f"values of it in {keyword('at')}."
        )
    return list(dict.fromkeys(levels))


def _needed_holders(fitted: Fitted, names: Sequence[str], settled: Sequence[str]) -> list[str]:
    """If each treatment has a site 1, that label names no site until its treatment is given too."""
    if not fitted.spec.has_gaps:
        return []
    nested = fitted.typical.nested()
    repeated = (name for name in names if name in nested.columns and name not in nested.uniquely_labelled)
    holders = dict.fromkeys(holder for name in repeated for holder in holders_of(fitted.spec, name))
    return [holder for holder in holders if holder not in (*names, *settled)]


def _occurring(grid: Grid) -> Mask:
    """The cells but for those that nesting rules out, such as one treatment's site under another treatment.

    If `at=` leaves fewer than two, all are kept, so that their rows say what is wrong.
    """
    nested = grid.fitted.typical.nested() if grid.fitted.spec.has_gaps else None
    if nested is None:
        return np.ones(grid.count, dtype=bool)
    given = {place: grid.given[name] for place, name in enumerate(nested.columns) if name in grid.given}
    known = {tuple(cell[place] for place in given) for cell in nested.labels} | {()}
    wanted = (tuple(label(value_at(column, row)) for column in given.values()) for row in range(grid.count))
    occurs = np.array([cell in known for cell in wanted])
    return occurs if occurs.sum() > 1 else np.ones(grid.count, dtype=bool)


def _between_two_values(grid: Grid, names: Sequence[str]) -> Grid:
    """A number with two values, such as a sex coded 0 and 1, is averaged as a factor with two levels would be."""
    fitted, given, overrides = grid.fitted, dict(grid.given), {}
    spec, everywhere = fitted.spec, np.ones(grid.count)
    for name in names:
        ends = np.array(two_values(fitted, name))
        middle = ends.mean() if grid.mixing == "equal" else grid.held[name]
        upper_share = (middle - ends[0]) / (ends[1] - ends[0])
        given[name] = middle * everywhere
        own = [node for node in spec.formula.variables if node.columns == (name,)]
        for title, at_ends in values_of(spec, Evaluator({name: ends}, 2, constants=spec.constants), own).items():
            overrides[title] = np.multiply.outer(np.asarray(at_ends) @ [1 - upper_share, upper_share], everywhere)
    return replace(grid, given=given, overrides=overrides)
