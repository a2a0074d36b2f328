"""Maximum likelihood over partitions: a survey, a pilot fit, and then a few passes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, case_doubt, find_column
from logitlab.design.conditions import satisfying
from logitlab.design.formula import Formula
from logitlab.design.missing_codes import amounts_in, code_among, code_among_amounts, code_error, keeps_codes, ordinary
from logitlab.design.sample import Learned, formula_for, learn_sample, weight_doubts
from logitlab.design.spec import DesignSpec, Measured, Rows
from logitlab.design.syntax import parse_expression
from logitlab.design.used_rows import UsedRows
from logitlab.errors import LogitlabError, Note, reporting
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import finished
from logitlab.models.matched.detection import check_for_matched_sets
from logitlab.models.matched.options import require_options_to_suit_sets
from logitlab.models.methods.method import estimate_at
from logitlab.models.options import Options
from logitlab.models.partitioned.constants import Constants, learn_constants
from logitlab.models.partitioned.likelihood import PartitionedRows
from logitlab.models.partitioned.passes import Passes
from logitlab.models.partitioned.pilot import settle
from logitlab.models.partitioned.survey import ReadingPlan, Survey, survey
from logitlab.models.robust import with_robust_errors
from logitlab.models.statistics import statistics_from
from logitlab.models.typical import FittedRows, Recorded, Typical
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.missing import without_codes
from logitlab.reading.partitions import Partitions, needs_memory
from logitlab.reading.table import Table


def fit_partitions(text: str, given: Partitions, options: Options) -> Fitted:
    """The fit that `fit_table` would give if the rows were all in memory."""
    if options.subset is None:
        return _fit(text, given, options)
    # The condition is given only its own columns, so that Dask can still leave the unused ones unread.
    names = parse_expression(options.subset, given.header.columns).columns
    own = list(dict.fromkeys(find_column(given.header, name).name for name in names))
    meets = partial(_meets, options.subset, options.missing)
    kept = given.frame[given.frame[own].map_partitions(meets, meta=meets(given.header[own]))]
    try:
        fitted = _fit(text, Partitions(kept, given.path, whole=given), options)
    except LogitlabError as error:
        if not len(error.rows):
            raise
        raise error.with_message(
            error.message.within(f"Counting only the rows that {keyword('subset')} keeps: ")
        ) from None
    note = Note(f"Only the rows that meet {keyword('subset', options.subset)} were read.", "subset")
    return replace(fitted, notes=(note, *fitted.notes))


def _meets(subset: str, missing: tuple[str, ...] | None, frame: pd.DataFrame) -> pd.Series:
    holds = satisfying(without_codes(frame, missing), subset, keyword("subset"), whole_table=False)
    return pd.Series(holds, frame.index)


def _require_plain(formula: Formula, options: Options) -> None:
    require_options_to_suit_sets(formula, options)
    if formula.strata:
        raise needs_memory("A model with strata()")
    if formula.groups:
        raise needs_memory(f"A model with a group term such as {formula.groups[0].text}")
    if formula.smooths:
        raise needs_memory(f"A model with a smooth such as {formula.smooths[0].label}")
    if not options.method.plain_likelihood:
        raise needs_memory(f"A fit by {options.method.title}")
    if options.roles.advance:
        raise needs_memory(f"A fit with {keyword('advance')}")
    if not options.population.fairly_sampled:
        raise needs_memory(f"The correction for {keyword('prevalence')}")
    if not options.family.independent_trials:
        raise needs_memory(f"A {options.family.name} model")


def _fit(text: str, partitions: Partitions, options: Options) -> Fitted:
    roles = options.roles
    formula, dot = formula_for(text, partitions.header, roles)
    _require_plain(formula, options)
    plan = ReadingPlan(text, dot, roles, options.missing)
    constants: Constants = {}

    def learn(frame: pd.DataFrame) -> Learned:
        return learn_sample(text, Table(frame).without(plan.missing), roles, constants)

    plan.used_rows(partitions.header)  # Refuses absent columns before any is read.
    passes = Passes(partitions, plan.columns, learn)
    plan, found = survey(passes, plan)
    notes = found.dropped.notes()
    with reporting(notes):
        used_in_pilot = passes.on_pilot(plan.used_rows)
        notes += _case_doubts(used_in_pilot.rows)
        if not keeps_codes(plan.missing):
            _refuse_codes(passes, plan, used_in_pilot)
        weights = passes.on_pilot(lambda frame: plan.used_rows(frame).response(None)).weights
        constants.update(learn_constants(passes, plan, weights is not None))
        pilot = settle(passes, plan, options, learn)
        spec, sample = _with_means(pilot.reader.spec, found), pilot.problem.sample
        notes += check_for_matched_sets(spec, pilot.reader.response, sample, options, partial(_summed, passes, plan))
        notes += weight_doubts(roles, weights, found.weight) + pilot.notes
        whole = len(passes.pilot) == found.dropped.total
        rows = PartitionedRows(passes, pilot, whole)
        optimum = rows.maximize()
        estimate = with_robust_errors(estimate_at(rows, optimum.point, optimum.steps, optimum), rows, options.robust)
    pilot_rows = FittedRows(
        without_codes(passes.pilot, plan.missing), sample, options.population.trial_weights(sample), whole
    )
    return finished(
        replace(pilot.problem, spec=spec),
        pilot.reader.response,
        options,
        estimate,
        notes,
        saved_statistics=statistics_from(rows.totals, rows.null_loglik(), sample.intercept, options, estimate),
        saved_fingerprint=tuple(rows.fingerprint(optimum.point).tolist()),
        saved_typical=Typical(spec, Recorded(), pilot_rows).recorded(),
        partitions=partitions,
    )


def _summed(passes: Passes, plan: ReadingPlan, tally: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    return passes.combined(lambda frame, _: tally(without_codes(frame, plan.missing)))


def _with_means(spec: DesignSpec, found: Survey) -> DesignSpec:
    sources = {
        name: source.with_mean(found.sums[name] / found.trials) if isinstance(source, Measured) else source
        for name, source in spec.sources.items()
    }
    return replace(spec, sources=sources)


def _case_doubts(rows: Rows) -> list[Note]:
    factors = [(name, column.without_unused()) for name, column in rows.columns.items() if isinstance(column, Factor)]
    doubts = (case_doubt(name, factor) for name, factor in (*factors, *rows.labels.items()))
    return [doubt for doubt in doubts if doubt]


def _refuse_codes(passes: Passes, plan: ReadingPlan, pilot: UsedRows) -> None:
    """The pilot has each column's extremes, and so any code. Only then are the other rows searched."""
    for name, values in _numbers_in(pilot).items():
        if (code := _code_in(pilot, name, values)) is None:
            continue
        # The pilot may lack the values next to the extremes, which say how far the code lies from the others.
        found, ends = zip(*passes.each(partial(_find_code, plan, name, code)), strict=True)
        if _code_in(pilot, name, np.concatenate([[code], *ends])) is not None:
            places = np.concatenate([start + own for start, own in zip(passes.starts, found, strict=True)])
            raise code_error(name, code, places, plan.missing, plan.roles)


def _code_in(used: UsedRows, name: str, values: Floats) -> float | None:
    """A column that is both a predictor and an amount is held to both rules."""
    code = code_among(values) if name in used.rows.columns else None
    if code is None and name in amounts_in(used.frame, used.formula, used.roles, None):
        return code_among_amounts(values, name, used.roles)
    return code


def _numbers_in(used: UsedRows) -> dict[str, Floats]:
    predictors = {name: column for name, column in used.rows.columns.items() if not isinstance(column, Factor)}
    return predictors | amounts_in(used.frame, used.formula, used.roles, used.rows.positions)


def _find_code(plan: ReadingPlan, name: str, code: float, frame: pd.DataFrame, place: int) -> tuple[Ints, Floats]:
    """The places of a partition's used rows that hold the code, and the least and greatest of its ordinary values."""
    used = plan.used_rows(frame)
    rows, values = used.rows, _numbers_in(used).get(name, np.empty(0))
    found, others = np.flatnonzero(values == code), ordinary(values)
    ends = np.array([others.min(), others.max()]) if len(others) else others
    return found if rows.positions is None else rows.positions[found], ends
