"""The probability in each cell of some factors, with letters for those that differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.adjustments import read_adjustment
from logitlab.analysis.effects.cells import Cells, Names, cells_of
from logitlab.analysis.effects.contrasts import MOST_PAIRS, Pairs, all_pairs, compared, count_pairs
from logitlab.analysis.effects.curves import is_comparable_with_data
from logitlab.analysis.effects.letters import letters_of
from logitlab.analysis.effects.replicates import replicates_of
from logitlab.analysis.engine.answers import each_row, flag_columns
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import beside
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.errors import NotApplicableError, Note
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask
from logitlab.wording import joined, listing


@dataclass(frozen=True, repr=False, eq=False)
class Means(Result):
    """`table` has the levels of `factors` and `by`, and then `probability`, `lower`, `upper` and `letters`.

    The letters come from contrasts with this `adjustment`; it is None if there are no letters. `has_tests` is False
    if they rest on limits alone. `replicates` holds observed shares for the plot, with the row of each one's `cell`.
    """

    table: pd.DataFrame
    factors: tuple[str, ...]
    by: tuple[str, ...]
    event: str
    mean_word: str
    target: str
    conditions: str
    adjustment: str | None
    has_tests: bool
    level: float
    replicates: pd.DataFrame | None = field(repr=False)


def means(
    fitted: Fitted,
    factors: Names,
    by: Names | None = None,
    weights: str = "equal",
    at: Mapping[str, Any] | None = None,
    target: str | None = None,
    adjust: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
) -> Means:
    question, method = Question.read(fitted, "probability", target, interval), read_adjustment(adjust, False)
    cells, level = cells_of(fitted, factors, by, at, weights), require_fraction("level", level)
    grid = cells.grid
    answer = each_row(fitted, grid.scenario(question.exposure(grid.count)), question.target, level)
    figures: dict[str, Any] = {
        name: np.full(grid.count, np.nan) if cells.is_dropped else values for name, values in answer.figures.items()
    }
    letters, obstacle = _letters(cells, figures["probability"], method, level)
    figures = {name: figures.pop(name) for name in ("probability", "lower", "upper")} | {"letters": letters} | figures
    figures |= flag_columns(fitted.spec, grid.outside, ~np.isnan(figures["probability"]), cells.reason_if_missing)
    shows_data = fitted.data is not None and is_comparable_with_data(fitted, interval)
    return Means(
        beside(pd.DataFrame(cells.levels), figures),
        cells.factors,
        cells.by,
        fitted.event_over(question.interval),
        fitted.mean_word,
        question.target,
        joined([*cells.conditions(), *question.words(fitted)], "; "),
        None if obstacle else method if fitted.uncertainty.has_tests else "none",
        fitted.uncertainty.has_tests,
        level,
        replicates_of(cells) if shows_data else None,
        notes=(*filter(None, [obstacle]), *_target_notes(fitted, question), *cells.interaction_notes("means")),
    )


def _letters(cells: Cells, probability: Floats, method: str, level: float) -> tuple[list[str], Note | None]:
    """Each cell's letters; or none, and a note that says why."""
    letters = np.full(len(probability), "", dtype=object)
    if count_pairs(cells) > MOST_PAIRS:
        text = (
            f"There are no letters, since they would take more than {MOST_PAIRS:,} comparisons. Choose some levels of "
            f"{listing(cells.factors)} in {keyword('at')}."
        )
        return letters.tolist(), Note(text, "too_many_for_letters")
    if not cells.grid.fitted.estimate.has_covariance:
        text = "There are no letters, since the coefficients' covariance is not known. Give vcov=."
        return letters.tolist(), Note(text, "no_covariance")
    pairs = all_pairs(cells)
    try:
        differ = _differ(cells, pairs, method, level)
    except NotApplicableError as error:
        if error.code != "different_links":
            raise
        text = "There are no letters, since models with different links share no scale for contrasts."
        return letters.tolist(), Note(text, error.code)
    for own in np.unique(cells.sets):
        rows = np.flatnonzero(cells.sets == own)
        first, second = np.array(pairs)[:, differ & (cells.sets[pairs.first] == own)] - rows[0]
        alike = np.ones((len(rows), len(rows)), dtype=bool)
        alike[first, second] = alike[second, first] = False
        letters[rows] = letters_of(probability[rows], alike)
    return letters.tolist(), None


def _differ(cells: Cells, pairs: Pairs, method: str, level: float) -> Mask:
    """Which pairs' contrasts are significant; for a fit without tests, which have limits that leave out 1."""
    if not len(pairs.first):
        return np.zeros(0, dtype=bool)
    table = compared(cells, pairs, method, level).table
    if cells.grid.fitted.uncertainty.has_tests:
        return np.asarray(table["p"] < 1 - level)
    return np.asarray((table["lower"] > 1) | (table["upper"] < 1))


def _target_notes(fitted: Fitted, question: Question) -> list[Note]:
    if not question.averages_groups(fitted):
        return []
    text = (
        "These means are averaged over all groups. The letters and the contrasts compare within one group, where the "
        f"odds differ more; {keyword('target', 'typical')} gives the means that are in the ratios of the contrasts."
    )
    return [Note(text, "population_means")]
