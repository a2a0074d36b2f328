"""Saving a model as versioned JSON, without its rows, and opening it again."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from logitlab.design.response import ResponseSpec
from logitlab.design.sample import Sample, build_sample
from logitlab.design.spec import DesignSpec
from logitlab.errors import DataError, LogitlabError, ModelFileError, Note
from logitlab.files import PathLike, writing
from logitlab.models.codec import decode, encode
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Data, Fitted
from logitlab.models.multilevel.posterior import Posterior
from logitlab.models.options import Options
from logitlab.models.statistics import Statistics
from logitlab.numerics.arrays import Floats
from logitlab.numerics.links import LINKS
from logitlab.reading.table import Table
from logitlab.version import __version__

FORMAT = "logitlab model"
# The fields of `_Model`, and of every type within it, are the format. A change to them needs a new version
# here, a migration from the last one, and a stored file of each among the tests.
FORMAT_VERSION = 1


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
    has_posterior = fitted.estimate.groups and fitted.estimate.draws is None and not fitted.method.population_averaged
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
        raw = Path(path).expanduser().read_bytes()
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
    spec, estimate = model.spec, model.estimate
    width = len(spec.names)
    sizes = [len(spec.group_levels[group.name][0]) for group in spec.formula.groups]
    agreed = (
        model.options.link_name in LINKS
        and set(spec.sources) == set(spec.formula.predictors)
        and set(spec.shapes) == {node.label for node in spec.formula.variables}
        and set(spec.aliased) <= set(spec.coding.names)
        and all(len(combination) == width for combination in spec.aliased.values())
        and estimate.coef.shape == (width,)
        and estimate.root.ndim == 2
        and len(estimate.root) == width
        and np.isfinite(estimate.coef).all()
        and len(estimate.groups) == len(sizes)
        and (estimate.draws is None or estimate.draws.suits(spec))
        and (model.posterior is None or model.posterior.suits(estimate, sizes))
    )
    if not agreed:
        raise ValueError("its parts do not agree")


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
