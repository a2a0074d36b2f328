"""How any result prints itself, shows in a notebook, and writes its own report."""

import logitlab.present.results  # noqa: F401
from logitlab.analysis.result import Result
from logitlab.files import PathLike
from logitlab.present import html, text
from logitlab.present.document import describe, with_notes


def as_text(result: Result) -> str:
    return text.as_text(with_notes(describe(result), result.notes))


def as_html(result: Result) -> str:
    return html.as_html(with_notes(describe(result), result.notes))


def write_report(result: Result, path: PathLike) -> None:
    from logitlab.present.report.page import write_result  # It brings in matplotlib, which is slow to import.

    write_result(result, path)
