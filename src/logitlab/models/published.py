"""A fit made from a published equation, without its data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.advancing import Steps, require_able_to_advance
from logitlab.design.coding import Shape
from logitlab.design.columns import TRUTH_LEVELS, Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Formula, read_formula
from logitlab.design.functions import label_columns
from logitlab.design.response import ResponseSpec, is_ratio
from logitlab.design.spec import ANY_VALUE, DesignSpec, Labelled, Measured
from logitlab.design.syntax import CONSTANTS, Name, is_call, parse_formula, spell_name
from logitlab.errors import NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.fitted import Fitted
from logitlab.models.methods.method import Published
from logitlab.models.options import Options
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.cholesky import root_of
from logitlab.reading.cells import label
from logitlab.wording import joined, listing, quoted

# Printed covariances are rounded, which can leave them slightly short of positive definite.
_ROUNDING = 1e-3


def from_equation(
    text: str,
    coef: Any,
    vcov: Any,
    variances: Mapping[str, Any],
    levels: Mapping[str, Sequence[Any]],
    ranges: Mapping[str, Sequence[float]],
    options: Options,
) -> Fitted:
    parse_formula(text)
    named = {*levels, *ranges, *(dict(coef) if hasattr(coef, "keys") else ())}
    columns = tuple(name for name in CONSTANTS if name in named)
    written = {group.name for group in read_formula(text, columns).groups}
    text += "".join(
        f" + (1 | {':'.join(map(spell_name, name.split(':')))})" for name in variances if name not in written
    )
    if not all(map(pd.api.types.is_list_like, levels.values())):
        raise OptionError('levels= takes a list of levels for each factor, as in {"sex": ["f", "m"]}.')
    known = {name: tuple(map(label, values)) for name, values in levels.items()}
    spec = _spec(text, columns, known, ranges)
    _require_to_advance(spec, options.roles.advance)
    given = _names_of(coef, spec.names)
    values = _finite("coef", list(dict(coef).values()) if hasattr(coef, "keys") else coef, (len(given),))
    order = [given.index(name) for name in spec.names]
    root = np.full((len(order), 1), np.nan) if vcov is None else _root(vcov, given, spec.names)
    groups = tuple(_groups(spec, variances, root.shape[1]))
    notes = [Note("These coefficients were given, and not fitted here.", "published")]
    if vcov is None:
        notes.append(Note("No covariance was given, so there are no standard errors or limits.", "no_covariance"))
    estimate = Estimate(values[order], root, None, 0, groups=groups)
    return Fitted(
        spec,
        _response(spec.formula, known, options),
        options.with_method(Published()),
        estimate,
        tuple(notes),
        saved_posterior=Posterior() if groups else None,
    )


def _spec(
    text: str, dot: tuple[str, ...], levels: Mapping[str, tuple[str, ...]], ranges: Mapping[str, Sequence[float]]
) -> DesignSpec:
    formula = read_formula(text, dot)
    if formula.strata:
        raise NotApplicableError(
            "A published equation cannot have strata(). Leave it out, give 0 as the intercept, and read only the "
            "odds ratios."
        )
    response = formula.response.columns if formula.response else ()
    for option, names in (("levels", set(levels) - set(response)), ("ranges", set(ranges))):
        if strangers := sorted(names - set(formula.predictors)):
            raise OptionError(
                f"{keyword(option)} names {quoted(strangers[0])}, but the predictors are {listing(formula.predictors)}."
            )
    for name in label_columns(formula.variables) | set(levels):
        if len(set(levels.get(name, ()))) < max(2, len(levels.get(name, ()))):
            raise OptionError(
                f'List the distinct levels of {name}, reference first, as in levels={{"{name}": ["a", "b"]}}.'
            )
    sources: dict[str, Measured | Labelled] = {}
    columns: dict[str, Column] = {}
    for name in formula.predictors:
        if name in levels:
            sources[name], columns[name] = Labelled(levels[name]), Factor(np.zeros(0, np.int32), levels[name])
        elif name in ranges:
            low, high = sorted(_finite(f"ranges[{quoted(name)}]", ranges[name], (2,)).tolist())
            sources[name], columns[name] = Measured(low, high, (low + high) / 2), np.zeros(0)
        else:
            sources[name], columns[name] = ANY_VALUE, np.zeros(0)
    evaluator = Evaluator(columns, 0)
    shapes = {node.label: _shape(evaluator, node) for node in formula.variables}
    return DesignSpec(text, dot, sources, shapes, {}, {g.name: ((),) * len(g.factors) for g in formula.groups})


def _shape(evaluator: Evaluator, node: Any) -> Shape:
    value = evaluator.variable(node)
    if isinstance(value, Factor) and "ref" in dict(getattr(node, "keywords", ())):
        raise OptionError(f"Leave ref = out of {node.label}, and put the reference level first in levels=.")
    return Shape.of(value)


def _names_of(coef: Any, expected: tuple[str, ...]) -> list[str]:
    """The coefficients' names in the order given, spelled as the formula spells them."""
    names = listing(expected, most=40)
    if not hasattr(coef, "keys"):
        if np.shape(coef) != (len(expected),):
            raise OptionError(f"coef must map each of these names to a number: {names}.")
        return list(expected)
    spelled = {name.replace(" ", ""): name for name in expected}
    given = [name if name in expected else spelled.get(str(name).replace(" ", ""), str(name)) for name in dict(coef)]
    strange, absent = [name for name in given if name not in expected], [name for name in expected if name not in given]
    if strange or absent or len(given) > len(expected):
        faults = [
            f"has no place for {listing(strange)}" if strange else "",
            f"needs {listing(absent)}" if absent else "",
        ]
        raise OptionError(
            f"The formula {joined(faults, ' and ') or 'has a coefficient twice'}. Its coefficients are {names}. "
            "For a factor, list its levels in levels=."
        )
    return given


def _finite(option: str, values: Any, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.array(values, dtype=np.float64).reshape(shape)
    except (TypeError, ValueError):
        array = np.full(shape, np.nan)
    if not np.isfinite(array).all():
        raise OptionError(f"{option} must hold {' × '.join(map(str, shape))} finite numbers.")
    return array


def _covariance_root(option: str, matrix: Floats) -> Floats:
    root = root_of((matrix + matrix.T) / 2)
    sizes = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    if (np.abs(root @ root.T - matrix) > _ROUNDING * sizes).any():
        raise OptionError(
            f"{option} is not a covariance: variances cannot be negative, nor correlations pass 1. Check it."
        )
    return root


def _root(vcov: Any, given: list[str], expected: tuple[str, ...]) -> Floats:
    if isinstance(vcov, Mapping | pd.DataFrame):
        try:
            frame = pd.DataFrame(vcov)
        except ValueError as error:
            raise OptionError("vcov= takes a square matrix, or a frame with the coefficients' names.") from error
        given = _names_of(dict.fromkeys(frame.columns), expected)
        vcov = frame.reindex(frame.columns) if set(frame.index) == set(frame.columns) else frame
    order = [given.index(name) for name in expected]
    return _covariance_root("vcov", _finite("vcov", vcov, (len(given),) * 2)[np.ix_(order, order)])


def _groups(spec: DesignSpec, variances: Mapping[str, Any], directions: int) -> list[GroupEstimate]:
    """A grouping's variance is a number; with several effects, their covariance matrix or their variances."""
    estimates = []
    for group in spec.formula.groups:
        if group.name not in variances:
            raise OptionError(f'{group.text} needs its variance (not its SD), as in variances={{"{group.name}": 1.5}}.')
        effects = [
            name for other in spec.formula.groups if other.name == group.name for name in spec.effect_names(other)
        ]
        option, value, count = f"variances[{quoted(group.name)}]", variances[group.name], len(effects)
        matrix = (
            _finite(option, value, (count, count)) if np.ndim(value) == 2 else np.diag(_finite(option, value, (count,)))
        )
        own = [effects.index(name) for name in spec.effect_names(group)]
        q = len(own)
        factor = _covariance_root(option, matrix[np.ix_(own, own)])
        estimates.append(GroupEstimate(factor, np.zeros((q, q, directions)), np.zeros((0, q)), np.zeros((0, q, q))))
    return estimates


def _require_to_advance(spec: DesignSpec, steps: Steps) -> None:
    require_able_to_advance(spec.formula, steps)
    for name, _ in steps:
        if not isinstance(spec.sources.get(name), Measured):
            raise OptionError(
                f"{keyword('advance')} names {quoted(name)}, which is no numeric predictor of the equation."
            )


def _response(formula: Formula, levels: Mapping[str, tuple[str, ...]], options: Options) -> ResponseSpec:
    node = formula.response
    if node is not None and (is_ratio(node) or is_call(node, "percent")):
        return ResponseSpec("proportions")
    if options.roles.trials is not None or is_call(node, "cbind"):
        return ResponseSpec("counts")
    if isinstance(node, Name) and node.name in levels:
        return ResponseSpec("binary", levels[node.name][1], levels[node.name][0])
    if node is None or isinstance(node, Name):
        return ResponseSpec("binary", "1", "0", "number")
    return ResponseSpec("binary", TRUTH_LEVELS[1], TRUTH_LEVELS[0], "truth")
