"""The pieces of wording that messages share."""

import difflib
import unicodedata
from collections.abc import Iterable
from typing import Any


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if _is_harmless(char) else repr(char)[1:-1] for char in text)


def _is_harmless(char: str) -> bool:
    """Python counts no space as printable but the plain one."""
    return char.isprintable() or unicodedata.category(char) == "Zs"


def quoted(value: object) -> str:
    """A user's value as it appears in a message."""
    text = printable(str(value))
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listing(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """Join items as in a sentence, counting those past `most`."""
    words = [printable(str(item)) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: float, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,.10g} {plural(count, noun, noun + 's')}"


def row_list(positions: Any) -> str:
    """Name rows, given from 0, as the user counts them."""
    numbers = [int(position) + 1 for position in positions[:6]]
    if len(positions) == 1:
        return f"row {numbers[0]}"
    if len(positions) <= 6:
        return f"rows {listing(numbers)}"
    return f"{len(positions):,} rows ({', '.join(map(str, numbers))}, ...)"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {quoted(by_folded[nearest[0]])}?" if nearest else ""


def joined(parts: Iterable[str | None], separator: str = " ") -> str:
    """Those of the parts that are not empty, joined."""
    return separator.join(filter(None, parts))


def plural(count: float, one: str, several: str) -> str:
    return one if count == 1 else several


def one_line(text: str) -> str:
    return " ".join(text.split())
