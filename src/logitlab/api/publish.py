"""The one place where a result gains printing, and a `Fitted` becomes a `Fit`."""

import dataclasses
from functools import cache
from typing import Any, TypeVar

from logitlab.analysis.result import Result
from logitlab.errors import warn
from logitlab.files import PathLike
from logitlab.models.fitted import Fitted

T = TypeVar("T")


class Shown:
    """What every published result can do."""

    notes: Any

    def shown(self, result: T) -> T:
        return publish(result)

    def _blocks(self) -> Any:
        import logitlab.present.results  # noqa: F401
        from logitlab.present.document import describe, with_notes

        return with_notes(describe(self), self.notes)

    def report(self, path: PathLike) -> None:
        """Write this result, with its pictures, as one HTML file that works offline."""
        from logitlab.present.report.page import write_result

        write_result(self, path)

    def __repr__(self) -> str:
        from logitlab.present.text import as_text

        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        from logitlab.present.html import as_html

        return as_html(self._blocks())

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self).__bases__[1]
        return _assemble, (kind, {part.name: getattr(self, part.name) for part in dataclasses.fields(kind)})


@cache
def _shown(kind: type) -> type:
    return type(kind.__name__, (Shown, kind), {"__doc__": kind.__doc__, "__module__": kind.__module__})


def _assemble(kind: type, fields: dict[str, Any]) -> Any:
    return _shown(kind)(**fields)


def present(value: Any) -> Any:
    """A result as users get it, and likewise the results and fits within it."""
    from logitlab.api.fit import Fit

    if isinstance(value, Fitted):
        return Fit(value)
    if isinstance(value, dict):
        return {key: present(item) for key, item in value.items()}
    if isinstance(value, Result) and not isinstance(value, Shown):
        fields = {part.name: present(getattr(value, part.name)) for part in dataclasses.fields(value)}
        return _assemble(type(value), fields)
    return value


def publish(result: T) -> T:
    """Issue a result's doubts, and present it."""
    warn(getattr(result, "notes", ()))
    shown: T = present(result)
    return shown
