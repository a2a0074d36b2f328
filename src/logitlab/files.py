"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from logitlab.errors import OptionError
from logitlab.wording import quoted

PathLike = str | os.PathLike[str]
# Whoever saves a model under such a name expects a document, a table, a picture or an object of R.
_OTHER_FORMATS = {
    ".doc", ".docx", ".odt", ".rtf", ".pdf", ".tex", ".html", ".htm",
    ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet",
    ".png", ".jpg", ".jpeg", ".svg", ".tif", ".tiff",
    ".rds", ".rda", ".rdata",
}  # fmt: skip


def as_path(path: PathLike) -> Path:
    """A user's file name, with ~ expanded."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise OptionError(f"The name of a file is needed here, not a {type(path).__name__}.")
    try:
        usable = b"\0" not in os.fsencode(text)
    except UnicodeError:
        usable = False
    if not usable:
        raise OptionError(f"{quoted(text)} cannot be the name of a file. Choose another.")
    return Path(os.path.expanduser(text))


def refuse_overwrite(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output path that is one of the inputs under any name."""
    target = as_path(path)
    for source in inputs:
        if not (source and os.path.exists(source) and os.path.exists(target)):
            continue
        is_partition = (
            target.suffix in (".parquet", ".parq", ".pq") and Path(source).resolve() in target.resolve().parents
        )
        if is_partition or target.samefile(source):
            raise OptionError(f"{path} is an input, and writing there would destroy it. Choose another name.")


def check_model_path(path: PathLike) -> None:
    if (suffix := as_path(path).suffix).lower() in _OTHER_FORMATS:
        raise OptionError(f"A model is saved as JSON, and not as a {quoted(suffix)} file. End its name in .json.")


@contextmanager
def writing(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` once the block has succeeded."""
    refuse_overwrite(path, inputs)
    target = Path(os.path.realpath(as_path(path)))
    if os.path.exists(target) and not target.is_file():
        raise OptionError(f"{path} is a folder or a device. Give the name of a file to write.")
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OptionError(
            f"Could not write {path}: {error.strerror or error}. Check that the folder exists, "
            "may be written to and has room, and that no other program has the file open."
        ) from error
    finally:
        if os.path.exists(draft):
            draft.unlink()
