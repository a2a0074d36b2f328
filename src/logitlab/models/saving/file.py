"""Saving a model as versioned JSON, without its rows, and opening it again."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.design.conditions import within_subset
from logitlab.design.sample import build_sample
from logitlab.errors import DataError, LogitlabError, ModelFileError
from logitlab.files import PathLike, as_path, check_model_path, writing
from logitlab.models.averaged import Averaged
from logitlab.models.fitted import Data, Fitted
from logitlab.models.fitting import with_population_means
from logitlab.models.saving.fingerprint import fingerprint_of
from logitlab.models.saving.schema import AVERAGE, MODEL
from logitlab.models.saving.soundness import require_sound, require_sound_average
from logitlab.models.saving.version_1 import to_version_2
from logitlab.reading.table import Table, as_table
from logitlab.version import __version__

FORMAT = "logitlab model"
# A change to the schema needs a new version here, a migration from the last, and stored files among the tests.
FORMAT_VERSION = 2
# Each takes a model's record from its version to the next.
_MIGRATIONS = {1: to_version_2}


def save_model(fitted: Fitted, path: PathLike) -> None:
    if isinstance(fitted, Averaged):
        members = tuple(member._replace(fitted=_as_saved(member.fitted)) for member in fitted.members)
        model = AVERAGE.write(replace(fitted, members=members, **_summaries_of_rows(fitted)))
    else:
        model = MODEL.write(_as_saved(fitted))
    document = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "sha256": _digest(model)}
    with writing(path, [fitted.source]) as draft:
        check_model_path(path)
        draft.write_text(json.dumps(document | {"model": model}, allow_nan=False) + "\n", encoding="utf-8")


def _as_saved(fitted: Fitted) -> Fitted:
    return replace(fitted.without_rows(), saved_statistics=fitted.known_statistics, **_summaries_of_rows(fitted))


def _summaries_of_rows(fitted: Fitted) -> dict[str, Any]:
    fingerprint = fitted.saved_fingerprint
    if fitted.data is not None:
        fingerprint = fingerprint_of(fitted.sample, fitted.estimate.coef)
    return {"saved_fingerprint": fingerprint, "saved_typical": fitted.typical.recorded()}


def load_model(path: PathLike, data: Any = None) -> Fitted:
    document = _read_document(path)
    try:
        record = document["model"]
        if document["sha256"] != _digest(record):
            raise ValueError("its checksum does not match")
        for version in range(document["version"], FORMAT_VERSION):
            record = _MIGRATIONS[version](record)
        fitted = _read_model(record)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError, LogitlabError) as error:
        raise _damaged(path, str(error)) from error
    return fitted if data is None else _with_rows(fitted, as_table(data, fitted.options.missing))


def _read_model(record: Any) -> Fitted:
    if "members" in record:
        averaged: Averaged = AVERAGE.read(record)
        require_sound_average(averaged)
        return averaged
    fitted: Fitted = MODEL.read(record)
    require_sound(fitted)
    return fitted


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


def _with_rows(fitted: Fitted, given: Table) -> Fitted:
    table, _ = within_subset(given, fitted.options.subset, fitted.options.missing)
    with table.numbering_rows():
        sample, _ = build_sample(fitted.spec, fitted.response, table, fitted.options.roles, new_groups=False)
    found, saved = fingerprint_of(sample, fitted.estimate.coef), fitted.saved_fingerprint
    if len(found) != len(saved) or not np.allclose(found, saved, rtol=1e-7, atol=0):
        raise DataError(
            "These are not the rows that the model was fitted to. Give the original data in data=; to use the model "
            "on other rows, load it without data= and pass them to predict() or evaluate()."
        )
    # Version 1 held predictors at a case-control sample's own means.
    spec = with_population_means(fitted.spec, fitted.response, sample, table, fitted.options)
    return replace(fitted, spec=spec, data=Data(table, sample, given))
