"""Blocks as plain text."""

import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from logitlab.present.document import Block, Bullets, Facts, Heading, TableBlock, Verbatim
from logitlab.wording import printable

_WIDTH = 100


def as_text(blocks: Iterable[Block]) -> str:
    text = ""
    for block in blocks:
        text += "\n".join(_lines(block)) + ("\n" if isinstance(block, Heading) else "\n\n")
    return text.rstrip()


def _lines(block: Block) -> list[str]:
    match block:
        case Heading():
            return [printable(block.text)]
        case Facts():
            names, values = zip(*block.shown, strict=True)
            return _aligned([(names, False), (values, False)])
        case TableBlock():
            lines = _aligned([([name, *cells], numeric) for name, cells, numeric in block.columns])
            return [*lines, block.remainder] if block.remainder else lines
        case Bullets():
            return [line for item in block.items for line in _wrapped(item, "- ", "  ")]
        case Verbatim():
            return list(map(printable, block.text.split("\n")))
    return _wrapped(block, "", "")


def _wrapped(text: str, first: str, others: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _aligned(columns: list[tuple[Iterable[str], bool]]) -> list[str]:
    padded = []
    for cells, to_right in columns:
        texts = list(map(printable, cells))
        width = max(map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        padded.append([gap + text if to_right else text + gap for text, gap in zip(texts, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
