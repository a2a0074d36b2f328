"""Saving a model as versioned JSON, without its rows, and opening it again."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.coding import Shape
from logitlab.design.expressions import Evaluator
from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Sample, build_sample
from logitlab.design.spec import DesignSpec, Labelled, read_known_columns
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError, LogitlabError, ModelFileError, Note
from logitlab.files import PathLike, as_path, writing
from logitlab.models.bayes.method import Bayes
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Data, Fitted
from logitlab.models.methods.method import Method, Published
from logitlab.models.options import METHODS, Options
from logitlab.models.saving.version_1 import decode, encode
from logitlab.models.statistics import Statistics
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import LINKS
from logitlab.reading.table import Table
from logitlab.version import __version__

FORMAT = "logitlab model"
# The fields of `_Model`, and of every type within it, are the format. A change to them needs a new version
# here, a migration from the last one, and a stored file of each among the tests.
FORMAT_VERSION = 1
# The square of a smaller one would be zero.
_LEAST_SD = 1e-160


@dataclass(frozen=True)
class _Model:
    spec: DesignSpec
    response: ResponseSpec
    options: Options
    estimate: Estimate
    notes: tuple[Note, ...]
    statistics: Statistics | None
    fingerprint: tuple[float, ...]
    posterior: Posterior | None


def save_model(fitted: Fitted, path: PathLike) -> None:
    fingerprint = (
        fitted.saved_fingerprint if fitted.data is None else fingerprint_of(fitted.sample, fitted.estimate.coef)
    )
    parts = (fitted.spec, fitted.response, fitted.options, fitted.estimate, fitted.notes, fitted.known_statistics)
    has_posterior = _needs_posterior(fitted.estimate, fitted.method)
    model = encode(_Model(*parts, fingerprint, fitted.posterior if has_posterior else None), _Model)
    document = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "sha256": _digest(model)}
    with writing(path, [fitted.source]) as draft:
        draft.write_text(json.dumps(document | {"model": model}, allow_nan=False) + "\n", encoding="utf-8")


def load_model(path: PathLike, table: Table | None = None) -> Fitted:
    document = _read_document(path)
    try:
        if document["sha256"] != _digest(document["model"]):
            raise ValueError("its checksum does not match")
        model: _Model = decode(document["model"], _Model)
        _check(model)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError, LogitlabError) as error:
        raise _damaged(path, str(error)) from error
    parts = (model.spec, model.response, model.options, model.estimate, model.notes)
    fitted = Fitted(*parts, None, model.statistics, model.fingerprint, model.posterior)
    return fitted if table is None else _with_rows(fitted, table)


def _read_document(path: PathLike) -> dict[str, Any]:
    try:
        raw = as_path(path).read_bytes()
    except OSError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error.strerror}. Check its name and folder.") from error
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in raw[:100]:
            raise _damaged(path, "it is cut short or is no longer valid JSON") from error
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a logitlab model. Give a file written by fit.save() or by --save.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no format version")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} was saved by a newer logitlab, in format version {version}; this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade logitlab to open it."
        )
    return document


def _damaged(path: PathLike, cause: str) -> ModelFileError:
    return ModelFileError(
        f"The model {path} is damaged or was edited ({cause}). Restore a copy, or fit and save again."
    )


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _check(model: _Model) -> None:
    """Kernels check no bounds, so the parts must agree before any sees them."""
    spec, estimate, options = model.spec, model.estimate, model.options
    method = options.method or METHODS["ml"]
    agreed = (
        options.link_name in LINKS
        and (options.prevalence is None or 0 < options.prevalence < 1)
        and (method.with_groups if spec.formula.groups else method.without_groups)
        and (model.statistics is None) == isinstance(method, Published)
        and (estimate.draws is not None) == isinstance(method, Bayes)
        and _is_sound_response(model.response, spec, options.roles)
        and _is_sound_design(spec)
        and _is_sound_estimate(estimate, spec)
        and (model.posterior is not None) == _needs_posterior(estimate, method)
        and (model.posterior is None or model.posterior.suits(estimate, _group_sizes(spec)))
    )
    if not agreed:
        raise ValueError("its parts do not agree")


def _needs_posterior(estimate: Estimate, method: Method) -> bool:
    return bool(estimate.groups) and estimate.draws is None and not method.population_averaged


def _group_sizes(spec: DesignSpec) -> list[int]:
    return [len(spec.group_levels[group.name][0]) for group in spec.formula.groups]


def _is_sound_response(response: ResponseSpec, spec: DesignSpec, roles: Roles) -> bool:
    node = spec.formula.response
    if response.kind == "counts" and roles.trials is None and node is not None:
        return len(node.children) == 2
    return True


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
        if not (found.is_factor and shape.is_factor and len(shape.suffixes) > 1) and found != shape:
            return False
    return (
        bool(spec.names)
        and set(spec.aliased) <= set(spec.coding.names)
        and all(len(combination) == len(spec.names) for combination in spec.aliased.values())
    )


def _is_sound_estimate(estimate: Estimate, spec: DesignSpec) -> bool:
    run = None if estimate.draws is None else estimate.draws.run
    width, directions = len(spec.names), estimate.root.shape[1]
    for term, size, group in zip(spec.formula.groups, _group_sizes(spec), estimate.groups, strict=True):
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
    return bool(
        estimate.coef.shape == (width,)
        and estimate.root.shape == (width, directions)
        and np.isfinite(estimate.coef).all()
        and estimate.dispersion >= 0
        and (estimate.df is None or estimate.df > 0)
        and (estimate.draws is None or estimate.draws.suits(spec))
        and (run is None or np.isin(run.diverging, (0, 1)).all())
    )


def fingerprint_of(sample: Sample, coef: Floats) -> tuple[float, ...]:
    """Sums that tell the fitted rows from others, in any order."""
    events, trials = sample.weighted(sample.events), sample.weighted(sample.trials)
    spread = sample.design.times(coef, sample.offset) ** 2 + (0 if sample.exposure is None else sample.exposure)
    codes = sum(np.sum(group.codes * (events + trials)) for group in sample.groups)
    return tuple(
        map(float, (sample.nobs, events.sum(), trials.sum(), np.sum(events * spread), np.sum(trials * spread), codes))
    )


def _with_rows(fitted: Fitted, table: Table) -> Fitted:
    sample, _ = build_sample(fitted.spec, fitted.response, table, fitted.options.roles, new_groups=False)
    found, saved = fingerprint_of(sample, fitted.estimate.coef), fitted.saved_fingerprint
    if len(found) != len(saved) or not np.allclose(found, saved, rtol=1e-7, atol=0):
        raise DataError(
            "These are not the rows that the model was fitted to. Give the original data in data=; to use the model "
            "on other rows, load it without data= and pass them to predict() or evaluate()."
        )
    return replace(fitted, data=Data(table, sample))
