"""Blocks as HTML. Every value passes through Jinja2's escaping."""

from collections.abc import Iterable
from functools import cache

import jinja2

from logitlab.present.document import Block


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("logitlab.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def as_html(blocks: Iterable[Block]) -> str:
    """A fragment for a notebook."""
    return templates().get_template("fragment.html").render(blocks=blocks)
