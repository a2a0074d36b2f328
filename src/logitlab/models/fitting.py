"""From a formula and a table to a fit, and fitting again."""

from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample, learn_sample
from logitlab.design.spec import DesignSpec
from logitlab.errors import DataError, Note, listing
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Data, Fitted
from logitlab.models.method import Problem
from logitlab.models.options import METHODS, Options, choose_method
from logitlab.models.separation import Separated, explain_separation
from logitlab.numerics.arrays import Floats
from logitlab.numerics.basis import Basis, find_basis
from logitlab.reading.table import Table

# In the combination that equals an aliased column, a smaller share is rounding.
_NO_PART = 1e-9


def fit_table(formula: str, table: Table, options: Options) -> Fitted:
    """Learn the design, drop what cannot be estimated, and fit."""
    spec, response, sample, notes = learn_sample(formula, table, options.roles)
    options = Options(options.roles, options.link_name, choose_method(options, spec.formula, sample))
    basis = find_basis(sample.design, sample.intercept)
    if len(basis.kept) < sample.design.width:
        spec, note = _without_aliased(spec, sample, basis)
        sample = sample.select(basis.kept)
        notes.append(note)
    try:
        estimate = _estimate(sample, basis, options, None, spec)
    except Separated as error:
        raise explain_separation(error.found, spec, sample, table.frame) from None
    return Fitted(spec, response, options, estimate, (*notes, *estimate.notes), Data(table, sample))


def refit(sample: Sample, options: Options, start: Estimate | None = None, spec: DesignSpec | None = None) -> Estimate:
    """Fit a sample whose design is already built: other rows, another response, or fewer columns."""
    basis = find_basis(sample.design, sample.intercept)
    if len(basis.kept) < sample.design.width:
        raise DataError("These rows cannot estimate every coefficient, as when a level of a factor is absent.")
    return _estimate(sample, basis, options, start, spec)


def problem_of(fitted: Fitted) -> Problem:
    """The problem that a fit solved, starting from its answer."""
    sample = fitted.sample
    basis = find_basis(sample.design, sample.intercept)
    return Problem(sample, basis, sample.outcome(fitted.link), fitted.options.roles.quasi, fitted.estimate, fitted.spec)


def _estimate(
    sample: Sample, basis: Basis, options: Options, start: Estimate | None, spec: DesignSpec | None
) -> Estimate:
    problem = Problem(sample, basis, sample.outcome(options.link), options.roles.quasi, start, spec)
    return (options.method or METHODS["ml"]).estimate(problem)


def _without_aliased(spec: DesignSpec, sample: Sample, basis: Basis) -> tuple[DesignSpec, Note]:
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
