"""Emptying the error cells of an OpenDocument workbook.

Some programs store a cell that shows #DIV/0! as the number 0, and calamine reads the number.
"""

import io
import re
import zipfile
from pathlib import Path

_CONTENT = "content.xml"
# Such as #DIV/0!, #WERT! or Err:502; or the attribute by which LibreOffice marks an error.
_SHOWN_ERROR = rb"<text:p[^>]*>(?:<text:span[^>]*>)?(?:#[^\s#<0-9]|Err:5[0-9]{2}<)"
_MARKED_ERROR = rb'value-type="error"'
_MAY_HOLD_ERROR = (b"#", b"Err:5", _MARKED_ERROR)
_CELL_WITH_ZERO = re.compile(
    rb'<table:table-cell(\s[^<>]*?office:value="0"[^<>]*)(?<!/)>(.*?)</table:table-cell>', re.S
)
_REPEATS = re.compile(rb'\stable:number-columns-repeated="[0-9]+"')


def without_error_cells(path: Path) -> Path | io.BytesIO:
    """The file itself if it has no such cell, and otherwise a copy in memory."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read(_CONTENT) if _CONTENT in archive.namelist() else b""
        cells_start = max(content.find(b"<office:body"), 0)  # The styles before it have colours such as #ffffff.
        if all(content.find(sign, cells_start) < 0 for sign in _MAY_HOLD_ERROR):
            return path
        mended = _CELL_WITH_ZERO.sub(_emptied_if_error, content)
        if mended == content:
            return path
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as target:
            for name in archive.namelist():
                target.writestr(name, mended if name == _CONTENT else archive.read(name))
    copy.seek(0)
    return copy


def _emptied_if_error(cell: re.Match[bytes]) -> bytes:
    attributes, content = cell.groups()
    if _MARKED_ERROR not in attributes and not re.search(_SHOWN_ERROR, content):
        return cell[0]
    return b"<table:table-cell" + b"".join(_REPEATS.findall(attributes)) + b"/>"
