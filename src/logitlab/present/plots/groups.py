"""The groups that a picture was asked to show."""

from collections.abc import Iterable, Sequence
from typing import Any

from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted


def chosen_groups(names: Sequence[str], groups: Any, most: int) -> list[int]:
    """The places among `names` of one group or several."""
    many = isinstance(groups, Iterable) and not isinstance(groups, str)
    wanted = list(dict.fromkeys(map(label, groups if many else [groups])))
    if not 0 < len(wanted) <= most or not set(wanted) <= set(names):
        raise OptionError(f"{keyword('groups')} takes up to {most} of {listing(map(quoted, names))}.")
    return [names.index(name) for name in wanted]
