"""From a text file's bytes to UTF-8."""

import codecs
from pathlib import Path

from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.wording import quoted

# With a longer list, Spanish and French are misread. Any other encoding is the user's to name.
_FOUND_UNAIDED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_REMEDY = f'name its encoding, as in {keyword("encoding", "cp1250")}, or save it as "CSV UTF-8".'
_GUESSED = Note(f"The file was read as Windows-1252. If its letters look wrong, {_REMEDY}", "encoding")


def read_as_utf8(path: Path, encoding: str | None) -> tuple[bytes, tuple[Note, ...]]:
    """The file's text, without a byte-order mark, and a note if its encoding is a guess."""
    import chardet

    data = path.read_bytes()
    if encoding is not None:
        return _recoded(data, _codec(encoding), path), ()
    whole = max(len(data), 1)
    found = chardet.detect(data, max_bytes=whole, include_encodings=_FOUND_UNAIDED, compat_names=False)["encoding"]
    if found in ("ascii", "utf-8"):
        return data, ()
    # The library names none for a file with many control characters, which the cells of a valid file may hold.
    return _recoded(data, found or "utf-8", path), (_GUESSED,) if found == "cp1252" else ()


def _codec(encoding: str) -> str:
    """Python's own name for it."""
    try:
        "a".encode(encoding)  # Unlike `lookup`, this refuses codecs that are not for text, such as zip.
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError) as error:
        raise OptionError(
            f'{keyword("encoding")} must name an encoding, such as "cp1251" or "shift_jis", not {quoted(encoding)}.'
        ) from error


def _recoded(data: bytes, codec: str, path: Path) -> bytes:
    try:
        return data.decode(codec).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise DataError(f"Cannot read {path} as {codec} ({error}). If it is text, {_REMEDY}", "encoding") from error
