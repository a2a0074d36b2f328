"""What a user of `interval=` must know: it is the event's chance, not survival's, that builds up with time."""

import re

from logitlab.errors import Note
from logitlab.models.fitted import Fitted

_LIFE = re.compile(r"(?<![a-z])(alive|live[ds]?|living|surv[a-z]*|success[a-z]*|healthy)(?![a-z])", re.IGNORECASE)
_DEATH = re.compile(r"(?<![a-z])(dead|died|deaths?|mort[a-z]*|killed|fail[a-z]*)(?![a-z])", re.IGNORECASE)
_DENIALS = ("0", "false", "f", "no", "n")


def sounds_like_survival(fitted: Fitted) -> bool:
    """Whether the event's name suggests staying alive: "alive = 1", "status = living" or "dead = 0"."""
    name, _, value = fitted.event_label.rpartition(" = ")
    if _LIFE.search(value) or _DEATH.search(value) or not name:
        negated = bool(re.search(r"!|==\s*0(?![.0-9])", value))
        return bool((_DEATH if negated else _LIFE).search(value)) and not (_LIFE if negated else _DEATH).search(value)
    return bool((_DEATH if value.lower() in _DENIALS else _LIFE).search(name))


def interval_note(fitted: Fitted) -> Note:
    text = (
        f"With interval= the chance of {fitted.event_label} builds up with time, so the event must be the death or loss"
    )
    if sounds_like_survival(fitted):
        return Note(f"{text}, and this one sounds like survival. Choose the other outcome, as with event=.", doubt=True)
    return Note(f"{text}, not survival.")
