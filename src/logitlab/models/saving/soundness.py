"""Whether the parts of a model that came from a file agree with each other."""

import math

import numpy as np
import pandas as pd

from logitlab.design.coding import Shape
from logitlab.design.expressions import Evaluator
from logitlab.design.response import ResponseSpec
from logitlab.design.smooths.smooth import Smooth
from logitlab.design.spec import DesignSpec, Labelled, levels_of, read_known_columns
from logitlab.design.used_rows import Roles
from logitlab.models.averaged import Averaged
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.methods.conditional import ConditionalLikelihood
from logitlab.models.typical import NestedCells, Recorded, crossed_factors
from logitlab.numerics.likelihood.links import LINKS
from logitlab.reading.cells import label

# The square of a smaller one would be zero.
_LEAST_SD = 1e-160
_ROUNDING = 1e-9
# No family's parameter comes near this.
_LARGEST_OWN = 1e6


def require_sound(fitted: Fitted) -> None:
    """Kernels check no bounds, so the parts must agree before any sees them."""
    spec, estimate, options, posterior = fitted.spec, fitted.estimate, fitted.options, fitted.saved_posterior
    method = options.method
    agreed = (
        options.link_name in LINKS
        and (options.prevalence is None or 0 < options.prevalence < 1)
        and (method.with_groups if spec.formula.groups else method.without_groups)
        and (fitted.saved_statistics is None) == fitted.is_published
        and (estimate.draws is not None) == (method.compared_by == "loo")
        and bool(spec.formula.strata) == isinstance(method, ConditionalLikelihood)
        and _is_sound_family(fitted)
        and _is_sound_response(fitted.response, spec, options.roles)
        and _has_sound_smooths(spec)
        and _is_sound_design(spec)
        and _is_sound_smoothing(estimate, spec)
        and _is_sound_estimate(estimate, spec)
        and _is_sound_record(fitted.saved_typical, spec)
        and (posterior is not None) == fitted.uncertainty.needs_posterior
        and (posterior is None or posterior.suits(estimate, spec.group_sizes()))
    )
    if not agreed:
        raise ValueError("its parts do not agree")


def require_sound_average(averaged: Averaged) -> None:
    """Its members have been checked one by one."""
    weights = [member.weight for member in averaged.members]
    agreed = (
        min(weights) >= 0
        and abs(sum(weights) - 1) < _ROUNDING
        and all(member.fitted.method.compared_by == "likelihood" for member in averaged.members)
        and _is_sound_record(averaged.saved_typical, averaged.spec)
    )
    if not agreed:
        raise ValueError("its parts do not agree")


def _is_sound_family(fitted: Fitted) -> bool:
    family, estimate = fitted.family, fitted.estimate
    return (
        family.names in family.forms
        and all(own.root.shape == estimate.root.shape[1:] for own in estimate.family_parameters)
        and all(abs(own.value) < _LARGEST_OWN for own in estimate.family_parameters)
        and (fitted.method.fits_any_family or not family.has_parameters)
    )


def _is_sound_record(recorded: Recorded, spec: DesignSpec) -> bool:
    nested = recorded.nested or NestedCells()
    levels = [set(map(label, levels_of(spec, name) or ())) for name in nested.columns]
    sizes = {name: len(shape.suffixes) for name, shape in spec.shapes.items()}
    sizes |= {term.label: math.prod(sizes[node.label] for node in own) for term, own in crossed_factors(spec).items()}
    return (
        all(len(quartiles) == 3 for quartiles in recorded.quartiles.values())
        and all(len(shares) == sizes[name] for name, shares in recorded.shares.items())
        and len(nested.labels) == len(nested.shares)
        and all(share > 0 for share in nested.shares)
        and all(level in known for cell in nested.labels for level, known in zip(cell, levels, strict=True))
    )


def _is_sound_response(response: ResponseSpec, spec: DesignSpec, roles: Roles) -> bool:
    node = spec.formula.response
    if response.kind == "counts" and roles.trials is None and node is not None:
        return len(node.children) == 2
    return True


def _has_sound_smooths(spec: DesignSpec) -> bool:
    calls = {term.smooth.label: term.smooth for term in spec.formula.smooths if term.smooth is not None}
    smooths = {name: learned for name, learned in spec.constants.items() if isinstance(learned, Smooth)}
    return calls.keys() == smooths.keys() and all(smooths[name].suits(len(calls[name].arguments)) for name in calls)


def _is_sound_smoothing(estimate: Estimate, spec: DesignSpec) -> bool:
    smoothing, width = estimate.smoothing, len(spec.names)
    if smoothing is None:
        return not spec.smooths
    return bool(
        smoothing.penalty.shape == smoothing.edf.shape == smoothing.root.shape[:-1] == (width,)
        and smoothing.root.shape[1] >= width
        and (smoothing.penalty >= 0).all()
        and np.isfinite(smoothing.edf).all()
        and np.isfinite(smoothing.root).all()
    )


def _is_sound_design(spec: DesignSpec) -> bool:
    formula = spec.formula
    if set(spec.sources) != set(formula.predictors) or set(spec.shapes) != {node.label for node in formula.variables}:
        return False
    for group in formula.groups:
        labels = spec.group_levels[group.name]
        if len(labels) != len(group.factors) or len(set(zip(*labels, strict=True))) < len(labels[0]):
            return False
    for source in spec.sources.values():
        if isinstance(source, Labelled) and not 0 < len(source.levels) == len(set(source.levels)):
            return False
    # Each variable, computed on no rows, must be of the kind and the width that its coefficients are for.
    empty = pd.DataFrame({name: np.empty(0) for name in spec.sources})
    evaluator = Evaluator(read_known_columns(spec, empty), 0, None, spec.constants)
    for node in formula.variables:
        found, shape = Shape.of(evaluator.variable(node)), spec.shapes[node.label]
        both_factors = found.is_factor and shape.is_factor and len(shape.suffixes) > 1
        if not both_factors and found != shape:
            return False
    return (
        bool(spec.names or formula.strata)
        and set(spec.between_sets) <= set(spec.sources)
        and set(spec.aliased) <= set(spec.coding.names)
        and all(len(combination) == len(spec.names) for combination in spec.aliased.values())
    )


def _is_sound_estimate(estimate: Estimate, spec: DesignSpec) -> bool:
    run = None if estimate.draws is None else estimate.draws.run
    width, directions = len(spec.names), estimate.root.shape[1]
    for term, size, group in zip(spec.formula.groups, spec.group_sizes(), estimate.groups, strict=True):
        q = len(spec.effect_names(term))
        if not (
            group.factor.shape == (q, q)
            and np.isfinite(group.factor).all()
            and not 0 < group.factor[0, 0] < _LEAST_SD
            and group.factor_root.shape == (q, q, directions)
            and len(group.mode) <= size
            and group.mode.shape[1:] == (q,)
            and group.mode_covariance.shape == (len(group.mode), q, q)
            and (group.covariance_se is None or group.covariance_se.shape == (q, q))
        ):
            return False
    for place, group in enumerate(estimate.groups):
        roots = estimate.variance_error(place) or ()
        if not all(root.shape == group.factor.shape and np.isfinite(root).all() for root in roots):
            return False
    return bool(
        estimate.coef.shape == (width,)
        and estimate.root.shape == (width, directions)
        and np.isfinite(estimate.coef).all()
        and estimate.dispersion >= 0
        and (estimate.df is None or estimate.df > 0)
        and (estimate.allowance is None or estimate.allowance.suits(width, directions))
        and (estimate.draws is None or estimate.draws.suits(spec))
        and (run is None or np.isin(run.diverging, (0, 1)).all())
    )
