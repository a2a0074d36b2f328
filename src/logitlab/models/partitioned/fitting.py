"""Maximum likelihood over partitions: a survey, a pilot fit, and then a few passes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, case_doubt, code_doubt, suspect_code
from logitlab.design.conditions import satisfying
from logitlab.design.formula import Formula
from logitlab.design.sample import Learned, formula_for, learn_sample, weight_doubts
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import LogitlabError, Note, reporting
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import finished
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
from logitlab.reading.partitions import Partitions, needs_memory
from logitlab.reading.table import Table


def fit_partitions(text: str, given: Partitions, options: Options) -> Fitted:
    """The fit that `fit_table` would give if the rows were all in memory."""
    if options.subset is None:
        return _fit(text, given, options)
    kept = given.frame.map_partitions(_within, options.subset, meta=_within(given.header, options.subset))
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


def _within(frame: pd.DataFrame, subset: str) -> pd.DataFrame:
    return frame[satisfying(frame, subset, keyword("subset"), whole_table=False)]


def _require_plain(formula: Formula, options: Options) -> None:
    if formula.groups:
        raise needs_memory(f"A model with a group term such as {formula.groups[0].text}")
    if not options.method.plain_likelihood:
        raise needs_memory(f"A fit by {options.method.title}")
    if not options.population.fairly_sampled:
        raise needs_memory(f"The correction for {keyword('prevalence')}")
    if not options.family.independent_trials:
        raise needs_memory(f"A {options.family.name} model")


def _fit(text: str, partitions: Partitions, options: Options) -> Fitted:
    roles = options.roles
    formula, dot = formula_for(text, partitions.header, roles)
    _require_plain(formula, options)
    plan = ReadingPlan(text, dot, roles)
    constants: Constants = {}

    def learn(frame: pd.DataFrame) -> Learned:
        return learn_sample(text, Table(frame), roles, constants)

    plan.used_rows(partitions.header)  # Refuses absent columns before any is read.
    passes = Passes(partitions, plan.columns, learn)
    plan, found = survey(passes, plan)
    notes = found.dropped.notes()
    with reporting(notes):
        weights = passes.on_pilot(lambda frame: plan.used_rows(frame).response(None)).weights
        constants.update(learn_constants(passes, plan, weights is not None))
        pilot = settle(passes, plan, options, learn)
        spec, sample = _with_means(pilot.reader.spec, found), pilot.problem.sample
        notes += _doubts(passes, plan, spec) + weight_doubts(roles, weights, found.weight) + pilot.notes
        whole = len(passes.pilot) == found.dropped.total
        rows = PartitionedRows(passes, pilot, whole)
        optimum = rows.maximize()
        estimate = with_robust_errors(estimate_at(rows, optimum.point, optimum.steps, optimum), rows, options.robust)
    pilot_rows = FittedRows(passes.pilot, sample, options.population.trial_weights(sample), whole)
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


def _with_means(spec: DesignSpec, found: Survey) -> DesignSpec:
    sources = {
        name: source.with_mean(found.sums[name] / found.trials) if isinstance(source, Measured) else source
        for name, source in spec.sources.items()
    }
    return replace(spec, sources=sources)


def _doubts(passes: Passes, plan: ReadingPlan, spec: DesignSpec) -> list[Note]:
    """The doubts about the predictors, with the counts of the whole table."""
    rows, doubts = plan.used_rows(passes.pilot).rows, []
    for name, column in rows.columns.items():
        source = spec.sources[name]
        if isinstance(column, Factor):
            doubts.append(case_doubt(name, column.without_unused()))
        elif isinstance(source, Measured) and (code := suspect_code(column, source.low, source.high)) is not None:
            counts, firsts = np.transpose(passes.each(partial(_count_code, plan, name, code)))
            doubts.append(code_doubt(name, code, int(counts.sum()), int((passes.starts + firsts)[counts > 0][0])))
    doubts += [case_doubt(name, labels) for name, labels in rows.labels.items()]
    return [doubt for doubt in doubts if doubt]


def _count_code(plan: ReadingPlan, name: str, code: float, frame: pd.DataFrame, place: int) -> tuple[int, int]:
    """How many of a partition's used rows hold the code, and the first of them."""
    rows = plan.used_rows(frame).rows
    found = np.flatnonzero(rows.columns[name] == code)
    found = found if rows.positions is None else rows.positions[found]
    return len(found), int(found[0]) if len(found) else 0
