"""Averaging over competing models by their information criteria."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.analysis.inference.summary import term_index
from logitlab.analysis.result import Result
from logitlab.analysis.selection.compare import CRITERIA, akaike_weights, criteria_of, require_alike
from logitlab.analysis.selection.search import Selection
from logitlab.arguments import require_choice
from logitlab.design.columns import has_column
from logitlab.design.joint import read_differently
from logitlab.design.sample import build_sample
from logitlab.errors import NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.averaged import Averaged, Member
from logitlab.models.fitted import Data, Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.statistics import information_criterion
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.reading.table import Table
from logitlab.wording import counted, listing

MOST_MEMBERS = 4096


@dataclass(frozen=True, repr=False, eq=False)
class AverageSummary(Result):
    """`table` has the models from the best down, and `importance` the summed weight of those that have each term.

    `coefficients` counts an absent term as zero. Models with different links have none.
    """

    table: pd.DataFrame
    importance: pd.Series
    coefficients: pd.DataFrame | None
    criterion: str
    event: str
    level: float


def average_fits(fits: Mapping[str, Fitted], criterion: str, delta: float | None) -> Averaged:
    require_choice("criterion", criterion, CRITERIA)
    names, given = list(fits), list(fits.values())
    require_alike(given)
    _require_one_meaning(given)
    table = criteria_of(given).table
    heading = criterion if criterion in table else f"q{criterion}"
    scores = table[heading].to_numpy()
    kept = _within(scores, delta)
    averaged = _joined([names[at] for at in kept], [given[at] for at in kept], scores[kept], heading, len(given))
    dropped = [note for note in given[0].notes if note.code == "dropped_rows"]
    return replace(averaged, notes=(*averaged.notes, *dropped))


def average_selection(selection: Selection, best: Fitted, criterion: str, delta: float | None) -> Averaged:
    """The search kept too little of each candidate to predict with, so they are fitted again, to the same rows."""
    require_choice("criterion", criterion, CRITERIA)
    if selection.search != "all":
        raise NotApplicableError(
            "A stepwise search follows one path, and passes over models that are as good as those on it. Select with "
            f"{keyword('search', 'all')} and average that, or give your own candidates."
        )
    table, shared = selection.table, selection.shared
    scores = np.array(
        [
            information_criterion(criterion, loglik, parameters, shared.nobs, shared.dispersion)
            for loglik, parameters in zip(shared.logliks, table["parameters"], strict=True)
        ]
    )
    kept = _within(scores, delta)
    formulas, rows = table["formula"].iloc[kept].tolist(), best.places_in_given()[0]
    options = replace(best.options, subset=shared.subset)
    fits = run_jobs(lambda _, formula: fit_table(formula, rows, options), None, formulas, title="Fitting the models")
    heading = criterion if shared.dispersion is None else f"q{criterion}"
    averaged = _joined(formulas, fits, scores[kept], heading, len(table))
    return replace(averaged, notes=(*averaged.notes, *_left_out_of(selection)))


def _left_out_of(selection: Selection) -> list[Note]:
    """The rows, terms and candidates that a search left out are missing from its average too."""
    notes = [note for note in selection.notes if note.code in ("dropped_rows", "aliased")]
    if len(selection.failed):
        text = (
            f"The average leaves out {counted(len(selection.failed), 'candidate')} that could not be fitted, and which "
            "may be among the best. The selection's .failed has the reasons."
        )
        notes.append(Note(text, "failed_candidates", doubt=True))
    return notes


def _within(scores: Floats, delta: float | None) -> Ints:
    distances, _ = akaike_weights(scores)
    kept = np.flatnonzero(np.isfinite(distances) & (distances <= (np.inf if delta is None else delta)))
    if len(kept) > MOST_MEMBERS:
        raise OptionError(
            f"That makes {len(kept):,} models, and an average can hold {MOST_MEMBERS:,}. Keep only those near the "
            f"best, as with {keyword('delta', 6)}."
        )
    return kept


def _require_one_meaning(fits: Sequence[Fitted]) -> None:
    """Models that can be compared may still give probabilities of different things."""
    meanings: dict[str, set[object]] = {
        "interval": {fit.options.roles.interval for fit in fits},
        "advance": {fit.options.roles.advance for fit in fits},
        "survival": {fit.link.survival for fit in fits},
    }
    for option, values in meanings.items():
        if len(values) > 1:
            raise OptionError(
                f"The fits differ in {keyword(option)}, so their probabilities do not mean the same. Fit all with the "
                "same."
            )


def _joined(names: Sequence[str], fits: Sequence[Fitted], scores: Floats, criterion: str, candidates: int) -> Averaged:
    _, weights = akaike_weights(scores)
    members = list(map(Member, names, fits, scores.tolist(), weights.tolist()))
    averaged = Averaged.of(members, criterion, tuple(_notes(fits, candidates)))
    table, given = _table_with_all_columns(averaged, fits)
    sample, _ = build_sample(averaged.spec, averaged.response, table, averaged.options.roles, new_groups=False)
    for member, place in zip(members, averaged.spec.places, strict=True):
        own, coef = member.fitted.sample, member.fitted.estimate.coef
        expected, found = (
            own.design.times(coef, own.offset),
            sample.design.times(place.coefficients(coef[None])[0], sample.offset),
        )
        if len(found) != len(expected) or not np.allclose(found, expected, rtol=1e-6, atol=1e-6):
            raise read_differently("A predictor")
    return replace(averaged, data=Data(table, sample, given))


def _table_with_all_columns(averaged: Averaged, fits: Sequence[Fitted]) -> tuple[Table, Table]:
    """Some member's, within its subset and as it was given; or else one made of the rows that were used."""
    needed = {*averaged.spec.sources, *averaged.spec.formula.group_columns}
    for fit in fits:
        if all(has_column(fit.table.frame, name) for name in needed):
            return fit.table, fit.places_in_given()[0]
    frame = fits[0].table.frame.iloc[fits[0].sample.table_rows]
    for fit in fits[1:]:
        lacking = [name for name in fit.table.frame.columns if name not in frame.columns]
        frame = pd.concat([frame, fit.table.frame[lacking].iloc[fit.sample.table_rows].set_axis(frame.index)], axis=1)
    return Table(frame), Table(frame)


def _notes(fits: Sequence[Fitted], candidates: int) -> list[Note]:
    notes = []
    if len(fits) < candidates:
        text = f"The average is over the best {counted(len(fits), 'model')} of {candidates:,}."
        notes.append(Note(text, "best_models"))
    if len(fits) > 1 and fits[0].options.robust is not None:
        text = (
            "Each model keeps its robust errors. The weights take the rows as independent, so they favour the larger "
            "models."
        )
        notes.append(Note(text, "weights_ignore_groups"))
    return notes


def averaged_coefficients(averaged: Averaged, level: float) -> pd.DataFrame:
    """For the coefficients that any model has."""
    used = np.unique(np.concatenate([place.columns for place in averaged.spec.places]))
    quantities = averaged.uncertainty.linear(np.eye(len(averaged.spec.names))[used])
    _, se, lower, upper = averaged.uncertainty.limits(quantities, level)
    columns = {"estimate": quantities.value, "se": se, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, term_index(averaged)[used])


def summarize_average(averaged: Averaged, level: float) -> AverageSummary:
    members = averaged.members
    scores = np.array([member.score for member in members])
    columns = {
        "parameters": [member.fitted.estimate.parameters for member in members],
        averaged.criterion: scores,
        "delta": scores - scores.min(),
        "weight": [member.weight for member in members],
    }
    table = pd.DataFrame(columns, pd.Index([member.name for member in members], name="model"))
    holds = [{term.parts for term in member.fitted.spec.live_terms} for member in members]
    summed = {
        term.label: table["weight"][has].sum()
        for term in averaged.spec.terms
        if any(has := [term.parts in own for own in holds])
    }
    importance = pd.Series(summed, name="weight", dtype=float).rename_axis("term")
    one_link = len({member.fitted.link.name for member in members}) == 1
    return AverageSummary(
        table.sort_values("delta", kind="stable"),
        importance.sort_values(ascending=False, kind="stable"),
        averaged_coefficients(averaged, level) if one_link else None,
        averaged.criterion,
        averaged.event_label,
        level,
        notes=(*averaged.notes, *(_coding_notes(averaged) if one_link else [])),
    )


def _coding_notes(averaged: Averaged) -> list[Note]:
    """fb:x is a level's own slope in f / x, and its difference from the reference level's slope in f * x."""
    codings = defaultdict(set)
    for member in averaged.members:
        for coded in member.fitted.spec.coding.terms:
            labels = (node.label for node in coded.term.variables)
            codings[coded.term.parts].add(frozenset(zip(labels, coded.choices, strict=True)))
    mixed = [term.label for term in averaged.spec.terms if len(codings[term.parts]) > 1]
    if not mixed:
        return []
    text = (
        f"The coefficients of {listing(mixed)} are differences from a reference level in only some of the models, so "
        "their means have no plain meaning. Predictions, curves and means are not affected."
    )
    return [Note(text, "coded_differently")]
