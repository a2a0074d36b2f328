"""From a formula and a table to a fit, and fitting again."""

from dataclasses import replace

import numpy as np

from logitlab.design.columns import read_column
from logitlab.design.sample import Sample, learn_sample
from logitlab.design.spec import DesignSpec, Measured
from logitlab.errors import DataError, Note, SeparationError, listing
from logitlab.models.estimate import Estimate
from logitlab.models.exposure import interval_note
from logitlab.models.fitted import Data, Fitted
from logitlab.models.methods.method import Problem
from logitlab.models.options import METHODS, Options, choose_method
from logitlab.models.prevalence import (
    class_sizes,
    corrected_sample,
    needs_weights,
    with_fixed_classes,
    with_weighted_errors,
)
from logitlab.models.robust import with_robust_errors
from logitlab.models.separation import Separated, explain_separation
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.linalg.basis import Basis, find_basis
from logitlab.reading.table import Table

# In the combination that equals an aliased column, a smaller share is rounding.
_NO_PART = 1e-9


def fit_table(formula: str, table: Table, options: Options) -> Fitted:
    """Learn the design, drop what cannot be estimated, and fit."""
    spec, response, sample, notes = learn_sample(formula, table, options.roles)
    method = choose_method(options, spec.formula, sample)
    options = Options(options.roles, options.link_name, method, options.robust, options.prevalence)
    if response.kind != "binary":
        spec = _with_means_over_trials(spec, sample, table)
    basis = find_basis(sample.design, sample.intercept)
    if len(basis.kept) < sample.design.width:
        spec, note = without_aliased(spec, sample, basis)
        sample = sample.select(basis.kept)
        notes.append(note)
    if options.prevalence is not None:
        notes.append(_prevalence_note(sample, options.prevalence, needs_weights(sample, options.link)))
    try:
        estimate = _estimate(sample, basis, options, None, spec)
    except Separated as error:
        raise explain_separation(error.found, spec, sample, table.frame) from None
    fitted = Fitted(spec, response, options, estimate, (*notes, *estimate.notes), Data(table, sample))
    return fitted if options.roles.interval is None else replace(fitted, notes=(*fitted.notes, interval_note(fitted)))


def _with_means_over_trials(spec: DesignSpec, sample: Sample, table: Table) -> DesignSpec:
    """So that a predictor is held at the same mean whether the data come as counts or written out."""
    weights, sources = sample.weighted(sample.trials), dict(spec.sources)
    if weights.min() == weights.max():
        return spec
    for name, source in spec.sources.items():
        if isinstance(source, Measured):
            column = np.asarray(read_column(table.frame, name, numeric=True))
            column = column if sample.positions is None else column[sample.positions]
            sources[name] = replace(source, mean=float(np.einsum("i,i", column, weights) / weights.sum()))
    return replace(spec, sources=sources)


def refit(sample: Sample, options: Options, start: Estimate | None = None, spec: DesignSpec | None = None) -> Estimate:
    """Fit a sample whose design is already built: other rows, another response, or fewer columns."""
    if not 0 < np.add.reduce(sample.events) < np.add.reduce(sample.trials):
        raise SeparationError("These rows have only one outcome.")
    basis = find_basis(sample.design, sample.intercept)
    if len(basis.kept) < sample.design.width:
        raise DataError("These rows cannot estimate every coefficient, as when a level of a factor is absent.")
    return _estimate(sample, basis, options, start, spec)


def refit_estimable(
    sample: Sample, options: Options, start: Estimate | None, spec: DesignSpec | None = None
) -> tuple[Estimate, Ints]:
    """Like `refit`, but drop aliased columns, and say which columns were kept."""
    basis = find_basis(sample.design, sample.intercept)
    if len(basis.kept) < sample.design.width:
        sample, start, spec = sample.select(basis.kept), None, None
    return _estimate(sample, basis, options, start, spec), basis.kept


def problem_of(fitted: Fitted) -> Problem:
    """The problem that a fit solved, starting from its answer."""
    sample = fitted.sample
    return _problem(sample, find_basis(sample.design, sample.intercept), fitted.options, fitted.estimate, fitted.spec)


def _problem(
    sample: Sample, basis: Basis, options: Options, start: Estimate | None, spec: DesignSpec | None
) -> Problem:
    sample = corrected_sample(sample, options.link, options.prevalence)
    return Problem(sample, basis, sample.outcome(options.link), options.roles.quasi, start, spec)


def _estimate(
    sample: Sample, basis: Basis, options: Options, start: Estimate | None, spec: DesignSpec | None
) -> Estimate:
    problem = _problem(sample, basis, options, start, spec)
    estimate = (options.method or METHODS["ml"]).estimate(problem)
    if options.robust is not None:
        estimate = with_robust_errors(estimate, problem, options.robust)
    if options.prevalence is None:
        return estimate
    if not needs_weights(sample, options.link):
        return with_fixed_classes(estimate, sample)
    if options.robust is None:
        estimate = with_weighted_errors(estimate, problem, sample, options.prevalence)
    return replace(estimate, loglik=None)


def without_aliased(spec: DesignSpec, sample: Sample, basis: Basis) -> tuple[DesignSpec, Note]:
    """Record each dropped column as a combination of the kept ones, and say which those are."""
    names, design = spec.names, sample.design
    if not len(basis.kept):
        raise DataError(f"{listing(names)} is zero in every row, so nothing can be estimated. Check the column.")
    inverse = np.linalg.inv(basis.design.gram())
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
        if not partners:
            reasons.append(f"{names[column]} (zero in every row)")
        elif partners == [names[0]] * sample.intercept:
            reasons.append(f"{names[column]} (the same in every row)")
        else:
            reasons.append(f"{names[column]} (a combination of {listing(partners, most=4)})")
    text = f"Dropped as aliased (not estimable from these data): {listing(reasons)}."
    return replace(spec, aliased=aliased), Note(text, doubt=True)


def _prevalence_note(sample: Sample, prevalence: float, weighted: bool) -> Note:
    zeros, ones = class_sizes(sample)
    return Note(
        f"Events are {100 * ones / (zeros + ones):.3g}% of the sample and are taken to be {100 * prevalence:.3g}% of "
        f"the population. {'The classes were weighted' if weighted else 'The intercept was shifted'} accordingly, so "
        "coefficients and predictions describe the population."
    )
