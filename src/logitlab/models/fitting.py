"""From a formula and a table to a fit, and fitting again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.design.conditions import within_subset
from logitlab.design.formula import INTERCEPT
from logitlab.design.missing_codes import refuse_codes
from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Sample, formula_for, learn_sample, used_columns
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import DataError, Note, SeparationError, reporting
from logitlab.messages import keyword
from logitlab.models.advancing import AdvancingProblem
from logitlab.models.estimate import Estimate
from logitlab.models.exposure import exposure_notes, require_event_to_be_clear
from logitlab.models.fitted import Data, Fitted, family_at
from logitlab.models.matched.detection import check_for_matched_sets
from logitlab.models.matched.options import require_options_to_suit_sets, with_conditional_method
from logitlab.models.methods.conditional import MatchedProblem
from logitlab.models.methods.family_parameters import estimate_jointly
from logitlab.models.multilevel.few_groups import allowing_for_few_groups
from logitlab.models.options import Options, with_settled_method
from logitlab.models.problem import Problem
from logitlab.models.robust import with_robust_errors
from logitlab.models.separation import Separated, explain_separation
from logitlab.models.smoothing.basis import basis_of
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.linalg.basis import Basis
from logitlab.reading.table import Table
from logitlab.wording import listing

# In the combination that equals an aliased column, a smaller share is rounding.
_NO_PART = 1e-9


def fit_table(formula: str, given: Table, options: Options) -> Fitted:
    """Learn the design, drop what cannot be estimated, and fit."""
    require_options_to_suit_sets(formula_for(formula, given.frame, options.roles)[0], options)
    table, notes = within_subset(given, options.subset, options.missing)
    with table.numbering_rows(), reporting(notes):
        spec, response, sample, found = learn_sample(formula, table, options.roles)
        notes += found
        refuse_codes(spec, sample, table.frame, options.roles, options.missing)
        notes += check_for_matched_sets(spec, response, sample, options, lambda tally: tally(table.frame))
        options = settled_options(spec, response, sample, options)
        spec = with_population_means(spec, response, sample, table, options)
        basis = basis_of(sample)
        if len(basis.kept) < sample.design.width:
            spec, note = without_aliased(spec, sample, basis)
            sample = sample.select(basis.kept)
            notes.append(note)
        notes += options.population.notes(sample, options.link)
        problem = _problem(sample, basis, options, None, spec)
        try:
            estimate = _estimate(problem, sample, options)
            if not options.method_given and (better := options.method.reconsidered(estimate)) is not options.method:
                options = replace(options, method=better)
                estimate = _estimate(problem, sample, options)
        except Separated as error:
            raise explain_separation(
                error.found, spec, sample, table.frame, _separation_advice(spec, options)
            ) from None
    if table.places is not None:
        notes = [note.renumbered(table.places) for note in notes]
    return finished(problem, response, options, estimate, notes, data=Data(table, sample, given))


def _separation_advice(spec: DesignSpec, options: Options) -> str | None:
    """The methods that cope with separation fit only the binomial."""
    if spec.formula.strata:
        return "more sets"
    if options.roles.advance:
        return f"{keyword('method', 'bayes' if spec.formula.groups else 'firth')} without {keyword('advance')}"
    if not options.family.has_parameters:
        return keyword("method", "bayes") if spec.formula.smooths else None
    if spec.formula.groups and not options.family.continuous:
        return f"{keyword('method', 'bayes')} without {keyword('family')} and with a group term for the rows"
    firth = f"{keyword('method', 'firth')} and {keyword('dispersion', 'quasi')} without {keyword('family')}"
    return firth + (" or group terms" if spec.formula.groups else "") + (" or smooths" if spec.formula.smooths else "")


def settled_options(spec: DesignSpec, response: ResponseSpec, sample: Sample, options: Options) -> Options:
    """The first step of a fit in memory or in partitions: check the options against the rows."""
    require_event_to_be_clear(spec.formula.response, response, sample, options)
    if spec.formula.strata:
        return with_conditional_method(options, spec.formula, sample)
    return with_settled_method(options, spec.formula, sample)


def finished(
    problem: Problem, response: ResponseSpec, options: Options, estimate: Estimate, notes: list[Note], **rows: Any
) -> Fitted:
    """The last step of either. `rows` are the fields of `Fitted` that hold the rows, or stand for them."""
    assert problem.spec is not None
    timing = exposure_notes(problem.spec.formula.response, response, problem, options, estimate)
    return Fitted(problem.spec, response, options, estimate, (*notes, *estimate.notes, *timing), **rows)


def with_population_means(
    spec: DesignSpec, response: ResponseSpec, sample: Sample, table: Table, options: Options
) -> DesignSpec:
    """Means over the population's trials, so that a predictor is held at the same value however the rows were drawn,
    and whether they come as counts or written out."""
    if response.kind == "binary" and options.population.fairly_sampled:
        return spec
    weights, sources = options.population.trial_weights(sample), dict(spec.sources)
    if weights.min() == weights.max():
        return spec
    for name, source in spec.sources.items():
        if isinstance(source, Measured):
            column = np.asarray(used_columns(spec, sample, table.frame, [name]).columns[name])
            sources[name] = source.with_mean(np.einsum("i,i", column, weights) / weights.sum())
    return replace(spec, sources=sources)


def refit(sample: Sample, options: Options, start: Estimate | None = None, spec: DesignSpec | None = None) -> Estimate:
    """Fit a sample whose design is already built: other rows, another response, or fewer columns."""
    if not sample.has_both_outcomes:
        raise SeparationError("These rows have only one outcome.")
    basis = basis_of(sample)
    if len(basis.kept) < sample.design.width:
        raise DataError(
            "These rows cannot estimate every coefficient, as when a level of a factor is absent.", "aliased"
        )
    return _estimate(_problem(sample, basis, options, start, spec), sample, options)


def refit_among(fitted: Fitted, options: Options, rivals: Sequence[Fitted]) -> Estimate:
    """Fit the same model again, so that its likelihood can be compared with those of `rivals` on the same rows."""
    terms = tuple(term for rival in rivals for term in rival.sample.groups)
    return _estimate(replace(problem_of(fitted), rival_groups=terms), fitted.sample, options)


def refit_estimable(
    sample: Sample, options: Options, start: Estimate | None, spec: DesignSpec | None = None
) -> tuple[Estimate, Ints]:
    """Like `refit`, but drop aliased columns, and say which columns were kept."""
    basis = basis_of(sample)
    if len(basis.kept) < sample.design.width:
        sample, start, spec = sample.select(basis.kept), None, None
    return _estimate(_problem(sample, basis, options, start, spec), sample, options), basis.kept


def problem_of(fitted: Fitted) -> Problem:
    """The problem that a fit solved, starting from its answer."""
    sample = fitted.sample
    return _problem(sample, basis_of(sample), fitted.options, fitted.estimate, fitted.spec)


def _problem(
    sample: Sample, basis: Basis, options: Options, start: Estimate | None, spec: DesignSpec | None
) -> Problem:
    link, family = options.link, family_at(options.family, start)
    fitted_rows = options.population.fitting_sample(sample, link)
    kind = Problem if sample.sets is None else MatchedProblem
    problem = kind(fitted_rows, basis, family, link, options.roles.quasi, start, spec, options.small_sample)
    return AdvancingProblem.of(problem) if options.roles.advance else problem


def _estimate(problem: Problem, sample: Sample, options: Options) -> Estimate:
    estimate = estimate_jointly(options.method, problem)
    if estimate.family_parameters:
        problem = replace(problem, family=family_at(problem.family, estimate))
    estimate = with_robust_errors(estimate, problem, options.robust)
    estimate = options.population.corrected(estimate, problem, sample, has_sandwich=options.robust is not None)
    has_variances = bool(estimate.groups or (estimate.family_parameters and options.robust is None))
    if problem.small_sample and has_variances and estimate.draws is None:
        return allowing_for_few_groups(estimate, problem, options.method.restricted)
    return estimate


def without_aliased(spec: DesignSpec, sample: Sample, basis: Basis) -> tuple[DesignSpec, Note]:
    """Record each dropped column as a combination of the kept ones, and say which those are."""
    names, design = spec.names, sample.informative_design
    if not len(basis.kept) and sample.sets is None:
        raise DataError(f"{listing(names)} is zero in every row, so nothing can be estimated. Check the column.")
    free = np.flatnonzero(~sample.penalized[basis.kept])  # Only these can stand in for a column.
    inverse = np.zeros((len(basis.kept),) * 2)
    inverse[np.ix_(free, free)] = np.linalg.inv(basis.design.gram()[np.ix_(free, free)])
    lengths = np.sqrt(design.gram().diagonal())
    aliased, reasons = {}, []
    for column in np.setdiff1d(np.arange(design.width), basis.kept):
        combination: Floats = np.zeros(len(basis.kept))
        if lengths[column]:
            values = design.times(np.eye(1, design.width, column)[0])
            combination = basis.transform @ inverse @ basis.design.transposed_times(values)
            combination[np.abs(combination) * lengths[basis.kept] < _NO_PART * lengths[column]] = 0.0
        aliased[names[column]] = tuple(combination.tolist())
        partners = [names[kept] for kept in basis.kept[combination != 0]]
        if not partners and sample.sets is not None:
            reasons.append(f"{names[column]} (the same within each set)")
        elif not partners:
            reasons.append(f"{names[column]} (zero in every row)")
        elif partners == [INTERCEPT]:
            reasons.append(f"{names[column]} (the same in every row)")
        else:
            reasons.append(f"{names[column]} (a combination of {listing(partners, most=4)})")
    text = f"Dropped as aliased (not estimable from these data): {listing(reasons)}."
    if sample.sets is not None and not all(map(any, aliased.values())):
        text += " What is constant within sets cancels, but can change another predictor's effect in an interaction."
    return replace(spec, aliased=aliased), Note(text, "aliased", doubt=True)
