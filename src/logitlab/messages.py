"""What an error or a note says, kept as data until it is shown.

A message is written as a template. `ROWS` and `keyword()` leave slots in it, which a `Spelling` fills last of all: in
Python's words or the command line's.
"""

import json
import re
from collections.abc import Iterable
from typing import Any, Self, TypeVar

from logitlab.wording import quoted, row_list

# Unicode sets these characters aside for a program's internal use.
ROWS, THOSE_ROWS, _OPEN, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
_KEYWORD_SLOT = re.compile(f"{_OPEN}([a-z_]+)=([ -~]*){_CLOSE}")
# Such a number is a code, which must be typed back with all its digits.
_HUGE = 1e20
# No other call has these, although any call takes a file.
_READING_OPTIONS = ("decimal", "encoding", "sheet")


def keyword(name: str, value: Any = None) -> str:
    """The slot for one of our options, with the value that the message suggests, if any."""
    return f"{_OPEN}{name}={json.dumps(value)}{_CLOSE}"


class Spelling:
    """Python's way to name options."""

    def keyword(self, name: str, value: Any) -> str:
        if name == "cluster" and value is not None:
            return f"robust=ll.Cluster({quoted(value)})"
        if name in _READING_OPTIONS and value is not None:
            return f"ll.read_table(path, {name}={self.value(value)})"
        return f"{name}={'' if value is None else self.value(value)}"

    def value(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{quoted(key)}: {self.value(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.value, value)) + "]"
        if isinstance(value, float):
            return f"{value:.15g}" if abs(value) < _HUGE else repr(value)
        if isinstance(value, str):
            return repr(value) if '"' in value else quoted(value)
        return str(value)


PYTHON = Spelling()


class Message(str):
    """Reads as Python spells it. `rows` are positions in the table, counted from 0."""

    template: str
    code: str
    columns: tuple[str, ...]
    levels: tuple[str, ...]
    rows: Any

    def __new__(
        cls, template: str, code: str, *, columns: Iterable[str] = (), levels: Iterable[str] = (), rows: Any = ()
    ) -> Self:
        fields = {"template": template, "code": code, "columns": tuple(columns), "levels": tuple(levels), "rows": rows}
        return _message(cls, fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _message, (type(self), vars(self))

    @property
    def remedy(self) -> dict[str, Any]:
        """The options that it names, each with the first value that it suggests for them, or None."""
        options: dict[str, Any] = {}
        for name, value in _KEYWORD_SLOT.findall(self.template):
            if options.get(name) is None:
                options[name] = _slot_value(value)
        return options

    def spelled(self, spelling: Spelling) -> str:
        return _filled(self.template, self.rows, spelling)

    def changed(self, **fields: Any) -> Self:
        return _message(type(self), vars(self) | fields)

    def within(self, before: str = "", after: str = "") -> Self:
        """The same message, with more words around it."""
        return self.changed(template=before + self.template + after)

    def with_rows_named(self, rows: str, those_rows: str) -> Self:
        """The same message about things that are not a table's rows, such as the cells of a map."""
        return self.changed(template=self.template.replace(ROWS, rows).replace(THOSE_ROWS, those_rows), rows=())

    def renumbered(self, places: Any) -> Self:
        """The same message about a part of a table, whose rows have these places in the whole."""
        return self.changed(rows=places[list(self.rows)]) if len(self.rows) else self


M = TypeVar("M", bound=Message)


def _message(kind: type[M], fields: dict[str, Any]) -> M:
    message = str.__new__(kind, _filled(fields["template"], fields["rows"], PYTHON))
    vars(message).update(fields)
    return message


def _filled(template: str, rows: Any, spelling: Spelling) -> str:
    text = _KEYWORD_SLOT.sub(lambda slot: spelling.keyword(slot[1], _slot_value(slot[2])), template)
    text = text.replace(THOSE_ROWS, "those rows")
    return text.replace(ROWS, row_list(rows)) if len(rows) else text


def _slot_value(written: str) -> Any:
    try:
        return json.loads(written)
    except ValueError:  # A column's name, or a damaged file, only looked like a slot.
        return None
