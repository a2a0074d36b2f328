"""Maximum likelihood over partitions: a survey, a pilot fit, and then a few passes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitlab.design.columns import Factor, case_doubt, code_doubt, suspect_code
from logitlab.design.sample import Learned, formula_for, learn_sample, weight_doubts
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import Note
from logitlab.models.estimate import Estimate
from logitlab.models.exposure import interval_note
from logitlab.models.fitted import Fitted
from logitlab.models.methods.method import estimate_from, with_dispersion
from logitlab.models.options import Options, choose_method
from logitlab.models.partitioned import sums
from logitlab.models.partitioned.constants import Constants, learn_constants
from logitlab.models.partitioned.passes import Passes
from logitlab.models.partitioned.pilot import Pilot, settle
from logitlab.models.partitioned.search import Search
from logitlab.models.partitioned.survey import Plan, Survey, survey
from logitlab.models.robust import sandwiched
from logitlab.models.statistics import Totals, null_loglik, statistics_from
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import Outcome, maximize_likelihood
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.reading.partitions import Partitions, needs_memory
from logitlab.reading.table import Table

# Of the null model only the height is used, and its error is half the Newton decrement.
_PEAK_TOLERANCE = 1e-12


def fit_partitions(text: str, partitions: Partitions, options: Options) -> Fitted:
    """The fit that `fit_table` would give if the rows were all in memory."""
    roles = options.roles
    formula, dot = formula_for(text, partitions.header, roles)
    if formula.groups:
        raise needs_memory(f"A model with a group term such as {formula.groups[0].text}")
    if options.method is not None and options.method.name != "ml":
        raise needs_memory(f"A fit by {options.method.title}")
    if options.prevalence is not None:
        raise needs_memory("The correction for prevalence=")
    plan = Plan(text, dot, roles)
    constants: Constants = {}

    def learn(frame: pd.DataFrame) -> Learned:
        return learn_sample(text, Table(frame), roles, constants)

    plan.used_rows(partitions.header)  # Refuses absent columns before any is read.
    passes = Passes(partitions, plan.columns, learn)
    plan, found = survey(passes, plan)
    notes = found.dropped.notes()
    weights = passes.on_pilot(lambda frame: plan.used_rows(frame).response(None)).weights
    constants.update(learn_constants(passes, plan, weights is not None))
    pilot = settle(passes, plan, options.link, learn)
    spec = _with_means(pilot.reader.spec, found)
    notes += _doubts(passes, plan, spec) + weight_doubts(roles, weights, found.weight) + pilot.notes
    options = replace(options, method=choose_method(options, formula, pilot.sample))
    summer = sums.Summer(passes, pilot.reader, pilot.basis.without_rows(), options.link)
    search = Search(summer, pilot, len(passes.pilot) == found.dropped.total)
    estimate, fingerprint = _estimate(search, options)
    null = _null_loglik(summer, pilot, search.totals)
    fitted = Fitted(
        spec,
        pilot.reader.response,
        options,
        estimate,
        (*notes, *estimate.notes),
        saved_statistics=statistics_from(search.totals, null, pilot.sample.intercept, options, estimate),
        saved_fingerprint=tuple(fingerprint.tolist()),
        partitions=partitions,
    )
    return fitted if roles.interval is None else replace(fitted, notes=(*fitted.notes, interval_note(fitted)))


def _estimate(search: Search, options: Options) -> tuple[Estimate, Floats]:
    """The estimate, and the fingerprint of the rows."""
    summer, pilot, totals, quasi = search.summer, search.pilot, search.totals, options.roles.quasi
    point, loglik, information, steps, _ = search.maximize()
    wanted = [*[sums.expected] * (not pilot.sample.outcome(options.link).canonical), *[sums.pearson] * quasi]
    fingerprint, taken = search.fingerprint(point), {}
    if wanted or fingerprint is None:
        taken = summer.at(point, *wanted, sums.fingerprint)
        fingerprint = taken[sums.fingerprint]
    if sums.expected in taken:
        loglik, _, information = taken[sums.expected]
    estimate = estimate_from(pilot.basis.transform, point, information, loglik, steps)
    if quasi:
        estimate = with_dispersion(estimate, taken[sums.pearson], totals.nobs)
    if options.robust is not None:
        bread = pilot.basis.to_working(estimate.root) / np.sqrt(estimate.dispersion or 1.0)
        (meat,) = summer.at(point, partial(sums.meat, bread, options.robust)).values()
        estimate = sandwiched(estimate, pilot.basis.transform, bread, np.asarray(meat), options.robust, totals.nobs)
    return estimate, fingerprint


def _null_loglik(summer: sums.Summer, pilot: Pilot, totals: Totals) -> float:
    sample, link = pilot.sample, summer.link
    if sample.offset is None and sample.exposure is None:
        return null_loglik(Outcome(link, np.array([totals.events]), np.array([totals.trials])), sample.intercept)

    def objective(level: Floats) -> newton.Evaluation:
        ((value, gradient, information),) = summer.at(pilot.point, partial(sums.intercept_only, level.copy())).values()
        return value, gradient, information

    if not sample.intercept:
        return objective(np.zeros(1))[0]
    outcome = sample.outcome(link)
    start = maximize_likelihood(find_basis(Design.of(np.ones((1, sample.rows))), True), outcome).point
    return newton.maximize(objective, start, tolerance=_PEAK_TOLERANCE).value


def _with_means(spec: DesignSpec, found: Survey) -> DesignSpec:
    sources = {
        name: replace(source, mean=found.sums[name] / found.trials) if isinstance(source, Measured) else source
        for name, source in spec.sources.items()
    }
    return replace(spec, sources=sources)


def _doubts(passes: Passes, plan: Plan, spec: DesignSpec) -> list[Note]:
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


def _count_code(plan: Plan, name: str, code: float, frame: pd.DataFrame, place: int) -> tuple[int, int]:
    """How many of a partition's used rows hold the code, and the first of them."""
    rows = plan.used_rows(frame).rows
    found = np.flatnonzero(rows.columns[name] == code)
    found = found if rows.positions is None else rows.positions[found]
    return len(found), int(found[0]) if len(found) else 0
